"""A schedule is any function from the count of steps taken so far, an int64 scalar, to a rate.

A minimizer takes one in the place of a rate, and does the counting. Those that are made here give float32.

>>> import tensorflow_hs as hs
>>> hs.adam(hs.schedules.cosine(0.01, steps=1000, warmup=50))
<Minimizer adam>
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from numbers import Real
from typing import TypeAlias

import numpy as np

from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import FLOAT32, INT32
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.piecewise import clip_by_value
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import expand_dims
from tensorflow_hs.ops.trigonometry import cos

__all__ = ["Schedule", "cosine", "exponential", "linear", "piecewise"]

Schedule: TypeAlias = Callable[[Tensor], TensorLike]
"""Takes the count of steps taken so far, which is 0 at the first step, and gives that step's rate."""

_Formula: TypeAlias = Callable[[TensorLike], Expr]


def linear(start: float, end: float, steps: int) -> _Formula:
    """A rate that goes in a line from one value to another, and then stays.

    Args:
        start: The rate of the first step.
        end: The rate once `steps` have been taken.
        steps: How many steps that takes.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.schedules.linear(4.0, 1.0, 3)([0, 1, 2, 3, 4])))
        array([4., 3., 2., 1., 1.], dtype=float32)
    """
    start, end, steps = _number("start", start), _number("end", end), _count("steps", steps, 1)
    return _rounded(lambda taken: start + (end - start) * _progress(taken, 0, steps))


def cosine(peak: float, steps: int, warmup: int = 0, end: float = 0.0) -> _Formula:
    """A rate that warms up in a line from 0, falls along half a cosine wave, and then stays: usual for a transformer.

    Args:
        peak: The highest rate, which comes at the end of the warm-up.
        steps: How many steps it takes to reach `end`, the warm-up included.
        warmup: How many steps it takes to reach `peak`.
        end: The last rate.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.schedules.cosine(2.0, steps=110, warmup=10)([0, 5, 10, 60, 110])))
        array([0., 1., 2., 1., 0.], dtype=float32)
    """
    peak, end = _number("peak", peak), _number("end", end)
    steps, warmup = _count("steps", steps, 1), _count("warmup", warmup, 0)
    if warmup >= steps:
        raise BuildError(f"`steps` includes the warm-up, so it must be more than {warmup}, but is {steps}.")

    def rate(taken: Tensor) -> Tensor:
        falling = end + (peak - end) * (1 + cos(math.pi * _progress(taken, warmup, steps))) / 2
        return where(taken < warmup, peak * _progress(taken, 0, warmup), falling) if warmup else falling

    return _rounded(rate)


def exponential(start: float, factor: float, every: int) -> _Formula:
    """A rate that decays smoothly: `start * factor ** (steps taken / every)`.

    Args:
        start: The rate of the first step.
        factor: What the rate is multiplied by in the course of `every` steps.
        every: That number of steps.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.schedules.exponential(8.0, 0.25, every=100)([0, 50, 100])))
        array([8., 4., 2.], dtype=float32)
    """
    start, factor, every = _number("start", start), _number("factor", factor, least=0), _count("every", every, 1)
    return _rounded(lambda taken: start * factor ** (taken / every))


def piecewise(boundaries: Iterable[int], rates: Iterable[float]) -> _Formula:
    """A rate that is constant between some counts of steps.

    Args:
        boundaries: The counts, in rising order. The next rate applies as soon as so many steps have been taken.
        rates: The rates, of which there is one more than of boundaries.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.schedules.piecewise([2], [1.0, 0.5])([0, 1, 2, 3])))
        array([1. , 1. , 0.5, 0.5], dtype=float32)
    """
    limits, values = _numbers("boundaries", boundaries), _numbers("rates", rates)
    if len(values) != len(limits) + 1:
        raise BuildError(f"`piecewise` needs one more rate than boundaries, but got {len(values)} and {len(limits)}.")
    if any(a >= b for a, b in itertools.pairwise(limits)):
        raise BuildError(f"`boundaries` must rise, but are {limits}.")
    table = np.array(values)
    return _rounded(lambda taken: gather(table, reduce_sum(cast(expand_dims(taken, -1) >= limits, INT32), -1)))


def _rounded(formula: Callable[[Tensor], Tensor]) -> _Formula:
    """Works in float64, since float32 cannot count past 16 million."""
    return lambda taken: cast(formula(cast(taken, np.float64)), FLOAT32)


def _progress(taken: Tensor, first: float, last: float) -> Tensor:
    return clip_by_value((taken - first) / (last - first), 0, 1)


def _number(name: str, given: object, least: float = -math.inf) -> float:
    if not isinstance(given, Real) or not math.isfinite(given) or float(given) < least:
        wanted = "a finite number" if least < 0 else f"a number of {least} or more"
        raise BuildError(f"A schedule needs {wanted} for `{name}`, but got {given!r}.")
    return float(given)


def _count(name: str, given: object, least: int) -> int:
    return round(_number(name, given, least))


def _numbers(name: str, given: Iterable[float]) -> list[float]:
    if not np.iterable(given):
        raise BuildError(f"A schedule needs a list of numbers for `{name}`, but got {given!r}.")
    return [_number(name, x) for x in given]
