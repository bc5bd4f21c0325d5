"""Random first values for weights, scaled so that a signal neither grows nor fades from layer to layer.

The last axis of a shape counts the outputs and the one before it the inputs; any before those are a filter's window.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.tensor import Value
from tensorflow_hs.errors import DTypeError
from tensorflow_hs.graph.dtypes import DTypeLike, as_dtype
from tensorflow_hs.graph.shapes import ShapeLike
from tensorflow_hs.ops.random import random_uniform, truncated_normal
from tensorflow_hs.ops.variables import whole

_Variance: TypeAlias = Callable[[int, int], float]

_TRUNCATED_STDDEV = 0.87962566103423978  # of a standard normal that is cut off at -2 and 2


def glorot_uniform(
    shape: ShapeLike, dtype: DTypeLike = np.float32, seed: int | None = None, **options: Unpack[OpOptions]
) -> Build[Value]:
    """Uniform first weights with the variance `2 / (inputs + outputs)`, which suits `tanh` and `sigmoid`.

    Args:
        shape: That of a kernel: any axes of a window, then the inputs, then the outputs.
        dtype: A float dtype.
        seed: Makes the numbers the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.glorot_uniform([3, 2]).bind(hs.initialized_variable)).shape
        (3, 2)
    """
    return _uniform(_glorot, shape, dtype, seed, options)


def glorot_normal(
    shape: ShapeLike, dtype: DTypeLike = np.float32, seed: int | None = None, **options: Unpack[OpOptions]
) -> Build[Value]:
    """Truncated normal first weights with the variance `2 / (inputs + outputs)`, which suits `tanh` and `sigmoid`.

    Args:
        shape: That of a kernel: any axes of a window, then the inputs, then the outputs.
        dtype: A float dtype.
        seed: Makes the numbers the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.glorot_normal([3, 2]).bind(hs.initialized_variable)).shape
        (3, 2)
    """
    return _normal(_glorot, shape, dtype, seed, options)


def he_uniform(
    shape: ShapeLike, dtype: DTypeLike = np.float32, seed: int | None = None, **options: Unpack[OpOptions]
) -> Build[Value]:
    """Uniform first weights with the variance `2 / inputs`, which suits `relu`.

    Args:
        shape: That of a kernel: any axes of a window, then the inputs, then the outputs.
        dtype: A float dtype.
        seed: Makes the numbers the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.he_uniform([3, 2]).bind(hs.initialized_variable)).shape
        (3, 2)
    """
    return _uniform(_he, shape, dtype, seed, options)


def he_normal(
    shape: ShapeLike, dtype: DTypeLike = np.float32, seed: int | None = None, **options: Unpack[OpOptions]
) -> Build[Value]:
    """Truncated normal first weights with the variance `2 / inputs`, which suits `relu`.

    Args:
        shape: That of a kernel: any axes of a window, then the inputs, then the outputs.
        dtype: A float dtype.
        seed: Makes the numbers the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.he_normal([3, 2]).bind(hs.initialized_variable)).shape
        (3, 2)
    """
    return _normal(_he, shape, dtype, seed, options)


def _glorot(inputs: int, outputs: int) -> float:
    return 2 / max(inputs + outputs, 2)


def _he(inputs: int, outputs: int) -> float:
    return 2 / max(inputs, 1)


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """How many inputs reach one output, and how many outputs one input reaches."""
    if len(shape) < 2:
        return math.prod(shape), math.prod(shape)
    window = math.prod(shape[:-2])
    return window * shape[-2], window * shape[-1]


@action
def _uniform(
    variance: _Variance, shape: ShapeLike, dtype: DTypeLike, seed: int | None, options: OpOptions
) -> BuildDo[Value]:
    sizes = whole(shape)
    if as_dtype(dtype).kind != "f":
        raise DTypeError(f"An initializer draws floats, not {as_dtype(dtype)}.")
    limit = math.sqrt(3 * variance(*_fans(sizes)))
    return (yield from random_uniform(sizes, -limit, limit, dtype, seed, **options))


@action
def _normal(
    variance: _Variance, shape: ShapeLike, dtype: DTypeLike, seed: int | None, options: OpOptions
) -> BuildDo[Value]:
    sizes = whole(shape)
    stddev = math.sqrt(variance(*_fans(sizes))) / _TRUNCATED_STDDEV
    return (yield from truncated_normal(sizes, 0.0, stddev, dtype, seed, **options))
