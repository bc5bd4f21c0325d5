"""Each bug is planted in the library or in a user's op. The kit must find it in 100 examples, and shrink it."""

import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from hypothesis.stateful import run_state_machine_as_test

import tensorflow_hs as hs
from tensorflow_hs import testing
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.engines import stepwise
from tensorflow_hs.graph.op import BUILT_IN
from tensorflow_hs.graph.typed_op import REMEMBERED
from tensorflow_hs.monad.action import Action
from tensorflow_hs.ops.reductions import sums
from tensorflow_hs.running import plan
from tensorflow_hs.session.runtime import SessionInterpreter
from tensorflow_hs.testing import laws

pytestmark = pytest.mark.slow
HUNT = settings(max_examples=100, report_multiple_bugs=False, phases=[Phase.generate, Phase.shrink])

numbers = st.floats(-2, 2, width=32)
matrices = npst.arrays(np.float32, npst.array_shapes(min_dims=2, max_dims=2, max_side=3), elements=numbers)


@pytest.fixture(autouse=True)
def no_rule_is_remembered_across_a_planting():
    REMEMBERED.clear()
    yield
    REMEMBERED.clear()


def assert_found(hunt, message):
    """What hypothesis prints of the shrunk example is the script, or else its notes."""
    with pytest.raises((AssertionError, hs.Error), match=message) as caught:
        hunt()
    notes = "\n".join(caught.value.__notes__).partition("Explanation:")[0]
    script = re.search(r"^ *import numpy.*?^ *(print\(.*?$|return .*?$(?!\n *print))", notes, re.M | re.S)
    shown = script[0] if script else notes
    assert len(shown.splitlines()) <= 10, shown


def of_programs(*engines):
    return HUNT(
        given(testing.programs(ops=["Add"], functions=False))(
            lambda program: testing.check_engines_agree(program, engines)
        )
    )


def of_expressions(*ops):
    return HUNT(given(testing.tensors(ops=ops, differentiable=True))(lambda y: testing.check_gradients(y)))


def of_the_machine():
    run_state_machine_as_test(testing.SessionMachine, settings=settings(HUNT, stateful_step_count=20))


def test_a_wrong_gradient(monkeypatch):
    monkeypatch.setattr(BUILT_IN["Tanh"], "gradient", lambda self, dy, y, x: [dy * (1 - y)])
    assert_found(of_expressions("Add", "Mul", "Tanh", "Sum"), "Derivative . by input . is wrong")


def test_a_gradient_that_is_wrong_only_in_the_second_order():
    class Cube(hs.Elementwise):
        def kernel(self, x):
            return x * x * x

        def gradient(self, dy, y, x):
            return [dy * 3 * hs.stop_gradient(x * x)]

    assert_found(lambda: testing.check_op(lambda x: hs.apply(Cube(), x), matrices), "Derivative 2 by input 0 is wrong")


def test_a_wrong_broadcast(monkeypatch):
    """The gradient of a broadcast input is averaged, where it should be summed."""
    monkeypatch.setattr(sums, "reduce_sum", hs.reduce_mean)
    assert_found(of_expressions("Add", "Mul"), "Derivative 1 by input . is wrong")


def test_a_broadcast_that_is_wrong_only_for_unknown_sizes(monkeypatch):
    monkeypatch.setattr(BUILT_IN["BroadcastGradientArgs"], "kernel", lambda self, a, b: [a[:0], b[:0]])
    assert_found(lambda: testing.check_op(hs.add, matrices.map(lambda x: x[:1, :1]), matrices), "size unknown")


def test_a_shape_rule_that_lies():
    class Flip(hs.Op):
        def infer(self, x):
            return x

        def kernel(self, x):
            return x.T

    hunt = given(testing.programs(ops=[Flip], functions=False))(
        lambda program: testing.check_engines_agree(program, ["reference", "auto"])
    )
    assert_found(HUNT(hunt), "its shape rule says")
    assert_found(lambda: testing.check_op(lambda x: hs.apply(Flip(), x), matrices, order=0), "its shape rule says")


def test_a_kernel_that_changes_its_input(monkeypatch):
    def kernel(self, x):
        return np.negative(x, out=x if x.flags.writeable else None)

    monkeypatch.setattr(BUILT_IN["Neg"], "kernel", kernel)
    assert_found(lambda: testing.check_op(hs.negative, matrices, order=0), "Neg 'Neg_1' changes its input 0")


def test_a_kernel_that_leaks_a_promotion(monkeypatch):
    monkeypatch.setattr(BUILT_IN["Square"], "kernel", lambda self, x: x ** np.float64(2))
    assert_found(lambda: testing.check_op(hs.square, matrices), "returns float64 from its kernel, but declares float32")


def test_cse_that_shares_a_random_op(monkeypatch):
    add = Draft.add

    def sharing(draft, application):
        return (Draft.share if "Random" in application.definition.type_name else add)(draft, application)

    monkeypatch.setattr(Draft, "add", sharing)
    assert_found(of_the_machine, "only 2 different draws")


def test_a_bind_that_drops_state(monkeypatch):
    def then(first, second):
        return hs.get_state().bind(lambda s: first.bind(lambda _: hs.modify_state(lambda _: s)).bind(lambda _: second))

    monkeypatch.setattr(Action, "then", then)

    @HUNT
    @given(testing.builds())
    def right_identity(action):
        testing.assert_same_graph(action.then(hs.Build.from_value(None)), action)

    assert_found(right_identity, "The graphs differ")


@pytest.mark.parametrize("kind", [hs.Build, hs.BuildT, hs.Session])
def test_an_apply_that_runs_its_action_twice(kind, monkeypatch):
    testing.check_laws(kind, examples=3)
    monkeypatch.setattr(Action, "apply", lambda a, f: a.then(a).bind(lambda x: f.map(lambda g: g(x))))
    monkeypatch.setattr(laws, "search", lambda examples: settings(max_examples=examples, phases=[Phase.generate]))
    with pytest.raises(AssertionError, match=f"law of ApplicativeN does not hold for {kind.__name__}"):
        testing.check_laws(kind, examples=5)


def test_a_failure_that_is_not_rolled_back(monkeypatch):
    monkeypatch.setattr(SessionInterpreter, "rollback", lambda self, mark: None)
    assert_found(of_the_machine, "left the node")


def test_a_write_that_comes_before_a_read(monkeypatch):
    monkeypatch.setattr(plan, "run_order", lambda nodes: nodes)
    assert_found(of_the_machine, "A read beside a write differs")


def test_a_variable_that_keeps_the_fed_array(monkeypatch):
    def write(self, cell, value):
        cell.array = value

    monkeypatch.setattr(BUILT_IN["AssignVariableOp"], "write", write)
    assert_found(of_the_machine, "differs from the model")


def test_an_engine_that_skips_writes(monkeypatch):
    step = stepwise.Stepwise._step

    def skipping(self, node, inputs):
        return [] if node.op == "AssignAddVariableOp" else step(self, node, inputs)

    monkeypatch.setattr(stepwise.Stepwise, "_step", skipping)
    assert_found(of_programs("reference", "auto"), "The engines 'auto' and 'reference' differ")
