"""Layers are plain functions. The action makes the variables, once; its result is a pure function of a tensor.

So to share weights is to use one value twice.

>>> import tensorflow_hs as hs
>>> layer = hs.eval_build(hs.layers.dense(3, 2, activation=hs.relu, name="hidden"))
>>> layer.variables
(<Variable 'hidden/kernel': float32[3, 2]>, <Variable 'hidden/bias': float32[2]>)
>>> layer([[1.0, 2.0, 3.0]])
<Expr Relu: float32[1, 2]>
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import (
    group,
    with_control_dependencies,
    with_name_scope,
    without_control_dependencies,
)
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.op_def import op_attr
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Variable, not_a_tensor, to_expr
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import DType, DTypeLike, as_dtype
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.monad.action import is_function
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.fills import ones, zeros
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.normalization import batch_normalization, moments
from tensorflow_hs.ops.random import random_uniform
from tensorflow_hs.ops.shapes import rank
from tensorflow_hs.ops.spatial import convolution
from tensorflow_hs.ops.spatial.sliding import Padding
from tensorflow_hs.ops.variables import assign_add, initialized_variable, read_value
from tensorflow_hs.train.initializers import glorot_uniform
from tensorflow_hs.train.trainable import TRAINABLE

__all__ = ["BatchNorm", "Layer", "batch_norm", "conv2d", "dense", "embedding"]

A = TypeVar("A")

Activation: TypeAlias = Callable[[Expr], Tensor]
Initializer: TypeAlias = Callable[[tuple[int, ...], DType], "Build[Tensor] | TensorLike"]
"""Takes a shape and a dtype, as `he_normal` and `zeros` do."""


@dataclass(frozen=True, repr=False)
class Layer:
    """A function of a tensor, and the variables that it reads."""

    function: Callable[[TensorLike], Tensor]
    variables: tuple[Variable, ...]

    def __call__(self, x: TensorLike) -> Expr:
        return to_expr(self.function(x))

    def __repr__(self) -> str:
        return f"<Layer of {', '.join(map(repr, self.variables))}>"


@action
def dense(
    inputs: int,
    units: int,
    activation: Activation | None = None,
    *,
    use_bias: bool = True,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[Layer]:
    """`activation(x @ kernel + bias)`, which turns a last axis of `inputs` into one of `units`."""
    use_bias = static_bool(use_bias, "dense", "use_bias")
    shape = _sizes("dense", inputs=inputs, units=units)
    layer = _affine("dense", lambda x, kernel: x @ kernel, shape, activation, use_bias, initializer, dtype, name)
    return (yield from _scoped(name, layer))


@action
def conv2d(
    channels: int,
    filters: int,
    kernel_size: int | Sequence[int],
    activation: Activation | None = None,
    *,
    strides: int | Sequence[int] = 1,
    padding: Padding = "VALID",
    dilations: int | Sequence[int] = 1,
    use_bias: bool = True,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[Layer]:
    """`activation(conv2d(x, kernel) + bias)`, for images `[batch, height, width, channels]`."""
    use_bias = static_bool(use_bias, "conv2d", "use_bias")
    window = list(kernel_size) if isinstance(kernel_size, list | tuple) else [kernel_size] * 2
    if len(window) != 2:
        raise ShapeError(f"conv2d needs one size or two for `kernel_size`, but got {kernel_size!r}.")
    shape = _sizes("conv2d", height=window[0], width=window[1], channels=channels, filters=filters)

    def slide(x: Tensor, kernel: Tensor) -> Expr:
        return convolution.conv2d(x, kernel, strides, padding, dilations)

    return (yield from _scoped(name, _affine("conv2d", slide, shape, activation, use_bias, initializer, dtype, name)))


@action
def embedding(
    count: int,
    size: int,
    *,
    initializer: Initializer = lambda shape, dtype: random_uniform(shape, -0.05, 0.05, dtype),
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[Layer]:
    """A table of `count` vectors, which turns each integer of a tensor into its vector of `size` numbers."""
    shape = _sizes("embedding", count=count, size=size)
    table = yield from _scoped(name, _weights(shape, initializer, as_dtype(dtype), name and "table"))
    return Layer(lambda ids: gather(read_value(table), ids), (table,))


@dataclass(frozen=True, repr=False)
class BatchNorm:
    """Normalizes each channel of the last axis. `variables` are the two that are trained."""

    scale: Variable
    offset: Variable
    moving_mean: Variable
    moving_variance: Variable
    momentum: float
    epsilon: float

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.scale, self.offset

    def __repr__(self) -> str:
        return f"<BatchNorm of {self.scale!r}, {self.offset!r}>"

    def __call__(self, x: TensorLike, training: bool | Tensor = True) -> Expr:
        """Uses the batch's own mean and variance in `training`, which may be a tensor; else the moving ones."""
        x = _input("batch_norm", x, self.scale, 0)
        statistics: Sequence[Tensor] = read_value(self.moving_mean), read_value(self.moving_variance)
        if isinstance(training, Tensor):
            statistics = [where(training, own, moving) for own, moving in zip(_per_channel(x), statistics)]
        elif training:
            statistics = _per_channel(x)
        mean, variance = statistics
        return batch_normalization(x, mean, variance, read_value(self.offset), read_value(self.scale), self.epsilon)

    @action
    def update(self, x: TensorLike) -> BuildDo[ControlNode]:
        """The node that moves the moving statistics towards this batch's. Run it with each step of training."""
        moving, own = (self.moving_mean, self.moving_variance), _per_channel(_input("batch_norm", x, self.scale, 0))
        changes = yield from Build.traverse(
            render, [(b - read_value(a)) * (1 - self.momentum) for a, b in zip(moving, own)]
        )
        return (
            yield from with_control_dependencies(changes, Build.sequence(map(assign_add, moving, changes))).bind(group)
        )


@action
def batch_norm(
    channels: int,
    *,
    momentum: float = 0.99,
    epsilon: float = 1e-3,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[BatchNorm]:
    """Gives each channel a mean of 0 and a variance of 1, and then a scale and an offset that are trained."""
    shape = _sizes("batch_norm", channels=channels)
    if not (0 <= momentum <= 1 and epsilon >= 0):
        raise BuildError(
            f"batch_norm needs a momentum from 0 to 1 and an epsilon of 0 or more, not {momentum}, {epsilon}."
        )
    one, zero, untrained = ones(shape, dtype), zeros(shape, dtype), op_attr(TRAINABLE, False)
    made = [
        initialized_variable(one, name=name and "scale"),
        initialized_variable(zero, name=name and "offset"),
        initialized_variable(zero, name=name and "moving_mean", params=untrained),
        initialized_variable(one, name=name and "moving_variance", params=untrained),
    ]
    scale, offset, mean, variance = yield from _scoped(name, Build.sequence(made))
    return BatchNorm(scale, offset, mean, variance, float(momentum), float(epsilon))


def _per_channel(x: Tensor) -> tuple[Expr, Expr]:
    return moments(x, ranges.range(rank(x) - 1) if x.shape is None else range(len(x.shape) - 1))


@Build.do
def _affine(
    kind: str,
    linear: Callable[[Tensor, Tensor], Expr],
    shape: tuple[int, ...],
    activation: Activation | None,
    use_bias: bool,
    initializer: Initializer,
    dtype: DTypeLike,
    name: str | None,
) -> BuildDo[Layer]:
    if activation is not None and not is_function(activation):
        raise not_a_tensor(activation, "a function such as `relu` for the activation")
    kernel = yield from _weights(shape, initializer, as_dtype(dtype), name and "kernel")
    bias = (yield from initialized_variable(zeros(shape[-1:], dtype), name=name and "bias")) if use_bias else None

    def function(x: TensorLike) -> Tensor:
        y = linear(_input(kind, x, kernel, -2), read_value(kernel))
        y = y if bias is None else y + read_value(bias)
        return y if activation is None else activation(y)

    return Layer(function, (kernel,) if bias is None else (kernel, bias))


@Build.do
def _weights(shape: tuple[int, ...], initializer: Initializer, dtype: DType, name: str | None) -> BuildDo[Variable]:
    if not is_function(initializer):
        raise not_a_tensor(initializer, "a function of a shape and a dtype, such as `he_normal`, for the initializer")
    given = initializer(shape, dtype)
    first = to_tensor((yield from without_control_dependencies(given)) if isinstance(given, Build) else given, dtype)
    if (first.shape, first.dtype) != (shape, dtype):
        kind = ShapeError if first.dtype == dtype else DTypeError
        raise kind(f"The initializer was asked for {dtype}{list(shape)}, but gave {first.type}.")
    return (yield from initialized_variable(first, name=name))


def _scoped(name: str | None, made: Build[A]) -> Build[A]:
    """The variables of a layer with no name have none either, so that any number of such layers can be made."""
    return made if name is None else with_name_scope(name, made)


def _sizes(kind: str, **sizes: object) -> tuple[int, ...]:
    found = []
    for what, size in sizes.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ShapeError(f"{kind} needs an integer of 1 or more for its {what}, but got {size!r}.")
        found.append(int(size))
    return tuple(found)


def _input(kind: str, x: TensorLike, weights: Variable, axis: int) -> Tensor:
    """Checks the last axis, which might otherwise broadcast, or split a convolution into groups."""
    tensor, size = to_tensor(x, weights.dtype), (weights.shape or ())[axis]
    if tensor.shape is not None and tensor.shape[-1:] not in [(size,), (None,)]:
        raise ShapeError(f"This {kind} layer needs a last axis of {size}, but got {tensor.type}.")
    return tensor
