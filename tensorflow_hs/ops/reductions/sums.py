"""`Sum` and `BroadcastTo` are each other's adjoint, so the two give every order of derivative."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, is_same
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import NUMBERS, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, as_axes, broadcast, is_static, show
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    example_rank,
    past_examples,
    prepended,
    raised_to,
    sizes_of,
)
from tensorflow_hs.ops.shapes import rank, reshape, reshape_like, shape_of, sizes_in, vector


@dataclass(frozen=True)
class Reduction(Op, abstract=True):
    """Its second input is the axes that go."""

    keep_dims: bool = False
    kinds: ClassVar[str] = NUMBERS
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def infer(self, x: TensorType, axes: TensorType) -> TensorType:
        require(x, self.kinds)
        given = axes.ints
        if axes.rank not in (None, 0, 1):
            raise ShapeError(f"needs an axis or a vector of them, but got {axes}.")
        if x.shape is None:
            return TensorType(x.dtype, None)
        gone = as_axes([axis for axis in given or () if axis is not None], len(x.shape))
        if given is None or None in given:
            left = len(x.shape) if self.keep_dims else None if given is None else max(len(x.shape) - len(given), 0)
            return TensorType(x.dtype, None if left is None else (None,) * left)
        sizes = [1 if axis in gone else size for axis, size in enumerate(x.shape) if self.keep_dims or axis not in gone]
        return TensorType(x.dtype, tuple(sizes))

    @staticmethod
    def axes(x: Array, axes: Array) -> tuple[int, ...]:
        return tuple([axis % x.ndim for axis in axes.reshape(-1).tolist()])

    def restored(self, y: Tensor, x: Tensor, axes: Tensor) -> Tensor:
        """The output, or its gradient, in a shape that broadcasts against `x`."""
        if self.keep_dims or y.shape == ():
            return y
        kept = Sum(True).infer(x.type, axes.type).shape
        if kept is None or kept.count(None) > 1 or 0 in kept:
            return reshape(y, shape_of(apply(Sum(True), x, axes)))
        return reshape(y, kept)

    def batch(self, mapped: Mapped, x: Tensor, axes: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, past_examples(axes, example_rank(x)))


def reduce(op: Reduction, x: TensorLike, axis: TensorLike | None, options: OpOptions) -> Expr:
    """Applies a reduction, to every axis if none is given."""
    x = to_tensor(x)
    if axis is None:
        if x.shape is not None:
            axis = range(len(x.shape))
        elif op.keep_dims:
            axis = ranges.range(rank(x))
        else:
            x, axis = reshape(x, [-1]), [0]
    return apply(op, x, integers(axis), **options)


def accumulator(dtype: DType, terms: int) -> DType:
    """The dtype in which to add so many terms, one after another, so that their roundings stay small."""
    if dtype.char not in "efF":
        return dtype
    return np.promote_types(dtype, np.float64 if terms > 256 else np.float32)


def total(x: Array, axes: tuple[int, ...], keepdims: bool) -> Array:
    """An accurate sum, which may be of a wider dtype than `x`."""
    terms = math.prod([x.shape[axis] for axis in axes])
    in_lanes = x.ndim - 1 in axes and terms == x.shape[-1]  # a row is added up in many lanes at once
    summed: Array = x.sum(axes, dtype=accumulator(x.dtype, terms // 16 if in_lanes else terms), keepdims=keepdims)
    return summed


class Sum(Reduction):
    def kernel(self, x: Array, axes: Array) -> Array:
        return total(x, self.axes(x, axes), self.keep_dims).astype(x.dtype, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        return [broadcast_to(self.restored(dy, x, axes), shape_of(x)), None]


def reduce_sum(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """The sum along some axes, or of everything.

    Args:
        x: A tensor of numbers.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_sum([[1, 2], [3, 4]], axis=0)))
        array([4, 6], dtype=int32)
    """
    return reduce(Sum(static_bool(keepdims, "reduce_sum", "keepdims")), x, axis, options)


class BroadcastTo(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}
    moves_data = True

    def infer(self, x: TensorType, shape: TensorType) -> TensorType:
        sizes = sizes_in(shape)
        if sizes is not None and x.shape is not None:
            pairs = zip(reversed(x.shape), reversed(sizes))
            if len(x.shape) > len(sizes) or any(m not in (1, None) and n not in (m, None) for m, n in pairs):
                raise ShapeError(f"cannot broadcast {x} to the shape {show(sizes)}.")
        return TensorType(x.dtype, sizes)

    def kernel(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, shape.reshape(-1).tolist())

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, shape: Tensor) -> Gradients:
        return [unbroadcast(dy, x, [y]), None]

    def batch(self, mapped: Mapped, x: Tensor, shape: Tensor) -> Tensor | None:
        sizes = None if mapped[1] else shape.type.ints
        return None if sizes is None else apply(self, raised_to(x, len(sizes)), prepended(sizes_of(x)[0], shape))


def broadcast_to(x: TensorLike, shape: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The tensor, repeated to fill a shape by numpy's rule.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.broadcast_to([1, 2], [2, 2]))).tolist()
    [[1, 2], [1, 2]]
    """
    return apply(BroadcastTo(), x, vector(shape), **options)


class BroadcastGradientArgs(Op):
    """For two shapes, the axes of their broadcast along which each was repeated."""

    outputs = 2

    def infer(self, a: TensorType, b: TensorType) -> list[TensorType]:
        broadcast(sizes_in(a), sizes_in(b))
        return [TensorType(same_dtype(a, b), (None,))] * 2

    def kernel(self, a: Array, b: Array) -> list[Array]:
        rank = max(a.size, b.size)
        padded = [[1] * (rank - x.size) + x.tolist() for x in (a, b)]
        same = a.tolist() == b.tolist()
        return [np.array([] if same else [i for i, n in enumerate(sizes) if n == 1], a.dtype) for sizes in padded]


def unbroadcast(dy: Tensor, x: Tensor, others: Sequence[Tensor]) -> Tensor:
    """Sums a gradient of the shape that `x` and `others` broadcast to, back to the shape of `x`."""
    if x.shape == () and any(other.shape is None for other in others):
        return reduce_sum(dy)
    return _summed_back(dy, x, x.shape, [other.shape for other in others if not is_same(other, x)])


def unbroadcast_batch(dy: Tensor, x: Tensor, other: Tensor) -> Tensor:
    """The same for two batches of matrices, whose last two axes do not broadcast."""
    own, theirs = (None if each.shape is None else each.shape[:-2] for each in (x, other))
    return _summed_back(dy, x, own, [] if is_same(other, x) else [theirs])


def _summed_back(dy: Tensor, x: Tensor, own: Shape, others: Sequence[Shape]) -> Tensor:
    axes = _repeated_axes(own, [shape for shape in others if shape != ()])
    if axes is None:
        repeated, _ = apply_many(BroadcastGradientArgs(), shape_of(x), shape_of(dy))
        return reshape(reduce_sum(dy, repeated, keepdims=True), shape_of(x))  # which keeps the rank known
    if not axes:
        return dy
    added = max(len(shape or ()) for shape in others) - len(own or ())
    if added <= 0:
        return reduce_sum(dy, axes, keepdims=True)
    summed = reduce_sum(dy, axes)
    return summed if len(axes) == added else reshape_like(summed, x)


def _repeated_axes(own: Shape, shapes: Sequence[Shape]) -> list[int] | None:
    """The axes along which a shape is repeated when it meets others, or None if only a run can tell."""
    if not shapes or (is_static(own) and all(shape == own for shape in shapes)):
        return []
    if own is None or None in shapes:
        return None
    rank = max(len(own), *(len(shape or ()) for shape in shapes))
    axes = list(range(rank - len(own)))
    for back, size in enumerate(reversed(own), 1):
        if size in (1, None) and any(shape and len(shape) >= back and shape[-back] != 1 for shape in shapes):
            if size is None:
                return None
            axes.append(rank - back)
    return sorted(axes)
