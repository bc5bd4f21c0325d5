"""The engines that a check can name: the three of `open_session`, and "auto" with every plan compiled at once."""

from __future__ import annotations

import importlib.util
from contextlib import nullcontext
from typing import Unpack

from tensorflow_hs.engines.tiering import without_machine_code
from tensorflow_hs.session.opening import OpenSession, open_session
from tensorflow_hs.session.runtime import SessionOptions

NUMPY_ENGINES = ("reference", "auto", "hot-numpy")


def installed_engines() -> list[str]:
    needs = {"hot": "llvmlite", "tensorflow": "tensorflow"}
    return [*NUMPY_ENGINES, *(engine for engine, package in needs.items() if importlib.util.find_spec(package))]


def session_on(name: str, **options: Unpack[SessionOptions]) -> OpenSession:
    """A seeded session. "hot" compiles at once, and "hot-numpy" does so with no machine code."""
    options.setdefault("seed", 0)
    if name not in ("hot", "hot-numpy"):
        options["engine"] = name
        return open_session(**options)
    options["compile"] = "now"
    with without_machine_code() if name == "hot-numpy" else nullcontext():
        return open_session(**options)
