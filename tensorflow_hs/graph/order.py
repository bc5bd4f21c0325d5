"""Which nodes a result needs, and the order that a run takes them in."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter

from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, node_name

SERIAL = attrgetter("serial")


def ancestors(
    lookup: Callable[[str], NodeDef], roots: Iterable[str], fed: Container[str] = (), *, controls: bool = True
) -> list[NodeDef]:
    """The nodes behind some inputs ("x", "x:1", "^x"), and none behind a fed one, in creation order."""
    found: dict[str, NodeDef] = {}
    todo = list(roots)
    for spelling in todo:  # which grows meanwhile
        if spelling in found or spelling in fed or (name := node_name(spelling)) in found:
            continue
        node = lookup(name)
        if not (name in fed and spelling[0] == "^" and all(output in fed for output in node.outputs)):
            found[name] = node
            todo += node.operands
            if controls and len(node.input) > len(node.operands):
                todo += [f"^{name}" for name in node.control_inputs]
    return sorted(found.values(), key=SERIAL)


def last_writes(nodes: Sequence[NodeDef]) -> dict[str, NodeDef]:
    """For each node that is a write or waits for one, the latest such write. The nodes are in creation order."""
    last: dict[str, NodeDef] = {}
    for node in nodes:
        if node.definition.effect is Effect.WRITE:
            last[node.name] = node
        elif last and (writes := [last[name] for name in map(node_name, node.input) if name in last]):
            last[node.name] = max(writes, key=SERIAL)
    return last


def run_order(nodes: list[NodeDef]) -> list[NodeDef]:
    """A write waits until no other kind of node is ready, and writes go in creation order.

    So each node goes right after the last write that it waits for, and one that waits for none goes before them all.
    """
    last = last_writes(nodes)
    return sorted(nodes, key=lambda node: last[node.name].serial if node.name in last else -1) if last else nodes
