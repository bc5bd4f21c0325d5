"""Tensor lists, which TensorFlow's loops fill. A list is a persistent value, held in a scalar of dtype `VARIANT`.

An op gives a new list and leaves the old one, in O(log n). An element that was never set reads as zeros. So the
gradient of a list is a list with few elements set, and a short one stands for a longer one.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from rpds import HashTrieMap

from tensorflow_hs.building.apply import apply, apply_many
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import DTypeError, RunError, ShapeError
from tensorflow_hs.formats.ops.ragged import rows_of
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.dtypes import INT32, INT64, INTEGERS, VARIANT, Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, as_shape, is_static, merge, show
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.fills import blank, zeros_like
from tensorflow_hs.ops.gathers import unsorted_segment_sum
from tensorflow_hs.ops.joins import concat
from tensorflow_hs.ops.searches import Unique
from tensorflow_hs.ops.shapes import shape_of, size_along

LIST = TensorType(VARIANT, ())
ANY_SHAPE = -1
"""What an input for the shape of the elements is when not even their rank is known."""


@dataclass(frozen=True, eq=False)
class TensorList:
    size: int = 0
    items: HashTrieMap[int, Array] = HashTrieMap()
    shape: Shape = None
    """What every element's shape must fit."""

    @staticmethod
    def of(x: Array) -> TensorList:
        """A plain zero, as `np.zeros` puts there, is the empty list."""
        found = x["variant"].item()
        return found if isinstance(found, TensorList) else TensorList()

    def boxed(self) -> Array:
        return np.array((self,), VARIANT)

    def written(self, indices: Iterable[int], items: Iterable[Any], *, grows: bool) -> TensorList:
        size, changes = self.size, {}
        for index, item in zip(indices, items):
            size = max(size, index + 1) if grows else size
            self._check(index, size)
            merge(self.shape, np.shape(item))
            changes[index] = item.copy()  # An engine may use the memory of an input again.
        return TensorList(size, self.items.update(changes), self.shape)

    def read(self, indices: Sequence[int], dtype: DType, shape: Shape) -> list[Array]:
        """An element that is not set takes the shape that the list, the reader and the other elements agree on."""
        shape = merge(self.shape, shape)
        for index in indices:
            self._check(index, self.size)
        if any(index not in self.items for index in indices):
            zeros = blank(self.whole(shape), dtype)
            return [self.items.get(index, zeros) for index in indices]
        found = [self.items[index] for index in indices]
        if found and found[0].dtype != dtype:
            raise DTypeError(f"cannot read {dtype} from a list of {found[0].dtype}.")
        return found

    def stacked(self, indices: Sequence[int], dtype: DType, shape: Shape) -> Array:
        if not indices:
            return blank((0, *self.whole(merge(self.shape, shape))), dtype)
        items = self.read(indices, dtype, shape)
        if len(shapes := {item.shape for item in items}) > 1:
            raise ShapeError(f"needs elements of one shape, but got {' and '.join(map(show, sorted(shapes)[:2]))}.")
        return np.stack(items)

    def whole(self, shape: Shape) -> tuple[int, ...]:
        if not is_static(shape):
            shape = functools.reduce(merge, {item.shape for item in self.items.values()}, shape)
        if not is_static(shape):
            raise ShapeError(f"needs the whole shape of an element that is not set, but knows only {show(shape)}.")
        return shape

    def resized(self, size: int) -> TensorList:
        if size < 0:
            raise ShapeError(f"needs a size of 0 or more, but got {size}.")
        kept = self.items
        for index in range(size, self.size) if self.size - size < len(kept) else [x for x in self.items if x >= size]:
            kept = kept.discard(index)
        return TensorList(size, kept, self.shape)

    def _check(self, index: int, size: int) -> None:
        if not 0 <= index < size:
            raise RunError(f"got the index {index}, which is out of bounds for a list of {size}.")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TensorList)
            and self.size == other.size
            and key_of(dict(self.items.items())) == key_of(dict(other.items.items()))
        )

    def __add__(self, other: object) -> TensorList:
        """For `AddN`: element by element, in the time of the one with fewer set."""
        if not isinstance(other, TensorList):
            return self
        few, many = sorted([self.items, other.items], key=len)
        sums = {index: _sum(item, many[index]) if index in many else item for index, item in few.items()}
        return TensorList(max(self.size, other.size), many.update(sums), self.shape)

    __radd__ = __add__

    def __mul__(self, zero: int) -> TensorList:
        """For `ZerosLike`."""
        return replace(self, items=HashTrieMap())


def _sum(a: Array, b: Array) -> Array:
    return (TensorList.of(a) + TensorList.of(b)).boxed() if a.dtype == VARIANT else np.asarray(a + b)


def each_row(x: Array) -> Iterable[Array]:
    return (x[at, ...] for at in range(len(x)))


def _shape(sizes: Array) -> Shape:
    return as_shape(sizes.tolist()) if sizes.ndim else None


def shape_in(sizes: TensorType) -> Shape:
    """What is known of the elements from the input for their shape."""
    return as_shape(sizes.ints) if sizes.rank == 1 else None


class ListOp(Op, abstract=True):
    """By default it gives a list. `lists` and `integers` are the places of the inputs of those kinds."""

    lists: ClassVar[tuple[int, ...]] = (0,)
    integers: ClassVar[tuple[int, ...]] = ()
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, *inputs: TensorType) -> Any:
        for x in map(inputs.__getitem__, self.lists):
            if x.dtype != VARIANT:
                raise DTypeError(f"needs a tensor list, but got {x}.")
            require_rank(x, 0, "one list")
        for x in map(inputs.__getitem__, self.integers):
            require(x, INTEGERS)
        return self.result(*inputs)

    def result(self, *inputs: Any, **_: Any) -> Any:
        return LIST

    def gradient(self, *tensors: Any, **_: Any) -> Any:
        return [None] * (len(tensors) - 2)


def _length(x: Tensor) -> Tensor:
    return apply(TensorListLength(), x)


def with_length(x: Tensor, size: Tensor | int) -> Tensor:
    return apply(TensorListResize(), x, size)


@dataclass(frozen=True)
class Typed(ListOp, abstract=True):
    element_dtype: DType


class TensorListReserve(Typed):
    lists, integers = (), (0, 1)
    type_attrs: ClassVar[Mapping[str, int]] = {"shape_type": 0}

    def kernel(self, shape: Array, size: Array) -> Array:
        return TensorList(shape=_shape(shape)).resized(size.item()).boxed()


class EmptyTensorList(TensorListReserve):
    def kernel(self, shape: Array, most: Array) -> Array:
        return TensorList(shape=_shape(shape)).boxed()


class TensorListLength(ListOp):
    def result(self, x: TensorType) -> TensorType:
        return TensorType(INT32, ())

    def kernel(self, x: Array) -> Array:
        return np.array(TensorList.of(x).size, INT32)


@dataclass(frozen=True)
class TensorListElementShape(ListOp):
    shape_type: DType = INT32

    def result(self, x: TensorType) -> TensorType:
        return TensorType(self.shape_type, None)

    def kernel(self, x: Array) -> Array:
        shape = TensorList.of(x).shape
        return np.array(
            ANY_SHAPE if shape is None else [-1 if size is None else size for size in shape], self.shape_type
        )


class TensorListResize(ListOp):
    integers = (1,)

    def kernel(self, x: Array, size: Array) -> Array:
        return TensorList.of(x).resized(size.item()).boxed()

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, size: Tensor) -> Gradients:
        return [with_length(dy, _length(x)), None]


class TensorListGetItem(Typed):
    integers = (1, 2)

    def result(self, x: TensorType, index: TensorType, shape: TensorType) -> TensorType:
        return TensorType(self.element_dtype, shape_in(shape))

    def kernel(self, x: Array, index: Array, shape: Array) -> Array:
        return TensorList.of(x).read([index.item()], self.element_dtype, _shape(shape))[0]

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, index: Tensor, shape: Tensor) -> Gradients:
        return [apply(TensorListSetItem(), zeros_like(x), index, dy), None, None]


def item_like(item: Tensor, x: Tensor, index: Tensor | int) -> Tensor:
    return apply(TensorListGetItem(item.type.dtype), x, index, shape_of(item))


@dataclass(frozen=True)
class TensorListSetItem(ListOp):
    resize_if_index_out_of_bounds: bool = False
    integers = (1,)
    type_attrs: ClassVar[Mapping[str, int]] = {"element_dtype": 2}

    def kernel(self, x: Array, index: Array, item: Array) -> Array:
        return TensorList.of(x).written([index.item()], [item], grows=self.resize_if_index_out_of_bounds).boxed()

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, index: Tensor, item: Tensor) -> Gradients:
        dy = with_length(dy, _length(y))
        rest = apply(TensorListSetItem(), dy, index, zeros_like(item))
        return [with_length(rest, _length(x)), None, item_like(item, dy, index)]


class TensorListPushBack(ListOp):
    type_attrs: ClassVar[Mapping[str, int]] = {"element_dtype": 1}

    def kernel(self, x: Array, item: Array) -> Array:
        old = TensorList.of(x)
        return old.written([old.size], [item], grows=True).boxed()

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, item: Tensor) -> Gradients:
        return [with_length(dy, _length(x)), item_like(item, with_length(dy, _length(y)), _length(x))]


class TensorListPopBack(Typed):
    integers = (1,)
    outputs = 2

    def result(self, x: TensorType, shape: TensorType) -> list[TensorType]:
        return [LIST, TensorType(self.element_dtype, shape_in(shape))]

    def kernel(self, x: Array, shape: Array) -> list[Array]:
        old = TensorList.of(x)
        [last] = old.read([old.size - 1], self.element_dtype, _shape(shape))
        return [old.resized(old.size - 1).boxed(), last]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor, shape: Tensor) -> Gradients:
        return [apply(TensorListPushBack(), with_length(dy[0], _length(y[0])), dy[1]), None]


@dataclass(frozen=True)
class TensorListStack(Typed):
    num_elements: int = -1
    integers = (1,)

    def result(self, x: TensorType, shape: TensorType) -> TensorType:
        each, count = shape_in(shape), None if self.num_elements < 0 else self.num_elements
        return TensorType(self.element_dtype, None if each is None else (count, *each))

    def kernel(self, x: Array, shape: Array) -> Array:
        found = TensorList.of(x)
        return found.stacked(range(found.size), self.element_dtype, _shape(shape))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, shape: Tensor) -> Gradients:
        return [list_of(dy), None]


class TensorListFromTensor(ListOp):
    lists, integers = (), (1,)
    type_attrs: ClassVar[Mapping[str, int]] = {"element_dtype": 0, "shape_type": 1}

    def kernel(self, x: Array, shape: Array) -> Array:
        return (
            TensorList(shape=merge(_shape(shape), x.shape[1:])).written(range(len(x)), each_row(x), grows=True).boxed()
        )

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, shape: Tensor) -> Gradients:
        return [apply(TensorListStack(x.type.dtype), with_length(dy, size_along(x, 0)), shape_of(x)[1:]), None]


def list_of(x: Tensor) -> Tensor:
    """The list of a tensor's rows."""
    return apply(TensorListFromTensor(), x, ANY_SHAPE)


class TensorListGather(Typed):
    integers = (1, 2)

    def result(self, x: TensorType, indices: TensorType, shape: TensorType) -> TensorType:
        each = shape_in(shape)
        return TensorType(self.element_dtype, None if each is None else (*require_rank(indices, 1, "indices"), *each))

    def kernel(self, x: Array, indices: Array, shape: Array) -> Array:
        return TensorList.of(x).stacked(indices.tolist(), self.element_dtype, _shape(shape))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, indices: Tensor, shape: Tensor) -> Gradients:
        picked, places = apply_many(Unique(), indices)  # One that is gathered twice gets both gradients.
        sums = unsorted_segment_sum(dy, places, size_along(picked, 0))
        return [apply(TensorListScatterIntoExistingList(), zeros_like(x), sums, picked), None, None]


class TensorListScatterIntoExistingList(ListOp):
    integers = (2,)
    type_attrs: ClassVar[Mapping[str, int]] = {"element_dtype": 1}

    def kernel(self, x: Array, items: Array, indices: Array) -> Array:
        if indices.shape != items.shape[:1]:
            raise ShapeError(f"needs an index for each row of {show(items.shape)}, but got {show(indices.shape)}.")
        return TensorList.of(x).written(indices.tolist(), each_row(items), grows=True).boxed()

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, items: Tensor, indices: Tensor) -> Gradients:
        dy = with_length(dy, _length(y))
        rest = apply(TensorListScatterIntoExistingList(), dy, zeros_like(items), indices)
        return [with_length(rest, _length(x)), _items_like(items, dy, indices), None]


def _items_like(items: Tensor, x: Tensor, indices: Tensor) -> Tensor:
    return apply(TensorListGather(items.type.dtype), x, indices, shape_of(items)[1:])


class TensorListScatterV2(ListOp):
    lists, integers = (), (1, 2)
    type_attrs: ClassVar[Mapping[str, int]] = {"element_dtype": 0, "shape_type": 2}

    def kernel(self, items: Array, indices: Array, shape: Array, *size: Array) -> Array:
        empty = TensorList(max([0, *map(int, size)]), shape=_shape(shape))
        return TensorListScatterIntoExistingList().kernel(empty.boxed(), items, indices)

    def gradient(self, dy: Tensor, y: Tensor, items: Tensor, indices: Tensor, *others: Tensor) -> Gradients:
        return [_items_like(items, with_length(dy, _length(y)), indices), None, *[None] * len(others)]


class TensorListScatter(TensorListScatterV2):
    pass


class TensorListConcatV2(Typed):
    """It also gives each element's first size. Its last input has those of the elements that are not set."""

    integers = (1, 2)
    outputs = 2
    type_attrs: ClassVar[Mapping[str, int]] = {"shape_type": 1}

    def result(self, x: TensorType, shape: TensorType, lengths: TensorType) -> list[TensorType]:
        each = shape_in(shape)
        return [TensorType(self.element_dtype, each and (None, *each[1:])), TensorType(INT64, (None,))]

    def kernel(self, x: Array, shape: Array, lengths: Array) -> list[Array]:
        found = TensorList.of(x)
        each = merge(found.shape, _shape(shape))
        rest = functools.reduce(merge, {item.shape[1:] for item in found.items.values()}, each and each[1:])
        if not is_static(rest):
            raise ShapeError(f"needs the shape of the elements past their first axis, but knows only {show(rest)}.")
        firsts = lengths.tolist() or [each and each[0]] * found.size
        items = [found.read([at], self.element_dtype, (firsts[at], *rest))[0] for at in range(found.size)]
        return [np.concatenate([blank((0, *rest), self.element_dtype), *items]), np.array([len(x) for x in items])]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        return [apply(TensorListSplit(), dy[0], ANY_SHAPE, y[1]), *[None] * (len(inputs) - 1)]


class TensorListSplit(ListOp):
    lists, integers = (), (1, 2)
    type_attrs: ClassVar[Mapping[str, int]] = {"element_dtype": 0, "shape_type": 1}

    def kernel(self, x: Array, shape: Array, lengths: Array) -> Array:
        pieces = rows_of(x, np.cumsum(np.append(0, lengths)))
        return TensorList(shape=_shape(shape)).written(range(len(pieces)), pieces, grows=True).boxed()

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, shape: Tensor, lengths: Tensor) -> Gradients:
        each = concat([[-1], shape_of(x)[1:]], 0)
        return [apply_many(TensorListConcatV2(x.type.dtype), with_length(dy, _length(y)), each, lengths)[0], None, None]
