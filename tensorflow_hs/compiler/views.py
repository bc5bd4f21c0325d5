"""The compiler's values. A step fills a `Buffer`, and reads `View`s of buffers.

A view is a shape and strides, as in numpy. So identities, reshapes, transposes, slices and broadcasts are no steps at
all: they only change how the next step reads.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensorflow_hs.graph.dtypes import Array, DType

Sizes: TypeAlias = tuple[int, ...]

SMALL = 1024
"""The most elements of a constant that is worked out in advance."""


def packed(shape: Sequence[int]) -> Sizes:
    """The strides of a C-contiguous array, in elements. An axis of one element always has the stride 0."""
    return tuple(0 if size == 1 else prod(shape[axis + 1 :]) for axis, size in enumerate(shape))


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """A C-contiguous array that is written once."""

    dtype: DType
    shape: Sizes
    constant: Any = None
    """The array, or the handle, if it is known in advance."""
    opaque: bool = False
    """Whether it holds no numbers, or has a shape that only the run tells. Only kernel calls take such a value."""

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.dtype.itemsize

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
        return self.strides == packed(self.shape)

    @property
    def is_whole(self) -> bool:
        return self.shape == self.buffer.shape and self.offset == 0 and self.is_packed

    @property
    def value(self) -> Array | None:
        """The elements, if this is a small constant."""
        return None if self.buffer.constant is None or self.size > SMALL else self.of(self.buffer.constant)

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
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = len(kept), strides[axis] * kept.step if len(kept) > 1 else 0
        return View(self.buffer, tuple(shape), tuple(strides), self.offset + kept.start * self.strides[axis])

    def reshaped(self, shape: Sizes) -> View | None:
        """The same elements under another shape, or None if no strides can do that."""
        runs = [(size, stride) for size, (stride,) in merged(self.shape, [self.strides])]
        strides, left, stride = [], 1, 0
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride if size > 1 else 0)
            left, stride = left // size, stride * size
        return self._replace(shape=shape, strides=tuple(reversed(strides)))


def merged(shape: Sizes, operands: Sequence[Sizes]) -> list[tuple[int, Sizes]]:
    """The fewest axes that walk all the operands in the same order: for each, its size and every operand's stride."""
    axes: list[tuple[int, Sizes]] = []
    for size, strides in zip(shape, zip(*operands)):
        if size == 1:
            continue
        if axes and all(outer == inner * size for outer, inner in zip(axes[-1][1], strides)):
            size *= axes.pop()[0]
        axes.append((size, strides))
    return axes or [(1, (0,) * len(operands))]
