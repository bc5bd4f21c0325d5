"""Seeing a value as it runs, in a body too."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

from tensorflow_hs.building.apply import OpOptions, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops.base import Gradients


@dataclass(frozen=True)
class Print(Op):
    """It passes its first input on. One from a file has no `write`, so such a graph does not write to a stream."""

    message: str = ""
    summarize: int = 3
    """How many elements TensorFlow shows."""
    write: Callable[..., None] | None = None
    effect = Effect.READ  # so that it is neither folded nor run again

    def infer(self, x: TensorType, *shown: TensorType) -> TensorType:
        return TensorType(x.dtype, x.shape, content=x.content)

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {**super().attrs(*inputs), "U": tuple(x.dtype for x in inputs[1:])}

    def kernel(self, x: Array, *shown: Array) -> Array:
        if self.write is not None:
            self.write(*[self.message] * bool(self.message), *shown)
        return x

    def gradient(self, dy: Tensor, y: Tensor, x: Tensor, *shown: Tensor) -> Gradients:
        return [dy, *[None] * len(shown)]


def debug_print(x: TensorLike, message: str = "", **options: Unpack[OpOptions]) -> Expr:
    """`x`, which is printed each time that it is computed: at each step of a loop, and for each example of `vmap`.

    Use the result in the place of `x`, since only what a fetch needs is run. The TensorFlow engine prints to
    standard error.

    Args:
        x: Any tensor.
        message: Printed before it.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run(hs.debug_print([1, 2], "x is") + 1)).tolist()
        x is [1 2]
        [2, 3]
    """
    if not isinstance(message, str):
        raise BuildError(f"`debug_print` takes a tensor and then a str, but its message is {describe(message)}.")
    x, own_writer = to_tensor(x), functools.partial(print, flush=True)  # equal to no other, so no two calls are shared
    return apply(Print(message, 1000, own_writer), x, x, **options)
