"""A loop with its buffers left out, so that equal loops, as in an unrolled network, get one kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.compiler.program import Fusion, Map, Reduce
from tensorflow_hs.compiler.views import Sizes, merged, packed
from tensorflow_hs.graph.dtypes import DType


class Operation(NamedTuple):
    function: Callable[..., Any]
    operands: tuple[int, ...]
    dtype: DType


class Reduction(NamedTuple):
    function: np.ufunc
    operand: int
    dtype: DType
    strides: Sizes
    """Of the output, which are 0 on the axes that are reduced."""


def is_ordered(function: object, dtype: DType) -> bool:
    """Whether a reduction may give quite another result if it takes its terms in another order."""
    return function is np.multiply and dtype.kind in "fc"


@dataclass(frozen=True)
class Nest:
    """Values are numbered: first the inputs, then the operations. The outputs are the stores, then the reduction."""

    sizes: Sizes
    inputs: tuple[tuple[DType, Sizes], ...]
    operations: tuple[Operation, ...]
    stores: tuple[int, ...]
    reduction: Reduction | None

    @classmethod
    def of(cls, loop: Fusion) -> Nest:
        """With as few axes as the strides allow."""
        last = loop.body[-1]
        axes = merged(last.inputs[0].shape, [*(view.strides for view in loop.inputs), packed(last.outputs[0].shape)])
        *strides, result_strides = zip(*(each for _, each in axes))
        maps = [step for step in loop.body if isinstance(step, Map)]
        number = {view: at for at, view in enumerate([*loop.inputs, *(step.outputs[0].whole for step in maps)])}
        return cls(
            tuple(size for size, _ in axes),
            tuple(zip((view.dtype for view in loop.inputs), strides)),
            tuple(Operation(m.function, tuple(number[view] for view in m.inputs), m.outputs[0].dtype) for m in maps),
            tuple(number[output.whole] for output in loop.outputs if output.whole in number),
            Reduction(last.function, number[last.inputs[0]], last.outputs[0].dtype, result_strides)
            if isinstance(last, Reduce)
            else None,
        )
