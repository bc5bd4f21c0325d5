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
from tensorflow_hs.building.tensor import Tensor, Value, encode_output
from tensorflow_hs.errors import BuildError, RunError
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import NodeDef, Output, spell
from tensorflow_hs.transforms.inlining import WAS_NAMED

Lookup = Callable[[str], NodeDef]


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
        if len(held) > 1 and all(map(_is_shared, ancestors(draft.lookup, [x.source.name], controls=False))):
            raise BuildError(
                f"{x!r} is held twice here: equal constants are one node, so their gradients would be added up. "
                "Differentiate a function with `grad`, give each a `name`, or make it a `placeholder`."
            )


def _is_shared(node: NodeDef) -> bool:
    return node.automatic and node.definition.effect is Effect.NONE


def _operands(y: Tensor) -> Iterator[Operand]:
    """The tensor, and each input of each op in its expression."""
    yield y
    seen: set[Application] = set()
    for application in inputs_first(y.source, seen.__contains__) if isinstance(y.source, Application) else ():
        seen.add(application)
        yield from application.inputs


def meant_by(xs: Sequence[Value], nodes: Sequence[NodeDef], lookup: Lookup) -> list[str]:
    """The tensor to differentiate by for each of `xs`: itself, unless the nodes behind `y` have only a twin of it."""
    meant = list(map(encode_output, xs))
    twins = _twins([x.source for x in xs], nodes, lookup)
    for at, x in enumerate(xs):
        for twin in twins.get(x.source.name, ()):
            if not _is_literal(twin):
                raise BuildError(f"y does not depend on {_differences(x.source, twin)}")
            if _context(twin) == _context(x.source):
                meant[at] = twin.name
                warnings.warn(
                    f"y does not use {x!r}, so an equal number or array in it counts as that. Build y on the tensor.",
                    stacklevel=2,
                )
    return meant


def check_feeds_count(fed: Sequence[tuple[NodeDef, int]], nodes: Sequence[NodeDef], lookup: Lookup) -> None:
    """Raises if a run would ignore a feed, and compute a twin of the fed tensor."""
    pure = {spell(node.name, index): node for node, index in fed if node.definition.effect is not Effect.STATE}
    if pure:
        used = {operand for node in nodes for operand in node.operands}
        for name, twins in _twins([node for name, node in pure.items() if name not in used], nodes, lookup).items():
            if twin := next((twin for twin in twins if not _is_literal(twin)), None):
                raise RunError(f"The feed would be ignored: this run does not need {_differences(lookup(name), twin)}")


def _differences(node: NodeDef, twin: NodeDef) -> str:
    return (
        f"{node.name!r}, but on {twin.name!r}, which is the same expression in another scope, body or context. "
        "`render` the expression once, and build on the tensor that that gives."
    )


def _is_literal(node: NodeDef) -> bool:
    return isinstance(node.definition, Const) and node.definition.literal


def _context(node: NodeDef) -> object:
    return node.name.rpartition("/")[0], node.device, node.control_inputs


def _twins(of: Sequence[NodeDef], nodes: Sequence[NodeDef], lookup: Lookup) -> dict[str, list[NodeDef]]:
    """For each pure node of `of` that is not among `nodes`, those that compute the same."""
    absent = [node for node in of if node.definition.effect in (Effect.NONE, Effect.READ)]
    present = {node.name for node in nodes} if absent else ()
    absent = [node for node in absent if node.name not in present]
    numbering = _Numbering()
    if absent:
        for node in ancestors(lookup, [node.name for node in (*absent, *nodes)], controls=False):
            numbering.add(node, node.name in present)
    return {node.name: numbering.nodes.get(numbering.numbers[node.name], []) for node in absent}


class _Numbering:
    """Value numbering: two nodes get one number if they apply one op to inputs that have the same numbers."""

    def __init__(self) -> None:
        self.numbers: dict[str, int] = {}
        self.nodes: dict[int, list[NodeDef]] = {}
        self._by_key: dict[Hashable, int] = {}

    def add(self, node: NodeDef, is_candidate: bool) -> None:
        inputs = [(self.numbers[x.name], x.index) for x in map(Output.parse, node.operands)]
        self.numbers[node.name] = self._number(node, inputs, is_candidate)

    def _outputs(self, node: NodeDef, inputs: Sequence[Hashable]) -> list[Hashable]:
        number = self._number(node, inputs, True)
        return [(number, index) for index in range(len(node.types))]

    def _number(self, node: NodeDef, inputs: Sequence[Hashable], is_candidate: bool) -> int:
        op = node.definition
        if isinstance(op, ControlFlow) and is_candidate:
            arguments = [object() if at < op.varying else x for at, x in enumerate(inputs)]
            for graph in op.graphs:
                graph.renamed(lambda name: f"{node.name}/{name}").values(self._outputs, arguments)
        if op.effect in (Effect.NONE, Effect.READ):
            name = cast(Attrs, node.attr).given.get(WAS_NAMED) if node.automatic else node.name.rpartition("/")[2]
            when = node.control_inputs if op.effect is Effect.READ else ()
            key: Hashable = key_of(op.value) if isinstance(op, Const) else op.key, name, when, *inputs
        else:
            key = object()
        number = self._by_key.setdefault(key, len(self._by_key))
        if is_candidate:
            self.nodes.setdefault(number, []).append(node)
        return number
