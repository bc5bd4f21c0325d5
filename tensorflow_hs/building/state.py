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
    """The current graph state. It is a value: nothing that happens later changes it.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.no_op().then(hs.get_state()))
        <GraphState of 1 nodes, 1 buffered, 0 initializers pending>
    """
    return transition(lambda state: (state, state))


def modify_state(function: Callable[[GraphState], GraphState]) -> Build[None]:
    """Replaces the graph state by what `function` makes of it, usually through `hs.lenses`.

    Example:
        >>> import tensorflow_hs as hs
        >>> skip = hs.modify_state(lambda state: hs.lenses.next_unique.set(state, 7))
        >>> hs.eval_build(skip.then(hs.no_op()))
        ControlNode(name='NoOp_7')
    """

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
    """A tensor of any kind as a `Value`. Haskell needs this beside `render`; here the two are one.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.render_value(3.0))
        <Value 'Const_0': float32[]>
    """
    return render(tensor)


def lookup_node(name: str) -> Build[NodeDef]:
    """The `NodeDef` with this name, or a `BuildError` if the graph has none.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.variable([], name="w").then(hs.lookup_node("w"))).op
        'VarHandleOp'
    """
    return edit(lambda draft: draft.lookup(name))


def tensor_from_name(name: str) -> Build[Tensor]:
    """The tensor that "x" or "x:1" names, as in an imported graph: a `Ref` for a reference variable, else a `Value`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.placeholder([2], name="x").then(hs.tensor_from_name("x:0")))
        <Value 'x': float32[2]>
    """

    def find(draft: Draft) -> Tensor:
        output = Output.parse(name)
        return output_of(draft.lookup(output.name), output.index)

    return edit(find)


def flush_node_buffer() -> Build[list[NodeDef]]:
    """Gives the nodes that were made since the last flush, in creation order. They stay in the graph.

    Example:
        >>> import tensorflow_hs as hs
        >>> twice = hs.no_op().then(hs.Build.replicate(2, hs.flush_node_buffer()))
        >>> [len(nodes) for nodes in hs.eval_build(twice)]
        [1, 0]
    """
    return transition(lambda state: (list(state.node_buffer), replace(state, node_buffer=Chain())))


def flush_initializers() -> Build[list[str]]:
    """Gives the names of the pending initializers, in order. A session will then no longer run them.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.initialized_variable(1.0).then(hs.flush_initializers()))
        ['AssignVariableOp_2']
    """
    return transition(lambda state: (list(state.initialization_nodes), replace(state, initialization_nodes=Chain())))


def add_initializer(node: ControlNode) -> Build[None]:
    """Has a session run this node once, before its next run.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.variable([]))
        ...     s.perform(hs.assign(v, 3.0).bind(hs.add_initializer))
        ...     s.run(v)
        np.float32(3.0)
    """

    def add(state: GraphState) -> GraphState:
        if not isinstance(node, ControlNode):
            raise not_a_tensor(node, "a ControlNode, such as `assign` or `group` gives")
        name = Draft(state, None).control(node).name
        return replace(state, initialization_nodes=Chain([name], state.initialization_nodes))

    return modify_state(add)


def add_summary(tensor: TensorLike) -> Build[None]:
    """Renders a tensor, and lists it among the graph's summaries: what `merge_all_summaries` gathers for TensorBoard.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.add_summary(b"text").then(hs.collect_all_summaries()))
        [<Value 'Const_0': string[]>]
    """

    def add(summary: Value) -> Build[None]:
        output = Output(rendered(summary)[0].name, summary.index)
        return modify_state(lambda state: lenses.summaries.set(state, Chain([output], state.summaries)))

    return render(tensor).bind(add)


def collect_all_summaries() -> Build[list[Value]]:
    """Every tensor that `add_summary` has listed so far, in order.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.add_summary(b"text").then(hs.collect_all_summaries()))
        [<Value 'Const_0': string[]>]
    """
    return edit(lambda draft: [draft.render(output_of(draft.lookup(x.name), x.index)) for x in draft.state.summaries])
