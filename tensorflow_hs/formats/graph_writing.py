"""Writes a `GraphDef` as TensorFlow's bytes or text, with all that its file said and we did not understand."""

from __future__ import annotations

import sys
from collections.abc import Container
from typing import Any

import numpy as np

from tensorflow_hs.errors import Error, FormatError
from tensorflow_hs.formats.attributes import write_attribute
from tensorflow_hs.formats.files import PathLike, explained
from tensorflow_hs.formats.graph_def import NodeReader, Remainder, is_text
from tensorflow_hs.formats.limits import Limits
from tensorflow_hs.formats.messages import Message, as_text, new, parse, serialize
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import GraphDef, NodeDef
from tensorflow_hs.replacing import replacing

PRODUCER = 1994
"""The version of the graph format that we write."""


class _GraphWriter:
    def __init__(self, graph: GraphDef, *, to_run: bool) -> None:
        unread = graph.unknown
        self.proto = new("GraphDef", versions={"producer": PRODUCER}) if unread is None else parse("GraphDef", unread)
        self._to_run = to_run
        self._reader = NodeReader(self.proto.versions.producer, Limits(sys.maxsize))
        self._written: dict[object, Message] = {}
        self._libraries = {b"", serialize(self.proto.library)}
        for node in graph.node:
            try:
                self._add(node)
            except (Error, TypeError, ValueError) as error:
                reason = error.message if isinstance(error, Error) else f"{error}."
                raise FormatError(f"Cannot write the {node.op} node {node.name!r}: {reason}", node.origin) from error

    def _add(self, node: NodeDef) -> None:
        if self._to_run and _has_python_kernel(node.definition):
            raise FormatError("its kernel is Python, which a file cannot hold. Compose it from built-in ops.")
        proto = self.proto.node.add(name=node.name, op=node.op, input=node.input, device=node.device)
        kept: Container[str] = ()
        if isinstance(node.unknown, Remainder):
            proto.MergeFromString(node.unknown.message)
            self._add_library(node.unknown.library)
            for key in list(proto.attr):  # The file's spelling stands for as long as it means the node's value.
                if key not in node.attr or key_of(self._reader.attribute(proto, key)[0]) != key_of(node.attr[key]):
                    del proto.attr[key]
            kept = set(proto.attr)
        for key, value in node.attr.items():
            if key not in kept:
                proto.attr[key].CopyFrom(self._attribute(key, value))

    def _attribute(self, key: str, value: Any) -> Message:
        common = isinstance(value, str | int | np.dtype)
        if common and (found := self._written.get((type(value), value))) is not None:
            return found
        try:
            found = write_attribute(value)
        except Error as error:
            if self._to_run:
                raise error.about(f"in attribute {key!r},") from None
            found = write_attribute(repr(value))
        if common:
            self._written[type(value), value] = found
        return found

    def _add_library(self, data: bytes) -> None:
        if data in self._libraries:
            return
        self._libraries.add(data)
        ours, theirs = self.proto.library, parse("FunctionDefLibrary", data)
        known = {function.signature.name: function for function in ours.function}
        for function in theirs.function:
            if (name := function.signature.name) not in known:
                ours.function.append(function)
            elif known[name] != function:
                raise FormatError(f"its file and another both have a function {name!r}, and the two differ.")
        for field in ("gradient", "registered_gradients"):
            present = set(map(serialize, getattr(ours, field)))
            getattr(ours, field).extend(each for each in getattr(theirs, field) if serialize(each) not in present)


def _has_python_kernel(op: Op) -> bool:
    return not op.built_in and type(op).kernel is not Op.kernel


def graph_message(graph: GraphDef) -> Message:
    """The message of a graph that is to be run."""
    return _GraphWriter(graph, to_run=True).proto


def graph_to_bytes(graph: GraphDef, *, to_run: bool = True) -> bytes:
    """What `GraphDef.to_bytes` does. A graph that is only to be looked at may have nodes whose kernel is Python."""
    proto = _GraphWriter(graph, to_run=to_run).proto
    with explained("Cannot write the graph:"):
        return serialize(proto)


def write_graph_def(graph: GraphDef, path: PathLike) -> None:
    """Writes a file that TensorFlow loads: text if the name ends in `.pbtxt`, and otherwise binary.

    A failure leaves what was at `path`.
    """
    if not isinstance(graph, GraphDef):
        raise FormatError(f"write_graph_def needs a GraphDef, not {type(graph).__name__}. `as_graph_def` makes one.")
    proto = graph_message(graph)
    with explained(f"Cannot write the graph to {path}:"), replacing(path) as file:
        file.write(as_text(proto).encode() if is_text(path) else serialize(proto))
