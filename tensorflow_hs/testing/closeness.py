"""When two arrays count as the same, and what to say when they do not."""

from __future__ import annotations

import numpy as np

from tensorflow_hs.graph.dtypes import INEXACT, Array, DType
from tensorflow_hs.graph.types import TensorType

_TOLERANCES = {16: 5e-3, 32: 2e-5, 64: 1e-9}


def tolerance_of(dtype: DType) -> float:
    """What two ways of rounding may differ by, relative and absolute."""
    return _TOLERANCES[np.finfo(dtype).bits] if dtype.kind in INEXACT else 0.0


def type_of_array(array: Array) -> TensorType:
    return TensorType(array.dtype, array.shape)


def as_result(value: object) -> Array:
    """A fetched value as an array. A byte string keeps its trailing zeros."""
    return np.asarray(value, object if isinstance(value, bytes) else None)


def difference(got: Array, wanted: Array, tolerance: float | None = None, scale: float | Array = 1.0) -> str | None:
    """Says how `got` differs, or None. Floats may be off by `tolerance * (scale + abs(wanted))`, and NaN is NaN."""
    if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
        return f"{type_of_array(got)} against {type_of_array(wanted)}"
    with np.errstate(all="ignore"):
        wrong, gaps = np.asarray(got != wanted), None
        if got.dtype.kind in INEXACT and wrong.any():
            wide = np.result_type(got.dtype, np.float64)
            gaps = abs(got.astype(wide) - wanted)
            allowed = (tolerance_of(got.dtype) if tolerance is None else tolerance) * (scale + abs(wanted.astype(wide)))
            wrong = wrong & ~(np.isfinite(wanted) & (gaps <= allowed)) & ~(np.isnan(got) & np.isnan(wanted))
    if not wrong.any():
        return None
    worst = np.unravel_index(np.argmax(wrong if gaps is None else np.where(wrong, gaps, -1)), wrong.shape)
    text = f"{got[worst]!s} against {wanted[worst]!s}"
    if gaps is not None:
        text += f", off by {np.asarray(gaps)[worst]:.3g}"
    if got.ndim:
        text += f", at {[int(i) for i in worst]} ({wrong.sum()} of {wrong.size} elements differ)"
    return text


def magnitude(array: Array) -> float:
    """The largest finite element, or 1 if that is more: the scale of the rounding in a sum of such terms."""
    if array.dtype.kind not in INEXACT:
        return 1.0
    sizes = abs(array)
    return float(sizes.max(where=np.isfinite(sizes), initial=1.0))
