"""A matrix product whose rows and depth are nests of strided axes, so that patches are read where they lie.

With the places of a window as rows and its taps as depth, that is a convolution. With the two swapped it is the
gradient of the filter, and with the taps on the side of the result, that of the input. Nothing is gathered first.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, prod, sqrt
from typing import NamedTuple

from tensorflow_hs.compiler.native.code import DType, Function, Kernel, Pointer, Vector
from tensorflow_hs.compiler.native.machine import REGISTER_BYTES, REGISTERS
from tensorflow_hs.compiler.native.matmul import Tile, tile_shape
from tensorflow_hs.compiler.native.spatial.sums import Span, tree_sum

TASKS = 16  # enough to balance the threads
TASK_ELEMENTS = 1 << 14  # the copying that is worth handing to another thread
_TASK_WORK = 1 << 18  # and the multiplications
_BLOCK_BYTES = 128 << 10  # of `a`, which stay in the second-level cache while each panel of `b` passes
_DEEP = 128  # steps of a long sum that are taken at a time
_RUN = 4 * _DEEP  # and the most that one running total takes
_UNROLLED = 12


class Axis(NamedTuple):
    """An index, and how many elements one step of it moves in each array of `c += a * b`."""

    size: int
    a: int = 0
    b: int = 0
    c: int = 0


@dataclass(frozen=True)
class Product:
    """The sum over `depth` of `a * b`, for each of `rows` and `columns`. Columns lie side by side in `c`."""

    dtype: DType
    rows: Sequence[Axis]
    depth: Sequence[Axis]
    columns: Axis
    start: int = 0
    """Where in `b` the first step lies, since a flipped filter is walked backwards."""

    @property
    def is_lanewise(self) -> bool:
        """Whether each column has an `a` of its own, as in a depthwise convolution."""
        return self.columns.a != 0

    @property
    def tile(self) -> tuple[int, int]:
        """Rows and lanes. A lanewise tile leaves registers for pixels, which several of its rows use."""
        if not self.is_lanewise:
            return tile_shape(self.dtype, self.columns.size)
        widest = 2 * REGISTER_BYTES // self.dtype.itemsize
        return REGISTERS // 4, tile_shape(self.dtype, min(self.columns.size, widest))[1]

    @property
    def lanes(self) -> int:
        return self.tile[1]

    @property
    def work(self) -> int:
        return _count([*self.rows, *self.depth]) * max(self.columns.size, self.lanes)

    @property
    def needs_packing(self) -> bool:
        """Whether the columns of `b` are apart, or its rows so long that a panel would crowd a few cache sets."""
        return self.start != 0 or self.columns.b != 1 or (self.columns.size > 4 * self.lanes and not self.is_lanewise)

    def packing(self) -> tuple[Kernel, int, Product]:
        """A kernel that copies `b` into panels of one tile's width, the size of the copy, and the product on it."""
        loops = [*self.rows, *self.depth]
        used = [loop for loop in loops if loop.b]
        steps, lanes, f = _count(used), self.lanes, Function()
        each = max(ceil(steps / TASKS), ceil(TASK_ELEMENTS / self.columns.size))
        with f.loop(*f.part(f.task, each, steps)) as step:
            source = f.argument(0, self.dtype) + (_moved(step, used)[1] + self.start)
            for column, width in f.vectors(self.columns.size, lanes):
                line = source.load(column * self.columns.b, width, self.columns.b)
                f.argument(1, self.dtype).store(column * steps + step * lanes, line.resized(lanes))
        pitches = (_count(used[at + 1 :]) * lanes for at in range(len(used)))
        loops = [loop._replace(b=next(pitches)) if loop.b else loop for loop in loops]
        rows, depth = loops[: len(self.rows)], loops[len(self.rows) :]
        packed = replace(self, rows=rows, depth=depth, columns=self.columns._replace(b=steps), start=0)
        return f.kernel(ceil(steps / each)), steps * ceil(self.columns.size / lanes) * lanes, packed

    def kernel(self) -> Kernel:
        """A kernel on (a, b, c) that fills `c`."""
        f, tiling = Function(), _Tiling(self, self.rows)
        row_bytes = max([loop.size for loop in self.depth], default=1) * self.dtype.itemsize
        most = max(_BLOCK_BYTES // (row_bytes * tiling.height), 8)
        tiles, columns, tasks = tiling.share(f, f.task, min(TASKS, self.work // _TASK_WORK), most)
        tiling.multiply(f, f.argument(2, self.dtype), tiles, columns, False)
        return f.kernel(tasks)

    def partial_kernel(self) -> tuple[Kernel, int]:
        """For a long sum with few results: a kernel that fills `c` with several partial sums, and their number."""
        f, tiling = Function(), _Tiling(self, self.rows)
        size, wanted = _count(self.rows) * self.columns.size, max(min(TASKS, self.work // _TASK_WORK), 1)
        block = ceil(_DEEP / tiling.inner.size)
        length = max(ceil(tiling.lines / min(wanted, max(_BLOCK_BYTES // size, 1))), block)
        parts = ceil(tiling.lines / length)
        block = max(block, int(sqrt(length / tiling.inner.size)))  # no more blocks than each has terms
        block = ceil(length / ceil(length / block))
        start, stop = f.part(f.task % parts, length, tiling.lines)
        tiles, columns, tasks = tiling.share(f, f.task // parts, wanted // parts, tiling.tiles)
        c = f.argument(2, self.dtype) + f.task % parts * size
        with f.loop(start, stop, block) as first:
            tiling.multiply(
                f, c, tiles, columns, first > start, (first, (first + block).intrinsic("smin", stop)), block
            )
        return f.kernel(parts * tasks), parts

    def adding_kernel(self) -> Kernel:
        """For rows that overlap in `c`. Only the first of `rows` keeps them apart, so tasks share that out."""
        images, *rows = self.rows
        f, tiling = Function(), _Tiling(self, rows, [images])
        each = ceil(images.size / max(min(TASKS, self.work // _TASK_WORK), 1))
        per_image, c = tiling.tiles // images.size, f.argument(2, self.dtype)
        with f.loop(*f.part(f.task, each, images.size)) as image:
            clear(c + image * images.c, images.c)
            tiling.multiply(f, c, (image * per_image, (image + 1) * per_image), None, True)
        return f.kernel(ceil(images.size / each))


class _Tiling:
    """A product cut into tiles that fit the registers. The rows of one tile are neighbours along one of the loops."""

    def __init__(self, product: Product, rows: Sequence[Axis], first: Sequence[Axis] = ()) -> None:
        self.product, tallest = product, product.tile[0]
        loops = [Axis(1), *_merged(rows)]
        # A tile of under four rows waits for its own sums, so it takes as long as one of four.
        _, at = min(
            (max(4 * ceil(loop.size / tallest) / loop.size, 1), -at) for at, loop in enumerate(loops) if not loop.b
        )
        self.along = loops.pop(-at)
        self.outer = [*first, *loops]
        self.height = ceil(self.along.size / ceil(self.along.size / tallest))
        self.per_line = ceil(self.along.size / self.height)
        self.tiles = _count(self.outer) * self.per_line
        *self.depth, self.inner = _split(_merged(product.depth) or [Axis(1)])
        self.lines = _count(self.depth)

    def share(
        self, f: Function, task: Vector, wanted: int, most_tiles: int
    ) -> tuple[tuple[Vector, Vector], tuple[Vector, Vector], int]:
        """One task's tiles and columns, and the number of tasks. Columns are shared out when rows are few."""
        size, lanes = self.product.columns.size, self.product.lanes
        tall = min(max(ceil(self.tiles / max(wanted, 1)), 16), most_tiles)
        down = ceil(self.tiles / tall)
        wide = ceil(size / max(wanted // down, 1) / lanes) * lanes
        tiles = f.part(task % down, ceil(self.tiles / down), self.tiles)
        return tiles, f.part(task // down, wide, size), down * ceil(size / wide)

    def multiply(
        self,
        f: Function,
        c: Pointer,
        tiles: tuple[Vector, Vector],
        columns: tuple[Vector, Vector] | None,
        adding: Vector | bool,
        lines: Span | None = None,
        most_lines: int = 0,
    ) -> None:
        """Writes, or adds, the sums for some tiles and columns: over all the depth, or over some lines of it."""
        product, along = self.product, self.along
        a, b = f.argument(0, product.dtype), f.argument(1, product.dtype)
        for number, column, width in self._visits(f, tiles, columns):
            row = number % self.per_line * self.height
            in_a, in_b, in_c = _moved(number // self.per_line, self.outer)
            left = a + (in_a + row * along.a + column * product.columns.a)
            right = b + (in_b + column * product.columns.b)
            for height in self._heights(row):
                sums = self._sums(left, right, height, width, lines or (0, self.lines), most_lines or self.lines)
                _store(c + (in_c + row * along.c + column), along.c, sums, adding)

    def _visits(
        self, f: Function, tiles: Span, columns: tuple[Vector, Vector] | None
    ) -> Iterator[tuple[Vector, Vector, int]]:
        """Yields a tile's number, first column and width: in the order of `a` if lanewise, else by panels of `b`."""
        each_panel = partial(f.vectors, self.product.columns.size, self.product.lanes, columns)
        if self.product.is_lanewise:
            with f.loop(*tiles) as number:
                yield from ((number, column, width) for column, width in each_panel())
        else:
            for column, width in each_panel():
                with f.loop(*tiles) as number:
                    yield number, column, width

    def _heights(self, row: Vector) -> Iterator[int]:
        rest = self.along.size % self.height
        with row.f.when(row < self.along.size - rest if rest else True):
            yield self.height
        if rest:
            with row.f.when(row.equals(self.along.size - rest)):
                yield rest

    def _sums(self, a: Pointer, b: Pointer, height: int, width: int, lines: Span, most_lines: int) -> list[Vector]:
        zeros, length = [a.f.constant(0, a.dtype, tile_shape(a.dtype, width)[1])] * height, self.inner.size

        def over_lines(lines: Span) -> list[Vector]:
            return tree_sum(zeros, (0, length), length, _RUN, partial(self._run, a, b, height, width, lines))

        sums = tree_sum(zeros, lines, most_lines, max(_RUN // length, 1), over_lines)
        return [total.resized(width) for total in sums]

    def _run(self, a: Pointer, b: Pointer, height: int, width: int, lines: Span, steps: Span) -> list[Vector]:
        """The sums over some steps of some lines, as running totals in registers."""
        f, lanes, inner = a.f, tile_shape(self.product.dtype, width)[1], self.inner
        tile = Tile(f, self.product.dtype, height, lanes)
        lanewise, padded = self.product.columns.a, self.product.columns.b != 1

        def step(a: Pointer, b: Pointer) -> None:
            def left(row: int) -> Vector:
                return a.load(row * self.along.a, width).resized(lanes) if lanewise else a.load(row * self.along.a)

            tile.add(left, b.load(0, lanes if padded else width).resized(lanes))

        with f.loop(*lines) as line:
            in_a, in_b, _ = _moved(line, self.depth)
            a, b = a + in_a, b + in_b
            if inner.size <= _UNROLLED:
                for k in range(inner.size):
                    step(a + k * inner.a, b + k * inner.b)
            else:
                with f.loop(*steps) as at:
                    step(a + at * inner.a, b + at * inner.b)
        return tile.rows()


def clear(target: Pointer, size: int) -> None:
    """Writes zeros."""
    for at, lanes in target.f.vectors(size, 16):
        target.store(at, target.f.constant(0, target.dtype, lanes))


def indices(number: Vector, sizes: Sequence[int]) -> list[Vector]:
    """`np.unravel_index`."""
    found = []
    for size in reversed(sizes[1:]):
        found.append(number % size)
        number //= size
    return [number, *reversed(found)] if sizes else []


def _store(c: Pointer, pitch: int, sums: list[Vector], adding: Vector | bool) -> None:
    for row, total in enumerate(sums):
        if adding is not False:  # with no branch, across which LLVM would carry an odd number of lanes one by one
            added = c.load(row * pitch, total.lanes) + total
            total = added if adding is True else adding.where(added, total)
        c.store(row * pitch, total)


def _count(loops: Sequence[Axis]) -> int:
    return prod(loop.size for loop in loops)


def _moved(number: Vector, loops: Sequence[Axis]) -> list[Vector]:
    """How far into `a`, `b` and `c` the given round of a nest of loops is."""
    loops = [loop for loop in loops if loop.size > 1]
    rounds = list(zip(indices(number, [loop.size for loop in loops]), loops))
    return [sum((i * loop[at] for i, loop in rounds if loop[at]), number.f.index(0)) for at in (1, 2, 3)]


def _merged(loops: Sequence[Axis]) -> list[Axis]:
    """The same nest, with one loop for any two that walk every array as one would."""
    merged: list[Axis] = []
    for loop in loops:
        if merged and merged[-1][1:] == tuple(step * loop.size for step in loop[1:]):
            merged[-1] = loop._replace(size=merged[-1].size * loop.size)
        elif loop.size > 1:
            merged.append(loop)
    return merged


def _split(loops: list[Axis]) -> list[Axis]:
    """The same nest, with a long innermost loop cut in two if its size has a factor, so that it can be shared out."""
    *outer, last = loops
    size = next((size for size in range(_DEEP, _UNROLLED, -1) if last.size % size == 0), last.size)
    if last.size <= _RUN:
        return loops
    return [*outer, Axis(last.size // size, last.a * size, last.b * size), last._replace(size=size)]
