"""Ops that ask for a shape, or give the same elements another."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.build.apply import OpOptions, apply
from tensorflow_hs.build.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import MAX_RANK, is_static, show, size_of
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Gradients, integers

__all__ = ["reshape", "shape"]


@dataclass(frozen=True)
class Shape(Op):
    out_type: DType = INT32
    knows_values = True

    def infer(self, x: TensorType) -> TensorType:
        if self.out_type not in (np.int32, np.int64):
            raise DTypeError(f"gives int32 or int64, not {self.out_type}.")
        known = None if x.shape is None else np.array(x.shape, self.out_type if is_static(x.shape) else object)
        return TensorType(self.out_type, (x.rank,), known)

    def untyped(self) -> TensorType:
        return TensorType(self.out_type, (None,))

    def kernel(self, x: Array) -> Array:
        return np.array(x.shape, self.out_type)


def shape(x: TensorLike, dtype: DTypeLike = np.int32, **options: Unpack[OpOptions]) -> Expr:
    """The sizes that a tensor has when it runs, as a vector."""
    return apply(Shape(as_dtype(dtype)), x, **options)


def shape_of(x: Tensor) -> Tensor:
    """The shape, as a constant if it is known, so that `x` need not run for it."""
    return integers(x.shape) if is_static(x.shape) else shape(x)


def sizes_in(x: TensorType) -> tuple[int | None, ...] | None:
    """The shape that an input of an op stands for, as far as it is known."""
    sizes = x.ints
    if x.rank not in (None, 0, 1) or len(sizes or ()) > MAX_RANK:
        raise ShapeError(f"needs a vector of at most {MAX_RANK} sizes, but got {x}.")
    if sizes is not None and any(size is not None and size < 0 for size in sizes):
        raise ShapeError(f"needs sizes of 0 or more, but got {show(sizes)}. Use `shape(x)` for one that is not known.")
    return sizes


class Reshape(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tshape": 1}

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        sizes, count = shape.ints, size_of(x.shape)
        if sizes is None:
            return TensorType(x.dtype, None)
        given = [size for size in sizes if size is not None and size != -1]
        if shape.rank not in (0, 1) or sizes.count(-1) > 1 or min(given, default=0) < 0 or len(sizes) > MAX_RANK:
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


def _beside_zero(x: TensorType, sizes: tuple[int | None, ...]) -> int | None:
    """What -1 means beside a size of 0: as in TensorFlow, the zeros on both sides cancel. So an empty batch flattens."""
    if -1 not in sizes or not is_static(x.shape):
        return None
    return math.prod(filter(None, x.shape)) // math.prod(size for size in sizes if size and size > 0)


def reshape(x: TensorLike, shape: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The same elements in another shape. One size may be -1, and any may be a tensor."""
    return apply(Reshape(), x, integers([shape] if isinstance(shape, int) else shape), **options)


def reshape_like(x: Tensor, like: Tensor) -> Tensor:
    return x if x.shape == like.shape and is_static(x.shape) else reshape(x, shape_of(like))
