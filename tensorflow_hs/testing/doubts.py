"""Two engines may differ and both be right. When they do differ, this finds out how much of that is allowed.

It runs the program again with a little noise after each op. A result that moves under that noise, as `floor` of a
rounded 1.0 does, is ill-conditioned, and may differ by as much between engines.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorflow_hs.engines.evaluate import evaluate
from tensorflow_hs.engines.plan import Executable, Plan
from tensorflow_hs.engines.reference import Folded, ReferenceEngine
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.resources import Resources
from tensorflow_hs.ops.streams import Random
from tensorflow_hs.session.opening import OpenSession
from tensorflow_hs.session.requests import Requests
from tensorflow_hs.session.runtime import Runtime
from tensorflow_hs.testing.trial import direction


class Shaken(ReferenceEngine):
    """Two turns in a row get opposite noise, so a tie falls both ways."""

    def __init__(self, resources: Resources, turn: int) -> None:
        super().__init__(resources, None)
        self.generator, self.sign = np.random.default_rng(turn // 2), (-1) ** turn
        self.is_portable = True
        """Whether TensorFlow must give the same numbers: so far there was no race, random op, NaN or infinity."""

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        self.is_portable &= not has_race(plan)
        return _ShakenFold(plan, self)

    def shake(self, node: NodeDef, inputs: Sequence[Any], y: Any) -> Any:
        op = node.definition
        self.is_portable &= not isinstance(op, Random)
        if not isinstance(y, np.ndarray) or y.dtype.kind not in INEXACT:
            return y
        self.is_portable &= bool(np.isfinite(y).all())
        if op.effect is not Effect.NONE or op.moves_data or not inputs:
            return y
        # A sum that cancels keeps the rounding of its terms.
        floats = [abs(x) for x in inputs if isinstance(x, np.ndarray) and x.dtype.kind in INEXACT]
        terms = max([float(x.max(where=np.isfinite(x), initial=0)) for x in floats], default=0)
        size = 2 * np.finfo(y.dtype).eps * (abs(y) + terms)
        noise = self.sign * direction(self.generator, y.shape, y.dtype)
        return np.asarray(np.where(np.isfinite(y), y + size * noise, y), y.dtype)


class _ShakenFold(Folded):
    def __init__(self, plan: Plan, engine: Shaken) -> None:
        super().__init__(plan, engine.resources, None)
        self.engine = engine

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        values = dict(zip(self.plan.feeds, feeds))
        with self.resources.lock, np.errstate(all="ignore"):
            for node in self.plan.nodes:
                inputs = [values[name] for name in node.operands]
                for index, y in enumerate(evaluate(node, inputs, self.resources)):
                    values.setdefault(spell(node.name, index), self.engine.shake(node, inputs, y))
            return [values[name].copy() for name in self.plan.fetches]


def shaken_session(turn: int) -> tuple[OpenSession, Shaken]:
    runtime = Runtime("reference", seed=0)
    runtime.engine = engine = Shaken(runtime.resources, turn)
    runtime.requests = Requests(engine)
    return OpenSession(runtime), engine


def has_race(plan: Plan) -> bool:
    """Whether inputs alone leave open the order of a write and another use of its variable, as TensorFlow would.

    There a read of a reference variable shares its memory, so even one that comes before the write may see it.
    """
    nodes = {node.name: node for node in plan.nodes}
    variable_of: dict[str, str] = {}
    users = defaultdict(list)
    for node in plan.nodes:
        for variable in {variable_of[name] for name in node.operands if name in variable_of}:
            users[variable].append(node)
        if isinstance(node.definition, Declaration):
            variable_of[node.name] = node.name
        elif node.definition.gives_ref and node.operands[0] in variable_of:
            variable_of[node.name] = variable_of[node.operands[0]]
    for variable, found in users.items():
        if not any(node.definition.effect is Effect.WRITE for node in found):
            continue
        if (
            nodes[variable].definition.gives_ref
            and sum(variable_of.get(x) == variable for n in found for x in n.operands) > 1
        ):
            return True
        before = {node.name: {x.name for x in ancestors(nodes.__getitem__, [node.name], plan.feeds)} for node in found}
        for write in (node for node in found if node.definition.effect is Effect.WRITE):
            if any(write.name not in before[x.name] and x.name not in before[write.name] for x in found):
                return True
    return False
