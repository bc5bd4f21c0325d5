"""Attributes: an `AttrValue` message on one side, and a plain Python value on the other."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from types import NoneType
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.limits import Allowance
from tensorflow_hs.formats.messages import Message, new, parse, serialize
from tensorflow_hs.formats.tensors import (
    DTYPES,
    LAYOUTS,
    dtype_number,
    read_shape,
    read_tensor,
    write_shape,
    write_tensor,
)
from tensorflow_hs.graph.shapes import Dims


@dataclass(frozen=True, repr=False)
class Foreign:
    """A value that has no form here, such as a function or a dtype that numpy lacks. It is written as it was read."""

    data: bytes
    foreign: ClassVar[bool] = True

    def functions(self) -> list[str]:
        """The names of the functions that it holds, if any."""
        proto = parse("AttrValue", self.data)
        return [proto.func.name] if proto.HasField("func") else [function.name for function in proto.list.func]

    def __repr__(self) -> str:
        return f"<{textwrap.shorten(str(parse('AttrValue', self.data))[:1000], 80)}>"


def read_attribute(proto: Message, allowance: Allowance) -> Any:
    """The Python value of an `AttrValue`."""
    kind = proto.WhichOneof("value_case")
    if kind == "list":
        items = [(field.name, item) for field, values in proto.list.ListFields() for item in values]
    else:
        items = [(kind, kind and getattr(proto, kind))]
    if not all(_has_form(*item) for item in items):
        return Foreign(serialize(proto))
    values = tuple(_read(*item, allowance) for item in items)
    return values if kind == "list" else values[0]


def _has_form(kind: str | None, item: Any) -> bool:
    if kind == "type":
        return item in DTYPES
    if kind == "tensor":
        return item.dtype in LAYOUTS
    return kind in ("s", "i", "f", "b", "shape")


def _read(kind: str, item: Any, allowance: Allowance) -> Any:
    match kind:
        case "s":
            try:
                return item.decode()
            except UnicodeDecodeError:
                return item
        case "f":  # The shortest decimal of the float32, so that 0.2 comes back as 0.2.
            return float(np.format_float_scientific(np.float32(item)))
        case "type":
            return DTYPES[item]
        case "shape":
            return read_shape(item)
        case "tensor":
            return read_tensor(item, allowance)
    return item


def write_attribute(value: Any) -> Message:
    """The `AttrValue` of a Python value."""
    if isinstance(value, Foreign):
        return parse("AttrValue", value.data)
    if type(value) is not tuple or set(map(type, value)) == {int, NoneType}:  # Only a shape mixes those two.
        kind, item = _write(value)
        return new("AttrValue", **{kind: item})
    items = [_write(item) for item in value]
    kinds = {kind for kind, _ in items}
    if kinds == {"i", "f"}:
        kinds = {"f"}
    if len(kinds) > 1:
        raise FormatError("a list must hold values of one kind.")
    return new("AttrValue", list=new("ListValue", **{kind: [item for _, item in items] for kind in kinds}))


def _write(value: Any) -> tuple[str, Any]:
    """The field that holds a single value, and what goes in it."""
    match value:
        case str():
            return "s", value.encode(errors="surrogateescape")
        case bytes():
            return "s", value
        case bool():
            return "b", value
        case int() if -(2**63) <= value < 2**63:
            return "i", value
        case float():
            return "f", value
        case np.dtype():
            return "type", dtype_number(value)
        case np.ndarray():
            return "tensor", write_tensor(value)
        case None | Dims():
            return "shape", write_shape(value)
        case tuple() if all(size is None or type(size) is int for size in value):  # In a list, a list is a shape.
            return "shape", write_shape(value)
    raise FormatError(
        f"{value!r:.80} has no form in a file. Use a string, a 64-bit integer, a float, a bool, a dtype, a shape, "
        "an array or a list of one of those."
    )
