"""The diagonals and bands of matrices, which are the last two axes of a tensor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import Array, DTypeLike, as_dtype
from tensorflow_hs.graph.shapes import compatible, show
from tensorflow_hs.graph.types import TensorType, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Batchwise, Size
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.composed import named
from tensorflow_hs.ops.fills import blank, filled_like
from tensorflow_hs.ops.indices import as_int32, of_one_dtype
from tensorflow_hs.ops.matmul import matrices
from tensorflow_hs.ops.shapes import int_in, size_along


def _with_diagonal(fresh: Array, diagonal: Array) -> Array:
    steps = np.arange(diagonal.shape[-1])
    fresh[..., steps, steps] = diagonal
    return fresh


class MatrixDiag(Batchwise):
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        if x.shape == ():
            raise ShapeError(f"needs a vector or a batch of them, but got {x}.")
        return TensorType(x.dtype, x.shape and (*x.shape, x.shape[-1]))

    def kernel(self, x: Array) -> Array:
        return _with_diagonal(blank((*x.shape, x.shape[-1]), x.dtype), x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [matrix_diag_part(dy)]


def matrix_diag(diagonal: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The square matrix with this diagonal and zeros elsewhere, or a batch of them.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.matrix_diag([1, 2]))).tolist()
    [[1, 0], [0, 2]]
    """
    return apply(MatrixDiag(), diagonal, **options)


class MatrixDiagPart(Batchwise):
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        batch, rows, columns = matrices(x)
        if batch is None:
            return TensorType(x.dtype, None)
        return TensorType(x.dtype, (*batch, None if rows is None or columns is None else min(rows, columns)))

    def kernel(self, x: Array) -> Array:
        return x.diagonal(0, -2, -1)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [matrix_set_diag(filled_like(x, 0), dy)]


def matrix_diag_part(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The main diagonal of each matrix.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.matrix_diag_part([[1, 2], [3, 4]]))).tolist()
    [1, 4]
    """
    return apply(MatrixDiagPart(), x, **options)


class MatrixSetDiag(Batchwise):
    operands = 2
    moves_data = True
    one_dtype = True

    def infer(self, x: TensorType, diagonal: TensorType) -> TensorType:
        wanted = MatrixDiagPart().infer(x).shape
        if not compatible(wanted, diagonal.shape):
            raise ShapeError(f"needs a diagonal of shape {show(wanted)} for {x}, but got {diagonal}.")
        return TensorType(same_dtype(x, diagonal), x.shape)

    def kernel(self, x: Array, diagonal: Array) -> Array:
        return _with_diagonal(x.copy(), diagonal)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, diagonal: Tensor) -> Gradients:
        return [matrix_set_diag(dy, filled_like(diagonal, 0)), matrix_diag_part(dy)]


def matrix_set_diag(x: TensorLike, diagonal: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each matrix with another main diagonal.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.matrix_set_diag([[1, 2], [3, 4]], [0, 0]))).tolist()
    [[0, 2], [3, 0]]
    """
    return apply(MatrixSetDiag(), x, diagonal, **options)


class MatrixBandPart(Batchwise):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tindex": 1}
    moves_data = True

    def infer(self, x: TensorType, lower: TensorType, upper: TensorType) -> TensorType:
        same_dtype(lower, upper)
        for given, size in zip((lower, upper), matrices(x)[1:]):
            count = int_in(given, "number of diagonals")
            if count is not None and size is not None and count > size:
                raise ShapeError(f"cannot keep {count} diagonals on one side of {x}. Use -1 for all.")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, lower: Array, upper: Array) -> Array:
        above = np.arange(x.shape[-1]) - np.arange(x.shape[-2])[:, None]
        inside = ((lower < 0) | (-above <= lower)) & ((upper < 0) | (above <= upper))
        return np.where(inside, x, blank((), x.dtype))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, lower: Tensor, upper: Tensor) -> Gradients:
        return [matrix_band_part(dy, lower, upper), None, None]


def matrix_band_part(x: TensorLike, num_lower: TensorLike, num_upper: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Each matrix with zeros outside a band, of so many diagonals below and above the main one; -1 keeps them all.

    So `matrix_band_part(x, -1, 0)` is the lower triangle.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.matrix_band_part([[1, 2], [3, 4]], -1, 0))).tolist()
    [[1, 0], [3, 4]]
    """
    return apply(MatrixBandPart(), x, *of_one_dtype(num_lower, num_upper), **options)


def _above(rows: Size, columns: Size) -> Tensor:
    """How far each place in a matrix is above the main diagonal."""
    return ranges.range(as_int32(columns)) - ranges.range(as_int32(rows))[:, None]


def eye(
    rows: Size, columns: Size | None = None, k: Size = 0, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]
) -> Expr:
    """A matrix with ones on a diagonal and zeros elsewhere: by default, the identity.

    Args:
        rows: The number of rows.
        columns: The number of columns; by default, as many.
        k: Which diagonal: 0 is the main one, 1 the next above it, and -1 the next below.
        dtype: Numbers or bool.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.eye(2, 3, k=1))).tolist()
        [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
    """
    return cast(equal(_above(rows, rows if columns is None else columns), _diagonal_in("eye", k)), dtype, **options)


def tril(x: TensorLike, k: Size = 0, **options: Unpack[OpOptions]) -> Expr:
    """The lower triangle of each matrix, with zeros above it.

    Args:
        x: A matrix or a batch of them. A vector stands for each row of a square one.
        k: The last diagonal that stays: 0 is the main one, and 1 the next above it.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.tril([[1, 2], [3, 4]]))).tolist()
        [[1, 0], [3, 4]]
    """
    x = to_tensor(x)
    return where(_heights("tril", x) <= _diagonal_in("tril", k), x, blank((), as_dtype(x.dtype)), **options)


def triu(x: TensorLike, k: Size = 0, **options: Unpack[OpOptions]) -> Expr:
    """The upper triangle of each matrix, with zeros below it.

    Args:
        x: A matrix or a batch of them. A vector stands for each row of a square one.
        k: The first diagonal that stays: 0 is the main one, and 1 the next above it.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.triu([[1, 2], [3, 4]], 1))).tolist()
        [[0, 2], [0, 0]]
    """
    x = to_tensor(x)
    return where(_heights("triu", x) >= _diagonal_in("triu", k), x, blank((), as_dtype(x.dtype)), **options)


def _heights(function: str, x: Tensor) -> Tensor:
    if x.shape == ():
        raise ShapeError(f"{function} needs a matrix or a batch of them, but got {x.type}.")
    return _above(size_along(x, -1 if x.type.rank == 1 else -2), size_along(x, -1))


def _diagonal_in(function: str, k: Size) -> Tensor:
    diagonal = as_int32(k if isinstance(k, Tensor) else static_int(k, function, "k"))
    with named(function):
        int_in(diagonal.type, "diagonal")
    return diagonal
