"""First-in, first-out queues of tensors, for passing data between threads. Haskell: `TensorFlow.Queue`."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Unpack

from tensorflow_hs.building.apply import OpOptions, add_node
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.context import without_control_dependencies
from tensorflow_hs.building.monad import BuildDo, action
from tensorflow_hs.building.tensor import TensorLike, Value, not_a_tensor
from tensorflow_hs.errors import BuildError, DTypeError, RunError, ShapeError
from tensorflow_hs.graph.dtypes import RESOURCE, Array, DType, DTypeLike, as_dtype
from tensorflow_hs.graph.records import ControlNode, NodeDef
from tensorflow_hs.graph.shapes import Dims, Shape, ShapeLike, as_shape, compatible, is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.running.resources import Handle, Resources, Stateful


@dataclass(frozen=True, repr=False)
class Queue:
    """A queue whose every item is one tensor of each of its types."""

    handle: Value

    def __repr__(self) -> str:
        return f"<Queue {self.handle.source.name!r} of {', '.join(map(str, self.handle.type.content))}>"


class Items(Handle):
    """A queue at run time."""

    __slots__ = ("capacity", "failure", "items", "stall")

    def __init__(self, node: NodeDef, capacity: int) -> None:
        super().__init__(node)
        self.capacity = capacity
        self.items: deque[list[Array]] = deque()
        self.failure: Exception | None = None
        """Why its producer stopped. While this is set, waiting for an item would be waiting for ever."""
        self.stall: Exception | None = None
        """Likewise, why a thread that took its items stopped."""

    @property
    def is_full(self) -> bool:
        return 0 <= self.capacity <= len(self.items)


def _wait(resources: Resources, ready: Callable[[], object]) -> None:
    """Lets go of the session's lock meanwhile, so that only this thread is blocked."""
    resources.changed.wait_for(lambda: resources.closed or ready())
    if resources.closed:
        raise RunError("was still waiting when the session closed.")


@dataclass(frozen=True)
class FIFOQueueV2(Stateful):
    component_types: tuple[DType, ...]
    shapes: tuple[Shape, ...] = ()
    capacity: int = -1

    def infer(self) -> TensorType:
        if not self.component_types or len(self.shapes) not in (0, len(self.component_types)):
            raise BuildError(
                f"needs one dtype or more, and a shape for each or for none, "
                f"but got {len(self.component_types)} and {len(self.shapes)}."
            )
        shapes = self.shapes or [None] * len(self.component_types)
        return TensorType(RESOURCE, (), content=tuple(map(TensorType, self.component_types, shapes)))

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        whole = all(map(is_static, self.shapes))  # TensorFlow's queue takes whole shapes or none
        return {**super().attrs(), "shapes": [Dims(shape or ()) for shape in self.shapes] if whole else []}

    def with_attrs(self, attrs: Mapping[str, Any]) -> FIFOQueueV2:
        return super().with_attrs({key: value for key, value in attrs.items() if key != "shapes" or value})

    def perform(self, resources: Resources, node: NodeDef) -> Items:
        return resources.get((Items, node.name, self), lambda: Items(node, self.capacity))


@action
def make_queue(
    capacity: int, dtypes: Sequence[DTypeLike], shapes: Sequence[ShapeLike] | None = None, **options: Unpack[OpOptions]
) -> BuildDo[Queue]:
    """A first-in, first-out queue, which passes data from one run, or thread, to another.

    Args:
        capacity: The most items that it holds.
        dtypes: Each item is one tensor of each of these.
        shapes: The shape of each of those tensors; by default any.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     queue = s.perform(hs.make_queue(4, ["int32"], [[]]))
        ...     s.run(s.perform(hs.enqueue(queue, [7])))
        ...     s.run(s.perform(hs.dequeue(queue)))
        [np.int32(7)]
    """
    if not hasattr(capacity, "__index__") or capacity < 1:
        raise BuildError(f"A queue's capacity is an integer of 1 or more, but got {capacity!r}.")
    if not isinstance(dtypes, list | tuple):
        raise BuildError(f"A queue takes a list of dtypes, one for each tensor of an item, but got {dtypes!r}.")
    op = FIFOQueueV2(tuple(map(as_dtype, dtypes)), tuple(map(as_shape, shapes or ())), operator.index(capacity))
    node = yield from without_control_dependencies(add_node(op, **options))
    return Queue(Value(node, 0, node.types[0]))


def _components(handle: TensorType) -> tuple[TensorType, ...]:
    if not isinstance(handle.content, tuple):
        raise DTypeError(f"needs a queue, but got {handle}.")
    return handle.content


class QueueEnqueueV2(Stateful):
    outputs = 0

    def infer(self, handle: TensorType, *values: TensorType) -> tuple[()]:
        wanted = _components(handle)
        given = f"cannot put {', '.join(map(str, values)) or 'nothing'} in a queue of {', '.join(map(str, wanted))}."
        if [x.dtype for x in values] != [x.dtype for x in wanted]:
            raise DTypeError(given)
        if not all(compatible(x.shape, y.shape) for x, y in zip(values, wanted)):
            raise ShapeError(given)
        return ()

    def attrs(self, *inputs: TensorType) -> dict[str, Any]:
        return {"Tcomponents": [x.dtype for x in inputs[1:]]}

    def perform(self, resources: Resources, node: NodeDef, queue: Items, *values: Array) -> tuple[()]:
        item = [value.copy() for value in values]
        _wait(resources, lambda: not queue.is_full or queue.stall)
        if queue.is_full:
            raise RunError(f"would wait for ever, since the thread that empties the queue has failed: {queue.stall}")
        queue.items.append(item)
        queue.failure = None
        resources.changed.notify_all()
        return ()


@action
def enqueue(queue: Queue, values: Sequence[TensorLike], **options: Unpack[OpOptions]) -> BuildDo[ControlNode]:
    """The node that adds one item, a tensor for each of the queue's dtypes. It waits while the queue is full.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     queue = s.perform(hs.make_queue(4, ["int32"], [[]]))
        ...     s.run(s.perform(hs.enqueue(queue, [7])))
        ...     s.run(s.perform(hs.dequeue(queue)))
        [np.int32(7)]
    """
    types = _checked(queue).type.content
    if not isinstance(values, list | tuple) or len(values) != len(types):
        raise BuildError(f"An item of {queue!r} is a list of {len(types)}: one tensor for each of its dtypes.")
    tensors = [to_tensor(value, x.dtype) for value, x in zip(values, types)]
    node = yield from add_node(QueueEnqueueV2(), queue.handle, *tensors, **options)
    return ControlNode.of(node)


@dataclass(frozen=True)
class QueueDequeueV2(Stateful):
    component_types: tuple[DType, ...]
    type_attrs: ClassVar[Mapping[str, int]] = {}

    @property
    def outputs(self) -> int:
        return len(self.component_types)

    def infer(self, handle: TensorType) -> tuple[TensorType, ...]:
        return _components(handle)

    def perform(self, resources: Resources, node: NodeDef, queue: Items) -> list[Array]:
        _wait(resources, lambda: queue.items or queue.failure)
        if not queue.items:
            raise RunError(f"would wait for ever, since the queue's producer has failed: {queue.failure}")
        queue.stall = None
        resources.changed.notify_all()
        return queue.items.popleft()


@action
def dequeue(queue: Queue, **options: Unpack[OpOptions]) -> BuildDo[list[Value]]:
    """The tensors of the oldest item. Each run that needs them takes one item, and waits while the queue is empty.

    Example:
        >>> import tensorflow_hs as hs
        >>> with hs.open_session() as s:
        ...     queue = s.perform(hs.make_queue(4, ["int32"], [[]]))
        ...     s.run(s.perform(hs.enqueue(queue, [7])))
        ...     s.run(s.perform(hs.dequeue(queue)))
        [np.int32(7)]
    """
    handle = _checked(queue)
    node = yield from add_node(QueueDequeueV2(tuple(x.dtype for x in handle.type.content)), handle, **options)
    return [Value(node, index, x) for index, x in enumerate(node.types)]


def _checked(queue: object) -> Value:
    if not isinstance(queue, Queue):
        raise not_a_tensor(queue, "a Queue, such as `make_queue` gives")
    return queue.handle
