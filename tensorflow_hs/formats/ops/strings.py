"""Ops on each byte string by itself: its case, its length, a part of it, or what a regular expression makes of it."""

from __future__ import annotations

import base64
import binascii
import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import RunError, ShapeError, extra
from tensorflow_hs.graph.dtypes import BOOL, INT32, INTEGERS, STRING, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import broadcast
from tensorflow_hs.graph.types import TensorType, require, require_rank

_CHARACTER = re.compile(rb"(?s).[\x80-\xbf]*")


def encoded(text: str | bytes) -> bytes:
    """A string attribute as the bytes that the file has."""
    return text.encode() if isinstance(text, str) else text


def mapped(function: Callable[..., Any], dtype: DType, *arrays: Array) -> Array:
    """The function of each element, which it gets as a Python value."""
    arrays = tuple(np.broadcast_arrays(*arrays))
    results = map(function, *(array.ravel().tolist() for array in arrays))
    return np.fromiter(results, dtype, arrays[0].size).reshape(arrays[0].shape)


def units(text: bytes, unit: str) -> bytes | list[bytes]:
    """The bytes of a string, or its UTF-8 characters."""
    return text if unit == "BYTE" else _CHARACTER.findall(text)


class OnStrings(Op, abstract=True):
    """Gives `each(string, *settings)` for every string of its first input. Its other inputs are scalar strings."""

    type_attrs: ClassVar[Mapping[str, int]] = {}
    result: ClassVar[DType] = STRING

    def infer(self, x: TensorType, *settings: TensorType) -> TensorType:
        for each in (x, *settings):
            require(each, "O")
        for each in settings:
            require_rank(each, 0, "a setting")
        return TensorType(self.result, x.shape)

    def kernel(self, *inputs: Array) -> Array:
        return mapped(self.each, self.result, *inputs)

    def each(self, text: bytes, /, *settings: Any, **_: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class StringLower(OnStrings):
    encoding: str = ""
    """Without one, only ASCII letters change."""

    def each(self, text: bytes) -> bytes:
        return text.decode(errors="replace").lower().encode() if self.encoding else text.lower()


class StringUpper(StringLower):
    def each(self, text: bytes) -> bytes:
        return text.decode(errors="replace").upper().encode() if self.encoding else text.upper()


class StringStrip(OnStrings):
    def each(self, text: bytes) -> bytes:
        return text.strip()


@dataclass(frozen=True)
class StringLength(OnStrings):
    unit: str = "BYTE"
    result = INT32

    def each(self, text: bytes) -> int:
        return len(units(text, self.unit))


@dataclass(frozen=True)
class Substr(Op):
    unit: str = "BYTE"
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, x: TensorType, start: TensorType, length: TensorType) -> TensorType:
        require(x, "O")
        require(start, INTEGERS)
        require(length, INTEGERS)
        return TensorType(STRING, broadcast(x.shape, broadcast(start.shape, length.shape)))

    def kernel(self, *inputs: Array) -> Array:
        return mapped(self._part, STRING, *inputs)

    def _part(self, text: bytes, start: int, length: int) -> bytes:
        whole = units(text, self.unit)
        if abs(start) > len(whole):
            raise ShapeError(f"cannot start at {start} in a string of length {len(whole)}.")
        part = whole[start:][: None if length < 0 and self.unit == "BYTE" else max(length, 0)]
        return part if isinstance(part, bytes) else b"".join(part)


@dataclass(frozen=True)
class EncodeBase64(OnStrings):
    pad: bool = False

    def each(self, text: bytes) -> bytes:
        return base64.urlsafe_b64encode(text).rstrip(b"" if self.pad else b"=")


class DecodeBase64(OnStrings):
    def each(self, text: bytes) -> bytes:
        try:
            return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)
        except binascii.Error as error:
            raise RunError(f"got {text!r:.40}, which is not base64: {error}.") from None


@functools.lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> Any:
    """RE2 is TensorFlow's dialect, and takes linear time whatever pattern a file holds."""
    with extra("formats"):
        import re2  # noqa: PLC0415

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise RunError(f"got the bad regular expression {pattern!r:.80}: {error}.") from None


def _replaced(text: bytes, pattern: bytes, rewrite: bytes, everywhere: bool) -> bytes:
    """Unlike Python's `sub`, it passes over an empty match where the last match ended."""
    regex, pieces, done, at, last_end = _compiled(pattern), [], 0, 0, -1
    parts = re.split(rb"(?s)\\(.)", rewrite)  # The odd ones are escaped: a group's number, or a backslash.
    while at <= len(text) and (found := regex.search(text, at)):
        start, at = found.span()
        if not start == at == last_end:
            filled = [found[int(x)] or b"" if n % 2 and x.isdigit() else x for n, x in enumerate(parts)]
            pieces += [text[done:start], *filled]
            done = last_end = at
            if not everywhere:
                break
        if start == at:
            at = character.end() if (character := _CHARACTER.match(text, at)) else at + 1
    return b"".join([*pieces, text[done:]])


@dataclass(frozen=True)
class RegexReplace(OnStrings):
    replace_global: bool = True

    def each(self, text: bytes, pattern: bytes, rewrite: bytes) -> bytes:
        return _replaced(text, pattern, rewrite, self.replace_global)


@dataclass(frozen=True)
class StaticRegexReplace(OnStrings):
    pattern: str | bytes
    rewrite: str | bytes
    replace_global: bool = True

    def each(self, text: bytes) -> bytes:
        return _replaced(text, encoded(self.pattern), encoded(self.rewrite), self.replace_global)


class RegexFullMatch(OnStrings):
    result = BOOL

    def each(self, text: bytes, pattern: bytes) -> bool:
        return _compiled(pattern).fullmatch(text) is not None


@dataclass(frozen=True)
class StaticRegexFullMatch(OnStrings):
    pattern: str | bytes
    result = BOOL

    def each(self, text: bytes) -> bool:
        return RegexFullMatch().each(text, encoded(self.pattern))
