"""numpy's basic indexing as an op, `StridedSlice`, and its adjoint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any, ClassVar

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INT64, NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, merge, show
from tensorflow_hs.graph.types import TensorType, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    moved,
    prepended,
    sizes_of,
)
from tensorflow_hs.ops.casting import is_kind
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.ops.gathers import UnsortedSegmentSum, count_of, from_the_front, gather, places_in
from tensorflow_hs.ops.reductions.sums import broadcast_to
from tensorflow_hs.ops.shapes import reshape, sizes_in
from tensorflow_hs.ops.slices import sizes_like

_UNKNOWN: Any = object()
"""A bound that only a run can tell, where None is one that was left out."""


@dataclass(frozen=True)
class Strided(Op, abstract=True):
    """An index is three vectors: begin, end and strides. Bit `i` of each mask says what kind of item `i` is."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0

    def index(self, *vectors: Sequence[int | None]) -> list[Any]:
        """The index as numpy spells it, with one ellipsis."""
        items: list[Any] = []
        for at, bounds in enumerate(zip(*vectors)):
            start, stop, step = (_UNKNOWN if bound is None else bound for bound in bounds)
            if self.ellipsis_mask >> at & 1:
                items.append(...)
            elif self.new_axis_mask >> at & 1:
                items.append(None)
            elif step == 0:
                raise ShapeError("cannot take a step of 0.")
            elif self.shrink_axis_mask >> at & 1:
                items.append(start)
            else:
                open_start, open_stop = self.begin_mask >> at & 1, self.end_mask >> at & 1
                items.append(slice(None if open_start else start, None if open_stop else stop, step))
        return items if ... in items else [*items, ...]

    def sliced(self, shape: Shape, *vectors: TensorType) -> Shape:
        """The shape that the index gives."""
        same_dtype(*vectors)
        if len({require_rank(x, 1, "bounds")[0] for x in vectors} - {None}) > 1:
            raise ShapeError(f"needs as many ends and strides as beginnings, but got {', '.join(map(str, vectors))}.")
        bounds = [ints for x in vectors if (ints := x.ints) is not None]
        items = self.index(*bounds) if len(bounds) == len(vectors) else None
        if self.ellipsis_mask & (self.ellipsis_mask - 1):
            raise ShapeError("takes at most one ellipsis.")
        if items is None or shape is None:
            return None
        used, at = len(items) - items.count(None) - 1, items.index(...)
        if used > len(shape):
            raise ShapeError(f"got {used} indices for the shape {show(shape)}, which has {len(shape)} axes.")
        items[at : at + 1] = [slice(None)] * (len(shape) - used)
        sizes: list[int | None] = []
        axes = iter(enumerate(shape))
        for item in items:
            axis, size = (0, 1) if item is None else next(axes)
            if item is None or isinstance(item, slice):
                sizes.append(1 if item is None else _length(item, size))
            elif item is not _UNKNOWN and size is not None and not -size <= item < size:
                raise ShapeError(f"got the index {item}, which is out of bounds for axis {axis} of {show(shape)}.")
        return tuple(sizes)

    def after_whole_axis(self, *vectors: Tensor) -> tuple[tuple[int, ...], list[Tensor]]:
        """The masks and the vectors of this index with a `:` in front."""
        begin, end, *others = (mask << 1 for mask in astuple(self))
        return (begin | 1, end | 1, *others), [prepended(n, x) for n, x in zip((0, 0, 1), vectors)]


def _length(item: slice, size: int | None) -> int | None:
    return None if size is None or _UNKNOWN in (item.start, item.stop, item.step) else len(range(size)[item])


class StridedSlice(Strided):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Index": 1}

    def infer(self, x: TensorType, begin: TensorType, end: TensorType, strides: TensorType) -> TensorType:
        return TensorType(x.dtype, self.sliced(x.shape, begin, end, strides))

    def kernel(self, x: Array, begin: Array, end: Array, strides: Array) -> Array:
        part: Array = x[tuple(self.index(begin.tolist(), end.tolist(), strides.tolist()))]
        return part

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, *bounds: Tensor) -> Gradients:
        return [apply(StridedSliceGrad(*astuple(self)), sizes_like(x, bounds[0]), *bounds, dy), None, None, None]

    def batch(self, mapped: Mapped, x: Tensor, *bounds: Tensor) -> Tensor | None:
        if any(mapped[1:]):
            return None if mapped[3] else self._picked(mapped, x, *bounds)
        masks, vectors = self.after_whole_axis(*bounds)
        return apply(StridedSlice(*masks), x, *vectors)

    def _picked(self, mapped: Mapped, x: Tensor, begin: Tensor, end: Tensor, strides: Tensor) -> Tensor | None:
        """An index such as `x[:, i]`, in which each example has integers of its own, is a gather for each of those."""
        steps = strides.type.ints
        if steps is None or set(steps) != {1} or not mapped[1]:
            return None
        items = self.index([None] * len(steps), [None] * len(steps), steps)
        if _UNKNOWN not in items or any(isinstance(item, slice) and item != slice(None, None, 1) for item in items):
            return None
        x = x[(*[slice(None)] * mapped[0], *[slice(None) if item is _UNKNOWN else item for item in items])]
        has_examples, hidden = mapped[0], example_rank(x, mapped[0]) - len(items)
        for at in reversed([at for at, item in enumerate(items) if item is _UNKNOWN]):
            axis = at + hidden * (at > items.index(...)) + has_examples
            indices = from_the_front(begin[:, at], x, axis)
            x = gather(x, indices, axis, batch_dims=1) if has_examples else moved(gather(x, indices, axis), axis, 0)
            has_examples = True
        return x


class StridedSliceGrad(Strided):
    """Zeros of a shape, with its last input at the index."""

    type_attrs: ClassVar[Mapping[str, int]] = {"Index": 0, "T": 4}
    moves_data = True

    def infer(self, shape: TensorType, *inputs: TensorType) -> TensorType:
        *bounds, part = inputs
        sizes = sizes_in(shape)
        merge(self.sliced(sizes, *bounds), part.shape)
        return TensorType(part.dtype, sizes)

    def kernel(self, shape: Array, begin: Array, end: Array, strides: Array, part: Array) -> Array:
        whole = blank(shape.tolist(), part.dtype)
        whole[tuple(self.index(begin.tolist(), end.tolist(), strides.tolist()))] = part
        return whole

    def gradient(self, dy: Tensor, y: Tensor, shape: Tensor, *inputs: Tensor) -> Gradients:
        return [None, None, None, None, apply(StridedSlice(*astuple(self)), dy, *inputs[:3])]

    def batch(self, mapped: Mapped, shape: Tensor, *inputs: Tensor) -> Tensor | None:
        *bounds, part = inputs
        if mapped[0]:
            return None
        if not any(mapped[1:4]):
            masks, vectors = self.after_whole_axis(*bounds)
            return apply(StridedSliceGrad(*masks), prepended(sizes_of(part)[0], shape), *vectors, part)
        whole = broadcast_to(0, shape)
        if whole.shape is None or not is_kind(part, NUMBERS):
            return None
        places = StridedSlice(*astuple(self)).batch([False, *mapped[1:4]], places_in(whole, INT64), *bounds)
        if places is None:
            return None
        sums = UnsortedSegmentSum().batch([mapped[4], True, False], part, places, count_of(whole, INT64))
        return None if sums is None else reshape(sums, prepended(sizes_of(places)[0], shape))
