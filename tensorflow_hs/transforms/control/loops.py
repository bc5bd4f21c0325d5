"""The two loops: `Scan` goes along its xs, and `While` goes on as long as its condition holds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.tensor import Tensor, Value, outputs_of
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, INTEGERS, Array
from tensorflow_hs.graph.function import Call, ControlFlow, FunctionGraph
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.shapes import shape, size_along
from tensorflow_hs.origin import caller
from tensorflow_hs.transforms.batched import Batch, Batched
from tensorflow_hs.transforms.control import loop_batches, loop_derivatives
from tensorflow_hs.transforms.control.branches import check_predicate
from tensorflow_hs.transforms.control.loop import Length, Loop, Step, joined, row_of
from tensorflow_hs.transforms.control.residuals import residuals
from tensorflow_hs.transforms.forward import Tangent
from tensorflow_hs.transforms.tracing import Body, Trace


class _Transformable(Loop, abstract=True):
    """A loop with its rules, which build loops in turn."""

    def pull_back(
        self, dys: Sequence[Tensor | None], ys: Sequence[Tensor], inputs: Sequence[Tensor], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        return loop_derivatives.pull_back(self, scanned, dys, ys, inputs, wanted)

    def push_forward(self, inputs: Sequence[Tensor], tangents: Sequence[Tangent]) -> tuple[list[Tensor], list[Tangent]]:
        return loop_derivatives.push_forward(self, inputs, tangents)

    def vectorised(self, batch: Batch, inputs: Sequence[Batched], wanted: Sequence[bool]) -> list[Batched]:
        return loop_batches.in_step(self, batch, inputs, wanted)


@dataclass(frozen=True, kw_only=True)
class Scan(_Transformable):
    """A loop along the first axis of its xs. Its steps number `length`, or else one more input, or else their rows."""

    length: int | None = None

    @property
    def outputs(self) -> int:
        return len(self.body.results)

    def length_for(self, inputs: Sequence[TensorType]) -> int | None:
        """The number of steps on inputs of these types, if that is known."""
        lengths = [self.length]
        for x in self.parts(inputs)[1]:
            if x.rank == 0:
                raise ShapeError(f"needs xs with a first axis to go along, but got {x}.")
            lengths.append(x.shape and x.shape[0])  # type: ignore[arg-type]
        for x in inputs[len(self.body.parameters) :]:
            if x.dtype.kind not in INTEGERS or x.rank:
                raise (ShapeError if x.rank else DTypeError)(f"needs one integer for its length, but got {x}.")
            lengths.append(None if x.value is None else x.value.item())
        known = sorted({length for length in lengths if length is not None})
        if len(known) > 1 or min(known, default=0) < 0:
            raise ShapeError(f"needs one length of 0 or more for all its xs, but got {' and '.join(map(str, known))}.")
        return known[0] if known else None

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        return self.output_types(inputs, self.length_for(inputs))

    def untyped(self) -> list[TensorType]:
        types = [node.types[0] for node in self.body.parameters]
        starts, rows, constants = self.parts(types)
        return self.output_types([*starts, *(TensorType(x.dtype, None) for x in rows), *constants], self.length)

    def run(self, call: Call, *inputs: Any) -> list[Any]:
        xs, length = self.parts(inputs)[1], self.length_for([TensorType(x.dtype, x.shape, x) for x in inputs])
        rows = ([x[at, ...] for x in xs] for at in range(length or 0)[:: -1 if self.reverse else 1])
        outputs: list[Any] = self.run_steps(call, inputs, lambda _: next(rows, None))[0]
        return outputs

    def _given_length(self, inputs: Sequence[Tensor]) -> Length:
        return inputs[-1] if len(inputs) > len(self.body.parameters) else self.length

    def steps(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | Tensor:
        length = self._given_length(inputs)
        return size_along(inputs[self.carries], 0) if length is None else length

    def again(
        self, step: Step, parts: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], call: Call
    ) -> list[Tensor]:
        return scanned(step, parts, self._given_length(inputs), reverse=self.reverse, growing=self.growing)


@dataclass(frozen=True, kw_only=True)
class While(_Transformable):
    """A loop that goes on while a function of its carries and constants holds. Its last output counts the steps."""

    condition: FunctionGraph

    @property
    def outputs(self) -> int:
        return len(self.body.results) + 1

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        check_predicate(self.condition.infer([])[0])
        return [*self.output_types(inputs, None), TensorType(INT32, ())]

    def run(self, call: Call, *inputs: Any) -> list[Any]:
        def going(carries: list[Array]) -> tuple[()] | None:
            [flag] = call(self.condition, [*carries, *inputs[self.carries :]])
            check_predicate(TensorType(flag.dtype, flag.shape))
            return () if flag else None

        outputs, count = self.run_steps(call, inputs, going)
        return [*outputs, np.array(count).astype(INT32)]

    def reaches(self, active: Sequence[bool]) -> list[bool]:
        return [*super().reaches(active), False]

    def steps(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> Tensor:
        return outputs[-1]

    def again(
        self, step: Step, parts: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], call: Call
    ) -> list[Tensor]:
        def going(carries: list[Tensor], _: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
            return call(self.condition, [*carries[: self.carries], *constants[: len(inputs) - self.carries]])

        return repeated(going, step, parts, growing=self.growing)

    def vectorised(self, batch: Batch, inputs: Sequence[Batched], wanted: Sequence[bool]) -> list[Batched]:
        [going] = batch(self.condition, loop_batches.samples(self.keeping(wanted), batch, inputs))
        if going.mapped:
            return loop_batches.until_the_last_stops(self, self.condition, repeated, batch, inputs, wanted)
        return super().vectorised(batch, inputs, wanted)


def _traced(step: Step, parts: Sequence[Sequence[Tensor]], growing: bool) -> tuple[Trace, list[list[Tensor]], Body]:
    trace, (starts, xs, constants) = Trace("scan"), parts
    shapes = [x.shape and (None,) * len(x.shape) if growing else x.shape for x in starts]
    carries: list[Tensor] = [trace.parameter(TensorType(x.type.dtype, sizes)) for x, sizes in zip(starts, shapes)]
    given: list[list[Tensor]] = [carries, [trace.parameter(row_of(x.type)) for x in xs], trace.like(constants)]
    return trace, given, trace.call("body", step, *given)


def scanned(
    step: Step, parts: Sequence[Sequence[Tensor]], length: Length, *, reverse: bool = False, growing: bool = False
) -> list[Tensor]:
    """`scan` for a pure function of flat lists, as the rules need it."""
    trace, _, body = _traced(step, parts, growing)
    application = closed_loop(trace, (body, body.result), parts, length=length, reverse=reverse, growing=growing)
    return list(outputs_of(application)[: len(body.result)])


def repeated(going: Step, step: Step, parts: Sequence[Sequence[Tensor]], *, growing: bool = False) -> list[Tensor]:
    """`while_loop` likewise. After the carries and the ys it gives the number of steps."""
    trace, given, body = _traced(step, parts, growing)
    test = trace.call("condition", going, *given)
    outputs = outputs_of(closed_loop(trace, (body, body.result), parts, going=(test, test.result), growing=growing))
    return [*outputs[: len(body.result)], outputs[-1]]


def closed_loop(
    trace: Trace,
    step: tuple[Body, Sequence[Tensor]],
    parts: Sequence[Sequence[Tensor]],
    *,
    going: tuple[Body, Sequence[Tensor]] | None = None,
    length: Length = None,
    reverse: bool = False,
    growing: bool = False,
) -> Application:
    """The op for a traced body with its results. The carries, xs and constants of `parts` go to the parameters."""
    (body, results), carries, arguments = step, len(parts[0]), joined(parts)
    writes = any(node.definition.effect is Effect.WRITE for node in body.targets)
    trace.hoists = lambda handle: not writes  # then each step would read the same
    results = trace.render(body, results)
    begun = [Value(node, 0, node.types[0]) for node in trace.parameters[:carries]]
    kept = begun + residuals(trace, results, writes)
    # An inner loop may take more steps at one time than at another.
    changing = [(growing and at < carries) or isinstance(x.source.definition, ControlFlow) for at, x in enumerate(kept)]
    uneven = [at for at, x in enumerate(kept) if changing[at] and not is_static(x.shape)]
    ragged = tuple((len(results) + at, len(results) + len(kept) + place) for place, at in enumerate(uneven))
    bodies = [(body, results + kept + trace.render(body, [shape(kept[at]) for at in uneven]))]
    bodies += [(going[0], trace.render(*going))] if going else []
    graphs, declared, captured = trace.close(bodies, kept=carries + (len(parts[1]) if length is None else 0))
    inputs = [*(arguments[at] for at in declared), *captured, *([length] if isinstance(length, Tensor) else [])]
    settings: dict[str, Any] = {"body": graphs[0], "carries": carries, "ragged": ragged, "growing": growing}
    if going:
        op: Loop = While(condition=graphs[1], **settings)
    else:
        count = sum(carries <= at < carries + len(parts[1]) for at in declared)
        op = Scan(scanned=count, reverse=reverse, length=length if isinstance(length, int) else None, **settings)
    return Application(typed_op(op, [x.type for x in inputs]), inputs, caller())
