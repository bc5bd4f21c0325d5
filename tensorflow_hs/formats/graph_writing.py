"""Writes a `GraphDef` as TensorFlow's bytes or text, with all that its file said and we did not understand."""

from __future__ import annotations

import hashlib
import sys
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from tensorflow_hs.building.tensor import encode_output
from tensorflow_hs.errors import Error, FormatError
from tensorflow_hs.formats.attributes import write_attribute
from tensorflow_hs.formats.files import PathLike, explained
from tensorflow_hs.formats.graph_def import NodeReader, Remainder, is_text
from tensorflow_hs.formats.limits import Limits
from tensorflow_hs.formats.lowering.blocks import Function, blaming
from tensorflow_hs.formats.lowering.control import lowered
from tensorflow_hs.formats.messages import Message, as_text, new, parse, serialize
from tensorflow_hs.formats.signatures import signature_of, spread
from tensorflow_hs.formats.tensors import dtype_number
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import GraphDef, NodeDef, Output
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
        self._functions = {function.signature.name for function in self.proto.library.function}
        try:
            nodes = lowered(graph.node)
        except FormatError:
            if to_run:
                raise
            nodes = list(graph.node)  # a loop can be shown without its body
        for node in nodes:
            with blaming(node):
                self._add(node, self.proto.node)

    def _add(self, node: NodeDef, protos: Message) -> Message:
        if self._to_run and _has_python_kernel(node.definition):
            raise FormatError("its kernel is Python, which a file cannot hold. Compose it from built-in ops.")
        proto = protos.add(name=node.name, op=node.op, input=node.input, device=node.device)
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
        return proto

    def _attribute(self, key: str, value: Any) -> Message:
        if isinstance(value, Function):
            return new("AttrValue", func={"name": self._add_function(value)})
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

    def _add_function(self, function: Function) -> str:
        """Gives its name, which follows from all that is in it, so that no other graph has it for another function."""
        proto, nodes = new("FunctionDef"), {node.name: node for node in function.nodes}
        for node in function.nodes:
            with blaming(node):
                written = self._add(node, proto.node_def)
                written.input[:] = [_in_a_function(x, nodes) for x in node.input]
                written.attr.pop("_class", None)  # it names a node from outside
        signature = proto.signature
        for x in function.arguments:
            signature.input_arg.add(name=encode_output(x), type=dtype_number(x.type.dtype))
        for at, y in enumerate(function.results):
            signature.output_arg.add(name=f"result_{at}", type=dtype_number(y.type.dtype))
            proto.ret[f"result_{at}"] = _in_a_function(encode_output(y), nodes)
        signature.is_stateful = True
        signature.control_output.extend(function.effects)
        proto.control_ret.update({name: name for name in function.effects})
        signature.name = name = f"{function.label}_{hashlib.sha256(serialize(proto)).hexdigest()[:20]}"
        if name not in self._functions:
            self._functions.add(name)
            self.proto.library.function.append(proto)
        return name

    def _add_library(self, data: bytes) -> None:
        if data in self._libraries:
            return
        self._libraries.add(data)
        ours, theirs = self.proto.library, parse("FunctionDefLibrary", data)
        known = {function.signature.name: function for function in ours.function}
        for function in theirs.function:
            if (name := function.signature.name) not in known:
                ours.function.append(function)
                self._functions.add(name)
            elif known[name] != function:
                raise FormatError(f"its file and another both have a function {name!r}, and the two differ.")
        for field in ("gradient", "registered_gradients"):
            present = set(map(serialize, getattr(ours, field)))
            getattr(ours, field).extend(each for each in getattr(theirs, field) if serialize(each) not in present)


def _in_a_function(spelling: str, nodes: Mapping[str, NodeDef]) -> str:
    """There an output is "node:name:index", where the index counts within the named output."""
    if spelling.startswith("^") or (x := Output.parse(spelling)).name not in nodes:
        return spelling
    signature = signature_of(nodes[x.name].op)
    names = [output.name for output in spread(signature.outputs, nodes[x.name].attr)] if signature else []
    if x.index >= len(names):  # an op from an add-on, say, whose output mostly has this name
        return f"{x.name}:output:{x.index}"
    return f"{x.name}:{names[x.index]}:{x.index - names.index(names[x.index])}"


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
    """Writes a graph to a file that TensorFlow loads. A failure leaves what was at `path`.

    Loops and branches are written as TensorFlow's `While` and `If`. The variables' values are not written: for those,
    use `write_saved_model`.

    Args:
        graph: The nodes, such as `as_graph_def` gives.
        path: The file: text if its name ends in `.pbtxt`, and otherwise binary.

    Example:
        >>> import tempfile
        >>> import tensorflow_hs as hs
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     hs.write_graph_def(hs.as_graph_def(hs.placeholder([], name="x")), f"{folder}/graph.pbtxt")
        ...     hs.read_graph_def(f"{folder}/graph.pbtxt")
        <GraphDef of 1 nodes>
    """
    if not isinstance(graph, GraphDef):
        raise FormatError(f"write_graph_def needs a GraphDef, not {type(graph).__name__}. `as_graph_def` makes one.")
    proto = graph_message(graph)
    with explained(f"Cannot write the graph to {path}:"), replacing(path) as file:
        file.write(as_text(proto).encode() if is_text(path) else serialize(proto))
