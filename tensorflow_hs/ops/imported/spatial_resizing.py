"""The ways to resize and to crop that only imported graphs have."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.build.apply import apply
from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.errors import BuildError, DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, INT32, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.spatial.interpolation import Blend, linear, positions, scale
from tensorflow_hs.ops.spatial.resizing import (
    ResizeBilinear,
    ResizeBilinearGrad,
    Resizing,
    height_and_width,
    size_of_images,
)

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
        width = scale(old, new, self.align_corners)
        edges = np.arange(new + 1, dtype=np.float32)[:, None] * width
        pixels = np.floor(edges[:-1]) + np.arange(np.ceil(width) + 1, dtype=np.float32)
        covered = np.minimum(pixels + 1, edges[1:]) - np.maximum(pixels, edges[:-1])
        return Blend(pixels.astype(np.intp).clip(0, old - 1), covered.clip(0) / width)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, size: Tensor) -> Any:
        return Op.gradient(self)


@dataclass(frozen=True)
class CropAndResize(Op):
    """Samples a grid in each box `[top, left, bottom, right]`, whose corners run from 0 to 1 across its image."""

    method: str = "bilinear"
    extrapolation_value: float = 0.0

    def infer(self, x: TensorType, boxes: TensorType, owners: TensorType, size: TensorType) -> TensorType:
        require(x, REALS)
        if self.method not in ("bilinear", "nearest"):
            raise BuildError(f'needs the method "bilinear" or "nearest", but got {self.method!r}.')
        if boxes.dtype != FLOAT32 or owners.dtype != INT32:
            raise DTypeError(f"needs float32 boxes and int32 indices, but got {boxes} and {owners}. Use `cast`.")
        (_, *old, channels), (count,) = require_rank(x, 4, "images"), require_rank(owners, 1, "indices")
        if 0 in old or not compatible(boxes.shape, (count, 4)):
            raise ShapeError(f"needs images with pixels, and 4 edges for each of {owners}, but got {x} and {boxes}.")
        return TensorType(
            FLOAT32, (boxes.shape[0] if count is None and boxes.shape else count, *height_and_width(size), channels)
        )

    def kernel(self, x: Array, boxes: Array, owners: Array, size: Array) -> Array:
        if (strays := owners[(owners < 0) | (owners >= len(x))]).size:
            raise RunError(f"got a box for image {strays[0]}, but there are {len(x)} images.")
        if not np.isfinite(boxes).all():
            raise RunError("got a box with an edge that is not finite.")
        rows, real_rows = self._grid(boxes[:, :1], boxes[:, 2:3], x.shape[1], int(size[0]))
        columns, real_columns = self._grid(boxes[:, 1:2], boxes[:, 3:], x.shape[2], int(size[1]))
        # The axes are [box, row, its terms, column, its terms, channel].
        seen = x[owners.reshape(-1, 1, 1, 1, 1), rows.pixels[..., None, None], columns.pixels[:, None, None]]
        weights = rows.weights[..., None, None] * columns.weights[:, None, None]
        crops = (seen.astype(FLOAT32) * weights[..., None]).sum(axis=(2, 4))
        real = real_rows[:, :, None, None] & real_columns[:, None, :, None]
        return np.where(real, crops, np.float32(self.extrapolation_value))

    def _grid(self, first: Array, last: Array, old: int, new: int) -> tuple[Blend, Array]:
        """For one axis, the blend at each `[box, position]`, and whether that lies inside the image."""
        if new > 1:
            at = first * (old - 1) + np.arange(new, dtype=np.float32) * ((last - first) * (old - 1) / (new - 1))
        else:
            at = (first + last) / 2 * (old - 1)
        inside = (at >= 0) & (at <= old - 1)
        return linear(np.floor(at + 0.5) if self.method == "nearest" else at, old), inside
