"""`vmap`: the fold that gives each node all the examples at once, by its op's `batch` rule or else by a loop."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

import numpy as np

from tensorflow_hs.building import nests
from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.batching import moved, sizes_of
from tensorflow_hs.ops.custom import IdentityN
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum
from tensorflow_hs.ops.shapes import reshape, shape
from tensorflow_hs.origin import boundary
from tensorflow_hs.transforms.arguments import Argument, Arguments, children, place, placed, rebuild, tensors_in
from tensorflow_hs.transforms.batched import Batched, NoRuleError, count_of, flagged, for_each
from tensorflow_hs.transforms.control.loops import scanned
from tensorflow_hs.transforms.inlining import blamed_on, inline, reapplied
from tensorflow_hs.transforms.rules import strict

Y = TypeVar("Y")


def batch(graph: FunctionGraph, arguments: Sequence[Batched]) -> list[Batched]:
    """A pure function's results for all the examples. Raises `NoRuleError` if a tensor in it may differ in shape from
    one example to the next, since then there is no array to hold them."""
    used = {*graph.results, *(operand for node in graph.nodes for operand in node.operands)}

    @boundary
    def step(node: NodeDef, inputs: list[Batched]) -> list[Batched]:
        if not any(x.mapped for x in inputs):
            return [Batched(y, False) for y in reapplied(node, [x.tensor for x in inputs])]
        wanted = [name in used for name in node.outputs]
        types = [x for x, flag in zip(node.types, wanted) if flag]
        try:
            found = _by_rule(node, inputs, wanted) if types else []
        except NoRuleError:
            if not all(is_static(x.shape) for x in types):
                raise
            found = _one_by_one(lambda row: [y for y, flag in zip(reapplied(node, row), wanted) if flag], inputs)
        found = list(map(_with_sizes, found, types))
        blamed_on(node.origin, [y.tensor for y in found], [x.tensor for x in inputs])
        outputs = iter(found)
        return [next(outputs) if flag else cast(Batched, None) for flag in wanted]

    return graph.fold(step, arguments)


def batch_or_loop(graph: FunctionGraph, arguments: Sequence[Batched]) -> list[Batched]:
    try:
        return batch(graph, arguments)
    except NoRuleError:
        flags = graph.fold(lambda node, inputs: [any(inputs)] * len(node.types), [x.mapped for x in arguments])
        each = iter(_one_by_one(lambda row: [y for y in inline(graph.keeping(flags), row) if y is not None], arguments))
        once = inline(graph.keeping(not flag for flag in flags), [x.tensor for x in arguments])
        return [next(each) if flag else Batched(y, False) for y, flag in zip(once, flags)]


def _by_rule(node: NodeDef, inputs: Sequence[Batched], wanted: Sequence[bool]) -> list[Batched]:
    """The wanted outputs."""
    op, tensors, mapped = node.definition, [x.tensor for x in inputs], [x.mapped for x in inputs]
    if isinstance(op, ControlFlow):
        return list(op.vectorised(batch, inputs, wanted))
    if op.knows_values and type(op).batch is Op.batch:  # it asks for a shape, which is the same for all examples
        examples = [broadcast_to(0, shape(x)[1:]) if flag else x for x, flag in inputs]
        found = [Batched(y, False) for y in apply_many(op, *examples)]
    elif isinstance(op, IdentityN):
        found = list(inputs) if op.rule is None else _with_batched_rule(op, inputs)
    else:
        outputs = None if any(x.shape is None for x in tensors) else op.batch(mapped, *tensors)
        if outputs is None:
            raise NoRuleError
        found = [Batched(y, True) for y in ([outputs] if op.outputs is None else outputs)]
    return [y for y, flag in zip(found, wanted) if flag]


def _with_batched_rule(op: IdentityN, inputs: Sequence[Batched]) -> list[Batched]:
    """A custom gradient is the same rule for each example. An argument that they share gets the sum."""
    own, flags = strict(cast(Any, op.rule)), [True, *(x.mapped for x in inputs[1:])]

    def rule(dy: Tensor, *tensors: Tensor) -> list[Tensor | None]:
        terms = vmap(own, (0, *(0 if flag else None for flag in flags)))(dy, *tensors)
        return [term if flag or term is None else reduce_sum(term, 0) for term, flag in zip(terms, flags[1:])]

    tensors = [for_each(inputs[0], inputs), *(x.tensor for x in inputs[1:])]
    return flagged(apply_many(replace(op, rule=rule), *tensors), flags)


def _one_by_one(function: Callable[[list[Tensor]], Sequence[Tensor]], inputs: Sequence[Batched]) -> list[Batched]:
    """The loop over the examples."""

    def step(_: list[Tensor], rows: list[Tensor], constants: list[Tensor]) -> Sequence[Tensor]:
        sources = iter(constants), iter(rows)
        return function([next(sources[x.mapped]) for x in inputs])

    parts = [[], [x for x, mapped in inputs if mapped], [x for x, mapped in inputs if not mapped]]
    return [Batched(y, True) for y in scanned(step, parts, None)]


def _with_sizes(y: Batched, example: TensorType) -> Batched:
    """A rule may lose sizes that were known for one example, on which the later rules may count."""
    x = y.tensor
    if not y.mapped or not is_static(example.shape) or (x.shape and x.shape[1:] == example.shape):
        return y
    return Batched(
        reshape(x, [x.shape[0] if x.shape and x.shape[0] is not None else shape(x)[0], *example.shape]), True
    )


def vmap(f: Callable[..., Y], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Y]:
    """Turns a function of one example into a function of many. It gives what a loop over them would, in one pass.

    Args:
        f: A pure function of nests of tensors.
        in_axes: The axis along which each argument has its examples, or None for one that they all share. Give one
            for all, or a tuple with one for each argument, which may go on down into that argument's nest.
        out_axes: Likewise, where the examples go in each result. None is for a result that they all share.

    Example:
        >>> import tensorflow_hs as hs
        >>> dots = hs.vmap(lambda row, w: hs.reduce_sum(row * w), in_axes=(0, None))
        >>> hs.run_session(hs.run(dots([[1, 2], [3, 4]], [10, 1])))
        array([12, 34], dtype=int32)
    """

    @functools.wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        arguments = Arguments(args, kwargs)
        axes = [*_spread(in_axes, args, "in_axes"), *_spread(0, tuple(kwargs.values()), "in_axes")]
        axes = [_checked_axis(x, axis, path) for x, axis, path in zip(arguments.all, axes, arguments.paths)]
        axis_of = {x: axis for x, axis in zip(arguments.all, axes) if isinstance(x, Argument)}
        trace, body = arguments.traced("vmap", f, lambda x: _example(x, axis_of[x]))
        graph, captured = trace.closure(body, tensors_in(body.result, "result"))
        values = _of_one_count(axis_of)
        results = batch_or_loop(graph, [*values, *(Batched(x, False) for x in captured)])
        found = zip(results, _spread(out_axes, body.result, "out_axes"), placed(body.result, "result"))
        return rebuild(body.result, [_with_examples_at(axis, y, where, values) for y, axis, (where, _) in found])

    return mapped


def _spread(axes: Any, nest: Any, subject: str, path: nests.Path = ()) -> Iterator[int | None]:
    """An axis for each leaf of the nest. One that stands for a whole container goes to all that it holds."""
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        yield from (None if axes is None else int(axes) for _ in nests.leaves(nest, children))
        return
    inner, given = children(nest), nests.children(axes)
    if inner is not None and isinstance(axes, list | tuple) and isinstance(nest, tuple) and len(axes) == len(nest):
        given = dict(zip(inner, axes))
    if inner is None or given is None or inner.keys() != given.keys():
        raise BuildError(
            f"{place(subject, path)} must be an axis, None, or a nest like the one that it is for: {axes!r}."
        )
    for key, child in inner.items():
        yield from _spread(given[key], child, subject, (*path, key))


def _checked_axis(x: Any, axis: int | None, path: nests.Path) -> int | None:
    """The axis of an argument, counted from the front."""
    if axis is None:
        return None
    rank = x.tensor.ndim if isinstance(x, Argument) else 0
    if rank is None or not -rank <= axis < rank:
        what = x.tensor.type if isinstance(x, Argument) else "no tensor"
        raise ShapeError(
            f"`vmap` needs axis {axis} of {place('args', path)}, but that is {what}. "
            "Its rank must be known; if the examples share it, give None in `in_axes`."
        )
    return axis % rank


def _example(x: Argument, axis: int | None) -> TensorType | None:
    sizes = x.tensor.shape or ()
    return None if axis is None else TensorType(x.dtype, sizes[:axis] + sizes[axis + 1 :])


def _of_one_count(axes: Mapping[Argument, int | None]) -> list[Batched]:
    """The arguments with their examples first. A count that only the run knows is checked there, by a reshape."""
    values = [Batched(moved(x.tensor, axis or 0, 0), axis is not None) for x, axis in axes.items()]
    counts = {x.where: (value.tensor.shape or ())[0] for x, value in zip(axes, values) if value.mapped}
    if not counts:
        raise BuildError("`vmap` needs an argument with examples, but `in_axes` maps none.")
    if len(set(counts.values()) - {None}) > 1:
        found = ", ".join(f"{where} has {count}" for where, count in counts.items() if count is not None)
        raise ShapeError(f"`vmap` needs one number of examples, but {found}.")
    count = count_of(values)
    for at, (x, mapped) in enumerate(values):
        if mapped and len(counts) > 1 and (x.shape or ())[0] is None:
            values[at] = Batched(reshape(x, [count, *sizes_of(x)[1:]]), True)
    return values


def _with_examples_at(axis: int | None, y: Batched, where: str, among: Sequence[Batched]) -> Tensor:
    if axis is None:
        if y.mapped:
            raise BuildError(f"`out_axes` is None for {where}, but that differs from one example to the next.")
        return y.tensor
    x = for_each(y, among)
    if axis and (x.ndim is None or not -x.ndim <= axis < x.ndim):
        raise ShapeError(f"`out_axes` asks for axis {axis} of {where}, which is {x.type} with its examples.")
    return moved(x, 0, axis % (x.ndim or 1))
