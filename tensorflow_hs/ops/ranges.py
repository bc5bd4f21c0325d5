"""Evenly spaced numbers."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import REALS, Array, DTypeLike, as_array, as_dtype
from tensorflow_hs.graph.op import BUILT_IN, Op
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients


class Range(Op):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tidx": 0}

    def infer(self, start: TensorType, limit: TensorType, delta: TensorType) -> TensorType:
        require(start, REALS)
        for x in (start, limit, delta):
            require_rank(x, 0, "a start, limit and step")
        dtype = same_dtype(start, limit, delta)
        if start.value is None or limit.value is None or delta.value is None:
            return TensorType(dtype, (None,))
        return TensorType(dtype, (_length(start.value, limit.value, delta.value),))

    def kernel(self, start: Array, limit: Array, delta: Array) -> Any:
        return start + np.arange(_length(start, limit, delta)).astype(start.dtype) * delta

    def gradient(self, dy: Tensor, y: Tensor, start: Tensor, limit: Tensor, delta: Tensor) -> Gradients:
        total = BUILT_IN["Sum"]()  # by name, since sums need `range` for their axes
        return [apply(total, dy, 0), None, apply(total, dy * ((y - start) / delta), 0)]


def _length(start: Array, limit: Array, delta: Array) -> int:
    first, last, step = start.item(), limit.item(), delta.item()
    if step and start.dtype.kind == "f":
        with np.errstate(all="ignore"):
            steps = float((limit - start) / delta)  # rounded in the dtype, as TensorFlow does
    else:
        steps = -((first - last) // step) if step else math.nan
    if not math.isfinite(steps) or (first > last if step > 0 else first < last):
        raise ShapeError(f"cannot get from {first} to {last} in steps of {step}.")
    return math.ceil(steps)


def range(
    start: TensorLike,
    limit: TensorLike | None = None,
    delta: TensorLike = 1,
    dtype: DTypeLike = None,
    **options: Unpack[OpOptions],
) -> Expr:
    """Evenly spaced numbers, from `start` up to but without `limit`.

    Args:
        start: The first number.
        limit: Where to stop. Without one, the numbers go from 0 up to `start`.
        delta: The step. As in TensorFlow, one that leads away from the limit is an error.
        dtype: By default, that of the three.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.range(1, 7, 2))).tolist()
        [1, 3, 5]
    """
    given = [0, start, delta] if limit is None else [start, limit, delta]
    if dtype is None:
        return apply(Range(), *alike(*given), **options)
    wanted = as_dtype(dtype)
    bounds = [to_tensor(x if isinstance(x, Tensor) else as_array(x, wanted)) for x in given]
    for x in bounds:
        if x.dtype is not None and x.dtype != wanted:
            raise DTypeError(f"`range` was asked for {wanted}, but a bound is {x.type}. Use `cast`.")
    return apply(Range(), *bounds, **options)
