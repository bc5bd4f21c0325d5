"""Sparse tensors, each given as its indices, its values and its shape, that meet a dense one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import conjugate, widened
from tensorflow_hs.ops.gathers import UnsortedSegmentSum, gather, unsorted_segment_sum
from tensorflow_hs.ops.indices import check_bounds
from tensorflow_hs.ops.matmul import BatchMatMulV2, adjoint, matrix_transpose
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.scatters import TensorScatterAdd, gather_nd
from tensorflow_hs.ops.shapes import size_along, sizes_in


class SparseTensorDenseAdd(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 0, "T": 1}

    def infer(self, indices: TensorType, values: TensorType, shape: TensorType, dense: TensorType) -> TensorType:
        require_rank(indices, 2, "indices")
        require_rank(values, 1, "values")
        whole = TensorType(dense.dtype, merge(sizes_in(shape), dense.shape))
        return TensorScatterAdd().infer(whole, indices, values)

    def kernel(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        return TensorScatterAdd().kernel(dense, indices, values)

    def gradient(self, dy: Tensor, y: Tensor, indices: Tensor, *others: Tensor) -> Gradients:
        return [None, gather_nd(dy, indices), None, dy]


@dataclass(frozen=True)
class SparseTensorDenseMatMul(Op):
    adjoint_a: bool = False
    adjoint_b: bool = False
    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 0, "T": 1}

    def infer(self, indices: TensorType, values: TensorType, shape: TensorType, dense: TensorType) -> TensorType:
        require(indices, INTEGERS)
        if not compatible(indices.shape, (*require_rank(values, 1, "values"), 2)):
            raise ShapeError(f"needs a row and a column for each of {values}, but got {indices}.")
        sides = TensorType(values.dtype, sizes_in(shape)), dense
        a, b = (TensorType(x.dtype, require_rank(x, 2, "matrices")) for x in sides)
        return BatchMatMulV2(self.adjoint_a, self.adjoint_b).infer(a, b)

    def kernel(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        (rows, inner), (height, width) = (x[:: -1 if self.adjoint_a else 1] for x in (indices.T, shape))
        check_bounds(rows, height, "row")
        check_bounds(inner, width, "column")
        factors, table = values.conj() if self.adjoint_a else values, adjoint(dense) if self.adjoint_b else dense
        terms = widened(factors)[:, None] * table[inner]
        return UnsortedSegmentSum().kernel(terms, rows, np.array(height)).astype(values.dtype, copy=False)

    def gradient(
        self, dy: Tensor, y: Tensor, indices: Tensor, values: Tensor, shape: Tensor, dense: Tensor
    ) -> Gradients:
        slopes, inner = gather(dy, indices[:, int(self.adjoint_a)]), indices[:, int(not self.adjoint_a)]
        b = matrix_transpose(dense, conjugate=True) if self.adjoint_b else dense
        da = reduce_sum(slopes * conjugate(gather(b, inner)), 1)
        db = unsorted_segment_sum(
            slopes * (values if self.adjoint_a else conjugate(values))[:, None], inner, size_along(b, 0)
        )
        return [
            None,
            conjugate(da) if self.adjoint_a else da,
            None,
            matrix_transpose(db, conjugate=True) if self.adjoint_b else db,
        ]
