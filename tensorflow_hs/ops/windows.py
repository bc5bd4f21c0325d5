"""Reading and writing a box of a fixed size, at a place that only a run tells. The meanings are those of JAX."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS
from tensorflow_hs.graph.types import same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import integers
from tensorflow_hs.ops.batching import Size, sizes_of
from tensorflow_hs.ops.casting import cast, is_kind, unchanged
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.composed import named, rank_of
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.indices import as_indices, as_int32
from tensorflow_hs.ops.joins import unstack
from tensorflow_hs.ops.piecewise import maximum, minimum


def dynamic_slice(x: TensorLike, starts: TensorLike, sizes: Sequence[Size], **options: Unpack[OpOptions]) -> Expr:
    """The box of these sizes whose first corner is at `starts`. Unlike `x[i : i + n]`, it has a known shape.

    Args:
        x: A tensor of known rank.
        starts: An integer for each axis, which may be a tensor. A negative one counts from the end. A box that would
            reach outside is moved back in.
        sizes: The size of the box on each axis.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.dynamic_slice([0, 1, 2, 3, 4], [4], [2]))).tolist()
        [3, 4]
    """
    x = to_tensor(x)
    counts = _for_each_axis("dynamic_slice", "size", sizes, x)
    for axis, (start, whole, count) in enumerate(_box("dynamic_slice", x, starts, counts)):
        if not _is_whole(count, whole):
            x = gather(x, _clamped(start, whole, count) + ranges.range(count), axis)
    return unchanged(x, options)


def dynamic_update_slice(x: TensorLike, update: TensorLike, starts: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """A copy of `x` with `update` in the place of the box that `dynamic_slice` would give, as for a cache in a loop.

    Args:
        x: A tensor of known rank.
        update: A tensor of the same rank and dtype, and no larger on any axis.
        starts: As for `dynamic_slice`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.dynamic_update_slice([0, 0, 0, 0], [7, 8], [1]))).tolist()
        [0, 7, 8, 0]
    """
    x, update = alike(x, update)
    if rank_of("dynamic_update_slice", update) != rank_of("dynamic_update_slice", x):
        raise ShapeError(f"dynamic_update_slice needs tensors of one rank, but got {x.type} and {update.type}.")
    with named("dynamic_update_slice"):
        same_dtype(x.type, update.type)
    inside, box = to_tensor(True), _box("dynamic_update_slice", x, starts, sizes_of(update))
    if 0 in (update.shape or ()):
        return unchanged(x, options)
    for axis, (start, whole, count) in enumerate(box):
        if _is_whole(count, whole):
            continue
        first = _clamped(start, whole, count)
        if isinstance(count, int) and count == 1:  # the update broadcasts as it is
            covered = equal(ranges.range(whole), first)
        else:
            steps = ranges.range(count)
            sources = unsorted_segment_sum(steps + 1, maximum(first, 0) + steps, whole)
            covered, update = sources > 0, gather(update, maximum(sources - 1, 0), axis)
        inside = inside & covered[(..., *[None] * (len(box) - axis - 1))]
    return where(inside, update, x, **options)


def _for_each_axis(function: str, what: str, given: Any, x: Tensor) -> list[Size]:
    rank, items = rank_of(function, x), given.tolist() if isinstance(given, np.ndarray) else given
    if isinstance(items, Tensor) and items.shape in ((rank,), (None,)):
        items = unstack(items, num=rank)
    if not isinstance(items, list | tuple) or len(items) != rank:
        raise ShapeError(f"{function} needs a {what} for each axis of {x.type}, but got {given!r}.")
    for item in map(integers, items):
        if item.shape not in ((), None) or not is_kind(item, INTEGERS):
            raise DTypeError(f"{function} needs one integer for each {what}, but got {item.type}.")
    return [item if isinstance(item, Tensor) else int(item) for item in items]


def _box(function: str, x: Tensor, starts: TensorLike, counts: Sequence[Size]) -> list[tuple[Size, Size, Size]]:
    """For each axis: where the box starts, the size of `x`, and the size of the box."""
    box = []
    for axis, (start, whole, count) in enumerate(
        zip(_for_each_axis(function, "start", starts, x), sizes_of(x), counts)
    ):
        if isinstance(count, int) and (count < 0 or (isinstance(whole, int) and count > whole)):
            raise ShapeError(f"{function} cannot fit a size of {count} on axis {axis} of {x.type}.")
        box.append((start, whole, count if isinstance(count, int) else as_int32(count)))
    return box


def _is_whole(count: Size, whole: Size) -> bool:
    return isinstance(count, int) and isinstance(whole, int) and count == whole


def _clamped(start: Size, whole: Size, count: Size) -> Tensor:
    """The start of a box that fits. It is negative if none does, so that indexing by it fails."""
    first = as_indices(start)
    first = where(first < 0, first + cast(whole, first.dtype), first)
    return as_int32(minimum(maximum(first, 0), cast(whole - count, first.dtype)))
