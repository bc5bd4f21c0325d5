"""Cumulative distributions and an inverse: the incomplete gamma and beta functions, and the normal quantile."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.formats.ops.elementwise import Xlog1py, Xlogy
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.error_function import SLOPE_AT_ZERO, Erf, complement
from tensorflow_hs.ops.exponentials import exp, log
from tensorflow_hs.ops.gamma import Missing, Special, digamma, lgamma, log_gamma
from tensorflow_hs.ops.half import wide_gradient

_MOST_TERMS = 10_000
"""Enough for parameters up to about a million. An element that has not converged by then is NaN."""


def _converged(steps: Iterator[tuple[Array, Array]]) -> Array:
    """The limit of some estimates, each of which comes with its relative change."""
    for count, (estimate, change) in enumerate(steps):
        moving = np.abs(change) > 1e-15
        if not moving.any() or count == _MOST_TERMS:
            return np.where(moving, np.nan, estimate)
    raise AssertionError("The steps have no end.")


def _fraction(first: Array, term: Callable[[int], tuple[Any, Any]]) -> Iterator[tuple[Array, Array]]:
    """Estimates of `first + a1 / (b1 + a2 / (b2 + ...))`, by Lentz's method, where `term(n)` is `an, bn`."""
    estimate, above, below, change = first, first, np.zeros_like(first), np.ones_like(first)
    for n in itertools.count(1):
        a, b = term(n)
        above, below = b + a / above, 1 / (b + a * below)
        # An element that has settled stays so. A term of 0 ends its fraction.
        change = np.where(np.abs(change) > 1e-15, above * below - 1, 0 * change)
        estimate = estimate * (1 + change)
        yield estimate, change


def _series(a: Array, x: Array) -> Iterator[tuple[Array, Array]]:
    term = estimate = 1 / a
    for n in itertools.count(1):
        term = term * x / (a + n)
        estimate = estimate + term
        yield estimate, term / estimate


def _incomplete_gamma(a: Array, x: Array) -> tuple[Array, Array]:
    """The lower and the upper part. Whichever is small is found directly."""
    near = x < a.real + 1
    low, high = np.where(near, x, 0), np.where(near | np.isinf(x), 4 * a.real + 100, x)
    scale = np.where(np.isinf(x), 0, np.exp(a * np.log(x) - x - log_gamma(a)))
    lower = np.where(x == 0, 0, scale * _converged(_series(a, low)))
    upper = scale / _converged(_fraction(high + 1 - a, lambda n: (n * (a - n), high + 2 * n + 1 - a)))
    valid = np.where((a.real > 0) & (x >= 0), 1, np.nan)
    return valid * np.where(near, lower, 1 - upper), valid * np.where(near, 1 - lower, upper)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return exp(apply(Xlogy(), a - 1, x) - x - lgamma(a))


class Igamma(Special):
    def precisely(self, a: Array, x: Array) -> Array:
        return np.where(x == 0, 0, _incomplete_gamma(a, x)[0])

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, x: Tensor) -> Gradients:
        return [dy * apply(IgammaGradA(), a, x), dy * _gamma_density(a, x)]


class Igammac(Igamma):
    def precisely(self, a: Array, x: Array) -> Array:
        return _incomplete_gamma(a, x)[1]

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, x: Tensor) -> Gradients:
        return super().gradient(-dy, y, a, x)


class IgammaGradA(Special):
    def precisely(self, a: Array, x: Array) -> Any:
        step = 1e-8 * a  # a step along the imaginary axis gives a derivative with no cancellation
        return np.where(x == 0, 0, _incomplete_gamma(a + 1j * step, x)[0].imag / step)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, x: Tensor) -> Any:
        return [Missing("its first input"), dy * _gamma_density(a, x) * (log(x) - digamma(a))]


class Betainc(Special):
    def precisely(self, a: Array, b: Array, x: Array) -> Array:
        valid = (a > 0) & (b > 0) & (x >= 0) & (x <= 1)
        scale = np.exp(a * np.log(x) + b * np.log1p(-x) + log_gamma(a + b) - log_gamma(a) - log_gamma(b))
        turned = x > (a + 1) / (a + b + 2)  # the fraction converges quickly below the mean
        a, b, x = np.where(turned, b, a), np.where(turned, a, b), np.where(valid, np.where(turned, 1 - x, x), 0)

        def term(n: int) -> tuple[Array, int]:
            m = n // 2
            return (-(a + m) * (a + b + m) if n % 2 else m * (b - m)) * x / ((a + n - 1) * (a + n)), 1

        part = scale / a / _converged(_fraction(np.ones_like(x), term))
        return np.where(valid, np.where(turned, 1 - part, part), np.nan)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor, x: Tensor) -> Any:
        powers = apply(Xlogy(), a - 1, x) + apply(Xlog1py(), b - 1, -x)
        density = exp(powers + lgamma(a + b) - lgamma(a) - lgamma(b))
        return [Missing("its first input"), Missing("its second input"), dy * density]


def _inverse_erf(y: Array, rest: Array) -> Array:
    """The `x` of erf(x) = y, by Halley's method. `rest` is 1 - |y|, which the caller knows to more digits."""
    size = np.abs(y)
    x = np.where(size < 0.5, size, np.sqrt(-np.log(rest) - 0.5 * np.log(1 - np.pi * np.log(rest))))
    for _ in range(5):
        miss = np.where(size < 0.5, Erf().kernel(x) - size, rest - complement(x))
        step = miss / (SLOPE_AT_ZERO * np.exp(-x * x))
        x = x - step / (1 + x * step)
    return np.copysign(np.where(rest == 0, np.inf, x), y)


class Erfinv(Special):
    def precisely(self, y: Array) -> Array:
        return _inverse_erf(y, 1 - np.abs(y))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (exp(y * y) / SLOPE_AT_ZERO)]


class Ndtri(Special):
    def precisely(self, p: Array) -> Array:
        return math.sqrt(2) * _inverse_erf(2 * p - 1, 2 * np.minimum(p, 1 - p))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (math.sqrt(2 * math.pi) * exp(0.5 * y * y))]
