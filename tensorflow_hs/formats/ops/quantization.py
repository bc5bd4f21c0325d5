"""Floats rounded to the few levels that a quantized model would have."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.errors import BuildError, DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require_rank, same_dtype


@dataclass(frozen=True)
class _FakeQuant(Op, abstract=True):
    num_bits: int = 8
    narrow_range: bool = False
    """Whether the lowest level is left out."""
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def check(self, x: TensorType, *bounds: TensorType) -> None:
        if same_dtype(x, *bounds) != FLOAT32:
            raise DTypeError(f"needs a float32 tensor, but got {x}. Use `cast`.")
        if not 2 <= self.num_bits <= 16:
            raise BuildError(f"needs from 2 to 16 bits, but got {self.num_bits}.")

    def rounded(self, x: Array, low: Array, high: Array) -> Array:
        """The levels run evenly from `low` to `high`, and are then shifted so that one of them is 0."""
        if (low > high).any():
            raise RunError(f"needs a range that rises, but got {low} to {high}.")
        steps = 2**self.num_bits - 1 - self.narrow_range
        step = (high - low) / steps
        below = np.floor(0.5 - low / step).clip(0, steps)
        levels = np.floor(x * (1 / step) + 0.5).clip(-below, steps - below)
        return np.where((low == 0) & (high == 0), 0, levels * step)


@dataclass(frozen=True)
class FakeQuantWithMinMaxArgs(_FakeQuant):
    min: float = -6.0
    max: float = 6.0

    def infer(self, x: TensorType) -> TensorType:
        self.check(x)
        if not self.min < self.max:
            raise BuildError(f"needs a range that rises, but got {self.min} to {self.max}.")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array) -> Array:
        return self.rounded(x, np.array(self.min, FLOAT32), np.array(self.max, FLOAT32))


class FakeQuantWithMinMaxVars(_FakeQuant):
    def infer(self, x: TensorType, low: TensorType, high: TensorType) -> TensorType:
        self.check(x, low, high)
        require_rank(low, 0, "a min")
        require_rank(high, 0, "a max")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, low: Array, high: Array) -> Array:
        return self.rounded(x, low, high)


class FakeQuantWithMinMaxVarsPerChannel(FakeQuantWithMinMaxVars):
    def infer(self, x: TensorType, low: TensorType, high: TensorType) -> TensorType:
        self.check(x, low, high)
        if x.shape == ():
            raise ShapeError(f"needs channels along a last axis, but got {x}.")
        merge(merge(require_rank(low, 1, "a min"), high.shape), x.shape and x.shape[-1:])
        return TensorType(x.dtype, x.shape)
