"""Two engines may differ and both be right. When they do differ, this finds out how much of that is allowed.

It runs the program again with a little noise after each op. A result that moves under that noise, as `floor` of a
rounded 1.0 does, is ill-conditioned, and may differ by as much between engines.

TensorFlow leaves more open: its random numbers, who wins a race, and what an op makes of NaN or infinity. For a
comparison with it, each fetch that depends on one of those is spoiled outright, so that any value is within reach.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeGuard

import numpy as np

from tensorflow_hs.engines.interface import Executable
from tensorflow_hs.engines.reference import Folded, ReferenceEngine
from tensorflow_hs.graph.dtypes import INEXACT, STRING, Array
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.running.evaluate import evaluate, run_control_flow
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.running.resources import Cell, Handle, Resources
from tensorflow_hs.running.streams import Random
from tensorflow_hs.session.opening import OpenSession
from tensorflow_hs.session.prepared import RunCache
from tensorflow_hs.session.runtime import Runtime
from tensorflow_hs.testing.gaps import chooses_signs, gets_wrong
from tensorflow_hs.testing.trial import direction, written_by


class Shaken(ReferenceEngine):
    """Two turns in a row get opposite noise, so a tie falls both ways."""

    def __init__(self, resources: Resources, turn: int, spoils: bool) -> None:
        super().__init__(resources, None)
        self.generator, self.sign = np.random.default_rng(turn // 2), (-1) ** turn
        self.spoils = spoils
        self.open_variables: set[Handle] = set()
        """Those whose value TensorFlow leaves open, from one run to the next."""

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        return _ShakenFold(plan, self)

    def shake(self, op: Op, inputs: Sequence[Any], y: Any) -> Any:
        if not _is_inexact(y) or op.effect is not Effect.NONE or op.moves_data or not inputs:
            return y
        # A sum that cancels keeps the rounding of its terms.
        terms = max([float(abs(x).max(where=np.isfinite(x), initial=0)) for x in inputs if _is_inexact(x)], default=0)
        size = 2 * np.finfo(y.dtype).eps * (abs(y) + terms)
        noise = self.sign * direction(self.generator, y.shape, y.dtype)
        return np.asarray(np.where(np.isfinite(y), y + size * noise, y), y.dtype)

    def spoil(self, x: Array) -> Array:
        """Each element differs from one turn to the next, and as far as it can."""
        first, second = (np.nan, 0) if x.dtype.kind in INEXACT else (b"a", b"b") if x.dtype == STRING else (1, 0)
        return np.full_like(x, first if self.sign > 0 else second)


class _ShakenFold(Folded):
    def __init__(self, plan: Plan, engine: Shaken) -> None:
        super().__init__(plan, engine.resources, None)
        self.engine = engine

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        values: dict[str, Any] = dict(zip(self.plan.feeds, feeds))
        left_open: set[str] = set()
        raced, variables = raced_variables(self.plan), self.engine.open_variables
        with self.resources.lock, np.errstate(all="ignore"):
            for node in self.plan.nodes:
                inputs = [values[name] for name in node.operands]
                outputs, is_open = self._shaken(node, inputs)
                is_open = (
                    is_open
                    or not left_open.isdisjoint(node.operands)
                    or any(isinstance(x, Handle) and x in variables for x in inputs)
                )
                if is_open:
                    variables.update(inputs[at] for at in written_by(node))
                for name, y in zip(node.outputs, outputs):
                    values.setdefault(name, y)
                    if node.name in raced:
                        variables.add(y)
                    if is_open:
                        left_open.add(name)
            spoiled = left_open if self.engine.spoils else ()
            return [
                self.engine.spoil(values[name]) if name in spoiled else values[name].copy()
                for name in self.plan.fetches
            ]

    def _shaken(self, node: NodeDef, inputs: Sequence[Any]) -> tuple[list[Any], bool]:
        """The node's outputs, and whether TensorFlow leaves them open. A loop or a branch is shaken node by node."""
        op = node.definition
        if isinstance(op, ControlFlow):
            flags = set()

            def step(inner: NodeDef, given: list[Any]) -> list[Any]:
                outputs, is_open = self._shaken(inner, given)
                flags.add(is_open)
                return outputs

            return run_control_flow(node, op, inputs, lambda graph, given: graph.fold(step, given)), any(flags)
        arrays = [x.array if isinstance(x, Cell) else x for x in inputs]
        is_open = (
            isinstance(op, Random)
            or not all(np.isfinite(x).all() for x in arrays if _is_inexact(x))
            or gets_wrong(node, arrays)
            or chooses_signs(node)
        )
        return [self.engine.shake(op, arrays, y) for y in evaluate(node, inputs, self.resources)], is_open


def _is_inexact(x: object) -> TypeGuard[Array]:
    return isinstance(x, np.ndarray) and x.dtype.kind in INEXACT


def shaken_session(turn: int, *, spoils: bool) -> OpenSession:
    runtime = Runtime("reference", seed=0)
    runtime.engine = Shaken(runtime.resources, turn, spoils)
    runtime.cache = RunCache(runtime.engine)
    return OpenSession(runtime)


def raced_variables(plan: Plan) -> set[str]:
    """Those for which inputs alone leave open the order of a write and another use, as TensorFlow would."""
    variable_of: dict[str, str] = {}
    behind: dict[str, set[str]] = {}  # for each node, itself and those that it waits for
    users: dict[str, list[NodeDef]] = defaultdict(list)
    found = set()
    for node in plan.nodes:
        unfed = [x for x in node.input if x not in plan.feeds]
        waits = behind[node.name] = {node.name}.union(*[behind.get(node_name(x), ()) for x in unfed])
        for variable in {variable_of[name] for name in node.operands if name in variable_of}:
            unordered = [other for other in users[variable] if other.name not in waits]
            if unordered and any(each.definition.effect is Effect.WRITE for each in [node, *unordered]):
                found.add(variable)
            users[variable].append(node)
        if isinstance(node.definition, Declaration):
            variable_of[node.name] = node.name
        elif node.definition.gives_ref and node.operands[0] in variable_of:
            variable_of[node.name] = variable_of[node.operands[0]]
    return found
