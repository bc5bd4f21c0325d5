"""Sharing must never change a gradient, or the effect of a feed, in silence.

It could in two ways. Two things that the user holds apart may be one node, as `render(1.0)` and `render(1.0)` are. And
one expression may be two nodes, called twins here, as it is when it is rendered in two scopes.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import cast

from tensorflow_hs.building.application import Application, Operand, inputs_first
from tensorflow_hs.building.constants import Const
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.tensor import SEVERAL, Tensor, Value, encode_output
from tensorflow_hs.errors import BuildError, RunError
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.transforms.capture import outermost
from tensorflow_hs.transforms.inlining import WAS_NAMED


def check_held_once(draft: Draft, y: Tensor, xs: Sequence[Value]) -> None:
    """Raises if `xs`, or they and the expression `y`, hold one constant node from two places."""
    points = [x for x in xs if x.rendering is not None and _is_shared(x.source)]
    holders: dict[tuple[str, int], set[object]] = {(x.source.name, x.index): set() for x in points}
    renderings = {x.rendering.expression(): x.rendering for x in points if x.rendering}
    for x in _operands(y) if points else ():
        held = holders.get((draft.node_of(x).name, x.index))
        # All the equal expressions that were never rendered count as one holder.
        holder = (
            renderings.get(x.source, Application)
            if isinstance(x.source, Application)
            else getattr(x, "rendering", None)
        )
        if held is not None and holder is not None:
            held.add(holder)
    for x in points:
        held = holders[x.source.name, x.index]
        if held == {Application}:  # `y` has it only as an expression, so it can mean nothing else
            held.clear()
        held.add(x.rendering)
        if (len(held) > 1 or SEVERAL in held) and all(map(_is_shared, _behind(x.source))):
            raise BuildError(
                f"{x!r} is held twice here: equal constants are one node, so their gradients would be added up. "
                "Differentiate a function with `grad`, give each a `name`, or make it a `placeholder`."
            )


def _is_shared(node: NodeDef) -> bool:
    node = outermost(node)
    return node.automatic and node.definition.effect is Effect.NONE


def _behind(root: NodeDef, is_done: Callable[[NodeDef], bool] = lambda _: False) -> Iterator[NodeDef]:
    """A node and all that it is computed from, outside any body too, each after its inputs."""
    todo, seen = [(outermost(root), False)], set()
    while todo:
        node, is_ready = todo.pop()
        if is_ready:
            yield node
        elif id(node) not in seen and not is_done(node):
            seen.add(id(node))
            todo += [(node, True), *((outermost(parent), False) for parent in node.parents)]


def _operands(y: Tensor) -> Iterator[Operand]:
    """The tensor, and each input of each op in its expression."""
    yield y
    seen: set[Application] = set()
    for application in inputs_first(y.source, seen.__contains__) if isinstance(y.source, Application) else ():
        seen.add(application)
        yield from application.inputs


def meant_by(xs: Sequence[Value], nodes: Sequence[NodeDef]) -> list[str]:
    """The tensor to differentiate by for each of `xs`: itself, unless the nodes behind `y` have only a twin of it."""
    meant = list(map(encode_output, xs))
    twins = _twins([x.source for x in xs], nodes)
    for at, x in enumerate(xs):
        for twin in twins.get(x.source.name, ()):
            if not _is_literal(twin):
                raise BuildError(f"y does not depend on {_differences(outermost(x.source), twin)}")
            if _context(twin) == _context(x.source) and x.source is outermost(x.source):
                meant[at] = twin.name
                warnings.warn(
                    f"y does not use {x!r}, so an equal number or array in it counts as that. Build y on the tensor.",
                    stacklevel=2,
                )
    return meant


def check_feeds_count(fed: Sequence[tuple[NodeDef, int]], nodes: Sequence[NodeDef]) -> None:
    """Raises if a run would ignore a feed, and compute a twin of the fed tensor."""
    pure = {spell(node.name, index): node for node, index in fed if node.definition.effect is not Effect.STATE}
    if pure:
        used = {operand for node in nodes for operand in node.operands}
        unused = [node for name, node in pure.items() if name not in used]
        twins = _twins(unused, nodes)
        for node in unused:
            if twin := next((twin for twin in twins.get(node.name, ()) if not _is_literal(twin)), None):
                raise RunError(f"The feed would be ignored: this run does not need {_differences(node, twin)}")


def _differences(node: NodeDef, twin: NodeDef) -> str:
    return (
        f"{node.name!r}, but on {twin.name!r}, which is the same expression in another scope, body or context. "
        "`render` the expression once, and build on the tensor that that gives."
    )


def _is_literal(node: NodeDef) -> bool:
    return isinstance(node.definition, Const) and node.definition.literal


def _context(node: NodeDef) -> object:
    return node.name.rpartition("/")[0], node.device, node.control_inputs


def _twins(of: Sequence[NodeDef], nodes: Sequence[NodeDef]) -> dict[str, list[NodeDef]]:
    """For each pure node of `of` that is not among `nodes`, those that compute the same."""
    absent = [node for node in of if outermost(node).definition.effect in (Effect.NONE, Effect.READ)]
    present = {node.name for node in nodes} if absent else ()
    absent = [node for node in absent if node.name not in present]
    numbering = _Numbering()
    for node in nodes if absent else ():
        numbering.offer(node, numbering.number(node), numbering.inputs(node))
    return {node.name: numbering.offered.get(numbering.number(node), []) for node in absent}


class _Numbering:
    """Value numbering: two nodes get one number if they apply one op to inputs that have the same numbers."""

    def __init__(self) -> None:
        self.offered: dict[int, list[NodeDef]] = {}
        self._by_node: dict[int, int] = {}
        self._by_key: dict[Hashable, int] = {}

    def number(self, root: NodeDef) -> int:
        for node in _behind(root, lambda node: id(node) in self._by_node):
            self._by_node[id(node)] = self._number(node, self.inputs(node))
        return self._by_node[id(outermost(root))]

    def inputs(self, node: NodeDef) -> list[Hashable]:
        return [(self._by_node[id(outermost(parent))], index) for parent, index in node.sources]

    def offer(self, node: NodeDef, number: int, inputs: Sequence[Hashable]) -> None:
        """Lists a node that may be someone's twin, and those in its bodies."""
        self.offered.setdefault(number, []).append(outermost(node))

        def step(inner: NodeDef, operands: Sequence[Hashable]) -> list[Hashable]:
            self.offer(inner, number := self._number(inner, operands), operands)
            return [(number, index) for index in range(len(inner.types))]

        if isinstance(op := node.definition, ControlFlow):
            arguments = [object() if at < op.varying else x for at, x in enumerate(inputs)]
            for graph in op.graphs:
                graph.renamed(lambda name: name if name.startswith(node.name) else f"{node.name}/{name}").values(
                    step, arguments
                )

    def _number(self, node: NodeDef, inputs: Sequence[Hashable]) -> int:
        op = node.definition
        key: Hashable = node.name, node.lineage
        if op.effect in (Effect.NONE, Effect.READ):
            name = cast(Attrs, node.attr).given.get(WAS_NAMED) if node.automatic else node.name.rpartition("/")[2]
            when = node.control_inputs if op.effect is Effect.READ else ()
            key = (key_of(op.value), op.internal) if isinstance(op, Const) else op.key, name, when, *inputs
        return self._by_key.setdefault(key, len(self._by_key))
