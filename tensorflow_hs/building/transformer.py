"""`BuildT` builds a graph inside another monad: one of `returns`' `Result`, `Maybe`, `IO` and `IOResult`.

Haskell: `BuildT m a`. Those four hold a value or have already failed, so one loop can run them without recursing.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeAlias, TypeVar, final, overload

from returns.interfaces.equable import Equable
from returns.io import IO, IOResult
from returns.maybe import Maybe
from returns.primitives.hkt import SupportsKind1
from returns.result import Result

from tensorflow_hs.building.monad import Build, starting
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.monad.action import Action, checked, describe
from tensorflow_hs.monad.instructions import Command, Request
from tensorflow_hs.monad.interpreter import Interpreter, inside
from tensorflow_hs.monad.lazy import Lazy

A_co = TypeVar("A_co", covariant=True)
A = TypeVar("A")
B = TypeVar("B")
P = ParamSpec("P")

Liftable: TypeAlias = Result[A, object] | Maybe[A] | IO[A] | IOResult[A, object]
_MONADS = (Result, Maybe, IO, IOResult)


@final
class BuildT(Action[A_co], SupportsKind1["BuildT[Any]", A_co], Equable):
    """An action that builds a graph and may also take the value out of a `returns` container.

    >>> import tensorflow_hs as hs
    >>> from returns.result import Failure, Result
    >>> hs.eval_build_t(hs.BuildT.lift(Failure("no size")).bind(hs.variable), Result)
    <Failure: no size>
    """

    __slots__ = ()

    @classmethod
    def lift(cls, container: Liftable[B], /) -> BuildT[B]:
        """Gives the container's value. A `Failure` or `Nothing` ends the whole action, and nothing can catch it."""
        return BuildT(Command(lambda interpreter, _: interpreter.lift(container)))

    @classmethod
    def build(cls, action: Build[B], /) -> BuildT[B]:
        """A `Build` as a `BuildT`."""
        return BuildT.from_value(None).then(action)

    if TYPE_CHECKING:
        # fmt: off
        @classmethod
        def from_value(cls, inner_value: B, /) -> BuildT[B]: ...
        def bind(self, function: Callable[[A_co], BuildT[B] | Build[B]], /) -> BuildT[B]: ...  # type: ignore[override]
        def map(self, function: Callable[[A_co], B], /) -> BuildT[B]: ...
        def apply(self, container: BuildT[Callable[[A_co], B]] | Build[Callable[[A_co], B]], /) -> BuildT[B]: ...  # type: ignore[override]
        def then(self, action: BuildT[B] | Build[B], /) -> BuildT[B]: ...
        def attempt(self) -> BuildT[Result[A_co, Exception]]: ...
        @classmethod
        def do(cls, function: Callable[P, BuildTDo[B]], /) -> Callable[P, BuildT[B]]: ...
        @classmethod
        def fix(cls, function: Callable[[Lazy[B]], BuildT[B] | Build[B]], /) -> BuildT[B]: ...
        @classmethod
        def traverse(cls, function: Callable[[A], BuildT[B] | Build[B]], items: Iterable[A], /) -> BuildT[list[B]]: ...
        @classmethod
        def sequence(cls, actions: Iterable[BuildT[B] | Build[B]], /) -> BuildT[list[B]]: ...
        @classmethod
        def replicate(cls, times: int, action: BuildT[B] | Build[B], /) -> BuildT[list[B]]: ...
        @classmethod
        def replicate_(cls, times: int, action: BuildT[object] | Build[object], /) -> BuildT[None]: ...
        @classmethod
        def fold_m(cls, f: Callable[[B, A], BuildT[B] | Build[B]], start: B, items: Iterable[A], /) -> BuildT[B]: ...
        # fmt: on


BuildTDo: TypeAlias = Generator[Request[BuildT[object] | Build[object]], object, A]
"""The return annotation of a generator function under `@BuildT.do`."""


class _Ended(BaseException):
    """A lifted container had no value. This is no `Exception`, so that it passes every handler."""


class _Transformer(Interpreter[GraphState]):
    def __init__(self, state: GraphState, monad: type[Any]) -> None:
        super().__init__(state)
        self.monad = monad
        self.hoists: list[Callable[[Any], Any]] = []

    def lift(self, container: Any) -> Any:
        for convert in reversed(self.hoists):
            container = convert(container)
        if not isinstance(container, self.monad):
            raise BuildError(
                f"This BuildT runs over {self.monad.__name__}, but it lifts {describe(container)}. "
                "Convert that first, or use `hoist_build_t`."
            )
        values: list[Any] = []
        container.map(values.append)
        if not values:
            raise _Ended(container)
        return values[0]


def hoist_build_t(function: Callable[[Any], Any], action: BuildT[A] | Build[A]) -> BuildT[A]:
    """The same action over another monad: `function` converts each container that it lifts."""

    @BuildT.do
    def hoist() -> BuildTDo[A]:
        hoists: list[Callable[[Any], Any]] = yield from BuildT(Command(lambda interpreter, _: interpreter.hoists))
        hoists.append(function)
        try:
            result: A = yield from checked(action, "hoist_build_t")  # type: ignore[misc]
        finally:
            hoists.pop()
        return result

    return hoist()


_Either: TypeAlias = BuildT[A] | Build[A]
_State: TypeAlias = GraphState | None


# fmt: off
@overload
def run_build_t(action: _Either[A], monad: type[Result[Any, Any]], state: _State = None) -> Result[tuple[A, GraphState], object]: ...  # noqa: E501
@overload
def run_build_t(action: _Either[A], monad: type[Maybe[Any]], state: _State = None) -> Maybe[tuple[A, GraphState]]: ...
@overload
def run_build_t(action: _Either[A], monad: type[IO[Any]], state: _State = None) -> IO[tuple[A, GraphState]]: ...
@overload
def run_build_t(action: _Either[A], monad: type[IOResult[Any, Any]], state: _State = None) -> IOResult[tuple[A, GraphState], object]: ...  # noqa: E501
# fmt: on
def run_build_t(action: _Either[A], monad: type[Any], state: _State = None) -> Any:
    """Runs an action over `monad`. Gives its result and last state in that container, or the one that ended it."""
    if monad not in _MONADS:
        raise BuildError(f"A BuildT runs over Result, Maybe, IO or IOResult, but got {monad!r}.")
    interpreter = _Transformer(starting(state), monad)
    try:
        result = interpreter.run(inside(BuildT, checked(action, "run_build_t")))
    except _Ended as ended:
        return ended.args[0]
    return monad.from_value((result, interpreter.state))


@overload
def eval_build_t(action: _Either[A], monad: type[Result[Any, Any]]) -> Result[A, object]: ...
@overload
def eval_build_t(action: _Either[A], monad: type[Maybe[Any]]) -> Maybe[A]: ...
@overload
def eval_build_t(action: _Either[A], monad: type[IO[Any]]) -> IO[A]: ...
@overload
def eval_build_t(action: _Either[A], monad: type[IOResult[Any, Any]]) -> IOResult[A, object]: ...
def eval_build_t(action: _Either[A], monad: type[Any]) -> Any:
    """Runs an action over `monad` from the empty state, and keeps only its result."""
    return run_build_t(action, monad).map(lambda pair: pair[0])
