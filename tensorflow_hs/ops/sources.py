"""Where data comes into a graph, and the ops that pass it on unchanged."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Unpack

import numpy as np

from tensorflow_hs.building.apply import OpOptions, add_node, apply
from tensorflow_hs.building.constants import Const, const_of
from tensorflow_hs.building.monad import BuildDo, action
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Value
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import Array, DType, DTypeLike, as_dtype, frozen
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.shapes import Shape, ShapeLike, as_shape, is_static, show, size_of
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Gradients


def constant(value: TensorLike, dtype: DTypeLike = None, shape: ShapeLike = None, **options: Unpack[OpOptions]) -> Expr:
    """A tensor that holds a copy of some data.

    Args:
        value: A number, a string, lists of those, or an array.
        dtype: By default an array's own, and float32, int32 or bool for Python's numbers.
        shape: One number fills this shape, and more are laid out in it.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.constant([[1, 2, 3]]), hs.constant(0.5, shape=[2])
        (<Expr Const: int32[1, 3]>, <Expr Const: float32[2]>)
    """
    op = const_of(value, None if dtype is None else as_dtype(dtype))
    sizes, data = as_shape(shape), op.value
    if sizes is not None and sizes != data.shape:
        if not is_static(sizes) or data.size not in (1, size_of(sizes)):
            raise ShapeError(f"Const cannot lay out {data.size} elements in the shape {show(sizes)}.")
        op = Const(frozen(np.broadcast_to(data.reshape(()), sizes) if data.size == 1 else data.reshape(sizes)))
    return apply(op, **options)


@dataclass(frozen=True)
class Placeholder(Op):
    """It has no kernel: a run that needs it and does not feed it is refused before it starts."""

    dtype: DType
    shape: Shape = None
    effect = Effect.STATE
    shape_attrs: ClassVar = ("shape",)

    def infer(self) -> TensorType:
        return TensorType(as_dtype(self.dtype), as_shape(self.shape))


@action
def placeholder(shape: ShapeLike, dtype: DTypeLike = np.float32, **options: Unpack[OpOptions]) -> BuildDo[Value]:
    """An input of the graph: a tensor whose value each run must feed.

    Args:
        shape: Its sizes, with None for one that varies from run to run. None alone allows any shape.
        dtype: What the fed data is converted to.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     x = s.perform(hs.placeholder([None]))
        ...     s.run(x * 2, {x: [1, 2]})
        array([2., 4.], dtype=float32)
    """
    node = yield from add_node(Placeholder(as_dtype(dtype), as_shape(shape)), **options)
    return Value(node, 0, node.output_type(0))


class Identity(Op):
    moves_data = True

    def infer(self, x: TensorType) -> TensorType:
        return x

    def kernel(self, x: Array) -> Array:
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [dy]

    def batch(self, mapped: Sequence[bool], x: Tensor) -> Tensor:
        return apply(self, x)


def identity(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The same value from a node of its own, which can have a name or control inputs.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.render(hs.identity(1.0, name="y")))
        <Value 'y': float32[]>
    """
    return apply(Identity(), x, **options)


class StopGradient(Identity):
    def gradient(self, dy: Tensor, y: Tensor, x: Tensor) -> Gradients:
        return [None]


def stop_gradient(x: TensorLike, **options: Unpack[OpOptions]) -> Expr:
    """The same value, which a gradient takes for a constant: nothing flows back through it.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.function(hs.grad(lambda x: x * hs.stop_gradient(x)))(3.0)
        np.float32(3.0)
    """
    return apply(StopGradient(), x, **options)
