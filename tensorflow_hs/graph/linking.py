"""Works out what a node means from what it shows: its op type, its attributes and its inputs.

A node that was read from a file, written by hand or changed through a lens joins a graph this way.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace

from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.graph.op import Undefined, definition_of, type_of
from tensorflow_hs.graph.records import NodeDef, Output, lineage, node_name
from tensorflow_hs.graph.typed_op import typed_op


def linked(node: NodeDef, lookup: Callable[[str], NodeDef], serial: int) -> NodeDef:
    """The node with its definition and its types, in a graph that has its inputs."""
    try:
        outputs = [Output.parse(spelling) for spelling in node.input if not spelling.startswith("^")]
        parents = tuple(lookup(output.name) for output in outputs)
        carried = node.definition
        is_carried = not isinstance(carried, Undefined) or (carried.count and type_of(carried) == node.op)
        definition = definition_of(node.op, node.attr, carried if is_carried else None, None)
        typed = typed_op(definition, [parent.output_type(output.index) for parent, output in zip(parents, outputs)])
    except Error as error:
        raise error.about(f"In the node {node.name!r}:") from error.__cause__
    return replace(
        node,
        definition=definition,
        operands=tuple(map(str, outputs)),
        types=typed.types,
        serial=serial,
        lineage=lineage(typed.seed, [*parents, *map(lookup, node.control_inputs)]),
        parents=parents,
        static=typed.static,
    )


def relinked(nodes: Iterable[NodeDef]) -> list[NodeDef]:
    """A whole graph whose nodes may have been changed. Those before the first change stay the objects that they are."""
    graph: dict[str, NodeDef] = {}
    changed = False
    for node in in_dependency_order(list(nodes), ()):
        new = linked(node, graph.__getitem__, len(graph))
        changed = changed or _meaning(new) != _meaning(node)
        graph[node.name] = new if changed else node
    return list(graph.values())


def _meaning(node: NodeDef) -> object:
    return node.definition.key, node.operands, node.serial, node.lineage, [*map(id, node.parents)]


def in_dependency_order(nodes: Sequence[NodeDef], present: Container[str]) -> list[NodeDef]:
    """The nodes in their own order, except that each waits for those of its inputs that are not `present`."""
    places: dict[str, int] = {}
    for place, node in enumerate(nodes):
        if places.setdefault(node.name, place) != place:
            raise BuildError(f"The graph has two nodes named {node.name!r}.")
    waits = [0] * len(nodes)
    users: list[list[int]] = [[] for _ in nodes]
    for place, node in enumerate(nodes):
        for name in map(node_name, node.input):
            if name in places:
                waits[place] += 1
                users[places[name]].append(place)
            elif name not in present:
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
