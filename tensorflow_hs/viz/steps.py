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
from tensorflow_hs.running.plan import Within

Kind = Literal["build", "state", "knot", "rollback", "run", "node"]


@final
@dataclass(frozen=True, eq=False, repr=False, slots=True)
class TraceStep:
    """One thing that a traced action did, with the line that asked for it and the state that it left.

    Example:
        >>> import tensorflow_hs as hs
        >>> [step] = hs.trace(hs.placeholder([2], name="x"))
        >>> step.kind, step.note, [node.op for node in step.added]
        ('build', 'add x', ['Placeholder'])
    """

    kind: Kind
    """One of:

    - `"build"`: nodes were added to the graph, or were found there already.
    - `"state"`: another field of the state changed, such as the name scope.
    - `"knot"`: a `fix` ended, so the result that its action had been promised is now known.
    - `"rollback"`: an action failed, and what it had built was undone.
    - `"run"`: a session starts to run the graph.
    - `"node"`: one node of that run has run.
    """
    note: str
    """What happened, in words."""
    origin: Origin | None
    """Your line that made the action or, in a `"node"` step, the node. `file` and `line` give its parts."""
    inner_state: GraphState
    """The state as the program saw it, with its scope, device and control inputs."""
    added: tuple[NodeDef, ...] = ()
    """The nodes that it added to the graph."""
    shared: tuple[NodeDef, ...] = ()
    """The nodes that were asked for and found there already, so that they were not added twice."""
    removed: tuple[NodeDef, ...] = ()
    """The nodes that a rollback took out of the graph."""
    knot: Lazy[Any] | None = None
    """The `Lazy` that got its value here."""
    ran: NodeDef | None = None
    """The node that ran."""
    values: Mapping[str, Array] = field(default_factory=HashTrieMap)
    """A run's feeds, or the outputs of the node that ran, by the tensors' names."""
    variables: Mapping[str, Array] = field(default_factory=HashTrieMap)
    """The value of each variable that has one, after this step."""
    subjects: tuple[NodeDef, ...] = ()
    """The nodes that a knot completes, or that a run is asked for."""
    planned: tuple[NodeDef, ...] = ()
    """The nodes that a run is about to take, in order."""
    run: int = 0
    """The number of the run that this step is part of, from 1. It is 0 outside runs, and for initializers."""
    fetched: Mapping[str, Array | None] = field(default_factory=HashTrieMap)
    """In the last step of a run, what that run gave, by name. A control node gives None."""
    within: Within = ()
    """The loops and branches that the node ran in, outermost first, each with the number of its iteration, from 0."""
    parameters: Mapping[str, Array] = field(default_factory=HashTrieMap)
    """The carries and rows of its loop that the node took, by the names of the loop's parameters."""
    folded: int = 0
    """If the node that ran is a loop, how many iterations came after the first three. They have no steps."""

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
