"""A plan run node by node, as the reference engine runs it, less the work that the graph's types make needless.

A `settled` node skips its checks. From the first checked node or large value on, values are freed after their last use.
"""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.running.evaluate import blamed, evaluate
from tensorflow_hs.running.plan import Plan, Tracer
from tensorflow_hs.running.resources import Resources

SMALL_BYTES = 512  # less than a node takes, so not worth freeing


class Stepwise:
    def __init__(self, plan: Plan, resources: Resources, tracer: Tracer | None) -> None:
        self.plan = plan
        self.resources = resources
        self.tracer = tracer
        self.doubted: Container[str] = ()
        """The settled nodes that need their checks all the same."""
        refs = {node.name for node in plan.special if node.definition.gives_ref}
        if tracer is not None or any(x.known is not None for x in plan.feeds.values()):
            self.doubted = {node.name for node in plan.nodes}
        elif refs:
            self.doubted = {node.name for node in plan.nodes if not refs.isdisjoint(node.operands)}

    @cached_property
    def last_user(self) -> dict[str, NodeDef | None]:
        """For each value, the node after which it is freed; None for a fetch."""
        users = {name: node for node in self.plan.nodes for name in node.operands}
        return users | dict.fromkeys(self.plan.fetches)

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        values: dict[str, Any] = dict(zip(self.plan.feeds, feeds))
        doubted, asarray, all_small = self.doubted, np.asarray, True
        with self.resources.lock, np.errstate(all="ignore"):
            for node in self.plan.nodes:
                operands = node.operands
                if node.settled and node.name not in doubted:
                    try:
                        if len(operands) == 2:  # a call with no `*` is quicker
                            result = node.definition.kernel(values[operands[0]], values[operands[1]])
                        elif not operands:
                            result = node.definition.kernel()
                        elif len(operands) == 1:
                            result = node.definition.kernel(values[operands[0]])
                        else:
                            result = node.definition.kernel(*map(values.__getitem__, operands))
                        result = values[node.name] = asarray(result, node.types[0].dtype)
                    except Exception as error:
                        raise blamed(node, error) from (None if isinstance(error, Error) else error)
                    if all_small and result.nbytes <= SMALL_BYTES:
                        continue
                else:
                    self._checked(node, values)
                all_small = False
                for name in operands:
                    if self.last_user[name] is node:
                        values[name] = None
            return [values[name].copy() for name in self.plan.fetches]

    def _checked(self, node: NodeDef, values: dict[str, Any]) -> None:
        outputs = evaluate(node, [values[name] for name in node.operands], self.resources, self.tracer)
        for index, output in enumerate(outputs):
            name = spell(node.name, index)
            if name in self.last_user:
                values.setdefault(name, output)

    def explain(self, feeds: Sequence[Array]) -> str:
        return str(self.plan)
