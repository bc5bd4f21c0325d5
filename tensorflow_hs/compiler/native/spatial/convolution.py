"""A convolution and its two adjoints as native routines: the counterparts of `ops/spatial/correlation.py`."""

from __future__ import annotations

from collections.abc import Sequence
from math import ceil, prod

import numpy as np

from tensorflow_hs.compiler.native.code import Function
from tensorflow_hs.compiler.native.spatial.product import TASK_ELEMENTS, TASKS, Axis, Product, clear, indices
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.views import View
from tensorflow_hs.ops.spatial.window import FEW_CHANNELS, Ints, Window, backwards, places, sizes, taps


def correlate(b: Builder, x: View, filters: View, window: Window) -> View:
    """The sum, at each place, of the patch times the filter."""
    *steps, channel, _ = pitches(filters.shape)
    groups = x.shape[-1] // filters.shape[-2]
    outputs = filters.shape[-1] // groups
    return _correlate(b, x, filters, window, steps, Axis(groups, b=outputs), channel, Axis(outputs, b=1), 0)


def filter_adjoint(b: Builder, x: View, dy: View, window: Window, groups: int) -> View:
    """The gradient of `sum(dy * correlate(x, filters))` for `filters`, with one more axis in front."""
    frame, depth, outputs = _framed(b, x, window), x.shape[-1] // groups, dy.shape[-1] // groups
    shape = (*taps(window), depth, dy.shape[-1])
    rows = [Axis(size, a, 0, c) for size, a, c in zip(shape, (*_tap_steps(frame.shape, window), 1), pitches(shape))]
    pixels = [Axis(*loop) for loop in zip(dy.shape, _place_steps(frame.shape, window), pitches(dy.shape))]
    grouping, columns = _grouped(Axis(groups, depth, outputs, outputs), Axis(outputs, 0, 1, 1))
    product, dy = _packed(b, Product(x.dtype, [*grouping, *rows], pixels, columns), dy)
    kernel, parts = product.partial_kernel()
    return b.reduce(np.add, b.routine(kernel, [frame, dy], (parts, *shape), x.dtype), (0,))


def input_adjoint(b: Builder, dy: View, filters: View, window: Window, groups: int) -> View:
    """The gradient of `sum(dy * correlate(x, filters))` for `x`."""
    *steps, channel, _ = pitches(filters.shape)
    depth, outputs = filters.shape[-2], filters.shape[-1] // groups
    if all(axis.stride == 1 for axis in window) and depth * groups >= FEW_CHANNELS:
        last = sum((axis.taps - 1) * step for axis, step in zip(window, steps))
        flipped, columns = [-step for step in steps], Axis(depth, b=channel)
        return _correlate(b, dy, filters, backwards(window), flipped, Axis(groups, b=outputs), 1, columns, last)
    shape = (dy.shape[0], *(axis.reach for axis in window), depth * groups)
    images, *pixels = (Axis(n, a, 0, c) for n, a, c in zip(dy.shape, pitches(dy.shape), _place_steps(shape, window)))
    each_tap = [Axis(size, 0, step, c) for size, step, c in zip(taps(window), steps, _tap_steps(shape, window))]
    grouping, columns = _grouped(Axis(groups, outputs, outputs, depth), Axis(depth, 0, channel, 1))
    if groups == 1 and window[-1].dilation == 1:  # a row of taps then lands on one run of the image
        columns = columns._replace(size=depth * each_tap.pop().size)
    rows = [images._replace(c=prod(shape[1:])), *grouping, *each_tap, *pixels]
    product, filters = _packed(b, Product(dy.dtype, rows, [Axis(outputs, 1, 1)], columns), filters)
    frame = b.routine(product.adding_kernel(), [dy, filters], shape, dy.dtype)
    return _shifted(b, frame, sizes(window), [-axis.before for axis in window])


def pitches(shape: Sequence[int]) -> Ints:
    """How many elements apart the neighbours on each axis of a C-contiguous array lie."""
    return tuple(prod(shape[at + 1 :]) for at in range(len(shape)))


def _correlate(
    b: Builder,
    x: View,
    filters: View,
    window: Window,
    steps: Sequence[int],
    groups: Axis,
    channel: int,
    outputs: Axis,
    start: int,
) -> View:
    """The filter is walked from `start`: by `steps` for its taps, `channel` for its depth, and the two loops."""
    frame, depth = _framed(b, x, window), x.shape[-1] // groups.size
    shape = (x.shape[0], *places(window), groups.size * outputs.size)
    pixels = [Axis(size, a, 0, c) for size, a, c in zip(shape, _place_steps(frame.shape, window), pitches(shape))]
    patch = [
        *(Axis(*loop) for loop in zip(taps(window), _tap_steps(frame.shape, window), steps)),
        Axis(depth, 1, channel),
    ]
    grouping, columns = _grouped(groups._replace(a=depth, c=outputs.size), outputs._replace(c=1))
    rows = [pixels[0], *grouping, *pixels[1:]]
    product, filters = _packed(b, Product(x.dtype, rows, patch, columns, start), filters)
    return b.routine(product.kernel(), [frame, filters], shape, x.dtype)


def _grouped(groups: Axis, columns: Axis) -> tuple[list[Axis], Axis]:
    """The loop over groups, if any, and the columns. Groups of one channel in and one out serve as the columns."""
    return ([], groups) if groups.size > 1 and groups[1:] == (1, 1, 1) else ([groups] * (groups.size > 1), columns)


def _packed(b: Builder, product: Product, right: View) -> tuple[Product, View]:
    if not product.needs_packing:
        return product, right
    kernel, size, packed = product.packing()
    return packed, b.routine(kernel, [right], (size,), right.dtype)


def _place_steps(frame: Ints, window: Window) -> Ints:
    batch, *steps = pitches(frame)
    return batch, *(step * axis.stride for step, axis in zip(steps, window))


def _tap_steps(frame: Ints, window: Window) -> Ints:
    return tuple(step * axis.dilation for step, axis in zip(pitches(frame)[1:], window))


def _framed(b: Builder, x: View, window: Window) -> View:
    """The image with its padding, which is the image itself if the window stays inside it."""
    if all(axis.before == 0 and axis.reach <= axis.size for axis in window):
        return x
    return _shifted(b, x, tuple(axis.reach for axis in window), [axis.before for axis in window])


def _shifted(b: Builder, x: View, extent: Ints, shifts: Sequence[int]) -> View:
    """Images of the given extent, with pixel `i` of `x` at `i + shift` and zeros elsewhere."""
    batch, *old, channels = x.shape
    if tuple(old) == extent and not any(shifts):
        return x
    f, lines, width = Function(), (batch, *extent[:-1]), extent[-1] * channels
    first, last = (min(max(edge * channels, 0), width) for edge in (shifts[-1], shifts[-1] + old[-1]))
    each = max(ceil(prod(lines) / TASKS), ceil(TASK_ELEMENTS / width))
    with f.loop(*f.part(f.task, each, prod(lines))) as line:
        source, target = f.argument(0, x.dtype) + -shifts[-1] * channels, f.argument(1, x.dtype) + line * width
        inside = f.constant(True, bool)
        for at, shift, size, pitch in zip(indices(line, lines), (0, *shifts), x.shape, pitches(x.shape)):
            inside &= (at >= shift) & (at < shift + size)
            source += (at - shift) * pitch
        with f.when(inside):
            clear(target, first)
            for at, lanes in f.vectors(last - first, 16):
                target.store(at + first, source.load(at + first, lanes))
            clear(target + last, width - last)
        with f.when(~inside):
            clear(target, width)
    return b.routine(f.kernel(ceil(prod(lines) / each)), [x], (batch, *extent, channels), x.dtype)
