"""The forward pass, as the backward walk sees it, and the draft that the walk adds its nodes to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.tensor import Tensor, Value, outputs_of
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.order import ancestors, last_writes
from tensorflow_hs.graph.records import ControlNode, NodeDef, Output, spell
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import UNKNOWN
from tensorflow_hs.ops.sources import Identity
from tensorflow_hs.origin import Origin


class Tape:
    """Nodes in creation order, with a tensor for each of their outputs. New nodes go under the scope `gradients`."""

    def __init__(self, draft: Draft, nodes: Sequence[NodeDef], values: Mapping[str, Tensor]) -> None:
        self.draft, self.nodes, self.values = draft, nodes, values
        self.scope = [*draft.state.current_scope, "gradients"]
        draft.move_to(self.scope, draft.state.default_device)

    def inputs(self, node: NodeDef) -> list[Tensor]:
        return [self.values[name] for name in node.operands]

    def keep(self, term: Tensor) -> Tensor:
        return term if isinstance(term, Value) else self.draft.render(term)

    def blame(self, node: NodeDef) -> None:
        """Gives the nodes that come next the device and the line of the node that they are the gradient of."""
        draft, origin = self.draft, node.origin or self.draft.origin
        if (device := node.device or draft.state.default_device or "") != draft.device:
            draft.move_to(self.scope, device)
        draft.blamed = origin and Origin(origin.code, origin.offset, node.name)


def blamed(error: Error, node: NodeDef) -> Error:
    """An error in a node's gradient, with the node's name and line."""
    error.origin = error.origin or node.origin
    subject = f"{node.op} {node.name!r}"
    return error.about(f"In the gradient of {subject}:" if error.message[0].isupper() else subject)


class GraphTape(Tape):
    """The nodes behind some tensors of the draft's own graph."""

    def __init__(self, draft: Draft, ys: Sequence[str]) -> None:
        nodes = _with_all_outputs(ancestors(draft.lookup, ys, controls=False), ys)
        values = {spell(node.name, at): Value(node, at, x) for node in nodes for at, x in enumerate(node.types)}
        super().__init__(draft, nodes, values)
        self.ys, self.references = ys, {node.name for node in nodes if node.definition.gives_ref}

    def inputs(self, node: NodeDef) -> list[Tensor]:
        inputs = super().inputs(node)
        if self.references.isdisjoint(node.operands) or not self._writes:
            return inputs
        return [self._as_read_by(node, x) if name in self.references else x for name, x in zip(node.operands, inputs)]

    def _as_read_by(self, node: NodeDef, x: Tensor) -> Tensor:
        """A reference variable with the value that `node` saw: it must be read after the same writes."""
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
