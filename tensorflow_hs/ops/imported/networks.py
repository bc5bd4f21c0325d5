"""The fused and the older ops of TensorFlow's networks, and its plain training step."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.build.apply import apply
from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.dtypes import FLOATS, NUMBERS, Array
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.shapes import broadcast, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.activations import Backward
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.broadcasting import broadcast_to, reduce_sum
from tensorflow_hs.ops.exponentials import sigmoid
from tensorflow_hs.ops.losses import CrossEntropy, weighted
from tensorflow_hs.ops.normalization import BiasAdd
from tensorflow_hs.ops.piecewise import sign
from tensorflow_hs.ops.resources import Cell, RefCell
from tensorflow_hs.ops.shapes import reshape, shape_of
from tensorflow_hs.ops.softmax import LogSoftmax, log_softmax, softmax
from tensorflow_hs.ops.variables import content_of


class BiasAddV1(BiasAdd):
    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {key: value for key, value in super().attrs(*inputs).items() if key != "data_format"}


class SoftplusGrad(Backward):
    def kernel(self, dy: Array, x: Array) -> Any:
        return dy / (1 + np.exp(-x))

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        return [apply(self, ddx, x), ddx * dx * sigmoid(-x)]


class SoftsignGrad(Backward):
    def kernel(self, dy: Array, x: Array) -> Any:
        return dy / np.square(1 + abs(x))

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        return [apply(self, ddx, x), -2 * ddx * dx * sign(x) / (1 + abs(x))]


class SoftmaxCrossEntropyWithLogits(CrossEntropy):
    one_dtype = broadcasts = True

    def infer(self, logits: TensorType, labels: TensorType) -> list[TensorType]:
        require(logits, FLOATS)
        both = TensorType(same_dtype(logits, labels), broadcast(logits.shape, labels.shape))
        sizes = require_rank(both, 2, "logits and labels that broadcast to a tensor")
        return [TensorType(both.dtype, sizes[:1]), TensorType(both.dtype, sizes)]

    def kernel(self, logits: Array, labels: Array) -> list[Array]:
        logs = LogSoftmax().kernel(np.broadcast_to(logits, np.broadcast_shapes(logits.shape, labels.shape)))
        return [np.where(labels == 0, 0, -logs * labels).sum(-1), np.exp(logs) - labels]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], logits: Tensor, labels: Tensor) -> Gradients:
        z, p = (broadcast_to(x, shape_of(y[1])) for x in (logits, labels))
        rows = reshape(dy[0], [-1, 1])
        by_logits = rows * (softmax(z) * reduce_sum(p, -1, keepdims=True) - p)  # the labels need not sum to 1
        by_labels = -weighted(log_softmax(z), rows)
        second = self.through_softmax(dy[1], z)
        return [by_logits, by_labels] if second is None else [by_logits + second, by_labels - dy[1]]


class Descent(Op, abstract=True):
    """Takes `rate * gradient` off a variable."""

    effect = Effect.WRITE
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 2}

    def check(self, variable: TensorType, rate: TensorType, gradient: TensorType) -> None:
        same_dtype(variable, rate, gradient)
        require(gradient, NUMBERS)
        require_rank(rate, 0, "a rate")
        merge(variable.shape, gradient.shape)

    def descend(self, cell: Cell, rate: Array, gradient: Array) -> None:
        old = cell.read()
        merge(old.shape, gradient.shape)
        cell.write(np.asarray(old - rate * gradient))


class ApplyGradientDescent(Descent):
    gives_ref = takes_ref = True

    def infer(self, variable: TensorType, rate: TensorType, gradient: TensorType) -> TensorType:
        self.check(variable, rate, gradient)
        return variable

    def kernel(self, cell: RefCell, rate: Array, gradient: Array) -> RefCell:
        if not isinstance(cell, RefCell):
            raise RunError("can only write to a reference variable, and not to one that is fed.")
        self.descend(cell, rate, gradient)
        return cell


class ResourceApplyGradientDescent(Descent):
    outputs = 0

    def infer(self, handle: TensorType, rate: TensorType, gradient: TensorType) -> tuple[()]:
        self.check(content_of(handle, gradient.dtype), rate, gradient)
        return ()

    def kernel(self, cell: Cell, rate: Array, gradient: Array) -> tuple[()]:
        self.descend(cell, rate, gradient)
        return ()
