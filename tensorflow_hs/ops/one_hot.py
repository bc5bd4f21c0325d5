"""Labels as rows with one element on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, INTEGERS, STRING, Array, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axis
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
)
from tensorflow_hs.ops.indices import as_indices, as_int32
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import count_in


@dataclass(frozen=True)
class OneHot(Op):
    axis: int = -1
    type_attrs: ClassVar[Mapping[str, int]] = {"TI": 0, "T": 2}

    def infer(self, indices: TensorType, depth: TensorType, on: TensorType, off: TensorType) -> TensorType:
        require(indices, INTEGERS)
        require_rank(on, 0, "an on value")
        require_rank(off, 0, "an off value")
        dtype, classes = same_dtype(on, off), count_in(depth, "depth")
        if indices.shape is None:
            if self.axis < -1:
                raise ShapeError(f"needs indices of a known rank for axis {self.axis}. Count it from the front.")
            return TensorType(dtype, None)
        at = as_axis(self.axis, len(indices.shape) + 1)
        return TensorType(dtype, (*indices.shape[:at], classes, *indices.shape[at:]))

    def kernel(self, indices: Array, depth: Array, on: Array, off: Array) -> Array:
        at = self.axis % (indices.ndim + 1)
        if not indices.size:  # so that a huge depth costs nothing
            return np.empty((*indices.shape[:at], depth.item(), *indices.shape[at:]), on.dtype)
        classes = np.arange(depth.item()).reshape((depth.item(),) + (1,) * (indices.ndim - at))
        return np.where(indices.reshape((*indices.shape[:at], 1, *indices.shape[at:])) == classes, on, off)

    def gradient(self, dy: Tensor, y: Tensor, indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Gradients:
        hot = one_hot(indices, depth, axis=self.axis, dtype=dy.dtype)
        return [None, None, reduce_sum(dy * hot), reduce_sum(dy * (1 - hot))]

    def batch(self, mapped: Mapped, indices: Tensor, *settings: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else apply(OneHot(self.axis + (self.axis >= 0)), indices, *settings)


def one_hot(
    indices: TensorLike,
    depth: int | Tensor,
    on_value: TensorLike | None = None,
    off_value: TensorLike | None = None,
    axis: int = -1,
    dtype: DTypeLike = None,
    **options: Unpack[OpOptions],
) -> Expr:
    """Labels as rows: a new axis of size `depth`, which is on at each index and off elsewhere.

    Args:
        indices: Integers. As in TensorFlow, one that is no class, such as -1 for a missing label, gives a row that is
            all off.
        depth: The number of classes.
        on_value: By default 1.
        off_value: By default 0.
        axis: Where the new axis goes in the result.
        dtype: By default that of the two values, or else float32.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.one_hot([2, 0], 3))).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    given = [value for value in (on_value, off_value) if value is not None]
    kind = as_dtype(dtype if dtype is not None else alike(*given)[0].dtype if given else FLOAT32)
    if kind == STRING and len(given) < 2:
        raise DTypeError("`one_hot` needs both an `on_value` and an `off_value` to give strings.")
    on = to_tensor(np.ones((), kind) if on_value is None else on_value, kind)
    off = to_tensor(np.zeros((), kind) if off_value is None else off_value, kind)
    if on.dtype != kind:
        raise DTypeError(f"`one_hot` was asked for {kind}, but `on_value` is {on.type}. Use `cast`.")
    indices, axis = as_indices(indices), static_int(axis, "one_hot", "axis")
    if indices.shape is not None and -len(indices.shape) - 1 <= axis < -1:  # TensorFlow's op knows only -1
        axis += len(indices.shape) + 1
    return apply(OneHot(axis), indices, as_int32(depth), on, off, **options)
