"""What the methods of a tensor mean. They have the meaning that an array's have, so `(a == b).mean()` is a fraction."""

from __future__ import annotations

from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, operator
from tensorflow_hs.graph.dtypes import BOOL, INT32, INT64, INTEGERS, as_dtype
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.casting import cast, is_kind
from tensorflow_hs.ops.composed import inexact
from tensorflow_hs.ops.matmul import matrix_transpose
from tensorflow_hs.ops.reductions.statistics import reduce_all, reduce_any, reduce_max, reduce_mean, reduce_min
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import reshape

operator("T")(transpose)
operator("mT")(matrix_transpose)
operator("reshape")(reshape)
operator("astype")(cast)


@operator("sum")
def _sum(x: Tensor, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
    """Bools are counted in int32, and integers that are narrower than that are added in int64."""
    is_narrow = is_kind(x, INTEGERS) and as_dtype(x.dtype).itemsize < INT32.itemsize
    return reduce_sum(cast(x, INT32) if x.dtype == BOOL else cast(x, INT64) if is_narrow else x, axis, keepdims)


@operator("mean")
def _mean(x: Tensor, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
    return reduce_mean(inexact(x), axis, keepdims)


@operator("max")
def _max(x: Tensor, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
    return (reduce_any if x.dtype == BOOL else reduce_max)(x, axis, keepdims)


@operator("min")
def _min(x: Tensor, axis: TensorLike | None = None, keepdims: bool = False) -> Expr:
    return (reduce_all if x.dtype == BOOL else reduce_min)(x, axis, keepdims)
