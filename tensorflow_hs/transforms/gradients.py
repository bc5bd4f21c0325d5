"""`gradients`: a gradient is more nodes in the same graph, so it can be differentiated again.

Haskell: `TensorFlow.Gradient`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from tensorflow_hs.building.constants import snapshot, to_tensor
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.tensor import (
    Expr,
    Tensor,
    TensorLike,
    Value,
    Variable,
    encode_output,
    not_a_tensor,
    rendered,
)
from tensorflow_hs.errors import DTypeError
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.origin import boundary
from tensorflow_hs.transforms.activity import differentiable, zeros_for
from tensorflow_hs.transforms.backward import vjp
from tensorflow_hs.transforms.sharing import check_held_once, meant_by
from tensorflow_hs.transforms.tape import GraphTape

K = TypeVar("K")


@overload
def gradients(y: TensorLike, xs: Mapping[K, Tensor | Variable]) -> Build[dict[K, Value]]: ...  # type: ignore[overload-overlap]
@overload
def gradients(y: TensorLike, xs: Iterable[Tensor | Variable]) -> Build[list[Value]]: ...
def gradients(y: TensorLike, xs: Any) -> Build[Any]:
    """The gradient of the sum of `y`, by each of `xs`.

    Args:
        y: A float or complex tensor. Nothing flows back through an integer or a bool.
        xs: Rendered tensors, or variables, whose reads all count. One that `y` does not depend on gets zeros.
            A dict of them by name, such as `variables_of` gives, gets a dict.

    Example:
        >>> import tensorflow_hs as hs
        >>> slope = hs.render(3.0).bind(lambda x: hs.gradients(x * x, [x]))
        >>> hs.run_session(hs.Session.build(slope).bind(hs.run))
        [np.float32(6.0)]
    """
    if isinstance(xs, Mapping) and not any(isinstance(key, Tensor | Variable) for key in xs):
        keys = list(xs)
        return gradients(y, list(xs.values())).map(lambda slopes: dict(zip(keys, slopes)))
    target, kept = snapshot(y), snapshot(xs)
    return edit(lambda draft: _gradients(draft, to_tensor(target), listed(kept)))


@boundary
def _gradients(draft: Draft, given: Tensor, by: Sequence[Tensor | Variable]) -> list[Value]:
    xs, y = [_checked(draft, x) for x in by], draft.render(given)
    if not differentiable(y.type) or y.type.content is not None:
        raise DTypeError(f"Only a float or complex tensor can be differentiated, but y is {y.type}. Use `cast`.")
    check_held_once(draft, given, xs)
    tape = GraphTape(draft, [encode_output(y)])
    dy = to_tensor(1.0, y.dtype) if y.shape == () and y.dtype is not None else filled_like(y, 1)
    slopes = vjp(tape.ys, [dy], meant_by(xs, tape.nodes, draft.lookup), tape)
    tape.blame(y.source)
    return [draft.render(zeros_for(x) if slope is None else slope) for x, slope in zip(xs, slopes)]


def _checked(draft: Draft, x: Tensor | Variable) -> Value:
    if isinstance(x, Expr):
        raise not_a_tensor(x, "a rendered tensor or a variable to differentiate by")
    node, _ = rendered(x)
    if not differentiable(x.type):
        raise DTypeError(f"There is no gradient for {node.name!r}, which is {x.type}. Make it a float.")
    return draft.render(x.handle if isinstance(x, Variable) else x)


def listed(xs: Iterable[Any]) -> list[Any]:
    if isinstance(xs, Tensor | Variable) or not np.iterable(xs):
        raise not_a_tensor(xs, "a list of tensors or variables")
    return list(xs)
