"""The imported ops that read or write a part of a variable. They have effects, so the table cannot hold them."""

import numpy as np
import pytest

import tensorflow_hs as hs

START = np.float32([[8, 1], [2, 3], [4, 6]])
ROWS, UPDATES = np.int32([2, 0, 2]), np.float32([[2, 4], [1, 2], [8, 0.5]])
AFTER = {
    "Update": [[1, 2], [2, 3], [8, 0.5]],
    "Add": [[9, 3], [2, 3], [14, 10.5]],
    "Sub": [[7, -1], [2, 3], [-6, 1.5]],
    "Max": [[8, 2], [2, 3], [8, 6]],
    "Min": [[1, 1], [2, 3], [2, 0.5]],
    "Mul": [[8, 2], [2, 3], [64, 12]],
    "Div": [[8, 0.5], [2, 3], [0.25, 3]],
}


@pytest.fixture(params=["reference", "auto", pytest.param("tensorflow", marks=pytest.mark.oracle)])
def s(request):
    if request.param == "tensorflow":
        request.getfixturevalue("tf")
    with hs.open_session(engine=request.param) as session:
        yield session


def written(s, op_type, *inputs):
    """A new variable, of the kind that the op takes, and the node that writes it."""
    op, tensors = hs.op_def(op_type), map(hs.constant, inputs)
    if "Resource" in op_type or "VariableOp" in op_type:
        variable = s.perform(hs.initialized_variable(START))
        return variable, s.perform(hs.build_op(op, variable.handle, *tensors, result=hs.ControlNode))
    variable = s.perform(hs.ref.initialized_variable(START))
    return variable, s.perform(hs.build_op(op, variable, *tensors, result=hs.Ref))


def after(s, op_type, *inputs):
    variable, write = written(s, op_type, *inputs)
    s.run(write)
    return s.run(variable).tolist()


@pytest.mark.parametrize("kind", ["", "Resource"])
@pytest.mark.parametrize("verb", AFTER)
def test_every_update_of_a_repeated_row_counts(s, kind, verb):
    assert after(s, f"{kind}Scatter{verb}", ROWS, UPDATES) == AFTER[verb]
    if verb not in ("Mul", "Div"):
        assert after(s, f"{kind}ScatterNd{verb}", ROWS[:, None], UPDATES) == AFTER[verb]


def test_one_number_updates_whole_rows(s):
    assert after(s, "ResourceScatterAdd", ROWS, 1.0) == [[9, 2], [2, 3], [6, 8]]


@pytest.mark.parametrize("op_type", ["AssignSub", "AssignSubVariableOp"])
def test_a_subtraction_takes_from_the_whole_variable(s, op_type):
    assert after(s, op_type, UPDATES) == [[6, -3], [1, 1], [-4, 5.5]]


@pytest.mark.parametrize("op_type", ["ApplyGradientDescent", "ResourceApplyGradientDescent"])
def test_a_step_of_descent_takes_off_the_rate_times_the_gradient(s, op_type):
    assert after(s, op_type, 2.0, UPDATES) == [[4, -7], [0, -1], [-12, 5]]


def test_rows_are_read_from_a_variable_and_send_it_their_gradient(s):
    variable = s.perform(hs.initialized_variable(START))
    rows, elements = (
        hs.pure_op(hs.op_attr("dtype", np.float32)(hs.op_def(op_type)), variable.handle, indices)
        for op_type, indices in [("ResourceGather", ROWS), ("ResourceGatherNd", np.int32([[1, 1]]))]
    )
    [slope] = s.perform(hs.gradients(hs.reduce_sum(rows) + 5 * elements, [variable]))
    found = s.run([rows, elements, slope, hs.pure_op(hs.op_def("VariableShape"), variable.handle)])
    assert [x.tolist() for x in found] == [[[4, 6], [8, 1], [4, 6]], [3], [[1, 1], [0, 5], [2, 2]], [3, 2]]


def test_a_row_out_of_bounds_changes_no_other():
    with hs.open_session() as s:
        variable, write = written(s, "ResourceScatterAdd", [0, 1, 3], UPDATES)
        with pytest.raises(hs.RunError, match=r"ResourceScatterAdd.* out of bounds"):
            s.run(write)
        assert s.run(variable).tolist() == START.tolist()
