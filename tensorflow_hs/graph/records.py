"""The records that a graph is made of. They are immutable, pickle, and compare by value.

Haskell: `TensorFlow.Output`, and the protocol buffers `NodeDef` and `GraphDef`.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, cast

from tensorflow_hs.brief import brief_record
from tensorflow_hs.errors import BuildError, MissingExtraError
from tensorflow_hs.graph.attrs import Attrs
from tensorflow_hs.graph.op import Op, Undefined
from tensorflow_hs.graph.types import UNKNOWN, TensorType
from tensorflow_hs.origin import Origin


class Unique(int):
    """The number that the next automatic name ends with."""

    __slots__ = ()


@dataclass(frozen=True, slots=True)
class Output:
    """One output of a node."""

    name: str
    index: int = 0

    @classmethod
    def parse(cls, text: str) -> Output:
        """Reads "x" or "x:1"."""
        name, colon, index = text.partition(":")
        if colon and not (index.isascii() and index.isdigit() and len(index) < 10):
            raise BuildError(f"{text!r} does not name a tensor: write 'node', or 'node:1' for a later output.")
        return cls(name, int(index) if colon else 0)

    def __str__(self) -> str:
        return spell(self.name, self.index)


def spell(name: str, index: int) -> str:
    """An output, as a node's input names it."""
    return f"{name}:{index}" if index else name


def node_name(spelling: str) -> str:
    """The node behind "x", "x:1" or "^x"."""
    return spelling.lstrip("^").partition(":")[0]


def _behind(default: Any) -> Any:
    """A field that is no part of the record's value."""
    return field(default=default, compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class NodeDef:
    """A node. Its inputs are spelled "x", "x:1" or, for a control input, "^x"."""

    name: str
    op: str
    input: Sequence[str] = ()
    device: str = ""
    attr: Mapping[str, Any] = Attrs()

    definition: Op = _behind(Undefined(""))
    """The Python behind the node. It is never written to a file."""
    unknown: Any = _behind(None)
    """What a file said of this node that we do not read, kept so as to write it again."""

    # The rest is filled in as the node joins a graph.
    operands: tuple[str, ...] = _behind(())
    """The data inputs, with no ":0"."""
    types: tuple[TensorType, ...] = _behind(())
    origin: Origin | None = _behind(None)
    serial: int = _behind(0)
    """Its place in creation order, which puts every node after its inputs."""
    automatic: bool = _behind(False)
    """Whether the name was made up for it."""
    lineage: int | None = _behind(None)
    """A hash of all that it is computed from, which tells it from a namesake in another graph."""
    parents: tuple[NodeDef, ...] = _behind(())
    """The node behind each operand."""
    static: bool = _behind(False)
    """Whether a run has nothing to check."""

    def __post_init__(self) -> None:
        if type(self.input) is not tuple:
            object.__setattr__(self, "input", tuple(self.input))
        if type(self.attr) is not Attrs:
            object.__setattr__(self, "attr", Attrs(self.attr))

    @property
    def control_inputs(self) -> tuple[str, ...]:
        """The names of the nodes that must run first."""
        return tuple(spelling[1:] for spelling in self.input if spelling.startswith("^"))

    @property
    def outputs(self) -> list[str]:
        """Each output, as an input spells it."""
        return [self.name] if len(self.types) == 1 else [spell(self.name, index) for index in range(len(self.types))]

    @property
    def sources(self) -> list[tuple[NodeDef, int]]:
        """For each operand, its node and which of that node's outputs it is."""
        return [(node, int(text[len(node.name) + 1 :] or 0)) for node, text in zip(self.parents, self.operands)]

    def output_type(self, index: int) -> TensorType:
        """The dtype and shape of one output."""
        if index < len(self.types):
            return self.types[index]
        if isinstance(self.definition, Undefined) and self.definition.count is None:
            return UNKNOWN
        remedy = "" if self.types else f" To run it, use ControlNode({self.name!r})."
        raise BuildError(f"{self.op} {self.name!r} has {len(self.types)} outputs, so none is number {index}.{remedy}")

    def is_same(self, other: NodeDef) -> bool:
        """Whether the two are one node, perhaps made by two runs of one action."""
        return self is other or (
            self == other and (self.lineage == other.lineage or not (self.lineage and other.lineage))
        )

    def __repr__(self) -> str:
        return brief_record(self, "name", "op", "input", "device", "attr")

    def __getstate__(self) -> list[Any]:
        """Leaves out the lineage, since hashes differ between processes, and the parents, which go too deep."""
        return [
            each.default if each.name in ("lineage", "parents") else getattr(self, each.name) for each in fields(self)
        ]

    def __setstate__(self, values: list[Any]) -> None:
        for each, value in zip(fields(self), values):
            object.__setattr__(self, each.name, value)


@dataclass(frozen=True, slots=True)
class ControlNode:
    """A node that is run for its effect. One that is made by hand, as `ControlNode(name)`, is only a name."""

    name: str
    node: NodeDef | None = _behind(None)

    @classmethod
    def of(cls, node: NodeDef) -> ControlNode:
        """The one that knows this node, and so is refused by a graph that lacks it."""
        return cls(node.name, node=node)


_LINEAGE = attrgetter("lineage")


def lineage(seed: int, inputs: Iterable[NodeDef]) -> int:
    """A node's lineage, from its op's seed and the nodes behind its data and control inputs."""
    return hash((seed, *map(_LINEAGE, inputs)))


@dataclass(frozen=True, slots=True, repr=False, init=False)
class GraphDef:
    """A list of nodes: a graph as a file holds it."""

    node: Sequence[NodeDef] = ()
    unknown: Any = _behind(None)
    """What a file said of this graph that we do not read, kept so as to write it again."""

    def __init__(self, node: Iterable[NodeDef] = (), *, unknown: Any = None) -> None:
        object.__setattr__(self, "node", tuple(node))
        object.__setattr__(self, "unknown", unknown)

    @staticmethod
    def from_bytes(data: bytes, **limits: Any) -> GraphDef:
        """Reads TensorFlow's binary format. Needs the `formats` extra."""
        return cast(
            GraphDef, importlib.import_module("tensorflow_hs.formats.graph_def").graph_from_bytes(data, **limits)
        )

    def to_bytes(self) -> bytes:
        """The graph in TensorFlow's binary format. Needs the `formats` extra."""
        return cast(bytes, importlib.import_module("tensorflow_hs.formats.graph_writing").graph_to_bytes(self))

    def __repr__(self) -> str:
        return f"<GraphDef of {len(self.node)} nodes>"

    def _repr_svg_(self) -> str | None:
        return picture(self)


def picture(graph: object) -> str | None:
    """What a notebook shows. Without the `viz` extra there is none, and it shows the `repr`."""
    try:
        return cast(str, importlib.import_module("tensorflow_hs.viz").draw(graph).to_svg())
    except MissingExtraError:
        return None
