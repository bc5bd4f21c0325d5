"""One step of a trace: what it did, for which line, and the state that it left."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, final

from rpds import HashTrieMap

from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import EMPTY, GraphState
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.origin import Origin

Kind = Literal["build", "state", "knot", "rollback", "run", "node"]


@final
@dataclass(frozen=True, eq=False, repr=False, slots=True)
class TraceStep:
    """One step of a `Trace`."""

    kind: Kind
    """A `build` adds or finds nodes, a `state` changes another field, a `knot` ends a `fix`, and a `rollback` undoes a
    failed action. In a session, a `run` starts a fold, and a `node` is one step of that."""
    note: str
    """What happened, in words."""
    origin: Origin | None
    inner_state: GraphState
    """The state as the program saw it, with its scope, device and control inputs."""
    added: tuple[NodeDef, ...] = ()
    shared: tuple[NodeDef, ...] = ()
    """The nodes that were asked for and found there already: CSE hits."""
    removed: tuple[NodeDef, ...] = ()
    knot: Lazy[Any] | None = None
    """The `Lazy` that `fix` tied here."""
    ran: NodeDef | None = None
    values: Mapping[str, Array] = field(default_factory=HashTrieMap)
    """A run's feeds, or the outputs of the node that ran, by the tensors' names."""
    variables: Mapping[str, Array] = field(default_factory=HashTrieMap)
    """The value of each variable that has one, after this step."""

    @property
    def state(self) -> GraphState:
        """The state after this step, with no scope, device or control inputs. Another future can be run from it."""
        return self.inner_state.in_context_of(EMPTY)

    @property
    def scope(self) -> str:
        """The name scope, such as "outer/inner"; empty outside any."""
        return "/".join(self.inner_state.current_scope)

    @property
    def file(self) -> str:
        """The user's file, whose `line` this step worked for."""
        return self.origin.file if self.origin else "<unknown>"

    @property
    def line(self) -> int:
        """The number of that line, from 1."""
        return self.origin.line if self.origin else 0

    def __repr__(self) -> str:
        return f"<TraceStep{f' at {self.origin.place}' if self.origin else ''}: {self.note}>"
