"""Two tracers for a session, which calls one after each node has run: a profile, and a check for NaN."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple, final

import numpy as np

from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.dtypes import INEXACT
from tensorflow_hs.graph.function import ControlFlow
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.running.resources import Cell
from tensorflow_hs.viz.bodies import Entry, flattened, iterations, meaning
from tensorflow_hs.viz.text import brief, clip, count, table, type_of

MAX_EVENTS = 200_000
MOST_ROWS = 12


class Cost(NamedTuple):
    """What some nodes took, over all their runs."""

    seconds: float = 0.0
    calls: int = 0


class _Site(NamedTuple):
    """An op type at a place in the user's code. Unlike a node, it holds no constant, and no loop makes more."""

    op: str
    code: Any
    offset: int
    in_gradient: bool

    @property
    def line(self) -> str:
        if self.code is None:
            return "(no line)"
        return f"{'gradient of ' if self.in_gradient else ''}{Origin(self.code, self.offset)}"


@final
class Profile:
    """Measures where the time of a session's runs goes. Give one to a session or a `function` as its `tracer`.

    Printed, it is two tables: by op type, and by the line of yours that made the nodes. The nodes in a loop or a
    branch count as themselves, and the loop has only the time that is left, so nothing is counted twice.
    A session with a tracer runs node by node and compiles nothing, so it is slower than one without.

    Example:
        >>> import tensorflow_hs as hs
        >>> profile = hs.Profile()
        >>> hs.run_session(hs.Session.replicate_(3, hs.run(hs.constant(2.0) * 4)), tracer=profile)
        >>> profile.by_op()["Mul"].calls
        3
    """

    def __init__(self) -> None:
        self._costs: dict[_Site, Cost] = {}
        self._events: list[tuple[str, _Site, float, float, int]] = []
        self._inner: dict[tuple[int, int], float] = {}  # the seconds so far in an open loop, by thread and depth
        self._lock = threading.Lock()

    def __call__(self, run: NodeRun) -> None:
        node, at = run.node, run.node.origin
        site = _Site(node.op, at.code, at.offset, bool(at.gradient_of)) if at else _Site(node.op, None, 0, False)
        thread, depth, own = threading.get_native_id(), len(run.within), run.seconds
        with self._lock:
            if isinstance(node.definition, ControlFlow):
                own = max(own - self._inner.pop((thread, depth + 1), 0.0), 0.0)
            seconds, calls = self._costs.get(site, Cost())
            self._costs[site] = Cost(seconds + own, calls + 1)
            if len(self._events) < MAX_EVENTS:
                self._events.append((node.name, site, run.started, run.seconds, thread))
            if depth:  # up to now, so that a loop is not charged for our own time either
                self._inner[thread, depth] = self._inner.get((thread, depth), 0.0) + perf_counter() - run.started

    def by_op(self) -> dict[str, Cost]:
        """A dict from each op type to its total `seconds` and `calls`, with the most time first."""
        return self._by(lambda site: site.op)

    def by_line(self) -> dict[str, Cost]:
        """As `by_op`, for each line of yours, such as "model.py:12: y = x @ w". A line's gradient has its own entry."""
        return self._by(lambda site: site.line)

    def _by(self, key: Callable[[_Site], str]) -> dict[str, Cost]:
        totals: dict[str, Cost] = {}
        for site, cost in self._costs.copy().items():
            seconds, calls = totals.get(name := key(site), Cost())
            totals[name] = Cost(seconds + cost.seconds, calls + cost.calls)
        return dict(sorted(totals.items(), key=lambda item: item[1], reverse=True))

    def _total(self) -> Cost:
        return self._by(lambda _: "").get("", Cost())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a timeline of the first 200,000 node runs, as JSON that Perfetto and chrome://tracing open."""
        with self._lock:
            kept, lines, total = list(self._events), {site: site.line for site in self._costs}, self._total()
        zero = min((started for _, _, started, _, _ in kept), default=0.0)
        events = [
            {
                "name": name,
                "cat": site.op,
                "ph": "X",
                "ts": (started - zero) * 1e6,
                "dur": seconds * 1e6,
                "pid": os.getpid(),
                "tid": thread,
                "args": {"op": site.op, "line": lines[site]},
            }
            for name, site, started, seconds, thread in kept
        ]
        Path(path).write_text(json.dumps({"traceEvents": events, "otherData": {"left_out": total.calls - len(kept)}}))

    def __str__(self) -> str:
        whole = self._total().seconds or 1.0
        tables = []
        for title, costs in [("op", self.by_op()), ("line", self.by_line())]:
            rows = [
                (f"{cost.seconds * 1e3:,.3f}", f"{cost.seconds / whole:.1%}", f"{cost.calls:,}", clip(name, 120))
                for name, cost in costs.items()
            ]
            more = [("", "", "", f"and {len(rows) - MOST_ROWS} more")] if len(rows) > MOST_ROWS else []
            tables.append(table([("ms", "share", "calls", title), *rows[:MOST_ROWS], *more], ">>><"))
        return "\n\n".join(tables)

    def __repr__(self) -> str:
        total = self._total()
        return f"<Profile of {count(total.calls, 'node run')}, {total.seconds * 1e3:,.1f} ms>"


def check_numerics(run: NodeRun) -> None:
    """Finds where a NaN or an infinity comes from. Give it to a session or a `function` as its `tracer`.

    Args:
        run: The node that has just run, with its values. The session passes it.

    Raises:
        RunError: At the first node that gets, gives or stores such a number, even a constant that is meant to be
            infinite. It names the op, its inputs, your line and, in a loop, the iteration.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.constant(1e30) * 1e30), tracer=hs.check_numerics)
        Traceback (most recent call last):
        tensorflow_hs.errors.RunError: Mul 'Mul_2' gave infinity...
    """
    node = run.node
    inputs = list(zip(node.operands, run.inputs))
    for verb, x in _suspects(run):
        if (fault := _fault(x)) is not None:
            lines = [
                f"input {name!r}{_meaning(name, run)}: {type_of(array)} = {brief(array)}"
                for name, array in inputs
                if isinstance(array, np.ndarray)
            ][:MOST_ROWS]
            lines += [f"in {loop}" for loop in reversed(iterations(node, run.within))]
            raise RunError("\n  ".join([f"{node.op} {node.name!r} {verb} {fault}.", *lines]), node.origin)


def _meaning(name: str, run: NodeRun) -> str:
    """What an input stands for, if it is a parameter of the body that the node is in."""
    entries = takewhile(lambda node: isinstance(node.definition, Entry), flattened(x for x, _ in run.within[-1:]))
    return next((f" ({meaning(entry)})" for entry in entries if entry.name == name), "")


def _suspects(run: NodeRun) -> Iterator[tuple[str, object]]:
    """The inputs come first: no node has been blamed for them, so a bad one was fed, or read from a `Ref`."""
    yield from ((f"got, from {name!r},", x) for name, x in zip(run.node.operands, run.inputs))
    yield from (("gave", x) for x in run.outputs)
    if run.node.definition.effect is Effect.WRITE:
        yield from ((f"stored, in {x.node.name!r},", x.array) for x in run.inputs if isinstance(x, Cell))


def _fault(x: object) -> str | None:
    if not isinstance(x, np.ndarray) or x.dtype.kind not in INEXACT or np.isfinite(x).all():
        return None
    bad = ~np.isfinite(x)
    first = np.unravel_index(bad.argmax(), x.shape)
    what = "NaN" if np.isnan(x[first]) else "infinity"
    if not x.ndim:
        return what
    return f"{what} at {list(map(int, first))} ({np.count_nonzero(bad):,} of {count(x.size, 'element')} not finite)"
