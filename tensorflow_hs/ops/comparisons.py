"""Ops that give bools, and `where`, which chooses by them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, DATA, FLOATS, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import broadcast, is_static
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    aligned,
)


class Test(Elementwise, abstract=True):
    kinds = REALS
    result = BOOL

    def untyped(self) -> TensorType:
        return TensorType(BOOL, None)


@dataclass(frozen=True)
class Equal(Test):
    incompatible_shape_error: bool = True
    """If not, shapes that do not broadcast give one bool for the whole."""
    kinds = DATA

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        if self.incompatible_shape_error:
            return super().infer(*inputs)
        same_dtype(*inputs)
        a, b = (x.shape for x in inputs)
        if not _broadcastable(a, b):
            return TensorType(BOOL, ())
        return TensorType(BOOL, broadcast(a, b) if is_static(a) and is_static(b) else None)

    def kernel(self, a: Array, b: Array) -> Any:
        return np.equal(a, b) if self.incompatible_shape_error or _broadcastable(a.shape, b.shape) else np.False_

    def batch(self, mapped: Mapped, /, *inputs: Any, **_: Any) -> Any:
        return super().batch(mapped, *inputs) if self.incompatible_shape_error else None


def _broadcastable(a: Any, b: Any) -> bool:
    try:
        broadcast(a, b)
    except ShapeError:
        return False
    return True


@operator("Equal")
def equal(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Which elements are equal. `a == b`, used as a tensor, is this.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.equal([1, 2, 3], 2))).tolist()
    [False, True, False]
    """
    return apply(Equal(), a, b, **options)


class NotEqual(Equal):
    def kernel(self, a: Array, b: Array) -> Any:
        return np.not_equal(a, b) if self.incompatible_shape_error or _broadcastable(a.shape, b.shape) else np.True_


@operator("NotEqual")
def not_equal(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Which elements differ. `a != b`, used as a tensor, is this.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.not_equal([1, 2, 3], 2))).tolist()
    [True, False, True]
    """
    return apply(NotEqual(), a, b, **options)


class Less(Test):
    def kernel(self, a: Array, b: Array) -> Array:
        return a < b


@operator("Less")
def less(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a < b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.less([1, 2, 3], 2))).tolist()
    [True, False, False]
    """
    return apply(Less(), a, b, **options)


class LessEqual(Test):
    def kernel(self, a: Array, b: Array) -> Array:
        return a <= b


@operator("LessEqual")
def less_equal(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a <= b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.less_equal([1, 2, 3], 2))).tolist()
    [True, True, False]
    """
    return apply(LessEqual(), a, b, **options)


class Greater(Test):
    def kernel(self, a: Array, b: Array) -> Array:
        return a > b


@operator("Greater")
def greater(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a > b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.greater([1, 2, 3], 2))).tolist()
    [False, False, True]
    """
    return apply(Greater(), a, b, **options)


class GreaterEqual(Test):
    def kernel(self, a: Array, b: Array) -> Array:
        return a >= b


@operator("GreaterEqual")
def greater_equal(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a >= b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.greater_equal([1, 2, 3], 2))).tolist()
    [False, True, True]
    """
    return apply(GreaterEqual(), a, b, **options)


class IsNan(Test):
    kinds = FLOATS

    def kernel(self, x: Array) -> Any:
        return np.isnan(x)


def is_nan(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Which elements are NaN.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.is_nan([1.0, float("inf"), float("nan")]))).tolist()
    [False, False, True]
    """
    return apply(IsNan(), x, **options)


class IsInf(Test):
    kinds = FLOATS

    def kernel(self, x: Array) -> Any:
        return np.isinf(x)


def is_inf(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Which elements are infinite, of either sign.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.is_inf([1.0, float("inf"), float("nan")]))).tolist()
    [False, True, False]
    """
    return apply(IsInf(), x, **options)


class IsFinite(Test):
    kinds = FLOATS

    def kernel(self, x: Array) -> Any:
        return np.isfinite(x)


def is_finite(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Which elements are neither infinite nor NaN.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.is_finite([1.0, float("inf"), float("nan")]))).tolist()
    [True, False, False]
    """
    return apply(IsFinite(), x, **options)


class SelectV2(Op):
    broadcasts = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
        if condition.dtype != BOOL:
            raise DTypeError(f"needs a bool condition, but got {condition}. Use a comparison, or `cast`.")
        require(a, DATA)
        return TensorType(same_dtype(a, b), broadcast(broadcast(a.shape, b.shape), condition.shape))

    def kernel(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition, a, b)

    def gradient(self, dy: Tensor, y: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [None, *routed(dy, condition)]

    def batch(self, mapped: Mapped, *inputs: Tensor) -> Tensor:
        return apply(self, *aligned(mapped, inputs))


def where(condition: TensorLike, x: TensorLike, y: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`x` where the condition holds and `y` elsewhere. All three broadcast.

    >>> import tensorflow_hs as hs
    >>> x = hs.constant([-1.0, 2.0])
    >>> hs.run_session(hs.run(hs.where(x > 0, x, 0.0)))
    array([0., 2.], dtype=float32)
    """
    return apply(SelectV2(), condition, *alike(x, y), **options)


def routed(dy: Tensor, first: Tensor) -> list[Tensor]:
    """The gradients of two inputs, of which the first was chosen where `first` holds and the second elsewhere."""
    return [where(first, dy, 0), where(first, 0, dy)]
