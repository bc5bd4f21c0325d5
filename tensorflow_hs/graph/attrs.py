"""A node's attributes: plain immutable Python values, equal when their bits are."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import Any, Protocol, final

import numpy as np

from tensorflow_hs.graph.dtypes import bits, frozen
from tensorflow_hs.monad.lazy import Lazy


def plain(value: Any) -> Any:
    """The value as an attribute holds it: lists become tuples, arrays are frozen, and a tied `Lazy` is its value."""
    if type(value) is str or type(value) is int:
        return value
    if isinstance(value, Lazy):
        return plain(value.force()) if value.ready else value
    if type(value) is list or type(value) is tuple:
        return tuple(map(plain, value))
    if isinstance(value, np.ndarray):
        return frozen(value)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, type) and issubclass(value, np.generic):
        return np.dtype(value)
    return value


def key_of(value: Any) -> Any:
    """A key that two values share only if nothing tells them apart: 0.0 is not -0.0, nor 0, and NaN is itself."""
    if type(value) is str or type(value) is int or value is None:
        return value
    if type(value) is bool:
        return bool, value
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, key_of(value.ravel().tolist()) if value.dtype.hasobject else bits(value)
    if isinstance(value, np.generic):
        return key_of(np.asarray(value))
    if isinstance(value, tuple | list):
        return tuple, *map(key_of, value)
    if isinstance(value, np.dtype):
        return np.dtype, value.str
    if isinstance(value, float):
        return float, struct.pack("d", value)
    if isinstance(value, Mapping):
        return dict, frozenset((key, key_of(item)) for key, item in value.items())
    try:
        hash(value)
    except TypeError:
        return type(value), id(value)
    return type(value), value


def _waits(value: Any) -> bool:
    return isinstance(value, Lazy) or (type(value) is tuple and any(map(_waits, value)))


class _HasAttrs(Protocol):
    def attrs(self, *inputs: Any) -> dict[str, Any]: ...


@final
class Attrs(Mapping[str, Any]):
    """An immutable mapping of attributes.

    Those that follow from the op and its inputs are worked out when someone looks, which for most nodes is never.
    So is a `Lazy`, which is how a node can be in the graph before the knot that names it is tied.
    """

    __slots__ = ("_items", "_op", "_types", "given")

    def __init__(
        self,
        given: Mapping[str, Any] | None = None,
        op: _HasAttrs | None = None,
        types: tuple[Any, ...] = (),
    ) -> None:
        self.given = MappingProxyType({key: plain(value) for key, value in given.items()}) if given else _NONE
        self._op = op
        self._types = types
        self._items: dict[str, Any] | None = None

    def _all(self) -> dict[str, Any]:
        items = self._items
        if items is None:
            derived = {} if self._op is None else self._op.attrs(*self._types)
            items = {key: plain(value) for key, value in (derived | self.given).items()}
            if not any(map(_waits, items.values())):
                self._items = items
        return items

    def __getitem__(self, key: str) -> Any:
        return self._all()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return bool(key_of(self) == key_of(other if isinstance(other, Attrs) else Attrs(other)))

    def __hash__(self) -> int:
        return hash(frozenset(self))

    def __reduce__(self) -> tuple[object, ...]:
        return Attrs, ({key: self[key] for key in self.given}, self._op, self._types)

    def __repr__(self) -> str:
        with np.printoptions(threshold=8, edgeitems=2, linewidth=10_000):
            return repr(self._all())


_NONE: MappingProxyType[str, Any] = MappingProxyType({})
