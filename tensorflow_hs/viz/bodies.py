"""A loop or a branch, laid flat for a picture: its parameters, the nodes of its bodies, and then the node itself."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from tensorflow_hs.graph.function import ControlFlow, specialised
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.transforms.control.loops import Loop, Scan
from tensorflow_hs.viz.text import count


@dataclass(frozen=True)
class Entry(Op, abstract=True):
    """A parameter in a picture. It takes the tensor that it stands for, and a carry also takes its next value."""

    role: Literal["carry", "row", "argument"]


def has_bodies(node: NodeDef) -> bool:
    """A node of a file that could not join a graph has no types, and is drawn as a plain box."""
    return isinstance(node.definition, ControlFlow) and len(node.types) == node.definition.outputs


def as_planned(node: NodeDef) -> NodeDef:
    """A graph's node as a plan that wants all its outputs has it, with inner names such as `Scan_3/body/Mul_2`."""
    return specialised([node], node.outputs)[0] if has_bodies(node) else node


def flattened(nodes: Iterable[NodeDef]) -> Iterator[NodeDef]:
    """The nodes of a plan, each after all those in it. A loop or a branch then takes the results of its bodies."""
    for node in nodes:
        op = node.definition
        if not (isinstance(op, ControlFlow) and has_bodies(node)):
            yield node
            continue
        first = op.graphs[0]
        carries = op.carries if isinstance(op, Loop) else 0
        for at, (parameter, given) in enumerate(zip(first.parameters, node.operands)):
            entry = Entry("carry" if at < carries else "row" if at < op.varying else "argument")
            inputs = [given, *filter(None, first.results[at : at + 1] if at < carries else ())]
            yield replace(parameter, input=inputs, definition=entry, origin=node.origin, device=node.device)
        results = [name for graph in op.graphs for name in graph.results]
        # Each carry as its step began is a result too, for the gradient's sake. The user did not write that arrow.
        last = {name: at for at, name in enumerate(first.results) if at >= carries}
        residuals = {last.get(parameter.name) for parameter in first.parameters[:carries]}
        for graph in op.graphs:
            yield from flattened(graph.nodes)
        shown = dict.fromkeys(name for at, name in enumerate(results) if name and at not in residuals)
        yield replace(node, input=[*shown, *node.input[len(first.parameters) :]])


def caption(node: NodeDef) -> str:
    """What kind of loop or branch a node is."""
    op = node.definition
    if not isinstance(op, Scan):
        return "a loop" if isinstance(op, Loop) else "a branch"
    length = next((x.shape[0] for x in node.types[op.carries :] if x.shape), op.length)
    return f"a loop{'' if length is None else ' of ' + count(length, 'iteration')}{', backwards' * op.reverse}"
