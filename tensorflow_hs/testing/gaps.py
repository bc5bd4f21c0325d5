"""Where TensorFlow's CPU kernels fall short of what an op means, so that it is no oracle there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.running.plan import NodeRun


def may_refuse(run: NodeRun) -> bool:
    """Many kernels refuse an empty tensor. The public functions work round the rest, if they know the sizes."""
    op, inputs = run.node.op, run.inputs
    if any(isinstance(x, np.ndarray) and not x.size for x in (*inputs, *run.outputs)):
        return True
    if op.startswith("DepthwiseConv2dNative"):
        return bool(run.node.attr["strides"][1] != run.node.attr["strides"][2])
    if op == "Conv3D" or op.startswith(("Conv2DBackprop", "Conv3DBackprop")):  # in groups
        images = run.outputs[0] if "Input" in op else inputs[0]
        filters = run.outputs[0] if "Filter" in op else inputs[1]
        return bool(images.shape[-1] != filters.shape[-2])
    return op == "SplitV" and inputs[1].tolist() == [-1]


def gets_wrong(node: NodeDef, inputs: Sequence[Any]) -> bool:
    """It gives NaN for a power of a complex zero, and unwritten memory for one sum over no pixels."""
    if node.op == "Pow":
        return bool(inputs[0].dtype.kind == "c" and not inputs[0].all())
    return node.op == "DepthwiseConv2dNativeBackpropFilter" and not inputs[0].size


def chooses_signs(node: NodeDef) -> bool:
    """Eigenvectors and singular vectors are unique only up to a sign or a phase, and TensorFlow picks its own."""
    return node.op in ("SelfAdjointEigV2", "Svd") and bool(node.attr.get("compute_v") or node.attr.get("compute_uv"))
