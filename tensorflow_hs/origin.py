"""The user's line behind a node, an action or an error."""

from __future__ import annotations

import contextlib
import functools
import importlib
import linecache
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import TypeVar

import returns

F = TypeVar("F", bound=Callable[..., object])

_PACKAGES = [os.path.dirname(file) + os.sep for file in (__file__, returns.__file__, importlib.__file__)]
_LIBRARIES = (*_PACKAGES, contextlib.__file__, "<frozen importlib")
_BOUNDARIES: set[str] = set()


class Origin:
    """A place in the user's program. `gradient_of` names the node that a gradient node was derived from.

    It is kept as a code object and an offset, since finding a line takes time that most nodes never need.
    """

    __slots__ = ("code", "gradient_of", "offset")

    def __init__(self, code: CodeType | str, offset: int, gradient_of: str | None = None) -> None:
        """Takes a code object and an offset into it, or a file and a line."""
        self.code = code
        self.offset = offset
        self.gradient_of = gradient_of

    @property
    def file(self) -> str:
        return self.code if isinstance(self.code, str) else self.code.co_filename

    @property
    def line(self) -> int:
        if isinstance(self.code, str):
            return self.offset
        lines = (line for start, end, line in self.code.co_lines() if start <= self.offset < end)
        return next(lines, None) or self.code.co_firstlineno

    @property
    def source(self) -> str:
        return linecache.getline(self.file, self.line).strip()

    @property
    def place(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"

    def __str__(self) -> str:
        return f"{self.place}: {self.source}" if self.source else self.place

    def __repr__(self) -> str:
        return f"<Origin {self}>"

    def __reduce__(self) -> tuple[object, ...]:
        return Origin, (self.file, self.line, self.gradient_of)


def boundary(function: F) -> F:
    """Marks a function that knows better than the call stack which line its callees work for."""
    _BOUNDARIES.add(function.__code__.co_qualname)
    return function


@functools.lru_cache(1024)
def _is_ours(file: str) -> bool:
    return file.startswith(_LIBRARIES)


def caller() -> Origin | None:
    """The nearest line of the user's on the call stack, or None if a `boundary` comes first."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        # An `__init__` with no file was written by `dataclass`.
        if not _is_ours(code.co_filename) and (code.co_name != "__init__" or code.co_filename != "<string>"):
            return Origin(code, frame.f_lasti)
        if code.co_qualname in _BOUNDARIES:
            break
        frame = frame.f_back
    return None


def called_function() -> str:
    """The name of the function of ours that the user's nearest line has called."""
    frame = sys._getframe(1)
    while frame.f_back is not None and _is_ours(frame.f_back.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_name
