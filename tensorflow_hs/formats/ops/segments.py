"""More reductions over the rows that share an id, and their adjoints."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.gathers import UnsortedSegmentSum
from tensorflow_hs.ops.half import wide_kernel
from tensorflow_hs.ops.indices import check_bounds
from tensorflow_hs.ops.segments import SparseSegmentSum, SparseSegmentSumWithNumSegments, lengths, segments_in
from tensorflow_hs.ops.shapes import size_along


class SparseSegmentMean(SparseSegmentSum):
    kinds = FLOATS
    power = 1


class SparseSegmentMeanWithNumSegments(SparseSegmentMean):
    counted = True


class SparseSegmentSqrtN(SparseSegmentSum):
    kinds = FLOATS
    power = 0.5


class SparseSegmentSqrtNWithNumSegments(SparseSegmentSqrtN):
    counted = True


class SparseSegmentSumGrad(Op):
    """Its last input is the number of rows that the forward op picked from."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1, "Tsegmentids": 2}
    forward: ClassVar[SparseSegmentSum] = SparseSegmentSumWithNumSegments()

    def infer(self, dy: TensorType, indices: TensorType, ids: TensorType, rows: TensorType) -> TensorType:
        require(dy, FLOATS)
        if ids.value is not None:
            segments_in(ids.value.reshape(-1))
        return self.forward.infer(dy, indices, TensorType(ids.dtype, ids.shape), rows)

    @wide_kernel
    def kernel(self, dy: Array, indices: Array, ids: Array, rows: Array) -> Array:
        check_bounds(ids, len(dy), "segment id")
        check_bounds(indices, rows.item())
        shares = (dy / lengths(ids, dy) ** self.forward.power).astype(dy.dtype)
        return UnsortedSegmentSum().kernel(shares[ids], indices, rows)

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, indices: Tensor, ids: Tensor, rows: Tensor) -> Gradients:
        return [apply(self.forward, ddx, indices, ids, size_along(dy, 0)), None, None, None]


class SparseSegmentMeanGrad(SparseSegmentSumGrad):
    forward = SparseSegmentMeanWithNumSegments()


class SparseSegmentSqrtNGrad(SparseSegmentSumGrad):
    forward = SparseSegmentSqrtNWithNumSegments()
