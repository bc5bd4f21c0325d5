"""exp, log and tanh without branches or calls, so that they work on whole vectors.

Each is a Taylor series on a reduced range, good to a few units in the last place, with IEEE results for NaN, the
infinities, signed zeros and subnormal numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorflow_hs.engines.compiler.native.code import Vector

# ln 2 in two parts. The first ends in enough zeros that its product with any exponent is exact.
_LN2 = {4: (355 / 512, math.log(2) - 355 / 512), 8: (2977044471 / 2**32, 1.9082149292705877e-10)}


def _polynomial(x: Vector, coefficients: Sequence[float]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _bits(x: Vector) -> Vector:
    return x.view(f"i{x.dtype.itemsize}")


def _clamped(x: Vector, low: float, high: float) -> Vector:
    x = (x > high).where(x.like(high), x)  # a NaN fails both tests, and so stays
    return (x < low).where(x.like(low), x)


def _split(x: Vector) -> tuple[Vector, Vector]:
    """An integer n and a small p with exp(x) = 2**n * (1 + p)."""
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant  # adding this leaves the nearest integer in the lowest bits
    shifted = x.fma(1 / math.log(2), rounder)
    n, (high, low) = shifted - rounder, _LN2[x.dtype.itemsize]
    r = n.fma(-low, n.fma(-high, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if x.dtype.itemsize == 4 else 14)])
    return _bits(shifted) - _bits(x.like(rounder)), (r * r).fma(series, r)


def _power_of_two(n: Vector) -> Vector:
    limits = np.finfo(f"f{n.dtype.itemsize}")
    return ((n + (limits.maxexp - 1)) << limits.nmant).view(limits.dtype)


def exp(x: Vector) -> Vector:
    bound = 110 if x.dtype.itemsize == 4 else 750
    n, p = _split(_clamped(x, -bound, bound))
    half = n >> 1  # in two steps, since 2**n itself may lie outside the range
    return (p + 1) * _power_of_two(half) * _power_of_two(n - half)


def _small_expm1(x: Vector) -> Vector:
    n, p = _split(x)
    scale = _power_of_two(n)
    return scale.fma(p, scale - 1)


def expm1(x: Vector) -> Vector:
    return (x > 40).where(exp(x), _small_expm1(_clamped(x, -40, 40))).intrinsic("copysign", x)


def tanh(x: Vector) -> Vector:
    size = x.intrinsic("fabs")
    size = (size > 20).where(x.like(20), size)
    grown = _small_expm1(size + size)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    limits = np.finfo(x.dtype)
    subnormal = x < float(limits.tiny)
    bits = _bits(subnormal.where(x * 2.0**limits.nmant, x))
    # x = 2**n * m, with m between sqrt(1/2) and sqrt(2); and log(m) = 2 * atanh(d / (2 + d)), with d = m - 1.
    exponent = (bits - _bits(x.like(math.sqrt(0.5)))) >> limits.nmant
    d = (bits - (exponent << limits.nmant)).view(x.dtype) - 1
    n = exponent.astype(np.int32).astype(x.dtype) - subnormal.where(x.like(limits.nmant), 0)
    s = d / (d + 2)
    series = _polynomial(s * s, [2 / k for k in range(3, 11 if x.dtype.itemsize == 4 else 23, 2)])
    high, low = _LN2[x.dtype.itemsize]
    result = n.fma(high, n.fma(low, s.fma((s * s).fma(series, -d), d)))
    exceptional = x.equals(0).where(x.like(-math.inf), (x < 0).where(x.like(math.nan), x))
    return ((x > 0) & (x < math.inf)).where(result, exceptional)


def log1p(x: Vector) -> Vector:
    rounded = x + 1
    corrected = log(rounded) * (x / (rounded - 1))  # the ratio undoes the rounding of 1 + x
    return (rounded.equals(1) | x.equals(math.inf)).where(x, corrected)


def logaddexp(x: Vector, y: Vector) -> Vector:
    gap = x.equals(y).where(x.like(0), (x - y).intrinsic("fabs"))  # two equal infinities have no gap
    return (x > y).where(x, y) + log1p(exp(-gap))
