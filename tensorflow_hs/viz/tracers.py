"""Two tracers for a session, which calls one after each node has run: a profile, and a check for NaN."""

from __future__ import annotations

import json
import os
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, final

import numpy as np

from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.plan import NodeRun
from tensorflow_hs.running.resources import Cell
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
    """A tracer that adds up the time of each node. Printed, it is two tables: by op, and by source line.

    >>> import tensorflow_hs as hs
    >>> profile = hs.Profile()
    >>> hs.run_session(hs.Session.replicate_(3, hs.run(hs.constant(2.0) * 4)), tracer=profile)
    >>> profile.by_op()["Mul"].calls
    3
    """

    def __init__(self) -> None:
        self._costs: dict[_Site, Cost] = {}
        self._events: list[tuple[str, _Site, float, float, int]] = []
        self._lock = threading.Lock()

    def __call__(self, run: NodeRun) -> None:
        node, at = run.node, run.node.origin
        site = _Site(node.op, at.code, at.offset, bool(at.gradient_of)) if at else _Site(node.op, None, 0, False)
        with self._lock:
            seconds, calls = self._costs.get(site, Cost())
            self._costs[site] = Cost(seconds + run.seconds, calls + 1)
            if len(self._events) < MAX_EVENTS:
                self._events.append((node.name, site, run.started, run.seconds, threading.get_native_id()))

    def by_op(self) -> dict[str, Cost]:
        """The `seconds` and `calls` of each op type, dearest first."""
        return self._by(lambda site: site.op)

    def by_line(self) -> dict[str, Cost]:
        """The same for each line of the user's, as "model.py:12: y = x @ w". A line's gradient is counted apart."""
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
        """Writes the first 200,000 node runs in Chrome's trace format, for Perfetto or chrome://tracing."""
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
    """A tracer that stops a run at its first NaN or infinity, naming the op, its inputs and the user's line.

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
                f"\n  input {name!r}: {_summary(array)}" for name, array in inputs if isinstance(array, np.ndarray)
            ]
            raise RunError(f"{node.op} {node.name!r} {verb} {fault}.{''.join(lines[:MOST_ROWS])}", node.origin)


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


def _summary(array: Array) -> str:
    return f"{type_of(array)} = {brief(array)}"
