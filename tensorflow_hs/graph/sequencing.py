"""Spells out the order of a run as control inputs, for a runtime in which only inputs order one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, node_name


def sequenced(nodes: Iterable[NodeDef]) -> Iterator[NodeDef]:
    """Nodes in `run_order`, where each write now waits for all before it, and each dequeue or draw for the last.

    No read needs a new input: in that order, it comes after only those writes that it waits for.
    """
    loose: dict[str, None] = {}  # the nodes that nothing waits for yet
    last: list[str] = []
    for node in nodes:
        effect, sources, waits = node.definition.effect, set(map(node_name, node.input)), []
        if effect is Effect.WRITE:
            waits = list(loose)
        elif effect is Effect.STATE and node.operands:  # one with none is a variable, a queue or a placeholder
            waits, last = last, [node.name]
        for name in (*sources, *waits):
            loose.pop(name, None)
        loose[node.name] = None
        added = [f"^{name}" for name in waits if name not in sources]
        yield replace(node, input=(*node.input, *added)) if added else node
