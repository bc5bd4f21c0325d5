"""A plan run node by node, as the reference engine runs it, less the work that the graph's types make needless.

A `static` node skips its checks, and each value is freed after its last use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.running.evaluate import blamed, evaluate, run_control_flow
from tensorflow_hs.running.plan import Plan, Tracer
from tensorflow_hs.running.resources import RefCell, Resources


class Stepwise:
    def __init__(self, plan: Plan, resources: Resources, tracer: Tracer | None) -> None:
        self.plan = plan
        self.resources = resources
        self.tracer = tracer
        self.checks_all = tracer is not None or any(x.known is not None for x in plan.feeds.values())
        """A tracer wants every node, and a feed may replace a constant that a static node's type came from."""
        self.last_user: dict[str, NodeDef | None] = {name: node for node in plan.nodes for name in node.operands}
        """For each value, the node after which it is freed; None for a fetch."""
        self.last_user |= dict.fromkeys(plan.fetches)
        self.control_flow: Callable[[NodeDef, Sequence[Any]], list[Any]] | None = None
        """What runs a loop or a branch, if not `interpret`."""

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        values: dict[str, Any] = dict(zip(self.plan.feeds, feeds))
        with self.resources.lock, np.errstate(all="ignore"):
            for node in self.plan.nodes:
                for name, output in zip(node.outputs, self._step(node, [values[name] for name in node.operands])):
                    if name in self.last_user:
                        values.setdefault(name, output)  # a fed tensor keeps its fed value
                for name in node.operands:
                    if self.last_user[name] is node:
                        values[name] = None
            return [values[name].copy() for name in self.plan.fetches]

    def _step(self, node: NodeDef, inputs: Sequence[Any]) -> Sequence[Any]:
        if node.static and not self.checks_all and RefCell not in map(type, inputs):
            try:
                return (np.asarray(node.definition.kernel(*inputs), node.types[0].dtype),)
            except Exception as error:
                raise blamed(node, error) from (None if isinstance(error, Error) else error)
        if isinstance(node.definition, ControlFlow) and self.tracer is None:
            return (self.control_flow or self.interpret)(node, inputs)
        return evaluate(node, inputs, self.resources, self.tracer)

    def interpret(self, node: NodeDef, inputs: Sequence[Any]) -> list[Any]:
        """Runs a loop or a branch, with its functions node by node."""
        assert isinstance(node.definition, ControlFlow)
        return run_control_flow(node, node.definition, inputs, self.call)

    def call(self, graph: FunctionGraph, arguments: Sequence[Any]) -> list[Any]:
        return graph.fold(self._step, arguments)

    def explain(self, feeds: Sequence[Array]) -> str:
        return str(self.plan)
