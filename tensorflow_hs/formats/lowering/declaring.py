"""What an op with no definition gives has no dtype here, but in a function TensorFlow wants every dtype declared."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tensorflow_hs.formats.signatures import signature_of, spread
from tensorflow_hs.formats.tensors import DTYPES
from tensorflow_hs.graph.dtypes import INT32
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph
from tensorflow_hs.graph.order import SERIAL
from tensorflow_hs.graph.records import NodeDef, Output
from tensorflow_hs.graph.types import UNKNOWN, TensorType


def declared_type(node: NodeDef, index: int) -> TensorType:
    """The type of a node's output, with the dtype that TensorFlow's signatures say it has."""
    todo, seen = [node] * (node.output_type(index).dtype is None), {node.name}
    for each in todo:  # which grows meanwhile
        for parent, at in each.sources:
            if parent.output_type(at).dtype is None and parent.name not in seen:
                seen.add(parent.name)
                todo.append(parent)
    done: dict[str, NodeDef] = {}
    for each in sorted(todo, key=SERIAL):
        done[each.name] = declared(each, [done.get(x.name, x).output_type(at).dtype for x, at in each.sources])
    return done.get(node.name, node).output_type(index)


def declared(node: NodeDef, dtypes: Sequence[Any]) -> NodeDef:
    """The node with the attributes and the outputs' dtypes that follow from those of its inputs, in its bodies too."""
    op, attr = node.definition, node.attr
    if isinstance(op, ControlFlow):
        op = op.with_graphs(lambda graph: _declared_graph(graph, dtypes))
        graph = op.graphs[0]
        found = [*(name and graph.types.get(name, UNKNOWN).dtype for name in graph.results), INT32][: len(node.types)]
        return replace(node, definition=op, types=_with_dtypes(node.types, found))
    if (signature := signature_of(node.op)) is None:
        return node
    given = {x.dtype: dtype for x, dtype in zip(spread(signature.inputs, attr), dtypes) if dtype is not None}
    attr = {key: dtype for key, dtype in given.items() if key.isidentifier()} | dict(attr)
    found = []
    for x in signature.outputs:
        each = DTYPES.get(int(x.dtype)) if x.dtype.isdigit() else attr.get(x.dtype)
        listed = attr.get(x.count_attr)
        found += listed if isinstance(listed, tuple) else [each] * x.length(attr)
    return replace(node, attr=attr, types=_with_dtypes(node.types, found))


def _with_dtypes(types: Sequence[TensorType], dtypes: Sequence[Any]) -> tuple[TensorType, ...]:
    """A node from a file may not even have said how many outputs it has."""
    listed = [*types, *[UNKNOWN] * (len(dtypes) - len(types))]
    return tuple(
        replace(x, dtype=dtypes[at]) if x.dtype is None and at < len(dtypes) else x for at, x in enumerate(listed)
    )


def _declared_graph(graph: FunctionGraph, dtypes: Sequence[Any]) -> FunctionGraph:
    parameters = [replace(x, types=_with_dtypes(x.types, [dtype])) for x, dtype in zip(graph.parameters, dtypes)]
    done = {node.name: node for node in parameters}
    for node in graph.nodes:
        operands = map(Output.parse, node.operands)
        done[node.name] = declared(node, [done[x.name].output_type(x.index).dtype for x in operands])
    return FunctionGraph(tuple(parameters), tuple(done[node.name] for node in graph.nodes), graph.results)
