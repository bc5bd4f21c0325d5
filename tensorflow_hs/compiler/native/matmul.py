"""Matrix products, by tiles that fit the registers.

BLAS is as quick on large products, but a call costs more than a small product does, and its threads spin on the cores
that the loops between two products need.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from math import ceil, prod
from typing import TypeAlias

from tensorflow_hs.compiler.native.code import DType, Function, Index, Kernel, Local, Partial, Pointer, Vector, nearest
from tensorflow_hs.compiler.native.machine import REGISTER_BYTES, REGISTERS
from tensorflow_hs.compiler.sizes import parts_of, typical, upper, varies

Sizes: TypeAlias = tuple[int, ...]

_PANEL_BYTES = 16 << 10  # of the right operand: half of the first-level cache
_BLOCK_BYTES = 128 << 10  # of the left operand: a part of the second-level cache
_TASK_WORK = 1 << 17  # the multiplications that are worth handing to another thread


def tile_shape(dtype: DType, columns: int) -> tuple[int, int]:
    """The rows and lanes of the largest tile that leaves registers for the operands. The lanes fill whole registers."""
    lanes = REGISTER_BYTES // dtype.itemsize
    across = 2 if varies(columns) else min(ceil(columns / lanes), 4 if REGISTERS > 16 else 2)
    return min(8, REGISTERS * 3 // 4 // across), across * lanes


class Tile:
    """Sums of outer products, in registers."""

    def __init__(self, f: Function, dtype: DType, rows: int, lanes: int) -> None:
        self._sums = [Local(f.constant(0, dtype, lanes)) for _ in range(rows)]

    def add(self, left: Callable[[int], Vector], right: Vector) -> None:
        """Adds the number `left(row)` times the vector `right` to each row."""
        for row in range(len(self._sums)):
            self.add_to(row, left(row), right)

    def add_to(self, row: int, left: Vector, right: Vector) -> None:
        self._sums[row].set(right.fma(left, self._sums[row].get()))

    def add_rows(self, rows: Sequence[Vector]) -> None:
        for total, row in zip(self._sums, rows):
            old = total.get()
            total.set(old + row.resized(old.lanes))

    def rows(self) -> list[Vector]:
        return [total.get() for total in self._sums]


@lru_cache(maxsize=256)
def matmul(dtype: DType, sizes: Sizes, left: Sizes, right: Sizes) -> Kernel:
    """A kernel on (a, b, a @ b). `sizes` are (*batch, rows, depth, columns); `left` and `right` are strides."""
    *batch, rows, depth, columns = sizes
    m, k_, n = map(typical, sizes[-3:])
    height, lanes = tile_shape(dtype, columns)
    deepest = _PANEL_BYTES // (lanes * dtype.itemsize)
    deep = deepest if varies(depth) else _even(depth, deepest)
    tall, wide = _task_shape(m, k_, n, height, lanes, _BLOCK_BYTES // (deep * dtype.itemsize))
    down, across = parts_of(rows, tall), parts_of(columns, wide)
    matrices = max(1, min(typical(prod(batch)), _TASK_WORK // (m * k_ * n)))

    f = Function()
    row_part = f.part(f.task // across % down, tall, rows)
    column_part = f.part(f.task % across, wide, columns)
    far_apart = _distance(right[-2]) > 4 * lanes and (m > height or k_ * n > 1 << 16)
    ragged = varies(columns) or columns % (REGISTER_BYTES // dtype.itemsize)
    packs = right[-1] != 1 or (ragged and m > height) or far_apart
    panels = f.scratch(deep * wide, dtype)
    # Rows of a transposed operand are used again for each panel, and lie too far apart to stay in the cache.
    block = f.scratch(tall * deep, dtype) if _distance(left[-1]) > 64 and wide > 2 * lanes else None
    with f.loop(*f.part(f.task // (across * down), matrices, prod(batch))) as matrix:
        a = f.argument(0, dtype) + offset_of(matrix, batch, left)
        b = f.argument(1, dtype) + offset_of(matrix, batch, right)
        c = f.argument(2, dtype) + matrix * (rows * columns)
        with f.loop(0, depth, deep) as first:
            steps: Index = deep if not varies(depth) and depth % deep == 0 else (depth - first).intrinsic("smin", deep)
            a, b = a + first * left[-1], b + first * right[-2]
            if block:
                with f.loop(0, steps) as k:
                    for row, count in f.vectors(rows, height, row_part):
                        piece = a.load(row * left[-2] + k * left[-1], count, left[-2])
                        block.store((row - row_part[0]) * deep + k * height, piece)
            if packs:
                _pack(panels, b, right[-2:], steps, columns, column_part, deep)
            for column, width in _tiles(columns, lanes, column_part, alike=varies(columns)):
                source, pitch = (panels + (column - column_part[0]) * deep, lanes) if packs else (b + column, right[-2])
                for row, count in _tiles(rows, height, row_part, alike=varies(rows) or rows > 10 * height):
                    origin = block + (row - row_part[0]) * deep if block else a + row * left[-2]
                    apart, along = (1, height) if block else left[-2:]
                    places = [nearest(at, count) for at in range(count)]
                    starts = [origin + place * apart for place in places]
                    loaded = tile_shape(dtype, int(width))[1] if packs else width
                    tiles = _accumulate(steps, starts, along, source, pitch, loaded)
                    targets = [c + ((row + place) * columns + column) for place in places]
                    _store(tiles, targets, width, first > 0 if deep < upper(depth) else None)
    return f.kernel(parts_of(prod(batch), matrices) * down * across)


def _distance(stride: int) -> int:
    return max(typical(stride), typical(-stride))


def _tiles(size: int, length: int, part: tuple[Vector, Vector], *, alike: bool) -> Iterator[tuple[Vector, int]]:
    """As `Function.vectors`. If all are to be `alike`, the last shares the others' code, which halves the compiling."""
    start, stop = part
    if alike and size % length:
        with start.f.loop(start, stop, length) as index:
            yield index, Partial(length, stop - index)
    else:
        yield from start.f.vectors(size, length, part)


def _pack(
    panels: Pointer, b: Pointer, strides: Sizes, steps: Index, columns: int, part: tuple[Vector, Vector], deep: int
) -> None:
    """Copies a block of the right operand into panels of one tile's width, reading it in the order of its memory."""
    f, lanes, register = b.f, tile_shape(b.dtype, columns)[1], REGISTER_BYTES // b.dtype.itemsize
    start, stop = part

    def registers() -> Iterator[tuple[Vector, int]]:
        if varies(columns):  # it fills whole panels
            with f.loop(start, start + (stop - start + lanes - 1) // lanes * lanes, register) as column:
                yield column, Partial(register, stop - column)
        else:
            yield from f.vectors(columns, register, part)

    def put(k: Vector, column: Vector, piece: Vector) -> None:
        within = (column - start) % lanes
        panels.store((column - start - within) * deep + k * lanes + within, piece.resized(register))

    if strides[1] == 1:
        with f.loop(0, steps) as k:
            for column, width in registers():
                b.prefetch((k + 8) * strides[0] + column)
                put(k, column, b.load(k * strides[0] + column, width))
        return
    for column, width in registers():
        turned = steps - steps % 4 if strides[0] == 1 and width in (4, 8, 16) else 0
        if not isinstance(turned, int) or turned:
            with f.loop(0, turned, 4) as k:
                for step, piece in enumerate(_four_columns(b + (column * strides[1] + k), width, strides[1])):
                    put(k + step, column, piece)
        if not isinstance(steps, int) or turned != steps:
            with f.loop(turned, steps) as k:
                put(k, column, b.load(k * strides[0] + column * strides[1], width, strides[1]))


def _four_columns(matrix: Pointer, rows: int, pitch: int) -> list[Vector]:
    """Transposes blocks of four by four, which takes a quarter of the loads that picking out each element would."""

    def joined(chosen: range) -> Vector:
        if len(chosen) == 1:
            return matrix.load(nearest(chosen[0], rows) * pitch, 4)
        first, second = joined(chosen[: len(chosen) // 2]), joined(chosen[len(chosen) // 2 :])
        return first.pick(range(2 * first.lanes), second)

    def mixed(x: Vector, y: Vector, *lanes: int) -> Vector:
        return x.pick([block + lane % 4 + lane // 4 * rows for block in range(0, rows, 4) for lane in lanes], y)

    a, b, c, d = (joined(range(row, rows, 4)) for row in range(4))
    pairs = [(mixed(a, b, *lanes), mixed(c, d, *lanes)) for lanes in ((0, 4, 1, 5), (2, 6, 3, 7))]
    return [mixed(*pair, *lanes) for pair in pairs for lanes in ((0, 1, 4, 5), (2, 3, 6, 7))]


def _registers(dtype: DType, width: int) -> list[tuple[int, int]]:
    """The start and the lanes of each register that a row takes. LLVM is slow at a vector of several and a half."""
    lanes = REGISTER_BYTES // dtype.itemsize
    if isinstance(width, Partial):
        return [(start, Partial(lanes, width.count - start)) for start in range(0, width, lanes)]
    return [(start, min(lanes, width - start)) for start in range(0, width, lanes)]


def _accumulate(steps: Index, rows: Sequence[Pointer], along: int, b: Pointer, pitch: int, width: int) -> list[Tile]:
    """A tile for each register of the width."""
    lanes, registers = REGISTER_BYTES // b.dtype.itemsize, _registers(b.dtype, width)
    tiles = [Tile(b.f, b.dtype, len(rows), lanes) for _ in registers]
    with b.f.loop(0, steps) as k:
        pieces = [b.load(k * pitch + start, count).resized(lanes) for start, count in registers]
        for row, start in enumerate(rows):
            factor = start.load(k * along).spread(lanes)
            for tile, piece in zip(tiles, pieces):
                tile.add_to(row, factor, piece)
    return tiles


def _store(tiles: Sequence[Tile], rows: Sequence[Pointer], width: int, adding: Vector | None) -> None:
    """All loads come before all stores, since the last row may come more than once."""
    pieces = list(zip(tiles, _registers(rows[0].dtype, width)))
    if adding is not None:
        with adding.f.when(adding):
            for tile, (start, lanes) in pieces:
                tile.add_rows([row.load(start, lanes) for row in rows])
    sums = [tile.rows() for tile in tiles]
    for at, row in enumerate(rows):
        for totals, (_, (start, lanes)) in zip(sums, pieces):
            row.store(start, totals[at].resized(int(lanes)), lanes)


def _even(size: int, most: int, multiple: int = 1) -> int:
    """The length of parts of about equal length, at most about `most`, that make up `size`."""
    return ceil(size / ceil(size / most) / multiple) * multiple


def _task_shape(rows: int, depth: int, columns: int, height: int, lanes: int, most_rows: int) -> tuple[int, int]:
    """Halves the longer side of a task's block of the result until there are tasks enough to balance the threads."""
    tall, wide = _even(rows, min(most_rows, 256), height), _even(columns, 8 * lanes, lanes)
    while (
        ceil(rows / tall) * ceil(columns / wide) < 8 and min(tall, rows) * depth * min(wide, columns) > 2 * _TASK_WORK
    ):
        if wide > lanes and 2 * wide >= tall:
            wide = _even(columns, ceil(wide / lanes / 2) * lanes, lanes)
        elif tall > height:
            tall = _even(rows, ceil(tall / height / 2) * height, height)
        else:
            break
    return tall, wide


def offset_of(matrix: Vector, batch: Sequence[int], strides: Sizes) -> Index:
    """Where one of a batch starts."""
    if len(batch) == 1:
        return matrix * strides[0]
    terms = (matrix // prod(batch[axis + 1 :]) % size * strides[axis] for axis, size in enumerate(batch))
    return sum(terms, start=matrix.f.index(0))
