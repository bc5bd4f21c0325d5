"""Vectors as sets, and flat indices as coordinates."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INT32, REALS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.gathers import GatherV2, places_in, unsorted_segment_sum
from tensorflow_hs.ops.indices import check_bounds
from tensorflow_hs.ops.joins import concat, with_size
from tensorflow_hs.ops.searches import Unique, first_seen
from tensorflow_hs.ops.segments import unsorted_segment_min
from tensorflow_hs.ops.shapes import index_dtype, lone_int, size_along, sizes_in


def _with_counts(values: Array, groups: Array) -> list[Array]:
    return [values, groups, np.bincount(groups).astype(groups.dtype)]


class UniqueWithCounts(Unique):
    outputs = 3

    def infer(self, x: TensorType) -> list[TensorType]:
        return [*super().infer(x), TensorType(self.out_idx, (None,))]

    def kernel(self, x: Array) -> list[Array]:
        return _with_counts(*super().kernel(x))


@dataclass(frozen=True)
class UniqueV2(Op):
    """Its second input is empty for a vector, or holds the axis whose slices are compared."""

    out_idx: DType = INT32
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Taxis": 1}

    def infer(self, x: TensorType, axis: TensorType) -> list[TensorType]:
        require_rank(axis, 1, "a list of at most one axis")
        if axis.ints == ():
            return Unique(self.out_idx).infer(x)
        require(x, "bO" + REALS)
        at = lone_int(axis)
        values = TensorType(x.dtype, with_size(x.shape, at, None))
        return [
            values,
            TensorType(index_dtype(self.out_idx), (None if x.shape is None or at is None else x.shape[at],)),
        ]

    def kernel(self, x: Array, axis: Array) -> list[Array]:
        at = axis.item() if axis.size else 0
        rows = np.moveaxis(x, at, 0)
        numbered = first_seen(rows.reshape(-1))[1].reshape(len(rows), math.prod(rows.shape[1:]))
        firsts, groups = first_seen(np.unique(numbered, return_inverse=True, axis=0)[1].reshape(-1))
        return [x.take(firsts, at), groups.astype(self.out_idx)]

    def gradient(self, dys: Sequence[Tensor], ys: Sequence[Tensor], x: Tensor, axis: Tensor) -> Gradients:
        at = concat([axis, [0]])[0]
        firsts = unsorted_segment_min(places_in(ys[1], INT32), ys[1], size_along(ys[0], at))
        return GatherV2().gradient(dys[0], ys[0], x, firsts, at)[:2]


class UniqueWithCountsV2(UniqueV2):
    outputs = 3

    def infer(self, x: TensorType, axis: TensorType) -> list[TensorType]:
        return [*super().infer(x, axis), TensorType(self.out_idx, (None,))]

    def kernel(self, x: Array, axis: Array) -> list[Array]:
        return _with_counts(*super().kernel(x, axis))


@dataclass(frozen=True)
class ListDiff(Op):
    """The elements of one vector that another lacks, and their indices."""

    out_idx: DType = INT32
    outputs = 2

    def infer(self, x: TensorType, others: TensorType) -> list[TensorType]:
        require(x, "bO" + REALS)
        require_rank(x, 1, "tensors")
        require_rank(others, 1, "tensors")
        return [TensorType(same_dtype(x, others), (None,)), TensorType(index_dtype(self.out_idx), (None,))]

    def kernel(self, x: Array, others: Array) -> list[Array]:
        firsts, groups = first_seen(np.concatenate([others, x]))
        kept = np.flatnonzero(firsts[groups[others.size :]] >= others.size)
        return [x[kept], kept.astype(self.out_idx)]

    def gradient(self, dys: Sequence[Tensor], ys: Sequence[Tensor], x: Tensor, others: Tensor) -> Gradients:
        return [unsorted_segment_sum(dys[0], ys[1], size_along(x, 0)), None]


class UnravelIndex(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tidx": 0}

    def infer(self, indices: TensorType, shape: TensorType) -> TensorType:
        sizes = sizes_in(shape)
        if indices.rank not in (None, 0, 1) or sizes == ():
            raise ShapeError(f"needs an index or a vector of them, and some sizes, but got {indices} and {shape}.")
        rank = None if sizes is None else len(sizes)
        return TensorType(same_dtype(indices, shape), None if indices.shape is None else (rank, *indices.shape))

    def kernel(self, indices: Array, shape: Array) -> Array:
        sizes = shape.reshape(-1).tolist()
        check_bounds(indices, math.prod(sizes))
        return np.array(np.unravel_index(indices, sizes), indices.dtype)
