"""A block is a list of TensorFlow's nodes as it is being written: a function's, or those that one of ours becomes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from tensorflow_hs.building.application import Application, Operand, inputs_first
from tensorflow_hs.building.apply import application_of, apply
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, TensorLike, Value, encode_output
from tensorflow_hs.errors import Error, FormatError, RunError
from tensorflow_hs.formats.ops.checks import Assert, EnsureShape
from tensorflow_hs.formats.ops.identities import DeepCopy
from tensorflow_hs.formats.widening import widened_for
from tensorflow_hs.graph.dtypes import DType
from tensorflow_hs.graph.function import Parameter
from tensorflow_hs.graph.op import type_of
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import MAX_RANK, Shape, compatible, merge
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.sources import identity

Adapter: TypeAlias = Callable[["Block", NodeDef, list[Value]], tuple[NodeDef, list[Value]]]
"""Sees each of the user's nodes with its inputs, may add others before it, and gives what to write in their place."""


@dataclass(frozen=True, eq=False)
class Function:
    """The value of an attribute such as `body`. The writer moves it to the graph's library."""

    label: str
    arguments: Sequence[Value]
    nodes: Sequence[NodeDef]
    results: Sequence[Value]
    effects: Sequence[str]
    """The nodes that run whatever the results need."""


@dataclass(frozen=True)
class Block:
    """Its tensors are `Value`s of nodes that are in no graph, so our own ops can compute with them."""

    owner: NodeDef
    """Our node that is being written. Its parts are named after it, and their failures are its own."""
    adapt: Adapter | None = None
    owners: dict[str, NodeDef] = field(default_factory=dict)
    """The owner of each node, here and in the functions that are written on the way."""
    nodes: list[NodeDef] = field(default_factory=list)
    effects: list[str] = field(default_factory=list)
    held: dict[str, Value] = field(default_factory=dict)
    """A function cannot take a reference variable. It takes its value, and this is what each has come to hold."""
    _rendered: dict[Application, list[Value]] = field(default_factory=dict)

    def add(self, node: NodeDef, inputs: Sequence[Value]) -> list[Value]:
        """Writes a node that has no function of ours, with its control inputs, and gives its outputs."""
        operands, dtypes = tuple(map(encode_output, inputs)), [x.type.dtype for x in inputs]
        spelled = [*operands, *(f"^{name}" for name in node.control_inputs)]
        node = replace(node, input=spelled, operands=operands)
        for part in widened_for(node, dtypes):
            self.nodes.append(part)
            self.owners[part.name] = self.owner
        return [Value(node, index, x) for index, x in enumerate(node.types)]

    def part(
        self, op: str, inputs: Sequence[Value], attr: Any, types: Sequence[TensorType], after: Sequence[str] = ()
    ) -> NodeDef:
        """Writes one more node for the owner, which waits for the nodes `after`."""
        node = self._named(op, attr, types, after)
        self.add(node, inputs)
        return node

    def _named(self, op: str, attr: Any, types: Sequence[TensorType], after: Sequence[str]) -> NodeDef:
        name, controls = f"{self.owner.name}/{op}.{len(self.owners)}", [f"^{name}" for name in after]
        return NodeDef(name, op, controls, self.owner.device, attr, types=tuple(types), origin=self.owner.origin)

    def render(self, x: TensorLike, after: Sequence[str] = ()) -> Value:
        """Writes an expression of this block's tensors. Its last op waits for the nodes `after`."""
        tensor = to_tensor(x)
        if after and not isinstance(tensor.source, Application):
            tensor = identity(tensor)
        if isinstance(tensor.source, Application) and tensor.source not in self._rendered:
            self._render(tensor.source, after)
        return self._value(tensor)

    def _render(self, root: Application, after: Sequence[str]) -> None:
        for each in inputs_first(root, self._rendered.__contains__):
            node = self._named(type_of(each.definition), each.typed.attr, each.types, after if each is root else ())
            inputs = list(map(self._value, each.inputs))
            self._rendered[each] = self.add(replace(node, definition=each.definition), inputs)

    def _value(self, x: Operand) -> Value:
        source = x.source
        return self._rendered[source][x.index] if isinstance(source, Application) else Value(source, x.index, x.type)

    def check(self, condition: TensorLike, *message: str | Tensor) -> str:
        """The name of a new node that fails unless the condition holds."""
        shown = [x.encode() if isinstance(x, str) else x for x in message]
        self._render(application_of(Assert(MAX_RANK), [condition, *shown], None), ())
        return self.nodes[-1].name

    def shaped(self, x: Tensor, shape: Shape) -> Value:
        """The tensor, with a check of its shape unless that is known to fit."""
        fits = compatible(x.shape, shape) and merge(x.shape, shape) == x.shape
        return self.render(x if fits else apply(EnsureShape(shape), x))

    def read(self, x: Value) -> Value:
        """What an op gets of a tensor. TensorFlow writes a reference variable in place, so one is copied."""
        if not x.source.definition.gives_ref:
            return x
        if x.source.name in self.held:
            return self.held[x.source.name]
        return self.render(apply(DeepCopy(), x), self.owner.control_inputs)

    def function(
        self, label: str, types: Sequence[TensorType], body: Callable[[Block, list[Value]], Sequence[TensorLike]]
    ) -> Function:
        """The function that `body` writes, in a block of its own."""
        inner = Block(self.owner, self.adapt, self.owners)
        arguments = [stand_in(f"arg_{at}", x) for at, x in enumerate(types)]
        results = list(map(inner.render, body(inner, arguments)))
        return Function(label, arguments, inner.nodes, results, inner.effects)


def stand_in(name: str, x: TensorType, *, is_ref: bool = False) -> Value:
    return Value(NodeDef(name, "Parameter", definition=Parameter(is_ref=is_ref), types=(x,)), 0, x)


@contextmanager
def blaming(node: NodeDef) -> Iterator[None]:
    """A failure names the node and its line, unless it names one inside it already."""
    try:
        yield
    except (Error, TypeError, ValueError) as error:
        reason = error.message if isinstance(error, Error) else f"{error}."
        if isinstance(error, RunError) or reason.startswith("Cannot write"):
            raise
        raise FormatError(f"Cannot write the {node.op} node {node.name!r}: {reason}", node.origin) from error


def dtypes_of(tensors: Sequence[Tensor]) -> tuple[DType, ...]:
    """Those of tensors that go into or out of a function, all of which TensorFlow wants declared."""
    for x in tensors:
        if not isinstance(x.dtype, np.dtype):
            raise FormatError("it takes or gives a tensor whose dtype is not known. Put `cast` round that tensor.")
    return tuple(x.type.dtype for x in tensors)
