"""Where a session's random numbers come from. Each random node has its own stream, which no other can disturb."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.graph.function import specialised, with_inner_nodes
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.running.resources import Resources, Stateful

_NUMBER_OF_A_CALLER = re.compile(r"_\d+(?=/(body|then|else)/)")  # as in Scan_3/body/


@dataclass(frozen=True, kw_only=True)
class Random(Stateful, abstract=True):
    """An op that draws. As in TensorFlow, it has no seed of its own if both of these are 0."""

    seed: int = 0
    seed2: int = 0

    def perform(self, resources: Resources, node: NodeDef, /, *inputs: Any, **_: Any) -> Any:
        return self.draw(Streams.of(resources).stream(self, node), *inputs)

    def draw(self, stream: np.random.Generator, /, *inputs: Any, **_: Any) -> Any:
        raise NotImplementedError


def kind_of(node: NodeDef) -> str:
    """What tells a random node from others. An automatic name will not do: any op added before it changes that."""
    name = node.name[: node.name.rfind("/") + 1] if node.automatic else node.name
    return f"{node.op} {node.types[0]} {_NUMBER_OF_A_CALLER.sub('', name)}"


def _twins(nodes: Iterable[NodeDef]) -> dict[str, list[str]]:
    """The names of the random nodes of each kind, in creation order, those in loops and branches among them."""
    found, ordered = defaultdict(list), sorted(nodes, key=lambda node: node.serial)
    for node in with_inner_nodes(specialised(ordered, [name for each in ordered for name in each.outputs])):
        if isinstance(node.definition, Random):
            found[kind_of(node)].append(node.name)
    return found


class Streams:
    """A node's stream follows from the session's seed, the node's kind, and how many of that kind ran before it did.

    If the node has a seed of its own, its stream follows from the two seeds alone, and the session need not have one.
    """

    def __init__(self, seed: int | None) -> None:
        self.seed = str(seed)
        self.entropy = str(np.random.SeedSequence().entropy if seed is None else seed)
        self.begun: Counter[str] = Counter()
        self.by_node: dict[str, np.random.Generator] = {}
        self.kinds: dict[str, str] = {}
        """Of the nodes that have drawn, in that order. Those of an `s.function` are not in the session's graph."""
        self.unclaimed: dict[str, list[np.random.Generator]] = {}
        """Restored streams whose nodes were not in the graph yet."""

    @staticmethod
    def of(resources: Resources) -> Streams:
        return resources.get(Streams, lambda: Streams(resources.seed))

    def stream(self, op: Random, node: NodeDef) -> np.random.Generator:
        if node.name not in self.by_node:
            self.kinds[node.name] = kind = kind_of(node)
            self.by_node[node.name] = self._begin(op, kind)
        return self.by_node[node.name]

    def _begin(self, op: Random, kind: str) -> np.random.Generator:
        if self.unclaimed.get(kind):
            return self.unclaimed[kind].pop(0)
        if op.seed or op.seed2:
            return _generator(f"{self.seed} {op.seed} {op.seed2}")
        self.begun[kind] += 1
        return _generator(f"{self.entropy} {kind} {self.begun[kind]}")

    def state(self, nodes: Iterable[NodeDef]) -> dict[str, Any]:
        """All that later draws depend on, as data for JSON. `nodes` are those of the session's graph."""
        twins = _twins(nodes)
        for name, kind in self.kinds.items():
            twins[kind] += [] if name in twins[kind] else [name]
        streams = {kind: [self.by_node.get(name) for name in names] for kind, names in twins.items()}
        for kind, waiting in self.unclaimed.items():
            streams.setdefault(kind, []).extend(waiting)
        places = {kind: [x and x.bit_generator.state for x in each] for kind, each in streams.items()}
        return {"seed": self.seed, "entropy": self.entropy, "begun": dict(self.begun), "streams": places}

    @staticmethod
    def from_state(state: Mapping[str, Any], nodes: Iterable[NodeDef]) -> Streams:
        """The streams that go on from a `state`. They take effect when put in `resources.store[Streams]`."""
        made, twins = Streams(0), _twins(nodes)
        try:
            made.seed, made.entropy = str(state["seed"]), str(state["entropy"])
            made.begun = Counter({k: int(n) for k, n in state["begun"].items()})
            for kind, places in state["streams"].items():
                names = twins.get(kind, [])
                made.by_node |= {name: _resumed(place) for name, place in zip(names, places) if place}
                made.unclaimed[kind] = [_resumed(place) for place in places[len(names) :] if place]
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise FormatError(f"The saved state of the random numbers is damaged: {error!r}.") from error
        return made


def _generator(key: str) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(list(key.encode())))


def _resumed(place: Any) -> np.random.Generator:
    generator = _generator("")
    generator.bit_generator.state = place
    return generator
