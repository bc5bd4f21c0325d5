"""`Sum` and `BroadcastTo` are each other's adjoint, so the two give every order of derivative."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.build.apply import OpOptions, apply, apply_many
from tensorflow_hs.build.constants import to_tensor
from tensorflow_hs.build.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axis, broadcast, is_static, show
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.shapes import reshape, reshape_like, shape_of, sizes_in

__all__ = ["broadcast_to", "reduce_sum"]


@dataclass(frozen=True)
class Reduction(Op, abstract=True):
    """Its second input is the axes that go."""

    keep_dims: bool = False
    kinds: ClassVar[str] = NUMBERS
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def infer(self, x: TensorType, axes: TensorType) -> TensorType:
        require(x, self.kinds)
        given = axes.ints
        if x.shape is None or given is None or None in given:
            return TensorType(x.dtype, (None,) * len(x.shape) if self.keep_dims and x.shape is not None else None)
        gone = {as_axis(axis, len(x.shape)) for axis in given if axis is not None}
        sizes = [1 if axis in gone else size for axis, size in enumerate(x.shape) if self.keep_dims or axis not in gone]
        return TensorType(x.dtype, tuple(sizes))

    @staticmethod
    def axes(x: Array, axes: Array) -> tuple[int, ...]:
        return tuple({axis % x.ndim for axis in axes.reshape(-1).tolist()})

    def restored(self, y: Tensor, x: Tensor, axes: Tensor) -> Tensor:
        """The output, or its gradient, in a shape that broadcasts against `x`."""
        if self.keep_dims or y.shape == ():
            return y
        kept = Sum(True).infer(x.type, axes.type).shape
        if kept is None or kept.count(None) > 1 or 0 in kept:
            return reshape(y, shape_of(apply(Sum(True), x, axes)))
        return reshape(y, kept)


def reduce(op: Reduction, x: TensorLike, axis: TensorLike | None, options: OpOptions) -> Expr:
    x = to_tensor(x)
    return apply(op, x, integers(range(len(x.shape or ())) if axis is None else axis), **options)


class Sum(Reduction):
    def kernel(self, x: Array, axes: Array) -> Array:
        return x.sum(self.axes(x, axes), dtype=x.dtype, keepdims=self.keep_dims)  # type: ignore[no-any-return]

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        return [broadcast_to(self.restored(dy, x, axes), shape_of(x)), None]


def reduce_sum(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """The sum along some axes, or of everything."""
    return reduce(Sum(keepdims), x, axis, options)


class BroadcastTo(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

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


def broadcast_to(x: TensorLike, shape: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The tensor, repeated to fill a shape by numpy's rule."""
    return apply(BroadcastTo(), x, integers(shape), **options)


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
    axes = _repeated_axes(x, others)
    if axes is None:
        repeated, _ = apply_many(BroadcastGradientArgs(), shape_of(x), shape_of(dy))
        return reshape(reduce_sum(dy, repeated), shape_of(x))
    if not axes:
        return dy
    assert x.shape is not None
    added = max(len(other.shape or ()) for other in others) - len(x.shape)
    if added <= 0:
        return reduce_sum(dy, axes, keepdims=True)
    summed = reduce_sum(dy, axes)
    return summed if len(axes) == added else reshape_like(summed, x)


def _repeated_axes(x: Tensor, others: Sequence[Tensor]) -> list[int] | None:
    """The axes of the output along which `x` is repeated, or None if only a run can tell."""
    own = x.shape
    shapes = [other.shape for other in others if other.shape != () and other != x]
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
