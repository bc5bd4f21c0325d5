"""Ops that ask for a shape, or give the same elements another."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import MAX_RANK, as_axis, is_static, show, size_of
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.arguments import static_ints
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    past_examples,
    prepended,
    sizes_of,
)


def index_dtype(dtype: DType) -> DType:
    """Checks the dtype that an op is asked to give sizes or indices in."""
    if dtype not in (np.int32, np.int64):
        raise DTypeError(f"gives int32 or int64, not {dtype}.")
    return dtype


@dataclass(frozen=True)
class Shape(Op):
    out_type: DType = INT32
    knows_values = True

    def infer(self, x: TensorType) -> TensorType:
        dtype = index_dtype(self.out_type)
        known = None if x.shape is None else np.array(x.shape, dtype if is_static(x.shape) else object)
        return TensorType(self.out_type, (x.rank,), known)

    def untyped(self) -> TensorType:
        return TensorType(self.out_type, (None,))

    def kernel(self, x: Array) -> Array:
        return np.array(x.shape, self.out_type)


def shape(x: TensorLike, dtype: DTypeLike = np.int32, **options: Unpack[OpOptions]) -> Expr:
    """The sizes that a tensor has when it runs, as a vector.

    Args:
        x: Any tensor.
        dtype: int32 or int64.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.shape(hs.ones([2, 3])))).tolist()
        [2, 3]
    """
    return apply(Shape(as_dtype(dtype)), x, **options)


def shape_of(x: Tensor) -> Tensor:
    """The shape, as a constant if it is known, so that `x` need not run for it."""
    return integers(x.shape) if is_static(x.shape) else shape(x)


def size_along(x: Tensor, axis: int | Tensor) -> int | Tensor:
    """One size: a number if it is known, or else a scalar tensor."""
    known = x.shape[axis] if x.shape and isinstance(axis, int) else None
    return shape(x)[axis] if known is None else known


class Size(Shape):
    def infer(self, x: TensorType) -> TensorType:
        count, dtype = size_of(x.shape), index_dtype(self.out_type)
        if count is not None and count > np.iinfo(dtype).max:
            raise DTypeError(f"cannot give the {count} elements of {x} as {dtype}. Ask for int64.")
        return TensorType(dtype, (), None if count is None else np.array(count, dtype))

    def untyped(self) -> TensorType:
        return TensorType(self.out_type, ())

    def kernel(self, x: Array) -> Array:
        return np.array(math.prod(x.shape), self.out_type)


def size(x: TensorLike, dtype: DTypeLike = np.int32, **options: Unpack[OpOptions]) -> Expr:
    """The number of elements.

    Args:
        x: Any tensor.
        dtype: int32 or int64.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.size(hs.ones([2, 3])))).tolist()
        6
    """
    return apply(Size(as_dtype(dtype)), x, **options)


class Rank(Op):
    knows_values = True

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(INT32, (), None if x.rank is None else np.array(x.rank, INT32))

    def untyped(self) -> TensorType:
        return TensorType(INT32, ())

    def kernel(self, x: Array) -> Array:
        return np.array(x.ndim, INT32)


def rank(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The number of axes.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.rank([[1, 2, 3]]))).tolist()
    2
    """
    return apply(Rank(), x, **options)


def int_in(x: TensorType, what: str = "axis") -> int | None:
    """The integer that a scalar input of an op stands for, if it is known."""
    found = lone_int(x, what)
    if x.rank:
        raise ShapeError(f"needs a scalar for its {what}, but got {x}.")
    return found


def lone_int(x: TensorType, what: str = "axis") -> int | None:
    """As `int_in`, for the few ops that take a tensor of any rank with one element."""
    found = x.ints
    if found is not None and len(found) != 1:
        raise ShapeError(f"needs one integer for its {what}, but got {x}.")
    return None if found is None else found[0]


def count_in(x: TensorType, what: str) -> int | None:
    """As `int_in`, for a number of things."""
    count = int_in(x, what)
    if count is not None and count < 0:
        raise ShapeError(f"needs a {what} of 0 or more, but got {count}.")
    return count


def axis_of(axis: Tensor) -> int | Tensor:
    """An op's axis, for its gradient: a number if it is known, or else a scalar tensor."""
    known = lone_int(axis.type)
    return known if known is not None else axis if axis.shape == () else reshape(axis, [])


def sizes_in(x: TensorType) -> tuple[int | None, ...] | None:
    """The shape that an input of an op stands for, as far as it is known."""
    sizes = x.ints
    if x.rank not in (None, 1) or len(sizes or ()) > MAX_RANK:
        raise ShapeError(f"needs a vector of at most {MAX_RANK} sizes, but got {x}.")
    if sizes is not None and any(size is not None and size < 0 for size in sizes):
        raise ShapeError(f"needs sizes of 0 or more, but got {show(sizes)}. Use `shape(x)` for one that is not known.")
    return sizes


def vector(sizes: TensorLike) -> Tensor:
    """Sizes or axes as a tensor, where one number stands for a list of it."""
    found = integers([sizes] if isinstance(sizes, int | np.integer) else sizes)
    return integers([found]) if found.shape == () else found


class Reshape(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tshape": 1}

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        sizes, count = shape.ints, size_of(x.shape)
        if sizes is None:
            return TensorType(x.dtype, None)
        given = [size for size in sizes if size is not None and size != -1]
        if shape.rank not in (None, 1) or sizes.count(-1) > 1 or any(n < 0 for n in given) or len(sizes) > MAX_RANK:
            raise ShapeError(f"needs a vector of sizes with at most one -1, but got {show(sizes)}.")
        product, free = math.prod(given), len(sizes) - len(given)
        rest = None
        if count is not None:
            if count != product if not free else count % product if product else count:
                raise ShapeError(f"cannot lay out the {count} elements of {x} in the shape {show(sizes)}.")
            rest = None if free > 1 else count // product if product else _beside_zero(x, sizes)
        return TensorType(x.dtype, tuple(rest if size in (None, -1) else size for size in sizes))

    def kernel(self, x: Array, shape: Array) -> Array:
        sizes = shape.reshape(-1).tolist()
        if 0 in sizes and -1 in sizes:
            sizes[sizes.index(-1)] = _beside_zero(TensorType(x.dtype, x.shape), tuple(sizes))
        return x.reshape(sizes)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, shape: Tensor) -> Gradients:
        return [reshape_like(dy, x), None]

    def batch(self, mapped: Mapped, x: Tensor, shape: Tensor) -> Tensor | None:
        if mapped[1]:
            return None
        sizes = self.infer(TensorType(x.type.dtype, x.shape and x.shape[1:]), shape.type).shape
        return apply(self, x, prepended(sizes_of(x)[0], integers(sizes) if is_static(sizes) else shape))


def _beside_zero(x: TensorType, sizes: tuple[int | None, ...]) -> int | None:
    """What -1 means beside a size of 0: as in TensorFlow, zeros on both sides cancel, so an empty batch flattens."""
    if -1 not in sizes or not is_static(x.shape):
        return None
    return math.prod(filter(None, x.shape)) // math.prod(size for size in sizes if size and size > 0)


def reshape(x: TensorLike, shape: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The same elements in another shape. One size may be -1, and any may be a tensor.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.reshape([1, 2, 3, 4], [2, -1]))).tolist()
    [[1, 2], [3, 4]]
    """
    return apply(Reshape(), x, vector(shape), **options)


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape == like.shape and is_static(x.shape) else reshape(x, shape_of(like))


class ExpandDims(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tdim": 1}

    def infer(self, x: TensorType, axis: TensorType) -> TensorType:
        at = lone_int(axis)
        if x.shape is None or at is None:
            return TensorType(x.dtype, None if x.shape is None else (None,) * (len(x.shape) + 1))
        at = as_axis(at, len(x.shape) + 1)
        return TensorType(x.dtype, (*x.shape[:at], 1, *x.shape[at:]))

    def kernel(self, x: Array, axis: Array) -> Array:
        at = axis.item() % (x.ndim + 1)
        return x.reshape((*x.shape[:at], 1, *x.shape[at:]))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axis: Tensor) -> Gradients:
        at = lone_int(axis.type)
        return [reshape_like(dy, x) if at is None else squeeze(dy, at), None]

    def batch(self, mapped: Mapped, x: Tensor, axis: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, past_examples(axis, example_rank(x) + 1))


def expand_dims(x: TensorLike, axis: int | Tensor, **options: Unpack[OpOptions]) -> Expr:
    """The tensor with a new axis of size 1, which is the result's axis `axis`.

    >>> import tensorflow_hs as hs
    >>> hs.expand_dims(hs.ones([2, 3]), 1).shape
    (2, 1, 3)
    """
    return apply(ExpandDims(), x, integers(axis), **options)


@dataclass(frozen=True)
class Squeeze(Op):
    squeeze_dims: tuple[int, ...] = ()
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        if x.shape is None or (None in x.shape and not self.squeeze_dims):
            return TensorType(x.dtype, None)
        gone = self._axes(x.shape)
        for axis in sorted(gone):
            if x.shape[axis] not in (1, None):
                raise ShapeError(f"cannot drop axis {axis} of {x}: its size is not 1.")
        return TensorType(x.dtype, tuple(n for axis, n in enumerate(x.shape) if axis not in gone))

    def _axes(self, sizes: Sequence[int | None]) -> set[int]:
        named = {as_axis(axis, len(sizes)) for axis in self.squeeze_dims}
        return named or {axis for axis, n in enumerate(sizes) if n == 1}

    def kernel(self, x: Array) -> Array:
        gone = self._axes(x.shape)
        return x.reshape([n for axis, n in enumerate(x.shape) if axis not in gone])

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [expand_dims(dy, self.squeeze_dims[0]) if len(self.squeeze_dims) == 1 else reshape_like(dy, x)]

    def batch(self, mapped: Mapped, x: Tensor) -> Tensor | None:
        sizes = (x.shape or ())[1:]
        if None in sizes and not self.squeeze_dims:
            return None
        gone = tuple(axis + 1 for axis in sorted(self._axes(sizes)))
        return apply(Squeeze(gone), x) if gone else x


def squeeze(x: TensorLike, axis: int | Sequence[int] | None = None, **options: Unpack[OpOptions]) -> Expr:
    """The tensor without some axes of size 1.

    Args:
        x: Any tensor.
        axis: An axis of size 1, or a list of them. By default, all of that size.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.squeeze(hs.ones([1, 3, 1]), 0).shape
        (3, 1)
    """
    axes = () if axis is None else static_ints(axis, "squeeze", "axis")
    if axis is not None and not axes:
        return reshape(x, shape(x), **options)
    return apply(Squeeze(axes), x, **options)
