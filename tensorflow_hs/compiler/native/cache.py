"""Compiled code on disk. A cache that is unwritable, full, damaged or shared between processes costs only time.

What it holds gets executed, so a folder or a file that another user could have written is not used.
"""

from __future__ import annotations

import hashlib
import logging
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

MOST_FILES = 4096  # a file is a few KiB


def folder() -> Path:
    """`$TENSORFLOW_HS_CACHE`, or else `tensorflow_hs` in the user's cache folder."""
    chosen = os.environ.get("TENSORFLOW_HS_CACHE")
    return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tensorflow_hs"))


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key before, in any process, or else what it gives now."""
    home = _private_folder()
    if home is None:
        return make()
    path = home / f"{hashlib.sha256(key.encode()).hexdigest()}.kernel"
    with suppress(OSError), path.open("rb") as file:
        # The file is checked too, since whoever may write above the folder can swap it for another.
        stored = file.read() if _is_private(os.fstat(file.fileno())) else b""
        if stored[:32] == _seal(path.name, stored[32:]):
            return stored[32:]
    made = make()
    with suppress(OSError):
        _store(path, _seal(path.name, made) + made)
    return made


def _private_folder() -> Path | None:
    with suppress(OSError, RuntimeError):  # a user with no home gets a RuntimeError
        path = folder()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _is_private(path.stat()):
            return path
        _report_once(path)
    return None


def _is_private(status: os.stat_result) -> bool:
    if os.name == "nt":  # whose access lists `stat` does not show
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@cache
def _report_once(path: Path) -> None:
    logging.getLogger("tensorflow_hs").warning(
        "Compiled code is not kept in %s, since another user can write there. "
        "Set TENSORFLOW_HS_CACHE to a folder of your own, with mode 700.",
        path,
    )


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _store(path: Path, content: bytes) -> None:
    descriptor, draft = tempfile.mkstemp(".kernel", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
    if path.name.startswith("0"):  # listing the folder at one store in sixteen is often enough
        files = sorted(path.parent.glob("*.kernel"), key=os.path.getmtime)
        for old in files[:-MOST_FILES]:
            old.unlink()
