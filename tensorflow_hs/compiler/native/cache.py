"""Compiled code on disk. A cache that is unwritable, damaged or shared with other processes costs only time."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_FILES = 4096  # a file is a few KiB


def folder() -> Path:
    """`$TENSORFLOW_HS_CACHE`, or else `tensorflow_hs` in the user's cache folder."""
    chosen = os.environ.get("TENSORFLOW_HS_CACHE")
    return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tensorflow_hs"))


def cached(key: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key before, in any process, or else what it gives now."""
    name = hashlib.sha256(key.encode()).hexdigest() + ".kernel"
    with suppress(OSError, RuntimeError):  # a user with no home gets a RuntimeError
        stored = (folder() / name).read_bytes()
        if stored[:32] == _seal(name, stored[32:]):
            return stored[32:]
    made = make()
    with suppress(OSError, RuntimeError):
        _store(folder() / name, _seal(name, made) + made)
    return made


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".kernel", delete=False) as draft:
        draft.write(content)
    os.replace(draft.name, path)
    if path.name.startswith("0"):  # listing the folder at one store in sixteen is often enough
        files = sorted(path.parent.glob("*.kernel"), key=os.path.getmtime)
        for old in files[:-MOST_FILES]:
            old.unlink()
