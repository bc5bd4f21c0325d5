"""Forward-mode differentiation: a fold that carries a tangent beside each tensor.

An op needs no rule for it. Its gradient is linear in `dy`, so differentiating that by `dy` turns it round.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import edit
from tensorflow_hs.building.tensor import Tensor, encode_output
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.sources import StopGradient
from tensorflow_hs.origin import boundary
from tensorflow_hs.transforms.activity import differentiable, zeros_for
from tensorflow_hs.transforms.backward import vjp
from tensorflow_hs.transforms.inlining import Closure, reapplied
from tensorflow_hs.transforms.tape import GraphTape, blamed
from tensorflow_hs.transforms.terms import Backward, fitted, terms
from tensorflow_hs.transforms.tracing import Trace

Tangent: TypeAlias = Tensor | Error | None
"""None for a tensor that does not move. An error, as of an op with no gradient, counts only if it reaches a result."""


def jvp(graph: FunctionGraph, arguments: Sequence[Tensor], tangents: Sequence[Tangent]) -> list[tuple[Tensor, Tangent]]:
    """Each result of a pure function, with its tangent."""
    return graph.fold(_step, list(zip(arguments, tangents)))


def _step(node: NodeDef, pairs: list[tuple[Tensor, Tangent]]) -> list[tuple[Tensor, Tangent]]:
    op, inputs, tangents = node.definition, [x for x, _ in pairs], [dx for _, dx in pairs]
    moves = any(dx is not None for dx in tangents) and not isinstance(op, StopGradient)
    if moves and isinstance(op, ControlFlow):
        return list(zip(*op.push_forward(inputs, tangents)))
    ys = reapplied(node, inputs)
    if not (moves and any(differentiable(y.type) for y in ys)):
        return [(y, None) for y in ys]
    try:
        dys: Sequence[Tangent] = _transposed(node, inputs, ys, tangents)
    except Error as error:
        dys = [blamed(error, node) if differentiable(y.type) else None for y in ys]
    return list(zip(ys, dys))


def _transposed(node: NodeDef, xs: Sequence[Tensor], ys: Sequence[Tensor], dxs: Sequence[Tangent]) -> Sequence[Tangent]:
    """The tangents of one node's outputs."""
    trace = Trace("jvp")
    inputs, outputs = ([trace.parameter(x.type) for x in each] for each in (xs, ys))
    # Stand-ins, which no zero of the rule's own can be shared with. They become zeros only at the end.
    dummies = [trace.parameter(TensorType(y.type.dtype, y.shape)) if differentiable(y.type) else None for y in ys]
    given = {at: dx for at, dx in enumerate(dxs) if isinstance(dx, Tensor)}
    tangents = dict(zip(given, trace.like(given.values())))

    @boundary
    def transpose(draft: Draft) -> list[Tensor | None] | Error:
        step = Backward(node, dummies, outputs, inputs, [dx is not None for dx in dxs])
        draft.blamed = node.origin
        found = {at: encode_output(draft.render(fitted(term, step, at))) for at, term in terms(step).items()}
        if failure := next((dx for at in found if isinstance(dx := dxs[at], Error)), None):
            return failure
        names, by = list(found.values()), [encode_output(dy) for dy in dummies if dy is not None]
        slopes = iter(vjp(names, [tangents[at] for at in found], by, GraphTape(draft, names)))
        return [None if dy is None else next(slopes) for dy in dummies]

    body = trace.call("body", edit, transpose)
    if isinstance(body.result, Error):
        return [None if dy is None else body.result for dy in dummies]
    zeros = [zeros_for(y) for y in ys if differentiable(y.type)]
    return trace.closure(body, body.result)(*xs, *ys, *zeros, *given.values())


def pushforward(graph: FunctionGraph, tangents: Sequence[Tangent]) -> tuple[Closure, list[Tangent]]:
    """The function of the arguments and of those tangents that are tensors, which gives the results and then a tangent
    or None for each. With it comes a sample of those tangents."""
    trace = Trace("jvp")
    arguments = [trace.parameter(node.types[0]) for node in graph.parameters]
    seeds = [
        trace.parameter(TensorType(x.type.dtype, x.shape)) if isinstance(dx, Tensor) else dx
        for x, dx in zip(arguments, tangents)
    ]
    body = trace.call("body", jvp, graph, arguments, seeds)
    ys, dys = [y for y, _ in body.result], [dy for _, dy in body.result]
    return trace.closure(body, [*ys, *(dy if isinstance(dy, Tensor) else None for dy in dys)]), dys


def tensors_among(tangents: Sequence[Tangent]) -> list[Tensor]:
    return [dx for dx in tangents if isinstance(dx, Tensor)]
