"""What `x[index]` means: numpy's rules, as a `StridedSlice` and then a gather for the arrays among the items."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, operator
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, INT32, INT64, INTEGERS
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.fills import zeros_like
from tensorflow_hs.ops.gathers import from_the_front, gather
from tensorflow_hs.ops.indices import as_indices, of_one_dtype
from tensorflow_hs.ops.joins import stack
from tensorflow_hs.ops.partitions import dynamic_partition
from tensorflow_hs.ops.scatters import gather_nd
from tensorflow_hs.ops.strides import StridedSlice

MAX_ITEMS = 31  # each takes a bit of an int32 mask
_FAR = 2**62  # past the end of any axis


@operator("StridedSlice")
def index_into(x: Tensor, index: object) -> Expr:
    items = [_item(item) for item in (index if isinstance(index, tuple) else (index,))]
    if len(items) > MAX_ITEMS:
        raise ShapeError(f"An index has at most {MAX_ITEMS} items, but this has {len(items)}.")
    if any(isinstance(item, Tensor) and item.dtype == BOOL for item in items):
        if len(items) > 1:
            raise DTypeError("A mask must be the whole index, as in `x[mask]`. Use `argwhere` to make indices of it.")
        return dynamic_partition(x, cast(items[0], INT32), 2)[1]
    places = [at for at, item in enumerate(items) if isinstance(item, Tensor) and item.shape != ()]
    return _picked(x, items, places) if places else _sliced(x, items)


def _picked(x: Tensor, items: list[Any], places: list[int]) -> Expr:
    """Advanced indexing, with arrays at these places among the items."""
    basic = [slice(None) if at in places else item for at, item in enumerate(items)]
    whole = all(item == slice(None) for item in basic) and len(basic) <= len(x.shape or [None])
    part = x if whole else _sliced(x, basic)
    axes = [_axis_at(basic, at) for at in places]
    arrays = [from_the_front(items[at], part, axis) for at, axis in zip(places, axes)]
    # As numpy has it, integers count as arrays here, and the new axes come first if anything stands between them.
    advanced = [at for at, item in enumerate(items) if _is_scalar(item)]
    in_place = advanced[-1] - advanced[0] < len(advanced)
    if len(arrays) == 1 and (in_place or axes == [0]):
        return gather(part, arrays[0], axes[0])
    if part.shape is None:
        raise ShapeError(f"This index needs a tensor of known rank, but got {x.type}. Use `gather` or `gather_nd`.")
    axes = [axis % len(part.shape) for axis in axes]
    others = [axis for axis in range(len(part.shape)) if axis not in axes]
    arrays = of_one_dtype(*arrays)
    zeros = functools.reduce(lambda a, b: a * b, arrays, zeros_like(arrays[0]))  # of the shape that all broadcast to
    picked = gather_nd(transpose(part, axes + others), stack([array + zeros for array in arrays], -1))
    if not in_place or not axes[0]:
        return picked
    if picked.shape is None:
        raise ShapeError("This index needs arrays of known rank. Use `gather` or `gather_nd`.")
    new, rank = len(picked.shape) - len(others), len(picked.shape)
    return transpose(picked, [*range(new, new + axes[0]), *range(new), *range(new + axes[0], rank)])


def _axis_at(items: list[Any], at: int) -> int:
    """The axis of a basic index's result that an item makes. After an ellipsis it is counted from the end."""
    before, after = ([item for item in side if not _is_scalar(item)] for side in (items[:at], items[at + 1 :]))
    return -len(after) - 1 if ... in before else len(before)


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
        if isinstance(bound, Tensor) and (bound.shape not in (None, ()) or bound.dtype == BOOL):
            raise ShapeError(f"A bound of a slice is one integer, but got {bound.type}.")
    return slice(*bounds)


def _integers(item: Any) -> int | Tensor:
    if isinstance(item, int | np.integer) and not isinstance(item, bool):
        return max(-_FAR, min(int(item), _FAR))
    found = to_tensor(item, INT32 if isinstance(item, list | tuple | range) and not item else None)
    if found.dtype is not None and found.dtype.kind not in "b" + INTEGERS:
        raise DTypeError(f"An index holds integers, slices, None and `...`, but got {found.type}. Use `cast`.")
    return as_indices(found)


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
