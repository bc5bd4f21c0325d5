"""What `x[index]` means: numpy's rules, as a `StridedSlice` and then a gather for an array among the items."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorflow_hs.build.apply import apply
from tensorflow_hs.build.constants import to_tensor
from tensorflow_hs.build.tensor import Expr, Tensor, operator
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, INT64, INTEGERS
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.indices import as_indices, cast
from tensorflow_hs.ops.shapes import size_along
from tensorflow_hs.ops.strides import StridedSlice

MAX_ITEMS = 31  # each takes a bit of an int32 mask
_FAR = 2**62  # past the end of any axis


@operator("StridedSlice")
def index_into(x: Tensor, index: object) -> Expr:
    items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    if len(items) > MAX_ITEMS:
        raise ShapeError(f"An index has at most {MAX_ITEMS} items, but this has {len(items)}.")
    arrays = [at for at, item in enumerate(items) if isinstance(item, Tensor) and item.shape != ()]
    if not arrays:
        return _sliced(x, items)
    if len(arrays) > 1:
        raise ShapeError("An index takes one array. Use `gather_nd` for several.")
    [at] = arrays
    basic = [*items[:at], slice(None), *items[at + 1 :]]
    whole = all(item == slice(None) for item in basic) and len(basic) <= len(x.shape or [None])
    part = x if whole else _sliced(x, basic)
    before, after = ([item for item in side if not _is_scalar(item)] for side in (items[:at], items[at + 1 :]))
    axis = -len(after) - 1 if ... in before else len(before)
    picked = gather(part, _from_the_front(items[at], part, axis), axis)
    # numpy counts the integers as arrays too, and puts the new axes first if anything stands between them.
    advanced = [place for place, item in enumerate(items) if place == at or _is_scalar(item)]
    if advanced[-1] - advanced[0] < len(advanced) or not before:
        return picked
    if part.shape is None or picked.shape is None:
        raise ShapeError("An index with an array apart from an integer needs tensors of known rank. Use `gather`.")
    first, count = axis % len(part.shape), len(items[at].shape)
    return transpose(picked, [*range(first, first + count), *range(first), *range(first + count, len(picked.shape))])


def _is_scalar(item: object) -> bool:
    return isinstance(item, int | Tensor)


def _item(item: Any) -> Any:
    """One item of an index, with each integer as an `int` or a tensor."""
    if item is None or item is ...:
        return item
    if not isinstance(item, slice):
        return _integers(item)
    bounds = [None if bound is None else _integers(bound) for bound in (item.start, item.stop, item.step)]
    for bound in bounds:
        if isinstance(bound, Tensor) and bound.shape not in (None, ()):
            raise ShapeError(f"A bound of a slice is one integer, but got {bound.type}.")
    return slice(*bounds)


def _integers(item: Any) -> int | Tensor:
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return max(-_FAR, min(int(item), _FAR))
    found = to_tensor(item, INT32 if isinstance(item, list | tuple | range) and not item else None)
    if found.dtype is not None and found.dtype.kind not in INTEGERS:
        remedy = "Use `where` to choose by a mask." if found.dtype.kind == "b" else "Use `cast`."
        raise DTypeError(f"An index holds integers, slices, None and `...`, but got {found.type}. {remedy}")
    return as_indices(found)


def _from_the_front(indices: Tensor, x: Tensor, axis: int) -> Tensor:
    """The indices with the size added to each negative one. One that was out of bounds stays so."""
    known = indices.type.value
    if known is not None and not (known < 0).any():
        return indices
    size = size_along(x, axis)
    size = size if isinstance(size, int) or indices.dtype != INT64 else cast(size, INT64)
    return indices + size * cast((indices < 0) & (indices >= -size), indices.dtype)


def _sliced(x: Tensor, items: Sequence[Any]) -> Expr:
    """Basic indexing."""

    def mask(bits: Sequence[bool]) -> int:
        return sum(bit << at for at, bit in enumerate(bits))

    op = StridedSlice(
        begin_mask=mask([isinstance(item, slice) and item.start is None for item in items]),
        end_mask=mask([isinstance(item, slice) and item.stop is None for item in items]),
        ellipsis_mask=mask([item is ... for item in items]),
        new_axis_mask=mask([item is None for item in items]),
        shrink_axis_mask=mask([_is_scalar(item) for item in items]),
    )
    rows = [_bounds(item) for item in items]
    wide = any(n.dtype == INT64 if isinstance(n, Tensor) else abs(n) >= 2**31 for row in rows for n in row)
    dtype = INT64 if wide else INT32
    rows = [[cast(n, dtype) if isinstance(n, Tensor) and n.dtype != dtype else n for n in row] for row in rows]
    return apply(op, x, *[to_tensor([row[column] for row in rows], dtype) for column in range(3)])


def _bounds(item: Any) -> list[Any]:
    """The beginning, end and stride of one item."""
    if isinstance(item, slice):
        given = (item.start, item.stop, item.step)
        return [default if bound is None else bound for bound, default in zip(given, (0, 0, 1))]
    return [item, item + 1, 1] if _is_scalar(item) else [0, 0, 1]
