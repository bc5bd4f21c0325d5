"""`Scan` and `While` fold a function over steps. The gradient of either is a `Scan` that goes backwards."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.tensor import Tensor, Value, outputs_of
from tensorflow_hs.errors import DTypeError, Error, ShapeError
from tensorflow_hs.graph.dtypes import INT32, INTEGERS, Array
from tensorflow_hs.graph.function import Call, ControlFlow, FunctionGraph
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.shapes import compatible, is_static, show
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops import slices
from tensorflow_hs.ops.batching import moved
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.fills import blank, zeros, zeros_like
from tensorflow_hs.ops.reductions.statistics import reduce_any
from tensorflow_hs.ops.shapes import shape, size_along
from tensorflow_hs.origin import caller
from tensorflow_hs.transforms.activity import differentiable, plus, zeros_for
from tensorflow_hs.transforms.batched import Batch, Batched, NoRuleError, chosen, count_of, flagged, for_each, only_for
from tensorflow_hs.transforms.control.branches import check_predicate
from tensorflow_hs.transforms.control.residuals import check_not_through, recorded, residuals
from tensorflow_hs.transforms.control.stacks import own_row, stacked
from tensorflow_hs.transforms.forward import Tangent, pushforward, tensors_among
from tensorflow_hs.transforms.inlining import inline
from tensorflow_hs.transforms.pullbacks import pullback, reached
from tensorflow_hs.transforms.tracing import Body, Trace

T = TypeVar("T")
Length: TypeAlias = int | Tensor | None
Step: TypeAlias = Callable[[list[Tensor], list[Tensor], list[Tensor]], Sequence[Tensor]]
"""Takes the carries, a row of each of the xs, and the constants. Gives the next carries, and then a row of each y."""


@dataclass(frozen=True, kw_only=True)
class Loop(ControlFlow, abstract=True):
    """Its inputs are carries, xs and constants, and its outputs are the last carries and then the stacked ys.

    After the user's ys come the residuals: each carry as its step began, and each draw and read.
    """

    body: FunctionGraph
    carries: int
    scanned: int = 0
    """How many xs it has."""
    reverse: bool = False
    ragged: tuple[tuple[int, int], ...] = ()
    """For each residual whose shape may change from step to step, its place and that of its shape. It is padded."""
    growing: bool = False
    """Whether a carry may change its shape, as far as its parameter's type allows."""

    @property
    def varying(self) -> int:
        return self.carries + self.scanned

    def parts(self, items: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """Something for each input, as that for the carries, for the xs and for the constants."""
        ends = 0, self.carries, self.varying, len(self.body.parameters)
        carries, xs, constants = (list(items[start:end]) for start, end in itertools.pairwise(ends))
        return carries, xs, constants

    def again(
        self, step: Step, parts: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], call: Call
    ) -> list[Tensor]:
        """The outputs of a loop that takes the steps which this one does on `inputs`, with another body and `parts`.

        Its first carries and constants stand for this one's, and `call` builds the condition of those.
        """
        raise NotImplementedError

    def steps(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | Tensor:
        raise NotImplementedError

    def _infer(self, inputs: Sequence[TensorType], length: int | None) -> list[TensorType]:
        starts, xs, constants = self.parts(inputs)
        declared = [node.types[0] for node in self.body.parameters[: self.carries]]
        carries = declared if self.growing else [TensorType(x.dtype, x.shape) for x in starts]
        results = self.body.infer([*carries, *map(row_of, xs), *constants])[self.carries :]
        return carries + [TensorType(y.dtype, None if y.shape is None else (length, *y.shape)) for y in results]

    def keeping(self, wanted: Sequence[bool]) -> Self:
        return replace(self, body=self.body.keeping([at < self.carries or flag for at, flag in enumerate(wanted)]))

    def _fold(self, call: Call, inputs: Sequence[Any], going: Callable[[list[Any]], Sequence[Array] | None]) -> Any:
        """Takes steps for as long as `going`, given the carries, gives their rows. Gives the outputs and that count."""
        carries, _, constants = self.parts(inputs)
        shapes = [node.types[0].shape if self.growing else x.shape for node, x in zip(self.body.parameters, carries)]
        rows: dict[int, list[Array]] = {at: [] for at, y in enumerate(self.body.results) if y and at >= self.carries}
        count = 0
        while (given := going(carries)) is not None:
            results = call(self.body, [*carries, *given, *constants])
            carries, count = results[: self.carries], count + 1
            for at, (x, wanted) in enumerate(zip(carries, shapes)):
                if not compatible(x.shape, wanted):
                    raise ShapeError(f"must keep the shape of carry {at}, but {show(wanted)} became {show(x.shape)}.")
            for at, kept in rows.items():
                kept.append(own_row(results[at]))
        if count:
            ys = {at: stacked(kept[:: -1 if self.reverse else 1], at in dict(self.ragged)) for at, kept in rows.items()}
        else:  # with no row to look at, the shape rules say how wide one would be
            types = self._infer([getattr(x, "type", None) or TensorType(x.dtype, x.shape, x) for x in inputs], 0)
            ys = {at: blank([size or 0 for size in types[at].shape or (0,)], types[at].dtype) for at in rows}
        return [*carries, *map(ys.get, range(self.carries, len(self.body.results)))], count

    def retraced(self, call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self.again(lambda *parts: call(self.body, _joined(parts)), self.parts(inputs), inputs, call)

    def _spread(self, flags: Sequence[bool], results: Callable[[list[bool]], Sequence[bool]]) -> list[bool]:
        """The flags of the parameters, once each carry also has that of its result at any step."""
        old, new = None, list(flags[: len(self.body.parameters)])
        while new != old:
            old = new
            new = [a or b for a, b in zip(old, results(old)[: self.carries])] + old[self.carries :]
        return new

    def _active(self, inputs: Sequence[bool]) -> list[bool]:
        """A variable that it writes may come to hold anything that moves."""
        flags = [flag or (at in self.written and any(inputs)) for at, flag in enumerate(inputs)]
        flags = [flag and differentiable(node.types[0]) for flag, node in zip(flags, self.body.parameters)]
        return self._spread(flags, functools.partial(reached, self.body))

    def reaches(self, active: Sequence[bool]) -> list[bool]:
        parameters = self._active(active)
        return parameters[: self.carries] + reached(self.body, parameters)[self.carries :]

    def pull_back(
        self, dys: Sequence[Tensor | None], ys: Sequence[Tensor], inputs: Sequence[Tensor], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        body, active, saved = self.body, self._active(wanted), recorded(self.body)
        seeded_ys = [at for at in range(self.carries, len(body.results)) if dys[at] is not None]

        @functools.cache
        def backward(seeded: tuple[int, ...]) -> Any:
            return pullback(body, [*seeded, *seeded_ys], active, list(saved))

        # A carry has a gradient at each step if it has one at the end, or if another's flows into it.
        seeded = _places(
            self._spread([dy is not None for dy in dys[: self.carries]], lambda on: _flags(backward(_places(on))))
        )
        flows = backward(seeded).graph.results
        check_not_through(sorted(self.written), flows)
        _, d_xs, d_constants = (
            [at for at in part if flows[at] and wanted[at]] for part in self.parts(range(len(flows)))
        )
        begun = {name: at for at, name in enumerate(body.results)}
        stacks = [*(begun[node.name] for node in body.parameters[: self.carries]), *saved.values()]
        _, xs, constants = self.parts(inputs)

        def step(totals: list[Tensor], rows: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
            kept, d_rows, x_rows = rows[: len(stacked_ys)], rows[len(stacked_ys) :], rows[len(rows) - len(xs) :]

            def row(at: int, of: Tensor | None = None) -> Tensor:
                x, sizes = kept[at - self.carries] if of is None else of, dict(self.ragged).get(at)
                return x if sizes is None else slices.slice(x, zeros_like(row(sizes)), row(sizes))

            forward = list(map(row, stacks))
            given = [*forward[: self.carries], *x_rows, *constants, *forward[self.carries :]]
            slopes = backward(seeded)(*given, *totals[: len(seeded)], *map(row, seeded_ys, d_rows))
            return [
                *(zeros_for(total) if slopes[at] is None else slopes[at] for at, total in zip(seeded, totals)),
                *(plus(total, slopes[at]) for at, total in zip(d_constants, totals[len(seeded) :])),
                *(slopes[at] for at in d_xs),
            ]

        stacked_ys = ys[self.carries : len(body.results)]
        starts = [*(_or_zeros(dys[at], ys[at]) for at in seeded), *(zeros_for(inputs[at]) for at in d_constants)]
        rows = [*stacked_ys, *(_or_zeros(dys[at], ys[at]) for at in seeded_ys), *xs]
        length = self.steps(inputs, ys)
        outputs = scanned(step, [starts, rows, constants], length, reverse=not self.reverse, growing=self.growing)
        found = dict(zip([*seeded, *d_constants, *d_xs], outputs))
        return [found.get(at) for at in range(len(inputs))]

    def push_forward(self, inputs: Sequence[Tensor], tangents: Sequence[Tangent]) -> tuple[list[Tensor], list[Tangent]]:
        count, seeds = len(self.body.results), list(tangents[: len(self.body.parameters)])
        while True:  # a carry has a tangent if it starts with one, or gets one at any step
            forward, kinds = pushforward(self.body, seeds)
            grown = [at for at in range(self.carries) if _rank(kinds[at]) > _rank(seeds[at])]
            if not grown:
                break
            for at in grown:
                seeds[at] = kinds[at] if isinstance(kinds[at], Error) else zeros_for(inputs[at])
        kinds[: self.carries] = seeds[: self.carries]
        moving = [at for at, kind in enumerate(kinds) if isinstance(kind, Tensor)]
        primal = self.parts(inputs)

        def step(*parts: list[Tensor]) -> list[Tensor]:
            xs = _joined(part[: len(old)] for part, old in zip(parts, primal))
            found = forward(*xs, *_joined(part[len(old) :] for part, old in zip(parts, primal)))
            both = found[:count] + [_or_zeros(found[count + at], found[at]) for at in moving]
            return [both[at] for at in order]

        # A loop gives its carries first, and those of the tangents are among them.
        order = sorted(range(count + len(moving)), key=lambda at: [*range(count), *moving][at] >= self.carries)
        parts = [part + tensors_among(more) for part, more in zip(primal, self.parts(seeds))]
        outputs = self.again(step, parts, inputs, inline)
        both = [y for _, y in sorted(zip(order, outputs), key=lambda pair: pair[0])]
        dys = dict(zip(moving, both[count:]))
        steps = outputs[len(order) :]
        return both[:count] + steps, [dys.get(at, kind) for at, kind in enumerate(kinds)] + [None] * len(steps)

    def _mapped(self, batch: Batch, inputs: Sequence[Batched]) -> list[bool]:
        """Which parameters have an axis of examples: a carry does if it ever gets one."""
        declared = [node.types[0] for node in self.body.parameters]

        def results(flags: list[bool]) -> list[bool]:
            return [y.mapped for y in batch(self.body, _samples(declared, flags, inputs))[: self.carries]]

        return self._spread([x.mapped for x in inputs], results)

    def vectorised(self, batch: Batch, inputs: Sequence[Batched], wanted: Sequence[bool]) -> list[Batched]:
        """For a loop in which all the examples take the same steps."""
        if self.growing or any(x.mapped for x in inputs[len(self.body.parameters) :]):
            raise NoRuleError
        loop = self.keeping(wanted)
        flags = loop._mapped(batch, inputs)
        mapped = flags[: self.carries]

        def step(*parts: list[Tensor]) -> list[Tensor]:
            values = flagged(_joined(parts), flags)
            results = [y for y in batch(loop.body, values) if y is not None]
            mapped[self.carries :] = [y.mapped for y in results[self.carries :]]
            return [for_each(y, values) if flag else y.tensor for y, flag in zip(results, mapped)]

        def going(graph: FunctionGraph, arguments: Sequence[Tensor]) -> list[Tensor]:
            return [y.tensor for y in batch(graph, flagged(arguments, flags))]

        starts, xs, constants = self.parts(inputs)
        parts = [
            [for_each(x, inputs) if flag else x.tensor for x, flag in zip(starts, flags)],
            [_swapped(x) if flag else x for x, flag in xs],
            [x.tensor for x in constants],
        ]
        outputs = self.again(step, parts, _joined(parts) + [x.tensor for x in inputs[len(flags) :]], going)
        found = flagged(outputs, [*mapped, False])
        found[self.carries :] = [Batched(_swapped(y) if flag else y, flag) for y, flag in found[self.carries :]]
        places = [at for at, name in enumerate([*loop.body.results, "steps"]) if name]
        return [y for at, y in zip(places, found) if wanted[at]]


@dataclass(frozen=True, kw_only=True)
class Scan(Loop):
    """A loop along the first axis of its xs. Its steps number `length`, or else one more input, or else their rows."""

    length: int | None = None

    @property
    def outputs(self) -> int:
        return len(self.body.results)

    def _length(self, inputs: Sequence[TensorType]) -> int | None:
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
        return self._infer(inputs, self._length(inputs))

    def untyped(self) -> list[TensorType]:
        types = [node.types[0] for node in self.body.parameters]
        starts, rows, constants = self.parts(types)
        return self._infer([*starts, *(TensorType(x.dtype, None) for x in rows), *constants], self.length)

    def run(self, call: Call, *inputs: Any) -> list[Any]:
        xs, length = self.parts(inputs)[1], self._length([TensorType(x.dtype, x.shape, x) for x in inputs])
        rows = ([x[at, ...] for x in xs] for at in range(length or 0)[:: -1 if self.reverse else 1])
        outputs: list[Any] = self._fold(call, inputs, lambda _: next(rows, None))[0]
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
class While(Loop):
    """A loop that goes on while a function of its carries and constants holds. Its last output counts the steps."""

    condition: FunctionGraph

    @property
    def outputs(self) -> int:
        return len(self.body.results) + 1

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        check_predicate(self.condition.infer([])[0])
        return [*self._infer(inputs, None), TensorType(INT32, ())]

    def run(self, call: Call, *inputs: Any) -> list[Any]:
        def going(carries: list[Array]) -> tuple[()] | None:
            [flag] = call(self.condition, [*carries, *inputs[self.carries :]])
            check_predicate(TensorType(flag.dtype, flag.shape))
            return () if flag else None

        outputs, count = self._fold(call, inputs, going)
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
        """If the examples stop at different steps, the loop goes on until the last does, and the others stand still."""
        declared, flags = [node.types[0] for node in self.body.parameters], self.keeping(wanted)._mapped(batch, inputs)
        if not batch(self.condition, _samples(declared, flags, inputs))[0].mapped:
            return super().vectorised(batch, inputs, wanted)
        if self.growing or any(wanted[self.carries : -1]) or count_of(inputs) == 0:
            raise NoRuleError
        body, flags = self.keeping(wanted).body, [True] * self.carries + flags[self.carries :]

        def step(state: list[Tensor], _: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
            *carries, count, going = state
            values = only_for(going, flagged([*carries, *constants], flags))
            carries = [chosen(going, for_each(new, values), old) for new, old in zip(batch(body, values), carries)]
            [still] = batch(self.condition, flagged([*carries, *constants], flags))
            return [*carries, count + cast(going, INT32), going & still.tensor]

        starts, _, constants = self.parts([x.tensor for x in inputs])
        starts = [for_each(x, inputs) for x in inputs[: self.carries]]
        [going] = batch(self.condition, flagged([*starts, *constants], flags))
        state = [*starts, zeros([count_of(inputs)], INT32), going.tensor]
        outputs = repeated(lambda state, *_: [reduce_any(state[-1])], step, [state, [], constants])
        places = [*range(self.carries), len(wanted) - 1]
        return [Batched(y, True) for at, y in zip(places, outputs) if wanted[at]]


def row_of(x: TensorType) -> TensorType:
    return TensorType(x.dtype, x.shape and x.shape[1:])


def _joined(parts: Iterable[Sequence[T]]) -> list[T]:
    return [item for part in parts for item in part]


def _places(flags: Iterable[bool]) -> tuple[int, ...]:
    return tuple(at for at, flag in enumerate(flags) if flag)


def _flags(closure: Any) -> list[bool]:
    return [name is not None for name in closure.graph.results]


def _or_zeros(derivative: Tensor | None, x: Tensor) -> Tensor:
    return zeros_for(x) if derivative is None else derivative


def _rank(tangent: Tangent) -> int:
    return 0 if tangent is None else 1 if isinstance(tangent, Tensor) else 2


def _swapped(x: Tensor) -> Tensor:
    """The axis of steps and that of examples change places."""
    if x.shape is None:
        raise NoRuleError
    return moved(x, 0, 1)


def _samples(types: Sequence[TensorType], flags: Sequence[bool], among: Sequence[Batched]) -> list[Batched]:
    """Stand-ins for a body's arguments, with which to see what it would give."""
    trace, count = Trace("vmap"), count_of(among)
    size = count if isinstance(count, int) else None
    many = [TensorType(x.dtype, None if x.shape is None else (size, *x.shape)) for x in types]
    return [Batched(trace.parameter(each if flag else x), flag) for x, each, flag in zip(types, many, flags)]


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
    (body, results), carries, arguments = step, len(parts[0]), _joined(parts)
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
