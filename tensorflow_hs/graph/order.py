"""Which nodes a result needs, and the order that a run takes them in."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from operator import attrgetter

from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, node_name, spell

SERIAL = attrgetter("serial")


def ancestors(
    lookup: Callable[[str], NodeDef], roots: Iterable[str], fed: Container[str] = (), *, controls: bool = True
) -> list[NodeDef]:
    """The nodes behind some inputs ("x", "x:1", "^x"), and none behind a fed one, in creation order."""
    found: dict[str, NodeDef] = {}
    todo = list(roots)
    for spelling in todo:  # which grows meanwhile
        if spelling in found or spelling in fed:
            continue
        try:
            node = found[spelling] = lookup(spelling)
        except KeyError:  # most inputs are spelled as their nodes are named
            node = lookup(node_name(spelling))
            if node.name in found or (spelling[0] == "^" and _is_fed_whole(node, fed)):
                continue
            found[node.name] = node
        todo += node.operands
        if node.input is not node.operands and controls:
            todo += [spelling for spelling in node.input if spelling[0] == "^"]
    return sorted(found.values(), key=SERIAL)


def _is_fed_whole(node: NodeDef, fed: Container[str]) -> bool:
    return node.name in fed and all(spell(node.name, index) in fed for index in range(len(node.types)))


def last_writes(nodes: Sequence[NodeDef]) -> dict[str, NodeDef]:
    """For each node that is a write or waits for one, the latest such write. The nodes are in creation order."""
    last: dict[str, NodeDef] = {}
    write = Effect.WRITE
    for node in nodes:
        if node.definition.effect is write:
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
