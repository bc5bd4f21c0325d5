"""Rendering: how an expression becomes nodes, each pure one shared with an equal one that is there already (CSE).

Haskell: `getOrAddOp`, `addNewOp` and `render`.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable
from typing import cast

from tensorflow_hs.build.application import Application, Operand, inputs_first
from tensorflow_hs.build.tensor import Tensor, Value
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.op import Op, type_of
from tensorflow_hs.graph.records import NodeDef, Output, Unique, spell
from tensorflow_hs.graph.state import GraphState, NodeTable
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.origin import Origin

_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\-/>]*")

BY_NAME = ""
"""The op type of a stand-in for a node that is known only by its name."""


def check_name(name: object, origin: Origin | None = None) -> None:
    """Names follow TensorFlow's rule."""
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise BuildError(
            f"{name!r} is not a valid name. One starts with a letter, a digit or '.', "
            "and goes on with those or any of _ - / >.",
            origin,
        )


def lineage(definition: Op, types: tuple[TensorType, ...], parents: list[NodeDef]) -> int:
    """Leaves out a node's Python, since two runs of one action may make two equal lambdas."""
    if parents:
        return hash((definition.type_name, *[parent.lineage for parent in parents]))
    return hash(definition.key if definition.knows_values else types)


class Draft:
    """The next state, while one step is making it.

    A step can add thousands of nodes, and a state for each would be wasted. So a step makes a draft from its state,
    adds to that, and freezes it: Haskell's `runST`. No draft outlives its step, and its first state never changes.
    """

    def __init__(self, state: GraphState, origin: Origin | None) -> None:
        self.state = state
        self.origin = origin
        """The line that a node is blamed on, if its expression was made by code of ours."""
        self.nodes = state.rendered_node_defs.by_name.mutate()
        self.added: list[NodeDef] = []
        self.shared: list[NodeDef] = []
        """The nodes that were asked for and found there already."""
        self._table = state.rendered_nodes.mutate()
        self._serial = len(state.rendered_node_defs)
        self._unique = int(state.next_unique)
        self.move_to(state.current_scope, state.default_device)

    def move_to(self, scope: Iterable[str], device: str | None) -> None:
        """Sets where the next nodes of this draft go."""
        self._prefix = "".join([f"{name}/" for name in scope])
        if self._prefix:
            check_name(self._prefix)
        self._device = device or ""
        self._context = (self._prefix, self._device, self.state.default_control_inputs)
        self._controls: tuple[str, ...] | None = None
        self._done: dict[Application, NodeDef] = {}

    def finish(self) -> GraphState:
        state = self.state
        if not self.added:
            return state
        return GraphState(
            self._table.finish(),
            NodeTable(self.nodes.finish(), state.rendered_node_defs.in_order + self.added),
            state.node_buffer + self.added,
            Unique(self._unique),
            state.default_device,
            state.current_scope,
            state.default_control_inputs,
            state.initialization_nodes,
            state.summaries,
        )

    def lookup(self, name: str) -> NodeDef:
        node = self.nodes.get(name)
        if node is None:
            raise BuildError(f"The graph has no node named {name!r}.")
        return node

    def own(self, node: NodeDef) -> NodeDef:
        """This graph's copy of a rendered tensor's node."""
        found = self.nodes.get(node.name)
        if found is node or (found is not None and found.is_same(node)):
            return found
        if node.op == BY_NAME:
            return self.lookup(node.name)
        raise BuildError(
            f"{node.op} {node.name!r}{f' (made at {node.origin.place})' if node.origin else ''} is not in this graph. "
            "It comes from another graph, or from an action that failed and was rolled back. "
            "Pass the action that makes it, and bind that here."
        )

    def render(self, tensor: Tensor) -> Value:
        """The tensor as an output of a node in this graph."""
        node = self.node_of(tensor)
        return Value(node, tensor.index, node.output_type(tensor.index))

    def node_of(self, tensor: Operand) -> NodeDef:
        source = tensor.source
        return self.own(source) if isinstance(source, NodeDef) else self.share(source)

    def share(self, root: Application) -> NodeDef:
        """The node for a pure op: an equal one if there is one, else a new one. Each application is visited once."""
        done = self._done
        if not self._is_done(root):
            for application in inputs_first(root, self._is_done):
                parents, operands, inputs = self._inputs(application)
                if application.name is None:
                    key: Hashable = (self._prefix, self._device, application.key, inputs)
                else:
                    key = (self._prefix, application.name)
                node = self._table.get(key)
                if node is None or application.name is not None:
                    node = self._table[key] = self._append(application, parents, operands, inputs)
                else:
                    self.shared.append(node)
                done[application] = node
                application.last_render = self._context, key, node
        return done[root]

    def add(self, application: Application) -> NodeDef:
        """A new node, which is never shared."""
        for x in application.inputs:
            self.node_of(x)
        return self._append(application, *self._inputs(application))

    def insert(self, node: NodeDef) -> None:
        """Adds a finished node, whose serial is `next_serial`."""
        if node.name in self.nodes:
            first = self.nodes[node.name]
            place = f" made at {first.origin.place}" if first.origin else ""
            raise BuildError(
                f"The name {node.name!r} is taken, by a {first.op}{place}. Choose another, or use `with_name_scope`.",
                node.origin,
            )
        self.nodes[node.name] = node
        self.added.append(node)

    @property
    def next_serial(self) -> int:
        return self._serial + len(self.added)

    def _is_done(self, application: Application) -> bool:
        """Whether its node is known with no look at its inputs, so that a growing expression is walked only once."""
        if application in self._done:
            return True
        last = application.last_render
        if last is not None and last[0] == self._context and self._table.get(last[1]) is last[2]:
            node: NodeDef | None = last[2]
        else:
            node = None if application.name is None else self._named(application)
        if node is None:
            return False
        self._done[application] = node
        self.shared.append(node)
        return True

    def _named(self, application: Application) -> NodeDef | None:
        """The node that an expression with a name already has in this scope."""
        key = (self._prefix, application.name)
        node = self._table.get(key)
        if node is None or not self._matches(application, node):
            return None
        controls = self.state.default_control_inputs.union(application.controls)
        if controls != set(node.control_inputs) and application.summary.reads_a_variable:
            raise BuildError(
                f"{node.op} {node.name!r} reads a variable, and is in the graph under other control inputs, so it "
                "would not read when you ask. Drop its name, or render it in another scope.",
                application.origin,
            )
        application.last_render = self._context, key, node
        return node

    def _matches(self, application: Application, node: NodeDef) -> bool:
        """Whether the node is what the expression renders to, under whatever device and control inputs."""
        todo, seen = [(application, node)], set()
        while todo:
            application, node = todo.pop()
            last = application.last_render
            if (last is not None and last[2] is node) or (application, node.name) in seen:
                continue
            seen.add((application, node.name))
            given = cast(Attrs, node.attr).given
            if (
                application.definition.key != node.definition.key
                or key_of(application.attrs) != key_of(given)
                or len(application.inputs) != len(node.operands)
                or not set(application.controls) <= set(node.control_inputs)
                or (application.name is not None and node.name != self._prefix + application.name)
            ):
                return False
            for x, output in zip(application.inputs, map(Output.parse, node.operands)):
                if x.index != output.index or (
                    isinstance(x.source, NodeDef) and self.own(x.source).name != output.name
                ):
                    return False
                if isinstance(x.source, Application):
                    todo.append((x.source, self.nodes[output.name]))
        return True

    def _inputs(self, application: Application) -> tuple[list[NodeDef], tuple[str, ...], tuple[str, ...]]:
        """The nodes of the data inputs, their spellings, and those with the control inputs after them."""
        parents, spellings = [], []
        for x in application.inputs:
            source = x.source
            parent = self._done[source] if type(source) is Application else self.own(source)
            parents.append(parent)
            spellings.append(spell(parent.name, x.index) if x.index else parent.name)
        operands = tuple(spellings)
        if application.controls:
            return parents, operands, operands + self._spell_controls(application.controls)
        if self._controls is None:
            self._controls = self._spell_controls(())
        return parents, operands, operands + self._controls

    def _spell_controls(self, own: tuple[str, ...]) -> tuple[str, ...]:
        return tuple([f"^{self.lookup(name).name}" for name in sorted(self.state.default_control_inputs.union(own))])

    def _append(
        self, application: Application, parents: list[NodeDef], operands: tuple[str, ...], inputs: tuple[str, ...]
    ) -> NodeDef:
        definition, origin = application.definition, application.origin
        op = type_of(definition)
        if origin is None or (self.origin is not None and self.origin.gradient_of):
            origin = self.origin
        if application.name is None:
            while (name := f"{self._prefix}{op.lstrip('_')}_{self._unique}") in self.nodes:
                self._unique += 1
            self._unique += 1
        else:
            check_name(application.name if not self._prefix or not application.name else f"x{application.name}", origin)
            name = self._prefix + application.name
        node = NodeDef(
            name,
            op,
            inputs,
            self._device,
            Attrs(application.attrs, definition, application.input_types),
            definition=definition,
            operands=operands,
            types=application.types,
            origin=origin,
            serial=self._serial + len(self.added),
            automatic=application.name is None,
            lineage=lineage(definition, application.types, parents),
        )
        self.insert(node)
        return node
