"""The other versions of the matrix product, and the adjoint as an op."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import FLOAT32, NUMBERS, Array, DType
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.axes import Transpose
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Mapped
from tensorflow_hs.ops.casting import Cast, cast, conjugate
from tensorflow_hs.ops.matmul import BatchMatMulV2, MatMul, matrices


class BatchMatMul(BatchMatMulV2):
    """The two batches do not broadcast."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        merge(matrices(a)[0], matrices(b)[0])
        return super().infer(a, b)


@dataclass(frozen=True)
class BatchMatMulV3(BatchMatMulV2):
    """Both sides are cast to the output's dtype first."""

    Tout: DType = FLOAT32
    one_dtype = False
    type_attrs: ClassVar[Mapping[str, int]] = {"Ta": 0, "Tb": 1}

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require(a, NUMBERS)
        require(b, NUMBERS)
        return super().infer(TensorType(self.Tout, a.shape), TensorType(self.Tout, b.shape))

    def kernel(self, a: Array, b: Array) -> Any:
        return super().kernel(Cast(self.Tout).kernel(a), Cast(self.Tout).kernel(b))

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        wide = super().gradient(dy, y, cast(a, self.Tout), cast(b, self.Tout))
        return [None if dx is None else cast(dx, x.dtype) for dx, x in zip(wide, (a, b))]

    def batch(self, mapped: Mapped, a: Tensor, b: Tensor) -> Tensor:
        return super().batch(mapped, cast(a, self.Tout), cast(b, self.Tout))


class SparseMatMul(MatMul):
    """Its other attributes are only hints that a side has many zeros."""

    type_attrs: ClassVar[Mapping[str, int]] = {"Ta": 0, "Tb": 1}


class ConjugateTranspose(Transpose):
    moves_data = False

    def kernel(self, x: Array, perm: Array) -> Array:
        return super().kernel(x.conj() if x.dtype.kind == "c" else x, perm)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, perm: Tensor) -> Gradients:
        return super().gradient(conjugate(dy), y, x, perm)
