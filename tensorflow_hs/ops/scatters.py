"""Indices that are coordinates, along their last axis: `GatherNd` and `ScatterNd` are each other's adjoint."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import DATA, INTEGERS, NUMBERS, Array, as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, compatible, show
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.arguments import static_bool
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import (
    Mapped,
    all_mapped,
    example_rank,
    prepended,
    raised_to,
    sizes_of,
)
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.ops.gathers import Copying, combine_rows
from tensorflow_hs.ops.indices import as_indices, check_bounds, of_one_dtype
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.reductions.sums import broadcast_to
from tensorflow_hs.ops.shapes import expand_dims, shape_of, sizes_in, vector


def picked_shape(whole: Shape, indices: TensorType) -> Shape:
    """The shape of the slices that some coordinates pick, all together."""
    require(indices, INTEGERS)
    if indices.shape == ():
        raise ShapeError(f"needs indices with coordinates along their last axis, but got {indices}.")
    if indices.shape is None or whole is None or (depth := indices.shape[-1]) is None:
        return None
    if depth > len(whole):
        raise ShapeError(f"got {depth} coordinates in each index, for the shape {show(whole)}.")
    return indices.shape[:-1] + whole[depth:]


def check_updates(whole: Shape, indices: TensorType, updates: TensorType) -> None:
    if indices.rank == 1:
        raise ShapeError(f"needs a list of indices, each a list of coordinates, but got {indices}.")
    wanted = picked_shape(whole, indices)
    if not compatible(wanted, updates.shape):
        raise ShapeError(f"needs updates of shape {show(wanted)} for {indices} in {show(whole)}, but got {updates}.")


def as_rows(whole: Array, indices: Array) -> tuple[Array, Array]:
    """The array with its indexed axes as one, and the row of that for each index."""
    depth = indices.shape[-1]
    rows = np.zeros(indices.shape[:-1], np.intp)
    for axis, size in enumerate(whole.shape[:depth]):
        check_bounds(indices[..., axis], size, "coordinate")
        rows = rows * size + indices[..., axis].astype(np.intp)
    return whole.reshape((math.prod(whole.shape[:depth]), *whole.shape[depth:])), rows.reshape(-1)


def _with_example(indices: Tensor) -> Tensor:
    """Mapped indices, each with the number of its example for a first coordinate."""
    sizes = sizes_of(indices)
    numbers = raised_to(cast(ranges.range(sizes[0]), indices.dtype), example_rank(indices))
    return concat([broadcast_to(numbers, [*sizes[:-1], 1]), indices], -1)


def _as_lists(indices: Tensor, updates: TensorLike) -> tuple[Tensor, TensorLike]:
    """One index and its update as lists of one, since TensorFlow's scatters take no other."""
    if indices.type.rank in (None, 1):
        return expand_dims(indices, 0), expand_dims(updates, 0)
    return indices, updates


@dataclass(frozen=True, kw_only=True)
class Coordinates(Op, abstract=True):
    """An op that takes coordinates."""

    bad_indices_policy: str = ""
    """Only imported graphs have one. With "IGNORE", an index out of bounds reads zeros, and its update is dropped."""

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        if self.bad_indices_policy not in ("", "DEFAULT", "ERROR", "IGNORE"):
            raise BuildError(
                f"needs the bad_indices_policy DEFAULT, ERROR or IGNORE, but got {self.bad_indices_policy!r}."
            )
        return {key: value for key, value in super().attrs(*inputs).items() if key != "bad_indices_policy" or value}

    def counted(self, whole: Sequence[int], indices: Array) -> Any:
        """numpy's index for those that count: all, unless some are ignored."""
        if self.bad_indices_policy != "IGNORE":
            return ...
        return ((indices >= 0) & (indices < np.array(whole[: indices.shape[-1]]))).all(-1)

    def scatter(self, combine: np.ufunc | None, target: Array, indices: Array, updates: Array) -> Array:
        """Changes a fresh array at some coordinates. With no `combine` the updates replace, and the last one wins."""
        counted = self.counted(target.shape, indices)
        (table, rows), updates = as_rows(target, indices[counted]), updates[counted]
        if combine is None:
            table[rows] = updates.reshape((rows.size, *table.shape[1:]))
        else:
            combine_rows(combine, table, rows, updates)
        return target

    def gathered(self, x: Tensor, indices: Tensor) -> Tensor:
        """`gather_nd` under this policy, for a gradient."""
        return apply(GatherNd(bad_indices_policy=self.bad_indices_policy), x, as_indices(indices))

    def scattered(self, indices: Tensor, updates: Tensor, like: Tensor) -> Tensor:
        """The same for `scatter_nd`."""
        indices, sizes = of_one_dtype(indices, shape_of(like))
        return apply(ScatterNd(bad_indices_policy=self.bad_indices_policy), *_as_lists(indices, updates), sizes)


class GatherNd(Coordinates):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tparams": 0, "Tindices": 1}
    moves_data = True

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return TensorType(x.dtype, picked_shape(x.shape, indices))

    def kernel(self, x: Array, indices: Array) -> Array:
        counted = self.counted(x.shape, indices)
        table, rows = as_rows(x, indices[counted])
        sizes = indices.shape[:-1] + table.shape[1:]
        if counted is ...:
            return table.take(rows, 0).reshape(sizes)
        picked = blank(sizes, x.dtype)
        picked[counted] = table.take(rows, 0)
        return picked

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Gradients:
        return [self.scattered(indices, dy, x), None]

    def batch(self, mapped: Mapped, x: Tensor, indices: Tensor) -> Tensor:
        return apply(self, x, _with_example(all_mapped(mapped, [x, indices])[1]) if mapped[0] else indices)


def gather_nd(x: TensorLike, indices: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The element or slice of `x` at each list of coordinates, which lie along the last axis of `indices`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.gather_nd([[1, 2], [3, 4]], [[1, 0], [0, 1]]))).tolist()
    [3, 2]
    """
    return apply(GatherNd(), x, as_indices(indices), **options)


class ScatterNd(Coordinates):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 0, "T": 1}

    def infer(self, indices: TensorType, updates: TensorType, shape: TensorType) -> TensorType:
        require(updates, "b" + NUMBERS)
        check_updates(sizes_in(shape), indices, updates)
        return TensorType(updates.dtype, sizes_in(shape))

    def kernel(self, indices: Array, updates: Array, shape: Array) -> Array:
        return self.scatter(np.add, np.zeros(shape.tolist(), updates.dtype), indices, updates)

    def gradient(self, dy: Tensor, y: Tensor, indices: Tensor, updates: Tensor, shape: Tensor) -> Gradients:
        return [None, self.gathered(dy, indices), None]

    def batch(self, mapped: Mapped, indices: Tensor, updates: Tensor, shape: Tensor) -> Tensor | None:
        if mapped[2]:
            return None
        indices, updates = all_mapped(mapped, [indices, updates])
        return apply(self, _with_example(indices), updates, prepended(sizes_of(indices)[0], shape))


def scatter_nd(indices: TensorLike, updates: TensorLike, shape: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Zeros of this shape, with each update added at its coordinates.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.scatter_nd([[3], [0], [3]], [1, 2, 4], [4]))).tolist()
    [2, 0, 0, 5]
    """
    coordinates, sizes = of_one_dtype(indices, vector(shape))
    return apply(ScatterNd(), *_as_lists(coordinates, updates), sizes, **options)


class TensorScatterUpdate(Coordinates, Copying):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tindices": 1}
    moves_data = True
    data = (0, 2)
    kinds: ClassVar[str] = DATA
    combine: ClassVar[np.ufunc | None] = None

    def infer(self, x: TensorType, indices: TensorType, updates: TensorType) -> TensorType:
        require(x, self.kinds)
        check_updates(x.shape, indices, updates)
        return TensorType(same_dtype(x, updates), x.shape)

    def kernel(self, x: Array, indices: Array, updates: Array) -> Array:
        return self.scatter(self.combine, x.copy(), indices, updates)

    def batch(self, mapped: Mapped, *inputs: Tensor) -> Tensor:
        x, indices, updates = all_mapped(mapped, inputs)
        return apply(self, x, _with_example(indices), updates)


def tensor_scatter_nd_update(
    x: TensorLike, indices: TensorLike, updates: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """A copy of `x` with each update at its coordinates. Of two for one place, the later stays.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.tensor_scatter_nd_update([1, 1, 1], [[2], [0]], [10, 20]))).tolist()
    [20, 1, 10]
    """
    x, updates = alike(x, updates)
    return apply(TensorScatterUpdate(), x, *_as_lists(as_indices(indices), updates), **options)


class TensorScatterAdd(TensorScatterUpdate):
    moves_data = False
    kinds = NUMBERS
    combine: ClassVar[np.ufunc] = np.add

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [dy, None, self.gathered(dy, inputs[1])]


def tensor_scatter_nd_add(
    x: TensorLike, indices: TensorLike, updates: TensorLike, **options: Unpack[OpOptions]
) -> Expr:
    """A copy of `x` with each update added at its coordinates.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.tensor_scatter_nd_add([1, 1, 1], [[2], [2]], [10, 20]))).tolist()
    [1, 1, 31]
    """
    x, updates = alike(x, updates)
    return apply(TensorScatterAdd(), x, *_as_lists(as_indices(indices), updates), **options)


@dataclass(frozen=True)
class SparseToDense(Copying):
    validate_indices: bool = True
    data = (2, 3)
    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 0, "T": 2}

    def infer(self, indices: TensorType, shape: TensorType, values: TensorType, default: TensorType) -> TensorType:
        require(indices, INTEGERS)
        require_rank(default, 0, "a default value")
        sizes = sizes_in(shape)
        matrix = None if indices.shape is None else indices.shape + (1,) * (2 - len(indices.shape))
        if not compatible(matrix, (None, None if sizes is None else len(sizes))):
            raise ShapeError(
                f"needs a row of coordinates in the shape {show(sizes)} for each value, but got {indices}."
            )
        if values.shape != () and not compatible(values.shape, matrix and matrix[:1]):
            raise ShapeError(f"needs one value, or one for each of the indices {indices}, but got {values}.")
        return TensorType(same_dtype(values, default), sizes)

    def kernel(self, indices: Array, shape: Array, values: Array, default: Array) -> Array:
        dense = np.full(shape.reshape(-1).tolist(), default, default.dtype)
        flat, places = as_rows(dense, indices.reshape(indices.shape + (1,) * (2 - indices.ndim)))
        if self.validate_indices and (behind := np.diff(places) <= 0).any():
            raise RunError(
                f"got the index {indices[behind.argmax() + 1].tolist()}, which is repeated or out of order. "
                "Sort the indices, or say validate_indices=False."
            )
        flat[places] = values
        return dense


def sparse_to_dense(
    indices: TensorLike,
    shape: TensorLike,
    values: TensorLike,
    default_value: TensorLike | None = None,
    validate_indices: bool = True,
    **options: Unpack[OpOptions],
) -> Expr:
    """A tensor that has some values at their coordinates, and one value elsewhere.

    Args:
        indices: A row of coordinates for each value.
        shape: The sizes of the result.
        values: One for each index, or one for all.
        default_value: What goes elsewhere; by default 0.
        validate_indices: Whether the indices must be in order and without repeats. If not, the last repeat stays.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.sparse_to_dense([[0], [2]], [4], [5, 7]))).tolist()
        [5, 0, 7, 0]
    """
    given = [to_tensor(values)] if default_value is None else alike(values, default_value)
    default = blank((), as_dtype(given[0].dtype)) if default_value is None else given[1]
    op = SparseToDense(static_bool(validate_indices, "sparse_to_dense", "validate_indices"))
    return apply(op, *of_one_dtype(indices, vector(shape)), given[0], default, **options)
