"""Pools and their adjoints as native routines, with a lane for each channel: see `ops/spatial/pooled.py`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from math import ceil, inf, prod

from tensorflow_hs.compiler.native.code import Function, Index, Local, Pointer, Vector
from tensorflow_hs.compiler.native.spatial.convolution import pitches
from tensorflow_hs.compiler.native.spatial.product import TASK_ELEMENTS, TASKS, clear, indices
from tensorflow_hs.compiler.native.spatial.sums import FAN_IN, Span, tree_sum
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.views import View
from tensorflow_hs.ops.spatial.window import Axis, Window, places, sizes, taps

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
    for part in _separated(window):
        walk = _Walk(x, part)
        for at, lanes in walk.outputs():
            walk.array(1).store(at, walk.total(lanes) / walk.count())
        x = b.routine(walk.f.kernel(walk.tasks), [x], walk.pooled, x.dtype)
    return x


def average_adjoint(b: Builder, dy: View, window: Window) -> View:
    """Each of `dy` shared evenly among the pixels of its patch."""
    for part in reversed(_separated(window)):
        walk = _Walk(dy, part)
        for at, lanes in walk.outputs(adding_to=1):
            share = walk.array(0).load(at, lanes) / walk.count()
            for pixel in walk.pixels():
                walk.add(walk.array(1) + pixel, share)
        dy = b.routine(walk.f.kernel(walk.tasks), [dy], walk.image, dy.dtype)
    return dy


def _separated(window: Window) -> list[Window]:
    """Windows that make this one in turn. A large box is taken an axis at a time, which keeps its sums short."""
    if prod(taps(window)) <= FAN_IN:
        return [window]
    before, after = ([Axis(size, 1, 1, 1, 0, size) for size in each(window)] for each in (sizes, places))
    moving = [at for at, axis in enumerate(window) if axis != before[at]]
    return [(*before[:at], window[at], *after[at + 1 :]) for at in reversed(moving)]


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

    def pixels(self, spans: Sequence[Span] = ()) -> Iterator[Index]:
        """Yields the index of each pixel of the current patch, or of a part of a long one, in order."""
        steps = pitches(self.image)[1:-1]
        if not self._padded and prod(taps(self.window)) <= _UNROLLED:
            corner = sum((first * step for (first, _), step in zip(self._spans, steps)), self._origin)
            for tap in itertools.product(*map(range, taps(self.window))):
                yield corner + sum(at * step for at, step in zip(tap, steps))
            return
        with ExitStack() as loops:
            at = self._origin
            for span, step in zip(spans or self._spans, steps):
                at += loops.enter_context(self.f.loop(*span)) * step
            yield at

    def total(self, lanes: int) -> Vector:
        """The sum of the current patch, which is long on one axis at most."""
        zero, spans = self.f.constant(0, self.dtype, lanes), self._spans
        longest = taps(self.window).index(max(taps(self.window)))

        def part(span: Span) -> list[Vector]:
            total = Local(zero)
            for pixel in self.pixels([*spans[:longest], span, *spans[longest + 1 :]]):
                total.set(total.get() + self.array(0).load(pixel, lanes))
            return [total.get()]

        return tree_sum([zero], spans[longest], self.window[longest].taps, FAN_IN, part)[0]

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
