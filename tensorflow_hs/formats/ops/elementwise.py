"""Older and rarer kinds of arithmetic on each element."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import FLOATS, INEXACT, INTEGERS, NUMBERS, REALS, Array
from tensorflow_hs.graph.shapes import Shape, merge
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.arithmetic import AddN
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.batching import Mapped, aligned
from tensorflow_hs.ops.casting import conjugate, is_kind
from tensorflow_hs.ops.comparisons import Test, equal, routed, where
from tensorflow_hs.ops.division import FloorMod, RealDiv, Reciprocal, divide_no_nan, divisor
from tensorflow_hs.ops.exponentials import log, log1p
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.piecewise import Round, maximum, minimum


@dataclass(frozen=True)
class AccumulateNV2(AddN):
    shape: Shape = None
    shape_attrs = ("shape",)

    def infer(self, *terms: TensorType) -> TensorType:
        summed = super().infer(*terms)
        return TensorType(summed.dtype, merge(summed.shape, self.shape))

    def batch(self, mapped: Mapped, /, *terms: Any, **_: Any) -> Any:
        return AddN().batch(mapped, *terms)


class Div(RealDiv):
    """Integers are rounded towards 0."""

    kinds = NUMBERS

    def kernel(self, a: Array, b: Array) -> Any:
        return (a - np.fmod(a, divisor(b, a))) // b if a.dtype.kind in INTEGERS else a / b


class TruncateDiv(Div):
    kinds = REALS

    def kernel(self, a: Array, b: Array) -> Any:
        return np.trunc(a / b) if a.dtype.kind == "f" else super().kernel(a, b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [None, None]


class TruncateMod(Elementwise):
    """The remainder has the sign of `a`."""

    kinds = REALS

    def kernel(self, a: Array, b: Array) -> Any:
        return np.fmod(a, divisor(b, a))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return FloorMod().gradient(dy, y, a, b)


class Mod(TruncateMod):
    pass


class Inv(Reciprocal):
    pass


class Rint(Round):
    kinds = FLOATS


class NextAfter(Elementwise):
    kinds = FLOATS

    def kernel(self, a: Array, b: Array) -> Any:
        return np.nextafter(a, b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy, None]


class Xdivy(Elementwise):
    """`a / b`, and 0 wherever `a` is. So are the next two, for their functions of `b`."""

    kinds = INEXACT

    def kernel(self, a: Array, b: Array) -> Array:
        return np.where(a == 0, 0, a / b)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [divide_no_nan(dy, conjugate(b)), apply(self, -dy * conjugate(y), conjugate(b))]


class Xlogy(Xdivy):
    def kernel(self, a: Array, b: Array) -> Array:
        return np.where(a == 0, 0, a * np.log(b))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [dy * conjugate(log(where(_is_masked(a, b), 1, b))), apply(Xdivy(), dy * conjugate(a), conjugate(b))]


class Xlog1py(Xdivy):
    def kernel(self, a: Array, b: Array) -> Array:
        return np.where(a == 0, 0, a * np.log1p(b))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [
            dy * conjugate(log1p(where(_is_masked(a, 1 + b), 0, b))),
            apply(Xdivy(), dy * conjugate(a), conjugate(1 + b)),
        ]


def _is_masked(a: Tensor, b: Tensor) -> Tensor:
    """Where `b` has no logarithm, and `a` hides that."""
    return equal(a, 0) & (equal(b, 0) if is_kind(b, "c") else b <= 0)


@dataclass(frozen=True)
class ApproximateEqual(Test):
    tolerance: float = 1e-5
    broadcasts = False
    kinds = FLOATS

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        return TensorType(super().infer(*inputs).dtype, merge(inputs[0].shape, inputs[1].shape))

    def kernel(self, a: Array, b: Array) -> Any:
        return np.abs(a - b) <= self.tolerance


class ClipByValue(Elementwise):
    kinds = REALS

    def kernel(self, x: Array, low: Array, high: Array) -> Any:
        return np.maximum(np.minimum(x, high), low)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, low: Tensor, high: Tensor) -> Gradients:
        capped, d_low = routed(dy, minimum(x, high) >= low)
        dx, d_high = routed(capped, x <= high)
        return [dx, d_low, d_high]

    def batch(self, mapped: Mapped, /, *inputs: Any, **_: Any) -> Any:
        x, low, high = aligned(mapped, inputs)  # TensorFlow's op broadcasts only scalars
        return maximum(minimum(x, high), low)
