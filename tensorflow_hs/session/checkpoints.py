"""Saving variables and restoring them, under keys that do not change when ops are added to the program."""

from __future__ import annotations

import collections
import importlib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, BuildDo
from tensorflow_hs.building.tensor import Ref, Variable, output_of, rendered
from tensorflow_hs.engines.tiering import AutoEngine
from tensorflow_hs.errors import FileError, RunError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops import references, variables
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.sources import placeholder
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.streams import Streams
from tensorflow_hs.session.monad import Session, effect
from tensorflow_hs.session.runtime import SessionInterpreter
from tensorflow_hs.transforms.gradients import listed

AnyVariable: TypeAlias = Variable | Ref


def save(path: str | os.PathLike[str], variables: Iterable[AnyVariable] | None = None) -> Session[None]:
    """Writes variables to a safetensors file, which is replaced whole or not at all.

    By default it writes every one that has a value, and the place of each stream of random numbers.
    """
    chosen = snapshot(variables)

    def write(session: SessionInterpreter, origin: Origin | None) -> None:
        codec = _codec()
        session.extend()
        found = _keyed(session.state, chosen)
        if chosen is None:
            found = {key: found[key] for key in _with_values(session, found)}
        values = session.run_aside(Build.from_value((list(found.values()), {})), origin)
        arrays = {
            key: np.array(value, x.dtype) if np.ndim(value) == 0 else value
            for (key, x), value in zip(found.items(), values)
        }
        with _reported("write", path):
            codec.write(codec.Checkpoint(arrays, *_progress(session) if chosen is None else ()), Path(path))

    return effect(write)


def restore(path: str | os.PathLike[str], variables: Iterable[AnyVariable] | None = None) -> Session[None]:
    """Gives variables the values that `save` wrote. If any key, dtype or shape differs, it changes nothing.

    By default it restores every variable, and the streams of random numbers. With `variables`, the rest of the file
    is ignored.
    """
    chosen = snapshot(variables)

    def read(session: SessionInterpreter, origin: Origin | None) -> None:
        with _reported("read", path):
            checkpoint = _codec().read(Path(path))
        session.extend()
        found, arrays = _keyed(session.state, chosen), checkpoint.arrays
        absent = {key: x for key, x in found.items() if key not in arrays}
        missing = _with_values(session, absent) if chosen is None else list(absent)
        # A model that is restored to be used, not trained, has no slots.
        unknown = [key for key in arrays if key not in found and ":" not in key] if chosen is None else []
        if faults := list(_differences(found, arrays, missing, unknown)):
            listing = "".join(f"\n  {fault}" for fault in faults)
            raise RunError(
                f"{path} does not fit this graph, so nothing was restored. For a part of it, pass `variables`.{listing}"
            )
        with_streams = chosen is None and checkpoint.random is not None
        streams = (
            Streams.from_state(checkpoint.random, session.state.rendered_node_defs.in_order) if with_streams else None
        )
        with session.runtime.resources.all_or_nothing():
            session.run_aside(_writes([(x, arrays[key]) for key, x in found.items() if key in arrays]), origin)
            if streams is not None:
                session.runtime.resources.store[Streams] = streams
                if isinstance(session.runtime.engine, AutoEngine):
                    session.runtime.engine.rewind(session.runtime.cache.executables(), checkpoint.runs)

    return effect(read)


def _codec() -> Any:
    return importlib.import_module("tensorflow_hs.session.checkpoint_file")  # it needs an extra


@contextmanager
def _reported(verb: str, path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot {verb} the checkpoint {path}: {error.strerror or error}.") from error


def _keys(state: GraphState) -> dict[str, str]:
    """For each variable's node: its name if it was given one, else "#n", and for a slot "variable:role"."""
    keys: dict[str, str] = {}
    seen: collections.Counter[str] = collections.Counter()
    for node in state.rendered_node_defs.in_order:
        if isinstance(node.definition, Declaration):
            owner, _, role = str(node.attr.get("_slot", "")).partition(":")
            key = f"{keys[owner]}:{role}" if owner in keys else "#" if node.automatic else node.name
            keys[node.name] = f"#{seen[key]}" if key == "#" else f"{key}:{seen[key]}" if seen[key] else key
            seen[key] += 1
    return keys


def _keyed(state: GraphState, chosen: Iterable[AnyVariable] | None) -> dict[str, AnyVariable]:
    keys, graph = _keys(state), state.rendered_node_defs
    if chosen is None:
        return {key: _variable(graph[name]) for name, key in keys.items()}
    draft, found = Draft(state, None), {}
    for x in listed(chosen):
        node = draft.own(rendered(x if isinstance(x, Ref) else variables.as_variable(x))[0])
        while node.name not in keys and node.operands:  # an assignment to a Ref is that Ref again
            node = graph[node.operands[0].partition(":")[0]]
        if node.name not in keys:
            raise RunError(f"{x!r} is not a variable of a kind that can be saved.")
        found[keys[node.name]] = _variable(node)
    return found


def _variable(node: NodeDef) -> AnyVariable:
    output = output_of(node)
    return output if isinstance(output, Ref) else Variable(output)


def _with_values(session: SessionInterpreter, found: Mapping[str, AnyVariable]) -> list[str]:
    tests = [
        apply(references.IsVariableInitialized(), x)
        if isinstance(x, Ref)
        else apply(variables.VarIsInitializedOp(), x.handle)
        for x in found.values()
    ]
    return [key for key, has_one in zip(found, session.run_aside(Build.from_value((tests, {})), None)) if has_one]


def _differences(
    found: Mapping[str, AnyVariable], arrays: Mapping[str, Array], missing: Sequence[str], unknown: Sequence[str]
) -> Iterator[str]:
    for key, x in found.items():
        node = rendered(x)[0]
        what = f"{key!r}{f' (made at {node.origin.place})' if node.origin else ''}"
        if key in missing:
            yield f"{what} is not in the file"
        elif key in arrays and (arrays[key].dtype != x.dtype or not compatible(arrays[key].shape, x.shape)):
            yield f"{what} is {x.type} here, but {TensorType(arrays[key].dtype, arrays[key].shape)} in the file"
    yield from (f"{key!r} is in the file, but not in the graph" for key in unknown)


@Build.do
def _writes(values: Sequence[tuple[AnyVariable, Array]]) -> BuildDo[tuple[list[Any], dict[Any, Array]]]:
    writes: list[Any] = []
    feeds = {}
    for x, array in values:
        fed = yield from placeholder(array.shape, array.dtype)
        feeds[fed] = array
        writes.append((yield from references.assign(x, fed) if isinstance(x, Ref) else variables.assign(x, fed)))
    return writes, feeds


def _progress(session: SessionInterpreter) -> tuple[Any, dict[str, int]]:
    """All besides the variables that the next run's result depends on."""
    runtime, engine = session.runtime, session.runtime.engine
    with runtime.resources.lock:
        runs = engine.runs(runtime.cache.executables()) if isinstance(engine, AutoEngine) else {}
        return Streams.of(runtime.resources).state(session.state.rendered_node_defs.in_order), runs
