"""Inlines function calls, so that a model becomes one flat graph of plain ops.

A call `c` gives way to a copy of its function's nodes under `c/`. Its outputs become `c.output_0` and so on, and `c`
itself becomes a `NoOp` that waits for the function's effects, so that `^c` means what it did.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.attributes import read_attribute
from tensorflow_hs.formats.files import explained
from tensorflow_hs.formats.graph_def import NodeReader
from tensorflow_hs.formats.limits import Allowance, past_limit
from tensorflow_hs.formats.messages import Message, new
from tensorflow_hs.graph.records import NodeDef, node_name

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_NODE_BYTES = 64  # About what a name takes besides its letters.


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


@dataclass(frozen=True)
class _Body:
    """A function, or the graph round all calls. Each input is the name of an argument, "node:index" or "^node"."""

    nodes: list[NodeDef]
    calls: Mapping[str, str]
    """The function that each calling node calls."""
    arguments: tuple[str, ...] = ()
    results: tuple[str, ...] = ()
    result_attrs: tuple[Mapping[str, Any], ...] = ()
    effects: tuple[str, ...] = ()


class _Size(NamedTuple):
    """What a body comes to with its calls inlined."""

    depth: int
    nodes: int
    names: int
    bytes: int


class Inliner:
    """Flattens parts of one `MetaGraphDef`. Devices and notes for TensorFlow's own passes (`_class`) are dropped."""

    def __init__(self, meta_graph: Message, allowance: Allowance, max_nodes: int, max_call_depth: int) -> None:
        graph = meta_graph.graph_def
        self._allowance, self._max_nodes, self._max_call_depth = allowance, max_nodes, max_call_depth
        self._reader = NodeReader(graph.versions.producer, allowance)
        self._ops = {op.name: op for op in meta_graph.meta_info_def.stripped_op_list.op}
        self._defaults: dict[str, dict[str, Any]] = {}
        self._functions = _by_name("function", [(each.signature.name, each) for each in graph.library.function])
        self._nodes = _by_name("node", [(node.name, node) for node in graph.node])
        self._bodies: dict[str, _Body] = {}
        self._sizes: dict[str, _Size] = {}

    def flat_name(self, tensor: str) -> str:
        """What a tensor of the graph is called once calls are inlined."""
        name, _, index = tensor.partition(":")
        if name.startswith("^"):
            return name
        return _output(name, index or "0", is_call=self._callee(self._find(name)) is not None)

    def flatten(self, roots: Iterable[str]) -> dict[str, NodeDef]:
        """The nodes that the roots need, by name, with no calls among them."""
        protos = [self._nodes[name] for name in needed(lambda name: self._find(name).input, roots)]
        top = _Body([self._node(proto, self.flat_name) for proto in protos], self._calls(protos))
        self._measure_callees(top)
        size = self._size(top)
        if size.nodes > self._max_nodes:
            raise past_limit(f"with its calls inlined it has {size.nodes:,} nodes", self._max_nodes, "max_nodes")
        spelled_out = sum(map(_own_bytes, [top, *self._bodies.values()]))
        self._allowance.spend(max(0, size.bytes - spelled_out), "inlining its calls")
        return _by_name("node", [(node.name, self._reader.charged(node)) for node in self._expand(top)])

    def _find(self, name: str) -> Message:
        if name not in self._nodes:
            raise FormatError(f"the graph refers to a node {name!r}, which is missing.")
        return self._nodes[name]

    def _callee(self, node: Message) -> str | None:
        if node.op in _CALLS:
            return str(node.attr["f"].func.name)
        return node.op if node.op in self._functions else None

    def _calls(self, nodes: Iterable[Message]) -> dict[str, str]:
        return {node.name: callee for node in nodes if (callee := self._callee(node)) is not None}

    def _node(self, proto: Message, rename: Callable[[str], str]) -> NodeDef:
        """A node, with the attributes that were stripped for being at their default put back."""
        if proto.op not in self._defaults:
            declared = self._ops[proto.op].attr if proto.op in self._ops else ()
            self._defaults[proto.op] = {
                attr.name: read_attribute(attr.default_value, self._allowance)
                for attr in declared
                if attr.HasField("default_value")
            }
        given = {key: self._reader.attribute(proto, key)[0] for key in sorted(proto.attr) if not key.startswith("_")}
        return NodeDef(proto.name, proto.op, tuple(map(rename, proto.input)), attr=self._defaults[proto.op] | given)

    def _body(self, name: str) -> _Body:
        if name not in self._bodies:
            if name not in self._functions:
                raise FormatError(f"a node calls the function {name!r}, which is missing.")
            with explained(f"in function {name!r},"):
                self._bodies[name] = self._read_function(self._functions[name])
        return self._bodies[name]

    def _read_function(self, function: Message) -> _Body:
        signature = function.signature
        arguments = _by_name("argument", [(argument.name, argument) for argument in signature.input_arg])
        nodes = _by_name("node", [(node.name, node) for node in function.node_def])
        calls = self._calls(function.node_def)

        def rename(spelling: str) -> str:
            """In a function an output is "node:name:index", where the index counts within the named output."""
            name, *rest = spelling.removeprefix("^").split(":")
            if not rest and (name in arguments or (spelling.startswith("^") and name in nodes)):
                return spelling
            if name not in nodes or len(rest) != 2 or not (rest[1].isdecimal() and len(rest[1]) < 10):
                raise FormatError(f"the input {spelling!r} is missing.")
            index = self._first_index(nodes[name], rest[0]) + int(rest[1])
            return _output(name, str(index), is_call=name in calls)

        return _Body(
            [self._node(node, rename) for node in function.node_def],
            calls,
            tuple(arguments),
            tuple(rename(function.ret.get(result.name, result.name)) for result in signature.output_arg),
            tuple({"T": read_attribute(new("AttrValue", type=x.type), self._allowance)} for x in signature.output_arg),
            tuple(rename(f"^{name}") for name in sorted(function.control_ret.values())),
        )

    def _first_index(self, node: Message, output: str) -> int:
        """Where a named output starts among all the outputs of a node."""
        if node.op in _CALLS:
            return 0
        op: Message = self._functions[node.op].signature if node.op in self._functions else self._ops.get(node.op)
        index = 0
        for each in op.output_arg if op else ():
            if each.name == output:
                return index
            if key := each.number_attr or each.type_list_attr:
                default = next((attr.default_value for attr in op.attr if attr.name == key), new("AttrValue"))
                value = node.attr.get(key, default)
                index += value.i if each.number_attr else len(value.list.type)
            else:
                index += 1
        raise FormatError(f"the model's list of ops gives {node.op} no output named {output!r}.")

    def _measure_callees(self, top: _Body) -> None:
        """Sizes every function that is reached, each once and after those that it calls."""
        path: dict[str | None, Iterator[str]] = {None: iter(top.calls.values())}
        while path:
            caller = next(reversed(path))
            callee = next((name for name in path[caller] if name not in self._sizes), None)
            if callee is None:
                path.popitem()
                if caller is not None:
                    self._sizes[caller] = self._size(self._bodies[caller])
            elif callee in path:
                raise FormatError(f"the function {callee!r} calls itself, so its nesting is past any limit.")
            else:
                self._check_depth(len(path))
                path[callee] = iter(self._body(callee).calls.values())

    def _check_depth(self, depth: int) -> None:
        if depth > self._max_call_depth:
            raise past_limit(f"its function calls nest {depth} deep", self._max_call_depth, "max_call_depth")

    def _size(self, body: _Body) -> _Size:
        depth, nodes, size = 0, len(body.nodes) + len(body.results), _own_bytes(body)
        names = sum(1 + len(node.input) for node in body.nodes) + 3 * len(body.results) + len(body.effects)
        for name, callee in body.calls.items():
            inner = self._sizes[callee]
            depth, nodes, names = max(depth, inner.depth + 1), nodes + inner.nodes, names + inner.names
            size += inner.bytes + inner.names * (len(name) + 1)
        self._check_depth(depth)
        return _Size(depth, nodes, names, size)

    def _expand(self, top: _Body) -> Iterator[NodeDef]:
        pending = [(top, _Frame("", {}, ()))]
        while pending:
            body, frame = pending.pop()
            for node in body.nodes:
                name, inputs = frame.prefix + node.name, tuple(map(frame.rename, node.input))
                if node.name not in body.calls:
                    starts = all(node_name(each) in frame.arguments for each in node.input)
                    yield NodeDef(name, node.op, inputs + frame.gate if starts else inputs, attr=node.attr)
                    continue
                callee = self._bodies[body.calls[node.name]]
                data = [each for each in inputs if not each.startswith("^")]
                if len(data) != len(callee.arguments):
                    raise FormatError(
                        f"the call {name!r} has {len(data)} inputs for {len(callee.arguments)} arguments."
                    )
                gate = frame.gate
                if controls := [each for each in inputs if each.startswith("^")]:
                    yield NodeDef(f"{name}.start", "NoOp", (*controls, *gate))
                    gate = (f"^{name}.start",)
                inner = _Frame(f"{name}/", dict(zip(callee.arguments, data)), gate)
                yield NodeDef(name, "NoOp", (*map(inner.rename, callee.effects), *gate))
                for index, (result, attr) in enumerate(zip(callee.results, callee.result_attrs)):
                    yield NodeDef(f"{name}.output_{index}", "Identity", (inner.rename(result), f"^{name}"), attr=attr)
                pending.append((callee, inner))


class _Frame(NamedTuple):
    """One call of a function."""

    prefix: str
    arguments: Mapping[str, str]
    gate: tuple[str, ...]
    """The control input that stands for all of the call's own."""

    def rename(self, spelling: str) -> str:
        if spelling.startswith("^"):
            name = spelling[1:]
            return "^" + (node_name(self.arguments[name]) if name in self.arguments else self.prefix + name)
        return self.arguments.get(spelling) or self.prefix + spelling


def _output(name: str, index: str, *, is_call: bool) -> str:
    return f"{name}.output_{index}:0" if is_call else f"{name}:{index}"


def _own_bytes(body: _Body) -> int:
    """The names and constants in one copy of a body."""
    names = [*body.results, *body.effects, *(name for node in body.nodes for name in (node.name, *node.input))]
    arrays = [value for node in body.nodes for value in node.attr.values() if isinstance(value, np.ndarray)]
    return sum(_NODE_BYTES + len(name) for name in names) + sum(array.nbytes for array in arrays)


def _by_name(what: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise FormatError(f"the {what} name {name!r} is repeated.")
        found[name] = value
    return found
