"""Compares what programs give."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Unpack

import numpy as np
from returns.primitives.container import BaseContainer

from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.tensor import Variable
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.monad.action import Action, checked
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.running.streams import Random
from tensorflow_hs.session.monad import Session
from tensorflow_hs.session.opening import OpenSession
from tensorflow_hs.session.runtime import SessionOptions
from tensorflow_hs.testing.actions import Oracle, Program
from tensorflow_hs.testing.closeness import as_result, difference, tolerance_of
from tensorflow_hs.testing.engines import installed_engines, session_on
from tensorflow_hs.testing.gaps import may_refuse
from tensorflow_hs.testing.perturbation import shaken_session
from tensorflow_hs.testing.unrolled import line_of

ProgramLike = Program | Session[Any] | Build[Any]
Outcome = dict[str, object]
"""Each part of a result by its place, such as "result[0]['loss']"."""

Verdict = Literal["the same", "differed where it may", "refused what it lacks", "met NaN or infinity"]

SHAKES = 12


def assert_same_results(a: ProgramLike, b: ProgramLike, **options: Unpack[SessionOptions]) -> None:
    """Checks that two programs give the same up to rounding, or fail alike, each in a seeded session of its own.

    >>> import tensorflow_hs as hs
    >>> assert_same_results(hs.run([hs.constant([1, 2])]), hs.run([hs.constant([1, 3])]))
    Traceback (most recent call last):
    AssertionError: The programs differ in result[0]: 2 against 3, at [1] (1 of 2 elements differ).
    """
    first, second = [_outcome(each, session_on(options.get("engine", "auto"), **options)) for each in (a, b)]
    if text := _first_difference(first, second):
        raise AssertionError(f"The programs differ in {text}.{_script(a)}{_script(b)}")


def check_engines_agree(program: ProgramLike, engines: Iterable[str] | None = None) -> None:
    """Checks that each engine gives what the first one does. A drawn program must also run without an error.

    Besides the engines of `open_session`, there are "hot" and "hot-numpy": "auto", compiling each plan at once to
    machine code or to numpy. The default is all that are installed. A result may differ by as much as rounding moves
    it. TensorFlow may refuse what its kernels are known to lack, such as empty tensors. Of what depends on a race, a
    random op, NaN or infinity it need give only the dtype and shape.
    """
    names = installed_engines() if engines is None else list(engines)
    if isinstance(engines, str) or len(names) < 2:
        raise ValueError(f"It takes a list of two engines or more to agree, but got {engines!r}.")
    verdicts(program, names)


def verdicts(program: ProgramLike, engines: Sequence[str]) -> dict[str, Verdict]:
    """How each later engine stands to the first. It raises for one that disagrees."""
    found: dict[str, Verdict] = {}
    first, wanted = "", Outcome()
    oracle, runs = program.oracle if isinstance(program, Program) else None, list[NodeRun]()
    traced = {"reference": _outcome(program, session_on("reference", tracer=runs.append))} if oracle else {}
    for name in engines:
        got = traced.get(name) or _outcome(program, session_on(name))
        if isinstance(error := got["the outcome"], Error):
            if name == "tensorflow" and _is_a_known_gap(error, program):
                found[name] = "refused what it lacks"
                continue
            if isinstance(program, Program):
                text = f"On the engine {name!r}, {type(error).__name__}: {error}{_script(program)}"
                raise AssertionError(text) from error
        if not first:
            first, wanted = name, got
        elif not _first_difference(got, wanted):
            found[name] = "the same"
        else:
            spoils = "tensorflow" in (name, first)
            shaken = [_outcome(program, shaken_session(turn, spoils=spoils)) for turn in range(SHAKES)]
            if change := _first_difference(got, wanted, shaken):
                raise AssertionError(f"The engines {name!r} and {first!r} differ in {change}.{_script(program)}")
            found[name] = "differed where it may"
    if oracle:
        found["unrolled"] = _verdict_of_the_oracle(program, oracle, traced["reference"], runs)
    return found


def _verdict_of_the_oracle(program: ProgramLike, oracle: Oracle, got: Outcome, runs: Sequence[NodeRun]) -> Verdict:
    """Holds what the reference engine gave against the unrolled program, which is given the same random numbers."""
    draws: dict[int, list[Array]] = defaultdict(list)
    for run in runs:
        if isinstance(run.node.definition, Random):
            draws[line_of(run.node)].append(run.outputs[0])
    drawn = [x.tobytes() for each in draws.values() for x in each if x.size]
    if len(set(drawn)) < len(drawn):
        raise AssertionError(f"Two draws gave the same random numbers.{_script(program)}")
    if (result := oracle(draws)) is None:
        return "met NaN or infinity"
    if not _first_difference(wanted := _parts(result), got):
        return "the same"
    shaken = [_outcome(program, shaken_session(turn, spoils=False)) for turn in range(SHAKES)]
    if change := _first_difference(wanted, got, shaken):
        text = "With plain Python for its loops, branches and transformations, the program gives another result"
        raise AssertionError(f"{text}. That and ours differ in {change}.{_script(program)}")
    return "differed where it may"


def _is_a_known_gap(error: Error, program: ProgramLike) -> bool:
    runs: list[NodeRun] = []
    _outcome(program, session_on("reference", tracer=runs.append))
    return any(f"{run.node.op} {run.node.name!r}" in error.message and may_refuse(run) for run in runs)


def _script(program: ProgramLike) -> str:
    return f"\n\n{program.source}" if isinstance(program, Program) else ""


def _outcome(program: ProgramLike, session: OpenSession) -> Outcome:
    with session:
        action: Any = program.action if isinstance(program, Program) else checked(program, "a check")
        try:
            return _parts(session.perform(action))
        except Error as error:
            return {"the outcome": error}


def _parts(result: object) -> Outcome:
    found: Outcome = {"the outcome": "a result"}
    todo: list[tuple[str, Any]] = [("result", result)]
    while todo:
        place, value = todo.pop()
        if isinstance(value, Mapping):
            inner = [(f"{place}[{key!r}]", item) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            inner = [(f"{place}[{at}]", item) for at, item in enumerate(value)]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type | Variable):
            inner = [(f"{place}.{field.name}", getattr(value, field.name)) for field in dataclasses.fields(value)]
        elif isinstance(value, BaseContainer) and not isinstance(value, Action):
            inner = [(f"{place}.unwrap()", value._inner_value)]
        else:
            found[place] = as_result(value) if isinstance(value, np.ndarray | np.generic | float | bytes) else value
            continue
        found[place] = f"a {type(value).__name__} of {len(inner)}"
        todo += reversed(inner)
    return found


def _first_difference(got: Outcome, wanted: Outcome, shaken: Sequence[Outcome] = ()) -> str | None:
    for place, b in wanted.items():
        a = got.get(place, "nothing")
        if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
            if (a.dtype, a.shape) == (b.dtype, b.shape) and shaken:
                a = np.where(_within_reach(a, b, [each.get(place) for each in shaken]), b, a)
            text = difference(a, b)
        elif isinstance(a, Exception) and type(a) is type(b):
            text = None
        else:
            is_equal = not isinstance(a, np.ndarray) and not isinstance(b, np.ndarray) and a == b
            text = None if is_equal else f"{a!r} against {b!r}"
        if text:
            return f"{place}: {text}"
    return None


def _within_reach(got: Array, wanted: Array, shaken: Sequence[object]) -> Array:
    """The elements that differ by no more than noise moved them. One that jumped may be anything."""
    others = [x for x in shaken if isinstance(x, np.ndarray) and (x.dtype, x.shape) == (wanted.dtype, wanted.shape)]
    if not others:
        return np.zeros(wanted.shape, bool)
    runs = np.stack([wanted, *others])
    if wanted.dtype.kind not in INEXACT:
        return np.asarray((runs != wanted).any(0))
    with np.errstate(all="ignore"):
        spread = abs(runs.astype(complex) - wanted).max(0)
        is_steady = (np.isnan(runs) | (runs == wanted)).all(0) & (np.isnan(runs) == np.isnan(wanted)).all(0)
        allowed = 4 * spread + tolerance_of(wanted.dtype) * (1 + abs(wanted))
        return np.asarray(
            ~is_steady & ~(abs(got.astype(complex) - wanted) > allowed) & (np.isfinite(got) | ~np.isfinite(spread))
        )
