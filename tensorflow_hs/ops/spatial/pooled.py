"""The arithmetic of pooling and of its adjoints. Padding is never the maximum, and is not averaged."""

import functools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tensorflow_hs.graph.dtypes import Array, DType
from tensorflow_hs.ops.spatial.window import (
    Axis,
    Window,
    add_patches,
    blank,
    cropped,
    patches,
    places,
    taps,
    tiles,
    view,
)


def trimmed(axis: Axis) -> Axis:
    """Without the taps that only ever see padding, so that a huge window on a small image costs nothing."""
    idle = max(axis.before - (axis.places - 1) * axis.stride, 0)
    return replace(axis, taps=min(axis.taps, axis.before + axis.size) - idle, before=axis.before - idle)


def lowest(dtype: DType) -> float:
    """The value that changes no maximum."""
    return -math.inf if dtype.kind == "f" else np.iinfo(dtype).min


def maximum(x: Array, window: Window) -> Array:
    """The largest value of each patch, or NaN if it holds one."""
    return _reduce(np.maximum, x, window, lowest(x.dtype))


def winners(x: Array, window: Window) -> Array:
    """Where in `x.ravel()` each maximum lies. Of several that tie, the first wins."""
    depth, count = x.shape[-1], math.prod(taps(window))
    found = np.empty((len(x), *places(window), depth), np.intp)
    countdown = np.arange(count, 0, -1, dtype=np.min_scalar_type(count)).reshape(-1, *[1] * x.ndim)
    rows = x.reshape(-1, depth)
    for tile, pixels in _pixels(len(x), window, count * (depth * x.itemsize + found.itemsize)):
        seen = rows.take(pixels, axis=0)
        best = seen.max(axis=0)
        hits = seen == best
        if np.isnan(best).any():
            hits |= np.isnan(seen)
        # Far quicker than argmax, which would walk the short axis of taps once for each output.
        tap = (count - (hits * countdown).max(axis=0)).astype(np.intp)
        place = np.arange(pixels[0].size).reshape(*pixels.shape[1:], 1)
        np.add((pixels * depth).take(tap * place.size + place), np.arange(depth), out=found[tile])
    return found


def maximum_adjoint(x: Array, dy: Array, window: Window) -> Array:
    """Each of `dy` added to the pixel that won its patch."""
    dx = np.zeros(x.size, dy.dtype)
    np.add.at(dx, winners(x, window).ravel(), dy.ravel())
    return dx.reshape(x.shape)


def total(x: Array, window: Window) -> Array:
    """The sum of each patch."""
    return _reduce(np.add, x, window, 0)


def average(x: Array, window: Window) -> Array:
    """The mean of the pixels in each patch."""
    return total(x, window) / counts(window, x.dtype)


def average_adjoint(dy: Array, window: Window) -> Array:
    """Each of `dy` shared evenly among the pixels of its patch."""
    dx = dy / counts(window, dy.dtype)
    for at, axis in reversed(list(enumerate(window, 1))):
        lines = _lines(dx, at)
        frame = blank(len(lines), (axis,), lines.shape[-1], dx.dtype)
        target = view(frame, (axis,), writeable=True)
        add_patches(target, np.broadcast_to(lines[:, :, None], target.shape), (axis,))
        dx = cropped(frame, (axis,)).reshape(*dx.shape[:at], axis.size, *dx.shape[at + 1 :])
    return dx


def counts(window: Window, dtype: DType) -> Array:
    """How many real pixels each patch holds, as `[*places, 1]`."""
    count = np.ones((), dtype)
    for axis in window:
        first = np.arange(axis.places) * axis.stride - axis.before
        count = np.multiply.outer(count, np.minimum(first + axis.taps, axis.size) - np.maximum(first, 0))
    return count[..., None].astype(dtype)


def _lines(x: Array, at: int) -> Array:
    """An image of rank 1 along the axis `at`: what is before it counts as batch, and what is after as channels."""
    return x.reshape(math.prod(x.shape[:at]), x.shape[at], -1)


def _reduce(how: np.ufunc, x: Array, window: Window, fill: float) -> Array:
    """A box is pooled one axis at a time, which costs the sum of its sides and not their product."""
    for at, axis in enumerate(window, 1):
        seen = patches(_lines(x, at), (axis,), fill)
        lines = functools.reduce(how, np.moveaxis(seen, 2, 0)) if axis.taps <= 8 else how.reduce(seen, axis=2)
        x = lines.reshape(*x.shape[:at], axis.places, *x.shape[at + 1 :])
    return x


def _pixels(batch: int, window: Window, bytes_each: int) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Tiles of the output, with the number of the pixel under each `[tap, image, *place]`.

    A tap on the padding sees the nearest pixel again, which changes neither a maximum nor where it first is.
    """
    nearest = [axis.pixels().clip(0, axis.size - 1).T for axis in window]
    for tile in tiles((batch, *places(window)), bytes_each):
        pixels = np.arange(*tile[0].indices(batch))[None]
        for axis, table, part in zip(window, nearest, (*tile[1:], *[slice(None)] * len(window))):
            pixels = pixels[:, None, ..., None] * axis.size + np.expand_dims(
                table[:, part], tuple(range(1, pixels.ndim))
            )
            pixels = pixels.reshape(-1, *pixels.shape[2:])
        yield tile, pixels
