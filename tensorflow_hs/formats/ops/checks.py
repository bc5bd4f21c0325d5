"""Ops that fail a run unless something holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, as_shape, merge, size_of
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Batchwise, Mapped
from tensorflow_hs.ops.sources import Identity


@dataclass(frozen=True)
class EnsureShape(Identity):
    shape: Shape = None
    shape_attrs: ClassVar = ("shape",)

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.dtype, merge(x.shape, as_shape(self.shape)))

    def batch(self, mapped: Mapped, x: Tensor) -> Tensor:
        sizes = as_shape(self.shape)
        return apply(EnsureShape(None if sizes is None else (None, *sizes)), x)


@dataclass(frozen=True)
class CheckNumerics(Batchwise):
    message: str

    def infer(self, x: TensorType) -> TensorType:
        require(x, FLOATS)
        return x

    def kernel(self, x: Array) -> Array:
        if not np.isfinite(x).all():
            raise RunError(f"found {'NaN' if np.isnan(x).any() else 'an infinity'}: {self.message}")
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(type(self)(f"in the gradient of: {self.message}"), dy)]


class CheckNumericsV2(CheckNumerics):
    pass


@dataclass(frozen=True)
class Assert(Op):
    """The inputs after the condition are what its error shows."""

    summarize: int = 3
    outputs = 0

    def infer(self, condition: TensorType, *shown: TensorType) -> tuple[()]:
        require(condition, "b")
        if size_of(condition.shape) not in (None, 1):
            raise ShapeError(f"needs one condition, but got {condition}.")
        return ()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "T": tuple(x.dtype for x in inputs[1:])}

    def kernel(self, condition: Array, *shown: Array) -> tuple[()]:
        if not condition.item():
            raise RunError(f"failed: {' '.join(map(self._summary, shown))}")
        return ()

    def _summary(self, x: Array) -> str:
        items = x.flat[: self.summarize if self.summarize >= 0 else None].tolist()
        words = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items]
        return f"[{' '.join(words)}{'...' * (len(items) < x.size)}]"
