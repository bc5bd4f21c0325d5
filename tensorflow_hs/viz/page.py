"""A trace as one page. The graph is laid out once, with every node that ever was; each frame says what shows.

Users' text reaches the page as JSON, which `page.js` only ever puts in text nodes, or through Graphviz's SVG.
"""

from __future__ import annotations

import html
import json
import linecache
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from itertools import islice
from string import Template
from typing import Any

from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.origin import Origin
from tensorflow_hs.viz.bodies import as_planned, flattened, iterations
from tensorflow_hs.viz.dot import Dot, to_svg
from tensorflow_hs.viz.folding import Folding
from tensorflow_hs.viz.steps import TraceStep
from tensorflow_hs.viz.text import brief, clip, corners, count, shortened, signature, type_of

MAX_STEPS = 5_000
MOST_ROWS = 8  # of nodes or values, in the account of one step
FOLD = 120
LONGEST_FUNCTION = 60  # lines; of a longer one, the page has only those near a step's
NEAR = 4
BADGE = 30  # characters
LETTER = 6  # the points that each of those takes


def page(title: str, start: GraphState, history: Sequence[TraceStep], left_out: int, result: object) -> str:
    steps = history[:MAX_STEPS]
    left_out += len(history) - len(steps)
    film = _Film(start, steps)
    folding = film.folding
    data = {
        "frames": film.frames,
        "files": film.sources(),
        "arrows": [ends[:2] for ends in folding.arrows],
        "scopes": [sorted({folding.box_of[place] for place in scope.members}) for scope in folding.scopes],
        "result": shortened(repr(result), 400),
        "letter": LETTER,
    }
    # A box is as wide as its widest badge, less part of the gap between boxes, so no two badges ever meet.
    badges = sorted((len(text), box) for frame in film.frames for box, text, _ in frame.get("badges", ()))
    dot = Dot(folding, ranksep=0.44 if badges else 0.22, widths={box: size * LETTER - 4 for size, box in badges})
    here = files("tensorflow_hs.viz")
    return Template((here / "page.html").read_text(encoding="utf-8")).substitute(
        title=html.escape(clip(title, 120)),
        notice=f"This page ends early: it left out {count(left_out, 'later step')}." if left_out else "",
        graph=to_svg(str(dot)) if folding.boxes else "",
        data=json.dumps(data, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        style=(here / "page.css").read_text(encoding="utf-8"),
        script=(here / "page.js").read_text(encoding="utf-8"),
    )


class _Film:
    """A frame for the start and one for each step. A frame holds only what changed, so that the page stays small."""

    def __init__(self, start: GraphState, steps: Sequence[TraceStep]) -> None:
        first = list(start.rendered_node_defs.in_order)
        self.places: dict[int, dict[str, int]] = {}
        """The places of a node and of all in it, by their names. The key is its id: two futures may use one name."""
        self.folding = Folding(self._cast(first, steps), FOLD)
        self.scopes = {scope.name: number for number, scope in enumerate(self.folding.scopes)}
        self.made_at: defaultdict[Origin | None, set[int]] = defaultdict(set)
        for place, node in enumerate(self.folding.nodes):
            self.made_at[node.origin].add(self.folding.box_of[place])
        self.present: Counter[int] = Counter()
        self.running: dict[str, NodeDef] = {}  # those of this run, which may have been made only for its fetches
        self.asked: tuple[int, int] | None = None  # the line that asked for it
        self.lines: dict[str, set[int]] = {}
        self.frames: list[dict[str, Any]] = [
            {"kind": "start", "note": "the state before any step", "fields": _fields(start), "show": self._show(first)}
        ]
        for before, step in zip([None, *steps], steps):
            self.frames.append({key: value for key, value in self._frame(before, step).items() if value})

    def _cast(self, first: list[NodeDef], steps: Sequence[TraceStep]) -> list[NodeDef]:
        """Every node that ever was. One that is made again the same, as a fetch's is, is there once."""
        cast: list[NodeDef] = []
        latest: dict[str, NodeDef] = {}
        for added, planned in [(first, []), *((step.added, _taken(step)) for step in steps)]:
            for at, node in enumerate([*added, *planned]):
                if id(node) in self.places:
                    continue
                if node.name in latest and latest[node.name].is_same(node):
                    self.places[id(node)] = self.places[id(latest[node.name])]
                    continue
                parts = list(flattened([as_planned(node) if at < len(added) else node]))
                self.places[id(node)] = {part.name: place for place, part in enumerate(parts, len(cast))}
                latest[node.name] = node
                cast += parts
        return cast

    def _boxes(self, nodes: Iterable[NodeDef]) -> list[int]:
        """Those of some nodes, and of all in them."""
        return [self.folding.box_of[place] for node in nodes for place in self.places.get(id(node), {}).values()]

    def _named(self, step: TraceStep, names: Iterable[str]) -> list[int]:
        """Those of some tensors or nodes that a step names."""
        boxes = []
        for name in map(node_name, names):
            owners = [*_taken(step)[-1:], self.running.get(name), step.inner_state.rendered_node_defs.get(name)]
            places = [parts[name] for owner in owners if name in (parts := self.places.get(id(owner), {}))]
            boxes += [self.folding.box_of[place] for place in places[:1]]
        return boxes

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
        place = self._place(step.origin) if step.origin else None
        gone = list(step.removed)
        if step.kind != "node":
            gone, self.running, self.asked = [*gone, *self.running.values()], {}, place if step.kind == "run" else None
        come = [node for node in _taken(step) if node.name not in self.running]
        self.running |= {node.name: node for node in come}
        subjects = self._boxes(step.removed) + self._named(step, [node.name for node in step.subjects])
        if step.kind == "rollback" and step.origin and not subjects:  # a run failed, and its error has the node's line
            subjects = list(self.made_at[step.origin])
        return {
            "kind": step.kind,
            "note": step.note,
            "place": place,
            "asked": self.asked,
            "run": step.run,
            "fields": None if before and before.inner_state is step.inner_state else _fields(step.inner_state),
            "hide": self._hide(gone),
            "show": self._show([*step.added, *come]),
            "added": sorted(set(self._boxes(step.added))),
            "shared": sorted(set(self._boxes(step.shared))),
            "subject": sorted(set(subjects)),
            "rows": [*_rows("add", step.added), *_rows("share", step.shared), *_rows("remove", step.removed)],
            **self._values(before, step),
            **(self._ran(before, step, step.ran) if before and step.ran else {}),
        }

    def _values(self, before: TraceStep | None, step: TraceStep) -> dict[str, Any]:
        old = before.variables if before else {}
        written = {} if old is step.variables else {k: x for k, x in step.variables.items() if old.get(k) is not x}
        badges: dict[int, tuple[int, str, bool]] = {}
        for name, x in [*written.items(), *step.fetched.items(), *step.values.items(), *step.parameters.items()]:
            for box in self._named(step, [name]):
                if x is not None and self.folding.boxes[box].is_node:  # of several outputs, it shows the first
                    badges.setdefault(box, (box, brief(x, BADGE), name in written))
        return {
            "values": _blocks({**step.parameters, **step.values}),
            "written": [_block(name, x) for name, x in written.items()],
            "fetched": _blocks(step.fetched),
            "result": self._named(step, step.fetched),
            "badges": list(badges.values()),
        }

    def _ran(self, before: TraceStep, step: TraceStep, node: NodeDef) -> dict[str, Any]:
        """A loop's values are cleared as an iteration begins, and at its end if they are not those of the last."""
        was = {(id(loop), number) for loop, number in before.within}
        stale = [loop for loop, number in step.within if (id(loop), number) not in was] + [node] * bool(step.folded)
        return {
            "ran": self._named(step, [node.name]),
            "took": self._named(step, node.operands if step.within else []),
            "clear": [self.scopes[loop.name] for loop in stale if loop.name in self.scopes],
            "rows": [
                *[("fold", count(step.folded, "more iteration"))] * bool(step.folded),
                *(("in", loop) for loop in iterations(node, step.within)),
                *_rows("run", [node]),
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


def _taken(step: TraceStep) -> Sequence[NodeDef]:
    """The nodes of a plan that a step speaks of. For a node in a body, that is the outermost loop or branch."""
    return [step.within[0][0] if step.within else step.ran] if step.ran else step.planned


def _rows(verb: str, nodes: Sequence[NodeDef]) -> list[tuple[str, str]]:
    more = [(verb, f"{len(nodes) - MOST_ROWS:,} more")] if len(nodes) > MOST_ROWS else []
    return [(verb, signature(node)) for node in nodes[:MOST_ROWS]] + more


def _blocks(values: Mapping[str, Array | None]) -> list[tuple[str, str, str]]:
    more = [(f"{len(values) - MOST_ROWS:,} more", "", "")] if len(values) > MOST_ROWS else []
    return [_block(name, x) for name, x in islice(values.items(), MOST_ROWS)] + more


def _block(name: str, array: Array | None) -> tuple[str, str, str]:
    if array is None:
        return clip(name, 120), "ran for its effect, and gives None", ""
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
