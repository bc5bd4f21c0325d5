"""Chooses machine code for each step that can have it. The rest stay with numpy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from tensorflow_hs.compiler.native import ufuncs
from tensorflow_hs.compiler.native.loops import compile_copy, compile_loop
from tensorflow_hs.compiler.native.matmul import matmul
from tensorflow_hs.compiler.nest import Nest
from tensorflow_hs.compiler.program import Concat, Fusion, Map, MatMul, Program, Reduce, Routine, Step, describe
from tensorflow_hs.compiler.views import Buffer, merged, packed

LARGE_PRODUCT = 1 << 31  # multiplications, from which BLAS is the quicker
LARGE_MATRIX = 1 << 17  # likewise, the elements of a matrix that one row multiplies


def is_supported(step: Map | Reduce) -> bool:
    return ufuncs.supports(step.function, [x.dtype for x in step.inputs], step.outputs[0].dtype, step.inputs[0].size)


def lower(program: Program) -> Program:
    return replace(program, steps=tuple(lowered for step in program.steps for lowered in _lower(step)))


def _lower(step: Step) -> Iterator[Step]:
    if isinstance(step, Fusion):
        yield from _loop(step)
    elif isinstance(step, MatMul) and step.outputs[0].dtype.char in "fd":
        a, b = step.inputs
        if a.size * b.shape[-1] >= LARGE_PRODUCT or (a.shape[:-1] == (1,) and b.size >= LARGE_MATRIX):
            yield step
        else:
            kernel = matmul(a.dtype, (*a.shape, b.shape[-1]), a.strides, b.strides)
            yield Routine(step.inputs, step.outputs, kernel, describe(step))
    elif isinstance(step, Concat) and ufuncs.is_native(step.outputs[0].dtype):
        target, start = packed(step.outputs[0].shape), 0
        for part in step.inputs:
            sizes, strides = zip(*merged(part.shape, [part.strides, target]))
            kernel = compile_copy(part.dtype, sizes, *zip(*strides))
            yield Routine((part,), step.outputs, kernel, describe(step), offset=start * target[step.axis])
            start += part.shape[step.axis]
    else:
        yield step


def _loop(loop: Fusion) -> Iterator[Routine]:
    compiled = compile_loop(Nest.of(loop))
    if compiled.rest is None:
        yield Routine(loop.inputs, loop.outputs, compiled.kernel, describe(loop), in_place=True)
    else:
        parts = Buffer(compiled.rest.inputs[0][0], compiled.rest.sizes)
        yield Routine(loop.inputs, (*loop.outputs[:-1], parts), compiled.kernel, describe(loop), in_place=True)
        yield Routine((parts.whole,), loop.outputs[-1:], compile_loop(compiled.rest, threaded=False).kernel, "combine")
