"""`Session[A]` builds as `Build` does, and may also run the graph. Haskell: `TensorFlow.Session`."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, final, overload

from returns.interfaces.equable import Equable
from returns.io import IO, IOResult
from returns.maybe import Maybe
from returns.primitives.hkt import SupportsKind1
from returns.result import Result

from tensorflow_hs.building.constants import snapshot
from tensorflow_hs.building.monad import Build, transition
from tensorflow_hs.building.tensor import Tensor, Variable
from tensorflow_hs.building.transformer import BuildT, run_build_t
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.records import ControlNode
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import Action
from tensorflow_hs.monad.instructions import Command, Request
from tensorflow_hs.monad.lazy import Lazy
from tensorflow_hs.origin import Origin
from tensorflow_hs.session.runtime import Feeds, SessionInterpreter

A_co = TypeVar("A_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
E = TypeVar("E")
P = ParamSpec("P")

Fetch: TypeAlias = Tensor | Variable
F = TypeVar("F", bound=Fetch)


@final
class Session(Action[A_co], SupportsKind1["Session[Any]", A_co], Equable):
    """An action that builds a graph and runs it. Nothing happens until `run_session` or `s.perform` is given it.

    >>> import tensorflow_hs as hs
    >>> @hs.Session.do
    ... def count(times: int) -> hs.SessionDo[int]:
    ...     counter = yield from hs.initialized_variable(0)
    ...     tick = yield from hs.assign_add(counter, 1)
    ...     yield from hs.Session.replicate_(times, hs.run_(tick))
    ...     return int((yield from hs.run(counter)))
    >>> hs.run_session(count(3))
    3
    """

    __slots__ = ()

    @classmethod
    def build(cls, action: Build[B], /) -> Session[B]:
        """A `Build` as a `Session`, so that it can be bound to one."""
        return Session.from_value(None).then(action)

    # fmt: off
    @overload
    @classmethod
    def build_t(cls, action: BuildT[B, E] | Build[B], monad: type[Result[Any, Any]], /) -> Session[Result[B, E]]: ...
    @overload
    @classmethod
    def build_t(cls, action: BuildT[B, E] | Build[B], monad: type[IOResult[Any, Any]], /) -> Session[IOResult[B, E]]: ...  # noqa: E501
    @overload
    @classmethod
    def build_t(cls, action: BuildT[B] | Build[B], monad: type[Maybe[Any]], /) -> Session[Maybe[B]]: ...
    @overload
    @classmethod
    def build_t(cls, action: BuildT[B] | Build[B], monad: type[IO[Any]], /) -> Session[IO[B]]: ...
    # fmt: on
    @classmethod
    def build_t(cls, action: BuildT[B] | Build[B], monad: type[Any], /) -> Session[Any]:
        """Runs a `BuildT` over `monad`, and gives its container. If that has failed, the graph is as it was.

        >>> import tensorflow_hs as hs
        >>> from returns.result import Failure, Result
        >>> hs.run_session(hs.Session.build_t(hs.BuildT.lift(Failure("no size")).bind(hs.variable), Result))
        <Failure: no size>
        """

        def run(state: GraphState) -> tuple[Any, GraphState]:
            outcome, states = run_build_t(action, monad, state), [state]
            outcome.map(lambda pair: states.append(pair[1]))
            return outcome.map(lambda pair: pair[0]), states[-1]

        return Session.build(transition(run))

    @classmethod
    def lift_io(cls, function: Callable[[], B], /) -> Session[B]:
        """Calls a function that has effects of its own, each time that the action runs. Haskell: `liftIO`."""
        return Session.from_value(None).map(lambda _: function())

    if TYPE_CHECKING:
        # fmt: off
        @classmethod
        def from_value(cls, inner_value: B, /) -> Session[B]: ...
        def bind(self, function: Callable[[A_co], Session[B] | Build[B]], /) -> Session[B]: ...  # type: ignore[override]
        def map(self, function: Callable[[A_co], B], /) -> Session[B]: ...
        def apply(self, container: Session[Callable[[A_co], B]] | Build[Callable[[A_co], B]], /) -> Session[B]: ...  # type: ignore[override]
        def then(self, action: Session[B] | Build[B], /) -> Session[B]: ...
        def attempt(self) -> Session[Result[A_co, Exception]]: ...
        @classmethod
        def do(cls, function: Callable[P, SessionDo[B]], /) -> Callable[P, Session[B]]: ...
        @classmethod
        def fix(cls, function: Callable[[Lazy[B]], Session[B] | Build[B]], /) -> Session[B]: ...
        @classmethod
        def traverse(cls, f: Callable[[A], Session[B] | Build[B]], items: Iterable[A], /) -> Session[list[B]]: ...
        @classmethod
        def sequence(cls, actions: Iterable[Session[B] | Build[B]], /) -> Session[list[B]]: ...
        @classmethod
        def replicate(cls, times: int, action: Session[B] | Build[B], /) -> Session[list[B]]: ...
        @classmethod
        def replicate_(cls, times: int, action: Session[object] | Build[object], /) -> Session[None]: ...
        @classmethod
        def fold_m(cls, f: Callable[[B, A], Session[B] | Build[B]], start: B, items: Iterable[A], /) -> Session[B]: ...
        # fmt: on


SessionDo: TypeAlias = Generator[Request[Session[object] | Build[object]], object, A]
"""The return annotation of a generator function under `@Session.do`."""


def effect(function: Callable[[SessionInterpreter, Origin | None], A]) -> Session[A]:
    """The action that is handed the running session."""
    return Session(Command(function))


# fmt: off
@overload
def run(fetches: Fetch, feeds: Feeds | None = None) -> Session[Array]: ...
@overload
def run(fetches: ControlNode, feeds: Feeds | None = None) -> Session[None]: ...
@overload
def run(fetches: tuple[Fetch, Fetch], feeds: Feeds | None = None) -> Session[tuple[Array, Array]]: ...
@overload
def run(fetches: tuple[ControlNode, Fetch], feeds: Feeds | None = None) -> Session[tuple[None, Array]]: ...
@overload
def run(fetches: tuple[Fetch, ControlNode], feeds: Feeds | None = None) -> Session[tuple[Array, None]]: ...
@overload
def run(fetches: tuple[Fetch, Fetch, Fetch], feeds: Feeds | None = None) -> Session[tuple[Array, Array, Array]]: ...
@overload
def run(fetches: list[F], feeds: Feeds | None = None) -> Session[list[Array]]: ...
@overload
def run(fetches: Mapping[A, Fetch], feeds: Feeds | None = None) -> Session[dict[A, Array]]: ...
@overload
def run(fetches: object, feeds: Feeds | None = None) -> Session[Any]: ...
# fmt: on
def run(fetches: object, feeds: Feeds | None = None) -> Session[Any]:
    """The action that runs what some tensors need, and gives their values.

    Args:
        fetches: Tensors, variables and control nodes, in any nesting of tuples, lists, dicts, named tuples,
            dataclasses, `Maybe` and None. The result has the same form, with None for a control node.
        feeds: Data for placeholders, or for any rendered tensor; nothing behind a fed tensor runs. The action keeps a
            copy of that data, which `s.run` has no need to.

    Raises:
        RunError: If a node fails, or a placeholder has no feed.

    Example:
        >>> import tensorflow_hs as hs
        >>> doubled = hs.Session.build(hs.placeholder([])).bind(lambda x: hs.run(x * 2, {x: 4}))
        >>> hs.run_session(doubled)
        np.float32(8.0)
    """
    kept = {x: snapshot(data) for x, data in feeds.items()} if isinstance(feeds, Mapping) else feeds
    return effect(lambda session, origin: session.run_fetches(fetches, kept, origin))


def run_(fetches: object, feeds: Feeds | None = None) -> Session[None]:
    """As `run`, with its `feeds`, for the effects alone: the action gives None.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.run_session(hs.run_(hs.add(1, 2))) is None
        True
    """
    return run(fetches, feeds).map(lambda _: None)


def extend() -> Session[None]:
    """Commits the graph and runs the pending initializers, as each run does first.

    Example:
        >>> import tensorflow_hs as hs
        >>> made = hs.Session.build(hs.initialized_variable(1.0))
        >>> hs.run_session(made.then(hs.extend()).then(hs.flush_initializers()))
        []
    """
    return effect(lambda session, _: session.extend())
