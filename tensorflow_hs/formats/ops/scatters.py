"""More ways to change a part of a tensor, on a copy."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import REALS, Array
from tensorflow_hs.graph.shapes import broadcast, compatible, show
from tensorflow_hs.graph.types import TensorType, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.gathers import Copying
from tensorflow_hs.ops.half import wide_gradient
from tensorflow_hs.ops.scatters import TensorScatterAdd, TensorScatterUpdate
from tensorflow_hs.ops.segments import equals
from tensorflow_hs.ops.strides import Strided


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
        return [dy, None, -self.gathered(dy, inputs[1])]


class TensorScatterMax(TensorScatterUpdate):
    moves_data = False
    kinds = REALS
    combine: ClassVar[np.ufunc] = np.maximum

    @wide_gradient
    def gradient(self, dy: Tensor, y: Tensor, *inputs: Tensor) -> Gradients:
        x, indices, updates = inputs
        kept, chosen = equals(x, y), equals(updates, self.gathered(y, indices))
        shares = dy / (kept + self.scattered(indices, chosen, x))
        return [kept * shares, None, chosen * self.gathered(shares, indices)]


class TensorScatterMin(TensorScatterMax):
    combine = np.minimum
