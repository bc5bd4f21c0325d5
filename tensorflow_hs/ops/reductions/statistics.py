"""Means, extremes and their kin along axes. `Sum`, and what they share with it, is in `sums`."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INEXACT, INT64, REALS, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axis, size_of
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.arithmetic import add
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    past_examples,
)
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal, is_finite, where
from tensorflow_hs.ops.exponentials import exp, log
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.reductions.sums import Reduction, broadcast_to, reduce, reduce_sum, total
from tensorflow_hs.ops.shapes import expand_dims, int_in, reshape, shape_of, size
from tensorflow_hs.ops.sources import stop_gradient


def integer_mean(add_up: Callable[[Array], Array], x: Array, divisors: Any, counts: Any) -> Array:
    """Means rounded towards 0. Each term is divided first, by the count of the mean it goes to, so no sum overflows."""
    wide = x.astype(f"{x.dtype.kind}8")
    divisors, counts = (np.asarray(each, wide.dtype) for each in (divisors, counts))
    rests = add_up(wide % divisors)
    floor = add_up(wide // divisors) + rests // counts
    return np.asarray(floor + ((floor < 0) & (rests % counts > 0))).astype(x.dtype)


class Mean(Reduction):
    def kernel(self, x: Array, axes: Array) -> Array:
        gone = self.axes(x, axes)
        count = math.prod(x.shape[axis] for axis in gone)
        if x.dtype.kind in INEXACT:
            return (total(x, gone, self.keep_dims) / count).astype(x.dtype, copy=False)
        return integer_mean(lambda terms: terms.sum(gone, keepdims=self.keep_dims), x, count or 1, count or 1)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        given = axes.type.value
        count = None if given is None or x.shape is None else size_of(tuple(x.shape[axis] for axis in given.flat))
        share = dy / (_count(x, y, dy.dtype) if count is None else count or 1)
        return [broadcast_to(self.restored(share, x, axes), shape_of(x)), None]


def _count(x: Tensor, y: Tensor, dtype: DTypeLike) -> Tensor:
    """How many elements of `x` went into each of `y`, and at least 1."""
    return cast(maximum(size(x, INT64) // maximum(size(y, INT64), 1), 1), dtype)


def reduce_mean(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """The mean along some axes, or of everything. That of integers is rounded towards 0.

    Args:
        x: A tensor of numbers.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_mean([[1.0, 2.0], [3.0, 5.0]], axis=-1)))
        array([1.5, 4. ], dtype=float32)
    """
    return reduce(Mean(static_bool(keepdims, "reduce_mean", "keepdims")), x, axis, options)


class Extreme(Reduction, abstract=True):
    kinds = REALS

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        chosen = cast(equal(x, self.restored(y, x, axes)), dy.dtype)
        return [chosen * (self.restored(dy, x, axes) / reduce_sum(chosen, axes, keepdims=True)), None]


class Max(Extreme):
    def kernel(self, x: Array, axes: Array) -> Any:
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        return x.max(self.axes(x, axes), keepdims=self.keep_dims, initial=lowest)


def reduce_max(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """The greatest element along some axes, or of all; of none, the dtype's lowest. Ties share the gradient.

    Args:
        x: A tensor of real numbers.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_max([[1, 5], [3, 2]], axis=0))).tolist()
        [3, 5]
    """
    return reduce(Max(static_bool(keepdims, "reduce_max", "keepdims")), x, axis, options)


class Min(Extreme):
    def kernel(self, x: Array, axes: Array) -> Any:
        highest = np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).max
        return x.min(self.axes(x, axes), keepdims=self.keep_dims, initial=highest)


def reduce_min(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """The least element along some axes, or of all; of none, the dtype's highest. Ties share the gradient.

    Args:
        x: A tensor of real numbers.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_min([[1, 5], [3, 2]], axis=0))).tolist()
        [1, 2]
    """
    return reduce(Min(static_bool(keepdims, "reduce_min", "keepdims")), x, axis, options)


class All(Reduction):
    kinds = "b"
    type_attrs: ClassVar[Mapping[str, int]] = {"Tidx": 1}

    def kernel(self, x: Array, axes: Array) -> Any:
        return x.all(self.axes(x, axes), keepdims=self.keep_dims)


def reduce_all(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """Whether every element is true, along some axes or in the whole.

    Args:
        x: A tensor of bools.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_all([True, False]))).tolist()
        False
    """
    return reduce(All(static_bool(keepdims, "reduce_all", "keepdims")), x, axis, options)


class Any_(All, type_name="Any"):
    def kernel(self, x: Array, axes: Array) -> Any:
        return x.any(self.axes(x, axes), keepdims=self.keep_dims)


def reduce_any(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """Whether some element is true, along some axes or in the whole.

    Args:
        x: A tensor of bools.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_any([True, False]))).tolist()
        True
    """
    return reduce(Any_(static_bool(keepdims, "reduce_any", "keepdims")), x, axis, options)


def reduce_logsumexp(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """`log(reduce_sum(exp(x)))`, without overflow: the sum of probabilities that are kept as logarithms.

    Args:
        x: A tensor of floats. Where all that go into a sum are `-inf`, so is the result, and their gradient is 0.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_logsumexp([1000.0, 0.0])))
        np.float32(1000.0)
    """
    keepdims = static_bool(keepdims, "reduce_logsumexp", "keepdims")
    x = to_tensor(x)
    if x.dtype == np.float16:
        return cast(reduce_logsumexp(cast(x, np.float32), axis, keepdims), np.float16, **options)
    top = stop_gradient(reduce_max(x, axis, keepdims=axis is not None or keepdims))
    weight = reduce_sum(exp(x - where(is_finite(top), top, 0)), axis, keepdims)
    rest = log(weight + cast(equal(weight, 0), x.dtype))  # where nothing is possible, `top` is the answer
    return add(rest, top if keepdims or axis is None else reduce_sum(top, axis), **options)


def one_axis(axis: TensorType, x: TensorType) -> int | None:
    """The axis of `x` that an input names, counted from the front, if that is known."""
    given = int_in(axis)
    return None if given is None or x.rank is None else as_axis(given, x.rank)


@dataclass(frozen=True)
class ArgMax(Op):
    output_type: DType = INT64
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def infer(self, x: TensorType, axis: TensorType) -> TensorType:
        require(x, "b" + REALS)
        if self.output_type not in (np.int16, np.uint16, np.int32, np.int64):
            raise DTypeError(f"gives int16, uint16, int32 or int64, not {self.output_type}.")
        at = one_axis(axis, x)
        if at is None or x.shape is None:
            return TensorType(self.output_type, (None,) * (x.rank - 1) if x.rank else None)
        if x.shape[at] == 0:
            raise ShapeError(f"has nothing to choose from: axis {at} of {x} is empty.")
        if (x.shape[at] or 0) - 1 > np.iinfo(self.output_type).max:
            raise DTypeError(f"cannot count along axis {at} of {x} in {self.output_type}. Use a wider dtype.")
        return TensorType(self.output_type, x.shape[:at] + x.shape[at + 1 :])

    def kernel(self, x: Array, axis: Array) -> Any:
        return x.argmax(axis.item()).astype(self.output_type, copy=False)

    def of(self, x: TensorLike, axis: TensorLike | None, keepdims: bool, options: OpOptions) -> Expr:
        x = to_tensor(x)
        if axis is None:
            flat = x if x.type.rank == 1 else reshape(x, [-1])
            if not keepdims:
                return apply(self, flat, 0, **options)
            return reshape(apply(self, flat, 0), shape_of(x) * 0 + 1, **options)
        if keepdims:
            return expand_dims(apply(self, x, integers(axis)), integers(axis), **options)
        return apply(self, x, integers(axis), **options)

    def batch(self, mapped: Mapped, x: Tensor, axis: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, past_examples(axis, example_rank(x)))


def argmax(
    x: TensorLike,
    axis: TensorLike | None = None,
    keepdims: bool = False,
    dtype: DTypeLike = np.int64,
    **options: Unpack[OpOptions],
) -> Expr:
    """Where the first greatest element is along an axis.

    Args:
        x: A tensor of real numbers or bools.
        axis: One axis. By default, the tensor is flattened first.
        keepdims: Whether that axis stays, with size 1.
        dtype: That of the indices: int16, uint16, int32 or int64.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.argmax([[1, 5], [3, 2]], axis=1))).tolist()
        [1, 0]
    """
    return ArgMax(as_dtype(dtype)).of(x, axis, static_bool(keepdims, "argmax", "keepdims"), options)


class ArgMin(ArgMax):
    def kernel(self, x: Array, axis: Array) -> Any:
        return x.argmin(axis.item()).astype(self.output_type, copy=False)


def argmin(
    x: TensorLike,
    axis: TensorLike | None = None,
    keepdims: bool = False,
    dtype: DTypeLike = np.int64,
    **options: Unpack[OpOptions],
) -> Expr:
    """Where the first least element is along an axis.

    Args:
        x: A tensor of real numbers or bools.
        axis: One axis. By default, the tensor is flattened first.
        keepdims: Whether that axis stays, with size 1.
        dtype: That of the indices: int16, uint16, int32 or int64.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.argmin([[1, 5], [3, 2]], axis=1))).tolist()
        [0, 1]
    """
    return ArgMin(as_dtype(dtype)).of(x, axis, static_bool(keepdims, "argmin", "keepdims"), options)
