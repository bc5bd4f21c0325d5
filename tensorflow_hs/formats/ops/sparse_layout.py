"""Ops that rearrange a sparse tensor, which is its indices, its values and its shape."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.formats.ops.ragged import counted, flat, places_of
from tensorflow_hs.graph.dtypes import BOOL, INT64, INTEGERS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.bins import DenseBincount
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.indices import check_bounds
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import size


def sparse_types(dtype: DType, rank: int | None) -> list[TensorType]:
    """The types of the three parts."""
    return [TensorType(INT64, (None, rank)), TensorType(dtype, (None,)), TensorType(INT64, (rank,))]


def sparse_of(rows: Sequence[Any], dtype: DType) -> list[Array]:
    """The three parts of a matrix whose rows start with these values."""
    lengths = np.array([len(row) for row in rows], INT64)
    return [np.column_stack(places_of(lengths)), flat(rows, dtype), np.array([len(rows), lengths.max(initial=0)])]


def _count_and_rank(indices: TensorType, values: TensorType | None, shape: TensorType) -> tuple[int | None, ...]:
    require(indices, INTEGERS)
    [count], [rank] = require_rank(values, 1, "values") if values else [None], require_rank(shape, 1, "a shape")
    return merge(require_rank(indices, 2, "indices"), (count, rank)) or ()


class SparseReshape(Op):
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, indices: TensorType, old: TensorType, new: TensorType) -> list[TensorType]:
        [count, _], [rank] = _count_and_rank(indices, None, old), require_rank(new, 1, "a shape")
        return [TensorType(INT64, (count, rank)), TensorType(INT64, (rank,))]

    def kernel(self, indices: Array, old: Array, new: Array) -> list[Array]:
        total = math.prod(old.tolist())
        sizes = np.where(new == -1, total // max(1, math.prod(new[new != -1].tolist())), new)
        if math.prod(sizes.tolist()) != total or (new == -1).sum() > 1:
            raise ShapeError(f"cannot reshape {old.tolist()} to {new.tolist()}.")
        if not len(indices):
            return [np.zeros((0, len(new)), INT64), sizes]
        return [np.column_stack(np.unravel_index(np.ravel_multi_index(tuple(indices.T), old), sizes)), sizes]


class SparseSlice(Op):
    outputs = 3
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(
        self, indices: TensorType, values: TensorType, shape: TensorType, *window: TensorType
    ) -> list[TensorType]:
        return sparse_types(values.dtype, _count_and_rank(indices, values, shape)[1])

    def kernel(self, indices: Array, values: Array, shape: Array, start: Array, sizes: Array) -> list[Array]:
        inside = ((indices >= start) & (indices - start < sizes)).all(1)
        return [indices[inside] - start, values[inside], np.minimum(sizes, shape - start).clip(0)]


class SparseReorder(Op):
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, indices: TensorType, values: TensorType, shape: TensorType) -> list[TensorType]:
        count, rank = _count_and_rank(indices, values, shape)
        return [TensorType(INT64, (count, rank)), TensorType(values.dtype, (count,))]

    def kernel(self, indices: Array, values: Array, shape: Array) -> list[Array]:
        order = np.lexsort(indices.T[::-1])
        return [indices[order], values[order]]

    def gradient(self, dy: Sequence[Tensor], y: Any, indices: Tensor, values: Tensor, shape: Tensor) -> Gradients:
        order = apply_many(self, indices, ranges.range(size(values)), shape)[1]
        return [None, unsorted_segment_sum(dy[1], order, size(values)), None]


class SparseFillEmptyRows(Op):
    """Starts each empty row with a default. It also gives which rows were empty, and where each value went."""

    outputs = 4
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, indices: TensorType, values: TensorType, shape: TensorType, default: TensorType) -> Any:
        count, rank = _count_and_rank(indices, values, shape)
        require_rank(default, 0, "a default")
        filled = sparse_types(same_dtype(values, default), rank)[:2]
        return [*filled, TensorType(BOOL, (None,)), TensorType(INT64, (count,))]

    def kernel(self, indices: Array, values: Array, shape: Array, default: Array) -> list[Array]:
        check_bounds(indices[:, 0], shape[0], "row")
        empty = np.bincount(indices[:, 0], minlength=shape[0]) == 0
        added = np.pad(np.flatnonzero(empty)[:, None], [(0, 0), (0, len(shape) - 1)])
        places, items = np.concatenate([indices, added]), np.append(values, np.repeat(default, len(added)))
        order = np.argsort(places[:, 0], kind="stable")
        return [places[order], items[order], empty, np.argsort(order)[: len(values)]]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        kept = gather(dy[1], y[3])
        return [None, kept, None, reduce_sum(dy[1]) - reduce_sum(kept)]


@dataclass(frozen=True)
class SparseBincount(Op):
    binary_output: bool = False
    type_attrs: ClassVar[Mapping[str, int]] = {"Tidx": 1, "T": 4}

    def infer(self, indices: TensorType, values: TensorType, shape: TensorType, *counting: TensorType) -> TensorType:
        count, rank = _count_and_rank(indices, values, shape)
        row = DenseBincount().infer(TensorType(values.dtype, (count,)), *counting)
        return TensorType(row.dtype, (rank and (*[None][: rank - 1], *require_rank(row, 1, "counts"))) or None)

    def kernel(self, indices: Array, values: Array, shape: Array, bins: Array, weights: Array) -> Array:
        if len(shape) == 1:
            return DenseBincount(self.binary_output).kernel(values, bins, weights)
        check_bounds(indices[:, 0], shape[0], "row")
        return counted(indices[:, 0], shape[0], values, bins, weights, self.binary_output)
