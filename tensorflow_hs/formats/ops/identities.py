"""Ops that pass a value on as it is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.formats.ops.checks import EnsureShape
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_shape
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.sources import Identity


class Snapshot(Identity):
    pass


class DeepCopy(Identity):
    pass


class GuaranteeConst(Identity):
    pass


@dataclass(frozen=True)
class PreventGradient(Identity):
    message: str = ""

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        raise BuildError(f"forbids a gradient here. {self.message}".rstrip())


class Print(Op):
    """It passes its first input on, and prints nothing: a graph from a file does not write to a stream."""

    def infer(self, x: TensorType, *shown: TensorType) -> TensorType:
        return x

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "U": tuple(x.dtype for x in inputs[1:])}

    def kernel(self, x: Array, *shown: Array) -> Array:
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, *shown: Tensor) -> Gradients:
        return [dy, *[None] * len(shown)]


class PlaceholderWithDefault(EnsureShape):
    """It may be fed, so nothing of its input but the dtype is known of its output."""

    knows_values = True
    type_attrs: ClassVar[Mapping[str, int]] = {"dtype": 0}

    def infer(self, x: TensorType) -> TensorType:
        super().infer(x)
        return TensorType(x.dtype, as_shape(self.shape))
