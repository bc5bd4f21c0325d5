"""Inlining turns a pure function graph back into expressions: the fold whose step applies each node's op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from tensorflow_hs.building.application import Application, inputs_first
from tensorflow_hs.building.tensor import Tensor, outputs_of
from tensorflow_hs.graph.attrs import Attrs
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.origin import Origin

WAS_NAMED = "_was_named"


def reapplied(node: NodeDef, inputs: Sequence[Tensor], name: str | None = None) -> list[Tensor]:
    """The outputs of a node's op on other inputs, blamed on the node's line. Its own name would clash with a second
    copy's, so that is only noted."""
    attrs = cast(Attrs, node.attr).given
    noted = attrs if name or node.automatic else {**attrs, WAS_NAMED: node.name.rpartition("/")[2]}
    typed = typed_op(node.definition, [x.type for x in inputs], noted)
    return list(outputs_of(Application(typed, inputs, node.origin, name)))


def blamed_on(origin: Origin | None, outputs: list[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The outputs of a rule, after each op that it has just made of the inputs has been given a line."""
    seen = {x.source for x in inputs if isinstance(x.source, Application)}
    for y in outputs:
        if isinstance(y.source, Application) and y.source not in seen:
            for application in inputs_first(y.source, seen.__contains__):
                seen.add(application)
                application.origin = application.origin or origin
    return outputs


def inline(graph: FunctionGraph, arguments: Sequence[Tensor]) -> list[Tensor]:
    return graph.fold(reapplied, arguments)


class Closure(NamedTuple):
    """A function graph, with the tensors from outside that are its last parameters."""

    graph: FunctionGraph
    captured: Sequence[Tensor]

    def __call__(self, *arguments: Tensor) -> list[Tensor]:
        return inline(self.graph, [*arguments, *self.captured])
