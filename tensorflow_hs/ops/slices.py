"""Cutting a box out of a tensor, and putting a margin round one: `Slice` and `Pad` are each other's adjoint."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, is_static, show
from tensorflow_hs.graph.types import TensorType, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    prepended,
)
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.ops.gathers import Copying
from tensorflow_hs.ops.indices import as_indices, of_one_dtype
from tensorflow_hs.ops.joins import stack
from tensorflow_hs.ops.reductions.sums import broadcast_to, reduce_sum
from tensorflow_hs.ops.shapes import rank, shape


def sizes_like(x: Tensor, indices: Tensor) -> Tensor:
    """The shape of `x`, in the dtype of the indices that it goes with."""
    return to_tensor(x.shape, indices.dtype) if is_static(x.shape) else shape(x, indices.dtype)


def _box(begin: Sequence[int], size: Sequence[int]) -> tuple[Any, ...]:
    """numpy's index for a box. The result of it is always an array."""
    return (*[builtins.slice(int(at), None if n == -1 else at + n) for at, n in zip(begin, size)], ...)


class Slice(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Index": 1}

    def infer(self, x: TensorType, begin: TensorType, size: TensorType) -> TensorType:
        same_dtype(begin, size)
        ranks = {x.rank, *require_rank(begin, 1, "a beginning"), *require_rank(size, 1, "a size")}
        rank = next((each for each in ranks if each is not None), None)
        if ranks - {rank, None}:
            raise ShapeError(f"needs a beginning and a size for each axis of {x}, but got {begin} and {size}.")
        if rank is None:
            return TensorType(x.dtype, None)
        starts, counts, sizes = (each or (None,) * rank for each in (begin.ints, size.ints, x.shape))
        for start, count, whole in zip(starts, counts, sizes):
            end = (start or 0) + max(count or 0, 0)
            if (start or 0) < 0 or (count or 0) < -1 or (whole is not None and end > whole):
                raise ShapeError(f"got the size {show(counts)} at {show(starts)}, which is out of bounds for {x}.")
        rests = [None if start is None or whole is None else whole - start for start, whole in zip(starts, sizes)]
        return TensorType(x.dtype, tuple(rest if count == -1 else count for count, rest in zip(counts, rests)))

    def kernel(self, x: Array, begin: Array, size: Array) -> Array:
        part: Array = x[_box(begin.tolist(), size.tolist())]
        return part

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, begin: Tensor, size: Tensor) -> Gradients:
        return [pad(dy, stack([begin, sizes_like(x, begin) - sizes_like(y, begin) - begin], 1)), None, None]

    def batch(self, mapped: Mapped, x: Tensor, begin: Tensor, size: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else apply(self, x, prepended(0, begin), prepended(-1, size))


def slice(x: TensorLike, begin: TensorLike, size: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The box of this size whose first corner is at `begin`. A size of -1 reaches to the end.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.slice([1, 2, 3, 4], [1], [2]))).tolist()
    [2, 3]
    """
    return apply(Slice(), x, *of_one_dtype(begin, size), **options)


def margins_in(paddings: TensorType, rank: int | None) -> list[tuple[int | None, int | None]] | None:
    """What goes before and after on each axis, as far as it is known."""
    if not compatible(paddings.shape, (rank, 2)):
        raise ShapeError(f"needs a pair of margins for each axis, of shape {show((rank, 2))}, but got {paddings}.")
    flat = paddings.ints
    if flat is None:
        return None if rank is None else [(None, None)] * rank
    if any(n is not None and n < 0 for n in flat):
        raise ShapeError(f"needs margins of 0 or more, but got {show(flat)}.")
    return list(zip(flat[::2], flat[1::2]))


def _padded_shape(x: Array, paddings: Array) -> list[int]:
    return [before + n + after for n, (before, after) in zip(x.shape, paddings.tolist())]


def _set_into(frame: Array, x: Array, paddings: Array) -> Array:
    frame[_box(paddings[:, 0].tolist(), x.shape)] = x
    return frame


class Margins(Op, abstract=True):
    """Its second input has a pair of margins for each axis of the first."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tpaddings": 1}
    moves_data = True

    def batch(self, mapped: Mapped, x: Tensor, paddings: Tensor, *value: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else apply(self, x, prepended([0, 0], paddings), *value)


class Pad(Margins):
    def infer(self, x: TensorType, paddings: TensorType) -> TensorType:
        margins = margins_in(paddings, x.rank)
        if margins is None:
            return TensorType(x.dtype, None)
        pairs = zip(x.shape or (None,) * len(margins), margins)
        sizes = [None if n is None or a is None or b is None else a + n + b for n, (a, b) in pairs]
        return TensorType(x.dtype, tuple(sizes))

    def kernel(self, x: Array, paddings: Array) -> Array:
        return _set_into(blank(_padded_shape(x, paddings), x.dtype), x, paddings)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, paddings: Tensor) -> Gradients:
        return [slice(dy, paddings[:, 0], sizes_like(x, paddings)), None]


class PadV2(Margins):
    """Its third input is what the margins hold."""

    def infer(self, x: TensorType, paddings: TensorType, value: TensorType) -> TensorType:
        same_dtype(x, value)
        require_rank(value, 0, "a value")
        return Pad().infer(x, paddings)

    def kernel(self, x: Array, paddings: Array, value: Array) -> Array:
        return _set_into(np.full(_padded_shape(x, paddings), value, x.dtype), x, paddings)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, paddings: Tensor, value: Tensor) -> Gradients:
        inside = slice(dy, paddings[:, 0], sizes_like(x, paddings))
        return [inside, None, reduce_sum(dy - pad(inside, paddings))]


@dataclass(frozen=True)
class MirrorPad(Margins, Copying):
    mode: str

    def infer(self, x: TensorType, paddings: TensorType) -> TensorType:
        if self.mode not in ("REFLECT", "SYMMETRIC"):
            raise BuildError(f"needs the mode REFLECT or SYMMETRIC, but got {self.mode!r}.")
        for size, margins in zip(x.shape or (), margins_in(paddings, x.rank) or ()):
            widest = max(margin or 0 for margin in margins)
            if size is not None and widest > max(size - (self.mode == "REFLECT"), 0):
                raise ShapeError(f"cannot mirror a margin of {widest} from an axis of size {size} in {x}.")
        return Pad().infer(x, paddings)

    def kernel(self, x: Array, paddings: Array) -> Array:
        if not paddings.any():
            return x
        return np.pad(x, paddings, "reflect" if self.mode == "REFLECT" else "symmetric")


def pad(
    x: TensorLike,
    paddings: TensorLike,
    mode: Literal["constant", "reflect", "symmetric", "CONSTANT", "REFLECT", "SYMMETRIC"] = "constant",
    constant_values: TensorLike | None = None,
    **options: Unpack[OpOptions],
) -> Expr:
    """The tensor with margins round it.

    Args:
        x: Any tensor.
        paddings: A pair (before, after) for each axis. One pair or one number serves all.
        mode: What the margins hold: a "constant", or a mirror image, in which "symmetric" repeats the edge and
            "reflect" does not.
        constant_values: That constant; by default 0.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.pad([1, 2, 3], (2, 0), "reflect"))).tolist()
        [3, 2, 1, 2, 3]
    """
    x, margins, kind = to_tensor(x), as_indices(paddings), str(mode).upper()
    if margins.shape in ((), (2,)):
        margins = broadcast_to(margins, [rank(x), 2])
    if kind not in ("CONSTANT", "REFLECT", "SYMMETRIC"):
        raise BuildError(f'`pad` needs the mode "constant", "reflect" or "symmetric", but got {mode!r}.')
    if constant_values is None:
        return apply(Pad() if kind == "CONSTANT" else MirrorPad(kind), x, margins, **options)
    if kind != "CONSTANT":
        raise BuildError(f"`pad` has no use for `constant_values` in the mode {mode!r}.")
    return apply(PadV2(), x, margins, to_tensor(constant_values, x.dtype), **options)
