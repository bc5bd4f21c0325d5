"""Errors that name their file, and writes that happen whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from tensorflow_hs.errors import FormatError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def explained(preamble: str) -> Iterator[None]:
    """Says where a `FormatError`, or a failure of the file system, happened."""
    try:
        yield
    except FormatError as error:
        error.about(preamble)
        raise
    except OSError as error:
        raise FormatError(f"{preamble} {error}.") from error


def read_text(path: Path) -> str:
    """A file's text, whatever its line ends, and without its byte-order mark."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise FormatError(
            f"byte {error.start} is not UTF-8 text. Save the file as UTF-8, or if it is binary, end its name in .pb."
        ) from None


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is complete, so that a failure leaves the old one."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device is written to, never replaced.
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
