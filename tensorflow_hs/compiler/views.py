"""The compiler's values. A step fills a `Buffer`, and reads `View`s of buffers.

A view is a shape and strides, as in numpy. So identities, reshapes, transposes, slices and broadcasts are no steps at
all: they only change how the next step reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from tensorflow_hs.compiler.sizes import is_one, same, varies
from tensorflow_hs.graph.dtypes import Array, DType
from tensorflow_hs.graph.shapes import Shape, broadcast

Sizes: TypeAlias = tuple[int, ...]

SMALL = 1024
"""The most elements of a constant that is worked out in advance."""


def packed(shape: Sequence[int]) -> Sizes:
    """The strides of a C-contiguous array, in elements. An axis of one element always has the stride 0."""
    return tuple(0 if is_one(size) else prod(shape[axis + 1 :]) for axis, size in enumerate(shape))


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """A C-contiguous array that is written once."""

    dtype: DType
    shape: Sizes
    constant: Any = None
    """The array, or the handle, if it is known in advance. An array of objects holds sizes that vary."""
    opaque: bool = False
    """Whether it holds no numbers, or has a shape that only the run tells. Only kernel calls take such a value."""

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

    @property
    def holds_sizes(self) -> bool:
        return self.constant is not None and not self.opaque and self.constant.dtype.hasobject

    @property
    def whole(self) -> View:
        return View(self, self.shape, packed(self.shape))


class View(NamedTuple):
    """Elements of a buffer. The strides and the offset count elements."""

    buffer: Buffer
    shape: Sizes
    strides: Sizes
    offset: int = 0

    @property
    def dtype(self) -> DType:
        return self.buffer.dtype

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def is_packed(self) -> bool:
        return all(map(same, self.strides, packed(self.shape)))

    @property
    def is_whole(self) -> bool:
        return alike(self.shape, self.buffer.shape) and same(self.offset, 0) and self.is_packed

    @property
    def value(self) -> Array | None:
        """The elements, if this is a small constant."""
        return None if self.buffer.holds_sizes else self.known

    @property
    def known(self) -> Array | None:
        """As `value`, but it may be an array of sizes that vary."""
        if self.buffer.constant is None or self.varies or self.size > SMALL:
            return None
        if self.buffer.holds_sizes:
            places = self._replace(buffer=Buffer(np.dtype(np.intp), self.buffer.shape))
            flat = self.buffer.constant.reshape(-1)
            return np.asarray(flat[places.of(np.arange(flat.size).reshape(self.buffer.shape))], object)
        return self.of(self.buffer.constant)

    @property
    def varies(self) -> bool:
        """Whether where its elements are depends on a size that varies."""
        return varies(*self.shape, *self.strides, self.offset)

    def of(self, array: Any) -> Array:
        """This view of the array that the buffer stands for."""
        if self.is_whole:
            return np.asarray(array)
        width = self.dtype.itemsize
        return np.ndarray(self.shape, self.dtype, array, self.offset * width, [width * each for each in self.strides])

    def transposed(self, axes: Sequence[int]) -> View:
        return self._replace(shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def broadcast(self, shape: Sizes) -> View:
        """Stretched to a shape that it is known to fit."""
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + self.strides)

    def sliced(self, axis: int, kept: range) -> View:
        return self.cut(axis, kept.start, len(kept), kept.step)

    def cut(self, axis: int, start: int, count: int, step: int = 1) -> View:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, 0 if is_one(count) else strides[axis] * step
        return View(self.buffer, tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def reshaped(self, shape: Sizes) -> View | None:
        """The same elements under another shape, or None if no strides can do that."""
        runs = [(size, stride) for size, (stride,) in merged(self.shape, [self.strides])]
        strides, left, stride = [], 1, 0
        for size in reversed(shape):
            if same(left, 1) and not is_one(size):
                left, stride = runs.pop()
            if not same(left % size, 0):
                return None
            strides.append(0 if is_one(size) else stride)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))


def alike(a: Sizes, b: Sizes) -> bool:
    """Whether two shapes are always equal."""
    return len(a) == len(b) and all(map(same, a, b))


def broadcast_shapes(*shapes: Sizes) -> Sizes:
    return cast(Sizes, reduce(broadcast, cast(Sequence[Shape], shapes)))


def merged(shape: Sizes, operands: Sequence[Sizes]) -> list[tuple[int, Sizes]]:
    """The fewest axes that walk all the operands in the same order: for each, its size and every operand's stride."""
    axes: list[tuple[int, Sizes]] = []
    for size, strides in zip(shape, zip(*operands)):
        if is_one(size):
            continue
        if axes and all(same(outer, inner * size) for outer, inner in zip(axes[-1][1], strides)):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return axes or [(1, (0,) * len(operands))]
