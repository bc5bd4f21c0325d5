"""The profile, and the check for NaN."""

import json
import time
import tracemalloc

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.viz import tracers


def nodes():
    x = hs.constant(2.0)
    y = x * 3 + x * 4  # two products
    return hs.as_graph_def(hs.render(y)).node


def profile_of(seconds):
    """Each node starts on a whole second, and takes what its op type does."""
    profile = hs.Profile()
    for at, node in enumerate(nodes()):
        profile(hs.NodeRun(node, [], [], 100.0 + at, seconds[node.op]))
    return profile


def test_a_profile_adds_up_by_op_and_by_line_dearest_first():
    profile = profile_of({"Const": 0.125, "Mul": 0.25, "Add": 1.0})
    assert list(profile.by_op().items()) == [("Add", (1.0, 1)), ("Mul", (0.5, 2)), ("Const", (0.375, 3))]
    (first, cost), (second, _) = profile.by_line().items()
    assert first.endswith("# two products") and second.endswith("x = hs.constant(2.0)")
    assert cost == (1.75, 5)
    assert ["500.000", "26.7%", "2", "Mul"] in [row.split() for row in str(profile).splitlines()]


def test_a_profile_is_saved_as_chromes_complete_events_in_microseconds(tmp_path):
    profile_of({"Const": 0.125, "Mul": 0.25, "Add": 1.0}).save(tmp_path / "p.json")
    events = json.loads((tmp_path / "p.json").read_text())["traceEvents"]
    assert [(event["name"], event["ph"], event["ts"]) for event in events] == [
        (node.name, "X", at * 1e6) for at, node in enumerate(nodes())
    ]
    assert events[-1]["dur"] == 1e6 and {"pid", "tid"} <= events[-1].keys()


def test_past_its_limit_a_profile_still_counts_and_its_file_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(tracers, "MAX_EVENTS", 2)
    profile = profile_of({"Const": 1, "Mul": 1, "Add": 1})
    profile.save(tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text())["otherData"] == {"left_out": 4}
    assert repr(profile) == "<Profile of 6 node runs, 6,000.0 ms>"


def test_an_empty_profile_prints_and_saves(tmp_path):
    hs.Profile().save(tmp_path / "p.json")
    assert json.loads((tmp_path / "p.json").read_text())["traceEvents"] == []
    assert "calls" in str(hs.Profile())


def test_a_lines_gradient_is_counted_apart():
    profile = hs.Profile()
    hs.run_session(
        hs.Session.build(hs.render(3.0)).bind(lambda x: hs.gradients(x * x, [x])).bind(hs.run), tracer=profile
    )
    assert {line.startswith("gradient of ") for line in profile.by_line()} == {True, False}


def nested(xs):
    def row(total, x):
        return hs.scan(lambda total, x: (hs.cond(x > 0, hs.sin, hs.cos, total), None), total, x)

    return hs.scan(row, 0.0, xs)[0]


@pytest.mark.parametrize("engine", ["reference", "auto"])
def test_a_profile_counts_each_node_in_nested_bodies_and_no_time_twice(engine):
    profile, outermost = hs.Profile(), []

    def tracer(run):
        profile(run)
        outermost.extend([] if run.within else [run.seconds])

    with hs.open_session(engine=engine, tracer=tracer) as session:
        session.function(nested)(np.float32([[1, 1, -1]] * 4))
    costs = profile.by_op()
    assert {op: costs[op].calls for op in ("Scan", "If", "Sin", "Cos")} == {"Scan": 5, "If": 12, "Sin": 8, "Cos": 4}
    assert sum(cost.seconds for cost in costs.values()) <= sum(outermost)


def test_a_loop_is_charged_the_time_that_the_nodes_in_it_leave():
    runs, profile = [], hs.Profile()
    hs.function(lambda x: hs.scan(lambda x, _: (hs.sin(x), None), x, length=2), tracer=runs.append)(np.float32(1))
    first, second, loop = runs
    for run, seconds in [(first, 100), (second, 200), (loop, 1_000)] * 2:
        profile(hs.NodeRun(run.node, [], [], time.perf_counter() - seconds, seconds, run.within))
    assert profile.by_op() == {"Sin": (600, 4), "Scan": (pytest.approx(1_400, abs=20), 2)}


@pytest.mark.slow
def test_a_profile_and_a_trace_of_a_long_loop_take_the_memory_of_a_short_one(monkeypatch):
    monkeypatch.setattr(tracers, "MAX_EVENTS", 10)

    def peak(length):
        tracemalloc.start()
        loop = hs.scan(lambda x, _: (hs.sin(x), None), hs.ones([50]), length=length)
        hs.trace(hs.run(loop), tracer=hs.Profile())
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    short = peak(10)
    assert peak(5_000) < short + 100_000


@pytest.fixture(params=["reference", "auto"])
def checked(request):
    with hs.open_session(engine=request.param, tracer=hs.check_numerics) as session:
        yield session


def test_the_check_names_the_first_bad_op_its_inputs_and_the_line(checked):
    x = checked.perform(hs.placeholder([None], name="x"))
    bad = hs.log(x, name="bad")  # here
    with pytest.raises(hs.RunError) as raised:
        checked.run(bad * 2, {x: [1, -1, 0]})
    assert str(raised.value).startswith("Log 'bad' gave NaN at [1] (2 of 3 elements not finite).")
    assert "input 'x': float32[3] = [1, -1, 0]" in str(raised.value)
    assert str(raised.value).endswith("# here")
    assert checked.run(bad, {x: [1]}) == 0


def test_in_a_gradient_the_check_names_the_line_of_the_forward_op(checked):
    x = checked.perform(hs.render(0.0))
    y = hs.sqrt(x, name="root")  # here
    assert checked.run(y) == 0
    with pytest.raises(hs.RunError, match=r"(?s)gave infinity.*in the gradient of 'root'.*# here"):
        checked.run(checked.perform(hs.gradients(y, [x])))


def test_in_loops_the_check_names_the_inner_node_its_iterations_and_what_it_was_given(checked):
    def inner(total, x):
        return total + hs.log(x, name="bad"), None  # here

    xs = np.ones((30, 3), np.float32)
    xs[21, 1] = -1
    with pytest.raises(hs.RunError) as raised:
        checked.function(lambda xs: hs.scan(lambda total, row: hs.scan(inner, total, row), 0.0, xs)[0])(xs)
    headline, given, near, far, made = str(raised.value).splitlines()
    assert headline.endswith("/body/bad' gave NaN.") and made.endswith("# here")
    assert "(a row of " in given and given.endswith("= -1")
    assert near.startswith("  in the 2nd iteration of") and far.startswith("  in the 22nd iteration of")


def test_the_check_does_not_look_into_the_branch_that_is_not_taken(checked):
    assert checked.function(lambda x: hs.cond(x > 0, hs.log, hs.abs, x))(-2.0) == 2


def test_a_bad_feed_is_blamed_and_not_the_op_that_gets_it(checked):
    x = checked.perform(hs.placeholder([], name="x"))
    with pytest.raises(hs.RunError, match="got, from 'x', NaN"):
        checked.run(x + 1, {x: np.nan})


@pytest.mark.parametrize("kind", [hs, hs.ref])
def test_a_write_that_overflows_is_caught(checked, kind):
    grow = checked.perform(kind.initialized_variable(3e38, name="v").bind(lambda v: kind.assign_add(v, 3e38)))
    with pytest.raises(hs.RunError, match="stored, in 'v', infinity"):
        checked.run(grow)


def test_integers_strings_and_empty_tensors_pass(checked):
    assert checked.run([hs.constant(1), hs.constant(b"a"), hs.constant(np.zeros(0))])[:2] == [1, b"a"]
