"""Tells, by running its kernel, whether finite differences can be trusted for a use of an op."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorflow_hs.build.apply import apply_many
from tensorflow_hs.build.constants import to_tensor
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.testing.trial import Trial, direction
from tensorflow_hs.testing.uses import SHAPES, Use, find_use, remembered

STEP = 1e-3
STEEPEST = 30.0


@remembered
def bears_gradients(kind: type[Op] | Op) -> bool:
    """Whether an op has a gradient for all its float inputs, which runs on any numbers that it takes itself.

    Any other failure of its gradient is a fault, and so is left for a test to find.
    """
    uses = (find_use(kind, FLOAT32, shape, seed, False) for seed in range(3) for shape in SHAPES)
    use = next((use for use in uses if use and _floats(use.arrays)), None)
    if use is None:
        return (kind if isinstance(kind, type) else type(kind)).gradient is not Op.gradient
    try:
        trial = Trial(lambda *xs: apply_many(use.op, *xs), use.arrays).differentiate(1)
        trial.run_all()
    except Error as error:
        return "has no gradient" not in error.message
    zeros = [np.zeros_like(x) if x.dtype.kind in INEXACT else x for x in use.arrays]
    try:
        if use.try_on(zeros) is not None:
            trial.run(list(trial.results.values()), dict(zip(trial.inputs, zeros)))
    except Error:
        return False
    return True


def _slopes(use: Use, arrays: Sequence[Array], at: int) -> tuple[Array, Array] | None:
    """The output's slope on either side as one input moves, or None outside the op's domain."""
    wide = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in INEXACT else x for x in arrays]
    move = STEP * direction(np.random.default_rng(0), wide[at].shape, wide[at].dtype)
    ys = [use.try_on([*wide[:at], np.asarray(wide[at] + side * move), *wide[at + 1 :]]) for side in (-1, 0, 1)]
    left, middle, right = ys
    if left is None or middle is None or right is None or not left.shape == middle.shape == right.shape:
        return None
    return ((middle - left) / STEP, (right - middle) / STEP) if np.isfinite([left, middle, right]).all() else None


def _floats(arrays: Sequence[Array]) -> list[int]:
    return [at for at, x in enumerate(arrays) if x.dtype.kind in INEXACT]


def is_smooth_at(use: Use, arrays: Sequence[Array]) -> bool:
    """Whether the slope is moderate, and the same on both sides."""
    for at in _floats(arrays):
        slopes = _slopes(use, arrays, at)
        if slopes is None or _bends(*slopes) or (abs(slopes[0]) > STEEPEST).any():
            return False
    return True


def _bends(left: Array, right: Array) -> bool:
    return bool((abs(left - right) > STEEPEST * STEP * (1 + abs(left + right))).any())


@remembered
def is_smooth(use: Use) -> bool:
    """Whether floats give floats with no kink at the usual places, and with no gradient held back on purpose."""
    if (
        not bears_gradients(use.kind)
        or use.result(use.arrays).dtype.kind not in INEXACT
        or not is_smooth_at(use, use.arrays)
    ):
        return False
    floats = _floats(use.arrays)
    for level in (0.0, 0.5, 1.0):
        tied = [np.full_like(x, level) if at in floats else x for at, x in enumerate(use.arrays)]
        if any((slopes := _slopes(use, tied, at)) and _bends(*slopes) for at in floats):
            return False
    inputs = [to_tensor(x) for x in use.arrays]
    ys = apply_many(use.op, *inputs)
    try:
        terms = use.op.gradient(*[ys[0] if use.op.outputs is None else ys] * 2, *inputs)
    except Error:
        return False
    held_back = [_slopes(use, use.arrays, at) for at, term in enumerate(terms) if term is None and at in floats]
    return bool(floats) and not any(slopes and slopes[0].any() for slopes in held_back)
