"""Adds finished nodes to the graph, such as those of a file. Haskell: `addGraphDef`, which checks nothing."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import replace

from tensorflow_hs.building.draft import Draft, check_name, lineage
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.op_def import definition_of
from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.graph.op import Undefined
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output, node_name
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.monad.action import describe


def add_graph_def(graph: GraphDef) -> Build[None]:
    """Adds a graph's nodes, under their own names and devices. They can then be looked up, run and differentiated.

    They may come in any order, and may take inputs from the nodes that are there already.
    """

    def add(draft: Draft) -> None:
        if not isinstance(graph, GraphDef):
            raise BuildError(f"Wanted a GraphDef, but got {describe(graph)}.")
        for node in _inputs_first(graph.node, draft):
            try:
                joined = _joined(node, draft)
            except Error as error:
                raise error.about(f"In the node {node.name!r}:") from error.__cause__
            draft.insert(joined)

    return edit(add)


def _joined(node: NodeDef, draft: Draft) -> NodeDef:
    outputs = [Output.parse(spelling) for spelling in node.input if not spelling.startswith("^")]
    parents = [draft.nodes[output.name] for output in outputs]
    carried = None if isinstance(node.definition, Undefined) else node.definition
    definition = definition_of(node.op, node.attr, carried, None)
    typed = typed_op(definition, [parent.output_type(output.index) for parent, output in zip(parents, outputs)])
    return replace(
        node,
        definition=definition,
        operands=tuple(map(str, outputs)),
        types=typed.types,
        origin=node.origin or draft.origin,
        serial=draft.next_serial,
        lineage=lineage(typed, parents),
        settled=typed if typed.settled else None,
    )


def _inputs_first(nodes: Sequence[NodeDef], draft: Draft) -> list[NodeDef]:
    """The nodes in their own order, except that each waits for its inputs."""
    places: dict[str, int] = {}
    for place, node in enumerate(nodes):
        check_name(node.name.lstrip("_") if isinstance(node.name, str) else node.name)  # TensorFlow's own may start so
        if places.setdefault(node.name, place) != place:
            raise BuildError(f"The graph has two nodes named {node.name!r}.")
    waits = [0] * len(nodes)
    users: list[list[int]] = [[] for _ in nodes]
    for place, node in enumerate(nodes):
        for name in map(node_name, node.input):
            if name in places:
                waits[place] += 1
                users[places[name]].append(place)
            elif name not in draft.nodes:
                raise BuildError(f"{node.op} {node.name!r} takes the input {name!r}, but there is no such node.")
    ready = [place for place, count in enumerate(waits) if not count]
    ordered = []
    while ready:
        place = heapq.heappop(ready)
        ordered.append(nodes[place])
        for user in users[place]:
            waits[user] -= 1
            if not waits[user]:
                heapq.heappush(ready, user)
    if len(ordered) < len(nodes):
        raise _cycle({node.name: node for node, count in zip(nodes, waits) if count})
    return ordered


def _cycle(stuck: dict[str, NodeDef]) -> BuildError:
    path: dict[str, NodeDef] = {}
    name = next(iter(stuck))
    while name not in path:
        path[name] = stuck[name]
        name = next(parent for parent in map(node_name, stuck[name].input) if parent in stuck)
    cycle = list(path.values())[list(path).index(name) :]
    loops = [node for node in cycle if node.op in ("Merge", "NextIteration")]
    shown = ", ".join(f"{node.op} {node.name!r}" for node in (loops or cycle)[:4])
    return BuildError(f"The graph has a cycle, through {shown}.{' Loops are not supported.' if loops else ''}")
