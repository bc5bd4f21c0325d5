"""`draw` finds the nodes behind whatever it is given, and a `Picture` has Graphviz lay them out."""

from __future__ import annotations

import inspect
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, final

from tensorflow_hs.building.application import Application, Operand
from tensorflow_hs.building.draft import BY_NAME, Draft
from tensorflow_hs.building.importing import add_graph_def
from tensorflow_hs.building.monad import Build, run_build, starting
from tensorflow_hs.building.nests import leaves
from tensorflow_hs.building.state import get_state
from tensorflow_hs.building.tensor import Tensor, Variable, not_a_tensor
from tensorflow_hs.errors import BuildError, Error, FormatError
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import ControlNode, GraphDef, NodeDef, Unique, node_name
from tensorflow_hs.graph.state import GraphState, NodeTable
from tensorflow_hs.monad.action import Action, checked
from tensorflow_hs.session.monad import Session
from tensorflow_hs.session.opening import run_session
from tensorflow_hs.viz.bodies import as_planned, flattened, has_bodies
from tensorflow_hs.viz.dot import Dot, render, to_svg
from tensorflow_hs.viz.folding import Folding
from tensorflow_hs.viz.text import count
from tensorflow_hs.viz.traces import Trace, trace

_FORMATS = (".svg", ".png", ".pdf", ".dot", ".gv")
_DIRECTIONS = {"down": "TB", "right": "LR"}


@final
class Picture:
    """A drawing of a graph, which `draw` gives. A notebook shows it, and `save` writes it to a file.

    All but `to_dot` need the `viz` extra, which has Graphviz.

    Example:
        >>> import tensorflow_hs as hs
        >>> picture = hs.draw(hs.constant(2.0) * 3)
        >>> picture.to_dot().splitlines()[0]
        'digraph "graph" {'
    """

    def __init__(self, dot: str, nodes: int) -> None:
        self._dot = dot
        self._nodes = nodes

    def to_dot(self) -> str:
        """The picture as text in Graphviz's DOT language, to lay out or restyle with your own tools."""
        return self._dot

    def to_svg(self) -> str:
        """The picture as SVG. Each node's tooltip has its inputs, its attributes and the line that made it."""
        return to_svg(self._dot)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the picture to a file, in the format that its name ends in: .svg, .png, .pdf, or .dot (also .gv).

        Raises:
            FormatError: If the name ends in anything else.
        """
        file = Path(path)
        suffix = file.suffix.lower()
        if suffix not in _FORMATS:
            raise FormatError(f"A picture is saved as one of {', '.join(_FORMATS)}, not as {file.name!r}.")
        if suffix in (".png", ".pdf"):
            file.write_bytes(render(self._dot, suffix[1:]))
        else:
            file.write_text(self.to_svg() if suffix == ".svg" else self._dot, encoding="utf-8")

    _repr_svg_ = to_svg

    def __repr__(self) -> str:
        return f"<Picture of {count(self._nodes, 'node')}>"


def draw(
    subject: object,
    state: GraphState | None = None,
    *,
    fold: int = 40,
    scope: str = "",
    direction: Literal["down", "right"] = "down",
) -> Picture:
    """A picture of a graph: a box for each node, and an arrow for each tensor, with its dtype and shape.

    A name scope is a frame round its nodes, and so is a loop or a branch. Large ones are folded into one block.

    Args:
        subject: An action, a state, a trace, a `GraphDef`, or tensors in any nesting of tuples, lists and dicts.
            An action is run to find its graph, so a `Session` has its effects. Of tensors, all that they are computed
            from is drawn.
        state: The state that an action starts from, or the graph that tensors are in. Without that graph, a control
            input is drawn as a bare name.
        fold: A scope or a loop with more parts than this is drawn as one block. So is a call, such as `minimize_with`,
            that makes more nodes.
        scope: The name of the one scope or loop to draw, such as one that was folded.
        direction: The way that data flows on the page: "down" or "right".

    Returns:
        A `Picture`, which a notebook shows and `save` writes.

    Raises:
        BuildError: If the subject is none of those, or the graph has no such scope.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.draw(hs.placeholder([None, 3]).bind(lambda x: hs.render(x * 2)))
        <Picture of 3 nodes>
    """
    if direction not in _DIRECTIONS:
        raise BuildError(f'A picture\'s direction is "down" or "right", not {direction!r}.')
    if not isinstance(fold, int) or fold < 0:
        raise BuildError(f"`fold` is the number of parts that a scope may show, but got {fold!r}.")
    nodes = list(flattened(map(as_planned, _nodes_of(subject, state))))
    if scope := scope.rstrip("/"):
        nodes = [node for node in nodes if (node.name + "/" * has_bodies(node)).startswith(f"{scope}/")]
        if not nodes:
            raise BuildError(f"The graph has no node in the scope {scope!r}.")
    return Picture(str(Dot(Folding(nodes, fold, scope), _DIRECTIONS[direction])), len(nodes))


def _nodes_of(subject: object, state: GraphState | None) -> Sequence[NodeDef]:
    if inspect.isfunction(subject) or inspect.isgenerator(subject):
        checked(subject, "draw")
    if isinstance(subject, Build):
        subject = run_build(subject, state)[1]
    elif isinstance(subject, Session) and state is None:
        subject = run_session(subject.then(get_state()))
    elif isinstance(subject, Action):
        subject = trace(subject, state)  # type: ignore[arg-type]
    if isinstance(subject, Trace):
        subject = subject.state
    if isinstance(subject, GraphState):
        return list(subject.rendered_node_defs.in_order)
    if isinstance(subject, GraphDef):
        return _typed(subject)
    return _behind(leaves(subject), state)


def _typed(graph: GraphDef) -> Sequence[NodeDef]:
    """The nodes of a file have no types until they join a graph. One that cannot, as with a cycle, is drawn without."""
    try:
        return list(run_build(add_graph_def(graph))[1].rendered_node_defs.in_order)
    except Error:
        return graph.node


def _behind(things: list[object], state: GraphState | None) -> list[NodeDef]:
    """The nodes that some tensors need, in a scratch copy of their graph."""
    roots: list[Tensor | ControlNode] = []
    for thing in things:
        if not isinstance(thing, Tensor | Variable | ControlNode):
            raise not_a_tensor(thing, "an action, a state, a GraphDef or tensors to draw")
        roots.append(thing.handle if isinstance(thing, Variable) else thing)
    draft = Draft(_known_to(roots) if state is None else starting(state), None)
    names = [(draft.control(root) if isinstance(root, ControlNode) else draft.node_of(root)).name for root in roots]
    return ancestors(draft.lookup, names)


def _known_to(roots: list[Tensor | ControlNode]) -> GraphState:
    """A graph of the rendered nodes behind the tensors, with a stand-in for each node that they only name."""
    sources, seen = list(map(_source, roots)), set()
    for source in sources:  # which grows meanwhile
        if id(source) not in seen:
            seen.add(id(source))
            if isinstance(source, NodeDef):
                sources += source.parents
            else:
                sources += [*map(_source, source.inputs), *map(_source, source.controls)]
    nodes = [source for source in sources if isinstance(source, NodeDef)]
    named = [name for node in nodes for name in (node.name, *map(node_name, node.input))]
    table = {name: NodeDef(name, BY_NAME) for name in named} | {node.name: node for node in nodes if node.op != BY_NAME}
    unique = max((node.serial + 1 for node in nodes), default=0)
    return GraphState(rendered_node_defs=NodeTable.of(table.values()), next_unique=Unique(unique))


def _source(x: Operand | ControlNode) -> NodeDef | Application:
    return (x.node or NodeDef(x.name, BY_NAME)) if isinstance(x, ControlNode) else x.source
