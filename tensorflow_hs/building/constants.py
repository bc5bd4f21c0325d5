"""How Python numbers, lists and arrays become tensors."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any, Self

import numpy as np

from tensorflow_hs.brief import brief_record
from tensorflow_hs.building.application import Application
from tensorflow_hs.building.tensor import OPERATORS, Expr, NotDataError, Tensor, TensorLike, Variable, not_a_tensor
from tensorflow_hs.building.weak import Weak
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.dtypes import Array, DType, as_array, as_dtype, frozen, has_dtype, in_64_bits, is_wide, widest
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import MAX_RANK
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import Action
from tensorflow_hs.monad.instructions import Request
from tensorflow_hs.origin import caller

_SEQUENCES = (list, tuple, range)
_IMMUTABLE = (Tensor, float, int, str, type, np.dtype, NoneType)
_DATA = (np.ndarray, np.generic, int, float, complex, bytes, str, *_SEQUENCES)


@dataclass(frozen=True, eq=False)
class Const(Op):
    """Two constants are equal when their dtypes, shapes and bits are."""

    value: Array
    """Frozen, so that it is a view of the `bytes` that are its key."""
    literal: bool = False
    """Whether it was written straight into an op, as in `2.0 * x`. Then it is never the node of `render(2.0)`."""
    internal: bool = False
    """Whether it is the library's own. Then neither it nor what is made of it is ever a node of the user's."""
    knows_values = True

    def infer(self) -> TensorType:
        return TensorType(self.value.dtype, self.value.shape, self.value)

    def kernel(self) -> Array:
        return self.value

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {"dtype": self.value.dtype, "value": self.value}

    @classmethod
    def from_attrs(cls, attrs: Mapping[str, Any]) -> Self:
        value = Op.from_attrs.__func__(cls, attrs).value  # type: ignore[attr-defined]
        return cls(frozen(as_array(value, attrs.get("dtype"))))

    def with_attrs(self, attrs: Mapping[str, Any]) -> Self:
        return replace(self.from_attrs({"value": self.value, **attrs}), literal=self.literal, internal=self.internal)

    @property
    def key(self) -> Hashable:
        return key_of(self.value), self.literal, self.internal

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def __repr__(self) -> str:
        return brief_record(self, "value")

    def __reduce__(self) -> tuple[object, ...]:
        return const_of, (self.value, None, self.literal, self.internal)


def const_of(data: object, dtype: DType | None = None, literal: bool = False, internal: bool = False) -> Const:
    """The op for some data, which it holds a copy of."""
    if not isinstance(data, _DATA) and (
        isinstance(data, Action | Request | Variable) or not hasattr(data, "__array__")
    ):
        raise not_a_tensor(data)
    return Const(frozen(as_array(data, dtype)), literal, internal)


def to_tensor(x: TensorLike, hint: DType | None = None) -> Tensor:
    """`x` as a tensor. A number, Python's or numpy's, or a list takes the dtype `hint`; an array keeps its own."""
    if isinstance(x, Tensor):
        return x.meeting(hint) if type(x) is Weak and hint is not None else x
    try:
        return _expression(const_of(x, hint if isinstance(x, np.generic) or not has_dtype(x) else None, literal=True))
    except NotDataError:
        assert isinstance(x, Sequence)
        return _packed(x, hint)


def not_literal(x: Tensor) -> Tensor:
    """A literal as the constant that `constant` would make of it. Any other tensor is as it is."""
    op = x.source.definition
    return (
        _expression(Const(op.value))
        if isinstance(op, Const) and op.literal and isinstance(x.source, Application)
        else x
    )


def internal(data: Array) -> Expr:
    """A constant of the library's own."""
    return _expression(const_of(data, literal=True, internal=True))


def _expression(op: Const) -> Expr:
    typed = typed_op(op, ())
    return Expr(Application(typed, (), caller()), 0, typed.types[0])


def alike(*operands: TensorLike) -> list[Tensor]:
    """The operands as tensors, with numbers and lists in the dtype of the others."""
    dtype = _shared_dtype(operands)
    return [to_tensor(x, dtype) for x in operands]


def _shared_dtype(operands: Sequence[TensorLike]) -> DType | None:
    """That of a tensor if there is one, else of an array, else of a numpy scalar, else the widest number's."""
    for x in operands:
        if isinstance(x, Tensor) and x.type.dtype is not None and type(x) is not Weak:
            return x.type.dtype
    data = [x for x in operands if not isinstance(x, Tensor)]
    if arrays := [x for x in data if (has_dtype(x) and not isinstance(x, np.generic)) or _holds_a_tensor(x)]:
        return to_tensor(arrays[0]).dtype
    if scalars := {as_dtype(x.dtype) for x in data if isinstance(x, np.generic)}:
        return scalars.pop() if len(scalars) == 1 else None  # neither of two gives way to the other
    numbers = [*(x.type.dtype for x in operands if type(x) is Weak), *map(_dtype_alone, data)]
    if not numbers:
        return None
    return in_64_bits(widest(numbers)) if any(map(is_wide, numbers)) else widest(numbers)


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
