"""A window that slides over an image of any rank: where it stands, what it sees, and the adjoint of seeing.

Images here are `[batch, *sizes, channels]`. On each axis, tap `t` of the window at place `p` lies on the pixel
`p * stride + t * dilation - before`, where `before` is the padding in front.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import Array, DType

Ints = tuple[int, ...]

TILE_BYTES = 1 << 20  # about what a core's own cache holds
FEW_CHANNELS = 8  # numpy's inner loop is quicker along a row of pixels than along fewer channels than this


@dataclass(frozen=True)
class Axis:
    """How a window slides along one axis of `size` pixels, stopping at `places` places."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    places: int

    @property
    def reach(self) -> int:
        """How many pixels, padding included, lie from the first tap of the first place to the last of the last."""
        return (self.places - 1) * self.stride + (self.taps - 1) * self.dilation + 1 if self.places else 0

    def pixels(self) -> Array:
        """The pixel under each `[place, tap]`; one outside `range(size)` is padding."""
        return np.add.outer(np.arange(self.places) * self.stride - self.before, np.arange(self.taps) * self.dilation)


Window = tuple[Axis, ...]


def slide(size: int, taps: int, stride: int, dilation: int, padding: str | tuple[int, int]) -> Axis:
    """TensorFlow's geometry. `SAME` stops at every stride, and puts an odd pixel of padding at the end."""
    span = (taps - 1) * dilation + 1
    if padding == "SAME":
        count = -(-size // stride)
        return Axis(size, taps, stride, dilation, max((count - 1) * stride + span - size, 0) // 2, count)
    before, after = (0, 0) if isinstance(padding, str) else padding
    if span > before + size + after:
        raise ShapeError(
            f"has a window of {span} pixels on an axis of only {before + size + after}: it is larger than its input. "
            'Use a smaller window, or padding="SAME".'
        )
    return Axis(size, taps, stride, dilation, before, (before + size + after - span) // stride + 1)


def sizes(window: Window) -> Ints:
    """The spatial shape of the input."""
    return tuple(axis.size for axis in window)


def places(window: Window) -> Ints:
    """The spatial shape of the output."""
    return tuple(axis.places for axis in window)


def taps(window: Window) -> Ints:
    """The shape of the window itself."""
    return tuple(axis.taps for axis in window)


def backwards(window: Window) -> Window:
    """For strides of 1: the window that, with its taps reversed, sees from each pixel the places that saw it."""
    return tuple(
        replace(axis, size=axis.places, places=axis.size, before=(axis.taps - 1) * axis.dilation - axis.before)
        for axis in window
    )


def _overlap(window: Window) -> tuple[tuple[slice, ...], tuple[slice, ...]]:
    """The pixels within the window's reach: as an index into the image, and as one into the padded image."""
    image, frame = [slice(None)], [slice(None)]
    for axis in window:
        first = max(-axis.before, 0)
        last = max(min(axis.size, axis.reach - axis.before), first)
        image.append(slice(first, last))
        frame.append(slice(first + axis.before, last + axis.before))
    return tuple(image), tuple(frame)


def _padded(x: Array, window: Window, fill: Any = 0) -> Array:
    """All that the window reaches, with `fill` where that is outside the image."""
    image, frame = _overlap(window)
    shape = (len(x), *(axis.reach for axis in window), x.shape[-1])
    if x[image].shape == shape:
        return x[image]
    out = np.full(shape, fill, x.dtype)
    out[frame] = x[image]
    return out


def view(frame: Array, window: Window, writeable: bool = False) -> Array:
    """A padded image as `[batch, *places, *taps, channels]`, without a copy."""
    batch, *steps, channel = frame.strides
    return as_strided(
        frame,
        (len(frame), *places(window), *taps(window), frame.shape[-1]),
        (
            batch,
            *(step * axis.stride for step, axis in zip(steps, window)),
            *(step * axis.dilation for step, axis in zip(steps, window)),
            channel,
        ),
        writeable=writeable,
    )


def patches(x: Array, window: Window, fill: Any = 0) -> Array:
    """What the window sees at each place, as a view of shape `[batch, *places, *taps, channels]`."""
    return view(_padded(x, window, fill), window)


def blank(batch: int, window: Window, channels: int, dtype: DType) -> Array:
    """A padded image of zeros, to add patches to."""
    shape = (batch, *(axis.reach for axis in window))
    if channels < FEW_CHANNELS:
        return np.moveaxis(np.zeros((channels, *shape), dtype), 0, -1)
    return np.zeros((*shape, channels), dtype)


def cropped(frame: Array, window: Window) -> Array:
    """The adjoint of padding: the border is dropped, and pixels out of reach are zero."""
    image, inside = _overlap(window)
    shape = (len(frame), *sizes(window), frame.shape[-1])
    if frame[inside].shape == shape:
        return np.ascontiguousarray(frame[inside])
    out = np.zeros(shape, frame.dtype)
    out[image] = frame[inside]
    return out


def add_patches(target: Array, values: Array, window: Window) -> None:
    """`target += values` for a `view`, whose patches overlap: so in the fewest blocks that each hold no pixel twice."""
    everything, blocks = slice(None), []
    for axis, count in zip(window, target.shape[1:]):
        some_taps, some_places = -(-axis.stride // axis.dilation), -(-axis.dilation // axis.stride)
        by_tap = [(everything, slice(t, t + some_taps)) for t in range(0, axis.taps, some_taps)]
        by_place = [(slice(p, p + some_places), everything) for p in range(0, count, some_places)]
        blocks.append(min(by_tap, by_place, key=len))
    for block in itertools.product(*blocks):
        index = (everything, *(place for place, _ in block), *(tap for _, tap in block))
        part = target[index]
        np.add(part, values[index], out=part)


def tiles(shape: Ints, bytes_each: int, least: int = 1) -> Iterator[tuple[slice, ...]]:
    """Cuts an array of `shape` into runs of neighbours that each fit the cache, and hold `least` items if they can."""
    room, axis = max(TILE_BYTES // max(bytes_each, 1), least), 0
    while math.prod(shape[axis + 1 :]) > room:
        axis += 1
    step = room // max(math.prod(shape[axis + 1 :]), 1)
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield (*(slice(i, i + 1) for i in outer), slice(start, start + step))
