"""Reverse-mode differentiation. A gradient is more nodes in the same graph, so it can be differentiated again.

Haskell: `TensorFlow.Gradient`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.constants import snapshot, to_tensor
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.tensor import Expr, Tensor, TensorLike, Value, Variable, not_a_tensor, output_of, rendered
from tensorflow_hs.errors import DTypeError, Error
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT
from tensorflow_hs.graph.order import ancestors, last_writes
from tensorflow_hs.graph.records import NodeDef, Output, spell
from tensorflow_hs.graph.typed_op import TypedOp, typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.comparisons import SelectV2
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.sources import Identity, StopGradient
from tensorflow_hs.ops.variables import read_value
from tensorflow_hs.origin import Origin, boundary
from tensorflow_hs.transforms.branches import Branches
from tensorflow_hs.transforms.terms import DY, fitted, forced, recipe_for, terms_of


def gradients(y: TensorLike, xs: Iterable[Tensor | Variable]) -> Build[list[Value]]:
    """The gradient of the sum of `y`, for each of `xs`: rendered tensors, or variables, whose reads all count.

    One that `y` does not depend on gets zeros. Nothing flows back through an integer or a bool.

    >>> import tensorflow_hs as hs
    >>> slope = hs.render(3.0).bind(lambda x: hs.gradients(x * x, [x]))
    >>> hs.run_session(hs.Session.build(slope).bind(hs.run))
    [np.float32(6.0)]
    """
    target, kept = snapshot(y), snapshot(xs)
    return edit(lambda draft: _Backward(draft, to_tensor(target), listed(kept)).run())


def listed(xs: Iterable[Any]) -> list[Any]:
    if isinstance(xs, Tensor | Variable) or not np.iterable(xs):
        raise not_a_tensor(xs, "a list of tensors or variables")
    return list(xs)


def differentiable(x: TensorType) -> bool:
    x = x.content if isinstance(x.content, TensorType) else x
    return x.dtype is None or x.dtype.kind in INEXACT or x.dtype.kind == "V"


class _Backward:
    """One walk from `y` back to the `xs`, which adds each node's gradient once all its users have added theirs."""

    def __init__(self, draft: Draft, y: Tensor, xs: Sequence[Tensor | Variable]) -> None:
        self.draft = draft
        self.xs = [self._checked(x) for x in xs]
        self.y = draft.render(y)
        if not differentiable(self.y.type) or self.y.type.content is not None:
            raise DTypeError(f"Only a float or complex tensor can be differentiated, but y is {y.type}. Use `cast`.")
        self.totals: dict[str, Value] = {}
        self.awkward: set[str] = set()
        """The tensors behind `y` that a recipe cannot take: reference variables, and a node's later outputs."""
        self.branches = Branches()
        self.writes: dict[str, NodeDef] | None = None

    def _checked(self, x: Tensor | Variable) -> Value:
        if isinstance(x, Expr):
            raise not_a_tensor(x, "a rendered tensor or a variable to differentiate by")
        node, index = rendered(x)
        if not differentiable(x.type):
            raise DTypeError(f"There is no gradient for {node.name!r}, which is {x.type}. Make it a float.")
        return self.draft.render(output_of(node, index))

    @boundary
    def run(self) -> list[Value]:
        draft, root = self.draft, spell(self.y.source.name, self.y.index)
        wanted = [spell(x.source.name, x.index) for x in self.xs]
        moving = set(wanted)  # the tensors that move when an x does
        path = []
        for node in ancestors(draft.nodes.__getitem__, [root], controls=False):
            if not node.settled:
                first = 0 if node.definition.gives_ref else 1
                self.awkward.update(spell(node.name, index) for index in range(first, len(node.types)))
            if not moving.isdisjoint(node.operands) and type(node.definition) is not StopGradient:
                path.append(node)
                if node.settled and node.types[0].dtype is FLOAT32:
                    moving.add(node.name)
                elif node.types:
                    moving.update(spell(node.name, index) for index, x in enumerate(node.types) if differentiable(x))
                else:  # an undefined op from a file, of whose outputs any may be in use
                    moving.update(self._outputs_in_use(node, root))

        scope, device = [*draft.state.current_scope, "gradients"], draft.state.default_device
        draft.move_to(scope, device)
        if root in moving:
            self._blame(self.y.source)
            self.totals[root] = draft.render(_ones(self.y))
        placed = device
        for node in reversed(path):
            if (node.device or device) != placed:
                draft.move_to(scope, placed := node.device or device)
            try:
                if not (node.settled and self._follow_recipes(node, node.settled, moving)):
                    self._pull_back(node, moving)
            except Error as error:
                error.origin = error.origin or node.origin
                subject = f"{node.op} {node.name!r}"
                subject = f"In the gradient of {subject}:" if error.message[0].isupper() else subject
                raise error.about(subject) from None
        draft.blamed = None
        return [
            draft.render(self.totals[name] if name in self.totals else _zeros(x)) for name, x in zip(wanted, self.xs)
        ]

    def _outputs_in_use(self, node: NodeDef, root: str) -> list[str]:
        nodes = ancestors(self.draft.nodes.__getitem__, [root], controls=False)
        used = [root, *(operand for each in nodes for operand in each.operands)]
        return [spelling for spelling in used if Output.parse(spelling).name == node.name]

    def _blame(self, node: NodeDef) -> None:
        origin = node.origin or self.draft.origin
        self.draft.blamed = origin and Origin(origin.code, origin.offset, node.name)

    @boundary
    def _pull_back(self, node: NodeDef, moving: set[str]) -> None:
        """Turns the gradients of a node's outputs into terms of its inputs' gradients."""
        op, totals = node.definition, self.totals
        if op.outputs is None:
            dy: Any = totals.get(node.name)
            if dy is None:
                return
            y: Any = Value(node, 0, node.types[0])
        else:
            y = [Value(node, index, x) for index, x in enumerate(node.types)]
            found = [totals.get(spell(node.name, x.index)) for x in y]
            if all(each is None for each in found) and (
                y or not any(Output.parse(s).name == node.name for s in totals)
            ):
                return
            dy = [_zeros(x) if each is None else each for x, each in zip(y, found)]
        inputs = [self._as_read_by(node, operand) for operand in node.operands]
        self._blame(node)
        for at, (operand, term) in enumerate(zip(node.operands, terms_of(op, dy, y, inputs))):
            if term is not None and operand in moving:
                term = forced(term)
                if self.branches.uses or type(op) is SelectV2:
                    term = self.branches.guarded(term, node, inputs, at, dy, operand not in totals)
                term = fitted(term, op, inputs, at)
                totals[operand] = self.draft.render(totals[operand] + term if operand in totals else term)

    @boundary
    def _follow_recipes(self, node: NodeDef, typed: TypedOp, moving: set[str]) -> bool:
        """Makes the nodes that `_pull_back` would, with no expressions in between. False if it cannot."""
        totals, dy = self.totals, self.totals.get(node.name)
        if typed.recipes is None or dy is None or dy.index or dy.type.shape != node.types[0].shape:
            return False
        if self.branches.uses or type(node.definition) is SelectV2 or not self.awkward.isdisjoint(node.operands):
            return False
        for at, operand in enumerate(node.operands):
            if operand in moving:
                steps, result, index = typed.recipes.get(at) or recipe_for(typed, at)
                if result == DY:
                    term = dy
                elif result is None:
                    continue
                else:
                    self._blame(node)
                    nodes = [dy.source, node]
                    for name in node.operands:
                        nodes.append(self.draft.nodes[name])
                    for application, pick in steps:
                        nodes.append(self.draft.place(application, pick(nodes), None, True))
                    term = Value(nodes[result], index, nodes[result].types[index])
                if operand in totals:
                    self._blame(node)
                    term = self.draft.render(totals[operand] + term)
                totals[operand] = term
        return True

    def _as_read_by(self, node: NodeDef, operand: str) -> Tensor:
        """An input, with the value that `node` saw: a reference variable must be read after the same writes."""
        parent = self.draft.nodes.get(operand)
        if parent is not None and parent.types and operand not in self.awkward:
            return Value(parent, 0, parent.types[0])
        output = Output.parse(operand)
        parent = self.draft.nodes[output.name]
        tensor = Value(parent, output.index, parent.output_type(output.index))
        if not parent.definition.gives_ref:
            return tensor
        if self.writes is None:
            self.writes = last_writes(ancestors(self.draft.nodes.__getitem__, [self.y.source.name]))
        if not self.writes:
            return tensor
        after = (self.writes[node.name].name,) if node.name in self.writes else ()
        return Expr(Application(typed_op(Identity(), [tensor.type]), [tensor], None, controls=after), 0, tensor.type)


def _ones(y: Value) -> Tensor:
    return to_tensor(1.0, y.dtype) if y.shape == () and y.dtype is not None else filled_like(y, 1)


def _zeros(x: Value) -> Tensor:
    return filled_like(read_value(Variable(x)) if isinstance(x.type.content, TensorType) else x, 0)
