"""Strategies for actions, graph states and whole programs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, final

from hypothesis import note
from hypothesis import strategies as st

from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.state import GraphState
from tensorflow_hs.session.monad import Session
from tensorflow_hs.testing.forms import Forms
from tensorflow_hs.testing.script import Script
from tensorflow_hs.testing.statements import Statements
from tensorflow_hs.testing.unrolled import Unrolled
from tensorflow_hs.testing.uses import OpLike, drawable


def builds(
    result: st.SearchStrategy[Any] | None = None, *, ops: Iterable[OpLike] | None = None
) -> st.SearchStrategy[Build[Any]]:
    """A strategy for actions that add placeholders, variables, tensors and writes to a graph.

    Some are under scopes, devices and control dependencies. None names a node or takes one from outside, so each runs
    from any state, any number of times.

    Args:
        result: A strategy for what the action gives. By default that is the last thing that it made.
        ops: The ops to make its tensors of, as for `tensors`.

    Example:
        >>> import hypothesis, tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> @hypothesis.settings(max_examples=3, deadline=None)
        ... @hypothesis.given(testing.builds())
        ... def test_map_adds_no_node(action):
        ...     testing.assert_same_graph(action.map(str), action)
        >>> test_map_adds_no_node()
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
    """A strategy for the states that an action may start from: after others, and in a scope, a device and dependencies.

    Example:
        >>> import hypothesis, tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> @hypothesis.settings(max_examples=3, deadline=None)
        ... @hypothesis.given(testing.graph_states())
        ... def test_a_placeholder_is_one_node(state):
        ...     _, after = hs.run_build(hs.placeholder([]), state)
        ...     assert len(after.rendered_node_defs) == len(state.rendered_node_defs) + 1
        >>> test_a_placeholder_is_one_node()
    """
    lines = Statements(draw, drawable(None))
    if draw(st.integers(0, 9)):
        lines.some([lines.placeholder, lines.variable, lines.render, lines.assign, lines.group, lines.flush])
    state = lines.bind("state", "hs.get_state()")
    text = lines.script.text("Build", "action", state)
    note(text)
    found: GraphState = run_build(lines.script.define(text, "action")())[0]
    return found


Oracle = Callable[[Mapping[int, Sequence[Array]]], Any]
"""Takes what the random op on each line of a script drew. Gives the right result, or None if that is not defined."""


@final
class Program:
    """A program that `programs` drew. Printing it shows its source.

    Attributes:
        action: The `Session` action, which gives a list of all that the program fetched.
        source: A Python script that stands alone: it runs that action, and prints the result.

    Example:
        >>> import hypothesis, tensorflow_hs as hs
        >>> from tensorflow_hs import testing
        >>> @hypothesis.settings(max_examples=1, deadline=None)
        ... @hypothesis.given(testing.programs())
        ... def test_a_program_runs(program):
        ...     assert hs.run_session(program.action), program.source
        >>> test_a_program_runs()
    """

    def __init__(self, action: Session[Any], source: str, oracle: Oracle | None = None) -> None:
        self.action = action
        self.source = source
        self.oracle = oracle

    def __repr__(self) -> str:
        return f"\n{self.source}"


def programs(*, ops: Iterable[OpLike] | None = None, functions: bool | None = None) -> st.SearchStrategy[Program]:
    """A strategy for whole programs, which build a graph, assign, differentiate and run. Give one to a check.

    Args:
        ops: The ops to make expressions of, as for `tensors`. A few others, such as `Mul` and `Sum`, join those up.
        functions: Whether the programs are made of loops, branches and transformations such as `grad` and `vmap`,
            nested in each other. By default about a quarter are.

    Raises:
        ValueError: If no inputs can be found for one of `ops`.

    Example:
        >>> import hypothesis
        >>> from tensorflow_hs import testing
        >>> @hypothesis.settings(max_examples=3, deadline=None)
        ... @hypothesis.given(testing.programs(ops=["Add", "Tanh"]))
        ... def test_the_engines_agree(program):
        ...     testing.check_engines_agree(program, ["reference", "auto"])
        >>> test_the_engines_agree()
    """
    kinds = drawable(ops)

    @st.composite
    def programs(draw: st.DrawFn) -> Program:
        has_functions = draw(st.integers(0, 3)) == 3 if functions is None else functions
        return _of_functions(Forms(draw, kinds)) if has_functions else _flat(Statements(draw, kinds))

    return programs()


def _flat(lines: Statements) -> Program:
    if lines.draw(st.integers(0, 15)):
        lines.some([lines.render, lines.gradient, lines.assign, lines.run, lines.minimize, lines.render, lines.group])
    lines.run(is_last=True)
    return _program(lines.script, lines.script.text("Session", "program", f"[{', '.join(lines.results)}]"))


def _of_functions(lines: Forms) -> Program:
    script, feeds = lines.script, lines.feeds
    text = script.text("Session", "program", lines.program())

    def oracle(draws: Mapping[int, Sequence[Array]]) -> Any:
        library = Unrolled(feeds.values(), draws)
        result = library.perform(script.define(text, "program", library)())
        return result if library.is_finite else None

    return _program(script, text, oracle)


def _program(script: Script, text: str, oracle: Oracle | None = None) -> Program:
    return Program(script.define(text, "program")(), f"{text}\nprint(hs.run_session(program(), seed=0))\n", oracle)
