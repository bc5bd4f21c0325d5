"""Lays out the memory of a foreign call. A temporary takes the place of those that are no longer read."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tensorflow_hs.compiler.native.threads import LINE, Batch, Launch
from tensorflow_hs.compiler.program import Native, Routine
from tensorflow_hs.compiler.views import SMALL, Buffer
from tensorflow_hs.graph.dtypes import Array


@dataclass(frozen=True)
class Linked:
    """Call `function(scratch, constants, *arguments)`, with `scratch_bytes` of scratch."""

    function: Callable[..., None]
    scratch_bytes: int
    constants: Array
    arguments: tuple[Buffer, ...]


class _Heap:
    """First fit."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        for at, (start, stop) in enumerate(self._gaps):
            if start + size <= stop or stop == self.size:
                self._gaps[at : at + 1] = [(start + size, stop)] if start + size < stop else []
                break
        else:
            start = self.size
        self.size = max(self.size, start + size)
        return start

    def give(self, start: int, size: int) -> None:
        stop, at = start + size, bisect(self._gaps, (start, start))
        if at < len(self._gaps) and self._gaps[at][0] == stop:
            stop = self._gaps.pop(at)[1]
        if at and self._gaps[at - 1][1] == start:
            start = self._gaps.pop(at := at - 1)[0]
        self._gaps.insert(at, (start, stop))


def _room(buffer: Buffer) -> int:
    return -(-buffer.nbytes // LINE) * LINE


def _may_overwrite(routine: Routine, old: Buffer, new: Buffer) -> bool:
    """Whether each element of `old` is read only to make the element of `new` that would lie on top of it."""
    views = [view for view in routine.inputs if view.buffer is old]  # a loop has broadcast each to its own shape
    same_size = old.nbytes == new.nbytes and old.dtype.itemsize == new.dtype.itemsize
    return routine.in_place and same_size and all(view.is_packed and view.shape == new.shape for view in views)


def link(native: Native) -> Linked:
    places: dict[Buffer, tuple[int, int]] = {}
    constants = bytearray()
    arguments: list[Buffer] = []
    for buffer in (*(view.buffer for view in native.inputs), *native.outputs):
        if buffer.constant is not None and buffer.nbytes <= SMALL:
            places[buffer] = 1, len(constants)
            constants += buffer.constant.tobytes() + bytes(-buffer.nbytes % 8)
        else:
            places[buffer] = 2 + len(arguments), 0
            arguments.append(buffer)

    last_reader = {view.buffer: routine for routine in native.routines for view in routine.inputs}
    heap, launches = _Heap(), []
    for routine in native.routines:
        inputs = dict.fromkeys(view.buffer for view in routine.inputs)
        dying = [buffer for buffer in inputs if places[buffer][0] == 0 and last_reader[buffer] is routine]
        for output in routine.outputs:
            if output in places:
                continue
            if under := next((buffer for buffer in dying if _may_overwrite(routine, buffer, output)), None):
                dying.remove(under)
            places[output] = places[under] if under else (0, heap.take(_room(output)))
        starts = [*((x.buffer, x.offset) for x in routine.inputs), *((y, routine.offset) for y in routine.outputs)]
        addresses = [(places[each][0], places[each][1] + start * each.dtype.itemsize) for each, start in starts]
        launches.append(Launch(routine.kernel, addresses))
        for buffer in dying:
            heap.give(places[buffer][1], _room(buffer))
    batch = Batch(launches, scratch=True)
    return Linked(batch, heap.size + LINE, np.frombuffer(bytes(constants), np.uint8), tuple(arguments))
