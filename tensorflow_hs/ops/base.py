"""What the families of ops share."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import INT32, NUMBERS, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.shapes import broadcast
from tensorflow_hs.graph.types import TensorType, require, same_dtype
from tensorflow_hs.ops.batching import (
    Mapped,
    aligned,
    all_mapped,
)

Gradients: TypeAlias = Sequence[Tensor | None]
"""One for each input; None where nothing flows back."""


class Elementwise(Op, abstract=True):
    """An op on each element by itself. Its inputs have one dtype, and broadcast as in numpy.

    Its gradient is written as if all had the output's shape: the sums that undo broadcasting are added for it.
    """

    one_dtype = True
    broadcasts = True
    kinds: ClassVar[str] = NUMBERS
    """The kinds of dtype that it takes, in numpy's letters."""
    result: ClassVar[DType | None] = None
    """The output's dtype, if that is not the inputs'."""

    arity: ClassVar[int | None] = None
    """How many inputs its kernel takes, if that is fixed."""

    def __init_subclass__(cls, **settings: Any) -> None:
        super().__init_subclass__(**settings)
        code = getattr(inspect.unwrap(cls.kernel), "__code__", None)
        is_plain = code is not None and not code.co_flags & inspect.CO_VARARGS and not cls.kernel.__defaults__
        is_method = inspect.isfunction(inspect.getattr_static(cls, "kernel"))
        cls.arity = code.co_argcount - 1 if code and is_plain and is_method else None

    def infer(self, *inputs: Any, **_: Any) -> TensorType:
        if len(inputs) != self.arity and self.arity is not None:
            raise BuildError(f"needs {self.arity} input{'s' * (self.arity != 1)}, but got {len(inputs)}.")
        x: TensorType = inputs[0]
        shape = x.shape
        for other in inputs[1:]:
            if other.dtype is not x.dtype:
                same_dtype(x, other)
            if other.shape != () and other.shape is not shape:
                shape = broadcast(shape, other.shape)
        if x.dtype.kind not in self.kinds:
            require(x, self.kinds)
        if self.result is not None:
            return TensorType(self.result, shape)
        return x if shape is x.shape and x.known is None else TensorType(x.dtype, shape)

    def batch(self, mapped: Mapped, /, *inputs: Any, **_: Any) -> Any:
        return apply(self, *(aligned if self.broadcasts else all_mapped)(mapped, inputs))


def integers(x: TensorLike | Sequence[int | Tensor | None]) -> Tensor:
    """Sizes, axes or indices as a tensor: int32 unless they have a dtype already. A None among sizes is -1."""
    if isinstance(x, list | tuple):
        x = [-1 if item is None else int(item) if isinstance(item, np.integer) else item for item in x]
    return to_tensor(x, x.dtype if isinstance(x, np.generic) else INT32)
