"""An op at the types of its inputs: all that a node is, whichever nodes those inputs are.

A graph applies the same few ops to the same few types again and again. So these are remembered, and most nodes share
one that was worked out before.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np

from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.inference import infer
from tensorflow_hs.graph.op import Effect, Op, type_of
from tensorflow_hs.graph.shapes import MAX_RANK
from tensorflow_hs.graph.types import TensorType, form_of, hides_values

MOST_REMEMBERED = 2048
MOST_INPUTS = 6  # each has a recipe of its own, which may be as long as the list of inputs

REMEMBERED: dict[Hashable, TypedOp] = {}
"""By the op's key and its inputs' forms. Each is ours, has one output, and is an expression if it has inputs."""


@final
@dataclass(slots=True, eq=False)
class TypedOp:
    definition: Op
    op: str
    stem: str
    """How the automatic names of its nodes start."""
    key: Hashable
    """Equal for two that may share a node, if their inputs are the same."""
    inputs: tuple[TensorType, ...]
    types: tuple[TensorType, ...]
    attr: Attrs
    seed: int
    """Where the `lineage` of its nodes starts."""
    settled: bool
    """Whether a run has nothing to check: it is a pure op of ours, and its shapes and integer inputs are all known."""
    recipes: dict[int, Any] | None = None
    """How to make the gradient of each input, as far as that has been asked for. Only a remembered one keeps any."""

    def __reduce__(self) -> tuple[object, ...]:
        return typed_op, (self.definition, self.inputs, {key: self.attr[key] for key in self.attr.given})


def typed_op(op: Op, inputs: Sequence[TensorType], attrs: Mapping[str, Any] | None = None) -> TypedOp:
    """Applies the shape rule, unless its result is remembered. `attrs` are those beyond the op's own."""
    own = op.key
    if attrs or not op.built_in or len(inputs) > MOST_INPUTS:
        return _inferred(op, (own, key_of(attrs)) if attrs else own, tuple(inputs), attrs)
    key = (own, *map(form_of, inputs))
    typed = REMEMBERED.get(key)
    if typed is None:
        typed = _inferred(op, own, tuple(inputs), None)
        if _is_worth_remembering(typed, inputs):
            form_of(typed.types[0])
            typed.inputs = tuple(replace(x, known=None) if hides_values(x) else x for x in inputs)
            typed.attr, typed.recipes = Attrs(None, op, typed.inputs), {}
            if len(REMEMBERED) >= MOST_REMEMBERED:
                REMEMBERED.clear()
            REMEMBERED[key] = typed
    return typed


def _is_worth_remembering(typed: TypedOp, inputs: Sequence[TensorType]) -> bool:
    op = typed.definition
    if op.outputs is not None or not _is_small(tuple(vars(op).values())):
        return False
    if inputs and op.effect is not Effect.NONE and op.effect is not Effect.READ:
        return False
    # Its type must not follow from elements that the key leaves out, as a folded integer does.
    dtype = typed.types[0].dtype
    return not any(map(hides_values, inputs)) or (op.ignores_values and dtype is not None and dtype.kind != "i")


def _is_small(field: object) -> bool:
    """Whether it is immutable, and keeps none of the user's data or code alive."""
    if isinstance(field, tuple):
        return len(field) <= MAX_RANK and all(map(_is_small, field))
    return field is None or isinstance(field, int | float | str | np.dtype)


def _inferred(op: Op, key: Hashable, inputs: tuple[TensorType, ...], attrs: Mapping[str, Any] | None) -> TypedOp:
    types = infer(op, inputs)
    # The seed leaves out a node's Python, since two runs of one action may make two equal lambdas.
    seed = hash(op.type_name if inputs else op.key if op.knows_values else types)
    name, settled = type_of(op), _is_settled(op, inputs, types)
    return TypedOp(op, name, f"{name.lstrip('_')}_", key, inputs, types, Attrs(attrs, op, inputs), seed, settled)


def _is_settled(op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> bool:
    if not op.built_in or op.effect is not Effect.NONE or op.outputs is not None or op.gives_ref:
        return False
    for x in (*inputs, *outputs):
        if x.shape is None or None in x.shape or x.dtype is None or x.dtype.kind == "V":
            return False
    # A shape rule may check an integer input's values, so one that is not known must be checked in the run.
    return all(x.dtype.kind not in "iu" or x.value is not None for x in inputs)
