"""The kernels of fused loops: vectors along the last axis, and tasks along one axis when there is enough work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, inf, prod
from typing import TypeAlias

import numpy as np

from tensorflow_hs.compiler.native import ufuncs
from tensorflow_hs.compiler.native.code import DType, Function, Kernel, Local, Partial, Vector
from tensorflow_hs.compiler.nest import Nest, Reduction, is_ordered
from tensorflow_hs.compiler.sizes import parts_of, typical, upper
from tensorflow_hs.compiler.views import Sizes, packed

Point: TypeAlias = dict[int, Vector]

LANES = 16
_TASK_WORK = 1 << 17  # the additions that are worth handing to another thread
_MOST_TASKS = 64


@dataclass(frozen=True)
class Compiled:
    kernel: Kernel
    rest: Nest | None
    """If each task leaves only a part of the reduction, the loop that combines the parts."""


@lru_cache(maxsize=256)
def compile_loop(nest: Nest, *, threaded: bool = True) -> Compiled:
    """A kernel that takes the inputs and then the outputs."""
    loop = _Loop(nest, threaded)
    every, rest = range(len(nest.sizes)), None
    if nest.reduction is None:
        for point, lanes in loop.points(every, {}, 1):
            loop.body(point, lanes)
    else:
        rest = loop.reduce(nest.reduction)
    return Compiled(loop.f.kernel(loop.tasks), rest)


class _Loop:
    def __init__(self, nest: Nest, threaded: bool) -> None:
        self.nest, self.f, self.last = nest, Function(), len(nest.sizes) - 1
        # A product of floats can overflow on the way, so its factors are taken one by one, as numpy takes them.
        self.in_order = nest.reduction is not None and is_ordered(nest.reduction.function, nest.reduction.dtype)
        self.lanes = 1 if self.in_order and nest.reduction and not nest.reduction.strides[-1] else LANES
        self.axis, length = _division(nest)
        divided = threaded and not self.in_order and length < typical(nest.sizes[self.axis])
        self.tasks = parts_of(nest.sizes[self.axis], length) if divided else 1
        self.part = self.f.part(self.f.task, length, nest.sizes[self.axis]) if divided else None
        self.dtypes = [*(dtype for dtype, _ in nest.inputs), *(operation.dtype for operation in nest.operations)]
        arguments = [*range(len(nest.inputs)), *nest.stores]
        self.arrays = [self.f.argument(at, self.dtypes[number]) for at, number in enumerate(arguments)]

    def points(self, axes: Sequence[int], point: Point, lanes: int) -> Iterator[tuple[Point, int]]:
        """Opens a loop for each axis, and yields inside them."""
        if not axes:
            yield point, lanes
            return
        axis, size = axes[0], self.nest.sizes[axes[0]]
        part = self.part if axis == self.axis else None
        if axis == self.last:
            for index, count in self.f.vectors(size, self.lanes, part):
                yield from self.points(axes[1:], point | {axis: index}, count)
        else:
            with self.f.loop(*(part or (0, size))) as index:
                yield from self.points(axes[1:], point | {axis: index}, lanes)

    def index(self, point: Point, strides: Sizes) -> Vector:
        return sum((point[axis] * stride for axis, stride in enumerate(strides) if stride), start=self.f.index(0))

    def body(self, point: Point, lanes: int) -> list[Vector]:
        """All loads come before all stores, so that an output may lie on top of an input."""
        values = [
            array.load(self.index(point, strides), lanes, strides[-1])
            for array, (_, strides) in zip(self.arrays, self.nest.inputs)
        ]
        for function, operands, dtype in self.nest.operations:
            values.append(ufuncs.apply(function, [values[number] for number in operands], dtype))
        for array, number in zip(self.arrays[len(self.nest.inputs) :], self.nest.stores):
            array.store(self.index(point, packed(self.nest.sizes)), values[number], lanes)
        return values

    def reduce(self, reduction: Reduction) -> Nest | None:
        function, operand, result, strides = reduction
        sizes = self.nest.sizes
        kept = [axis for axis, stride in enumerate(strides) if stride]
        reduced = [axis for axis, stride in enumerate(strides) if not stride]
        count = prod(sizes[axis] for axis in kept)
        # A long sum of floats is kept in doubles, which makes it at least as accurate as numpy's pairwise sum.
        terms = upper(prod(sizes[axis] for axis in reduced)) // (LANES if self.last in reduced else 1)
        wide = function is np.add and result.kind == "f" and terms > 32
        dtype = np.dtype(np.float64) if wide else self.dtypes[operand]
        in_parts = self.part is not None and self.axis in reduced
        output = self.f.argument(len(self.arrays), dtype if in_parts else result)
        neutral = _neutral(function, dtype)
        for outer, lanes in self.points(kept, {}, 1):
            width = int(lanes) if self.last in kept else min(self.lanes, 1 << (upper(sizes[-1]) - 1).bit_length())
            # Doubles take twice the registers, so the lanes of a long sum are first added in pairs.
            held = min(width, 8) if wide and self.last in reduced else width
            total = Local(self.f.constant(neutral, dtype, held))
            for point, used in self.points(reduced, outer, lanes):
                term = self.body(point, used)[operand]
                if isinstance(used, Partial) and self.last in reduced:
                    term = used.mask.where(term, neutral)
                term = _folded(function, term.resized(width, neutral), held)
                total.set(ufuncs.apply(function, [total.get(), term.astype(dtype)], dtype))
            value = _folded(function, total.get(), lanes)
            place = self.index(outer, strides) + (self.f.task * count if in_parts else 0)
            output.store(place, value.astype(output.dtype), lanes)
        if not in_parts:
            return None
        if count == 1:
            return Nest((self.tasks,), ((dtype, (1,)),), (), (), Reduction(function, 0, result, (0,)))
        return Nest((self.tasks, count), ((dtype, (count, 1)),), (), (), Reduction(function, 0, result, (0, 1)))


def _folded(function: np.ufunc, value: Vector, lanes: int) -> Vector:
    """Combines the two halves of a vector until it has only so many lanes."""
    while value.lanes > lanes:
        half = value.lanes // 2
        value = ufuncs.apply(function, [value.pick(range(half)), value.pick(range(half, 2 * half))], value.dtype)
    return value


def _division(nest: Nest) -> tuple[int, int]:
    """The axis that is cut into tasks, and the length of a part."""
    sizes, last = [*map(typical, nest.sizes)], len(nest.sizes) - 1
    each = 2 * (len(nest.inputs) + len(nest.stores)) + sum(ufuncs.cost(step.function) for step in nest.operations)
    tasks = max(1, min(_MOST_TASKS, prod(sizes) * each // _TASK_WORK))
    least = [LANES if axis == last else 1 for axis in range(len(sizes))]
    if nest.reduction:  # the parts of a reduction should be far smaller than its input
        least = [size if stride else 32 for size, stride in zip(least, nest.reduction.strides)]
    axis = max(range(len(sizes)), key=lambda axis: min(sizes[axis] // least[axis], 8))
    return axis, ceil(sizes[axis] / tasks / least[axis]) * least[axis]


def _neutral(function: np.ufunc, dtype: DType) -> float:
    if function not in (np.maximum, np.minimum):
        return int(function.identity)
    low, high = (-inf, inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if function is np.maximum else high


@lru_cache(maxsize=256)
def compile_copy(dtype: DType, sizes: Sizes, source: Sizes, target: Sizes) -> Kernel:
    """A kernel that copies one strided array to another."""
    loop = _Loop(Nest(sizes, ((dtype, source),), (), (), None), threaded=True)
    output = loop.f.argument(1, dtype)
    for point, lanes in loop.points(range(len(sizes)), {}, 1):
        (value,), start = loop.body(point, lanes), output + loop.index(point, target)
        if target[-1] == 1:
            start.store(0, value, lanes)
        else:
            for lane in range(lanes):
                with loop.f.when(lanes.count > lane if isinstance(lanes, Partial) else True):
                    start.store(lane * target[-1], value.pick([lane]))
    return loop.f.kernel(loop.tasks)
