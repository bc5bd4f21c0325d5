"""Ops that cut strings into words or characters, and that join them."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.formats.ops.ragged import flat, rows_of, splits_of
from tensorflow_hs.formats.ops.sparse_layout import sparse_of, sparse_types
from tensorflow_hs.formats.ops.strings import encoded, mapped
from tensorflow_hs.graph.dtypes import INT32, INT64, INTEGERS, STRING, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axes, broadcast
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.indices import check_bounds

_REPLACEMENT = 0xFFFD


class Splitting(Op, abstract=True):
    """Gives the pieces of each string of a vector, as a row of a sparse matrix."""

    outputs = 3
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, x: TensorType, separator: TensorType) -> list[TensorType]:
        require(x, "O")
        require(separator, "O")
        require_rank(x, 1, "strings")
        require_rank(separator, 0, "a separator")
        return sparse_types(STRING, 2)

    def kernel(self, x: Array, separator: Array) -> list[Array]:
        return sparse_of([self.pieces(text, separator.item()) for text in x], STRING)

    def pieces(self, text: bytes, separator: bytes) -> list[bytes]:
        raise NotImplementedError


@dataclass(frozen=True)
class StringSplit(Splitting):
    """Each byte of its separator separates. With none, each byte of the text is a piece."""

    skip_empty: bool = True

    def pieces(self, text: bytes, separator: bytes) -> list[bytes]:
        if not separator or not text:
            return [bytes([byte]) for byte in text]
        return [piece for piece in re.split(b"[%s]" % re.escape(separator), text) if piece or not self.skip_empty]


@dataclass(frozen=True)
class StringSplitV2(Splitting):
    maxsplit: int = -1

    def pieces(self, text: bytes, separator: bytes) -> list[bytes]:
        pieces = text.split(separator or None, self.maxsplit or -1)
        # After its last cut TensorFlow gives the rest, even if only whitespace was left.
        return [*pieces, b""] if not separator and 0 < self.maxsplit == len(pieces) else pieces


@dataclass(frozen=True)
class StringJoin(Op):
    separator: str | bytes = ""
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, *parts: TensorType) -> TensorType:
        shape: Any = ()
        for part in parts:
            require(part, "O")
            shape = broadcast(shape, part.shape)
        return TensorType(STRING, shape)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs)}

    def kernel(self, *parts: Array) -> Array:
        return mapped(lambda *each: encoded(self.separator).join(each), STRING, *parts)


@dataclass(frozen=True)
class ReduceJoin(Op):
    """Of its axes, the first varies fastest."""

    keep_dims: bool = False
    separator: str | bytes = ""
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, x: TensorType, axes: TensorType) -> TensorType:
        require(x, "O")
        if x.shape is None or axes.value is None:
            return TensorType(STRING, None)
        joined = as_axes(axes.value.ravel().tolist(), len(x.shape))
        sizes = [1 if at in joined else n for at, n in enumerate(x.shape) if self.keep_dims or at not in joined]
        return TensorType(STRING, tuple(sizes))

    def kernel(self, x: Array, axes: Array) -> Array:
        joined = as_axes(axes.ravel().tolist(), x.ndim)
        kept = [at for at in range(x.ndim) if at not in joined]
        sizes = [x.shape[at] for at in kept]
        rows = x.transpose(*kept, *joined[::-1]).reshape(math.prod(sizes), math.prod(x.shape[at] for at in joined))
        result = np.fromiter(map(encoded(self.separator).join, rows), STRING, len(rows)).reshape(sizes)
        return np.expand_dims(result, joined) if self.keep_dims else result


@dataclass(frozen=True)
class UnsortedSegmentJoin(Op):
    separator: str | bytes = ""
    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 1, "Tnumsegments": 2}

    def infer(self, x: TensorType, ids: TensorType, count: TensorType) -> TensorType:
        require(x, "O")
        require(ids, INTEGERS)
        require_rank(count, 0, "a number of segments")
        if x.shape is None or ids.shape is None:
            return TensorType(STRING, None)
        return TensorType(STRING, (*(count.ints or (None,)), *x.shape[len(ids.shape) :]))

    def kernel(self, x: Array, ids: Array, count: Array) -> Array:
        if x.shape[: ids.ndim] != ids.shape:
            raise ShapeError(f"needs an id for each row of {list(x.shape)}, but got {list(ids.shape)}.")
        check_bounds(ids, count.item(), "segment")
        rest = x.shape[ids.ndim :]
        width = math.prod(rest)
        groups: list[list[bytes]] = [[] for _ in range(count.item() * width)]
        for place, text in zip(np.add.outer(ids.astype(INT64) * width, np.arange(width)).flat, x.flat):
            groups[place].append(text)
        # As in TensorFlow, no separator follows the empty strings that a segment starts with.
        joined = (encoded(self.separator).join(itertools.dropwhile(b"".__eq__, group)) for group in groups)
        return np.fromiter(joined, STRING, len(groups)).reshape(count.item(), *rest)


@dataclass(frozen=True)
class StringNGrams(Op):
    """For each row of words, its runs of each width in turn. A negative `pad_width` pads a run of n with n - 1."""

    separator: str | bytes
    ngram_widths: tuple[int, ...]
    left_pad: str | bytes
    right_pad: str | bytes
    pad_width: int
    preserve_short_sequences: bool
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {"Tsplits": 1}

    def infer(self, words: TensorType, splits: TensorType) -> list[TensorType]:
        require(words, "O")
        require(splits, INTEGERS)
        require_rank(words, 1, "words")
        if min(self.ngram_widths, default=1) < 1:
            raise ShapeError(f"needs widths of 1 or more, but got {list(self.ngram_widths)}.")
        return [TensorType(STRING, (None,)), TensorType(splits.dtype, require_rank(splits, 1, "row splits"))]

    def kernel(self, words: Array, splits: Array) -> list[Array]:
        rows = [[*map(encoded(self.separator).join, self._runs(row.tolist()))] for row in rows_of(words, splits)]
        return [flat(rows, STRING), splits_of(rows, splits.dtype)]

    def _runs(self, words: list[bytes]) -> list[list[bytes]]:
        runs = []
        for width in self.ngram_widths:
            padded = self._padded(words, width - 1 if self.pad_width < 0 else min(self.pad_width, width - 1))
            runs += [padded[at : at + width] for at in range(len(padded) - width + 1)]
        return [self._padded(words, self.pad_width)] if words and not runs and self.preserve_short_sequences else runs

    def _padded(self, words: list[bytes], count: int) -> list[bytes]:
        return [encoded(self.left_pad)] * count + words + [encoded(self.right_pad)] * count


@dataclass(frozen=True)
class UnicodeDecode(Op):
    """Gives row splits, and the code points of each string."""

    input_encoding: str
    errors: str = "replace"
    replacement_char: int = _REPLACEMENT
    replace_control_characters: bool = False
    Tsplits: DType = INT64
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, x: TensorType) -> list[TensorType]:
        require(x, "O")
        return [TensorType(dtype, (None,)) for dtype in (self.Tsplits, INT32, INT64)[: self.outputs]]

    def kernel(self, x: Array) -> list[Array]:
        rows = [list(self._characters(text)) for text in x.flat]
        found = np.array([each for row in rows for each in row], INT64).reshape(-1, 2)
        return [splits_of(rows, self.Tsplits), found[:, 0].astype(INT32), found[:, 1]][: self.outputs]

    def _characters(self, text: bytes) -> Iterator[tuple[int, int]]:
        """Each code point, with the byte that it starts at."""
        at = 0
        while at < len(text):
            point, size = self._first(text[at : at + 4])
            if point is not None and not (self.replace_control_characters and point < ord(" ")):
                yield point, at
            elif point is None and self.errors == "strict":
                raise RunError(f"got {text!r:.40}, which is not {self.input_encoding} at byte {at}.")
            elif point is not None or self.errors == "replace":
                yield self.replacement_char, at
            at += size

    def _first(self, start: bytes) -> tuple[int | None, int]:
        """The first code point, or None if that is malformed, and its size."""
        try:
            character = start.decode(self.input_encoding)[0]
        except UnicodeDecodeError as error:
            return self._first(start[: error.start]) if error.start else (None, error.end)
        return ord(character), len(character.encode(self.input_encoding))


class UnicodeDecodeWithOffsets(UnicodeDecode):
    outputs = 3


@dataclass(frozen=True)
class UnicodeEncode(Op):
    output_encoding: str
    errors: str = "replace"
    replacement_char: int = _REPLACEMENT
    type_attrs: ClassVar[Mapping[str, int]] = {"Tsplits": 1}

    def infer(self, points: TensorType, splits: TensorType) -> TensorType:
        require(points, INTEGERS)
        require_rank(points, 1, "code points")
        [count] = require_rank(splits, 1, "row splits")
        return TensorType(STRING, (count and count - 1,))

    def kernel(self, points: Array, splits: Array) -> Array:
        texts = ["".join(map(self._character, row.tolist())) for row in rows_of(points, splits)]
        return np.fromiter((text.encode(self.output_encoding) for text in texts), STRING, len(texts))

    def _character(self, point: int) -> str:
        if 0 <= point < 0xD800 or 0xE000 <= point < 0x110000:
            return chr(point)
        if self.errors == "strict":
            raise RunError(f"got {point}, which is no Unicode character.")
        return chr(self.replacement_char) if self.errors == "replace" else ""
