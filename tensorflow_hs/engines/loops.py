"""A loop whose length only the run tells pays for its own compilation, even in the middle of its first run."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from tensorflow_hs.building.constants import Const
from tensorflow_hs.engines.cost import Tier, first_arguments, of_one_step
from tensorflow_hs.engines.stepwise import Stepwise
from tensorflow_hs.errors import Error, ShapeError
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.dtypes import INT32, INT64, Array
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.shapes import Size
from tensorflow_hs.running.evaluate import blamed, run_control_flow
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.running.resources import Handle, RefCell
from tensorflow_hs.transforms.control.loop import Loop
from tensorflow_hs.transforms.control.loops import Scan, While

STRETCH_BYTES = 4 << 20  # of the rows that a `While` keeps in one call of its code
LONGEST_STRETCH = 1 << 14
MOST_PLANS = 16


class Compiler(Protocol):
    def __call__(
        self, plan: Plan, stacks: Sequence[int], limit: int | None
    ) -> Callable[[Sequence[Array]], list[Array]]:
        """Code for a plan that ends in a loop. The feeds at `stacks` vary in length; a `While` stops at the `limit`."""


class HotLoops:
    """Runs the loops and branches of one plan, wherever the code of that plan does not."""

    def __init__(self, stepwise: Stepwise, compiler: Compiler, *, at_once: bool) -> None:
        self.stepwise, self.compiler, self.at_once = stepwise, compiler, at_once
        self.steps: dict[str, int] = {}
        """How many each loop has taken, until they have paid."""
        self._prices: dict[str, int] = {}
        self._code: dict[Hashable, Callable[[Sequence[Array]], list[Array]]] = {}

    def __call__(self, node: NodeDef, inputs: Sequence[Any]) -> list[Any]:
        op = node.definition
        if not isinstance(op, Loop):
            return self.stepwise.interpret(node, inputs)
        written = op.written
        inputs = [x.read() if type(x) is RefCell and at not in written else x for at, x in enumerate(inputs)]
        types = [x.type if isinstance(x, Handle) else TensorType(x.dtype, x.shape, x) for x in inputs]
        if (op.ragged or op.growing) and not _is_even(op, types):
            return self.stepwise.interpret(node, inputs)
        if node.name not in self._prices:
            cost = of_one_step(op, types)
            price = Tier.NATIVE.price(cost.nodes) / cost.seconds(Tier.STEPWISE)
            self._prices[node.name] = 0 if self.at_once else int(price)
        unpaid = self._prices[node.name] - self.steps.setdefault(node.name, 0)
        if isinstance(op, Scan):
            return self._scan(node, op, inputs, types, unpaid)
        assert isinstance(op, While)
        return self._while(node, op, inputs, types, unpaid)

    def _scan(self, node: NodeDef, op: Scan, inputs: list[Any], types: list[TensorType], unpaid: int) -> list[Any]:
        try:
            length = op.length_for(types) or 0
        except Error:  # the run will report it
            length = 0
        self.steps[node.name] += min(length, max(unpaid, 0))
        if length < max(unpaid, 2):
            return self.stepwise.interpret(node, inputs)
        return self._compiled(node, op, inputs[: len(op.body.parameters)], length=length)

    def _while(self, node: NodeDef, op: While, inputs: list[Any], types: list[TensorType], unpaid: int) -> list[Any]:
        """It goes in stretches: node by node until it has paid, and then with room for so many rows at a time."""
        stretches: list[list[Any]] = []
        limit: int | None = max(unpaid, 0)
        if unpaid > 0:
            stretches.append(self._interpreted(node, op, inputs, unpaid))
            self.steps[node.name] += int(stretches[0][-1])
        while not stretches or stretches[-1][-1] == limit:
            carries = (stretches[-1] if stretches else inputs)[: op.carries]
            limit = _room(op, types)
            stretches.append(self._compiled(node, op, [*carries, *inputs[op.carries :]], limit=limit))
        taken = [each for each in stretches if each[-1]] or stretches
        try:
            ys = [
                name and np.concatenate([each[at][: each[-1]] for each in taken])
                for at, name in enumerate(op.body.results[op.carries :], op.carries)
            ]
        except ValueError:
            raise blamed(node, ShapeError("must give rows of one shape at each step.")) from None
        return [*stretches[-1][: op.carries], *ys, np.array(sum(int(each[-1]) for each in stretches)).astype(INT32)]

    def _interpreted(self, node: NodeDef, op: While, inputs: Sequence[Any], limit: int) -> list[Any]:
        tests = iter(range(limit))

        def call(graph: FunctionGraph, arguments: Sequence[Any]) -> list[Any]:
            stops = graph is op.condition and next(tests, None) is None
            return [np.array(False)] if stops else self.stepwise.call(graph, arguments)

        return run_control_flow(node, op, inputs, call)

    def _compiled(
        self, node: NodeDef, op: Loop, inputs: Sequence[Any], *, length: int | None = None, limit: int | None = None
    ) -> list[Any]:
        """Runs it as a plan of its own. Handles, and the shapes and axes that its body was built with, are fixed."""
        fixed = {
            at: x
            for at, (x, parameter) in enumerate(zip(inputs, op.body.parameters))
            if isinstance(x, Handle) or (at >= op.varying and parameter.types[0].known is not None)
        }
        feeds = [x for at, x in enumerate(inputs) if at not in fixed]
        feeds += [] if length is None else [np.broadcast_to(False, length)]
        key = node.name, limit, *((at, x if isinstance(x, Handle) else key_of(x)) for at, x in fixed.items())
        if key not in self._code:
            for old in list(self._code)[: 1 - MOST_PLANS]:
                del self._code[old]
            stacks = [] if length is None else [*range(op.carries, op.varying), len(feeds) - 1]
            self._code[key] = self.compiler(_plan_of(node, op, fixed), stacks, limit)
        results = iter(self._code[key](feeds))
        return [name and next(results) for name in _kept(node, op)]


def _is_even(op: Loop, types: Sequence[TensorType]) -> bool:
    """Whether, on these inputs, every step gives the same shapes."""
    arguments = first_arguments(op, types)
    results = op.body.infer(arguments)
    keeps_shapes = all(y.shape == x.shape for y, x in zip(results[: op.carries], arguments))
    return keeps_shapes and all(is_static(y.shape) for y in results)


def _room(op: While, types: Sequence[TensorType]) -> int | None:
    """For how many steps' rows."""
    rows = [y for y, name in zip(op.body.infer(first_arguments(op, types)), op.body.results) if name][op.carries :]
    size = sum(y.dtype.itemsize * int(np.prod([n or 1 for n in y.shape or ()])) for y in rows if y.dtype is not None)
    return min(max(STRETCH_BYTES // max(size, 1), 2), LONGEST_STRETCH) if rows else None


def _kept(node: NodeDef, op: Loop) -> list[str | None]:
    return [name if result else None for name, result in zip(node.outputs, [*op.body.results, "steps"])]


def _plan_of(node: NodeDef, op: Loop, fixed: dict[int, Any]) -> Plan:
    """A `Scan` gets its length as the size of one more feed, so that it can be an argument of the code."""
    nodes: list[NodeDef] = []
    feeds: dict[str, TensorType] = {}
    operands = []
    for at, parameter in enumerate(op.body.parameters):
        name, x = f"{node.name}/input_{at}", fixed.get(at)
        if isinstance(x, Handle):
            nodes.append(x.node)
        elif x is not None:
            nodes.append(
                NodeDef(name, "Const", definition=Const(np.array(x)), types=(TensorType(x.dtype, x.shape, x),))
            )
        else:
            feeds[name] = TensorType(parameter.types[0].dtype, None)
        operands.append(x.node.name if isinstance(x, Handle) else name)
    if isinstance(op, Scan):
        steps, length = f"{node.name}/steps", f"{node.name}/length"
        feeds[steps] = TensorType(np.dtype(bool), (None,))
        nodes.append(NodeDef(length, "Size", definition=Size(INT64), operands=(steps,), types=(TensorType(INT64, ()),)))
        operands.append(length)
    return Plan([*nodes, replace(node, operands=tuple(operands))], feeds, list(filter(None, _kept(node, op))), [])
