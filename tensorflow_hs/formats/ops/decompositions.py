"""A matrix as a product of two triangles, and least squares."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.graph.dtypes import INEXACT, INT32, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.casting import widened
from tensorflow_hs.ops.linear_systems import MatrixInverse, batch_of, solved
from tensorflow_hs.ops.matmul import adjoint, matrices
from tensorflow_hs.ops.shapes import index_dtype


@dataclass(frozen=True)
class Lu(Op):
    """Gives both triangles in one matrix, less the lower one's diagonal of ones, and the order of the rows."""

    output_idx_type: DType = INT32
    outputs = 2

    def infer(self, x: TensorType) -> list[TensorType]:
        square = MatrixInverse().infer(x)
        return [square, TensorType(index_dtype(self.output_idx_type), square.shape and square.shape[:-1])]

    def kernel(self, x: Array) -> list[Array]:
        size = x.shape[-1]
        both = x.reshape(math.prod(x.shape[:-2]), size, size).copy()
        each, order = np.arange(len(both)), np.tile(np.arange(size, dtype=self.output_idx_type), (len(both), 1))
        for at in range(size):  # numpy does not offer LAPACK's, so a column of the whole batch goes at a time
            pivot = at + abs(both[:, at:, at]).argmax(1)
            for rows in (both, order):
                rows[each, at], rows[each, pivot] = rows[each, pivot], rows[each, at]
            if not both[:, at, at].all():
                raise RunError("got a matrix that is singular.")
            both[:, at + 1 :, at] /= both[:, at, at, None]
            both[:, at + 1 :, at + 1 :] -= both[:, at + 1 :, at, None] * both[:, None, at, at + 1 :]
        return [both.reshape(x.shape), order.reshape(x.shape[:-1])]


@dataclass(frozen=True)
class MatrixSolveLs(Op):
    """The least `x` for which `a @ x` is nearest `b`. Only if `fast` does the last input weigh the size of `x`."""

    fast: bool = True

    def infer(self, a: TensorType, b: TensorType, weight: TensorType) -> TensorType:
        require(a, INEXACT)
        require_rank(weight, 0, "a regularizer")
        (batch, rows, unknowns), (other_batch, other_rows, columns) = matrices(a), matrices(b)
        if not compatible((rows,), (other_rows,)):
            raise ShapeError(f"needs as many rows on the right as on the left, but got {a} and {b}.")
        return batch_of(same_dtype(a, b), merge(batch, other_batch), unknowns, columns)

    def kernel(self, a: Array, b: Array, weight: Array) -> Any:
        left, right, ridge = widened(a), widened(b), weight * np.eye(min(a.shape[-2:]))
        if not self.fast:
            x = (
                solved(np.linalg.pinv, left, np.array(np.finfo(left.dtype).eps * len(ridge)), fault="not finite")
                @ right
            )
        elif a.shape[-2] >= a.shape[-1]:
            x = solved(np.linalg.solve, adjoint(left) @ left + ridge, adjoint(left) @ right)
        else:
            x = adjoint(left) @ solved(np.linalg.solve, left @ adjoint(left) + ridge, right)
        return x.astype(a.dtype, copy=False)
