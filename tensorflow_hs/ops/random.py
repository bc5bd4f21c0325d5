"""Random tensors. Each function is an action, since two draws are never the same node; each run draws anew."""

from __future__ import annotations

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, add_node
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Tensor, TensorLike, Value
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import (
    FLOAT32,
    FLOATS,
    INT32,
    INT64,
    INTEGERS,
    Array,
    DType,
    DTypeLike,
    as_dtype,
)
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arithmetic import add
from tensorflow_hs.ops.casting import cast, in_float32, is_kind
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.composed import axis_in, floats, named
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.indices import as_int32
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.reductions.cumulative import cumsum
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum
from tensorflow_hs.ops.shapes import expand_dims, index_dtype, shape_of, size_along, sizes_in, vector
from tensorflow_hs.ops.softmax import softmax
from tensorflow_hs.ops.sorting import argsort
from tensorflow_hs.ops.sources import stop_gradient
from tensorflow_hs.running.streams import Random


@dataclass(frozen=True)
class RandomFloats(Random, abstract=True):
    dtype: DType = FLOAT32

    def infer(self, shape: TensorType) -> TensorType:
        if self.dtype.kind != "f":
            raise DTypeError(f"draws floats, not {self.dtype}. Draw those, and `cast` them.")
        return TensorType(self.dtype, sizes_in(shape))

    def untyped(self) -> TensorType:
        return TensorType(self.dtype, None)

    @property
    def drawn(self) -> DType:
        """numpy cannot draw float16."""
        return np.promote_types(self.dtype, FLOAT32)


class RandomUniform(RandomFloats):
    def draw(self, stream: np.random.Generator, shape: Array) -> Array:
        x: Array = stream.random(shape.reshape(-1).tolist(), self.drawn)
        return np.floor(x * 2048) / 2048 if self.dtype == np.float16 else x  # rounding to nearest could give 1


class RandomUniformInt(Random):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tout": 1}

    def infer(self, shape: TensorType, low: TensorType, high: TensorType) -> TensorType:
        if same_dtype(low, high) not in (INT32, INT64):
            raise DTypeError(f"draws int32 or int64, not {low.dtype}. Draw those, and `cast` them.")
        require_rank(low, 0, "a minval")
        require_rank(high, 0, "a maxval")
        if low.value is not None and high.value is not None and low.value >= high.value:
            raise BuildError(f"needs minval < maxval, but got {low.value} and {high.value}.")
        return TensorType(low.dtype, sizes_in(shape))

    def draw(self, stream: np.random.Generator, shape: Array, low: Array, high: Array) -> Array:
        return stream.integers(low, high, shape.reshape(-1).tolist(), low.dtype)


@action
def random_uniform(
    shape: TensorLike,
    minval: TensorLike = 0,
    maxval: TensorLike | None = None,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
    **options: Unpack[OpOptions],
) -> BuildDo[Value]:
    """Numbers that are spread evenly from `minval` up to, but without, `maxval`.

    Args:
        shape: The sizes of the result.
        minval: The least that can be drawn.
        maxval: By default 1 for floats. Integers must be given one.
        dtype: A float, int32 or int64.
        seed: Makes the draws the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.Session.build(hs.random_uniform([3], 5, 6, "int32")).bind(hs.run)).tolist()
        [5, 5, 5]
    """
    kind = as_dtype(dtype)
    if kind.kind in "iu":
        if maxval is None:
            raise BuildError("RandomUniformInt needs a `maxval`: integers have no default.")
        bounds = to_tensor(minval, kind), to_tensor(maxval, kind)
        return (yield from _draw(RandomUniformInt(**_seeds(seed)), shape, options, *bounds))
    op = RandomUniform(kind, **_seeds(seed))
    if maxval is None and _is(minval, 0):
        return (yield from _draw(op, shape, options))
    x = yield from _draw(op, shape, _inner(op, options))
    low, high = to_tensor(minval, kind), to_tensor(1 if maxval is None else maxval, kind)
    scaled = cast(in_float32(x) * (in_float32(high) - in_float32(low)) + in_float32(low), kind)
    # What rounds up to `high` goes to `low`, which rounding left with only half of its share.
    return (yield from render(where(equal(scaled, high), low, scaled, **options)))


class RandomStandardNormal(RandomFloats):
    def draw(self, stream: np.random.Generator, shape: Array) -> Array:
        x: Array = stream.standard_normal(shape.reshape(-1).tolist(), self.drawn)
        return x


@action
def random_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
    **options: Unpack[OpOptions],
) -> BuildDo[Value]:
    """Numbers from a normal distribution. Gradients flow to `mean` and `stddev`.

    Args:
        shape: The sizes of the result.
        mean: The centre, which broadcasts.
        stddev: The standard deviation, which broadcasts.
        dtype: A float.
        seed: Makes the draws the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> twice = hs.Session.build(hs.random_normal([])).bind(lambda x: hs.Session.replicate(2, hs.run(x)))
        >>> first, second = hs.run_session(twice, seed=1)
        >>> bool(first == second), hs.run_session(twice, seed=1) == [first, second]
        (False, True)
    """
    return (yield from _normal(RandomStandardNormal(as_dtype(dtype), **_seeds(seed)), shape, mean, stddev, options))


class TruncatedNormal(RandomFloats):
    def draw(self, stream: np.random.Generator, shape: Array) -> Array:
        x: Array = stream.standard_normal(shape.reshape(-1).tolist(), self.drawn)
        far = np.flatnonzero(abs(x) >= 2)
        while far.size:  # each round leaves one in 22
            x.flat[far] = again = stream.standard_normal(far.size, self.drawn)
            far = far[abs(again) >= 2]
        return x


@action
def truncated_normal(
    shape: TensorLike,
    mean: TensorLike = 0.0,
    stddev: TensorLike = 1.0,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
    **options: Unpack[OpOptions],
) -> BuildDo[Value]:
    """Numbers from a normal distribution, drawn again if they are more than two `stddev` from the mean.

    Args:
        shape: The sizes of the result.
        mean: The centre, which broadcasts.
        stddev: The standard deviation before the far ones are drawn again, which broadcasts.
        dtype: A float.
        seed: Makes the draws the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> bool(abs(hs.run_session(hs.Session.build(hs.truncated_normal([100])).bind(hs.run))).max() < 2)
        True
    """
    return (yield from _normal(TruncatedNormal(as_dtype(dtype), **_seeds(seed)), shape, mean, stddev, options))


@action
def dropout(
    x: TensorLike,
    rate: TensorLike,
    noise_shape: TensorLike | None = None,
    seed: int | None = None,
    **options: Unpack[OpOptions],
) -> BuildDo[Value]:
    """Zeroes each element with the probability `rate`, and scales up the rest to keep the mean.

    Args:
        x: A tensor of floats.
        rate: At least 0 and less than 1. To turn dropout off in some runs, make this a placeholder and feed it 0.
        noise_shape: Along an axis where this is 1, elements are kept or dropped together.
        seed: Makes the draws the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> sorted(set(hs.run_session(hs.Session.build(hs.dropout(hs.ones([99]), 0.5)).bind(hs.run)).tolist()))
        [0.0, 2.0]
    """
    kept = yield from render(x)
    dtype = as_dtype(kept.dtype)
    chance = to_tensor(rate, dtype) if dtype.kind == "f" else kept
    with named("dropout"):
        require(kept.type, FLOATS)
        require_rank(chance.type, 0, "a rate")
        if chance.type.value is not None and not 0 <= chance.type.value < 1:
            raise BuildError(f"needs a rate of at least 0 and less than 1, but got {chance.type.value}.")
    op = RandomUniform(dtype, **_seeds(seed))
    noise: Tensor = yield from _draw(op, shape_of(kept) if noise_shape is None else noise_shape, _inner(op, options))
    if noise_shape is not None:
        noise = broadcast_to(noise, shape_of(kept))
    return (yield from render(where(noise >= chance, kept * (1 / (1 - chance)), 0, **options)))


@action
def random_categorical(
    logits: TensorLike,
    num_samples: int | Tensor | None = None,
    dtype: DTypeLike = np.int64,
    seed: int | None = None,
    **options: Unpack[OpOptions],
) -> BuildDo[Value]:
    """The number of a class for each row of logits, drawn with the probabilities `softmax(logits)`.

    Args:
        logits: Floats, with the classes on the last axis. One of `-inf` is never drawn. As in TensorFlow, a row that
            is all `-inf`, or holds NaN or `inf`, gives the number of classes, which is no class.
        num_samples: If given, so many are drawn for each row, along a new last axis.
        dtype: int32 or int64.
        seed: Makes the draws the same in every session.

    Example:
        >>> import numpy as np
        >>> import tensorflow_hs as hs
        >>> draws = hs.random_categorical([-np.inf, 0.0, -np.inf], 3)
        >>> hs.run_session(hs.Session.build(draws).bind(hs.run)).tolist()
        [1, 1, 1]
    """
    scores = floats("random_categorical", logits)
    with named("random_categorical"):
        kind = index_dtype(as_dtype(dtype))
        if scores.shape is not None and scores.shape[-1:] in ((), (0,)):
            raise ShapeError(f"needs an axis with at least one class, but got {scores.type}.")
    bounds = expand_dims(cumsum(softmax(cast(stop_gradient(scores), np.float64)), -1), -2)
    op = RandomUniform(as_dtype(np.float64), **_seeds(seed))
    sizes = concat([shape_of(scores)[:-1], [as_int32(1 if num_samples is None else num_samples), 1]])
    chances = yield from _draw(op, sizes, _inner(op, options))
    passed = cast(~(bounds > chances * bounds[..., -1:]), kind)
    return (yield from render(reduce_sum(passed, [-2, -1] if num_samples is None else -1, **options)))


@action
def random_permutation(
    x: TensorLike, axis: int = 0, seed: int | None = None, **options: Unpack[OpOptions]
) -> BuildDo[Value]:
    """A tensor shuffled along an axis, with every order equally likely.

    Args:
        x: A tensor of known rank, or one integer `n`, which stands for `range(n)`.
        axis: The axis to shuffle.
        seed: Makes the draws the same in every session.

    Example:
        >>> import tensorflow_hs as hs
        >>> sorted(hs.run_session(hs.Session.build(hs.random_permutation(3)).bind(hs.run)).tolist())
        [0, 1, 2]
    """
    items = to_tensor(x)
    items = ranges.range(items) if items.shape == () and is_kind(items, INTEGERS) else items
    at, op = axis_in("random_permutation", axis, items), RandomUniform(as_dtype(np.float64), **_seeds(seed))
    keys = yield from _draw(op, [size_along(items, at)], _inner(op, options))
    return (yield from render(gather(items, argsort(keys), at, **options)))


@Build.do
def _normal(
    op: RandomFloats, shape: TensorLike, mean: TensorLike, stddev: TensorLike, options: OpOptions
) -> BuildDo[Value]:
    if _is(mean, 0) and _is(stddev, 1):
        return (yield from _draw(op, shape, options))
    x = yield from _draw(op, shape, _inner(op, options))
    return (yield from render(add(x * to_tensor(stddev, op.dtype), to_tensor(mean, op.dtype), **options)))


def _draw(op: Random, shape: TensorLike, options: OpOptions, *bounds: Tensor) -> Build[Value]:
    return add_node(op, vector(shape), *bounds, **options).map(lambda node: Value(node, 0, node.output_type(0)))


def _inner(op: Random, options: OpOptions) -> OpOptions:
    """The options of a draw that is not the last op. It gets a name if that does, since a name picks a stream."""
    name = options.get("name")
    return {"name": f"{name}/{op.type_name}"} if isinstance(name, str) else {}


def _is(x: TensorLike, number: int) -> bool:
    return isinstance(x, int | float) and x == number


def _seeds(seed: int | None) -> dict[str, int]:
    """The attributes for a user's seed, which may be 0."""
    if seed is None:
        return {}
    if not isinstance(seed, int | np.integer):
        raise BuildError(f"A seed is an integer, but got {describe(seed)}.")
    return {"seed": 1, "seed2": (operator.index(seed) + 2**63) % 2**64 - 2**63}
