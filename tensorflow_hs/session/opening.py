"""The ways to perform a `Session` action: all at once, or bit by bit in a session that stays open."""

from __future__ import annotations

from types import TracebackType
from typing import Any, TypeVar, Unpack, final

from returns.io import IOFailure, IOResult, IOSuccess

from tensorflow_hs.building.monad import Build
from tensorflow_hs.building.nests import leaves
from tensorflow_hs.monad.action import checked
from tensorflow_hs.monad.interpreter import inside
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

    def explain(self, fetches: object, feeds: Feeds | None = None) -> str:
        """The plan for a run, and the code that the engine makes of it, as text. Nothing runs."""
        session = SessionInterpreter(self._runtime)
        prepared = session.take(lambda: session.prepare(leaves(fetches), feeds or {}, None))
        return prepared.executable.explain(prepared.arrays(feeds or {}))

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


def open_session(**options: Unpack[SessionOptions]) -> OpenSession:
    """A session for a `with` block. The options are `engine`, `seed`, `tracer`, `target` and `timeout`.

    >>> import tensorflow_hs as hs
    >>> with hs.open_session() as s:
    ...     x = s.perform(hs.placeholder([None]))
    ...     s.run(x * 2, {x: [1, 2]})
    array([2., 4.], dtype=float32)
    """
    return OpenSession(Runtime(**options))


def run_session(action: Session[A] | Build[A], **options: Unpack[SessionOptions]) -> A:
    """Performs an action in a session of its own, and gives its result or raises its error."""
    with open_session(**options) as session:
        return session.perform(action)


def try_session(action: Session[A] | Build[A], **options: Unpack[SessionOptions]) -> IOResult[A, Exception]:
    """As `run_session`, with the error as a value."""
    try:
        return IOSuccess(run_session(action, **options))
    except Exception as error:
        return IOFailure(error)
