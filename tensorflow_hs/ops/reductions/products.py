"""Products along axes, and running products. The gradient of each is made of the other.

No gradient here divides, so each is exact where elements are 0, to any order.
"""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.graph.dtypes import INT32, Array
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.axes import InvertPermutation, transpose
from tensorflow_hs.ops.base import Gradients, integers
from tensorflow_hs.ops.casting import cast, conjugate, widened
from tensorflow_hs.ops.comparisons import equal
from tensorflow_hs.ops.fills import zeros_like
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.ranking import top_k
from tensorflow_hs.ops.reductions.cumulative import Cumulative
from tensorflow_hs.ops.reductions.statistics import reduce_any
from tensorflow_hs.ops.reductions.sums import Reduction, reduce
from tensorflow_hs.ops.shapes import axis_of, rank, reshape, reshape_like, shape, shape_of, size, size_along


class Cumprod(Cumulative):
    combine = np.multiply

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axis: Tensor) -> Gradients:
        """The product before each element, times `s[k] = dy[k] + x[k + 1] * s[k + 1]`, which is solved by doubling."""
        x, at = conjugate(x), axis_of(axis)
        length, sizes, front = size_along(x, at), shape(x), cast(axis, INT32) % rank(x)
        lines = [reduce_prod(sizes[:front]), sizes[front], reduce_prod(sizes[front + 1 :])]
        factors = self._ahead(reshape(x, lines), 1)
        sums = self._ahead(reshape(dy, lines), 1) if self.exclusive else reshape(dy, lines)
        for doubling in range(max(length - 1, 0).bit_length() if isinstance(length, int) else 31):
            sums = sums + factors * self._ahead(sums, 2**doubling)
            factors = factors * self._ahead(factors, 2**doubling)
        return [cumprod(x, axis, True, self.reverse) * reshape_like(sums, x), None]

    def _ahead(self, lines: Tensor, steps: int) -> Tensor:
        """For each element, the one that the scan reaches so many steps later, or 0."""
        if self.reverse:
            return concat([zeros_like(lines[:, :steps]), lines[:, :-steps]], 1)
        return concat([lines[:, steps:], zeros_like(lines[:, :steps])], 1)


def cumprod(
    x: TensorLike,
    axis: int | Tensor | None = 0,
    exclusive: bool = False,
    reverse: bool = False,
    **options: Unpack[OpOptions],
) -> Expr:
    """The running product along an axis.

    Args:
        x: A tensor of numbers.
        axis: The axis to run along; for None, the tensor is flattened first.
        exclusive: Whether each result leaves out its own element.
        reverse: Whether to run from the end.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.cumprod([2, 3, 4]))).tolist()
        [2, 6, 24]
    """
    exclusive = static_bool(exclusive, "cumprod", "exclusive")
    reverse = static_bool(reverse, "cumprod", "reverse")
    return Cumprod(exclusive, reverse).of(x, axis, options)


class Prod(Reduction):
    def kernel(self, x: Array, axes: Array) -> Any:
        wide = widened(x)
        return wide.prod(self.axes(x, axes), dtype=wide.dtype, keepdims=self.keep_dims).astype(x.dtype, copy=False)

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, axes: Tensor) -> Gradients:
        if axes.shape in ((), (1,)):
            others = _product_of_others(x, axis_of(axes))
        elif y.shape == ():
            others = reshape_like(_product_of_others(reshape(x, [-1]), 0), x)
        else:
            gone = cast(reshape(axes, [-1]), INT32)
            order = _to_front(gone, x)
            moved = transpose(x, order)
            sizes, count = shape_of(moved), size(gone)
            columns = reshape(moved, [reduce_prod(sizes[:count]), reduce_prod(sizes[count:])])
            others = transpose(reshape_like(_product_of_others(columns, 0), moved), apply(InvertPermutation(), order))
        return [self.restored(dy, x, axes) * conjugate(others), None]


def _product_of_others(x: Tensor, axis: int | Tensor) -> Tensor:
    return cumprod(x, axis, exclusive=True) * cumprod(x, axis, exclusive=True, reverse=True)


def _to_front(axes: Tensor, x: Tensor) -> Tensor:
    """The order of the axes of `x` that has these first."""
    count, given = x.type.rank, axes.type.value
    if count is not None and given is not None:
        return integers(sorted(range(count), key=lambda axis: axis not in given % count))
    chosen = reduce_any(equal(ranges.range(rank(x))[:, None], axes % rank(x)), 1)
    return top_k(cast(chosen, INT32), rank(x)).indices


def reduce_prod(
    x: TensorLike, axis: TensorLike | None = None, keepdims: bool = False, **options: Unpack[OpOptions]
) -> Expr:
    """The product along some axes, or of everything.

    Args:
        x: A tensor of numbers.
        axis: An axis or a list of them. By default, all.
        keepdims: Whether those axes stay, with size 1.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.reduce_prod([2, 3, 4]))).tolist()
        24
    """
    return reduce(Prod(static_bool(keepdims, "reduce_prod", "keepdims")), x, axis, options)
