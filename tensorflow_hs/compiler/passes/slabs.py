"""Cuts a large batch of images into slabs, so that what one step writes is still in the cache when the next reads it.

Each slab goes through all the steps that treat the examples apart, forward and backward, before the next one starts. A
sum over the batch is added up slab by slab. Any other step gets its inputs joined, and waits for the last slab.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tensorflow_hs.compiler.program import Call, Concat, Control, Map, MatMul, Program, Reduce, Step, Sweep, Write
from tensorflow_hs.compiler.views import Buffer, View

SLAB_BYTES = 6 << 20  # that the sweeps of one slab write
MOST_REPEATED = 768 << 10  # bytes of weights that one step reads again for each slab
LEAST_EXAMPLES = 16  # since some routines give each thread whole images
MOST_SLABS = 64


def in_slabs(program: Program) -> Program:
    sweeps = [step for step in program.steps if isinstance(step, Sweep) and not step.sums]
    if not sweeps or any(isinstance(step, Control) or any(x.varies for x in step.inputs) for step in program.steps):
        return program
    batch = max(sweeps, key=lambda step: step.outputs[0].nbytes).outputs[0].shape[0]
    written = sum(step.outputs[0].nbytes for step in sweeps if step.outputs[0].shape[0] == batch)
    count = min(written // SLAB_BYTES, batch // LEAST_EXAMPLES, MOST_SLABS)
    if count < 2:
        return program
    slabs = [range(batch * number // count, batch * (number + 1) // count) for number in range(count)]
    cutter = _Cutter(slabs, _leading_to_images(program))
    for step in program.steps:
        cutter.add(step)
    cutter.join(program.results)
    cutter.flush()
    return replace(program, steps=tuple(cutter.steps))


def _leading_to_images(program: Program) -> set[Step]:
    """The sweeps, and the maps that make their images."""
    found: set[Step] = set()
    wanted: set[Buffer] = set()
    for step in reversed(program.steps):
        if isinstance(step, Sweep) or (isinstance(step, Map) and step.outputs[0] in wanted):
            found.add(step)
            wanted.update(view.buffer for view in step.inputs[: step.images if isinstance(step, Sweep) else None])
    return found


class _Cut(NamedTuple):
    axes: Sequence[int | None]
    """For each input, the axis that runs over the examples; None if every slab needs all of it."""
    combine: np.ufunc | None = None
    """What makes the output of the slabs' outputs, unless they are its rows."""


def _cuts(step: Step) -> list[_Cut]:
    """The ways in which a step could be done in parts."""
    rows = [0] * len(step.inputs)
    if isinstance(step, Sweep):
        return [_Cut([0 if at < step.images else None for at in range(len(rows))], np.add if step.sums else None)]
    if isinstance(step, Reduce):
        return [_Cut(rows, step.function if 0 in step.axes else None)]
    if isinstance(step, MatMul) and len(step.outputs[0].shape) == 2:
        return [_Cut([0, None]), _Cut([1, 0], np.add)]
    return [_Cut(rows)] if isinstance(step, Map | MatMul) or (isinstance(step, Concat) and step.axis) else []


class _Cutter:
    def __init__(self, slabs: Sequence[range], starts: set[Step]) -> None:
        self.slabs, self.batch = slabs, slabs[-1].stop
        self.starts = starts
        """The steps that are worth cutting even if no input of theirs is cut."""
        self.steps: list[Step] = []
        self.pending: list[list[Step]] = [[] for _ in slabs]
        """The steps of each slab, which come next."""
        self.later: list[Step] = []
        """The steps that wait for those."""
        self.late: set[Buffer] = set()
        """The buffers that are whole only after the last slab."""
        self.parts: dict[Buffer, list[Buffer]] = {}
        self.joined: set[Buffer] = set()

    def add(self, step: Step) -> None:
        if cut := next((cut for cut in _cuts(step) if self._fits(step, cut)), None):
            if any(view.buffer in self.late and view.buffer not in self.parts for view in step.inputs):
                self.flush()
            self._cut(step, cut)
            return
        self.join(step.inputs)
        if isinstance(step, Call | Write):
            self.flush()
        waits = any(view.buffer in self.late for view in step.inputs)
        (self.later if waits else self.steps).append(step)
        self.late.update(step.outputs if waits else ())

    def join(self, views: Sequence[View]) -> None:
        for buffer in (view.buffer for view in views):
            if buffer in self.parts and buffer not in self.joined:
                self.later.append(Concat(tuple(part.whole for part in self.parts[buffer]), (buffer,), 0))
                self.joined.add(buffer)
                self.late.add(buffer)

    def flush(self) -> None:
        for steps in (*self.pending, self.later):
            self.steps += steps
            steps.clear()
        self.late.clear()

    def _fits(self, step: Step, cut: _Cut) -> bool:
        """Whether the cut is possible, and what every slab must then read or write anew is small."""
        if step not in self.starts and not any(view.buffer in self.parts for view in step.inputs):
            return False
        repeated = step.outputs[0].nbytes if cut.combine else 0
        for view, axis in zip(step.inputs, cut.axes):
            if axis is None:
                repeated += view.size * view.dtype.itemsize
            elif not view.shape or view.shape[axis] % self.batch:
                return False
            if view.buffer in self.parts and (axis is None or not _spans(view, axis)):
                return False
        return repeated <= MOST_REPEATED

    def _cut(self, step: Step, cut: _Cut) -> None:
        (output,) = step.outputs
        parts: list[Buffer] = []
        for number, (slab, steps) in enumerate(zip(self.slabs, self.pending)):
            inputs = tuple(self._slab_of(view, axis, number) for view, axis in zip(step.inputs, cut.axes))
            rows = output.shape[0] if cut.combine else output.shape[0] // self.batch * len(slab)
            part = Buffer(output.dtype, (rows, *output.shape[1:]))
            steps.append(replace(step, inputs=inputs, outputs=(part,)))
            if cut.combine and parts:
                total = output if slab is self.slabs[-1] else replace(output)
                steps.append(Map((parts[-1].whole, part.whole), (total,), cut.combine))
                part = total
            parts.append(part)
        if cut.combine:
            self.late.add(output)
        else:
            self.parts[output] = parts

    def _slab_of(self, view: View, axis: int | None, number: int) -> View:
        if axis is None:
            return view
        slab, each = self.slabs[number], view.shape[axis] // self.batch
        sliced = view.sliced(axis, range(slab.start * each, slab.stop * each))
        if view.buffer not in self.parts:
            return sliced
        return sliced._replace(buffer=self.parts[view.buffer][number], offset=view.offset)


def _spans(view: View, axis: int) -> bool:
    """Whether the axis cuts the whole buffer into equal runs, in order. No other axis can then leave its run."""
    return view.strides[axis] * view.shape[axis] * view.dtype.itemsize == view.buffer.nbytes
