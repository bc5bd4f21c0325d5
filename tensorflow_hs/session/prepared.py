"""From fetches and feeds to something that runs, with a cache, since a training loop asks the same each time."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from tensorflow_hs.building.constants import Const
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.tensor import Tensor, Variable, not_a_tensor, rendered
from tensorflow_hs.engines.interface import Engine, Executable
from tensorflow_hs.errors import BuildError, Error, RunError
from tensorflow_hs.graph.dtypes import RESOURCE, STRING, Array, as_array
from tensorflow_hs.graph.order import SERIAL
from tensorflow_hs.graph.records import ControlNode, NodeDef, spell
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.sources import identity
from tensorflow_hs.ops.variables import as_variable, read_value
from tensorflow_hs.origin import Origin
from tensorflow_hs.running.plan import plan_for
from tensorflow_hs.transforms.sharing import check_feeds_count

MAX_CACHED = 128
# A prepared run keeps the nodes that were made only for its fetches. Of those that keep more than this, few are cached.
HEAVY_BYTES = 64_000
MAX_HEAVY = 2
NODE_BYTES = 2_000


class PreparedRun:
    """One set of fetches and fed tensors, ready to run."""

    def __init__(
        self,
        engine: Engine,
        state: GraphState,
        fetches: Sequence[Any],
        fed: Sequence[Any],
        origin: Origin | None,
        kept: GraphState | None = None,
    ) -> None:
        """`kept` is the session's own graph, if `state` is a fork of that."""
        draft = Draft(state, origin)
        self.fed = [_fed(draft, tensor) for tensor in fed]
        feeds = {spell(node.name, index): node.output_type(index) for node, index in self.fed}
        if len(feeds) < len(fed):
            raise RunError("One tensor is fed twice, under two of its forms.")
        self.feed_types = list(feeds.values())
        wanted = [_fetched(draft, fetch) for fetch in fetches]
        self.has_value = [not name.startswith("^") for name in wanted]
        graph = draft.finish().rendered_node_defs  # with the nodes for the fetches, which no state keeps
        targets = [name[1:] for name in wanted if name.startswith("^")]
        self.plan = plan = plan_for(graph, feeds, [name for name in wanted if not name.startswith("^")], targets)
        check_feeds_count(self.fed, plan.nodes)
        self.executable = engine.prepare(plan, graph)

        self.is_heavy = sum(map(_bytes_of, draft.added.values())) > HEAVY_BYTES
        self._fetches = fetches  # the cache knows a control node by its id
        self._graph = (kept or state).rendered_node_defs
        # A graph that has the newest of the nodes that we use grew from one that had all the others.
        used = [node for node in (*plan.nodes, *(node for node, _ in self.fed)) if node.serial < len(self._graph)]
        self._anchor = self._graph.get(max(used, key=SERIAL).name) if used else None

    def fits(self, state: GraphState) -> bool:
        """False only once `modify_state` has put another graph in the place of the one that this was made from."""
        graph = state.rendered_node_defs
        if graph is not self._graph:
            if self._anchor is not None and graph.get(self._anchor.name) is not self._anchor:
                return False
            self._graph = graph
        return True

    def arrays(self, feeds: Iterable[Any]) -> list[Array]:
        """The fed data, in the dtypes of the fed tensors."""
        arrays = list(feeds)
        for at, x in enumerate(self.feed_types):
            data = arrays[at]
            if type(data) is not np.ndarray or data.dtype is not x.dtype or data.shape != x.shape or x.dtype is STRING:
                arrays[at] = _converted(data, x, self.fed[at][0])
        return arrays

    def __call__(self, arrays: Sequence[Array]) -> list[Any]:
        """A result for each fetch: an array, a numpy scalar for rank 0, or None for a control node."""
        results = self.executable(arrays)
        if not results:
            return [None] * len(self.has_value)
        values = iter([array if array.ndim else array[()] for array in results])
        return [next(values) if has_value else None for has_value in self.has_value]


class RunCache:
    """The latest prepared runs of one session."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cached: dict[Hashable, PreparedRun] = {}  # the one used last is last
        self._adopted: WeakSet[PreparedRun] = WeakSet()

    def get(self, state: GraphState, fetches: Sequence[Any], fed: Sequence[Any], origin: Origin | None) -> PreparedRun:
        scope = tuple(state.current_scope) if state.current_scope else ()
        key = (*map(_identity, fetches), None, *fed, scope, state.default_device, state.default_control_inputs)
        prepared = self._cached.pop(key, None)
        if prepared is None or not prepared.fits(state):
            prepared = PreparedRun(self._engine, state, fetches, fed, origin)
            self._make_room(prepared)
        self._cached[key] = prepared
        return prepared

    def _make_room(self, prepared: PreparedRun) -> None:
        if prepared.is_heavy:
            for key in [key for key, each in self._cached.items() if each.is_heavy][: 1 - MAX_HEAVY]:
                del self._cached[key]
        if len(self._cached) >= MAX_CACHED:
            del self._cached[next(iter(self._cached))]

    def adopt(self, prepared: PreparedRun) -> PreparedRun:
        """Counts a run that someone else keeps among the `executables`."""
        self._adopted.add(prepared)
        return prepared

    def executables(self) -> list[Executable]:
        return [prepared.executable for prepared in (*self._cached.values(), *self._adopted)]

    def clear(self) -> None:
        self._cached.clear()


def _bytes_of(node: NodeDef) -> int:
    return NODE_BYTES + (node.definition.value.nbytes if isinstance(node.definition, Const) else 0)


def _identity(fetch: object) -> Hashable:
    if type(fetch) is ControlNode:
        return fetch.name, id(fetch.node)
    if isinstance(fetch, (Tensor, Variable)):
        return fetch
    raise not_a_tensor(fetch, "a tensor, a variable or a ControlNode to fetch")


def _fetched(draft: Draft, fetch: Tensor | Variable | ControlNode) -> str:
    """The fetch as an input would spell it."""
    if isinstance(fetch, ControlNode):
        return f"^{draft.control(fetch).name}"
    if isinstance(fetch, Variable) or isinstance(fetch.type.content, TensorType):
        fetch = read_value(as_variable(fetch))
    elif fetch.type.dtype is not None and fetch.type.dtype.kind == RESOURCE.kind:
        raise BuildError(f"{fetch!r} is a handle, which has no value to fetch.")
    node = draft.node_of(fetch)
    if node.definition.gives_ref:  # an op must read it, at its place in the run
        return draft.node_of(identity(fetch)).name
    node.output_type(fetch.index)
    return spell(node.name, fetch.index)


def _fed(draft: Draft, tensor: object) -> tuple[NodeDef, int]:
    if isinstance(tensor, Variable):
        raise RunError(f"{tensor!r} cannot be fed. Feed a rendered `read_value` of it, or `assign` to it.")
    if not isinstance(tensor, Tensor) or not isinstance(tensor.source, NodeDef):
        raise RunError(not_a_tensor(tensor, "a rendered tensor to feed").message)
    node, index = rendered(tensor)
    return draft.own(node), index


def _converted(data: object, x: TensorType, node: NodeDef) -> Array:
    try:
        array = as_array(data, x.dtype)
    except Error as error:
        raise RunError(
            f"The feed for {node.name!r}, which is {x}, does not fit. {error.message}", node.origin
        ) from None
    if not compatible(array.shape, x.shape):
        given = TensorType(array.dtype, array.shape)
        raise RunError(f"The feed for {node.name!r} must be {x}, but is {given}.", node.origin)
    return array
