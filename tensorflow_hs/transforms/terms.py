"""What one node adds to the gradients of its inputs: its op's rule, applied and checked."""

from __future__ import annotations

from collections.abc import Sequence
from types import FunctionType
from typing import Any, NamedTuple

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible, is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.reductions.sums import unbroadcast
from tensorflow_hs.transforms.activity import or_zeros, passes_each_on


class Backward(NamedTuple):
    """One node, as the backward walk meets it."""

    node: NodeDef
    dys: Sequence[Tensor | None]
    """The gradient of each output; None for one that has none."""
    ys: Sequence[Tensor]
    inputs: Sequence[Tensor]
    wanted: Sequence[bool]
    """Which inputs need a gradient."""


def terms(step: Backward) -> dict[int, Tensor]:
    """What the op's rule adds to the gradient of each wanted input, by that input's place."""
    node, dys, ys, inputs, wanted = step
    op = node.definition
    if isinstance(op, ControlFlow):
        found = op.pull_back(dys, ys, inputs, wanted)
    elif op.outputs is None:
        found = op.gradient(dys[0], ys[0], *inputs)
    elif passes_each_on(op):
        found = dys
    else:
        found = op.gradient([*map(or_zeros, dys, ys)], ys, *inputs)
    if not isinstance(found, list | tuple) or len(found) != len(inputs):
        raise BuildError(f"must give a list of {len(inputs)} from `gradient`: a tensor or None for each input.")
    return {at: _forced(term, inputs[at]) for at, term in enumerate(found) if wanted[at] and term is not None}


def _forced(term: Any, x: Tensor) -> Tensor:
    return to_tensor(term() if isinstance(term, FunctionType) else term, x.type.dtype)


def fitted(term: Tensor, step: Backward, at: int) -> Tensor:
    """A term in the shape of its input."""
    inputs = step.inputs
    x = inputs[at].type
    if term.type.shape == x.shape and term.type.dtype is x.dtype and is_static(x.shape):
        return term
    if step.node.definition.broadcasts and len(inputs) > 1:
        term = unbroadcast(term, inputs[at], [*inputs[:at], *inputs[at + 1 :]])
    made = term.type
    x = x.content if isinstance(x.content, TensorType) else x
    if made.dtype is None or x.dtype is None or x.dtype.kind == "V":
        return term
    if made.dtype != x.dtype or not compatible(made.shape, x.shape):
        kind = ShapeError if made.dtype == x.dtype else DTypeError
        raise kind(f"gave {made} as the gradient of input {at}, which is {x}.")
    return term
