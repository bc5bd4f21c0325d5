"""Settings that hold for every node that an action makes: its scope, its device and its control inputs.

Haskell: `withStateLens` and the functions made from it, and `ControlFlow.hs`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, Unpack

from tensorflow_hs import lenses
from tensorflow_hs.building.application import Application
from tensorflow_hs.building.apply import OpOptions, application_of
from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.draft import Draft, check_name
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.nests import leaves
from tensorflow_hs.building.options import check_options
from tensorflow_hs.building.state import get_state, modify_state
from tensorflow_hs.building.tensor import Tensor, Variable, not_a_tensor, rendered
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.chain import Chain
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import ControlNode, NodeDef
from tensorflow_hs.lenses import Lens
from tensorflow_hs.monad.action import Action, Block, checked, describe
from tensorflow_hs.monad.instructions import Command

M = TypeVar("M", bound=Action[Any])
T = TypeVar("T")


def with_state_lens(lens: Lens[T], function: Callable[[T], T], action: M) -> M:
    """Runs an action with one part of the state changed, and then puts that part back.

    Args:
        lens: The part, from `hs.lenses`.
        function: Gives its new value from the old.
        action: A `Build`, a `BuildT` or a `Session`. The result is of the same kind, as for every `with_...` function.

    Example:
        >>> import tensorflow_hs as hs
        >>> action = hs.with_state_lens(hs.lenses.next_unique, lambda n: n + 100, hs.no_op())
        >>> hs.eval_build(action)
        ControlNode(name='NoOp_100')
    """

    def with_state_lens() -> Block:
        old = lens.get((yield from get_state()))
        mark: object = yield from Build(Command(lambda interpreter, _: interpreter.mark()))
        restore: Build[None] = Build(
            Command(lambda interpreter, _: interpreter.restore(mark, lambda s: lens.set(s, old)))
        )
        yield from modify_state(lambda state: lens.set(state, function(old)))
        try:
            result = yield from action
        except Exception:
            yield from restore  # a session may have committed the changed state
            raise
        yield from restore
        return result

    return _like(action, with_state_lens)


def with_name_scope(scope: str, action: M) -> M:
    """Puts `scope/` before the name of each node that the action makes. Nested scopes read `outer/inner/x`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.with_name_scope("layer", hs.variable([], name="bias"))).name
        'layer/bias'
    """

    def enter(outer: Any) -> Chain[str]:
        check_name(f"x{scope}" if outer and scope and isinstance(scope, str) else scope)
        return Chain([scope], outer)

    return with_state_lens(lenses.current_scope, enter, action)


def with_device(device: str | None, action: M) -> M:
    """Places the nodes that the action makes on a device; None clears the device of an outer call.

    Only the TensorFlow engine looks at devices.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.as_graph_def(hs.with_device("/gpu:0", hs.no_op())).node[0].device
        '/gpu:0'
    """

    def place(_: str | None) -> str | None:
        if not isinstance(device, str | None):
            raise BuildError(f"A device is a str such as '/cpu:0', or None, but got {describe(device)}.")
        return device

    return with_state_lens(lenses.default_device, place, action)


def colocate_with(tensor: Tensor | Variable, action: M) -> M:
    """Places the nodes that the action makes on the device of a rendered tensor or a variable.

    Example:
        >>> import tensorflow_hs as hs
        >>> made = hs.with_device("/gpu:0", hs.variable([]))
        >>> beside = made.bind(lambda v: hs.colocate_with(v, hs.no_op()))
        >>> hs.as_graph_def(beside).node[-1].device
        '/gpu:0'
    """

    def colocate_with() -> Block:
        device = yield from edit(lambda draft: draft.own(rendered(tensor)[0]).device)
        return (yield from with_device(device or None, action))

    return _like(action, colocate_with)


def with_node_dependencies(names: Iterable[str], action: M) -> M:
    """Makes each node that the action makes wait for the nodes with these names.

    Example:
        >>> import tensorflow_hs as hs
        >>> action = hs.no_op(name="a").then(hs.with_node_dependencies(["a"], hs.no_op()))
        >>> hs.as_graph_def(action).node[-1].input
        ('^a',)
    """
    kept = frozenset([names] if isinstance(names, str) else names)
    return with_state_lens(lenses.default_control_inputs, lambda outer: kept | outer, action)


def with_control_dependencies(nodes: object, action: M) -> M:
    """Makes each node that the action makes wait for others, which then run first. That is how to read after a write.

    Args:
        nodes: Control nodes, tensors or variables, in any nesting.
        action: The action whose nodes must wait.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     v = s.perform(hs.initialized_variable(0))
        ...     write = s.perform(hs.assign(v, 5))
        ...     after = hs.with_control_dependencies(write, hs.render(hs.read_value(v)))
        ...     s.run(s.perform(after))
        np.int32(5)
    """
    kept = snapshot(nodes)

    def with_control_dependencies() -> Block:
        names = yield from edit(lambda draft: [node.name for node in _nodes(draft, kept)])
        return (yield from with_node_dependencies(names, action))

    return _like(action, with_control_dependencies)


def without_control_dependencies(action: M) -> M:
    return with_state_lens(lenses.default_control_inputs, lambda _: frozenset(), action)


class NoOp(Op):
    effect = Effect.STATE
    outputs = 0

    def infer(self) -> tuple[()]:
        return ()

    def kernel(self) -> tuple[()]:
        return ()


def no_op(**options: Unpack[OpOptions]) -> Build[ControlNode]:
    """A node that does nothing. It serves where a control node is wanted, as in one branch of `cond_m`.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.no_op())
        ControlNode(name='NoOp_0')
    """
    return group((), **options)


def group(nodes: object, **options: Unpack[OpOptions]) -> Build[ControlNode]:
    """One node that waits for `nodes`: control nodes, tensors, or any nesting of them. Running it runs them all.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     a, b = s.perform(hs.Build.replicate(2, hs.variable([], "int32")))
        ...     writes = s.perform(hs.Build.sequence([hs.assign(a, 1), hs.assign(b, 2)]))
        ...     s.run(s.perform(hs.group(writes)))
        ...     s.run((a, b))
        (np.int32(1), np.int32(2))
    """
    check_options(options)
    kept = snapshot(nodes)

    def add(draft: Draft) -> ControlNode:
        alone = application_of(NoOp(), (), None, **options)
        controls = (*alone.controls, *map(ControlNode.of, _nodes(draft, kept)))
        return ControlNode.of(draft.add(Application(alone.typed, alone.inputs, None, alone.name, controls)))

    return edit(add)


def _nodes(draft: Draft, nest: object) -> Iterator[NodeDef]:
    for leaf in [None] if nest is None else leaves(nest):  # None alone is more likely a forgotten `return`
        if isinstance(leaf, ControlNode):
            yield draft.control(leaf)
        elif isinstance(leaf, Tensor | Variable):
            yield draft.node_of(leaf.handle if isinstance(leaf, Variable) else leaf)
        else:
            raise not_a_tensor(leaf, "a ControlNode, a tensor or a variable")


def _like(action: M, block: Callable[[], Block]) -> M:
    """A do-block of the same kind as the action."""
    checked(action, block.__name__.replace("with_state_lens", "with_..."))
    return type(action)._block(block)
