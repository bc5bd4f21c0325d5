"""The kernel that takes each row through several loops."""

from __future__ import annotations

from functools import lru_cache
from math import prod
from typing import NamedTuple

from tensorflow_hs.compiler.native.code import DType, Function, Kernel, Pointer, Vector
from tensorflow_hs.compiler.native.loops import TASK_WORK, work, write_loop
from tensorflow_hs.compiler.native.matmul import offset_of
from tensorflow_hs.compiler.passes.nest import Nest
from tensorflow_hs.compiler.passes.rows import leading_axes
from tensorflow_hs.compiler.program import RowWise
from tensorflow_hs.compiler.sizes import parts_of, typical, upper
from tensorflow_hs.compiler.views import Sizes, merged

_BLOCK_BYTES = 16 << 10


class _Operand(NamedTuple):
    """Where a row starts. The arrays are numbered: first the kernel's arguments, then those that hold a few rows."""

    array: int
    offset: int
    sizes: Sizes
    strides: Sizes


def compile_rows(step: RowWise) -> Kernel:
    """A kernel that takes the step's inputs and then its outputs."""
    arguments = [*(view.buffer for view in step.inputs), *step.outputs]
    inner = [y for loop in step.loops for y in loop.outputs if y not in step.outputs]
    number = {buffer: at for at, buffer in enumerate([*arguments, *inner])}
    stages = []
    for loop in step.loops:
        lead, operands = leading_axes(loop, step.rows) or 0, []
        for view in (*loop.inputs, *(output.whole for output in loop.outputs)):
            axes = [] if view.buffer in inner else merged(view.shape[:lead], [view.strides[:lead]])
            sizes, strides = tuple(size for size, _ in axes), tuple(stride for _, (stride,) in axes)
            operands.append(_Operand(number[view.buffer], view.offset, sizes, strides))
        stages.append((Nest.of(loop, lead), tuple(operands)))
    temporaries = tuple((upper(prod(buffer.shape) // step.rows), buffer.dtype) for buffer in inner)
    return _kernel(step.rows, tuple(buffer.dtype for buffer in arguments), temporaries, tuple(stages))


@lru_cache(maxsize=256)
def _kernel(
    rows: int,
    arguments: tuple[DType, ...],
    temporaries: tuple[tuple[int, DType], ...],
    stages: tuple[tuple[Nest, tuple[_Operand, ...]], ...],
) -> Kernel:
    f, row_bytes = Function(), sum(size * dtype.itemsize for size, dtype in temporaries)
    # A few short rows take each loop together, so that one need not wait for the last results of another.
    block = max(1, min(8, _BLOCK_BYTES // max(row_bytes, 1), _BLOCK_BYTES // work(stages[0][0])))
    length = parts_of(max(1, TASK_WORK // sum(work(nest) for nest, _ in stages), typical(rows) // 64), block) * block
    given = [f.argument(at, dtype) for at, dtype in enumerate(arguments)]
    own = [(f.scratch(block * size, dtype), size) for size, dtype in temporaries]

    def start(x: _Operand, first: Vector, row: Vector) -> Pointer:
        if x.array < len(given):
            return given[x.array] + x.offset + offset_of(row, x.sizes, x.strides)
        array, size = own[x.array - len(given)]
        return array + x.offset + (row - first) * size

    with f.loop(*f.part(f.task, length, rows), block) as first:
        for nest, operands in stages:
            with f.loop(first, (first + block).intrinsic("smin", rows)) as row:
                write_loop(nest, [start(x, first, row) for x in operands])
    return f.kernel(parts_of(rows, length))
