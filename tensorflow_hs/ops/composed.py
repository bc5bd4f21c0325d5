"""What the functions that are composed of other ops share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, TensorLike
from tensorflow_hs.errors import Error, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, FLOATS, INTEGERS
from tensorflow_hs.graph.shapes import as_axis
from tensorflow_hs.graph.types import require
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.casting import cast, is_kind


@contextmanager
def named(function: str) -> Iterator[None]:
    """Puts a function's name before the errors of its own checks, as an op's is put before those of its shape rule."""
    try:
        yield
    except Error as error:
        raise error.about(function) from None


def floats(function: str, x: TensorLike) -> Tensor:
    """The argument of a function that takes only floats."""
    tensor = to_tensor(x)
    if tensor.dtype is not None:
        with named(function):
            require(tensor.type, FLOATS)
    return tensor


def inexact(x: TensorLike) -> Tensor:
    """The argument of a function that makes floats of integers and bools, as `divide` does."""
    tensor = to_tensor(x)
    return cast(tensor, np.result_type(tensor.type.dtype, FLOAT32)) if is_kind(tensor, "b" + INTEGERS) else tensor


def rank_of(function: str, x: Tensor) -> int:
    """The rank of an argument, for a function that has to know it."""
    if x.shape is None:
        raise ShapeError(f"{function} needs a tensor of known rank, but got {x.type}. Use `reshape`.")
    return len(x.shape)


def axis_in(function: str, axis: int, x: Tensor) -> int:
    """An axis of such an argument, counted from the front."""
    given, rank = static_int(axis, function, "axis"), rank_of(function, x)
    with named(function):
        return as_axis(given, rank)
