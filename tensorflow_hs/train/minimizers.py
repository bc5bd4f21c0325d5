"""Minimizers, composed of ordinary ops and assignments."""

from __future__ import annotations

from collections.abc import Sequence

from tensorflow_hs.build.context import group
from tensorflow_hs.build.monad import Build, BuildDo
from tensorflow_hs.build.tensor import Ref, TensorLike, Value, Variable
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.ops import references
from tensorflow_hs.ops.variables import assign, read_value
from tensorflow_hs.train.minimize import Minimizer

__all__ = ["gradient_descent"]


def gradient_descent(rate: TensorLike) -> Minimizer:
    """Moves each variable by `-rate * gradient`."""

    @Build.do
    def update(variables: Sequence[Variable | Ref], gradients: Sequence[Value]) -> BuildDo[ControlNode]:
        writes: list[object] = []
        for v, gradient in zip(variables, gradients):
            if isinstance(v, Ref):
                writes.append((yield from references.assign(v, v - rate * gradient)))
            else:
                writes.append((yield from assign(v, read_value(v) - rate * gradient)))
        return (yield from group(writes))

    return update
