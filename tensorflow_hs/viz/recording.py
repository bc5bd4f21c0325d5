"""Interpreters that keep what they do. The plain ones know nothing of these, so tracing is free when it is off."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from returns.primitives.container import BaseContainer
from rpds import HashTrieMap

from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, Edit
from tensorflow_hs.building.transformer import _Ended, _Transformer
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.records import NodeDef, node_name, spell
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import Action
from tensorflow_hs.monad.instructions import Transition
from tensorflow_hs.monad.interpreter import Frame, Interpreter
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.running.resources import Cell
from tensorflow_hs.session.prepared import PreparedRun
from tensorflow_hs.session.runtime import Feeds, Runtime, SessionInterpreter, SessionOptions
from tensorflow_hs.viz.bodies import is_test
from tensorflow_hs.viz.steps import Kind, TraceStep
from tensorflow_hs.viz.text import attribute, clip, count, shortened, some

ITERATIONS = 3  # of each loop, which have steps of their own
MAX_RUN_STEPS = 10_000
MAX_RUN_BYTES = 256 * 2**20

_GRAPH_FIELDS = ("rendered_node_defs", "node_buffer", "initialization_nodes", "summaries", "next_unique")


class Recorder(Interpreter[GraphState]):
    """Keeps a step for each change of the state. The state is immutable, so keeping one copies nothing."""

    def __init__(self, state: GraphState) -> None:
        self.state = self.start = self._recorded = state
        self.history: list[TraceStep] = []
        self.held: list[TraceStep] = []
        """The history, less the steps that were rolled back."""
        self.left_out = 0
        self.origin: Origin | None = None
        self.variables: HashTrieMap[str, Array] = HashTrieMap()
        self._waiting: list[list[tuple[NodeDef, str]]] = []  # the attributes that wait for a knot, by their step

    def record(self, kind: Kind, note: str, **what: Any) -> None:
        before, after = self._recorded, self.state
        what = {"added": _only_in(after, before), "removed": _only_in(before, after), "origin": self.origin, **what}
        step = TraceStep(kind, shortened(note, 240), inner_state=after, variables=self.variables, **what)
        self._recorded = after
        self.history.append(step)
        self.held.append(step)

    def record_changes(self) -> None:
        if changes := list(_changes(self._recorded, self.state)):
            self.record("state", "; ".join(changes))
        self._recorded = self.state

    def transition(self, transition: Transition, origin: Origin | None) -> Any:
        self.origin = origin
        if not isinstance(transition.run, Edit):
            value = super().transition(transition, origin)
            self.record_changes()
            return value
        draft = Draft(self.state, origin)
        value = transition.run.change(draft)
        self.state = draft.finish()
        shared = tuple({node.name: node for node in draft.shared}.values())
        added = draft.added.values()
        if added or shared:
            notes = [f"{verb} {_names(nodes)}" for verb, nodes in [("add", added), ("share", shared)] if nodes]
            if waiting := [(node, key) for node in added for key in _untied(node)]:
                self._waiting.append(waiting)
                notes.append(f"its {waiting[0][1]} waits for a knot")
            self.record("build", "; ".join(notes), shared=shared)
        return value

    def tie(self, knot: Lazy[Any], value: object, origin: Origin | None) -> None:
        super().tie(knot, value, origin)
        tied: list[tuple[NodeDef, str]] = []
        while self._waiting and not any(key in _untied(node) for node, key in self._waiting[-1]):
            tied += self._waiting.pop()
        facts = some((f"{key} of {node.name} is {attribute(node.attr[key])}" for node, key in tied), len(tied))
        note, subjects = f"tie the knot{': ' if tied else ''}{facts}", tuple(node for node, _ in tied)
        self.record("knot", note, knot=knot, origin=origin, subjects=subjects)

    def restore(self, mark: Any, undo: Callable[[GraphState], GraphState]) -> None:
        super().restore(mark, undo)
        self.record_changes()

    def _resume(
        self, stack: list[Frame], frame: Frame, resume: Callable[[Any], Any], reply: Any
    ) -> tuple[Action[Any] | None, Any]:
        """The one place that sees a do-block's line, and the error that it is about to be thrown."""
        self.origin = frame.origin
        if isinstance(reply, Exception):
            self._record_rollback(reply)
        action, value = super()._resume(stack, frame, resume, reply)
        if action is not None and action.origin is not None:
            self.origin = action.origin
        return action, value

    def _record_rollback(self, error: Exception) -> None:
        """An error rolls back once for each block that it leaves. That makes one step."""
        note = f"roll back after {type(error).__name__}: {error.message if isinstance(error, Error) else error}"
        if self.history and self.history[-1].note == shortened(note, 240):
            self.history.pop()
            self.held.pop()
            self._recorded = self.history[-1].inner_state if self.history else self.start
        while self.held and not _same_graph(self.held[-1].inner_state, self.state):
            if self.held[-1].kind in ("run", "node"):
                break  # what has run cannot be taken back
            self.held.pop()
        self.record("rollback", note, origin=(isinstance(error, Error) and error.origin) or self.origin)


class TransformerRecorder(Recorder, _Transformer):
    """Runs a `BuildT` over whichever containers it lifts."""

    def __init__(self, state: GraphState) -> None:
        _Transformer.__init__(self, state, BaseContainer)
        Recorder.__init__(self, state)

    def run(self, action: Action[Any] | None) -> Any:
        try:
            return super().run(action)
        except _Ended as ended:
            self.record("state", f"end early, with {ended.args[0]!r}")
            return ended.args[0]


class SessionRecorder(Recorder, SessionInterpreter):
    """Also keeps a step for each node that runs, with its values, but for late iterations and within the limits."""

    def __init__(self, state: GraphState, options: SessionOptions) -> None:
        self._users_tracer = options.get("tracer")
        traced: SessionOptions = {**options, "tracer": self._node_ran}
        SessionInterpreter.__init__(self, Runtime(**traced))
        Recorder.__init__(self, state)
        self.runtime.state = state
        self._thread = threading.get_ident()
        self._steps_left, self._bytes_left = MAX_RUN_STEPS, MAX_RUN_BYTES
        self._runs = self._run = 0  # how many have started, and the number of this one
        self._folded: dict[str, int] = {}  # the iterations so far that have no steps, by the name of their loop

    def run(self, action: Action[Any] | None) -> Any:
        try:
            result = self.take(functools.partial(super().run, action))
        finally:
            self.runtime.close()
        if self.runtime.failures:
            raise self.runtime.failures[0]
        return result

    def run_fetches(self, fetches: Any, feeds: Feeds | None, origin: Origin | None) -> Any:
        self.origin = origin
        return super().run_fetches(fetches, feeds, origin)

    def extend(self) -> None:
        if (pending := self.state.initialization_nodes) and self._starts_run(0):
            subjects = tuple(filter(None, map(self.state.rendered_node_defs.get, pending)))
            self.record("run", f"run {count(len(pending), 'initializer')}", subjects=subjects)
        try:
            super().extend()
        finally:
            self.record_changes()

    def run_aside(self, action: Build[tuple[list[Any], Feeds]], origin: Origin | None) -> list[Any]:
        if self._starts_run(self._runs + 1):
            self.record("run", f"start run {self._run}", run=self._run, origin=origin or self.origin)
        return super().run_aside(action, origin)

    def unlocked(self, function: Callable[[Any], Any], argument: Any) -> Any:
        if not (isinstance(function, PreparedRun) and self._starts_run(self._runs + 1)):
            return super().unlocked(function, argument)
        plan = function.plan
        fed = {name: self._kept(x) for name, x in zip(plan.feeds, argument)}
        nodes = {node.name: node for node in (*(node for node, _ in function.fed), *plan.nodes)}
        subjects = tuple(nodes[name] for name in map(node_name, (*plan.fetches, *plan.targets)) if name in nodes)
        note = f"start run {self._run}{', feeding ' if fed else ''}{some(fed, len(fed))}"
        self.record("run", note, run=self._run, values=fed, subjects=subjects, planned=tuple(plan.nodes))
        results = super().unlocked(function, argument)
        if not self.left_out:
            arrays = [self._kept(np.asarray(x, getattr(x, "dtype", object))) for x in results if x is not None]
            fetched = dict.fromkeys(plan.targets) | dict(zip(plan.fetches, arrays))
            self.history[-1] = self.held[-1] = replace(self.history[-1], fetched=fetched)
        return results

    def _starts_run(self, number: int) -> bool:
        """Notes that a run starts, and gives whether to keep a step for that."""
        self._runs, self._run, self._folded = max(self._runs, number), number, {}
        return self._has_room()

    def _node_ran(self, run: NodeRun) -> None:
        if threading.get_ident() == self._thread and not self._folds(run) and self._has_room():
            self._record_node(run)
        if self._users_tracer is not None:
            self._users_tracer(run)

    def _folds(self, run: NodeRun) -> bool:
        """Whether the node ran in a late iteration of some loop, which is then only counted."""
        for loop, number in run.within:
            if (begun := number + 1 - is_test(run.node, loop)) > ITERATIONS:
                self._folded[loop.name] = begun - ITERATIONS
                return True
        return False

    def _record_node(self, run: NodeRun) -> None:
        node = run.node
        for cell in (*run.inputs, *run.outputs):
            array = cell.array if isinstance(cell, Cell) else None
            if array is not None and self.variables.get(cell.node.name) is not array:
                self.variables = self.variables.insert(cell.node.name, array)  # a write never changes the old array
                self._bytes_left -= array.nbytes
        around = run.within[-1][0].definition if run.within else None
        varying = around.graphs[0].parameters[: around.varying] if isinstance(around, ControlFlow) else ()
        inputs = dict(zip(node.operands, run.inputs))
        self.record(
            "node",
            f"run {node.name}",
            origin=node.origin or self.origin,
            ran=node,
            run=self._run,
            within=run.within,
            values=self._arrays((spell(node.name, at), y) for at, y in enumerate(run.outputs)),
            parameters=self._arrays((x.name, inputs.get(x.name)) for x in varying),
            folded=self._folded.pop(node.name, 0),
        )

    def _arrays(self, values: Iterable[tuple[str, object]]) -> dict[str, Array]:
        """Leaves out handles, and the None of an output that the plan has dropped."""
        return {name: self._kept(x) for name, x in values if isinstance(x, np.ndarray)}

    def _has_room(self) -> bool:
        self._steps_left -= 1
        if self._steps_left >= 0 and self._bytes_left >= 0:
            return True
        self.left_out += 1
        return False

    def _kept(self, array: Array) -> Array:
        self._bytes_left -= array.nbytes
        return array.copy()  # it may be a view of a feed, which its owner may change


def _names(nodes: Any) -> str:
    return some((clip(node.name, 60) for node in nodes), len(nodes))


def _untied(node: NodeDef) -> list[str]:
    given: Any = node.attr
    return [key for key, value in given.given.items() if isinstance(value, Lazy) and not value.ready]


def _only_in(state: GraphState, other: GraphState) -> tuple[NodeDef, ...]:
    """The nodes at the end of one graph that another lacks."""
    nodes, others = state.rendered_node_defs.in_order, other.rendered_node_defs.by_name
    return tuple(takewhile(lambda node: others.get(node.name) is not node, reversed(nodes)))[::-1]


def _same_graph(first: GraphState, second: GraphState) -> bool:
    return all(getattr(first, name) is getattr(second, name) for name in _GRAPH_FIELDS)


def _changes(before: GraphState, after: GraphState) -> Iterator[str]:
    """What a step that renders nothing did to the state, in words."""
    old, new = before.current_scope, after.current_scope
    if len(old) != len(new):
        yield (
            f"enter the scope {next(reversed(new))}"
            if len(new) > len(old)
            else f"leave the scope {next(reversed(old))}"
        )
    elif old is not new and old != new:
        yield "change the scope"
    if before.default_device != after.default_device:
        yield f"place nodes on {after.default_device or 'no device'}"
    if (controls := after.default_control_inputs) != before.default_control_inputs:
        yield f"make nodes wait for {some(sorted(controls), len(controls)) or 'nothing'}"
    for name, noun in [
        ("node_buffer", "buffered node"),
        ("initialization_nodes", "initializer"),
        ("summaries", "summary"),
    ]:
        had, has = getattr(before, name), getattr(after, name)
        if len(has) == len(had) + 1:
            last = next(reversed(has))
            yield f"list the {noun} {getattr(last, 'name', last)}"
        elif had and not has and name != "summaries":
            yield f"flush {count(len(had), noun)}"
        elif had is not has and had != has:
            yield f"change {name}"
    for name in ["rendered_nodes", "rendered_node_defs", "next_unique"]:
        if getattr(before, name) is not getattr(after, name):
            yield f"change {name}"
