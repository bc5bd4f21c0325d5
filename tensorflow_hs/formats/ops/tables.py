"""Lookup tables: dicts that last as long as the session, such as the vocabulary of a model for text."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import INT64, RESOURCE, Array, DType
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import Shape, compatible
from tensorflow_hs.graph.types import TensorType, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.running.resources import Handle, Resources, Stateful


class Table(Handle):
    """A table at run time."""

    __slots__ = ("entries", "fixed", "reserved")

    def __init__(self, node: NodeDef, *, fixed: bool, reserved: list[Any]) -> None:
        super().__init__(node)
        self.entries: dict[Any, Any] | None = None if fixed else {}
        self.fixed = fixed
        """Whether it is filled once, and gives each key one value."""
        self.reserved = reserved
        """The keys that mark a bucket with no entry in a checkpoint."""

    def read(self) -> dict[Any, Any]:
        if self.entries is None:
            raise RunError(
                f"reads the table {self.node.name!r} before it is filled. `load_saved_model` fills a model's tables; "
                "in a plain graph, run the table's initializer first."
            )
        return self.entries

    def pairs(self, keys: Array, values: Array) -> dict[Any, Any]:
        """The entries that some keys and values make."""
        rows = values.reshape(keys.size, *self.type.content[1].shape).tolist()
        found = {key: row for key, row in zip(keys.ravel().tolist(), rows) if key not in self.reserved}
        for key, row in zip(keys.ravel().tolist(), rows) if self.fixed and len(found) < len(rows) else ():
            if found[key] != row:
                raise RunError(f"gives the key {key!r} two values, {row!r} and {found[key]!r}.")
        return found


@dataclass(frozen=True)
class HashTableV2(Stateful):
    key_dtype: DType
    value_dtype: DType
    fixed: ClassVar[bool] = True
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, *reserved: TensorType) -> TensorType:
        for key in reserved:
            require_rank(key, 0, "keys")
        value = TensorType(self.value_dtype, tuple(getattr(self, "value_shape", ())))
        return TensorType(RESOURCE, (), content=(TensorType(self.key_dtype, ()), value))

    def perform(self, resources: Resources, node: NodeDef, *reserved: Array) -> Table:
        key = (Table, node.attr.get("container", ""), node.attr.get("shared_name") or node.name, self)
        return resources.get(key, lambda: Table(node, fixed=self.fixed, reserved=[x.item() for x in reserved]))


class MutableHashTableV2(HashTableV2):
    fixed = False


@dataclass(frozen=True)
class MutableHashTableOfTensorsV2(MutableHashTableV2):
    value_shape: Shape = ()
    shape_attrs: ClassVar = ("value_shape",)


class MutableDenseHashTableV2(MutableHashTableOfTensorsV2):
    """Its inputs are the two keys that it reserves."""


def _value_type(table: TensorType, *given: TensorType) -> TensorType:
    """The type of one value of a table, which the given keys, and values if any, must be fit for."""
    if table.dtype != RESOURCE or not isinstance(table.content, tuple) or len(table.content) != 2:
        raise DTypeError(f"needs a table, but got {table}.")
    for what, x, own in zip(("keys", "values"), given, table.content):
        if x.dtype != own.dtype:
            raise DTypeError(f"got {x} for a table whose {what} are {own}.")
    value: TensorType = table.content[1]
    return value


class LookupTableFindV2(Op):
    effect = Effect.READ
    type_attrs: ClassVar[Mapping[str, int]] = {"Tin": 1, "Tout": 2}

    def infer(self, table: TensorType, keys: TensorType, default: TensorType) -> TensorType:
        value = _value_type(table, keys, default)
        return TensorType(value.dtype, None if keys.shape is None else (*keys.shape, *(value.shape or ())))

    def kernel(self, table: Table, keys: Array, default: Array) -> Array:
        entries, shape = table.read(), table.type.content[1].shape
        defaults = np.broadcast_to(default, (*keys.shape, *shape))
        found = list(map(entries.get, keys.ravel().tolist(), defaults.reshape(keys.size, *shape).tolist()))
        return np.array(found, default.dtype).reshape(defaults.shape)

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [None] * 3


class LookupTableSizeV2(Op):
    effect = Effect.READ
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, table: TensorType) -> TensorType:
        _value_type(table)
        return TensorType(INT64, ())

    def kernel(self, table: Table) -> Array:
        return np.array(len(table.read()))


class LookupTableExportV2(Op):
    effect = Effect.READ
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, table: TensorType) -> list[TensorType]:
        _value_type(table)
        return [TensorType(x.dtype, (None, *x.shape)) for x in table.content]

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {key: x.dtype for key, x in zip(("Tkeys", "Tvalues"), inputs[0].content)}

    def kernel(self, table: Table) -> list[Array]:
        entries = table.read()
        columns = zip([list(entries), list(entries.values())], table.type.content)
        return [np.array(column, x.dtype).reshape(len(entries), *x.shape) for column, x in columns]


class LookupTableImportV2(Op):
    """Replaces all the entries."""

    effect = Effect.WRITE
    outputs = 0
    type_attrs: ClassVar[Mapping[str, int]] = {"Tin": 1, "Tout": 2}

    def infer(self, table: TensorType, keys: TensorType, values: TensorType) -> tuple[()]:
        _value_type(table, keys, values)
        if keys.shape and values.shape is not None and not compatible(keys.shape[:1], values.shape[:1]):
            raise ShapeError(f"needs a value for each key, but got {keys} and {values}.")
        return ()

    def kernel(self, table: Table, keys: Array, values: Array) -> tuple[()]:
        table.entries = table.pairs(keys, values)
        return ()


class InitializeTableV2(LookupTableImportV2):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tkey": 1, "Tval": 2}


class LookupTableInsertV2(LookupTableImportV2):
    def kernel(self, table: Table, keys: Array, values: Array) -> tuple[()]:
        table.read().update(table.pairs(keys, values))
        return ()


class LookupTableRemoveV2(Op):
    effect = Effect.WRITE
    outputs = 0
    type_attrs: ClassVar[Mapping[str, int]] = {"Tin": 1}

    def infer(self, table: TensorType, keys: TensorType) -> tuple[()]:
        _value_type(table, keys)
        return ()

    def kernel(self, table: Table, keys: Array) -> tuple[()]:
        for key in keys.ravel().tolist():
            table.read().pop(key, None)
        return ()


# Before TensorFlow 1.2 the same ops had these names.


class HashTable(HashTableV2):
    pass


class InitializeTable(InitializeTableV2):
    pass


class LookupTableFind(LookupTableFindV2):
    pass


class LookupTableSize(LookupTableSizeV2):
    pass
