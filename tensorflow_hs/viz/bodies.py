"""Loops and branches, for those who look: laid flat for a picture, and their iterations in words.

A step of a loop is called an iteration here, since a trace has steps of its own.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, cast

from tensorflow_hs.graph.function import ControlFlow, specialised
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.running.plan import Within
from tensorflow_hs.transforms.control.loop import Loop
from tensorflow_hs.transforms.control.loops import Scan
from tensorflow_hs.viz.text import clip, count, ordinal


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
        inner = [each for graph in op.graphs for each in graph.nodes]
        used = {node_name(name) for name in (*shown, *(name for each in inner for name in each.input))}
        awaited = [f"^{each.name}" for each in inner if each.name not in used]  # such as a write
        yield replace(node, input=[*shown, *awaited, *node.input[len(first.parameters) :]])


def meaning(entry: NodeDef) -> str:
    """What one of the parameters that `flattened` gives stands for."""
    role, given = cast(Entry, entry.definition).role, repr(clip(entry.input[0], 100))
    return {"carry": f"a carry, which starts as {given}", "row": f"a row of {given}", "argument": given}[role]


def is_test(node: NodeDef, loop: NodeDef) -> bool:
    """Whether a node of a plan is in the condition of a `While`."""
    return node.name.startswith(f"{loop.name}/condition/")


def iterations(node: NodeDef, within: Within) -> list[str]:
    """The iteration of each loop that a node ran in, outermost first."""
    return [
        f"{'the test before ' * is_test(node, loop)}the {ordinal(number + 1)} iteration of {clip(loop.name, 100)}"
        for loop, number in within
        if isinstance(loop.definition, Loop)
    ]


def caption(node: NodeDef) -> str:
    """What kind of loop or branch a node is."""
    op = node.definition
    if not isinstance(op, Scan):
        return "a loop" if isinstance(op, Loop) else "a branch"
    length = next((x.shape[0] for x in node.types[op.carries :] if x.shape), op.length)
    return f"a loop{'' if length is None else ' of ' + count(length, 'iteration')}{', backwards' * op.reverse}"
