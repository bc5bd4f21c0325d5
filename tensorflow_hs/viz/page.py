"""A trace as one page. The graph is laid out once, with every node that ever was; each frame says what shows.

Users' text reaches the page as JSON, which `page.js` only ever puts in text nodes, or through Graphviz's SVG.
"""

from __future__ import annotations

import html
import json
import linecache
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib.resources import files
from itertools import islice
from string import Template
from typing import Any

from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.origin import Origin
from tensorflow_hs.viz.dot import Dot, to_svg
from tensorflow_hs.viz.folding import Folding
from tensorflow_hs.viz.steps import TraceStep
from tensorflow_hs.viz.text import brief, clip, corners, count, signature, type_of

MAX_STEPS = 5_000
MOST_ROWS = 8  # of nodes or values, in the account of one step
FOLD = 120
LONGEST_FUNCTION = 60  # lines; of a longer one, the page has only those near a step's
NEAR = 4


def page(title: str, start: GraphState, history: Sequence[TraceStep], left_out: int) -> str:
    steps = history[:MAX_STEPS]
    left_out += len(history) - len(steps)
    film = _Film(start, steps)
    folding = film.folding
    data = {
        "frames": film.frames,
        "files": film.sources(),
        "arrows": [ends[:2] for ends in folding.arrows],
        "scopes": [sorted({folding.box_of[place] for place in scope.members}) for scope in folding.scopes],
    }
    has_values = any(step.values for step in steps)
    here = files("tensorflow_hs.viz")
    return Template((here / "page.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(clip(title, 120)),
        notice=f"This page ends early: it left out {count(left_out, 'later step')}." if left_out else "",
        graph=to_svg(str(Dot(folding, ranksep=0.36 if has_values else 0.22))) if folding.boxes else "",
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=(here / "page.css").read_text(encoding="utf-8"),
        script=(here / "page.js").read_text(encoding="utf-8"),
    )


class _Film:
    """A frame for the start and one for each step. A frame holds only what changed, so that the page stays small."""

    def __init__(self, start: GraphState, steps: Sequence[TraceStep]) -> None:
        first = list(start.rendered_node_defs.in_order)
        self.places: dict[int, int] = {}  # by a node's identity, since two futures may use one name
        self.folding = Folding(self._cast(first, steps), FOLD)
        self.present: Counter[int] = Counter()
        self.passing: list[NodeDef] = []  # made only for the fetches of this run
        self.lines: dict[str, set[int]] = {}
        self.frames: list[dict[str, Any]] = [
            {"kind": "start", "note": "the state before any step", "fields": _fields(start), "show": self._show(first)}
        ]
        for before, step in zip([None, *steps], steps):
            self.frames.append({key: value for key, value in self._frame(before, step).items() if value})

    def _cast(self, first: list[NodeDef], steps: Sequence[TraceStep]) -> list[NodeDef]:
        nodes: list[NodeDef] = []
        latest: dict[str, int] = {}
        for node in [*first, *(node for step in steps for node in (*step.added, *filter(None, [step.ran])))]:
            if id(node) not in self.places:
                if node.name not in latest or not nodes[latest[node.name]].is_same(node):
                    latest[node.name] = len(nodes)
                    nodes.append(node)
                self.places[id(node)] = latest[node.name]
        return nodes

    def _boxes(self, nodes: Iterable[NodeDef]) -> list[int]:
        return [self.folding.box_of[self.places[id(node)]] for node in nodes if id(node) in self.places]

    def _show(self, nodes: Iterable[NodeDef]) -> list[int]:
        boxes = self._boxes(nodes)
        new = sorted({box for box in boxes if not self.present[box]})
        self.present.update(boxes)
        return new

    def _hide(self, nodes: Iterable[NodeDef]) -> list[int]:
        boxes = self._boxes(nodes)
        self.present.subtract(boxes)
        return sorted({box for box in boxes if not self.present[box]})

    def _frame(self, before: TraceStep | None, step: TraceStep) -> dict[str, Any]:
        graph = step.inner_state.rendered_node_defs
        gone, come, ran = list(step.removed), list(step.added), [step.ran] if step.ran else []
        if step.kind != "node":
            gone, self.passing = gone + self.passing, []
        elif graph.get(ran[0].name) is not ran[0]:
            come, self.passing = ran, self.passing + ran
        old = before.variables if before else {}
        written = {} if old is step.variables else {k: x for k, x in step.variables.items() if old.get(k) is not x}
        holders = [(ran[0] if ran else graph.get(node_name(name)), x) for name, x in step.values.items()]
        holders += [(graph.get(name), x) for name, x in written.items()]
        return {
            "kind": step.kind,
            "note": step.note,
            "place": step.origin and self._place(step.origin),
            "fields": None if before and before.inner_state is step.inner_state else _fields(step.inner_state),
            "hide": self._hide(gone),
            "show": self._show(come),
            "added": sorted(set(self._boxes(step.added))),
            "shared": sorted(set(self._boxes(step.shared))),
            "ran": self._boxes(ran),
            "rows": [
                *_rows("add", step.added),
                *_rows("share", step.shared),
                *_rows("remove", step.removed),
                *_rows("run", ran),
            ],
            "values": [_value(name, x) for name, x in islice(step.values.items(), MOST_ROWS)],
            "written": [_value(name, x) for name, x in written.items()],
            "badges": [
                (box, clip(brief(x), 24), node.name in written)
                for node, x in holders
                if node is not None
                for box in self._boxes([node])
                if self.folding.boxes[box].is_node
            ],
        }

    def _place(self, origin: Origin) -> tuple[int, int]:
        """The numbers of a file and a line. The page gets the function round that line, and no more of the file."""
        line, code = origin.line, origin.code
        lines = self.lines.setdefault(origin.file, set())
        if line not in lines:
            span = range(max(line - NEAR, 1), line + NEAR + 1)
            if not isinstance(code, str) and not code.co_name.startswith("<"):
                last = max(end or 0 for _, end, _, _ in code.co_positions())
                if last - code.co_firstlineno < LONGEST_FUNCTION:
                    span = range(code.co_firstlineno, last + 1)
            lines.update(span)
        return list(self.lines).index(origin.file), line

    def sources(self) -> list[dict[str, Any]]:
        return [
            {
                "name": clip(os.path.basename(file), 80),
                "lines": [
                    (number, clip(text.rstrip().expandtabs(4), 200))
                    for number in sorted(numbers)
                    if (text := linecache.getline(file, number))
                ],
            }
            for file, numbers in self.lines.items()
        ]


def _rows(verb: str, nodes: Sequence[NodeDef]) -> list[tuple[str, str]]:
    more = [(verb, f"{len(nodes) - MOST_ROWS:,} more")] if len(nodes) > MOST_ROWS else []
    return [(verb, signature(node)) for node in nodes[:MOST_ROWS]] + more


def _value(name: str, array: Array) -> tuple[str, str, str]:
    return clip(name, 120), type_of(array), corners(array)


def _latest(items: Chain[Any]) -> str:
    names = [clip(str(getattr(item, "name", item)), 40) for item in islice(reversed(items), 2)][::-1]
    return f"[{', '.join([f'…{len(items) - 2:,} more'] * (len(items) > 2) + names)}]"


def _fields(state: GraphState) -> dict[str, str]:
    controls = ", ".join(sorted(state.default_control_inputs))
    return {
        "rendered_nodes": count(len(state.rendered_nodes), "pure node"),
        "rendered_node_defs": count(len(state.rendered_node_defs), "node"),
        "node_buffer": _latest(state.node_buffer),
        "next_unique": str(state.next_unique),
        "default_device": clip(state.default_device or "None", 80),
        "current_scope": _latest(state.current_scope),
        "default_control_inputs": f"{{{clip(controls, 80)}}}",
        "initialization_nodes": _latest(state.initialization_nodes),
        "summaries": _latest(state.summaries),
    }
