"""The fused cross-entropy, which `softmax_cross_entropy_with_logits` composes instead."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.graph.shapes import broadcast
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.half import wide_gradient, wide_kernel
from tensorflow_hs.ops.losses import CrossEntropy, weighted
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum
from tensorflow_hs.ops.shapes import reshape, shape_of
from tensorflow_hs.ops.softmax import LogSoftmax, log_softmax, softmax


class SoftmaxCrossEntropyWithLogits(CrossEntropy):
    one_dtype = broadcasts = True

    def infer(self, logits: TensorType, labels: TensorType) -> list[TensorType]:
        require(logits, FLOATS)
        both = TensorType(same_dtype(logits, labels), broadcast(logits.shape, labels.shape))
        sizes = require_rank(both, 2, "logits and labels that broadcast to a tensor")
        return [TensorType(both.dtype, sizes[:1]), TensorType(both.dtype, sizes)]

    @wide_kernel
    def kernel(self, logits: Array, labels: Array) -> list[Array]:
        logs = LogSoftmax().kernel(np.broadcast_to(logits, np.broadcast_shapes(logits.shape, labels.shape)))
        return [np.where(labels == 0, 0, -logs * labels).sum(-1), np.exp(logs) - labels]

    @wide_gradient
    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], logits: Tensor, labels: Tensor) -> Gradients:
        z, p = (broadcast_to(x, shape_of(y[1])) for x in (logits, labels))
        rows = reshape(dy[0], [-1, 1])
        by_logits = rows * (softmax(z) * reduce_sum(p, -1, keepdims=True) - p)  # the labels need not sum to 1
        by_labels = -weighted(log_softmax(z), rows)
        second = self.through_softmax(dy[1], z)
        return [by_logits, by_labels] if second is None else [by_logits + second, by_labels - dy[1]]
