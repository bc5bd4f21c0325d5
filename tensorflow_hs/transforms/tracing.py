"""Tracing calls a Python function on stand-ins, in a graph of its own, and makes a function graph of that."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from tensorflow_hs.building.application import Application
from tensorflow_hs.building.context import with_name_scope
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, Edit, edit
from tensorflow_hs.building.tensor import Ref, Tensor, Value, encode_output, not_a_tensor, output_of
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.function import FunctionGraph, Parameter, always_runs
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors, run_order
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.graph.state import EMPTY, GraphState
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import Action, checked, is_function
from tensorflow_hs.monad.instructions import Transition
from tensorflow_hs.monad.interpreter import Interpreter, inside
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.queues import FIFOQueueV2
from tensorflow_hs.ops.sources import Placeholder, identity
from tensorflow_hs.ops.variables import ReadVariableOp
from tensorflow_hs.origin import Origin, caller
from tensorflow_hs.transforms.capture import BodyDraft, outer_of
from tensorflow_hs.transforms.inlining import Closure, reapplied
from tensorflow_hs.transforms.rules import with_closure

MAX_DEPTH = 48
DEPTH = ContextVar("depth", default=0)
"""How many bodies are being called, each inside the last, on Python's stack."""

_SEEDS = itertools.count(1)  # no result depends on these: they only keep two traces' nodes apart
_FORM_WITH_EFFECTS = {"scan": "scan_m", "cond": "cond_m", "while_loop": "while_loop_m", "function": "s.function"}
_MADE_OUTSIDE = {Declaration: "variable", Placeholder: "placeholder", FIFOQueueV2: "queue"}


@dataclass
class Body:
    """One call of a function in a trace."""

    scope: str
    result: Any
    """What the function gave."""
    targets: list[NodeDef]
    """The nodes that it made which run whatever its results are."""


class Closed(NamedTuple):
    graphs: list[FunctionGraph]
    declared: list[int]
    """Which of the declared parameters they have, by place."""
    captured: list[Tensor]
    """What goes to the parameters after those."""


class Trace(Interpreter[GraphState]):
    """A graph in which functions are called. Several, such as two branches, may share its parameters."""

    def __init__(self, function: str, *, closes_rules: bool = True, effects: bool = False) -> None:
        """`function` is the public one that the trace is for."""
        super().__init__(EMPTY)
        self.function, self.closes_rules = function, closes_rules
        self.effects = effects or function in _FORM_WITH_EFFECTS.values()
        """Whether a body may write and draw."""
        self.parameters: list[NodeDef] = []
        self.hoists: Callable[[NodeDef], bool] = lambda handle: False
        """Whether a variable from outside is read there, once, and not in the body."""
        self._origin, self._seed = caller(), next(_SEEDS)

    def transition(self, transition: Transition, origin: Origin | None) -> Any:
        if not isinstance(transition.run, Edit):
            return super().transition(transition, origin)
        draft = BodyDraft(self.state, origin or self._origin, self._seed, self._prepare)
        value, self.state = transition.run.change(draft), draft.finish()
        return value

    def _prepare(self, application: Application, draft: Draft) -> Application:
        return with_closure(application, draft, _closure_of_rule) if self.closes_rules else application

    def parameter(self, x: TensorType, *, is_ref: bool = False) -> Value | Ref:
        draft = BodyDraft(self.state, self._origin, self._seed, self._prepare)
        self.parameters.append(draft.parameter(Parameter(is_ref=is_ref), [x]))
        self.state = draft.finish()
        return output_of(self.parameters[-1])

    def like(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """A parameter for each tensor, which stands for it as it is."""
        return [self.parameter(stand_in_type(x.type), is_ref=x.source.definition.gives_ref) for x in tensors]

    def call(self, scope: str, function: Callable[..., Any], *arguments: Any, pure: bool = False) -> Body:
        """Calls a function, and runs the action that it gives, if it gives one."""
        if not is_function(function):
            raise not_a_tensor(function, f"a function for `{self.function}`")
        if DEPTH.get() >= MAX_DEPTH:
            raise BuildError(f"Bodies are nested past the limit of {MAX_DEPTH}, or one calls itself.")
        before, token = len(self.state.rendered_node_defs), DEPTH.set(DEPTH.get() + 1)
        try:
            result = function(*arguments)
            if isinstance(result, Action) or inspect.isgenerator(result):
                result = self.run(with_name_scope(scope, inside(Build, checked(result, self.function))))
        finally:
            DEPTH.reset(token)
        graph = self.state.rendered_node_defs
        made = list(islice(reversed(graph.in_order), len(graph) - before))[::-1]
        for node in made:
            self._check(node, self.effects and not pure)
        if self.state.initialization_nodes or self.state.summaries:
            raise BuildError(f"A body of `{self.function}` cannot add an initializer or a summary. Add it outside.")
        return Body(scope, result, [node for node in made if self.effects and always_runs(node)])

    def _check(self, node: NodeDef, may_have_effects: bool) -> None:
        op = node.definition
        for kind, noun in _MADE_OUTSIDE.items():
            if isinstance(op, kind):
                remedy = " A minimizer's slots are variables: make an `optimizer` outside." * ("_slot" in node.attr)
                raise BuildError(f"A body cannot make a {noun}. Make it outside, and use it here.{remedy}", node.origin)
        has_effect = op.effect in (Effect.WRITE, Effect.STATE) and node.op != "NoOp" and not isinstance(op, Parameter)
        if has_effect and not may_have_effects:
            raise BuildError(f"{node.op} writes or draws, but {self.purity()}", node.origin)

    def purity(self) -> str:
        if self.effects:
            return f"the condition of `{self.function}` must be pure."
        form = _FORM_WITH_EFFECTS.get(self.function)
        remedy = f"Use `{form}`." if form else "Do it outside, or in `scan_m`."
        return f"a body of `{self.function}` must be pure. {remedy}"

    def render(self, body: Body, tensors: Sequence[Any]) -> list[Any]:
        """The tensors, as nodes in the body's scope. A reference variable is read, and None stays None."""

        def render(draft: Draft) -> list[Value | None]:
            draft.move_to([body.scope], None)
            return [
                x if x is None else draft.render(identity(x) if x.source.definition.gives_ref else x) for x in tensors
            ]

        rendered: list[Any] = self.run(edit(render))
        return rendered

    def behind(self, tensors: Iterable[Tensor | None], targets: Iterable[NodeDef] = ()) -> list[NodeDef]:
        """The nodes that some rendered tensors and targets need, in the order that they run."""
        roots = [*(encode_output(x) for x in tensors if x is not None), *(node.name for node in targets)]
        return run_order(ancestors(self.state.rendered_node_defs.__getitem__, roots))

    def is_outside(self, node: NodeDef) -> bool:
        """Whether closing makes the node a parameter."""
        if isinstance(node.definition, ReadVariableOp) and not node.control_inputs:
            return (handle := outer_of(node.parents[0])) is not None and self.hoists(handle)
        return isinstance(node.definition, Parameter)

    def close(self, bodies: Sequence[tuple[Body, Sequence[Tensor | None]]], kept: int) -> Closed:
        """A graph for each body with its rendered results. Of the parameters after the first `kept`, unused ones go."""
        needed = [self.behind(results, body.targets) for body, results in bodies]
        inner = [[node for node in nodes if not self.is_outside(node)] for nodes in needed]
        results = [[x if x is None else encode_output(x) for x in each] for _, each in bodies]
        used = {*itertools.chain(*results), *(name for nodes in inner for node in nodes for name in node.operands)}
        declared = [at for at, node in enumerate(self.parameters) if at < kept or node.name in used]
        own = {node.name for node in self.parameters}
        outside = {
            node.name: node for nodes in needed for node in nodes if self.is_outside(node) and node.name not in own
        }
        captured = [(node, at) for node in outside.values() for at, name in enumerate(node.outputs) if name in used]
        sources = [*((self.parameters[at], 0) for at in declared), *captured]
        parameters = tuple(_parameter(f"Parameter_{place}", *source) for place, source in enumerate(sources))
        names = {spell(node.name, at): parameter.name for (node, at), parameter in zip(sources, parameters)}
        graphs = [
            FunctionGraph(parameters, tuple(_rewired(nodes, names)), tuple(x and names.get(x, x) for x in each))
            for nodes, each in zip(inner, results)
        ]
        # A reference variable that no body writes is read by the op that carries them, as by any other.
        written = frozenset().union(*[graph.written for graph in graphs])
        parameters = tuple(
            x if at in written else replace(x, definition=Parameter()) for at, x in enumerate(parameters)
        )
        graphs = [replace(graph, parameters=parameters) for graph in graphs]
        return Closed(graphs, declared, [_outside(*source) for source in captured])

    def closure(self, body: Body, results: Sequence[Tensor | None]) -> Closure:
        """The body as a function of all the declared parameters."""
        [graph], _, captured = self.close([(body, self.render(body, results))], len(self.parameters))
        return Closure(graph, captured)


def stand_in_type(x: TensorType) -> TensorType:
    """A stand-in keeps the elements of a few integers, since shapes follow from them. Of others it knows nothing."""
    keeps = x.known is not None and x.dtype.kind in "iu" and x.known.size <= 128
    return x if keeps else TensorType(x.dtype, x.shape, content=x.content)


def _parameter(name: str, node: NodeDef, index: int) -> NodeDef:
    op, types = Parameter(is_ref=node.definition.gives_ref), (stand_in_type(node.types[index]),)
    return NodeDef(name, "Parameter", definition=op, types=types, origin=node.origin, automatic=True)


def _rewired(nodes: Sequence[NodeDef], names: dict[str, str]) -> Iterable[NodeDef]:
    """The nodes, taking parameters. They need not wait for those, and they let go of the trace."""
    present = {node.name for node in nodes}
    for serial, node in enumerate(nodes):
        operands = tuple(names.get(name, name) for name in node.operands)
        inputs = (*operands, *(f"^{name}" for name in node.control_inputs if name in present))
        yield replace(node, input=inputs, operands=operands, serial=serial, parents=())


def _outside(node: NodeDef, index: int) -> Tensor:
    """The tensor that a captured node, or a hoisted read, stands for."""
    op = node.definition
    if not isinstance(op, Parameter) or op.outer is None:
        return reapplied(node, [_outside(*node.sources[0])])[index]
    return (Ref if op.is_ref else Value)(op.outer, index, node.types[index], op.renderings.get(index))


def _closure_of_rule(rule: Callable[..., Sequence[Any]], arguments: Sequence[Tensor], closes_rules: bool) -> Closure:
    trace = Trace("custom_gradient", closes_rules=closes_rules)
    body = trace.call("rule", rule, *trace.like(arguments))
    return trace.closure(body, body.result)
