"""Tells, by running its kernel, whether finite differences can be trusted for a use of an op."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from tensorflow_hs.building.apply import apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.errors import Error
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.testing.trial import Trial, direction
from tensorflow_hs.testing.uses import SHAPES, Use, find_use, remembered

STEP = 1e-3
STEEPEST = 30.0


@remembered
def bears_gradients(kind: type[Op] | Op, order: int) -> bool:
    """Whether an op has gradients up to `order` for all its float inputs, which run on any numbers that it takes.

    Any other failure of its gradient is a fault, and so is left for a test to find.
    """
    uses = (find_use(kind, FLOAT32, shape, seed, False) for seed in range(3) for shape in SHAPES)
    use = next((use for use in uses if use and _floats(use.arrays)), None)
    if use is None:
        return (kind if isinstance(kind, type) else type(kind)).gradient is not Op.gradient
    try:
        trial = Trial(lambda *xs: apply_many(use.op, *xs), use.arrays).differentiate(order)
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


def claims_the_derivative(op: Op) -> bool:
    """As in TensorFlow, some gradients are held back, pass straight through, or take a matrix to stay symmetric."""
    return not (op.built_in and re.search("StopGradient|PreventGradient|Quant|Cholesky|SelfAdjoint", op.type_name))


def _around(use: Use, arrays: Sequence[Array], *moving: int) -> Array | None:
    """The outputs at five points in a row as these inputs move, or None outside the op's domain."""
    wide = [x.astype(np.result_type(x, np.float64)) if x.dtype.kind in INEXACT else x for x in arrays]
    generator = np.random.default_rng(0)
    moves = {at: STEP * direction(generator, wide[at].shape, wide[at].dtype) for at in moving}
    tried = [
        use.try_on([np.asarray(x + side * moves[at]) if at in moves else x for at, x in enumerate(wide)])
        for side in range(-2, 3)
    ]
    ys = [y for y in tried if y is not None and np.isfinite(y).all()]
    return np.stack(ys) if len(ys) == len(tried) and len({y.shape for y in ys}) == 1 else None


def _floats(arrays: Sequence[Array]) -> list[int]:
    return [at for at, x in enumerate(arrays) if x.dtype.kind in INEXACT]


def is_smooth_at(use: Use, arrays: Sequence[Array]) -> bool:
    """Whether the slope is moderate, and there is no kink. All inputs move: `divide_no_nan(0, 0)` is flat by each."""
    ys = _around(use, arrays, *_floats(arrays))
    return ys is not None and not _has_kink(ys) and not (abs(ys[3] - ys[2]) > STEEPEST * STEP).any()


def _has_kink(ys: Array) -> bool:
    """Whether the slope or the curvature differs between the two sides. Only float64 is fine enough for the second."""
    slopes = np.diff(ys, axis=0) / STEP
    sides = [slopes[1:3], np.diff(slopes, axis=0)[::2] / STEP][: 2 if np.finfo(ys.dtype).bits == 64 else 1]
    return any((abs(left - right) > STEEPEST * STEP * (1 + abs(left + right))).any() for left, right in sides)


@remembered
def is_smooth(use: Use) -> bool:
    """Whether floats give floats with no kink at the usual places, and with no gradient held back on purpose."""
    floats = _floats(use.arrays)
    if not (floats and _floats([use.result(use.arrays)]) and claims_the_derivative(use.op)):
        return False
    if not (bears_gradients(use.kind, 1) and is_smooth_at(use, use.arrays)):
        return False
    for level in (0.0, 0.5, 1.0):
        tied = [np.full_like(x, level) if at in floats else x for at, x in enumerate(use.arrays)]
        if (ys := _around(use, tied, *floats)) is not None and _has_kink(ys):
            return False
    inputs = [to_tensor(x) for x in use.arrays]
    outputs = apply_many(use.op, *inputs)
    try:
        terms = use.op.gradient(*[outputs[0] if use.op.outputs is None else outputs] * 2, *inputs)
    except Error:
        return False
    held_back = [_around(use, use.arrays, at) for at, term in enumerate(terms) if term is None and at in floats]
    return not any(ys is not None and (ys != ys[0]).any() for ys in held_back)
