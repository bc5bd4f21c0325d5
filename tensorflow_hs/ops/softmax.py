"""Turns scores into probabilities. Each row has its largest score taken off first, so nothing overflows."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.graph.shapes import as_axis
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.arithmetic import subtract
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Batchwise
from tensorflow_hs.ops.casting import cast, in_float32, widened
from tensorflow_hs.ops.composed import floats, named
from tensorflow_hs.ops.division import divide
from tensorflow_hs.ops.exponentials import exp, log
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.reductions.statistics import reduce_max
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.sources import stop_gradient


class Softmax(Batchwise):
    def infer(self, logits: TensorType) -> TensorType:
        require(logits, FLOATS)
        if logits.rank == 0:
            raise ShapeError(f"needs an axis of classes, but got {logits}.")
        return TensorType(logits.dtype, logits.shape)

    def kernel(self, logits: Array) -> Any:
        weights = np.exp(shifted(logits))
        return (weights / weights.sum(-1, keepdims=True)).astype(logits.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, logits: Tensor) -> Gradients:
        return [(dy - reduce_sum(dy * y, -1, keepdims=True)) * y]


def softmax(logits: TensorLike, axis: int = -1, **options: Unpack[OpOptions]) -> Expr:
    """`exp(logits)`, scaled to sum to 1 along an axis. A logit of `-inf` gets 0.

    Args:
        logits: A tensor of floats.
        axis: That of the classes.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.softmax([3.0, 3.0]))).tolist()
        [0.5, 0.5]
    """
    x = floats("Softmax", logits)
    if _is_last("Softmax", axis, x):
        return apply(Softmax(), x, **options)
    if x.dtype == np.float16:
        return cast(softmax(in_float32(x), axis), x.dtype, **options)
    weights = exp(_shifted_along(x, axis))
    return divide(weights, reduce_sum(weights, axis, keepdims=True), **options)


class LogSoftmax(Softmax):
    def kernel(self, logits: Array) -> Any:
        x = shifted(logits)
        return (x - np.log(np.exp(x).sum(-1, keepdims=True))).astype(logits.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, logits: Tensor) -> Gradients:
        return [dy - reduce_sum(dy, -1, keepdims=True) * exp(y)]


def log_softmax(logits: TensorLike, axis: int = -1, **options: Unpack[OpOptions]) -> Expr:
    """The logarithm of `softmax`, which stays exact where that rounds to 0.

    Args:
        logits: A tensor of floats.
        axis: That of the classes.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.log_softmax([1000.0, 0.0]))).tolist()
        [0.0, -1000.0]
    """
    x = floats("LogSoftmax", logits)
    if _is_last("LogSoftmax", axis, x):
        return apply(LogSoftmax(), x, **options)
    if x.dtype == np.float16:
        return cast(log_softmax(in_float32(x), axis), x.dtype, **options)
    x = _shifted_along(x, axis)
    return subtract(x, log(reduce_sum(exp(x), axis, keepdims=True)), **options)


def shifted(logits: Array) -> Array:
    """The logits less the largest of their row, in at least float32."""
    x = widened(logits)
    result: Array = x - x.max(-1, keepdims=True, initial=-np.inf)
    return result


def _shifted_along(x: Tensor, axis: int) -> Tensor:
    return x - stop_gradient(reduce_max(x, axis, keepdims=True))  # the result does not depend on the shift


def _is_last(function: str, axis: int, x: Tensor) -> bool:
    with named(function):
        if not isinstance(axis, int | np.integer):
            raise ShapeError(f"needs one integer for its axis, but got {axis!r}.")
        return axis == -1 or (x.shape is not None and as_axis(axis, len(x.shape)) == len(x.shape) - 1)
