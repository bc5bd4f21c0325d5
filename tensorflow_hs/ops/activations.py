"""The functions that go between layers. The piecewise ones have TensorFlow's gradient ops, which have gradients too."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import FLOATS, REALS, Array
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.arithmetic import multiply
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.casting import cast, in_float32
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.composed import floats
from tensorflow_hs.ops.error_function import erfc
from tensorflow_hs.ops.exponentials import FusedGradient, exp, sigmoid
from tensorflow_hs.ops.half import wide_gradient, wide_kernel
from tensorflow_hs.ops.piecewise import minimum


class Backward(FusedGradient, abstract=True):
    """Takes an activation's gradient and its input or output, and gives the input's gradient."""

    kinds = FLOATS

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        """For an activation that is made of straight pieces."""
        return [apply(self, ddx, x), None]


class Relu(Elementwise):
    kinds = REALS

    def kernel(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(ReluGrad(), dy, y)]


class ReluGrad(Backward):
    kinds = REALS

    def kernel(self, dy: Array, x: Array) -> Array:
        return np.where(x > 0, dy, 0)


def relu(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element, or 0 if it is negative. Its slope at 0 is 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.relu([-1.0, 2.0]))).tolist()
    [0.0, 2.0]
    """
    return apply(Relu(), x, **options)


class Relu6(Elementwise):
    kinds = REALS

    def kernel(self, x: Array) -> Array:
        return np.minimum(np.maximum(x, 0), 6)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(Relu6Grad(), dy, y)]


class Relu6Grad(Backward):
    kinds = REALS

    def kernel(self, dy: Array, x: Array) -> Array:
        return np.where((x > 0) & (x < 6), dy, 0)


def relu6(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element, held between 0 and 6.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.relu6([-1.0, 2.0, 9.0]))).tolist()
    [0.0, 2.0, 6.0]
    """
    return apply(Relu6(), x, **options)


@dataclass(frozen=True)
class Leaky(Elementwise, abstract=True):
    alpha: float = float(np.float32(0.2))
    kinds = FLOATS


class LeakyRelu(Leaky):
    def kernel(self, x: Array) -> Array:
        return np.where(x > 0, x, x * self.alpha)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(LeakyReluGrad(self.alpha), dy, x)]


class LeakyReluGrad(Leaky, Backward):
    def kernel(self, dy: Array, x: Array) -> Array:
        return np.where(x > 0, dy, dy * self.alpha)


def leaky_relu(x: TensorLike, alpha: float = 0.2, **options: Unpack[OpOptions]) -> Expr:
    """Each element, times `alpha` if it is negative.

    Args:
        x: A tensor of floats.
        alpha: The slope below 0. As in TensorFlow's files, it is rounded to float32.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.leaky_relu([-2.0, 3.0], 0.25))).tolist()
        [-0.5, 3.0]
    """
    if not isinstance(alpha, Real):
        raise BuildError(f"LeakyRelu needs a number for `alpha`, but got {describe(alpha)}. For a tensor, use `where`.")
    return apply(LeakyRelu(float(np.float32(alpha))), x, **options)


class Elu(Elementwise):
    kinds = FLOATS

    def kernel(self, x: Array) -> Array:
        return np.where(x < 0, np.expm1(x), x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * exp(minimum(0, x))]  # `EluGrad` takes it from `y + 1`, which has lost its digits


class EluGrad(Backward):
    def kernel(self, dy: Array, y: Array) -> Array:
        return np.where(y < 0, dy * (y + 1), dy)

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, y: Tensor) -> Gradients:
        return [apply(self, ddx, y), apply(ReluGrad(), ddx * dy, -y)]


def elu(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each element, or `exp(x) - 1` if it is negative.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.elu([-float("inf"), 2.0]))).tolist()
    [-1.0, 2.0]
    """
    return apply(Elu(), x, **options)


_SELU_SLOPE, _SELU_DEPTH = 1.0507009873554805, 1.7580993408473768


class Selu(Elementwise):
    kinds = FLOATS

    def kernel(self, x: Array) -> Array:
        return np.where(x < 0, _SELU_DEPTH * np.expm1(x), _SELU_SLOPE * x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * where(x < 0, _SELU_DEPTH * exp(minimum(0, x)), _SELU_SLOPE)]


class SeluGrad(EluGrad):
    @wide_kernel
    def kernel(self, dy: Array, y: Array) -> Array:
        return np.where(y < 0, dy * (y + _SELU_DEPTH), dy * _SELU_SLOPE)


def selu(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """An `elu` that is scaled to keep a mean of 0 and a variance of 1.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.selu([-float("inf"), 1.0]))).astype(float).round(3).tolist()
    [-1.758, 1.051]
    """
    return apply(Selu(), x, **options)


class Softplus(Elementwise):
    kinds = FLOATS

    def kernel(self, x: Array) -> Any:
        return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * sigmoid(x)]


def softplus(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`log(1 + exp(x))`, which does not overflow.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.softplus([0.0, 100.0]))).astype(float).round(3).tolist()
    [0.693, 100.0]
    """
    return apply(Softplus(), x, **options)


class Softsign(Elementwise):
    kinds = FLOATS

    def kernel(self, x: Array) -> Array:
        return x / (1 + abs(x))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy / (1 + abs(x)) / (1 + abs(x))]


def softsign(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`x / (1 + abs(x))`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.softsign([-1.0, 3.0]))).tolist()
    [-0.5, 0.75]
    """
    return apply(Softsign(), x, **options)


def gelu(x: TensorLike, approximate: bool = False, **options: Unpack[OpOptions]) -> Expr:
    """Each element, times the chance that a standard normal number is below it: the activation of most transformers.

    Args:
        x: A tensor of floats.
        approximate: Whether to use the quicker formula with `tanh` for that chance, as GPT-2 does.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.gelu([0.0, 10.0]))).tolist()
        [0.0, 10.0]
    """
    x = floats("gelu", x)
    if x.dtype == np.float16:
        return cast(gelu(in_float32(x), approximate), x.dtype, **options)
    if not static_bool(approximate, "gelu", "approximate"):
        return multiply(0.5 * x, erfc(x * -math.sqrt(0.5)), **options)
    # (1 + tanh(u)) / 2 is sigmoid(2u), which keeps the digits of a small chance. By the cap, it is 0 or 1.
    scale = 2 * math.sqrt(2 / math.pi)
    return multiply(x, sigmoid(x * (scale + scale * 0.044715 * minimum(x * x, 1000))), **options)


def silu(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`x * sigmoid(x)`, a smooth `relu` that is also called swish.

    Args:
        x: A tensor of floats.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.silu([0.0, 100.0]))).tolist()
        [0.0, 100.0]
    """
    x = floats("silu", x)
    if x.dtype == np.float16:
        return cast(silu(in_float32(x)), x.dtype, **options)
    return multiply(x, sigmoid(x), **options)
