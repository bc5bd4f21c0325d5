"""A plan is one run, decided in advance: the nodes that it needs, in the order that it takes them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.function import specialised, with_inner_nodes
from tensorflow_hs.graph.op import Undefined
from tensorflow_hs.graph.order import ancestors, run_order
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.graph.types import TensorType


@dataclass(frozen=True, repr=False)
class Plan:
    """Tensors are named as inputs are: "x" or "x:1". A fed tensor keeps its fed value, even if its node must run."""

    nodes: Sequence[NodeDef]
    feeds: Mapping[str, TensorType]
    fetches: Sequence[str]
    targets: Sequence[str]
    """The names of the nodes that are run for their effect."""

    def __str__(self) -> str:
        lines = [f"{name}: {x} = feed" for name, x in self.feeds.items()]
        for node in self.nodes:
            types = f": {', '.join(map(str, node.types))}" if node.types else ""
            lines.append(f"{node.name}{types} = {node.op}({', '.join(node.input)})")
        return "\n".join([*lines, f"return {', '.join(self.fetches)}".rstrip()])


def plan_for(graph: NodeTable, feeds: Mapping[str, TensorType], fetches: Sequence[str], targets: Sequence[str]) -> Plan:
    needed = ancestors(graph.by_name.__getitem__, [*fetches, *(f"^{name}" for name in targets)], feeds)
    for node in needed:
        if node.op == "Placeholder" and node.definition.built_in:
            raise RunError(
                f"The placeholder {node.name!r} needs a feed of {node.types[0]}. "
                "Pass one as `run(fetches, {placeholder: data})`; an initializer gets none.",
                node.origin,
            )
    return Plan(specialised(run_order(needed), fetches), feeds, fetches, targets)


def require_definitions(plan: Plan) -> None:
    """A numpy engine refuses a plan that it cannot finish before it starts on it."""
    nodes = with_inner_nodes(plan.nodes)
    if Undefined in {type(node.definition) for node in nodes}:
        raise importlib.import_module("tensorflow_hs.formats.refusals").refusal(nodes)


Within = tuple[tuple[NodeDef, int], ...]


@dataclass(frozen=True)
class NodeRun:
    """What a session's tracer is told after each node has run. The arrays are read-only."""

    node: NodeDef
    inputs: Sequence[Any]
    outputs: Sequence[Any]
    started: float
    """By `time.perf_counter`."""
    seconds: float
    """That of a loop or a branch includes the nodes in it, of which the tracer has been told already."""
    within: Within = ()
    """The loops and branches that the node is in, outermost first, each with the number of its step, from 0."""

    def __repr__(self) -> str:
        return f"<NodeRun of {self.node.op} {self.node.name!r}, {self.seconds * 1e6:.0f} µs>"


Tracer = Callable[[NodeRun], object]
