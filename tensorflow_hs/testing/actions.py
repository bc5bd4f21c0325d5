"""Strategies for actions, graph states and whole programs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, final

from hypothesis import note
from hypothesis import strategies as st

from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.session.monad import Session
from tensorflow_hs.testing.statements import Statements
from tensorflow_hs.testing.uses import OpLike, drawable


def builds(
    result: st.SearchStrategy[Any] | None = None, *, ops: Iterable[OpLike] | None = None
) -> st.SearchStrategy[Build[Any]]:
    """Actions that add placeholders, variables, tensors and writes, under scopes, devices and control dependencies.

    Each gives a value from `result`, or by default the last thing that it made. It gives no node a name and takes
    nothing from outside, so it runs from any state, any number of times.
    """
    kinds = drawable(ops)
    if result is not None and not isinstance(result, st.SearchStrategy):
        raise TypeError(f"`result` is a strategy, such as st.integers(), but got {result!r}.")

    @st.composite
    def builds(draw: st.DrawFn) -> Build[Any]:
        lines = Statements(draw, kinds)
        lines.some([lines.placeholder, lines.variable, lines.render, lines.assign, lines.group])
        script = lines.script
        text = script.text("Build", "action", script.lines[-1].partition(" = ")[0])
        note(text)
        action: Build[Any] = script.define(text, "action")()
        if result is None:
            return action
        value = draw(result)
        return action.map(lambda _: value)

    return builds()


@st.composite
def graph_states(draw: st.DrawFn) -> GraphState:
    """The states that an action may find itself in: after others, and inside a scope, a device and dependencies."""
    lines = Statements(draw, drawable(None))
    if draw(st.integers(0, 9)):
        lines.some([lines.placeholder, lines.variable, lines.render, lines.assign, lines.group, lines.flush])
    state = lines.bind("state", "hs.get_state()")
    text = lines.script.text("Build", "action", state)
    note(text)
    found: GraphState = run_build(lines.script.define(text, "action")())[0]
    return found


@final
class Program:
    """A drawn program. `source` is a script that stands alone, and `action` is what that script runs."""

    def __init__(self, action: Session[Any], source: str) -> None:
        self.action = action
        self.source = source

    def __repr__(self) -> str:
        return f"\n{self.source}"


def programs(*, ops: Iterable[OpLike] | None = None) -> st.SearchStrategy[Program]:
    """Programs that build, assign, differentiate and run, and give a list of all that they fetched."""
    kinds = drawable(ops)

    @st.composite
    def programs(draw: st.DrawFn) -> Program:
        lines = Statements(draw, kinds)
        if draw(st.integers(0, 15)):
            lines.some(
                [lines.render, lines.gradient, lines.assign, lines.run, lines.minimize, lines.render, lines.group]
            )
        lines.run(is_last=True)
        text = lines.script.text("Session", "program", f"[{', '.join(lines.results)}]")
        return Program(lines.script.define(text, "program")(), f"{text}\nprint(hs.run_session(program(), seed=0))\n")

    return programs()
