"""Picking rows by their indices, and adding them back: `GatherV2` and `UnsortedSegmentSum` are each other's adjoint."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INT64, INTEGERS, NUMBERS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axis, compatible, merge, size_of
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    all_mapped,
    example_rank,
    moved,
    raised_to,
    sizes_of,
)
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.fills import fill, filled
from tensorflow_hs.ops.indices import as_indices, check_bounds, row_shape
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.piecewise import maximum, minimum
from tensorflow_hs.ops.reductions.sums import accumulator
from tensorflow_hs.ops.shapes import count_in, int_in, rank, reshape, shape_of, size, size_along


class Copying(Op, abstract=True):
    """An op whose every element is a copy of an input's, which is all that its gradient needs to know.

    Each element's place is sent through the op itself, and so each element of `dy` learns where to be added.
    """

    data: ClassVar[tuple[int, ...]] = (0,)
    """The inputs that it copies from."""

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [self._moved_back(dy, inputs, at) if at in self.data else None for at in range(len(inputs))]

    def _moved_back(self, dy: Tensor, inputs: Sequence[Tensor], source: int) -> Tensor:
        x = inputs[source]
        moved = [fill(shape_of(other), np.int64(-1)) if at in self.data else other for at, other in enumerate(inputs)]
        moved[source] = places_in(x, INT64)
        return reshape(unsorted_segment_sum(dy, apply(self, *moved), count_of(x, INT64)), shape_of(x))


def count_of(x: Tensor, dtype: DType) -> Tensor:
    """The number of elements, as a constant if it is known."""
    known = size_of(x.shape)
    return size(x, dtype) if known is None else to_tensor(known, dtype)


def places_in(x: Tensor, dtype: DType) -> Tensor:
    """0, 1, 2 and so on, in the shape of `x`."""
    return reshape(ranges.range(count_of(x, dtype)), shape_of(x))


@dataclass(frozen=True)
class GatherV2(Copying):
    batch_dims: int = 0
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"Tparams": 0, "Tindices": 1, "Taxis": 2}

    def infer(self, x: TensorType, indices: TensorType, axis: TensorType) -> TensorType:
        require(indices, INTEGERS)
        at = int_in(axis)
        if x.shape is not None and at is not None:
            at = as_axis(at, len(x.shape))
        if x.shape is None or indices.shape is None:
            return TensorType(x.dtype, None)
        batch = self._batch(len(indices.shape))
        if at is None:
            return TensorType(x.dtype, (None,) * (len(x.shape) + len(indices.shape) - batch - 1))
        if not 0 <= batch <= min(at, len(indices.shape)) or not compatible(x.shape[:batch], indices.shape[:batch]):
            raise ShapeError(f"needs {x} and {indices} to share {self.batch_dims} batch axes, all before axis {at}.")
        shared = merge(x.shape[:batch], indices.shape[:batch]) or ()
        return TensorType(x.dtype, shared + x.shape[batch:at] + indices.shape[batch:] + x.shape[at + 1 :])

    def _batch(self, rank: int) -> int:
        return self.batch_dims + rank if self.batch_dims < 0 else self.batch_dims

    def kernel(self, x: Array, indices: Array, axis: Array) -> Array:
        at, batch = axis.item() % x.ndim, self._batch(indices.ndim)
        check_bounds(indices, x.shape[at])
        sizes = x.shape[:at] + indices.shape[batch:] + x.shape[at + 1 :]
        if not batch:
            return x.take(indices.reshape(-1), at).reshape(sizes)
        count, between, inner = math.prod(x.shape[:batch]), math.prod(x.shape[batch:at]), math.prod(x.shape[at + 1 :])
        starts = np.arange(count * between).reshape(count, between, 1) * x.shape[at]
        rows: Array = starts + indices.reshape(count, 1, math.prod(indices.shape[batch:])).astype(np.intp)
        return x.reshape(count * between * x.shape[at], inner).take(rows, 0).reshape(sizes)

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        x, indices, axis = inputs
        at = int_in(axis.type)
        if at == 0 and not self.batch_dims:
            return [unsorted_segment_sum(dy, indices, size_along(x, 0)), None, None]
        if at is None or self.batch_dims or x.shape is None or indices.shape is None or dy.shape is None:
            return super().gradient(dy, y, *inputs)
        at %= len(x.shape)  # with that axis in front, whole rows are added
        picked = range(at, at + len(indices.shape))
        rows = transpose(dy, [*picked, *[each for each in range(len(dy.shape)) if each not in picked]])
        return [moved(unsorted_segment_sum(rows, indices, size_along(x, at)), 0, at), None, None]

    def batch(self, mapped: Mapped, x: Tensor, indices: Tensor, axis: Tensor) -> Tensor | None:
        given = None if mapped[2] else int_in(axis.type)
        if given is None:
            return None
        at, shared = given % example_rank(x, mapped[0]), self._batch(example_rank(indices, mapped[1]))
        if shared or (mapped[0] and mapped[1]):
            x, indices = all_mapped(mapped, [x, indices])
            return gather(x, indices, at + 1, shared + 1)
        return gather(x, indices, at + 1) if mapped[0] else moved(gather(x, indices, at), at, 0)


def gather(
    x: TensorLike,
    indices: TensorLike,
    axis: int | Tensor | None = None,
    batch_dims: int = 0,
    **options: Unpack[OpOptions],
) -> Expr:
    """The slices at some indices along an axis, such as the rows of an embedding.

    Args:
        x: Any tensor.
        indices: Integers of any shape. A negative one is an error here, though not in `x[indices]`.
        axis: The axis to pick along. By default, the first after the batch.
        batch_dims: So many first axes of `x` and `indices` go together, as a batch.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.gather([10, 20, 30], [2, 0, 2]))).tolist()
        [30, 10, 30]
    """
    indices, batch_dims = as_indices(indices), static_int(batch_dims, "gather", "batch_dims")
    if axis is None:
        axis = (
            batch_dims
            if batch_dims >= 0
            else batch_dims + (rank(indices) if indices.shape is None else len(indices.shape))
        )
    return apply(GatherV2(batch_dims), x, indices, integers(axis), **options)


def combine_rows(combine: np.ufunc, target: Array, rows: Array, updates: Array) -> None:
    """`target[row] = combine(target[row], update)` for each pair, repeats too. The target must be contiguous."""
    width = math.prod(target.shape[1:])
    places = rows.reshape(-1).astype(np.intp, copy=False)
    if combine not in (np.maximum, np.minimum) and accumulator(target.dtype, places.size) != target.dtype:
        counts = np.bincount(places)
        if (wide := accumulator(target.dtype, counts.max(initial=0))) != target.dtype:
            used = counts > 0  # the table may be far larger than the rows that are met
            sums = target[: used.size][used].astype(wide)
            combine_rows(combine, sums, (used.cumsum() - 1)[places], updates.astype(wide))
            target[: used.size][used] = sums
            return
    if width != 1:  # `at` has a fast loop for vectors alone
        places = np.add.outer(places * width, np.arange(width)).reshape(-1)
    combine.at(target.reshape(-1), places, updates.reshape(-1))


class UnsortedSegmentSum(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tindices": 1, "Tnumsegments": 2}
    kinds: ClassVar[str] = NUMBERS
    combine: ClassVar[np.ufunc] = np.add

    def infer(self, x: TensorType, ids: TensorType, count: TensorType) -> TensorType:
        require(x, self.kinds)
        rows, row = count_in(count, "number of segments"), row_shape(x, ids)
        return TensorType(x.dtype, None if row is None else (rows, *row))

    def start(self, sizes: tuple[int, ...], dtype: DType) -> Array:
        """What a segment holds before any row comes."""
        return np.zeros(sizes, dtype)

    def kernel(self, x: Array, ids: Array, count: Array) -> Array:
        check_bounds(ids, count.item(), "segment id", allow_negative=True)
        result = self.start((count.item(), *x.shape[ids.ndim :]), x.dtype)
        if ids.size and ids.min() < 0:
            x, ids = x[ids >= 0], ids[ids >= 0]
        combine_rows(self.combine, result, ids, x)
        return result

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor, count: Tensor) -> Gradients:
        return [rows_or_zeros(dy, ids), None, None]

    def batch(self, mapped: Mapped, x: Tensor, ids: Tensor, count: Tensor) -> Tensor | None:
        if mapped[2]:
            return None
        if not mapped[1]:
            return moved(apply(self, moved(x, 0, example_rank(ids, False)), ids, count), 1, 0)
        x, ids = all_mapped(mapped, [x, ids])
        examples, segments = cast(sizes_of(ids)[0], INT64), cast(count, INT64)
        # The examples of a segment lie side by side, so that an id which was out of range stays so.
        ids = minimum(maximum(cast(ids, INT64), -1), segments) * examples
        ids += raised_to(ranges.range(examples), example_rank(ids))
        sums = apply(self, x, ids, segments * examples)
        return moved(reshape(sums, [segments, examples, *[cast(n, INT64) for n in sizes_of(sums)[1:]]]), 1, 0)


def rows_or_zeros(table: Tensor, ids: Tensor) -> Tensor:
    """`gather`, with a row of zeros for a negative id."""
    known = ids.type.value
    if known is not None and not (known < 0).any():
        return gather(table, ids)
    zeros = filled(concat([[1], shape_of(table)[1:]]), 0, table.dtype)
    return gather(concat([zeros, table]), where(ids < 0, 0, ids + 1))


def unsorted_segment_sum(
    x: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """For each id below `num_segments`, the sum of the rows that have it. Rows with a negative id are left out.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.unsorted_segment_sum([1, 2, 3], [1, 0, 1], 2))).tolist()
    [2, 4]
    """
    return apply(UnsortedSegmentSum(), x, as_indices(segment_ids), as_indices(num_segments), **options)


def from_the_front(indices: Tensor, x: Tensor, axis: int) -> Tensor:
    """The indices with the size added to each negative one. One that was out of bounds stays so."""
    known = indices.type.value
    if known is not None and not (known < 0).any():
        return indices
    size = size_along(x, axis)
    size = size if isinstance(size, int) or indices.dtype != INT64 else cast(size, INT64)
    return where((indices < 0) & (indices >= -size), indices + size, indices)
