"""Rendering: how an expression becomes nodes, each pure one shared with an equal one that is there already (CSE).

Haskell: `getOrAddOp`, `addNewOp` and `render`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Hashable, Sequence
from typing import Any, cast

from tensorflow_hs.building.application import Application, Operand, inputs_first
from tensorflow_hs.building.tensor import Tensor, Value
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.function import Parameter
from tensorflow_hs.graph.op import type_of
from tensorflow_hs.graph.records import ControlNode, NodeDef, Output, Unique, lineage, spell
from tensorflow_hs.graph.state import GraphState, NodeTable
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


class Draft:
    """The next state, while one step is making it.

    A step can add thousands of nodes, and a state for each would be wasted. So a step makes a draft from its state,
    adds to that, and freezes it: Haskell's `runST`. No draft outlives its step, and its first state never changes.
    """

    seed = 0
    """Goes into the lineage of each node, so that one of a body is never taken for one of another graph."""

    def __init__(self, state: GraphState, origin: Origin | None) -> None:
        self.state = state
        self.origin = origin
        """The line that a node is blamed on, if its expression was made by code of ours."""
        self.blamed: Origin | None = None
        """The line that every node is blamed on, whoever made its expression."""
        self._graph = state.rendered_node_defs.by_name
        self.added: dict[str, NodeDef] = {}
        self.shared: list[NodeDef] = []
        """The nodes that were asked for and found there already."""
        self.reserved: Container[str] = ()
        """Names that are about to be added, which automatic ones must skip."""
        self._table: dict[Hashable, NodeDef] = {}  # what it adds to the state's `rendered_nodes`
        self._uniques = itertools.count(state.next_unique)
        self.move_to(state.current_scope, state.default_device)

    def move_to(self, scope: Sequence[str], device: str | None) -> None:
        """Sets where the next nodes of this draft go."""
        self._prefix = "".join([f"{name}/" for name in scope]) if scope else ""
        if self._prefix:
            check_name(self._prefix)
        self.device = device or ""
        self._context = (self._prefix, self.device, self.state.default_control_inputs)
        self._done: dict[Application, NodeDef] = {}

    def finish(self) -> GraphState:
        state = self.state
        if not self.added:
            return state
        graph, added = state.rendered_node_defs, tuple(self.added.values())
        return GraphState(
            state.rendered_nodes.update(self._table),
            NodeTable(graph.by_name.update(self.added), graph.in_order + added),
            state.node_buffer + added,
            Unique(next(self._uniques)),
            state.default_device,
            state.current_scope,
            state.default_control_inputs,
            state.initialization_nodes,
            state.summaries,
        )

    def __len__(self) -> int:
        return len(self._graph) + len(self.added)

    def __contains__(self, name: Any) -> bool:
        return self.get(name) is not None

    def get(self, name: str) -> NodeDef | None:
        return self.added.get(name) or self._graph.get(name)

    def lookup(self, name: str) -> NodeDef:
        node = self.get(name)
        if node is None:
            raise BuildError(f"The graph has no node named {name!r}.")
        return node

    def own(self, node: NodeDef) -> NodeDef:
        """This graph's copy of a rendered tensor's node."""
        found = self.get(node.name)
        if found is node or (found is not None and found.is_same(node)):
            return found
        if node.op == BY_NAME:
            return self.lookup(node.name)
        if isinstance(node.definition, Parameter):
            raise BuildError(
                f"A stand-in for a body's argument{f' (from {node.origin.place})' if node.origin else ''} is used "
                "outside that body. Give what you need of it as a result of the body."
            )
        raise BuildError(
            f"{node.op} {node.name!r}{f' (made at {node.origin.place})' if node.origin else ''} is not in this graph. "
            "It comes from another graph, or from an action that failed and was rolled back. "
            "Pass the action that makes it, and bind that here."
        )

    def control(self, control: ControlNode) -> NodeDef:
        """This graph's copy of a control node."""
        return self.lookup(control.name) if control.node is None else self.own(control.node)

    def render(self, tensor: Tensor) -> Value:
        """The tensor as an output of a node in this graph."""
        node = self.node_of(tensor)
        return Value(node, tensor.index, node.output_type(tensor.index), tensor.rendering)

    def node_of(self, tensor: Operand) -> NodeDef:
        source = tensor.source
        return self.own(source) if isinstance(source, NodeDef) else self._done.get(source) or self.share(source)

    def share(self, root: Application) -> NodeDef:
        """The node for a pure op: an equal one if there is one, else a new one. Each application is visited once."""
        if not self._recall(root):
            for application in inputs_first(root, self._recall):
                self.place(application, shared=True)
        return self._done[root]

    def add(self, root: Application) -> NodeDef:
        """A new node, which is never shared."""
        return self.place(root, shared=False)

    def place(self, application: Application, *, shared: bool) -> NodeDef:
        """The node for one application."""
        parents: list[NodeDef] = []
        operands: list[str] = []
        for x in application.inputs:
            parents.append(parent := self.node_of(x))
            operands.append(spell(parent.name, x.index))
        controls = self._controls(application) if application.controls or self.state.default_control_inputs else []
        inputs = tuple(operands + [f"^{node.name}" for node in controls] if controls else operands)
        key = (self._prefix, application.name or (self.device, application.typed.key, inputs))
        if node := shared and application.name is None and self._shared_under(key):
            self.shared.append(node)
        else:
            node = self._new_node(application, parents, controls, inputs)
            if shared:
                self._table[key] = node
        if shared:
            self._done[application] = node
            application.last_render = self._context, key, node
        return node

    def _new_node(
        self, application: Application, parents: list[NodeDef], controls: list[NodeDef], inputs: tuple[str, ...]
    ) -> NodeDef:
        typed, given, op = application.typed, application.name, type_of(application.definition)
        origin = self.blamed or application.origin or self.origin
        name = self._automatic_name(op) if given is None else self._explicit_name(given, origin)
        node = self.added[name] = NodeDef(
            name,
            op,
            inputs,
            self.device,
            typed.attr,
            definition=typed.definition,
            operands=inputs[: len(parents)],
            types=typed.types,
            origin=origin,
            serial=len(self),
            automatic=given is None,
            lineage=lineage(typed.seed + self.seed, parents + controls),
            parents=tuple(parents),
            static=typed.static,
        )
        return node

    def _controls(self, application: Application) -> list[NodeDef]:
        defaults = self.state.default_control_inputs
        nodes = {node.name: node for node in (*map(self.lookup, defaults), *map(self.control, application.controls))}
        return [nodes[name] for name in sorted(nodes)]

    def _shared_under(self, key: Hashable) -> NodeDef | None:
        """The node that the table has for a key, unless a lens has since changed it in the graph."""
        if key in self._table:
            return self._table[key]
        listed = self.state.rendered_nodes.get(key)
        node = listed and self.get(listed.name)
        return node if node and listed and node.is_same(listed) else None

    def _automatic_name(self, op: str) -> str:
        while self.get(name := f"{self._prefix}{op.lstrip('_')}_{next(self._uniques)}") or name in self.reserved:
            pass
        return name

    def _explicit_name(self, name: str, origin: Origin | None) -> str:
        check_name(f"x{name}" if self._prefix and name else name, origin)
        self._check_free(self._prefix + name, origin)
        return self._prefix + name

    def _check_free(self, name: str, origin: Origin | None) -> None:
        if first := self.get(name):
            place = f" made at {first.origin.place}" if first.origin else ""
            raise BuildError(
                f"The name {name!r} is taken, by a {first.op}{place}. Choose another, or use `with_name_scope`.", origin
            )

    def insert(self, node: NodeDef) -> None:
        """Adds a finished node, whose serial is the length of this draft."""
        self._check_free(node.name, node.origin)
        self.added[node.name] = node

    def _recall(self, application: Application) -> bool:
        """Whether its node is known with no look at its inputs, so that a growing expression is walked only once."""
        if application in self._done:
            return True
        last = application.last_render
        if last is not None and last[0] == self._context and self._shared_under(last[1]) is last[2]:
            node: NodeDef | None = last[2]
        else:
            node = None if application.name is None else self._named(application)
        if node is not None:
            self._done[application] = node
            self.shared.append(node)
        return node is not None

    def _named(self, application: Application) -> NodeDef | None:
        """The node that an expression with a name already has in this scope."""
        key = (self._prefix, application.name)
        node = self._shared_under(key)
        if node is None or not self._matches(application, node):
            return None
        controls = {each.name for each in self._controls(application)}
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
                or key_of(application.typed.attr.given) != key_of(given)
                or len(application.inputs) != len(node.operands)
                or not {self.control(x).name for x in application.controls} <= set(node.control_inputs)
                or (application.name is not None and node.name != self._prefix + application.name)
            ):
                return False
            for x, output in zip(application.inputs, map(Output.parse, node.operands)):
                if x.index != output.index or (
                    isinstance(x.source, NodeDef) and self.own(x.source).name != output.name
                ):
                    return False
                if isinstance(x.source, Application):
                    todo.append((x.source, self.lookup(output.name)))
        return True
