"""What is known of a tensor before it runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS, Array, DType, dtype_name, kind_names
from tensorflow_hs.graph.shapes import MAX_RANK, Shape, show, size_of


@dataclass(frozen=True, slots=True)
class TensorType:
    """A dtype and a partial shape: what a shape rule takes and gives."""

    dtype: DType
    shape: Shape
    known: Array | None = field(default=None, compare=False)
    """The elements of a constant or of a shape. In an object array, None stands for each one that is not known."""
    content: Any = None
    """For a handle, what it holds: a variable's `TensorType`, or a tuple of them for a queue."""

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def value(self) -> Array | None:
        """The elements, if all are known."""
        return self.known if self.known is not None and self.known.dtype == self.dtype else None

    @property
    def ints(self) -> tuple[int | None, ...] | None:
        """A few integers, such as sizes or axes, flat and as far as they are known; None if their number is not."""
        require(self, INTEGERS)
        count = size_of(self.shape)
        if count is not None and count > 2 * MAX_RANK:
            raise ShapeError(f"needs a few sizes or axes, but got {self}.")
        if self.known is not None:
            return tuple(self.known.ravel().tolist())
        return None if count is None else (None,) * count

    def __str__(self) -> str:
        return dtype_name(self.dtype) + show(self.shape)

    def __repr__(self) -> str:
        return f"<TensorType {self}>"


UNKNOWN = TensorType(cast(DType, None), None)
"""The type of an undefined op's outputs. No shape rule is ever given it."""


def require(x: TensorType, kinds: str) -> None:
    """Checks that the dtype is of one of numpy's kinds, such as "f" for floats."""
    if x.dtype.kind not in kinds:
        remedy = "Use `read_value` to read a variable." if x.dtype.kind == "V" else "Use `cast`."
        raise DTypeError(f"needs a tensor of {kind_names(kinds)} elements, but got {x}. {remedy}")


def require_rank(x: TensorType, rank: int, what: str) -> tuple[int | None, ...]:
    """The sizes of `x`, which must have this rank."""
    if x.shape is None:
        return (None,) * rank
    if len(x.shape) != rank:
        raise ShapeError(f"needs {what} of rank {rank}, but got {x}.")
    return x.shape


def same_dtype(first: TensorType, *others: TensorType) -> DType:
    """The dtype that all must share."""
    for other in others:
        if other.dtype != first.dtype:
            remedy = "Use `cast`."
            if any(x.known is not None and x.dtype in (np.float64, np.int64) for x in (first, other)):
                remedy = "A numpy array or scalar keeps its dtype: convert it with `astype`, or use `cast`."
            raise DTypeError(f"needs tensors of one dtype, but got {first} and {other}. {remedy}")
    return first.dtype
