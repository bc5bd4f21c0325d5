"""TensorFlow 1's branches, each of which becomes an `If`.

A `Switch` gives its input on one of two outputs, and the other is dead, as is all that is computed from it. A `Merge`
gives whichever of its inputs is alive. So the nodes that live only if some predicate is true are a branch.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from tensorflow_hs.formats.converting.bodies import (
    Body,
    Nodes,
    behind,
    controls,
    data,
    effect_of,
    in_order,
    is_raw,
    needed,
    rewired,
    traced,
)
from tensorflow_hs.formats.converting.frames import MERGES, SWITCHES
from tensorflow_hs.formats.limits import check_nesting
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, Output, node_name, spell

_Guard: TypeAlias = frozenset[tuple[str, int]]
"""A tensor is alive when each of these predicates has this value."""

_FREE = ("Identity", "Const", *SWITCHES)  # It costs nothing to have these in several `If`s.


@dataclass(eq=False)
class _Choice:
    """The `Merge`s that become one `If`, since their branches share work."""

    predicate: str
    merges: list[NodeDef]
    inside: dict[str, NodeDef]


def without_switches(nodes: Nodes) -> Nodes:
    """The nodes, with an `If` for each outermost branch. A `Switch` or `Merge` that fits no `If` stays as it is."""
    return _Branches(nodes).converted() if any(is_raw(node, *MERGES) for node in nodes.values()) else nodes


class _Branches:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = dict(nodes)
        self._guards: dict[str, _Guard] = {}
        self._places: dict[str, int] = {}
        self._choices: dict[str, _Choice] = {}
        """For each `Merge`, and each node in a branch that is not free."""
        for place, node in enumerate(in_order(nodes)):
            self._places[node.name] = place
            guards = [guard for guard in map(self._guard, node.input) if guard]
            guard = guards[0].union(*guards[1:]) if len(set(guards)) > 1 else next(iter(guards), frozenset())
            if is_raw(node, *MERGES) and (predicate := self._chooser(node)):
                guard -= {(predicate, 0), (predicate, 1)}
                if not guard:
                    self._choose(node, predicate)
            check_nesting(len(guard))
            self._guards[node.name] = guard

    def _predicate(self, name: str) -> str | None:
        """What a `Switch` goes by."""
        node = self._nodes.get(name)
        return traced(self._nodes, data(node)[1])[0] if node and is_raw(node, *SWITCHES) and data(node)[1:] else None

    def _guard(self, spelling: str) -> _Guard:
        name = node_name(spelling)
        guard, predicate = self._guards.get(name, frozenset()), self._predicate(name)
        return guard | {(predicate, Output.parse(spelling).index)} if predicate and spelling[0] != "^" else guard

    def _chooser(self, merge: NodeDef) -> str | None:
        """The predicate that says which input of a `Merge` is alive."""
        if len(data(merge)) != 2:
            return None
        first, second = map(self._guard, data(merge))
        opposed = [predicate for predicate, value in first if (predicate, 1 - value) in second]
        return opposed[0] if len(opposed) == 1 else None

    def _choose(self, merge: NodeDef, predicate: str) -> None:
        """A `Merge` joins the others whose work it shares. If it needs their results, it does that work again."""
        names = needed(lambda name: self._nodes[name].input if self._guards.get(name) else (), data(merge))
        inside = {name: self._nodes[name] for name in names if self._guards.get(name)}
        shared = [name for name in inside if name in self._choices]
        others = list(dict.fromkeys(self._choices[name] for name in shared))
        if others and self._waits_for(others, [*data(merge), *(x for each in others for x in each.inside)]):
            if any(effect_of(inside[name]) in (Effect.WRITE, Effect.STATE) for name in shared):
                return
            others = []
        choice = _Choice(predicate, [*(x for each in others for x in each.merges), merge], inside)
        for each in others:
            inside |= each.inside
        owned = [name for name, node in inside.items() if node.op not in _FREE]
        self._choices |= dict.fromkeys([*owned, *(x.name for x in choice.merges)], choice)

    def _waits_for(self, choices: list[_Choice], roots: list[str]) -> bool:
        merges = {merge.name for choice in choices for merge in choice.merges}
        first = min(map(self._places.__getitem__, merges))
        before = needed(lambda name: self._nodes[name].input if self._places.get(name, -1) > first else (), roots)
        return not merges.isdisjoint(before)

    def converted(self) -> Nodes:
        choices = dict.fromkeys(each for name, each in self._choices.items() if not self._guards[name])
        predicates = {choice.predicate for choice in choices}
        gone = {name for choice in choices for name in choice.inside}
        for name, node in self._nodes.items():  # as are the ends that lead nowhere
            switched = self._predicate(name) in predicates or any(x in predicates for x, _ in self._guards[name])
            if switched and node.op in _FREE:
                gone.add(name)
        used = {spelling for node in self._nodes.values() for spelling in node.input}
        nodes = self._nodes | {node.name: node for choice in choices for node in self._if(choice, used)}
        kept = behind(nodes, [name for name in nodes if name not in gone])
        return {name: node for name, node in nodes.items() if name in kept}

    def _if(self, choice: _Choice, used: set[str]) -> Iterator[NodeDef]:
        """The `If`, and its results under the names of the `Merge`s."""
        entering = {
            spelling: data(self._nodes[node_name(spelling)])[0]
            for node in [*choice.inside.values(), *choice.merges]
            for spelling in data(node)
            if node_name(spelling) not in choice.inside and self._predicate(node_name(spelling))
        }
        inside = {name: rewired(node, entering) for name, node in choice.inside.items()}
        sides = [self._side(choice, value, used) for value in (0, 1)]
        inputs = [entering.get(x, x) for _, results in sides for x in results]
        inputs += [x for node in inside.values() for x in node.input]
        inputs += [x for name in dict.fromkeys(map(node_name, entering)) for x in controls(self._nodes[name])]
        inputs += [x for merge in choice.merges for x in controls(merge)]
        made = {name for extra, _ in sides for name in extra}
        outside = [x for x in dict.fromkeys(inputs) if node_name(x) not in inside and x not in made]
        arguments = [x for x in outside if x[0] != "^"]
        branches = [
            Body(inside | extra, arguments, [entering.get(x, x) for x in results]).pruned() for extra, results in sides
        ]
        dtypes = [[merge.attr.get("T"), INT32][: 1 + (f"{merge.name}:1" in used)] for merge in choice.merges]
        name, first = f"{choice.merges[0].name}.choice", 0
        waits = [x for x in outside if x[0] == "^"]
        declared = {source: self._nodes[node_name(x)].attr.get("T") for x, source in entering.items()}
        attr = {
            "branches": branches,
            "Tin": [*map(declared.get, arguments)],
            "Tout": [x for each in dtypes for x in each],
        }
        yield NodeDef(name, "If", [choice.predicate, *arguments, *waits], choice.merges[0].device, attr)
        for merge, each in zip(choice.merges, dtypes):
            op, outputs = "IdentityN" if each[1:] else "Identity", [spell(name, first + at) for at in range(len(each))]
            yield replace(merge, op=op, input=outputs, attr={"T": each if each[1:] else each[0]}, unknown=None)
            first += len(each)

    def _side(self, choice: _Choice, value: int, used: set[str]) -> tuple[dict[str, NodeDef], list[str]]:
        """The results of one branch. A `Merge` also gives the number of its live input, which takes a new constant."""
        constants, results = {}, []
        for merge in choice.merges:
            at = int((choice.predicate, value) in self._guard(data(merge)[1]))
            results.append(data(merge)[at])
            if f"{merge.name}:1" in used:
                results.append(name := f"{merge.name}.index")
                constants[name] = NodeDef(name, "Const", attr={"dtype": INT32, "value": np.array(at, INT32)})
        return constants, results
