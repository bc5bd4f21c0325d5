"""Matrices as products of simpler ones.

A factor is often unique only up to signs, phases or a rotation. The gradients are those of functions that do not
depend on that choice. Where two eigenvalues or singular values are equal, their vectors have no finite gradient.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Unpack, overload

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply_many
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import BOOL, INEXACT, Array
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Batchwise, Mapped, Size
from tensorflow_hs.ops.casting import cast, real, widened
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.composed import inexact
from tensorflow_hs.ops.diagonals import eye, matrix_diag, matrix_diag_part, triu
from tensorflow_hs.ops.division import divide_no_nan
from tensorflow_hs.ops.fills import is_zeros, zeros
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.linear_systems import batch_of, matrix_triangular_solve, square_in
from tensorflow_hs.ops.matmul import adjoint, matrices, matrix_transpose
from tensorflow_hs.ops.piecewise import minimum
from tensorflow_hs.ops.shapes import size_along


def _adjoint(x: Tensor) -> Tensor:
    return matrix_transpose(x, conjugate=True)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, and 0 on the diagonal."""
    diagonal = eye(size_along(values, -1), dtype=BOOL)
    return where(diagonal, 0, x / where(diagonal, 1, values[..., None, :] - values[..., None]))


def _thin(basis: Tensor, d_basis: Tensor, count: Size) -> tuple[Tensor, Tensor]:
    """The first few columns of a whole basis, and their gradient: the other columns must turn when these do."""
    first, others = basis[..., :count], basis[..., count:]
    return first, d_basis[..., :count] - others @ (_adjoint(d_basis[..., count:]) @ first)


def _least_side(x: Tensor) -> Size:
    rows, columns = size_along(x, -2), size_along(x, -1)
    return min(rows, columns) if isinstance(rows, int) and isinstance(columns, int) else minimum(rows, columns)


def _spoilt(x: Array) -> tuple[Array, Array]:
    """LAPACK refuses a batch if one matrix is not finite. So those become zeros, and get a factor of NaN."""
    finite = np.isfinite(x).all((-2, -1), keepdims=True)
    return widened(np.where(finite, x, 0)), np.where(finite, 1, np.nan)


def _with_blanks(values: Tensor, count: int) -> list[Tensor]:
    """Mapped values, and for each example the empty vectors that stand for factors which were not asked for."""
    return [values, *[zeros([size_along(values, 0), 0], values.dtype)] * count]


@dataclass(frozen=True)
class SelfAdjointEigV2(Batchwise):
    """Gives the eigenvalues and the eigenvectors. Without `compute_v`, the second is an empty vector."""

    compute_v: bool = True
    outputs = 2

    def infer(self, x: TensorType) -> list[TensorType]:
        batch, size = square_in(x)
        vectors = batch_of(x.dtype, batch, size, size) if self.compute_v else TensorType(x.dtype, (0,))
        return [batch_of(x.dtype, batch, size), vectors]

    def kernel(self, x: Array) -> list[Array]:
        clean, spoilt = _spoilt(np.tril(x))
        values, vectors = np.linalg.eigh(clean)
        parts = [values * spoilt[..., 0], vectors * spoilt if self.compute_v else np.zeros(0)]
        return [part.astype(x.dtype) for part in parts]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor) -> Gradients:
        values, vectors = y if self.compute_v else apply_many(SelfAdjointEigV2(), x)
        inner: Tensor = matrix_diag(dy[0])
        if self.compute_v and not is_zeros(dy[1]):
            inner += _over_gaps(_adjoint(vectors) @ dy[1], values)
        whole = vectors @ inner @ _adjoint(vectors)
        return [0.5 * (whole + _adjoint(whole))]

    def batch(self, mapped: Mapped, /, *inputs: Any, **_: Any) -> Any:
        made = super().batch(mapped, *inputs)
        return made if self.compute_v else _with_blanks(made[0], 1)


class Eigh(NamedTuple):
    eigenvalues: Expr
    eigenvectors: Expr


def eigh(x: TensorLike, **options: Unpack[OpOptions]) -> Eigh:
    """The real `eigenvalues` of a symmetric or Hermitian matrix, least first, and its `eigenvectors`, as columns.

    Args:
        x: A matrix or a batch of them. Only the lower triangle is read, and the gradient is the symmetric one.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.eigh([[2.0, 1.0], [1.0, 2.0]]).eigenvalues)).tolist()
        [1.0, 3.0]
    """
    values, vectors = apply_many(SelfAdjointEigV2(), inexact(x), **options)
    return Eigh(real(values), vectors)


@dataclass(frozen=True)
class Svd(Batchwise):
    """Gives `s`, `u` and `v`. Without `compute_uv`, the last two are empty vectors."""

    compute_uv: bool = True
    full_matrices: bool = False
    outputs = 3

    def infer(self, x: TensorType) -> list[TensorType]:
        require(x, INEXACT)
        batch, rows, columns = matrices(x)
        least = None if rows is None or columns is None else min(rows, columns)
        sizes = [(least,), *[(side, side if self.full_matrices else least) for side in (rows, columns)]]
        types = [batch_of(x.dtype, batch, *own) for own in sizes]
        return types if self.compute_uv else [types[0], *[TensorType(x.dtype, (0,))] * 2]

    def kernel(self, x: Array) -> list[Array]:
        clean, spoilt = _spoilt(x)
        if self.compute_uv:
            u, s, vh = np.linalg.svd(clean, self.full_matrices)
            parts = [s * spoilt[..., 0], u * spoilt, adjoint(vh) * spoilt]
        else:
            parts = [np.linalg.svd(clean, compute_uv=False) * spoilt[..., 0], np.zeros(0), np.zeros(0)]
        return [part.astype(x.dtype) for part in parts]

    @wide_gradient
    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor) -> Gradients:
        ds = cast(real(dy[0]), x.dtype)
        if not self.compute_uv or (is_zeros(dy[1]) and is_zeros(dy[2])):
            _, u, v = y if self.compute_uv and not self.full_matrices else apply_many(Svd(), x)
            return [(u * ds[..., None, :]) @ _adjoint(v)]
        s, least = y[0], _least_side(x)
        (u, du), (v, dv) = (_thin(*pair, least) if self.full_matrices else pair for pair in zip(y[1:], dy[1:]))
        a, b = (turn - _adjoint(turn) for turn in (_adjoint(u) @ du, _adjoint(v) @ dv))
        inner = matrix_diag(ds) + 0.5 * (_over_gaps(a + b, s) + divide_no_nan(a - b, s[..., None, :] + s[..., None]))
        return [(u @ inner + _outside(u, du, s)) @ _adjoint(v) + u @ _adjoint(_outside(v, dv, s))]

    def batch(self, mapped: Mapped, /, *inputs: Any, **_: Any) -> Any:
        made = super().batch(mapped, *inputs)
        return made if self.compute_uv else _with_blanks(made[0], 2)


def _outside(basis: Tensor, d_basis: Tensor, s: Tensor) -> Tensor:
    """What the gradient of singular vectors gives in the directions that they do not span, if there are any."""
    is_tall = size_along(basis, -2) > size_along(basis, -1)
    return where(is_tall, d_basis - basis @ (_adjoint(basis) @ d_basis), 0) / where(is_tall, s, 1)[..., None, :]


class SVD(NamedTuple):
    U: Expr
    S: Expr
    Vh: Expr


@overload
def svd(
    x: TensorLike, full_matrices: bool = ..., compute_uv: Literal[True] = ..., **options: Unpack[OpOptions]
) -> SVD: ...
@overload
def svd(
    x: TensorLike, full_matrices: bool = ..., *, compute_uv: Literal[False], **options: Unpack[OpOptions]
) -> Expr: ...
def svd(x: TensorLike, full_matrices: bool = True, compute_uv: bool = True, **options: Unpack[OpOptions]) -> SVD | Expr:
    """The singular value decomposition `(U, S, Vh)`, as numpy gives it: `S` is real, with the greatest first.

    Args:
        x: A matrix or a batch of them.
        full_matrices: Whether `U` and `Vh` are square. If not, `x` is `(U * S[..., None, :]) @ Vh`.
        compute_uv: If not, the result is `S` alone.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.svd([[0.0, 2.0], [3.0, 0.0], [0.0, 0.0]]).S)).tolist()
        [3.0, 2.0]
    """
    op = Svd(static_bool(compute_uv, "svd", "compute_uv"), static_bool(full_matrices, "svd", "full_matrices"))
    s, u, v = apply_many(op, inexact(x), **options)
    return SVD(u, real(s), matrix_transpose(v, conjugate=True)) if compute_uv else real(s)


@dataclass(frozen=True)
class Qr(Batchwise):
    full_matrices: bool = False
    outputs = 2

    def infer(self, x: TensorType) -> list[TensorType]:
        require(x, INEXACT)
        batch, rows, columns = matrices(x)
        inner = rows if self.full_matrices else None if rows is None or columns is None else min(rows, columns)
        return [batch_of(x.dtype, batch, rows, inner), batch_of(x.dtype, batch, inner, columns)]

    def kernel(self, x: Array) -> list[Array]:
        plain = widened(x) + 0  # LAPACK would reflect a -0.0 the other way from TensorFlow
        parts = np.linalg.qr(plain, "complete" if self.full_matrices else "reduced")
        return [part.astype(x.dtype, copy=False) for part in parts]

    @wide_gradient
    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor) -> Gradients:
        """The first few columns of `x` give `q` and the triangle. Any others are only multiplied by `q`."""
        least = _least_side(x)
        q, dq, r, dr, rest = y[0], dy[0], y[1], dy[1], x[..., least:]
        q, dq = _thin(q, dq, least) if self.full_matrices else (q, dq)
        triangle, d_triangle, d_rest = r[..., :least, :least], dr[..., :least, :least], dr[..., :least, least:]
        dq += rest @ _adjoint(d_rest)
        upper = triu(d_triangle @ _adjoint(triangle) - _adjoint(q) @ dq)
        mirrored = upper + _adjoint(upper)
        mirrored -= 0.5 * matrix_diag(matrix_diag_part(mirrored))
        first = _adjoint(matrix_triangular_solve(triangle, _adjoint(dq + q @ mirrored), lower=False))
        return [concat([first, q @ d_rest], -1)]


class QR(NamedTuple):
    Q: Expr
    R: Expr


@overload
def qr(x: TensorLike, mode: Literal["reduced", "complete"] = ..., **options: Unpack[OpOptions]) -> QR: ...
@overload
def qr(x: TensorLike, mode: Literal["r"], **options: Unpack[OpOptions]) -> Expr: ...
def qr(x: TensorLike, mode: str = "reduced", **options: Unpack[OpOptions]) -> QR | Expr:
    """`Q`, whose columns are orthonormal, and the upper triangle `R`, for which `x` is `Q @ R`.

    Args:
        x: A matrix or a batch of them. For a gradient, its first `min(rows, columns)` columns must be independent.
        mode: With "reduced", `Q` has that many columns; with "complete", it is square; "r" gives `R` alone.

    Example:
        >>> import tensorflow_hs as hs
        >>> q, r = hs.qr(hs.ones([5, 3]))
        >>> q.shape, r.shape
        ((5, 3), (3, 3))
    """
    if mode not in ("reduced", "complete", "r"):
        raise BuildError(f'`qr` needs the mode "reduced", "complete" or "r", but got {mode!r}.')
    q, r = apply_many(Qr(mode == "complete"), inexact(x), **options)
    return r if mode == "r" else QR(q, r)
