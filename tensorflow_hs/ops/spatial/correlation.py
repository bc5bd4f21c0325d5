"""The arithmetic of a convolution and of its two adjoints, as matrix products on tiles that fit the cache.

The patches of a tile are copied into the rows of a matrix (im2col), and BLAS does the rest. A filter is
`[*taps, channels of one group, outputs]`, so a depthwise convolution is one with a group for each channel.
"""

import math

import numpy as np

from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.ops.spatial.window import (
    FEW_CHANNELS,
    Window,
    add_patches,
    backwards,
    blank,
    cropped,
    patches,
    places,
    taps,
    tiles,
    view,
)

LEAST_ROWS = 512  # BLAS packs the filter anew for each product, and fewer rows than this do not pay for that
_PLACES, _TAPS = "xyz", "ijk"


def correlate(x: Array, filters: Array, window: Window) -> Array:
    """The sum, at each place, of the patch times the filter."""
    groups = x.shape[-1] // filters.shape[-2]
    if _is_channelwise(groups, x, filters):
        each = _TAPS[: len(window)]
        result: Array = np.einsum(f"...{each}c,{each}c->...c", patches(x, window), filters[..., 0, :])
        return result
    y = np.empty((len(x), *places(window), filters.shape[-1]), x.dtype)
    seen, weights = patches(x, window), _by_group(filters, groups)
    for tile in tiles(y.shape[:-1], groups * weights.shape[1] * x.itemsize, LEAST_ROWS):
        np.matmul(_rows(seen[tile], window, groups), weights, out=_by_group(y[tile], groups))
    return y


def filter_adjoint(x: Array, dy: Array, window: Window, groups: int) -> Array:
    """The gradient of `sum(dy * correlate(x, filters))` for `filters`."""
    if _is_channelwise(groups, x, dy):
        at, each = _PLACES[: len(window)], _TAPS[: len(window)]
        # Summing the last axis of places apart keeps the running sums short, and so accurate.
        sums = np.einsum(f"b{at}{each}c,b{at}c->{each}{at[-1]}c", patches(x, window), dy)
        result: Array = sums.sum(axis=-2, keepdims=True)
        return result
    total = np.zeros((*taps(window), x.shape[-1] // groups, dy.shape[-1]), x.dtype)
    seen, weights = patches(x, window), _by_group(total, groups)
    for tile in tiles(dy.shape[:-1], groups * weights.shape[1] * x.itemsize, LEAST_ROWS):
        weights += _rows(seen[tile], window, groups).mT @ _by_group(dy[tile], groups)
    return total


def input_adjoint(dy: Array, filters: Array, window: Window, groups: int) -> Array:
    """The gradient of `sum(dy * correlate(x, filters))` for `x`."""
    channels = filters.shape[-2] * groups
    if all(axis.stride == 1 for axis in window) and dy.shape[-1] <= 2 * channels:
        # Copying patches is quicker than adding them, unless they are far deeper.
        return correlate(dy, _mirrored(filters, groups), backwards(window))
    frame = blank(len(dy), window, channels, dy.dtype)
    target, weights = view(frame, window, writeable=True), _by_group(filters, groups)
    for tile in tiles(dy.shape[:-1], groups * weights.shape[1] * dy.itemsize, LEAST_ROWS):
        part, rows = target[tile], _by_group(dy[tile], groups)
        if groups == 1 and channels < FEW_CHANNELS:
            values = np.moveaxis((weights[0] @ rows[0].T).reshape(-1, *part.shape[: len(window) + 1]), 0, -1)
        else:
            values = (rows @ weights.mT).reshape(groups, -1, filters.shape[-2]).swapaxes(0, 1)
        add_patches(part, values.reshape(part.shape), window)
    return cropped(frame, window)


def _mirrored(filters: Array, groups: int) -> Array:
    """The filter that carries outputs back to inputs: its taps reversed, and its two channel axes swapped."""
    *shape, depth, outputs = filters.shape
    split = np.flip(filters.reshape(*shape, depth, groups, outputs // groups), tuple(range(len(shape))))
    return split.swapaxes(-1, -3).reshape(*shape, outputs // groups, groups * depth)


def _is_channelwise(groups: int, x: Array, outputs: Array) -> bool:
    """Whether each channel has one filter of its own, so that there is no matrix for BLAS to multiply."""
    return bool(groups == x.shape[-1] == outputs.shape[-1] >= FEW_CHANNELS)


def _by_group(array: Array, groups: int) -> Array:
    """`[..., channels]` as `[groups, rows, channels of one group]`."""
    return array.reshape(-1, groups, array.shape[-1] // groups).swapaxes(0, 1)


def _rows(seen: Array, window: Window, groups: int) -> Array:
    """Patches as `[groups, places, taps * channels of one group]`, laid out so that the copy moves long runs."""
    rank, depth = len(window) + 1, seen.shape[-1] // groups
    count = math.prod(seen.shape[:rank])
    split = seen.reshape(*seen.shape[:-1], groups, depth)
    place_axes, tap_axes = range(rank), [*range(rank, 2 * rank - 1), 2 * rank]
    run = depth * (window[-1].taps if groups == 1 and window[-1].dilation == 1 else 1)
    if run < min(window[-1].places, 16):
        return split.transpose(2 * rank - 1, *tap_axes, *place_axes).reshape(groups, -1, count).mT
    return split.transpose(2 * rank - 1, *place_axes, *tap_axes).reshape(groups, count, -1)
