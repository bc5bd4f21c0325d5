"""Arrays as the PNG pictures that TensorBoard shows."""

from __future__ import annotations

import struct
import zlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # From channels to PNG's numbers for grey, RGB and RGBA.
_BLANK = 1e-6  # A picture with no value this far from zero is not scaled up.


def to_pixels(image: NDArray[Any], bad_color: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Floats scaled as TensorFlow scales them: 0 is black, or mid-grey if any value is negative."""
    if image.dtype == np.uint8:
        return image
    sound = np.isfinite(image).all(axis=-1, keepdims=True)
    image = np.where(sound, image, 0)
    span, offset = (127, 128) if image.min() < 0 else (255, 0)
    with np.errstate(all="ignore"):
        largest = np.float32(np.abs(image).max())
        scale = image.dtype.type(0 if largest < _BLANK else np.float32(span) / largest)
        pixels = np.clip(image * scale + offset, 0, 255).astype(np.uint8)
    return np.where(sound, pixels, bad_color[: image.shape[-1]])


def to_png(pixels: NDArray[np.uint8]) -> bytes:
    """The PNG file of a `[height, width, channels]` array."""
    height, width, channels = pixels.shape
    rows = np.pad(pixels.reshape(height, width * channels), [(0, 0), (1, 0)])  # Each row starts with 0: no filter.
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0),
        b"IDAT" + zlib.compress(rows.tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
