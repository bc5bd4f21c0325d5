"""Compares what programs give."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, Unpack

import numpy as np

from tensorflow_hs.errors import Error, RunError
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.running.streams import Random
from tensorflow_hs.session.runtime import SessionOptions
from tensorflow_hs.testing.actions import Oracle, Program
from tensorflow_hs.testing.closeness import difference, tolerance_of
from tensorflow_hs.testing.engines import installed_engines, session_on
from tensorflow_hs.testing.gaps import may_refuse
from tensorflow_hs.testing.outcomes import Outcome, ProgramLike, UnrunnableError, outcome_of, parts
from tensorflow_hs.testing.perturbation import shaken_session
from tensorflow_hs.testing.unrolled import line_of

Verdict = Literal["the same", "differed where it may", "refused what it lacks", "met NaN or infinity"]

SHAKES = 12


def assert_same_results(a: ProgramLike, b: ProgramLike, **options: Unpack[SessionOptions]) -> None:
    """Checks that two programs give the same numbers up to rounding, or stop with the same kind of error.

    Each runs in a session of its own, with the seed 0. If it gives tensors or variables, as a `Build` does, those are
    run too, with made-up data for any placeholders. If it gives a write, the variables are compared afterwards.

    Args:
        a: A `Build`, a `Session` or a drawn `Program`.
        b: Another.
        options: Those of `open_session`, such as `engine`.

    Raises:
        AssertionError: With the first place where the results differ, or if a kernel crashes.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> testing.assert_same_results(hs.render(hs.add(1, 2)), hs.initialized_variable(3))
        >>> testing.assert_same_results(hs.run([hs.constant([1, 2])]), hs.run([hs.constant([1, 3])]))
        Traceback (most recent call last):
        AssertionError: The programs differ in result[0]: 2 against 3, at [1] (1 of 2 elements differ).
    """
    first, second = [outcome_of(each, session_on(options.get("engine", "auto"), **options)) for each in (a, b)]
    for which, outcome, program in (("first", first, a), ("second", second, b)):
        error = outcome["the outcome"]
        # A crash in a kernel is not a way to fail that two programs can have in common.
        if isinstance(error, UnrunnableError) or (isinstance(error, RunError) and error.__cause__):
            raise _failure(f"In the {which} program", error, program) from error
    if text := _first_difference(first, second) or _first_difference(second, first):
        raise AssertionError(f"The programs differ in {text}.{_script(a)}{_script(b)}")


def check_engines_agree(program: ProgramLike, engines: Iterable[str] | None = None) -> None:
    """Checks that a program runs without an error on each engine, and gives what it does on the first.

    A result may differ by as much as rounding can move it. TensorFlow may refuse what its kernels are known to lack,
    such as empty tensors. Of what depends on a race, a random op, an eigenvector's sign, NaN or infinity it need
    give only the dtype and shape. A drawn program of loops, branches and transformations must also give what it does
    with plain Python's `for`, `while` and `if` in their place.

    Args:
        program: A `Session`, a drawn `Program`, or a `Build`, whose tensors are run as by `assert_same_results`.
        engines: Two names or more; by default all that are installed. Beside those of `open_session` there are "hot"
            and "hot-numpy", which compile each graph before its first run, to machine code or to numpy.

    Raises:
        AssertionError: With the engine and its error, or the first place where it differs.

    Example:
        >>> import tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> testing.check_engines_agree(hs.run(hs.softmax([1.0, 2.0])), ["reference", "auto", "hot-numpy"])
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
    traced = {"reference": outcome_of(program, session_on("reference", tracer=runs.append))} if oracle else {}
    for name in engines:
        got = traced.get(name) or outcome_of(program, session_on(name))
        if isinstance(error := got["the outcome"], Error):
            if name == "tensorflow" and _is_a_known_gap(error, program):
                found[name] = "refused what it lacks"
                continue
            raise _failure(f"On the engine {name!r}", error, program) from error
        if not first:
            first, wanted = name, got
        elif not _first_difference(got, wanted):
            found[name] = "the same"
        else:
            if change := difference_past_rounding(got, wanted, program, spoils="tensorflow" in (name, first)):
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
    if not _first_difference(wanted := parts(result), got):
        return "the same"
    if change := difference_past_rounding(wanted, got, program):
        text = "With plain Python for its loops, branches and transformations, the program gives another result"
        raise AssertionError(f"{text}. That and ours differ in {change}.{_script(program)}")
    return "differed where it may"


def difference_past_rounding(
    got: Outcome, wanted: Outcome, program: ProgramLike, *, spoils: bool = False
) -> str | None:
    """Says how `got` differs from what the program gives, unless noise in that program moves its result as far."""
    if not _first_difference(got, wanted):
        return None
    shaken = [outcome_of(program, shaken_session(turn, spoils=spoils)) for turn in range(SHAKES)]
    return _first_difference(got, wanted, shaken)


def _failure(where: str, error: Error, program: ProgramLike) -> AssertionError:
    return AssertionError(f"{where}, {type(error).__name__}: {error}{_script(program)}")


def _is_a_known_gap(error: Error, program: ProgramLike) -> bool:
    runs: list[NodeRun] = []
    outcome_of(program, session_on("reference", tracer=runs.append))
    return any(f"{run.node.op} {run.node.name!r}" in error.message and may_refuse(run) for run in runs)


def _script(program: ProgramLike) -> str:
    return f"\n\n{program.source}" if isinstance(program, Program) else ""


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
