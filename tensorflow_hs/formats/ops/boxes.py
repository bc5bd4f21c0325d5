"""Boxes in an image, each `[top, left, bottom, right]`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import BuildError, DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, FLOATS, INT32, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.casting import widened
from tensorflow_hs.ops.shapes import count_in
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


def _kept_type(boxes: TensorType, scores: TensorType, most: TensorType, *thresholds: TensorType) -> TensorType:
    require(boxes, FLOATS)
    same_dtype(boxes, scores)
    merge(boxes.shape, (*require_rank(scores, 1, "scores"), 4))
    count_in(most, "number of boxes")
    for threshold in thresholds:
        require(threshold, FLOATS)
        require_rank(threshold, 0, "a threshold")
    return TensorType(INT32, (None,))


def _kept(boxes: Array, scores: Array, most: Array, overlap: Any, least: Any = -np.inf) -> Array:
    """The best boxes first. Each one drops those whose intersection with it is more than `overlap` of their union."""
    if not 0 <= overlap <= 1:
        raise RunError(f"needs an overlap from 0 to 1, but got {overlap}.")
    low, high = np.sort(widened(boxes).reshape(-1, 2, 2), 1).swapaxes(0, 1)
    areas, order = (high - low).prod(1), np.argsort(-scores, stable=True)
    left, kept = order[scores[order] > least], np.zeros(0, INT32)
    while left.size and kept.size < most:
        best, left = left[0], left[1:]
        shared = (np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])).clip(0).prod(1)
        left = left[~(shared / (areas[left] + areas[best] - shared) > overlap)]  # boxes with no area give NaN, and stay
        kept = np.append(kept, np.int32(best))
    return kept


@dataclass(frozen=True)
class NonMaxSuppression(Op):
    iou_threshold: float = 0.5
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, boxes: TensorType, scores: TensorType, most: TensorType) -> TensorType:
        return _kept_type(boxes, scores, most)

    def kernel(self, boxes: Array, scores: Array, most: Array) -> Array:
        return _kept(boxes, scores, most, self.iou_threshold)


class NonMaxSuppressionV2(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "T_threshold": 3}

    def infer(self, boxes: TensorType, scores: TensorType, most: TensorType, overlap: TensorType) -> TensorType:
        return _kept_type(boxes, scores, most, overlap)

    def kernel(self, *inputs: Array) -> Array:
        return _kept(*inputs)


class NonMaxSuppressionV3(Op):
    """It keeps only boxes whose score is above its last input."""

    type_attrs = NonMaxSuppressionV2.type_attrs

    def infer(self, *inputs: TensorType) -> TensorType:
        boxes, scores, most, overlap, least = inputs
        return _kept_type(boxes, scores, most, overlap, least)

    def kernel(self, *inputs: Array) -> Array:
        return _kept(*inputs)


@dataclass(frozen=True)
class NonMaxSuppressionV4(Op):
    """It also gives the number of boxes that it kept."""

    pad_to_max_output_size: bool = False
    outputs = 2
    type_attrs = NonMaxSuppressionV2.type_attrs

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        kept, most = NonMaxSuppressionV3().infer(*inputs), count_in(inputs[2], "number of boxes")
        return [TensorType(INT32, (most,)) if self.pad_to_max_output_size else kept, TensorType(INT32, ())]

    def kernel(self, *inputs: Array) -> list[Array]:
        kept = _kept(*inputs)
        spare = inputs[2].item() - kept.size if self.pad_to_max_output_size else 0
        return [np.pad(kept, (0, spare)), np.array(kept.size, INT32)]
