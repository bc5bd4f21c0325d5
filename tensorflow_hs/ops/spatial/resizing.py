"""Resizing images, which is linear, and so has an adjoint for its gradient."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, FLOATS, INT32, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge, show
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    in_one_batch,
)
from tensorflow_hs.ops.shapes import size_along
from tensorflow_hs.ops.spatial.interpolation import Blend, linear, positions
from tensorflow_hs.ops.spatial.sliding import Sizes


@dataclass(frozen=True)
class Resizing(Op, abstract=True):
    """What a way to resize shares with its adjoint."""

    align_corners: bool = False
    half_pixel_centers: bool | None = None

    def blend(self, old: int, new: int) -> Blend:
        """How one axis is resized."""
        return linear(positions(old, new, self.align_corners, bool(self.half_pixel_centers)), old)

    def check_alignment(self) -> None:
        if self.align_corners and self.half_pixel_centers:
            raise BuildError("takes align_corners or half_pixel_centers, but not both.")

    def resized_shape(self, x: TensorType, size: TensorType) -> Sizes:
        require(x, REALS)
        batch, *old, channels = require_rank(x, 4, "images")
        self.check_alignment()
        if 0 in old:
            raise ShapeError(f"needs images of at least one pixel, but got {x}.")
        return batch, *height_and_width(size), channels

    def resized(self, x: Array, size: Array) -> Array:
        for axis in (1, 2):
            x = self.blend(x.shape[axis], int(size[axis - 1])).apply(x, axis)
        return x

    def sent_back(self, dy: Array, height: int, width: int) -> Array:
        for axis, old in ((2, width), (1, height)):
            dy = self.blend(old, dy.shape[axis]).adjoint(dy, axis, old)
        return dy


def height_and_width(size: TensorType) -> Sizes:
    """The two sizes that an input holds."""
    if size.dtype != INT32:
        raise DTypeError(f"needs an int32 height and width, but got {size}. Use `cast`.")
    sizes = size.ints or (None, None)
    if not compatible(size.shape, (2,)) or any(each is not None and each < 1 for each in sizes):
        raise ShapeError(
            f"needs a height and a width of at least 1, but got {size if size.known is None else show(sizes)}."
        )
    return sizes


def size_of_images(x: Tensor) -> Tensor:
    return integers([size_along(x, 1), size_along(x, 2)])


class ResizeBilinear(Resizing):
    def infer(self, x: TensorType, size: TensorType) -> TensorType:
        return TensorType(FLOAT32, self.resized_shape(x, size))

    def kernel(self, x: Array, size: Array) -> Array:
        return self.resized(x.astype(FLOAT32, copy=False), size)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, size: Tensor) -> Gradients:
        return [apply(ResizeBilinearGrad(**vars(self)), dy, x), None]

    def batch(self, mapped: Mapped, x: Tensor, size: Tensor) -> Any:
        return None if mapped[1] else in_one_batch(self, mapped, [x], size)


class ResizeBilinearGrad(Resizing):
    """Takes the original images only for their dtype and shape."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, dy: TensorType, x: TensorType) -> TensorType:
        require(x, FLOATS)
        self.check_alignment()
        if dy.dtype != FLOAT32:
            raise DTypeError(f"needs a float32 gradient, but got {dy}.")
        new, old = require_rank(dy, 4, "a gradient"), require_rank(x, 4, "images")
        if 0 in (*new[1:3], *old[1:3]):
            raise ShapeError(f"needs images of at least one pixel, but got {dy} and {x}.")
        return TensorType(x.dtype, merge(old, (new[0], None, None, new[3])))

    def kernel(self, dy: Array, x: Array) -> Array:
        return self.sent_back(dy, x.shape[1], x.shape[2]).astype(x.dtype, copy=False)

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        return [apply(ResizeBilinear(**vars(self)), ddx, size_of_images(dy)), None]

    def batch(self, mapped: Mapped, dy: Tensor, x: Tensor) -> Any:
        return in_one_batch(self, mapped, [dy, x])


def resize_bilinear(
    images: TensorLike,
    size: TensorLike,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
    **options: Unpack[OpOptions],
) -> Expr:
    """Images at another size, with each new pixel blended from four old ones. As in TensorFlow, they are float32.

    Args:
        images: `[batch, height, width, channels]`.
        size: The new `[height, width]`.
        align_corners: The first pixels of the old and the new image coincide; with this, so do the last.
        half_pixel_centers: The outer edges coincide instead, as in `tf.image.resize` and most image libraries.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.resize_bilinear([[[[0.0], [4.0]]]], [1, 5], align_corners=True))).ravel()
        array([0., 1., 2., 3., 4.], dtype=float32)
    """
    align_corners = static_bool(align_corners, "resize_bilinear", "align_corners")
    half_pixel_centers = static_bool(half_pixel_centers, "resize_bilinear", "half_pixel_centers")
    sizes = integers(size.tolist() if isinstance(size, np.ndarray) else size)
    return apply(ResizeBilinear(align_corners, half_pixel_centers), images, sizes, **options)
