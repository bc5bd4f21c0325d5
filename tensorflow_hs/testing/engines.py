"""The engines that a check can name: the three of `open_session`, and "auto" with every plan compiled at once."""

from __future__ import annotations

import importlib.util
from typing import Unpack

from tensorflow_hs.engines.tiering import Tier, best_tier, forced_hot
from tensorflow_hs.session.opening import OpenSession, open_session
from tensorflow_hs.session.runtime import SessionOptions

NUMPY_ENGINES = ("reference", "auto", "hot-numpy")


def installed_engines() -> list[str]:
    needs = {"hot": "numba", "tensorflow": "tensorflow"}
    return [*NUMPY_ENGINES, *(engine for engine, package in needs.items() if importlib.util.find_spec(package))]


def session_on(name: str, **options: Unpack[SessionOptions]) -> OpenSession:
    """A seeded session. "hot" compiles to machine code if numba is there, and "hot-numpy" to straight-line numpy."""
    options.setdefault("seed", 0)
    if name not in ("hot", "hot-numpy"):
        options["engine"] = name
        return open_session(**options)
    with forced_hot(numba=name == "hot" and best_tier() is Tier.NATIVE):
        return open_session(**options)
