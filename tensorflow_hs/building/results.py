"""Ops made from an `OpDef`, whose outputs are shared out as the type of the result says.

Haskell: `BuildOp.hs`, where the classes `BuildOp` and `OpResult` do this from the inferred type.
"""

from __future__ import annotations

import itertools
import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar, overload

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.apply import described, pure
from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.op_def import OpDef
from tensorflow_hs.building.tensor import Expr, Ref, Tensor, TensorLike, Value, Variable, output_of
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.op import Effect, Undefined, type_of
from tensorflow_hs.graph.records import ControlNode, Output
from tensorflow_hs.monad.action import describe

R = TypeVar("R")

OpResult: TypeAlias = type[Tensor] | type[ControlNode] | type[tuple[Any, ...]] | type[list[Any]]
"""A tensor class, `ControlNode`, or `tuple[...]` and `list[...]` of those, nested."""
OpInput: TypeAlias = "TensorLike | Variable"


@overload
def pure_op(op: OpDef, *inputs: OpInput, counts: Iterable[int] = ()) -> Expr: ...
@overload
def pure_op(op: OpDef, *inputs: OpInput, result: type[R], counts: Iterable[int] = ()) -> R: ...
def pure_op(op: OpDef, *inputs: OpInput, result: Any = Expr, counts: Iterable[int] = ()) -> Any:
    """The outputs of a pure op that is given by its `OpDef`, as expressions.

    Args:
        op: The op's type and attributes.
        inputs: Each is a tensor, or a list of them.
        result: The form of the outputs: `Expr`, or `tuple[...]` and `list[...]` of that, nested.
        counts: The length of each list in `result`, from left to right.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.pure_op(hs.op_def("Add"), hs.constant([1, 2]), hs.constant(3))
        <Expr Add: int32[2]>
    """
    sizes = tuple(counts)
    application = pure(_application(_with_inputs(op, inputs), result, sizes))

    def take(kind: type[Any], index: int) -> Expr:
        if kind is not Expr and kind is not Tensor:
            raise BuildError(f"A pure op gives an Expr, not a {kind.__name__}. Use `render` on it, or `build_op`.")
        return Expr(application, index, application.types[index])

    return _share_out(result, sizes, take)


@overload
def build_op(op: OpDef, *inputs: OpInput) -> Build[Value]: ...
@overload
def build_op(op: OpDef, *inputs: OpInput, result: type[R]) -> Build[R]: ...
def build_op(op: OpDef, *inputs: OpInput, result: Any = Value) -> Build[Any]:
    """Adds a node that is never shared, as an op with an effect needs, and gives its outputs.

    Args:
        op: The op's type and attributes.
        inputs: Each is a tensor, or a list of them.
        result: The form of the outputs: a tensor class, `ControlNode`, or `tuple[...]` of those.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.build_op(hs.op_def("Neg"), hs.constant(1.0)))
        <Value 'Neg_1': float32[]>
    """
    return build_list_op((), op, *inputs, result=result)


@overload
def build_list_op(counts: Iterable[int], op: OpDef, *inputs: OpInput) -> Build[list[Value]]: ...
@overload
def build_list_op(counts: Iterable[int], op: OpDef, *inputs: OpInput, result: type[R]) -> Build[R]: ...
def build_list_op(counts: Iterable[int], op: OpDef, *inputs: OpInput, result: Any = list[Value]) -> Build[Any]:
    """As `build_op`, for a `result` with lists in it: each list takes its length from the next of `counts`.

    Example:
        >>> import tensorflow_hs as hs
        >>> halves = hs.op_attr("num", 2)(hs.op_def("Unpack"))
        >>> hs.eval_build(hs.build_list_op([2], halves, hs.constant([1, 2])))
        [<Value 'Unpack_1': int32[]>, <Value 'Unpack_1:1': int32[]>]
    """
    sizes, kept = tuple(counts), snapshot(inputs)

    def add(draft: Draft) -> Any:
        node = draft.add(_application(_resolved(draft, _with_inputs(op, kept)), result, sizes))

        def take(kind: type[Any], index: int) -> object:
            if kind is ControlNode:
                return ControlNode.of(node)
            if kind is Ref and not (node.definition.gives_ref or isinstance(node.definition, Undefined)):
                raise BuildError(f"{node.op} gives a Value, not a Ref.")
            return output_of(node, index) if kind is Tensor else kind(node, index, node.output_type(index))

        return _share_out(result, sizes, take)

    return edit(add)


def get_or_add_op(op: OpDef) -> Build[str]:
    """The name of the node for an op, which is added only if no equal one is there. One with an effect always is.

    Example:
        >>> import tensorflow_hs as hs
        >>> one = hs.op_attr("value", 1)(hs.op_def("Const"))
        >>> hs.eval_build(hs.Build.replicate(2, hs.get_or_add_op(one)))
        ['Const_0', 'Const_0']
    """

    def add(draft: Draft) -> str:
        application = described(_resolved(draft, _with_inputs(op, ())), None)
        shareable = application.definition.effect in (Effect.NONE, Effect.READ)
        return (draft.share(application) if shareable else draft.add(application)).name

    return edit(add)


def add_new_op(op: OpDef) -> Build[str]:
    """Adds a node for an op, even if an equal one is there, and gives its name. That node is never shared.

    Example:
        >>> import tensorflow_hs as hs
        >>> one = hs.op_attr("value", 1)(hs.op_def("Const"))
        >>> hs.eval_build(hs.Build.replicate(2, hs.add_new_op(one)))
        ['Const_0', 'Const_1']
    """
    return edit(lambda draft: draft.add(described(_resolved(draft, _with_inputs(op, ())), None)).name)


def _with_inputs(op: OpDef, inputs: Sequence[Any]) -> OpDef:
    if not isinstance(op, OpDef):
        raise BuildError(f"Wanted an OpDef, such as op_def('Add'), but got {describe(op)}.")
    flat = list(op.inputs)
    for x in inputs:
        is_several = isinstance(x, list | tuple) and (not x or any(isinstance(item, Tensor | Variable) for item in x))
        flat += x if is_several else [x]
    return replace(op, inputs=[x.handle if isinstance(x, Variable) else x for x in flat])


def _resolved(draft: Draft, op: OpDef) -> OpDef:
    """With a graph at hand, an input that is given by name can have its type."""
    return replace(op, inputs=[output_of(draft.lookup(x.name), x.index) if type(x) is Output else x for x in op.inputs])


def _application(op: OpDef, result: Any, counts: tuple[int, ...]) -> Application:
    kinds: list[type[Any]] = []
    _share_out(result, counts, lambda kind, _: kinds.append(kind))
    wanted = sum(kind is not ControlNode for kind in kinds)
    application = described(op, wanted or None)
    if wanted > len(application.types):
        name, count = type_of(application.definition), len(application.types)
        raise BuildError(f"{name} has {count} outputs, but the result type, with its counts, takes {wanted}.")
    return application


def _share_out(result: Any, counts: tuple[int, ...], take: Callable[[type[Any], int], object]) -> Any:
    lengths: Iterator[int] = iter(counts)
    indices = itertools.count()

    def fill(kind: Any) -> Any:
        container, parts = typing.get_origin(kind), typing.get_args(kind)
        if container is tuple and ... not in parts:
            return tuple([fill(part) for part in parts])
        if container is list and len(parts) == 1:
            length = next(lengths, None)
            if length is None or length < 0:
                raise BuildError(
                    f"Each list in {result} needs a count of 0 or more, but the counts are {list(counts)}."
                )
            return [fill(parts[0]) for _ in range(length)]
        if kind in (Tensor, Expr, Value, Ref, ControlNode):
            return take(kind, 0 if kind is ControlNode else next(indices))
        raise BuildError(f"A result is a tensor class, ControlNode, or tuple[...] or list[...] of those, not {kind!r}.")

    filled = fill(result)
    if unused := list(lengths):
        raise BuildError(f"The counts {unused} are left over: {result} has no more lists.")
    return filled
