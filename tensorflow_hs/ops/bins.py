"""Evenly spaced points, and how many values fall in each of some bins."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, FLOATS, INT32, INT64, INTEGERS, REALS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, size_of
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.gathers import rows_or_zeros
from tensorflow_hs.ops.indices import as_indices, as_int32
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.reductions.statistics import reduce_max, reduce_min
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import count_in, index_dtype, reshape, reshape_like, size


class LinSpace(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 2}

    def infer(self, start: TensorType, stop: TensorType, num: TensorType) -> TensorType:
        require(start, FLOATS)
        for x in (start, stop, num):
            require_rank(x, 0, "a start, a stop and a number")
        count = count_in(num, "number of points")
        if count == 0:
            raise ShapeError("needs at least one point.")
        return TensorType(same_dtype(start, stop), (count,))

    def kernel(self, start: Array, stop: Array, num: Array) -> Array:
        return np.linspace(start.item(), stop.item(), num.item()).astype(start.dtype)

    def gradient(self, dy: Tensor, y: Tensor, start: Tensor, stop: Tensor, num: Tensor) -> Gradients:
        share = apply(self, filled_like(start, 0), filled_like(start, 1), num)
        return [reduce_sum(dy * (1 - share)), reduce_sum(dy * share), None]


def linspace(start: TensorLike, stop: TensorLike, num: int | Tensor, **options: Unpack[OpOptions]) -> Expr:
    """`num` evenly spaced floats from `start` to `stop`, with both ends.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.linspace(0, 1, 3))).tolist()
    [0.0, 0.5, 1.0]
    """
    ends = alike(*[float(x) if isinstance(x, int) else x for x in (start, stop)])
    if ends[0].dtype == ends[1].dtype == np.float16:  # TensorFlow has no kernel for it
        return cast(linspace(cast(ends[0], FLOAT32), cast(ends[1], FLOAT32), num), np.float16, **options)
    return apply(LinSpace(), *ends, as_int32(num), **options)


class Bincount(Op):
    """With no weights at all, each value counts as 1."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 2}

    def infer(self, values: TensorType, bins: TensorType, weights: TensorType) -> TensorType:
        require(values, INTEGERS)
        require(weights, REALS)
        require_rank(bins, 0, "a number of bins")
        if size_of(weights.shape) and not compatible(values.shape, weights.shape):
            raise ShapeError(f"needs a weight for each value, but got {values} and {weights}.")
        return TensorType(weights.dtype, (count_in(bins, "number of bins"),))

    def kernel(self, values: Array, bins: Array, weights: Array) -> Array:
        if values.size and values.min() < 0:
            raise RunError(f"needs values of 0 or more, but got {values.min()}.")
        inside = values < bins
        sums = np.zeros(bins.item(), f"{weights.dtype.kind}8")
        np.add.at(sums, values[inside], weights[inside].astype(sums.dtype) if weights.size else 1)
        return sums.astype(weights.dtype)

    def gradient(self, dy: Tensor, y: Tensor, values: Tensor, bins: Tensor, weights: Tensor) -> Gradients:
        places = reshape(where(values < bins, values, -1), [-1])
        return [None, None, reshape_like(rows_or_zeros(dy, places[: size(weights)]), weights)]


@dataclass(frozen=True)
class DenseBincount(Bincount):
    """A matrix of values gives a row of counts for each of its rows."""

    binary_output: bool = False
    type_attrs: ClassVar[Mapping[str, int]] = {"Tidx": 0, "T": 2}

    def infer(self, values: TensorType, bins: TensorType, weights: TensorType) -> TensorType:
        counts = super().infer(values, bins, weights)
        if (values.rank or 0) > 2:
            raise ShapeError(f"needs a vector or a matrix of values, but got {values}.")
        return TensorType(counts.dtype, None if values.shape is None else (*values.shape[:-1], *(counts.shape or ())))

    def kernel(self, values: Array, bins: Array, weights: Array) -> Array:
        rows, width = len(values) if values.ndim == 2 else 1, bins.item()
        starts = np.arange(rows).reshape((*values.shape[:-1], 1)[: values.ndim]) * width
        places = np.where(values < 0, values, np.where(values < width, values + starts, rows * width))
        counts = super().kernel(places, np.array(rows * width), np.zeros(0, INT64) if self.binary_output else weights)
        return (counts > 0 if self.binary_output else counts).astype(weights.dtype).reshape(*values.shape[:-1], width)

    def gradient(self, dy: Tensor, y: Tensor, values: Tensor, bins: Tensor, weights: Tensor) -> Gradients:
        if self.binary_output:
            return [None, None, None]
        count = size(dy, bins.dtype)
        places = values + reduce_min(reshape_like(ranges.range(count), dy), -1, keepdims=True)
        return super().gradient(reshape(dy, [-1]), y, where(values < bins, places, count), count, weights)


def bincount(
    x: TensorLike, weights: TensorLike | None = None, minlength: int | Tensor = 0, **options: Unpack[OpOptions]
) -> Expr:
    """How often each integer from 0 to the greatest is in `x`, in int32.

    Args:
        x: Integers of 0 or more.
        weights: One for each element. If given, the result has the sum of each integer's weights.
        minlength: The least length of the result.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.bincount([2, 0, 2]))).tolist()
        [1, 0, 2]
    """
    values = reshape(as_indices(x), [-1])
    bins = maximum(maximum(reduce_max(values), -1) + 1, cast(as_indices(minlength), values.dtype))
    given = np.zeros(0, INT32) if weights is None else reshape(weights, [-1])
    return apply(DenseBincount(), values, bins, given, **options)


@dataclass(frozen=True)
class HistogramFixedWidth(Op):
    dtype: DType = INT32

    def infer(self, values: TensorType, ends: TensorType, bins: TensorType) -> TensorType:
        same_dtype(values, ends)
        require(values, REALS)
        require_rank(bins, 0, "a number of bins")
        count = count_in(bins, "number of bins")
        if count == 0 or not compatible(ends.shape, (2,)):
            raise ShapeError(f"needs a range of two numbers and at least one bin, but got {ends} and {count} bins.")
        return TensorType(index_dtype(self.dtype), (count,))

    def kernel(self, values: Array, ends: Array, bins: Array) -> Array:
        low, high = ends.tolist()
        if not -math.inf < low < high < math.inf:
            raise RunError(f"needs a finite range that rises, but got {low} to {high}.")
        if np.isnan(values).any():
            raise RunError("has no bin for NaN.")
        places = (values.astype(np.float64).ravel() - low) / ((high - low) / bins.item())
        return np.bincount(places.clip(0, bins.item() - 1).astype(np.intp), minlength=bins.item()).astype(self.dtype)


def histogram_fixed_width(
    x: TensorLike, value_range: TensorLike, nbins: int | Tensor = 100, **options: Unpack[OpOptions]
) -> Expr:
    """How many elements fall in each of some equal parts of a range.

    Args:
        x: Real numbers. Those outside the range count for the nearest bin.
        value_range: `[low, high]`.
        nbins: The number of bins.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.histogram_fixed_width([0.1, 0.2, 0.9, 7.0, 8.0], [0.0, 1.0], 2))).tolist()
        [2, 3]
    """
    return apply(HistogramFixedWidth(), *alike(x, value_range), as_int32(nbins), **options)
