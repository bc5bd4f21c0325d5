"""The last step of TensorFlow 2's object detectors: of boxes that overlap, the best is kept."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.errors import ShapeError
from tensorflow_hs.formats.ops.boxes import NonMaxSuppressionV3, NonMaxSuppressionV4
from tensorflow_hs.graph.dtypes import FLOAT32, INT32, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require_rank
from tensorflow_hs.ops.shapes import count_in


@dataclass(frozen=True)
class NonMaxSuppressionV5(Op):
    """It also gives the scores. With a `sigma` above 0, a kept box only lowers the scores of those that it overlaps."""

    pad_to_max_output_size: bool = False
    outputs = 3

    def infer(self, *inputs: TensorType) -> list[TensorType]:
        kept, count = NonMaxSuppressionV4(self.pad_to_max_output_size).infer(*inputs[:5])
        require_rank(inputs[5], 0, "a sigma")
        return [kept, TensorType(inputs[1].dtype, kept.shape), count]

    def kernel(
        self, boxes: Array, scores: Array, most: Array, overlap: Array, least: Array, sigma: Array
    ) -> list[Array]:
        if sigma > 0:
            kept, scores = _softly_kept(boxes, scores, most.item(), least, sigma)
        else:
            kept = NonMaxSuppressionV3().kernel(boxes, scores, most, overlap, least)
        spare = (0, most.item() - kept.size if self.pad_to_max_output_size else 0)
        return [np.pad(kept, spare), np.pad(scores[kept], spare), np.array(kept.size, INT32)]


def _softly_kept(boxes: Array, scores: Array, most: int, least: Array, sigma: Array) -> tuple[Array, Array]:
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas, scores, left, kept = (high - low).prod(1), scores.copy(), np.arange(len(boxes)), list[int]()
    while len(kept) < most and (left := left[scores[left] > least]).size:
        kept.append(best := left[scores[left].argmax()])
        left = left[left != best]
        shared = (np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])).clip(0).prod(1)
        overlaps = np.where(shared > 0, shared / (areas[left] + areas[best] - shared), 0)
        scores[left] *= np.exp(-0.5 * overlaps**2 / sigma)
    return np.array(kept, INT32), scores


@dataclass(frozen=True)
class CombinedNonMaxSuppression(Op):
    """For each picture, the best of what each class keeps: their boxes, scores and classes, and how many they are."""

    pad_per_class: bool = False
    clip_boxes: bool = True
    outputs = 4
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, boxes: TensorType, scores: TensorType, *limits: TensorType) -> list[TensorType]:
        (*first, kinds, edges), (*second, classes) = require_rank(boxes, 4, "boxes"), require_rank(scores, 3, "scores")
        if edges not in (None, 4) or (classes is not None and kinds not in (None, 1, classes)):
            raise ShapeError(f"needs 4 edges for each class, or for all, but got {boxes} and {scores}.")
        batch, _ = merge(tuple(first), tuple(second)) or ()
        each, width = (count_in(x, "number of boxes") for x in limits[:2])
        if self.pad_per_class:
            width = None if width is None or each is None or classes is None else min(width, each * classes)
        rows = TensorType(FLOAT32, (batch, width))
        return [TensorType(FLOAT32, (batch, width, 4)), rows, rows, TensorType(INT32, (batch,))]

    def kernel(self, boxes: Array, scores: Array, each: Array, most: Array, *thresholds: Array) -> list[Array]:
        batch, _, classes = scores.shape
        width = min(most.item(), each.item() * classes) if self.pad_per_class else most.item()
        boxes = np.broadcast_to(boxes, (*scores.shape, 4))
        found, counts = np.zeros((batch, width, 6), FLOAT32), np.zeros(batch, INT32)
        for at in range(batch):
            rows = [
                [*boxes[at, box, kind], scores[at, box, kind], kind]
                for kind in range(classes)
                for box in NonMaxSuppressionV3().kernel(boxes[at, :, kind], scores[at, :, kind], each, *thresholds)
            ]
            best = sorted(rows, key=lambda row: -row[4])[:width]
            found[at, : len(best)], counts[at] = np.reshape(best, (-1, 6)), len(best)
        edges = found[..., :4].clip(0, 1) if self.clip_boxes else found[..., :4]
        return [edges, found[..., 4], found[..., 5], counts]
