"""Ops that put axes, or the elements along them, in another order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axes
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    past_examples,
    prepended,
)
from tensorflow_hs.ops.shapes import rank, size, vector


class Transpose(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tperm": 1}

    def infer(self, x: TensorType, perm: TensorType) -> TensorType:
        require_rank(perm, 1, "axes")
        axes = perm.ints
        if axes is None:
            return TensorType(x.dtype, None if x.shape is None else (None,) * len(x.shape))
        if x.rank not in (None, len(axes)):
            raise ShapeError(f"needs each axis of {x} once, but got {list(axes)}.")
        as_axes([axis for axis in axes if axis is not None], len(axes))
        return TensorType(x.dtype, tuple(None if axis is None or x.shape is None else x.shape[axis] for axis in axes))

    def kernel(self, x: Array, perm: Array) -> Array:
        return x.transpose([axis % x.ndim for axis in perm.tolist()])

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, perm: Tensor) -> Gradients:
        known = perm.type.value
        if known is not None:
            return [transpose(dy, np.argsort(known % max(known.size, 1)).tolist()), None]
        return [transpose(dy, apply(InvertPermutation(), perm % size(perm, perm.dtype))), None]

    def batch(self, mapped: Mapped, x: Tensor, perm: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, prepended(0, past_examples(perm, example_rank(x))))


def transpose(x: TensorLike, axes: TensorLike | None = None, **options: Unpack[OpOptions]) -> Expr:
    """The tensor with its axes in another order.

    Args:
        x: Any tensor.
        axes: Axis `i` of the result is axis `axes[i]` of `x`. By default they are reversed.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.transpose(hs.ones([2, 3, 4]), [0, 2, 1]).shape
        (2, 4, 3)
    """
    x = to_tensor(x)
    if axes is None:
        axes = ranges.range(rank(x) - 1, -1, -1) if x.shape is None else list(range(len(x.shape)))[::-1]
    return apply(Transpose(), x, integers(axes), **options)


class InvertPermutation(Op):
    def infer(self, x: TensorType) -> TensorType:
        require(x, INTEGERS)
        return TensorType(x.dtype, require_rank(x, 1, "a permutation"))

    def kernel(self, x: Array) -> Array:
        order = np.argsort(x)
        if not np.array_equal(x[order], np.arange(x.size)):
            raise RunError(f"needs each number below {x.size} once, but got {x}.")
        return order.astype(x.dtype)


class ReverseV2(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def infer(self, x: TensorType, axes: TensorType) -> TensorType:
        require_rank(axes, 1, "axes")
        known = [axis for axis in axes.ints or () if axis is not None]
        if x.shape is not None:
            as_axes(known, len(x.shape))
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, axes: Array) -> Array:
        flipped = {axis % x.ndim for axis in axes.tolist()}
        return x[tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(x.ndim))] if flipped else x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        return [reverse(dy, axes), None]

    def batch(self, mapped: Mapped, x: Tensor, axes: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, past_examples(axes, example_rank(x)))


def reverse(x: TensorLike, axis: TensorLike | None = None, **options: Unpack[OpOptions]) -> Expr:
    """The elements in the opposite order along some axes, or along all.

    Args:
        x: Any tensor.
        axis: An axis or a list of them. By default, all.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reverse([[1, 2], [3, 4]], axis=1))).tolist()
        [[2, 1], [4, 3]]
    """
    x = to_tensor(x)
    if axis is None:
        axis = ranges.range(rank(x)) if x.shape is None else list(range(len(x.shape)))
    return apply(ReverseV2(), x, vector(axis), **options)
