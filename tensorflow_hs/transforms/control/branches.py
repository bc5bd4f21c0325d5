"""`If` calls one of two functions. Its gradient, its tangent and its batch are each another `If`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Tensor, outputs_of
from tensorflow_hs.errors import DTypeError, Error, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, VARIANT
from tensorflow_hs.graph.function import Call, ControlFlow, FunctionGraph
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import generalised, is_static
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.fills import blank, fill, zeros
from tensorflow_hs.ops.reductions.statistics import reduce_any
from tensorflow_hs.ops.sources import constant
from tensorflow_hs.ops.variables import VarHandleOp
from tensorflow_hs.origin import caller
from tensorflow_hs.transforms.activity import or_zeros
from tensorflow_hs.transforms.batched import Batch, Batched, NoRuleError, chosen, count_of, flagged, for_each, only_for
from tensorflow_hs.transforms.control.residuals import check_not_through, recorded, residuals
from tensorflow_hs.transforms.forward import Tangent, pushforward, tensors_among
from tensorflow_hs.transforms.pullbacks import pullback, reached
from tensorflow_hs.transforms.tracing import Body, Trace


def check_predicate(x: TensorType) -> None:
    if x.dtype is not None and x.dtype != BOOL:
        raise DTypeError(f"needs a bool to decide by, but got {x}. Use a comparison, or `cast`.")
    if x.rank not in (None, 0):
        raise ShapeError(f"needs one bool to decide by, but got {x}. Use `reduce_all`, or `where` for each element.")


@dataclass(frozen=True)
class If(ControlFlow):
    """Its inputs are the branches' arguments, and then the predicate. Each branch gives the choice's results, the first
    branch's residuals and the second's, with blanks for those of the other."""

    then_branch: FunctionGraph
    else_branch: FunctionGraph

    @property
    def outputs(self) -> int:
        return len(self.then_branch.results)

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        for predicate in inputs[len(self.then_branch.parameters) :]:
            check_predicate(predicate)
        pairs = zip(*[graph.infer(inputs) for graph in self.graphs])
        return [TensorType(a.dtype, generalised(a.shape, b.shape)) for a, b in pairs]

    def keeping(self, wanted: Sequence[bool]) -> Self:
        return self.with_graphs(lambda graph: graph.keeping(wanted))

    def run(self, call: Call, *inputs: Any) -> list[Any]:
        check_predicate(TensorType(inputs[-1].dtype, inputs[-1].shape))
        return call(self.then_branch if inputs[-1] else self.else_branch, inputs[:-1])

    def retraced(self, call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
        return choice(inputs[-1], [functools.partial(call, graph) for graph in self.graphs], inputs[:-1])

    def reaches(self, active: Sequence[bool]) -> list[bool]:
        return [a or b for a, b in zip(*[reached(graph, active) for graph in self.graphs])]

    def pull_back(
        self, dys: Sequence[Tensor | None], ys: Sequence[Tensor], inputs: Sequence[Tensor], wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        *arguments, predicate = inputs
        seeds = {at: dy for at, dy in enumerate(dys) if dy is not None}
        saved = [recorded(graph) for graph in self.graphs]
        backward = [pullback(graph, list(seeds), wanted, list(names)) for graph, names in zip(self.graphs, saved)]
        flows = [a or b for a, b in zip(*[each.graph.results for each in backward])]
        check_not_through([at for at in self.written if self.then_branch.parameters[at].definition.gives_ref], flows)

        def branch(which: int, given: Sequence[Tensor]) -> list[Tensor]:
            xs, outputs = given[: len(arguments)], given[len(arguments) :]
            slopes = backward[which](*xs, *[outputs[at] for at in saved[which].values()], *outputs[len(ys) :])
            return [or_zeros(slope, x) for x, slope, flag in zip(xs, slopes, flows) if flag]

        found = iter(choice(predicate, _both(branch), [*arguments, *ys, *seeds.values()]))
        return [*(next(found) if flag else None for flag in flows), None]

    def push_forward(self, inputs: Sequence[Tensor], tangents: Sequence[Tangent]) -> tuple[list[Tensor], list[Tangent]]:
        forward, samples = zip(*[pushforward(graph, tangents) for graph in self.graphs])
        kinds = [a if isinstance(a, Error) or b is None else b for a, b in zip(*samples)]

        def branch(which: int, given: Sequence[Tensor]) -> list[Tensor]:
            found: list[Tensor] = forward[which](*given)
            ys, dys = found[: self.outputs], found[self.outputs :]
            return ys + [or_zeros(dy, y) for y, dy, x in zip(ys, dys, kinds) if isinstance(x, Tensor)]

        found = choice(inputs[-1], _both(branch), [*inputs[:-1], *tensors_among(tangents)])
        dys = iter(found[self.outputs :])
        return found[: self.outputs], [next(dys) if isinstance(kind, Tensor) else kind for kind in kinds]

    def vectorised(self, batch: Batch, inputs: Sequence[Batched], wanted: Sequence[bool]) -> list[Batched]:
        *arguments, predicate = inputs
        graphs = [replace(graph, results=tuple(filter(None, graph.results))) for graph in self.keeping(wanted).graphs]
        tensors, flags = [x.tensor for x in arguments], [x.mapped for x in arguments]
        if predicate.mapped:
            sides = zip(graphs, (predicate.tensor, ~predicate.tensor))
            shapes = [[x.shape for x in graph.infer([])] for graph in graphs]
            if shapes[0] != shapes[1] or not all(map(is_static, shapes[0])) or count_of(inputs) == 0:
                raise NoRuleError
            a, b = (_if_any(batch, graph, taken, arguments) for graph, taken in sides)
            return [Batched(chosen(predicate.tensor, *pair), True) for pair in zip(a, b)]
        samples = [batch(graph, flagged(Trace("vmap").like(tensors), flags)) for graph in graphs]
        mapped = [a.mapped or b.mapped for a, b in zip(*samples)]

        def branch(which: int, given: Sequence[Tensor]) -> list[Tensor]:
            values = flagged(given, flags)
            return [for_each(y, values) if flag else y.tensor for y, flag in zip(batch(graphs[which], values), mapped)]

        return flagged(choice(predicate.tensor, _both(branch), tensors), mapped)


def _if_any(batch: Batch, graph: FunctionGraph, taken: Tensor, arguments: Sequence[Batched]) -> list[Tensor]:
    """A branch's results for all the examples, of which those that are `taken` count. If none is, it does not run."""

    def some(given: Sequence[Tensor]) -> list[Tensor]:
        values = only_for(given[-1], flagged(given, [x.mapped for x in arguments]))
        return [for_each(y, [Batched(given[-1], True)]) for y in batch(graph, values)]

    def none(given: Sequence[Tensor]) -> list[Tensor]:
        count = count_of([Batched(given[-1], True)])
        return [zeros([count, *(x.shape or ())], x.dtype) for x in graph.infer([])]

    return choice(reduce_any(taken), [some, none], [*(x.tensor for x in arguments), taken])


Branch = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def _both(branch: Callable[[int, Sequence[Tensor]], Sequence[Tensor]]) -> list[Branch]:
    return [functools.partial(branch, which) for which in (0, 1)]


def choice(predicate: Tensor, branches: Sequence[Branch], arguments: Sequence[Tensor]) -> list[Tensor]:
    """`cond` for pure functions of flat lists, as the rules need it."""
    trace = Trace("cond")
    given = trace.like(arguments)
    bodies = [trace.call(scope, branch, given) for scope, branch in zip(("then", "else"), branches)]
    application = closed_if(trace, [(body, body.result) for body in bodies], predicate, arguments)
    return list(outputs_of(application)[: len(bodies[0].result)])


def closed_if(
    trace: Trace, branches: Sequence[tuple[Body, Sequence[Tensor]]], predicate: Tensor, arguments: Sequence[Tensor]
) -> Application:
    """The op for two traced bodies with their results. `arguments` go to the trace's parameters."""
    bodies = [body for body, _ in branches]
    writes = any(node.definition.effect is Effect.WRITE for body in bodies for node in body.targets)
    trace.hoists = lambda handle: not writes and _starts_with_a_value(handle)
    results = [trace.render(body, each) for body, each in branches]
    first, second = (residuals(trace, each, writes) for each in results)
    results[0] += [*first, *trace.render(bodies[0], list(map(_blank, second)))]
    results[1] += [*trace.render(bodies[1], list(map(_blank, first))), *second]
    graphs, declared, captured = trace.close(list(zip(bodies, results)), kept=0)
    inputs = [*(arguments[at] for at in declared), *captured, predicate]
    return Application(typed_op(If(*graphs), [x.type for x in inputs]), inputs, caller())


def _starts_with_a_value(handle: NodeDef) -> bool:
    """Reading such a variable cannot fail, so it may be read before it is known which branch runs."""
    return isinstance(handle.definition, VarHandleOp) and handle.definition.starts_with_a_value


def _blank(x: Tensor) -> Tensor:
    """Something of the type of a residual, for the branch that does not make it."""
    if x.dtype == VARIANT:
        return constant(blank((), VARIANT))
    return fill([size or 0 for size in x.shape or ()], blank((), x.type.dtype))


def agreed(where: str, a: Any, b: Any) -> list[Tensor]:
    """What two branches give at one place, as tensors of one dtype."""
    try:
        x, y = alike(a, b)
    except Error as error:
        raise error.about(f"At {where}:") from error.__cause__
    if x.dtype != y.dtype or x.type.content is not None:
        raise DTypeError(
            f"Two branches must give tensors of one dtype, but at {where} they give {x.type} and {y.type}."
        )
    return [x, y]
