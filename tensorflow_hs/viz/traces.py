"""A trace is an action's run, kept: every step with its line, its nodes and the state after it."""

from __future__ import annotations

import html
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar, Unpack, final, overload

from tensorflow_hs.building.monad import Build, starting
from tensorflow_hs.building.transformer import BuildT
from tensorflow_hs.errors import BuildError, FormatError
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import checked
from tensorflow_hs.session.monad import Session
from tensorflow_hs.session.runtime import SessionOptions
from tensorflow_hs.viz.bodies import iterations
from tensorflow_hs.viz.page import page
from tensorflow_hs.viz.recording import Recorder, SessionRecorder, TransformerRecorder
from tensorflow_hs.viz.steps import TraceStep
from tensorflow_hs.viz.text import brief, clip, count, signature, some, table

A = TypeVar("A")

MOST_ROWS = 12  # of nodes, for one step of a printed trace


@final
class Trace(Sequence[TraceStep], Generic[A]):
    """What `trace` gives: the sequence of steps that led to an action's result. Each is a `TraceStep`.

    Printed, it is a table. Saved, or shown in a notebook, it is a web page on which to step through the program.

    Attributes:
        result: What the action gave.
        state: The state that it ended in.
        history: Every step, with those of failed actions, which were rolled back and so are not in the sequence.
        left_out: How many steps of a session's runs came after the limit of 10,000 steps or 256 MiB of values.

    Example:
        >>> import tensorflow_hs as hs
        >>> steps = hs.trace(hs.run(hs.constant(2.0) * 3))
        >>> steps.result, [step.kind for step in steps]
        (np.float32(6.0), ['run', 'node', 'node', 'node'])
    """

    def __init__(self, action: Any, recorder: Recorder) -> None:
        self.result: A = recorder.run(action)
        self.state = recorder.state
        self.history = tuple(recorder.history)
        self.left_out = recorder.left_out
        self._steps = tuple(recorder.held)
        self._start = recorder.start
        self._title = repr(action)[1:-1]

    @overload
    def __getitem__(self, index: int) -> TraceStep: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[TraceStep]: ...
    def __getitem__(self, index: int | slice) -> TraceStep | Sequence[TraceStep]:
        return self._steps[index]

    def __len__(self) -> int:
        return len(self._steps)

    def to_html(self) -> str:
        """The text of one web page, which shows your source beside the growing graph. Needs the `viz` extra."""
        return page(self._title, self._start, self.history, self.left_out, self.result)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page of `to_html` to a file, which opens in a browser with no network.

        Raises:
            FormatError: If the name does not end in .html.
        """
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise FormatError(f"A trace is saved as .html, not as {Path(path).name!r}. For text, use `str(trace)`.")
        Path(path).write_text(self.to_html(), encoding="utf-8")

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 640px; border: 1px solid #d8dde6"'
        return f'<iframe title="trace" {frame} srcdoc="{html.escape(self.to_html())}"></iframe>'

    def __str__(self) -> str:
        numbers = {step: str(number) for number, step in enumerate(self._steps)}
        rows = [("step", "line", "scope", "what happened")]
        loops: list[str] = []
        for step in self.history:
            before, loops = loops, iterations(step.ran, step.within) if step.ran else []
            rows += [("", "", "", line) for line in _headings(step, before, loops)]
            first, *rest = _lines(step, len(loops))
            rows.append(
                (numbers.get(step, "undone"), step.origin.place if step.origin else "", clip(step.scope, 40), first)
            )
            rows += [("", "", "", line) for line in rest]
        more = f"\n{count(self.left_out, 'later step')} of the runs were left out." if self.left_out else ""
        return table(rows, "><<<") + more

    def __repr__(self) -> str:
        return f"<Trace of {count(len(self), 'step')}, {count(len(self.state.rendered_node_defs), 'node')}>"


def _headings(step: TraceStep, before: list[str], loops: list[str]) -> Iterator[str]:
    """What comes between the steps of a loop: each iteration that begins, and those that have no steps."""
    for depth, loop in enumerate(loops, 1):
        if loops[:depth] != before[:depth]:
            yield f"{'  ' * depth}{loop}:"
    if step.ran and step.folded:
        yield f"{'  ' * len(loops)}  … {count(step.folded, 'more iteration')} of {step.ran.name}"


def _lines(step: TraceStep, depth: int) -> Iterator[str]:
    if step.ran is not None:
        values = some((brief(x, 80 // min(len(step.values), 3)) for x in step.values.values()), len(step.values))
        yield f"{'  ' * depth}  {step.ran.name}{f' -> {values}' if values else ''}"
    elif step.kind != "build":
        yield step.note
    for verb, nodes in [("add   ", step.added), ("share ", step.shared), ("remove", step.removed)]:
        yield from (f"{verb} {signature(node)}" for node in nodes[:MOST_ROWS])
        if len(nodes) > MOST_ROWS:
            yield f"{verb} {len(nodes) - MOST_ROWS:,} more"


def trace(
    action: Build[A] | BuildT[A] | Session[A], state: GraphState | None = None, **options: Unpack[SessionOptions]
) -> Trace[A]:
    """Runs an action and records each step that it takes, so that you can read or step through what it did.

    A step is a change to the graph or to the state round it and, in a session, each node that runs, with its values.
    Of a loop, the first three iterations have steps, and the rest are counted.

    Args:
        action: A `Build`, a `BuildT` or a `Session`. A `Session` is really performed, with all its effects.
        state: The state to start from. By default it is the empty one.
        options: For a `Session`, those of `run_session`, such as `seed`.

    Returns:
        A `Trace`. Print it for a table, or `save` it as a web page.

    Raises:
        Error: Whatever the action raises. To see the steps that led to an error, trace `action.attempt()`.

    Example:
        >>> import tensorflow_hs as hs
        >>> steps = hs.trace(hs.render(3.0).then(hs.render(3.0)))
        >>> [step.note for step in steps]
        ['add Const_0', 'share Const_0']
    """
    start = starting(state)
    if isinstance(checked(action, "trace"), Session):
        return Trace(action, SessionRecorder(start, options))
    if options:
        raise BuildError(f"`{next(iter(options))}` is an option of a Session, but this action only builds.")
    return Trace(action, TransformerRecorder(start) if isinstance(action, BuildT) else Recorder(start))
