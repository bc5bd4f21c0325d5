"""Inverses, determinants and linear systems, each of a matrix or a batch of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import REALS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, broadcast, compatible, merge
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Batchwise,
    Mapped,
    aligned,
    all_mapped,
    example_rank,
    moved,
    sizes_of,
)
from tensorflow_hs.ops.casting import complex, conj, conjugate, imag, is_kind, real
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.half import wide_kernel
from tensorflow_hs.ops.matmul import BatchMatMulV2, adjoint, matrices, matrix_transpose
from tensorflow_hs.ops.reductions.sums import unbroadcast_batch
from tensorflow_hs.ops.shapes import reshape, size_along


def square_in(x: TensorType) -> tuple[Shape, int | None]:
    """The shape of a batch of square matrices, and their size."""
    if x.dtype.char not in "fdFD":
        raise DTypeError(f"needs a float32, float64 or complex tensor, but got {x}. Use `cast`.")
    batch, rows, columns = matrices(x)
    if not compatible((rows,), (columns,)):
        raise ShapeError(f"needs square matrices, but got {x}.")
    return batch, columns if rows is None else rows


def batch_of(dtype: DType, batch: Shape, *sizes: int | None) -> TensorType:
    return TensorType(dtype, None if batch is None else (*batch, *sizes))


def solved(function: Callable[..., Array], *arrays: Array, fault: str = "singular") -> Array:
    try:
        return function(*arrays)
    except np.linalg.LinAlgError:
        raise RunError(f"got a matrix that is {fault}.") from None


def _depth(x: Tensor) -> Tensor:
    """How far each place in a square matrix is below the diagonal."""
    steps = ranges.range(size_along(x, -1))
    return steps[:, None] - steps


def _times(a: Tensor, b: Tensor, adjoint_a: bool = False, adjoint_b: bool = False) -> Tensor:
    return apply(BatchMatMulV2(adjoint_a, adjoint_b), a, b)


@dataclass(frozen=True)
class MatrixInverse(Batchwise):
    adjoint: bool = False

    def infer(self, x: TensorType) -> TensorType:
        batch, size = square_in(x)
        return batch_of(x.dtype, batch, size, size)

    def kernel(self, x: Array) -> Array:
        return solved(np.linalg.inv, adjoint(x) if self.adjoint else x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        flip = self.adjoint
        return [-_times(y, _times(dy, y, flip, not flip), not flip)]


def matrix_inverse(x: TensorLike, adjoint: bool = False, **options: Unpack[OpOptions]) -> Expr:
    """The inverse of each matrix. A singular one is an error.

    Args:
        x: A square matrix or a batch of them.
        adjoint: Whether the conjugate transpose of the matrix takes its place.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.matrix_inverse([[2.0, 0.0], [0.0, 4.0]]))).tolist()
        [[0.5, 0.0], [0.0, 0.25]]
    """
    return apply(MatrixInverse(static_bool(adjoint, "matrix_inverse", "adjoint")), x, **options)


class MatrixDeterminant(Batchwise):
    def infer(self, x: TensorType) -> TensorType:
        return batch_of(x.dtype, square_in(x)[0])

    def kernel(self, x: Array) -> Any:
        return np.linalg.det(x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [(dy * conjugate(y))[..., None, None] * matrix_inverse(x, adjoint=True)]


def matrix_determinant(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The determinant of each matrix. Its gradient needs the inverse, so for a singular matrix it is an error.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.matrix_determinant([[1.0, 2.0], [3.0, 4.0]]))).astype(float).round(3).tolist()
    -2.0
    """
    return apply(MatrixDeterminant(), x, **options)


class LogMatrixDeterminant(Batchwise):
    outputs = 2

    def infer(self, x: TensorType) -> list[TensorType]:
        return [batch_of(x.dtype, square_in(x)[0])] * 2

    def kernel(self, x: Array) -> list[Array]:
        return [part.astype(x.dtype) for part in np.linalg.slogdet(x)]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor) -> Gradients:
        scale = complex(real(dy[1]), imag(dy[0] * conj(y[0]))) if is_kind(x, "c") else dy[1]
        return [scale[..., None, None] * matrix_inverse(x, adjoint=True)]


def slogdet(x: TensorLike, **options: Unpack[OpOptions]) -> tuple[Expr, Expr]:
    """The sign of each determinant, and the logarithm of its magnitude, which does not overflow.

    >>> import tensorflow_hs as hs
    >>> [y.tolist() for y in hs.run_session(hs.run(hs.slogdet([[0.0, 1.0], [1.0, 0.0]])))]
    [-1.0, 0.0]
    """
    sign, logarithm = apply_many(LogMatrixDeterminant(), x, **options)
    return sign, logarithm


@dataclass(frozen=True)
class MatrixSolve(Op):
    adjoint: bool = False
    one_dtype = True
    join_batches: ClassVar[Callable[[Shape, Shape], Shape]] = staticmethod(merge)

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        (batch, size), (other_batch, rows, columns) = square_in(a), matrices(b)
        if not compatible((size,), (rows,)):
            raise ShapeError(f"needs as many rows on the right as on the left, but got {a} and {b}.")
        joined = type(self).join_batches(batch, other_batch)
        return batch_of(same_dtype(a, b), joined, rows if size is None else size, columns)

    def kernel(self, a: Array, b: Array) -> Array:
        return solved(np.linalg.solve, adjoint(a) if self.adjoint else a, b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        db = apply(replace(self, adjoint=not self.adjoint), a, dy)
        return [-(_times(y, db, False, True) if self.adjoint else _times(db, y, False, True)), db]

    def batch(self, mapped: Mapped, a: Tensor, b: Tensor) -> Tensor:
        if mapped[0]:
            return apply(self, *aligned([True, True], all_mapped(mapped, [a, b])))
        columns = moved(b, 0, example_rank(b))  # so that the matrix is factored once
        *front, width, count = sizes_of(columns)
        solution = apply(self, a, reshape(columns, [*front, width * count]))
        *front, _ = sizes_of(solution)
        return moved(reshape(solution, [*front, width, count]), len(front) + 1, 0)


def matrix_solve(matrix: TensorLike, rhs: TensorLike, adjoint: bool = False, **options: Unpack[OpOptions]) -> Expr:
    """The `x` for which `matrix @ x` is `rhs`. A singular matrix is an error.

    Args:
        matrix: A square matrix or a batch of them.
        rhs: For each, a matrix with as many rows.
        adjoint: Whether the conjugate transpose of the matrix takes its place.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.matrix_solve([[2.0, 0.0], [0.0, 4.0]], [[2.0], [8.0]]))).tolist()
        [[1.0], [2.0]]
    """
    return apply(MatrixSolve(static_bool(adjoint, "matrix_solve", "adjoint")), matrix, rhs, **options)


@dataclass(frozen=True)
class MatrixTriangularSolve(MatrixSolve):
    lower: bool = True
    join_batches: ClassVar[Callable[[Shape, Shape], Shape]] = staticmethod(broadcast)

    def kernel(self, a: Array, b: Array) -> Array:
        a = adjoint(a) if self.adjoint else a
        # An upper triangle needs no pivots, so elimination on it is plain substitution. A lower one is turned round.
        step = -1 if self.lower != self.adjoint else 1
        return solved(np.linalg.solve, np.triu(a[..., ::step, ::step]), b[..., ::step, :])[..., ::step, :]

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        whole, db = super().gradient(dy, y, a, b)
        assert whole is not None and db is not None
        da = where(_depth(a) >= 0 if self.lower else _depth(a) <= 0, whole, 0)
        return [unbroadcast_batch(da, a, b), unbroadcast_batch(db, b, a)]


def matrix_triangular_solve(
    matrix: TensorLike, rhs: TensorLike, lower: bool = True, adjoint: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """`matrix_solve` for one triangle of the matrix; the other is not read. The two batches broadcast.

    Args:
        matrix: A square matrix or a batch of them.
        rhs: For each, a matrix with as many rows.
        lower: Whether the lower triangle is read, or the upper.
        adjoint: Whether the conjugate transpose of the matrix takes its place.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.matrix_triangular_solve([[1.0, 9.0], [1.0, 1.0]], [[1.0], [3.0]]))).tolist()
        [[1.0], [2.0]]
    """
    lower = static_bool(lower, "matrix_triangular_solve", "lower")
    adjoint = static_bool(adjoint, "matrix_triangular_solve", "adjoint")
    return apply(MatrixTriangularSolve(adjoint, lower), matrix, rhs, **options)


class Cholesky(Batchwise):
    def infer(self, x: TensorType) -> TensorType:
        return MatrixInverse().infer(x)

    def kernel(self, x: Array) -> Array:
        return solved(np.linalg.cholesky, x, fault="not positive definite")

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        inner = _times(y, dy, True)
        inner = where(_depth(y) > 0, inner, where(_depth(y) < 0, 0, 0.5 * inner))
        half = matrix_transpose(matrix_triangular_solve(y, inner, adjoint=True), conjugate=True)
        whole = matrix_triangular_solve(y, half, adjoint=True)
        return [0.5 * (whole + matrix_transpose(whole, conjugate=True))]


def cholesky(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The lower triangle that, times its conjugate transpose, is a positive definite matrix.

    Only the lower triangle of `x` is read, and the gradient is the symmetric one.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.cholesky([[4.0, 2.0], [2.0, 10.0]]))).tolist()
    [[2.0, 0.0], [1.0, 3.0]]
    """
    return apply(Cholesky(), x, **options)


class Cross(Batchwise):
    operands = 2
    one_dtype = True

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        require(a, REALS)
        shape = merge(a.shape, b.shape)
        if shape is not None and shape[-1:] not in ((3,), (None,)):
            raise ShapeError(f"needs vectors of 3 elements, but got {a} and {b}.")
        return TensorType(same_dtype(a, b), None if shape is None else (*shape[:-1], 3))

    @wide_kernel
    def kernel(self, a: Array, b: Array) -> Array:
        return np.cross(a, b)

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [cross(b, dy), cross(dy, a)]


def cross(a: TensorLike, b: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The cross product of the vectors along the last axis of two tensors of one shape.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.cross([1, 0, 0], [0, 1, 0]))).tolist()
    [0, 0, 1]
    """
    return apply(Cross(), a, b, **options)
