"""What a trace keeps."""

import re

import numpy as np
import pytest
from returns.result import Failure, Success

import tensorflow_hs as hs
from tensorflow_hs.origin import Origin
from tensorflow_hs.viz import recording


def source(step):
    return Origin(step.file, step.line).source


def names(nodes):
    return [node.name for node in nodes]


@hs.Build.do
def layer():
    w = yield from hs.initialized_variable([1.0, 2.0], name="w")  # variable
    yield from hs.render(hs.read_value(w) * 2)  # first
    return (yield from hs.render(hs.read_value(w) * 2))  # again


@hs.Build.do
def model():
    gate = yield from hs.no_op(name="gate")
    inner = hs.with_device("/cpu:0", hs.with_control_dependencies(gate, layer()))
    return (yield from hs.with_name_scope("outer", hs.with_name_scope("inner", inner)))


@hs.Session.do
def counting(times):
    n = yield from hs.initialized_variable(0, name="n")
    by = yield from hs.placeholder([], np.int32, name="by")
    tick = yield from hs.assign_add(n, by, name="tick")
    yield from hs.Session.replicate_(times, hs.run_(tick, {by: 2}))
    return (yield from hs.run(n))


def test_a_trace_ends_as_the_plain_run_does():
    steps = hs.trace(model())
    assert (steps.result, steps.state) == hs.run_build(model())
    assert steps[-1].state == steps.state


def test_each_state_has_just_the_nodes_added_so_far():
    so_far = []
    for step in hs.trace(model()):
        so_far += step.added
        assert list(step.state.rendered_node_defs.values()) == so_far
    assert so_far == list(hs.as_graph_def(model()).node)


def test_a_step_knows_its_line_and_scope_and_what_it_shares():
    [hit] = [step for step in hs.trace(model()) if step.shared]
    assert source(hit).endswith("# again")
    assert (hit.scope, hit.added) == ("outer/inner", ())
    assert [node.op for node in hit.shared] == ["ReadVariableOp", "Const", "Mul"]


def test_every_step_has_a_line_of_the_users():
    assert {step.file for step in hs.trace(counting(1))} == {step.file for step in hs.trace(model())} == {__file__}


def test_another_future_starts_with_no_scope_device_or_control_inputs():
    [hit] = [step for step in hs.trace(model()) if step.shared]
    assert hit.inner_state.default_device == "/cpu:0"
    _, state = hs.run_build(hs.no_op(name="instead"), hit.state)
    assert state.rendered_node_defs["instead"] == hs.NodeDef("instead", "NoOp")


def test_a_knot_is_a_step_and_is_tied_in_the_states_before_it():
    made, knot = hs.trace(hs.variable([2], name="v"))
    assert made.knot is None
    assert made.state.rendered_node_defs["v"].attr["shared_name"] == "v"
    assert hs.tensor_node_name(knot.knot.force()) == "v"
    assert "shared_name of v is 'v'" in knot.note


def test_a_trace_can_start_from_a_state():
    _, state = hs.run_build(hs.render(3.0))
    [step] = hs.trace(hs.render(3.0), state)
    assert (names(step.shared), step.added) == (["Const_0"], ())


def test_failed_steps_leave_the_sequence_and_stay_in_the_history():
    failing = hs.with_name_scope("s", hs.variable([], name="lost").then(hs.lookup_node("nothing")))
    program = hs.no_op(name="a").then(failing.attempt()).then(hs.no_op(name="b"))
    steps = hs.trace(program)
    assert names(node for step in steps for node in step.added) == ["a", "b"]
    assert names(node for step in steps.history for node in step.added) == ["a", "s/lost", "b"]
    assert names(node for step in steps.history for node in step.removed) == ["s/lost"]
    assert "undone" in str(steps) and "no node named 'nothing'" in str(steps)
    assert steps.state == hs.run_build(program)[1]


def test_a_long_note_ends_between_two_numbers():
    def fail():
        raise ValueError([-0.123456] * 100)

    [step] = hs.trace(hs.Session.lift_io(fail).attempt())
    assert step.note.endswith(", …") and set(re.findall(r"[-\d.]+", step.note)) == {"-0.123456"}


def test_an_error_is_raised_as_it_is_without_a_trace():
    with pytest.raises(hs.BuildError, match="no node named"):
        hs.trace(hs.lookup_node("nothing"))


@pytest.mark.parametrize(("thing", "remedy"), [(layer, "Call it"), (hs.constant(1), "render")])
def test_what_is_no_action_is_refused(thing, remedy):
    with pytest.raises(hs.BuildError, match=remedy):
        hs.trace(thing)


def test_a_build_takes_no_session_options():
    with pytest.raises(hs.BuildError, match="`seed` is an option of a Session"):
        hs.trace(layer(), seed=1)


def test_a_transformer_is_traced_up_to_the_container_that_ends_it():
    steps = hs.trace(hs.BuildT.lift(Success([2])).bind(hs.placeholder).then(hs.BuildT.lift(Failure("no"))))
    assert (steps.result, names(steps[0].added)) == (Failure("no"), ["Placeholder_0"])


def test_the_table_has_a_row_for_each_node():
    rows = [row.split() for row in str(hs.trace(hs.with_name_scope("s", hs.render(hs.constant(3.0) * 2)))).splitlines()]
    assert rows[0] == ["step", "line", "scope", "what", "happened"]
    assert ["add", "s/Mul_2", "=", "Mul(s/Const_0,", "s/Const_1)"] in rows


@pytest.mark.parametrize("engine", ["reference", "auto"])
def test_a_session_has_a_step_for_each_node_with_the_variables_after_it(engine):
    steps = hs.trace(counting(3), engine=engine)
    assert steps.result == 6
    assert [step.variables["n"] for step in steps if step.ran and step.ran.name == "tick"] == [2, 4, 6]
    assert [dict(step.values) for step in steps if step.kind == "run"] == [{}, {"by": 2}, {"by": 2}, {"by": 2}, {}]
    assert (steps[-1].ran.op, list(steps[-1].values.values())) == ("ReadVariableOp", [6])


def test_reference_variables_are_followed_too():
    tick = hs.ref.initialized_variable(1, name="n").bind(lambda n: hs.ref.assign_add(n, 1))
    assert hs.trace(hs.Session.build(tick).bind(hs.run))[-1].variables["n"] == 2


def test_kept_values_do_not_change_with_a_fed_array():
    data = np.ones(2, np.float32)
    steps = hs.trace(hs.Session.build(hs.placeholder([2])).bind(lambda x: hs.run(hs.identity(x), {x: data})))
    data[:] = 7
    assert [x.tolist() for step in steps for x in step.values.values()] == [[1, 1], [1, 1]]


def test_the_users_tracer_is_still_called():
    profile = hs.Profile()
    hs.trace(counting(3), tracer=profile)
    assert profile.by_op()["AssignAddVariableOp"].calls == 3


def test_what_has_run_is_not_rolled_back():
    steps = hs.trace(counting(1).then(hs.no_op(name="lost")).then(hs.lookup_node("nothing")).attempt())
    assert [node for step in steps for node in step.added] == list(steps.state.rendered_node_defs.values())
    assert "lost" not in steps.state.rendered_node_defs
    assert steps[-1].variables["n"] == 2


@pytest.mark.parametrize("limit", ["MAX_RUN_STEPS", "MAX_RUN_BYTES"])
def test_past_a_limit_the_runs_go_on_and_the_trace_says_what_it_left_out(monkeypatch, limit):
    whole = hs.trace(counting(20))
    monkeypatch.setattr(recording, limit, 20)
    cut = hs.trace(counting(20))
    assert cut.result == 40
    assert cut.left_out == len(whole) - len(cut) > 0
    assert f"{cut.left_out} later steps" in str(cut)


def test_runs_are_numbered_and_the_last_step_of_each_has_what_it_gave():
    steps = hs.trace(counting(2))
    assert [step.run for step in steps if step.kind == "run"] == [0, 1, 2, 3]
    ends = [step for step, after in zip(steps, [*steps[1:], steps[0]]) if step.run and after.run != step.run]
    assert [step for step in steps if step.fetched] == ends
    assert [list(step.fetched.values()) for step in ends] == [[None], [None], [4]]


def test_setting_variables_is_a_run_of_its_own():
    steps = hs.trace(hs.Session.build(hs.variable([])).bind(lambda v: hs.set_values({v: 3.0})))
    assert {step.run for step in steps if step.kind in ("run", "node")} == {1}


def values_of(steps, name):
    return [x.tolist() for step in steps if step.ran and step.ran.name.endswith(name) for x in step.values.values()]


@pytest.mark.parametrize("engine", ["reference", "auto"])
@pytest.mark.parametrize("length", [0, 2, 3, 4, 50])
def test_the_first_three_iterations_have_steps_and_the_rest_are_counted(engine, length):
    def going(n):
        return hs.less(n, length, name="test")

    steps = hs.trace(hs.run(hs.while_loop(going, lambda n: hs.add(n, 1, name="next"), 0)), engine=engine)
    assert values_of(steps, "/next") == [1, 2, 3][:length]
    assert values_of(steps, "/test") == [n < length for n in range(min(length, 3) + 1)]
    assert (steps.result, steps[-1].folded, steps.left_out) == (length, max(length - 3, 0), 0)


def test_each_of_nested_loops_is_folded_and_a_step_knows_its_iterations_and_its_row():
    def inner(total, x):
        return hs.add(total, x, name="sum"), None

    xs = np.arange(20).reshape(4, 5)
    steps = hs.trace(hs.run(hs.scan(lambda total, row: hs.scan(inner, total, row), 0, xs)[0]))
    sums = [step for step in steps if step.note.endswith("/sum")]
    assert [[number for _, number in step.within] for step in sums] == [[i, j] for i in range(3) for j in range(3)]
    assert values_of(steps, "/sum") == xs.cumsum().reshape(4, 5)[:3, :3].ravel().tolist()
    assert [[*step.parameters.values()][1] for step in sums] == xs[:3, :3].ravel().tolist()
    assert [step.folded for step in steps if step.folded] == [2, 2, 2, 1]
    table = str(steps)
    assert table.count("the 2nd iteration of") == 4 and table.count("… 2 more iterations of") == 3


@pytest.mark.parametrize("kind", [hs, hs.ref])
def test_a_variable_is_followed_through_a_loops_steps_and_its_folded_iterations(kind):
    def loop(n):
        return hs.scan_m(
            lambda *_: kind.assign_add(n, 1, name="tick").map(lambda _: (None, hs.constant(0))), None, length=9
        )

    steps = hs.trace(hs.Session.build(kind.initialized_variable(0, name="n").bind(loop)).bind(hs.run))
    assert [step.variables["n"] for step in steps if step.note.endswith("/tick")] == [1, 2, 3]
    assert steps[-1].variables["n"] == 9


def test_a_long_program_is_traced_without_recursion():
    program = hs.Build.from_value(None)
    for _ in range(3_000):
        program = program.then(hs.no_op())
    assert len(hs.trace(program)) == 3_000
