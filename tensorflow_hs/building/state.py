"""The actions that read and change the graph state. Haskell: `Build.hs` and `Tensor.hs`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tensorflow_hs import lenses
from tensorflow_hs.building.application import Application
from tensorflow_hs.building.constants import not_literal, snapshot, to_tensor
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit, transition
from tensorflow_hs.building.tensor import Rendering, Tensor, TensorLike, Value, not_a_tensor, output_of, rendered
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.records import ControlNode, NodeDef, Output
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import describe


def get_state() -> Build[GraphState]:
    """The current state. It is a value: nothing that happens later changes it."""
    return transition(lambda state: (state, state))


def modify_state(function: Callable[[GraphState], GraphState]) -> Build[None]:
    """Replaces the state by what `function` makes of it."""

    def modify(state: GraphState) -> tuple[None, GraphState]:
        changed = function(state)
        if not isinstance(changed, GraphState):
            raise BuildError(f"The function of `modify_state` must return a GraphState, but gave {describe(changed)}.")
        return None, changed

    return transition(modify)


def render(tensor: TensorLike) -> Build[Value]:
    """Puts an expression in the graph, under the current scope, device and control inputs.

    >>> import tensorflow_hs as hs
    >>> hs.eval_build(hs.render(3.0).then(hs.render(3.0)))
    <Value 'Const_0': float32[]>
    """
    kept = snapshot(tensor)

    def add(draft: Draft) -> Value:
        x = not_literal(to_tensor(kept))
        node = draft.node_of(x)
        rendering = Rendering(x.source) if isinstance(x.source, Application) else x.rendering
        return Value(node, x.index, node.output_type(x.index), rendering)

    return edit(add)


def render_value(tensor: TensorLike) -> Build[Value]:
    """A tensor of any kind as a `Value`. Haskell needs this beside `render`; here the two are one."""
    return render(tensor)


def lookup_node(name: str) -> Build[NodeDef]:
    """The node with this name."""
    return edit(lambda draft: draft.lookup(name))


def tensor_from_name(name: str) -> Build[Tensor]:
    """The tensor that "x" or "x:1" names: a `Ref` if it is a reference variable, else a `Value`."""

    def find(draft: Draft) -> Tensor:
        output = Output.parse(name)
        return output_of(draft.lookup(output.name), output.index)

    return edit(find)


def flush_node_buffer() -> Build[list[NodeDef]]:
    """Empties the buffer, and gives the nodes that it had, in creation order. They stay in the graph."""
    return transition(lambda state: (list(state.node_buffer), replace(state, node_buffer=Chain())))


def flush_initializers() -> Build[list[str]]:
    """Gives the names of the pending initializers, in order. They are then no longer pending."""
    return transition(lambda state: (list(state.initialization_nodes), replace(state, initialization_nodes=Chain())))


def add_initializer(node: ControlNode) -> Build[None]:
    """Has a session run this node once, before its next run."""

    def add(state: GraphState) -> GraphState:
        if not isinstance(node, ControlNode):
            raise not_a_tensor(node, "a ControlNode, such as `assign` or `group` gives")
        name = Draft(state, None).control(node).name
        return replace(state, initialization_nodes=Chain([name], state.initialization_nodes))

    return modify_state(add)


def add_summary(tensor: TensorLike) -> Build[None]:
    """Renders a tensor, and lists it among the state's summaries."""

    def add(summary: Value) -> Build[None]:
        output = Output(rendered(summary)[0].name, summary.index)
        return modify_state(lambda state: lenses.summaries.set(state, Chain([output], state.summaries)))

    return render(tensor).bind(add)


def collect_all_summaries() -> Build[list[Value]]:
    """Every summary so far, in order."""
    return edit(lambda draft: [draft.render(output_of(draft.lookup(x.name), x.index)) for x in draft.state.summaries])
