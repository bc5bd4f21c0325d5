"""Works out, from a model's own restore op, which tensor of its checkpoint goes into which variable.

That op is never run, since it would open files. Its assignments are kept, and what it would read is fed to them.
"""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.checkpoint import Guard, read_tensors
from tensorflow_hs.formats.converting.bodies import needed
from tensorflow_hs.graph.dtypes import STRING, Array, dtype_name
from tensorflow_hs.graph.records import NodeDef, Output, node_name
from tensorflow_hs.graph.shapes import Dims, compatible, show

_WRITES = ("Assign", "InitializeTable", "LookupTableImport", "LookupTableInsert")
_READS = ("Restore", "RestoreSlice", "RestoreV2")
_ON_THE_WAY = ("Identity", "Reshape", "Const")
_SLICE = re.compile(r"((?:\d{1,18} )+)((?:-|\d{1,18},\d{1,18})(?::(?:-|\d{1,18},\d{1,18}))*)")


@dataclass(frozen=True)
class Restoration:
    """Nodes that give the variables their values."""

    nodes: list[NodeDef]
    writes: list[NodeDef]
    feeds: dict[str, Array]
    """The value of each placeholder among the nodes."""


def writes_to(graph: Mapping[str, NodeDef], targets: Container[str]) -> list[NodeDef]:
    """The nodes that set a variable, or fill a table, among the targets."""
    return [n for n in graph.values() if n.op.startswith(_WRITES) and n.input and node_name(n.input[0]) in targets]


def restoration(saver: Mapping[str, NodeDef], model: Mapping[str, NodeDef], prefix: Path, guard: Guard) -> Restoration:
    """Restores the variables that are in `model`, and no others: an optimizer's slots are not even read."""
    writes = writes_to(saver, model)
    sources: dict[str, tuple[str, str, object]] = {}

    def data_inputs(name: str) -> list[str]:
        node = saver[name]
        return [] if node.op in _READS or name in model else [each for each in node.input if not each.startswith("^")]

    def fed(spelling: str) -> str:
        output = Output.parse(spelling)
        if saver[output.name].op not in _READS:
            return spelling
        placeholder = f"{output.name}.tensor_{output.index}"
        sources[placeholder] = _source(saver, saver[output.name], output.index)
        return placeholder

    nodes = []
    for name in needed(data_inputs, [write.name for write in writes]):
        if name in model or (node := saver[name]).op in _READS:
            continue
        if not node.op.startswith(_WRITES) and node.op not in _ON_THE_WAY:
            raise FormatError(f"it restores a variable in a way of its own, with the {node.op} node {name!r}.")
        nodes.append(replace(node, input=tuple(map(fed, data_inputs(name)))))

    tensors = read_tensors(prefix, {key for key, _, _ in sources.values()}, guard) if sources else {}
    feeds = {name: _restored(tensors, *source) for name, source in sources.items()}
    # They have no shapes, as what a restore op gives has none: TensorFlow's rule for a table's keys depends on that.
    nodes += [NodeDef(name, "Placeholder", attr={"dtype": x.dtype, "shape": None}) for name, x in feeds.items()]
    _check_fit(writes, model, {node.name: node for node in nodes}, feeds)
    return Restoration(nodes, writes, feeds)


def _source(saver: Mapping[str, NodeDef], read: NodeDef, index: int) -> tuple[str, str, object]:
    """The key, slice and dtype of one output of a restore node."""

    def text(position: int) -> str:
        value = saver[node_name(read.input[position])].attr.get("value") if position < len(read.input) else None
        if not isinstance(value, np.ndarray) or value.dtype != STRING or index >= value.size:
            raise FormatError(f"the {read.op} node {read.name!r} does not say which tensor it reads.")
        return str(value.flat[index].decode(errors="surrogateescape"))

    dtypes = read.attr.get("dtypes", (read.attr.get("dt"),))
    dtype = dtypes[index] if isinstance(dtypes, tuple) and index < len(dtypes) else None
    return text(1), "" if read.op == "Restore" else text(2), dtype


def _restored(tensors: Mapping[str, Array], key: str, part: str, dtype: object) -> Array:
    """A tensor, or a part of it: "4 6 0,2:-" is the first two rows of a 4 by 6 matrix."""
    if key not in tensors:
        raise FormatError(f"its checkpoint lacks the tensor {key!r}.")
    whole = tensors[key]
    if isinstance(dtype, np.dtype) and whole.dtype != dtype:
        raise FormatError(f"its checkpoint has {key!r} as {dtype_name(whole.dtype)}, not {dtype_name(dtype)}.")
    if not part:
        return whole
    found = _SLICE.fullmatch(part)
    if not found or tuple(map(int, found[1].split())) != whole.shape or found[2].count(":") + 1 != whole.ndim:
        raise FormatError(f"it wants the slice {part!r} of {key!r}, whose shape is {show(whole.shape)}.")
    extents = [[] if extent == "-" else list(map(int, extent.split(","))) for extent in found[2].split(":")]
    return whole[tuple(slice(extent[0], sum(extent)) if extent else slice(None) for extent in extents)]


def _check_fit(
    writes: list[NodeDef], model: Mapping[str, NodeDef], nodes: Mapping[str, NodeDef], feeds: Mapping[str, Array]
) -> None:
    """Finds a checkpoint of another model now, while the session is untouched."""
    for write in writes:
        variable = model[node_name(write.input[0])]
        dtype, shape = variable.attr.get("dtype"), variable.attr.get("shape")
        if not write.op.startswith("Assign") or write.name not in nodes:
            continue
        if not isinstance(dtype, np.dtype):
            raise FormatError(f"the variable {variable.name!r} is of {dtype!r}, which numpy has no dtype for.")
        behind = needed(
            lambda name: nodes[name].input if name in nodes and nodes[name].op == "Identity" else (),
            nodes[write.name].input[1:2],
        )
        value = feeds.get(behind[-1]) if behind else None
        checked = isinstance(shape, Dims) and (write.op != "Assign" or write.attr.get("validate_shape", True))
        if value is not None and checked and not compatible(shape, value.shape):
            raise FormatError(
                f"the variable {variable.name!r} has shape {show(shape)}, but its checkpoint holds {show(value.shape)}."
            )
