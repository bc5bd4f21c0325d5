"""Saving variables, restoring them, and making them from a file of published weights."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.monad import Build, BuildDo
from tensorflow_hs.building.tensor import Ref, Variable, rendered
from tensorflow_hs.engines.tiering import AutoEngine
from tensorflow_hs.errors import BuildError, FileError, RunError
from tensorflow_hs.graph.dtypes import FLOAT32, as_dtype
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops import references
from tensorflow_hs.ops.variables import VarIsInitializedOp, variable
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.streams import Streams
from tensorflow_hs.session.keys import AnyVariable, Chosen, keyed
from tensorflow_hs.session.monad import Session, effect
from tensorflow_hs.session.runtime import SessionInterpreter
from tensorflow_hs.session.values import Source, batches, lent

if TYPE_CHECKING:
    from tensorflow_hs.session.checkpoint_file import Checkpoint


def save(path: str | os.PathLike[str], variables: Chosen | None = None) -> Session[None]:
    """Writes variables to a safetensors file, which is replaced whole or not at all.

    Args:
        path: The file.
        variables: Those to write, in a list or as a dict's values. By default it writes every one that has a value,
            and the place of each stream of random numbers: all that it takes to go on training.

    Example:
        >>> import tempfile, tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder, hs.open_session() as s:
        ...     w = s.perform(hs.initialized_variable(1.0))
        ...     s.perform(hs.save(f"{folder}/model.safetensors"))
    """
    chosen = snapshot(variables)

    def write(session: SessionInterpreter, origin: Origin | None) -> None:
        codec = _codec()
        session.extend()
        found = keyed(session.state, chosen)
        if chosen is None:
            found = {key: found[key] for key in _with_values(session, found)}
        with _reported("write", path):
            arrays = dict(zip(found, lent(session, list(found.values()), origin)))
            codec.write(Path(path), arrays, *_progress(session) if chosen is None else (None, {}))

    return effect(write)


def restore(path: str | os.PathLike[str], variables: Chosen | None = None) -> Session[None]:
    """Gives variables the values that `save` wrote. If any key, dtype or shape differs, it changes nothing.

    To go on training, make the minimizer before this, so that its slots are restored too.

    Args:
        path: A safetensors file, ours or another program's. Narrower floats there fit a float32 variable.
        variables: Those to restore, in a list or as a dict's values; the rest of the file is then ignored. By default
            it restores every variable, and the streams of random numbers.

    Example:
        >>> import tempfile, tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder, hs.open_session() as s:
        ...     w = s.perform(hs.initialized_variable(1.0))
        ...     s.perform(hs.save(f"{folder}/model.safetensors"))
        ...     s.perform(hs.set_values({w: 2.0}))
        ...     s.perform(hs.restore(f"{folder}/model.safetensors"))
        ...     s.run(w)
        np.float32(1.0)
    """
    chosen = snapshot(variables)

    def read(session: SessionInterpreter, origin: Origin | None) -> None:
        runtime = session.runtime
        if chosen is None:
            runtime.dropped_slots.clear()
        with _opened(path) as checkpoint:
            session.extend()
            found = keyed(session.state, chosen, checkpoint.keys)
            _check_fit(session, checkpoint, found, whole=chosen is None)
            steps = _loading(
                session, checkpoint, {key: x for key, x in found.items() if key in checkpoint.keys}, origin
            )
            if chosen is None and checkpoint.random is not None:
                streams = Streams.from_state(checkpoint.random, session.state.rendered_node_defs.in_order)
                steps.append(lambda: _rewind(session, streams, checkpoint.runs))
            _to_the_end(session, steps)
            if chosen is None:
                runtime.dropped_slots.update(checkpoint.keys - found.keys())

    return effect(read)


def load_variables(path: str | os.PathLike[str]) -> Session[dict[str, Variable]]:
    """Makes a variable for each tensor of a safetensors file, such as a published model's, and gives them by key.

    Each is named by its key, if that is a valid name and is free. bfloat16 and float8 become float32.

    Args:
        path: The file.

    Example:
        >>> import tempfile, tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     made = hs.Session.build(hs.initialized_variable([1.0, 2.0], name="w"))
        ...     hs.run_session(made.then(hs.save(f"{folder}/model.safetensors")))
        ...     hs.run_session(hs.load_variables(f"{folder}/model.safetensors").bind(hs.run))
        {'w': array([1., 2.], dtype=float32)}
    """

    def load(session: SessionInterpreter, origin: Origin | None) -> dict[str, Variable]:
        with _opened(path) as checkpoint:
            made: dict[str, Variable] = session.run(_declared({key: checkpoint.type(key) for key in checkpoint.keys}))
            session.extend()
            _to_the_end(session, _loading(session, checkpoint, made, origin))
        return made

    return effect(load)


@Build.do
def _declared(types: Mapping[str, TensorType]) -> BuildDo[dict[str, Variable]]:
    made = {}
    for key, each in types.items():
        try:
            made[key] = yield from variable(each.shape, each.dtype, name=key)
        except BuildError:
            made[key] = yield from variable(each.shape, each.dtype)
    return made


def _codec() -> Any:
    return importlib.import_module("tensorflow_hs.session.checkpoint_file")  # it needs an extra


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Checkpoint]:
    codec = _codec()
    with _reported("read", path), Path(path).open("rb") as file:
        yield codec.Checkpoint(file)


@contextmanager
def _reported(verb: str, path: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot {verb} the checkpoint {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise RunError(f"There is not enough memory to {verb} the checkpoint {path}.") from error


def _with_values(session: SessionInterpreter, found: Mapping[str, AnyVariable]) -> list[str]:
    tests = [
        apply(references.IsVariableInitialized(), x) if isinstance(x, Ref) else apply(VarIsInitializedOp(), x.handle)
        for x in found.values()
    ]
    return [key for key, has_one in zip(found, session.run_aside(Build.from_value((tests, {})), None)) if has_one]


def _check_fit(
    session: SessionInterpreter, checkpoint: Checkpoint, found: Mapping[str, AnyVariable], *, whole: bool
) -> None:
    absent = {key: x for key, x in found.items() if key not in checkpoint.keys}
    missing = set(_with_values(session, absent) if whole else absent)
    faults = []
    for key, x in found.items():
        origin = rendered(x)[0].origin
        what = f"{key!r}{f' (made at {origin.place})' if origin else ''}"
        if key in missing:
            faults.append(f"{what} is not in the file")
        elif key not in absent and not _fits(checkpoint.type(key), x):
            faults.append(f"{what} is {x.type} here, but {checkpoint.type(key)} in the file")
    if whole:  # a model that is restored to be used, not trained, has no slots
        unknown = [key for key in checkpoint.keys if key not in found and ":" not in key]
        faults += [f"{key!r} is in the file, but not in the graph" for key in unknown]
    if faults:
        raise RunError(
            f"{checkpoint.path} does not fit this graph, so nothing was restored. For a part of it, pass `variables`."
            + "".join(f"\n  {fault}" for fault in faults)
        )


def _fits(stored: TensorType, x: AnyVariable) -> bool:
    widens = stored.dtype == np.float16 and x.dtype == FLOAT32
    return (stored.dtype == x.dtype or widens) and compatible(stored.shape, x.shape)


def _loading(
    session: SessionInterpreter, checkpoint: Checkpoint, found: Mapping[str, AnyVariable], origin: Origin | None
) -> list[Callable[[], None]]:
    sources = [
        Source(x, checkpoint.nbytes(key), partial(checkpoint.load, key, as_dtype(x.dtype))) for key, x in found.items()
    ]
    return batches(session, sources, origin)


def _to_the_end(session: SessionInterpreter, steps: Sequence[Callable[[], None]]) -> None:
    """Once a step is done the old values are gone, so from then on Ctrl-C has to wait for the rest."""
    resources, done = session.runtime.resources, 0
    with resources.lock:
        try:
            for step in steps:
                with resources.all_or_nothing():
                    step()
                    done += 1
        except KeyboardInterrupt:
            for step in steps[done - 1 :] if done else ():
                step()
            raise
        except Exception as error:
            if done:
                error.add_note("Some of the variables have their new values, and the rest do not.")
            raise


def _progress(session: SessionInterpreter) -> tuple[Any, dict[str, int]]:
    """All besides the variables that the next run's result depends on."""
    runtime, engine = session.runtime, session.runtime.engine
    with runtime.resources.lock:
        runs = engine.runs(runtime.cache.executables()) if isinstance(engine, AutoEngine) else {}
        return Streams.of(runtime.resources).state(session.state.rendered_node_defs.in_order), runs


def _rewind(session: SessionInterpreter, streams: Streams, runs: Mapping[str, int]) -> None:
    runtime = session.runtime
    runtime.resources.store[Streams] = streams
    if isinstance(runtime.engine, AutoEngine):
        runtime.engine.rewind(runtime.cache.executables(), runs)
