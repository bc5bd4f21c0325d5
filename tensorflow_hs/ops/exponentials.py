"""Exponentials, logarithms, powers and roots.

`TanhGrad` and its like are TensorFlow's fused gradients: one node, from the output `y` and its gradient `dy`.
Those of the roots conjugate `y` themselves, and the other two do not. Where `y` rounds to 1 those two give 0, so
float64, which is chosen for its digits and not its speed, takes its slope from `x`.
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.casting import conjugate, in_int64, is_kind, widened
from tensorflow_hs.ops.comparisons import equal, not_equal, where
from tensorflow_hs.ops.half import wide_gradient, wide_kernel


class FusedGradient(Elementwise, abstract=True):
    """Its two inputs have one shape."""

    broadcasts = False
    kinds = INEXACT

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        x, shape = super().infer(*inputs), merge(inputs[0].shape, inputs[1].shape)
        return x if shape is x.shape else TensorType(x.dtype, shape)


class Exp(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.exp(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(y)]


def exp(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """e to the power of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.exp([0.0, 1.0]))).astype(float).round(3).tolist()
    [1.0, 2.718]
    """
    return apply(Exp(), x, **options)


class Expm1(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.expm1(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(exp(x))]


def expm1(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`exp(x) - 1`, with all its digits near 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.expm1([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 1.718]
    """
    return apply(Expm1(), x, **options)


class Log(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.log(x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy / conjugate(x)]


def log(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The natural logarithm of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.log([1.0, 2.0]))).astype(float).round(3).tolist()
    [0.0, 0.693]
    """
    return apply(Log(), x, **options)


class Log1p(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.log1p(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy / conjugate(1 + x)]


def log1p(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`log(1 + x)`, with all its digits near 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.log1p([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 0.693]
    """
    return apply(Log1p(), x, **options)


class Sqrt(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.sqrt(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(SqrtGrad(), y, dy)]


def sqrt(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The square root of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.sqrt([4.0, 9.0]))).tolist()
    [2.0, 3.0]
    """
    return apply(Sqrt(), x, **options)


class SqrtGrad(FusedGradient):
    """`dy / 2y`."""

    def kernel(self, y: Array, dy: Array) -> Any:
        return 0.5 * dy / y.conj()

    @wide_gradient
    def gradient(self, dz: Tensor, z: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        return [conjugate(dz) * (-z / conjugate(y)), apply(SqrtGrad(), conjugate(y), dz)]


class Rsqrt(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return (1 / np.sqrt(widened(x))).astype(x.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(RsqrtGrad(), y, dy)]


def rsqrt(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`1 / sqrt(x)`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.rsqrt([4.0, 16.0]))).tolist()
    [0.5, 0.25]
    """
    return apply(Rsqrt(), x, **options)


class RsqrtGrad(FusedGradient):
    """`-dy y^3 / 2`."""

    @wide_kernel
    def kernel(self, y: Array, dy: Array) -> Any:
        return -0.5 * dy * y.conj() * y.conj() * y.conj()  # in this order, no step is larger than both ends

    @wide_gradient
    def gradient(self, dz: Tensor, z: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        return [conjugate(dz) * (-1.5 * dy * conjugate(y) * conjugate(y)), apply(RsqrtGrad(), conjugate(y), dz)]


class Tanh(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.tanh(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        near = apply(TanhGrad(), conjugate(y), dy)
        if x.dtype != np.float64:
            return [near]
        return [where(abs(x) < 1, near, dy * (4 * sigmoid(2 * x) * sigmoid(-2 * x)))]


def tanh(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The hyperbolic tangent of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.tanh([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 0.762]
    """
    return apply(Tanh(), x, **options)


class TanhGrad(FusedGradient):
    """`dy (1 - y^2)`."""

    @wide_kernel
    def kernel(self, y: Array, dy: Array) -> Any:
        return dy * (1 - y * y)

    @wide_gradient
    def gradient(self, dz: Tensor, z: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        return [dz * conjugate(-2 * dy * y), apply(TanhGrad(), conjugate(y), dz)]


class Sigmoid(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return (1 / (1 + np.exp(-widened(x)))).astype(x.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (y * sigmoid(-x)) if x.dtype == np.float64 else apply(SigmoidGrad(), conjugate(y), dy)]


def sigmoid(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`1 / (1 + exp(-x))`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.sigmoid([0.0, 100.0]))).tolist()
    [0.5, 1.0]
    """
    return apply(Sigmoid(), x, **options)


class SigmoidGrad(FusedGradient):
    """`dy y (1 - y)`."""

    def kernel(self, y: Array, dy: Array) -> Any:
        return dy * (y * (1 - y))

    @wide_gradient
    def gradient(self, dz: Tensor, z: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        return [dz * conjugate(dy * (1 - 2 * y)), apply(SigmoidGrad(), conjugate(y), dz)]


class Pow(Elementwise):
    def kernel(self, a: Array, b: Array) -> Any:
        if b.dtype.kind == "i" and a.size and (b < 0).any():
            raise RunError("cannot raise an integer to a negative power. Use `cast` to make it a float.")
        if a.dtype.kind != "f":
            return np.power(a, b)
        # sqrt and pow differ at -inf and -0.0, and numpy picks by strides. Here a scalar 0.5 means sqrt, and only that.
        halves = b == 0.5
        if b.ndim:
            return np.power(np.where(halves, np.where(a == -np.inf, np.inf, a + 0), a), b)
        if isinstance(halves, np.bool_):  # one known exponent needs only one of the two
            return np.sqrt(a) if halves else np.power(a, b)
        return np.where(halves, np.sqrt(a), np.power(a, b))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        lowered, known = b - 1, b.type.value
        if known is None or not known.all():  # a^0 is flat at 0 too, where the rule would give 0 * inf
            lowered = where(equal(a, 0) & equal(b, 0), 0, lowered)
        da = dy * conjugate(b * a**lowered)
        if is_kind(b, "f") and (known is None or (known < 0).any()):  # where `a**lowered` is the first to overflow
            da = dy * b * a ** where(b < 0, b, lowered) / where(b < 0, a, 1)
        has_log = not_equal(a, 0) if is_kind(a, "c") else a > 0
        return [da, dy * conjugate(y) * conjugate(log(where(has_log, a, 1)))]


@operator("Pow")
def pow(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`a ** b`. The gradient for `b` is 0 where `a` is 0 or negative.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.pow([2, 3], 3))).tolist()
    [8, 27]
    """
    a, b = alike(a, b)
    return in_int64(Pow(), [a, b], options) if is_kind(a, "u") else apply(Pow(), a, b, **options)
