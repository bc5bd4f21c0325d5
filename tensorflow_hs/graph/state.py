"""The graph under construction, as one immutable value.

Haskell: `GraphState`, field for field. Every collection is persistent, so an old state stays valid at no cost.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import final

from rpds import HashTrieMap

from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.linking import relinked
from tensorflow_hs.graph.records import NodeDef, Output, Unique, picture


@final
class NodeTable(Mapping[str, NodeDef]):
    """Nodes by name, which remembers the order that they came in."""

    __slots__ = ("_by_name", "_in_order")

    def __init__(self, by_name: HashTrieMap[str, NodeDef], in_order: Chain[NodeDef]) -> None:
        self._by_name = by_name
        self._in_order = in_order

    @classmethod
    def of(cls, nodes: Iterable[NodeDef] = ()) -> NodeTable:
        in_order = Chain(nodes)
        return cls(HashTrieMap({node.name: node for node in in_order}), in_order)

    @property
    def by_name(self) -> HashTrieMap[str, NodeDef]:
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

    def __reduce__(self) -> tuple[object, ...]:
        return linked_table, (list(self._in_order),)

    def __repr__(self) -> str:
        return f"<NodeTable of {len(self)} nodes>"


def linked_table(nodes: Iterable[NodeDef]) -> NodeTable:
    """The table of nodes that come from outside, each meaning what it shows."""
    return NodeTable.of(relinked(nodes))


@final
@dataclass(frozen=True, slots=True, repr=False)
class GraphState:
    """Everything that a `Build` can read or change. `GraphState()` is the empty graph."""

    rendered_nodes: HashTrieMap[Hashable, NodeDef] = field(default_factory=HashTrieMap, compare=False)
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
        return replace(
            self,
            default_device=other.default_device,
            current_scope=other.current_scope,
            default_control_inputs=other.default_control_inputs,
        )

    def __repr__(self) -> str:
        scope = f", in scope {'/'.join(self.current_scope)!r}" if self.current_scope else ""
        return (
            f"<GraphState of {len(self.rendered_node_defs)} nodes, {len(self.node_buffer)} buffered, "
            f"{len(self.initialization_nodes)} initializers pending{scope}>"
        )

    def _repr_svg_(self) -> str | None:
        return picture(self)


EMPTY = GraphState()
