"""Arithmetic on shapes, and a tensor made from nothing but one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import DATA, INT32, Array, DType, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import broadcast
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops import shapes
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.ops.joins import ConcatV2, pieces
from tensorflow_hs.ops.shapes import sizes_in


@dataclass(frozen=True)
class ShapeN(Op):
    N: int
    out_type: DType = INT32
    knows_values = True

    @property
    def outputs(self) -> int:
        return pieces(self.N, 1)

    def infer(self, *xs: TensorType) -> list[TensorType]:
        _check_count(self.N, xs)
        return [shapes.Shape(self.out_type).infer(x) for x in xs]

    def kernel(self, *xs: Array) -> list[Array]:
        return [np.array(x.shape, self.out_type) for x in xs]


def _check_count(count: int, xs: Sequence[TensorType]) -> None:
    if len(xs) != count:
        raise BuildError(f"has N={count}, but got {len(xs)} tensors.")


class BroadcastArgs(Op):
    """The shape that two shapes broadcast to."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        sizes = broadcast(sizes_in(a), sizes_in(b))
        return TensorType(same_dtype(a, b), (None if sizes is None else len(sizes),))

    def kernel(self, a: Array, b: Array) -> Array:
        return np.array(broadcast(tuple(a.reshape(-1).tolist()), tuple(b.reshape(-1).tolist())), a.dtype)


@dataclass(frozen=True)
class ConcatOffset(Op):
    """Given an axis and shapes, the corner of each tensor in their concatenation."""

    N: int
    type_attrs: ClassVar[Mapping[str, int]] = {"shape_type": 1}

    @property
    def outputs(self) -> int:
        return pieces(self.N, 2)

    def infer(self, axis: TensorType, *sizes: TensorType) -> list[TensorType]:
        _check_count(self.N, sizes)
        joined = ConcatV2().infer(*[TensorType(x.dtype, sizes_in(x)) for x in sizes], axis)
        return [TensorType(joined.dtype, (joined.rank,))] * self.outputs

    def kernel(self, axis: Array, *sizes: Array) -> list[Array]:
        table = np.stack(sizes)
        corners = np.zeros_like(table)
        corners[1:, axis.item()] = table[:-1, axis.item()].cumsum()
        return list(corners)


@dataclass(frozen=True)
class Empty(Op):
    """Zeros, which serve also where TensorFlow would leave the memory as it was."""

    dtype: DType
    init: bool = False
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, shape: TensorType) -> TensorType:
        made = TensorType(as_dtype(self.dtype), sizes_in(shape))
        require(made, DATA)
        return made

    def kernel(self, shape: Array) -> Array:
        return blank(shape.reshape(-1).tolist(), self.dtype)
