"""TensorFlow 1's `TensorArray`, which becomes a tensor list.

An array is changed in place. Each op takes its handle, and a float called the flow that only puts the ops in order. A
write gives a new flow, so the flow can be the list itself, and the handle is not needed.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from tensorflow_hs.formats.converting.bodies import Nodes, controls, data, is_raw, needed, rewired, traced
from tensorflow_hs.formats.converting.frames import ENTERS, EXITS, MERGES, NEXTS, SWITCHES
from tensorflow_hs.graph.dtypes import INT32, INT64, VARIANT
from tensorflow_hs.graph.records import NodeDef, node_name

_PASSING = ("Identity", *ENTERS, *SWITCHES)
_USE = re.compile(r"TensorArray(Read|Write|Gather|Scatter|Concat|Split|Size|Close)V3")
_INPUTS = {"Read": 3, "Write": 4, "Gather": 3, "Scatter": 4, "Concat": 2, "Split": 4, "Size": 2, "Close": 1}
_WRITES = ("Write", "Scatter", "Split")


def without_tensor_arrays(nodes: Nodes) -> Nodes:
    """An array stays as it is if something waits for a write by a control input alone, and does not take its flow."""
    arrays = {name: node for name, node in nodes.items() if is_raw(node, "TensorArrayV3") and data(node)}
    if not arrays:
        return nodes
    users: dict[str, list[NodeDef]] = defaultdict(list)
    uses: dict[str, list[tuple[str, NodeDef]]] = defaultdict(list)
    for node in nodes.values():
        for spelling in node.input:
            users[spelling].append(node)
        if (use := _USE.fullmatch(node.op)) and len(data(node)) == _INPUTS[use[1]]:
            uses[traced(nodes, data(node)[0], _PASSING)[0]].append((use[1], node))

    def passed_on(name: str) -> list[str]:
        takers = [*users[name], *users[f"{name}:1"]]
        return [x.name for x in takers if is_raw(x, *_PASSING, *EXITS, *MERGES, *NEXTS) and passes(x, name)]

    def passes(node: NodeDef, name: str) -> bool:
        return name in map(node_name, data(node) if node.op in MERGES else data(node)[:1])

    found, flows = dict(nodes), {}
    for name, array in arrays.items():
        writes = [node.name for verb, node in uses[name] if verb in _WRITES]
        if any(users[f"^{write}"] and not users[write] for write in writes):
            continue
        flows[f"{name}:1"] = name
        for each in needed(passed_on, [name, *writes]):
            found[each] = replace(found[each], attr={**found[each].attr, "T": VARIANT})
        for verb, node in [("", array), *uses[name]]:
            found |= {each.name: each for each in _list_op(verb, node, array)}
    return {name: rewired(node, flows) for name, node in found.items()}


def _list_op(verb: str, node: NodeDef, array: NodeDef) -> list[NodeDef]:
    """The node as an op on a list, after the constants that it takes."""
    *given, flow = data(node)
    # Constants wait for this, which puts them in the same frame and the same branch.
    anchor = NodeDef(f"{node.name}.anchor", "Identity", [flow], attr={"T": VARIANT if verb else INT32})
    made: list[NodeDef] = []

    def constant(value: Any, dtype: np.dtype[Any] = INT32) -> str:
        attr = {"dtype": dtype, "value": np.array(value, dtype)}
        made.append(NodeDef(f"{node.name}.constant_{len(made)}", "Const", [f"^{anchor.name}"], attr=attr))
        return made[-1].name

    def sizes(shape: Any) -> str:
        return constant([-1 if size is None else size for size in shape] if isinstance(shape, tuple) else -1)

    def op(op_type: str, *inputs: str, **attr: Any) -> list[NodeDef]:
        return [
            *[anchor][: len(made)],
            *made,
            NodeDef(node.name, f"TensorList{op_type}", [*inputs, *controls(node)], node.device, attr),
        ]

    typed = functools.partial(op, element_dtype=array.attr.get("dtype"))
    shape = next((x for x in (node.attr.get("element_shape"), array.attr.get("element_shape")) if x is not None), None)
    match verb:
        case "":
            return typed("Reserve", sizes(shape), flow, shape_type=INT32)
        case "Read":
            return typed("GetItem", flow, given[1], sizes(shape))
        case "Write":
            return typed(
                "SetItem", flow, *given[1:], resize_if_index_out_of_bounds=array.attr.get("dynamic_size", False)
            )
        case "Gather":
            return typed("Gather", flow, given[1], sizes(shape))
        case "Scatter":
            return typed("ScatterIntoExistingList", flow, given[2], given[1])
        case "Concat":
            rest = node.attr.get("element_shape_except0")
            whole = (None, *rest) if isinstance(rest, tuple) else shape
            return typed("ConcatV2", flow, sizes(whole), constant([], INT64), shape_type=INT32)
        case "Split":
            return typed("Split", given[1], sizes(None), given[2], shape_type=INT32)
        case "Size":
            return op("Length", flow)
    return [NodeDef(node.name, "NoOp", controls(node))]
