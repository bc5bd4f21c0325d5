"""Pools: the maximum or the mean of each patch. Each has an adjoint, whose own adjoint closes the circle."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, INT32, INT64, REALS, Array, DType
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    Size,
    in_one_batch,
    merged,
    product,
    sizes_of,
    unmerged,
)
from tensorflow_hs.ops.casting import cast, in_float32, widened
from tensorflow_hs.ops.fills import filled
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.shapes import reshape, shape_of, size_along
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.ops.spatial import pooled
from tensorflow_hs.ops.spatial.sliding import (
    Padding,
    Sizes,
    Sliding,
    Steps,
    borders_of,
    on_every_axis,
    padding_attrs,
)
from tensorflow_hs.ops.spatial.window import Ints, Window, places

_Pool = TypeVar("_Pool", bound="Pool")


@dataclass(frozen=True, kw_only=True)
class Pool(Sliding, abstract=True):
    """What the pools and their adjoints share."""

    ksize: Ints

    def to(self, kind: type[_Pool]) -> _Pool:
        """Another op with the same window."""
        return kind(**vars(self))

    def output_shape(self, x: TensorType) -> Sizes:
        """The batch, the places and the channels of the pool of `x`."""
        batch, *sizes, channels = self.image_shape(x)
        taps = self.inner("window sizes", self.ksize)
        if any(not isinstance(border, str) and max(border) >= size for border, size in zip(self.borders(), taps)):
            raise ShapeError(f"needs paddings smaller than its window {list(taps)}, but got {self.borders()}.")
        return batch, *self.places(tuple(sizes), taps), channels

    def window_on(self, image: Ints) -> Window:
        """The window on images of this shape, channels last."""
        return tuple(map(pooled.trimmed, self.window(image[1:-1], self.inner("window sizes", self.ksize))))

    def nothing(self, image: Array) -> Array:
        """The pool of images that hold no element."""
        return np.zeros((len(image), *places(self.window_on(image.shape)), image.shape[-1]), image.dtype)

    def batch(self, mapped: Mapped, *images: Tensor) -> Any:
        return in_one_batch(self, mapped, images)


class MaxPool(Pool):
    @property
    def across_channels(self) -> int:
        """TensorFlow may also pool this many channels at a time, if it pools nothing else."""
        *others, channels = self.channel_last(self.ksize) or (1,)
        alone = others == [1, 1, 1] and self.strides == self.ksize and self.padding in ("SAME", "VALID")
        return channels if alone and channels > 1 else 0

    def infer(self, x: TensorType) -> TensorType:
        require(x, REALS)
        if not (run := self.across_channels):
            return self.image_type(x, self.output_shape(x))
        *others, channels = self.image_shape(x)
        if (channels or 0) % run:
            raise ShapeError(f"pools {run} channels at a time, which does not divide those of {x}.")
        return self.image_type(x, (*others, channels and channels // run))

    def kernel(self, x: Array) -> Array:
        image = self.image(x)
        if run := self.across_channels:
            return self.formatted(image.reshape(*image.shape[:-1], image.shape[-1] // run, run).max(axis=-1), x)
        return self.formatted(pooled.maximum(image, self.window_on(image.shape)) if x.size else self.nothing(image), x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(self.to(MaxPoolGrad), x, y, dy)]


class MaxPoolGrad(Pool):
    """Hands each of `dy` to the first pixel of `x` that holds the maximum of its patch."""

    def infer(self, x: TensorType, y: TensorType, dy: TensorType) -> TensorType:
        require(x, REALS)
        same_dtype(x, y, dy)
        self.matched(dy, self.matched(y, self.output_shape(x)))
        return self.image_type(x, self.image_shape(x))

    def kernel(self, x: Array, y: Array, dy: Array) -> Array:
        if not x.size:
            return x
        image = self.image(x)
        return self.formatted(pooled.maximum_adjoint(image, widened(self.image(dy)), self.window_on(image.shape)), x)

    def gradient(self, ddx: Tensor, dx: Tensor, x: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        padding = self.padding
        if padding == "EXPLICIT":  # which neither of TensorFlow's ops below takes
            paddings = np.reshape(self.explicit_paddings or (), (-1, 2)).tolist()
            x, ddx, padding = pad(x, paddings, constant_values=-np.inf), pad(ddx, paddings), "VALID"
        window: dict[str, Any] = {"ksize": self.ksize, "strides": self.strides, "padding": padding}
        if self.channels_first or not compatible(x.shape, y.shape):
            return [None, None, apply(MaxPoolGradGrad(**window, data_format=self.data_format), x, y, ddx)]
        # Where the pool is as large as the image, TensorFlow's MaxPoolGradGrad can give zeros on a CPU.
        spare = pad(x, [[0, 1], [0, 0], [0, 0], [0, 0]])  # and its MaxPoolWithArgmax takes no empty batch
        _, winners = apply_many(MaxPoolWithArgmax(**window, include_batch_in_index=True), spare)
        return [None, None, gather(reshape(ddx, [-1]), winners[:-1])]


class MaxPoolGradGrad(Pool):
    """Picks from `ddx` at the pixels where `x` has its maxima."""

    def infer(self, x: TensorType, y: TensorType, ddx: TensorType) -> TensorType:
        require(x, REALS)
        both = TensorType(same_dtype(x, y, ddx), merge(x.shape, ddx.shape))
        return self.image_type(x, self.matched(y, self.output_shape(both)))

    def kernel(self, x: Array, y: Array, ddx: Array) -> Array:
        if not x.size:
            return np.zeros_like(y)
        image = self.image(x)
        return self.formatted(self.image(ddx).take(pooled.winners(image, self.window_on(image.shape))), x)

    def gradient(self, dy: Tensor, picked: Tensor, x: Tensor, y: Tensor, ddx: Tensor) -> Gradients:
        return [None, None, apply(self.to(MaxPoolGrad), x, y, dy)]


@dataclass(frozen=True, kw_only=True)
class MaxPoolWithArgmax(Pool):
    """Also gives the index of each maximum in its flattened image, or in the flattened batch."""

    Targmax: DType = INT64
    include_batch_in_index: bool = False

    @property
    def outputs(self) -> int:
        return 2

    def infer(self, x: TensorType) -> tuple[TensorType, TensorType]:
        require(x, REALS)
        if self.Targmax not in (INT32, INT64):
            raise DTypeError(f"gives int32 or int64 indices, not {self.Targmax}.")
        return TensorType(x.dtype, self.output_shape(x)), TensorType(self.Targmax, self.output_shape(x))

    def kernel(self, x: Array) -> tuple[Array, Array]:
        if not x.size:
            return self.nothing(x), self.nothing(x).astype(self.Targmax)
        winners = pooled.winners(x, self.window_on(x.shape))
        return x.take(winners), (winners if self.include_batch_in_index else winners % x[0].size).astype(self.Targmax)

    def gradient(self, dy: list[Tensor], y: list[Tensor], x: Tensor) -> Gradients:
        return [apply(MaxPoolGrad(ksize=self.ksize, strides=self.strides, padding=self.padding), x, y[0], dy[0])]

    def batch(self, mapped: Mapped, *images: Tensor) -> list[Tensor]:
        y, places = super().batch(mapped, *images)
        if self.include_batch_in_index:
            places %= cast(product(sizes_of(images[0])[1:]), self.Targmax)
        return [y, places]


class AvgPool(Pool):
    def infer(self, x: TensorType) -> TensorType:
        require(x, FLOATS)
        return self.image_type(x, self.output_shape(x))

    def kernel(self, x: Array) -> Array:
        image = widened(self.image(x))
        return self.formatted(pooled.average(image, self.window_on(image.shape)) if x.size else self.nothing(image), x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(self.to(AvgPoolGrad), shape_of(x), dy)]


class AvgPoolGrad(Pool):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, sizes: TensorType, dy: TensorType) -> TensorType:
        require(dy, FLOATS)
        x = self.declared(sizes, dy)
        self.matched(dy, self.output_shape(x))
        return x

    def kernel(self, sizes: Array, dy: Array) -> Array:
        if 0 in sizes:
            return np.zeros(sizes, dy.dtype)
        window = self.window_on(self.channel_last(tuple(sizes.tolist())))
        return self.formatted(pooled.average_adjoint(widened(self.image(dy)), window), dy)

    def gradient(self, ddx: Tensor, dx: Tensor, sizes: Tensor, dy: Tensor) -> Gradients:
        return [None, apply(self.to(AvgPool), ddx)]

    def batch(self, mapped: Mapped, *inputs: Tensor) -> Tensor | None:
        sizes, dy = inputs
        return None if mapped[0] else unmerged(apply(self, self.merged_shape(sizes, sizes_of(dy)[0]), merged(dy)), dy)


def max_pool(
    x: TensorLike,
    ksize: Steps,
    strides: Steps | None = None,
    padding: Padding = "VALID",
    **options: Unpack[OpOptions],
) -> Expr:
    """The maximum of each patch. That is NaN if it holds one, and of pixels that tie, the first gets the gradient.

    Args:
        x: Images `[batch, height, width, channels]`, or signals or volumes, with one spatial axis or three.
        ksize: The size of a patch: one number, or one for each spatial axis.
        strides: The step from one patch to the next, given likewise. By default, patches lie side by side.
        padding: As for `conv2d`, but less than a patch. Padding is never the maximum.

    Example:
        >>> import numpy as np
        >>> import tensorflow_hs as hs
        >>> image = np.arange(16, dtype=np.float32).reshape(1, 4, 4, 1)
        >>> hs.run_session(hs.run(hs.max_pool(image, 2)))[0, :, :, 0]
        array([[ 5.,  7.],
               [13., 15.]], dtype=float32)
    """
    return _pool(MaxPool, to_tensor(x), ksize, ksize if strides is None else strides, padding, options)


def avg_pool(
    x: TensorLike,
    ksize: Steps,
    strides: Steps | None = None,
    padding: Padding = "VALID",
    **options: Unpack[OpOptions],
) -> Expr:
    """The mean of each patch.

    Args:
        x: Images `[batch, height, width, channels]`, or signals or volumes, with one spatial axis or three.
        ksize: The size of a patch: one number, or one for each spatial axis.
        strides: The step from one patch to the next, given likewise. By default, patches lie side by side.
        padding: As for `conv2d`, but less than a patch. Padding does not count; to average zeros in, use `pad` first.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.avg_pool([[[1.0], [2.0], [4.0]]], 2, padding=(1, 0)))).ravel().tolist()
        [1.0, 3.0]
    """
    return _pool(AvgPool, to_tensor(x), ksize, ksize if strides is None else strides, padding, options)


def _pool(kind: type[Pool], x: Tensor, ksize: Steps, strides: Steps, padding: Padding, options: OpOptions) -> Expr:
    rank = len(x.shape) - 2 if x.shape is not None else 3 if np.size(ksize) in (3, 5) else 2
    if rank not in (1, 2, 3):
        raise ShapeError(f"{kind.type_name} needs signals, images or volumes, of rank 3, 4 or 5, but got {x.type}.")
    taps = on_every_axis(kind, "window sizes", ksize, rank)
    steps = on_every_axis(kind, "strides", strides, rank)
    borders = borders_of(kind, padding, rank)
    if rank == 2:
        return _on_images(kind(ksize=taps, strides=steps, **padding_attrs(borders)), x, options)
    if kind is AvgPool and x.dtype == np.float16:
        return cast(_pool(kind, in_float32(x), ksize, strides, padding, {}), x.dtype, **options)
    along, in_plane = (borders, borders) if isinstance(borders, str) else ([borders[0], (0, 0)], borders[1:])
    # A box is pooled in each plane and then across the planes. TensorFlow's own ops for volumes take only float32 on
    # a CPU, and hand the whole gradient to each of several pixels that tie.
    batch, length, *plane, channels = (size_along(x, axis) for axis in range(rank + 2))
    area: Size = 1
    if plane:
        within = kind(ksize=(1, *taps[2:]), strides=(1, *steps[2:]), **padding_attrs(in_plane))
        x = _on_images(within, reshape(x, [batch * length, *plane, channels]), {})
        plane = [size_along(x, 1), size_along(x, 2)]
        area = plane[0] * plane[1]
    across = kind(ksize=(*taps[:2], 1, taps[-1]), strides=(*steps[:2], 1, steps[-1]), **padding_attrs(along))
    y = _on_images(across, reshape(x, [batch, length, area, channels]), {})
    return reshape(y, [batch, size_along(y, 1), *plane, channels], **options)


def _on_images(op: Pool, x: Tensor, options: OpOptions) -> Expr:
    whole = apply(op, x, **options)
    if not isinstance(op, AvgPool) or op.padding != "EXPLICIT":
        return whole
    # TensorFlow's op has no attribute for that padding, so each mean is divided by the share of it that is real.
    plain, borders, wide = (
        AvgPool(ksize=op.ksize, strides=op.strides, padding="VALID"),
        [(0, 0), *op.borders(), (0, 0)],
        in_float32(x),
    )
    real = filled([1, size_along(x, 1), size_along(x, 2), 1], 1, wide.dtype)
    return cast(apply(plain, pad(wide, borders)) / apply(plain, pad(real, borders)), x.dtype, **options)
