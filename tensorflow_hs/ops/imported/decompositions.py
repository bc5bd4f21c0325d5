"""Matrices as products of simpler ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensorflow_hs.build.apply import apply, apply_many
from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import cast, real, widened
from tensorflow_hs.ops.matmul import BatchMatMulV2, adjoint, matrices
from tensorflow_hs.ops.shapes import expand_dims


@dataclass(frozen=True)
class Svd(Op):
    """Gives `s`, `u` and `v`. Without `compute_uv`, the last two are empty vectors."""

    compute_uv: bool = True
    full_matrices: bool = False
    outputs = 3

    def infer(self, x: TensorType) -> list[TensorType]:
        require(x, INEXACT)
        batch, rows, columns = matrices(x)
        least = None if rows is None or columns is None else min(rows, columns)
        sizes = [(least,), *[(side, side if self.full_matrices else least) for side in (rows, columns)]]
        types = [TensorType(x.dtype, None if batch is None else batch + own) for own in sizes]
        return types if self.compute_uv else [types[0], *[TensorType(x.dtype, (0,))] * 2]

    def kernel(self, x: Array) -> list[Array]:
        finite = np.isfinite(x).all((-2, -1), keepdims=True)  # LAPACK would refuse the whole batch
        clean, spoilt = widened(np.where(finite, x, 0)), np.where(finite, 1, np.nan)
        if self.compute_uv:
            u, s, vh = np.linalg.svd(clean, self.full_matrices)
            parts = [s * spoilt[..., 0], u * spoilt, adjoint(vh) * spoilt]
        else:
            parts = [np.linalg.svd(clean, compute_uv=False) * spoilt[..., 0], np.zeros(0), np.zeros(0)]
        return [part.astype(x.dtype) for part in parts]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor) -> Gradients:
        if self.compute_uv:
            raise BuildError("has a gradient only without `compute_uv`.")
        _, u, v = apply_many(Svd(), x)
        return [apply(BatchMatMulV2(adj_y=True), u * expand_dims(cast(real(dy[0]), x.dtype), -2), v)]
