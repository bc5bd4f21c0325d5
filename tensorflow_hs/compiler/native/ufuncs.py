"""numpy's ufuncs on vectors, with numpy's results for NaN, the infinities and integer overflow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from math import inf
from typing import Any

import numpy as np

from tensorflow_hs.compiler.native import division, elementary
from tensorflow_hs.compiler.native.code import DType, Vector

_Table = dict[Callable[..., Any], Callable[..., Vector]]

_ANY: _Table = {
    np.equal: Vector.equals,
    np.not_equal: Vector.differs,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
_NUMBERS: _Table = _ANY | {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.square: lambda x: x * x,
    np.maximum: lambda x, y: x.differs(x).where(x, (x > y).where(x, y)),
    np.minimum: lambda x, y: x.differs(x).where(x, (x < y).where(x, y)),
    np.sign: lambda x: x.differs(x).where(x, (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)),
}
_BITS: _Table = {
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: operator.invert,
}
_REMAINDERS: _Table = {np.fmod: division.fmod, np.remainder: division.remainder}
_INTEGERS: _Table = {
    **_NUMBERS,
    **_BITS,
    **_REMAINDERS,
    np.absolute: lambda x: (x < 0).where(-x, x),
    np.floor_divide: division.floor_divide,
    np.left_shift: division.left_shift,
    np.right_shift: division.right_shift,
}
_LOGIC: _Table = {
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_xor: operator.xor,
    np.logical_not: operator.invert,
}
_ELEMENTARY: _Table = {
    np.exp: elementary.exp,
    np.expm1: elementary.expm1,
    np.log: elementary.log,
    np.log1p: elementary.log1p,
    np.tanh: elementary.tanh,
    np.sin: elementary.sin,
    np.cos: elementary.cos,
    np.logaddexp: elementary.logaddexp,
}
_FLOATS: _Table = {
    **_NUMBERS,
    **_REMAINDERS,
    np.divide: operator.truediv,
    np.reciprocal: lambda x: x.like(1) / x,
    np.absolute: lambda x: x.intrinsic("fabs"),
    np.sqrt: lambda x: x.intrinsic("sqrt"),
    np.floor: lambda x: x.intrinsic("floor"),
    np.ceil: lambda x: x.intrinsic("ceil"),
    np.trunc: lambda x: x.intrinsic("trunc"),
    np.rint: lambda x: x.intrinsic("rint"),
    np.copysign: lambda x, y: x.intrinsic("copysign", y),
    np.isnan: lambda x: x.differs(x),
    np.isinf: lambda x: x.intrinsic("fabs").equals(inf),
    np.isfinite: lambda x: x.intrinsic("fabs") < inf,
}
# A call of the C library for each lane, which beats numpy only on a few elements.
_LANE_BY_LANE: _Table = {np.power: lambda x, y: x.intrinsic("pow", y)}
_BY_KIND = {"b": _ANY | _BITS | _LOGIC, "i": _INTEGERS, "u": _INTEGERS, "f": _FLOATS | _ELEMENTARY | _LANE_BY_LANE}


def is_native(dtype: DType) -> bool:
    return dtype.kind in "biu" or dtype.char in "fd"


def supports(function: Callable[..., Any], inputs: Sequence[DType], output: DType, size: int) -> bool:
    if not all(map(is_native, [*inputs, output])):
        return False
    if function is np.array:  # what numpy makes of a float that fits no integer depends on the machine
        return not (inputs[0].kind == "f" and output.kind in "iu")
    if function in _LANE_BY_LANE and size > 256:
        return False
    return function is np.where or (function in _BY_KIND[inputs[0].kind] and len(set(inputs)) == 1)


def apply(function: Callable[..., Any], operands: Sequence[Vector], dtype: DType) -> Vector:
    if function is np.array:
        return operands[0].astype(dtype)
    return (Vector.where if function is np.where else _BY_KIND[operands[0].dtype.kind][function])(*operands)


def cost(function: Callable[..., Any]) -> int:
    """Roughly, in additions."""
    if function in _REMAINDERS or function is np.floor_divide:
        return 64
    return 16 if function in _ELEMENTARY else 6 if function in (np.divide, np.reciprocal, np.sqrt) else 1
