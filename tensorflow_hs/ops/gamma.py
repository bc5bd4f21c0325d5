"""The logarithm of the gamma function and its derivatives. Each kernel works in float64, and rounds once.

All three use one method: a recurrence moves the argument up by `_SHIFT`, to where an asymptotic series is exact.
"""

from __future__ import annotations

import math
from typing import Any, NoReturn, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.error_function import polynomial
from tensorflow_hs.ops.half import wide_gradient

_SHIFT = 10
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510}


class Special(Elementwise, abstract=True):
    kinds = FLOATS

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        cls.arity = cls.precisely.__code__.co_argcount - 1

    def kernel(self, *inputs: Any, **_: Any) -> Any:
        return self.precisely(*[x.astype(np.float64) for x in inputs]).astype(inputs[0].dtype)

    def precisely(self, *inputs: Any, **_: Any) -> Any:
        """The kernel, in float64."""
        raise NotImplementedError


class Missing:
    """Stands for the gradient of one input, and is an error only if that gradient is wanted."""

    def __init__(self, what: str) -> None:
        self.what = what

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise BuildError(f"has no gradient for {self.what}. Put `stop_gradient` round that input.")


def log_gamma(x: Array) -> Array:
    """For a positive real part."""
    small = x.real < _SHIFT
    far = np.where(small, x + _SHIFT, x)
    series = polynomial([b / (n * (n - 1)) for n, b in reversed(_BERNOULLI.items())], 1 / (far * far)) / far
    stirling = (far - 0.5) * (np.log(far) - 1) + (math.log(2 * math.pi) - 1) / 2 + series
    result: Array = stirling - np.where(small, np.log(math.prod([x + step for step in range(1, _SHIFT)], start=x)), 0)
    return result


def _is_pole(x: Array) -> Any:
    return (x <= 0) & (x == np.floor(x))


class Lgamma(Special):
    def precisely(self, x: Array) -> Array:
        size = log_gamma(np.abs(x))
        reflected = math.log(math.pi) - np.log(np.abs(x)) - np.log(np.abs(np.sin(np.pi * (x - np.rint(x))))) - size
        return np.where(_is_pole(x), np.inf, np.where((x == 1) | (x == 2), 0, np.where(x < 0, reflected, size)))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * digamma(x)]


def lgamma(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The logarithm of the magnitude of the gamma function. For a whole number `n`, that is `log((n - 1)!)`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.lgamma([1.0, 3.0]))).astype(float).round(3).tolist()
    [0.0, 0.693]
    """
    return apply(Lgamma(), x, **options)


class Digamma(Special):
    def precisely(self, x: Array) -> Array:
        z = np.where(x < 0, 1 - x, x)
        far = z + _SHIFT
        series = polynomial([b / n for n, b in reversed(_BERNOULLI.items())], 1 / (far * far)) / (far * far)
        result = np.log(far) - 0.5 / far - series - sum(1 / (z + step) for step in reversed(range(_SHIFT)))
        reflected = np.where(_is_pole(x), np.nan, result - np.pi / np.tan(np.pi * (x - np.rint(x))))
        return np.where(x < 0, reflected, result)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * polygamma(1, x)]


def digamma(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The derivative of `lgamma`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.digamma(1.0))).astype(float).round(3).tolist()
    -0.577
    """
    return apply(Digamma(), x, **options)


def _hurwitz(s: Array, q: Array) -> Any:
    """For a positive `q`, by the formula of Euler and Maclaurin."""
    far = q + _SHIFT
    tail, factor = far / (s - 1) + 0.5, s / (2 * far)
    for n, b in _BERNOULLI.items():
        tail, factor = tail + b * factor, factor * (s + n - 1) * (s + n) / ((n + 1) * (n + 2) * far * far)
    weight = far**-s
    return np.where(weight == 0, 0, weight * tail) + sum((q + step) ** -s for step in reversed(range(_SHIFT)))


class Zeta(Special):
    def precisely(self, s: Array, q: Array) -> Array:
        result = _hurwitz(s, np.where(q < 0, q - np.floor(q), q))
        if (q < 0).any():  # the terms below zero are a difference of two such sums, and real only for a whole `s`
            result = result + np.where(q < 0, (-1.0) ** s * (_hurwitz(s, np.ceil(q) - q) - _hurwitz(s, 1 - q)), 0)
        result = np.where(_is_pole(q), np.where(s % 2 == 0, np.inf, np.nan), result)
        return np.where(s < 1, np.nan, np.where(s == 1, np.inf, result))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, s: Tensor, q: Tensor) -> Any:
        return [Missing("its exponent"), -dy * s * zeta(s + 1, q)]


def zeta(s: TensorLike, q: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Hurwitz's zeta function: the sum of `(q + n) ** -s` for `n` from 0 up. Only `q` has a gradient.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.zeta(2.0, 1.0))).astype(float).round(3).tolist()
    1.645
    """
    return apply(Zeta(), s, q, **options)


class Polygamma(Special):
    def precisely(self, n: Array, x: Array) -> Array:
        higher = (-1.0) ** (n + 1) * np.rint(np.exp(log_gamma(n + 1))) * Zeta().precisely(n + 1, x)
        return np.where((n < 0) | (n != np.floor(n)), np.nan, np.where(n == 0, Digamma().precisely(x), higher))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, n: Tensor, x: Tensor) -> Gradients:
        return [None, dy * polygamma(n + 1, x)]


def polygamma(n: TensorLike, x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The `n`th derivative of `digamma`, for a whole `n` in the dtype of `x`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.polygamma(1.0, 1.0))).astype(float).round(3).tolist()
    1.645
    """
    return apply(Polygamma(), n, x, **options)
