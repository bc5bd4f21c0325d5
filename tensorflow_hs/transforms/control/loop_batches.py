"""A loop for many examples at once is one loop, whose carries have an axis of examples."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.graph.function import FunctionGraph
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.batching import moved
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.fills import zeros
from tensorflow_hs.ops.reductions.statistics import reduce_any
from tensorflow_hs.transforms.batched import Batch, Batched, NoRuleError, chosen, count_of, flagged, for_each, only_for
from tensorflow_hs.transforms.control.loop import Loop, joined
from tensorflow_hs.transforms.tracing import Trace


def in_step(loop: Loop, batch: Batch, inputs: Sequence[Batched], wanted: Sequence[bool]) -> list[Batched]:
    """The wanted outputs of a loop in which all the examples take the same steps."""
    if loop.growing or any(x.mapped for x in inputs[len(loop.body.parameters) :]):
        raise NoRuleError
    loop = loop.keeping(wanted)
    flags = [x.mapped for x in samples(loop, batch, inputs)]
    mapped = flags[: loop.carries]  # for each output; the step finds out about the ys

    def step(*parts: list[Tensor]) -> list[Tensor]:
        values = flagged(joined(parts), flags)
        results = [y for y in batch(loop.body, values) if y is not None]
        mapped[loop.carries :] = [y.mapped for y in results[loop.carries :]]
        return [for_each(y, values) if flag else y.tensor for y, flag in zip(results, mapped)]

    def going(graph: FunctionGraph, arguments: Sequence[Tensor]) -> list[Tensor]:
        return [y.tensor for y in batch(graph, flagged(arguments, flags))]

    starts, xs, constants = loop.parts(inputs)
    parts = [
        [for_each(x, inputs) if flag else x.tensor for x, flag in zip(starts, flags)],
        list(map(_swapped, xs)),
        [x.tensor for x in constants],
    ]
    found = flagged(loop.again(step, parts, [x.tensor for x in inputs], going), [*mapped, False])
    found[loop.carries :] = [Batched(_swapped(y), y.mapped) for y in found[loop.carries :]]
    places = [at for at, name in enumerate([*loop.body.results, "steps"]) if name]
    return [y for at, y in zip(places, found) if wanted[at]]


def until_the_last_stops(
    loop: Loop,
    condition: FunctionGraph,
    repeat: Callable[..., list[Tensor]],
    batch: Batch,
    inputs: Sequence[Batched],
    wanted: Sequence[bool],
) -> list[Batched]:
    """The same for a `While` whose examples stop at different steps. One that has stopped stands still."""
    if loop.growing or any(wanted[loop.carries : -1]) or count_of(inputs) == 0:
        raise NoRuleError
    body, flags = loop.keeping(wanted).body, [at < loop.carries or x.mapped for at, x in enumerate(inputs)]

    def goes_on(carries: Sequence[Tensor], constants: Sequence[Tensor]) -> Tensor:
        return batch(condition, flagged([*carries, *constants], flags))[0].tensor

    def step(state: list[Tensor], _: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
        *carries, count, going = state
        values = only_for(going, flagged([*carries, *constants], flags))
        carries = [chosen(going, for_each(new, values), old) for new, old in zip(batch(body, values), carries)]
        return [*carries, count + cast(going, INT32), going & goes_on(carries, constants)]

    starts = [for_each(x, inputs) for x in inputs[: loop.carries]]
    constants = [x.tensor for x in inputs[loop.carries :]]
    state = [*starts, zeros([count_of(inputs)], INT32), goes_on(starts, constants)]
    outputs = repeat(lambda state, *_: [reduce_any(state[-1])], step, [state, [], constants])
    return [Batched(y, True) for at, y in zip([*range(loop.carries), -1], outputs) if wanted[at]]


def samples(loop: Loop, batch: Batch, inputs: Sequence[Batched]) -> list[Batched]:
    """Stand-ins for the body's arguments. A carry is mapped if it is at any step."""
    count = count_of(inputs)
    size = count if isinstance(count, int) else None

    def stand_ins(flags: Sequence[bool]) -> list[Batched]:
        trace, types = Trace("vmap"), [node.types[0] for node in loop.body.parameters]
        many = [TensorType(x.dtype, None if x.shape is None else (size, *x.shape)) for x in types]
        return [Batched(trace.parameter(each if flag else x), flag) for x, each, flag in zip(types, many, flags)]

    def results(flags: Sequence[bool]) -> list[bool]:
        return [y.mapped for y in batch(loop.body, stand_ins(flags))[: loop.carries]]

    return stand_ins(loop.spread([x.mapped for x in inputs], results))


def _swapped(x: Batched) -> Tensor:
    """The axis of steps and that of examples, if it has one, change places."""
    if x.mapped and x.tensor.shape is None:
        raise NoRuleError
    return moved(x.tensor, 0, 1) if x.mapped else x.tensor
