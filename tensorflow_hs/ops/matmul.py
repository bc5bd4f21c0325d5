"""Products of matrices, and of batches of them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS, NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, broadcast
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    aligned,
    example_rank,
    merged,
    unmerged,
)
from tensorflow_hs.ops.casting import conj, conjugate, in_int64, is_kind, widened
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.reductions.sums import unbroadcast_batch
from tensorflow_hs.ops.shapes import expand_dims, rank, reshape, squeeze


def matrices(x: TensorType) -> tuple[Shape, int | None, int | None]:
    """The shape of a batch of matrices, and how many rows and columns each has."""
    if x.shape is None:
        return None, None, None
    if len(x.shape) < 2:
        raise ShapeError(f"needs a matrix or a batch of them, but got {x}.")
    return x.shape[:-2], x.shape[-2], x.shape[-1]


def _product_type(a: TensorType, b: TensorType, flip_a: bool, flip_b: bool) -> TensorType:
    same_dtype(a, b)
    require(a, NUMBERS)
    (batch_a, *sizes_a), (batch_b, *sizes_b) = matrices(a), matrices(b)
    rows, inner_a = sizes_a[::-1] if flip_a else sizes_a
    inner_b, columns = sizes_b[::-1] if flip_b else sizes_b
    if inner_a != inner_b and inner_a is not None and inner_b is not None:
        left, right = f"{a}{' transposed' * flip_a}", f"{b}{' transposed' * flip_b}"
        raise ShapeError(f"cannot multiply {left} by {right}: the inner sizes are {inner_a} and {inner_b}.")
    batch = broadcast(batch_a, batch_b)
    return TensorType(a.dtype, None if batch is None else (*batch, rows, columns))


@dataclass(frozen=True)
class MatMul(Op):
    transpose_a: bool = False
    transpose_b: bool = False
    one_dtype = True
    contracts = True

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        if a.rank != 2 or b.rank != 2:
            a, b = (TensorType(x.dtype, require_rank(x, 2, "matrices")) for x in (a, b))
        return _product_type(a, b, self.transpose_a, self.transpose_b)

    def kernel(self, a: Array, b: Array) -> Any:
        if a.dtype == np.float16:  # which BLAS lacks
            return self.kernel(widened(a), widened(b)).astype(a.dtype)
        return (a.T if self.transpose_a else a) @ (b.T if self.transpose_b else b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        a, b, flip_a, flip_b = conjugate(a), conjugate(b), self.transpose_a, self.transpose_b
        return [
            apply(MatMul(flip_b, True), b, dy) if flip_a else apply(MatMul(False, not flip_b), dy, b),
            apply(MatMul(True, flip_a), dy, a) if flip_b else apply(MatMul(not flip_a, False), a, dy),
        ]

    def batch(self, mapped: Mapped, a: Tensor, b: Tensor) -> Tensor:
        flip_a, flip_b = self.transpose_a, self.transpose_b
        if not mapped[1]:  # the rows of all the examples make one large product
            rows = matrix_transpose(a) if flip_a else a
            return unmerged(apply(MatMul(False, flip_b), merged(rows), b), rows)
        if not mapped[0]:
            return matrix_transpose(MatMul(not flip_b, not flip_a).batch([True, False], b, a))
        if (a.shape or ())[1 if flip_a else 2] == 1 == (b.shape or ())[2 if flip_b else 1]:  # an outer product
            return (matrix_transpose(a) if flip_a else a) * (matrix_transpose(b) if flip_b else b)
        return matmul(a, b, flip_a, flip_b)


@dataclass(frozen=True)
class BatchMatMulV2(Op):
    """An adjoint is transposed and conjugated."""

    adj_x: bool = False
    adj_y: bool = False
    one_dtype = True
    contracts = True

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        return _product_type(a, b, self.adj_x, self.adj_y)

    def kernel(self, a: Array, b: Array) -> Any:
        left, right = widened(adjoint(a) if self.adj_x else a), widened(adjoint(b) if self.adj_y else b)
        if right.ndim == 2 and left.size:  # one large product is much faster than many small ones
            product = (left.reshape(-1, left.shape[-1]) @ right).reshape(*left.shape[:-1], right.shape[1])
        else:
            product = left @ right
        return product.astype(a.dtype, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        flip_a, flip_b, times = self.adj_x, self.adj_y, BatchMatMulV2
        da = apply(times(flip_b, True), b, dy) if flip_a else apply(times(False, not flip_b), dy, b)
        rows, d_rows = a, dy
        if b.shape and len(b.shape) == 2 and all(b.shape) and not flip_a:  # so no gradient is made for each of a batch
            inner, columns = b.shape[::-1] if flip_b else b.shape
            rows, d_rows = reshape(a, [-1, inner]), reshape(dy, [-1, columns])
        db = apply(times(True, flip_a), d_rows, rows) if flip_b else apply(times(not flip_a, False), rows, d_rows)
        return [unbroadcast_batch(da, a, b), unbroadcast_batch(db, b, rows)]

    def batch(self, mapped: Mapped, a: Tensor, b: Tensor) -> Tensor:
        if example_rank(a, mapped[0]) == example_rank(b, mapped[1]) == 2:
            a, b = conjugate(a) if self.adj_x else a, conjugate(b) if self.adj_y else b
            return MatMul(self.adj_x, self.adj_y).batch(mapped, a, b)
        return apply(BatchMatMulV2(self.adj_x, self.adj_y), *aligned(mapped, [a, b]))


def adjoint(x: Array) -> Array:
    return x.mT.conj() if x.dtype.kind == "c" else x.mT


@operator("MatMul")
def matmul(
    a: TensorLike, b: TensorLike, transpose_a: bool = False, transpose_b: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """`a @ b`, as in numpy: leading axes are a batch and broadcast, and a vector counts as a row or a column.

    A tensor of unknown rank must have at least two axes when it runs.

    Args:
        a: The left factor.
        b: The right factor, of the same dtype.
        transpose_a: Whether each matrix of `a` is transposed first.
        transpose_b: The same for `b`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.matmul(hs.ones([8, 2, 3]), hs.ones([5, 3]), transpose_b=True).shape
        (8, 2, 5)
    """
    transpose_a = static_bool(transpose_a, "matmul", "transpose_a")
    transpose_b = static_bool(transpose_b, "matmul", "transpose_b")
    a, b = alike(a, b)
    ranks = a.type.rank, b.type.rank
    if 1 in ranks and 0 not in ranks:
        lent = [axis for axis, count in zip((-2, -1), ranks) if count == 1]
        a, transpose_a = (expand_dims(a, 0), False) if ranks[0] == 1 else (a, transpose_a)
        b, transpose_b = (expand_dims(b, 1), False) if ranks[1] == 1 else (b, transpose_b)
        return squeeze(matmul(a, b, transpose_a, transpose_b), lent, **options)
    op: Op = MatMul(transpose_a, transpose_b)
    if ranks != (2, 2) and 0 not in ranks:
        op = BatchMatMulV2(transpose_a, transpose_b)
        a, b = conjugate(a) if transpose_a else a, conjugate(b) if transpose_b else b
    if is_kind(a, INTEGERS) and a.dtype not in (np.int32, np.int64):
        return in_int64(op, [a, b], options)
    return apply(op, a, b, **options)


def matrix_transpose(x: TensorLike, conjugate: bool = False, **options: Unpack[OpOptions]) -> Expr:
    """Each matrix of a batch, transposed: the last two axes change places.

    Args:
        x: A matrix or a batch of them.
        conjugate: Whether complex elements are conjugated too.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.matrix_transpose(hs.ones([8, 2, 3])).shape
        (8, 3, 2)
    """
    x = conj(x) if static_bool(conjugate, "matrix_transpose", "conjugate") else to_tensor(x)
    if x.shape is None:
        return transpose(x, concat([ranges.range(rank(x) - 2), rank(x) - [1, 2]]), **options)
    count = len(x.shape)
    if count < 2:
        raise ShapeError(f"`matrix_transpose` needs a matrix or a batch of them, but got {x.type}.")
    return transpose(x, [*range(count - 2), count - 1, count - 2], **options)
