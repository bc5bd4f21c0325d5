"""Running sums, and what every running reduction shares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.graph.dtypes import NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    past_examples,
)
from tensorflow_hs.ops.reductions.statistics import one_axis
from tensorflow_hs.ops.reductions.sums import accumulator
from tensorflow_hs.ops.shapes import reshape


@dataclass(frozen=True)
class Cumulative(Op, abstract=True):
    exclusive: bool = False
    reverse: bool = False
    kinds: ClassVar[str] = NUMBERS
    combine: ClassVar[np.ufunc]
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def infer(self, x: TensorType, axis: TensorType) -> TensorType:
        require(x, self.kinds)
        require_rank(axis, 0, "an axis")
        one_axis(axis, x)
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, axis: Array) -> Array:
        result, step = np.empty(x.shape, x.dtype), -1 if self.reverse else 1
        source, target = (each.swapaxes(0, axis.item())[::step] for each in (x, result))
        if self.exclusive:
            target[:1] = self.combine.identity
            source, target = source[:-1], target[1:]
        self.combine.accumulate(source, 0, accumulator(x.dtype, len(source)), target)
        return result

    def of(self, x: TensorLike, axis: int | Tensor | None, options: OpOptions) -> Expr:
        x = to_tensor(x)
        if axis is None:
            x, axis = x if x.type.rank == 1 else reshape(x, [-1]), 0
        return apply(self, x, integers(axis), **options)

    def batch(self, mapped: Mapped, x: Tensor, axis: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, past_examples(axis, example_rank(x)))


class Cumsum(Cumulative):
    combine = np.add

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axis: Tensor) -> Gradients:
        return [cumsum(dy, axis, self.exclusive, not self.reverse), None]


def cumsum(
    x: TensorLike,
    axis: int | Tensor | None = 0,
    exclusive: bool = False,
    reverse: bool = False,
    **options: Unpack[OpOptions],
) -> Expr:
    """The running sum along an axis.

    Args:
        x: A tensor of numbers.
        axis: The axis to run along; for None, the tensor is flattened first.
        exclusive: Whether each result leaves out its own element.
        reverse: Whether to run from the end.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.cumsum([1, 2, 3], exclusive=True, reverse=True))).tolist()
        [5, 3, 0]
    """
    exclusive = static_bool(exclusive, "cumsum", "exclusive")
    reverse = static_bool(reverse, "cumsum", "reverse")
    return Cumsum(exclusive, reverse).of(x, axis, options)
