"""Reverse-mode differentiation. A gradient is more nodes in the same graph, so it can be differentiated again.

Haskell: `TensorFlow.Gradient`.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any

from tensorflow_hs.build.application import Application
from tensorflow_hs.build.constants import snapshot, to_tensor
from tensorflow_hs.build.draft import Draft
from tensorflow_hs.build.monad import Build, edit
from tensorflow_hs.build.tensor import Expr, Tensor, TensorLike, Value, Variable, not_a_tensor, output_of, rendered
from tensorflow_hs.errors import BuildError, DTypeError, Error, ShapeError
from tensorflow_hs.graph.dtypes import FLOAT32, INEXACT
from tensorflow_hs.graph.order import ancestors, last_writes
from tensorflow_hs.graph.records import NodeDef, Output, spell
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.broadcasting import unbroadcast
from tensorflow_hs.ops.comparisons import SelectV2
from tensorflow_hs.ops.fills import filled_like
from tensorflow_hs.ops.sources import Identity, StopGradient
from tensorflow_hs.ops.variables import read_value
from tensorflow_hs.origin import Origin, boundary
from tensorflow_hs.train.branches import Branches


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
    if isinstance(xs, Tensor | Variable) or not isinstance(xs, Iterable):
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
        self.totals: dict[str, Tensor] = {}
        self.outputs: dict[str, Value] = {}
        """The first output of each node behind `y`, unless it is a reference variable."""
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
        path, outputs = [], self.outputs
        for node in ancestors(draft.nodes.__getitem__, [root], controls=False):
            name, types, op = node.name, node.types, node.definition
            if types and not op.gives_ref:
                outputs[name] = Value(node, 0, types[0])
            if not moving.isdisjoint(node.operands) and type(op) is not StopGradient:
                path.append(node)
                if len(types) == 1 and types[0].dtype is FLOAT32:
                    moving.add(name)
                elif types:
                    moving.update(spell(name, index) for index, x in enumerate(types) if differentiable(x))
                else:  # an undefined op from a file, of whose outputs any may be in use
                    moving.update(self._outputs_in_use(node, root))

        called, scope, device = draft.origin, [*draft.state.current_scope, "gradients"], draft.state.default_device
        draft.move_to(scope, device)
        if root in moving:
            self._blame(self.y.source)
            self.totals[root] = draft.render(_ones(self.y))
        placed = device
        for node in reversed(path):
            if (node.device or device) != placed:
                draft.move_to(scope, placed := node.device or device)
            self._blame(node)
            self._pull_back(node, moving)
        draft.origin = called
        return [
            draft.render(self.totals[name] if name in self.totals else _zeros(x)) for name, x in zip(wanted, self.xs)
        ]

    def _outputs_in_use(self, node: NodeDef, root: str) -> list[str]:
        nodes = ancestors(self.draft.nodes.__getitem__, [root], controls=False)
        used = [root, *(operand for each in nodes for operand in each.operands)]
        return [spelling for spelling in used if Output.parse(spelling).name == node.name]

    def _blame(self, node: NodeDef) -> None:
        origin = node.origin or self.draft.origin
        self.draft.origin = origin and Origin(origin.code, origin.offset, node.name)

    @boundary
    def _pull_back(self, node: NodeDef, moving: set[str]) -> None:
        """Turns the gradients of a node's outputs into terms of its inputs' gradients."""
        op, totals, outputs = node.definition, self.totals, self.outputs
        if op.outputs is None:
            dy: Any = totals.get(node.name)
            if dy is None:
                return
            y: Any = outputs[node.name] if node.name in outputs else Value(node, 0, node.types[0])
        else:
            y = [Value(node, index, x) for index, x in enumerate(node.types)]
            found = [totals.get(spell(node.name, x.index)) for x in y]
            if all(each is None for each in found) and (
                y or not any(Output.parse(s).name == node.name for s in totals)
            ):
                return
            dy = [_zeros(x) if each is None else each for x, each in zip(y, found)]
        inputs: list[Tensor] = []
        for operand in node.operands:
            inputs.append(outputs[operand] if operand in outputs else self._as_read_by(node, operand))
        try:
            terms = op.gradient(dy, y, *inputs)
            if not isinstance(terms, (list, tuple)) or len(terms) != len(inputs):
                raise BuildError(f"must give a list of {len(inputs)} from `gradient`: a tensor or None for each input.")
            for at, operand in enumerate(node.operands):
                term = terms[at]
                if term is not None and operand in moving:
                    x, term = inputs[at], term() if type(term) is FunctionType else term
                    if self.branches.uses or type(op) is SelectV2:
                        term = self.branches.guarded(term, node, inputs, at, dy, operand not in totals)
                    if not (isinstance(term, Tensor) and _is_same_and_whole(term.type, x.type)):
                        term = to_tensor(term, x.dtype)
                        if op.broadcasts and len(inputs) > 1:
                            term = unbroadcast(term, x, inputs[:at] + inputs[at + 1 :])
                        _check_fits(term.type, x.type, at)
                    if operand in totals:
                        term = totals[operand] + term
                    totals[operand] = term if term is dy else self.draft.render(term)
        except Error as error:
            error.origin = error.origin or node.origin
            subject = f"{node.op} {node.name!r}"
            raise error.about(f"In the gradient of {subject}:" if error.message[0].isupper() else subject) from None

    def _as_read_by(self, node: NodeDef, operand: str) -> Tensor:
        """An input, with the value that `node` saw: a reference variable must be read after the same writes."""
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
        return Expr(Application(Identity(), [tensor], None, controls=after), 0, tensor.type)


def _is_same_and_whole(term: TensorType, x: TensorType) -> bool:
    """The usual case, in which a term needs no check and nothing summed."""
    return x.shape is not None and None not in x.shape and term.dtype is x.dtype and term.shape == x.shape


def _ones(y: Value) -> Tensor:
    return to_tensor(1, y.dtype) if y.shape == () and y.dtype is not None else filled_like(y, 1)


def _zeros(x: Value) -> Tensor:
    return filled_like(read_value(Variable(x)) if isinstance(x.type.content, TensorType) else x, 0)


def _check_fits(term: TensorType, x: TensorType, at: int) -> None:
    x = x.content if isinstance(x.content, TensorType) else x
    if term is x or term.dtype is None or x.dtype is None or x.dtype.kind == "V":
        return
    if term.dtype != x.dtype or not compatible(term.shape, x.shape):
        kind = ShapeError if term.dtype == x.dtype else DTypeError
        raise kind(f"gave {term} as the gradient of input {at}, which is {x}.")
