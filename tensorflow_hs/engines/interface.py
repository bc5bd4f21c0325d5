"""What a session asks of an engine."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.running.plan import Plan


class Executable(Protocol):
    """A plan that is ready to run."""

    def __call__(self, feeds: Sequence[Array], /) -> list[Array]:
        """Takes an array for each feed, which stays unchanged, and gives one for each fetch, which is the caller's."""

    def explain(self, feeds: Sequence[Array], /) -> str:
        """What a call with these feeds does, as text. Nothing runs."""


class Engine(Protocol):
    """One for each session. Its executables are called from several threads, and do their own locking."""

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable: ...

    def abandon(self, filled: Sequence[NodeDef], emptied: Sequence[NodeDef], failure: Exception) -> None:
        """The thread that filled and emptied these queues has failed, so whoever waits for it must stop."""

    def close(self) -> None:
        """Ends the runs that wait, and frees what the engine holds."""
