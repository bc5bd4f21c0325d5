"""Clipping by global norm: gradients are scaled down together, so a step keeps its direction."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.state import render
from tensorflow_hs.building.tensor import Expr, Ref, Tensor, TensorLike, Variable, not_a_tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT, as_dtype
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.graph.types import require, require_rank
from tensorflow_hs.monad.action import is_function
from tensorflow_hs.ops.arithmetic import square
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.composed import named
from tensorflow_hs.ops.exponentials import sqrt
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.train.minimize import Minimizer
from tensorflow_hs.train.updates import NamedUpdate, Update
from tensorflow_hs.transforms.gradients import listed

_WIDE = np.dtype(np.float64)  # the gradients that most need clipping have squares that overflow their own dtype


def global_norm(tensors: Iterable[TensorLike]) -> Expr:
    """The length of the vector that all their elements make: a measure of a whole model's gradient.

    Args:
        tensors: A list of float or complex tensors, of any shapes.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.global_norm([[3.0], 4.0])))
        np.float32(5.0)
    """
    parts = _parts(tensors)
    return _norm(_sum_of_squares(parts), parts)


def clip_by_global_norm(tensors: Iterable[TensorLike], clip_norm: TensorLike) -> tuple[list[Expr], Expr]:
    """The tensors, scaled down so that their global norm is at most `clip_norm`; and the norm that they had.

    If that norm is not finite, every element becomes NaN, as in TensorFlow.

    Args:
        tensors: A list of float or complex tensors, such as gradients.
        clip_norm: The largest global norm that is let through.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.clip_by_global_norm([6.0, 8.0], 5)))
        ([np.float32(3.0), np.float32(4.0)], np.float32(10.0))
    """
    parts, limit = _parts(tensors), _limit(clip_norm)
    total = _sum_of_squares(parts)
    scale = 1 / sqrt(maximum(total / square(limit), 1)) + (total - total)
    return [_scaled(x, scale) for x in parts], _norm(total, parts)


def with_clipping(clip_norm: TensorLike, minimizer: Minimizer) -> Update:
    """The minimizer that clips the gradients by their global norm, and hands them to another.

    It keeps one bad batch from undoing a long training.

    Args:
        clip_norm: The largest global norm that is let through.
        minimizer: The one that takes the step.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.with_clipping(1.0, hs.adam())
        <Minimizer adam, clipped>
    """
    if not is_function(minimizer):
        raise not_a_tensor(minimizer, "a minimizer, such as `adam(0.01)`, after the norm")
    limit = _limit(clip_norm)

    @action
    def update(variables: Sequence[Variable | Ref], gradients: Sequence[Tensor]) -> BuildDo[ControlNode]:
        clipped = yield from Build.traverse(render, clip_by_global_norm(gradients, limit)[0])
        return (yield from minimizer(variables, clipped))

    return NamedUpdate(f"{minimizer.name if isinstance(minimizer, NamedUpdate) else 'of your own'}, clipped", update)


def _parts(tensors: Iterable[TensorLike]) -> list[Tensor]:
    parts = [to_tensor(x) for x in listed(tensors)]
    with named("global_norm"):
        if not parts:
            raise BuildError("needs at least one tensor.")
        for x in parts:
            as_dtype(x.dtype)
            require(x.type, INEXACT)
    return parts


def _limit(clip_norm: TensorLike) -> Tensor:
    limit = to_tensor(clip_norm, _WIDE)
    with named("clip_by_global_norm"):
        require_rank(limit.type, 0, "a clip_norm")
        if limit.type.value is not None and not limit.type.value > 0:
            raise BuildError(f"needs a clip_norm above 0, but got {limit.type.value}.")
    return limit if limit.dtype == _WIDE else cast(limit, _WIDE)


def _scaled(x: Tensor, scale: Tensor) -> Expr:
    dtype = np.promote_types(as_dtype(x.dtype), FLOAT32)  # in float16, a small scale would be 0
    return cast(cast(x, dtype) * cast(scale, dtype), x.dtype)


def _sum_of_squares(parts: Sequence[Tensor]) -> Expr:
    reals = [abs(x) if as_dtype(x.dtype).kind == "c" else x for x in parts]
    return reduce(add, [reduce_sum(square(cast(x, _WIDE))) for x in reals])


def _norm(total: Tensor, parts: Sequence[Tensor]) -> Expr:
    return cast(sqrt(total), np.finfo(np.result_type(*[as_dtype(x.dtype) for x in parts])).dtype)
