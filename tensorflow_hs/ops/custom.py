"""A gradient of one's own for a function that is composed of other ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Unpack

from tensorflow_hs.building.apply import OpOptions, apply_many
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import Array, DType
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.sources import stop_gradient


@dataclass(frozen=True)
class IdentityN(Op):
    """Passes on each of its inputs. With a `rule`, the first is a function's result and the rest are its arguments."""

    T: tuple[DType, ...]
    rule: Callable[..., Gradients] | None = None

    @property
    def outputs(self) -> int:
        return len(self.T)

    def infer(self, *inputs: TensorType) -> Sequence[TensorType]:
        if len(inputs) != len(self.T):
            raise BuildError(f"needs {len(self.T)} inputs, one for each dtype of T, but got {len(inputs)}.")
        return inputs

    def kernel(self, *inputs: Array) -> Sequence[Array]:
        return inputs

    def gradient(self, dy: Sequence[Tensor], y: Sequence[Tensor], *inputs: Tensor) -> Gradients:
        if self.rule is None:
            return list(dy)
        terms = self.rule(dy[0], y[0], *inputs[1:])
        if not isinstance(terms, list | tuple) or len(terms) != len(inputs) - 1:
            raise BuildError(
                f"has a custom gradient that must give a list of {len(inputs) - 1}: one for each argument."
            )
        return [dy[0], *terms]


class TensorFunction(Protocol):
    def __call__(self, *arguments: TensorLike, **options: Unpack[OpOptions]) -> Expr: ...


def custom_gradient(rule: Callable[..., Gradients]) -> Callable[[Callable[..., TensorLike]], TensorFunction]:
    """Decorates a function of tensors, to give it the gradient `rule(dy, y, *arguments)`.

    The rule gives a tensor or None for each argument. Tensors that the function closes over keep their usual gradient.

    >>> import tensorflow_hs as hs
    >>> @hs.custom_gradient(lambda dy, y, x: [-dy])
    ... def reversed_gradient(x):
    ...     return x
    >>> slope = hs.render(2.0).bind(lambda x: hs.gradients(reversed_gradient(x), [x]))
    >>> hs.run_session(hs.Session.build(slope).bind(hs.run))
    [np.float32(-1.0)]
    """

    def decorate(function: Callable[..., TensorLike]) -> TensorFunction:
        @functools.wraps(function)
        def with_rule(*arguments: TensorLike, **options: Any) -> Expr:
            tensors = [to_tensor(x) for x in arguments]
            inputs = [to_tensor(function(*map(stop_gradient, tensors))), *tensors]
            return apply_many(IdentityN(tuple(x.type.dtype for x in inputs), rule), *inputs, **options)[0]

        return with_rule

    return decorate
