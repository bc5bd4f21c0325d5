"""The other ways to resize an image."""

from __future__ import annotations

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.spatial.interpolation import Blend, positions, scale
from tensorflow_hs.ops.spatial.resizing import ResizeBilinear, ResizeBilinearGrad, Resizing, size_of_images

_CUBIC_STEPS = 1024  # TensorFlow rounds a position to this fraction of a pixel


class _Nearest(Resizing, abstract=True):
    def blend(self, old: int, new: int) -> Blend:
        half = np.float32(0.5 if self.half_pixel_centers else 0)
        at = (np.arange(new, dtype=np.float32) + half) * scale(old, new, self.align_corners)
        pixels = np.floor(at.astype(np.float64) + 0.5 * self.align_corners).astype(np.intp).clip(0, old - 1)
        return Blend(pixels[:, None], np.ones((new, 1), np.uint8))

    def infer(self, x: TensorType, size: TensorType) -> TensorType:
        return TensorType(x.dtype, self.resized_shape(x, size))


class ResizeNearestNeighbor(_Nearest):
    def kernel(self, x: Array, size: Array) -> Array:
        for axis in (1, 2):
            x = x.take(self.blend(x.shape[axis], int(size[axis - 1])).pixels[:, 0], axis)
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, size: Tensor) -> Gradients:
        return [apply(ResizeNearestNeighborGrad(**vars(self)), dy, size_of_images(x)), None]


class ResizeNearestNeighborGrad(_Nearest):
    def kernel(self, dy: Array, size: Array) -> Array:
        return self.sent_back(dy, *size.tolist())

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, size: Tensor) -> Gradients:
        return [apply(ResizeNearestNeighbor(**vars(self)), ddx, size_of_images(dy)), None]


class _Cubic(Resizing, abstract=True):
    def blend(self, old: int, new: int) -> Blend:
        """Keys's cubic over four pixels. With half-pixel centres it is milder, and gives no weight past the edge."""
        at = positions(old, new, self.align_corners, bool(self.half_pixel_centers))[:, None]
        steps, below = np.arange(-1, 3), np.floor(at)
        d, a = (
            abs(np.rint((at - below) * _CUBIC_STEPS) / _CUBIC_STEPS - steps),
            -0.5 if self.half_pixel_centers else -0.75,
        )
        weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
        pixels = below.astype(np.intp) + steps
        if self.half_pixel_centers:
            weights *= (pixels >= 0) & (pixels < old)
            weights /= weights.sum(axis=1, keepdims=True)
        return Blend(pixels.clip(0, old - 1), weights.astype(np.float32))


class ResizeBicubic(_Cubic, ResizeBilinear):
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, size: Tensor) -> Gradients:
        return [apply(ResizeBicubicGrad(**vars(self)), dy, x), None]


class ResizeBicubicGrad(_Cubic, ResizeBilinearGrad):
    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        return [apply(ResizeBicubic(**vars(self)), ddx, size_of_images(dy)), None]


class ResizeArea(ResizeBilinear):
    """Each new pixel is the mean over the area that it covers. As in TensorFlow, it has no gradient."""

    def blend(self, old: int, new: int) -> Blend:
        width = scale(old, new, self.align_corners) or np.float32(1)  # it is 0 for one pixel, by the corners
        edges = np.arange(new + 1, dtype=np.float32)[:, None] * width
        pixels = np.floor(edges[:-1]) + np.arange(np.ceil(width) + 1, dtype=np.float32)
        covered = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
        return Blend(pixels.astype(np.intp).clip(0, old - 1), covered.clip(0) / width)

    gradient = Op.gradient
