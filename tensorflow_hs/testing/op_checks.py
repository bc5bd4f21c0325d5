"""All that is asked of an op, ours or a user's."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorflow_hs.graph.dtypes import STRING, Array
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.running.streams import Random
from tensorflow_hs.testing.closeness import as_result, difference, magnitude, tolerance_of
from tensorflow_hs.testing.derivatives import NotSmoothError, check_derivatives, precise_trial
from tensorflow_hs.testing.engines import NUMPY_ENGINES
from tensorflow_hs.testing.trial import Function, Knowledge, Trial, failing_as

Needs = Literal["rank", "sizes"] | None

_PARTIAL: dict[str, Knowledge] = {
    "the first size unknown": lambda shape: tuple(None if axis == 0 else size for axis, size in enumerate(shape)),
    "all sizes unknown": lambda shape: (None,) * len(shape),
    "the rank unknown": lambda shape: None,
}


def check_op(
    f: Function,
    *inputs: st.SearchStrategy[Any] | npt.ArrayLike,
    order: int = 2,
    tolerance: float | None = None,
    needs: Needs = None,
    engines: Sequence[str] = NUMPY_ENGINES,
) -> None:
    """Checks an op of yours, or any function of tensors, as our own ops are checked.

    - Each kernel returns the dtype that its op declares, gives the same answer twice, and leaves its inputs unchanged.
    - The shape that was inferred fits the real one, and the results are the same whether or not sizes are known.
    - The engines agree.
    - The gradients, by the inputs and by any variables, match finite differences.

    Args:
        f: Takes a tensor for each input, and gives a tensor, a list of them, or a `Build` that gives either.
        inputs: Each is an array, or a hypothesis strategy for arrays. At a drawn point where `f` is not smooth, the
            gradients are not checked.
        order: How many derivatives to check. Give 0 for an op that has no gradient.
        tolerance: The relative error to allow, for an op that rounds worse than its dtype must.
        needs: "rank" or "sizes", if `f` has to know that much of its inputs while the graph is built.
        engines: Those to compare with "reference", by the names that `check_engines_agree` takes.

    Raises:
        AssertionError: With what differed, where, and by how much.

    Example:
        >>> import numpy as np, tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> testing.check_op(lambda a, b: hs.square(a) - b, np.float32([[1], [2]]), np.float32([3, 4]))
    """
    if not any(isinstance(x, st.SearchStrategy) for x in inputs):
        check_example(f, [as_result(x) for x in inputs], order, tolerance, needs, engines)
        return

    @settings(deadline=None, database=None, report_multiple_bugs=False)
    @given(st.tuples(*[x if isinstance(x, st.SearchStrategy) else st.just(x) for x in inputs]))
    def check(arrays: tuple[Any, ...]) -> None:
        with contextlib.suppress(NotSmoothError):
            check_example(f, [as_result(x) for x in arrays], order, tolerance, needs, engines)

    check()


def partial_knowledge(needs: Needs) -> dict[str, Knowledge]:
    """The ways to know less than a whole shape that a function must bear."""
    return dict(list(_PARTIAL.items())[: {"sizes": 0, "rank": 2, None: 3}[needs]])


def check_example(
    f: Function, arrays: Sequence[Array], order: int, tolerance: float | None, needs: Needs, engines: Sequence[str]
) -> list[Trial]:
    """Makes every check on one set of arrays, and gives the graphs that it took."""
    with failing_as("With all sizes known"):
        plain = Trial(f, arrays).differentiate(order)
        results = _inspected(plain)
    for engine in engines:
        if engine != "reference":
            with failing_as(f"On the engine {engine!r}"):
                assert_agree(plain.run_all(engine), results, f"The engines {engine!r} and 'reference'", tolerance)
    with failing_as("With constant inputs"):
        _assert_same(Trial(f, arrays, None), results, "Constant and fed inputs", tolerance)

    with failing_as("In float64"):
        precise = precise_trial(f, arrays).differentiate(order)
        trials, results = [plain, precise], precise.run_all()
    for name, knowledge in partial_knowledge(needs).items():
        with failing_as(f"With {name}"):
            trial = precise_trial(f, arrays, knowledge)
            if any(x.shape != array.shape for x, array in zip(trial.inputs, arrays)):
                trials.append(trial.differentiate(1 if order and "first" in name else order))
                _assert_same(trial, results, f"The graphs with {name} and with all known", tolerance)
    with failing_as("For finite differences"):
        check_derivatives(precise, tolerance)
    return trials


def assert_agree(got: Mapping[str, Array], wanted: Mapping[str, Array], who: str, tolerance: float | None) -> None:
    """A derivative is a longer computation than an output, with terms that cancel, so it is allowed more rounding."""
    for name, array in got.items():
        allowed = tolerance_of(array.dtype) if tolerance is None else tolerance
        scale = 1.0 if name.startswith("output") else 4 * magnitude(wanted[name])
        if text := difference(array, wanted[name], allowed, scale):
            raise AssertionError(f"{who} differ in {name}: {text}.")


def _assert_same(trial: Trial, wanted: Mapping[str, Array], who: str, tolerance: float | None) -> None:
    """Another graph draws other random numbers, so then only the types are compared."""
    got = _inspected(trial)
    if any(isinstance(node.definition, Random) for node in trial.nodes):
        got, wanted = ({name: np.zeros_like(x) for name, x in each.items()} for each in (got, wanted))
    assert_agree(got, wanted, who, tolerance)


def _inspected(trial: Trial) -> dict[str, Array]:
    """Runs everything on the reference engine, which holds each output against its static shape, and sees each node."""
    runs: list[NodeRun] = []
    results = trial.run_all(tracer=runs.append)
    with np.errstate(all="ignore"):
        for run in runs:
            if run.inputs and run.node.definition.effect is Effect.NONE and (text := _fault_in(run)):
                place = f"\n  made at {run.node.origin}" if run.node.origin else ""
                raise AssertionError(f"{run.node.op} {run.node.name!r} {text}.{place}")
    return results


def _fault_in(run: NodeRun) -> str | None:
    op = run.node.definition
    if isinstance(op, ControlFlow) or not all(isinstance(x, np.ndarray) for x in (*run.inputs, *run.outputs)):
        return None  # the nodes in it are seen one by one, or it passes a handle on
    copies = [x.copy() for x in run.inputs]
    result = op.kernel(*copies)
    for at, (after, before) in enumerate(zip(copies, run.inputs)):
        if after.shape != before.shape or after.tobytes() != before.tobytes():
            return f"changes its input {at} in its kernel: {difference(after, before, 0.0)}"
    for again, output, static in zip([result] if op.outputs is None else result, run.outputs, run.node.types):
        again = np.asarray(again, STRING if output.dtype == STRING else None)
        if again.dtype != output.dtype:
            return f"returns {again.dtype} from its kernel, but declares {output.dtype}"
        if again.tobytes() != output.tobytes() and (text := difference(again, output)):
            return f"gives two answers for the same inputs: {text}"
        if static.known is not None:
            known = static.known.ravel().tolist()
            if any(a is not None and a != b and a == a for a, b in zip(known, output.ravel().tolist())):
                return f"was built as having the value {known}, but gives {output.tolist()}"
    return None
