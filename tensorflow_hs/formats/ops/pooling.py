"""The forms of pooling that only imported graphs have: of volumes, and with a window in a tensor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import DTypeError
from tensorflow_hs.graph.dtypes import INT32, REALS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.shapes import shape_of
from tensorflow_hs.ops.spatial.pooling import AvgPool, AvgPoolGrad, MaxPool, MaxPoolGrad, MaxPoolGradGrad, Pool
from tensorflow_hs.ops.spatial.window import add_patches, blank, cropped, patches, tiles, view


class AvgPool3D(AvgPool):
    rank = 3

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(self.to(AvgPool3DGrad), shape_of(x), dy)]


class AvgPool3DGrad(AvgPoolGrad):
    rank = 3

    def gradient(self, ddx: Tensor, dx: Tensor, sizes: Tensor, dy: Tensor) -> Gradients:
        return [None, apply(self.to(AvgPool3D), ddx)]


class MaxPool3D(MaxPool):
    rank = 3

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(self.to(MaxPool3DGrad), x, y, dy)]


class MaxPool3DGrad(MaxPoolGrad):
    """As TensorFlow's does on a CPU, it hands the whole of `dy` to every pixel within 1e-5 of the maximum."""

    rank = 3
    type_attrs: ClassVar[Mapping[str, int]] = {"TInput": 0, "T": 2}

    def kernel(self, x: Array, y: Array, dy: Array) -> Array:
        if not x.size:
            return x
        image, best, shares = self.image(x), *(self.image(each)[..., None, None, None, :] for each in (y, dy))
        window = self.window_on(image.shape)
        frame = blank(len(x), window, image.shape[-1], x.dtype)
        seen, target = patches(image, window), view(frame, window, writeable=True)
        for tile in tiles(seen.shape[:4], seen[:1, :1, :1, :1].nbytes):
            add_patches(target[tile], np.where(abs(seen[tile] - best[tile]) < 1e-5, shares[tile], 0), window)
        return self.formatted(cropped(frame, window), x)

    def gradient(self, ddx: Tensor, dx: Tensor, x: Tensor, y: Tensor, dy: Tensor) -> Gradients:
        return [None, None, apply(self.to(MaxPool3DGradGrad), x, y, ddx)]


class MaxPool3DGradGrad(MaxPoolGradGrad):
    rank = 3

    def gradient(self, dy: Tensor, picked: Tensor, x: Tensor, y: Tensor, ddx: Tensor) -> Gradients:
        return [None, None, apply(self.to(MaxPool3DGrad), x, y, dy)]


@dataclass(frozen=True)
class _WindowInTensors(Op, abstract=True):
    """The op `fixed`, with its window sizes and strides as two more inputs."""

    padding: str
    data_format: str = "NHWC"
    fixed: ClassVar[type[Pool]]

    def infer(self, *inputs: TensorType) -> Any:
        *data, ksize, strides = inputs
        for each in (ksize, strides):
            require_rank(each, 1, "window sizes and strides")
            if each.dtype != INT32:
                raise DTypeError(f"needs int32 window sizes and strides, but got {each}. Use `cast`.")
        if ksize.value is not None and strides.value is not None:
            return self._fixed(ksize.value, strides.value).infer(*data)
        require(data[0], REALS)
        batch = require_rank(data[0], 4, "images")[0]
        return TensorType(same_dtype(*data), data[0].shape if self.fixed is MaxPoolGrad else (batch, None, None, None))

    def kernel(self, *inputs: Array) -> Any:
        return self._fixed(*inputs[-2:]).kernel(*inputs[:-2])

    def _fixed(self, ksize: Array, strides: Array) -> Pool:
        return self.fixed(ksize=tuple(ksize.tolist()), strides=tuple(strides.tolist()), **vars(self))


class MaxPoolV2(_WindowInTensors):
    fixed = MaxPool

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, *window: Tensor) -> Gradients:
        return [apply(MaxPoolGradV2(**vars(self)), x, y, dy, *window), None, None]


class MaxPoolGradV2(_WindowInTensors):
    fixed = MaxPoolGrad

    def gradient(self, ddx: Tensor, dx: Tensor, x: Tensor, y: Tensor, dy: Tensor, *window: Tensor) -> Gradients:
        return [None, None, apply(MaxPoolGradGradV2(**vars(self)), x, y, ddx, *window), None, None]


class MaxPoolGradGradV2(_WindowInTensors):
    fixed = MaxPoolGradGrad

    def gradient(self, dy: Tensor, picked: Tensor, x: Tensor, y: Tensor, ddx: Tensor, *window: Tensor) -> Gradients:
        return [None, None, apply(MaxPoolGradV2(**vars(self)), x, y, dy, *window), None, None]
