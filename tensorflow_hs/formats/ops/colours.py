"""The colours of pixels, which lie along the last axis. A hue goes once round the circle from 0 to 1."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, FLOATS, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require, require_rank
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.casting import cast, widened
from tensorflow_hs.ops.reductions.statistics import reduce_mean
from tensorflow_hs.ops.reductions.sums import reduce_sum, total


def _pixels(x: TensorType) -> TensorType:
    require(x, FLOATS)
    if x.shape is not None and x.shape[-1:] not in ((3,), (None,)):
        raise ShapeError(f"needs pixels of 3 channels along the last axis, but got {x}.")
    return TensorType(x.dtype, x.shape and (*x.shape[:-1], 3))


def _hsv(rgb: Array) -> tuple[Array, Array, Array]:
    """The hue, the saturation and the value of each pixel, each with a last axis of 1."""
    red, green, blue = np.split(widened(rgb), 3, -1)
    value = np.maximum(np.maximum(red, green), blue)
    spread = value - np.minimum(np.minimum(red, green), blue)
    sixths = np.select(
        [red == value, green == value], [green - blue, blue - red + 2 * spread], red - green + 4 * spread
    )
    return np.where(spread > 0, sixths / (6 * spread) % 1, 0), np.where(value > 0, spread / value, 0), value


def _pure(hue: Array) -> Array:
    """The red, green and blue of a hue at its fullest."""
    ramps: Array = np.concatenate([abs(6 * hue - 3) - 1, 2 - abs(6 * hue - 2), 2 - abs(6 * hue - 4)], -1)
    return ramps.clip(0, 1)


def _rgb(hue: Array, saturation: Array, value: Array) -> Array:
    rgb: Array = value * (1 - saturation + saturation * _pure(hue))
    return rgb


class RGBToHSV(Op):
    def infer(self, x: TensorType) -> TensorType:
        return _pixels(x)

    def kernel(self, x: Array) -> Array:
        return np.concatenate(_hsv(x), -1).astype(x.dtype, copy=False)


class HSVToRGB(RGBToHSV):
    def kernel(self, x: Array) -> Array:
        return _rgb(*np.split(widened(x), 3, -1)).astype(x.dtype, copy=False)


def _adjusted(images: TensorType, amount: TensorType) -> TensorType:
    require(images, FLOATS)
    require_rank(amount, 0, "an amount")
    if amount.dtype != FLOAT32:
        raise DTypeError(f"needs a float32 amount, but got {amount}. Use `cast`.")
    if images.shape is not None and len(images.shape) < 3:
        raise ShapeError(f"needs images with a height, a width and channels, but got {images}.")
    return TensorType(images.dtype, images.shape)


class AdjustHue(Op):
    def infer(self, x: TensorType, amount: TensorType) -> TensorType:
        return _pixels(_adjusted(x, amount))

    def kernel(self, x: Array, amount: Array) -> Any:
        (hue, _, value), least = _hsv(x), x.min(-1, keepdims=True)
        return (least + (value - least) * _pure((hue + amount) % 1)).astype(x.dtype, copy=False)


class AdjustSaturation(AdjustHue):
    def kernel(self, x: Array, amount: Array) -> Any:
        hue, saturation, value = _hsv(x)
        return _rgb(hue, (saturation * amount).clip(0, 1), value).astype(x.dtype, copy=False)


class AdjustContrastv2(Op):
    """Scales the distance of each pixel from the mean of its image, in each channel."""

    def infer(self, x: TensorType, factor: TensorType) -> TensorType:
        return _adjusted(x, factor)

    def kernel(self, x: Array, factor: Array) -> Any:
        mean = total(x, (x.ndim - 3, x.ndim - 2), True) / (x.shape[-3] * x.shape[-2])
        return ((x - mean) * factor + mean).astype(x.dtype, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, factor: Tensor) -> Gradients:
        slopes = dy - reduce_mean(dy, [-3, -2], keepdims=True)
        return [dy + (cast(factor, x.dtype) - 1) * slopes, cast(reduce_sum(slopes * x), FLOAT32)]
