"""The layers that keep a signal at a steady scale: across the batch, or within each example."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from tensorflow_hs.building.context import group, with_control_dependencies
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.op_def import op_attr
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Variable
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import DTypeLike
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.layers.layer import Record, layer_input, scoped, sizes, summary, weights
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.arithmetic import square
from tensorflow_hs.ops.casting import cast, in_float32
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.composed import floats
from tensorflow_hs.ops.exponentials import rsqrt
from tensorflow_hs.ops.fills import ones, zeros
from tensorflow_hs.ops.normalization import batch_normalization, moments
from tensorflow_hs.ops.reductions.statistics import reduce_mean
from tensorflow_hs.ops.shapes import rank
from tensorflow_hs.ops.variables import assign_add, initialized_variable, read_value
from tensorflow_hs.train.trainable import TRAINABLE


@dataclass(frozen=True, repr=False)
class BatchNorm:
    """What `batch_norm` makes. It normalizes each channel of the last axis."""

    scale: Variable
    offset: Variable
    moving_mean: Variable
    moving_variance: Variable
    momentum: float
    epsilon: float

    @property
    def variables(self) -> tuple[Variable, ...]:
        """The two that are trained."""
        return self.scale, self.offset

    def __repr__(self) -> str:
        return summary(self, self.variables)

    def __call__(self, x: TensorLike, training: bool | Tensor = True) -> Expr:
        """Uses the batch's own mean and variance in `training`, which may be a tensor; else the moving ones."""
        x = in_float32(layer_input("batch_norm", x, self.scale, 0))
        statistics: Sequence[Tensor] = _read(self.moving_mean), _read(self.moving_variance)
        if isinstance(training, Tensor):
            statistics = [where(training, own, moving) for own, moving in zip(_per_channel(x), statistics)]
        elif training:
            statistics = _per_channel(x)
        mean, variance = statistics
        y = batch_normalization(x, mean, variance, _read(self.offset), _read(self.scale), self.epsilon)
        return cast(y, self.scale.dtype)

    @action
    def update(self, x: TensorLike) -> BuildDo[ControlNode]:
        """The node that moves the moving statistics towards this batch's. Run it with each step of training."""
        moving = self.moving_mean, self.moving_variance
        own = _per_channel(in_float32(layer_input("batch_norm", x, self.scale, 0)))
        changes = yield from Build.traverse(
            render, [cast((b - _read(a)) * (1 - self.momentum), a.dtype) for a, b in zip(moving, own)]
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
    """Gives each channel a mean of 0 and a variance of 1 across the batch, and then a trained scale and offset.

    Args:
        channels: The size of the input's last axis.
        momentum: How much of the moving mean and variance each `update` keeps.
        epsilon: Added to the variance, so that the divisor is never 0.
        dtype: That of the variables, the input and the output. With float16, the moving statistics are float32.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.layers.batch_norm(1, epsilon=0))([[3.0], [5.0]])).tolist()
        [[-1.0], [1.0]]
    """
    shape = sizes("batch_norm", channels=channels)
    if not (0 <= momentum <= 1 and epsilon >= 0):
        raise BuildError(
            f"batch_norm needs a momentum from 0 to 1 and an epsilon of 0 or more, not {momentum}, {epsilon}."
        )
    one, zero, untrained = ones(shape, dtype), zeros(shape, dtype), op_attr(TRAINABLE, False)
    made = [
        initialized_variable(one, name=name and "scale"),
        initialized_variable(zero, name=name and "offset"),
        initialized_variable(in_float32(zero), name=name and "moving_mean", params=untrained),
        initialized_variable(in_float32(one), name=name and "moving_variance", params=untrained),
    ]
    scale, offset, mean, variance = yield from scoped(name, Build.sequence(made))
    return BatchNorm(scale, offset, mean, variance, float(momentum), float(epsilon))


def _per_channel(x: Tensor) -> tuple[Expr, Expr]:
    return moments(x, ranges.range(rank(x) - 1) if x.shape is None else range(len(x.shape) - 1))


@dataclass(frozen=True, repr=False)
class LayerNorm(Record):
    """What `layer_norm` makes."""

    scale: Variable
    offset: Variable | None = None
    epsilon: float = 1e-5

    def __call__(self, x: TensorLike) -> Expr:
        x = in_float32(floats("layer_norm", layer_input("layer_norm", x, self.scale, 0)))
        y = _over_root_mean_square(x - reduce_mean(x, -1, keepdims=True), self.epsilon) * _read(self.scale)
        return cast(y if self.offset is None else y + _read(self.offset), self.scale.dtype)


@action
def layer_norm(
    size: int, *, epsilon: float = 1e-5, use_bias: bool = True, dtype: DTypeLike = np.float32, name: str | None = None
) -> BuildDo[LayerNorm]:
    """Gives each vector of the last axis a mean of 0 and a variance of 1, and then a trained scale and offset.

    It is the usual choice in a transformer. Unlike `batch_norm`, it works alike in training and after.

    Args:
        size: That of the input's last axis.
        epsilon: Added to the variance, so that the divisor is never 0.
        use_bias: Whether it has an offset.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.layers.layer_norm(2, epsilon=0))([[3.0, 5.0]])).tolist()
        [[-1.0, 1.0]]
    """
    use_bias = static_bool(use_bias, "layer_norm", "use_bias")
    shape, epsilon = sizes("layer_norm", size=size), _epsilon("layer_norm", epsilon)
    scale = yield from scoped(name, weights(shape, ones, dtype, name and "scale"))
    offset = (yield from scoped(name, weights(shape, zeros, dtype, name and "offset"))) if use_bias else None
    return LayerNorm(scale, offset, epsilon)


@dataclass(frozen=True, repr=False)
class RMSNorm(Record):
    """What `rms_norm` makes."""

    scale: Variable
    epsilon: float = 1e-6

    def __call__(self, x: TensorLike) -> Expr:
        x = in_float32(floats("rms_norm", layer_input("rms_norm", x, self.scale, 0)))
        return cast(_over_root_mean_square(x, self.epsilon) * _read(self.scale), self.scale.dtype)


@action
def rms_norm(
    size: int, *, epsilon: float = 1e-6, dtype: DTypeLike = np.float32, name: str | None = None
) -> BuildDo[RMSNorm]:
    """A simpler `layer_norm`: it divides each vector by its root mean square, and multiplies it by a trained scale.

    Args:
        size: That of the input's last axis.
        epsilon: Added to the mean square, so that the divisor is never 0.
        dtype: That of the variable, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     s.run(s.perform(hs.layers.rms_norm(2, epsilon=0))([[4.0, -4.0]])).tolist()
        [[1.0, -1.0]]
    """
    shape, epsilon = sizes("rms_norm", size=size), _epsilon("rms_norm", epsilon)
    return RMSNorm((yield from scoped(name, weights(shape, ones, dtype, name and "scale"))), epsilon)


def _over_root_mean_square(x: Tensor, epsilon: float) -> Expr:
    return x * rsqrt(reduce_mean(square(x), -1, keepdims=True) + epsilon)


def _read(variable: Variable) -> Tensor:
    return in_float32(read_value(variable))


def _epsilon(kind: str, epsilon: object) -> float:
    if not isinstance(epsilon, Real) or not float(epsilon) >= 0:
        raise BuildError(f"{kind} needs an epsilon of 0 or more, but got {epsilon!r}.")
    return float(epsilon)
