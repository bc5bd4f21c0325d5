"""The one loop that runs every action. It keeps its own stack, so that no program is too long or too deep."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from contextlib import suppress
from types import GeneratorType, TracebackType
from typing import Any, Generic, NamedTuple, TypeVar

from returns.primitives.container import BaseContainer
from returns.primitives.exceptions import UnwrapFailedError

from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.monad import forgotten
from tensorflow_hs.monad.action import Action, checked, describe
from tensorflow_hs.monad.instructions import Bind, Command, Do, Pure, Request, Transition
from tensorflow_hs.monad.lazy import Lazy, tie
from tensorflow_hs.origin import Origin, boundary

S = TypeVar("S")


class Frame(NamedTuple):
    """A `bind` or a do-block that waits for the result of the action now running."""

    action: Action[Any]
    origin: Origin | None
    block: GeneratorType[Any, Any, Any] | None = None
    mark: Any = None  # where a do-block's state goes back to, if the action that it waits for fails


class Interpreter(Generic[S]):
    """Threads a state through one action. Subclasses add effects, and say what a failure rolls back to."""

    def __init__(self, state: S) -> None:
        self.state = state

    @boundary
    def run(self, action: Action[Any] | None) -> Any:
        """Goes down to the next instruction to run, then up with its result or its error, until none is left."""
        self.stack = stack = list[Frame]()
        origin: Origin | None = None
        value: Any = None
        error: Exception | None = None
        try:
            while action is not None or stack:
                try:
                    if action is not None:
                        current, action = action, None
                        origin = current.origin or origin  # our own actions work for the line that called them
                        instruction = current._inner_value
                        if type(instruction) is Bind:
                            stack.append(Frame(current, origin))
                            action = instruction.action
                        elif type(instruction) is Pure:
                            value = instruction.value
                        elif type(instruction) is Transition:
                            value = self.transition(instruction, origin)
                        elif type(instruction) is Command:
                            value = instruction.run(self, origin)
                        elif type(instruction) is Do:
                            block: Any = instruction.start()
                            action, value = self._resume(stack, Frame(current, origin, block), block.send, None)
                        continue
                    frame = stack.pop()
                    origin = frame.origin
                    if frame.block is None:
                        if error is None:
                            bind: Any = frame.action._inner_value
                            action = inside(type(frame.action), checked(bind.function(value), "bind"))
                    elif error is None:
                        action, value = self._resume(stack, frame, frame.block.send, (value,))
                    else:
                        self.rollback(frame.mark)
                        thrown, error = error, None
                        action, value = self._resume(stack, frame, frame.block.throw, thrown)
                except Exception as raised:
                    error = raised
                    if isinstance(error, Error) and error.origin is None:
                        error.origin = origin
        finally:
            self.abandon(0)  # only an interruption leaves any frames
        if error is not None:
            raise error
        return value

    def abandon(self, depth: int) -> None:
        """Drops the frames above a depth, whose actions then never end."""
        while len(self.stack) > depth:
            if (block := self.stack.pop().block) is not None:
                with suppress(RuntimeError):  # a `finally` that yields: no more actions run
                    block.close()

    def _resume(
        self, stack: list[Frame], frame: Frame, resume: Callable[[Any], Any], reply: Any
    ) -> tuple[Action[Any] | None, Any]:
        """Runs a do-block up to the next action that it asks for, or to its result."""
        action, origin, block, _ = frame
        assert block is not None
        try:
            request = resume(reply)
        except UnwrapFailedError as failed:
            if _has_iterated(failed.__traceback__):
                raise _not_lifted(failed.halted_container, None) from None
            raise
        except StopIteration as stop:
            forgotten.check_nothing_dropped(block.gi_code)
            if isinstance(stop.value, Action) and type(action._inner_value) is Do:
                forgotten.check_not_returned(stop.value.origin, action._inner_value.function)
            return None, stop.value
        stack.append(Frame(action, origin, block, self.mark()))
        forgotten.check_nothing_dropped(block.gi_code)
        if type(request) is not Request:
            raise _misyielded(request, block)
        return inside(type(action), request.action), None

    def transition(self, transition: Transition, origin: Origin | None) -> Any:
        value, self.state = transition.run(self.state, origin)
        return value

    def tie(self, knot: Lazy[Any], value: object, origin: Origin | None) -> None:
        tie(knot, value)

    def mark(self) -> Any:
        """A point to roll back to. The state is immutable, so it is its own snapshot."""
        return self.state

    def rollback(self, mark: Any) -> None:
        self.state = mark

    def restore(self, mark: Any, undo: Callable[[S], S]) -> None:
        """Undoes a local change that was made at `mark`."""
        self.state = undo(self.state)


def inside(kind: type[Action[Any]], action: Action[Any]) -> Action[Any]:
    """The action, if it may run inside one of this kind."""
    if action.fits_anywhere or type(action) is kind:
        return action
    inner, outer = type(action).__name__, kind.__name__
    remedy = {
        ("BuildT", "Session"): "Use `Session.build_t(action, Result)`, which gives its container.",
        ("Session", "BuildT"): "Run the graph from a Session round the BuildT, which `Session.build_t` takes.",
    }.get((inner, outer), f"Make the outer one a {inner} too, with @{inner}.do or {inner}.build(action).")
    raise BuildError(f"A {inner} action cannot run inside a {outer}. {remedy}", action.origin)


def _misyielded(thing: object, block: GeneratorType[Any, Any, Any]) -> BuildError:
    while isinstance(block.gi_yieldfrom, GeneratorType) and block.gi_yieldfrom.gi_code.co_name != "__iter__":
        block = block.gi_yieldfrom
    origin = Origin(block.gi_code, block.gi_frame.f_lasti) if block.gi_frame else None
    if isinstance(thing, Action):
        return BuildError("A do-block says `yield action`. Write `yield from action`.", origin)
    inner = getattr(block.gi_yieldfrom, "gi_frame", None)  # a container of `returns` yields the value in it
    if isinstance(container := inner.f_locals.get("self") if inner else thing, BaseContainer):
        return _not_lifted(container, origin)
    return BuildError(
        f"A do-block yields {describe(thing)}. Only an action goes after `yield from`: "
        "a pure op needs none, or use `render` to put it in the graph.",
        origin,
    )


def _has_iterated(frames: TracebackType | None) -> bool:
    """Whether it was a `yield from` that found a container empty, and not the user's own `unwrap()`."""
    names = [frame.f_code.co_name for frame, _ in traceback.walk_tb(frames)]
    return [name for name in names if name != "unwrap"][-1] == "__iter__"


def _not_lifted(container: object, origin: Origin | None) -> BuildError:
    return BuildError(
        f"A do-block yields {describe(container)}, which is no action. Under @BuildT.do, write "
        "`yield from BuildT.lift(container)`.",
        origin,
    )
