"""What some ops mean, in the part of numpy that can be traced.

Their kernels look at indices, fill an array in place, or make one from sizes alone. A rule stands for the kernel, and
for what the shape rule would check of values that only a run has. One that raises leaves its op to the kernel.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorflow_hs.compiler.sizes import UntraceableError, upper, varies
from tensorflow_hs.compiler.tracing.symbolic import Symbol, span
from tensorflow_hs.graph.op import Op
from tensorflow_hs.ops.division import FloorDiv, FloorMod
from tensorflow_hs.ops.fills import Fill, OnesLike, ZerosLike
from tensorflow_hs.ops.gathers import GatherV2, UnsortedSegmentSum
from tensorflow_hs.ops.joins import SplitV
from tensorflow_hs.ops.losses import SparseSoftmaxCrossEntropyWithLogits
from tensorflow_hs.ops.ranges import Range
from tensorflow_hs.ops.reductions.statistics import ArgMax, ArgMin, Mean
from tensorflow_hs.ops.reductions.sums import Sum, accumulator
from tensorflow_hs.ops.scatters import Coordinates, GatherNd, ScatterNd, TensorScatterAdd, TensorScatterUpdate
from tensorflow_hs.ops.shapes import Shape, Size
from tensorflow_hs.ops.slices import Pad, PadV2, Slice
from tensorflow_hs.ops.softmax import LogSoftmax
from tensorflow_hs.ops.strides import Strided, StridedSlice, StridedSliceGrad

Rule = TypeVar("Rule", bound=Callable[..., Any])
RULES: dict[type[Op], Callable[..., Any]] = {}
"""Each takes the op and a `Symbol` for each input."""
LONGEST_RANGE = 1 << 22


class Provided(NamedTuple):
    """A result that is right where the condition holds. Anywhere else the op fails."""

    condition: Any
    result: Any


def rule(*ops: type[Op]) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops, function))
        return function

    return register


def _need(condition: object) -> None:
    if not condition:
        raise UntraceableError


def _count_to(size: int, like: Any, dtype: Any = np.int64) -> Any:
    _need(upper(size) <= LONGEST_RANGE)
    return like.constant(np.arange(upper(size), dtype=dtype))[:size]


def _in_bounds(indices: Any, size: int) -> Any:
    wide = indices.astype(np.int64)
    return ((wide >= 0) & (wide < size)).all()


# Sizes


@rule(Shape, Size)
def _sizes(op: Shape, x: Any) -> Any:
    return x.sizes(x.size if isinstance(op, Size) else x.shape, op.out_type)


@rule(Fill)
def _fill(_: Fill, shape: Any, value: Any) -> Any:
    return np.broadcast_to(value, shape.tolist())


@rule(ZerosLike, OnesLike)
def _fill_like(op: ZerosLike, x: Any) -> Any:
    return np.full_like(x, isinstance(op, OnesLike))


@rule(Range)
def _range(_: Range, start: Any, limit: Any, delta: Any) -> Any:
    _need(start.dtype.kind == "i" and delta.item() > 0 and limit.item() >= start.item())
    count = (limit.item() - start.item() + delta.item() - 1) // delta.item()
    _need(varies(count, start.item()))
    return start + _count_to(count, start, start.dtype) * delta


# Arithmetic


@rule(FloorDiv, FloorMod)
def _divided(op: FloorDiv | FloorMod, a: Any, b: Any) -> Any:
    _need(a.dtype.kind in "iu" and a.size)
    return Provided((b != 0).all(), a // b if isinstance(op, FloorDiv) else a % b)


# Reductions


@rule(Sum, Mean)
def _sum(op: Sum | Mean, x: Any, axes: Any) -> Any:
    """Machine code keeps a long sum accurate by itself, and no number of terms needs code of its own."""
    gone = op.axes(x, axes)
    count = prod(x.shape[axis] for axis in gone)
    _need(x.dtype.char in "fd" and (x.builder.native or varies(count)) and x.size)
    total = x.sum(gone, x.dtype if x.builder.native else accumulator(x.dtype, upper(count)), keepdims=op.keep_dims)
    return total / count if isinstance(op, Mean) else total


@rule(ArgMax, ArgMin)
def _place_of_extreme(op: ArgMax, x: Any, axis: Any) -> Any:
    _need(x.builder.native and x.size and x.dtype.kind != "b")
    x = np.moveaxis(x, axis.item(), -1)
    extreme = x.min(-1, keepdims=True) if isinstance(op, ArgMin) else x.max(-1, keepdims=True)
    places = _count_to(x.shape[-1], x, np.int32)
    return np.where((x == extreme) | (x != x), places, np.int32(LONGEST_RANGE)).min(-1)


@rule(SparseSoftmaxCrossEntropyWithLogits)
def _cross_entropy(_: Op, logits: Any, labels: Any) -> Any:
    _need(logits.builder.native and logits.size and logits.dtype.char in "fd")
    rows, classes = logits.shape
    logs = LogSoftmax().kernel(logits)
    is_label = labels[:, None].astype(np.int32) == _count_to(classes, logits, np.int32)
    losses = 0 - logs.ravel().rows(_count_to(rows, logits) * classes + labels)
    return Provided(_in_bounds(labels, classes), [losses, np.exp(logs) - is_label])


# Indices


@rule(GatherV2)
def _gather(op: GatherV2, x: Any, indices: Any, axis: Any) -> Any:
    at, batch = axis.item() % x.ndim, op.batch_dims + indices.ndim * (op.batch_dims < 0)
    _need(x.size and indices.size)
    places = indices
    if batch:  # the batch and the axis become one axis
        shared = x.shape[:batch]
        starts = (_count_to(prod(shared), x) * x.shape[at]).reshape(shared + (1,) * (indices.ndim - batch))
        places = starts + indices.astype(np.int64)
    table = np.moveaxis(x, at, batch)
    picked = table.reshape(-1, *table.shape[batch + 1 :]).rows(places)
    between = range(indices.ndim, indices.ndim + at - batch)
    return Provided(_in_bounds(indices, x.shape[at]), np.moveaxis(picked, between, range(batch, at)))


@rule(UnsortedSegmentSum)
def _segment_sum(_: Op, x: Any, ids: Any, count: Any) -> Any:
    zeros = x.zeros((count.item(), *x.shape[ids.ndim :]))
    return Provided((ids.astype(np.int64) < count.item()).all(), zeros.with_added(ids, x))


def _as_rows(op: Coordinates, x: Any, indices: Any) -> tuple[Any, Any, Any]:
    """Whether all the coordinates are in bounds; `x` with the axes that they index as one; and each one's row of it."""
    depth = indices.shape[-1]
    _need(op.bad_indices_policy != "IGNORE" and x.size and indices.size)
    fits, places = np.True_, 0
    for axis, size in enumerate(x.shape[:depth]):
        coordinates = indices[..., axis].astype(np.int64)
        fits, places = _in_bounds(coordinates, size) & fits, coordinates + places * size
    return fits, x.reshape(-1, *x.shape[depth:]), places


@rule(GatherNd)
def _gather_nd(op: GatherNd, x: Any, indices: Any) -> Any:
    fits, table, places = _as_rows(op, x, indices)
    return Provided(fits, table.rows(places))


@rule(TensorScatterAdd)
def _scatter_add(op: Coordinates, x: Any, indices: Any, updates: Any) -> Any:
    fits, table, places = _as_rows(op, x, indices)
    return Provided(fits, table.with_added(places, updates).reshape(x.shape))


@rule(ScatterNd)
def _scatter(op: ScatterNd, indices: Any, updates: Any, shape: Any) -> Any:
    return _scatter_add(op, updates.zeros(shape.tolist()), indices, updates)


@rule(TensorScatterUpdate)
def _replace_one(op: TensorScatterUpdate, x: Any, indices: Any, updates: Any) -> Any:
    """As a loop does, to fill an array step by step."""
    fits, table, places = _as_rows(op, x, indices)
    _need(places.size == 1)
    is_place = _count_to(table.shape[0], x).reshape(-1, *[1] * (table.ndim - 1)) == places.reshape(())
    return Provided(fits, np.where(is_place, updates.reshape(table.shape[1:]), table).reshape(x.shape))


@rule(Slice)
def _box(_: Slice, x: Any, begin: Any, size: Any) -> Any:
    fits = np.True_
    for axis, (whole, start, count) in enumerate(zip(x.shape, begin.partly(), size.tolist())):
        if isinstance(start, Symbol):
            _need(0 < count <= whole)
            fits = _in_bounds(start, whole - count + 1) & fits
            x = np.moveaxis(np.moveaxis(x, axis, 0).rows(_count_to(count, x) + start), 0, axis)
        else:
            x = x[(slice(None),) * axis + (slice(start, None if count == -1 else start + count),)]
    return Provided(fits, x)


@rule(SplitV)
def _split(_: SplitV, x: Any, sizes: Any, axis: Any) -> Any:
    _need(-1 not in sizes.tolist())
    return np.split(x, list(accumulate(sizes.tolist()[:-1])), axis.item())


@rule(Pad, PadV2)
def _pad(_: Op, x: Any, paddings: Any, value: Any = 0) -> Any:
    return np.pad(x, paddings.tolist(), constant_values=value)


@dataclass(eq=False)
class _AtRunTime:
    """An item of an index that only a run has. Unlike a symbol, it can be compared with an ellipsis."""

    symbol: Any


def _index(op: Strided, rank: int, begin: Any, end: Any, strides: Any) -> list[Any]:
    """numpy's index, with no ellipsis."""
    bounds: Any = [[_AtRunTime(at) if isinstance(at, Symbol) else at for at in x.partly()] for x in (begin, end)]
    items = op.index(*bounds, strides.tolist())
    at = next(at for at, item in enumerate(items) if item is ...)
    items[at : at + 1] = [slice(None)] * (rank - sum(item is not None for item in items) + 1)
    return items


def _picked_at_run_time(items: Sequence[Any], shape: Sequence[int]) -> tuple[list[int], Any, Any, tuple[Any, ...]]:
    """The axes that are picked at run time, whether all are in bounds, their flat index, and the rest of the index."""
    axes: list[int] = []
    fits, place = True, 0
    for axis, item in enumerate(item for item in items if item is not None):
        if isinstance(item, _AtRunTime):
            wide, size = item.symbol.astype(np.int64), shape[axis]
            from_the_front = np.where(wide < 0, wide + size, wide)
            axes, fits, place = [*axes, axis], _in_bounds(from_the_front, size) & fits, from_the_front + place * size
    return axes, fits, place, tuple(item for item in items if not isinstance(item, _AtRunTime))


@rule(StridedSlice)
def _indexed(op: StridedSlice, x: Any, *bounds: Any) -> Any:
    axes, fits, place, rest = _picked_at_run_time(_index(op, x.ndim, *bounds), x.shape)
    if not axes:
        return x[rest]
    _need(x.size)
    table = np.moveaxis(x, axes, range(len(axes)))
    return Provided(fits, table.reshape(-1, *table.shape[len(axes) :]).rows(place)[rest])


@rule(StridedSliceGrad)
def _set_into_zeros(op: StridedSliceGrad, shape: Any, begin: Any, end: Any, strides: Any, part: Any) -> Any:
    sizes = shape.tolist()
    axes, fits, place, rest = _picked_at_run_time(_index(op, len(sizes), begin, end, strides), sizes)
    others = [size for axis, size in enumerate(sizes) if axis not in axes]
    _need(part.size and part.zeros(others)[rest].shape == part.shape)
    items = [item for item in rest if item is not None]
    spans = [span(at if isinstance(at, slice) else slice(at, at + 1 or None), n) for at, n in zip(items, others)]
    _need(all(abs(operator.index(step)) == 1 for _, _, step in spans))
    part = part.reshape([count for _, count, _ in spans])[tuple(slice(None, None, step) for _, _, step in spans)]
    firsts = [start if step > 0 else start - count + 1 for start, count, step in spans]
    row = np.pad(part, [(first, n - first - count) for first, n, count in zip(firsts, others, part.shape)])
    if not axes:
        return row
    picked = [sizes[axis] for axis in axes]
    table = part.zeros((prod(picked), *others)).with_added(place, row)
    return Provided(fits, np.moveaxis(table.reshape(*picked, *others), range(len(axes)), axes))
