"""When a plan has paid for its compilation.

The stages of a plan differ in their rounding. So its running time is estimated from its shapes, never read from a
clock, and a program changes stage at the same run each time.
"""

from __future__ import annotations

import math
import zlib
from enum import IntEnum
from typing import NamedTuple

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import DType
from tensorflow_hs.graph.inference import infer
from tensorflow_hs.graph.records import spell
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.graph.types import UNKNOWN, TensorType
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.running.plan import Plan

Shapes = tuple[tuple[tuple[int, ...], DType], ...]
"""The shape and dtype of each feed."""

# Roughly the seconds that numpy takes.
FOR_AN_ELEMENT = 5e-10
FOR_A_MULTIPLICATION = 6e-11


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
    fed = {name: TensorType(dtype, shape) for name, (shape, dtype) in zip(plan.feeds, shapes)}
    types, seconds = dict(fed), 0.0
    for node in plan.nodes:
        inputs = [types.get(name, UNKNOWN) for name in node.operands]
        try:
            outputs = infer(node.definition, inputs) if fed and inputs else node.types
        except Error:  # the run will report it
            outputs = node.types
        for index, x in enumerate(outputs):
            types.setdefault(spell(node.name, index), x)
        if inputs:
            sizes = sorted(math.prod(n or 1 for n in x.shape or ()) for x in (*inputs, *outputs))
            seconds += FOR_AN_ELEMENT * sum(sizes)
            if node.definition.contracts:  # matrices of mk, kn and mn elements take mkn multiplications
                seconds += FOR_A_MULTIPLICATION * math.sqrt(math.prod(sizes[-3:]))
    return Cost(len(plan.nodes), len(plan.nodes), seconds)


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
