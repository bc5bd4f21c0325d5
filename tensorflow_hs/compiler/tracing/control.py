"""Traces a branch or a loop, as one step with its functions inside. Where that cannot be, each of these gives None.

It cannot be if a carry or a result has a shape that only the run tells, or holds no numbers.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tensorflow_hs.compiler import program
from tensorflow_hs.compiler.sizes import is_one, same
from tensorflow_hs.compiler.tracing.hoist import add_loop, with_packed_rows
from tensorflow_hs.compiler.views import Buffer, View
from tensorflow_hs.graph.dtypes import BOOL, INT32, INTEGERS
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.transforms.control.branches import If
from tensorflow_hs.transforms.control.loop import Loop
from tensorflow_hs.transforms.control.loops import Scan, While

if TYPE_CHECKING:
    from tensorflow_hs.compiler.tracing.specialise import Binding, Specialiser


def trace_control_flow(outer: Specialiser, node: NodeDef, inputs: Sequence[Binding]) -> Sequence[Binding] | None:
    """The outputs that the plan has not dropped."""
    op = node.definition
    if isinstance(op, If):
        return _branch(outer, op, inputs)
    if isinstance(op, Scan):
        return _scan(outer, node, op, inputs)
    return _while(outer, op, inputs, outer.context.limits.get(node.name)) if isinstance(op, While) else None


def _arrays(values: Sequence[Binding]) -> list[View] | None:
    views = [x for x in values if isinstance(x, View) and not x.buffer.opaque]
    return views if len(views) == len(values) else None


def _flag(values: Sequence[Binding]) -> View | None:
    views = _arrays(values)
    return views[0] if views and (views[0].dtype, views[0].shape) == (BOOL, ()) else None


def _branch(outer: Specialiser, op: If, inputs: Sequence[Binding]) -> Sequence[Binding] | None:
    if (predicate := _flag(inputs[-1:])) is None:
        return None
    if predicate.value is not None:
        return outer.function(op.then_branch if predicate.value else op.else_branch, inputs)
    arms = [outer.inner(op, inputs, repeats=False) for _ in op.graphs]
    first, second = (_arrays(arm.function(graph, inputs)) for arm, graph in zip(arms, op.graphs))
    if first is None or second is None:
        return None
    if any(x.shape != y.shape for x, y in zip(first, second)):
        return None
    bodies = [arm.body([], [x for x in results if x.size]) for arm, results in zip(arms, (first, second))]
    outputs = [Buffer(x.dtype, x.shape) for x in first if x.size]
    outer.before(op, bodies)
    outer.builder.add(program.Branch((predicate,), tuple(outputs), ()).around(bodies))
    made = iter(outputs)
    return [next(made).whole if x.size else x for x in first]


class _Round:
    """One round of a loop, traced."""

    def __init__(self, outer: Specialiser, op: Loop, inputs: Sequence[Binding]) -> None:
        self.outer, self.op, self.inner = outer, op, outer.inner(op, inputs, repeats=True)
        self.builder = self.inner.builder
        self.starts: list[View] = []
        self.carries: list[Buffer] = []
        self.stacks: list[View] = []
        self.rows: list[Buffer] = []

    def carry(self, start: View) -> View:
        if not start.size:
            return start
        self.starts.append(self.outer.builder.packed(start))
        self.carries.append(self.builder.feed(start.shape, start.dtype))
        return self.carries[-1].whole

    def row(self, stack: View) -> View:
        if not stack.size:
            return self.builder.empty(stack.shape[1:], stack.dtype)
        if same(stack.strides[0], 0):
            return stack._replace(shape=stack.shape[1:], strides=stack.strides[1:])
        self.stacks.append(with_packed_rows(self.outer.builder, stack))
        self.rows.append(self.builder.feed(stack.shape[1:], stack.dtype))
        return self.rows[-1].whole

    def results(self, starts: Sequence[View], xs: Sequence[View], constants: Sequence[Binding]) -> list[View] | None:
        """The next carries, and a row of each y."""
        arguments = [*map(self.carry, starts), *map(self.row, xs), *constants]
        results = _arrays(self.inner.function(self.op.body, arguments))
        return results if results is not None and all(y.shape == x.shape for y, x in zip(results, starts)) else None

    def body(self, results: Sequence[View]) -> program.Program:
        body = self.inner.body([*self.carries, *self.rows], [y for y in results if y.size])
        self.outer.before(self.op, [body])
        return body

    def loop(self, results: Sequence[View], carries: int, length: int | None, *, conditional: bool) -> list[View]:
        """Adds the loop, and gives an output for each of the results, of which the first are carries."""
        body, b = self.body(results), self.outer.builder
        operands = (*self.starts, *self.stacks)
        step = program.Loop(operands, (), (body,), len(self.carries), length, self.op.reverse, conditional)
        made = iter(add_loop(b, step))
        return [
            next(made) if y.size else y if at < carries else b.empty((length or 0, *y.shape), y.dtype)
            for at, y in enumerate(results)
        ]


def _scan(outer: Specialiser, node: NodeDef, op: Scan, inputs: Sequence[Binding]) -> Sequence[Binding] | None:
    starts, xs, constants = op.parts(inputs)
    carries, stacks, given = _arrays(starts), _arrays(xs), _arrays(inputs[len(op.body.parameters) :])
    if carries is None or stacks is None or given is None or not all(x.shape for x in stacks):
        return None
    if any(x.shape or x.dtype.kind not in INTEGERS for x in given):
        return None
    lengths = [x.shape[0] for x in stacks] + [op.length] * (op.length is not None)
    if given and given[0].known is None:
        return None if lengths or any(op.body.results[op.carries :]) else _counted(outer, node, op, inputs)
    length, *others = lengths + [known.item() for x in given if (known := x.known) is not None]
    if length is None or any(other != length for other in others) or not (is_one(length) or length > 1):
        return None
    step = _Round(outer, op, inputs)
    results = step.results(carries, stacks, constants)
    return None if results is None else step.loop(results, op.carries, length, conditional=False)


def _counted(outer: Specialiser, node: NodeDef, op: Scan, inputs: Sequence[Binding]) -> Sequence[Binding] | None:
    """A scan with no stacks, whose length only the run tells."""
    views, b = _arrays(inputs), outer.builder
    if views is None or not outer.context.any_length:
        return None
    length, step = views[-1], _Round(outer, op, inputs)
    zero, one = (b.constant(np.array(number, length.dtype)) for number in (0, 1))
    step.carry(b.map(np.greater, [length, zero], BOOL))
    left = step.builder.map(np.subtract, [step.carry(length), one], length.dtype)
    if (results := step.results(views[: op.carries], [], views[op.carries : -1])) is None:
        return None
    outer.check(node, b.map(np.greater_equal, [length, zero], BOOL), views)
    going = step.builder.map(np.greater, [left, zero], BOOL)
    return step.loop([going, left, *results], 2 + op.carries, None, conditional=True)[2:]


def _while(outer: Specialiser, op: While, inputs: Sequence[Binding], limit: int | None) -> Sequence[Binding] | None:
    """The condition is worked out before the loop and at the end of each round, and is carried. So is the count."""
    starts, _, constants = op.parts(inputs)
    carries, b = _arrays(starts), outer.builder
    if carries is None or (limit is None and (any(op.body.results[op.carries :]) or not outer.context.any_length)):
        return None
    step = _Round(outer, op, inputs)
    step.carry(b.constant(np.array(True)))
    count = step.builder.map(np.add, [step.carry(b.zeros((), INT32)), b.constant(np.ones((), INT32))], INT32)
    if (results := step.results(carries, [], constants)) is None:
        return None
    if (going := _flag(step.inner.function(op.condition, [*results[: op.carries], *constants]))) is None:
        return None
    first = _flag(outer.function(op.condition, inputs))
    assert first is not None
    step.starts[0] = first
    _, steps, *outputs = step.loop([going, count, *results], 2 + op.carries, limit, conditional=True)
    return [*outputs, steps]
