"""Joining tensors and taking them apart. `Unpack` is the adjoint of `Pack`, and `SplitV` that of `ConcatV2`."""

from __future__ import annotations

import functools
import itertools
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, not_a_tensor, operator
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, as_axis, compatible, merge, show
from tensorflow_hs.graph.types import TensorType, require_rank, same_dtype
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    all_mapped,
    example_rank,
    past_examples,
)
from tensorflow_hs.ops.indices import as_indices, as_int32
from tensorflow_hs.ops.shapes import axis_of, int_in, size_along

MAX_PIECES = 2**20
"""The most outputs that one op may have, as in TensorFlow."""


def listed(xs: Iterable[TensorLike], function: str) -> list[TensorLike]:
    """An argument that must be one or more tensors."""
    if not np.iterable(xs) or isinstance(xs, str | bytes | Mapping):
        raise not_a_tensor(xs, f"a list of tensors for `{function}`")
    items = list(xs)
    if not items:
        raise ShapeError(f"`{function}` needs at least one tensor, but the list is empty.")
    return items


def with_size(shape: Shape, axis: int | None, size: int | None) -> Shape:
    """The shape with another size on one axis, which may not be known."""
    if shape is None or axis is None:
        return None if shape is None else (None,) * len(shape)
    at = as_axis(axis, len(shape))
    return (*shape[:at], size, *shape[at + 1 :])


def along(axis: int, rank: int, index: slice | int) -> tuple[Any, ...]:
    """numpy's index for one axis. The result of it is always an array."""
    return (*[slice(None)] * (axis % rank), index, ...)


def pieces(count: int, least: int) -> int:
    if not least <= count <= MAX_PIECES:
        raise ShapeError(f"makes from {least} to {MAX_PIECES} pieces, but was asked for {count}.")
    return count


@dataclass(frozen=True)
class Pack(Op):
    axis: int = 0
    moves_data = True

    def infer(self, *xs: TensorType) -> TensorType:
        dtype, shape = same_dtype(*xs), functools.reduce(merge, [x.shape for x in xs])
        if shape is None:
            return TensorType(dtype, None)
        at = as_axis(self.axis, len(shape) + 1)
        return TensorType(dtype, (*shape[:at], len(xs), *shape[at:]))

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs)}

    def kernel(self, *xs: Array) -> Array:
        shape = xs[0].shape
        at = self.axis % (len(shape) + 1)
        return np.concatenate([x.reshape((*shape[:at], 1, *shape[at:])) for x in xs], at)

    def gradient(self, dy: Tensor, y: Tensor, *xs: Tensor) -> Gradients:
        return unstack(dy, self.axis, num=len(xs))

    def batch(self, mapped: Mapped, *xs: Tensor) -> Tensor:
        return stack(all_mapped(mapped, xs), self.axis + (self.axis >= 0))


@operator("Pack")
def stack(xs: Iterable[TensorLike], axis: int = 0, **options: typing.Unpack[OpOptions]) -> Expr:
    """Tensors of one shape, joined along a new axis.

    Args:
        xs: The tensors.
        axis: Where the new axis goes in the result.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.stack([[1, 2], [3, 4]], axis=1))).tolist()
        [[1, 3], [2, 4]]
    """
    return apply(Pack(static_int(axis, "stack", "axis")), *alike(*listed(xs, "stack")), **options)


@dataclass(frozen=True)
class Unpack(Op):
    num: int
    axis: int = 0
    moves_data = True

    @property
    def outputs(self) -> int:
        return pieces(self.num, 0)

    def infer(self, x: TensorType) -> list[TensorType]:
        if x.shape is None:
            return [TensorType(x.dtype, None)] * self.outputs
        at = as_axis(self.axis, len(x.shape))
        if x.shape[at] not in (None, self.num):
            raise ShapeError(f"cannot take {self.num} tensors from axis {at} of {x}.")
        return [TensorType(x.dtype, x.shape[:at] + x.shape[at + 1 :])] * self.outputs

    def kernel(self, x: Array) -> list[Array]:
        return [x[along(self.axis, x.ndim, i)] for i in range(self.num)]

    def gradient(self, dys: Sequence[Tensor], ys: Sequence[Tensor], x: Tensor) -> Gradients:
        return [stack(dys, self.axis)]

    def batch(self, mapped: Mapped, x: Tensor) -> list[Expr]:
        return unstack(x, self.axis + (self.axis >= 0), num=self.num)


def unstack(x: TensorLike, axis: int = 0, *, num: int | None = None, **options: typing.Unpack[OpOptions]) -> list[Expr]:
    """A tensor for each place along an axis: the inverse of `stack`.

    Args:
        x: Any tensor.
        axis: The axis that goes.
        num: Its size, if that is not known yet.

    Example:
        >>> import tensorflow_hs as hs
        >>> [y.tolist() for y in hs.run_session(hs.run(hs.unstack([[1, 2], [3, 4]], axis=1)))]
        [[1, 3], [2, 4]]
    """
    x, axis = to_tensor(x), static_int(axis, "unstack", "axis")
    if num is None and x.shape is not None:
        num = x.shape[axis] if -len(x.shape) <= axis < len(x.shape) else 0  # the shape rule refuses the axis
    if num is None:
        raise ShapeError(f"`unstack` cannot tell how many tensors lie along axis {axis} of {x.type}. Give `num`.")
    return apply_many(Unpack(static_int(num, "unstack", "num"), axis), x, **options)


class ConcatV2(Op):
    """Its last input is the axis."""

    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": -1}

    def infer(self, *inputs: TensorType) -> TensorType:
        if len(inputs) < 3:
            raise BuildError(f"needs two tensors or more and an axis, but got {len(inputs)} inputs.")
        xs, axis = inputs[:-1], int_in(inputs[-1])
        dtype, shape, first = same_dtype(*xs), None, xs[0]
        for x in xs:
            if x.shape == ():
                raise ShapeError("cannot join scalars, which have no axis. Use `stack`.")
            others = with_size(x.shape, axis, None)
            if not compatible(shape, others):
                raise ShapeError(f"cannot join {first} and {x} along axis {axis}: they differ elsewhere.")
            shape, first = merge(shape, others), x if shape is None else first
        sizes = [None if x.shape is None or axis is None else x.shape[axis] for x in xs]
        return TensorType(dtype, with_size(shape, axis, None if None in sizes else sum(filter(None, sizes))))

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs) - 1}

    def kernel(self, *inputs: Array) -> Array:
        return np.concatenate(inputs[:-1], int(inputs[-1].item()))

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        axis = axis_of(inputs[-1])
        return [*split(dy, [size_along(x, axis) for x in inputs[:-1]], axis), None]

    def batch(self, mapped: Mapped, *inputs: Tensor) -> Tensor | None:
        if mapped[-1]:
            return None
        xs = all_mapped(mapped, inputs[:-1])
        return concat(xs, past_examples(inputs[-1], example_rank(xs[0])))


def concat(xs: Iterable[TensorLike], axis: int | Tensor = 0, **options: typing.Unpack[OpOptions]) -> Expr:
    """Tensors joined along an axis that they have already. Their other sizes must be equal.

    Args:
        xs: The tensors.
        axis: The axis that grows.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.concat([hs.zeros([2, 3]), hs.ones([2, 1])], axis=-1).shape
        (2, 4)
    """
    tensors = alike(*listed(xs, "concat"))
    if len(tensors) == 1:  # TensorFlow's op wants two, so the second is empty
        tensors += apply_many(SplitV(2), tensors[0], [-1, 0], as_int32(axis))[1:]
    return apply(ConcatV2(), *tensors, as_int32(axis), **options)


@dataclass(frozen=True)
class Split(Op):
    num_split: int
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    @property
    def outputs(self) -> int:
        return pieces(self.num_split, 1)

    def infer(self, axis: TensorType, x: TensorType) -> list[TensorType]:
        at, count = int_in(axis), self.outputs
        whole = _size_on(x, at)
        if whole is not None and whole % count:
            raise ShapeError(f"cannot cut axis {at} of {x} into {count} equal pieces.")
        return [TensorType(x.dtype, with_size(x.shape, at, None if whole is None else whole // count))] * count

    def kernel(self, axis: Array, x: Array) -> list[Array]:
        return _cut(x, [x.shape[axis.item()] // self.num_split] * self.num_split, axis.item())

    def gradient(self, dys: Sequence[Tensor], ys: Sequence[Tensor], axis: Tensor, x: Tensor) -> Gradients:
        return [None, dys[0] if len(dys) == 1 else concat(dys, axis_of(axis))]

    def batch(self, mapped: Mapped, axis: Tensor, x: Tensor) -> list[Expr] | None:
        return None if mapped[0] else apply_many(self, past_examples(axis, example_rank(x)), x)


@dataclass(frozen=True)
class SplitV(Op):
    num_split: int
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tlen": 1}

    @property
    def outputs(self) -> int:
        return pieces(self.num_split, 1)

    def infer(self, x: TensorType, sizes: TensorType, axis: TensorType) -> list[TensorType]:
        at, count = int_in(axis), self.outputs
        if require_rank(sizes, 1, "sizes")[0] not in (None, count) or sizes.dtype.kind != "i":
            raise ShapeError(f"needs {count} integer sizes, but got {sizes}.")
        given = [None] * count if sizes.known is None else sizes.known.tolist()
        return [TensorType(x.dtype, with_size(x.shape, at, n)) for n in _shares(given, _size_on(x, at))]

    def kernel(self, x: Array, sizes: Array, axis: Array) -> list[Array]:
        return _cut(x, _shares(list(map(int, sizes.tolist())), x.shape[axis.item()]), axis.item())

    def gradient(
        self, dys: Sequence[Tensor], ys: Sequence[Tensor], x: Tensor, sizes: Tensor, axis: Tensor
    ) -> Gradients:
        return [dys[0] if len(dys) == 1 else concat(dys, axis_of(axis)), None, None]

    def batch(self, mapped: Mapped, x: Tensor, sizes: Tensor, axis: Tensor) -> list[Expr] | None:
        return None if any(mapped[1:]) else apply_many(self, x, sizes, past_examples(axis, example_rank(x)))


def _size_on(x: TensorType, axis: int | None) -> int | None:
    return None if x.shape is None or axis is None else x.shape[as_axis(axis, len(x.shape))]


def _shares(sizes: list[Any], whole: int | None) -> list[Any]:
    """The sizes of the pieces, with the rest in place of a -1."""
    known = [n for n in sizes if n is not None and n != -1]
    if sizes.count(-1) > 1 or min(known, default=0) < 0:
        raise ShapeError(f"needs sizes of 0 or more, and at most one -1, but got {show(tuple(sizes))}.")
    rest = None if whole is None else whole - sum(known)
    if rest is not None and (rest < 0 or (rest and len(known) == len(sizes))):
        raise ShapeError(f"cannot cut an axis of size {whole} into pieces of the sizes {show(tuple(sizes))}.")
    return [(None if None in sizes else rest) if n == -1 else n for n in sizes]


def _cut(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    edges = itertools.accumulate(sizes, initial=0)
    return [x[along(axis, x.ndim, slice(start, stop))] for start, stop in itertools.pairwise(edges)]


def split(
    x: TensorLike, num_or_sizes: TensorLike, axis: int | Tensor = 0, **options: typing.Unpack[OpOptions]
) -> list[Expr]:
    """A tensor cut into pieces along an axis.

    Args:
        x: Any tensor.
        num_or_sizes: A number of equal pieces, or the size of each. One size may be -1, for the rest.
        axis: The axis to cut.

    Example:
        >>> import tensorflow_hs as hs
        >>> [y.tolist() for y in hs.run_session(hs.run(hs.split([1, 2, 3], [1, -1])))]
        [[1], [2, 3]]
    """
    if isinstance(num_or_sizes, int | np.integer):
        return apply_many(Split(int(num_or_sizes)), as_int32(axis), x, **options)
    sizes = as_indices(num_or_sizes)
    if sizes.shape is None or len(sizes.shape) != 1 or sizes.shape[0] is None:
        raise ShapeError(f"`split` needs a Python integer, or a known number of sizes, but got {sizes.type}.")
    if sizes.shape == (1,) and sizes.type.ints == (-1,):  # TensorFlow's SplitV takes no -1 by itself
        return split(x, 1, axis, **options)
    return apply_many(SplitV(sizes.shape[0]), x, sizes, as_int32(axis), **options)
