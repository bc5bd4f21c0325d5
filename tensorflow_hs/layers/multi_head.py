"""Multi-head attention: each place of a sequence takes a weighted mean of the places that it may look at."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import and_

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.monad import Build, BuildDo, action
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import BOOL, DTypeLike, as_dtype
from tensorflow_hs.layers.layer import Initializer, Record, sequences, sizes
from tensorflow_hs.layers.linear import Dense, dense
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.axes import transpose
from tensorflow_hs.ops.casting import cast, in_float32
from tensorflow_hs.ops.comparisons import where
from tensorflow_hs.ops.matmul import matmul
from tensorflow_hs.ops.shapes import expand_dims, reshape, size_along
from tensorflow_hs.ops.softmax import softmax
from tensorflow_hs.train.initializers import glorot_uniform

_SWAP_TIME_AND_HEADS = (0, 2, 1, 3)


@dataclass(frozen=True, repr=False)
class Attention(Record):
    """What `attention` makes: four dense layers. Each head has a run of neighbouring columns in the first three."""

    query: Dense
    key: Dense
    value: Dense
    output: Dense
    heads: int

    def __call__(
        self, x: TensorLike, memory: TensorLike | None = None, *, mask: TensorLike | None = None, causal: bool = False
    ) -> Expr:
        """What each place of `x` gathers from the places of `memory`. One that may look nowhere gathers zeros.

        Args:
            x: The sequences that ask, `[batch, time, size]`.
            memory: Those that are looked at, whose length may differ. By default, `x`.
            mask: True where a query may look: `[queries, keys]`, `[batch, queries, keys]` or
                `[batch, heads, queries, keys]`, where any size may be 1. To hide padding, pass `[batch, 1, keys]`.
            causal: Whether query `i` may look only at the keys up to `i`. Both count from their start.
        """
        causal = static_bool(causal, "attention", "causal")
        x = sequences("attention", x, self.query.kernel)
        memory = x if memory is None else sequences("attention", memory, self.key.kernel)
        queries, keys, values = map(self._split, [self.query(x), self.key(memory), self.value(memory)])

        scores = matmul(queries * (self._size // self.heads) ** -0.5, keys, transpose_b=True)
        rules = [] if mask is None else [_fitted(mask, scores)]
        rules += [expand_dims(_places(x), 1) >= _places(memory)] if causal else []
        if rules:  # with -inf, a query that may look nowhere would give NaN
            scores = where(reduce(and_, rules), scores, np.finfo(as_dtype(scores.dtype)).min)
        shares = softmax(scores) if mask is None else where(reduce(and_, rules), softmax(scores), 0)

        gathered = transpose(shares @ values, _SWAP_TIME_AND_HEADS)
        joined = reshape(gathered, [size_along(x, 0), size_along(x, 1), self._size])
        return self.output(cast(joined, self.output.kernel.dtype))

    @property
    def _size(self) -> int:
        return (self.query.kernel.shape or ())[1] or 0

    def _split(self, x: Tensor) -> Expr:
        """`[batch, time, size]` as `[batch, heads, time, size / heads]`."""
        shape = [size_along(x, 0), size_along(x, 1), self.heads, self._size // self.heads]
        return transpose(reshape(in_float32(x), shape), _SWAP_TIME_AND_HEADS)


def _places(x: Tensor) -> Expr:
    return ranges.range(size_along(x, 1))


def _fitted(mask: TensorLike, scores: Tensor) -> Tensor:
    """The mask, with axes that line up with those of the scores: `[batch, heads, queries, keys]`."""
    given = to_tensor(mask)
    if given.dtype != BOOL:
        raise DTypeError(f"attention needs a bool mask, true where a query may look, but got {given.type}.")
    if given.shape is None or len(given.shape) > 4:
        raise ShapeError(f"attention needs a mask of a known rank, of 4 or less, but got {given.type}.")
    fitted = expand_dims(given, 1) if len(given.shape) == 3 else given
    pairs = zip(reversed(fitted.shape or ()), reversed(scores.shape or ()))
    if any(size not in (1, None, wanted) and wanted is not None for size, wanted in pairs):
        raise ShapeError(
            f"The mask {given.type} does not fit the scores {scores.type}, which are [batch, heads, queries, keys]. "
            "To hide padding, pass [batch, 1, keys]."
        )
    return fitted


@action
def attention(
    size: int,
    heads: int,
    *,
    use_bias: bool = True,
    initializer: Initializer = glorot_uniform,
    dtype: DTypeLike = np.float32,
    name: str | None = None,
) -> BuildDo[Attention]:
    """The layer at the heart of a transformer, called as `layer(x, memory=None, mask=None, causal=False)`.

    Args:
        size: That of the last axis, in the input and in the output.
        heads: How many ways of looking there are. They share `size` equally.
        use_bias: Whether its four dense layers have biases.
        initializer: Gives their first kernels, from a shape and a dtype.
        dtype: That of the variables, the input and the output.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.layers.attention(8, heads=2))(hs.ones([1, 5, 8]), causal=True).shape
        (1, 5, 8)
    """
    size, heads = sizes("attention", size=size, heads=heads)
    if size % heads:
        raise ShapeError(f"attention cannot share a size of {size} equally among {heads} heads.")
    query, key, value, output = yield from Build.sequence(
        dense(size, size, use_bias=use_bias, initializer=initializer, dtype=dtype, name=name and f"{name}/{role}")
        for role in ("query", "key", "value", "output")
    )
    return Attention(query, key, value, output, heads)
