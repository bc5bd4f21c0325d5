import contextlib
import re
import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

import tensorflow_hs as hs
from tensorflow_hs import testing
from tensorflow_hs.graph.op import BUILT_IN
from tensorflow_hs.testing.guesses import DTYPES
from tensorflow_hs.testing.script import Script
from tensorflow_hs.testing.smoothness import bears_gradients, is_smooth_at
from tensorflow_hs.testing.uses import Use, drawable, find_use

FEW = settings(max_examples=30)
ANY_ONE = settings(max_examples=500, phases=[Phase.generate])


class Cube(hs.Elementwise):
    def kernel(self, x):
        return x * x * x


@dataclass(frozen=True)
class Extreme(hs.Op):
    """The least or the greatest of each row."""

    which: str = field(metadata={"examples": ["min", "max"]})

    def infer(self, x):
        if x.rank not in (None, 2):
            raise hs.ShapeError("needs a matrix.")
        return hs.TensorType(x.dtype, x.shape and x.shape[:1])

    def kernel(self, x):
        return getattr(x, self.which)(1)


def nodes_of(tensor):
    return hs.as_graph_def(hs.render(tensor)).node


@settings(max_examples=60)
@given(
    st.data(), st.sampled_from([*DTYPES, np.int16, np.complex128, bytes]), st.sampled_from([(), (0,), (2, 3), (9, 20)])
)
def test_a_tensor_has_the_type_that_was_asked_for_and_finite_elements(data, dtype, shape):
    tensor = data.draw(testing.tensors(dtype, shape))
    [result] = hs.run_session(hs.run([hs.reshape(tensor, [1, *shape])]))
    assert tensor.shape == shape
    assert tensor.dtype == result.dtype == (object if dtype is bytes else dtype)
    assert dtype is bytes or np.isfinite(result).all()


@FEW
@given(testing.tensors(st.just(np.int64), [None, 2]), testing.tensors(bool))
def test_what_is_left_open_of_a_type_is_drawn(matrix, truth):
    assert (matrix.dtype, matrix.shape[1:], truth.dtype) == (np.int64, (2,), bool)


@FEW
@given(testing.tensors(np.float32, (2,), ops=["Add", Cube, Extreme]))
def test_only_the_named_ops_are_used(tensor):
    assert {node.op for node in nodes_of(tensor)} <= {"Add", "Cube", "Extreme", "Const"}
    assert hs.run_session(hs.run(tensor)).shape == (2,)


def test_a_users_op_is_drawn_with_the_examples_of_its_field():
    for which in ("min", "max"):
        tensor = find(testing.tensors(ops=[Extreme]), lambda x, w=which: nodes_of(x)[-1].attr.get("which") == w)
        assert [node.op for node in nodes_of(tensor)] == ["Const", "Extreme"]


def test_an_op_that_cannot_be_drawn_is_refused():
    @dataclass(frozen=True)
    class Opaque(Cube):
        setting: str

    with pytest.raises(ValueError, match=r"no inputs that Opaque takes.*examples"):
        testing.tensors(ops=[Opaque])
    testing.tensors(ops=[Opaque("given")])
    for wrong in ("Nothing", "Placeholder", hs.add):
        with pytest.raises(ValueError, match="takes pure ops"):
            testing.tensors(ops=[wrong])


@pytest.mark.parametrize("is_matrix", [lambda x: x.rank == 2, lambda x: len(x.shape) == 2], ids=["refuses", "crashes"])
def test_a_shape_rule_that_needs_a_known_rank_is_told_so(is_matrix):
    class Strict(Cube):
        def infer(self, x):
            if not is_matrix(x):
                raise hs.ShapeError("needs a matrix.")
            return x

    with pytest.raises(ValueError, match="Strict refuses an input of unknown rank"):
        testing.programs(ops=[Strict])


def test_an_op_with_an_array_for_a_field_is_drawn():
    @dataclass(frozen=True)
    class Scale(hs.Elementwise):
        by: np.ndarray

        def kernel(self, x):
            return x * self.by.astype(x.dtype)

    find(testing.tensors(ops=[Scale(np.array(2))]), lambda x: nodes_of(x)[-1].op == "Scale", settings=ANY_ONE)


def test_an_op_is_differentiated_unless_it_has_no_gradient_for_some_inputs():
    class Broken(Cube):
        def gradient(self, dy, y, x):
            return []

    ops = [BUILT_IN["Tanh"], Broken, Cube, BUILT_IN["Zeta"], BUILT_IN["MatrixDeterminant"]]
    assert [bears_gradients(op, 1) for op in ops] == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("name", "arrays"),
    [
        ("Tile", [np.ones((3, 3, 3, 3), np.int32), np.full(4, 100, np.int32)]),
        ("Range", [np.float32(0), np.float32(1000), np.float32(1e-6)]),
        ("LinSpace", [np.float32(0), np.float32(1), np.int32(2**31 - 1)]),
        ("SegmentSum", [np.int32([1]), np.int32([2**31 - 1])]),
        ("DynamicStitch", [np.int32([2**31 - 1]), np.int32([1])]),
    ],
)
def test_the_search_never_runs_a_kernel_whose_result_would_be_huge(name, arrays, monkeypatch):
    monkeypatch.setattr(BUILT_IN[name], "kernel", lambda *_: pytest.fail("It ran."))
    assert Use(BUILT_IN[name](), (), 0, ()).try_on([np.asarray(x) for x in arrays]) is None


@pytest.mark.slow
def test_nearly_every_op_is_drawn_from_its_definition_alone():
    """The rest need inputs that fit each other too closely to be guessed at the first few tries."""
    places = [(dtype, shape, seed) for seed in range(3) for dtype in DTYPES[:4] for shape in [(2, 3), (2,), (1, 4, 1)]]
    ops = drawable(None)
    missed = [op.type_name for op in ops if not any(find_use(op, *place, False) for place in places)]
    assert len(missed) < 0.1 * len(ops), missed


@FEW
@given(testing.tensors(differentiable=True))
def test_a_differentiable_tensor_passes_the_gradient_check(tensor):
    assert not {node.op for node in nodes_of(tensor)} & {"Abs", "Relu", "Floor", "Maximum", "StopGradient", "Less"}
    testing.check_gradients(tensor)


@FEW
@given(testing.tensors(np.float64, (2, 2), ops=["Elu", "Softsign", "Cholesky"], differentiable=True))
def test_a_kink_in_the_slope_and_a_gradient_by_convention_are_not_differentiable(tensor):
    assert [node.op for node in nodes_of(tensor)] == ["Const"]


def test_a_point_that_is_flat_by_each_input_alone_need_not_be_smooth():
    use = find_use(BUILT_IN["DivNoNan"], np.dtype("f8"), (), 0, True)
    assert [is_smooth_at(use, [np.array(0.0), np.array(y)]) for y in (1.0, 0.0)] == [True, False]


def test_a_tensor_shrinks_to_one_op():
    tensor = find(testing.tensors(ops=["Add", "Mul", "Neg"]), lambda x: any(node.op == "Neg" for node in nodes_of(x)))
    assert [node.op for node in nodes_of(tensor)] == ["Const", "Neg"]


@pytest.mark.parametrize(
    "feature",
    [
        lambda node: "/" in node.name,
        lambda node: node.device,
        lambda node: node.control_inputs,
        lambda node: node.op == "AssignAddVariableOp",
        lambda node: node.op == "Variable",
    ],
    ids=["scope", "device", "control inputs", "write", "reference variable"],
)
def test_actions_have(feature):
    action = find(testing.builds(), lambda a: any(map(feature, hs.as_graph_def(a).node)), settings=ANY_ONE)
    assert action != hs.Build.from_value(hs.eval_build(action))


@FEW
@given(testing.builds(result=st.just("done")), testing.graph_states())
def test_an_action_runs_twice_from_any_state_and_adds_to_it(action, state):
    result, after = hs.run_build(action.then(action), state)
    assert result == "done"
    assert len(after.rendered_node_defs) >= len(state.rendered_node_defs)
    assert after.current_scope == state.current_scope
    assert hs.as_graph_def(action).node


def test_states_have_a_context():
    for part in ("current_scope", "default_device", "default_control_inputs", "initialization_nodes"):
        assert getattr(find(testing.graph_states(), lambda s, p=part: bool(getattr(s, p)), settings=ANY_ONE), part)


@FEW
@given(st.data())
def test_the_unknown_sizes_of_feeds_agree(data):
    with hs.open_session() as s:
        x, y = s.perform(hs.placeholder([None, 3])), s.perform(hs.placeholder([None], np.int64))
        a, b = s.perform(hs.Build.replicate(2, hs.placeholder(None, bool)))
        feeds = data.draw(testing.feeds([x, y, a, b]))
        assert (feeds[x].shape, feeds[y].dtype, feeds[a].shape) == ((len(feeds[y]), 3), np.int64, feeds[b].shape)
        s.run(hs.gather(x, 0, axis=1) + hs.cast(y, np.float32), feeds)


@FEW
@given(st.from_type(hs.Build[int]), st.from_type(hs.Tensor), st.from_type(hs.GraphState))
def test_from_type_knows_our_types(action, tensor, state):
    assert isinstance(hs.run_build(action, state)[0], int)
    assert isinstance(tensor, hs.Tensor)


@pytest.mark.slow
@given(testing.programs(functions=False))
def test_the_numpy_engines_agree_on_programs(program):
    testing.check_engines_agree(program, ["reference", "auto", "hot-numpy"])


@pytest.mark.slow
@settings(max_examples=20)
@given(testing.programs(functions=True))
def test_loops_branches_and_transformations_give_what_plain_python_does(program):
    testing.check_engines_agree(program, ["reference", "auto", "hot-numpy"])


def test_some_programs_have_functions_by_default():
    find(testing.programs(ops=[]), lambda program: "    def " in program.source, settings=ANY_ONE)


@pytest.mark.slow
def test_every_form_is_drawn_in_the_body_of_another():
    controls = [form + suffix for form in ("scan", "cond", "while_loop") for suffix in ("", "_m")]
    forms = [*controls, "grad", "vjp", "jvp", "vmap", "assign", "random_normal"]
    missing = {rf"\n {{8,}}\S.*hs\.{form}\(" for form in forms}

    def completes(program):
        missing.difference_update([form for form in missing if re.search(form, program.source)])
        return not missing

    with contextlib.suppress(NoSuchExample, Flaky):  # it is no function of the program alone
        find(testing.programs(ops=[], functions=True), completes, settings=ANY_ONE)
    assert not missing


@pytest.mark.oracle
def test_every_engine_that_is_installed_agrees_on_programs():
    """In a new process: Hypothesis also draws constants from the modules loaded so far, which a seed does not fix."""
    script = """
from hypothesis import HealthCheck, Phase, given, seed, settings
from tensorflow_hs import testing
@seed(0)
@settings(max_examples=60, phases=[Phase.generate], deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(testing.programs())
def agree(program):
    testing.check_engines_agree(program)
agree()
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_op_that_fails_on_nan_gets_no_input_that_varies():
    def bins_a_variable(program):
        return re.search(r"histogram_fixed_width\((hs.read_value\(v\d+\)|[xrn]\d+), np.float", program.source)

    with pytest.raises(NoSuchExample):
        find(
            testing.programs(ops=["HistogramFixedWidth"], functions=False),
            bins_a_variable,
            settings=settings(ANY_ONE, max_examples=60),
        )


def test_a_script_calls_a_public_function_only_where_that_takes_what_is_known_of_the_shapes():
    arrays = np.ones((2, 1), np.float32), np.int32([2]), np.int32([[0, 0]])
    use = Use(BUILT_IN["BatchToSpaceND"](), arrays, 0, (True, True, True))
    assert Script().call(use, "xyz", [(None, 1), (1,), (1, 2)]) == "hs.batch_to_space_nd(x, y, z)"
    assert "pure_op" in Script().call(use, "xyz", [(2, 1), (None,), (1, 2)])


@pytest.mark.slow
def test_a_script_stands_alone_and_prints_what_its_action_gives():
    def is_rich(program):
        return all(word in program.source for word in ("Cube", "random_", "placeholder"))

    program = find(testing.programs(ops=["Add", Cube], functions=False), is_rich, settings=ANY_ONE)
    printed = subprocess.run([sys.executable, "-c", program.source], check=True, capture_output=True, text=True).stdout
    assert printed == f"{hs.run_session(program.action, seed=0)}\n"
    assert program.source in repr(program)
