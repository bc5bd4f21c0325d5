"""How large a vector or a matrix is, and how far numbers spread about their mean."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import INEXACT, INT64, INTEGERS, Array
from tensorflow_hs.graph.shapes import as_axes
from tensorflow_hs.ops.arguments import static_bool, static_int, static_ints
from tensorflow_hs.ops.arithmetic import square, squared_difference
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import cast, in_float32, is_kind, real
from tensorflow_hs.ops.comparisons import is_finite, not_equal, where
from tensorflow_hs.ops.composed import inexact, named, rank_of
from tensorflow_hs.ops.decompositions import svd
from tensorflow_hs.ops.division import divide_no_nan
from tensorflow_hs.ops.exponentials import sqrt
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.reductions.statistics import reduce_max, reduce_mean, reduce_min
from tensorflow_hs.ops.reductions.sums import Reduction, reduce, reduce_sum, total
from tensorflow_hs.ops.shapes import expand_dims, size, squeeze
from tensorflow_hs.ops.sources import stop_gradient


class EuclideanNorm(Reduction):
    def kernel(self, x: Array, axes: Array) -> Any:
        wide = x.astype(np.promote_types(x.dtype, np.float64)) if x.dtype.kind in INEXACT else x  # where squares fit
        squares = total(wide * wide.conj(), self.axes(x, axes), self.keep_dims)
        return np.sqrt(squares.astype(np.float64) if x.dtype.kind in INTEGERS else squares).astype(x.dtype)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        return [divide_no_nan(x, self.restored(y, x, axes)) * self.restored(cast(real(dy), dy.dtype), x, axes), None]


def norm(
    x: TensorLike,
    ord: float | Literal["fro", "nuc"] | None = None,
    axis: int | Sequence[int] | None = None,
    keepdims: bool = False,
    **options: Unpack[OpOptions],
) -> Expr:
    """The length of a vector or the size of a matrix, as `np.linalg.norm` has them. Its gradient at 0 is 0.

    Args:
        x: A tensor of numbers. Integers give floats.
        ord: By default, the root of the sum of the squares. For vectors, any number `p` gives
            `sum(abs(x) ** p) ** (1 / p)`, `inf` the greatest magnitude, and 0 the count of those that are not 0. For
            matrices: "fro", "nuc", and 1, 2 and `inf` with either sign.
        axis: One axis for vectors, or two for matrices. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.norm([[3.0, 4.0], [0.0, -2.0]], axis=1))).tolist()
        [5.0, 2.0]
    """
    x, keepdims = inexact(x), static_bool(keepdims, "norm", "keepdims")
    axes = None if axis is None else static_ints(axis, "norm", "axis")
    if ord is None:
        return _length(x, axes, keepdims, options)
    rank = rank_of("norm", x)
    with named("norm"):
        axes = as_axes(range(rank) if axes is None else axes, rank)
    if len(axes) == 1 and isinstance(ord, int | float | np.integer | np.floating):
        found = _of_vectors(in_float32(x), float(ord), axes[0])
    elif len(axes) == 2 and ord in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf):
        found = _of_matrices(in_float32(x), ord, *axes)
    else:
        raise BuildError(f"`norm` has no order {ord!r} for {len(axes)} axes of {x.type}.")
    return cast(found if keepdims else squeeze(found, axes), real(x).dtype, **options)


def _length(x: Tensor, axis: TensorLike | None, keepdims: bool, options: OpOptions) -> Expr:
    return reduce(EuclideanNorm(keepdims), abs(x) if is_kind(x, "c") else x, axis, options)


def _of_vectors(x: Tensor, order: float, axis: int) -> Tensor:
    if order == 2:
        return _length(x, axis, True, {})
    sizes = abs(x)
    if order in (0, 1):
        return reduce_sum(sizes if order else cast(not_equal(sizes, 0), sizes.dtype), axis, keepdims=True)
    extreme = maximum(reduce_max(sizes, axis, True), 0) if order > 0 else reduce_min(sizes, axis, True)
    if math.isinf(order):
        return extreme
    unit = stop_gradient(extreme)  # so that no power overflows
    is_plain = is_finite(unit) & (unit > 0)
    ratios = where(is_plain, sizes, 1) / where(is_plain, unit, 1)
    powers = where(ratios > 0, where(ratios > 0, ratios, 1) ** order, 0)
    return where(is_plain, reduce_sum(powers, axis, keepdims=True) ** (1 / order), 1) * unit


def _of_matrices(x: Tensor, order: float | str, rows: int, columns: int) -> Tensor:
    if order == "fro":
        return _length(x, [rows, columns], True, {})
    if order in ("nuc", 2, -2):
        others = [axis for axis in range(rank_of("norm", x)) if axis not in (rows, columns)]
        values = svd(transpose(x, [*others, rows, columns]), compute_uv=False)
        found = (reduce_sum if order == "nuc" else reduce_max if order == 2 else reduce_min)(values, -1)
        return expand_dims(expand_dims(maximum(found, 0), min(rows, columns)), max(rows, columns))
    summed, other = (rows, columns) if order in (1, -1) else (columns, rows)
    return _of_vectors(reduce_sum(abs(x), summed, keepdims=True), math.inf * float(order), other)


def reduce_variance(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, ddof: int = 0, **options: Unpack[OpOptions]
) -> Expr:
    """The mean of the squared distances from the mean, as `np.var` has it.

    Args:
        x: A tensor of numbers. Integers give floats.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.
        ddof: Taken off the count that the sum is divided by: 1 gives the unbiased estimate from a sample.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_variance([1.0, 3.0])))
        np.float32(1.0)
    """
    x, keepdims = inexact(x), static_bool(keepdims, "reduce_variance", "keepdims")
    distances, freedom = _centered("reduce_variance", x, axis, ddof)
    squares = real(squared_difference(distances, 0)) if is_kind(x, "c") else square(distances)
    if not ddof:
        return cast(reduce_mean(squares, axis, keepdims), real(x).dtype, **options)
    return cast(reduce_sum(squares, axis, keepdims) / freedom, real(x).dtype, **options)


def reduce_std(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, ddof: int = 0, **options: Unpack[OpOptions]
) -> Expr:
    """The standard deviation, which is the root of `reduce_variance`. Where it is 0, so is its gradient.

    Args:
        x: A tensor of numbers. Integers give floats.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.
        ddof: As for `reduce_variance`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_std([1.0, 3.0, 1.0, 3.0])))
        np.float32(1.0)
    """
    x, keepdims = inexact(x), static_bool(keepdims, "reduce_std", "keepdims")
    distances, freedom = _centered("reduce_std", x, axis, ddof)
    return cast(_length(distances, axis, keepdims, {}) / sqrt(freedom), real(x).dtype, **options)


def _centered(function: str, x: Tensor, axis: TensorLike | None, ddof: int) -> tuple[Tensor, Tensor]:
    """The distances from the mean, in at least float32, and how many of those that share a mean are free."""
    wide = in_float32(x)
    mean = reduce_mean(wide, axis, keepdims=True)
    count = size(x, INT64) // maximum(size(mean, INT64), 1)
    return wide - mean, cast(maximum(count - static_int(ddof, function, "ddof"), 0), real(wide).dtype)
