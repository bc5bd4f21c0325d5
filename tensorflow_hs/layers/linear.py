"""The layers that multiply by a kernel or look up a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.tensor import Expr, TensorLike, Variable, not_a_tensor, to_expr
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import DTypeLike
from tensorflow_hs.layers.layer import Activation, Initializer, Record, layer_input, scoped, sizes, weights
from tensorflow_hs.monad.action import is_function
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.random import random_uniform
from tensorflow_hs.ops.spatial import convolution
from tensorflow_hs.ops.spatial.sliding import Padding
from tensorflow_hs.ops.variables import read_value, zero_initialized_variable
from tensorflow_hs.train.initializers import glorot_uniform


@dataclass(frozen=True, repr=False)
class Affine(Record):
    """A kernel, whose last two axes are the inputs and the outputs, and then a bias and an activation."""

    kernel: Variable
    bias: Variable | None = None
    activation: Activation | None = None

    def __post_init__(self) -> None:
        if self.activation is not None and not is_function(self.activation):
            raise not_a_tensor(self.activation, "a function such as `relu` for the activation")

    def _finished(self, y: Expr) -> Expr:
        y = y if self.bias is None else y + read_value(self.bias)
        return y if self.activation is None else to_expr(self.activation(y))


@Build.do
def _kernel_and_bias(
    shape: tuple[int, ...], use_bias: bool, initializer: Initializer, dtype: DTypeLike, name: str | None
) -> BuildDo[tuple[Variable, Variable | None]]:
    kernel = yield from scoped(name, weights(shape, initializer, dtype, name and "kernel"))
    if not use_bias:
        return kernel, None
    return kernel, (yield from scoped(name, zero_initialized_variable(shape[-1:], dtype, name=name and "bias")))


@dataclass(frozen=True, repr=False)
class Dense(Affine):
    """What `dense` makes. Its kernel is `[inputs, units]`."""

    def __call__(self, x: TensorLike) -> Expr:
        return self._finished(layer_input("dense", x, self.kernel, -2) @ read_value(self.kernel))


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
) -> BuildDo[Dense]:
    """The fully connected layer: `activation(x @ kernel + bias)`.

    Args:
        inputs: The size of the input's last axis.
        units: That of the output's.
        activation: A function such as `relu`, or None for none.
        use_bias: Whether it has a bias, which starts at 0.
        initializer: Gives the first kernel, from a shape and a dtype.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.layers.dense(3, 2, hs.relu))(hs.ones([5, 3])).shape
        (5, 2)
    """
    use_bias = static_bool(use_bias, "dense", "use_bias")
    shape = sizes("dense", inputs=inputs, units=units)
    kernel, bias = yield from _kernel_and_bias(shape, use_bias, initializer, dtype, name)
    return Dense(kernel, bias, activation)


@dataclass(frozen=True, repr=False)
class Conv1D(Affine):
    """What `conv1d` makes. Its kernel is `[taps, channels, filters]`."""

    strides: int = 1
    padding: Padding = "VALID"
    dilations: int = 1

    def __call__(self, x: TensorLike) -> Expr:
        x, kernel = layer_input("conv1d", x, self.kernel, -2), read_value(self.kernel)
        return self._finished(convolution.conv1d(x, kernel, self.strides, self.padding, self.dilations))


@action
def conv1d(
    channels: int,
    filters: int,
    kernel_size: int,
    activation: Activation | None = None,
    *,
    strides: int = 1,
    padding: Padding = "VALID",
    dilations: int = 1,
    use_bias: bool = True,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[Conv1D]:
    """The layer for signals `[batch, time, channels]`: `activation(conv1d(x, kernel) + bias)`.

    Args:
        channels: The size of the input's last axis.
        filters: That of the output's.
        kernel_size: The length of the window.
        activation: A function such as `relu`, or None for none.
        strides: How far the window moves at a time.
        padding: "VALID" keeps the window inside the signal; "SAME" pads it with zeros. With
            `(kernel_size - 1, 0)` zeros before and after, no output sees a later input.
        dilations: How far apart the taps of the window are.
        use_bias: Whether it has a bias, which starts at 0.
        initializer: Gives the first kernel, from a shape and a dtype.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.layers.conv1d(3, 16, 5, strides=2, padding="SAME"))(hs.ones([1, 28, 3])).shape
        (1, 14, 16)
    """
    use_bias = static_bool(use_bias, "conv1d", "use_bias")
    shape = sizes("conv1d", kernel_size=kernel_size, channels=channels, filters=filters)
    kernel, bias = yield from _kernel_and_bias(shape, use_bias, initializer, dtype, name)
    return Conv1D(kernel, bias, activation, _hashable(strides), _hashable(padding), _hashable(dilations))


@dataclass(frozen=True, repr=False)
class Conv2D(Affine):
    """What `conv2d` makes. Its kernel is `[height, width, channels, filters]`."""

    strides: int | Sequence[int] = 1
    padding: Padding = "VALID"
    dilations: int | Sequence[int] = 1

    def __call__(self, x: TensorLike) -> Expr:
        x, kernel = layer_input("conv2d", x, self.kernel, -2), read_value(self.kernel)
        return self._finished(convolution.conv2d(x, kernel, self.strides, self.padding, self.dilations))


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
) -> BuildDo[Conv2D]:
    """The layer for images `[batch, height, width, channels]`: `activation(conv2d(x, kernel) + bias)`.

    Args:
        channels: The size of the input's last axis.
        filters: That of the output's.
        kernel_size: The height and width of the window, or one number for both.
        activation: A function such as `relu`, or None for none.
        strides: How far the window moves at a time.
        padding: "VALID" keeps the window inside the image; "SAME" pads it with zeros. See `hs.conv2d`.
        dilations: How far apart the pixels of the window are.
        use_bias: Whether it has a bias, which starts at 0.
        initializer: Gives the first kernel, from a shape and a dtype.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.layers.conv2d(3, 16, 5, strides=2, padding="SAME"))(hs.ones([1, 28, 28, 3])).shape
        (1, 14, 14, 16)
    """
    use_bias = static_bool(use_bias, "conv2d", "use_bias")
    window = list(kernel_size) if isinstance(kernel_size, list | tuple) else [kernel_size] * 2
    if len(window) != 2:
        raise ShapeError(f"conv2d needs one size or two for `kernel_size`, but got {kernel_size!r}.")
    shape = sizes("conv2d", height=window[0], width=window[1], channels=channels, filters=filters)
    kernel, bias = yield from _kernel_and_bias(shape, use_bias, initializer, dtype, name)
    return Conv2D(kernel, bias, activation, _hashable(strides), _hashable(padding), _hashable(dilations))


def _hashable(setting: Any) -> Any:
    plain = setting.tolist() if isinstance(setting, np.ndarray) else setting
    return tuple(map(_hashable, plain)) if isinstance(plain, list | tuple) else plain


@dataclass(frozen=True, repr=False)
class Embedding(Record):
    """What `embedding` makes. Its table is `[count, size]`."""

    table: Variable

    def __call__(self, ids: TensorLike) -> Expr:
        return gather(read_value(self.table), ids)


@action
def embedding(
    count: int,
    size: int,
    *,
    initializer: Initializer = lambda shape, dtype: random_uniform(shape, -0.05, 0.05, dtype),
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[Embedding]:
    """The layer that turns each integer of a tensor, such as a word's number, into a vector that is trained.

    Args:
        count: How many vectors there are. The integers are from 0 to `count - 1`.
        size: The length of each.
        initializer: Gives the first table, from a shape and a dtype. By default it is uniform from -0.05 to 0.05.
        dtype: That of the table.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.layers.embedding(100, 8))([[4, 2, 4]]).shape
        (1, 3, 8)
    """
    shape = sizes("embedding", count=count, size=size)
    return Embedding((yield from scoped(name, weights(shape, initializer, dtype, name and "table"))))
