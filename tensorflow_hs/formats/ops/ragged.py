"""Ragged tensors. Each is its values, flat, and for each ragged axis the row splits: where each row starts and ends."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply, apply_many
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import INT64, INTEGERS, REALS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import broadcast, show
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.bins import DenseBincount
from tensorflow_hs.ops.gathers import unsorted_segment_sum
from tensorflow_hs.ops.indices import check_bounds
from tensorflow_hs.ops.shapes import reshape_like, size, size_along


def splits_of(rows: Iterable[Sized], dtype: DType) -> Array:
    """The row splits of some rows."""
    return np.cumsum([0, *map(len, rows)], dtype=dtype)


def flat(rows: Iterable[Iterable[Any]], dtype: DType) -> Array:
    """The values of some rows."""
    return np.fromiter(itertools.chain.from_iterable(rows), dtype)


def lengths_of(splits: Array, count: int | None = None) -> Array:
    """The length of each row, once the splits are known to be in order, and to end at `count`."""
    lengths = np.diff(splits).astype(INT64)
    if not splits.size or splits[0] or (lengths < 0).any() or count not in (None, splits[-1]):
        raise ShapeError(f"needs row splits that rise from 0 to the number of values, but got {splits!s:.80}.")
    return lengths


def rows_of(values: Array, splits: Array) -> list[Array]:
    """What `flat` and `splits_of` take apart."""
    lengths_of(splits, len(values))
    return [values[start:end] for start, end in itertools.pairwise(splits)]


def places_of(lengths: Array) -> tuple[Array, Array]:
    """The row and the column of each value."""
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - (np.cumsum(lengths) - lengths)[rows]


def _coordinates(levels: Sequence[Array]) -> Array:
    """For each value, its place along every axis, given the lengths of the rows from the outside in."""
    found = np.arange(len(levels[0]))[:, None]
    for lengths in levels:
        if len(lengths) != len(found):
            raise ShapeError(f"got {len(lengths)} rows for an axis that has {len(found)}.")
        rows, columns = places_of(lengths)
        found = np.column_stack([found[rows], columns])
    return found


@dataclass(frozen=True)
class RaggedTensorToTensor(Op):
    """Pads and cuts to a shape, in which -1 is the longest row. An axis is given by row splits or by row ids."""

    row_partition_types: tuple[str, ...]
    type_attrs: ClassVar[Mapping[str, int]] = {"Tshape": 0, "T": 1, "Tindex": 3}

    def infer(self, shape: TensorType, values: TensorType, default: TensorType, *parts: TensorType) -> TensorType:
        kinds = self.row_partition_types
        if len(kinds) != len(parts) or not {*kinds} <= {"FIRST_DIM_SIZE", "ROW_SPLITS", "VALUE_ROWIDS"}:
            raise BuildError(f"cannot take {len(parts)} partitions as {list(kinds)}.")
        dtype, axes = same_dtype(values, default), 1 + len(kinds) - kinds.count("FIRST_DIM_SIZE")
        if values.shape is None:
            return TensorType(dtype, None)
        own = (*[None] * axes, *values.shape[1:])
        wanted = [-1] * len(own) if shape.rank == 0 else shape.ints or [None] * len(own)
        if len(wanted) != len(own) or any(m not in (None, -1, n) for m, n in zip(wanted, own) if n is not None):
            raise ShapeError(f"cannot pad {show(own)} to {list(wanted)}.")
        return TensorType(dtype, tuple(n if m == -1 else m for m, n in zip(wanted, own)))

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "num_row_partition_tensors": len(inputs) - 3}

    def kernel(self, shape: Array, values: Array, default: Array, *parts: Array) -> Array:
        levels, count = [], 0
        for kind, part in zip(self.row_partition_types, parts):
            if kind == "FIRST_DIM_SIZE":
                count = part.item()
                continue
            levels.append(lengths_of(part) if kind == "ROW_SPLITS" else np.bincount(part, minlength=count))
            count = int(levels[-1].sum())
        own = [len(levels[0]), *(lengths.max(initial=0) for lengths in levels), *values.shape[1:]]
        sizes = np.where(shape < 0, own, shape)
        places = _coordinates(levels)
        kept = (places < sizes[: len(levels) + 1]).all(1)
        dense = np.broadcast_to(default, sizes).copy()
        dense[*places[kept].T] = values[kept]
        return dense

    def gradient(self, dy: Tensor, y: Tensor, shape: Tensor, *others: Tensor) -> Gradients:
        """Run on the numbers of the elements, the op says where each went."""
        values, default, *parts = others
        count, total = size(values), size(values) + size(default)
        numbers = reshape_like(ranges.range(count), values), reshape_like(ranges.range(count, total), default)
        sums = unsorted_segment_sum(dy, apply(self, shape, *numbers, *parts), total)
        return [None, reshape_like(sums[:count], values), reshape_like(sums[count:], default), *[None] * len(parts)]


class RaggedTensorToSparse(Op):
    outputs = 3
    type_attrs: ClassVar[Mapping[str, int]] = {"Tsplits": 0, "T": -1}

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        *splits, values = inputs
        for each in splits:
            require_rank(each, 1, "row splits")
        rank = None if values.rank is None else len(splits) + values.rank
        return [TensorType(INT64, (None, rank)), TensorType(values.dtype, (None,)), TensorType(INT64, (rank,))]

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "RAGGED_RANK": len(inputs) - 1}

    def kernel(self, *inputs: Array) -> list[Array]:
        *splits, values = inputs
        levels = [*map(lengths_of, splits[:-1]), lengths_of(splits[-1], len(values))]
        sizes = [len(levels[0]), *(lengths.max(initial=0) for lengths in levels), *values.shape[1:]]
        first, *rest = np.indices(values.shape).reshape(values.ndim, values.size)
        return [np.column_stack([_coordinates(levels)[first], *rest]), values.ravel(), np.array(sizes)]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        return [*[None] * (len(inputs) - 1), reshape_like(dy[1], inputs[-1])]


@dataclass(frozen=True)
class RaggedGather(Op):
    """Takes the splits, the values and some indices, and gives the splits and values of those rows."""

    OUTPUT_RAGGED_RANK: int
    type_attrs: ClassVar[Mapping[str, int]] = {"Tsplits": 0, "Tvalues": -2, "Tindices": -1}

    @property
    def outputs(self) -> int:
        return self.OUTPUT_RAGGED_RANK + 1

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        *splits, values, indices = inputs
        require(indices, INTEGERS)
        if indices.rank not in (None, self.outputs - len(splits)):
            raise ShapeError(f"needs indices of rank {self.outputs - len(splits)}, but got {indices}.")
        gathered = TensorType(values.dtype, values.shape and (None, *values.shape[1:]))
        return [*[TensorType(same_dtype(*splits), (None,))] * self.OUTPUT_RAGGED_RANK, gathered]

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "PARAMS_RAGGED_RANK": len(inputs) - 2}

    def kernel(self, *inputs: Array) -> list[Array]:
        *splits, values, indices = inputs
        check_bounds(indices, len(splits[0]) - 1, "row")
        found = [np.arange(count + 1) * n for count, n in zip(np.cumprod(indices.shape), indices.shape[1:])]
        picked = indices.ravel()
        for each in splits:
            lengths = lengths_of(each)[picked]
            rows, columns = places_of(lengths)
            found.append(np.cumsum(np.append(0, lengths)))
            picked = each[picked][rows] + columns
        return [*(each.astype(splits[0].dtype) for each in found), values[picked]]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        *splits, values, indices = inputs
        count = size_along(values, 0)
        picked = apply_many(self, *splits, ranges.range(count), indices)[-1]
        return [*[None] * len(splits), unsorted_segment_sum(dy[-1], picked, count), None]


@dataclass(frozen=True)
class RaggedRange(Op):
    Tsplits: DType = INT64
    outputs = 2

    def infer(self, starts: TensorType, limits: TensorType, steps: TensorType) -> list[TensorType]:
        require(starts, REALS)
        if len(broadcast(starts.shape, broadcast(limits.shape, steps.shape)) or ()) > 1:
            raise ShapeError(f"needs scalars or vectors, but got {starts}, {limits} and {steps}.")
        return [TensorType(self.Tsplits, (None,)), TensorType(same_dtype(starts, limits, steps), (None,))]

    def kernel(self, *inputs: Array) -> list[Array]:
        starts, limits, steps = np.broadcast_arrays(*map(np.atleast_1d, inputs))
        if not steps.all():
            raise RunError("needs steps that are not 0.")
        lengths = np.ceil((limits - starts) / steps).clip(0).astype(INT64)
        rows, columns = places_of(lengths)
        return [
            np.cumsum(np.append(0, lengths), dtype=self.Tsplits),
            starts[rows] + columns.astype(steps.dtype) * steps[rows],
        ]


def counted(rows: Array, height: int, values: Array, bins: Array, weights: Array, binary: bool) -> Array:
    """How often each row has each value."""
    width = bins.item()
    places = np.where(values < 0, values, np.where(values < width, rows * width + values, height * width))
    return DenseBincount(binary).kernel(places, np.array(height * width), weights).reshape(height, width)


@dataclass(frozen=True)
class RaggedBincount(Op):
    binary_output: bool = False
    type_attrs: ClassVar[Mapping[str, int]] = {"Tidx": 1, "T": 3}

    def infer(self, splits: TensorType, values: TensorType, bins: TensorType, weights: TensorType) -> TensorType:
        [count] = require_rank(splits, 1, "row splits")
        row = DenseBincount().infer(TensorType(values.dtype, require_rank(values, 1, "values")), bins, weights)
        return TensorType(row.dtype, (count and count - 1, *require_rank(row, 1, "counts")))

    def kernel(self, splits: Array, values: Array, bins: Array, weights: Array) -> Array:
        rows, _ = places_of(lengths_of(splits, len(values)))
        return counted(rows, len(splits) - 1, values, bins, weights, self.binary_output)
