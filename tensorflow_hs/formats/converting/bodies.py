"""What the passes work on: plain nodes that have no types yet, and recipes for the nodes that will need them."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.linking import in_dependency_order
from tensorflow_hs.graph.op import Effect, Op, Undefined, find_op
from tensorflow_hs.graph.records import NodeDef, Output, node_name

Nodes = Mapping[str, NodeDef]

MALFORMED = (LookupError, TypeError, ValueError, AttributeError)
"""What comes of a node with too few inputs, or with an attribute that is missing or of the wrong kind."""


@dataclass(frozen=True, eq=False)
class Body:
    """A graph, a branch or a step, with its calls inlined. An input is spelled "x", "x:1" or "^x", and never "x:0".

    An `If` or a `Case` has its bodies in the attribute `branches`, and a `While` in `cond` and `body`.
    """

    nodes: Nodes
    arguments: Sequence[str] = ()
    results: Sequence[str] = ()
    effects: Sequence[str] = ()
    """Control inputs that the results wait for."""

    def pruned(self) -> Body:
        """Without the nodes that neither a result nor an effect needs."""
        return replace(self, nodes=behind(self.nodes, [*self.results, *self.effects]))


@dataclass(frozen=True, eq=False)
class Recipe(Op, abstract=True):
    """Stands for ops of ours. `make` takes the input tensors, and gives a list of outputs, or an action for one."""

    make: Callable[..., Any]


def recipe(node: NodeDef, make: Callable[..., Any], inputs: Iterable[str] | None = None) -> NodeDef:
    """The node, to be made by a function. It keeps its control inputs."""
    given = node.input if inputs is None else [*inputs, *controls(node)]
    return replace(node, input=given, attr={}, definition=Recipe(make), unknown=None)


def is_raw(node: NodeDef, *op_types: str) -> bool:
    """Whether it is a node of one of these types as a file has it, and not one that has been given its meaning."""
    return node.op in op_types and type(node.definition) is Undefined


def effect_of(node: NodeDef) -> Effect:
    """A node that we know nothing of, or nothing yet, may write."""
    op = find_op(node.op) if is_raw(node, node.op) else None
    return op.effect if op is not None and isinstance(op.effect, Effect) else Effect.WRITE


def data(node: NodeDef) -> list[str]:
    """The data inputs."""
    return [spelling for spelling in node.input if not spelling.startswith("^")]


def controls(node: NodeDef) -> list[str]:
    """The control inputs."""
    return [spelling for spelling in node.input if spelling.startswith("^")]


def rewired(node: NodeDef, new: Mapping[str, str]) -> NodeDef:
    """The node with some of its inputs replaced."""
    return node if new.keys().isdisjoint(node.input) else replace(node, input=[new.get(x, x) for x in node.input])


def tidied(nodes: Iterable[NodeDef]) -> dict[str, NodeDef]:
    """The nodes by name, with "x" for each "x:0"."""
    found: dict[str, NodeDef] = {}
    for node in nodes:
        if node.name in found:
            raise BuildError(f"The graph has two nodes named {node.name!r}.")
        found[node.name] = rewired(node, {x: str(Output.parse(x)) for x in node.input if ":" in x})
    return found


def needed(inputs_of: Callable[[str], Iterable[str]], roots: Iterable[str]) -> list[str]:
    """The names of the roots and of all that they are computed from."""
    names = list(dict.fromkeys(map(node_name, roots)))
    seen = set(names)
    for name in names:  # The list grows as we go.
        for source in map(node_name, inputs_of(name)):
            if source not in seen:
                seen.add(source)
                names.append(source)
    return names


def behind(nodes: Nodes, roots: Iterable[str], stops: Container[str] = ()) -> dict[str, NodeDef]:
    """The nodes that the roots need, less the stops and what only those need."""
    names = needed(lambda name: nodes[name].input if name in nodes and name not in stops else (), roots)
    return {name: nodes[name] for name in reversed(names) if name in nodes and name not in stops}


class _Everything:
    def __contains__(self, name: object) -> bool:
        return True


def in_order(nodes: Nodes) -> list[NodeDef]:
    """The nodes, each after those of its inputs that are among them."""
    return in_dependency_order(list(nodes.values()), _Everything())


def traced(nodes: Nodes, spelling: str, through: Sequence[str] = ("Identity",)) -> tuple[str, list[str]]:
    """The tensor that a chain of identities passes on, and the control inputs along that chain."""
    waits: list[str] = []
    for _ in nodes:  # A chain that is any longer is a cycle.
        node = nodes.get(node_name(spelling))
        if node is None or not is_raw(node, *through) or not data(node) or "_gradient_op_type" in node.attr:
            break
        spelling = data(node)[0]
        waits += controls(node)
    return spelling, waits
