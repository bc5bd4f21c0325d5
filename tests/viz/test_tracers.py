"""The profile, and the check for NaN."""

import json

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
