"""When a plan has paid for its compilation.

The stages of a plan differ in their rounding. So its running time is estimated from its shapes, never read from a
clock, and a program changes stage at the same run each time.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum
from typing import NamedTuple

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import DType
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.inference import infer
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.graph.types import UNKNOWN, TensorType
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.transforms.control.loop import Loop, row_of
from tensorflow_hs.transforms.control.loops import Scan

Shapes = tuple[tuple[tuple[int, ...], DType], ...]
"""The shape and dtype of each feed."""

# Roughly the seconds that numpy takes.
FOR_AN_ELEMENT = 5e-10
FOR_A_MULTIPLICATION = 6e-11

CHECKED = 4  # evaluations that take as long as the checks of one step of a loop
SOME_STEPS = 16  # of a loop whose length only the run tells


class Tier(IntEnum):
    STEPWISE = 0
    NUMPY = 1
    NATIVE = 2

    def price(self, nodes: int) -> float:
        """Roughly the seconds that compiling takes. A large plan repeats its kernels, so their number levels off."""
        return 0.02 + 2e-4 * nodes if self is Tier.NUMPY else 0.2 + 2e-3 * min(nodes, 150) + 3e-4 * nodes


class Cost(NamedTuple):
    """Of one run."""

    nodes: int
    """That there are to compile."""
    evaluations: int
    """Of nodes. One in a loop counts for each step."""
    kernels: float
    """The seconds of the kernels' own work."""

    def seconds(self, tier: Tier) -> float:
        return 1e-5 + self.kernels + self.evaluations * (6e-6 if tier is Tier.STEPWISE else 1.5e-6)

    def runs_for(self, tier: Tier) -> float:
        """How many runs at the tier below take as long as compiling for this one."""
        return tier.price(self.nodes) / self.seconds(Tier(tier - 1))


def estimate(plan: Plan, shapes: Shapes) -> Cost:
    """A size that depends on the data counts as 1."""
    return _of_nodes(plan.nodes, {name: TensorType(dtype, shape) for name, (shape, dtype) in zip(plan.feeds, shapes)})


def first_arguments(op: Loop, inputs: Sequence[TensorType]) -> list[TensorType]:
    """The types that a loop's body gets in its first step."""
    starts, xs, constants = op.parts(inputs)
    return [*(TensorType(x.dtype, x.shape) for x in starts), *map(row_of, xs), *constants]


def of_one_step(op: ControlFlow, inputs: Sequence[TensorType]) -> Cost:
    """Of a call of each of its functions."""
    arguments = first_arguments(op, inputs) if isinstance(op, Loop) else inputs
    costs = [
        _of_nodes(graph.nodes, {node.name: x for node, x in zip(graph.parameters, arguments)}) for graph in op.graphs
    ]
    nodes, evaluations, kernels = map(sum, zip(*costs))
    return Cost(nodes, evaluations + CHECKED, kernels)


def _of_nodes(nodes: Sequence[NodeDef], given: dict[str, TensorType]) -> Cost:
    types, count, evaluations, seconds = dict(given), len(nodes), 0, 0.0
    for node in nodes:
        op, inputs = node.definition, [types.get(name, UNKNOWN) for name in node.operands]
        try:
            outputs = infer(op, inputs) if given and inputs else node.types
        except Error:  # the run will report it
            outputs = node.types
        for name, x in zip(node.outputs, outputs):
            types.setdefault(name, x)
        evaluations += 1
        if isinstance(op, ControlFlow):
            inside, steps = of_one_step(op, inputs), _steps(op, inputs)
            count, evaluations = count + inside.nodes, evaluations + steps * inside.evaluations
            seconds += steps * inside.kernels
        elif inputs:
            sizes = sorted(math.prod(n or 1 for n in x.shape or ()) for x in (*inputs, *outputs))
            seconds += FOR_AN_ELEMENT * sum(sizes)
            if op.contracts:  # matrices of mk, kn and mn elements take mkn multiplications
                seconds += FOR_A_MULTIPLICATION * math.sqrt(math.prod(sizes[-3:]))
    return Cost(count, evaluations, seconds)


def _steps(op: ControlFlow, inputs: Sequence[TensorType]) -> int:
    with suppress(Error):
        if isinstance(op, Scan) and (length := op.length_for(inputs)) is not None:
            return length
    return SOME_STEPS if isinstance(op, Loop) else 1


class RunCounts:
    """The counts of runs that a checkpoint keeps, so that a restored run changes stage when the unbroken one would."""

    def __init__(self) -> None:
        self.unclaimed: dict[str, int] = {}
        """The restored counts of the plans that have not run here yet."""
        self._places: dict[str, int] = {}

    def fingerprint(self, plan: Plan, graph: NodeTable, shapes: Shapes) -> str:
        """The same for a plan and its fed shapes in any process, whatever other ops its graph has."""
        if any(isinstance(node.definition, Declaration) and node.name not in self._places for node in plan.nodes):
            variables = [node for node in graph.in_order if isinstance(node.definition, Declaration)]
            self._places = {node.name: place for place, node in enumerate(variables)}
        nodes = [
            (node.op, self._places.get(node.name) if node.automatic else node.name, *map(str, node.types))
            for node in plan.nodes
        ]
        return f"{zlib.crc32(repr((nodes, len(plan.fetches), [(x, str(y)) for x, y in shapes])).encode()):08x}"
