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
from tensorflow_hs.building.weak import Weak
from tensorflow_hs.errors import BuildError, DTypeError
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.sources import StopGradient
from tensorflow_hs.origin import boundary
from tensorflow_hs.transforms.activity import active_tensors, differentiable, or_zeros
from tensorflow_hs.transforms.backward import vjp
from tensorflow_hs.transforms.capture import outer_of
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
    _check_nothing_is_hidden(tape, xs)
    slopes = vjp(tape.ys, [dy], meant_by(xs, tape.nodes), tape)
    tape.blame(y.source)
    return [draft.render(or_zeros(slope, x)) for x, slope in zip(xs, slopes)]


def _check_nothing_is_hidden(tape: GraphTape, xs: Sequence[Value]) -> None:
    """In a body, the walk stops at a rendered tensor from outside. That must not be computed from one of `xs`."""
    by = [outer for x in xs if (outer := outer_of(x.source))]
    for node in tape.nodes if by else ():
        outer = outer_of(node)
        if outer and _is_computed_from(outer, by) and tape.ys[0] in active_tensors(tape.nodes, node.outputs):
            raise BuildError(
                f"This gradient in a body cannot see behind {outer.name!r}, which was rendered outside it. "
                "Use the expression without `render`, or take the gradient outside the body."
            )


def _is_computed_from(node: NodeDef, sources: Sequence[NodeDef]) -> bool:
    todo, seen = [node], set()
    for each in todo:  # which grows meanwhile
        if outer := outer_of(each):
            todo.append(outer)
        for parent, index in () if isinstance(each.definition, StopGradient) else each.sources:
            if id(parent) not in seen and differentiable(parent.output_type(index)):
                if any(map((outer_of(parent) or parent).is_same, sources)):
                    return True
                seen.add(id(parent))
                todo.append(parent)
    return False


def _checked(draft: Draft, x: Tensor | Variable) -> Value:
    if isinstance(x, Expr) and not (isinstance(x, Weak) and isinstance(x.source, NodeDef)):  # a number's stand-in
        raise not_a_tensor(x, "a rendered tensor or a variable to differentiate by")
    node, _ = rendered(x)
    if not differentiable(x.type):
        raise DTypeError(f"There is no gradient for {node.name!r}, which is {x.type}. Make it a float.")
    return draft.render(x.handle if isinstance(x, Variable) else x)


def listed(xs: Iterable[Any]) -> list[Any]:
    if isinstance(xs, Tensor | Variable) or not np.iterable(xs):
        raise not_a_tensor(xs, "a list of tensors or variables")
    return list(xs)
