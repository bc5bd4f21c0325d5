"""An op at the types of its inputs: all that a node is, whichever nodes those inputs are."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.inference import infer
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.shapes import MAX_RANK, is_static
from tensorflow_hs.graph.types import TensorType

MOST_REMEMBERED = 2048
MOST_INPUTS = 6

REMEMBERED: dict[Hashable, TypedOp] = {}
"""A graph applies the same few ops to the same few types again and again, so their shape rules are not asked twice."""


class TypedOp(NamedTuple):
    definition: Op
    key: Hashable
    """Equal for two that may share a node, if their inputs are the same."""
    types: tuple[TensorType, ...]
    attr: Attrs
    seed: int
    """Where the `lineage` of its nodes starts."""
    static: bool
    """Whether a run has nothing to check: it is a pure op of ours, and its shapes and integer inputs are all known."""


def typed_op(op: Op, inputs: Sequence[TensorType], attrs: Mapping[str, Any] | None = None) -> TypedOp:
    """Applies the shape rule, unless its result is remembered. `attrs` are those beyond the op's own."""
    if attrs or not op.built_in or not 0 < len(inputs) <= MOST_INPUTS:
        return _inferred(op, tuple(inputs), attrs)
    if op.broadcasts:  # what it makes of floats does not depend on their elements
        inputs = [x if x.known is None or x.dtype.kind != "f" else TensorType(x.dtype, x.shape) for x in inputs]
    key = op.key, *[(x.dtype, x.shape, x.content, x.known is None or key_of(x.known)) for x in inputs]
    typed = REMEMBERED.get(key)
    if typed is None:
        typed = _inferred(op, tuple(inputs), None)
        if _is_small(op, inputs):
            if len(REMEMBERED) >= MOST_REMEMBERED:
                REMEMBERED.clear()
            REMEMBERED[key] = typed
    return typed


def _is_small(op: Op, inputs: Sequence[TensorType]) -> bool:
    """Whether remembering it keeps none of the user's code alive, and of their data only a few integers."""
    few = all(x.known is None or (x.known.size <= MAX_RANK and x.dtype.kind in "iu") for x in inputs)
    return few and all(map(_is_plain, vars(op).values()))


def _is_plain(field: object) -> bool:
    if isinstance(field, tuple):
        return len(field) <= MAX_RANK and all(map(_is_plain, field))
    return field is None or isinstance(field, int | float | str | np.dtype)


def _inferred(op: Op, inputs: tuple[TensorType, ...], attrs: Mapping[str, Any] | None) -> TypedOp:
    types = infer(op, inputs)
    key = (op.key, key_of(attrs)) if attrs else op.key
    # The seed leaves out a node's Python, since two runs of one action may make two equal lambdas.
    seed = hash(op.type_name if inputs else key_of(types[0].known) if op.knows_values else types)
    return TypedOp(op, key, types, Attrs(attrs, op, inputs), seed, _is_static(op, inputs, types))


def _is_static(op: Op, inputs: Sequence[TensorType], outputs: Sequence[TensorType]) -> bool:
    if not op.built_in or op.effect is not Effect.NONE or op.outputs is not None or op.gives_ref:
        return False
    for x in (*inputs, *outputs):
        if not is_static(x.shape) or x.dtype is None or x.dtype.kind == "V":
            return False
    # A shape rule may check an integer input's values, so one that is not known must be checked in the run.
    return all(x.dtype.kind not in "iu" or x.value is not None for x in inputs)
