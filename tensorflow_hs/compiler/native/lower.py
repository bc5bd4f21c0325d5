"""Chooses machine code for each step that can have it. The rest stay with numpy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod

from tensorflow_hs.compiler.native import rows, ufuncs
from tensorflow_hs.compiler.native.loops import compile_copy, compile_loop
from tensorflow_hs.compiler.native.matmul import matmul
from tensorflow_hs.compiler.nest import Nest
from tensorflow_hs.compiler.program import (
    AddAt,
    Concat,
    Fusion,
    Map,
    MatMul,
    Program,
    Reduce,
    Routine,
    Step,
    Take,
    describe,
)
from tensorflow_hs.compiler.sizes import typical
from tensorflow_hs.compiler.views import Buffer, View, merged, packed

LARGE_PRODUCT = 1 << 31  # multiplications, from which BLAS is the quicker
LARGE_MATRIX = 1 << 17  # likewise, the elements of a matrix that one row multiplies


def is_supported(step: Map | Reduce) -> bool:
    dtypes, size = [x.dtype for x in step.inputs], typical(step.inputs[0].size)
    return ufuncs.supports(step.function, dtypes, step.outputs[0].dtype, size)


def lower(program: Program) -> Program:
    return replace(program, steps=tuple(lowered for step in program.steps for lowered in _lower(step)))


def _lower(step: Step) -> Iterator[Step]:
    if isinstance(step, Fusion):
        yield from _loop(step)
    elif isinstance(step, MatMul) and step.outputs[0].dtype.char in "fd":
        a, b = step.inputs
        is_one_row = a.shape[:-1] == (1,)
        if typical(a.size * b.shape[-1]) >= LARGE_PRODUCT or (is_one_row and typical(b.size) >= LARGE_MATRIX):
            yield step
        else:
            kernel = matmul(a.dtype, (*a.shape, b.shape[-1]), a.strides, b.strides)
            yield Routine(step.inputs, step.outputs, kernel, describe(step))
    elif isinstance(step, Concat) and ufuncs.is_native(step.outputs[0].dtype):
        start = 0
        for part in step.inputs:
            yield _copy(step, part, start * packed(step.outputs[0].shape)[step.axis])
            start += part.shape[step.axis]
    elif isinstance(step, Take) and ufuncs.is_native(step.outputs[0].dtype):
        x, indices = step.inputs
        yield Routine(
            step.inputs, step.outputs, rows.take(x.dtype, x.shape, x.strides, indices.dtype, indices.size), "take"
        )
    elif isinstance(step, AddAt) and ufuncs.is_native(step.outputs[0].dtype):
        x, indices, _ = step.inputs
        yield _copy(step, x, 0)
        kernel = rows.add_at(x.dtype, x.shape[0], prod(x.shape[1:]), indices.dtype, indices.size)
        yield Routine(step.inputs[1:], step.outputs, kernel, "add.at")
    else:
        yield step


def _copy(step: Step, part: View, offset: int) -> Routine:
    """Into a part of the step's output."""
    sizes, strides = zip(*merged(part.shape, [part.strides, packed(step.outputs[0].shape)]))
    return Routine((part,), step.outputs, compile_copy(part.dtype, sizes, *zip(*strides)), "copy", offset=offset)


def _loop(loop: Fusion) -> Iterator[Routine]:
    compiled = compile_loop(Nest.of(loop))
    if compiled.rest is None:
        yield Routine(loop.inputs, loop.outputs, compiled.kernel, describe(loop), in_place=True)
    else:
        parts = Buffer(compiled.rest.inputs[0][0], compiled.rest.sizes)
        yield Routine(loop.inputs, (*loop.outputs[:-1], parts), compiled.kernel, describe(loop), in_place=True)
        yield Routine((parts.whole,), loop.outputs[-1:], compile_loop(compiled.rest, threaded=False).kernel, "combine")
