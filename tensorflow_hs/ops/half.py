"""float16 has three digits, and ends at 65,504. So a rule of several steps works in float32, and rounds once."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tensorflow_hs.building.apply import apply, apply_many
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.ops.casting import cast, in_float32, widened
from tensorflow_hs.ops.fills import filled_like, is_zeros

Rule = TypeVar("Rule", bound=Callable[..., Any])


def wide_kernel(kernel: Rule) -> Rule:
    """For a kernel whose outputs have the dtype of its first input."""

    @functools.wraps(kernel)
    def rounded_once(op: Op, first: Array, *others: Array) -> Any:
        if first.dtype != np.float16:
            return kernel(op, first, *others)
        made = kernel(op, widened(first), *map(widened, others))
        return made.astype(first.dtype) if op.outputs is None else [y.astype(first.dtype) for y in made]

    return rounded_once  # type: ignore[return-value]


def wide_gradient(gradient: Rule) -> Rule:
    """For a gradient. If it uses the output, that is computed again, since the rounded one may have lost the slope."""

    @functools.wraps(gradient)
    def rounded_once(op: Op, dy: Any, y: Any, *inputs: Tensor) -> Any:
        if inputs[0].dtype != np.float16:
            return gradient(op, dy, y, *inputs)
        wide = [in_float32(x) for x in inputs]
        if op.outputs is None:
            terms = gradient(op, in_float32(dy), apply(op, *wide), *wide)
        else:
            ys = apply_many(op, *wide)
            terms = gradient(
                op, [filled_like(y, 0) if is_zeros(d) else in_float32(d) for d, y in zip(dy, ys)], ys, *wide
            )
        return [cast(term, x.dtype) if isinstance(term, Tensor) else term for term, x in zip(terms, inputs)]

    return rounded_once  # type: ignore[return-value]
