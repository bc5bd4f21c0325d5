"""The modified Bessel functions of orders 0 and 1, times `exp(-abs(x))` so that they do not overflow."""

from __future__ import annotations

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.gamma import Special
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.piecewise import sign

_FAR, _TERMS = 20, 40
"""With so many terms, the power series is exact in float64 up to there, and the asymptotic series from there on."""


def _scaled(order: int, size: Array) -> Array:
    near = term = (size / 2) ** order * np.exp(-size)
    far = correction = 1 / np.sqrt(2 * np.pi * size)
    for k in range(1, _TERMS):
        term = term * size * size / (4 * k * (k + order))
        correction = correction * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k * size)
        near, far = near + term, far + correction
    return np.where(size < _FAR, near, far)


class BesselI0e(Special):
    def precisely(self, x: Array) -> Array:
        return _scaled(0, abs(x))

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * (apply(BesselI1e(), x) - sign(x) * y)]


class BesselI1e(Special):
    def precisely(self, x: Array) -> Array:
        return np.copysign(_scaled(1, abs(x)), x)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        ratio = where(equal(x, 0), 0.5, y / where(equal(x, 0), 1, x))
        return [dy * (apply(BesselI0e(), x) - sign(x) * y - ratio)]
