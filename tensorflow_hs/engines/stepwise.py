"""A plan run node by node, as the reference engine runs it, less the work that the graph's types make needless.

A node whose shapes were all known when it was made skips its checks, and each value is freed after its last use.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorflow_hs.build.constants import Const
from tensorflow_hs.engines.evaluate import blamed, evaluate
from tensorflow_hs.engines.plan import Plan, Tracer
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.resources import Resources


class Stepwise:
    def __init__(self, plan: Plan, resources: Resources, tracer: Tracer | None) -> None:
        self.plan = plan
        self.resources = resources
        self.tracer = tracer
        self.constants: dict[str, Array] = {}
        self.steps: list[tuple[NodeDef, bool]] = []
        """Each node, and whether its kernel can be trusted with no checks."""
        self.last_user: dict[str, NodeDef | None] = {}
        """For each value, the node after which it is freed; None for a fetch."""

        trusting = tracer is None and all(x.known is None for x in plan.feeds.values())
        # The tensors that are sure to be arrays of just the type that they were built with.
        settled = {name for name, x in plan.feeds.items() if _is_settled(x) and x.dtype.kind not in "iu"}
        last_user, pure, previous = self.last_user, Effect.NONE, None
        for node in plan.nodes:
            op = node.definition
            if type(op) is Const and trusting:
                self.constants[node.name] = op.value
                settled.add(node.name)
                continue
            trusted = False
            if op.outputs is None and not op.gives_ref and ((x := node.types[0]) is previous or _is_settled(x)):
                trusted = trusting and op.built_in and op.effect is pure and settled.issuperset(node.operands)
                # A shape rule may check an integer input's values, so one that is not known must be checked.
                if x is previous or x.dtype.kind not in "iu" or x.value is not None:
                    settled.add(node.name)
                    previous = x
            self.steps.append((node, trusted))
            for name in node.operands:
                last_user[name] = node
        last_user.update(dict.fromkeys(plan.fetches))

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        values: dict[str, Any] = self.constants | dict(zip(self.plan.feeds, feeds))
        value_of, last_user, asarray = values.__getitem__, self.last_user.get, np.asarray
        with self.resources.lock, np.errstate(all="ignore"):
            for node, trusted in self.steps:
                if trusted:
                    try:
                        result = node.definition.kernel(*map(value_of, node.operands))
                        values[node.name] = asarray(result, node.types[0].dtype)
                    except Exception as error:
                        raise blamed(node, error) from (None if isinstance(error, Error) else error)
                else:
                    self._checked(node, values)
                for name in node.operands:
                    if last_user(name) is node:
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


def _is_settled(x: TensorType) -> bool:
    return x.shape is not None and None not in x.shape and x.dtype is not None and x.dtype.kind != "V"
