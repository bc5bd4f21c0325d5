"""The discrete Fourier transforms of `np.fft`, with its arguments. One over several axes goes an axis at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import as_dtype
from tensorflow_hs.graph.op import Op
from tensorflow_hs.ops import slices
from tensorflow_hs.ops.arguments import static_int, static_ints
from tensorflow_hs.ops.batching import Size, moved, sizes_of
from tensorflow_hs.ops.casting import cast, in_float32, is_kind, real, unchanged
from tensorflow_hs.ops.composed import axis_in, inexact, rank_of
from tensorflow_hs.ops.exponentials import sqrt
from tensorflow_hs.ops.fourier import FFT, IFFT, IRFFT, RFFT
from tensorflow_hs.ops.indices import as_int32
from tensorflow_hs.ops.piecewise import maximum
from tensorflow_hs.ops.shapes import reshape, size_along

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Lengths: TypeAlias = Sequence[Size] | None


def _along(function: str, op: Op, x: Tensor, n: Size | None, axis: int, norm: Norm) -> Tensor:
    """One of the four transforms, along one axis."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise BuildError(f'`{function}` needs the norm "backward", "ortho" or "forward", but got {norm!r}.')
    if isinstance(op, RFFT) and is_kind(x, "c"):
        raise DTypeError(f"{function} needs a real tensor, but got {x.type}. Use `fft`.")
    at, last = axis_in(function, axis, x), rank_of(function, x) - 1
    lines = moved(x if isinstance(op, RFFT) else cast(x, np.result_type(as_dtype(x.dtype), 1j)), at, last)
    given = size_along(lines, -1)
    if n is None:
        length = 2 * (given - 1) if isinstance(op, IRFFT) else given
    else:
        length = as_int32(n) if isinstance(n, Tensor) else static_int(n, function, "n")
    if isinstance(length, int) and length < 1:
        raise ShapeError(f"{function} needs a length of 1 or more, but got {length} on axis {axis} of {x.type}.")
    if n is not None:
        lines = _resized(lines, length // 2 + 1 if isinstance(op, IRFFT) else length)
    y = apply(op, lines, [length]) if isinstance(op, RFFT | IRFFT) else apply(op, lines)
    if norm in ("ortho", "forward"):
        points = cast(length, real(y).dtype)
        scale = cast(sqrt(points) if norm == "ortho" else points, y.dtype)
        y = y * scale if isinstance(op, IFFT | IRFFT) else y / scale
    return moved(y, last, at)


def _resized(lines: Tensor, length: Size) -> Tensor:
    """The last axis cut, or filled up with zeros."""
    others, missing = len(lines.shape or ()) - 1, maximum(length - size_along(lines, -1), 0)
    padded = slices.pad(lines, [*[(0, 0)] * others, (0, missing)])
    return reshape(padded[..., :length], [*sizes_of(lines)[:-1], length])


def _transform(
    function: str,
    last: Op,
    x: TensorLike,
    lengths: Sequence[Size | None] | None,
    axes: Sequence[int] | None,
    norm: Norm,
) -> Tensor:
    """`last` is for the last of the axes. The others get the complex transform that goes the same way."""
    y = in_float32(inexact(x))
    if axes is None:
        axes = range(-(rank_of(function, y) if lengths is None else len(lengths)), 0)
    axes = static_ints(axes, function, "axes")
    lengths = [None] * len(axes) if lengths is None else lengths
    if not axes or not np.iterable(lengths) or len(lengths) != len(axes):
        raise ShapeError(
            f"{function} needs one axis or more, and a length for each, but got {list(axes)} and {lengths}."
        )
    other = IFFT() if isinstance(last, IFFT | IRFFT) else FFT()
    steps = list(zip([*[other] * (len(axes) - 1), last], lengths, axes))
    for op, n, axis in reversed(steps) if isinstance(last, RFFT) else steps:
        y = _along(function, op, y, n, axis, norm)
    return y


def fft(x: TensorLike, n: Size | None = None, axis: int = -1, norm: Norm = None, **options: Unpack[OpOptions]) -> Expr:
    """The discrete Fourier transform along an axis: the complex amplitude of each frequency.

    Args:
        x: A tensor of real or complex numbers, of known rank.
        n: The length that the axis is first cut to, or filled up to with zeros. By default it stays.
        axis: The axis to transform.
        norm: Which way is divided by the number of points: by default "backward", which is the inverse; or "forward";
            or "ortho", for its root both ways.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.fft([1.0, 1.0]))).tolist()
        [(2+0j), 0j]
    """
    return unchanged(_transform("fft", FFT(), x, [n], [axis], norm), options)


def ifft(x: TensorLike, n: Size | None = None, axis: int = -1, norm: Norm = None, **options: Unpack[OpOptions]) -> Expr:
    """The inverse of `fft`.

    Args:
        x: A tensor of real or complex numbers, of known rank.
        n: The length that the axis is first cut to, or filled up to with zeros. By default it stays.
        axis: The axis to transform.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.ifft([2.0, 0.0]))).tolist()
        [(1+0j), (1+0j)]
    """
    return unchanged(_transform("ifft", IFFT(), x, [n], [axis], norm), options)


def rfft(x: TensorLike, n: Size | None = None, axis: int = -1, norm: Norm = None, **options: Unpack[OpOptions]) -> Expr:
    """The `fft` of a real signal, with only its `n // 2 + 1` frequencies that are not negative.

    Args:
        x: A tensor of real numbers, of known rank.
        n: The length that the axis is first cut to, or filled up to with zeros. By default it stays.
        axis: The axis to transform.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.rfft(hs.ones([3, 8])).shape
        (3, 5)
    """
    return unchanged(_transform("rfft", RFFT(), x, [n], [axis], norm), options)


def irfft(
    x: TensorLike, n: Size | None = None, axis: int = -1, norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """The inverse of `rfft`: a real signal, from the first half of its spectrum.

    Args:
        x: A tensor of real or complex numbers, of known rank.
        n: The length of the signal. By default it is even: `2 * (size - 1)`.
        axis: The axis to transform.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.irfft(hs.rfft(hs.ones([7])), 7).shape
        (7,)
    """
    return unchanged(_transform("irfft", IRFFT(), x, [n], [axis], norm), options)


def fft2(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] = (-2, -1), norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """`fft` along two axes, as for an image.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `fft`.
        axes: The axes to transform. By default, the last two.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.fft2(hs.ones([4, 6])).shape
        (4, 6)
    """
    return unchanged(_transform("fft2", FFT(), x, s, axes, norm), options)


def ifft2(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] = (-2, -1), norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """The inverse of `fft2`.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `ifft`.
        axes: The axes to transform. By default, the last two.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.ifft2(hs.ones([4, 6])).shape
        (4, 6)
    """
    return unchanged(_transform("ifft2", IFFT(), x, s, axes, norm), options)


def rfft2(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] = (-2, -1), norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """`fft2` of a real tensor, with only half of the last of the axes, as in `rfft`.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `rfft`.
        axes: The axes to transform. By default, the last two.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.rfft2(hs.ones([4, 6])).shape
        (4, 4)
    """
    return unchanged(_transform("rfft2", RFFT(), x, s, axes, norm), options)


def irfft2(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] = (-2, -1), norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """The inverse of `rfft2`.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `irfft`.
        axes: The axes to transform. By default, the last two.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.irfft2(hs.ones([4, 6])).shape
        (4, 10)
    """
    return unchanged(_transform("irfft2", IRFFT(), x, s, axes, norm), options)


def fftn(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] | None = None, norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """`fft` along any number of axes.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `fft`.
        axes: The axes to transform. By default, all, or the last `len(s)`.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.fftn(hs.ones([4, 6])).shape
        (4, 6)
    """
    return unchanged(_transform("fftn", FFT(), x, s, axes, norm), options)


def ifftn(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] | None = None, norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """The inverse of `fftn`.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `ifft`.
        axes: The axes to transform. By default, all, or the last `len(s)`.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.ifftn(hs.ones([4, 6])).shape
        (4, 6)
    """
    return unchanged(_transform("ifftn", IFFT(), x, s, axes, norm), options)


def rfftn(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] | None = None, norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """`fftn` of a real tensor, with only half of the last of the axes, as in `rfft`.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `rfft`.
        axes: The axes to transform. By default, all, or the last `len(s)`.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.rfftn(hs.ones([4, 6])).shape
        (4, 4)
    """
    return unchanged(_transform("rfftn", RFFT(), x, s, axes, norm), options)


def irfftn(
    x: TensorLike, s: Lengths = None, axes: Sequence[int] | None = None, norm: Norm = None, **options: Unpack[OpOptions]
) -> Expr:
    """The inverse of `rfftn`.

    Args:
        x: A tensor of known rank.
        s: A length for each of the axes, as `n` is for `irfft`.
        axes: The axes to transform. By default, all, or the last `len(s)`.
        norm: As for `fft`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.irfftn(hs.ones([4, 6])).shape
        (4, 10)
    """
    return unchanged(_transform("irfftn", IRFFT(), x, s, axes, norm), options)
