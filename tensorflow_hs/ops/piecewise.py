"""Functions with corners or steps: signs, bounds and rounding."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.graph.dtypes import FLOATS, INTEGERS, REALS, Array
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.casting import Part, complex, conj, imag, is_kind, unchanged
from tensorflow_hs.ops.comparisons import routed
from tensorflow_hs.ops.division import divide_no_nan


class Abs(Elementwise):
    kinds = "if"

    def kernel(self, x: Array) -> Any:
        return np.abs(x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * sign(x)]


class ComplexAbs(Part):
    def kernel(self, x: Array) -> Any:
        return np.abs(x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [complex(dy, 0) * sign(x)]


@operator("Abs")
def abs(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The magnitude of each element, which is real for a complex one. Its gradient at 0 is 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.abs([-1, 2]))).tolist()
    [1, 2]
    """
    x = to_tensor(x)
    return unchanged(x, options) if is_kind(x, "u") else apply(ComplexAbs() if is_kind(x, "c") else Abs(), x, **options)


class Sign(Elementwise):
    kinds = "ifc"

    def kernel(self, x: Array) -> Any:
        return np.sign(x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        # A complex sign turns with its argument.
        return [y * complex(0, divide_no_nan(imag(dy * conj(y)), abs(x))) if is_kind(x, "c") else None]


def sign(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`x / abs(x)`, and 0 for 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.sign([-5, 0, 5]))).tolist()
    [-1, 0, 1]
    """
    x = to_tensor(x)
    return minimum(x, 1, **options) if is_kind(x, "u") else apply(Sign(), x, **options)


class Maximum(Elementwise):
    kinds = REALS

    def kernel(self, a: Array, b: Array) -> Any:
        return np.maximum(a, b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return routed(dy, a >= b)


def maximum(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The greater of each pair, or NaN if either is. In a tie, `a` gets the gradient.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.maximum([1, 5], 3))).tolist()
    [3, 5]
    """
    return apply(Maximum(), a, b, **options)


class Minimum(Elementwise):
    kinds = REALS

    def kernel(self, a: Array, b: Array) -> Any:
        return np.minimum(a, b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return routed(dy, a <= b)


def minimum(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The lesser of each pair, or NaN if either is. In a tie, `a` gets the gradient.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.minimum([1, 5], 3))).tolist()
    [1, 3]
    """
    return apply(Minimum(), a, b, **options)


def clip_by_value(x: TensorLike, low: TensorLike, high: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element, moved into the range from `low` to `high`. One on a bound keeps its gradient.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.clip_by_value([-5, 1, 5], 0, 3))).tolist()
    [0, 1, 3]
    """
    x, low, high = alike(x, low, high)
    return maximum(minimum(x, high), low, **options)


class Rounding(Elementwise, abstract=True):
    kinds = FLOATS

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [None]

    def of(self, x: TensorLike, options: OpOptions) -> Expr:
        x = to_tensor(x)
        return unchanged(x, options) if is_kind(x, INTEGERS) else apply(self, x, **options)


class Floor(Rounding):
    def kernel(self, x: Array) -> Any:
        return np.floor(x)


def floor(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element, rounded down.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.floor([-1.5, 1.5]))).tolist()
    [-2.0, 1.0]
    """
    return Floor().of(x, options)


class Ceil(Rounding):
    def kernel(self, x: Array) -> Any:
        return np.ceil(x)


def ceil(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element, rounded up.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.ceil([-1.5, 1.5]))).tolist()
    [-1.0, 2.0]
    """
    return Ceil().of(x, options)


class Round(Rounding):
    kinds = "if"

    def kernel(self, x: Array) -> Any:
        return np.rint(x) if x.dtype.kind == "f" else x


def round(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The nearest whole number to each element, and the even one in a tie.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.round([0.5, 1.5, 2.7]))).tolist()
    [0.0, 2.0, 3.0]
    """
    return Round().of(x, options)
