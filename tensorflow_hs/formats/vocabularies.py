"""Reads the text files that a model fills its lookup tables from, as it loads, so that no op opens a file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tensorflow_hs.errors import FormatError, RunError
from tensorflow_hs.formats.checkpoint import Guard
from tensorflow_hs.formats.converting.bodies import Nodes, controls, data, traced
from tensorflow_hs.formats.files import explained
from tensorflow_hs.formats.limits import Allowance
from tensorflow_hs.formats.ops.conversions import StringToNumber
from tensorflow_hs.formats.ops.strings import encoded
from tensorflow_hs.graph.dtypes import STRING, Array, DType
from tensorflow_hs.graph.records import NodeDef, node_name

_WHOLE_LINE, _LINE_NUMBER = -2, -1


def with_vocabularies(
    graph: Nodes, initializers: Iterable[str], guard: Guard, allowance: Allowance
) -> dict[str, NodeDef]:
    """The graph, in which each of the initializers that read a file takes its keys and values from constants."""
    found, opened = dict(graph), set[Path]()
    for node in map(graph.__getitem__, initializers):
        if node.op.startswith("InitializeTableFromTextFile") and (path := _path(graph, data(node)[-1])):
            with explained(f"in the vocabulary {path.name},"):
                if guard(path) in opened:
                    allowance.spend(path.stat().st_size, "reading it again")
                opened.add(path)
                found |= {
                    each.name: each for each in _filling(node, graph[node_name(node.input[0])], path.read_bytes())
                }
    return found


def _path(graph: Nodes, spelling: str) -> Path | None:
    """The constant behind a tensor. TensorFlow 2 first assigns an asset's path to a variable."""
    node = graph[node_name(traced(graph, spelling)[0])]
    if node.op == "ReadVariableOp":
        writes = [x for x in graph.values() if x.op == "AssignVariableOp" and x.input[:1] == node.input[:1]]
        node = graph.get(node_name(traced(graph, data(writes[0])[-1])[0]), node) if writes else node
    value = node.attr.get("value") if node.op == "Const" else None
    is_path = isinstance(value, np.ndarray) and value.dtype == STRING and value.size == 1
    return Path(os.fsdecode(value.item())) if is_path and value is not None else None


def _filling(node: NodeDef, table: NodeDef, content: bytes) -> Iterator[NodeDef]:
    lines = content.replace(b"\r", b"").removesuffix(b"\n").split(b"\n") if content else []
    size, offset = node.attr.get("vocab_size", -1), node.attr.get("offset", 0)
    if not all(isinstance(x, int) for x in (size, offset, node.attr.get("key_index"), node.attr.get("value_index"))):
        raise FormatError(f"the node {node.name!r} does not say which columns to take.")
    if size > len(lines):
        raise FormatError(f"there are {len(lines):,} lines, but the model wants {size:,}.")
    lines = lines if size < 0 else lines[:size]
    if b"" in lines:
        raise FormatError(f"line {lines.index(b'') + 1} is empty.")
    columns = {what: _column(lines, node.attr, what, table.attr.get(f"{what}_dtype")) for what in ("key", "value")}
    for what, column in columns.items():
        yield NodeDef(f"{node.name}.{what}s", "Const", attr={"dtype": column.dtype, "value": column})
    inputs = [node.input[0], f"{node.name}.keys", f"{node.name}.values", *controls(node)]
    op = "InitializeTableV2" if node.op.endswith("V2") else "InitializeTable"
    yield NodeDef(node.name, op, inputs, attr={"Tkey": columns["key"].dtype, "Tval": columns["value"].dtype})


def _column(lines: Sequence[bytes], attrs: Mapping[str, Any], what: str, dtype: DType | None) -> Array:
    index, delimiter = attrs[f"{what}_index"], encoded(attrs.get("delimiter", "\t"))
    if not isinstance(dtype, np.dtype) or not isinstance(delimiter, bytes) or not delimiter:
        raise FormatError(f"its table does not say how to read the {what}s.")
    if index == _LINE_NUMBER:
        return np.arange(offset := attrs.get("offset", 0), offset + len(lines), dtype=np.int64)
    try:
        texts = np.array(lines if index == _WHOLE_LINE else [line.split(delimiter)[index] for line in lines], STRING)
        return texts if dtype == STRING else StringToNumber(dtype).kernel(texts)
    except IndexError:
        raise FormatError(f"a line has no column {index}.") from None
    except RunError as error:
        raise FormatError(f"its table {error.message}") from None
