"""Builds a loop whose carries may change their shapes from step to step, as TensorFlow's may and our users' may not."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.tensor import Tensor, Value
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.shapes import Shape, generalised, is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.transforms.control.loop import row_of
from tensorflow_hs.transforms.control.loops import closed_loop
from tensorflow_hs.transforms.tracing import Body, Trace

_Step: TypeAlias = Callable[[Sequence[Tensor], Sequence[Tensor]], Build[list[Tensor]]]
_Until: TypeAlias = Tensor | Callable[[Sequence[Tensor]], Build[Tensor]]

_SOME_SIZE = 1009


def looped(
    step: _Step, starts: Sequence[Tensor], declared: Sequence[Shape] | None, xs: Sequence[Tensor], until: _Until
) -> Build[list[Tensor]]:
    """The last carries, and then the ys.

    Args:
        step: Takes the carries and a row of each of the xs, and gives the next carries and a row of each y.
        starts: The first carries.
        declared: What the file says that their shapes are at every step, if it does.
        xs: The tensors to go along.
        until: The number of steps, or a function of the carries that says whether to take another.
    """
    shapes = [x.shape for x in starts]
    if declared is not None:
        application = _closed(step, starts, list(map(generalised, shapes, declared)), xs, until, trusted=True)
    else:
        try:
            application = _closed(step, starts, shapes, xs, until, trusted=False)
        except ShapeError:  # A step may do what makes no sense for the first shapes, in a branch that those never take.
            application = _closed(step, starts, [x and (None,) * len(x) for x in shapes], xs, until, trusted=False)
    return edit(lambda draft: draft.add(application)).map(lambda node: [Value(node, *x) for x in enumerate(node.types)])


def _closed(
    step: _Step, starts: Sequence[Tensor], shapes: list[Shape], xs: Sequence[Tensor], until: _Until, *, trusted: bool
) -> Application:
    """Unless the shapes are `trusted`, they are widened until they hold for what the step gives too."""
    while True:
        trace = Trace("while_loop_m", effects=True)
        carries = [trace.parameter(TensorType(x.type.dtype, shape)) for x, shape in zip(starts, shapes)]
        body = trace.call("body", step, carries, [trace.parameter(row_of(x.type)) for x in xs])
        for at, (x, y) in enumerate(zip(carries, body.result)):
            if x.dtype != y.dtype or x.dtype is None:
                raise DTypeError(f"A loop's variable {at} starts as {x.type}, and its step gives {y.type}.")
        wider = [generalised(shape, y.shape) for shape, y in zip(shapes, body.result)]
        if trusted or wider == shapes:
            break
        shapes = wider
    is_tried = xs or all(is_static(x.shape) for x in starts)
    growing = not all(map(is_static, shapes)) and (not is_tried or _may_grow(trace, body, starts))
    parts = [starts, xs, []]
    if isinstance(until, Tensor):
        return closed_loop(trace, (body, body.result), parts, length=until, growing=growing)
    test = trace.call("condition", until, carries, pure=True)
    return closed_loop(trace, (body, body.result), parts, going=(test, [test.result]), growing=growing)


def _may_grow(trace: Trace, body: Body, starts: Sequence[Tensor]) -> bool:
    """Tries the step's shape rules with a number for each unknown size, such as that of a batch.

    Where a size is unknown that is no proof, so it is trusted only for a loop along a sequence, as a recurrent layer
    is. That is far quicker if its carries keep their shapes, and if they do not after all, the run says so.
    """
    shapes = [x.shape and tuple(_SOME_SIZE if size is None else size for size in x.shape) for x in starts]
    graph = trace.closure(body, body.result[: len(starts)]).graph
    types = [node.types[0] for node in graph.parameters]
    types[: len(starts)] = [TensorType(x.dtype, shape) for x, shape in zip(types, shapes)]
    return None in shapes or [y.shape for y in graph.infer(types)] != shapes
