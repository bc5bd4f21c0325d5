"""Tensors that are one value throughout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import internal, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError
from tensorflow_hs.graph.dtypes import DATA, STRING, VARIANT, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Batchwise,
    Mapped,
)
from tensorflow_hs.ops.reductions.sums import BroadcastTo, reduce_sum
from tensorflow_hs.ops.shapes import shape_of, sizes_in, vector


def blank(sizes: Sequence[int], dtype: DType) -> Array:
    """An array of zeros, or of empty strings."""
    return np.full(sizes, b"", STRING) if dtype == STRING else np.zeros(sizes, dtype)


class Fill(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"index_type": 0, "T": 1}
    moves_data = True

    def infer(self, shape: TensorType, value: TensorType) -> TensorType:
        require_rank(value, 0, "a value")
        return TensorType(value.dtype, sizes_in(shape))

    def kernel(self, shape: Array, value: Array) -> Array:
        return np.full(shape.reshape(-1).tolist(), value, value.dtype)

    def gradient(self, dy: Tensor, y: Tensor, shape: Tensor, value: Tensor) -> Gradients:
        return [None, reduce_sum(dy)]

    def batch(self, mapped: Mapped, shape: Tensor, value: Tensor) -> Tensor | None:
        return BroadcastTo().batch(mapped[::-1], value, shape)


def fill(shape: TensorLike, value: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """A tensor of this shape, with `value` for every element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.fill([2], 7))).tolist()
    [7, 7]
    """
    return apply(Fill(), vector(shape), value, **options)


def zeros(shape: TensorLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> Expr:
    """A tensor of zeros, or of empty strings.

    Args:
        shape: The sizes, any of which may be a tensor.
        dtype: That of the result.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.zeros([2]))).tolist()
        [0.0, 0.0]
    """
    return fill(shape, blank((), as_dtype(dtype)), **options)


def ones(shape: TensorLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> Expr:
    """A tensor of ones.

    Args:
        shape: The sizes, any of which may be a tensor.
        dtype: Numbers or bool.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.ones([2], "int32"))).tolist()
        [1, 1]
    """
    if as_dtype(dtype) == STRING:
        raise DTypeError("`ones` needs a dtype of numbers or bool, but got string. Use `fill`.")
    return fill(shape, np.ones((), as_dtype(dtype)), **options)


class ZerosLike(Batchwise):
    def infer(self, x: TensorType) -> TensorType:
        if x.dtype != VARIANT:
            require(x, DATA)
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array) -> Array:
        if x.dtype == VARIANT:  # a tensor list keeps its length
            return np.asarray(x["variant"] * 0, object).astype(VARIANT)
        return blank(x.shape, x.dtype)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [None]


def zeros_like(x: TensorLike, dtype: DTypeLike = None, **options: Unpack[OpOptions]) -> Expr:
    """Zeros of the same shape.

    Args:
        x: Any tensor.
        dtype: By default, that of `x`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.zeros_like([5, 6]))).tolist()
        [0, 0]
    """
    if dtype is not None:
        return zeros(shape_of(to_tensor(x)), dtype, **options)
    return apply(ZerosLike(), x, **options)


class OnesLike(ZerosLike):
    def infer(self, x: TensorType) -> TensorType:
        require(x, "biufc")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array) -> Array:
        return np.ones(x.shape, x.dtype)


def ones_like(x: TensorLike, dtype: DTypeLike = None, **options: Unpack[OpOptions]) -> Expr:
    """Ones of the same shape.

    Args:
        x: Any tensor.
        dtype: By default, that of `x`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.ones_like([5, 6]))).tolist()
        [1, 1]
    """
    if dtype is not None:
        return ones(shape_of(to_tensor(x)), dtype, **options)
    return apply(OnesLike(), x, **options)


def filled(shape: TensorLike, value: int, dtype: DTypeLike) -> Expr:
    """Zeros or ones for the library's own use. A user may differentiate by `zeros`, so these must be another node."""
    return fill(shape, internal(np.ones((), as_dtype(dtype)) if value else blank((), as_dtype(dtype))))


def filled_like(x: Tensor, value: int) -> Tensor:
    """`zeros_like` or `ones_like`, without running `x` if its shape is known."""
    if x.dtype is None or not is_static(x.shape):
        return ones_like(x) if value else zeros_like(x)
    return filled(x.shape, value, x.dtype)


def is_zeros(dy: Tensor) -> bool:
    """Whether a gradient is the unrendered zeros that stand for an output which nothing uses."""
    source = dy.source
    if not isinstance(source, Application):
        return False
    value = source.inputs[1].type.value if isinstance(source.definition, Fill) else None
    return type(source.definition) is ZerosLike or (value is not None and not value.any())
