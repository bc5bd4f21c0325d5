"""What the ops that take indices share."""

from __future__ import annotations

import numpy as np

from tensorflow_hs.building.tensor import Tensor, TensorLike
from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, INT64, INTEGERS, Array
from tensorflow_hs.graph.shapes import Shape, compatible
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.base import integers
from tensorflow_hs.ops.casting import cast


def as_indices(x: TensorLike) -> Tensor:
    """Integers in int32 or int64, the two that TensorFlow's kernels take. Any other kind is left for the shape rule."""
    found = integers(x)
    if found.dtype is None or found.dtype in (INT32, INT64) or found.dtype.kind not in INTEGERS:
        return found
    return cast(found, INT32 if found.dtype.itemsize < 4 else INT64)


def of_one_dtype(*indices: TensorLike) -> list[Tensor]:
    """Several tensors of indices, all int64 if one is."""
    found = [as_indices(x) for x in indices]
    wide = any(x.dtype == INT64 for x in found)
    return [cast(x, INT64) if wide and x.dtype == INT32 else x for x in found]


def row_shape(x: TensorType, ids: TensorType) -> Shape:
    """The shape of the part of `x` that goes with each id."""
    require(ids, INTEGERS)
    if x.shape is None or ids.shape is None:
        return None
    if not compatible(x.shape[: len(ids.shape)], ids.shape):
        raise ShapeError(f"needs ids whose shape is the start of that of {x}, but got {ids}.")
    return x.shape[len(ids.shape) :]


def check_bounds(indices: Array, size: int, what: str = "index", *, allow_negative: bool = False) -> None:
    """Checks that each index is below `size`, since numpy would count a negative one from the end."""
    if indices.size and (indices.max() >= size or (not allow_negative and indices.min() < 0)):
        wrong = (indices >= size) | ((indices < 0) & (not allow_negative))
        place = np.unravel_index(wrong.argmax(), indices.shape)
        where = f" at {list(map(int, place))}" if place else ""
        raise RunError(f"got the {what} {indices[place]}{where}, which is out of bounds for a size of {size}.")


def as_int32(x: TensorLike) -> Tensor:
    """An axis or a count, for an op of which TensorFlow has no other dtype."""
    found = as_indices(int(x) if isinstance(x, np.integer) else x)
    return cast(found, INT32) if found.dtype == INT64 else found
