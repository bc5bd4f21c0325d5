"""Quotients and remainders. Dividing an integer by zero is an error, and a float gives an infinity or NaN."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.dtypes import INEXACT, INTEGERS, REALS, Array
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.casting import cast, conjugate
from tensorflow_hs.ops.half import wide_gradient


class RealDiv(Elementwise):
    kinds = INEXACT

    def kernel(self, a: Array, b: Array) -> Array:
        return a / b

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        da = dy / conjugate(b)
        return [da, -da * conjugate(y)]


@operator("RealDiv")
def divide(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a / b`. Integers give floats: float32 up to 16 bits, and float64 for wider ones.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.divide([1, 3], 2))).tolist()
    [0.5, 1.5]
    """
    a, b = alike(a, b)
    if a.dtype is not None and a.dtype.kind in INTEGERS and a.dtype == b.dtype:
        dtype = np.result_type(a.dtype, np.float32)
        a, b = cast(a, dtype), cast(b, dtype)
    return apply(RealDiv(), a, b, **options)


class DivNoNan(Elementwise):
    kinds = INEXACT

    def kernel(self, a: Array, b: Array) -> Array:
        return np.where(b == 0, 0, a / b)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        da = divide_no_nan(dy, conjugate(b))
        return [da, -da * conjugate(y)]


def divide_no_nan(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a / b`, and 0 where `b` is 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.divide_no_nan(1.0, [2.0, 0.0]))).tolist()
    [0.5, 0.0]
    """
    return apply(DivNoNan(), a, b, **options)


class Reciprocal(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Array:
        return 1 / x

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [-dy * conjugate(y) * conjugate(y)]


def reciprocal(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`1 / x`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.reciprocal([2.0, 4.0]))).tolist()
    [0.5, 0.25]
    """
    return apply(Reciprocal(), x, **options)


def divisor(b: Array, a: Array) -> Array:
    """`b`, once it is known that `a` can be divided by it."""
    if b.dtype.kind in INTEGERS and a.size and not b.all():
        raise RunError("cannot divide an integer by zero.")
    return b


class FloorDiv(Elementwise):
    kinds = REALS

    def kernel(self, a: Array, b: Array) -> Any:
        # TensorFlow floors the rounded quotient, so 1.0 // 0.1 is 10 where numpy's is 9.
        return np.floor(a / b) if a.dtype.kind == "f" else a // divisor(b, a)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [None, None]


@operator("FloorDiv")
def floordiv(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a // b`: the quotient, rounded down.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.floordiv([7, -7], 2))).tolist()
    [3, -4]
    """
    return apply(FloorDiv(), a, b, **options)


class FloorMod(Elementwise):
    kinds = REALS

    def kernel(self, a: Array, b: Array) -> Any:
        return a % divisor(b, a)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy, -dy * (((a - y) / b + 0.5) // 1)]  # not `a // b`, which may round up to the next whole number


@operator("FloorMod")
def floormod(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a % b`: the remainder, which has the sign of `b`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.floormod([7, -7], 3))).tolist()
    [1, 2]
    """
    return apply(FloorMod(), a, b, **options)
