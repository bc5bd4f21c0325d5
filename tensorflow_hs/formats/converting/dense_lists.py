"""Tensor lists that are really one tensor, with an element for each row. Ops on those become ops on that tensor.

The compiler can then see through them, and their shapes stay known.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.formats.converting.bodies import Nodes, controls, data, is_raw, recipe, traced
from tensorflow_hs.formats.ops.checks import EnsureShape
from tensorflow_hs.formats.ops.lists import shape_in
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import Shape, compatible, merge
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import integers
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.fills import zeros
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.reductions.statistics import reduce_max
from tensorflow_hs.ops.segments import unsorted_segment_max
from tensorflow_hs.ops.shapes import expand_dims, shape_of, size_along

STACKS = ("TensorListStack", "TensorListGather")
"""A list that one of these takes has elements of one shape."""
_READS = (*STACKS, "TensorListGetItem", "TensorListLength")


class Dense(NamedTuple):
    """How to get the tensor that a list is."""

    make: Callable[..., Tensor]
    inputs: Sequence[str]
    waits: Sequence[str]


def dense_form(nodes: Nodes, spelling: str) -> Dense | None:
    """For a list that was made from a tensor, in TensorFlow 2's way or in TensorFlow 1's."""
    source, waits = traced(nodes, spelling)
    if (node := nodes.get(source)) is None or not data(node):
        return None
    if node.op == "TensorListFromTensor":
        return Dense(lambda x: x, data(node)[:1], [*waits, *controls(node)])
    if is_raw(node, "TensorListScatterIntoExistingList") and (start := fresh(nodes, data(node)[0])) and not start[1:]:
        return Dense(functools.partial(filled, grows=True), [*start, *data(node)[1:]], [*waits, *controls(node)])
    return None


def fresh(nodes: Nodes, spelling: str) -> list[str] | None:
    """For a new list with at most one element set: its size, and the index and the value of that element."""
    node, written = nodes.get(traced(nodes, spelling)[0]), []
    if node and is_raw(node, "TensorListSetItem") and len(data(node)) == 3:
        written, node = data(node)[1:], nodes.get(traced(nodes, data(node)[0])[0])
    return [*data(node)[1:2], *written] if node and is_raw(node, "TensorListReserve") and data(node)[1:] else None


def filled(size: Tensor, rows: Tensor, indices: Tensor, *first: Tensor, grows: bool) -> Tensor:
    """A list of `size` zeros, once `first`, an index and a value, and then each of the rows are written to it."""
    if first:
        indices, rows = (concat([expand_dims(x, 0), rest], 0) for x, rest in zip(first, (indices, rows)))
    size = maximum(size, reduce_max(concat([[-1], indices], 0)) + 1) if grows else size
    # A negative index would be passed over, where it should fail as one that is too large does.
    last = unsorted_segment_max(ranges.range(size_along(indices, 0)) + 1, where(indices < 0, size, indices), size)
    blank = zeros(concat([[1], shape_of(rows)[1:]], 0), rows.dtype)
    return gather(concat([blank, rows], 0), maximum(last, 0))


def with_shape(x: Tensor, shape: Shape) -> Tensor:
    """The tensor, with what the file says of its shape."""
    return x if compatible(x.shape, shape) and merge(x.shape, shape) == x.shape else apply(EnsureShape(shape), x)


def on_tensor(nodes: Nodes, node: NodeDef) -> NodeDef:
    """An op that reads a dense list, as one that takes the tensor. Any other stays as it is."""
    dense = dense_form(nodes, data(node)[0]) if is_raw(node, *_READS) and data(node) else None
    if dense is None:
        return node

    def make(*inputs: Tensor) -> list[Tensor]:
        whole, rest = dense.make(*inputs[: len(dense.inputs)]), inputs[len(dense.inputs) :]
        if node.op == "TensorListLength":
            return [integers(size_along(whole, 0))]
        each, count = shape_in(rest[-1].type), node.attr.get("num_elements", -1)
        if each is not None and node.op in STACKS:
            each = (None if count < 0 else count, *each)
        return [with_shape(whole if node.op == "TensorListStack" else gather(whole, rest[0]), each)]

    return recipe(node, make, [*dense.inputs, *data(node)[1:], *dense.waits])
