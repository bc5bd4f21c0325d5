"""Reads the functions of a graph's library as lists of nodes, each function when it is first needed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.attributes import Foreign, read_attribute
from tensorflow_hs.formats.converting.bodies import controls, data
from tensorflow_hs.formats.files import explained
from tensorflow_hs.formats.graph_def import NodeReader, Remainder
from tensorflow_hs.formats.messages import Message, new, serialize
from tensorflow_hs.formats.signatures import Argument, signature_of
from tensorflow_hs.graph.records import NodeDef, Output

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_LOOPS_AND_BRANCHES = ("While", "If", "Case")
_OVERRIDE = "_gradient_op_type"


class FunctionName(str):
    """An attribute that names a function which is to be inlined, or to become a body."""

    __slots__ = ()


class CustomGradient(NamedTuple):
    """What a model says of the gradient of one `IdentityN`, which `tf.custom_gradient` made."""

    function: str
    places: Sequence[int]
    """For each result of that function, the input whose gradient it is."""
    captures: Sequence[str]
    """The tensors that the function takes after the gradients of the outputs."""


@dataclass(frozen=True)
class Function:
    """A function, or the graph round all calls. Each input is the name of an argument, "node:index" or "^node"."""

    nodes: Sequence[NodeDef]
    arguments: Sequence[str] = ()
    results: Sequence[str] = ()
    dtypes: Sequence[Any] = ()
    """Those of the results."""
    effects: Sequence[str] = ()

    def uses(self) -> Iterator[tuple[NodeDef, str]]:
        """Each function that a node names, with that node."""
        for node in self.nodes:
            for value in node.attr.values():
                names = value if type(value) is tuple else [value]
                yield from ((node, name) for name in names if type(name) is FunctionName)


def output_of_call(name: str, index: int | str) -> str:
    """The node that gives an output of a call, once that is inlined."""
    return f"{name}.output_{index}"


def by_name(what: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """A dict, in which no name may come twice."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise FormatError(f"the {what} name {name!r} is repeated.")
        found[name] = value
    return found


class Library:
    """Devices and notes for TensorFlow's own passes (`_class`) are dropped from the nodes that it reads."""

    def __init__(
        self, proto: Message, ops: Iterable[Message], reader: NodeReader, custom: Mapping[str, CustomGradient] = {}
    ) -> None:
        self.reader, self._custom = reader, custom
        self._proto = proto
        self._protos = by_name("function", [(each.signature.name, each) for each in proto.function])
        self._gradients = {each.function_name: FunctionName(each.gradient_func) for each in proto.gradient}
        self._ops = {op.name: op for op in ops}
        self._defaults: dict[str, dict[str, Any]] = {}
        self._functions: dict[str, Function] = {}
        self._unlisted: dict[str, str] = {}
        """The one output that is used of each op type that we know nothing of."""

    def is_call(self, op_type: str) -> bool:
        return op_type in CALLS or op_type in self._protos

    def node(self, proto: Message, rename: Callable[[str], str]) -> NodeDef:
        """A node, with the attributes that were stripped for being at their default put back."""
        return self.resolved(NodeDef(proto.name, proto.op, tuple(map(rename, proto.input)), attr=self._attrs(proto)))

    def _attrs(self, proto: Message) -> dict[str, Any]:
        if proto.op not in self._defaults:
            declared = self._ops[proto.op].attr if proto.op in self._ops else ()
            self._defaults[proto.op] = {
                attr.name: read_attribute(attr.default_value, self.reader.allowance)
                for attr in declared
                if attr.HasField("default_value")
            }
        keys = [key for key in sorted(proto.attr) if not key.startswith("_") or key == _OVERRIDE]
        return self._defaults[proto.op] | {key: self.reader.attribute(proto, key)[0] for key in keys}

    def resolved(self, node: NodeDef) -> NodeDef:
        """A call, a loop or a branch, with a `FunctionName` for each function. Any other node keeps the library."""
        named = {key: x.functions() for key, x in node.attr.items() if isinstance(x, Foreign) and x.functions()}
        names = {key: tuple(map(FunctionName, each)) for key, each in named.items()}
        op = node.op.removeprefix("Stateless")
        if self.is_call(node.op):
            [callee] = names.get("f", [FunctionName("")])[:1] if node.op in CALLS else [FunctionName(node.op)]
            gradient = {"_gradient": self._gradients[callee]} if callee in self._gradients else {}
            return NodeDef(node.name, CALLS[0], node.input, node.device, {"f": callee, **gradient})
        if op in _LOOPS_AND_BRANCHES:
            keys = {"While": ["cond", "body"], "If": ["else_branch", "then_branch"], "Case": ["branches"]}[op]
            if not names.keys() >= {*keys}:
                raise FormatError(f"the {node.op} node {node.name!r} lacks one of the functions {keys}.")
            functions = [name for key in keys for name in names[key]]
            attr = dict(zip(keys, functions)) if op == "While" else {"branches": functions}
            types = {key: node.attr[key] for key in ("T", "Tcond", "Tin", "Tout", "output_shapes") if key in node.attr}
            return NodeDef(node.name, op, node.input, node.device, {**attr, **types})
        return replace(node, unknown=self._remainder) if names and node.unknown is None else node

    @functools.cached_property
    def _remainder(self) -> Remainder:
        return Remainder(b"", serialize(self._proto))

    def function(self, name: str) -> Function:
        if name not in self._functions:
            if name not in self._protos:
                raise FormatError(f"a node calls the function {str(name)!r}, which is missing.")
            with explained(f"in function {str(name)!r},"):
                self._functions[name] = self._read(self._protos[name])
        return self._functions[name]

    def _read(self, function: Message) -> Function:
        signature = function.signature
        arguments = by_name("argument", [(argument.name, argument) for argument in signature.input_arg])
        protos = by_name("node", [(node.name, node) for node in function.node_def])

        def output(name: str, index: int) -> str:
            return f"{output_of_call(name, index)}:0" if self.is_call(protos[name].op) else f"{name}:{index}"

        def rename(spelling: str) -> str:
            """In a function an output is "node:name:index", where the index counts within the named output."""
            name, *rest = spelling.removeprefix("^").split(":")
            if not rest and (name in arguments or (spelling.startswith("^") and name in protos)):
                return spelling
            if name not in protos or len(rest) != 2 or not (rest[1].isdecimal() and len(rest[1]) < 10):
                raise FormatError(f"the input {spelling!r} is missing.")
            return output(name, self._first_index(protos[name], rest[0]) + int(rest[1]))

        nodes: dict[str, NodeDef] = {}
        for name, proto in protos.items():
            node = self.node(proto, rename)
            custom = self._custom.get(str(node.attr.get(_OVERRIDE))) if node.op == "IdentityN" else None
            captures = [Output.parse(x) for x in custom.captures] if custom else []
            if (
                custom
                and custom.function in self._protos
                and all(x.name in nodes or x.name in arguments for x in captures)
            ):
                extra = [output(x.name, x.index) if x.name in nodes else x.name for x in captures]
                attr = {**node.attr, "_gradient": FunctionName(custom.function), "_places": custom.places}
                node = replace(node, input=[*data(node), *extra, *controls(node)], attr=attr)
            nodes[name] = node
        return Function(
            list(nodes.values()),
            list(arguments),
            [rename(function.ret.get(result.name, result.name)) for result in signature.output_arg],
            [read_attribute(new("AttrValue", type=x.type), self.reader.allowance) for x in signature.output_arg],
            [rename(f"^{name}") for name in sorted(function.control_ret.values())],
        )

    def _first_index(self, node: Message, output: str) -> int:
        """Where a named output starts among all the outputs of a node.

        A model lists its op types, though before TensorFlow 2.4 only those outside functions. A plain graph does not.
        """
        op: Message = self._protos[node.op].signature if node.op in self._protos else self._ops.get(node.op)
        if op is not None:
            outputs: Sequence[Argument] = [
                Argument(x.name, "", x.number_attr or x.type_list_attr) for x in op.output_arg
            ]
        elif signature := signature_of(node.op):
            outputs = signature.outputs
        elif self._unlisted.setdefault(node.op, output) == output:
            return 0
        else:
            raise FormatError(f"nothing says in which order the outputs of {node.op} come.")
        names = [each.name for each in outputs]
        if output not in names:
            raise FormatError(f"{node.op} has no output named {output!r}.")
        before = outputs[: names.index(output)]
        attrs = self._attrs(node) if any(each.count_attr for each in before) else {}
        return sum(each.length(attrs) for each in before)
