"""The graph under construction, as one immutable value.

Haskell: `GraphState`, field for field. Every collection is persistent, so an old state stays valid at no cost.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import final

from immutables import Map

from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.quick import quick
from tensorflow_hs.graph.records import NodeDef, Output, Unique, picture


@final
class NodeTable(Mapping[str, NodeDef]):
    """Nodes by name, which remembers the order that they came in."""

    __slots__ = ("_by_name", "_in_order")

    def __init__(self, by_name: Map[str, NodeDef], in_order: Chain[NodeDef]) -> None:
        self._by_name = by_name
        self._in_order = in_order

    @classmethod
    def of(cls, nodes: Iterable[NodeDef] = ()) -> NodeTable:
        in_order = Chain(nodes)
        return cls(Map({node.name: node for node in in_order}), in_order)

    @property
    def by_name(self) -> Map[str, NodeDef]:
        return self._by_name

    @property
    def in_order(self) -> Chain[NodeDef]:
        return self._in_order

    def __getitem__(self, name: str) -> NodeDef:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return (node.name for node in self._in_order)

    def __len__(self) -> int:
        return len(self._in_order)

    def __repr__(self) -> str:
        return f"<NodeTable of {len(self)} nodes>"


@final
@dataclass(frozen=True, slots=True, repr=False)
class GraphState:
    """Everything that a `Build` can read or change. `GraphState()` is the empty graph."""

    rendered_nodes: Map[Hashable, NodeDef] = field(default=Map(), compare=False)
    """The pure nodes, by all that makes two of them equal: the table behind CSE."""
    rendered_node_defs: NodeTable = field(default_factory=NodeTable.of, hash=False)
    """Every node by name, in creation order."""
    node_buffer: Chain[NodeDef] = field(default=Chain())
    """The nodes that no session has taken yet."""
    next_unique: Unique = field(default=Unique(0))
    default_device: str | None = None
    current_scope: Chain[str] = field(default=Chain())
    """The name scopes, outermost first."""
    default_control_inputs: frozenset[str] = frozenset()
    initialization_nodes: Chain[str] = field(default=Chain())
    """The nodes to run, once each, before the next run."""
    summaries: Chain[Output] = field(default=Chain())

    def in_context_of(self, other: GraphState) -> GraphState:
        """This graph, with the scope, device and control inputs of another state."""
        return new_state(
            self.rendered_nodes,
            self.rendered_node_defs,
            self.node_buffer,
            self.next_unique,
            other.default_device,
            other.current_scope,
            other.default_control_inputs,
            self.initialization_nodes,
            self.summaries,
        )

    def flushed(self, pending: Iterable[str]) -> GraphState:
        """This graph once a session has taken its buffered nodes, and run all its initializers but these."""
        return new_state(
            self.rendered_nodes,
            self.rendered_node_defs,
            _NO_NODES.in_order,
            self.next_unique,
            self.default_device,
            self.current_scope,
            self.default_control_inputs,
            Chain(pending),
            self.summaries,
        )

    def __repr__(self) -> str:
        scope = f", in scope {'/'.join(self.current_scope)!r}" if self.current_scope else ""
        return (
            f"<GraphState of {len(self.rendered_node_defs)} nodes, {len(self.node_buffer)} buffered, "
            f"{len(self.initialization_nodes)} initializers pending{scope}>"
        )

    def _repr_svg_(self) -> str | None:
        return picture(self)


new_state = quick(GraphState)

_NO_NODES = NodeTable.of()

EMPTY = GraphState(rendered_node_defs=_NO_NODES, node_buffer=_NO_NODES.in_order)
