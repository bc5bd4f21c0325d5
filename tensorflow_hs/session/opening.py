"""The ways to perform a `Session` action: all at once, or bit by bit in a session that stays open."""

from __future__ import annotations

from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar, Unpack, final

from returns.io import IOFailure, IOResult, IOSuccess

from tensorflow_hs.building.monad import Build, starting
from tensorflow_hs.building.nests import leaves
from tensorflow_hs.graph.state import EMPTY, GraphState
from tensorflow_hs.monad.action import checked
from tensorflow_hs.monad.interpreter import inside
from tensorflow_hs.session.functions import Shapes, of_arrays
from tensorflow_hs.session.monad import Session
from tensorflow_hs.session.runtime import Feeds, Runtime, SessionInterpreter, SessionOptions

A = TypeVar("A")


@final
class OpenSession:
    """A session that stays open, for notebooks and tests. Threads may share it."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def perform(self, action: Session[A] | Build[A]) -> A:
        """Runs an action. If it fails, the graph is as it was at the last run, or else before the action."""
        session = SessionInterpreter(self._runtime)
        result: A = session.take(lambda: session.run(inside(Session, checked(action, "perform"))))
        return result

    def run(self, fetches: object, feeds: Feeds | None = None) -> Any:
        """The same as `perform(run(fetches, feeds))`."""
        session = SessionInterpreter(self._runtime)
        return session.take(lambda: session.run_fetches(fetches, feeds, None))

    def function(self, f: Callable[..., Any], shapes: Shapes = None) -> Callable[..., Any]:
        """As `function`, with its `shapes`, but over this session's variables: `f` may give an action.

        Each call is one run, in which every write that the action adds happens.

        Example:
            >>> import tensorflow_hs as hs
            >>> with hs.open_session() as s:
            ...     total = s.perform(hs.initialized_variable(0))
            ...     add = s.function(lambda n: hs.assign_add(total, n))
            ...     add(3), add(4), s.run(total)
            (None, None, np.int32(7))
        """
        return of_arrays(f, shapes, self._runtime, "s.function")

    def explain(self, fetches: object, feeds: Feeds | None = None) -> str:
        """The plan for a run, and the code that the engine makes of it, as text. Nothing runs."""
        session = SessionInterpreter(self._runtime)
        prepared = session.take(lambda: session.prepare(leaves(fetches), feeds or {}, None))
        return prepared.executable.explain(prepared.arrays((feeds or {}).values()))

    def close(self) -> None:
        """Ends the session's threads and frees its variables. Raises a producer's error, if no run has done so."""
        self._runtime.close()
        if self._runtime.failures:
            raise self._runtime.failures.pop(0)

    def __enter__(self) -> OpenSession:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is None:
            self.close()
        else:
            self._runtime.close()

    def __repr__(self) -> str:
        runtime = self._runtime
        return (
            "<OpenSession, closed>"
            if runtime.closed
            else f"<OpenSession of {len(runtime.state.rendered_node_defs)} nodes>"
        )


def open_session(*, state: GraphState | None = None, **options: Unpack[SessionOptions]) -> OpenSession:
    """A session that stays open, for a `with` block.

    Args:
        state: A graph to start from, such as `run_build` gives. Its pending initializers run before the first run.
        options: `engine` is "auto", "reference" or "tensorflow". `compile` is "auto", "now" or "never". `seed` makes
            the random ops repeat. `tracer` is called after each node. `target` and `timeout` are for TensorFlow.

    >>> import tensorflow_hs as hs
    >>> with hs.open_session() as s:
    ...     x = s.perform(hs.placeholder([None]))
    ...     s.run(x * 2, {x: [1, 2]})
    array([2., 4.], dtype=float32)
    """
    runtime = Runtime(**options)
    runtime.state = starting(state).in_context_of(EMPTY)
    return OpenSession(runtime)


def run_session(
    action: Session[A] | Build[A], *, state: GraphState | None = None, **options: Unpack[SessionOptions]
) -> A:
    """Performs an action in a session of its own, and gives its result or raises its error.

    `state` and the options are those of `open_session`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.add(1, 2)))
    np.int32(3)
    """
    with open_session(state=state, **options) as session:
        return session.perform(action)


def function(f: Callable[..., Any], shapes: Shapes = None, **options: Unpack[SessionOptions]) -> Callable[..., Any]:
    """Turns a pure function of tensors into a Python function of arrays, with a session of its own.

    It builds its graph once for each set of dtypes and shapes, and keeps the latest 128. An argument that is no number,
    array or nest of those, such as a str, reaches `f` as it is, and gets a graph for each value.
    Given tensors, it is `f`.

    Args:
        f: A pure function of nests of tensors.
        shapes: For each argument by position, a shape with None for the sizes that vary, so that one graph serves them
            all; or None for the argument's own shapes.
        options: Those of `open_session`.

    Example:
        >>> import tensorflow_hs as hs
        >>> slope = hs.function(hs.grad(hs.square))
        >>> slope(3.0), slope(5.0)
        (np.float32(6.0), np.float32(10.0))
    """
    return of_arrays(f, shapes, Runtime(**options), "function")


def try_session(
    action: Session[A] | Build[A], *, state: GraphState | None = None, **options: Unpack[SessionOptions]
) -> IOResult[A, Exception]:
    """As `run_session`, with its `state` and options, but giving `IOSuccess(result)` or `IOFailure(error)`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.try_session(hs.run(hs.add(1, 2)))
        <IOResult: <Success: 3>>
    """
    try:
        return IOSuccess(run_session(action, state=state, **options))
    except Exception as error:
        return IOFailure(error)
