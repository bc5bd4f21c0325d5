"""What a program gives, as a flat table that can be compared with another."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from returns.primitives.container import BaseContainer

from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.state import get_state
from tensorflow_hs.building.tensor import Ref, Tensor, Variable, output_of
from tensorflow_hs.errors import Error, RunError
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.records import ControlNode, NodeDef
from tensorflow_hs.monad.action import Action, checked
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.sources import Placeholder
from tensorflow_hs.session.monad import Session
from tensorflow_hs.session.opening import OpenSession
from tensorflow_hs.testing.actions import Program
from tensorflow_hs.testing.closeness import as_result
from tensorflow_hs.testing.trial import direction, variable_of

ProgramLike = Program | Session[Any] | Build[Any]
Outcome = dict[str, object]
"""Each part of a result by its place, such as "result[0]['loss']"."""

UNKNOWN_SIZE = 2


class UnrunnableError(RunError):
    """The action succeeded, but the tensors that it gave have no values to compare."""


def outcome_of(program: ProgramLike, session: OpenSession) -> Outcome:
    """Runs the program, and then any tensors that it gives, since a node says nothing of its value."""
    with session:
        action: Any = program.action if isinstance(program, Program) else checked(program, "a check")
        try:
            found = parts(session.perform(action))
        except Error as error:
            return {"the outcome": error}
        try:
            return found | _fetched(found, session)
        except Error as error:
            remedy = "If it needs other feeds than made-up ones, check a `Session` that runs it."
            return {"the outcome": UnrunnableError(f"What it gives cannot be run. {error}\n{remedy}")}


def parts(result: object, place: str = "result") -> Outcome:
    found: Outcome = {"the outcome": "a result"}
    todo: list[tuple[str, Any]] = [(place, result)]
    while todo:
        place, value = todo.pop()
        if isinstance(value, Mapping):
            inner = [(f"{place}[{key!r}]", item) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            inner = [(f"{place}[{at}]", item) for at, item in enumerate(value)]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type | Variable | ControlNode):
            inner = [(f"{place}.{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
        elif isinstance(value, BaseContainer) and not isinstance(value, Action):
            inner = [(f"{place}.unwrap()", value._inner_value)]
        else:
            found[place] = as_result(value) if isinstance(value, np.ndarray | np.generic | float | bytes) else value
            continue
        found[place] = f"a {type(value).__name__} of {len(inner)}"
        todo += reversed(inner)
    return found


def _fetched(found: Outcome, session: OpenSession) -> Outcome:
    """The values of the tensors and variables among the parts. What a control node does shows in the variables."""
    fetches = {place: x for place, x in found.items() if isinstance(x, Tensor | Variable | ControlNode)}
    if not fetches:
        return {}
    nodes = list(session.perform(get_state()).rendered_node_defs.in_order)
    placeholders = [node for node in nodes if isinstance(node.definition, Placeholder)]
    values: Outcome = {place: _held(x, session) for place, x in fetches.items() if isinstance(x, Variable | Ref)}
    others = {place: x for place, x in fetches.items() if place not in values}
    for sign, suffix in [(1, ""), (-1, " for negative feeds")][: 1 + bool(placeholders)]:
        feeds = {output_of(node): _feed(node, at, sign) for at, node in enumerate(placeholders)}
        values |= {place + suffix: x if x is None else as_result(x) for place, x in session.run(others, feeds).items()}
    if any(isinstance(x, ControlNode) for x in others.values()):
        variables = [node for node in nodes if isinstance(node.definition, Declaration) and "_slot" not in node.attr]
        values |= {f"variable {at} afterwards": _held(variable_of(x), session) for at, x in enumerate(variables)}
    return values


def _held(variable: Variable | Ref, session: OpenSession) -> object:
    try:
        return as_result(session.run(variable))
    except RunError as error:
        if "before it has a value" not in error.message:
            raise
        return f"{variable.type} with no value"


def _feed(placeholder: NodeDef, at: int, sign: int) -> Array:
    """Placeholders of two programs get the same data if they have one name, or else one place among the rest."""
    x = placeholder.types[0]
    shape = tuple(UNKNOWN_SIZE if size is None else size for size in ((None,) if x.shape is None else x.shape))
    generator = np.random.default_rng(at if placeholder.automatic else zlib.crc32(placeholder.name.encode()))
    if x.dtype.kind in INEXACT:
        return np.asarray(sign * np.sqrt(direction(generator, shape, x.dtype) ** 2), x.dtype)
    numbers = np.asarray(generator.integers(2, 10, shape) * sign + (sign < 0))
    return np.asarray(
        {"b": numbers % 2, "u": abs(numbers), "O": numbers.astype(bytes)}.get(x.dtype.kind, numbers), x.dtype
    )
