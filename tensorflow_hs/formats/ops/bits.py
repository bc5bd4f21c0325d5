"""Ops on the bits of each element."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import NUMBERS, Array, DType, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.logic import Bitwise


class LeftShift(Bitwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a << _shift(b)


class RightShift(Bitwise):
    def kernel(self, a: Array, b: Array) -> Array:
        return a >> _shift(b)


def _shift(bits: Array) -> Array:
    return bits.clip(0, 8 * bits.itemsize - 1)


class PopulationCount(Bitwise):
    result = np.dtype(np.uint8)

    def kernel(self, x: Array) -> Any:
        return np.bitwise_count(x.astype(f"u{x.itemsize}"))


@dataclass(frozen=True)
class Bitcast(Op):
    """The same bytes as another dtype. A narrower one adds a last axis, and a wider one takes it away."""

    type: DType

    def infer(self, x: TensorType) -> TensorType:
        wanted = TensorType(as_dtype(self.type), None)
        require(x, NUMBERS)
        require(wanted, NUMBERS)
        old, new = x.dtype.itemsize, wanted.dtype.itemsize
        if x.shape is None or old >= new:
            return TensorType(wanted.dtype, x.shape if x.shape is None or old == new else (*x.shape, old // new))
        if not compatible(x.shape[-1:], (new // old,)):
            raise ShapeError(f"needs a last size of {new // old} to read {x} as {wanted.dtype}.")
        return TensorType(wanted.dtype, x.shape[:-1])

    def kernel(self, x: Array) -> Array:
        sizes: Any = self.infer(TensorType(x.dtype, x.shape)).shape
        return x.flatten().view(self.type).reshape(sizes)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy] if x.dtype == y.dtype else super().gradient()
