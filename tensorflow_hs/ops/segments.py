"""Reductions over the rows that share an id. The plain sum is in `gathers`, beside its adjoint."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import INEXACT, INTEGERS, NUMBERS, REALS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Mapped, along_the_last
from tensorflow_hs.ops.casting import cast, conjugate
from tensorflow_hs.ops.comparisons import equal
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.gathers import UnsortedSegmentSum, gather, rows_or_zeros, unsorted_segment_sum
from tensorflow_hs.ops.half import wide_gradient, wide_kernel
from tensorflow_hs.ops.indices import as_indices, check_bounds, row_shape
from tensorflow_hs.ops.joins import with_size
from tensorflow_hs.ops.reductions.statistics import integer_mean
from tensorflow_hs.ops.reductions.sums import accumulator
from tensorflow_hs.ops.shapes import count_in, size_along


def equals(a: Tensor, b: TensorLike) -> Tensor:
    """1 where two real tensors are equal and 0 elsewhere, in their dtype."""
    return cast(equal(a, b), a.dtype)


def _to_the_extremes(dy: Tensor, y: Tensor, x: Tensor, ids: Tensor) -> Tensor:
    """Rows that tie share their segment's gradient."""
    chosen = equals(x, rows_or_zeros(y, ids))
    ties = unsorted_segment_sum(chosen, ids, size_along(y, 0))
    return chosen * rows_or_zeros(dy / (ties + equals(ties, 0)), ids)


def _times_the_others(dy: Tensor, y: Tensor, x: Tensor, ids: Tensor) -> Tensor:
    """`dy` times the product of the other rows of the segment, without dividing by a zero.

    Two zeros among the others count as a constant 0, which is exact up to the second derivative.
    """
    count, zero = size_along(y, 0), equals(x, 0)

    def others(terms: Tensor) -> Tensor:
        return rows_or_zeros(unsorted_segment_sum(terms, ids, count), ids) - terms

    nonzero = x * (1 - zero) + zero
    product = rows_or_zeros(dy * conjugate(unsorted_segment_prod(nonzero, ids, count)), ids)
    return product * conjugate((equals(others(zero), 0) + equals(others(zero), 1) * others(x * zero)) / nonzero)


def _limits(dtype: DType) -> np.finfo[Any] | np.iinfo[Any]:
    return np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)


class UnsortedSegmentMax(UnsortedSegmentSum):
    kinds = REALS
    combine: ClassVar[np.ufunc] = np.maximum

    def start(self, sizes: tuple[int, ...], dtype: DType) -> Array:
        return np.full(sizes, _limits(dtype).min, dtype)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor, count: Tensor) -> Gradients:
        return [_to_the_extremes(dy, y, x, ids), None, None]


def unsorted_segment_max(
    x: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """As `unsorted_segment_sum`, for the largest. An empty segment has the dtype's lowest finite number.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.unsorted_segment_max([1, 2, 3], [1, 0, 1], 2))).tolist()
    [2, 3]
    """
    return apply(UnsortedSegmentMax(), x, as_indices(segment_ids), as_indices(num_segments), **options)


class UnsortedSegmentMin(UnsortedSegmentMax):
    combine = np.minimum

    def start(self, sizes: tuple[int, ...], dtype: DType) -> Array:
        return np.full(sizes, _limits(dtype).max, dtype)


def unsorted_segment_min(
    x: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """As `unsorted_segment_sum`, for the smallest. An empty segment has the dtype's highest finite number.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.unsorted_segment_min([1, 2, 3], [1, 0, 1], 2))).tolist()
    [2, 1]
    """
    return apply(UnsortedSegmentMin(), x, as_indices(segment_ids), as_indices(num_segments), **options)


class UnsortedSegmentProd(UnsortedSegmentSum):
    combine = np.multiply

    def start(self, sizes: tuple[int, ...], dtype: DType) -> Array:
        return np.ones(sizes, dtype)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor, count: Tensor) -> Gradients:
        return [_times_the_others(dy, y, x, ids), None, None]


def unsorted_segment_prod(
    x: TensorLike, segment_ids: TensorLike, num_segments: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """As `unsorted_segment_sum`, for the product. An empty segment has 1.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.unsorted_segment_prod([4, 2, 3], [1, 0, 1], 2))).tolist()
    [2, 12]
    """
    return apply(UnsortedSegmentProd(), x, as_indices(segment_ids), as_indices(num_segments), **options)


def segments_in(ids: Array) -> int:
    """The number of segments that sorted ids make."""
    if ids.size and (ids[0] < 0 or (ids[1:] < ids[:-1]).any()):
        raise ShapeError(f"needs segment ids that are 0 or more and sorted, but got {ids}.")
    return int(ids[-1]) + 1 if ids.size else 0


class SegmentSum(Op):
    """Its ids are sorted, and the last of them tells how many segments there are."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tindices": 1}
    kinds: ClassVar[str] = NUMBERS
    combine: ClassVar[np.ufunc] = np.add
    empty: ClassVar[int] = 0

    def infer(self, x: TensorType, ids: TensorType) -> TensorType:
        require(x, self.kinds)
        row = row_shape(x, TensorType(ids.dtype, require_rank(ids, 1, "segment ids")))
        count = None if ids.value is None else segments_in(ids.value)
        return TensorType(x.dtype, None if row is None else (count, *row))

    def kernel(self, x: Array, ids: Array) -> Array:
        result = np.full((segments_in(ids), *x.shape[1:]), self.empty, x.dtype)
        starts = np.flatnonzero(np.diff(ids.astype(np.intp), prepend=-1))
        longest = np.diff(starts, append=len(x)).max(initial=0)
        result[ids[starts]] = self.combine.reduceat(x, starts, 0, accumulator(x.dtype, longest))
        return result

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor) -> Gradients:
        return [gather(dy, ids), None]

    def batch(self, mapped: Mapped, x: Tensor, *ids: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else along_the_last(self, x, *ids)


def segment_sum(x: TensorLike, segment_ids: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """For each id up to the last, the sum of the rows that have it. The ids must be sorted.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.segment_sum([2, 4, 9], [0, 0, 1]))).tolist()
    [6, 9]
    """
    return apply(SegmentSum(), x, as_indices(segment_ids), **options)


class SegmentMean(SegmentSum):
    @wide_kernel
    def kernel(self, x: Array, ids: Array) -> Array:
        add_up = functools.partial(super().kernel, ids=ids)
        if x.dtype.kind in INEXACT:
            total = add_up(x)
            return (total / lengths(ids, total)).astype(x.dtype)
        counts = lengths(ids, np.empty((segments_in(ids), *[0] * (x.ndim - 1))))
        return integer_mean(add_up, x, counts[ids], counts)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor) -> Gradients:
        return [gather(dy, ids) / gather(segment_sum(filled_like(x, 1), ids), ids), None]


def lengths(ids: Array, totals: Array) -> Array:
    """What to divide each row of `totals` by for a mean: how many rows its segment has, but at least 1."""
    counts: Array = np.maximum(np.bincount(ids.astype(np.intp), minlength=len(totals)), 1)
    return counts.reshape((len(totals),) + (1,) * (totals.ndim - 1))


def segment_mean(x: TensorLike, segment_ids: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """As `segment_sum`, for the mean, which integers round towards zero. An empty segment has 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.segment_mean([2, 4, 9], [0, 0, 1]))).tolist()
    [3, 9]
    """
    return apply(SegmentMean(), x, as_indices(segment_ids), **options)


class SegmentMax(SegmentSum):
    kinds = REALS
    combine: ClassVar[np.ufunc] = np.maximum

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor) -> Gradients:
        return [_to_the_extremes(dy, y, x, ids), None]


def segment_max(x: TensorLike, segment_ids: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """As `segment_sum`, for the largest. An empty segment has 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.segment_max([2, 4, 9], [0, 0, 1]))).tolist()
    [4, 9]
    """
    return apply(SegmentMax(), x, as_indices(segment_ids), **options)


class SegmentMin(SegmentMax):
    combine = np.minimum


def segment_min(x: TensorLike, segment_ids: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """As `segment_sum`, for the smallest. An empty segment has 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.segment_min([2, 4, 9], [0, 0, 1]))).tolist()
    [2, 9]
    """
    return apply(SegmentMin(), x, as_indices(segment_ids), **options)


class SegmentProd(SegmentSum):
    combine = np.multiply
    empty = 1

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, ids: Tensor) -> Gradients:
        return [_times_the_others(dy, y, x, ids), None]


def segment_prod(x: TensorLike, segment_ids: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """As `segment_sum`, for the product. An empty segment has 1.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.segment_prod([2, 4, 9], [0, 0, 1]))).tolist()
    [8, 9]
    """
    return apply(SegmentProd(), x, as_indices(segment_ids), **options)


class SparseSegmentSum(Op):
    """A gather and then a sorted sum."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1, "Tsegmentids": 2, "Tnumsegments": 3}
    kinds: ClassVar[str] = REALS
    power: ClassVar[float] = 0
    """Each sum is divided by its number of rows, to this power."""
    counted: ClassVar[bool] = False
    """Whether there is a fourth input, the number of segments."""

    def infer(self, x: TensorType, indices: TensorType, ids: TensorType, *count: TensorType) -> TensorType:
        if len(count) != self.counted:
            raise BuildError(f"needs {3 + self.counted} inputs, but got {3 + len(count)}.")
        require(x, self.kinds)
        require(indices, INTEGERS)
        if x.shape == ():
            raise ShapeError(f"needs a tensor with rows, but got {x}.")
        picked = merge(require_rank(indices, 1, "indices"), require_rank(ids, 1, "segment ids")) or ()
        total = SegmentSum().infer(TensorType(x.dtype, x.shape and picked + x.shape[1:]), ids)
        if not count:
            return total
        return TensorType(x.dtype, with_size(total.shape, 0, count_in(count[0], "number of segments")))

    @wide_kernel
    def kernel(self, x: Array, indices: Array, ids: Array, *count: Array) -> Array:
        check_bounds(indices, len(x))
        rows = count[0] if count else np.array(segments_in(ids))
        total = UnsortedSegmentSum().kernel(x.take(indices, 0), ids, rows)
        return (total / lengths(ids, total) ** self.power).astype(x.dtype) if self.power else total

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, indices: Tensor, ids: Tensor, *count: Tensor) -> Gradients:
        return [self.spread(dy, indices, ids, size_along(x, 0)), None, None, *[None] * len(count)]

    def batch(self, mapped: Mapped, x: Tensor, *ids: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else along_the_last(self, x, *ids)

    def spread(self, dy: Tensor, indices: Tensor, ids: Tensor, rows: TensorLike) -> Tensor:
        """The adjoint."""
        shares = gather(dy, ids)
        if self.power:
            shares = shares / gather(segment_sum(filled_like(shares, 1), ids), ids) ** self.power
        return unsorted_segment_sum(shares, indices, rows)


class SparseSegmentSumWithNumSegments(SparseSegmentSum):
    counted = True


def sparse_segment_sum(
    x: TensorLike,
    indices: TensorLike,
    segment_ids: TensorLike,
    num_segments: TensorLike | None = None,
    **options: Unpack[OpOptions],
) -> Expr:
    """`segment_sum(gather(x, indices), segment_ids)`: the sum of each bag of rows.

    Args:
        x: A table of rows.
        indices: The rows to add.
        segment_ids: For each of those, its segment. They must be sorted.
        num_segments: If given, the result is filled up to so many rows with zeros.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.sparse_segment_sum([1, 10, 100], [0, 2, 2], [0, 0, 1]))).tolist()
        [101, 100]
    """
    inputs = (x, as_indices(indices), as_indices(segment_ids))
    if num_segments is None:
        return apply(SparseSegmentSum(), *inputs, **options)
    return apply(SparseSegmentSumWithNumSegments(), *inputs, as_indices(num_segments), **options)
