"""Discrete Fourier transforms over the last one, two or three axes. Each one's adjoint is its inverse, scaled."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import INT32, Array
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import compatible, show
from tensorflow_hs.graph.types import TensorType, require
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.batching import Batchwise
from tensorflow_hs.ops.casting import cast, real
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.joins import concat, stack
from tensorflow_hs.ops.reductions.products import reduce_prod
from tensorflow_hs.ops.shapes import shape, sizes_in
from tensorflow_hs.ops.slices import pad


class _Fourier(Batchwise, abstract=True):
    rank: ClassVar[int] = 1
    """How many axes it transforms."""

    @property
    def axes(self) -> range:
        return range(-self.rank, 0)

    def signals(self, x: TensorType) -> tuple[int | None, ...]:
        """The sizes of those axes."""
        if x.shape is not None and len(x.shape) < self.rank:
            raise ShapeError(f"needs a tensor of rank {self.rank} or more, but got {x}.")
        return (None,) * self.rank if x.shape is None else x.shape[-self.rank :]

    def points(self, x: Tensor) -> Tensor:
        """How many elements each signal has."""
        return cast(reduce_prod(shape(x)[-self.rank :]), x.dtype)


class FFT(_Fourier):
    type_attrs: ClassVar[Mapping[str, int]] = {"Tcomplex": 0}

    def infer(self, x: TensorType) -> TensorType:
        require(x, "c")
        self.signals(x)
        return TensorType(x.dtype, x.shape)

    def kernel(self, x: Array) -> Array:
        return np.fft.fftn(x, axes=self.axes) if x.size else x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(_INVERSE[self.rank], dy) * self.points(dy)]


class IFFT(FFT):
    def kernel(self, x: Array) -> Array:
        return np.fft.ifftn(x, axes=self.axes) if x.size else x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(_FORWARD[self.rank], dy) / self.points(dy)]


class _Halved(_Fourier, abstract=True):
    """Between real signals and the first half of their spectra. The second input has the lengths of the signals."""

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        dtype = inputs[0].dtype
        return {} if dtype is None else {"Treal": np.finfo(dtype).dtype, "Tcomplex": np.result_type(dtype, 1j)}

    def sizes(self, lengths: TensorType) -> tuple[tuple[int | None, ...], tuple[int | None, ...]]:
        """Those of a signal and of its spectrum."""
        if lengths.dtype != INT32 or not compatible(lengths.shape, (self.rank,)):
            raise ShapeError(f"needs an int32 length for each of {self.rank} axes, but got {lengths}.")
        *others, last = signal = sizes_in(lengths) or (None,) * self.rank
        if 0 in signal:
            raise ShapeError(f"needs lengths of 1 or more, but got {show(signal)}.")
        return signal, (*others, last and last // 2 + 1)

    def leading(self, x: TensorType, read: tuple[int | None, ...]) -> tuple[int | None, ...] | None:
        """The other axes of an input, which may be larger than the part that is read, but not smaller."""
        if any(size is not None and size < (least or 0) for size, least in zip(self.signals(x), read)):
            raise ShapeError(f"needs last sizes of at least {show(read)}, but got {x}. Use `pad`.")
        return None if x.shape is None else x.shape[: -self.rank]


class RFFT(_Halved):
    def infer(self, x: TensorType, lengths: TensorType) -> TensorType:
        if x.dtype.char not in "fd":
            raise DTypeError(f"needs a float32 or float64 tensor, but got {x}. Use `cast`.")
        signal, spectrum = self.sizes(lengths)
        batch = self.leading(x, signal)
        return TensorType(np.result_type(x.dtype, 1j), None if batch is None else batch + spectrum)

    def kernel(self, x: Array, lengths: Array) -> Array:
        return np.fft.rfftn(x, lengths.tolist(), self.axes)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, lengths: Tensor) -> Gradients:
        whole = _padded_to(dy, concat([shape(dy)[:-1], lengths[-1:]]))
        return [_padded_to(real(apply(_INVERSE[self.rank], whole) * self.points(whole)), shape(x)), None]


class IRFFT(_Halved):
    def infer(self, x: TensorType, lengths: TensorType) -> TensorType:
        require(x, "c")
        signal, spectrum = self.sizes(lengths)
        batch = self.leading(x, spectrum)
        return TensorType(np.finfo(x.dtype).dtype, None if batch is None else batch + signal)

    def kernel(self, x: Array, lengths: Array) -> Array:
        return np.fft.irfftn(x, lengths.tolist(), self.axes)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, lengths: Tensor) -> Gradients:
        steps = ranges.range(lengths[-1] // 2 + 1)
        copies = where(equal(2 * steps % lengths[-1], 0), 1, 2)  # the others stand for their mirror images too
        half = apply(_FORWARD[self.rank], cast(dy, x.dtype))[..., : lengths[-1] // 2 + 1]
        return [_padded_to(half * cast(cast(copies, dy.dtype) / self.points(dy), x.dtype), shape(x)), None]


def _padded_to(x: Tensor, sizes: Tensor) -> Tensor:
    return pad(x, stack([0 * sizes, sizes - shape(x)], 1))


class FFT2D(FFT):
    rank = 2


class IFFT2D(IFFT):
    rank = 2


class RFFT2D(RFFT):
    rank = 2


class IRFFT2D(IRFFT):
    rank = 2


class FFT3D(FFT):
    rank = 3


class IFFT3D(IFFT):
    rank = 3


class RFFT3D(RFFT):
    rank = 3


class IRFFT3D(IRFFT):
    rank = 3


_FORWARD: Mapping[int, Op] = {1: FFT(), 2: FFT2D(), 3: FFT3D()}
_INVERSE: Mapping[int, Op] = {1: IFFT(), 2: IFFT2D(), 3: IFFT3D()}
