"""Dealing rows out and putting them back: `DynamicPartition` and `DynamicStitch`, and sharded tables on top."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply, apply_many
from tensorflow_hs.building.constants import alike
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Variable
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import merge
from tensorflow_hs.graph.types import TensorType, same_dtype
from tensorflow_hs.ops.arguments import static_int
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.ops.gathers import count_of, gather, places_in, rows_or_zeros
from tensorflow_hs.ops.indices import as_indices, as_int32, check_bounds, row_shape
from tensorflow_hs.ops.joins import concat, listed, pieces, split
from tensorflow_hs.ops.shapes import reshape, shape, shape_of
from tensorflow_hs.ops.variables import read_value


@dataclass(frozen=True)
class DynamicPartition(Op):
    num_partitions: int
    moves_data = True

    @property
    def outputs(self) -> int:
        return pieces(self.num_partitions, 1)

    def infer(self, x: TensorType, partitions: TensorType) -> list[TensorType]:
        row = row_shape(x, partitions)
        return [TensorType(x.dtype, None if row is None else (None, *row))] * self.outputs

    def kernel(self, x: Array, partitions: Array) -> list[Array]:
        check_bounds(partitions, self.num_partitions, "partition")
        flat = partitions.reshape(-1).astype(np.intp)
        rows = x.reshape((flat.size, *x.shape[partitions.ndim :])).take(np.argsort(flat, kind="stable"), 0)
        return np.split(rows, np.bincount(flat, minlength=self.num_partitions).cumsum()[:-1])

    def gradient(self, dys: Sequence[Tensor], ys: Sequence[Tensor], x: Tensor, partitions: Tensor) -> Gradients:
        places = apply_many(self, places_in(partitions, INT32), partitions)
        return [reshape(dynamic_stitch(places, dys), shape_of(x)), None]


def dynamic_partition(
    x: TensorLike, partitions: TensorLike, num_partitions: int, **options: Unpack[OpOptions]
) -> list[Expr]:
    """For each partition, the rows of `x` that `partitions` sends to it, in their order.

    >>> import tensorflow_hs as hs
    >>> [y.tolist() for y in hs.run_session(hs.run(hs.dynamic_partition([5, 6, 7], [1, 0, 1], 2)))]
    [[6], [5, 7]]
    """
    op = DynamicPartition(static_int(num_partitions, "dynamic_partition", "num_partitions"))
    return apply_many(op, x, as_int32(partitions), **options)


class DynamicStitch(Op):
    """Its inputs are the indices, and then as many tensors of data."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": -1}
    moves_data = True

    def infer(self, *inputs: TensorType) -> TensorType:
        indices, xs = _halves(inputs)
        if len(indices) != len(xs):
            raise BuildError(f"needs indices for each tensor, but got {len(inputs)} inputs.")
        row = functools.reduce(merge, map(row_shape, xs, indices))
        known = [each.value for each in indices if each.value is not None]
        return TensorType(
            same_dtype(*xs), None if row is None else (_rows(known) if len(known) == len(xs) else None, *row)
        )

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "N": len(inputs) // 2}

    def kernel(self, *inputs: Array) -> Array:
        indices, xs = _halves(inputs)
        count, row = _rows(indices), xs[0].shape[indices[0].ndim :]
        merged = blank((count, *row), xs[0].dtype)
        for places, x in zip(indices, xs):
            check_bounds(places, count)
            merged[places.reshape(-1)] = x.reshape((places.size, *row))
        return merged

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        indices, _ = _halves(inputs)
        places = concat([reshape(each, [-1]) for each in indices])
        turns = places_in(places, INT32)
        stayed = equal(gather(dynamic_stitch([places], [turns]), places), turns)  # an overwritten row gets nothing
        parts = split(where(stayed, places, -1), [count_of(each, INT32) for each in indices])
        return [*[None] * len(indices), *[rows_or_zeros(dy, reshape(p, shape_of(i))) for p, i in zip(parts, indices)]]


def _halves(inputs: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
    return inputs[: len(inputs) // 2], inputs[len(inputs) // 2 :]


def _rows(indices: Iterable[Array]) -> int:
    return max([0, *[int(each.max()) + 1 for each in indices if each.size]])


def dynamic_stitch(indices: Iterable[TensorLike], xs: Iterable[TensorLike], **options: Unpack[OpOptions]) -> Expr:
    """One tensor, in which row `indices[m][i]` is `xs[m][i]`. Of two rows for one place, the later stays.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.dynamic_stitch([[1], [0, 2]], [[6], [5, 7]]))).tolist()
    [5, 6, 7]
    """
    places = [as_int32(each) for each in listed(indices, "dynamic_stitch")]
    data = alike(*listed(xs, "dynamic_stitch"))
    if len(places) != len(data):
        raise ShapeError(f"`dynamic_stitch` needs indices for each tensor, but got {len(places)} for {len(data)}.")
    return apply(DynamicStitch(), *places, *data, **options)


def embedding_lookup(
    table: TensorLike | Variable | Sequence[TensorLike | Variable], ids: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """The row of a table for each id. A table is a tensor or a variable, or a list of such shards.

    Of `n` shards, number `id % n` has the row, at `id // n`. Haskell: `embeddingLookup`.

    >>> import tensorflow_hs as hs
    >>> evens, odds = hs.constant([0, 20, 40]), hs.constant([10, 30])
    >>> hs.run_session(hs.run(hs.embedding_lookup([evens, odds], [3, 0, 4]))).tolist()
    [30, 0, 40]
    """
    sharded = isinstance(table, list | tuple) and any(isinstance(x, Tensor | Variable | np.ndarray) for x in table)
    given: Any = table if sharded else [table]
    shards = alike(*[read_value(x) if isinstance(x, Variable) else x for x in given])
    ids, count = as_indices(ids), len(shards)
    if count == 1:
        return gather(shards[0], ids, **options)
    flat = reshape(ids, [-1])
    owners = flat % count
    rows = [gather(shard, own) for shard, own in zip(shards, dynamic_partition(flat // count, owners, count))]
    found = dynamic_stitch(dynamic_partition(places_in(flat, INT32), owners, count), rows)
    return reshape(found, concat([shape_of(ids), shape(found)[1:]]), **options)
