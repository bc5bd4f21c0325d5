"""Putting the elements along an axis in order, and picking them by their places in it."""

from __future__ import annotations

from typing import Unpack

from tensorflow_hs.building.apply import OpOptions
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, to_expr
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import BOOL, INT32, INT64, INTEGERS, REALS
from tensorflow_hs.graph.shapes import broadcast
from tensorflow_hs.graph.types import require
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.axes import reverse
from tensorflow_hs.ops.batching import moved, sizes_of
from tensorflow_hs.ops.casting import cast, unchanged
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.composed import axis_in, named, rank_of
from tensorflow_hs.ops.gathers import from_the_front, gather
from tensorflow_hs.ops.indices import as_indices
from tensorflow_hs.ops.ranking import Top, top_k
from tensorflow_hs.ops.reductions.sums import broadcast_to
from tensorflow_hs.ops.shapes import reshape, size_along


def sort(x: TensorLike, axis: int | None = -1, *, descending: bool = False, **options: Unpack[OpOptions]) -> Expr:
    """The elements in order along an axis. NaN counts as the greatest, and the gradient follows each element.

    Args:
        x: Real numbers or bools.
        axis: The axis to sort along; for None, the tensor is flattened first.
        descending: Whether the greatest comes first.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.sort([[3, 1, 2], [0, 9, 5]]))).tolist()
        [[1, 2, 3], [0, 5, 9]]
    """
    x = to_tensor(x)
    return cast(_sorted("sort", x, axis, descending).values, x.dtype, **options)


def argsort(x: TensorLike, axis: int | None = -1, *, descending: bool = False, **options: Unpack[OpOptions]) -> Expr:
    """The int64 indices that would sort the elements along an axis. Equal elements stay in their order.

    Args:
        x: Real numbers or bools.
        axis: The axis to sort along; for None, the tensor is flattened first.
        descending: Whether the greatest comes first.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.argsort([30, 10, 20, 10]))).tolist()
        [1, 3, 2, 0]
    """
    return cast(_sorted("argsort", to_tensor(x), axis, descending).indices, INT64, **options)


def _sorted(function: str, x: Tensor, axis: int | None, descending: bool) -> Top:
    x, at = (reshape(x, [-1]), 0) if axis is None else (x, axis_in(function, axis, x))
    last = rank_of(function, x) - 1
    rows = moved(cast(x, INT32) if x.dtype == BOOL else x, at, last)
    with named(function):
        require(rows.type, REALS)
    count = size_along(rows, -1)
    if static_bool(descending, function, "descending"):
        values, indices = top_k(rows, count)
    else:  # reversing twice keeps ties in their order, and negating would not do for all integers
        values, indices = top_k(reverse(rows, -1), count)
        values, indices = reverse(values, -1), count - 1 - reverse(indices, -1)
    return Top(to_expr(moved(values, last, at)), to_expr(moved(indices, last, at)))


def take_along_axis(x: TensorLike, indices: TensorLike, axis: int | None = -1, **options: Unpack[OpOptions]) -> Expr:
    """For each line of `x` along an axis, its elements at that line's own indices, such as those of `argsort`.

    Args:
        x: A tensor of known rank.
        indices: Integers of the same rank, whose other axes broadcast with those of `x`. A negative one counts from
            the end.
        axis: The axis to pick along; for None, `x` is flattened first.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.take_along_axis([[1, 2, 3], [4, 5, 6]], [[2], [0]]))).tolist()
        [[3], [4]]
    """
    x, indices = to_tensor(x), as_indices(indices)
    x, at = (reshape(x, [-1]), 0) if axis is None else (x, axis_in("take_along_axis", axis, x))
    last = rank_of("take_along_axis", x) - 1
    if rank_of("take_along_axis", indices) != last + 1:
        raise ShapeError(f"take_along_axis needs indices of the rank of {x.type}, but got {indices.type}.")
    rows, picks = moved(x, at, last), moved(indices, at, last)
    with named("take_along_axis"):
        require(indices.type, INTEGERS)
        known = broadcast((rows.shape or ())[:-1], (picks.shape or ())[:-1]) or ()
    pairs = zip(known, sizes_of(rows), sizes_of(picks))
    lines = [where(equal(a, 1), b, a) if size is None else size for size, a, b in pairs]
    rows, picks = (broadcast_to(each, [*lines, size_along(each, -1)]) for each in (rows, picks))
    return unchanged(moved(gather(rows, from_the_front(picks, rows, -1), last, last), last, at), options)
