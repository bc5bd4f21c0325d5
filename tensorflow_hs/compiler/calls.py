"""The nodes that stay calls. Machine code reads what they give, so its dtype, shape and layout are made sure of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tensorflow_hs.compiler.views import Buffer
from tensorflow_hs.errors import Error, RunError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.inference import apply_rule
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.running.evaluate import blamed, evaluate
from tensorflow_hs.running.resources import Resources


def inferred(node: NodeDef, inputs: Sequence[TensorType]) -> tuple[Sequence[TensorType] | None, bool]:
    """The types of the outputs, or None if the node will fail; and whether the shape rule has no more to check."""
    try:
        types = apply_rule(node.definition, inputs)
    except Error:
        return None, False
    if len(types) != len(node.types) or not all(compatible(x.shape, y.shape) for x, y in zip(types, node.types)):
        return None, False
    if not node.definition.built_in or any(x.dtype is None for x in inputs):
        return types, False
    watched = [x if x.known is not None else _Watched(x.dtype, x.shape, None, x.content) for x in inputs]
    node.definition.infer(*watched)
    return types, not any(isinstance(x, _Watched) and vars(x) for x in watched)


class _Watched(TensorType):
    """Notes that a shape rule wanted elements which only a run will have."""

    @property
    def value(self) -> None:
        vars(self)["asked"] = True

    @property
    def ints(self) -> tuple[int | None, ...] | None:
        vars(self)["asked"] = True
        return super().ints


def checked(node: NodeDef, outputs: Sequence[Buffer], resources: Resources) -> Callable[..., list[Any]]:
    """Runs the node as the reference engine does."""

    def call(*inputs: Any) -> list[Any]:
        results = zip(evaluate(node, inputs, resources), outputs)
        return [y if output.opaque else _laid_out(node, y, output) for y, output in results]

    return call


def direct(node: NodeDef, outputs: Sequence[Buffer]) -> Callable[..., list[Any]]:
    """Runs only the kernel, for a node whose shape rule has been applied already."""
    kernel, several = node.definition.kernel, node.definition.outputs is not None

    def call(*inputs: Array) -> list[Any]:
        try:
            result = kernel(*inputs)
        except Exception as error:
            raise blamed(node, error) from (None if isinstance(error, Error) else error)
        if several:
            return [_laid_out(node, *each) for each in zip(result, outputs)]
        return [_laid_out(node, result, outputs[0])]

    return call


def _laid_out(node: NodeDef, result: Any, output: Buffer) -> Array:
    array = np.asarray(result, output.dtype, order="C")
    if array.shape != output.shape:
        given, wanted = TensorType(array.dtype, array.shape), TensorType(output.dtype, output.shape)
        raise blamed(node, RunError(f"gave {given} from its kernel, but its shape rule says {wanted}."))
    return array
