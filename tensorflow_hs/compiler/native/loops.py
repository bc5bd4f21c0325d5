"""The kernels of fused loops: vectors along the last axis, and tasks along one axis when there is enough work."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import ceil, inf, prod
from typing import TypeAlias

import numpy as np

from tensorflow_hs.compiler.native import ufuncs
from tensorflow_hs.compiler.native.code import DType, Function, Kernel, Local, Partial, Pointer, Vector
from tensorflow_hs.compiler.passes.nest import Nest, Reduction, is_ordered
from tensorflow_hs.compiler.sizes import parts_of, typical, upper, varies
from tensorflow_hs.compiler.views import Sizes

Point: TypeAlias = dict[int, Vector]
Parts: TypeAlias = dict[int, tuple[Vector, Vector]]

LANES = 16
TASK_WORK = 1 << 17  # the additions that are worth handing to another thread
_MOST_TASKS = 64


@dataclass(frozen=True)
class Compiled:
    kernel: Kernel
    rest: Nest | None
    """If each task leaves only a part of the reduction, the loop that combines the parts."""


@lru_cache(maxsize=256)
def compile_loop(nest: Nest, *, threaded: bool = True) -> Compiled:
    """A kernel that takes the inputs and then the outputs."""
    f, reduction, (axis, length) = Function(), nest.reduction, _division(nest)
    divided = threaded and not _is_in_order(nest) and length < typical(nest.sizes[axis])
    tasks = parts_of(nest.sizes[axis], length) if divided else 1
    dtypes = [*(dtype for dtype, _ in nest.inputs), *(operation.dtype for operation in nest.operations)]
    arrays = [f.argument(at, dtypes[number]) for at, number in enumerate([*range(len(nest.inputs)), *nest.stores])]
    rest = None
    if reduction and divided and not reduction.strides[axis]:
        dtype, count = _accumulator(nest), prod(size for size, kept in zip(nest.sizes, reduction.strides) if kept)
        arrays.append(f.argument(len(arrays), dtype) + f.task * count)
        rest = sum_of_parts(tasks, count, dtype, reduction.function, reduction.dtype)
    elif reduction:
        arrays.append(f.argument(len(arrays), reduction.dtype))
    write_loop(nest, arrays, {axis: f.part(f.task, length, nest.sizes[axis])} if divided else {})
    return Compiled(f.kernel(tasks), rest)


def sum_of_parts(parts: int, count: int, dtype: DType, function: np.ufunc, result: DType) -> Nest:
    """The loop that combines so many arrays of `count` elements."""
    if count == 1:
        return Nest((parts,), ((dtype, (1,)),), (), (), Reduction(function, 0, result, (0,)))
    return Nest((parts, count), ((dtype, (count, 1)),), (), (), Reduction(function, 0, result, (0, 1)))


def write_loop(nest: Nest, arrays: Sequence[Pointer], parts: Parts | None = None) -> None:
    """Adds the loop to the function that the arrays are in. On some axes it may go over only a part."""
    loop = _Loop(nest, arrays, parts or {})
    if nest.reduction is None:
        for point, lanes in loop.points(range(len(nest.sizes)), {}, 1):
            loop.body(point, lanes)
    else:
        loop.reduce(nest.reduction, arrays[-1])


class _Loop:
    def __init__(self, nest: Nest, arrays: Sequence[Pointer], parts: Parts) -> None:
        self.nest, self.arrays, self.parts = nest, arrays, parts
        self.f, self.last, self.lanes = arrays[0].f, len(nest.sizes) - 1, _lanes(nest)
        self.scalars = {at: arrays[at].load() for at, (_, strides) in enumerate(nest.inputs) if not any(strides)}

    def points(self, axes: Sequence[int], point: Point, lanes: int) -> Iterator[tuple[Point, int]]:
        """Opens a loop for each axis, and yields inside them."""
        if not axes:
            yield point, lanes
            return
        axis, size = axes[0], self.nest.sizes[axes[0]]
        part = self.parts.get(axis)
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
        nest = self.nest
        values = [
            self.scalars[at].spread(int(lanes))
            if at in self.scalars
            else self.arrays[at].load(self.index(point, strides), lanes, strides[-1])
            for at, (_, strides) in enumerate(nest.inputs)
        ]
        for function, operands, dtype in nest.operations:
            values.append(ufuncs.apply(function, [values[number] for number in operands], dtype))
        for array, number, strides in zip(self.arrays[len(nest.inputs) :], nest.stores, nest.targets):
            _store(array + self.index(point, strides), values[number], lanes, strides[-1])
        return values

    def reduce(self, reduction: Reduction, output: Pointer) -> None:
        function, operand, _, strides = reduction
        kept = [axis for axis, stride in enumerate(strides) if stride]
        reduced = [axis for axis, stride in enumerate(strides) if not stride]
        dtype, across = _accumulator(self.nest), self.last in reduced
        neutral = _neutral(function, dtype)
        for outer, lanes in self.points(kept, {}, 1):
            width = min(self.lanes, 1 << (upper(self.nest.sizes[-1]) - 1).bit_length()) if across else int(lanes)
            # Doubles take twice the registers, so the lanes of a long sum are first added in pairs.
            held = min(width, 8 if dtype.itemsize == 8 else LANES) if across else width
            total = Local(self.f.constant(neutral, dtype, held))
            for point, used in self.points(reduced, outer, lanes):
                term = self.body(point, used)[operand]
                if isinstance(used, Partial) and across:
                    term = used.mask.where(term, neutral)
                term = folded(function, term.resized(width, neutral), held)
                total.set(ufuncs.apply(function, [total.get(), term.astype(dtype)], dtype))
            output.store(self.index(outer, strides), folded(function, total.get(), lanes).astype(output.dtype), lanes)


def _store(start: Pointer, value: Vector, lanes: int, stride: int) -> None:
    if stride == 1:
        start.store(0, value, lanes)
        return
    for lane in range(lanes):
        with start.f.when(lanes.count > lane if isinstance(lanes, Partial) else True):
            start.store(lane * stride, value.pick([lane]))


def folded(function: np.ufunc, value: Vector, lanes: int) -> Vector:
    """Combines the two halves of a vector until it has only so many lanes."""
    while value.lanes > lanes:
        half = value.lanes // 2
        value = ufuncs.apply(function, [value.pick(range(half)), value.pick(range(half, 2 * half))], value.dtype)
    return value


def _is_in_order(nest: Nest) -> bool:
    """A product of floats can overflow on the way, so its factors are taken one by one, as numpy takes them."""
    return nest.reduction is not None and is_ordered(nest.reduction.function, nest.reduction.dtype)


def _lanes(nest: Nest) -> int:
    """A reduction with little else to do would wait for its own last result, so it takes several registers at once."""
    if nest.reduction is None:
        return LANES
    if _is_in_order(nest):
        return LANES if nest.reduction.strides[-1] else 1
    is_light = _cost(nest) <= 10 and all(strides[-1] in (0, 1) for _, strides in nest.inputs)
    return 4 * LANES if is_light and not varies(nest.sizes[-1]) and nest.sizes[-1] % (4 * LANES) == 0 else LANES


def _accumulator(nest: Nest) -> DType:
    """A long sum of floats is kept in doubles, which makes it at least as accurate as node by node."""
    assert nest.reduction is not None
    function, operand, result, strides = nest.reduction
    terms = upper(prod(size for size, kept in zip(nest.sizes, strides) if not kept))
    if function is np.add and result.kind == "f" and terms > (256 if strides[-1] else 32 * _lanes(nest)):
        return np.dtype(np.float64)
    return [*(dtype for dtype, _ in nest.inputs), *(operation.dtype for operation in nest.operations)][operand]


def _cost(nest: Nest) -> int:
    arrays = sum(any(strides) for _, strides in nest.inputs) + len(nest.stores)
    return 1 + 2 * arrays + sum(ufuncs.cost(step.function) for step in nest.operations)


def work(nest: Nest) -> int:
    """Roughly, in additions."""
    return typical(prod(nest.sizes)) * _cost(nest)


def _division(nest: Nest) -> tuple[int, int]:
    """The axis that is cut into tasks, and the length of a part."""
    sizes, last = [*map(typical, nest.sizes)], len(nest.sizes) - 1
    tasks = max(1, min(_MOST_TASKS, work(nest) // TASK_WORK))
    least = [max(_lanes(nest), LANES) if axis == last else 1 for axis in range(len(sizes))]
    if nest.reduction:  # the parts of a reduction should be far smaller than its input
        least = [size if stride else max(size, 32) for size, stride in zip(least, nest.reduction.strides)]
    axis = max(range(len(sizes)), key=lambda axis: min(sizes[axis] // least[axis], 8))
    return axis, ceil(sizes[axis] / tasks / least[axis]) * least[axis]


def _neutral(function: np.ufunc, dtype: DType) -> float:
    if function not in (np.maximum, np.minimum):
        return int(function.identity)
    low, high = (-inf, inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if function is np.maximum else high
