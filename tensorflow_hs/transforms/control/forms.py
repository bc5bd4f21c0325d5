"""`cond`, `scan` and `while_loop`, for nests. The pure form of each gives expressions, and its `_m` form an action."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, TypeAlias, TypeVar, overload

import numpy as np
from returns.maybe import Maybe

from tensorflow_hs.building import nests
from tensorflow_hs.building.application import Application
from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.context import group
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Value, outputs_of
from tensorflow_hs.building.weak import Weak, widest_form
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import Array, in_64_bits
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.transforms.arguments import (
    Argument,
    Arguments,
    children,
    fitting,
    is_python_data,
    paired,
    placed,
    rebuild,
    tensor_at,
)
from tensorflow_hs.transforms.capture import BodyDraft
from tensorflow_hs.transforms.control.branches import agreed, closed_if
from tensorflow_hs.transforms.control.loop import row_of
from tensorflow_hs.transforms.control.loops import closed_loop
from tensorflow_hs.transforms.tracing import Body, Trace


class _Record(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


C = TypeVar("C", bound=tuple[Any, ...] | list[Any] | Mapping[Any, Any] | Maybe[Any] | _Record | None)
"""A carry that is a nest."""
Y = TypeVar("Y")
One: TypeAlias = Tensor | complex | np.generic | Array | list[float] | list[int]
"""What becomes one tensor."""
Gives: TypeAlias = Build[Y] | Y


class Built(NamedTuple):
    """An op, and the form that its outputs are given in."""

    application: Application
    outputs: Sequence[Tensor]
    nest: Any
    is_tensor: Sequence[bool]
    """For each leaf of the nest, whether it is the next output. If not, it is the node itself."""

    def shaped(self, outputs: Sequence[Tensor], node: ControlNode | None = None) -> Any:
        given = iter(outputs)
        return rebuild(self.nest, [next(given) if flag else node for flag in self.is_tensor])

    def expressions(self) -> Any:
        return self.shaped(self.outputs)

    def add(self, draft: Draft) -> Any:
        if (
            self.application.definition.effect is Effect.WRITE
            and not self.is_tensor
            and not isinstance(draft, BodyDraft)
        ):
            raise BuildError(
                "This loop or choice writes, but gives nothing to run it by. Give the write's control node from a "
                "branch or in a `y`, or carry a tensor, such as a count of the steps."
            )
        shared = self.application.definition.effect in (Effect.NONE, Effect.READ)
        node = draft.share(self.application) if shared else draft.add(self.application)
        return self.shaped([Value(node, index, x) for index, x in enumerate(node.types)], ControlNode.of(node))


def wait_for(trace: Trace, body: Body, where: str, leaf: object) -> bool:
    """If a leaf of a body's result is a control node, has the body run it. Gives whether it is one."""
    if isinstance(leaf, ControlNode):
        if not trace.effects:
            raise BuildError(f"{where} is a ControlNode, but {trace.purity()}")
        body.targets += trace.call(body.scope, group, leaf).targets
    return isinstance(leaf, ControlNode)


def _cond(function: str, pred: Any, if_true: Any, if_false: Any, operands: Sequence[Any]) -> Built:
    arguments = Arguments(operands, subject="operands")
    for trace, call in arguments.traces(function):
        first, second = call("then", if_true), call("else", if_false)
        is_tensor, given = [], []
        for where, a, b in paired(first.result, second.result, "result"):
            waits = {wait_for(trace, first, where, a), wait_for(trace, second, where, b)}
            if len(waits) > 1:
                raise BuildError(f"At {where}, one branch gives a ControlNode and the other does not. Use `no_op`.")
            is_tensor.append(waits == {False})
            given += [(where, a, b)] if is_tensor[-1] else []
        pairs = [agreed(*each) for each in given]
    # Where both give Python numbers, the op gives them in 64 bits too, for whatever they go on to meet.
    numbers = [
        at for at, (_, *sides) in enumerate(given) if all(is_python_data(x) or widest_form(x) is not x for x in sides)
    ]
    for at in numbers:
        wide = in_64_bits(pairs[at][0].type.dtype)
        pairs.append([cast(widest_form(x), wide) for x in given[at][1:]])
    branches = [(first, [pair[0] for pair in pairs]), (second, [pair[1] for pair in pairs])]
    application = closed_if(trace, branches, tensor_at("pred", pred), [x.tensor for x in arguments.data])
    outputs, own = outputs_of(application), {id(x.met) for x in arguments.data}
    for at, exact in zip(numbers, outputs[len(given) :]):
        outputs[at] = Weak(outputs[at], (), exact)
    for at, (_, *sides) in enumerate(given):  # numbers of a body round this one are still numbers
        met = [each for x in sides if isinstance(x, Weak) for each in x.met if id(each) not in own]
        if met and all(isinstance(x, Weak) or is_python_data(x) for x in sides):
            outputs[at] = Weak(outputs[at], met)
    return Built(application, outputs, first.result, is_tensor)


def _loop(function: str, step: Any, start: Any, xs: Any, going: Any = None, **settings: Any) -> Built:
    """`step` takes the carry and a row of `xs`, and gives the next carry and a row of the ys."""
    carries, rows = ([Argument(x, where) for where, x in placed(*each)] for each in ((start, "carry"), (xs, "xs")))
    if going is None and not rows and settings["length"] is None:
        raise BuildError(f"`{function}` needs `xs` to go along, or a `length`.")
    lengths = {x.where: shape[0] if shape else "no first axis" for x in rows if (shape := x.tensor.shape) is not None}
    lengths |= {"length": settings["length"]} if isinstance(settings.get("length"), int) else {}
    if len(set(lengths.values()) - {None}) > 1 or "no first axis" in lengths.values():
        found = ", ".join(f"{where} has {length}" for where, length in lengths.items() if length is not None)
        raise ShapeError(f"`{function}` needs one length to go along, but {found}.")
    while True:
        trace = Trace(function)
        types = [TensorType(x.dtype, x.tensor.shape) for x in carries]
        carry = rebuild(start, [x.stand_in(trace, kind) for x, kind in zip(carries, types)])
        row = rebuild(xs, [x.stand_in(trace, row_of(x.tensor.type)) for x in rows])
        body = trace.call("body", step, *([carry] if going else [carry, row]))
        if not going and not (isinstance(body.result, tuple | list) and len(body.result) == 2):
            raise BuildError(f"The step of `{function}` must give a pair `(carry, y)`. For no `y`, give None.")
        after, y = (body.result, None) if going else body.result
        found_after = [new for _, _, new in paired(start, after, "carry")]
        test = trace.call("condition", going, carry, pure=True) if going else None
        if any([x.becomes(new) for x, new in zip(carries, found_after)]):  # noqa: C419  (each must have its turn)
            continue
        rule = "A carry keeps its dtypes and shapes from step to step"
        results = [fitting(x.where, new, kind, rule) for x, new, kind in zip(carries, found_after, types)]
        if not any([x.widens() for x in (*carries, *rows)]):  # noqa: C419
            break
    for x in (*carries, *rows):
        x.check_fits(x.value)
    ys = placed(y, "y")
    is_tensor = [not wait_for(trace, body, where, leaf) for where, leaf in ys]
    results += [tensor_at(*each) for each, flag in zip(ys, is_tensor) if flag]
    condition = (test, [tensor_at("the condition", test.result)]) if test else None
    parts = [[x.tensor for x in carries], [x.tensor for x in rows], []]
    application = closed_loop(trace, (body, results), parts, going=condition, **settings)
    return Built(
        application, outputs_of(application), start if going else (start, y), [True] * len(carries) + is_tensor
    )


def _scan(function: str, step: Any, start: Any, xs: Any, length: Any, reverse: bool) -> Built:
    if length is not None:
        length = int(length) if isinstance(length, int | np.integer) else tensor_at("length", length)
    xs = range(0) if type(xs) is list and not xs and length is None else xs
    return _loop(function, step, start, xs, length=length, reverse=static_bool(reverse, function, "reverse"))


def _action(build: Callable[..., Built], *arguments: Any) -> Build[Any]:
    """The bodies are called when the action runs, on a copy of the data that it was given."""
    kept = [
        rebuild(nest, map(snapshot, nests.leaves(nest, children))) if _may_change(nest) else nest for nest in arguments
    ]
    return Build.from_value(None).bind(lambda _: edit(build(*kept).add))


def _may_change(nest: object) -> bool:
    return not callable(nest) and any(isinstance(leaf, list | np.ndarray) for leaf in nests.leaves(nest, children))


# fmt: off
@overload
def cond(pred: TensorLike, if_true: Callable[..., Gives[One]], if_false: Callable[..., Gives[One]], *operands: Any) -> Expr: ...  # noqa: E501
@overload
def cond(pred: TensorLike, if_true: Callable[..., Build[Y]], if_false: Callable[..., Gives[Y]], *operands: Any) -> Y: ...  # noqa: E501
@overload
def cond(pred: TensorLike, if_true: Callable[..., Y], if_false: Callable[..., Gives[Y]], *operands: Any) -> Y: ...
# fmt: on
def cond(pred: TensorLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Any:
    """What one of two functions gives, chosen when the graph runs. Only that one runs.

    Args:
        pred: One bool.
        if_true: A pure function of the operands that gives a nest of tensors.
        if_false: The same. It must give the same nest and dtypes.
        operands: Nests of tensors, which are computed before the choice.

    Example:
        >>> import tensorflow_hs as hs
        >>> x = hs.constant(-4.0)
        >>> hs.run_session(hs.run(hs.cond(x > 0, hs.sqrt, lambda x: 3 * x, x)))
        np.float32(-12.0)
    """
    return _cond("cond", pred, if_true, if_false, operands).expressions()


# fmt: off
@overload
def cond_m(pred: TensorLike, if_true: Callable[..., Gives[One]], if_false: Callable[..., Gives[One]], *operands: Any) -> Build[Value]: ...  # noqa: E501
@overload
def cond_m(pred: TensorLike, if_true: Callable[..., Build[Y]], if_false: Callable[..., Gives[Y]], *operands: Any) -> Build[Y]: ...  # noqa: E501
@overload
def cond_m(pred: TensorLike, if_true: Callable[..., Y], if_false: Callable[..., Gives[Y]], *operands: Any) -> Build[Y]: ...  # noqa: E501
# fmt: on
def cond_m(pred: TensorLike, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any) -> Build[Any]:
    """`cond`, for branches that give actions which write and draw. A control node that they give is the whole choice.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     count = s.perform(hs.initialized_variable(0))
        ...     s.run(s.perform(hs.cond_m(True, lambda: hs.assign_add(count, 1), hs.no_op)))
        ...     s.run(count)
        np.int32(1)
    """
    return _action(lambda pred, *operands: _cond("cond_m", pred, if_true, if_false, operands), pred, *operands)


# fmt: off
@overload
def scan(step: Callable[[Tensor, Any], Gives[tuple[One, Y]]], start: One, xs: Any = None, *, length: TensorLike | None = None, reverse: bool = False) -> tuple[Tensor, Y]: ...  # noqa: E501
@overload
def scan(step: Callable[[C, Any], Gives[tuple[C, Y]]], start: C, xs: Any = None, *, length: TensorLike | None = None, reverse: bool = False) -> tuple[C, Y]: ...  # noqa: E501
# fmt: on
def scan(step: Any, start: Any, xs: Any = None, *, length: TensorLike | None = None, reverse: bool = False) -> Any:
    """A loop along the first axis, as one node: gives the last carry, and what each step gave, stacked.

    Args:
        step: A pure function `(carry, x) -> (carry, y)`. The carry keeps its nest, dtypes and shapes. `y` may be None.
        start: The first carry: a nest of tensors.
        xs: A nest of tensors of one length, of which each step gets a row.
        length: The number of steps, if there are no `xs`. It may be a tensor.
        reverse: Whether to go from the last row to the first. Each `y` still lands at the place of its `x`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.scan(lambda total, x: (total + x, total + x), 0, [1, 2, 3])))
        (np.int32(6), array([1, 3, 6], dtype=int32))
    """
    return _scan("scan", step, start, xs, length, reverse).expressions()


# fmt: off
@overload
def scan_m(step: Callable[[Tensor, Any], Gives[tuple[One, Y]]], start: One, xs: Any = None, *, length: TensorLike | None = None, reverse: bool = False) -> Build[tuple[Tensor, Y]]: ...  # noqa: E501
@overload
def scan_m(step: Callable[[C, Any], Gives[tuple[C, Y]]], start: C, xs: Any = None, *, length: TensorLike | None = None, reverse: bool = False) -> Build[tuple[C, Y]]: ...  # noqa: E501
# fmt: on
def scan_m(step: Any, start: Any, xs: Any = None, *, length: TensorLike | None = None, reverse: bool = False) -> Any:
    """`scan`, with its `xs`, `length` and `reverse`, for a step that gives an action which writes and draws.

    Each step is as one run: it reads what earlier steps wrote, draws afresh, and makes all its writes last. A control
    node in `y` comes out as the node of the whole loop.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     total = s.perform(hs.initialized_variable(0))
        ...     step = lambda _, x: hs.assign_add(total, x).map(lambda write: (None, write))
        ...     _, loop = s.perform(hs.scan_m(step, None, [1, 2, 3]))
        ...     s.run(loop)
        ...     s.run(total)
        np.int32(6)
    """
    return _action(lambda start, xs, length: _scan("scan_m", step, start, xs, length, reverse), start, xs, length)


# fmt: off
@overload
def while_loop(going: Callable[[Tensor], Gives[TensorLike]], step: Callable[[Tensor], Gives[One]], start: One) -> Tensor: ...  # noqa: E501
@overload
def while_loop(going: Callable[[C], Gives[TensorLike]], step: Callable[[C], Gives[C]], start: C) -> C: ...
# fmt: on
def while_loop(going: Any, step: Any, start: Any) -> Any:
    """A loop that stops by itself, as one node: gives the first carry for which `going` is false.

    Args:
        going: A pure function from the carry to one bool.
        step: A pure function from the carry to the next, which keeps its nest, dtypes and shapes.
        start: The first carry: a nest of tensors.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.while_loop(lambda n: n < 100, lambda n: n * 2, 1)))
        np.int32(128)
    """
    return _while("while_loop", going, step, start).expressions()


# fmt: off
@overload
def while_loop_m(going: Callable[[Tensor], Gives[TensorLike]], step: Callable[[Tensor], Gives[One]], start: One) -> Build[Tensor]: ...  # noqa: E501
@overload
def while_loop_m(going: Callable[[C], Gives[TensorLike]], step: Callable[[C], Gives[C]], start: C) -> Build[C]: ...
# fmt: on
def while_loop_m(going: Any, step: Any, start: Any) -> Any:
    """`while_loop`, for a step that gives an action which writes and draws. `going` sees what the steps have written.

    Example:
        >>> import tensorflow_hs as hs
        >>> throw = lambda _: hs.random_uniform([], 1, 7, "int32")
        >>> six = hs.while_loop_m(lambda face: face < 6, throw, 0)
        >>> hs.run_session(hs.Session.build(six).bind(hs.run))
        np.int32(6)
    """
    return _action(lambda start: _while("while_loop_m", going, step, start), start)


def _while(function: str, going: Any, step: Any, start: Any) -> Built:
    if going is None:
        raise BuildError(f"`{function}` needs a function for `going`, but got None.")
    return _loop(function, step, start, None, going)
