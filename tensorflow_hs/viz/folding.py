"""What a picture shows: boxes, and arrows between them. A box is a node, or many nodes folded into one."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorflow_hs.building.draft import BY_NAME
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.viz.bodies import Entry, has_bodies

MAX_BOXES = 240
MAX_DEPTH = 8
FEW_OPS = 4
MAX_INK = 4_000  # the rows that all arrows cross, which is what makes a layout slow and a picture a tangle
RANGES = 16  # the boxes that a crowd is folded into, where no scope holds it


@dataclass(eq=False)
class Box:
    """A node, a scope, the nodes of one call, or a range of neighbours. A scope that is open has `parts`.

    A loop or a branch is the scope of its own name, and its own node is the last member.
    """

    name: str
    members: list[int]
    """Places in the list of nodes."""
    is_scope: bool = False
    parts: list[Box] = field(default_factory=list)

    @property
    def is_node(self) -> bool:
        return not self.is_scope and len(self.members) == 1


class Wire(NamedTuple):
    """One input of one node."""

    source: int
    target: int
    spelling: str
    is_back: bool = False
    """Whether it takes a carry to the next iteration."""


class Folding:
    """A graph in few enough boxes to read. Two of its nodes may have one name, as those of two futures do."""

    def __init__(self, nodes: Sequence[NodeDef], fold: int, scope: str = "") -> None:
        self.nodes = list(nodes)
        self.wires = self._wires()
        self.scope, self.fold = scope, fold
        budget = max(MAX_BOXES, fold)
        while True:
            self._fold(budget)
            if budget <= RANGES or fold > MAX_BOXES or self._ink() <= MAX_INK:
                break
            budget = min(budget, len(self.boxes)) * 2 // 3

    def _wires(self) -> list[Wire]:
        """An input means the latest node of its name, but a carry's next value is to come. A missing one is added."""
        places = {node.name: place for place, node in reversed(list(enumerate(self.nodes)))}
        wires: list[Wire] = []
        carried: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)  # by the name of their loop

        def connect(target: int, spelling: str, is_back: bool = False) -> None:
            if (name := node_name(spelling)) not in places:
                places[name] = len(self.nodes)
                self.nodes.append(NodeDef(name, BY_NAME))
            wires.append(Wire(places[name], target, spelling, is_back))

        for target, node in enumerate(self.nodes.copy()):
            inputs = node.input
            if isinstance(node.definition, Entry):
                carried[node.name.rpartition("/")[0]] += [(target, spelling) for spelling in inputs[1:]]
                inputs = inputs[:1]
            for spelling in inputs:
                connect(target, spelling)
            for carry, spelling in carried.pop(node.name, ()):
                connect(carry, spelling, is_back=True)
            places[node.name] = target
        return wires

    def _fold(self, budget: int) -> None:
        """Opens the scopes of at most `fold` parts, outer and small ones first, while the budget lasts."""
        self.top = _thinned(self._parts(self.scope, range(len(self.nodes))), budget)
        self.scopes: list[Box] = []
        budget -= len(self.top)
        todo = sorted((1, len(box.members), box.name, box) for box in self.top if box.is_scope)
        while todo:
            depth, _, _, scope = heapq.heappop(todo)
            parts = self._parts(scope.name, scope.members)
            if len(parts) <= min(self.fold, budget) and depth <= MAX_DEPTH:
                scope.parts, budget = parts, budget - len(parts)
                self.scopes.append(scope)
                for box in parts:
                    if box.is_scope:
                        heapq.heappush(todo, (depth + 1, len(box.members), box.name, box))
        every = [*self.top, *(part for scope in self.scopes for part in scope.parts)]
        self.boxes = sorted((box for box in every if not box.parts), key=lambda box: box.members[0])
        self.box_of = {place: number for number, box in enumerate(self.boxes) for place in box.members}
        self.arrows: dict[tuple[int, int, str], list[Wire]] = {}
        for wire in self.wires:
            source, target = self.box_of[wire.source], self.box_of[wire.target]
            if source != target or self.boxes[source].is_node:
                exact = self.boxes[source].is_node and self.boxes[target].is_node
                kind = "^" if wire.spelling.startswith("^") else wire.spelling if exact else ""
                self.arrows.setdefault((source, target, kind), []).append(wire)

    def _parts(self, scope: str, members: Sequence[int]) -> list[Box]:
        """The nodes that are right in a scope, and the scopes in it. A stand-in is in none.

        A scope that is all one call, as a layer's is, folds under its own name or not at all.
        """
        scopes: dict[str, Box] = {}
        calls: defaultdict[object, list[int]] = defaultdict(list)
        is_one_call = scope != self.scope and len({_call_of(self.nodes[place]) for place in members}) == 1
        for place in members:
            node = self.nodes[place]
            path = node.name + "/" * has_bodies(node)
            end = -1 if node.op == BY_NAME else path.find("/", len(scope) + 1 if scope else 1)
            if end < 0:
                calls[(node.automatic and not is_one_call and _call_of(node)) or place].append(place)
            else:
                name = node.name[:end]
                scopes.setdefault(name, Box(name, [], is_scope=True)).members.append(place)
        loose = [box for places in calls.values() for box in self._call(places)]
        return sorted([*scopes.values(), *loose], key=lambda box: box.members[0])

    def _call(self, places: list[int]) -> list[Box]:
        """A call such as `minimize_with` folds as a scope does. Its many op types tell it from one op in a loop."""
        origin = self.nodes[places[0]].origin
        if origin and len(places) > self.fold and len({self.nodes[place].op for place in places}) > FEW_OPS:
            return [Box(origin.source.rpartition("yield from ")[2] or origin.place, places)]
        return [Box(self.nodes[place].name, [place]) for place in places]

    def _ink(self) -> int:
        rows: Counter[int] = Counter()
        for source, target, _ in sorted(self.arrows):
            if source < target:
                rows[target] = max(rows[target], rows[source] + 1)
        return sum(abs(rows[target] - rows[source]) + 2 for source, target, _ in self.arrows)


def _call_of(node: NodeDef) -> object:
    return node.origin and (node.origin.code, node.origin.offset)


def _thinned(parts: list[Box], budget: int) -> list[Box]:
    """Folds runs of neighbours, if there are too many parts. A few scopes among them stay as they are."""
    if len(parts) <= budget:
        return parts
    scopes = [box for box in parts if box.is_scope]
    kept, crowd = (scopes, [box for box in parts if not box.is_scope]) if len(scopes) <= budget // 4 else ([], parts)
    size = -(-len(crowd) // RANGES)
    runs = [crowd[start : start + size] for start in range(0, len(crowd), size)]
    return kept + [
        Box(f"{run[0].name} … {run[-1].name}", [place for box in run for place in box.members]) if run[1:] else run[0]
        for run in runs
    ]
