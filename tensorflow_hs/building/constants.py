"""How Python numbers, lists and arrays become tensors."""

from __future__ import annotations

import functools
import struct
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import NoneType
from typing import Any, Self, cast

import numpy as np

from tensorflow_hs.brief import brief_record
from tensorflow_hs.building.application import Application
from tensorflow_hs.building.hints import check_not_compared
from tensorflow_hs.building.tensor import OPERATORS, Expr, NotDataError, Tensor, TensorLike, Variable, not_a_tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.dtypes import FLOAT32, Array, DType, as_array, frozen, has_dtype, widest
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import MAX_RANK
from tensorflow_hs.graph.typed_op import TypedOp, typed_op
from tensorflow_hs.graph.types import TensorType, form_of, new_type
from tensorflow_hs.monad.action import Action
from tensorflow_hs.monad.instructions import Request

_FLOAT32_BITS = struct.Struct("f").pack
_FLOAT32_FORM = form_of(TensorType(FLOAT32, (), np.zeros((), FLOAT32)))
_SEQUENCES = (list, tuple, range)
_IMMUTABLE = (Tensor, float, int, str, type, np.dtype, NoneType)
_DATA = (np.ndarray, np.generic, int, float, complex, bytes, str, *_SEQUENCES)


@dataclass(frozen=True, eq=False)
class Const(Op):
    """Two constants are equal when their dtypes, shapes and bits are."""

    value: Array
    """Frozen, so that it is a view of the `bytes` that are its key."""
    knows_values = True

    def infer(self) -> TensorType:
        value = self.value
        return new_type(value.dtype, value.shape, value, None, None)

    def kernel(self) -> Array:
        return self.value

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {"dtype": self.value.dtype, "value": self.value}

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        value = Op.from_attrs.__func__(cls, attrs).value  # type: ignore[attr-defined]
        return cls(frozen(as_array(value, attrs.get("dtype"))))

    def with_attrs(self, attrs: Mapping[str, Any]) -> Self:
        return self.from_attrs({"value": self.value, **attrs})

    @property
    def key(self) -> Hashable:
        value = self.value
        base: Any = value.base
        key: Hashable = key_of(value) if base is None else (value.shape, value.dtype, base)
        return key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return brief_record(self, "value")

    def __reduce__(self) -> tuple[object, ...]:
        return Const.from_attrs, ({"value": self.value},)


def const_of(data: object, dtype: DType | None = None) -> Const:
    """The op for some data, which it holds a copy of."""
    if type(data) is bool:
        check_not_compared()
    if not isinstance(data, _DATA) and (
        isinstance(data, Action | Request | Variable) or not hasattr(data, "__array__")
    ):
        raise not_a_tensor(data)
    return Const(frozen(as_array(data, dtype)))


def to_tensor(x: TensorLike, hint: DType | None = None) -> Tensor:
    """`x` as a tensor. A Python number or list takes the dtype `hint`; a tensor or an array keeps its own."""
    if isinstance(x, Tensor):
        return x
    if type(x) is float and x:  # a cache would take -0.0 for 0.0
        return _float32(x) if (hint is FLOAT32 or hint is None) and -3e38 < x < 3e38 else _number(x, hint)
    if type(x) is int:
        return _number(x, hint)
    if type(x) in _SEQUENCES and len(ints := cast(Sequence[int], x)) <= 8 and set(map(type, ints)) <= {int}:
        return _expr(_typed_ints(tuple(ints), hint))
    try:
        return _expr(typed_op(const_of(x, None if has_dtype(x) else hint), ()))
    except NotDataError:
        assert isinstance(x, Sequence)
        return _packed(x, hint)


def _expr(typed: TypedOp) -> Expr:
    return Expr(Application(typed, (), None), 0, typed.types[0])


@functools.lru_cache(256)
def _typed_ints(data: tuple[int, ...], dtype: DType | None) -> TypedOp:
    """Axes and sizes come again and again, and are slow to check against a dtype."""
    return typed_op(const_of(data, dtype), ())


@functools.lru_cache(8, typed=True)
def _number(x: float, dtype: DType | None) -> Expr:
    """A loop writes the same few numbers each time round."""
    return _expr(typed_op(const_of(x, dtype), ()))


@functools.lru_cache(8)
def _float32(x: float) -> Expr:
    """The commonest constant has nothing to check. This makes just what `_number` would, with fewer calls."""
    bits = _FLOAT32_BITS(x)
    value = np.ndarray((), FLOAT32, bits)
    op, key, kind = Const(value), ((), FLOAT32, bits), new_type(FLOAT32, (), value, None, _FLOAT32_FORM)
    typed = TypedOp(op, "Const", "Const_", key, (), (kind,), Attrs(None, op), hash(key), True)
    return Expr(Application(typed, (), None), 0, kind)


def alike(*operands: TensorLike) -> list[Tensor]:
    """The operands as tensors, with Python numbers and lists in the dtype of the others."""
    if len(operands) == 2 and isinstance(first := operands[0], Tensor):  # the commonest case, with no search
        return [first, to_tensor(operands[1], first.type.dtype)]
    for x in operands:
        if isinstance(x, Tensor) and (hint := x.type.dtype) is not None:
            return [to_tensor(x, hint) for x in operands]
    alone = [to_tensor(x) if has_dtype(x) or _holds_a_tensor(x) else None for x in operands]
    typed = [x.type.dtype for x in alone if x is not None and x.dtype is not None]
    python = [] if typed else [_dtype_alone(x) for x, tensor in zip(operands, alone) if tensor is None]
    shared = typed[0] if typed else widest(python) if python else None
    return [to_tensor(x, shared) if tensor is None else tensor for x, tensor in zip(operands, alone)]


def _dtype_alone(x: TensorLike) -> DType:
    return const_of(0 if isinstance(x, int) and not isinstance(x, bool) else x).value.dtype


def _holds_a_tensor(x: object) -> bool:
    return any(isinstance(leaf, Tensor) for leaf in _leaves(x))


def _leaves(x: object, depth: int = 0) -> Iterator[object]:
    if depth > MAX_RANK:
        raise ShapeError(f"The lists are nested past the limit of rank {MAX_RANK}.")
    if isinstance(x, list | tuple):
        for item in x:
            yield from _leaves(item, depth + 1)
    else:
        yield x


def _packed(items: Sequence[Any], hint: DType | None) -> Tensor:
    """A list with tensors in it, such as `[batch, 28, 28]`, is stacked."""
    dtype = next((leaf.dtype for leaf in _leaves(items) if isinstance(leaf, Tensor)), hint)
    return OPERATORS["Pack"]([to_tensor(item, dtype) for item in items])


def snapshot(thing: Any) -> Any:
    """A copy of whatever arrays and lists an argument has, so that an action does not change when they do."""
    if isinstance(thing, _IMMUTABLE):
        return thing
    if type(thing) is np.ndarray:
        return frozen(thing)
    if type(thing) is list or type(thing) is tuple:
        return type(thing)([item if isinstance(item, _IMMUTABLE) else snapshot(item) for item in thing])
    if isinstance(thing, Iterator):
        return snapshot(list(thing))
    return thing.copy() if isinstance(thing, np.ndarray | dict | set) else thing
