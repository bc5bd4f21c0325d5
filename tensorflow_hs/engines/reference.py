"""The meaning of a graph: a fold of its nodes over numpy kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from rpds import HashTrieMap

from tensorflow_hs.engines.interface import Executable
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.queues import FIFOQueueV2
from tensorflow_hs.running.evaluate import evaluate
from tensorflow_hs.running.plan import Plan, Tracer, require_definitions
from tensorflow_hs.running.resources import Resources


def fold(plan: Plan, feeds: Sequence[Array], resources: Resources, tracer: Tracer | None) -> list[Array]:
    """Starts from the feeds, adds each node's outputs in turn, and copies out the fetches."""
    fed = HashTrieMap(dict(zip(plan.feeds, feeds)))

    def step(values: HashTrieMap[str, Any], node: NodeDef) -> HashTrieMap[str, Any]:
        outputs = evaluate(node, [values[name] for name in node.operands], resources, tracer)
        return values.update({name: output for name, output in zip(node.outputs, outputs) if name not in fed})

    values = reduce(step, plan.nodes, fed)
    return [values[name].copy() for name in plan.fetches]


@dataclass(frozen=True)
class Folded:
    plan: Plan
    resources: Resources
    tracer: Tracer | None

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        with self.resources.lock, np.errstate(all="ignore"):  # overflow and NaN pass silently, as in TensorFlow
            return fold(self.plan, feeds, self.resources, self.tracer)

    def explain(self, feeds: Sequence[Array]) -> str:
        return str(self.plan)


class ReferenceEngine:
    def __init__(self, resources: Resources, tracer: Tracer | None) -> None:
        self.resources = resources
        self.tracer = tracer

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        require_definitions(plan)
        return Folded(plan, self.resources, self.tracer)

    def abandon(self, filled: Sequence[NodeDef], emptied: Sequence[NodeDef], failure: Exception) -> None:
        with self.resources.lock:
            for node in [*filled, *emptied]:
                if isinstance(node.definition, FIFOQueueV2):
                    queue = node.definition.perform(self.resources, node)
                    queue.failure = failure if node in filled else queue.failure
                    queue.stall = failure if node in emptied else queue.stall
            self.resources.changed.notify_all()

    def close(self) -> None:
        self.resources.close()
