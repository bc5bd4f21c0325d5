"""Rendering: how an expression becomes nodes, each pure one shared with an equal one that is there already (CSE).

Haskell: `getOrAddOp`, `addNewOp` and `render`.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Hashable, Sequence
from typing import Any, cast

from tensorflow_hs.building.application import Application, Operand
from tensorflow_hs.building.tensor import Tensor, Value
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.collector import note_growth
from tensorflow_hs.graph.records import NodeDef, Output, Unique, new_node, spell
from tensorflow_hs.graph.state import GraphState, NodeTable, new_state
from tensorflow_hs.graph.typed_op import TypedOp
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


def lineage(typed: TypedOp, parents: Sequence[NodeDef]) -> int:
    return hash((typed.seed, *[parent.lineage for parent in parents])) if parents else typed.seed


class Draft:
    """The next state, while one step is making it.

    A step can add thousands of nodes, and a state for each would be wasted. So a step makes a draft from its state,
    adds to that, and freezes it: Haskell's `runST`. No draft outlives its step, and its first state never changes.
    """

    def __init__(self, state: GraphState, origin: Origin | None) -> None:
        self.state = state
        self.origin = origin
        """The line that a node is blamed on, if its expression was made by code of ours."""
        self.blamed: Origin | None = None
        """The line that every node is blamed on, whoever made its expression."""
        self.nodes = state.rendered_node_defs.by_name.mutate()
        self.added: list[NodeDef] = []
        self.shared: list[NodeDef] = []
        """The nodes that were asked for and found there already."""
        self._table = state.rendered_nodes.mutate()
        self._uniques = itertools.count(state.next_unique)
        self.move_to(state.current_scope, state.default_device)

    def move_to(self, scope: Sequence[str], device: str | None) -> None:
        """Sets where the next nodes of this draft go."""
        self._prefix = "".join([f"{name}/" for name in scope]) if scope else ""
        if self._prefix:
            check_name(self._prefix)
        self._context = (self._prefix, device or "", self.state.default_control_inputs)
        self._controls: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._done: dict[Application, NodeDef] = {}

    def finish(self) -> GraphState:
        state = self.state
        if not self.added:
            return state
        note_growth(len(self.nodes) - len(self.added), len(self.nodes))
        before = state.rendered_node_defs.in_order
        after = Chain(self.added, before)
        return new_state(
            self._table.finish(),
            NodeTable(self.nodes.finish(), after),
            after if state.node_buffer is before else Chain(self.added, state.node_buffer),
            Unique(next(self._uniques)),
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
        node, index = self.node_of(tensor), tensor.index
        return Value(node, index, node.types[index] if index < len(node.types) else node.output_type(index))

    def node_of(self, tensor: Operand) -> NodeDef:
        source = tensor.source
        if type(source) is NodeDef:
            return self.own(source)
        assert type(source) is Application
        return self.share(source) if source.last_render or source.name else self._walk(source, True)

    def share(self, root: Application) -> NodeDef:
        """The node for a pure op: an equal one if there is one, else a new one. Each application is visited once."""
        return self._done.get(root) or self._recall(root) or self._walk(root, True)

    def add(self, root: Application) -> NodeDef:
        """A new node, which is never shared."""
        return self._walk(root, False)

    def _walk(self, application: Application, shared: bool) -> NodeDef:
        """Goes down to each input that has no node yet, and places each application on the way back up."""
        waiting: Any = None  # a linked stack of the applications above this one
        parents: list[NodeDef] = []
        inputs = iter(application.inputs)
        while True:
            for x in inputs:
                source = x.source
                if isinstance(source, NodeDef):
                    parents.append(source if self.nodes.get(source.name) is source else self.own(source))
                elif (source.last_render or source.name) and (node := self._done.get(source) or self._recall(source)):
                    parents.append(node)
                    if not source.inputs:  # a number is found again, whether or not it is the same object
                        self.shared.append(node)
                elif not source.inputs:
                    parents.append(self.place(source, (), application, True))
                else:
                    waiting = application, inputs, parents, waiting
                    application, inputs, parents = source, iter(source.inputs), []
                    break
            else:
                if waiting is None:
                    return self.place(application, parents, None, shared)
                user, inputs, siblings, waiting = waiting
                siblings.append(self.place(application, parents, user, True))
                application, parents = user, siblings

    def place(
        self, application: Application, parents: Sequence[NodeDef], user: Application | None, shared: bool
    ) -> NodeDef:
        """The node for an application whose inputs all have theirs. `user` is the one that takes it as an input.

        Of the application's own inputs only the output numbers count, so they may be stand-ins for the parents.
        """
        typed, given, count = application.typed, application.inputs, len(parents)
        operands: tuple[str, ...]
        if count == 2 and not (given[0].index or given[1].index):  # the first three cases only save time
            a, b = parents
            operands, digest = (a.name, b.name), hash((typed.seed, a.lineage, b.lineage))
        elif count == 1 and not given[0].index:
            (a,) = parents
            operands, digest = (a.name,), hash((typed.seed, a.lineage))
        elif not count:
            operands, digest = (), typed.seed
        else:
            operands = tuple([spell(parent.name, x.index) for parent, x in zip(parents, given)])
            digest = lineage(typed, parents)
        prefix, device, controls = context = self._context
        inputs = operands + self._spelled(application.controls) if controls or application.controls else operands
        # A Python number is blamed on the op that it was given to.
        origin = self.blamed or application.origin or (user and user.origin) or self.origin
        nodes, automatic = self.nodes, application.name is None
        if application.name is None:
            key: Hashable = prefix, device, typed.key, inputs
            if shared and key in self._table:
                node = self._done[application] = self._table[key]
                application.last_render = context, key, node
                self.shared.append(node)
                return node
            name = f"{prefix}{typed.stem}{next(self._uniques)}"
            while name in nodes:
                name = f"{prefix}{typed.stem}{next(self._uniques)}"
        else:
            key, name = (prefix, application.name), self._explicit_name(application.name, origin)
        node = nodes[name] = new_node(typed, name, inputs, device, operands, origin, len(nodes), automatic, digest)
        self.added.append(node)
        if shared:
            self._table[key] = self._done[application] = node
            application.last_render = context, key, node
        return node

    def _explicit_name(self, name: str, origin: Origin | None) -> str:
        check_name(f"x{name}" if self._prefix and name else name, origin)
        self._check_free(self._prefix + name, origin)
        return self._prefix + name

    def _check_free(self, name: str, origin: Origin | None) -> None:
        if first := self.nodes.get(name):
            place = f" made at {first.origin.place}" if first.origin else ""
            raise BuildError(
                f"The name {name!r} is taken, by a {first.op}{place}. Choose another, or use `with_name_scope`.", origin
            )

    def insert(self, node: NodeDef) -> None:
        """Adds a finished node, whose serial is `next_serial`."""
        self._check_free(node.name, node.origin)
        self.nodes[node.name] = node
        self.added.append(node)

    @property
    def next_serial(self) -> int:
        return len(self.nodes)

    def _recall(self, application: Application) -> NodeDef | None:
        """Its node, if that is known with no look at its inputs, so that a growing expression is walked only once."""
        last = application.last_render
        if last is not None and last[0] == self._context and self._table.get(last[1]) is last[2]:
            node: NodeDef | None = last[2]
        else:
            node = None if application.name is None else self._named(application)
        if node is not None:
            self._done[application] = node
            self.shared.append(node)
        return node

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
                or key_of(application.typed.attr.given) != key_of(given)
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

    def _spelled(self, own: tuple[str, ...]) -> tuple[str, ...]:
        if own not in self._controls:
            names = sorted(self.state.default_control_inputs.union(own))
            self._controls[own] = tuple([f"^{self.lookup(name).name}" for name in names])
        return self._controls[own]
