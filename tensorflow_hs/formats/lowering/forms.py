"""TensorFlow's `If` and `While`, from Python functions that write their bodies."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tensorflow_hs.building.tensor import TensorLike, Value
from tensorflow_hs.formats.lowering.blocks import Block, dtypes_of
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import Dims, Shape, generalised
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.transforms.tracing import stand_in_type

Branch: TypeAlias = Callable[[Block, list[Value]], Sequence[TensorLike]]
Going: TypeAlias = Callable[[Block, Value, list[Value], list[Value]], TensorLike]
Step: TypeAlias = Callable[[Block, Value, list[Value], list[Value]], Sequence[TensorLike]]
"""Each of these two takes the step's number, the carries and the constants."""

_INLINED = {"_lower_using_switch_merge": True}
"""Has TensorFlow put the bodies in the graph round them, where each node can be on a device of its own."""


def two_ways(
    block: Block, predicate: TensorLike, branches: Sequence[Branch], arguments: Sequence[Value]
) -> tuple[NodeDef, list[Value]]:
    """An `If` and its outputs. The first branch is for true."""
    inputs, types = [block.render(predicate), *arguments], [stand_in_type(x.type) for x in arguments]
    then, other = (block.function(label, types, branch) for label, branch in zip(("then", "else"), branches))
    dtypes = dtypes_of(then.results)
    outputs = [TensorType(x, generalised(a.shape, b.shape)) for x, a, b in zip(dtypes, then.results, other.results)]
    attr = {"Tcond": inputs[0].dtype, "Tin": dtypes_of(arguments), "Tout": dtypes}
    return _made(block, "If", inputs, {**attr, "then_branch": then, "else_branch": other}, outputs)


def loop(
    block: Block,
    until: Going | Value,
    step: Step,
    starts: Sequence[TensorLike],
    constants: Sequence[TensorLike],
    shapes: Sequence[Shape] = (),
    *,
    reverse: bool = False,
) -> tuple[NodeDef, Value, list[Value]]:
    """A `While`, the count of its steps and its last carries.

    Args:
        until: The number of steps, or what says whether to take another.
        step: Gives the next carries.
        starts: The first carries.
        constants: What each step gets as it is.
        shapes: Those that the first few carries have at every step. The others have the shapes that they start with.
        reverse: Whether the steps are numbered from the last.
    """
    # TensorFlow's own loops start with these two: a counter, and the most steps or -1.
    inputs = list(map(block.render, [0, until if isinstance(until, Value) else -1, *starts, *constants]))
    dtypes, end = dtypes_of(inputs), 2 + len(starts)
    each = [(), (), *shapes, *(x.shape for x in inputs[2 + len(shapes) : end])]
    types = [*map(TensorType, dtypes, each), *(stand_in_type(x.type) for x in inputs[end:])]

    def condition(inner: Block, xs: list[Value]) -> list[TensorLike]:
        return [xs[0] < xs[1] if isinstance(until, Value) else until(inner, xs[0], xs[2:end], xs[end:])]

    def body(inner: Block, xs: list[Value]) -> list[TensorLike]:
        index = inner.render(xs[1] - 1 - xs[0]) if reverse else xs[0]
        return [xs[0] + 1, xs[1], *step(inner, index, xs[2:end], xs[end:]), *xs[end:]]

    functions = {"cond": block.function("cond", types, condition), "body": block.function("body", types, body)}
    made, outputs = _made(block, "While", inputs, {"T": dtypes, "parallel_iterations": 1, **functions}, types)
    return made, outputs[0], outputs[2:end]


def _made(
    block: Block, op: str, inputs: Sequence[Value], attr: dict[str, object], types: Sequence[TensorType]
) -> tuple[NodeDef, list[Value]]:
    shapes = tuple(None if x.shape is None else Dims(x.shape) for x in types)
    node = block.part(op, inputs, {**attr, **_INLINED, "output_shapes": shapes}, types, block.owner.control_inputs)
    return node, [Value(node, index, x) for index, x in enumerate(types)]
