"""Kernels that pick the rows of an array by their indices, and that add rows back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod

import numpy as np

from tensorflow_hs.compiler.native import ufuncs
from tensorflow_hs.compiler.native.code import INDEX, DType, Function, Kernel, Local, Vector
from tensorflow_hs.compiler.native.loops import LANES
from tensorflow_hs.compiler.sizes import parts_of, typical
from tensorflow_hs.compiler.views import Sizes, merged, packed

_TASK_ELEMENTS = 1 << 15


@lru_cache(maxsize=256)
def take(dtype: DType, shape: Sizes, strides: Sizes, index_dtype: DType, count: int) -> Kernel:
    """A kernel on (array, indices, rows)."""
    f, width = Function(), prod(shape[1:])
    array, indices, rows = f.argument(0, dtype), f.argument(1, index_dtype), f.argument(2, dtype)
    axes, length = merged(shape[1:], [strides[1:], packed(shape[1:])]), max(1, _TASK_ELEMENTS // typical(width))
    with f.loop(*f.part(f.task, length, count)) as at:
        row = indices.load(at).astype(INDEX).intrinsic("smax", 0).intrinsic("smin", shape[0] - 1)
        for source, target, lanes in _elements(axes, row * strides[0], at * width):
            rows.store(target, array.load(source, lanes, axes[-1][1][0]), lanes)
    return f.kernel(parts_of(count, length))


def _elements(
    axes: Sequence[tuple[int, Sizes]], source: Vector, target: Vector
) -> Iterator[tuple[Vector, Vector, int]]:
    (size, (apart, pitch)), *inner = axes
    if inner:
        with source.f.loop(0, size) as at:
            yield from _elements(inner, source + at * apart, target + at * pitch)
    else:
        for at, lanes in source.f.vectors(size, LANES):
            yield source + at * apart, target + at, lanes


@lru_cache(maxsize=256)
def add_at(dtype: DType, height: int, width: int, index_dtype: DType, count: int) -> Kernel:
    """A kernel on (indices, rows, array), which adds in the order of the indices."""
    f = Function()
    indices, rows, array = f.argument(0, index_dtype), f.argument(1, dtype), f.argument(2, dtype)
    with f.loop(0, count) as at:
        row = indices.load(at).astype(INDEX)
        with f.when((row >= 0) & (row < height)):
            source, target = rows + at * width, array + row * width
            for column, lanes in f.vectors(width, LANES):
                total = ufuncs.apply(np.add, [target.load(column, lanes), source.load(column, lanes)], dtype)
                target.store(column, total, lanes)
    return f.kernel()


@lru_cache(maxsize=256)
def sort(height: int, index_dtype: DType, count: int) -> Kernel:
    """A kernel on (indices, starts, order), by counting. Row r is named at `order[starts[r] : starts[r + 1]]`."""
    f = Function()
    indices, starts, order = f.argument(0, index_dtype), f.argument(1, INDEX), f.argument(2, INDEX)

    def named() -> Iterator[tuple[Vector, Vector]]:
        with f.loop(0, count) as at:
            row = indices.load(at).astype(INDEX)
            with f.when((row >= 0) & (row < height)):
                yield at, row

    for row, lanes in f.vectors(height + 2, LANES):
        starts.store(row, f.constant(0, INDEX, lanes), lanes)
    for _, row in named():
        starts.store(row + 2, starts.load(row + 2) + 1)
    with f.loop(2, height + 2) as row:
        starts.store(row, starts.load(row) + starts.load(row - 1))
    for at, row in named():
        order.store(place := starts.load(row + 1), at)
        starts.store(row + 1, place + 1)
    return f.kernel()


@lru_cache(maxsize=256)
def add_sorted(dtype: DType, height: int, width: int) -> Kernel:
    """A kernel on (starts, order, rows, array). All that goes to one row is added up in doubles."""
    f, length = Function(), max(1, _TASK_ELEMENTS // typical(width), typical(height) // 64)
    starts, order, rows, array = (f.argument(at, each) for at, each in enumerate([INDEX, INDEX, dtype, dtype]))
    with f.loop(*f.part(f.task, length, height)) as row:
        first, last, target = starts.load(row), starts.load(row + 1), array + row * width
        with f.when(first < last):
            for column, lanes in f.vectors(width, LANES):
                total = Local(target.load(column, lanes).astype(np.float64))
                with f.loop(first, last) as at:
                    total.set(total.get() + rows.load(order.load(at) * width + column, lanes).astype(np.float64))
                target.store(column, total.get().astype(dtype), lanes)
    return f.kernel(parts_of(height, length))
