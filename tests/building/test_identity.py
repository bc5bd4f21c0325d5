"""What a tensor, a control node and a node are is what they show."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from returns.maybe import Nothing, Some

import tensorflow_hs as hs


def test_a_comparison_is_a_tensor_and_a_truth_value(s):
    ids, other = hs.constant([3, 0, 7]), hs.constant([[1.0], [2.0]])
    assert s.run(np.int32([3, 1, 7]) == ids).tolist() == [True, False, True]
    assert s.run((ids != 0) == True).tolist() == [True, False, True]  # noqa: E712
    assert s.run(hs.constant(["a", "b"]) == "a").tolist() == [True, False]
    assert [ids == ids, ids != ids, ids == other, ids != other, ids == 0] == [True, False, False, True, False]
    assert (ids == other) != (ids == ids) and repr(ids == other) == "<Comparison that is False>"
    assert pickle.loads(pickle.dumps(ids == 0)) == hs.equal(ids, 0)


def test_a_tensor_is_frozen():
    for x in (hs.constant(1), hs.constant(1) == 1, hs.eval_build(hs.render(1))):
        for field in ("source", "index", "type", "shape"):
            with pytest.raises(AttributeError):
                setattr(x, field, None)


def counter(amount):
    return hs.initialized_variable(0).bind(lambda v: hs.assign_add(v, amount).bind(hs.group).map(lambda x: (v, x)))


@pytest.mark.parametrize(
    "use",
    [
        hs.run,
        hs.group,
        hs.add_initializer,
        lambda step: hs.with_control_dependencies(step, hs.no_op()),
        lambda step: hs.no_op(params=hs.op_control_inputs([step])),
    ],
)
def test_a_control_node_of_another_graph_is_refused(s, use):
    _, foreign = hs.eval_build(counter(1))
    v, own = s.perform(counter(1000))
    s.run(own)
    assert own == foreign == hs.ControlNode(own.name)
    with pytest.raises(hs.BuildError, match="another graph"):
        s.perform(use(foreign))
    assert s.run(v) == 1000


def changed(change, lenses=(hs.lenses.rendered_node_defs, hs.lenses.node_buffer)):
    def modify(state):
        for lens in lenses:
            old = lens.get(state)
            new = {k: change(n) for k, n in old.items()} if hasattr(old, "items") else list(map(change, old))
            state = lens.set(state, new)
        return state

    return hs.modify_state(modify)


@pytest.mark.parametrize(
    ("change", "wanted"),
    [
        (lambda n: replace(n, op="Add") if n.op == "Sub" else n, 14),
        (lambda n: replace(n, input=n.input[::-1]) if n.op == "Sub" else n, -6),
        (lambda n: replace(n, attr={**n.attr, "value": np.array(9, "f")}) if n.name == "a" else n, 14),
    ],
)
@pytest.mark.numpy_engines
def test_a_node_that_a_lens_changed_runs_as_it_shows(s, change, wanted):
    s.perform(hs.render(hs.multiply(hs.constant(5.0, name="a") - 2, 2, name="y")))
    y = hs.Session.build(hs.tensor_from_name("y")).bind(hs.run)
    assert s.perform(y) == 6
    s.perform(changed(change))
    assert s.perform(y) == wanted


def test_a_changed_node_is_not_shared_as_what_it_was(s):
    total = hs.add(5.0, 2.0)
    s.perform(hs.render(total).then(changed(lambda n: replace(n, op="Sub") if n.op == "Add" else n)))
    assert s.run(total) == 7


def test_a_node_that_is_changed_in_the_buffer_alone_is_refused(s):
    y = s.perform(hs.render(hs.add(5.0, 2.0)))
    s.perform(changed(lambda n: replace(n, op="Sub") if n.op == "Add" else n, [hs.lenses.node_buffer]))
    with pytest.raises(hs.BuildError, match="both"):
        s.run(y)


def test_a_graph_is_added_twice_with_variables_of_its_own(s):
    def counting(x):
        return hs.variable([], name="v").bind(lambda v: hs.assign(v, x * 2, name="set"))

    graph = hs.as_graph_def(hs.placeholder([], name="x").bind(counting))
    for scope, x in [("a", 1), ("b", hs.constant(5.0))]:
        s.run(
            s.perform(
                hs.add_graph_def(graph, scope, {"x:0": x}).then(hs.Build.from_value(hs.ControlNode(f"{scope}/set")))
            )
        )
    assert s.run(s.perform(hs.Build.traverse(hs.tensor_from_name, ["a/v", "b/v", "b/x"]))) == [2, 10, 5]
    for inputs, error in [
        ({"z": 1}, hs.BuildError),
        ({"x": [1, 2]}, hs.ShapeError),
        ({"x": np.ones(())}, hs.DTypeError),
    ]:
        with pytest.raises(error, match="inputs"):
            s.perform(hs.add_graph_def(graph, "c", inputs))


def test_an_action_survives_a_pickle():
    assert hs.eval_build(pickle.loads(pickle.dumps(hs.Build.from_value(-1).bind(hs.Build.from_value)))) == -1


def test_maybe_and_none_can_be_fetched(s):
    assert s.run([Some(hs.constant(1)), Nothing, None]) == [Some(1), Nothing, None]


def test_a_numpy_scalar_takes_the_dtype_beside_it():
    assert (hs.constant([8.0]) / np.sqrt(64)).dtype == hs.add(np.float64(1), np.float32([1])).dtype == np.float32
    assert hs.add(np.float64(1), 2).dtype == np.float64
    with pytest.raises(hs.DTypeError, match="loss"):
        hs.constant([8]) * np.float64(0.5)


def test_a_lone_surrogate_is_explained():
    with pytest.raises(hs.DTypeError, match="surrogate"):
        hs.constant(["a\ud800"])


X = hs.constant([[1.0, 2.0], [3.0, 4.0]])


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (hs.softmax, [X]),
        (hs.reduce_mean, [X]),
        (hs.constant, [1]),
        (hs.placeholder, [[]]),
        (hs.no_op, []),
        (hs.group, [[]]),
        (hs.variable, [[]]),
        (hs.random_normal, [[]]),
        (hs.ref.variable, [[]]),
        (hs.unstack, [X]),
    ],
)
def test_a_wrong_keyword_names_the_function(function, arguments):
    with pytest.raises(TypeError, match=rf"{function.__name__}\(\).*'nmae'"):
        function(*arguments, nmae="x")


def test_a_wrong_option_lists_the_right_ones():
    with pytest.raises(TypeError, match=r"no option 'sed'.*seed"):
        hs.open_session(sed=1)
