"""Dtypes, shapes and arrays, to and from their messages."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.limits import Allowance
from tensorflow_hs.formats.messages import ENUMS, Message, new
from tensorflow_hs.formats.table import Cursor
from tensorflow_hs.graph.dtypes import RESOURCE, STRING, VARIANT, Array, DType, as_array, as_dtype, bits
from tensorflow_hs.graph.shapes import MAX_RANK, Dims, Shape, is_static, show


class Layout(NamedTuple):
    """How a `TensorProto` lists the elements of one dtype."""

    dtype: DType
    field: str
    listed: DType
    """What each item of that field is: half of a complex number, say, or the bits of a float16."""


def _layout(dtype: str, field: str, listed: str = "") -> Layout:
    return Layout(np.dtype(dtype), field, np.dtype(listed or dtype))


TYPE_NUMBERS = {name: number for number, name in ENUMS["DataType"].items()}
LAYOUTS = {
    TYPE_NUMBERS[name]: layout
    for name, layout in {
        "DT_BOOL": _layout("bool", "bool_val"),
        "DT_INT8": _layout("int8", "int_val"),
        "DT_INT16": _layout("int16", "int_val"),
        "DT_INT32": _layout("int32", "int_val"),
        "DT_INT64": _layout("int64", "int64_val"),
        "DT_UINT8": _layout("uint8", "int_val"),
        "DT_UINT16": _layout("uint16", "int_val"),
        "DT_UINT32": _layout("uint32", "uint32_val"),
        "DT_UINT64": _layout("uint64", "uint64_val"),
        "DT_HALF": _layout("float16", "half_val", "uint16"),
        "DT_FLOAT": _layout("float32", "float_val"),
        "DT_DOUBLE": _layout("float64", "double_val"),
        "DT_COMPLEX64": _layout("complex64", "scomplex_val", "float32"),
        "DT_COMPLEX128": _layout("complex128", "dcomplex_val", "float64"),
        "DT_STRING": _layout("object", "string_val"),
    }.items()
}
DTYPES = {number: layout.dtype for number, layout in LAYOUTS.items()} | {
    TYPE_NUMBERS["DT_RESOURCE"]: RESOURCE,
    TYPE_NUMBERS["DT_VARIANT"]: VARIANT,
}
_NUMBERS = {dtype: number for number, dtype in DTYPES.items()}


def dtype_number(dtype: DType) -> int:
    """TensorFlow's number for a dtype."""
    return _NUMBERS[as_dtype(dtype)]


def read_shape(proto: Message) -> Dims | None:
    if proto.unknown_rank:
        return None
    if len(proto.dim) > MAX_RANK:
        raise FormatError(f"a shape has rank {len(proto.dim)}, past numpy's limit of {MAX_RANK}.")
    sizes = [dim.size for dim in proto.dim]
    if any(size < -1 for size in sizes):
        raise FormatError(f"the shape {sizes} has a negative size.")
    return Dims(None if size == -1 else size for size in sizes)


def read_static_shape(proto: Message) -> tuple[int, ...]:
    """The shape of an array, which leaves nothing unknown."""
    shape = read_shape(proto)
    if not is_static(shape):
        raise FormatError(f"a tensor's shape must be known in full, but it is {show(shape)}.")
    if 0 in shape and math.prod(filter(None, shape)) >= 2**59:
        raise FormatError(f"the shape {show(shape)} is past numpy's limit, empty though it is.")
    return tuple(shape)


def write_shape(shape: Shape) -> Message:
    if shape is None:
        return new("TensorShapeProto", unknown_rank=True)
    return new("TensorShapeProto", dim=[{"size": -1 if size is None else size} for size in shape])


def from_content(content: bytes, dtype: DType, shape: tuple[int, ...]) -> Array:
    """Little-endian bytes as an array, which is a view of them where it can be."""
    if len(content) != (needed := math.prod(shape) * dtype.itemsize):
        raise FormatError(f"a tensor of {dtype}{show(shape)} needs {needed:,} bytes, but has {len(content):,}.")
    if dtype.kind == "b":  # numpy misbehaves on a bool that is neither 0 nor 1.
        return np.ndarray(shape, np.uint8, content).astype(dtype)
    return np.ndarray(shape, dtype.newbyteorder("<"), content).astype(dtype, copy=False)


def listed_values(proto: Message, layout: Layout) -> Array:
    """The elements that a `TensorProto` lists one by one, flat."""
    items = getattr(proto, layout.field)
    if layout.dtype == STRING:
        return np.fromiter(items, STRING, len(items))
    if layout.dtype.kind == "c" and len(items) % 2:
        raise FormatError("a complex tensor lists a real part with no imaginary part.")
    # The small integers are listed as int32, and wrap as they do in TensorFlow.
    wide = np.int32 if layout.field in ("int_val", "half_val") else layout.listed
    return np.fromiter(items, wide, len(items)).astype(layout.listed, copy=False).view(layout.dtype)


def read_tensor(proto: Message, allowance: Allowance) -> Array:
    """The array of a `TensorProto` whose dtype is in `LAYOUTS`. A short list repeats its last value."""
    layout, shape = LAYOUTS[proto.dtype], read_static_shape(proto.tensor_shape)
    dtype, size = layout.dtype, math.prod(shape)
    if content := proto.tensor_content:
        return _packed_strings(content, shape) if dtype == STRING else from_content(content, dtype, shape)
    values = listed_values(proto, layout)
    if len(values) > size:
        raise FormatError(f"a tensor of shape {show(shape)} lists {len(values)} values, which is too many.")
    if len(values) == size:
        return values.reshape(shape)
    last = values[-1:] if len(values) else np.full(1, b"" if dtype == STRING else 0, dtype)
    each = dtype.itemsize + (len(last[0]) if dtype == STRING else 0)
    allowance.spend((size - len(values)) * each, f"a constant of shape {show(shape)}")
    if len(values) <= 1:
        return np.broadcast_to(last.reshape(()), shape)
    return np.concatenate([values, np.broadcast_to(last, size - len(values))]).reshape(shape)


def _packed_strings(content: bytes, shape: tuple[int, ...]) -> Array:
    """All the lengths, then all the strings."""
    cursor = Cursor(content)
    lengths = [cursor.varint() for _ in range(math.prod(shape))]
    return np.fromiter(map(cursor.take, lengths), STRING, len(lengths)).reshape(shape)


def write_tensor(array: Array) -> Message:
    """The `TensorProto` of an array. One whose elements are all the same lists just one."""
    array = as_array(array)
    number = dtype_number(array.dtype)
    layout = LAYOUTS[number]
    proto = new("TensorProto", dtype=number, tensor_shape=write_shape(array.shape))
    if array.dtype == STRING:
        proto.string_val.extend(array.flat)
    elif array.size:
        content, first = bits(array.astype(array.dtype.newbyteorder("<"), copy=False)), array.flat[:1]
        # A NaN could lose its bits as a Python float.
        if content.startswith(memoryview(content)[array.itemsize :]) and first == first:
            getattr(proto, layout.field).extend(first.view(layout.listed).tolist())
        else:
            proto.tensor_content = content
    return proto
