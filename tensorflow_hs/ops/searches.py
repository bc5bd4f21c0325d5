"""Ops that look through a tensor, so that the size of the result depends on the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INT32, INT64, NUMBERS, REALS, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops import slices
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.gathers import places_in, unsorted_segment_sum
from tensorflow_hs.ops.segments import unsorted_segment_min
from tensorflow_hs.ops.shapes import expand_dims, index_dtype, size_along


class Where(Op):
    def infer(self, x: TensorType) -> TensorType:
        require(x, "b" + NUMBERS)
        if x.shape == ():
            raise ShapeError(f"needs a tensor with at least one axis, but got {x}.")
        return TensorType(INT64, (None, x.rank))

    def kernel(self, x: Array) -> Array:
        return np.argwhere(x).astype(INT64, copy=False)


def argwhere(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """A row of coordinates for each element that is true or not zero, in int64. TensorFlow: `where` of one argument.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.argwhere([[0, 5], [7, 0]]))).tolist()
    [[0, 1], [1, 0]]
    """
    x = to_tensor(x)
    if x.shape:
        return apply(Where(), x, **options)
    return slices.slice(apply(Where(), expand_dims(x, 0)), [0, 1], [-1, -1], **options)  # TensorFlow's takes no scalar


def first_seen(keys: Array) -> tuple[Array, Array]:
    """Where each distinct key first occurs, in that order, and for each key its number among those. No NaN repeats."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True, equal_nan=False)
    order = np.argsort(firsts)
    return firsts[order], np.argsort(order)[groups]


@dataclass(frozen=True)
class Unique(Op):
    out_idx: DType = INT32
    outputs = 2

    def infer(self, x: TensorType) -> list[TensorType]:
        require(x, "bO" + REALS)
        return [TensorType(x.dtype, (None,)), TensorType(index_dtype(self.out_idx), require_rank(x, 1, "a tensor"))]

    def kernel(self, x: Array) -> list[Array]:
        firsts, groups = first_seen(x)
        return [x[firsts], groups.astype(self.out_idx)]

    def gradient(self, dys: Sequence[Tensor], ys: Sequence[Tensor], x: Tensor) -> Gradients:
        """A value's gradient goes to the place that it was taken from, which is its first."""
        firsts = unsorted_segment_min(places_in(ys[1], INT32), ys[1], size_along(ys[0], 0))
        return [unsorted_segment_sum(dys[0], firsts, size_along(x, 0))]


def unique(x: TensorLike, dtype: DTypeLike = np.int32, **options: Unpack[OpOptions]) -> tuple[Expr, Expr]:
    """The distinct values of a vector in the order that they first occur, and each element's index among them.

    Args:
        x: A vector.
        dtype: That of the indices: int32 or int64.

    Example:
        >>> import tensorflow_hs as hs
        >>> [y.tolist() for y in hs.run_session(hs.run(hs.unique([7, 5, 7])))]
        [[7, 5], [0, 1, 0]]
    """
    values, indices = apply_many(Unique(as_dtype(dtype)), x, **options)
    return values, indices
