"""A lens for each field of `GraphState`: a getter and a setter as one value.

>>> from tensorflow_hs import GraphState, lenses
>>> lenses.default_device.get(lenses.default_device.set(GraphState(), "/cpu:0"))
'/cpu:0'
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Generic, TypeVar

from rpds import HashTrieMap

from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.records import NodeDef, Output, Unique
from tensorflow_hs.graph.state import GraphState, NodeTable, linked_table

__all__ = [
    "Lens",
    "current_scope",
    "default_control_inputs",
    "default_device",
    "initialization_nodes",
    "next_unique",
    "node_buffer",
    "rendered_node_defs",
    "rendered_nodes",
    "summaries",
]

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Lens(Generic[T]):
    """A way into one part of a state. Calling it gets that part. Haskell: `Lens' GraphState a`."""

    get: Callable[[GraphState], T]
    set: Callable[[GraphState, T], GraphState]
    name: str = "of your own"

    def modify(self, state: GraphState, function: Callable[[T], T]) -> GraphState:
        """The state with `function` applied to this part."""
        return self.set(state, function(self.get(state)))

    def __call__(self, state: GraphState) -> T:
        return self.get(state)

    def __repr__(self) -> str:
        return f"<Lens {self.name}>"


def _field(name: str, persistent: Callable[[Any], Any]) -> Lens[Any]:
    """`persistent` makes what is set immutable, so that a plain list or set may be given."""
    return Lens(attrgetter(name), lambda state, value: replace(state, **{name: persistent(value)}), name)


def _chain(items: Sequence[T]) -> Chain[T]:
    return items if isinstance(items, Chain) else Chain(items)


def _table(nodes: Mapping[str, NodeDef]) -> NodeTable:
    return nodes if isinstance(nodes, NodeTable) else linked_table(nodes.values())


rendered_nodes: Lens[Mapping[Hashable, NodeDef]] = _field("rendered_nodes", HashTrieMap.convert)
rendered_node_defs: Lens[Mapping[str, NodeDef]] = _field("rendered_node_defs", _table)
node_buffer: Lens[Sequence[NodeDef]] = _field("node_buffer", _chain)
next_unique: Lens[int] = _field("next_unique", Unique)
default_device: Lens[str | None] = _field("default_device", lambda device: device)
current_scope: Lens[Sequence[str]] = _field("current_scope", _chain)
default_control_inputs: Lens[Set[str]] = _field("default_control_inputs", frozenset)
initialization_nodes: Lens[Sequence[str]] = _field("initialization_nodes", _chain)
summaries: Lens[Sequence[Output]] = _field("summaries", _chain)
