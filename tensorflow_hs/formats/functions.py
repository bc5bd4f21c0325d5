"""Inlines function calls, so that a model becomes plain ops, with a flat body for each branch and each loop.

A call `c` gives way to a copy of its function's nodes under `c/`. Its outputs become `c.output_0` and so on, and `c`
itself becomes a `NoOp` that waits for the function's effects, so that `^c` means what it did.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.converting.bodies import Body, controls, data, is_raw, tidied
from tensorflow_hs.formats.files import explained
from tensorflow_hs.formats.graph_def import NodeReader, Remainder
from tensorflow_hs.formats.library import CALLS, Function, FunctionName, Library, by_name, output_of_call
from tensorflow_hs.formats.limits import Limits, check_nesting, past_limit
from tensorflow_hs.formats.messages import parse
from tensorflow_hs.graph.records import NodeDef, node_name, spell

_NODE_BYTES = 64  # About what a name takes besides its letters.


class _Size(NamedTuple):
    """What a function comes to with its calls inlined."""

    depth: int
    nesting: int
    """How deep its branches and loops lie in one another."""
    nodes: int
    names: int
    bytes: int


class Inliner:
    """Flattens parts of one graph. Sizes are worked out first, and nothing is made that is past a limit."""

    def __init__(self, library: Library) -> None:
        self._library, self._limits = library, library.reader.limits
        self._sizes: dict[str, _Size] = {}
        self._bodies: dict[str, Body] = {}
        self._own_bytes = 0

    def inlined(self, nodes: Sequence[NodeDef]) -> dict[str, NodeDef]:
        """The nodes by name, with no calls among them. An output of a call must be spelled `output_of_call`."""
        top = Function(nodes)
        self._measure_callees(top)
        size, limit = self._size(top), self._limits.max_nodes
        if size.nodes > limit:
            raise past_limit(f"with its calls inlined it has {size.nodes:,} nodes", limit, "max_nodes")
        reader = self._library.reader
        reader.allowance.spend(max(0, size.bytes - self._own_bytes - _own_bytes(top)), "inlining its calls")
        return self._flat(top)

    def _flat(self, function: Function) -> dict[str, NodeDef]:
        return by_name("node", [(x.name, self._library.reader.charged(x)) for x in self._expand(function)])

    def _body(self, name: str) -> Body:
        if name not in self._bodies:
            function = self._library.function(name)
            results = [result.removesuffix(":0") for result in function.results]
            self._bodies[name] = Body(
                tidied(self._flat(function).values()), function.arguments, results, function.effects
            )
        return self._bodies[name]

    def _with_bodies(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._with_bodies, value))
        return self._body(value) if type(value) is FunctionName else value

    def _measure_callees(self, top: Function) -> None:
        """Sizes every function that is reached, each once and after those that it calls."""
        path: dict[str | None, Iterator[str]] = {None: (name for _, name in top.uses())}
        while path:
            caller = next(reversed(path))
            callee = next((name for name in path[caller] if name not in self._sizes), None)
            if callee is None:
                path.popitem()
                if caller is not None:
                    self._sizes[caller] = self._size(function := self._library.function(caller))
                    self._own_bytes += _own_bytes(function)
            elif callee in path:
                raise FormatError(f"the function {callee!r} calls itself, so its nesting is past any limit.")
            else:
                self._check_depth(len(path))
                path[callee] = (name for _, name in self._library.function(callee).uses())

    def _check_depth(self, depth: int) -> None:
        if depth > (limit := self._limits.max_call_depth):
            raise past_limit(f"its function calls nest {depth} deep", limit, "max_call_depth")

    def _size(self, function: Function) -> _Size:
        depth, nesting, nodes, size = 0, 0, len(function.nodes) + len(function.results), _own_bytes(function)
        names = sum(1 + len(node.input) for node in function.nodes) + 3 * len(function.results) + len(function.effects)
        for node, callee in function.uses():
            inner = self._sizes[callee]
            depth, nodes, names = max(depth, inner.depth + 1), nodes + inner.nodes, names + inner.names
            nesting = max(nesting, inner.nesting + (node.op not in CALLS))
            size += inner.bytes + inner.names * (len(node.name) + 1)
        self._check_depth(depth)
        check_nesting(nesting)
        return _Size(depth, nesting, nodes, names, size)

    def _expand(self, top: Function) -> Iterator[NodeDef]:
        pending = [(top, _Frame("", {}, (), ""))]
        while pending:
            function, frame = pending.pop()
            for inner in function.nodes:
                node = frame.placed(inner)
                if node.op in CALLS:
                    callee = self._library.function(node.attr["f"])
                    pending.append((callee, (yield from self._call(node, callee, frame.gate))))
                    continue
                if frame.gate and all(node_name(each) in frame.arguments for each in inner.input):
                    node = replace(node, input=(*node.input, *frame.gate))
                if any(Function([node]).uses()):
                    node = replace(node, attr={key: self._with_bodies(value) for key, value in node.attr.items()})
                yield node

    def _call(self, call: NodeDef, callee: Function, gate: tuple[str, ...]) -> Generator[NodeDef, None, _Frame]:
        """The nodes round a function's own, and the frame for those."""
        name, given = call.name, data(call)
        if len(given) != len(callee.arguments):
            raise FormatError(f"the call {name!r} has {len(given)} inputs for {len(callee.arguments)} arguments.")
        if controls(call):
            yield NodeDef(f"{name}.start", "NoOp", (*controls(call), *gate))
            gate = (f"^{name}.start",)
        frame = _Frame(f"{name}/", dict(zip(callee.arguments, given)), gate, call.device)
        yield NodeDef(name, "NoOp", (*map(frame.rename, callee.effects), *gate))
        results = list(map(frame.rename, callee.results))
        if (gradient := call.attr.get("_gradient")) is not None:
            # It takes the arguments and then the gradients of the results, and `overrides.py` has them the other way.
            body, count = self._body(gradient), len(results)
            body = replace(body, arguments=[*body.arguments[len(given) :], *body.arguments[: len(given)]])
            attr = {
                "_gradient_op_type": str(gradient),
                "_gradient": body,
                "_places": [*range(count, count + len(given))],
            }
            yield NodeDef(
                f"{name}.results",
                "IdentityN",
                [*results, *given, *given],
                attr={**attr, "T": [None] * (count + len(given))},
            )
            results = [spell(f"{name}.results", index) for index in range(count)]
        for index, (result, dtype) in enumerate(zip(results, callee.dtypes)):
            yield NodeDef(output_of_call(name, index), "Identity", (result, f"^{name}"), call.device, {"T": dtype})
        return frame


class _Frame(NamedTuple):
    """One call of a function."""

    prefix: str
    arguments: Mapping[str, str]
    gate: tuple[str, ...]
    """The control input that stands for all of the call's own."""
    device: str

    def placed(self, node: NodeDef) -> NodeDef:
        if not self.prefix:
            return node
        return replace(
            node, name=self.prefix + node.name, input=tuple(map(self.rename, node.input)), device=self.device
        )

    def rename(self, spelling: str) -> str:
        if spelling.startswith("^"):
            name = spelling[1:]
            return "^" + (node_name(self.arguments[name]) if name in self.arguments else self.prefix + name)
        return self.arguments.get(spelling) or self.prefix + spelling


def _own_bytes(function: Function) -> int:
    """The names and constants in one copy of a function."""
    nodes = function.nodes
    names = [*function.results, *function.effects, *(name for node in nodes for name in (node.name, *node.input))]
    arrays = [value for node in nodes for value in node.attr.values() if isinstance(value, np.ndarray)]
    return sum(_NODE_BYTES + len(name) for name in names) + sum(array.nbytes for array in arrays)


def without_calls(nodes: Mapping[str, NodeDef]) -> dict[str, NodeDef]:
    """The nodes of plain graphs, with the functions that came with them inlined. A call's outputs keep their names."""
    callers: dict[tuple[bytes, Limits], list[NodeDef]] = {}
    for node in nodes.values():
        if isinstance(node.unknown, Remainder) and node.unknown.library and is_raw(node, node.op):
            callers.setdefault((node.unknown.library, node.unknown.limits), []).append(node)
    found = dict(nodes)
    for (serialized, limits), each in callers.items():
        with explained("Cannot add the graph:"):
            library = Library(parse("FunctionDefLibrary", serialized), (), NodeReader(0, limits))
            named = [part for node in each for part in _named(library.resolved(node), library)]
            names = {node.name for node in each}
            found = tidied(
                [*(x for x in found.values() if x.name not in names), *Inliner(library).inlined(named).values()]
            )
    return found


def _named(node: NodeDef, library: Library) -> Iterator[NodeDef]:
    dtypes = library.function(node.attr["f"]).dtypes if node.op in CALLS else ()
    if not dtypes:
        yield node
        return
    yield (call := replace(node, name=f"{node.name}.call"))
    outputs = [output_of_call(call.name, index) for index in range(len(dtypes))]
    yield NodeDef(node.name, "IdentityN", outputs, node.device, {"T": dtypes})
