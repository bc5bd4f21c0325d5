"""What `add_graph_def` does with nodes from a file: it runs the passes, and adds what they give."""

from __future__ import annotations

import importlib
from collections.abc import Mapping
from typing import Any

from tensorflow_hs.building.importing import add_nodes, scoped
from tensorflow_hs.building.monad import Build, BuildDo, edit
from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.converting.bodies import Nodes, rewired, tidied
from tensorflow_hs.formats.converting.making import made
from tensorflow_hs.formats.converting.overrides import is_overridden, with_overrides
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output


@Build.do
def add_converted(graph: GraphDef, scope: str | None, inputs: Mapping[str, Any]) -> BuildDo[None]:
    """The arguments are those of `add_graph_def`."""
    calls = any(getattr(node.unknown, "library", None) for node in graph.node)
    if not calls and not any(is_overridden(node) for node in graph.node):
        return (yield from edit(lambda draft: add_nodes(draft, graph, scope, inputs)))
    yield from edit(lambda draft: add_nodes(draft, GraphDef(), scope, {} if isinstance(inputs, Mapping) else inputs))
    nodes, given = _cut_at(tidied(graph.node), inputs)
    try:
        if calls:  # Reading a function needs an extra.
            nodes = importlib.import_module("tensorflow_hs.formats.functions").without_calls(nodes)
        nodes = with_overrides(nodes)
    except FormatError as error:
        raise error.about("Cannot add the graph:") from error.__cause__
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
