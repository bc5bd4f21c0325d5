"""The graph of a body starts empty. A node from outside that the body uses is captured: it becomes a parameter."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from tensorflow_hs.building.application import Application, Operand
from tensorflow_hs.building.draft import BY_NAME, Draft
from tensorflow_hs.building.tensor import SEVERAL
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.function import Parameter
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.graph.types import UNKNOWN, TensorType
from tensorflow_hs.origin import Origin


class BodyDraft(Draft):
    def __init__(
        self, state: GraphState, origin: Origin | None, seed: int, prepare: Callable[[Application, Draft], Application]
    ) -> None:
        """`seed` tells this body's nodes from those of every other, and `prepare` sees each op before it is placed."""
        super().__init__(state, origin)
        self.seed, self.prepare = seed, prepare

    def parameter(self, op: Parameter, types: Sequence[TensorType]) -> NodeDef:
        serial, outer = len(self), op.outer
        node = NodeDef(
            f"Parameter_{serial}",
            "Parameter",
            device=outer.device if outer else "",
            definition=op,
            types=tuple(types),
            origin=outer.origin if outer else self.origin,
            serial=serial,
            automatic=True,
            lineage=hash((self.seed, serial)),
        )
        self.insert(node)
        return node

    def node_of(self, tensor: Operand) -> NodeDef:
        source = tensor.source
        if isinstance(source, NodeDef) and not source.types and source.op != BY_NAME:
            # A file does not say how many outputs an op with no definition has.
            return self.own(replace(source, types=(UNKNOWN,) * (tensor.index + 1)))
        node, rendering = super().node_of(tensor), getattr(tensor, "rendering", None)
        if rendering and isinstance(op := node.definition, Parameter) and op.outer:
            op.renderings[tensor.index] = rendering if op.renderings.get(tensor.index) in (None, rendering) else SEVERAL
        return node

    def own(self, node: NodeDef) -> NodeDef:
        found = self.get(node.name)
        if node.op == BY_NAME or (found is not None and found.is_same(node)):
            return super().own(node)
        for namesake in itertools.count():  # the bodies round this one may use one name too
            key = Parameter, node.name, len(node.types), namesake
            captured = self._shared_under(key)
            if captured is None:
                captured = self._table[key] = self.parameter(Parameter(node, node.definition.gives_ref), node.types)
            if (outer := outer_of(captured)) and outer.is_same(node):
                return captured
        raise AssertionError

    def lookup(self, name: str) -> NodeDef:
        if name not in self:
            raise BuildError(f"A body has no node named {name!r}. Look the tensor up outside, and use it in the body.")
        return super().lookup(name)

    def place(self, application: Application, *, shared: bool) -> NodeDef:
        node = super().place(self.prepare(application, self), shared=shared)
        for name in node.control_inputs:
            if outer := outer_of(self.lookup(name)):
                raise BuildError(
                    f"A body waits for {outer.op} {outer.name!r}, which was made outside it, and so would run once "
                    "whatever the body does. Make that node in the body, or let the whole loop or choice wait for it.",
                    node.origin,
                )
        if shared:
            self._done[application] = node
        return node


def outer_of(node: NodeDef) -> NodeDef | None:
    """The node outside a body that this one stands for, if it was captured."""
    return node.definition.outer if isinstance(node.definition, Parameter) else None


def outermost(node: NodeDef) -> NodeDef:
    """The node itself, or the one that it stands for."""
    while outer := outer_of(node):
        node = outer
    return node
