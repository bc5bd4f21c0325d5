"""What holds of the state for any program."""

import pickle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tensorflow_hs as hs
from tensorflow_hs import testing

few = settings(max_examples=40)
STATEFUL = {"Placeholder", "VarHandleOp", "Variable", "NoOp", "RandomUniform"}
STATEFUL |= {"Assign", "AssignAdd", "AssignVariableOp", "AssignAddVariableOp"}


@few
@given(st.lists(testing.tensors(), min_size=1, max_size=3))
def test_sharing_never_changes_a_result(tensors):
    def value(action):
        return hs.run_session(hs.Session.build(action).bind(hs.run), engine="reference")

    together = hs.Build.traverse(hs.render, tensors * 2)
    np.testing.assert_equal(value(together), [value(hs.render(x)) for x in tensors] * 2)
    assert hs.as_graph_def(together) == hs.as_graph_def(hs.Build.traverse(hs.render, tensors))


@few
@given(testing.builds())
def test_a_stateful_op_is_never_shared(action):
    def count(action):
        return sum(node.op in STATEFUL for node in hs.as_graph_def(action).node)

    drawing = action.then(hs.random_uniform([2]))
    assert count(drawing.then(drawing)) == 2 * count(drawing) > 0


@few
@given(
    st.lists(st.sampled_from(["Const_1", "NoOp_0", "VarHandleOp_0", "Placeholder_2"]), unique=True), testing.builds()
)
def test_names_are_unique_and_each_node_comes_after_its_inputs(taken, action):
    seen = set()
    for node in hs.as_graph_def(
        hs.Build.traverse(lambda name: hs.no_op(name=name), taken).then(action).then(action)
    ).node:
        assert node.name not in seen
        assert {spelling.lstrip("^").partition(":")[0] for spelling in node.input} <= seen
        seen.add(node.name)


@few
@given(testing.graph_states(), testing.builds(), testing.builds())
def test_an_old_state_is_unchanged_by_its_futures(state, left, right):
    copy, shared = pickle.loads(pickle.dumps(state)), len(state.rendered_nodes)
    first = hs.run_build(left, state)
    hs.run_build(right, state)
    assert (state, len(state.rendered_nodes)) == (copy, shared)
    assert hs.run_build(left, state) == first
