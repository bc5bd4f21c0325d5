"""What layers share: how they list their variables, make them, and check an input against them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, TypeAlias, TypeVar

import numpy as np

from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import with_name_scope, without_control_dependencies
from tensorflow_hs.building.monad import Build, BuildDo
from tensorflow_hs.building.nests import leaves
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Variable, not_a_tensor, to_expr
from tensorflow_hs.errors import DTypeError, ShapeError
from tensorflow_hs.graph.dtypes import DType, DTypeLike, as_dtype
from tensorflow_hs.monad.action import is_function
from tensorflow_hs.ops.variables import initialized_variable

A = TypeVar("A")

Activation: TypeAlias = Callable[[Expr], Tensor]
Initializer: TypeAlias = Callable[[tuple[int, ...], DType], "Build[Tensor] | TensorLike"]
"""Takes a shape and a dtype, as `he_normal` and `zeros` do."""


@dataclass(frozen=True, repr=False)
class Layer:
    """A function of a tensor, and the variables that it reads: the quickest way to make a layer of your own.

    Example:
        >>> import tensorflow_hs as hs
        >>> inner = hs.eval_build(hs.layers.dense(2, 2))
        >>> residual = hs.layers.Layer(lambda x: x + inner(x), inner.variables)
        >>> residual(hs.ones([5, 2]))
        <Expr Add: float32[5, 2]>
    """

    function: Callable[[TensorLike], Tensor]
    variables: tuple[Variable, ...]

    def __call__(self, x: TensorLike) -> Expr:
        return to_expr(self.function(x))

    def __repr__(self) -> str:
        return summary(self, self.variables)


@dataclass(frozen=True, repr=False)
class Record(Layer):
    """A `Layer` that has its variables as fields. Its `function` and `variables` follow from those."""

    if TYPE_CHECKING:
        function: Callable[[TensorLike], Tensor] = field(init=False)
        variables: tuple[Variable, ...] = field(init=False)
    else:
        function: ClassVar = property(lambda self: self.__call__)
        variables: ClassVar = property(lambda self: tuple(x for x in leaves(self) if isinstance(x, Variable)))


def summary(layer: object, variables: tuple[Variable, ...]) -> str:
    more = f" and {len(variables) - 3} more" if len(variables) > 3 else ""
    return f"<{type(layer).__name__} of {', '.join(map(repr, variables[:3]))}{more}>"


@Build.do
def weights(shape: tuple[int, ...], initializer: Initializer, dtype: DTypeLike, name: str | None) -> BuildDo[Variable]:
    if not is_function(initializer):
        raise not_a_tensor(initializer, "a function of a shape and a dtype, such as `he_normal`, for the initializer")
    dtype = as_dtype(dtype)
    given = initializer(shape, dtype)
    first = to_tensor((yield from without_control_dependencies(given)) if isinstance(given, Build) else given, dtype)
    if (first.shape, first.dtype) != (shape, dtype):
        kind = ShapeError if first.dtype == dtype else DTypeError
        raise kind(f"The initializer was asked for {dtype}{list(shape)}, but gave {first.type}.")
    return (yield from initialized_variable(first, name=name))


def scoped(name: str | None, made: Build[A]) -> Build[A]:
    """The variables of a layer with no name have none either, so that any number of such layers can be made."""
    return made if name is None else with_name_scope(name, made)


def sizes(kind: str, **given: object) -> tuple[int, ...]:
    found = []
    for what, size in given.items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ShapeError(f"{kind} needs an integer of 1 or more for its {what}, but got {size!r}.")
        found.append(int(size))
    return tuple(found)


def layer_input(kind: str, x: TensorLike, variable: Variable, axis: int) -> Tensor:
    """Checks the last axis, which might otherwise broadcast, or split a convolution into groups."""
    tensor, size = to_tensor(x, variable.dtype), (variable.shape or ())[axis]
    if tensor.shape is not None and tensor.shape[-1:] not in [(size,), (None,)]:
        raise ShapeError(f"This {kind} layer needs a last axis of {size}, but got {tensor.type}.")
    if tensor.dtype is not None and tensor.dtype != variable.dtype:
        raise DTypeError(f"This {kind} layer needs {variable.dtype}, but got {tensor.type}. Use `cast`.")
    return tensor


def sequences(kind: str, x: TensorLike, kernel: Variable) -> Tensor:
    tensor = layer_input(kind, x, kernel, 0)
    if tensor.shape is not None and len(tensor.shape) != 3:
        raise ShapeError(f"This {kind} layer needs [batch, time, features], but got {tensor.type}.")
    return tensor
