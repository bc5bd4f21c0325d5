"""A function of tensors as a value, and the ops that carry one: a branch and the loops.

Running, inlining, batching, compiling and exporting a function are each a step for its one `fold`.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar, cast

from tensorflow_hs.errors import Error
from tensorflow_hs.graph.attrs import Attrs, key_of
from tensorflow_hs.graph.dtypes import BOOL, RESOURCE
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef, node_name
from tensorflow_hs.graph.shapes import compatible, merge
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.graph.types import TensorType

T = TypeVar("T")

DROPPED = TensorType(BOOL, (0,))
"""The type of a result that a plan has dropped. Its value is None."""


@dataclass(frozen=True, eq=False)
class Parameter(Op, abstract=True):
    """A stand-in: what a function's body gets in the place of an argument, or of a node from outside."""

    outer: NodeDef | None = None
    """The node that it stands for, while a body that closes over that is being built."""
    is_ref: bool = False
    renderings: dict[int, Any] = field(default_factory=dict, repr=False)
    """For each output of that node, the use of `render` that the body has it from."""
    effect = Effect.STATE

    @property
    def gives_ref(self) -> bool:  # type: ignore[override]
        return self.is_ref


@dataclass(frozen=True, eq=False)
class FunctionGraph:
    """A closed graph: its nodes take nothing but its parameters and each other. Two that do the same are equal."""

    parameters: tuple[NodeDef, ...]
    nodes: tuple[NodeDef, ...]
    """In the order that they run, with the writes last."""
    results: tuple[str | None, ...]
    """Spelled as inputs are. None stands for one that is not wanted."""

    def values(self, step: Callable[[NodeDef, list[T]], Iterable[T]], arguments: Iterable[T]) -> dict[str, T]:
        """Starts from the arguments, and adds the outputs that `step` makes of each node and its inputs."""
        values = {parameter.name: argument for parameter, argument in zip(self.parameters, arguments)}
        for node in self.nodes:
            values.update(zip(node.outputs, step(node, [values[name] for name in node.operands])))
        return values

    def fold(self, step: Callable[[NodeDef, list[T]], Iterable[T]], arguments: Iterable[T]) -> list[T]:
        """The results among those `values`."""
        values = self.values(step, arguments)
        return [cast(T, None) if name is None else values[name] for name in self.results]

    @cached_property
    def types(self) -> dict[str, TensorType]:
        """The type of each tensor in it."""
        return {name: x for node in (*self.parameters, *self.nodes) for name, x in zip(node.outputs, node.types)}

    def infer(self, arguments: Sequence[TensorType]) -> list[TensorType]:
        """The types of the results, for arguments of which more may be known than of the parameters."""
        declared = [DROPPED if name is None else self.types[name] for name in self.results]
        found = declared
        if any(_key(x) != _key(node.types[0]) for x, node in zip(arguments, self.parameters)):
            try:
                found = self.fold(lambda node, inputs: typed_op(node.definition, inputs).types, arguments)
            except Error:  # it is an error only if it runs, and that run will report it
                found = declared
        return [
            TensorType(x.dtype, merge(x.shape, y.shape) if y and compatible(x.shape, y.shape) else x.shape)
            for x, y in zip(declared, found)
        ]

    @cached_property
    def effect(self) -> Effect:
        """The strongest of its nodes'."""
        effects = {node.definition.effect for node in self.nodes if node.op != "NoOp"}
        return strongest(effects)

    @cached_property
    def written(self) -> frozenset[int]:
        """The places of the parameters that are variables which it writes."""
        variables = {node.name: at for at, node in enumerate(self.parameters) if _is_variable(node)}
        written = set()
        for node in self.nodes:
            op, operands = node.definition, node.operands
            if op.effect is Effect.WRITE:
                places = op.written if isinstance(op, ControlFlow) else range(len(operands))[:1]
                written |= {variables[operands[at]] for at in places if operands[at] in variables}
            if node.types and _is_variable(node) and operands and operands[0] in variables:  # it passes one on
                variables[node.name] = variables[operands[0]]
        return frozenset(written)

    def keeping(self, wanted: Iterable[bool]) -> FunctionGraph:
        """The function with only some of its results, and the nodes that those and its effects need."""
        results = tuple(name if flag else None for name, flag in zip(self.results, wanted))
        needed, nodes = {node_name(name) for name in results if name}, []
        for node in reversed(self.nodes):
            if node.name in needed or always_runs(node):
                needed.update(map(node_name, node.input))
                nodes.append(node)
        return FunctionGraph(self.parameters, tuple(reversed(nodes)), results)

    def renamed(self, rename: Callable[[str], str]) -> FunctionGraph:
        """The function with other names. `rename` gets that of each node and each tensor."""
        parameters, nodes = ([renamed(node, rename) for node in each] for each in (self.parameters, self.nodes))
        return FunctionGraph(tuple(parameters), tuple(nodes), tuple(name and rename(name) for name in self.results))

    @cached_property
    def _key(self) -> Hashable:
        """All but the automatic names, which only say how many nodes were made before."""
        places = {node.name: at for at, node in enumerate((*self.parameters, *self.nodes))}

        def place(spelling: str) -> Hashable:
            return places[node_name(spelling)], spelling.replace(node_name(spelling), "", 1)

        def meaning(node: NodeDef) -> Hashable:
            given = key_of(cast(Attrs, node.attr).given)
            return node.definition.key, given, node.device, node.automatic or node.name, *map(place, node.input)

        parameters = tuple((_key(node.types[0]), node.definition.gives_ref) for node in self.parameters)
        return parameters, tuple(map(meaning, self.nodes)), tuple(name and place(name) for name in self.results)

    @cached_property
    def _hash(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, FunctionGraph) and self._key == other._key)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        return FunctionGraph, (self.parameters, self.nodes, self.results)

    def __repr__(self) -> str:
        return f"<FunctionGraph of {len(self.nodes)} nodes>"


def _key(x: TensorType) -> Hashable:
    return x, key_of(x.known)


def _is_variable(node: NodeDef) -> bool:
    return node.definition.gives_ref or node.types[0].dtype == RESOURCE


def strongest(effects: Container[Effect]) -> Effect:
    return next((effect for effect in (Effect.WRITE, Effect.STATE, Effect.READ) if effect in effects), Effect.NONE)


def always_runs(node: NodeDef) -> bool:
    """Whether a body runs the node even if no result needs it: a write does, and so does an enqueue."""
    op = node.definition
    if isinstance(op, ControlFlow):
        return any(always_runs(inner) for graph in op.graphs for inner in graph.nodes)
    return op.effect is Effect.WRITE or (op.effect is Effect.STATE and not node.types)


def renamed(node: NodeDef, rename: Callable[[str], str]) -> NodeDef:
    operands = tuple(map(rename, node.operands))
    inputs = (*operands, *(f"^{rename(name)}" for name in node.control_inputs))
    return replace(node, name=rename(node.name), input=inputs, operands=operands)


Call: TypeAlias = Callable[[FunctionGraph, Sequence[Any]], list[Any]]
"""Gives a function's results for some arguments: arrays for an engine, and tensors for a transformation."""


class ControlFlow(Op, abstract=True):
    """An op that calls functions, which are fields of its own. Each has a parameter for each of the op's first inputs,
    and each but a loop's condition has a result for each of its first outputs."""

    type_attrs = {}  # noqa: RUF012

    @property
    def graphs(self) -> list[FunctionGraph]:
        return list(self._graphs().values())

    def _graphs(self) -> dict[str, FunctionGraph]:
        found = {each.name: getattr(self, each.name) for each in fields(self)}  # type: ignore[arg-type]
        return {name: value for name, value in found.items() if isinstance(value, FunctionGraph)}

    def with_graphs(self, change: Callable[[FunctionGraph], FunctionGraph]) -> Self:
        return replace(self, **{name: change(graph) for name, graph in self._graphs().items()})  # type: ignore[type-var]

    @property
    def effect(self) -> Effect:  # type: ignore[override]
        return strongest([graph.effect for graph in self.graphs])

    @property
    def written(self) -> frozenset[int]:
        """The places of the inputs that are variables which it writes. A reference variable there comes unread."""
        return frozenset().union(*[graph.written for graph in self.graphs])

    @property
    def varying(self) -> int:
        """How many of the first parameters change from step to step. Each of the others is its input."""
        return 0

    def untyped(self) -> Any:
        return self.infer(*[node.types[0] for node in self.graphs[0].parameters])

    def keeping(self, wanted: Sequence[bool]) -> Self:
        """The op that works out only the wanted outputs, and those that it cannot do without."""
        raise NotImplementedError

    def run(self, call: Call, *inputs: Any) -> list[Any]:
        """The outputs, as arrays."""
        raise NotImplementedError

    def retraced(self, call: Call, inputs: Sequence[Any]) -> list[Any]:
        """The outputs, as tensors, of a new op whose functions are what `call` builds of these."""
        raise NotImplementedError

    def reaches(self, active: Sequence[bool]) -> list[bool]:
        """Which outputs move when these inputs do."""
        raise NotImplementedError

    def pull_back(self, dys: Sequence[Any], ys: Sequence[Any], inputs: Sequence[Any], wanted: Sequence[bool]) -> Any:
        """Its `gradient`, which is told the inputs that want one, and gets None for an output that has none."""
        raise NotImplementedError

    def push_forward(self, inputs: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        """The outputs, and their tangents."""
        raise NotImplementedError

    def vectorised(self, batch: Any, inputs: Sequence[Any], wanted: Sequence[bool]) -> Any:
        """Its rule for `vmap`. `batch` is the `Call` for many examples at once."""
        raise NotImplementedError


def specialised(nodes: Sequence[NodeDef], results: Iterable[str | None]) -> list[NodeDef]:
    """The nodes as a run takes them: a loop or a branch drops the outputs that nothing here uses, and the nodes in it
    are named after it, as `Scan_3/body/Mul_2` is."""
    if not any(isinstance(node.definition, ControlFlow) for node in nodes):
        return list(nodes)
    used = {*results, *(operand for node in nodes for operand in node.operands)}

    def specialise(node: NodeDef) -> NodeDef:
        if not isinstance(node.definition, ControlFlow):
            return node

        def inside(graph: FunctionGraph) -> FunctionGraph:
            graph = graph.renamed(lambda name: f"{node.name}/{name}")
            inner = [each if each.origin else replace(each, origin=node.origin) for each in graph.nodes]
            return replace(graph, nodes=tuple(specialised(inner, graph.results)))

        op = node.definition.keeping([name in used for name in node.outputs])
        return replace(node, definition=op.with_graphs(inside))

    return list(map(specialise, nodes))


def with_inner_nodes(nodes: Iterable[NodeDef]) -> list[NodeDef]:
    """The nodes, each loop or branch followed by all those in it."""
    found = []
    for node in nodes:
        found.append(node)
        if isinstance(node.definition, ControlFlow):
            found += with_inner_nodes(inner for graph in node.definition.graphs for inner in graph.nodes)
    return found
