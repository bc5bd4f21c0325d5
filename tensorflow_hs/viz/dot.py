"""A folded graph in Graphviz's DOT language: how each kind of node looks.

Users' text reaches the DOT only through `_quoted` and `_markup`.
"""

from __future__ import annotations

import colorsys
import html
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from tensorflow_hs.building.constants import Const
from tensorflow_hs.building.draft import BY_NAME
from tensorflow_hs.errors import extra
from tensorflow_hs.graph.op import Effect, Undefined, find_op
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.sources import Placeholder
from tensorflow_hs.viz.bodies import Entry, caption, has_bodies, meaning
from tensorflow_hs.viz.folding import Box, Folding, Wire
from tensorflow_hs.viz.text import attribute, brief, clip, count, signature

INK, FAINT, LINE = "#1f2937", "#667085", "#98a2b3"
FONT = "Helvetica,Arial,sans-serif"
MOST_DEVICES = 12  # in the legend


class Look(NamedTuple):
    shape: str
    style: str
    color: str
    fillcolor: str
    penwidth: float = 1.2
    margin: str = "0.12,0.06"


LOOKS = {
    "pure": Look("box", "rounded,filled", "#667085", "#ffffff"),
    "constant": Look("box", "rounded,filled", "#d0d5dd", "#f2f4f7", 1),
    "placeholder": Look("ellipse", "filled", "#2563eb", "#dbeafe", 1.8, "0.04,0.02"),
    "variable": Look("cylinder", "filled", "#d97706", "#fef3c7", 1.8, "0.12,0.1"),
    "read": Look("box", "rounded,filled", "#d97706", "#fffbeb"),
    "stateful": Look("box", "filled", "#d97706", "#fef3c7", 1.8),
    "gradient": Look("note", "filled", "#9333ea", "#f3e8ff"),
    "parameter": Look("box", "rounded,filled", "#0d9488", "#ccfbf1"),
    "results": Look("box", "rounded,filled", "#0d9488", "#ccfbf1", 1.8),
    "folded": Look("box3d", "filled", "#475467", "#eaeef6", 1.2, "0.2,0.12"),
    "outside": Look("box", "rounded,dotted,filled", LINE, "#ffffff"),
}


def role(node: NodeDef) -> str:
    if node.op == BY_NAME:
        return "outside"
    if isinstance(node.definition, Entry):
        return "parameter"
    if has_bodies(node):
        return "results"
    if _is_of_gradient(node):
        return "gradient"
    op = (isinstance(node.definition, Undefined) and find_op(node.op)) or type(node.definition)
    for kind, name in [(Const, "constant"), (Placeholder, "placeholder"), (Declaration, "variable")]:
        if issubclass(op, kind):
            return name
    effect = op.effect if isinstance(node.definition, Undefined) else node.definition.effect
    if effect is Effect.NONE or node.op == "NoOp":
        return "pure"
    return "read" if effect is Effect.READ else "stateful"


def _is_of_gradient(node: NodeDef) -> bool:
    return bool(node.origin and node.origin.gradient_of)


def render(dot: str, file_format: str) -> bytes:
    """Has Graphviz lay the graph out."""
    with extra("viz"):
        import pygraphviz  # noqa: PLC0415
    drawn: bytes = pygraphviz.AGraph(string=dot).draw(format=file_format, prog="dot")
    return drawn


def to_svg(dot: str) -> str:
    """The `svg` element alone, which is a file and also fits in a page."""
    text = render(dot, "svg").decode()
    return text[text.index("<svg") :]


class Dot:
    """Boxes get the ids b0, b1..., open scopes s0... and arrows a0..., by their places in the folding."""

    def __init__(
        self, folding: Folding, rankdir: str = "TB", ranksep: float = 0.22, widths: Mapping[int, float] | None = None
    ) -> None:
        """`widths` has the least width of some boxes, in points, by their numbers."""
        self.folding = folding
        self.widths = {folding.boxes[number]: width for number, width in (widths or {}).items()}
        self.layout = {"rankdir": rankdir, "ranksep": ranksep, "nodesep": 0.28, "pad": 0.15, "newrank": "true"}
        devices = dict.fromkeys(node.device for node in folding.nodes if node.device)
        self.colors = {device: _pastel(number) for number, device in enumerate(devices)}
        self.ids = {box: f"b{number}" for number, box in enumerate(folding.boxes)}
        self.ids |= {box: f"s{number}" for number, box in enumerate(folding.scopes)}
        self.names: dict[Box, str] = {}
        seen: Counter[str] = Counter()
        for box in folding.boxes:
            name = clip(box.name + "/" * box.is_scope, 200)
            self.names[box] = _quoted(f"{name} ({self.ids[box]})" if seen[name] else name)
            seen[name] += 1

    def __str__(self) -> str:
        defaults: dict[str, Mapping[str, object]] = {
            "graph": {**self.layout, "nslimit": 20, "label": self._legend()},
            "node": {"fontsize": 12, "fontcolor": INK, "width": 0.4, "height": 0.34},
            "edge": {"fontsize": 9, "fontcolor": FAINT, "color": LINE, "arrowsize": 0.6},
        }
        lines = [
            'digraph "graph" {',
            *(f"{kind} {_attributes({'fontname': FONT, **values})}" for kind, values in defaults.items()),
            *self._statements(self.folding.top, self.folding.scope),
            *(self._arrow(number, *arrow) for number, arrow in enumerate(self.folding.arrows.items())),
        ]
        return "\n  ".join(lines) + "\n}\n"

    def _statements(self, boxes: list[Box], scope: str) -> Iterator[str]:
        for box in boxes:
            name = box.name.removeprefix(f"{scope}/") if scope else box.name
            name = name.rpartition("/")[2] if box.name == scope else name  # a loop's own node, in its box
            if not box.parts:
                yield f"{self.names[box]} {_attributes(self._box(box, name))}"
                continue
            yield f"subgraph cluster_{self.ids[box]} {{"
            yield f"  graph {_attributes(self._scope(box, name))}"
            yield from (f"  {line}" for line in self._statements(box.parts, box.name))
            yield "}"

    def _scope(self, box: Box, name: str) -> dict[str, object]:
        ink, line = (LOOKS["gradient"].color, "#d8b4fe") if self._is_gradient(box) else (FAINT, "#d0d5dd")
        lines, look = [(name, 12, ink, True)], {"color": line, "penwidth": 1, "fillcolor": f"{ink}0d"}
        if owner := self._owner(box):
            teal = LOOKS["results"].color
            lines = [(f"{name}: {caption(owner)}", 12, teal, True)]
            look = {"color": teal, "penwidth": 1.6, "fillcolor": "#f7fefc"}
        return {
            "id": self.ids[box],
            "label": _label(*lines),
            "tooltip": _hover(
                [clip(box.name, 200), *([clip(str(owner.origin), 160)] if owner and owner.origin else [])]
            ),
            "labeljust": "l",
            "style": "rounded,filled",
            "margin": 10,
            **look,
        }

    def _owner(self, box: Box) -> NodeDef | None:
        """The loop or the branch that a scope is."""
        nodes = (self.folding.nodes[place] for place in box.members)
        return next((node for node in nodes if node.name == box.name and has_bodies(node)), None)

    def _is_gradient(self, box: Box) -> bool:
        return 2 * sum(_is_of_gradient(self.folding.nodes[place]) for place in box.members) > len(box.members)

    def _box(self, box: Box, name: str) -> dict[str, object]:
        nodes = [self.folding.nodes[place] for place in box.members]
        if box.is_node:
            [node] = nodes
            kind, tooltip = role(node), _tooltip(node)
            look, label = LOOKS[kind], _node_label(node, name)
        else:
            kind, ops = "folded", Counter(node.op for node in nodes).most_common(8)
            facts = [*([caption(owner)] if (owner := self._owner(box)) else []), count(len(nodes), "node")]
            look, label = LOOKS[kind], _label((name, 12, INK, True), *((fact, 9, FAINT, False) for fact in facts))
            tooltip = [clip(box.name, 200), *(f"{number:,} {clip(op, 60)}" for op, number in ops)]
            if self._is_gradient(box):
                look = look._replace(color=LOOKS["gradient"].color, fillcolor=LOOKS["gradient"].fillcolor)
        if self.colors:  # the fill is then the device's alone
            [(device, _)] = Counter(node.device for node in nodes).most_common(1)
            look = look._replace(fillcolor=self.colors.get(device, "#ffffff"))
        return {
            "id": self.ids[box],
            "class": kind,
            "label": label,
            "tooltip": _hover(tooltip),
            **look._asdict(),
            **({"width": round(max(self.widths[box] / 72, 0.4), 2)} if box in self.widths else {}),
        }

    def _arrow(self, number: int, ends: tuple[int, int, str], wires: list[Wire]) -> str:
        source, target = (self.folding.boxes[end] for end in ends[:2])
        look: dict[str, object] = {"id": f"a{number}"}
        if all(wire.is_back for wire in wires):
            teal = LOOKS["results"].color
            look |= {"label": " next ", "color": teal, "fontcolor": teal, "dir": "back", "class": "back"}
            source, target = target, source  # so that the layout puts the carry first
        elif ends[2] == "^":
            look |= {"style": "dashed", "arrowhead": "empty", "class": "control"}
        else:
            tensors = {(wire.source, wire.spelling) for wire in wires}
            text = _carried(self.folding.nodes[wires[0].source], wires[0].spelling)
            if len(tensors) > 1:
                text, look["penwidth"] = count(len(tensors), "tensor"), 2
            elif ends[2] and len(wires) > 1:
                text += f" ({len(wires)}\N{MULTIPLICATION SIGN})"
            look["label"] = f" {clip(text, 60)} "
        if self._is_gradient(target):
            look.setdefault("color", "#c4a2ee")
        return f"{self.names[source]} -> {self.names[target]} {_attributes(look)}"

    def _legend(self) -> str:
        if not self.folding.boxes:
            return _label(("an empty graph", 12, FAINT, False))
        cells = [
            f'<tr><td bgcolor="{color}" border="1" color="{LINE}" width="18"></td>'
            f'<td align="left"><font point-size="10" color="{INK}">{_markup(clip(device, 100))}</font></td></tr>'
            for device, color in islice(self.colors.items(), MOST_DEVICES)
        ]
        if len(self.colors) > MOST_DEVICES:
            cells.append(f'<tr><td></td><td align="left">and {len(self.colors) - MOST_DEVICES} more</td></tr>')
        return _Html(f'<<table border="0" cellspacing="4" cellpadding="1">{"".join(cells)}</table>>') if cells else ""


def _node_label(node: NodeDef, name: str) -> str:
    named = not node.automatic and name != node.op
    if isinstance(node.definition, Const):
        value = brief(node.definition.value, 32)
        return (
            _label((name, 12, INK, True), (value, 9, FAINT, False))
            if named
            else _label((value, 11, INK, False), (name, 8, FAINT, False))
        )
    if isinstance(node.definition, Entry):
        return _label((node.definition.role, 12, INK, False), (name, 8, FAINT, False))
    if has_bodies(node):
        return _label(("results", 12, INK, False), (name, 8, FAINT, False))
    if node.op == BY_NAME:
        return _label((name, 11, FAINT, False))
    return _label((name, 12, INK, True), (node.op, 9, FAINT, False)) if named else _label((name, 12, INK, False))


def _tooltip(node: NodeDef) -> list[str]:
    if node.op == BY_NAME:
        return [f"{clip(node.name, 200)}, which is outside this picture"]
    if isinstance(node.definition, Entry):
        return [f"{clip(node.name, 200)}: {meaning(node)}"]
    return [
        signature(replace(node, input=node.operands) if has_bodies(node) else node),
        *(f"{clip(key, 40)}: {attribute(value)}" for key, value in islice(node.attr.items(), 12)),
        *([f"on {clip(node.device, 100)}"] if node.device else []),
        *(
            [f"in the gradient of {clip(node.origin.gradient_of, 100)}"]
            if node.origin and node.origin.gradient_of
            else []
        ),
        *([clip(str(node.origin), 160)] if node.origin else []),
    ]


def _carried(node: NodeDef, spelling: str) -> str:
    """The dtype and shape of an output. A variable's handle shows those of what it holds."""
    digits = spelling[len(node_name(spelling)) + 1 :][:9]
    index = int(digits) if digits.isdecimal() else 0
    port = f":{index} " if index or len(node.types) > 1 else ""
    if index >= len(node.types):
        return port
    x = node.types[index]
    return f"{port}&{x.content}" if isinstance(x.content, TensorType) else f"{port}{x}"


def _pastel(number: int) -> str:
    """Each hue is a golden section of the circle from the last, so that any number of them stay apart."""
    return "#" + "".join(f"{round(255 * x):02x}" for x in colorsys.hls_to_rgb((0.42 + number * 0.618) % 1, 0.86, 0.7))


class _Html(str):
    """A label that is Graphviz's own markup already."""

    __slots__ = ()


def _label(*lines: tuple[str, int, str, bool]) -> _Html:
    """Each line has a text, a size, a colour and whether it is bold."""
    rows = []
    for text, size, color, bold in lines:
        markup = _markup(clip(text, 48)) or " "
        markup = f"<b>{markup}</b>" if bold else markup
        rows.append(f'<tr><td><font point-size="{size}" color="{color}">{markup}</font></td></tr>')
    return _Html(f'<<table border="0" cellspacing="0" cellpadding="0">{"".join(rows)}</table>>')


def _hover(lines: list[str]) -> str:
    """Graphviz reads a tooltip's backslashes twice."""
    return "\n".join(lines).replace("\\", "\\\\")


def _markup(text: str) -> str:
    return html.escape(text).replace("\\", "\\\\").replace("]", "&#93;")


def _quoted(text: str) -> str:
    """Graphviz reads entities, and escapes such as \\N, even between quotes."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n") + '"'


def _attributes(attributes: Mapping[str, object]) -> str:
    values = {key: _quoted(x) if type(x) is str else x for key, x in attributes.items()}
    return f"[{', '.join(f'{key}={value}' for key, value in values.items())}]"
