"""Ops that decode a picture's file, through Pillow. As in TensorFlow, each takes any of the formats."""

from __future__ import annotations

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.errors import BuildError, RunError, extra
from tensorflow_hs.graph.dtypes import Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType, require, require_rank

_FORMATS = ("PNG", "JPEG", "GIF", "BMP", "WEBP")  # Pillow has others, for which it would start another program.
_UINT8 = np.dtype(np.uint8)
_GREY_WEIGHTS = np.array([9797, 19234, 3737])  # libpng's, out of 2**15
_MOST_BYTES = 2**30  # TensorFlow's limit too
_PNG_DEPTH = 24  # the byte of the file that has the bits of a sample


@dataclass(frozen=True)
class Decoder(Op, abstract=True):
    channels: int = 0
    """1 is grey, 2 grey and alpha, 3 RGB and 4 RGBA. With 0 the file decides."""
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, contents: TensorType) -> TensorType:
        require(contents, "O")
        require_rank(contents, 0, "a file's contents")
        if self.channels not in range(5):
            raise BuildError(f"needs 0 to 4 channels, but got {self.channels}.")
        return TensorType(getattr(self, "dtype", _UINT8), (None, None, self.channels or None))

    def kernel(self, contents: Array) -> Array:
        return self.decoded(contents.item())

    def decoded(self, data: bytes, dtype: DType = _UINT8, *, ratio: int = 1, animated: bool = False) -> Array:
        """The first frame, or every frame along a first axis if it is `animated` and the format has frames."""
        with extra("images"):
            from PIL import Image, ImageSequence, UnidentifiedImageError  # noqa: PLC0415

        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError:
            raise RunError(f"needs a file in one of {', '.join(_FORMATS)}, but got {data[:12]!r}.") from None
        animated = animated and image.format in ("GIF", "WEBP")
        if (size := 4 * image.width * image.height * (getattr(image, "n_frames", 1) if animated else 1)) > _MOST_BYTES:
            raise RunError(f"got a picture that would take {size:,} bytes, past the limit of {_MOST_BYTES:,}.")
        if image.format == "PNG" and data[_PNG_DEPTH] == 16 and dtype != _UINT8 and not image.mode.startswith("I"):
            raise RunError("got a PNG in 16-bit colour, of which Pillow reads only 8 bits. Decode it as uint8.")
        # A JPEG is scaled, and made grey, as it is decoded.
        image.draft("L" if self.channels == 1 else None, (image.width // ratio or 1, image.height // ratio or 1))
        channels = self.channels or _channels(image)
        frames = [_pixels(frame, channels, dtype) for frame in (ImageSequence.Iterator(image) if animated else [image])]
        return np.stack(frames) if animated else frames[0]


def _channels(image: Any) -> int:
    if image.format in ("GIF", "JPEG"):
        return 1 if image.format == "JPEG" and image.mode == "L" else 3
    return (1 if image.mode[0] in "1LI" else 3) + (image.mode.endswith("A") or "transparency" in image.info)


def _pixels(image: Any, channels: int, dtype: DType) -> Array:
    if image.mode.startswith("I"):  # 16 bits of grey
        grey = np.asarray(image, np.uint16)
        full = np.stack([grey, grey, grey, np.full_like(grey, 0xFFFF)], -1)
    else:
        full = np.asarray(image.convert("RGBA"))
    if channels < 3:
        full = np.stack([full[..., :3] @ _GREY_WEIGHTS >> 15, full[..., 3]], -1).astype(full.dtype)
    pixels: Array = full[..., :channels]
    if dtype.kind == "f":
        return np.asarray(pixels * dtype.type(1 / np.iinfo(pixels.dtype).max), dtype)
    if dtype.itemsize != pixels.itemsize:
        return (pixels >> 8 if dtype == _UINT8 else pixels.astype(dtype) * 0x101).astype(dtype)
    return pixels


class DecodeBmp(Decoder):
    pass


@dataclass(frozen=True)
class DecodePng(Decoder):
    dtype: DType = _UINT8

    def kernel(self, contents: Array) -> Array:
        return self.decoded(contents.item(), self.dtype)


@dataclass(frozen=True)
class DecodeJpeg(Decoder):
    """Pillow always takes the accurate transform, and TensorFlow by default a fast one: pixels differ by a little."""

    ratio: int = 1

    def kernel(self, contents: Array) -> Array:
        return self.decoded(contents.item(), ratio=self.ratio)


class DecodeGif(Decoder):
    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {}

    def infer(self, contents: TensorType) -> TensorType:
        return TensorType(super().infer(contents).dtype, (None, None, None, 3))

    def kernel(self, contents: Array) -> Array:
        return np.array(DecodeGif(3).decoded(contents.item(), animated=True), ndmin=4)


@dataclass(frozen=True)
class DecodeImage(DecodePng):
    expand_animations: bool = True

    def infer(self, contents: TensorType) -> TensorType:
        still = super().infer(contents)
        return TensorType(still.dtype, None) if self.expand_animations else still

    def kernel(self, contents: Array) -> Array:
        return self.decoded(contents.item(), self.dtype, animated=self.expand_animations)
