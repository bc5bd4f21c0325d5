"""Losses. A cross-entropy takes logits, not probabilities, and so stays exact however sure the model is."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import RunError, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, INEXACT, INT32, INT64, INTEGERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axis, compatible, is_static, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.activations import softplus
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.arithmetic import add, subtract
from tensorflow_hs.ops.base import Elementwise, Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    in_one_batch,
)
from tensorflow_hs.ops.casting import cast, conjugate, in_float32
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.composed import floats, named
from tensorflow_hs.ops.fills import is_zeros
from tensorflow_hs.ops.half import wide_gradient, wide_kernel
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum, total
from tensorflow_hs.ops.shapes import expand_dims, reshape, shape_of
from tensorflow_hs.ops.softmax import LogSoftmax, Softmax, log_softmax, softmax


class MulNoNan(Elementwise):
    """`x * weight`, but 0 wherever the weight is: an impossible class costs nothing unless it has a label."""

    kinds = INEXACT

    def kernel(self, x: Array, weight: Array) -> Array:
        return np.where(weight == 0, 0, x * weight)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, weight: Tensor) -> Gradients:
        return [weighted(dy, conjugate(weight)), weighted(conjugate(x), dy)]


def weighted(x: Tensor, weight: Tensor) -> Expr:
    return apply(MulNoNan(), x, weight)


def softmax_cross_entropy_with_logits(
    *, labels: TensorLike, logits: TensorLike, axis: int = -1, **options: Unpack[OpOptions]
) -> Expr:
    """`-sum(labels * log_softmax(logits))` along the axis of classes. The labels need not sum to 1.

    Args:
        labels: The probability of each class, in the shape of the logits.
        logits: A tensor of floats.
        axis: That of the classes.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.softmax_cross_entropy_with_logits(labels=[[0.0, 1.0]], logits=[[1000.0, 0.0]])))
        array([1000.], dtype=float32)
    """
    labels, logits = _pair("softmax_cross_entropy_with_logits", labels, logits)
    if logits.dtype == np.float16:
        wide = softmax_cross_entropy_with_logits(labels=in_float32(labels), logits=in_float32(logits), axis=axis)
        return cast(wide, logits.dtype, **options)
    logs = log_softmax(logits, axis)
    if labels.shape is not None and logits.shape is not None:
        at = as_axis(axis, len(logits.shape))
        if len(labels.shape) != len(logits.shape) or not compatible(labels.shape[at:][:1], logits.shape[at:][:1]):
            raise ShapeError(
                f"softmax_cross_entropy_with_logits needs a label for each logit, but got {labels.type} and "
                f"{logits.type}. For the numbers of classes, use `sparse_softmax_cross_entropy_with_logits`."
            )
    return subtract(0, reduce_sum(weighted(logs, labels), axis), **options)  # `negative` would make -0 of no loss


def sigmoid_cross_entropy_with_logits(*, labels: TensorLike, logits: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """For each element, the cross-entropy of `sigmoid(logit)` with a label between 0 and 1.

    Args:
        labels: The probability of yes, in the shape of the logits.
        logits: A tensor of floats.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.sigmoid_cross_entropy_with_logits(labels=[0.0], logits=[50.0]))).tolist()
        [50.0]
    """
    labels, logits = _pair("sigmoid_cross_entropy_with_logits", labels, logits)
    if logits.dtype == np.float16:
        wide = sigmoid_cross_entropy_with_logits(labels=in_float32(labels), logits=in_float32(logits))
        return cast(wide, logits.dtype, **options)
    with named("sigmoid_cross_entropy_with_logits"):
        merge(labels.shape, logits.shape)
    return add(weighted(softplus(-logits), labels), weighted(softplus(logits), 1 - labels), **options)


def _pair(function: str, labels: TensorLike, logits: TensorLike) -> tuple[Tensor, Tensor]:
    z, y = alike(logits, labels)
    if z.dtype is not None and y.dtype is not None:
        with named(function):
            same_dtype(y.type, z.type)
    return y, floats(function, z)


class CrossEntropy(Op, abstract=True):
    """Its outputs are the loss of each row, and `softmax(logits) - labels`."""

    outputs = 2

    @staticmethod
    def through_softmax(dy: Tensor, logits: Tensor) -> Tensor | None:
        """What the second output's gradient gives the logits."""
        return None if is_zeros(dy) else Softmax().gradient(dy, softmax(logits), logits)[0]


class SparseSoftmaxCrossEntropyWithLogits(CrossEntropy):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tlabels": 1}

    def infer(self, logits: TensorType, labels: TensorType) -> list[TensorType]:
        require(logits, FLOATS)
        require(labels, INTEGERS)
        rows, classes = require_rank(logits, 2, "logits")
        if not compatible((rows,), require_rank(labels, 1, "labels")):
            raise ShapeError(f"needs a label for each row of logits, but got {labels} and {logits}.")
        rows = labels.shape[0] if rows is None and labels.shape else rows
        return [TensorType(logits.dtype, (rows,)), TensorType(logits.dtype, (rows, classes))]

    @wide_kernel
    def kernel(self, logits: Array, labels: Array) -> list[Array]:
        rows, classes = logits.shape
        wrong = (labels < 0) | (labels >= classes)
        if wrong.any():
            raise RunError(f"got the label {labels[wrong][0]}, which is out of bounds for {classes} classes.")
        logs, at = LogSoftmax().kernel(logits), (np.arange(rows), labels)
        slopes = np.exp(logs)
        slopes[at] -= 1
        return [0 - logs[at], slopes]

    @wide_gradient
    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], logits: Tensor, labels: Tensor) -> Gradients:
        first, second = reshape(dy[0], [-1, 1]) * y[1], self.through_softmax(dy[1], logits)
        return [first if second is None else first + second, None]

    def batch(self, mapped: Mapped, logits: Tensor, labels: Tensor) -> Any:
        return in_one_batch(self, mapped, [logits, labels])


def sparse_softmax_cross_entropy_with_logits(
    *, labels: TensorLike, logits: TensorLike, ignore_index: int | None = None, **options: Unpack[OpOptions]
) -> Expr:
    """The loss of a classifier for each example: `-log_softmax(logits)` at its label.

    Args:
        labels: For each example, the number of its class.
        logits: Of the shape of the labels, with a last axis of classes.
        ignore_index: A label, such as that of padding, whose examples have a loss of 0 and no gradient. For a mean,
            divide the sum by the number of the others.

    Example:
        >>> import tensorflow_hs as hs
        >>> loss = hs.sparse_softmax_cross_entropy_with_logits(labels=[1, -1], logits=hs.zeros([2, 2]), ignore_index=-1)
        >>> hs.run_session(hs.run(loss))
        array([0.6931472, 0.       ], dtype=float32)
    """
    op, z, y = (
        SparseSoftmaxCrossEntropyWithLogits(),
        floats("sparse_softmax_cross_entropy_with_logits", logits),
        integers(labels),
    )
    if y.dtype is not None and y.dtype.kind in INTEGERS and y.dtype not in (INT32, INT64):
        y = cast(y, INT64)
    if z.shape is not None and (not z.shape or not compatible(y.shape, z.shape[:-1])):
        raise ShapeError(
            f"{op.type_name} needs labels with the shape of the logits less their last axis, but got {y.type} and "
            f"{z.type}. For labels that are one-hot, use `softmax_cross_entropy_with_logits`."
        )
    if ignore_index is not None:
        ignored = equal(y, static_int(ignore_index, "sparse_softmax_cross_entropy_with_logits", "ignore_index"))
        harmless = where(expand_dims(ignored, -1), 0, z)  # such a row may be all -inf
        return where(
            ignored,
            0,
            sparse_softmax_cross_entropy_with_logits(labels=where(ignored, 0, y), logits=harmless),
            **options,
        )
    if z.type.rank == 2:
        return apply_many(op, z, y, **options)[0]
    sizes, flat = shape_of(z), reshape(y, [-1])
    losses = apply_many(op, reshape(z, [-1, sizes[-1]]), flat)[0]
    if is_static(y.shape) and is_static(z.shape):
        return reshape(losses, y.shape, **options)
    return broadcast_to(reshape(losses, shape_of(y)), sizes[:-1], **options)  # fails if the shapes turn out to differ


class L2Loss(Op):
    def infer(self, x: TensorType) -> TensorType:
        require(x, FLOATS)
        return TensorType(x.dtype, ())

    @wide_kernel
    def kernel(self, x: Array) -> Any:
        return total(x * (x * 0.5), tuple(range(x.ndim)), False).astype(x.dtype, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy * x]

    def batch(self, mapped: Mapped, x: Tensor) -> Tensor:
        wide = in_float32(x)
        return cast(reduce_sum(wide * (wide * 0.5), range(1, example_rank(x) + 1)), x.dtype)


def l2_loss(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Half the sum of the squares.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.l2_loss([3.0, 4.0]))).tolist()
    12.5
    """
    return apply(L2Loss(), x, **options)
