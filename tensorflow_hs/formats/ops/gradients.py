"""Fused gradients that TensorFlow writes into its graphs, where we compose ours."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import NUMBERS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops.activations import Backward
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import conjugate
from tensorflow_hs.ops.exponentials import FusedGradient, sigmoid
from tensorflow_hs.ops.gathers import combine_rows
from tensorflow_hs.ops.half import wide_gradient, wide_kernel
from tensorflow_hs.ops.piecewise import sign
from tensorflow_hs.ops.slices import MirrorPad, margins_in


class ReciprocalGrad(FusedGradient):
    """`-dy y^2`."""

    @wide_kernel
    def kernel(self, y: Array, dy: Array) -> Any:
        return -dy * y.conj() * y.conj()

    @wide_gradient
    def gradient(self, dz: Tensor, z: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        return [conjugate(dz) * (-2 * dy * conjugate(y)), apply(self, conjugate(y), dz)]


class InvGrad(ReciprocalGrad):
    pass


class SoftplusGrad(Backward):
    @wide_kernel
    def kernel(self, dy: Array, x: Array) -> Any:
        return dy / (1 + np.exp(-x))

    @wide_gradient
    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        return [apply(self, ddx, x), ddx * dx * sigmoid(-x)]


class SoftsignGrad(Backward):
    @wide_kernel
    def kernel(self, dy: Array, x: Array) -> Any:
        return dy / (1 + abs(x)) / (1 + abs(x))

    @wide_gradient
    def gradient(self, ddx: Tensor, dx: Tensor, dy: Tensor, x: Tensor) -> Gradients:
        return [apply(self, ddx, x), -2 * ddx * dx * sign(x) / (1 + abs(x))]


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
