"""Pools and their adjoints as native routines, with a lane for each channel: see `ops/spatial/pooled.py`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import ExitStack
from math import ceil, inf, prod

from tensorflow_hs.compiler.builder import Builder
from tensorflow_hs.compiler.native.code import Function, Index, Local, Pointer, Vector
from tensorflow_hs.compiler.native.spatial.convolution import pitches
from tensorflow_hs.compiler.native.spatial.product import TASK_ELEMENTS, TASKS, clear, indices
from tensorflow_hs.compiler.views import View
from tensorflow_hs.ops.spatial.window import Window, places, sizes, taps

_UNROLLED = 9


def maximum(b: Builder, x: View, window: Window) -> View:
    """The largest value of each patch, or NaN if it holds one."""
    walk = _Walk(x, window)
    for at, lanes in walk.outputs():
        walk.array(1).store(at, _largest(walk, lanes))
    return b.routine(walk.f.kernel(walk.tasks), [x], walk.pooled, x.dtype)


def maximum_adjoint(b: Builder, x: View, dy: View, window: Window) -> View:
    """Each of `dy` added to the first pixel that holds the maximum of its patch."""
    walk = _Walk(x, window)
    for at, lanes in walk.outputs(adding_to=2):
        best, unspent = _largest(walk, lanes), Local(walk.array(1).load(at, lanes))
        for pixel in walk.pixels():
            wins = _reaches(walk.array(0).load(pixel, lanes), best)
            walk.add(walk.array(2) + pixel, wins.where(unspent.get(), 0))
            unspent.set(wins.where(best.like(0), unspent.get()))
    return b.routine(walk.f.kernel(walk.tasks), [x, dy], walk.image, x.dtype)


def average(b: Builder, x: View, window: Window) -> View:
    """The mean of the pixels in each patch."""
    walk = _Walk(x, window)
    for at, lanes in walk.outputs():
        total = Local(walk.f.constant(0, x.dtype, lanes))
        for pixel in walk.pixels():
            total.set(total.get() + walk.array(0).load(pixel, lanes))
        walk.array(1).store(at, total.get() / walk.count())
    return b.routine(walk.f.kernel(walk.tasks), [x], walk.pooled, x.dtype)


def average_adjoint(b: Builder, dy: View, window: Window) -> View:
    """Each of `dy` shared evenly among the pixels of its patch."""
    walk = _Walk(dy, window)
    for at, lanes in walk.outputs(adding_to=1):
        share = walk.array(0).load(at, lanes) / walk.count()
        for pixel in walk.pixels():
            walk.add(walk.array(1) + pixel, share)
    return b.routine(walk.f.kernel(walk.tasks), [dy], walk.image, dy.dtype)


class _Walk:
    """A kernel that visits each output of a pool, and from there the pixels of its patch."""

    def __init__(self, like: View, window: Window) -> None:
        batch, *_, channels = like.shape
        self.f, self.dtype, self.window, self.tasks = Function(), like.dtype, window, 1
        self.image, self.pooled = (batch, *sizes(window), channels), (batch, *places(window), channels)
        self._padded = any(axis.before or axis.reach > axis.size for axis in window)
        self._paved = not self._padded and all(axis.taps == axis.stride and axis.reach == axis.size for axis in window)
        """Whether each pixel lies in exactly one patch."""
        self._origin = self.f.index(0)
        self._spans: list[tuple[Vector, Vector]] = []

    def array(self, position: int) -> Pointer:
        return self.f.argument(position, self.dtype)

    def outputs(self, adding_to: int | None = None) -> Iterator[tuple[Vector, int]]:
        """Yields the index and the lanes of each vector of outputs. An image that is added to stays with one task."""
        f, (batch, *lines, width, channels) = self.f, self.pooled
        shared = adding_to is not None and not self._paved
        grain, count = prod(lines) if shared else 1, batch * prod(lines)
        each = max(count / TASKS, TASK_ELEMENTS / (width * channels * prod(taps(self.window))))
        each = ceil(each / grain) * grain
        self.tasks = ceil(count / each)
        with f.loop(*f.part(f.task, each, count)) as line:
            image, *place = indices(line, (batch, *lines))
            if adding_to is not None and shared:
                with f.when((line % grain).equals(0)):
                    clear(self.array(adding_to) + image * prod(self.image[1:]), prod(self.image[1:]))
            with f.loop(0, width) as last:
                firsts = [at * axis.stride - axis.before for at, axis in zip((*place, last), self.window)]
                self._spans = [(first, first + axis.taps) for first, axis in zip(firsts, self.window)]
                if self._padded:
                    ends = zip(self._spans, sizes(self.window))
                    self._spans = [(a.intrinsic("smax", 0), z.intrinsic("smin", size)) for (a, z), size in ends]
                for channel, lanes in f.vectors(channels, 16):
                    self._origin = image * prod(self.image[1:]) + channel
                    yield (line * width + last) * channels + channel, lanes

    def pixels(self) -> Iterator[Index]:
        """Yields the index of each pixel of the current patch, in order."""
        steps = pitches(self.image)[1:-1]
        if not self._padded and prod(taps(self.window)) <= _UNROLLED:
            corner = sum((first * step for (first, _), step in zip(self._spans, steps)), self._origin)
            for tap in itertools.product(*map(range, taps(self.window))):
                yield corner + sum(at * step for at, step in zip(tap, steps))
            return
        with ExitStack() as loops:
            at = self._origin
            for span, step in zip(self._spans, steps):
                at += loops.enter_context(self.f.loop(*span)) * step
            yield at

    def count(self) -> Vector:
        """How many pixels the current patch holds."""
        total = self.f.index(1)
        for first, stop in self._spans:
            total *= stop - first
        return total.astype(self.dtype)

    def add(self, target: Pointer, value: Vector) -> None:
        target.store(0, value if self._paved else target.load(0, value.lanes) + value)


def _largest(walk: _Walk, lanes: int) -> Vector:
    best = Local(walk.f.constant(-inf, walk.dtype, lanes))
    for pixel in walk.pixels():
        seen = walk.array(0).load(pixel, lanes)
        best.set(_reaches(seen, best.get()).where(seen, best.get()))
    return best.get()


def _reaches(seen: Vector, best: Vector) -> Vector:
    """NaN counts as the largest of all."""
    return (seen >= best) | seen.differs(seen)
