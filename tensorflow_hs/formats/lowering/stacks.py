"""What a loop keeps of each step: a tensor list that TensorFlow's loop carries, and that is stacked at the end."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor, TensorLike, Value
from tensorflow_hs.formats.lowering.blocks import Block, dtypes_of
from tensorflow_hs.formats.lowering.forms import Branch, loop, two_ways
from tensorflow_hs.formats.lowering.widths import shape_of_rows
from tensorflow_hs.formats.ops import lists
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.graph.shapes import Shape, is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.fills import zeros_like
from tensorflow_hs.ops.joins import stack
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.shapes import shape
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.ops.sources import constant
from tensorflow_hs.transforms.control.loop import Loop
from tensorflow_hs.transforms.control.residuals import recorded

_CANNOT_TELL = "takes no step, and TensorFlow cannot tell what shape a row of its ys would have. Declare more sizes."


def sizes_of(shape: Shape) -> Tensor:
    """The shape of a list's elements, as TensorFlow's ops take it."""
    return constant(lists.ANY_SHAPE if shape is None else [-1 if size is None else size for size in shape], INT32)


def new_list(row: TensorType, length: Tensor | None) -> Tensor:
    """One with room for so many rows, or else one that grows."""
    if length is None:
        return apply(lists.EmptyTensorList(row.dtype), sizes_of(row.shape), -1)
    return apply(lists.TensorListReserve(row.dtype), sizes_of(row.shape), length)


@dataclass(frozen=True)
class Stack:
    """One of the ys of a loop. One that is ragged also carries the largest shape so far."""

    op: Loop
    place: int
    inputs: Sequence[Value]
    row: TensorType
    length: Value | None
    """The number of steps, if that is known before the first."""

    @property
    def is_residual(self) -> bool:
        body = self.op.body
        names = [*recorded(body), *(x.name for x in body.parameters[: self.op.carries])]
        return body.results[self.place] in names or self.place in dict(self.op.ragged).values()

    @property
    def is_ragged(self) -> bool:
        return self.place in dict(self.op.ragged)

    def starts(self) -> list[TensorLike]:
        rows, largest = (
            new_list(self.row, self.length),
            constant(0, shape=[1 if self.row.rank is None else self.row.rank]),
        )
        return [rows, largest] if self.is_ragged else [rows]

    def shapes(self) -> list[Shape]:
        return [(), (self.row.rank,)] if self.is_ragged else [()]

    def grown(self, carries: Iterator[Value], index: Value, y: Value) -> list[TensorLike]:
        """Its carries after a step that gives `y`."""
        dtypes_of([y])
        if self.length is None:
            rows = apply(lists.TensorListPushBack(), next(carries), y)
        else:
            rows = apply(lists.TensorListSetItem(), next(carries), index, y)
        return [rows, maximum(next(carries), shape(y))] if self.is_ragged else [rows]

    def stacked(self, block: Block, carries: Iterator[Value], count: Value) -> Tensor:
        rows = self._padded(block, next(carries), next(carries), count) if self.is_ragged else next(carries)
        wanted, op = block.owner.types[self.place].shape, lists.TensorListStack(self.row.dtype)
        if is_static(self.row.shape) or (wanted and wanted[0]):
            return block.shaped(apply(op, rows, sizes_of(self.row.shape)), wanted)
        # An empty list has no row to look at, so it must be told their whole shape.
        sizes = shape_of_rows(self.op, self.place, self.inputs, self.row.rank)
        if sizes is None:  # and that of a residual is of no account, since only a loop of no steps will take it
            checks = [] if self.is_residual else [block.check(count > 0, _CANNOT_TELL)]
            sizes = block.render(constant([size or 0 for size in self.row.shape or ()], INT32), checks)
        if self.row.shape is not None:
            return block.shaped(apply(op, rows, where(count > 0, sizes_of(self.row.shape), sizes)), wanted)
        branches: list[Branch] = [
            lambda _, given: [apply(op, given[0], sizes_of(None))],
            lambda _, given: [apply(op, *given)],
        ]
        return two_ways(block, count > 0, branches, [rows, block.render(sizes)])[1][0]

    def _padded(self, block: Block, rows: Value, largest: Value, count: Value) -> Value:
        def step(inner: Block, index: Value, carries: list[Value], constants: list[Value]) -> list[TensorLike]:
            row = apply(lists.TensorListGetItem(self.row.dtype), constants[0], index, sizes_of(self.row.shape))
            margins = constants[1] - shape(row)
            padded = inner.shaped(pad(row, stack([zeros_like(margins), margins], 1)), self.row.shape)
            return [apply(lists.TensorListSetItem(), carries[0], index, padded)]

        return loop(block, count, step, [new_list(self.row, count)], [rows, largest])[2][0]
