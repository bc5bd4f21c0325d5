"""Local response normalization: a window that slides along the channels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import widened
from tensorflow_hs.ops.fills import filled
from tensorflow_hs.ops.half import wide_gradient, wide_kernel
from tensorflow_hs.ops.shapes import reshape, reshape_like, size_along
from tensorflow_hs.ops.spatial import pooled
from tensorflow_hs.ops.spatial.convolution import conv2d
from tensorflow_hs.ops.spatial.window import slide


@dataclass(frozen=True)
class _Normalizing(Op, abstract=True):
    depth_radius: int = 5
    bias: float = 1.0
    alpha: float = 1.0
    beta: float = 0.5

    def merged(self, *inputs: TensorType) -> TensorType:
        require(inputs[0], FLOATS)
        if self.depth_radius < 0:
            raise BuildError(f"needs a depth_radius of 0 or more, but got {self.depth_radius}.")
        sizes = None
        for x in inputs:
            sizes = merge(sizes, require_rank(x, 4, "images"))
        return TensorType(same_dtype(*inputs), sizes)

    def nearby(self, x: Array) -> Array:
        """For each element, the sum of those at most `depth_radius` channels away."""
        if not x.size:
            return x
        window = (pooled.trimmed(slide(x.shape[-1], 2 * self.depth_radius + 1, 1, 1, "SAME")),)
        return pooled.total(widened(x).reshape(-1, x.shape[-1], 1), window).reshape(x.shape)

    def energy(self, x: Array) -> Array:
        return self.bias + self.alpha * self.nearby(np.square(widened(x)))


class LRN(_Normalizing):
    """Divides each element by a power of the energy in the channels round it."""

    def infer(self, x: TensorType) -> TensorType:
        return self.merged(x)

    def kernel(self, x: Array) -> Array:
        return (x * self.energy(x) ** -self.beta).astype(x.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        # TensorFlow's LRNGrad has no gradient of its own, so this is composed.
        def nearby(x: Tensor) -> Tensor:
            box = filled([1, 2 * self.depth_radius + 1, 1, 1], 1, x.dtype)
            return reshape_like(conv2d(reshape(x, [-1, 1, size_along(x, 3), 1]), box, padding="SAME"), x)

        energy = self.bias + self.alpha * nearby(x * x)
        return [dy * energy**-self.beta - 2 * self.alpha * self.beta * x * nearby(dy * y / energy)]


class LRNGrad(_Normalizing):
    def infer(self, dy: TensorType, x: TensorType, y: TensorType) -> TensorType:
        return self.merged(dy, x, y)

    @wide_kernel
    def kernel(self, dy: Array, x: Array, y: Array) -> Array:
        energy = self.energy(x)
        dx = dy * energy**-self.beta - 2 * self.alpha * self.beta * x * self.nearby(dy * y / energy)
        return dx.astype(x.dtype, copy=False)
