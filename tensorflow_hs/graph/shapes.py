"""Partial shapes: None for an unknown size, and None in place of the shape for an unknown rank.

The errors here start with their verb, since the op whose shape rule raises them is put in front.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import TypeAlias, TypeGuard

from tensorflow_hs.errors import ShapeError

Shape: TypeAlias = tuple[int | None, ...] | None
ShapeLike: TypeAlias = Sequence[int | None] | int | None

MAX_RANK = 64  # numpy's own limit


class Dims(tuple[int | None, ...]):
    """A shape as an attribute's value, which a file must tell from a list of integers."""

    __slots__ = ()


def as_shape(like: ShapeLike) -> Shape:
    """The shape that a user wrote, in which -1 also means an unknown size."""
    if like is None:
        return None
    try:
        sizes = [None if size is None else operator.index(size) for size in like]  # type: ignore[union-attr]
    except TypeError:
        if isinstance(like, int):
            return as_shape([like])
        raise ShapeError(f"A shape is a list of integers, with None for an unknown size, but got {like!r}.") from None
    if len(sizes) > MAX_RANK:
        raise ShapeError(f"A shape of rank {len(sizes)} is past the limit of {MAX_RANK}.")
    if min(filter(None, sizes), default=0) < -1:
        raise ShapeError(f"A size cannot be negative, but the shape is {sizes}. Use None or -1 for an unknown one.")
    return tuple([None if size == -1 else size for size in sizes] if -1 in sizes else sizes)


def show(shape: Shape) -> str:
    return "[...]" if shape is None else f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def is_static(shape: Shape) -> TypeGuard[tuple[int, ...]]:
    """Whether the rank and every size are known."""
    return shape is not None and None not in shape


def size_of(shape: Shape) -> int | None:
    """The number of elements, if it is known."""
    return math.prod(shape) if is_static(shape) else 0 if shape and 0 in shape else None


def compatible(a: Shape, b: Shape) -> bool:
    """Whether one array could have both shapes."""
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b))


def merge(a: Shape, b: Shape) -> Shape:
    """All that is known of an array that has both shapes."""
    if a == b:
        return a
    if not compatible(a, b):
        raise ShapeError(f"needs equal shapes, but got {show(a)} and {show(b)}.")
    if a is None or b is None:
        return b if a is None else a
    return tuple(n if m is None else m for m, n in zip(a, b))


def generalised(a: Shape, b: Shape) -> Shape:
    """All that is known of an array that has one of two shapes."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b))


def broadcast(a: Shape, b: Shape) -> Shape:
    """The shape that numpy's broadcasting gives."""
    if a is None or b is None:
        return None
    if b == () or (len(a) == len(b) and a == b):
        return a
    rank = max(len(a), len(b))
    sizes = []
    for m, n in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b):
        if m != n and m not in (1, None) and n not in (1, None):
            raise ShapeError(
                f"cannot broadcast {show(a)} with {show(b)}: the sizes {m} and {n} differ, and neither is 1."
            )
        sizes.append(n if m == 1 or (m is None and n != 1) else m)
    return tuple(sizes)


def as_axis(axis: int, rank: int) -> int:
    """The axis, counted from the front."""
    if not -rank <= axis < rank:
        raise ShapeError(f"got axis {axis}, which is out of range for rank {rank}.")
    return axis % rank


def as_axes(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """The axes, counted from the front, none of them twice."""
    given = list(axes)
    found = tuple(as_axis(axis, rank) for axis in given)
    if len(set(found)) < len(found):
        raise ShapeError(f"got the axes {given}, which name one axis twice.")
    return found
