"""Boxes in an image, each `[top, left, bottom, right]`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tensorflow_hs.errors import BuildError, DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, INT32, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.spatial.interpolation import Blend, linear
from tensorflow_hs.ops.spatial.resizing import height_and_width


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
