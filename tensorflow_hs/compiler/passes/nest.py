"""A loop with its buffers left out, so that equal loops, as in an unrolled network, get one kernel."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.compiler.program import Fusion, Insert, Map, Reduce
from tensorflow_hs.compiler.views import Sizes, merged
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
    targets: tuple[Sizes, ...] = ()
    """The strides of each store."""

    @classmethod
    def of(cls, loop: Fusion, lead: int = 0) -> Nest:
        """Without its first `lead` axes, and with as few others as the strides allow."""
        last, maps = loop.body[-1], [step for step in loop.body if isinstance(step, Map)]
        number = {view: at for at, view in enumerate([*loop.inputs, *(step.outputs[0].whole for step in maps)])}
        outputs = [output.whole for output in loop.outputs]
        stores = [number[output] for output in outputs if output in number]
        views = [*loop.inputs, *outputs[:-1], last.part if isinstance(last, Insert) else outputs[-1]]
        axes = merged(loop.shape[lead:], [view.strides[lead:] for view in views])
        strides = list(zip(*(each for _, each in axes)))
        return cls(
            tuple(size for size, _ in axes),
            tuple(zip((view.dtype for view in loop.inputs), strides)),
            tuple(Operation(m.function, tuple(number[view] for view in m.inputs), m.outputs[0].dtype) for m in maps),
            tuple(stores),
            Reduction(last.function, number[last.inputs[0]], last.outputs[0].dtype, strides[-1])
            if isinstance(last, Reduce)
            else None,
            tuple(strides[len(loop.inputs) :][: len(stores)]),
        )
