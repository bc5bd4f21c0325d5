"""Turns a plan into a program for one set of fed shapes, some of whose sizes may vary.

Each node is traced if it can be, and otherwise stays a call. A variable is read once, and its writes wait until
something could see them or fail: the next call, or the end of the run.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tensorflow_hs.building.constants import Const
from tensorflow_hs.building.context import NoOp
from tensorflow_hs.compiler.program import Call, Check, Program, Read, Write, has_effect
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.tracing.calls import checked, direct, inferred, report
from tensorflow_hs.compiler.tracing.control import trace_control_flow
from tensorflow_hs.compiler.tracing.rules import RULES, Provided
from tensorflow_hs.compiler.tracing.symbolic import Symbol
from tensorflow_hs.compiler.views import Buffer, View
from tensorflow_hs.graph.dtypes import RESOURCE
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible, is_static
from tensorflow_hs.graph.types import UNKNOWN, TensorType
from tensorflow_hs.ops.assignment import Assignment, Declaration, Increment
from tensorflow_hs.ops.spatial.sliding import Sliding
from tensorflow_hs.ops.variables import ReadVariableOp
from tensorflow_hs.running.evaluate import evaluate
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.running.resources import Cell, RefCell, Resources
from tensorflow_hs.transforms.control.loop import Loop

Binding: TypeAlias = View | Cell
Lowering: TypeAlias = Callable[[Op, Sequence[View], Builder], "list[View] | None"]
"""Gives an op's outputs by machine code of its own, or None."""

MOST_FOLDED = 1 << 16  # elements of a constant that a kernel makes; a larger one is made again in each run
MOST_TRACED = 200  # steps of one kernel; more come from a loop over its data, which is better left rolled


@dataclass(frozen=True)
class Context:
    """What is the same for all the programs of one compilation."""

    resources: Resources
    control_flow: Callable[[NodeDef, Sequence[Any]], list[Any]]
    """Runs a loop or a branch that cannot be traced."""
    any_length: bool = True
    """Whether to trace a loop whose length only the run tells. If not, it may compile itself better, as it runs."""
    limits: Mapping[str, int] = field(default_factory=dict)
    """By name, the `While`s that are to stop after so many steps. Their stacks have as many rows."""
    to_show: bool = False
    """Whether the code will never run, so that all variables may be taken for initialised."""
    lowering: Lowering | None = None
    """With one, the program is meant for machine code."""


def specialise(plan: Plan, feeds: Sequence[TensorType], context: Context) -> Program:
    specialiser = Specialiser(context, Builder(native=context.lowering is not None))
    buffers = tuple(map(_buffer, feeds))
    for name, buffer, x in zip(plan.feeds, buffers, feeds):
        specialiser.define(name, specialiser.view_of(buffer), x)
    specialiser.nodes(plan.nodes)
    return specialiser.body(buffers, [specialiser.as_view(specialiser.values[name]) for name in plan.fetches])


def _buffer(x: TensorType | None) -> Buffer:
    if x is not None and x.dtype is not None and x.dtype.kind in "biufc" and is_static(x.shape):
        return Buffer(x.dtype, x.shape)
    return Buffer(RESOURCE, (), opaque=True)


class Specialiser:
    """Traces the nodes of a plan, or those of a loop's body or of an arm of a branch."""

    def __init__(self, context: Context, builder: Builder) -> None:
        self.context, self.builder = context, builder
        self.resources, self.lowering, self.to_show = context.resources, context.lowering, context.to_show
        self.values: dict[str, Binding] = {}
        self.declared: dict[str, TensorType] = {}
        self.contents: dict[Cell, View] = {}
        self.unwritten: dict[Cell, View] = {}
        self.calls: dict[object, list[View]] = {}

    def define(self, name: str, value: Binding, declared: TensorType) -> None:
        self.values.setdefault(name, value)  # a fed tensor keeps its fed value
        self.declared.setdefault(name, declared)

    def nodes(self, nodes: Sequence[NodeDef]) -> None:
        for node in nodes:
            for name, value, declared in zip(node.outputs, self.node(node), node.types):
                self.define(name, value, declared)

    def function(self, graph: FunctionGraph, arguments: Sequence[Binding]) -> list[Binding]:
        """Traces a function in place, and gives the results that are wanted."""
        around, self.values, self.declared = (self.values, self.declared), {}, {}
        for parameter, argument in zip(graph.parameters, arguments):
            self.define(parameter.name, argument, parameter.types[0])
        self.nodes(graph.nodes)
        results = [self.values[name] for name in graph.results if name]
        self.values, self.declared = around
        return results

    def inner(self, op: Op, inputs: Sequence[Binding], *, repeats: bool) -> Specialiser:
        """For a function of that op. If the op only reads variables, they are read here."""
        inner = Specialiser(self.context, self.builder.inner(repeats=repeats))
        if op.effect is Effect.READ:
            inner.contents = {x: view for x in inputs if isinstance(x, Cell) and (view := self.read(x))}
        return inner

    def body(self, feeds: Sequence[Buffer], results: Sequence[View]) -> Program:
        self.flush()
        return Program(tuple(feeds), tuple(self.builder.steps), tuple(results))

    def before(self, op: Op, bodies: Sequence[Program]) -> None:
        """Makes way for the step of a loop or a branch."""
        if any(has_effect(step) for body in bodies for step in body.steps):
            self.flush()
        if op.effect in (Effect.WRITE, Effect.STATE):
            self.flush()
            self.contents.clear()

    def view_of(self, buffer: Buffer) -> View:
        return buffer.whole if buffer.nbytes else self.builder.empty(buffer.shape, buffer.dtype)

    def as_view(self, value: object) -> View:
        return value if isinstance(value, View) else Buffer(RESOURCE, (), value, opaque=True).whole

    def type_of(self, name: str, value: Binding) -> TensorType:
        if isinstance(value, Cell):
            return value.type
        if value.buffer.opaque:  # what the graph knows of its elements may have been fed away
            declared = self.declared[name]
            return TensorType(declared.dtype, declared.shape, content=declared.content)
        constant = value.buffer.constant
        is_array = constant is not None and not value.buffer.holds_sizes and not value.varies
        return TensorType(value.dtype, value.shape, value.of(constant) if is_array else self.builder.known(value))

    def node(self, node: NodeDef) -> Sequence[Binding]:
        op = node.definition
        if type(op) is NoOp:
            return []
        if type(op) is Const:
            return [self.as_view(op.value) if op.value.dtype.hasobject else self.builder.constant(op.value)]
        if isinstance(op, Declaration):
            cell = Declaration.perform(op, self.resources, node)
            if cell.array is None and not self.to_show:  # the node may have a first value to give it
                self.call(node, [], None, trusted=False)
            return [cell]
        inputs = [self.values[name] for name in node.operands]
        if isinstance(op, ControlFlow):
            return self.control_flow(node, op, inputs)
        for at, x in enumerate(inputs):
            if type(x) is RefCell and (at or not op.takes_ref):
                inputs[at] = self.read(x) or x
        types, fully_checked = inferred(node, [self.type_of(*each) for each in zip(node.operands, inputs)])
        plain = [x for x in inputs if isinstance(x, View) and not x.buffer.opaque]
        pure = op.built_in and op.effect is Effect.NONE and len(plain) == len(inputs)
        trusted = fully_checked and pure
        outputs: Sequence[Binding] | None = None
        if types is not None and pure and all(x.dtype is not None and x.dtype.kind in "biufc" for x in types):
            outputs = self.by_rule(node, plain, types) or (self.by_kernel(op, plain, types) if trusted else None)
        elif fully_checked and op.built_in and inputs and isinstance(inputs[0], Cell) and len(plain) == len(inputs) - 1:
            outputs = self.access(op, inputs[0], plain)
        if outputs is None:
            outputs = self.call(node, inputs, types, trusted=trusted)
        return inputs[:1] if op.gives_ref and op.takes_ref and type(inputs[0]) is RefCell else outputs

    def control_flow(self, node: NodeDef, op: ControlFlow, inputs: list[Binding]) -> Sequence[Binding]:
        """An output that the plan has dropped is bound to nothing."""
        written = op.written
        inputs = [(type(x) is RefCell and at not in written and self.read(x)) or x for at, x in enumerate(inputs)]
        kept = [bool(name) for name in (*op.graphs[0].results, "steps")][: len(node.types)]
        found = trace_control_flow(self, node, inputs)
        if found is None:
            types = list(node.types)
            if isinstance(op, Loop) and not op.growing:
                types[: op.carries] = map(self.type_of, node.operands[: op.carries], inputs)
            return self.call(node, inputs, [x if flag else UNKNOWN for x, flag in zip(types, kept)], trusted=False)
        given = iter(found)
        return [next(given) if flag else self.as_view(None) for flag in kept]

    def check(self, node: NodeDef, passed: View, inputs: Sequence[View]) -> None:
        """Where `passed` is false, the node runs as it would node by node, so as to raise its own error."""
        if not passed.value:
            self.flush()
            self.builder.add(Check((passed, *inputs), (), report(node, self.resources)))

    def by_rule(self, node: NodeDef, inputs: list[View], types: Sequence[TensorType]) -> list[View] | None:
        op, b = node.definition, self.builder
        if type(op) not in RULES or all(x.value is not None for x in inputs):
            return None
        try:
            found = RULES[type(op)](op, *(Symbol(b, x) for x in inputs))
            condition, result = found if isinstance(found, Provided) else (np.True_, found)
            passed, outputs = b.view(condition), self.fitted(b.views(result), types)
        except Exception:  # it does not apply
            return None
        if outputs is not None:
            self.check(node, passed, inputs)
        return outputs

    def by_kernel(self, op: Op, inputs: list[View], types: Sequence[TensorType]) -> list[View] | None:
        varying = any(x.varies or x.buffer.holds_sizes for x in inputs)
        if self.lowering and not varying and (found := self.lowering(op, inputs, self.builder)) is not None:
            return found
        most_steps = len(self.builder.steps) + MOST_TRACED + 2 * len(inputs)
        # numpy cannot give a real array a size that varies, so on a second try the constants are symbols too.
        for all_symbols in (False, True) if varying else (False,):
            with suppress(Exception):  # if the kernel has a reason of its own to fail, the call will report it
                found = self.builder.trace(op.kernel, inputs, all_symbols=all_symbols)
                made = {view.buffer for view in found} - {view.buffer for view in inputs}
                light = all(buffer.constant is None or buffer.constant.size <= MOST_FOLDED for buffer in made)
                return self.fitted(found, types) if light and len(self.builder.steps) <= most_steps else None
        return None

    def fitted(self, found: Sequence[View], types: Sequence[TensorType]) -> list[View] | None:
        if len(found) != len(types) or not all(compatible(y.shape, x.shape) for y, x in zip(found, types)):
            return None
        return [self.builder.cast(view, x.dtype) for view, x in zip(found, types)]

    def read(self, cell: Cell) -> View | None:
        """None if the read might fail, or give an opaque value."""
        buffer = _buffer(cell.content)
        if cell not in self.contents and not buffer.opaque and (cell.array is not None or self.to_show):
            self.builder.add(Read((), (buffer,), cell))
            self.contents[cell] = self.view_of(buffer)
        return self.contents.get(cell)

    def access(self, op: Op, cell: Cell, inputs: list[View]) -> list[View] | None:
        """A plain read, assignment or increment."""
        if type(op) is ReadVariableOp:
            return [view] if (view := self.read(cell)) else None
        if not (
            isinstance(op, Assignment) and len(inputs) == 1 and type(op).write in (Assignment.write, Increment.write)
        ):
            return None
        (new,) = inputs
        if (new.dtype, new.shape) != (cell.content.dtype, cell.content.shape) or not new.size:
            return None
        if isinstance(op, Increment):
            if not (old := self.read(cell)):
                return None
            new = self.builder.map(op.combine, [old, new], new.dtype)
        self.contents[cell] = self.unwritten[cell] = self.builder.copy(new).whole
        return []

    def flush(self) -> None:
        self.builder.steps += (Write((view,), (), cell) for cell, view in self.unwritten.items())
        self.unwritten.clear()

    def call(
        self, node: NodeDef, inputs: Sequence[Binding], types: Sequence[TensorType] | None, *, trusted: bool
    ) -> list[View]:
        op, views = node.definition, tuple(map(self.as_view, inputs))
        key = (op.key, views) if trusted else object()
        if key in self.calls:
            return self.calls[key]
        outputs = tuple(_buffer(None if types is None or op.gives_ref else types[at]) for at in range(len(node.types)))
        quick = trusted and not any(output.opaque for output in outputs)
        run = self.context.control_flow if isinstance(op, ControlFlow) else partial(evaluate, resources=self.resources)
        function = direct(node, outputs) if quick else checked(node, outputs, run)
        self.flush()
        # With a handle, the op may write a variable, or wait on a queue while other threads do.
        simple = op.built_in and not isinstance(op, ControlFlow) and not any(x.buffer.opaque for x in views)
        touches = op.effect in (Effect.WRITE, Effect.STATE) and not simple
        is_slow = isinstance(op, Sliding) or (op.effect is Effect.NONE and any(output.opaque for output in outputs))
        needs_sizes = is_slow and any(x.varies or x.buffer.holds_sizes for x in views)
        self.builder.add(Call(views, outputs, function, f"{node.op} {node.name}", touches, needs_sizes))
        if touches:
            self.contents.clear()
        self.calls[key] = [self.view_of(output) for output in outputs]
        return self.calls[key]
