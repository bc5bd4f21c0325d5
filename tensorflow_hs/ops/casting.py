"""From one dtype to another, and between complex numbers and their parts.

The gradient of a complex `z = x + iy` is `d/dx + i d/dy`, as in TensorFlow. So a smooth function's gradient is `dy`
times the conjugate of its derivative, and `conjugate` stands in the gradients of all ops that take complex numbers.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import alike, to_tensor
from tensorflow_hs.building.options import check_options
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, to_expr
from tensorflow_hs.errors import DTypeError
from tensorflow_hs.graph.dtypes import FLOAT32, INT64, Array, DType, DTypeLike, as_dtype, dtype_name
from tensorflow_hs.graph.op import BUILT_IN, Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Elementwise, Gradients
from tensorflow_hs.ops.batching import Batchwise
from tensorflow_hs.ops.fills import zeros_like
from tensorflow_hs.ops.sources import identity


def is_kind(x: Tensor, kinds: str) -> bool:
    """Whether the dtype is known to be of one of numpy's kinds."""
    dtype = x.type.dtype
    return dtype is not None and dtype.kind in kinds


def unchanged(x: Tensor, options: OpOptions) -> Expr:
    """The result of an op that has nothing to do. It needs a node only if it was given a name or the like."""
    check_options(options)
    return identity(x, **options) if any(options.values()) else to_expr(x)


def widened(x: Array) -> Array:
    """float16 as float32, for a kernel of several steps that should round only once."""
    return x.astype(FLOAT32) if x.dtype == np.float16 else x


def in_float32(x: Tensor) -> Tensor:
    """The same for a gradient or a function that is composed of several ops."""
    return cast(x, FLOAT32) if x.dtype == np.float16 else x


@dataclass(frozen=True)
class Cast(Batchwise):
    DstT: DType
    Truncate: bool = False
    moves_data = True
    type_attrs: ClassVar[Mapping[str, int]] = {"SrcT": 0}

    def infer(self, x: TensorType) -> TensorType:
        if x.dtype != self.DstT and not {x.dtype.kind, self.DstT.kind} <= set("biufc"):
            raise DTypeError(f"converts between bools and numbers only, so {x} cannot become {dtype_name(self.DstT)}.")
        return TensorType(self.DstT, x.shape)

    def untyped(self) -> TensorType:
        return TensorType(self.DstT, None)

    def kernel(self, x: Array) -> Array:
        if x.dtype.hasobject:  # strings, or a shape that is known in part
            return x
        if x.dtype.kind == "c" and self.DstT.kind != "c":
            x = x.real
        if self.Truncate and x.dtype.kind in "fc" and self.DstT.kind in "fc":
            x = _truncated(x, np.finfo(self.DstT).nmant)
        return x.astype(self.DstT, copy=False)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy if x.dtype is None else cast(dy, x.dtype)]


def _truncated(x: Array, digits: int) -> Array:
    """`x` with only so many binary digits after its first."""
    parts = x.ravel().view(x.real.dtype)
    dropped = max(np.finfo(x.dtype).nmant - digits, 0)
    kept = (parts.view(f"u{parts.itemsize}") >> dropped << dropped).view(parts.dtype)
    return np.where(np.isnan(parts), parts, kept).view(x.dtype).reshape(x.shape)


def cast(x: TensorLike, dtype: DTypeLike, **options: Unpack[OpOptions]) -> Expr:
    """The elements in another dtype. A float is rounded towards 0, an integer wraps, and a complex loses `imag`.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.cast([-1.7, 2.5], "int32")))
    array([-1,  2], dtype=int32)
    """
    wanted = as_dtype(dtype)
    with suppress(DTypeError):  # Python's numbers go straight there if they can, not by way of 32 bits
        x = to_tensor(x, wanted)
    x = to_tensor(x)
    return unchanged(x, options) if x.dtype is not None and x.dtype == wanted else apply(Cast(wanted), x, **options)


def in_int64(op: Op, inputs: list[Tensor], options: OpOptions) -> Expr:
    """An op on integers of a dtype that TensorFlow has no kernel for. Sums and products wrap to the same bits."""
    apply(op, *inputs)  # its errors should show the dtypes that were given
    return cast(apply(op, *[cast(x, INT64) for x in inputs]), inputs[0].dtype, **options)


class Conj(Elementwise):
    kinds = "c"

    def kernel(self, x: Array) -> Array:
        return x.conj()

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [conj(dy)]


def conj(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The complex conjugate of each element. A real tensor is its own.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.conj(1 + 2j))).tolist()
    (1-2j)
    """
    x = to_tensor(x)
    return apply(Conj(), x, **options) if is_kind(x, "c") else unchanged(x, options)


def conjugate(x: Tensor) -> Tensor:
    """`conj` for gradients, which costs a real tensor nothing."""
    return x if x.type.dtype is FLOAT32 or not is_kind(x, "c") else apply(Conj(), x)


class Part(Elementwise, abstract=True):
    """A real number from each complex one."""

    kinds = "c"

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        x = super().infer(*inputs)
        return TensorType(np.finfo(x.dtype).dtype, x.shape)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        dtype = inputs[0].dtype
        return {} if dtype is None else {"T": dtype, "Tout": np.finfo(dtype).dtype}


class Real(Part):
    def kernel(self, x: Array) -> Array:
        return x.real

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [complex(dy, 0)]


def real(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The real part of each element.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.real(1 + 2j))).tolist()
    1.0
    """
    x = to_tensor(x)
    return apply(Real(), x, **options) if is_kind(x, "c") else unchanged(x, options)


class Imag(Part):
    def kernel(self, x: Array) -> Array:
        return x.imag

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [complex(0, dy)]


def imag(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The imaginary part of each element, which is 0 for a real one.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.imag(1 + 2j))).tolist()
    2.0
    """
    x = to_tensor(x)
    return apply(Imag(), x, **options) if is_kind(x, "c") else zeros_like(x, **options)


class Angle(Part):
    def kernel(self, x: Array) -> Array:
        return np.angle(x)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(BUILT_IN["DivNoNan"](), complex(0, dy), conj(x))]  # by name, since division needs `cast`


def angle(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The argument of each element in radians, from -pi to pi. Its gradient at 0 is 0.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.angle([1, 1j]))).astype(float).round(3).tolist()
    [0.0, 1.571]
    """
    x = to_tensor(x)
    return apply(Angle(), complex(x, 0) if is_kind(x, "f") else x, **options)


class Complex(Elementwise):
    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        x = super().infer(*inputs)
        if x.dtype not in (np.float32, np.float64):
            raise DTypeError(f"needs float32 or float64 parts, but got {inputs[0]}. Use `cast`.")
        return TensorType(np.result_type(x.dtype, 1j), x.shape)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        dtype = inputs[0].dtype
        return {} if dtype is None else {"T": dtype, "Tout": np.result_type(dtype, 1j)}

    def kernel(self, a: Array, b: Array) -> Array:
        z = np.empty(np.broadcast_shapes(a.shape, b.shape), np.result_type(a.dtype, 1j))
        z.real, z.imag = a, b  # `a + 1j * b` would make NaN of an infinity
        return z

    def gradient(self, dy: Tensor, y: Tensor, a: Tensor, b: Tensor) -> Gradients:
        return [real(dy), imag(dy)]


def complex(real: TensorLike, imag: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """Complex numbers from their two parts.

    >>> import tensorflow_hs as hs
    >>> hs.run_session(hs.run(hs.complex(1.0, 2.0))).tolist()
    (1+2j)
    """
    return apply(Complex(), *alike(real, imag), **options)
