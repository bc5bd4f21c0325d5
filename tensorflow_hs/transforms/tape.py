"""The forward pass, as the backward walk sees it, and the draft that the walk adds its nodes to."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.tensor import Tensor, Value, outputs_of
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.order import ancestors, last_writes
from tensorflow_hs.graph.records import ControlNode, NodeDef, Output, node_name
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import UNKNOWN
from tensorflow_hs.ops.sources import Identity
from tensorflow_hs.origin import Origin


class Tape:
    """Nodes in creation order, whose gradient nodes go under the scope `gradients`."""

    def __init__(self, draft: Draft, nodes: Sequence[NodeDef]) -> None:
        self.draft, self.nodes = draft, nodes
        self.scope = [*draft.state.current_scope, "gradients"]
        draft.move_to(self.scope, draft.state.default_device)

    def outputs(self, node: NodeDef) -> Sequence[Tensor]:
        raise NotImplementedError

    def inputs(self, node: NodeDef) -> Sequence[Tensor]:
        raise NotImplementedError

    def node_of(self, name: str) -> NodeDef:
        return next(node for node in reversed(self.nodes) if node.name == node_name(name))

    def keep(self, term: Tensor) -> Tensor:
        return self.draft.render(term)

    @contextmanager
    def blaming(self, node: NodeDef) -> Iterator[None]:
        """Gives the nodes and the errors of a node's gradient its device and its line."""
        draft, origin = self.draft, node.origin or self.draft.origin
        if (device := node.device or draft.state.default_device or "") != draft.device:
            draft.move_to(self.scope, device)
        draft.blamed = origin and Origin(origin.code, origin.offset, node.name)
        try:
            yield
        except Error as error:
            error.origin = error.origin or node.origin
            subject = f"{node.op} {node.name!r}"
            raise error.about(f"In the gradient of {subject}:" if error.message[0].isupper() else subject) from None
        draft.blamed = None


class GraphTape(Tape):
    """The nodes behind some tensors of the draft's own graph."""

    def __init__(self, draft: Draft, ys: Sequence[str]) -> None:
        super().__init__(draft, _with_all_outputs(ancestors(draft.lookup, ys, controls=False), ys))
        self.ys = ys

    def outputs(self, node: NodeDef) -> Sequence[Tensor]:
        return [Value(node, index, x) for index, x in enumerate(node.types)]

    def inputs(self, node: NodeDef) -> Sequence[Tensor]:
        return [self._as_read_by(node, Output.parse(operand)) for operand in node.operands]

    def _as_read_by(self, node: NodeDef, output: Output) -> Tensor:
        """An input, with the value that `node` saw: a reference variable must be read after the same writes."""
        parent = self.draft.lookup(output.name)
        x = Value(parent, output.index, parent.output_type(output.index))
        if not (parent.definition.gives_ref and self._writes):
            return x
        after = (ControlNode.of(self._writes[node.name]),) if node.name in self._writes else ()
        return outputs_of(Application(typed_op(Identity(), [x.type]), [x], None, controls=after))[0]

    @cached_property
    def _writes(self) -> dict[str, NodeDef]:
        return last_writes(ancestors(self.draft.lookup, self.ys))


def _with_all_outputs(nodes: list[NodeDef], ys: Sequence[str]) -> list[NodeDef]:
    """A file does not say how many outputs an op with no definition has. Here it has those that are used."""
    counts = {node.name: 0 for node in nodes if not node.types}
    if counts:
        for output in map(Output.parse, [*ys, *(operand for node in nodes for operand in node.operands)]):
            if output.name in counts:
                counts[output.name] = max(counts[output.name], output.index + 1)
    return [replace(node, types=(UNKNOWN,) * counts[node.name]) if node.name in counts else node for node in nodes]
