"""Tensors that are one value throughout."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.build.apply import OpOptions, apply
from tensorflow_hs.build.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.graph.dtypes import DATA, STRING, Array, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.broadcasting import reduce_sum
from tensorflow_hs.ops.shapes import sizes_in

__all__ = ["fill", "ones", "ones_like", "zeros", "zeros_like"]


class Fill(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"index_type": 0, "T": 1}

    def infer(self, shape: TensorType, value: TensorType) -> TensorType:
        require_rank(value, 0, "a value")
        return TensorType(value.dtype, sizes_in(shape))

    def kernel(self, shape: Array, value: Array) -> Array:
        return np.full(shape.reshape(-1).tolist(), value, value.dtype)

    def gradient(self, dy: Tensor, y: Tensor, shape: Tensor, value: Tensor) -> Gradients:
        return [None, reduce_sum(dy)]


def fill(shape: TensorLike, value: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """A tensor of this shape, with `value` for every element."""
    return apply(Fill(), integers([shape] if isinstance(shape, int) else shape), value, **options)


def zeros(shape: TensorLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> Expr:
    """A tensor of zeros, or of empty strings."""
    kind = as_dtype(dtype)
    return fill(shape, b"" if kind == STRING else np.zeros((), kind), **options)


def ones(shape: TensorLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> Expr:
    """A tensor of ones."""
    return fill(shape, np.ones((), as_dtype(dtype)), **options)


class ZerosLike(Op):
    def infer(self, x: TensorType) -> TensorType:
        require(x, DATA)
        return x

    def kernel(self, x: Array) -> Array:
        return np.full(x.shape, b"", STRING) if x.dtype == STRING else np.zeros(x.shape, x.dtype)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [None]


def zeros_like(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Zeros of the same dtype and shape."""
    return apply(ZerosLike(), x, **options)


class OnesLike(ZerosLike):
    def infer(self, x: TensorType) -> TensorType:
        require(x, "biufc")
        return x

    def kernel(self, x: Array) -> Array:
        return np.ones(x.shape, x.dtype)


def ones_like(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Ones of the same dtype and shape."""
    return apply(OnesLike(), x, **options)


def filled_like(x: Tensor, value: int) -> Tensor:
    """`zeros_like` or `ones_like`, without running `x` if its shape is known."""
    if x.dtype is None or not is_static(x.shape):
        return ones_like(x) if value else zeros_like(x)
    return fill(x.shape, np.array(value, x.dtype))
