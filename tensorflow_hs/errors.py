"""Every error gives the facts, the remedy where there is one, and the user's line."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from tensorflow_hs.origin import Origin, caller


class Error(Exception):
    """The base of every error that this library raises."""

    def __init__(self, message: str, origin: Origin | None = None) -> None:
        super().__init__(message)
        self.origin = origin or caller()

    @property
    def message(self) -> str:
        """The text without the user's line."""
        return str(self.args[0])

    def about(self, subject: str) -> Self:
        """Puts a subject before a message that starts with its verb."""
        self.args = (f"{subject} {self.message}",)
        return self

    def __str__(self) -> str:
        if self.origin is None:
            return self.message
        if self.origin.gradient_of:
            return f"{self.message}\n  in the gradient of {self.origin.gradient_of!r}, made at {self.origin}"
        return f"{self.message}\n  made at {self.origin}"


class BuildError(Error):
    """A program or a graph cannot be built."""


class ShapeError(BuildError):
    """Shapes do not fit."""


class DTypeError(BuildError):
    """Dtypes do not fit."""


class NoAttributeError(BuildError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` works on an action or a tensor."""

    __str__ = Error.__str__


class KeywordError(BuildError, TypeError):
    """A function got a keyword that it does not have. Also a `TypeError`, as Python's own would be."""


class RunError(Error):
    """A session cannot run what it was asked to."""


class FormatError(Error):
    """A file is damaged, of the wrong kind, or past a limit."""


class FileError(RunError, OSError):
    """The system cannot read or write a file."""

    __str__ = Error.__str__


class MissingExtraError(Error, ImportError):
    """A feature needs a package that is not installed."""

    __str__ = Error.__str__


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Goes round the imports of an optional extra, to say how to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the {name!r} extra, as there is no module {error.name!r}. "
            f'In a clone of tensorflow_hs, run: pip install ".[{name}]"\n'
            f'Or, with its git URL: pip install "tensorflow_hs[{name}] @ git+URL"'
        ) from error
