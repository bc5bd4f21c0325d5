"""What the actions of one session share: the committed graph, the engine, and the lock that lets threads take turns.

Haskell: `SessionState`, and `extend` and `runFetchWithFeeds` over it.
"""

from __future__ import annotations

import importlib
import itertools
import operator
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypedDict, TypeVar, cast

from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.building.nests import leaves, rebuild
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.engines.interface import Engine
from tensorflow_hs.engines.reference import ReferenceEngine
from tensorflow_hs.engines.tiering import AutoEngine
from tensorflow_hs.errors import BuildError, KeywordError, RunError
from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.graph.state import EMPTY, GraphState
from tensorflow_hs.monad.action import describe, is_function
from tensorflow_hs.monad.interpreter import Interpreter
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.plan import Tracer, plan_for
from tensorflow_hs.running.resources import Resources
from tensorflow_hs.session.keys import warn_of_late_slots
from tensorflow_hs.session.prepared import PreparedRun, RunCache

T = TypeVar("T")
Feeds = Mapping[Any, Any]


class SessionOptions(TypedDict, total=False):
    """The keywords of `run_session`, `try_session` and `open_session`."""

    engine: str
    """One of "auto", "reference" and "tensorflow"."""
    seed: int | None
    """Makes the random ops give the same numbers each time."""
    tracer: Tracer | None
    """Is called after each node has run."""
    target: str | None
    """The address of a TensorFlow server, for engine="tensorflow"."""
    timeout: float | None
    """The seconds that a run may take on that engine: by default 60 with a `target`, and no limit without."""
    compile: Literal["auto", "now", "never"]
    """When the default engine compiles a plan: once it is hot, before its first run, or not at all."""


class Runtime:
    """An open session. `lock` guards `state` and `cache`; no one holds it while an engine runs the fetches."""

    def __init__(
        self,
        engine: str = "auto",
        seed: int | None = None,
        tracer: Tracer | None = None,
        target: str | None = None,
        timeout: float | None = None,
        compile: str = "auto",
        **unknown: object,
    ) -> None:
        if unknown:
            known = ", ".join(SessionOptions.__annotations__)
            raise KeywordError(f"A session has no option {next(iter(unknown))!r}. Its options are {known}.")
        if compile not in ("auto", "now", "never"):
            raise RunError(f'`compile` is "auto", "now" or "never", but got {compile!r}.')
        if seed is not None and not hasattr(seed, "__index__"):
            raise RunError(f"A seed is an integer, but got {describe(seed)}.")
        if tracer is not None and (isinstance(tracer, type) or not is_function(tracer)):
            raise RunError(f"A tracer is a function of a NodeRun, or a `Profile()`, but got {describe(tracer)}.")
        self.resources = Resources(None if seed is None else operator.index(seed))
        self.engine = _engine(engine, self.resources, tracer, target, timeout, compile)
        self.cache = RunCache(self.engine)
        self.state = EMPTY
        self.lock = threading.RLock()  # which only its holder can release
        self.inside: set[int] = set()
        """The threads that are in one of this session's actions."""
        self.calls = itertools.count()
        """Numbers the scopes of `s.function`."""
        self.closed = self.forked = False
        self.producers: list[threading.Thread] = []
        self.failures: list[Exception] = []
        """What went wrong in producers, and no one has been told of."""
        self.dropped_slots: set[str] = set()
        """The keys of the slots that the last restore had no variables for."""
        _OPEN.add(self)

    def after_fork(self) -> None:
        """A child has none of its parent's other threads. What they had begun stays half done, and their locks held."""
        locks = self.lock, self.resources.lock
        taken = [lock for lock in locks if lock.acquire(blocking=False)]
        for lock in taken:
            lock.release()
        if len(taken) < len(locks) or self.producers or not isinstance(self.engine, ReferenceEngine):
            self.forked, self.lock, self.producers = True, threading.RLock(), []

    def check_usable(self) -> None:
        if self.forked:
            raise RunError(
                "This process was forked while other threads were using the session, so it cannot go on with it. "
                "Open a session after the fork, or start the process with multiprocessing's 'spawn'."
            )
        if self.failures:
            raise self.failures.pop(0)
        if self.closed:
            raise RunError("The session is closed. Use it inside its `with` block, or open another.")

    def close(self) -> None:
        self.closed = True
        if not self.forked:
            self.engine.close()
        for producer in self.producers:
            producer.join()
        with self.lock:
            self.cache.clear()
            self.state = EMPTY


_OPEN: weakref.WeakSet[Runtime] = weakref.WeakSet()


def _after_fork() -> None:
    for runtime in _OPEN:
        runtime.after_fork()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_after_fork)


def _engine(
    name: str, resources: Resources, tracer: Tracer | None, target: str | None, timeout: float | None, compile: str
) -> Engine:
    if compile == "now" and name in ("reference", "tensorflow"):
        raise RunError(f'compile="now" is for engine="auto", not {name!r}.')
    if name == "tensorflow":
        if tracer is not None:
            raise RunError('TensorFlow runs nodes out of our sight, so a `tracer` needs engine="auto" or "reference".')
        module = importlib.import_module("tensorflow_hs.engines.tensorflow.engine")  # it needs an extra
        return cast(Engine, module.TensorFlowEngine(resources, target, timeout))
    if name not in ("auto", "reference"):
        raise RunError(f'There is no engine {name!r}: choose "auto", "reference" or "tensorflow".')
    if target or timeout is not None:
        raise RunError(f'`target` and `timeout` are for engine="tensorflow", not {name!r}.')
    return AutoEngine(resources, tracer, compile) if name == "auto" else ReferenceEngine(resources, tracer)


class SessionInterpreter(Interpreter[GraphState]):
    """One thread's turn at a session. What it builds is its own until a run commits it.

    Its scope, device and control inputs are always its own: the committed state has none.
    """

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.commits = 0

    def take(self, work: Callable[[], T]) -> T:
        """Does some work with the session's lock held, and commits it unless it fails.

        This is no `with` block, since Ctrl-C can strike inside `__enter__` or `__exit__` and leave the lock held.
        """
        runtime, thread = self.runtime, threading.get_ident()
        if thread in runtime.inside:
            raise RunError(
                "The session is called from inside one of its own actions. "
                "Write `yield from action` there for `s.perform(action)`, and `yield from run(x)` for `s.run(x)`."
            )
        try:
            runtime.lock.acquire()
            runtime.inside.add(thread)
            self.state = runtime.state
            runtime.check_usable()
            result = work()
            if self.state is not runtime.state:
                self.commit()
            return result
        finally:
            try:
                runtime.inside.discard(thread)
            finally:
                try:  # noqa: SIM105
                    runtime.lock.release()
                except RuntimeError:  # it was interrupted while it waited for the lock
                    pass

    def commit(self) -> None:
        state = self.state
        plain = not (state.current_scope or state.default_device or state.default_control_inputs)
        self.runtime.state = state if plain else state.in_context_of(EMPTY)
        self.commits += 1

    def mark(self) -> tuple[GraphState, int]:
        return self.state, self.commits

    def rollback(self, mark: tuple[GraphState, int]) -> None:
        """Goes back to the mark, or to the last run if that came later: what has run cannot be taken back."""
        state, commits = mark
        self.state = state if commits == self.commits else self.runtime.state.in_context_of(state)

    def restore(self, mark: tuple[GraphState, int], undo: Callable[[GraphState], GraphState]) -> None:
        self.state = undo(self.state)
        if mark[1] != self.commits:
            self.runtime.state = undo(self.runtime.state).in_context_of(EMPTY)

    def extend(self) -> None:
        """Commits the graph, and runs the pending initializers. One that fails is dropped; the rest stay pending."""
        self.runtime.check_usable()
        state = self.state
        if not (state.node_buffer or state.initialization_nodes):
            return self.commit()
        if self.runtime.dropped_slots:
            warn_of_late_slots(state, self.runtime.dropped_slots)
        pending, graph, started = list(state.initialization_nodes), state.rendered_node_defs, 0
        for node in state.node_buffer:
            if (shown := graph.by_name.get(node.name) or node) is not node and shown != node:
                raise BuildError(
                    f"`node_buffer` and `rendered_node_defs` differ on the node {node.name!r}. Change it in both."
                )
        try:
            for started, name in enumerate(pending, 1):  # noqa: B007
                if name not in graph:
                    raise RunError(f"The initializer {name!r} is not a node of this graph.")
                self.runtime.engine.prepare(plan_for(graph, {}, [], [name]), graph)([])
        except KeyboardInterrupt:
            started -= 1  # it did not fail, so it is still to run
            raise
        finally:
            self.state = replace(state, node_buffer=Chain(), initialization_nodes=Chain(pending[max(started, 0) :]))
            self.commit()

    def prepare(self, fetches: list[Any], feeds: Feeds, origin: Origin | None) -> PreparedRun:
        if type(feeds) is not dict and not isinstance(feeds, Mapping):
            raise RunError(f"Feeds are a dict from tensors to data, but got {describe(feeds)}.")
        return self.runtime.cache.get(self.state, fetches, tuple(feeds), origin)

    def run_fetches(self, fetches: Any, feeds: Feeds | None, origin: Origin | None) -> Any:
        alone = isinstance(fetches, ControlNode | Tensor)  # a hot step may take only microseconds
        feeds = {} if feeds is None else feeds
        prepared = self.prepare([fetches] if alone else leaves(fetches), feeds, origin)
        results = self.run_prepared(prepared, prepared.arrays(feeds.values()))
        return results[0] if alone else rebuild(fetches, iter(results))

    def run_prepared(self, prepared: PreparedRun, arrays: list[Array]) -> list[Any]:
        self.extend()
        results: list[Any] = self.unlocked(prepared, arrays)
        return results

    def run_aside(self, action: Build[tuple[list[Any], Feeds]], origin: Origin | None) -> list[Any]:
        """Runs the fetches and feeds that an action gives, outside any scope, and keeps none of its nodes."""
        (fetches, feeds), state = run_build(action, self.state.in_context_of(EMPTY))
        prepared = PreparedRun(self.runtime.engine, state, fetches, tuple(feeds), origin)
        return prepared(prepared.arrays(feeds.values()))

    def unlocked(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Lets other threads have their turns meanwhile. All must be committed, since they may add to the graph."""
        runtime = self.runtime
        committed = runtime.state
        try:
            runtime.lock.release()
            return function(argument)
        except RunError:
            if runtime.failures:  # that is why this run's queue is empty
                failure = runtime.failures.pop(0)
                raise failure from failure.__cause__
            runtime.check_usable()  # or another thread has closed the session, and its variables are gone
            raise
        finally:
            runtime.lock.acquire()
            if runtime.state is not committed and not runtime.closed:
                self.state = runtime.state.in_context_of(self.state)
