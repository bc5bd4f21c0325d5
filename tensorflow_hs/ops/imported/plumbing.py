"""Ops that pass a value on, check it, or tell its shape."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tensorflow_hs.build.apply import apply
from tensorflow_hs.build.tensor import Tensor
from tensorflow_hs.errors import BuildError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import (
    DATA,
    FLOATS,
    INT32,
    NUMBERS,
    Array,
    DType,
    as_dtype,
)
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import Shape, as_shape, broadcast, compatible, merge, size_of
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops import shapes
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.ops.joins import ConcatV2, pieces
from tensorflow_hs.ops.shapes import (
    sizes_in,
)
from tensorflow_hs.ops.sources import Identity


class Snapshot(Identity):
    pass


class DeepCopy(Identity):
    pass


class GuaranteeConst(Identity):
    pass


@dataclass(frozen=True)
class PreventGradient(Identity):
    message: str = ""

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        raise BuildError(f"forbids a gradient here. {self.message}".rstrip())


class Print(Op):
    """It passes its first input on, and prints nothing: a graph from a file does not write to a stream."""

    def infer(self, x: TensorType, *shown: TensorType) -> TensorType:
        return x

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "U": tuple(x.dtype for x in inputs[1:])}

    def kernel(self, x: Array, *shown: Array) -> Array:
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, *shown: Tensor) -> Gradients:
        return [dy, *[None] * len(shown)]


@dataclass(frozen=True)
class EnsureShape(Identity):
    shape: Shape = None
    shape_attrs: ClassVar = ("shape",)

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(x.dtype, merge(x.shape, as_shape(self.shape)))


class PlaceholderWithDefault(EnsureShape):
    """It may be fed, so nothing of its input but the dtype is known of its output."""

    knows_values = True
    type_attrs: ClassVar[Mapping[str, int]] = {"dtype": 0}

    def infer(self, x: TensorType) -> TensorType:
        super().infer(x)
        return TensorType(x.dtype, as_shape(self.shape))


@dataclass(frozen=True)
class CheckNumerics(Op):
    message: str

    def infer(self, x: TensorType) -> TensorType:
        require(x, FLOATS)
        return x

    def kernel(self, x: Array) -> Array:
        if not np.isfinite(x).all():
            raise RunError(f"found {'NaN' if np.isnan(x).any() else 'an infinity'}: {self.message}")
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [apply(type(self)(f"in the gradient of: {self.message}"), dy)]


class CheckNumericsV2(CheckNumerics):
    pass


@dataclass(frozen=True)
class Assert(Op):
    """The inputs after the condition are what its error shows."""

    summarize: int = 3
    outputs = 0

    def infer(self, condition: TensorType, *shown: TensorType) -> tuple[()]:
        require(condition, "b")
        if size_of(condition.shape) not in (None, 1):
            raise ShapeError(f"needs one condition, but got {condition}.")
        return ()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "T": tuple(x.dtype for x in inputs[1:])}

    def kernel(self, condition: Array, *shown: Array) -> tuple[()]:
        if not condition.item():
            raise RunError(f"failed: {' '.join(map(self._summary, shown))}")
        return ()

    def _summary(self, x: Array) -> str:
        items = x.flat[: self.summarize if self.summarize >= 0 else None].tolist()
        words = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in items]
        return f"[{' '.join(words)}{'...' * (len(items) < x.size)}]"


@dataclass(frozen=True)
class ShapeN(Op):
    N: int
    out_type: DType = INT32
    knows_values = True

    @property
    def outputs(self) -> int:
        return pieces(self.N, 1)

    def infer(self, *xs: TensorType) -> list[TensorType]:
        _check_count(self.N, xs)
        return [shapes.Shape(self.out_type).infer(x) for x in xs]

    def kernel(self, *xs: Array) -> list[Array]:
        return [np.array(x.shape, self.out_type) for x in xs]


def _check_count(count: int, xs: Sequence[TensorType]) -> None:
    if len(xs) != count:
        raise BuildError(f"has N={count}, but got {len(xs)} tensors.")


class BroadcastArgs(Op):
    """The shape that two shapes broadcast to."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        sizes = broadcast(sizes_in(a), sizes_in(b))
        return TensorType(same_dtype(a, b), (None if sizes is None else len(sizes),))

    def kernel(self, a: Array, b: Array) -> Array:
        return np.array(broadcast(tuple(a.reshape(-1).tolist()), tuple(b.reshape(-1).tolist())), a.dtype)


@dataclass(frozen=True)
class ConcatOffset(Op):
    """Given an axis and shapes, the corner of each tensor in their concatenation."""

    N: int
    type_attrs: ClassVar[Mapping[str, int]] = {"shape_type": 1}

    @property
    def outputs(self) -> int:
        return pieces(self.N, 2)

    def infer(self, axis: TensorType, *sizes: TensorType) -> list[TensorType]:
        _check_count(self.N, sizes)
        joined = ConcatV2().infer(*[TensorType(x.dtype, sizes_in(x)) for x in sizes], axis)
        return [TensorType(joined.dtype, (joined.rank,))] * self.outputs

    def kernel(self, axis: Array, *sizes: Array) -> list[Array]:
        table = np.stack(sizes)
        corners = np.zeros_like(table)
        corners[1:, axis.item()] = table[:-1, axis.item()].cumsum()
        return list(corners)


@dataclass(frozen=True)
class Bitcast(Op):
    """The same bytes as another dtype. A narrower one adds a last axis, and a wider one takes it away."""

    type: DType

    def infer(self, x: TensorType) -> TensorType:
        wanted = TensorType(as_dtype(self.type), None)
        require(x, NUMBERS)
        require(wanted, NUMBERS)
        old, new = x.dtype.itemsize, wanted.dtype.itemsize
        if x.shape is None or old >= new:
            return TensorType(wanted.dtype, x.shape if x.shape is None or old == new else (*x.shape, old // new))
        if not compatible(x.shape[-1:], (new // old,)):
            raise ShapeError(f"needs a last size of {new // old} to read {x} as {wanted.dtype}.")
        return TensorType(wanted.dtype, x.shape[:-1])

    def kernel(self, x: Array) -> Array:
        sizes: Any = self.infer(TensorType(x.dtype, x.shape)).shape
        return x.flatten().view(self.type).reshape(sizes)

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy] if x.dtype == y.dtype else super().gradient()


@dataclass(frozen=True)
class Empty(Op):
    """Zeros, which serve also where TensorFlow would leave the memory as it was."""

    dtype: DType
    init: bool = False
    type_attrs: ClassVar[Mapping[str, int]] = {}

    def infer(self, shape: TensorType) -> TensorType:
        made = TensorType(as_dtype(self.dtype), sizes_in(shape))
        require(made, DATA)
        return made

    def kernel(self, shape: Array) -> Array:
        return blank(shape.reshape(-1).tolist(), self.dtype)
