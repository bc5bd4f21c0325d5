"""exp, log, tanh, sin and cos on whole vectors.

Each is a Taylor series on a reduced range, good to a few units in the last place, with IEEE results for NaN, the
infinities, signed zeros and subnormal numbers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorflow_hs.compiler.native.code import BOOL, Local, Operand, Vector

# ln 2 in two parts. The first ends in enough zeros that its product with any exponent is exact.
_LN2 = {4: (355 / 512, math.log(2) - 355 / 512), 8: (2977044471 / 2**32, 1.9082149292705877e-10)}
# pi / 2 in parts of 33 bits, so that their products with a count of up to 2**20 quarter turns are exact.
_PI_BITS, _LARGEST_ANGLE = 0x3_243F6A88_85A308D3_13198A2E_03707344_A4093822, 1e6  # pi * 2**160
_QUARTER_TURN = [(_PI_BITS >> shift) % 2**33 * 2.0 ** (shift - 161) for shift in (129, 96, 63, 30)]
# The series of r coth(r) - 1, in r**2.
_COTH = (1 / 3, -1 / 45, 2 / 945, -1 / 4725, 2 / 93555, -1382 / 638512875, 4 / 18243225)


def _polynomial(x: Vector, coefficients: Sequence[Operand]) -> Vector:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _bits(x: Vector) -> Vector:
    return x.view(f"i{x.dtype.itemsize}")


def _clamped(x: Vector, low: float, high: float) -> Vector:
    x = (x > high).where(x.like(high), x)  # a NaN fails both tests, and so stays
    return (x < low).where(x.like(low), x)


def _nearest(x: Vector, factor: float, bias: int) -> tuple[Vector, Vector]:
    """The integer n that is nearest to `x * factor`: as a float, and as `n + bias` in the lowest bits of an integer."""
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant + bias
    shifted = x.fma(factor, rounder)
    return shifted - rounder, _bits(shifted)


def _from_exponent(biased: Vector) -> Vector:
    """The power of two that has these lowest bits for its exponent."""
    dtype = np.dtype(f"f{biased.dtype.itemsize}")
    return (biased << np.finfo(dtype).nmant).view(dtype)


def _bias(x: Vector) -> int:
    return int(np.finfo(x.dtype).maxexp) - 1


def _split(x: Vector, bias: int) -> tuple[Vector, Vector]:
    """`n + bias` and a small p, with exp(x) = 2**n * (1 + p)."""
    (n, biased), (high, low) = _nearest(x, 1 / math.log(2), bias), _LN2[x.dtype.itemsize]
    r = n.fma(-low, n.fma(-high, x))
    terms = [1 / math.factorial(k) for k in range(2, 8 if x.dtype.itemsize == 4 else 14)]
    # In pairs, which halves the chain of steps that wait for each other.
    pairs = [r.fma(odd, even) for even, odd in zip(terms[::2], terms[1::2])]
    square = r * r
    return biased, square.fma(_polynomial(square, pairs), r)


def exp(x: Vector) -> Vector:
    bound = 110 if x.dtype.itemsize == 4 else 750
    biased, p = _split(_clamped(x, -bound, bound), 2 * _bias(x))
    half = biased >> 1  # in two steps, since 2**n itself may lie outside the range
    first = _from_exponent(half)
    return p.fma(first, first) * _from_exponent(biased - half)


def expm1(x: Vector) -> Vector:
    biased, p = _split(_clamped(x, -40, 40), _bias(x))
    scale = _from_exponent(biased)
    return (x > 40).where(exp(x), scale.fma(p, scale - 1)).intrinsic("copysign", x)


def tanh(x: Vector) -> Vector:
    """By the addition formula, for x = n ln(2) / 2 + r: with s = 2**n, the first part's tanh is (s - 1) / (s + 1)."""
    x = _clamped(x, -20, 20)
    n, biased = _nearest(x, 2 / math.log(2), _bias(x))
    r, s = n.fma(-math.log(2) / 2, x), _from_exponent(biased)
    square, less, more = r * r, -(1 - s), s + 1  # written so that -0.0 keeps its sign
    q = square * _polynomial(square, _COTH[: 3 if x.dtype.itemsize == 4 else 7])  # tanh(r) = r / (1 + q)
    return (less + less.fma(q, more * r)) / (more + more.fma(q, less * r))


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


def sin(x: Vector) -> Vector:
    return _or_from_the_c_library("sin", x, _turned_sine(x, 0))


def cos(x: Vector) -> Vector:
    return _or_from_the_c_library("cos", x, _turned_sine(x, 1))


def _turned_sine(x: Vector, quarter_turns: int) -> Vector:
    """sin(x + quarter_turns * pi / 2), for x = n pi / 2 + r: the sine or the cosine of r, with a sign."""
    r = x.astype(np.float64)
    n, turns = _nearest(r, 2 / math.pi, quarter_turns)
    for part in _QUARTER_TURN[: 3 if x.dtype.itemsize == 4 else 4]:
        r = n.fma(-part, r)
    r, turns = r.astype(x.dtype), turns.astype(f"i{x.dtype.itemsize}")
    square, powers = r * r, range(2, 12 if x.dtype.itemsize == 4 else 18)
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in powers]
    sine = (r * square).fma(_polynomial(square, terms[1::2]), r).intrinsic("copysign", r)  # for -0.0
    value = (turns & 1).equals(0).where(sine, square.fma(_polynomial(square, terms[::2]), 1))
    return (turns & 2).equals(0).where(value, -value)


def _or_from_the_c_library(name: str, x: Vector, usual: Vector) -> Vector:
    """A huge angle needs hundreds of digits of pi."""
    is_huge, result = x.intrinsic("fabs") > _LARGEST_ANGLE, Local(usual)
    with x.f.when(is_huge if x.lanes == 1 else x.f.call(f"llvm.vector.reduce.or.v{x.lanes}i1", [is_huge], BOOL)):
        result.set(is_huge.where(x.intrinsic(name), usual))
    return result.get()
