"""When a plan has paid for its compilation.

The stages of a plan differ in their rounding. So its running time is estimated from its shapes, never read from a
clock, and a program changes stage at the same run each time.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Sequence

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import Array, DType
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


def kernel_seconds(plan: Plan, feeds: Sequence[Array]) -> float:
    """The time of one run's kernels. A size that depends on the data counts as 1."""
    fed = {name: TensorType(array.dtype, array.shape) for name, array in zip(plan.feeds, feeds)}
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
    return seconds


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
