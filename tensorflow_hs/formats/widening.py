"""TensorFlow lacks kernels for some dtypes that ours take. Such an op is written in a wider dtype, between casts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from tensorflow_hs.formats.signatures import signature_of, spread
from tensorflow_hs.formats.tensors import dtype_number
from tensorflow_hs.graph.dtypes import INT32, INTEGERS, DType
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, Output, spell

_WIDER = {
    **dict.fromkeys(["bool", "int8", "uint8", "int16", "uint16"], ("int32", "int64")),
    **dict.fromkeys(["int32", "uint32"], ("int64",)),
    "float16": ("float32", "float64"),
    "float32": ("float64",),
    "complex64": ("complex128",),
}
_ONLY_INT32 = str(dtype_number(INT32))


def widened(node: NodeDef, graph: Mapping[str, NodeDef]) -> list[NodeDef]:
    """A node of the graph, as nodes that TensorFlow can run.

    The last has the node's name and outputs. Mostly it is the node itself, and the only one.
    """
    return widened_for(node, [graph[x.name].output_type(x.index).dtype for x in map(Output.parse, node.operands)])


def widened_for(node: NodeDef, given: Sequence[DType]) -> list[NodeDef]:
    """The same, for a node whose inputs have these dtypes."""
    signature, op = signature_of(node.op), node.definition
    if signature is None or not op.built_in or op.effect is not Effect.NONE or any(x is None for x in given):
        return [node]
    wider = _stand_ins(node.op, tuple((key, x) for key, x in node.attr.items() if isinstance(x, np.dtype)))
    nodes: list[NodeDef] = []

    def cast(tensor: str, source: DType, target: DType) -> str:
        if source == target:
            return tensor
        nodes.append(NodeDef(f"{node.name}.cast_{len(nodes)}", "Cast", [tensor], node.device, _cast(source, target)))
        return nodes[-1].name

    inputs = list(node.input)
    for at, (dtype, place) in enumerate(zip(given, spread(signature.inputs, node.attr))):
        # Sizes and indices may be of any integer dtype here, and some of TensorFlow's are int32 alone.
        narrowed = INT32 if place.dtype == _ONLY_INT32 and dtype.kind in INTEGERS else dtype
        inputs[at] = cast(inputs[at], dtype, wider.get(place.dtype, narrowed))
    if not nodes and not wider:
        return [node]
    places, attr = spread(signature.outputs, node.attr), {**node.attr, **wider}
    if not any(place.dtype in wider for place in places):
        return [*nodes, NodeDef(node.name, node.op, inputs, node.device, attr)]
    nodes.append(wide := NodeDef(f"{node.name}.wide", node.op, inputs, node.device, attr))
    dtypes = tuple(x.dtype for x in node.types)
    outputs = [cast(spell(wide.name, at), wider.get(x.dtype, dtypes[at]), dtypes[at]) for at, x in enumerate(places)]
    return [*nodes, NodeDef(node.name, "IdentityN", outputs, node.device, {"T": dtypes})]


def _cast(source: DType, target: DType) -> dict[str, DType]:
    return {"SrcT": source, "DstT": target}


@functools.cache
def _stand_ins(op_type: str, given: tuple[tuple[str, DType], ...]) -> dict[str, DType]:
    """The type attributes that must change for the CPU to have a kernel. None do if that cannot help."""
    signature = signature_of(op_type)
    for choice in itertools.product(*[[dtype, *map(np.dtype, _WIDER.get(dtype.name, ()))] for _, dtype in given]):
        chosen = {key: dtype for (key, _), dtype in zip(given, choice)}
        for kernel in signature.kernels if signature else ():
            if all(dtype in [*map(np.dtype, kernel[key])] for key, dtype in chosen.items() if key in kernel):
                return {key: chosen[key] for key, dtype in given if chosen[key] != dtype}
    return {}
