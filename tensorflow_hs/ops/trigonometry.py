"""Circular and hyperbolic functions, and their inverses. Angles are in radians."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.graph.dtypes import FLOATS, INEXACT, Array
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.casting import conjugate, is_kind
from tensorflow_hs.ops.comparisons import is_inf, where
from tensorflow_hs.ops.division import divide_no_nan
from tensorflow_hs.ops.exponentials import rsqrt
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.piecewise import maximum, sign
from tensorflow_hs.ops.sources import stop_gradient


class Sin(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.sin(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(cos(x))]


def sin(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The sine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.sin([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 0.841]
    """
    return apply(Sin(), x, **options)


class Cos(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.cos(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [-dy * conjugate(sin(x))]


def cos(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The cosine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.cos([0.0, 1.0]))).astype(float).round(3).tolist()
    [1.0, 0.54]
    """
    return apply(Cos(), x, **options)


class Tan(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.tan(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(1 + y * y)]


def tan(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The tangent of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.tan([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 1.557]
    """
    return apply(Tan(), x, **options)


class Asin(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.arcsin(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(rsqrt((1 - x) * (1 + x)))]


def asin(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse sine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.asin([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 1.571]
    """
    return apply(Asin(), x, **options)


class Acos(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.arccos(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [-dy * conjugate(rsqrt((1 - x) * (1 + x)))]


def acos(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse cosine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.acos([1.0, -1.0]))).astype(float).round(3).tolist()
    [0.0, 3.142]
    """
    return apply(Acos(), x, **options)


class Atan(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.arctan(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        if is_kind(x, "c"):
            return [dy / conjugate(1 + x * x)]
        return Atan2().gradient(dy, y, x, to_tensor(1, x.dtype))[:1]


def atan(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse tangent of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.atan([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 0.785]
    """
    return apply(Atan(), x, **options)


class Sinh(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.sinh(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(cosh(x))]


def sinh(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The hyperbolic sine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.sinh([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 1.175]
    """
    return apply(Sinh(), x, **options)


class Cosh(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.cosh(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * conjugate(sinh(x))]


def cosh(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The hyperbolic cosine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.cosh([0.0, 1.0]))).astype(float).round(3).tolist()
    [1.0, 1.543]
    """
    return apply(Cosh(), x, **options)


class Asinh(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.arcsinh(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy / conjugate(cosh(y))]


def asinh(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse hyperbolic sine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.asinh([0.0, 1.0]))).astype(float).round(3).tolist()
    [0.0, 0.881]
    """
    return apply(Asinh(), x, **options)


class Acosh(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.arccosh(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy / conjugate(sinh(y))]


def acosh(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse hyperbolic cosine of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.acosh([1.0, 2.0]))).astype(float).round(3).tolist()
    [0.0, 1.317]
    """
    return apply(Acosh(), x, **options)


class Atanh(Elementwise):
    kinds = INEXACT

    def kernel(self, x: Array) -> Any:
        return np.arctanh(x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy / conjugate((1 - x) * (1 + x))]


def atanh(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse hyperbolic tangent of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.atanh([0.0, 0.5]))).astype(float).round(3).tolist()
    [0.0, 0.549]
    """
    return apply(Atanh(), x, **options)


class Atan2(Elementwise):
    kinds = FLOATS

    def kernel(self, y: Array, x: Array) -> Any:
        return np.arctan2(y, x)

    @wide_gradient
    def gradient(self, dz: Tensor, z: Tensor, y: Tensor, x: Tensor) -> Gradients:
        unit = stop_gradient(maximum(abs(x), abs(y)))  # in which the squares neither overflow nor vanish
        across, up = (where(is_inf(each), sign(each), divide_no_nan(each, unit)) for each in (x, y))
        squares = across * across + up * up
        return [divide_no_nan(dz * divide_no_nan(each, squares), unit) for each in (across, -up)]


def atan2(y: TensorLike, x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The angle of each point `(x, y)`, from -pi to pi. Its gradient at the origin is 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.atan2(1.0, [1.0, -1.0]))).astype(float).round(3).tolist()
    [0.785, 2.356]
    """
    return apply(Atan2(), y, x, **options)
