"""What the functions that are composed of other ops share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, TensorLike
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import FLOATS
from tensorflow_hs.graph.types import require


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
