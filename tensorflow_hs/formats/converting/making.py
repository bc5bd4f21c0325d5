"""Adds converted nodes to the graph. A recipe is followed when its turn comes, since by then its inputs have types."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorflow_hs import lenses
from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.context import with_node_dependencies, with_state_lens
from tensorflow_hs.building.importing import add_nodes
from tensorflow_hs.building.monad import Build, BuildDo, edit
from tensorflow_hs.building.op_def import op_attr
from tensorflow_hs.building.state import get_state, render, tensor_from_name
from tensorflow_hs.building.tensor import Tensor, Value, encode_output
from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.formats.converting.bodies import (
    MALFORMED,
    Body,
    Nodes,
    Recipe,
    controls,
    data,
    effect_of,
    in_order,
    is_raw,
)
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import GraphDef, NodeDef, node_name, spell
from tensorflow_hs.ops.casting import Cast
from tensorflow_hs.ops.sources import identity


@Build.do
def made(nodes: Nodes, inputs: Mapping[str, Any]) -> BuildDo[None]:
    """Adds the nodes, with `inputs` in the place of the tensors that have those names."""
    waiting: list[NodeDef] = []
    left = dict(inputs)
    for node in in_order(nodes):
        if isinstance(node.definition, Recipe):
            names = {each.name for each in waiting}
            yield from _plain(waiting, {key: left.pop(key) for key in list(left) if node_name(key) in names})
            waiting = [(yield from _followed(node, node.definition))]
        else:
            waiting.append(node)
    yield from _plain(waiting, left)


def _plain(nodes: Sequence[NodeDef], inputs: Mapping[str, Any]) -> Build[None]:
    return edit(functools.partial(add_nodes, graph=GraphDef(nodes), scope=None, inputs=inputs))


@Build.do
def _followed(node: NodeDef, recipe: Recipe) -> BuildDo[NodeDef]:
    """Adds the parts of a node. What it gives passes their results on, under the node's name."""

    @Build.do
    def parts() -> BuildDo[list[Value]]:
        given = yield from Build.traverse(tensor_from_name, data(node))
        results = recipe.make(*given)
        return (yield from Build.traverse(render, (yield from results) if isinstance(results, Build) else results))

    action = with_state_lens(lenses.current_scope, lambda _: (f"{node.name.lstrip('_')}.parts",), parts())
    action = with_state_lens(lenses.default_device, lambda _: node.device or None, action)
    action = with_state_lens(lenses.default_control_inputs, lambda _: frozenset(map(node_name, controls(node))), action)
    try:
        results = yield from action
    except Error as error:
        raise error.about(f"In the node {node.name!r}:") from error.__cause__
    except MALFORMED as error:
        raise BuildError(f"{node.op} {node.name!r} has the wrong inputs or attributes: {error!r}.") from error
    dtypes = tuple(y.dtype for y in results)
    op, attr = ("Identity", dtypes[0]) if len(results) == 1 else ("IdentityN", dtypes)
    inputs = [*(spell(y.source.name, y.index) for y in results), *controls(node)]
    return NodeDef(node.name, op, inputs, node.device, {} if attr is None else {"T": attr})


@Build.do
def called(body: Body, arguments: Sequence[Tensor], dtypes: Sequence[object] = ()) -> BuildDo[list[Tensor]]:
    """Adds a body's nodes in the current scope, and gives its results, of which the first waits for its effects."""
    if len(arguments) != len(body.arguments):
        raise BuildError(f"A function takes {len(body.arguments)} arguments, but gets {len(arguments)}.")
    prefix = "".join(f"{scope}/" for scope in (yield from get_state()).current_scope)
    body = _without_idle_waits(body).pruned()
    used = {*body.results, *(x for node in body.nodes.values() for x in node.input)}
    names = {x: x.replace(node_name(x), prefix + node_name(x), 1) for x in [*used, *body.effects]}
    for name, x in zip(body.arguments, arguments):
        if name in used:
            names[name] = encode_output((yield from render(x)))
    nodes = [
        replace(node, name=prefix + name, input=[names[x] for x in node.input]) for name, node in body.nodes.items()
    ]
    yield from made({node.name: node for node in nodes}, {})
    found = yield from Build.traverse(tensor_from_name, [names[result] for result in body.results])
    results = yield from all_typed(found, dtypes)
    if body.effects:
        waits = [node_name(names[effect]) for effect in body.effects]
        results[0] = yield from with_node_dependencies(waits, render(results[0]).map(identity).bind(render))
    return results


def typed(x: Tensor, dtype: object) -> Build[Tensor]:
    """What an op with no definition gives has no dtype here, though what goes into a body or out of one needs it."""
    if x.dtype is not None:
        return Build.from_value(x)
    return render(apply(Cast(dtype), x, params=op_attr("SrcT", dtype)) if isinstance(dtype, np.dtype) else identity(x))


def all_typed(xs: Sequence[Tensor], dtypes: Sequence[object]) -> Build[list[Tensor]]:
    """The dtypes may be fewer than the tensors."""
    return Build.sequence(map(typed, xs, itertools.chain(dtypes, itertools.repeat(None))))


def _without_idle_waits(body: Body) -> Body:
    """TensorFlow ties constants and reads to a body by control inputs, which would keep them from being hoisted."""
    reads_only = all(effect_of(node) is not Effect.WRITE for node in body.nodes.values())
    harmless = ["Identity", "NoOp", "Const", *["ReadVariableOp"] * reads_only]
    busy: set[str] = set()
    nodes = {}
    for node in in_order(body.nodes):
        nodes[node.name] = replace(node, input=[x for x in node.input if x[0] != "^" or x[1:] in busy])
        if not is_raw(node, *harmless) or not busy.isdisjoint(map(node_name, node.input)):
            busy.add(node.name)
    return replace(body, nodes=nodes, effects=[x for x in body.effects if node_name(x) in busy])
