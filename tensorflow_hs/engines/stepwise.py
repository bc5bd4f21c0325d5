"""A plan run node by node, as the reference engine runs it, less the work that the graph's types make needless.

A node whose shapes were all known when it was made skips its checks, and each value is freed after its last use.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorflow_hs.build.constants import Const
from tensorflow_hs.engines.evaluate import blamed, evaluate
from tensorflow_hs.engines.plan import Plan, Tracer
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import Array, DType
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.ops.resources import Resources

# A node, its kernel and dtype if it can be trusted with no checks, and the values that nothing needs after it.
Step = tuple[NodeDef, Callable[..., Any] | None, DType | None, list[str]]


class Stepwise:
    def __init__(self, plan: Plan, resources: Resources, tracer: Tracer | None) -> None:
        self.plan = plan
        self.resources = resources
        self.tracer = tracer
        self.constants: dict[str, Array] = {}
        trusting = tracer is None and all(x.known is None for x in plan.feeds.values())
        # The tensors that are sure to be arrays of just the type that they were built with.
        settled = {
            name
            for name, x in plan.feeds.items()
            if x.dtype is not None and x.dtype.kind in "bfc" and _is_settled(x.shape, x.dtype)
        }
        self.steps: list[Step] = []
        for node in plan.nodes:
            op = node.definition
            if type(op) is Const and trusting:
                self.constants[node.name] = op.value
                settled.add(node.name)
                continue
            trusted = False
            if op.outputs is None and not op.gives_ref:
                x = node.types[0]
                if x.dtype is not None and _is_settled(x.shape, x.dtype):
                    pure = trusting and op.built_in and op.effect is Effect.NONE
                    trusted = pure and settled.issuperset(node.operands)
                    # A shape rule may check an integer input's values, so one that is not known must be checked.
                    if x.dtype.kind not in "iu" or x.value is not None:
                        settled.add(node.name)
            self.steps.append((node, op.kernel, x.dtype, []) if trusted else (node, None, None, []))
        needed = {*plan.fetches, *self.constants}
        for node, kernel, _, dead in reversed(self.steps):
            outputs = [node.name] if kernel else [spell(node.name, index) for index in range(len(node.types))]
            for name in (*outputs, *node.operands):
                if name not in needed:
                    needed.add(name)
                    dead.append(name)

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        values = dict(zip(self.plan.feeds, feeds), **self.constants)
        with self.resources.lock, np.errstate(all="ignore"):
            for node, kernel, dtype, dead in self.steps:
                if kernel is None:
                    self._checked(node, values)
                else:
                    try:
                        values[node.name] = np.asarray(kernel(*[values[name] for name in node.operands]), dtype)
                    except Exception as error:
                        raise blamed(node, error) from (None if isinstance(error, Error) else error)
                for name in dead:
                    del values[name]
            return [values[name].copy() for name in self.plan.fetches]

    def _checked(self, node: NodeDef, values: dict[str, Any]) -> None:
        outputs = evaluate(node, [values[name] for name in node.operands], self.resources, self.tracer)
        for index, output in enumerate(outputs):
            values.setdefault(spell(node.name, index), output)

    def explain(self, feeds: Sequence[Array]) -> str:
        return str(self.plan)


def _is_settled(shape: tuple[int | None, ...] | None, dtype: DType) -> bool:
    return shape is not None and None not in shape and dtype.kind != "V"
