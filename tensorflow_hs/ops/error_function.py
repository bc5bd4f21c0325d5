"""The error function, which numpy lacks. Each table is a polynomial, with its highest power first."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.casting import widened
from tensorflow_hs.ops.exponentials import exp
from tensorflow_hs.ops.half import wide_gradient

SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)

# fmt: off
_INSIDE_TANH = (1.4185274e-07, -5.668485e-06, 8.763738e-05, -0.0006197848, -0.00019183062, 0.102769054, 1.1283792)
"""atanh(erf(x)) / x in x^2, up to x = 4: a minimax fit that leaves erf a relative error of 1e-7."""
_NEAR_ZERO = (
    -7.795898827002142e-10, 1.3720064546777686e-08, -1.6208483801871705e-07, 1.6447424703317362e-06,
    -1.492473690741966e-05, 0.00012055294904839707, -0.0008548325975389692, 0.0052239776071164225,
    -0.02686617064323777, 0.11283791670945006, -0.37612638903183543, 1.1283791670955126,
)
"""erf(x) / x in x^2, up to x = 1, through Chebyshev's points."""
_TAIL = (
    -2.410821536542233e-09, -8.782125734803513e-10, 3.285083556233316e-08, 1.5996335215573707e-08,
    -2.5261465267715506e-07, -4.815839621672849e-08, 1.7481190468391965e-06, -9.801666755858578e-07,
    -1.1442990926805438e-05, 2.2387259638230133e-05, 5.1648913469599865e-05, -0.00029015496529570924,
    0.00029371366631088616, 0.001755626017152004, -0.009746579553431873, 0.028362277400457724,
    -0.05869339859030941, 0.09230432116153116, -0.10880393014171236, 0.08227673849011204,
    0.003585415485463779, -0.1402405985855467, 1.2375126308378275,
)
"""(1 + 2x) exp(x^2) erfc(x) in (x - 3.75) / (x + 3.75), from x = 0 to 28, through Chebyshev's points."""
_SHORT_TAIL = (
    -0.20536709, 0.6092047, -0.4203015, -0.08457638, -0.44478, 0.5440228, 1.6706342, -3.2837903, 1.7432424, 1.0,
)
"""The same in x / (x + 2), from x = 0 to 10.1: a minimax fit with a relative error of 1e-8."""
# fmt: on


def polynomial(table: Sequence[float], x: Array) -> Array:
    total: Array = table[0] * x + table[1]
    for coefficient in table[2:]:
        total = total * x + coefficient
    return total


def complement(x: Array) -> Array:
    """erfc, in float64."""
    size = np.minimum(np.abs(x), 28)
    head = np.floor(size * 1024) / 1024  # its square is exact, so exp does not magnify a rounding
    bell = np.exp(-head * head) * np.exp((head - size) * (head + size))
    tail = polynomial(_TAIL, (size - 3.75) / (size + 3.75)) / (1 + 2 * size) * bell
    result: Array = np.where(x < 0, 2 - tail, tail)
    return result


def _complement32(x: Array) -> Array:
    """erfc, in float32 and in half the steps."""
    size = np.minimum(np.abs(x), 10.25)  # by there, it has rounded to 0
    head, square = np.floor(size * 256) * (1 / 256), size * size
    rounding = (square - head * head) + (head - size) * (head + size)  # of `square`, which exp would magnify
    scaled = polynomial(_SHORT_TAIL, size / (size + 2)) / (1 + 2 * size)
    tail = (scaled + scaled * rounding) * np.exp(-square)
    result: Array = np.where(x < 0, 2 - tail, tail)
    return result


class Erf(Elementwise):
    kinds = FLOATS

    def kernel(self, x: Array) -> Any:
        if x.dtype == np.float64:
            return np.where(np.abs(x) < 1, x * polynomial(_NEAR_ZERO, x * x), np.copysign(1 - complement(np.abs(x)), x))
        z = widened(x).clip(-4.25, 4.25)  # by there, tanh has rounded to 1
        return np.tanh(z * polynomial(_INSIDE_TANH, z * z)).astype(x.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (SLOPE_AT_ZERO * exp(-x * x))]


def erf(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Gauss's error function of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.erf([0.0, 10.0]))).tolist()
    [0.0, 1.0]
    """
    return apply(Erf(), x, **options)


class Erfc(Elementwise):
    kinds = FLOATS

    def kernel(self, x: Array) -> Array:
        return complement(x) if x.dtype == np.float64 else _complement32(widened(x)).astype(x.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (-SLOPE_AT_ZERO * exp(-x * x))]


def erfc(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """`1 - erf(x)`, with all its digits for a large `x`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.erfc([0.0, -10.0]))).tolist()
    [1.0, 2.0]
    """
    return apply(Erfc(), x, **options)
