"""Older forms, and rarer kin, of the ops that move elements about."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.build.apply import apply
from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import (
    FLOATS,
    INT32,
    NUMBERS,
    REALS,
    Array,
)
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import broadcast, compatible, merge, show
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.axes import ReverseV2
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.blocks import BatchToSpaceND, SpaceToBatchND
from tensorflow_hs.ops.gathers import (
    Copying,
    GatherV2,
    UnsortedSegmentSum,
    combine_rows,
    unsorted_segment_sum,
)
from tensorflow_hs.ops.indices import check_bounds
from tensorflow_hs.ops.joins import ConcatV2
from tensorflow_hs.ops.partitions import DynamicStitch
from tensorflow_hs.ops.scatters import TensorScatterAdd, TensorScatterUpdate, gather_nd, scatter_nd
from tensorflow_hs.ops.segments import SparseSegmentSum, SparseSegmentSumWithNumSegments, equals, lengths
from tensorflow_hs.ops.shapes import (
    shape_of,
    size_along,
    sizes_in,
)
from tensorflow_hs.ops.slices import MirrorPad, margins_in
from tensorflow_hs.ops.strides import Strided

_FIRST_AXIS = TensorType(INT32, (), np.zeros((), INT32))


class Gather(Op):
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"Tparams": 0, "Tindices": 1}

    def infer(self, x: TensorType, indices: TensorType) -> TensorType:
        return GatherV2().infer(x, indices, _FIRST_AXIS)

    def kernel(self, x: Array, indices: Array) -> Array:
        return GatherV2().kernel(x, indices, np.array(0))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, indices: Tensor) -> Gradients:
        return [unsorted_segment_sum(dy, indices, size_along(x, 0)), None]


class Concat(ConcatV2):
    """Its first input is the axis."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 1}

    def infer(self, *inputs: TensorType) -> TensorType:
        return super().infer(*inputs[1:], inputs[0])

    def kernel(self, *inputs: Array) -> Array:
        return super().kernel(*inputs[1:], inputs[0])

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [None, *super().gradient(dy, y, *inputs[1:], inputs[0])[:-1]]


class Reverse(Op):
    """Its second input says of each axis whether it is reversed."""

    def infer(self, x: TensorType, flags: TensorType) -> TensorType:
        require(flags, "b")
        if not compatible(flags.shape, (x.rank,)):
            raise ShapeError(f"needs a bool for each axis of {x}, but got {flags}.")
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array, flags: Array) -> Array:
        return ReverseV2().kernel(x, np.flatnonzero(flags))

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, flags: Tensor) -> Gradients:
        return [apply(self, dy, flags), None]


class ParallelDynamicStitch(DynamicStitch):
    pass


@dataclass(frozen=True)
class _SquareBlocks(Op, abstract=True):
    block_size: int
    general: ClassVar[Op]

    def infer(self, x: TensorType, margins: TensorType) -> TensorType:
        images, block = TensorType(x.dtype, require_rank(x, 4, "images")), np.array([self.block_size] * 2)
        result: TensorType = self.general.infer(images, TensorType(block.dtype, block.shape, block), margins)
        return result

    def kernel(self, x: Array, margins: Array) -> Array:
        result: Array = self.general.kernel(x, np.array([self.block_size] * 2), margins)
        return result


class SpaceToBatch(_SquareBlocks):
    general = SpaceToBatchND()
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tpaddings": 1}

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [apply(BatchToSpace(self.block_size), dy, inputs[1]), None]


class BatchToSpace(_SquareBlocks):
    general = BatchToSpaceND()
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1}

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [apply(SpaceToBatch(self.block_size), dy, inputs[1]), None]


@dataclass(frozen=True)
class MirrorPadGrad(Op):
    """Folds the margins back, and adds them to what they mirror."""

    mode: str
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tpaddings": 1}

    def infer(self, dy: TensorType, paddings: TensorType) -> TensorType:
        require(dy, NUMBERS)
        margins = margins_in(paddings, dy.rank)
        if margins is None:
            return TensorType(dy.dtype, None)
        pairs = zip(dy.shape or (None,) * len(margins), margins)
        sizes = tuple(None if n is None or a is None or b is None else n - a - b for n, (a, b) in pairs)
        if any(size is not None and size < 0 for size in sizes):
            raise ShapeError(f"cannot take the margins {margins} from {dy}.")
        MirrorPad(self.mode).infer(TensorType(dy.dtype, sizes), paddings)
        return TensorType(dy.dtype, sizes)

    def kernel(self, dy: Array, paddings: Array) -> Array:
        total = np.zeros((dy.shape - paddings.sum(1)).astype(np.intp), dy.dtype)
        places = MirrorPad(self.mode).kernel(np.arange(total.size).reshape(total.shape), paddings)
        combine_rows(np.add, total.reshape(-1), places, dy)
        return total

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, paddings: Tensor) -> Gradients:
        return [apply(MirrorPad(self.mode), ddx, paddings), None]


class TensorStridedSliceUpdate(Strided, Copying):
    """`x[index] = value`, on a copy."""

    data = (0, 4)
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Index": 1}

    def infer(self, x: TensorType, *inputs: TensorType) -> TensorType:
        *bounds, value = inputs
        part = self.sliced(x.shape, *bounds)
        if not compatible(broadcast(part, value.shape), part):
            raise ShapeError(f"cannot write {value} to a slice of shape {show(part)}.")
        return TensorType(same_dtype(x, value), x.shape)

    def kernel(self, x: Array, begin: Array, end: Array, strides: Array, value: Array) -> Array:
        changed = x.copy()
        changed[tuple(self.index(begin.tolist(), end.tolist(), strides.tolist()))] = value
        return changed


class ScatterNdNonAliasingAdd(TensorScatterAdd):
    pass


class TensorScatterSub(TensorScatterAdd):
    combine = np.subtract

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        return [dy, None, -gather_nd(dy, inputs[1])]


class TensorScatterMax(TensorScatterUpdate):
    kinds = REALS
    combine: ClassVar[np.ufunc] = np.maximum

    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        x, indices, updates = inputs
        kept, chosen = equals(x, y), equals(updates, gather_nd(y, indices))
        shares = dy / (kept + scatter_nd(indices, chosen, shape_of(x)))
        return [kept * shares, None, chosen * gather_nd(shares, indices)]


class TensorScatterMin(TensorScatterMax):
    combine = np.minimum


class SparseTensorDenseAdd(Op):
    """A sparse tensor, as its indices, values and shape, plus a dense one."""

    type_attrs: ClassVar[Mapping[str, int]] = {"Tindices": 0, "T": 1}

    def infer(self, indices: TensorType, values: TensorType, shape: TensorType, dense: TensorType) -> TensorType:
        require_rank(indices, 2, "indices")
        require_rank(values, 1, "values")
        whole = TensorType(dense.dtype, merge(sizes_in(shape), dense.shape))
        return TensorScatterAdd().infer(whole, indices, values)

    def kernel(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        return TensorScatterAdd().kernel(dense, indices, values)

    def gradient(self, dy: Tensor, y: Tensor, indices: Tensor, *others: Tensor) -> Gradients:
        return [None, gather_nd(dy, indices), None, dy]


class SparseSegmentMean(SparseSegmentSum):
    kinds = FLOATS
    power = 1


class SparseSegmentMeanWithNumSegments(SparseSegmentMean):
    counted = True


class SparseSegmentSqrtN(SparseSegmentSum):
    kinds = FLOATS
    power = 0.5


class SparseSegmentSqrtNWithNumSegments(SparseSegmentSqrtN):
    counted = True


class SparseSegmentSumGrad(Op):
    """Its last input is the number of rows that the forward op picked from."""

    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "Tidx": 1, "Tsegmentids": 2}
    forward: ClassVar[SparseSegmentSum] = SparseSegmentSumWithNumSegments()

    def infer(self, dy: TensorType, indices: TensorType, ids: TensorType, rows: TensorType) -> TensorType:
        require(dy, FLOATS)
        return self.forward.infer(dy, indices, TensorType(ids.dtype, ids.shape), rows)

    def kernel(self, dy: Array, indices: Array, ids: Array, rows: Array) -> Array:
        check_bounds(ids, len(dy), "segment id")
        check_bounds(indices, rows.item())
        shares = (dy / lengths(ids, dy) ** self.forward.power).astype(dy.dtype)
        return UnsortedSegmentSum().kernel(shares[ids], indices, rows)

    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, indices: Tensor, ids: Tensor, rows: Tensor) -> Gradients:
        return [apply(self.forward, ddx, indices, ids, size_along(dy, 0)), None, None, None]


class SparseSegmentMeanGrad(SparseSegmentSumGrad):
    forward = SparseSegmentMeanWithNumSegments()


class SparseSegmentSqrtNGrad(SparseSegmentSumGrad):
    forward = SparseSegmentSqrtNWithNumSegments()
