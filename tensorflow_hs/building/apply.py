"""Applies an `Op` to tensors: a pure one gives an `Expr`, and one with an effect gives an action."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Never, Unpack

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.draft import BY_NAME
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.op_def import OpDef, OpParams, controls_of
from tensorflow_hs.building.options import OpOptions as OpOptions
from tensorflow_hs.building.options import check_options
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, outputs_of
from tensorflow_hs.building.weak import Weak, weak_if_numbers
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.attrs import key_of, plain
from tensorflow_hs.graph.op import Effect, Op, definition_of, type_of
from tensorflow_hs.graph.records import NodeDef, Output
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import UNKNOWN
from tensorflow_hs.monad.action import describe, is_function
from tensorflow_hs.origin import Origin, caller


def apply(
    op: Op, *inputs: TensorLike, name: str | None = None, params: OpParams | None = None, **unknown: Never
) -> Expr:
    """Applies an op of your own to tensors, and gives its output, whose dtype and shape are inferred at once.

    Args:
        op: An instance of an `Op` class with one output.
        inputs: Tensors, numbers or arrays.
        name: The name of its node. Every op takes this keyword; without it the name is automatic, such as `Add_2`.
        params: A function that changes the op's `OpDef`, such as `op_attr(key, value)`. Every op takes this too.

    Raises:
        BuildError: If the op's shape rule refuses the inputs.

    Example:
        >>> import tensorflow_hs as hs
        >>> class Twice(hs.Elementwise):
        ...     def kernel(self, x):
        ...         return 2 * x
        >>> hs.run_session(hs.run(hs.apply(Twice(), 4)))
        np.int32(8)
    """
    check_options(unknown)
    application = pure(application_of(op, inputs, caller(), name, params))
    if len(application.types) != 1:
        raise BuildError(f"{type_of(op)} has {len(application.types)} outputs. Use `apply_many`.")
    y = Expr(application, 0, application.types[0])
    if Weak in map(type, application.inputs):
        return weak_if_numbers(y, application, lambda wide: apply(op, *wide), inputs)
    return y


def apply_many(
    op: Op, *inputs: TensorLike, name: str | None = None, params: OpParams | None = None, **unknown: Never
) -> list[Expr]:
    """As `apply`, for an op whose class sets `outputs`: gives a list of them.

    Example:
        >>> import tensorflow_hs as hs
        >>> class Both(hs.Op):
        ...     outputs = 2
        ...     def infer(self, x):
        ...         return [x, x]
        >>> hs.apply_many(Both(), 1.0)
        [<Expr Both: float32[]>, <Expr Both: float32[]>]
    """
    check_options(unknown)
    return outputs_of(pure(application_of(op, inputs, caller(), name, params)))


def add_node(op: Op, *inputs: TensorLike, **options: Unpack[OpOptions]) -> Build[NodeDef]:
    """The action that adds a node of its own for an op with an effect."""
    check_options(options)
    return edit(lambda draft: draft.add(application_of(op, inputs, None, **options)))


def pure(application: Application) -> Application:
    effect = application.definition.effect
    if effect is not Effect.NONE and effect is not Effect.READ:
        raise BuildError(f"{type_of(application.definition)} has an effect, so it is no expression. Use `build_op`.")
    return application


def application_of(
    op: Op, inputs: Sequence[TensorLike], origin: Origin | None, name: str | None = None, params: OpParams | None = None
) -> Application:
    if not isinstance(op, Op):
        raise BuildError(f"Wanted an instance of an Op class, but got {describe(op)}.")
    tensors = _tensors(op, inputs)
    if name is not None and not isinstance(name, str):
        raise BuildError(f"A name is a str, but got {describe(name)}.")
    if params is None:
        return Application(typed_op(op, [x.type for x in tensors]), tensors, origin, name)
    types = [x.type for x in tensors]
    own = op.attrs(*types)
    changed = params(OpDef(name, type_of(op), own, tensors, definition=op)) if is_function(params) else params
    if not isinstance(changed, OpDef) or not is_function(params):
        raise BuildError(
            f"`params` is a function from OpDef to OpDef, such as op_name('x'), but got {describe(changed)}."
        )
    if changed.type == type_of(op):
        news = {k: v for k, v in changed.attrs.items() if k not in own or key_of(v) != key_of(plain(own[k]))}
        changed = replace(changed, attrs=news)
    return described(changed, len(typed_op(op, types).types) if changed.type != type_of(op) else None)


def described(op: OpDef, outputs: int | None) -> Application:
    """The application that an `OpDef` describes. `outputs` counts those of an op type with no definition."""
    if not isinstance(op, OpDef):
        raise BuildError(f"Wanted an OpDef, such as op_def('Add'), but got {describe(op)}.")
    definition = definition_of(op.type, op.attrs, op.definition, outputs)
    given = [Expr(NodeDef(x.name, BY_NAME), x.index, UNKNOWN) if isinstance(x, Output) else x for x in op.inputs]
    inputs = _tensors(definition, given)
    types = [x.type for x in inputs]
    typed = typed_op(definition, types)  # the shape rule speaks first, since `attrs` trusts its inputs
    own = definition.attrs(*types)
    fields = getattr(definition, "__dataclass_fields__", ())
    attrs = {
        key: value
        for key, value in op.attrs.items()
        if key not in own or (key not in fields and key_of(value) != key_of(plain(own[key])))
    }
    typed = typed_op(definition, types, attrs) if attrs else typed
    return Application(typed, inputs, caller(), op.name, controls_of(op))


def _tensors(op: Op, inputs: Sequence[TensorLike]) -> list[Tensor]:
    return alike(*inputs) if op.one_dtype else [to_tensor(x) for x in inputs]
