"""Reads a `GraphDef` from TensorFlow's bytes or text. What we do not understand is carried along."""

from __future__ import annotations

import sys
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorflow_hs.errors import BuildError, FormatError
from tensorflow_hs.formats import summaries as summaries  # A graph from a file may hold these ops.
from tensorflow_hs.formats.attributes import Foreign, read_attribute, write_attribute
from tensorflow_hs.formats.files import PathLike, explained, read_text
from tensorflow_hs.formats.limits import MAX_CALL_DEPTH, MAX_EXPANDED_BYTES, MAX_NODES, Allowance, Limits
from tensorflow_hs.formats.messages import Message, has_misfit_fields, parse, parse_text, serialize
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.op import definition_of
from tensorflow_hs.graph.records import GraphDef, NodeDef

_LAST_WITHOUT_SCALAR_PLACEHOLDERS = 21
_FEW_OUTPUTS = 64
_OUTPUT_BYTES = 512  # About what it takes to hold the type of one.
_TEXT_SUFFIXES = (".pbtxt", ".txtpb", ".textproto")


@dataclass(frozen=True, slots=True)
class Remainder:
    """What a file said of a node that its `NodeDef` does not."""

    message: bytes
    """The fields that we do not read, and each attribute that we would have spelled another way."""
    library: bytes
    """The graph's functions, if the node calls one. They go with it into any other graph."""
    limits: Limits = Limits()
    """Those that hold when the functions are inlined."""


class NodeReader:
    """Reads the nodes of one file."""

    def __init__(self, producer: int, limits: Limits) -> None:
        self._producer, self.limits, self.allowance = producer, limits, Allowance(limits.max_expanded_bytes)
        self._seen: dict[bytes, tuple[Any, bool]] = {}
        self._shared: dict[tuple[object, ...], Attrs] = {}

    def attribute(self, node: Message, key: str) -> tuple[Any, bool]:
        """An attribute's value, and whether writing that value gives back the same bytes."""
        proto = node.attr[key]
        data = proto.SerializeToString()
        if data == b"\x3a\x00" and self._is_old_placeholder(node, key):  # shape {}
            return None, False
        if (found := self._seen.get(data)) is None:
            spent = self.allowance.spent
            try:
                value = read_attribute(proto, self.allowance)
            except FormatError as error:
                raise error.about(f"in attribute {key!r} of node {node.name!r},") from None
            found = value, isinstance(value, Foreign) or write_attribute(value).SerializeToString() == data
            if len(data) < 256 and spent == self.allowance.spent:  # Most attributes are a few, over and over.
                self._seen[data] = found
        return found

    def _is_old_placeholder(self, node: Message, key: str) -> bool:
        """In early graphs, and so in those that give no version, a placeholder's empty shape means any shape."""
        return self._producer <= _LAST_WITHOUT_SCALAR_PLACEHOLDERS and (node.op, key) == ("Placeholder", "shape")

    def node(self, proto: Message, functions: Container[str], library: bytes) -> NodeDef:
        """The node. Its message is left holding only the remainder."""
        name, op, inputs, device, attr = proto.name, sys.intern(proto.op), tuple(proto.input), proto.device, {}
        if not name or not op:
            lack = f"node {name!r} has no op" if name else "a node has no name"
            raise FormatError(f"{lack}: the graph is cut short, corrupt or something else.")
        calls = op in functions
        for key in sorted(proto.attr):
            value, exact = self.attribute(proto, key)
            attr[sys.intern(key)] = value
            calls = calls or type(value) is Foreign
            if exact:
                del proto.attr[key]
        for field in ("name", "op", "input", "device"):
            proto.ClearField(field)
        rest, library = proto.SerializeToString(), library if calls else b""
        unknown = Remainder(rest, library, self.limits) if rest or library else None
        return self.charged(NodeDef(name, op, inputs, device, self._attrs(attr), unknown=unknown))

    def charged(self, node: NodeDef) -> NodeDef:
        """The node, once its outputs are paid for: one number in a `Split` can declare a million."""
        given = node.attr.given if isinstance(node.attr, Attrs) else node.attr  # which is far quicker to go through
        if any(type(value) is int and value > _FEW_OUTPUTS for value in given.values()):
            count = 0
            with suppress(BuildError, TypeError):  # A node that makes no sense is refused when it joins a graph.
                count = definition_of(node.op, node.attr, None, None).outputs or 0
            self.allowance.spend(count * _OUTPUT_BYTES, f"the node {node.name!r}, with its {count:,} outputs,")
        return node

    def _attrs(self, attr: dict[str, Any]) -> Attrs:
        """Nodes with equal attributes share them, so a large graph takes less memory."""
        if any(isinstance(value, np.ndarray) for value in attr.values()):
            return Attrs(attr)
        key = (*attr, *map(type, attr.values()), *map(key_of, attr.values()))
        if key not in self._shared:
            self._shared[key] = Attrs(attr)
        return self._shared[key]


def _from_message(proto: Message, limits: Limits) -> GraphDef:
    if has_misfit_fields(proto):
        raise FormatError("it is another kind of message. If it is a SavedModel, give its folder to load_saved_model.")
    reader = NodeReader(proto.versions.producer, limits)
    functions = {function.signature.name for function in proto.library.function}
    library = serialize(proto.library)
    nodes = [reader.node(node, functions, library) for node in proto.node]
    proto.ClearField("node")
    if not nodes and proto.ByteSize() and not proto.ListFields():
        raise FormatError("it has none of a graph's fields: it is another kind of file.")
    return GraphDef(nodes, unknown=serialize(proto))


def graph_from_bytes(
    data: bytes,
    *,
    max_expanded_bytes: int = MAX_EXPANDED_BYTES,
    max_nodes: int = MAX_NODES,
    max_call_depth: int = MAX_CALL_DEPTH,
) -> GraphDef:
    """What `GraphDef.from_bytes` does."""
    with explained("Cannot read the graph:"):
        if not isinstance(data, bytes | bytearray | memoryview):
            raise FormatError(f"it must be bytes, not {type(data).__name__}. To read a file, use read_graph_def.")
        return _from_message(parse("GraphDef", bytes(data)), Limits(max_expanded_bytes, max_nodes, max_call_depth))


def is_text(path: PathLike) -> bool:
    """Whether a graph's file is text, going by its name."""
    return Path(path).suffix.lower() in _TEXT_SUFFIXES


def read_graph_def(
    path: PathLike,
    *,
    max_expanded_bytes: int = MAX_EXPANDED_BYTES,
    max_nodes: int = MAX_NODES,
    max_call_depth: int = MAX_CALL_DEPTH,
) -> GraphDef:
    """The graph in one of TensorFlow's files, to give to `add_graph_def`.

    Args:
        path: The file: text if its name ends in `.pbtxt`, and otherwise binary.
        max_expanded_bytes: The memory that the file may ask for beyond what it spells out, as when a constant lists
            fewer values than its shape holds.
        max_nodes: The nodes that its function calls may come to, when `add_graph_def` inlines them.
        max_call_depth: How deep those calls may nest.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     hs.write_graph_def(hs.as_graph_def(hs.placeholder([], name="x")), f"{folder}/graph.pb")
        ...     [node.name for node in hs.read_graph_def(f"{folder}/graph.pb").node]
        ['x']
    """
    with explained(f"Cannot read the graph in {path}:"):
        if is_text(path):
            proto = parse_text("GraphDef", read_text(Path(path)))
        else:
            try:
                proto = parse("GraphDef", Path(path).read_bytes())
            except FormatError as error:
                remedy = "If the file is text, end its name in .pbtxt. If it is a SavedModel, use load_saved_model."
                raise FormatError(f"{error.message} {remedy}") from error
        if not proto.ByteSize():
            raise FormatError("it is empty.")
        return _from_message(proto, Limits(max_expanded_bytes, max_nodes, max_call_depth))
