"""Where elements stand in the order of others."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, FLOAT32, FLOATS, INT32, INT64, INTEGERS, REALS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import count_in, expand_dims, index_dtype


@dataclass(frozen=True)
class NthElement(Op):
    reverse: bool = False

    def infer(self, x: TensorType, n: TensorType) -> TensorType:
        require(x, REALS)
        require_rank(n, 0, "an n")
        place = count_in(n, "place")
        if x.shape == () or (x.shape and x.shape[-1] is not None and (place or 0) >= x.shape[-1]):
            raise ShapeError(f"finds no element {place or 0} along the last axis of {x}.")
        return TensorType(x.dtype, None if x.shape is None else x.shape[:-1])

    def kernel(self, x: Array, n: Array) -> Array:
        place = x.shape[-1] - 1 - n.item() if self.reverse else n.item()
        return np.partition(x, place)[..., place]

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, n: Tensor) -> Gradients:
        chosen = cast(equal(x, expand_dims(y, -1)), dy.dtype)
        return [chosen * expand_dims(dy / reduce_sum(chosen, -1), -1), None]


class InTopKV2(Op):
    """All that tie at the edge are in. A row with an element that is not finite, or with no such target, is out."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, scores: TensorType, targets: TensorType, k: TensorType) -> TensorType:
        require(scores, FLOATS)
        require(targets, INTEGERS)
        require(k, INTEGERS)
        require_rank(k, 0, "a k")
        return TensorType(BOOL, merge(require_rank(scores, 2, "scores")[:1], require_rank(targets, 1, "targets")))

    def kernel(self, scores: Array, targets: Array, k: Array) -> Any:
        is_target = np.arange(scores.shape[1]) == targets[:, None]
        better = scores > np.where(is_target, scores, 0).sum(1, keepdims=True)
        return (better.sum(1) < k) & is_target.any(1) & np.isfinite(scores).all(1)


@dataclass(frozen=True)
class InTopK(Op):
    k: int
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, scores: TensorType, targets: TensorType) -> TensorType:
        return InTopKV2().infer(scores, targets, TensorType(INT64, ()))

    def kernel(self, scores: Array, targets: Array) -> Any:
        return InTopKV2().kernel(scores, targets, np.array(self.k))


@dataclass(frozen=True)
class Bucketize(Op):
    boundaries: tuple[float, ...]

    def infer(self, x: TensorType) -> TensorType:
        require(x, REALS)
        if list(self.boundaries) != sorted(self.boundaries):
            raise BuildError("needs boundaries that are sorted.")
        return TensorType(INT32, x.shape)

    def kernel(self, x: Array) -> Any:
        return np.searchsorted(np.array(self.boundaries, FLOAT32), x, "right").astype(INT32)


@dataclass(frozen=True)
class LowerBound(Op):
    """For each row of values, how many elements of its sorted row come before each."""

    out_type: DType = INT32
    comes_before: ClassVar[np.ufunc] = np.less

    def infer(self, ordered: TensorType, values: TensorType) -> TensorType:
        require(ordered, REALS)
        same_dtype(ordered, values)
        rows, count = require_rank(values, 2, "values")
        shape = merge((rows, count), (require_rank(ordered, 2, "sorted rows")[0], None))
        return TensorType(index_dtype(self.out_type), shape)

    def kernel(self, ordered: Array, values: Array) -> Array:
        found, length = np.zeros(values.shape, self.out_type), ordered.shape[1]
        for bit in reversed(range(length.bit_length())):  # a binary search of all at once
            further = np.minimum(found + 2**bit, length)
            found = np.where(self.comes_before(np.take_along_axis(ordered, further - 1, 1), values), further, found)
        return found


class UpperBound(LowerBound):
    comes_before = np.less_equal
