"""Ops that pass a value on as it is."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.formats.ops.checks import EnsureShape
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


class PlaceholderWithDefault(EnsureShape):
    """It may be fed, so nothing of its input but the dtype is known of its output."""

    knows_values = True
    type_attrs: ClassVar[Mapping[str, int]] = {"dtype": 0}

    def infer(self, x: TensorType) -> TensorType:
        super().infer(x)
        return TensorType(x.dtype, as_shape(self.shape))
