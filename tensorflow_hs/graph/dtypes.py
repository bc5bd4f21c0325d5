"""Dtypes are numpy's. This is how Python data gets one, and what it may be converted to."""

from __future__ import annotations

from typing import Any, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.monad.action import describe

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]
DTypeLike: TypeAlias = "npt.DTypeLike | None"

BOOL: DType = np.dtype(bool)
INT32: DType = np.dtype(np.int32)
INT64: DType = np.dtype(np.int64)
FLOAT32: DType = np.dtype(np.float32)
STRING: DType = np.dtype(object)
"""Byte strings are object arrays of `bytes`: numpy's own string dtypes drop trailing zeros."""
RESOURCE: DType = np.dtype([("resource", np.uint8)])
"""The dtype of a handle to a variable or a queue."""
VARIANT: DType = np.dtype([("variant", object)])
"""The dtype of a scalar that holds a Python value, as a list of tensors in an imported graph does."""

# Sets of dtypes, by numpy's letter for each kind.
FLOATS = "f"
INEXACT = "fc"
INTEGERS = "iu"
REALS = "iuf"
NUMBERS = "iufc"
DATA = "biufcO"

_KIND_NAMES = {"b": "bool", "i": "signed integer", "u": "unsigned integer", "f": "float", "c": "complex", "O": "string"}
_WIDTH = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_ALONE: dict[str, DType] = {"b": BOOL, "i": INT32, "u": INT32, "f": FLOAT32, "c": np.dtype(np.complex64), "O": STRING}
_WIDE: dict[str, DType] = {dtype.kind: dtype for dtype in map(np.dtype, ("i8", "u8", "f8", "c16"))}
_SUPPORTED = {np.dtype(code): np.dtype(np.dtype(code).str) for code in "?bhiqBHIQefdFDO"} | {
    x: x for x in (RESOURCE, VARIANT)
}


def as_dtype(like: DTypeLike) -> DType:
    """The dtype that `like` names, in this machine's byte order."""
    if like is None:
        raise DTypeError("The dtype is not known here. Use `cast` to say what it is.")
    try:
        dtype = np.dtype(like)
        return STRING if dtype.kind in "SUT" else _SUPPORTED[dtype if dtype.isnative else dtype.newbyteorder("=")]
    except (TypeError, ValueError, KeyError):
        raise DTypeError(
            f"{like!r} is not a dtype of tensors: use a bool, integer, float or complex dtype, or bytes."
        ) from None


def dtype_name(dtype: DType | None) -> str:
    return "?" if dtype is None else dtype.names[0] if dtype.names else "string" if dtype == STRING else dtype.name


def kind_names(kinds: str) -> str:
    return " or ".join(_KIND_NAMES[kind] for kind in kinds).replace("signed integer or unsigned ", "")


def has_dtype(data: object) -> bool:
    """Whether `data` is numpy's, or lists of such, and so brings a dtype of its own."""
    while isinstance(data, list | tuple) and data and (type(data[0]) is type(data[-1])):
        data = data[0]
    return isinstance(data, np.ndarray | np.generic)


def widest(dtypes: list[DType]) -> DType:
    """The dtype that several Python values share when none of them meets a tensor."""
    return max(dtypes, key=lambda dtype: _WIDTH.get(dtype.kind, 0))


def keeps_kind(source: DType, target: DType) -> bool:
    """Whether a number of one dtype may become the other: a bool an integer, that a float, and that complex."""
    return source.kind in _WIDTH and target.kind in _WIDTH and _WIDTH[source.kind] <= _WIDTH[target.kind]


def in_64_bits(dtype: DType) -> DType:
    """The dtype of the same kind whose numbers have 64 bits."""
    return _WIDE.get(dtype.kind, dtype)


def is_wide(dtype: DType) -> bool:
    return dtype.kind in _WIDE and dtype == in_64_bits(dtype)


def as_array(data: object, dtype: DType | None = None) -> Array:
    """`data` as an array, not always a copy. A conversion may round, but never loses a kind or wraps an integer."""
    array = _read(data)
    if dtype is None:
        python = isinstance(data, bool | int | float | complex | list | tuple | range) and not has_dtype(data)
        dtype = _ALONE[array.dtype.kind] if python else as_dtype(array.dtype)
    if array.dtype == dtype:
        return array
    if array.size and not keeps_kind(array.dtype, dtype):
        kind = _KIND_NAMES.get(array.dtype.kind, array.dtype.name).replace("signed ", "").removeprefix("un")
        raise DTypeError(
            f"{kind.capitalize()} data cannot become {dtype_name(dtype)} without loss. "
            "Convert the data, or `cast` the tensor."
        )
    converted = _cast(array, dtype)
    if dtype.kind in INTEGERS and array.size and np.count_nonzero(wrapped := converted != array):
        raise DTypeError(f"{array[wrapped].flat[0]} does not fit in {dtype}. Use a wider dtype.")
    return converted


@np.errstate(all="ignore")
def _cast(array: Array, dtype: DType) -> Array:
    return array.astype(dtype)


def _read(data: object) -> Array:
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        raise DTypeError("A tensor has no mask. Use `array.filled(value)` to say what the masked elements are.")
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise ShapeError("The data is ragged: its lists are not all of one length.") from error
    if array.dtype.kind not in "SUTO":
        return array
    strings = np.array(data, dtype=object)
    items = strings.reshape(-1)
    for at, item in enumerate(items):
        if isinstance(item, int) and array.dtype.kind == "O" and not -(2**63) <= item < 2**64:
            raise DTypeError(f"An integer of {item.bit_length()} bits fits in no dtype. Write it as a float.")
        if not isinstance(item, str | bytes):
            raise BuildError(f"A tensor holds numbers or strings, all of one kind, but the data has {describe(item)}.")
        try:
            items[at] = item.encode() if isinstance(item, str) else bytes(item)
        except UnicodeEncodeError as error:
            raise DTypeError(
                f"A str is stored as UTF-8, which has no lone surrogate such as {item[error.start]!r}. "
                "Pass bytes: for a file's name, `os.fsencode(name)`."
            ) from None
    return items.reshape(strings.shape)


def frozen(array: Array) -> Array:
    """The array as a value that no one can change: a view of `bytes`, copied unless it is one already."""
    if array.dtype.hasobject:
        array = array.copy()
        array.flags.writeable = False
        return array
    return np.ndarray(array.shape, array.dtype, bits(array))


def is_frozen(array: Array) -> bool:
    """Whether the array is all of some `bytes`, in their order."""
    base: object = array.base
    return type(base) is bytes and len(base) == array.nbytes and array.flags.c_contiguous


def bits(array: Array) -> bytes:
    return cast(bytes, array.base) if is_frozen(array) else array.tobytes()
