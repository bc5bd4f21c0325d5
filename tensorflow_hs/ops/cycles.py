"""Ops that go round an axis: repeating it, rotating it, or turning the start of it over."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import INTEGERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import as_axes, as_axis, compatible, size_of
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    Size,
    all_mapped,
    example_rank,
    in_one_batch,
    moved,
    past_examples,
    prepended,
    sizes_of,
)
from tensorflow_hs.ops.casting import is_kind
from tensorflow_hs.ops.composed import axis_in
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.gathers import gather, unsorted_segment_sum
from tensorflow_hs.ops.indices import as_indices, as_int32
from tensorflow_hs.ops.joins import stack
from tensorflow_hs.ops.piecewise import minimum
from tensorflow_hs.ops.reductions.cumulative import cumsum
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum
from tensorflow_hs.ops.shapes import expand_dims, reshape, reshape_like, size, sizes_in, vector
from tensorflow_hs.ops.slices import sizes_like


class Tile(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tmultiples": 1}

    def infer(self, x: TensorType, multiples: TensorType) -> TensorType:
        if not compatible(multiples.shape, (x.rank,)):
            raise ShapeError(f"needs a multiple for each axis of {x}, but got {multiples}.")
        counts = sizes_in(multiples)
        if counts is None:
            return TensorType(x.dtype, x.shape and (None,) * len(x.shape))
        return TensorType(x.dtype, tuple(map(size_of, zip(x.shape or (None,) * len(counts), counts))))

    def kernel(self, x: Array, multiples: Array) -> Array:
        pairs = list(zip(multiples.tolist(), x.shape))
        spaced = x.reshape([n for size in x.shape for n in (1, size)])
        return np.broadcast_to(spaced, [n for pair in pairs for n in pair]).reshape([m * n for m, n in pairs])

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, multiples: Tensor) -> Gradients:
        copies = reshape(dy, reshape(stack([multiples, sizes_like(x, multiples)], 1), [-1]))
        return [reshape_like(reduce_sum(copies, 2 * ranges.range(size(multiples))), x), None]

    def batch(self, mapped: Mapped, x: Tensor, multiples: Tensor) -> Tensor | None:
        return None if mapped[1] else apply(self, x, prepended(1, multiples))


def tile(x: TensorLike, multiples: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The tensor repeated, `multiples[i]` times along axis `i`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.tile([1, 2], [2]))).tolist()
    [1, 2, 1, 2]
    """
    return apply(Tile(), x, as_indices(vector(multiples)), **options)


def repeat(x: TensorLike, repeats: TensorLike, axis: int | None = None, **options: Unpack[OpOptions]) -> Expr:
    """Each element several times in a row, where `tile` repeats the whole.

    Args:
        x: Any tensor.
        repeats: How many times: one integer, or one for each place along the axis.
        axis: The axis that grows. By default, the tensor is flattened first.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.repeat([1, 2, 3], [2, 0, 1]))).tolist()
        [1, 1, 3]
    """
    x, counts = to_tensor(x), as_int32(repeats)
    x, at = (reshape(x, [-1]), 0) if axis is None else (x, axis_in("repeat", axis, x))
    sizes, known = sizes_of(x), counts.type.value
    if not is_kind(counts, INTEGERS) or (known is not None and (known < 0).any()):
        raise BuildError(f"`repeat` needs integers of 0 or more for `repeats`, but got {repeats!r}.")
    if counts.shape in ((), (1,)):
        before, count, after = sizes[: at + 1], reshape(counts, []), sizes[at + 1 :]
        copies = broadcast_to(expand_dims(x, at + 1), [*before, count, *after])
        return reshape(copies, [*sizes[:at], sizes[at] * count, *after], **options)
    if not compatible(counts.shape, (x.shape or ())[at : at + 1]):
        raise ShapeError(
            f"repeat needs one count, or one for each place on axis {at} of {x.type}, but got {counts.type}."
        )
    counts = broadcast_to(counts, [sizes[at]])
    counts += gather([0], minimum(counts, 0))  # which fails for a negative one
    length: Size = reduce_sum(counts) if known is None else int(known.sum())
    ends = unsorted_segment_sum(filled_like(counts, 1), cumsum(counts), length + 1)
    return gather(x, cumsum(ends)[:-1], at, **options)


class Roll(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tshift": 1, "Taxis": 2}
    moves_data = True

    def infer(self, x: TensorType, shift: TensorType, axis: TensorType) -> TensorType:
        require(shift, INTEGERS)
        if shift.rank not in (None, 0, 1) or not compatible(shift.shape, axis.shape):
            raise ShapeError(f"needs a shift for each axis that it is given, but got {shift} and {axis}.")
        for at in axis.ints or ():
            if at is not None and x.shape is not None:
                as_axis(at, len(x.shape))
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, shift: Array, axis: Array) -> Array:
        for steps, at in zip(shift.reshape(-1).tolist(), axis.reshape(-1).tolist()):
            x = np.roll(x, steps, at)  # one at a time, since numpy copies 2**n boxes for n axes
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, shift: Tensor, axis: Tensor) -> Gradients:
        return [roll(dy, -shift, axis), None, None]

    def batch(self, mapped: Mapped, x: Tensor, shift: Tensor, axis: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else apply(self, x, shift, past_examples(axis, example_rank(x)))


def roll(x: TensorLike, shift: TensorLike, axis: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The elements moved `shift` places on along an axis, and round from its end to its start. Both may be lists.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.roll([1, 2, 3], 1, axis=0))).tolist()
    [3, 1, 2]
    """
    return apply(Roll(), x, as_indices(shift), as_indices(axis), **options)


@dataclass(frozen=True)
class ReverseSequence(Op):
    seq_dim: int
    batch_dim: int = 0
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tlen": 1}
    moves_data = True

    def infer(self, x: TensorType, lengths: TensorType) -> TensorType:
        require(lengths, INTEGERS)
        batch = require_rank(lengths, 1, "lengths")
        if min(self.seq_dim, self.batch_dim) < 0:
            raise ShapeError(f"got the axes {self.seq_dim} and {self.batch_dim} for {x}. Count them from the front.")
        if x.shape is None:
            return TensorType(x.dtype, None)
        _, across = as_axes([self.seq_dim, self.batch_dim], len(x.shape))
        if not compatible(batch, (x.shape[across],)):
            raise ShapeError(f"needs a length for each place on axis {across} of {x}, but got {lengths}.")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, lengths: Array) -> Array:
        rows = np.moveaxis(x, (self.batch_dim, self.seq_dim), (0, 1))
        if lengths.size and not 0 <= lengths.min() <= lengths.max() <= rows.shape[1]:
            raise RunError(f"needs lengths from 0 to {rows.shape[1]}, but got {lengths}.")
        steps, ends = np.arange(rows.shape[1]), lengths.astype(np.intp)[:, None]
        turned = rows[np.arange(len(rows))[:, None], np.where(steps < ends, ends - 1 - steps, steps)]
        return np.moveaxis(turned, (0, 1), (self.batch_dim, self.seq_dim))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, lengths: Tensor) -> Gradients:
        return [apply(self, dy, lengths), None]

    def batch(self, mapped: Mapped, x: Tensor, lengths: Tensor) -> Tensor:
        x, lengths = all_mapped(mapped, [x, lengths])
        rows = moved(x, self.batch_dim + 1, 1)
        turned = in_one_batch(
            ReverseSequence(self.seq_dim + (self.seq_dim < self.batch_dim)), [True, True], [rows, lengths]
        )
        return moved(turned, 1, self.batch_dim + 1)


def reverse_sequence(
    x: TensorLike, lengths: TensorLike, axis: int = 1, batch_axis: int = 0, **options: Unpack[OpOptions]
) -> Expr:
    """For each sequence of a batch, its first `lengths[i]` steps along `axis` reversed, and its padding left alone.

    Args:
        x: A batch of padded sequences.
        lengths: That of each sequence.
        axis: That of the steps.
        batch_axis: That of the sequences.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reverse_sequence([[1, 2, 0], [1, 2, 3]], [2, 3]))).tolist()
        [[2, 1, 0], [3, 2, 1]]
    """
    x = to_tensor(x)
    axes = [static_int(at, "reverse_sequence", "axis") for at in (axis, batch_axis)]
    if x.shape is not None:  # TensorFlow's op counts only from the front
        axes = [at + len(x.shape) if -len(x.shape) <= at < 0 else at for at in axes]
    return apply(ReverseSequence(*axes), x, as_indices(lengths), **options)
