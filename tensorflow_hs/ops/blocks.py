"""Moving blocks of an image into its batch or its channels, and back. Each op is the adjoint of its inverse."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import show, size_of
from tensorflow_hs.graph.types import TensorType, require_rank
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Mapped, along_the_last, in_one_batch
from tensorflow_hs.ops.indices import as_indices
from tensorflow_hs.ops.slices import Pad, margins_in


def _blocks_in(x: TensorType, block: TensorType, margins: TensorType) -> list[tuple[int | None, int | None]] | None:
    """For each spatial axis, its block's size and the sum of its margins, as far as they are known."""
    [count] = require_rank(block, 1, "a block shape")
    pairs = margins_in(margins, count)
    if pairs is None:
        return None
    sizes = block.ints or (None,) * len(pairs)
    if any(size is not None and size < 1 for size in sizes):
        raise ShapeError(f"needs block sizes of 1 or more, but got {show(sizes)}.")
    if x.shape is not None and len(x.shape) <= len(sizes):
        raise ShapeError(f"needs a batch axis and {len(sizes)} spatial ones, but got {x}.")
    return [(size, None if a is None or b is None else a + b) for size, (a, b) in zip(sizes, pairs)]


def _block_shape(function: str, given: TensorLike) -> Tensor:
    """TensorFlow loads no graph that leaves the number of spatial axes open."""
    block = as_indices(given)
    if size_of(block.shape) is None:
        raise ShapeError(f"`{function}` needs a known number of block sizes, but got {block.type}. Use `reshape`.")
    return block


def _times(*sizes: int | None) -> int | None:
    return size_of(sizes)


def _over(size: int | None, divisor: int | None, what: str) -> int | None:
    if size is None or divisor is None:
        return None
    if size % divisor:
        raise ShapeError(f"needs {what} that {divisor} divides, but got {size}.")
    return size // divisor


class SpaceToBatchND(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tblock_shape": 1, "Tpaddings": 2}
    moves_data = True

    def infer(self, x: TensorType, block: TensorType, paddings: TensorType) -> TensorType:
        blocks = _blocks_in(x, block, paddings)
        if blocks is None or x.shape is None:
            return TensorType(x.dtype, x.shape and (None,) * len(x.shape))
        padded = [None if n is None or extra is None else n + extra for n, (_, extra) in zip(x.shape[1:], blocks)]
        sizes = [_over(n, size, "a padded size") for n, (size, _) in zip(padded, blocks)]
        batch = _times(x.shape[0], *[size for size, _ in blocks])
        return TensorType(x.dtype, (batch, *sizes, *x.shape[1 + len(blocks) :]))

    def kernel(self, x: Array, block: Array, paddings: Array) -> Array:
        blocks, count = block.tolist(), block.size
        rest = x.shape[1 + count :]
        padded = Pad().kernel(x, np.array([[0, 0], *paddings.tolist(), *[[0, 0]] * len(rest)]))
        outer = [n // size for n, size in zip(padded.shape[1:], blocks)]
        cut = padded.reshape([len(x), *[n for pair in zip(outer, blocks) for n in pair], math.prod(rest)])
        moved = cut.transpose([*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)])
        return moved.reshape([len(x) * math.prod(blocks), *outer, *rest])

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, block: Tensor, paddings: Tensor) -> Gradients:
        return [apply(BatchToSpaceND(), dy, block, paddings), None, None]

    def batch(self, mapped: Mapped, x: Tensor, *settings: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else along_the_last(self, x, *settings)


def space_to_batch_nd(
    x: TensorLike, block_shape: TensorLike, paddings: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """Pads the axes after the first with zeros, cuts them into blocks, and makes a batch of each place in a block.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.space_to_batch_nd([[1, 2, 3, 4]], [2], [[0, 0]]))).tolist()
    [[1, 3], [2, 4]]
    """
    return apply(SpaceToBatchND(), x, _block_shape("space_to_batch_nd", block_shape), as_indices(paddings), **options)


class BatchToSpaceND(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tblock_shape": 1, "Tcrops": 2}
    moves_data = True

    def infer(self, x: TensorType, block: TensorType, crops: TensorType) -> TensorType:
        blocks = _blocks_in(x, block, crops)
        if blocks is None or x.shape is None:
            return TensorType(x.dtype, x.shape and (None,) * len(x.shape))
        sizes: list[int | None] = []
        for n, (size, cropped) in zip(x.shape[1:], blocks):
            whole = _times(n, size)
            if whole is not None and (cropped or 0) > whole:
                raise ShapeError(f"cannot crop {cropped} from an axis of size {whole}.")
            sizes.append(None if whole is None or cropped is None else whole - cropped)
        batch = _over(x.shape[0], _times(*[size for size, _ in blocks]), "a batch size")
        return TensorType(x.dtype, (batch, *sizes, *x.shape[1 + len(blocks) :]))

    def kernel(self, x: Array, block: Array, crops: Array) -> Array:
        blocks, count = block.tolist(), block.size
        batch, outer, rest = len(x) // math.prod(blocks), x.shape[1 : 1 + count], x.shape[1 + count :]
        cut = x.reshape([*blocks, batch, *outer, math.prod(rest)])
        moved = cut.transpose([count, *[axis for i in range(count) for axis in (count + 1 + i, i)], 2 * count + 1])
        sizes = [n * size for n, size in zip(outer, blocks)]
        kept = [slice(before, n - after) for n, (before, after) in zip(sizes, crops.tolist())]
        return moved.reshape([batch, *sizes, *rest])[(slice(None), *kept)]

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, block: Tensor, crops: Tensor) -> Gradients:
        return [apply(SpaceToBatchND(), dy, block, crops), None, None]

    def batch(self, mapped: Mapped, x: Tensor, *settings: Tensor) -> Tensor | None:
        return None if any(mapped[1:]) else along_the_last(self, x, *settings)


def batch_to_space_nd(x: TensorLike, block_shape: TensorLike, crops: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The inverse of `space_to_batch_nd`, with `crops` for its `paddings`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.batch_to_space_nd([[1, 3], [2, 4]], [2], [[0, 0]]))).tolist()
    [[1, 2, 3, 4]]
    """
    return apply(BatchToSpaceND(), x, _block_shape("batch_to_space_nd", block_shape), as_indices(crops), **options)


@dataclass(frozen=True)
class _Channels(Op, abstract=True):
    block_size: int
    data_format: str = "NHWC"
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        if self.block_size < 2:
            raise ShapeError(f"needs a block size of 2 or more, but got {self.block_size}.")
        if self.data_format not in ("NHWC", "NCHW"):
            raise BuildError(f"needs the data format NHWC or NCHW, but got {self.data_format!r}.")
        sizes = dict(zip(self.data_format, require_rank(x, 4, "images")))
        sizes.update(zip("HWC", self.resized(sizes["H"], sizes["W"], sizes["C"])))
        return TensorType(x.dtype, tuple(sizes.values()))

    def kernel(self, x: Array) -> Array:
        if self.data_format == "NHWC":
            return self.moved(x)
        return self.moved(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)

    def resized(self, height: int | None, width: int | None, depth: int | None) -> list[int | None]:
        raise NotImplementedError

    def moved(self, x: Array) -> Array:
        raise NotImplementedError

    def batch(self, mapped: Mapped, x: Tensor) -> Any:
        return in_one_batch(self, mapped, [x])


class SpaceToDepth(_Channels):
    def resized(self, height: int | None, width: int | None, depth: int | None) -> list[int | None]:
        block = self.block_size
        return [_over(height, block, "a height"), _over(width, block, "a width"), _times(depth, block, block)]

    def moved(self, x: Array) -> Array:
        (batch, height, width, depth), block = x.shape, self.block_size
        cut = x.reshape(batch, height // block, block, width // block, block, depth)
        return cut.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height // block, width // block, block * block * depth)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(DepthToSpace(self.block_size, self.data_format), dy)]


def space_to_depth(x: TensorLike, block_size: int, **options: Unpack[OpOptions]) -> Expr:
    """Images of shape [batch, height, width, channels], with each square block of pixels as the channels of one.

    >>> import tensorflow_hs as hs
    >>> hs.space_to_depth(hs.ones([1, 6, 6, 2]), 2).shape
    (1, 3, 3, 8)
    """
    return apply(SpaceToDepth(static_int(block_size, "space_to_depth", "block_size")), x, **options)


class DepthToSpace(_Channels):
    def resized(self, height: int | None, width: int | None, depth: int | None) -> list[int | None]:
        block = self.block_size
        return [_times(height, block), _times(width, block), _over(depth, block * block, "a number of channels")]

    def moved(self, x: Array) -> Array:
        (batch, height, width, depth), block = x.shape, self.block_size
        cut = x.reshape(batch, height, width, block, block, depth // block**2)
        return cut.transpose(0, 1, 3, 2, 4, 5).reshape(batch, height * block, width * block, depth // block**2)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(SpaceToDepth(self.block_size, self.data_format), dy)]


def depth_to_space(x: TensorLike, block_size: int, **options: Unpack[OpOptions]) -> Expr:
    """The inverse of `space_to_depth`, also known as a pixel shuffle.

    >>> import tensorflow_hs as hs
    >>> hs.depth_to_space(hs.ones([1, 3, 3, 8]), 2).shape
    (1, 6, 6, 2)
    """
    return apply(DepthToSpace(static_int(block_size, "depth_to_space", "block_size")), x, **options)
