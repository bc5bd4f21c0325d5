"""A custom gradient is Python that runs long after its body was traced, so it may close over a stand-in that is gone.

As a body is built, each such stand-in becomes one more input of the node, which the rule then gets in its place.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any, TypeAlias

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.tensor import Tensor, is_same, outputs_of
from tensorflow_hs.graph.function import Parameter
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.ops.custom import IdentityN
from tensorflow_hs.transforms.inlining import Closure

Rule: TypeAlias = Callable[..., Sequence[Any]]
Tracer: TypeAlias = Callable[[Rule, Sequence[Tensor], bool], Closure]


def strict(rule: Rule) -> Rule:
    """The rule, giving a tensor or None for each argument, and no number or function."""

    def terms(dy: Tensor, y: Tensor, *arguments: Tensor) -> Sequence[Tensor | None]:
        dtypes = tuple(x.type.dtype for x in (y, *arguments))
        _, *found = IdentityN(dtypes, rule).gradient([dy], [y], y, *arguments)
        forced = [term() if isinstance(term, FunctionType) else term for term in found]
        return [term if term is None else to_tensor(term, x.dtype) for term, x in zip(forced, arguments)]

    return terms


@dataclass(frozen=True, eq=False)
class _ClosedRule:
    rule: Rule
    free: Sequence[Tensor]
    trace: Tracer

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor | None]:
        own, given = tensors[: -len(self.free)], tensors[-len(self.free) :]
        graph, captured = self.trace(strict(self.rule), own, True)
        captured = [next((new for old, new in zip(self.free, given) if is_same(old, x)), x) for x in captured]
        return [*Closure(graph, captured)(*own), *[None] * len(given)]


def with_closure(application: Application, draft: Draft, trace: Tracer) -> Application:
    op = application.definition
    if not isinstance(op, IdentityN) or op.rule is None:
        return application
    y, *arguments = outputs_of(application)
    try:
        captured = trace(strict(op.rule), [y, y, *arguments], False).captured
    except Exception:  # which matters only if a gradient is taken, and is then raised again
        return application
    free = [x for x in captured if isinstance(x.source, NodeDef) and _is_in_a_body(x.source, draft)]
    if not free:
        return application
    inputs = [*application.inputs, *free]
    closed = replace(op, T=tuple(x.type.dtype for x in inputs), rule=_ClosedRule(op.rule, free, trace))
    typed = typed_op(closed, [x.type for x in inputs])
    return Application(typed, inputs, application.origin, application.name, application.controls)


def _is_in_a_body(node: NodeDef, draft: Draft) -> bool:
    todo, seen = [node], {id(node)}
    for each in todo:  # which grows meanwhile
        if isinstance(each.definition, Parameter) or draft.get(each.name) is each:
            return True
        todo += [parent for parent in each.parents if id(parent) not in seen]
        seen.update(map(id, each.parents))
    return False
