"""Several diagonals of each matrix at once, packed into rows of one length; and the diagonal of a whole tensor."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, compatible, merge, show
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import matmul
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.gathers import Copying
from tensorflow_hs.ops.shapes import int_in

_ALIGNMENTS = ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")


@dataclass(frozen=True)
class _Band:
    """The diagonals from `low` to `high` of a matrix. The main one is 0, and those above it are positive."""

    low: int
    high: int
    rows: int
    columns: int

    @property
    def packed(self) -> tuple[int, ...]:
        """The shape of the diagonals, highest first. One alone is a vector."""
        for diagonal in (self.low, self.high):
            if diagonal and not -self.rows < diagonal < self.columns:
                raise ShapeError(f"finds no diagonal {diagonal} in a matrix of shape [{self.rows}, {self.columns}].")
        longest = min(self.rows + min(self.high, 0), self.columns - max(self.low, 0))
        return (longest,) if self.low == self.high else (self.high - self.low + 1, longest)

    def places(self, align: str) -> tuple[Array, Array, Array]:
        """A mask of the packed places that are in use, and the row and the column of each of those."""
        diagonals, longest = np.arange(self.high, self.low - 1, -1)[:, None], self.packed[-1]
        lengths = np.minimum(self.rows + np.minimum(diagonals, 0), self.columns - np.maximum(diagonals, 0))
        upper, lower = (side == "RIGHT" for side in align.split("_"))
        steps = np.arange(longest) - np.where(diagonals > 0, upper, lower) * (longest - lengths)
        used = (steps >= 0) & (steps < lengths)
        rows, columns = steps - np.minimum(diagonals, 0), steps + np.maximum(diagonals, 0)
        return used.reshape(self.packed), rows[used], columns[used]


def _range_in(k: TensorType | Array) -> tuple[int, int] | None:
    given = k.ints if isinstance(k, TensorType) else k.reshape(-1).tolist()
    if given is not None and len(given) not in (1, 2):
        raise ShapeError(f"needs one diagonal, or the lowest and the highest, but got {k}.")
    if given is None or (low := given[0]) is None or (high := given[-1]) is None:
        return None
    if low > high:
        raise ShapeError(f"needs the lowest diagonal first, but got {low} and {high}.")
    return low, high


def _band_of(x: Array, k: Array) -> _Band:
    return _Band(k.flat[0].item(), k.flat[-1].item(), *x.shape[-2:])


def _packed_shape(x: TensorType, k: TensorType) -> Shape:
    (batch, rows, columns), diagonals = matmul.matrices(x), _range_in(k)
    if batch is None or diagonals is None:
        return None
    low, high = diagonals
    if rows is None or columns is None:
        return (*batch, *[high - low + 1] * (low != high), None)
    return batch + _Band(low, high, rows, columns).packed


class _Banded(Copying, abstract=True):
    @property
    def alignment(self) -> str:
        """Which end short diagonals keep to, above the main one and below it. The V2 ops have no choice."""
        align: str = getattr(self, "align", "LEFT_LEFT")
        if align not in _ALIGNMENTS:
            raise BuildError(f"needs one of {', '.join(_ALIGNMENTS)} for `align`, but got {align!r}.")
        return align


class MatrixDiagPartV2(_Banded):
    data = (0, 2)

    def infer(self, x: TensorType, k: TensorType, padding: TensorType) -> TensorType:
        require_rank(padding, 0, "a padding value")
        return TensorType(same_dtype(x, padding), _packed_shape(x, k))

    def kernel(self, x: Array, k: Array, padding: Array) -> Array:
        used, rows, columns = _band_of(x, k).places(self.alignment)
        packed = np.full(x.shape[:-2] + used.shape, padding, x.dtype)
        packed[..., used] = x[..., rows, columns]
        return packed


@dataclass(frozen=True)
class MatrixDiagPartV3(MatrixDiagPartV2):
    align: str = "RIGHT_LEFT"


class MatrixSetDiagV2(_Banded):
    data = (0, 1)

    def infer(self, x: TensorType, packed: TensorType, k: TensorType) -> TensorType:
        wanted = _packed_shape(x, k)
        if not compatible(wanted, packed.shape):
            raise ShapeError(f"needs diagonals of shape {show(wanted)} for {x}, but got {packed}.")
        return TensorType(same_dtype(x, packed), x.shape)

    def kernel(self, x: Array, packed: Array, k: Array) -> Array:
        return _written(x.copy(), packed, _band_of(x, k), self.alignment)


def _written(matrices: Array, packed: Array, band: _Band, align: str) -> Array:
    used, rows, columns = band.places(align)
    matrices[..., rows, columns] = packed[..., used]
    return matrices


@dataclass(frozen=True)
class MatrixSetDiagV3(MatrixSetDiagV2):
    align: str = "RIGHT_LEFT"


class MatrixDiagV2(_Banded):
    """A number of rows or of columns that is -1 is the least that fits; if both are, the matrices are square."""

    data = (0, 4)

    def infer(
        self, packed: TensorType, k: TensorType, rows: TensorType, columns: TensorType, padding: TensorType
    ) -> TensorType:
        require_rank(padding, 0, "a padding value")
        dtype, diagonals = same_dtype(packed, padding), _range_in(k)
        height, width = int_in(rows, "number of rows"), int_in(columns, "number of columns")
        if packed.shape is None or diagonals is None:
            return TensorType(dtype, None)
        low, high = diagonals
        own = (None,) if low == high else (high - low + 1, None)
        if not compatible(packed.shape[-len(own) :], own):
            raise ShapeError(f"needs diagonals whose shape ends in {show(own)}, but got {packed}.")
        batch, longest = packed.shape[: -len(own)], packed.shape[-1]
        if longest is None or height is None or width is None:
            return TensorType(dtype, (*batch, *[None if size == -1 else size for size in (height, width)]))
        least = (longest - min(high, 0), longest + max(low, 0))
        if height == width == -1:
            height = width = max(least)
        height, width = least[0] if height == -1 else height, least[1] if width == -1 else width
        if min(height - least[0], width - least[1]) != 0:
            raise ShapeError(f"cannot make matrices of shape [{height}, {width}] from the diagonals {packed}.")
        return TensorType(dtype, (*batch, height, width))

    def kernel(self, *inputs: Array) -> Array:
        packed, k, _, _, padding = inputs
        sizes: Any = self.infer(*[TensorType(x.dtype, x.shape, x) for x in inputs]).shape
        matrices = np.full(sizes, padding, packed.dtype)
        return _written(matrices, packed, _band_of(matrices, k), self.alignment)


@dataclass(frozen=True)
class MatrixDiagV3(MatrixDiagV2):
    align: str = "RIGHT_LEFT"


class Diag(Op):
    """`y[i, j, i, j] = x[i, j]`, and so for any rank."""

    def infer(self, x: TensorType) -> TensorType:
        require(x, NUMBERS)
        if x.shape == ():
            raise ShapeError(f"needs a tensor of rank 1 or more, but got {x}.")
        return TensorType(x.dtype, x.shape and x.shape * 2)

    def kernel(self, x: Array) -> Array:
        return np.diagflat(x).reshape(x.shape * 2)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(DiagPart(), dy)]


class DiagPart(Op):
    def infer(self, x: TensorType) -> TensorType:
        if x.shape is None:
            return TensorType(x.dtype, None)
        first, second = x.shape[: len(x.shape) // 2], x.shape[len(x.shape) // 2 :]
        if not first or not compatible(first, second):
            raise ShapeError(f"needs a shape whose two halves are equal, but got {x}.")
        return TensorType(x.dtype, merge(first, second))

    def kernel(self, x: Array) -> Array:
        half = x.shape[: x.ndim // 2]
        return x.reshape(math.prod(half), math.prod(half)).diagonal().reshape(half)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(Diag(), dy)]
