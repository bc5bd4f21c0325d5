"""Gathers elementwise steps into loops.

From the end backwards, a map sinks into the first step that reads it, if that is a loop which reads it element by
element. No reader is passed on the way, so the order stays valid. The writes of one optimiser update read none of each
other, but share their terms, so they join one loop too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from tensorflow_hs.compiler.passes.prune import prune
from tensorflow_hs.compiler.program import Fusion, Map, MatMul, Program, Reduce, Step, Write
from tensorflow_hs.compiler.sizes import typical
from tensorflow_hs.compiler.views import Buffer, View

MOST_STEPS = 96  # longer loops take longer to compile, and gain nothing
MOST_ARRAYS = 32
LARGE = 1 << 17  # elements


@dataclass(eq=False)
class _Group:
    place: int
    steps: list[Step] = field(default_factory=list)
    """The last comes first."""
    inputs: dict[View, None] = field(default_factory=dict)
    outputs: list[Buffer] = field(default_factory=list)
    is_loop: bool = False

    def takes(self, step: Step) -> bool:
        (output,) = step.outputs
        return (
            self.is_loop
            and self.steps[0].inputs[0].shape == output.shape
            and all(view.is_whole for view in self.inputs if view.buffer is output)
            and len(self.steps) < MOST_STEPS
            and sum(any(view.strides) for view in self.inputs) + len(self.outputs) < MOST_ARRAYS
        )

    def step(self) -> Step:
        body = tuple(step for step in reversed(self.steps) if isinstance(step, Map | Reduce))
        return Fusion(tuple(self.inputs), tuple(reversed(self.outputs)), body) if self.is_loop else self.steps[0]


def fuse(program: Program, fits: Callable[[Map | Reduce], bool]) -> Program:
    """Every map and reduction that `fits` ends up in a `Fusion`, if only of itself."""
    written = {step.inputs[0].buffer for step in program.steps if isinstance(step, Write)}
    family = _families(program)
    updates: dict[Buffer, _Group] = {}
    readers: defaultdict[Buffer, set[_Group]] = defaultdict(set)
    for view in program.results:
        readers[view.buffer].add(_Group(len(program.steps)))
    groups = []
    for place, step in reversed(list(enumerate(program.steps))):
        is_loop = isinstance(step, Map | Reduce) and fits(step)
        group = None
        if is_loop and type(step) is Map:
            (output,) = step.outputs
            first = min(readers[output], key=lambda reader: reader.place)
            choice = updates.get(family(output), first) if output in written else first
            group = choice if choice.place <= first.place and choice.takes(step) else None
        if group is None:
            groups.append(group := _Group(place, is_loop=is_loop))
        group.steps.append(step)
        for output in step.outputs:
            group.inputs.pop(output.whole, None)
            if readers[output] - {group}:
                group.outputs.append(output)
            if output in written:
                updates[family(output)] = group
        for view in step.inputs:
            group.inputs[view] = None
            readers[view.buffer].add(group)
    return replace(program, steps=tuple(group.step() for group in reversed(groups)))


def recompute(program: Program) -> Program:
    """Each map or reduction gets its own copy of a map that is cheaper than a trip to memory.

    Those are an outer product, and a number times a large matrix product, which is in memory anyway.
    """
    products = {step.outputs[0] for step in program.steps if isinstance(step, MatMul)}
    cheap: dict[View, Map] = {}
    steps: list[Step] = []
    for step in program.steps:
        inputs = {}
        for view in dict.fromkeys(step.inputs) if isinstance(step, Map | Reduce) else ():
            if view in cheap:
                inputs[view] = Buffer(view.dtype, view.shape).whole
                steps.append(replace(cheap[view], outputs=(inputs[view].buffer,)))
        steps.append(replace(step, inputs=tuple(inputs.get(x, x) for x in step.inputs)) if inputs else step)
        if type(step) is Map and step.function in (np.multiply, np.add, np.subtract):
            arrays = [view for view in step.inputs if any(view.strides)]
            is_scaled = len(arrays) == 1 and arrays[0].buffer in products and typical(arrays[0].size) >= LARGE
            if is_scaled or _are_small(step.inputs):
                cheap[step.outputs[0].whole] = step
    return prune(replace(program, steps=tuple(steps))) if cheap else program


def _are_small(views: Sequence[View]) -> bool:
    """Whether each repeats its elements several times."""
    return all(typical(prod(n for n, stride in zip(x.shape, x.strides) if not stride)) >= 4 for x in views)


def _families(program: Program) -> Callable[[Buffer], Buffer]:
    """Gives the same buffer for any two that maps link element by element."""
    parent: dict[Buffer, Buffer] = {}

    def root(buffer: Buffer) -> Buffer:
        while (above := parent.get(buffer, buffer)) is not buffer:
            parent[buffer] = parent[above]
            buffer = above
        return buffer

    for step in program.steps:
        if type(step) is Map:
            (output,) = step.outputs
            parent[output] = output
            for view in step.inputs:
                if view.buffer in parent and view.is_whole:
                    parent[root(view.buffer)] = output
    return root
