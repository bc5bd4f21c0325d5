"""What lasts between the runs of one session: variables, queues and streams of random numbers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from tensorflow_hs.errors import RunError
from tensorflow_hs.graph.dtypes import RESOURCE, Array
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType

T = TypeVar("T")


class Resources:
    """All of a session's mutable state on the numpy engines."""

    def __init__(self, seed: int | None) -> None:
        self.seed = seed
        self.lock = threading.RLock()
        """Held for the whole of a run, which is therefore atomic, except while a queue makes it wait."""
        self.changed = threading.Condition(self.lock)
        self.closed = False
        self.store: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """The resource under this key, which is made when it is first needed."""
        if key not in self.store:
            self.store[key] = make()
        found: T = self.store[key]
        return found

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Holds the lock, and undoes every write to a variable if the block fails or is interrupted."""
        with self.lock:
            before = {cell: cell.array for cell in self.store.values() if isinstance(cell, Cell)}
            try:
                yield
            except BaseException:
                for cell in self.store.values():
                    if isinstance(cell, Cell):
                        cell.array = before.get(cell)
                raise

    def close(self) -> None:
        """Wakes every run that waits on a queue, and lets go of the variables."""
        with self.lock:
            self.closed = True
            self.store.clear()
            self.changed.notify_all()


class Stateful(Op, abstract=True):
    """An op that needs the session's resources. It has `perform` in the place of a kernel."""

    effect = Effect.STATE

    def perform(self, resources: Resources, node: NodeDef, /, *inputs: Any, **_: Any) -> Any:
        raise NotImplementedError


class Handle:
    """What a tensor of dtype `RESOURCE` is at run time."""

    __slots__ = ("node",)
    dtype = RESOURCE
    shape = ()

    def __init__(self, node: NodeDef) -> None:
        self.node = node

    @property
    def type(self) -> TensorType:
        return self.node.types[0]


class Cell(Handle):
    """Where a variable keeps its value. A write puts another array there, so whoever holds the old one keeps it."""

    __slots__ = ("content", "exclusive", "held")

    def __init__(self, node: NodeDef, content: TensorType) -> None:
        super().__init__(node)
        self.content = content
        self.held: Array | None = None
        self.exclusive = False
        """Whether nobody else holds the array, so that compiled code may overwrite it."""

    @property
    def array(self) -> Array | None:
        """The value, which the caller may keep."""
        self.exclusive = False
        return self.held

    @array.setter
    def array(self, array: Array | None) -> None:
        self.exclusive, self.held = False, array

    def read(self) -> Array:
        if self.array is None:
            place = f" (made at {self.node.origin.place})" if self.node.origin else ""
            raise RunError(
                f"reads the variable {self.node.name!r}{place} before it has a value. "
                "Run an `assign` first, or make it with `initialized_variable`. "
                "In an imported graph, no initializer is pending: `restore` its variables."
            )
        return self.array

    def write(self, array: Array) -> None:
        """Takes over an array that no one else can change."""
        if array.dtype != self.content.dtype or not compatible(array.shape, self.content.shape):
            given = TensorType(array.dtype, array.shape)
            raise RunError(f"cannot store {given} in the variable {self.node.name!r}, which is {self.content}.")
        array.flags.writeable = False
        self.array = array


class RefCell(Cell):
    """A reference variable's cell, which an engine reads on behalf of each op that takes it."""

    __slots__ = ()


def writable(cell: RefCell | Array) -> RefCell:
    """What an op that writes a reference variable got for it."""
    if not isinstance(cell, RefCell):
        raise RunError("can only write to a reference variable, and not to one that is fed.")
    return cell
