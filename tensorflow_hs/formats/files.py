"""Errors that name their file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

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
