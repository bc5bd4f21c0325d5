"""Adds converted nodes to the graph. A recipe is followed when its turn comes, since by then its inputs have types."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensorflow_hs import lenses
from tensorflow_hs.building.context import with_state_lens
from tensorflow_hs.building.importing import add_nodes
from tensorflow_hs.building.monad import Build, BuildDo, edit
from tensorflow_hs.building.state import render, tensor_from_name
from tensorflow_hs.building.tensor import Value
from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.formats.converting.bodies import Nodes, Recipe, controls, data, in_order
from tensorflow_hs.graph.records import GraphDef, NodeDef, node_name, spell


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
    except (TypeError, ValueError, IndexError) as error:
        raise BuildError(f"{node.op} {node.name!r} has the wrong inputs or attributes: {error}.") from error
    dtypes = tuple(y.dtype for y in results)
    op, attr = ("Identity", dtypes[0]) if len(results) == 1 else ("IdentityN", dtypes)
    inputs = [*(spell(y.source.name, y.index) for y in results), *controls(node)]
    return NodeDef(node.name, op, inputs, node.device, {} if attr is None else {"T": attr})
