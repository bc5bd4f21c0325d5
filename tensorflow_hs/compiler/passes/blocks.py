"""Without machine code, a large loop runs through numpy in blocks, whose temporaries stay in the cache."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tensorflow_hs.compiler.passes.fuse import fuse
from tensorflow_hs.compiler.passes.nest import Nest, is_ordered
from tensorflow_hs.compiler.program import Fusion, Map, Program, Reduce
from tensorflow_hs.graph.dtypes import Array

BLOCK = 1 << 15  # elements


def in_blocks(program: Program) -> Program:
    """Fuses the large maps, and leaves those that found no partner as they were."""
    fused = fuse(program, _is_large)
    steps = (step.body[0] if isinstance(step, Fusion) and len(step.body) == 1 else step for step in fused.steps)
    return replace(fused, steps=tuple(steps))


def _is_large(step: Map | Reduce) -> bool:
    if any(view.varies for view in step.inputs) or step.inputs[0].size <= 2 * BLOCK:
        return False
    return isinstance(step, Map) or not is_ordered(step.function, step.outputs[0].dtype)


def blockwise(loop: Fusion) -> Callable[..., list[Array]]:
    """A function from the arrays of the inputs' buffers to the outputs."""
    nest = Nest.of(loop)
    views = [view._replace(shape=nest.sizes, strides=each) for view, (_, each) in zip(loop.inputs, nest.inputs)]
    rows = max(1, BLOCK // prod(nest.sizes[1:]))
    last_use = {operand: at for at, operation in enumerate(nest.operations) for operand in operation.operands}
    reduction, types = nest.reduction, [(output.shape, output.dtype) for output in loop.outputs]
    last_use.pop(reduction.operand if reduction else -1, None)

    def block(values: list[Any], targets: dict[int, Array]) -> list[Any]:
        for at, (function, operands, dtype) in enumerate(nest.operations):
            arguments, target = [values[operand] for operand in operands], targets.get(len(values))
            if isinstance(function, np.ufunc):
                values.append(function(*arguments, out=target))
            else:
                values.append(np.asarray(function(*arguments) if function is np.where else arguments[0], dtype))
                if target is not None:
                    target[...] = values[-1]
            for operand in operands:
                if last_use.get(operand) == at:
                    values[operand] = None
        return values

    def run(*arrays: Array) -> list[Array]:
        inputs = [view.of(array) for view, array in zip(views, arrays)]
        outputs = [np.empty(*each) for each in types]
        stores = {number: output.reshape(nest.sizes) for number, output in zip(nest.stores, outputs)}
        total = None
        for start in range(0, nest.sizes[0], rows):
            part = slice(start, start + rows)
            values = block([x[part] for x in inputs], {number: x[part] for number, x in stores.items()})
            if reduction:
                axes = tuple(axis for axis, stride in enumerate(reduction.strides) if not stride)
                piece = reduction.function.reduce(values[reduction.operand], axes, reduction.dtype, keepdims=True)
                if reduction.strides[0]:
                    outputs[-1].reshape(-1, *piece.shape[1:])[part] = piece
                elif total is None:  # doubles, so that the sum of the pieces is as accurate as each is
                    total = piece.astype(
                        np.result_type(piece, 0.0, np.float64) if piece.dtype.kind in "fc" else piece.dtype
                    )
                else:
                    reduction.function(total, piece, out=total)
        if total is not None:
            outputs[-1][...] = total.reshape(outputs[-1].shape)
        return outputs

    return run
