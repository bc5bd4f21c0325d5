"""The greatest few elements along the last axis."""

from __future__ import annotations

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply_many
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, INT64, REALS, Array, DType
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Batchwise
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.gathers import count_of, places_in, unsorted_segment_sum
from tensorflow_hs.ops.indices import as_int32
from tensorflow_hs.ops.shapes import count_in, reshape, shape_of


@dataclass(frozen=True)
class TopKV2(Batchwise):
    sorted: bool = True
    """Only imported graphs have this off. They get the order that TensorFlow gives on a CPU."""
    index_type: DType = INT32
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tk": 1}

    def infer(self, x: TensorType, k: TensorType) -> list[TensorType]:
        require(x, REALS)
        require_rank(k, 0, "a k")
        count = count_in(k, "k")
        if self.index_type not in (np.int16, np.int32, np.int64):
            raise DTypeError(f"gives indices in int16, int32 or int64, not {self.index_type}.")
        if x.shape == ():
            raise ShapeError(f"needs a tensor with at least one axis, but got {x}.")
        if x.shape and x.shape[-1] is not None:
            if (count or 0) > x.shape[-1]:
                raise ShapeError(f"cannot take {count} elements from the last axis of {x}.")
            if x.shape[-1] - 1 > np.iinfo(self.index_type).max:
                raise DTypeError(f"cannot count along the last axis of {x} in {self.index_type}.")
        shape = None if x.shape is None else (*x.shape[:-1], count)
        return [TensorType(x.dtype, shape), TensorType(self.index_type, shape)]

    def kernel(self, x: Array, k: Array) -> list[Array]:
        count = k.item()
        if not self.sorted and 1 < count < x.shape[-1] and x.size:
            places = _as_a_heap(_descending(x), count)
        elif 0 < count < x.shape[-1] // 16 and not np.isnan(x).any():
            chosen = _places_of_greatest(x, count)
            places = np.take_along_axis(chosen, _descending(np.take_along_axis(x, chosen, -1)), -1)
        else:
            places = _descending(x)[..., :count]
        return [np.take_along_axis(x, places, -1), places.astype(self.index_type)]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor, k: Tensor) -> Gradients:
        places = places_in(x, INT64)[..., :1] + cast(y[1], INT64)
        return [reshape(unsorted_segment_sum(dy[0], places, count_of(x, INT64)), shape_of(x)), None]


def _descending(x: Array) -> Any:
    """The order of each row from greatest to least, with ties as they came. Negating would not do for all integers."""
    return x.shape[-1] - 1 - x[..., ::-1].argsort(stable=True)[..., ::-1]


def _places_of_greatest(x: Array, count: int) -> Any:
    """In the order in which they stand, and in time linear in the length of a row."""
    least = np.partition(x, -count)[..., -count, None]
    above, tied = x > least, x == least
    chosen = above | (tied & (tied.cumsum(-1) <= count - above.sum(-1, keepdims=True)))
    return np.flatnonzero(chosen).reshape(*x.shape[:-1], count) % x.shape[-1]


def _as_a_heap(order: Array, count: int) -> Array:
    """The first few of each row's order, as they lie in a heap of that size after the row has gone through it."""
    heaps = []
    for merits in (-order.argsort()).reshape(-1, order.shape[-1]).tolist():
        heap = merits[: count + 1]
        heapq.heapify(heap)
        heapq.heappop(heap)
        for merit in merits[count + 1 :]:
            if merit > heap[0]:
                heapq.heappop(heap)
                heapq.heappush(heap, merit)
        heaps.append(heap)
    return np.take_along_axis(order, -np.reshape(heaps, (*order.shape[:-1], count)), -1)


class Top(NamedTuple):
    values: Expr
    indices: Expr


def top_k(x: TensorLike, k: int | Tensor = 1, sorted: bool = True, **options: Unpack[OpOptions]) -> Top:
    """The `values` and `indices` of the `k` greatest elements along the last axis. In a tie, the earlier comes first.

    Args:
        x: Real numbers.
        k: How many to take.
        sorted: If not, any order would do. They are sorted all the same.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.top_k([1.0, 3.0, 3.0, 2.0], 3).indices)).tolist()
        [1, 2, 3]
    """
    static_bool(sorted, "top_k", "sorted")
    return Top(*apply_many(TopKV2(), x, as_int32(k), **options))
