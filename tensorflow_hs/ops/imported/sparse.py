"""Sparse tensors, each given as its indices, its values and its shape, that meet a dense one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.scatters import TensorScatterAdd, gather_nd
from tensorflow_hs.ops.shapes import sizes_in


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
