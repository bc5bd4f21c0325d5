"""Ops that TensorFlow has since replaced. Each is told in terms of its successor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INT32, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.axes import ReverseV2
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
)
from tensorflow_hs.ops.blocks import BatchToSpaceND, SpaceToBatchND
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.gathers import GatherV2, unsorted_segment_sum
from tensorflow_hs.ops.joins import ConcatV2
from tensorflow_hs.ops.normalization import BiasAdd
from tensorflow_hs.ops.partitions import DynamicStitch
from tensorflow_hs.ops.shapes import size_along

_FIRST_AXIS = TensorType(INT32, (), np.zeros((), INT32))


class Gather(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"Tparams": 0, "Tindices": 1}

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return GatherV2().infer(x, indices, _FIRST_AXIS)

    def kernel(self, x: Array, indices: Array) -> Array:
        return GatherV2().kernel(x, indices, np.array(0))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Gradients:
        return [unsorted_segment_sum(dy, indices, size_along(x, 0)), None]


class Concat(ConcatV2):
    """Its first input is the axis."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, *inputs: TensorType) -> TensorType:
        return super().infer(*inputs[1:], inputs[0])

    def kernel(self, *inputs: Array) -> Array:
        return super().kernel(*inputs[1:], inputs[0])

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [None, *super().gradient(dy, y, *inputs[1:], inputs[0])[:-1]]

    def batch(self, mapped: Mapped, *inputs: Tensor) -> Tensor | None:
        return super().batch([*mapped[1:], mapped[0]], *inputs[1:], inputs[0])


class Reverse(Op):
    """Its second input says of each axis whether it is reversed."""

    def infer(self, x: TensorType, flags: TensorType) -> TensorType:
        require(flags, "b")
        if not compatible(flags.shape, (x.rank,)):
            raise ShapeError(f"needs a bool for each axis of {x}, but got {flags}.")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, flags: Array) -> Array:
        return ReverseV2().kernel(x, np.flatnonzero(flags))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, flags: Tensor) -> Gradients:
        return [apply(self, dy, flags), None]


class Select(Op):
    """Nothing broadcasts, but the condition may be a scalar, or a vector that chooses rows."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, condition: TensorType, a: TensorType, b: TensorType) -> TensorType:
        require(condition, "b")
        shape = merge(a.shape, b.shape)
        if condition.rank == 1 and shape is not None:
            shape = (*(merge(shape[:1], condition.shape) or ()), *shape[1:])
        elif condition.rank not in (None, 0, 1):
            shape = merge(shape, condition.shape)
        return TensorType(same_dtype(a, b), shape)

    def kernel(self, condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition.reshape(condition.shape + (1,) * (a.ndim - condition.ndim)), a, b)

    def gradient(self, dy: Tensor, y: Tensor, condition: Tensor, a: Tensor, b: Tensor) -> Gradients:
        zeros = filled_like(dy, 0)
        return [None, apply(self, condition, dy, zeros), apply(self, condition, zeros, dy)]


class ParallelDynamicStitch(DynamicStitch):
    pass


@dataclass(frozen=True)
class _SquareBlocks(Op, abstract=True):
    block_size: int
    general: ClassVar[Op]

    def infer(self, x: TensorType, margins: TensorType) -> TensorType:
        images, block = TensorType(x.dtype, require_rank(x, 4, "images")), np.array([self.block_size] * 2)
        result: TensorType = self.general.infer(images, TensorType(block.dtype, block.shape, block), margins)
        return result

    def kernel(self, x: Array, margins: Array) -> Array:
        result: Array = self.general.kernel(x, np.array([self.block_size] * 2), margins)
        return result


class SpaceToBatch(_SquareBlocks):
    general = SpaceToBatchND()
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tpaddings": 1}

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [apply(BatchToSpace(self.block_size), dy, inputs[1]), None]


class BatchToSpace(_SquareBlocks):
    general = BatchToSpaceND()
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [apply(SpaceToBatch(self.block_size), dy, inputs[1]), None]


class BiasAddV1(BiasAdd):
    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {key: value for key, value in super().attrs(*inputs).items() if key != "data_format"}
