"""What `add_graph_def` does with nodes from a file: it runs the passes, and adds what they give."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tensorflow_hs.building.importing import add_nodes, scoped
from tensorflow_hs.building.monad import Build, BuildDo, edit
from tensorflow_hs.errors import BuildError, FormatError
from tensorflow_hs.formats.converting.bodies import MALFORMED, Body, Nodes, is_raw, rewired, tidied
from tensorflow_hs.formats.converting.cells import CELLS, without_cells
from tensorflow_hs.formats.converting.frames import ENTERS, MERGES, without_frames
from tensorflow_hs.formats.converting.loops import with_recipes
from tensorflow_hs.formats.converting.making import made
from tensorflow_hs.formats.converting.overrides import is_overridden, with_overrides
from tensorflow_hs.formats.converting.switches import without_switches
from tensorflow_hs.formats.converting.tensor_arrays import without_tensor_arrays
from tensorflow_hs.formats.limits import check_nesting
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output

_CONVERTED = frozenset(["If", "Case", "While", "TensorArrayV3", *ENTERS, *MERGES, *CELLS])


@Build.do
def add_converted(graph: GraphDef, scope: str | None, inputs: Mapping[str, Any]) -> BuildDo[None]:
    """The arguments are those of `add_graph_def`."""
    calls = any(getattr(node.unknown, "library", None) for node in graph.node)
    if not calls and not any(node.op in _CONVERTED or is_overridden(node) for node in graph.node):
        return (yield from edit(lambda draft: add_nodes(draft, graph, scope, inputs)))
    yield from edit(lambda draft: add_nodes(draft, GraphDef(), scope, {} if isinstance(inputs, Mapping) else inputs))
    nodes, given = _cut_at(tidied(graph.node), inputs)
    try:
        if calls:  # Reading a function needs an extra.
            nodes = importlib.import_module("tensorflow_hs.formats.functions").without_calls(nodes)
        nodes = _converted(Body(without_tensor_arrays(nodes)), 0).nodes
    except FormatError as error:
        raise error.about("Cannot add the graph:") from error.__cause__
    except MALFORMED as error:
        raise BuildError(
            f"A loop, branch or call of the graph has the wrong inputs or attributes: {error!r}."
        ) from error
    prefix = f"{scope}/" if scope else ""
    placed = {prefix + name: scoped(node, prefix, nodes) for name, node in nodes.items()}
    yield from made(placed, {prefix + name: x for name, x in given.items()})


def _cut_at(nodes: Nodes, inputs: Mapping[str, Any]) -> tuple[Nodes, dict[str, Any]]:
    """Puts a node that no pass sees through after each tensor that is to be replaced, and replaces that too."""
    outputs = {name: Output.parse(str(name)) for name in inputs}
    cuts = {str(x): f"{x.name}.given_{x.index}" for x in outputs.values() if x.name in nodes}
    found = {name: rewired(node, cuts) for name, node in nodes.items()}
    found |= {cut: NodeDef(cut, "Snapshot", [tensor]) for tensor, cut in cuts.items()}
    return found, {**inputs, **{cuts[str(x)]: inputs[name] for name, x in outputs.items() if str(x) in cuts}}


def _converted(body: Body, depth: int) -> Body:
    check_nesting(depth)
    nodes = without_switches(without_frames(body.nodes))
    nodes = {name: _with_converted_bodies(node, depth + 1) for name, node in nodes.items()}
    return with_recipes(replace(body, nodes=without_cells(with_overrides(nodes))))


def _with_converted_bodies(node: NodeDef, depth: int) -> NodeDef:
    def inside(x: Any) -> Any:
        if type(x) is tuple:
            return tuple(map(inside, x))
        return _converted(x, depth) if isinstance(x, Body) else x

    if not is_raw(node, "If", "Case", "While"):
        return node
    return replace(node, attr={key: inside(value) for key, value in node.attr.items()})
