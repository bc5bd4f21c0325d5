"""The nodes that stay calls. Machine code reads what they give, so its dtype, shape and layout are made sure of."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from tensorflow_hs.compiler.sizes import varies
from tensorflow_hs.compiler.views import Buffer, Sizes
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
    except Error as error:
        if not any(varies(*x.shape or ()) or _holds_sizes(x) for x in inputs) or error.__cause__ is None:
            return None, False
        # The rule needs real sizes, so it is told only of those that are.
        return inferred(node, [_without_sizes(x) for x in inputs])[0], False
    if len(types) != len(node.types) or not all(compatible(x.shape, y.shape) for x, y in zip(types, node.types)):
        return None, False
    if not node.definition.built_in or any(x.dtype is None for x in inputs):
        return types, False
    watched = [x if x.value is not None else _Watched(x.dtype, x.shape, x.known, x.content) for x in inputs]
    node.definition.infer(*watched)
    return types, not any(isinstance(x, _Watched) and vars(x) for x in watched)


class _Watched(TensorType):
    """Notes that a shape rule wanted elements which only a run will have."""

    @property
    def value(self) -> None:
        vars(self)["asked"] = True

    @property
    def ints(self) -> tuple[int | None, ...] | None:
        if self.known is None or any(number is None for number in self.known.flat):
            vars(self)["asked"] = True
        return super().ints


def _holds_sizes(x: TensorType) -> bool:
    return x.known is not None and x.known.dtype != x.dtype


def _without_sizes(x: TensorType) -> TensorType:
    shape = None if x.shape is None else tuple(None if varies(size) else size for size in x.shape)
    return TensorType(x.dtype, shape, x.value, x.content)


def checked(node: NodeDef, outputs: Sequence[Buffer], run: Callable[..., list[Any]]) -> Callable[..., list[Any]]:
    """Runs the node with every check, by `run(node, inputs)`."""

    def call(*inputs: Any, shapes: Sequence[Sizes] = tuple(output.shape for output in outputs)) -> list[Any]:
        results = zip(run(node, inputs), outputs, shapes)
        return [y if output.opaque else _laid_out(node, y, output, shape) for y, output, shape in results]

    return call


def direct(node: NodeDef, outputs: Sequence[Buffer]) -> Callable[..., list[Any]]:
    """Runs only the kernel, for a node whose shape rule has been applied already."""
    kernel, several = node.definition.kernel, node.definition.outputs is not None

    def call(*inputs: Array, shapes: Sequence[Sizes] = tuple(output.shape for output in outputs)) -> list[Any]:
        try:
            result = kernel(*inputs)
        except Exception as error:
            raise blamed(node, error) from (None if isinstance(error, Error) else error)
        if several:
            return [_laid_out(node, *each) for each in zip(result, outputs, shapes)]
        return [_laid_out(node, result, outputs[0], shapes[0])]

    return call


def report(node: NodeDef, resources: Resources) -> Callable[..., NoReturn]:
    """Raises the node's own error, for inputs that have failed a check."""

    def call(*inputs: Array) -> NoReturn:
        evaluate(node, inputs, resources)
        raise blamed(node, RunError('failed a check once compiled, but not before. Use compile="never".'))

    return call


def _laid_out(node: NodeDef, result: Any, output: Buffer, shape: Sizes) -> Array:
    array = np.asarray(result, output.dtype, order="C")
    if array.shape != shape:
        given, wanted = TensorType(array.dtype, array.shape), TensorType(output.dtype, shape)
        raise blamed(node, RunError(f"gave {given} from its kernel, but its shape rule says {wanted}."))
    return array
