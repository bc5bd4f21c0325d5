"""Chooses machine code for each step that can have it. The rest stay with numpy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from tensorflow_hs.compiler.native import indexing, thin, ufuncs
from tensorflow_hs.compiler.native.code import INDEX
from tensorflow_hs.compiler.native.loops import compile_loop, sum_of_parts
from tensorflow_hs.compiler.native.matmul import matmul
from tensorflow_hs.compiler.native.rowwise import compile_rows
from tensorflow_hs.compiler.passes.nest import Nest
from tensorflow_hs.compiler.program import (
    AddAt,
    Concat,
    Fusion,
    Insert,
    Map,
    MatMul,
    Program,
    Reduce,
    Routine,
    RowWise,
    Step,
    Take,
    describe,
)
from tensorflow_hs.compiler.sizes import typical, upper
from tensorflow_hs.compiler.views import Buffer

LARGE_PRODUCT = 1 << 31  # multiplications, from which BLAS is the quicker
LARGE_MATRIX = 1 << 16  # elements of a matrix that a few rows take longer to read than to multiply by
FEW_ROWS = 8
SHORT_SUM = 256  # terms that floats can add up one after another


def is_supported(step: Map | Reduce) -> bool:
    dtypes, size = [x.dtype for x in step.inputs], typical(step.inputs[0].size)
    return ufuncs.supports(step.function, dtypes, step.outputs[0].dtype, size)


def as_inserts(program: Program) -> Program:
    """A concatenation becomes a copy of each part, so that the loop which makes a part can write it in its place."""
    steps: list[Step] = []
    for step in program.steps:
        steps += _inserts(step) if isinstance(step, Concat) and ufuncs.is_native(step.outputs[0].dtype) else [step]
    return replace(program, steps=tuple(steps))


def _inserts(step: Concat) -> Iterator[Insert]:
    """If it is mostly padding, all of it is filled first. Then one kernel serves, wherever the rest lies."""
    whole, start = step.outputs[0].whole, 0
    fill = next((x._replace(shape=whole.shape) for x in step.inputs if not any(x.strides)), None)
    padding = [part for part in step.inputs if part._replace(shape=whole.shape) == fill]
    if fill and 4 * sum(typical(part.size) for part in padding) > 3 * typical(whole.size):
        yield Insert((fill,), step.outputs, np.array, whole)
    else:
        padding = []
    for part in step.inputs:
        if part not in padding:
            yield Insert((part,), step.outputs, np.array, whole.cut(step.axis, start, part.shape[step.axis]))
        start += part.shape[step.axis]


def lower(program: Program) -> Program:
    return replace(program, steps=tuple(lowered for step in program.steps for lowered in _lower(step)))


def _lower(step: Step) -> Iterator[Step]:
    if isinstance(step, Fusion):
        yield from _loop(step)
    elif isinstance(step, RowWise):
        yield Routine(step.inputs, step.outputs, compile_rows(step), describe(step))
    elif isinstance(step, MatMul) and step.outputs[0].dtype.char in "fd":
        yield from _product(step)
    elif isinstance(step, Take) and ufuncs.is_native(step.outputs[0].dtype):
        x, indices = step.inputs
        kernel = indexing.take(x.dtype, x.shape, x.strides, indices.dtype, indices.size)
        yield Routine(step.inputs, step.outputs, kernel, describe(step))
    elif isinstance(step, AddAt) and ufuncs.is_native(step.outputs[0].dtype):
        yield from _add_at(step)
    else:
        yield step


def _loop(loop: Fusion) -> Iterator[Routine]:
    compiled, last = compile_loop(Nest.of(loop)), loop.body[-1]
    if isinstance(last, Insert):
        yield Routine(loop.inputs, loop.outputs, compiled.kernel, describe(loop), offset=last.part.offset)
    elif compiled.rest is None:
        yield Routine(loop.inputs, loop.outputs, compiled.kernel, describe(loop), in_place=True)
    else:
        parts = Buffer(compiled.rest.inputs[0][0], compiled.rest.sizes)
        yield Routine(loop.inputs, (*loop.outputs[:-1], parts), compiled.kernel, describe(loop), in_place=True)
        yield _combined(parts, compiled.rest, loop.outputs[-1])


def _combined(parts: Buffer, nest: Nest, output: Buffer) -> Routine:
    return Routine((parts.whole,), (output,), compile_loop(nest, threaded=False).kernel, "combine")


def _product(step: MatMul) -> Iterator[Step]:
    (a, b), (c,), label = step.inputs, step.outputs, describe(step)
    sizes, (down, along) = (*a.shape, b.shape[-1]), b.strides[-2:]
    is_thin = len(sizes) == 3 and upper(sizes[0]) <= FEW_ROWS
    if is_thin and along == 1 and typical(b.size) >= LARGE_MATRIX and typical(sizes[2]) >= 128:
        kernel, count = thin.by_rows(a.dtype, sizes, a.strides, down)
        parts = Buffer(c.dtype, (count, *c.shape))
        yield Routine(step.inputs, (parts,), kernel, label)
        yield _combined(parts, sum_of_parts(count, prod(c.shape), c.dtype, np.add, c.dtype), c)
    elif is_thin and down == 1 and a.strides[1] == 1 and typical(sizes[1]) >= 32:
        yield Routine(step.inputs, step.outputs, thin.by_columns(a.dtype, sizes, a.strides, along), label)
    elif typical(prod(sizes)) < LARGE_PRODUCT:
        yield Routine(step.inputs, step.outputs, matmul(a.dtype, sizes, a.strides, b.strides), label)
    else:
        yield step


def _add_at(step: AddAt) -> Iterator[Routine]:
    (x, indices, rows), (output,) = step.inputs, step.outputs
    height, width, count = x.shape[0], prod(x.shape[1:]), indices.size
    yield from _loop(Fusion((x,), step.outputs, (Insert((x,), step.outputs, np.array, output.whole),)))
    if x.dtype != np.float32 or upper(count) <= SHORT_SUM:
        yield Routine(
            (indices, rows), (output,), indexing.add_at(x.dtype, height, width, indices.dtype, count), "add.at"
        )
    else:
        starts, order = Buffer(INDEX, (height + 2,)), Buffer(INDEX, (count,))
        yield Routine((indices,), (starts, order), indexing.sort(height, indices.dtype, count), "sort")
        yield Routine(
            (starts.whole, order.whole, rows), (output,), indexing.add_sorted(x.dtype, height, width), "add.at"
        )
