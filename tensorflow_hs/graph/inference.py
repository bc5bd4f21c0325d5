"""Applies an op's shape rule, and works out the small integer tensors that later shape rules will ask for."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.graph.dtypes import Array, as_dtype
from tensorflow_hs.graph.op import Effect, Op, type_of
from tensorflow_hs.graph.shapes import MAX_RANK, as_shape, is_static
from tensorflow_hs.graph.types import TensorType

_SIGNED = frozenset(map(np.dtype, "bhiq"))


def infer(op: Op, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
    """The types of the op's outputs, or an error that names it."""
    try:
        outputs = apply_rule(op, inputs)
    except Error as error:
        raise error.about(type_of(op)) from error.__cause__
    if op.knows_values or not any(x.known is not None or x.dtype in _SIGNED for x in outputs):
        return outputs
    return _with_values(op, inputs, outputs)


def apply_rule(op: Op, inputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
    """The op's own rule, whose errors still lack their subject."""
    try:
        if any(x.dtype is None for x in inputs):
            result = op.untyped()
        else:
            result = op.infer(*inputs) if op.built_in else _vetted(op, op.infer(*inputs))
        return (result,) if isinstance(result, TensorType) else tuple(result)
    except Error:
        raise
    except Exception as error:
        given = ", ".join(map(str, inputs)) or "no inputs"
        raise BuildError(f"cannot take {given}: {type(error).__name__}: {error}") from error


def _vetted(op: Op, result: object) -> tuple[TensorType, ...]:
    """A user's rule may say `np.float32` and `[-1, 3]`, or forget its `return`."""
    types = [result] if op.outputs is None else result
    count = 1 if op.outputs is None else op.outputs
    if not isinstance(types, list | tuple) or len(types) != count or not all(type(x) is TensorType for x in types):
        wanted = "a TensorType" if op.outputs is None else f"{count} TensorTypes"
        raise BuildError(f"must give {wanted} from `infer`, but gave {result!r}. For several, set `outputs`.")
    return tuple(x if x.dtype is None else TensorType(as_dtype(x.dtype), as_shape(x.shape)) for x in types)


def _with_values(op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> tuple[TensorType, ...]:
    values = _fold(op, inputs) if all(map(_is_small_integer, outputs)) else None
    known = [_narrowed(value, x) for value, x in zip(values, outputs)] if values else [None] * len(outputs)
    return tuple(TensorType(x.dtype, x.shape, value, x.content) for x, value in zip(outputs, known))


def _is_small_integer(x: TensorType) -> bool:
    """An empty tensor counts by its other sizes, since a kernel may make something as large as those on its way."""
    return x.dtype in _SIGNED and is_static(x.shape) and math.prod(filter(None, x.shape)) <= 2 * MAX_RANK


def _fold(op: Op, inputs: Sequence[TensorType]) -> Sequence[object] | None:
    if not op.built_in or op.effect is not Effect.NONE or all(x.known is None for x in inputs):
        return None
    arrays = []
    for x in inputs:
        if x.value is None and not (op.moves_data and _is_small_integer(x)):
            return None
        arrays.append(np.full(x.shape, None) if x.known is None and is_static(x.shape) else x.known)
    try:
        with np.errstate(all="ignore"):
            result = op.kernel(*arrays)
    except Exception:  # an unknown index, or a fault that the run will report with its node
        return None
    return [result] if op.outputs is None else list(result)


def _narrowed(value: object, x: TensorType) -> Array | None:
    array = np.asarray(value)
    if array.shape != x.shape:
        return None
    if array.dtype.hasobject:  # a kernel that pads takes these for strings
        array = np.where(array == b"", 0, array)
    return array if array.dtype.hasobject and None in array.ravel().tolist() else array.astype(x.dtype)
