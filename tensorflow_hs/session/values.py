"""Takes the values of variables out of a session and puts others in, with no nodes kept and no copy of the model."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.context import group
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, BuildDo
from tensorflow_hs.building.tensor import Ref, rendered
from tensorflow_hs.engines.reference import ReferenceEngine
from tensorflow_hs.errors import Error, RunError
from tensorflow_hs.graph.dtypes import Array, as_array
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops import references, variables
from tensorflow_hs.ops.sources import placeholder
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.evaluate import evaluate
from tensorflow_hs.session.keys import AnyVariable
from tensorflow_hs.session.monad import Session, effect
from tensorflow_hs.session.runtime import SessionInterpreter

V = TypeVar("V", bound=AnyVariable)

BATCH_BYTES = 16_000_000


def set_values(values: Mapping[V, Any]) -> Session[None]:
    """Gives variables new values, such as published weights. Unlike `assign`, it leaves nothing in the graph.

    If any does not fit its variable, none changes.

    Args:
        values: For each variable, an array, a list or a number. It is converted as a feed is.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     w = s.perform(hs.variable([2]))
        ...     s.perform(hs.set_values({w: [1, 2]}))
        ...     s.run(w)
        array([1., 2.], dtype=float32)
    """
    kept = {x: snapshot(data) for x, data in values.items()} if isinstance(values, Mapping) else values

    def put(session: SessionInterpreter, origin: Origin | None) -> None:
        if not isinstance(kept, Mapping):
            raise RunError(f"`set_values` needs a dict from variables to data, but got {describe(kept)}.")
        draft = Draft(session.state, origin)
        checked = [_checked(draft, x, data) for x, data in kept.items()]
        session.extend()
        with session.runtime.resources.all_or_nothing():
            session.run_aside(_writes(checked), origin)

    return effect(put)


def _checked(draft: Draft, given: AnyVariable, data: object) -> tuple[AnyVariable, Array]:
    x = given if isinstance(given, Ref) else variables.as_variable(given)
    draft.own(rendered(x)[0])
    try:
        array = as_array(data, x.dtype)
    except Error as error:
        raise RunError(f"The value for {x!r} does not fit, so nothing was set. {error.message}") from None
    if not compatible(array.shape, x.shape):
        raise RunError(f"The value for {x!r} is {TensorType(array.dtype, array.shape)}, so nothing was set.")
    return x, array


@Build.do
def _writes(values: Sequence[tuple[AnyVariable, Array]]) -> BuildDo[tuple[list[Any], dict[Any, Array]]]:
    writes: list[Any] = []
    feeds = {}
    for x, array in values:
        fed = yield from placeholder(array.shape, array.dtype)
        feeds[fed] = array
        if isinstance(x, Ref):  # whose write is a tensor, which a fetch would copy
            writes.append((yield from references.assign(x, fed).bind(group)))
        else:
            writes.append((yield from variables.assign(x, fed)))
    return writes, feeds


class Source(NamedTuple):
    """A variable's next value, which takes no memory until it is loaded."""

    variable: AnyVariable
    nbytes: int
    load: Callable[[], Array]


def batches(session: SessionInterpreter, sources: Sequence[Source], origin: Origin | None) -> list[Callable[[], None]]:
    """Steps that each load and write one large value or several small ones, and let go of the old."""

    def write(batch: Sequence[Source]) -> None:
        session.run_aside(_writes([(source.variable, source.load()) for source in batch]), origin)

    grouped: list[list[Source]] = []
    room = -1
    for source in sorted(sources, key=lambda source: -source.nbytes):  # the largest while the most memory is free
        if source.nbytes > room:
            grouped.append([])
            room = BATCH_BYTES
        grouped[-1].append(source)
        room -= source.nbytes
    return [functools.partial(write, batch) for batch in grouped]


def lent(session: SessionInterpreter, chosen: Sequence[AnyVariable], origin: Origin | None) -> list[Array]:
    """The variables' values at one moment, only to be read. A fetch would copy them, so numpy's engines lend theirs."""
    runtime = session.runtime
    if not isinstance(runtime.engine, ReferenceEngine):
        fetched = session.run_aside(Build.from_value((list(chosen), {})), origin)
        return [np.asarray(value, x.dtype) for x, value in zip(chosen, fetched)]
    with runtime.resources.lock:
        cells = [evaluate(rendered(x)[0], [], runtime.resources)[0] for x in chosen]
        try:
            return [cell.read() for cell in cells]
        except RunError as error:
            raise error.about("This") from None
