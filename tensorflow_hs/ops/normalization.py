"""Shifting and scaling each channel: biases, and the two halves of batch normalization."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.arithmetic import add, multiply, square
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    merged,
    moved,
    raised_to,
    unmerged,
)
from tensorflow_hs.ops.casting import cast, in_float32
from tensorflow_hs.ops.composed import floats
from tensorflow_hs.ops.exponentials import rsqrt
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.reductions.statistics import reduce_mean
from tensorflow_hs.ops.reductions.sums import reduce_sum, total


@dataclass(frozen=True)
class Channelwise(Op, abstract=True):
    data_format: str = "NHWC"
    """The channels are the last axis, or with "NCHW" the second, whatever the rank."""

    @property
    def axis(self) -> int:
        return 1 if self.data_format == "NCHW" else -1

    def channels(self, x: TensorType) -> int | None:
        require(x, NUMBERS)
        if self.data_format not in ("NHWC", "NCHW"):
            raise BuildError(f'needs the data_format "NHWC" or "NCHW", but got {self.data_format!r}.')
        if x.shape is not None and len(x.shape) < 2:
            raise ShapeError(f"needs a tensor of rank 2 or more, but got {x}. Use `+`.")
        return None if x.shape is None else x.shape[self.axis]


class BiasAdd(Channelwise):
    one_dtype = True

    def infer(self, x: TensorType, bias: TensorType) -> TensorType:
        channels, [size] = self.channels(x), require_rank(bias, 1, "a bias")
        if not compatible((channels,), (size,)):
            raise ShapeError(f"cannot add a bias {bias} to {x}, which has {channels} channels.")
        if x.shape is None or channels is not None:
            return TensorType(same_dtype(x, bias), x.shape)
        at = self.axis % len(x.shape)
        return TensorType(same_dtype(x, bias), (*x.shape[:at], size, *x.shape[at + 1 :]))

    def kernel(self, x: Array, bias: Array) -> Array:
        return x + (bias if self.axis == -1 else bias.reshape(bias.shape + (1,) * (x.ndim - 2)))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, bias: Tensor) -> Gradients:
        return [dy, apply(BiasAddGrad(self.data_format), dy)]

    def batch(self, mapped: Mapped, x: Tensor, bias: Tensor) -> Tensor:
        if not mapped[1]:
            return unmerged(apply(self, merged(x), bias), x)
        rank = example_rank(x, mapped[0])
        return x + moved(raised_to(bias, rank), rank, self.axis % rank + 1)


class BiasAddGrad(Channelwise):
    """The sum of each channel."""

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.dtype, (self.channels(x),))

    def kernel(self, x: Array) -> Any:
        others = tuple(axis for axis in range(x.ndim) if axis != self.axis % x.ndim)
        return total(x, others, False).astype(x.dtype, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(BiasAdd(self.data_format), filled_like(x, 0), dy)]

    def batch(self, mapped: Mapped, x: Tensor) -> Tensor:
        rank = example_rank(x)
        return reduce_sum(x, [axis + 1 for axis in range(rank) if axis != self.axis % rank])


def bias_add(x: TensorLike, bias: TensorLike, data_format: str = "NHWC", **options: Unpack[OpOptions]) -> Expr:
    """Adds a vector along the channels.

    Args:
        x: A tensor of rank 2 or more.
        bias: A number for each channel.
        data_format: The channels are the last axis, or with "NCHW" the second.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.bias_add([[1, 2], [3, 4]], [10, 20]))).tolist()
        [[11, 22], [13, 24]]
    """
    return apply(BiasAdd(data_format), x, bias, **options)


def moments(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> tuple[Expr, Expr]:
    """The mean and the variance along some axes, or of everything. If named: name/mean and name/variance.

    Args:
        x: A tensor of floats.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> [y.item() for y in hs.run_session(hs.run(hs.moments([1.0, 5.0])))]
        [3.0, 4.0]
    """
    keepdims = static_bool(keepdims, "moments", "keepdims")
    x = floats("moments", x)
    half = x.dtype == np.float16  # whose squares overflow at 256
    wide = cast(x, FLOAT32) if half else x
    squares = square(wide - reduce_mean(wide, axis, keepdims=True))

    def mean_of(y: Tensor, role: str) -> Expr:
        own: OpOptions = {**options, "name": options.get("name") and f"{options.get('name')}/{role}"}
        return cast(reduce_mean(y, axis, keepdims), x.dtype, **own) if half else reduce_mean(y, axis, keepdims, **own)

    return mean_of(wide, "mean"), mean_of(squares, "variance")


def batch_normalization(
    x: TensorLike,
    mean: TensorLike,
    variance: TensorLike,
    offset: TensorLike | None = None,
    scale: TensorLike | None = None,
    variance_epsilon: TensorLike = 1e-3,
    **options: Unpack[OpOptions],
) -> Expr:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`, all broadcast.

    Args:
        x: A tensor of floats. If it is float16, the others may be float32: a variance soon outgrows float16, so take
            the `moments` of `cast(x, "float32")`.
        mean: Taken off `x`.
        variance: Of `x` about that mean.
        offset: The mean of the result; by default 0.
        scale: Its standard deviation; by default 1.
        variance_epsilon: Added to the variance, so that it is never 0.

    Example:
        >>> import tensorflow_hs as hs
        >>> x = hs.constant([1.0, 5.0])
        >>> hs.run_session(hs.run(hs.batch_normalization(x, *hs.moments(x), variance_epsilon=0.0))).tolist()
        [-1.0, 1.0]
    """
    given = x if isinstance(x, Tensor) else alike(x, mean, variance)[0]
    if given.dtype == np.float16:
        others = (mean, variance, offset, scale, variance_epsilon)
        wide: list[Any] = [None if each is None else in_float32(to_tensor(each, FLOAT32)) for each in others]
        return cast(batch_normalization(in_float32(given), *wide), given.dtype, **options)
    x, mean, variance = alike(x, mean, variance)
    factor = rsqrt(floats("batch_normalization", variance) + variance_epsilon)
    if scale is not None:
        factor = factor * scale
    if offset is None:
        return multiply(x - mean, factor, **options)
    return add((x - mean) * factor, offset, **options)
