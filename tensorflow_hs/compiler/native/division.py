"""numpy's integer division, remainders and shifts, for any operands: the machine's own would trap on some."""

from __future__ import annotations

from tensorflow_hs.compiler.native.code import Vector


def _divided(x: Vector, y: Vector, instruction: str) -> Vector:
    """`div` or `rem`, towards zero. An integer divisor of 0 or -1 counts as 1."""
    if x.dtype.kind != "f":
        y = (y.equals(0) | y.equals(-1 if x.dtype.kind == "i" else 0)).where(y.like(1), y)
    x, y, prefix = y.like(x), x.like(y), x.dtype.kind.replace("i", "s")
    return x.f.value(f"{prefix}{instruction} {x}, {y.name}", x.dtype, x.lanes)


def _differ_in_sign(rest: Vector, y: Vector) -> Vector:
    return rest.differs(0) & ((rest < 0) ^ (y < 0))


def fmod(x: Vector, y: Vector) -> Vector:
    return _divided(x, y, "rem")


def remainder(x: Vector, y: Vector) -> Vector:
    rest = fmod(x, y)
    rest = _differ_in_sign(rest, y).where(rest + y, rest)
    return rest.intrinsic("copysign", y) if x.dtype.kind == "f" else rest  # for a zero


def floor_divide(x: Vector, y: Vector) -> Vector:
    quotient = _divided(x, y, "div")
    if x.dtype.kind == "i":
        quotient = y.equals(-1).where(-x, quotient - _differ_in_sign(x - quotient * y, y).astype(x.dtype))
    return y.differs(0).where(quotient, 0)


def _is_shift(bits: Vector) -> Vector:
    return (bits >= 0) & (bits < 8 * bits.dtype.itemsize)


def left_shift(x: Vector, bits: Vector) -> Vector:
    return _is_shift(bits).where(x << bits, 0)


def right_shift(x: Vector, bits: Vector) -> Vector:
    return _is_shift(bits).where(x >> bits, -(x < 0).astype(x.dtype))
