"""What every minimizer does round its own rule: it makes the slots, works out all new values, and only then writes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import colocate_with, group, with_control_dependencies, with_name_scope
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.op_def import op_attr
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Ref, Tensor, TensorLike, Value, Variable, tensor_node_name
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT, INT64, DType, as_dtype
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.ops import references
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.fills import fill
from tensorflow_hs.ops.shapes import shape_of
from tensorflow_hs.ops.variables import as_variable, assign, assign_add, initialized_variable, read_value
from tensorflow_hs.schedules import Schedule

SLOT = "_slot"
"""The attribute that says whose a slot is and what it holds, such as "w:adam_m". Checkpoints key it by that."""

Setting: TypeAlias = "TensorLike | Variable | Schedule"

Update: TypeAlias = Callable[[Sequence[Variable | Ref], Sequence[Tensor]], Build[ControlNode]]
"""A `Minimizer` that also takes gradients which are not rendered yet."""


@dataclass(frozen=True, repr=False)
class NamedUpdate:
    """An `Update` that says which it is."""

    name: str
    update: Update

    def __call__(self, variables: Sequence[Variable | Ref], gradients: Sequence[Tensor]) -> Build[ControlNode]:
        return self.update(variables, gradients)

    def __repr__(self) -> str:
        return f"<Minimizer {self.name}>"


@dataclass(frozen=True)
class Point:
    """One variable as a rule sees it before a step. All are of one dtype, which is float32 for a float16 variable."""

    value: Tensor
    gradient: Tensor
    slots: Sequence[Tensor]
    step: Tensor
    """The number of this step, from 1, for a minimizer that counts."""
    settings: Sequence[Tensor]


Rule: TypeAlias = Callable[[Point], tuple[Tensor, Sequence[Tensor]]]
"""Gives what to add to the variable, and the new value of each slot."""


def minimizer(
    name: str, rule: Rule, settings: Sequence[Setting], slots: Mapping[str, float], *, counts: bool = False
) -> Update:
    """The minimizer that applies a rule to each variable. `slots` has the role and the first value of each slot."""

    @action
    def update(variables: Sequence[Variable | Ref], gradients: Sequence[Tensor]) -> BuildDo[ControlNode]:
        pairs = _paired(name, variables, gradients)
        writes: list[Build[object]] = []
        news: list[Value] = []

        taken, step = to_tensor(0, INT64), to_tensor(1, INT64)
        if counts or any(map(callable, settings)):
            count = yield from _slot(pairs[0][0], f"{name}_steps", to_tensor(0, INT64))
            taken = yield from colocate_with(count, render(read_value(count)))
            step = yield from colocate_with(count, render(taken + 1))
            writes.append(colocate_with(count, assign(count, step)))
        now = [x(taken) if callable(x) else x for x in settings]

        for variable, gradient in pairs:
            own = as_dtype(variable.dtype)
            dtype = np.promote_types(own, FLOAT32)  # in float16, an epsilon would be 0
            value, made = _as(variable, dtype), []
            for role, first in slots.items():
                start = fill(shape_of(value), np.array(first, dtype))
                made.append((yield from _slot(variable, f"{name}_{role}", start)))
            olds = [read_value(x) for x in made]
            at = Point(value, _as(gradient, dtype), olds, _as(step, dtype), [_as(x, dtype) for x in now])
            change, states = rule(at)
            added, *kept = yield from colocate_with(variable, Build.traverse(render, [_as(change, own), *states]))
            news += [added, *kept]
            # Adding keeps the steps that other workers have taken since the variable was read.
            write = references.assign_add(variable, added) if isinstance(variable, Ref) else assign_add(variable, added)
            writes.append(colocate_with(variable, Build.sequence([write, *map(assign, made, kept)])))

        # On TensorFlow only inputs order a run, so each write must be told to wait for all that reads an old value.
        ready = yield from group(news)
        return (yield from with_control_dependencies(ready, Build.sequence(writes)).bind(group))

    return NamedUpdate(name, lambda variables, gradients: with_name_scope(name, update(variables, gradients)))


def _paired(
    name: str, variables: Sequence[Variable | Ref], gradients: Sequence[Tensor]
) -> list[tuple[Variable | Ref, Tensor]]:
    if not variables or len(variables) != len(gradients):
        raise BuildError(
            f"{name} needs some variables and a gradient for each, but got {len(variables)} and {len(gradients)}."
        )
    pairs: dict[Variable | Ref, Tensor] = {}
    for given, slope in zip(variables, gradients):
        variable = given if isinstance(given, Ref) else as_variable(given)
        gradient = to_tensor(slope, variable.dtype)
        if variable in pairs:
            raise BuildError(f"{name} got {variable!r} twice. Add up its gradients.")
        differs = gradient.dtype is not None and gradient.dtype != variable.dtype
        if differs or as_dtype(variable.dtype).kind not in INEXACT:
            raise DTypeError(f"{name} needs floats of one dtype, but got {variable!r} and a gradient {gradient.type}.")
        if not compatible(variable.shape, gradient.shape):
            raise ShapeError(f"{name} got a gradient {gradient.type} for {variable!r}: the shapes differ.")
        pairs[variable] = gradient
    return list(pairs.items())


def _as(x: TensorLike | Variable, dtype: DType) -> Tensor:
    return cast(read_value(x) if isinstance(x, Variable) else to_tensor(x, dtype), dtype)


def _slot(variable: Variable | Ref, role: str, first: Tensor) -> Build[Variable]:
    marked = op_attr(SLOT, f"{tensor_node_name(variable)}:{role}")
    return colocate_with(variable, initialized_variable(first, params=marked))
