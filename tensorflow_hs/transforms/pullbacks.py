"""The backward walk over a function graph. Its result is another function graph: the pullback."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import edit
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.origin import boundary
from tensorflow_hs.transforms.activity import active_tensors
from tensorflow_hs.transforms.backward import vjp
from tensorflow_hs.transforms.inlining import Closure, reapplied
from tensorflow_hs.transforms.tape import Tape
from tensorflow_hs.transforms.tracing import Trace


def pullback(
    graph: FunctionGraph, seeded: Sequence[int], wanted: Sequence[bool], recorded: Sequence[str] = ()
) -> Closure:
    """The function of `(*arguments, *recorded, *dys)` that gives each parameter's gradient, or None if it has none.

    Args:
        graph: The forward function, which is worked out again from the arguments.
        seeded: The places of the results that have a gradient among `dys`.
        wanted: Which parameters need one.
        recorded: The tensors that cannot be worked out again, such as draws and reads, and so are given.
    """
    trace, ys = Trace("gradients"), [str(graph.results[at]) for at in seeded]
    arguments = [trace.parameter(node.types[0]) for node in graph.parameters]
    given = {name: trace.parameter(graph.types[name]) for name in recorded}
    dys = [trace.parameter(TensorType(graph.types[y].dtype, graph.types[y].shape)) for y in ys]
    forward = FunctionGraph(graph.parameters, tuple(_behind(graph, ys)), ())

    def replay(node: NodeDef, inputs: list[Tensor]) -> Sequence[Tensor]:
        if node.definition.gives_ref:  # a write, which gives its variable again
            return inputs[:1]
        return [given[name] for name in node.outputs] if node.name in given else reapplied(node, inputs)

    @boundary
    def backward(draft: Draft) -> list[Tensor | None]:
        xs = [node.name for node, flag in zip(graph.parameters, wanted) if flag]
        found = dict(zip(xs, vjp(ys, dys, xs, Tape(draft, forward.nodes, forward.values(replay, arguments)))))
        return [found.get(node.name) for node in graph.parameters]

    body = trace.call("body", edit, backward)
    return trace.closure(body, body.result)


def _behind(graph: FunctionGraph, ys: Iterable[str]) -> list[NodeDef]:
    """The nodes whose values go into some tensors."""
    needed, nodes = set(ys), []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.operands)
            nodes.append(node)
    return nodes[::-1]


def reached(graph: FunctionGraph, active: Sequence[bool]) -> list[bool]:
    """Which results move when these parameters do."""
    tensors = active_tensors(graph.nodes, [node.name for node, flag in zip(graph.parameters, active) if flag])
    return [name in tensors for name in graph.results]
