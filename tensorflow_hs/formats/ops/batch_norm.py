"""TensorFlow's fused batch normalization. Its reserve outputs hold what they do on a CPU: the mean and the variance."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.dtypes import FLOATS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.types import TensorType, require, require_rank, same_dtype
from tensorflow_hs.ops.arithmetic import square
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.exponentials import rsqrt
from tensorflow_hs.ops.fills import is_zeros
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.reductions.statistics import reduce_mean
from tensorflow_hs.ops.reductions.sums import reduce_sum, total
from tensorflow_hs.ops.shapes import reshape, size


@dataclass(frozen=True)
class _Fused(Op, abstract=True):
    epsilon: float = float(np.float32(1e-4))
    data_format: str = "NHWC"
    is_training: bool = True
    formats: ClassVar[tuple[str, ...]] = ("NHWC", "NCHW")

    @property
    def others(self) -> tuple[int, ...]:
        """The axes that are not the channels."""
        return tuple(axis for axis, letter in enumerate(self.data_format) if letter != "C")

    @property
    def along(self) -> list[int]:
        """The shape in which a vector broadcasts along the channels."""
        return [-1 if letter == "C" else 1 for letter in self.data_format]

    def types(self, x: TensorType, *vectors: TensorType) -> tuple[TensorType, TensorType]:
        """Those of the images, and of a vector with a number for each channel."""
        if self.data_format not in self.formats:
            raise BuildError(f"needs the data_format {' or '.join(self.formats)}, but got {self.data_format!r}.")
        require(x, FLOATS)
        require(vectors[0], FLOATS)
        sizes = require_rank(x, len(self.data_format), "images")
        channels = sizes[self.data_format.index("C")]
        for vector in vectors:
            if not compatible(vector.shape, (channels,)):
                raise ShapeError(f"needs a number for each channel of {x}, but got {vector}.")
            channels = vector.shape[0] if channels is None and vector.shape else channels
        return TensorType(x.dtype, sizes), TensorType(same_dtype(*vectors), (channels,))

    def total(self, x: Array) -> Array:
        return total(x, self.others, False).astype(x.dtype, copy=False)

    def spread(self, vector: Tensor) -> Tensor:
        return reshape(vector, self.along)

    def mean(self, x: Tensor) -> Tensor:
        return reduce_mean(x, self.others, keepdims=True)

    def sum(self, x: Tensor) -> Tensor:
        return reduce_sum(x, self.others)

    def projected(self, dy: Tensor, normal: Tensor) -> Tensor:
        """A gradient, less what the batch's own mean and variance take out of it."""
        return dy - self.mean(dy) - normal * self.mean(dy * normal) if self.is_training else dy


@dataclass(frozen=True)
class FusedBatchNorm(_Fused):
    """Gives the normalized images, the new moving mean and variance, and the mean and variance that it used."""

    exponential_avg_factor: float = 1.0
    outputs = 5

    @property
    def reads_moving(self) -> bool:
        """If not, the moving statistics may be empty."""
        return not self.is_training or self.exponential_avg_factor != 1

    def infer(self, x: TensorType, scale: TensorType, offset: TensorType, *moving: TensorType) -> list[TensorType]:
        mean, variance = moving
        images, vector = self.types(x, scale, offset, *([mean, variance] if self.reads_moving else []))
        return [images, *[vector] * 4, TensorType(vector.dtype, None)][: self.outputs]

    def kernel(self, x: Array, scale: Array, offset: Array, mean: Array, variance: Array) -> list[Array]:
        wide, moved = x.astype(scale.dtype), [mean, variance]
        if self.is_training:
            count = x.size // max(scale.size, 1)
            mean = self.total(wide) / count
            variance = self.total(np.square(wide - mean.reshape(self.along))) / count
            own, factor = [mean, variance * (count / max(count - 1, 1))], self.exponential_avg_factor
            moved = [(1 - factor) * old + factor * new for old, new in zip(moved, own)] if self.reads_moving else own
        gain = scale / np.sqrt(variance + self.epsilon)
        y = (wide - mean.reshape(self.along)) * gain.reshape(self.along) + offset.reshape(self.along)
        return [y.astype(x.dtype), *moved, mean, variance, np.zeros((), scale.dtype)][: self.outputs]

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], x: Tensor, scale: Tensor, *rest: Tensor) -> Gradients:
        _, mean, variance = rest
        wide, slope = cast(x, scale.dtype), cast(dy[0], scale.dtype)
        centred = wide - (self.mean(wide) if self.is_training else self.spread(mean))
        inverse = rsqrt((self.mean(square(centred)) if self.is_training else self.spread(variance)) + self.epsilon)
        normal, gain = centred * inverse, self.spread(scale) * inverse
        by_x, by_scale, by_offset = gain * self.projected(slope, normal), self.sum(slope * normal), self.sum(slope)
        if not self.is_training:
            by_mean = dy[1] + dy[3] - self.sum(by_x)
            by_variance = dy[2] + dy[4] - 0.5 * self.sum(by_x * normal * inverse)
            return [cast(by_x, x.dtype), by_scale, by_offset, by_mean, by_variance]
        factor = self.exponential_avg_factor
        if not all(map(is_zeros, dy[1:5])):
            count = cast(size(x), scale.dtype) / cast(size(scale), scale.dtype)
            of_mean = (factor * dy[1] + dy[3]) / count
            of_variance = factor * dy[2] / maximum(count - 1, 1) + dy[4] / count
            by_x = by_x + self.spread(of_mean) + 2 * centred * self.spread(of_variance)
        by_moving = [(1 - factor) * each if self.reads_moving else None for each in dy[1:3]]
        return [cast(by_x, x.dtype), by_scale, by_offset, *by_moving]


class FusedBatchNormV2(FusedBatchNorm):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "U": 1}


class FusedBatchNormV3(FusedBatchNormV2):
    outputs = 6
    formats = ("NHWC", "NCHW", "NDHWC", "NCDHW")


class FusedBatchNormGrad(_Fused):
    """Gives the gradients of the images, the scale and the offset, and two empty tensors."""

    outputs = 5
    reserves: ClassVar[int] = 0
    """How many more inputs it takes, and does not read."""

    def infer(self, dy: TensorType, x: TensorType, *vectors: TensorType) -> list[TensorType]:
        scale, mean, variance, *reserve = vectors
        if len(reserve) != self.reserves:
            raise BuildError(f"needs {5 + self.reserves} inputs, but got {2 + len(vectors)}.")
        images, vector = self.types(TensorType(same_dtype(dy, x), merge(dy.shape, x.shape)), scale, mean, variance)
        return [images, vector, vector, *[TensorType(vector.dtype, (0,))] * 2]

    def kernel(self, dy: Array, x: Array, scale: Array, mean: Array, variance: Array, *_: Array) -> list[Array]:
        slope, inverse = dy.astype(scale.dtype), 1 / np.sqrt(variance + self.epsilon)
        normal = (x.astype(scale.dtype) - mean.reshape(self.along)) * inverse.reshape(self.along)
        by_scale, by_offset = self.total(slope * normal), self.total(slope)
        if self.is_training:
            count = x.size // max(scale.size, 1)
            slope = slope - (by_offset.reshape(self.along) + normal * by_scale.reshape(self.along)) / count
        by_x = slope * (scale * inverse).reshape(self.along)
        return [by_x.astype(x.dtype), by_scale, by_offset, *[np.zeros(0, scale.dtype)] * 2]

    def gradient(self, dd: Sequence[Tensor], d: Sequence[Tensor], dy: Tensor, x: Tensor, *vectors: Tensor) -> Gradients:
        dtype = vectors[0].dtype
        scale, mean, variance, of_scale, of_offset = map(self.spread, [*vectors[:3], dd[1], dd[2]])
        slope, inverse = cast(dy, dtype), rsqrt(variance + self.epsilon)
        normal, of_x = (cast(x, dtype) - mean) * inverse, cast(dd[0], dtype) * inverse
        pulled, projected = of_x * scale, self.projected(slope, normal)
        by_normal = of_scale * slope
        if self.is_training:
            by_normal = by_normal - pulled * self.mean(slope * normal) - slope * self.mean(pulled * normal)
        return [
            cast(self.projected(pulled, normal) + of_scale * normal + of_offset, dy.dtype),
            cast(by_normal * inverse, x.dtype),
            self.sum(of_x * projected),
            -self.sum(by_normal * inverse),
            -0.5 * self.sum(square(inverse) * (by_normal * normal + pulled * projected)),
            *[None] * len(vectors[3:]),
        ]


class FusedBatchNormGradV2(FusedBatchNormGrad):
    type_attrs: ClassVar[Mapping[str, int]] = {"T": 0, "U": 3}


class FusedBatchNormGradV3(FusedBatchNormGradV2):
    formats = FusedBatchNormV3.formats
    reserves = 1
