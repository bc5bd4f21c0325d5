"""Convolutions. Each is linear in its image and in its filter, and comes with an adjoint for either.

The gradient of any of those three is made of the other two, which gives every order of derivative.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, INT32, Array
from tensorflow_hs.graph.shapes import Shape
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.batching import (
    Mapped,
    Size,
    merged,
    sizes_of,
    unmerged,
)
from tensorflow_hs.ops.casting import widened
from tensorflow_hs.ops.composed import named
from tensorflow_hs.ops.indices import as_int32
from tensorflow_hs.ops.joins import concat, split
from tensorflow_hs.ops.shapes import expand_dims, reshape, shape_of, size_along, sizes_in, squeeze
from tensorflow_hs.ops.slices import pad
from tensorflow_hs.ops.spatial.atrous import Atrous
from tensorflow_hs.ops.spatial.correlation import correlate, filter_adjoint, input_adjoint
from tensorflow_hs.ops.spatial.patches import Patches
from tensorflow_hs.ops.spatial.sliding import Padding, Sizes, Sliding, Steps, borders_of, on_every_axis, padding_attrs
from tensorflow_hs.ops.spatial.window import Ints, places

_Member = TypeVar("_Member", bound="Convolution")


@dataclass(frozen=True, kw_only=True)
class Convolution(Sliding, abstract=True):
    """What a convolution shares with its two adjoints."""

    dilations: Ints | None = None

    depthwise: ClassVar[bool] = False
    """Whether the filter is `[*taps, channels, outputs for each]`, and not `[*taps, channels of a group, outputs]`."""
    contracts = True

    @property
    def spacing(self) -> Ints:
        return super().spacing if self.dilations is None else self.inner("dilations", self.dilations)

    def member(self, role: type[_Member]) -> _Member:
        """The op of this family that has the given role, with the same attributes."""
        return next(kind(**vars(self)) for kind in _FAMILIES[self.rank, self.depthwise] if issubclass(kind, role))

    def output_shape(self, x: TensorType, filters: TensorType) -> Sizes:
        """The batch, the places and the channels of the convolution of `x`."""
        batch, *sizes, channels = self.image_shape(x)
        *taps, depth, outputs = require_rank(filters, self.rank + 2, "filters")
        if 0 in (*taps, depth, channels):
            raise ShapeError(f"needs at least one tap and one channel, but got the images {x} and filters {filters}.")
        groups, rest = divmod(channels, depth) if channels and depth else (1, 0)
        if rest or (groups > 1 and (self.depthwise or (outputs or 0) % groups)):
            raise ShapeError(f"got images {x} with {channels} channels, but filters {filters} for {depth}.")
        if self.depthwise:
            outputs = None if outputs is None or not (depth := depth or channels) else depth * outputs
        return batch, *self.places(tuple(sizes), tuple(taps)), outputs

    def grouped(self, filters: Ints) -> Ints:
        """The shape of a filter as `[*taps, channels of a group, outputs]`."""
        return (*filters[:-2], 1, filters[-2] * filters[-1]) if self.depthwise else filters

    def require_numbers(self, first: TensorType, second: TensorType) -> None:
        if same_dtype(first, second) != INT32 or self.depthwise or self.rank != 2:
            require(first, FLOATS)

    # TensorFlow has no CPU kernel for most dilations and groups, so the three methods below compose those of plain ops.

    def forward(self, x: Tensor, filters: Tensor, **options: Unpack[OpOptions]) -> Expr:
        """The convolution."""
        op = self.member(Forward)
        whole = apply(op, x, filters, **options)
        if type(op) is Conv2D:
            return whole
        if (groups := self._groups(x.shape, filters.shape)) > 1:
            return concat(_by_group(self.forward, groups, x, filters), -1, **options)
        if not self._is_atrous(x.shape):
            return whole
        atrous = Atrous(self, self._sizes(x), self._sizes(filters))
        return _shaped(atrous.collect(apply(op._plain(), atrous.deal(x), filters)), whole.shape, **options)

    def for_input(self, sizes: Tensor, filters: Tensor, dy: Tensor, **options: Unpack[OpOptions]) -> Expr:
        """The adjoint that gives images of these sizes."""
        op = self.member(ForInput)
        whole = apply(op, sizes, filters, dy, **options)
        if (groups := self._groups(whole.shape, filters.shape)) > 1:
            part = integers([*self._entries(sizes)[:-1], size_along(filters, -2)])
            return concat(_by_group(lambda w, dy: self.for_input(part, w, dy), groups, filters, dy), -1, **options)
        if not self._is_atrous(whole.shape):
            return whole
        atrous = Atrous(self, self._entries(sizes), self._sizes(filters))
        dealt = apply(op._plain(), integers(atrous.dealt_shape), filters, atrous.collect_adjoint(dy))
        return _shaped(atrous.deal_adjoint(dealt), whole.shape, **options)

    def for_filter(self, x: Tensor, sizes: Tensor, dy: Tensor) -> Expr:
        """The adjoint that gives filters of these sizes."""
        op = self.member(ForFilter)
        whole = apply(op, x, sizes, dy)
        if (groups := self._groups(x.shape, whole.shape)) > 1:
            part = integers([*self._entries(sizes)[:-1], size_along(dy, -1) // groups])
            return concat(_by_group(lambda x, dy: self.for_filter(x, part, dy), groups, x, dy), -1)
        if not self._is_atrous(x.shape):
            return whole
        atrous = Atrous(self, self._sizes(x), self._entries(sizes))
        return apply(op._plain(), atrous.deal(x), sizes, atrous.collect_adjoint(dy))

    def patches(self, image: Sequence[Size], filters: Sequence[Size]) -> Patches | None:
        """For `batch`, where the filters differ from one example to the next."""
        if self.channels_first or any(isinstance(size, int) and not size for size in (*image[1:], *filters)):
            return None
        return Patches(self, image, filters, self.depthwise)

    def _groups(self, x: Shape, filters: Shape) -> int:
        if self.depthwise or self.channels_first or not (x and filters and x[-1] and filters[-2]):
            return 1
        return x[-1] // filters[-2]

    def _is_atrous(self, images: Shape) -> bool:
        if images and 0 in images[1:-1]:  # there is no pixel to deal out
            return False
        uneven = self.depthwise and len(set(self.inner("strides", self.strides))) > 1
        return not self.channels_first and (uneven or max(self.spacing) > 1)

    def _plain(self) -> Self:
        return replace(self, strides=(1,) * (self.rank + 2), padding="VALID", dilations=None, explicit_paddings=None)

    def _sizes(self, x: Tensor) -> list[Size]:
        return [size_along(x, axis) for axis in range(-self.rank - 2, 0)]

    def _entries(self, sizes: Tensor) -> list[Size]:
        known = sizes.type.ints or (None,) * (self.rank + 2)
        return [as_int32(sizes[at]) if size is None else size for at, size in enumerate(known)]


def _by_group(function: Callable[[Tensor, Tensor], Expr], groups: int, a: Tensor, b: Tensor) -> list[Expr]:
    return list(map(function, split(a, groups, -1), split(b, groups, -1)))


def _shaped(x: Tensor, known: Shape, **options: Unpack[OpOptions]) -> Expr:
    """`x`, with all that the op which it stands for knows of its shape."""
    sizes = [size_along(x, axis) if size is None else size for axis, size in enumerate(known or ())]
    return reshape(x, sizes if known else shape_of(x), **options)


class Forward(Convolution, abstract=True):
    one_dtype = True

    def infer(self, x: TensorType, filters: TensorType) -> TensorType:
        self.require_numbers(x, filters)
        return self.image_type(x, self.output_shape(x, filters))

    def kernel(self, x: Array, filters: Array) -> Array:
        image = self.image(x)
        window = self.window(image.shape[1:-1], filters.shape[:-2])
        if not (x.size and filters.size):
            return self.formatted(np.zeros((len(x), *places(window), self.grouped(filters.shape)[-1])), x)
        return self.formatted(
            correlate(widened(image), widened(filters).reshape(self.grouped(filters.shape)), window), x
        )

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, filters: Tensor) -> Gradients:
        return [self.for_input(shape_of(x), filters, dy), self.for_filter(x, shape_of(filters), dy)]

    def batch(self, mapped: Mapped, x: Tensor, filters: Tensor) -> Tensor | None:
        if not mapped[1]:
            return unmerged(apply(self, merged(x), filters), x)
        patches = self.patches(self._sizes(x), self._sizes(filters))
        return None if patches is None else patches.forward(x, filters)


class ForInput(Convolution, abstract=True):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, sizes: TensorType, filters: TensorType, dy: TensorType) -> TensorType:
        self.require_numbers(filters, dy)
        if "Tshape" not in self.type_attrs and sizes.dtype != INT32:
            raise DTypeError(f"needs an int32 shape, but got {sizes}. Use `cast`.")
        if sizes.shape == (2,) and type(self) is Conv2DBackpropInput:  # only the height and the width
            depth = require_rank(filters, 4, "filters")[2]
            x = self.image_type(dy, (self.image_shape(dy)[0], *(sizes_in(sizes) or ()), depth))
        else:
            x = self.declared(sizes, dy)
        return self.image_type(dy, (self.matched(dy, self.output_shape(x, filters))[0], *self.image_shape(x)[1:]))

    def image_sizes(self, sizes: Array, filters: Ints, dy: Ints) -> Ints:
        """The batch, the sizes and the channels of the result."""
        given = tuple(sizes.tolist())
        return (dy[0], *given, filters[-2]) if len(given) == 2 else self.channel_last(given)

    def kernel(self, sizes: Array, filters: Array, dy: Array) -> Array:
        shape = self.image_sizes(sizes, filters.shape, dy.shape)
        if 0 in shape or not dy.size:
            return self.formatted(np.zeros(shape), dy)
        window = self.window(shape[1:-1], filters.shape[:-2])
        weights = widened(filters).reshape(self.grouped(filters.shape))
        return self.formatted(
            input_adjoint(widened(self.image(dy)), weights, window, shape[-1] // weights.shape[-2]), dy
        )

    def gradient(self, dx: Tensor, x: Tensor, sizes: Tensor, filters: Tensor, dy: Tensor) -> Gradients:
        return [None, self.for_filter(dx, shape_of(filters), dy), self.forward(dx, filters)]

    def batch(self, mapped: Mapped, sizes: Tensor, filters: Tensor, dy: Tensor) -> Tensor | None:
        if mapped[0] or sizes.shape != (self.rank + 2,):
            return None
        if not mapped[1]:
            return unmerged(apply(self, self.merged_shape(sizes, sizes_of(dy)[0]), filters, merged(dy)), dy)
        patches = self.patches(self._entries(sizes), self._sizes(filters))
        return None if patches is None else patches.for_input(filters, dy)


class ForFilter(Convolution, abstract=True):
    def infer(self, x: TensorType, sizes: TensorType, dy: TensorType) -> TensorType:
        self.require_numbers(x, dy)
        filters = self.declared(sizes, x)
        self.matched(dy, self.output_shape(x, filters))
        return filters

    def kernel(self, x: Array, sizes: Array, dy: Array) -> Array:
        image, shape = widened(self.image(x)), tuple(sizes.tolist())
        if not (x.size and dy.size):
            return np.zeros(shape, x.dtype)
        window, groups = self.window(image.shape[1:-1], shape[:-2]), image.shape[-1] // self.grouped(shape)[-2]
        return filter_adjoint(image, widened(self.image(dy)), window, groups).reshape(shape).astype(x.dtype, copy=False)

    def gradient(self, dw: Tensor, w: Tensor, x: Tensor, sizes: Tensor, dy: Tensor) -> Gradients:
        return [self.for_input(shape_of(x), dw, dy), None, self.forward(x, dw)]

    def batch(self, mapped: Mapped, x: Tensor, sizes: Tensor, dy: Tensor) -> Tensor | None:
        patches = None if mapped[1] else self.patches(self._sizes(x), self._entries(sizes))
        return None if patches is None else patches.for_filter(x, dy)


class Conv2D(Forward):
    pass


class Conv2DBackpropInput(ForInput):
    pass


class Conv2DBackpropFilter(ForFilter):
    pass


class Conv3D(Forward):
    rank = 3


class Conv3DBackpropInputV2(ForInput):
    rank = 3
    type_attrs: ClassVar[Mapping[str, int]] = {"Tshape": 0, "T": 1}


class Conv3DBackpropFilterV2(ForFilter):
    rank = 3


class DepthwiseConv2dNative(Forward):
    depthwise = True


class DepthwiseConv2dNativeBackpropInput(ForInput):
    depthwise = True


class DepthwiseConv2dNativeBackpropFilter(ForFilter):
    depthwise = True


_FAMILIES: Mapping[tuple[int, bool], tuple[type[Convolution], ...]] = {
    (2, False): (Conv2D, Conv2DBackpropInput, Conv2DBackpropFilter),
    (3, False): (Conv3D, Conv3DBackpropInputV2, Conv3DBackpropFilterV2),
    (2, True): (DepthwiseConv2dNative, DepthwiseConv2dNativeBackpropInput, DepthwiseConv2dNativeBackpropFilter),
}


def _described(kind: type[_Member], strides: Steps, padding: Padding, dilations: Steps) -> _Member:
    return kind(
        strides=on_every_axis(kind, "strides", strides, kind.rank),
        dilations=on_every_axis(kind, "dilations", dilations, kind.rank),
        **padding_attrs(borders_of(kind, padding, kind.rank)),
    )


def conv1d(
    x: TensorLike,
    filters: TensorLike,
    strides: Steps = 1,
    padding: Padding = "VALID",
    dilations: Steps = 1,
    **options: Unpack[OpOptions],
) -> Expr:
    """Slides filters along signals, as `conv2d` does over images.

    Args:
        x: Signals `[batch, length, channels]`.
        filters: `[taps, channels, outputs]`.
        strides: The step from one place of the window to the next.
        padding: "VALID", "SAME", a number of zeros for both ends, or a pair (before, after). With `(taps - 1, 0)`, no
            output sees a later input.
        dilations: The distance between neighbouring taps.

    Example:
        >>> import tensorflow_hs as hs
        >>> y = hs.conv1d([[[1.0], [2.0], [3.0]]], hs.ones([2, 1, 1]), padding=(1, 0))
        >>> hs.run_session(hs.run(y)).ravel().tolist()
        [1.0, 3.0, 5.0]
    """
    x, filters = alike(x, filters)
    with named("conv1d"):
        require_rank(x.type, 3, "signals")
        require_rank(filters.type, 3, "filters")
    steps, gaps = on_every_axis(Conv2D, "strides", strides, 1), on_every_axis(Conv2D, "dilations", dilations, 1)
    borders = borders_of(Conv2D, padding, 1)
    op = _described(Conv2D, (1, *steps), padding if isinstance(borders, str) else [0, *borders], (1, *gaps))
    return squeeze(op.forward(expand_dims(x, 1), expand_dims(filters, 0)), 1, **options)


def conv2d(
    x: TensorLike,
    filters: TensorLike,
    strides: Steps = 1,
    padding: Padding = "VALID",
    dilations: Steps = 1,
    **options: Unpack[OpOptions],
) -> Expr:
    """Slides filters over images: the work of a convolutional layer.

    Args:
        x: Images `[batch, height, width, channels]`.
        filters: `[height, width, channels, outputs]`. Filters that are `1 / n` as deep as the image split its channels,
            and their own outputs, into `n` groups. On a CPU, TensorFlow can run the gradient of that only if both
            depths are known when the graph is built.
        strides: The step from one place of the window to the next: one number, or one for each of the two axes.
        padding: "VALID" keeps the window inside the image. "SAME" pads with zeros, the odd one at the end, so that each
            size of the result is the image's divided by the stride and rounded up. Or give the zeros yourself: one
            number for every side, or for each axis a number or a pair (before, after).
        dilations: The distance between neighbouring taps of the filter, given as the strides are.

    Example:
        >>> import numpy as np
        >>> import tensorflow_hs as hs
        >>> image = np.arange(9, dtype=np.float32).reshape(1, 3, 3, 1)
        >>> hs.run_session(hs.run(hs.conv2d(image, hs.ones([2, 2, 1, 1]))))[0, :, :, 0]
        array([[ 8., 12.],
               [20., 24.]], dtype=float32)
    """
    return _described(Conv2D, strides, padding, dilations).forward(*alike(x, filters), **options)


def conv2d_transpose(
    x: TensorLike,
    filters: TensorLike,
    output_shape: TensorLike | Sequence[Size | None],
    strides: Steps = 1,
    padding: Padding = "VALID",
    dilations: Steps = 1,
    **options: Unpack[OpOptions],
) -> Expr:
    """The adjoint of `conv2d`, which makes images larger.

    Args:
        x: Images `[batch, height, width, channels]`.
        filters: `[height, width, outputs, channels]`.
        output_shape: That of images which `conv2d` would turn into the shape of `x`. Its batch may be -1 or None.
        strides: As for `conv2d`.
        padding: As for `conv2d`.
        dilations: As for `conv2d`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.conv2d_transpose(hs.ones([8, 7, 7, 32]), hs.ones([3, 3, 16, 32]), [-1, 14, 14, 16], 2, "SAME").shape
        (8, 14, 14, 16)
    """
    op, (dy, weights) = _described(Conv2DBackpropInput, strides, padding, dilations), alike(x, filters)
    sizes: Any = output_shape.tolist() if isinstance(output_shape, np.ndarray) else output_shape
    if isinstance(sizes, Sequence) and len(sizes) == 4 and sizes[0] in (-1, None) and dy.shape != ():
        sizes = [size_along(dy, 0), *sizes[1:]]
    if (given := integers(sizes)).shape == (2,):
        raise ShapeError(f"conv2d_transpose needs an output shape [batch, height, width, channels], but got {sizes}.")
    return op.for_input(given, weights, dy, **options)


def conv3d(
    x: TensorLike,
    filters: TensorLike,
    strides: Steps = 1,
    padding: Padding = "VALID",
    dilations: Steps = 1,
    **options: Unpack[OpOptions],
) -> Expr:
    """`conv2d` with three spatial axes.

    Args:
        x: Volumes `[batch, depth, height, width, channels]`.
        filters: `[depth, height, width, channels, outputs]`.
        strides: As for `conv2d`.
        padding: As for `conv2d`.
        dilations: As for `conv2d`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.conv3d(hs.ones([1, 4, 4, 4, 2]), hs.ones([3, 3, 3, 2, 8]), padding=1).shape
        (1, 4, 4, 4, 8)
    """
    (x, filters), borders = alike(x, filters), borders_of(Conv3D, padding, 3)
    if not isinstance(borders, str):  # which TensorFlow's op has no attribute for
        x, padding = pad(x, [(0, 0), *borders, (0, 0)]), "VALID"
    return _described(Conv3D, strides, padding, dilations).forward(x, filters, **options)


def depthwise_conv2d(
    x: TensorLike,
    filters: TensorLike,
    strides: Steps = 1,
    padding: Padding = "VALID",
    dilations: Steps = 1,
    **options: Unpack[OpOptions],
) -> Expr:
    """Convolves each channel by itself.

    Args:
        x: Images `[batch, height, width, channels]`.
        filters: `[height, width, channels, n]`, which give `channels * n` outputs.
        strides: As for `conv2d`.
        padding: As for `conv2d`.
        dilations: As for `conv2d`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.depthwise_conv2d(hs.ones([1, 5, 5, 2]), hs.ones([3, 3, 2, 4])).shape
        (1, 3, 3, 8)
    """
    return _described(DepthwiseConv2dNative, strides, padding, dilations).forward(*alike(x, filters), **options)
