"""A few rows times a large matrix. Reading the matrix takes all the time, so it is read once, where it lies.

A core reads fastest from several places at once, so these kernels go along several rows of it together.
"""

from __future__ import annotations

from functools import lru_cache
from math import ceil

import numpy as np

from tensorflow_hs.compiler.native.code import DType, Function, Kernel, Local
from tensorflow_hs.compiler.native.loops import folded
from tensorflow_hs.compiler.native.machine import REGISTER_BYTES, REGISTERS
from tensorflow_hs.compiler.sizes import parts_of, typical
from tensorflow_hs.compiler.views import Sizes

STREAMS = 8
_TASK_ELEMENTS = 1 << 16
_MOST_TASKS = 16
_WIDEST = 16 << 10  # bytes of the sums that one task adds to, which stay in the first-level cache
_DEEPEST = 1024


@lru_cache(maxsize=256)
def by_rows(dtype: DType, sizes: Sizes, left: Sizes, pitch: int) -> tuple[Kernel, int]:
    """For a matrix that lies row by row. A kernel on (a, b, parts), and how many parts add up to the product."""
    (rows, depth, columns), lanes = sizes, REGISTER_BYTES // dtype.itemsize
    wide = _WIDEST // dtype.itemsize // rows // lanes * lanes
    tasks = min(_MOST_TASKS, typical(depth * columns) // _TASK_ELEMENTS) // ceil(typical(columns) / wide)
    deep = min(_DEEPEST, ceil(typical(depth) / max(tasks, 1) / STREAMS) * STREAMS)
    down, across = parts_of(depth, deep), parts_of(columns, wide)

    f = Function()
    a, b, sums = f.argument(0, dtype), f.argument(1, dtype), f.argument(2, dtype) + f.task // across * (rows * columns)
    (start, stop), part = f.part(f.task // across, deep, depth), f.part(f.task % across, wide, columns)
    for column, width in f.vectors(columns, lanes, part):
        for row in range(rows):
            sums.store(column + row * columns, f.constant(0, dtype, width), width)
    middle = stop - (stop - start) % STREAMS
    for first, last, count in ((start, middle, STREAMS), (middle, stop, 1)):
        with f.loop(first, last, count) as k:
            factors = [[a.load((k + at) * left[1] + row * left[0]) for at in range(count)] for row in range(rows)]
            for column, width in f.vectors(columns, lanes, part):
                pieces = [b.load((k + at) * pitch + column, width) for at in range(count)]
                for row in range(rows):
                    total = pieces[0] * factors[row][0]
                    for piece, factor in zip(pieces[1:], factors[row][1:]):
                        total = piece.fma(factor, total)
                    sums.store(column + row * columns, sums.load(column + row * columns, width) + total, width)
    return f.kernel(down * across), down


@lru_cache(maxsize=256)
def by_columns(dtype: DType, sizes: Sizes, left: Sizes, pitch: int) -> Kernel:
    """For a matrix that lies column by column. A kernel on (a, b, a @ b)."""
    (rows, depth, columns), lanes = sizes, REGISTER_BYTES // dtype.itemsize
    together = min(STREAMS, max(1, REGISTERS * 3 // 4 // rows))
    length = ceil(max(_TASK_ELEMENTS / typical(depth), typical(columns) / 64) / together) * together

    f = Function()
    a, b, c = (f.argument(at, dtype) for at in range(3))
    start, stop = f.part(f.task, length, columns)
    with f.loop(start, stop, together) as first:
        places = [(first + at).intrinsic("smin", stop - 1) for at in range(together)]  # the last may come again
        sums = [[Local(f.constant(0, dtype, lanes)) for _ in places] for _ in range(rows)]
        for k, width in f.vectors(depth, lanes):
            pieces = [b.load(place * pitch + k, width).resized(lanes) for place in places]
            for row, totals in enumerate(sums):
                factor = a.load(k + row * left[0], width).resized(lanes)
                for total, piece in zip(totals, pieces):
                    total.set(piece.fma(factor, total.get()))
        for row, totals in enumerate(sums):
            for total, place in zip(totals, places):
                c.store(place + row * columns, folded(np.add, total.get(), 1))
    return f.kernel(parts_of(columns, length))
