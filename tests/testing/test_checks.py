from collections import namedtuple

import numpy as np
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from hypothesis.stateful import rule, run_state_machine_as_test

import tensorflow_hs as hs
from tensorflow_hs import testing
from tensorflow_hs.engines.stepwise import Stepwise
from tensorflow_hs.graph.op import BUILT_IN
from tensorflow_hs.running.plan import plan_for
from tensorflow_hs.testing.perturbation import raced_variables
from tensorflow_hs.testing.results import verdicts


def with_gradient(rule):
    return hs.custom_gradient(rule)(lambda x: x * x)


def test_a_wrong_gradient_is_told_with_its_place_and_size():
    wrong = with_gradient(lambda dy, y, x: [dy * 2 * x * [1, 1, 1.001]])
    with pytest.raises(
        AssertionError, match=r"Derivative 1 by input 0 is wrong at \[2\], where that is 3.0.*off by 0.00"
    ):
        testing.check_gradients(wrong, [1.0, 2.0, 3.0])


def test_the_order_says_how_far_gradients_are_checked():
    once = with_gradient(lambda dy, y, x: [dy * 2 * hs.stop_gradient(x)])
    testing.check_gradients(once, [1.0], order=1)
    with pytest.raises(AssertionError, match="Derivative 2 by input 0"):
        testing.check_gradients(once, [1.0])


def test_a_gradient_must_depend_on_the_incoming_one():
    with pytest.raises(AssertionError, match="Derivative 1"):
        testing.check_gradients(with_gradient(lambda dy, y, x: [2 * x]), [1.0], order=1)
    with pytest.raises(AssertionError, match="Derivative 2 by the incoming gradient"):
        testing.check_gradients(with_gradient(lambda dy, y, x: [2 * x * hs.stop_gradient(dy)]), [1.0])


def weighted(rule, read):
    """A layer whose weight goes through an identity with this gradient."""
    through = hs.custom_gradient(rule)(hs.identity)
    return lambda x: read(np.float64([1, 2])).map(lambda w: hs.cast(x, np.float64) * through(w))


@pytest.mark.parametrize("check", [testing.check_gradients, testing.check_op])
@pytest.mark.parametrize(
    ("read", "x", "told"),
    [
        (lambda w: hs.initialized_variable(w, name="w").map(hs.read_value), [0.5, -1.0], "variable 'w'"),
        (hs.ref.initialized_variable, np.int32([1, 3]), "variable 0"),
    ],
    ids=["resource", "reference, with integer inputs"],
)
def test_the_gradient_by_a_variable_is_checked(check, read, x, told):
    check(weighted(lambda dy, y, w: [dy], read), x, order=1)
    with pytest.raises(AssertionError, match=f"Derivative 1 by {told} is wrong"):
        check(weighted(lambda dy, y, w: [-7 * dy], read), x, order=1)


def test_a_variable_that_the_function_writes_is_let_be():
    @hs.Build.do
    def counted(x):
        calls = yield from hs.initialized_variable(np.float64(1))
        write = yield from hs.assign(calls, hs.read_value(calls) * 3)
        return (yield from hs.with_control_dependencies(write, hs.render(x * hs.read_value(calls))))

    testing.check_gradients(counted, [0.5])


def test_a_check_sees_the_nodes_in_a_loop():
    def looped(f):
        return lambda xs: hs.scan(lambda total, x: (total + f(x), None), hs.reduce_sum(xs), xs)[0]

    class Promoting(hs.Elementwise):
        def kernel(self, x):
            return x * np.float64(2)

    testing.check_gradients(looped(lambda x: hs.cast(hs.sin(hs.cast(x, np.float32)), x.dtype)), [0.5, 1.5], order=1)
    testing.check_op(looped(hs.sin), np.float32([1, 2]), order=0, engines=["auto"])
    with pytest.raises(AssertionError, match="returns float64 from its kernel"):
        testing.check_op(looped(lambda x: hs.apply(Promoting(), x)), np.float32([1, 2]), order=0)


def test_a_complex_gradient_must_be_conjugated():
    testing.check_gradients(hs.square, [1 + 2j])
    with pytest.raises(AssertionError, match="wrong"):
        testing.check_gradients(with_gradient(lambda dy, y, x: [dy * 2 * x]), [1 + 2j])


def test_a_gradient_of_nan_fails():
    with pytest.raises(AssertionError, match="gives nan"):
        testing.check_gradients(with_gradient(lambda dy, y, x: [dy * np.nan]), [1.0])


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: x * x * x, [0.0]),
        (hs.exp, [30.0, -30.0]),
        (hs.log, [1e-3, 1e6]),
        (lambda x: hs.tanh(hs.cast(x, np.float32)), [0.5]),
        (lambda x: hs.tanh(x @ np.ones((2, 2), np.float32)), [[0.5, 0.25]]),
        (lambda x: hs.layers.dense(2, 3, activation=hs.tanh).map(lambda layer: layer(x)), [[0.5, 0.25]]),
        (hs.square, np.zeros((0, 2))),
    ],
    ids=["flat", "steep", "sharp", "narrowed", "float32 weights", "layer", "empty"],
)
def test_a_right_gradient_passes(f, x):
    testing.check_gradients(f, x)


def test_a_kink_is_told_from_a_wrong_gradient():
    with pytest.raises(AssertionError, match="not smooth"):
        testing.check_gradients(hs.relu, [0.0])
    testing.check_op(hs.relu, st.sampled_from([0.0, 1e-30, 1e-6, -1.0, np.inf, np.nan]).map(np.float32))


def test_a_check_of_nothing_is_refused():
    with pytest.raises(ValueError, match="no gradient to check"):
        testing.check_gradients(hs.square, [1, 2])
    with pytest.raises(ValueError, match="two engines"):
        testing.check_engines_agree(hs.run(hs.constant(1)), ["auto"])


@pytest.mark.slow
def test_any_floats_at_all_raise_no_false_alarm():
    for f in (hs.sin, hs.square, hs.sigmoid):
        testing.check_op(f, npst.arrays(np.float32, npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3)))


def test_an_op_must_bear_unknown_shapes_unless_it_says_so():
    x = np.ones((2, 3), np.float32)
    with pytest.raises(AssertionError, match="With the first size unknown, the graph cannot be built"):
        testing.check_op(hs.unstack, x)
    testing.check_op(hs.unstack, x, needs="sizes")


def test_graphs_are_the_same_whatever_the_automatic_names():
    a, b = hs.initialized_variable([1.0]), hs.placeholder([2])
    skip = hs.modify_state(lambda state: hs.lenses.next_unique.set(state, hs.Unique(50)))
    testing.assert_same_graph(a, skip.then(a))
    testing.assert_same_graph(a.then(b), b.then(a))


def two_placeholders(f):
    return hs.Build.replicate(2, hs.placeholder([])).bind(lambda xs: hs.render(f(*xs)))


def big(last):
    return hs.render(np.append(np.zeros(2000), last))


@pytest.mark.parametrize(
    ("a", "b", "told"),
    [
        (hs.variable([2]), hs.variable([3]), r"\+ VarHandleOp#0 .*shape=\(3,\)"),
        (hs.no_op(name="a"), hs.no_op(name="b"), "- a = NoOp"),
        (hs.no_op(), hs.with_name_scope("a", hs.no_op()), "a/NoOp#0"),
        (hs.no_op(), hs.with_device("/cpu:0", hs.no_op()), "on /cpu:0"),
        (hs.no_op().bind(hs.group), hs.no_op().then(hs.no_op()), r"\^NoOp#0"),
        (hs.no_op().bind(hs.add_initializer), hs.no_op(), "- initializer NoOp#0"),
        (two_placeholders(lambda x, y: x - y), two_placeholders(lambda x, y: x - x), "Sub"),
        (hs.render(0.0), hs.render(-0.0), "-0.0"),
        (big(1), big(2), r"float64\[2001\]"),
        (hs.create_variable([], lambda shape: 0), hs.create_variable([], lambda shape: 1), "init_fn"),
        (*[hs.render(hs.scan(lambda c, x, f=f: (f(c), None), 0.0, length=2)[0]) for f in (hs.sin, hs.cos)], "Cos"),
    ],
    ids=["shape", "name", "scope", "device", "control", "initializer", "wiring", "sign", "large", "python", "body"],
)
def test_graphs_differ_by(a, b, told):
    testing.assert_same_graph(a, a)
    with pytest.raises(AssertionError, match=told):
        testing.assert_same_graph(a, b)


def fetch(value, dtype=None):
    pair = namedtuple("pair", "first second")
    return hs.run({"loss": pair(hs.constant(0), hs.constant(value, dtype))})


def test_results_are_compared_through_any_nesting_up_to_rounding():
    testing.assert_same_results(fetch([1.0, np.nan, np.inf]), fetch([1.000001, np.nan, np.inf]))
    with pytest.raises(AssertionError, match=r"result\['loss'\]\[1\]: 2.0 against 2.5, off by 0.5, at \[1\]"):
        testing.assert_same_results(fetch([1.0, 2.0]), fetch([1.0, 2.5]))
    for a, b in [(fetch(1.0), fetch(1.0, np.float64)), (fetch(np.nan), fetch(1.0)), (fetch(1e30), fetch(np.inf))]:
        for pair in [(a, b), (b, a)]:
            with pytest.raises(AssertionError):
                testing.assert_same_results(*pair)


def test_programs_may_fail_alike():
    failing = hs.Session.build(hs.placeholder([])).bind(hs.run)
    testing.assert_same_results(failing, failing)
    with pytest.raises(AssertionError, match="needs a feed"):
        testing.assert_same_results(failing, fetch(1))


class Misspelt(hs.Elementwise):
    def kernel(self, x):
        return np.tahn(x)


def test_a_crash_on_both_sides_is_no_agreement():
    crashing = hs.apply(Misspelt(), [1.0])
    for program in (hs.run(crashing), hs.render(crashing)):
        with pytest.raises(AssertionError, match="tahn"):
            testing.check_engines_agree(program, ["reference", "auto"])
        with pytest.raises(AssertionError, match="tahn"):
            testing.assert_same_results(program, program)


def of_a_placeholder(f, dtype=np.float32):
    return hs.placeholder([], dtype).map(f)


def writing(value):
    return hs.initialized_variable(0.0).bind(lambda v: hs.assign(v, value))


@pytest.mark.parametrize(
    ("a", "same", "other"),
    [
        (hs.initialized_variable(1.0), hs.render(hs.cos(0.0)), hs.initialized_variable(999.0)),
        (hs.ref.initialized_variable(1), hs.initialized_variable(1), hs.ref.initialized_variable(2)),
        (hs.variable([2]), hs.no_op().then(hs.variable([2])), hs.variable([3])),
        (of_a_placeholder(hs.identity), of_a_placeholder(lambda x: x * 1), of_a_placeholder(hs.abs)),
        [of_a_placeholder(f, np.int32) for f in (lambda x: x + x, lambda x: 2 * x, lambda x: 2 * x * x)],
        (writing(1.0), writing(hs.cos(0.0)), writing(2.0)),
        [hs.Session.from_value({"y": hs.constant(x)}) for x in (1, 1, 2)],
    ],
    ids=["variable", "reference", "no value", "placeholder", "integers", "write", "session"],
)
def test_what_an_action_gives_is_run_and_compared_by_value(a, same, other):
    testing.assert_same_results(a, same)
    with pytest.raises(AssertionError, match="The programs differ"):
        testing.assert_same_results(a, other)


def test_engines_may_differ_by_what_rounding_can_do_and_no_more(monkeypatch):
    def off_by(error):
        monkeypatch.setattr(Stepwise, "__call__", lambda self, feeds: [np.array(np.floor(np.float32(3) - error))])

    off_by(0.5)  # so "auto" gives 2
    testing.check_engines_agree(hs.run(hs.floor(hs.sqrt(9.0))), ["reference", "auto"])
    with pytest.raises(AssertionError, match=r"'auto' and 'reference' differ in result: 2.0 against 3.0"):
        testing.check_engines_agree(hs.run(hs.floor(hs.sqrt(10.0))), ["reference", "auto"])


def test_rounding_in_the_body_of_a_loop_counts_too(monkeypatch):
    def floor_of_the_root(x):
        return hs.run(hs.scan(lambda c, _: (hs.floor(hs.sqrt(c)), None), x, length=1)[0])

    monkeypatch.setattr(Stepwise, "__call__", lambda self, feeds: [np.array(2, np.float32)])
    testing.check_engines_agree(floor_of_the_root(9.0), ["reference", "auto"])
    with pytest.raises(AssertionError, match=r"2.0 against 3.0"):
        testing.check_engines_agree(floor_of_the_root(10.0), ["reference", "auto"])


@pytest.mark.oracle
def test_tensorflow_is_let_off_only_what_depends_on_a_random_op(tf, monkeypatch):
    noisy = hs.Session.build(hs.random_normal([2])).bind(
        lambda x: hs.run([hs.sqrt(x) > 1, hs.sqrt(x), hs.negative(2.0)])
    )
    testing.check_engines_agree(noisy, ["reference", "tensorflow"])
    monkeypatch.setattr(BUILT_IN["Neg"], "kernel", lambda self, x: x)
    with pytest.raises(AssertionError, match=r"differ in result\[2\]: -2.0 against 2.0"):
        testing.check_engines_agree(noisy, ["reference", "tensorflow"])


@pytest.mark.oracle
def test_tensorflow_may_refuse_an_empty_tensor_but_not_just_any(tf):
    testing.check_engines_agree(hs.run(hs.gather_nd(np.zeros((2, 0)), [0])), ["reference", "tensorflow"])
    with pytest.raises(AssertionError, match="gpu:99"):
        testing.check_engines_agree(hs.with_device("/gpu:99", hs.run(hs.negative(1))), ["reference", "tensorflow"])


@pytest.mark.oracle
def test_tensorflow_may_refuse_a_gradient_in_groups_that_were_not_known_in_advance(tf):
    @hs.Session.do
    def program():
        x, filters = (yield from hs.placeholder([None] * 4)), (yield from hs.render(np.ones((2, 2, 1, 2), np.float32)))
        slopes = yield from hs.gradients(hs.conv2d(x, filters, padding="SAME"), [filters])
        return (yield from hs.run(slopes, {x: np.ones((1, 2, 2, 2), np.float32)}))

    assert verdicts(program(), ["reference", "tensorflow"]) == {"tensorflow": "refused what it lacks"}


def test_a_control_input_on_a_fed_tensor_is_no_race():
    @hs.Session.do
    def program():
        x, v = (yield from hs.placeholder([])), (yield from hs.variable([]))
        write = yield from hs.with_control_dependencies(x, hs.assign(v, 1.0))
        graph = (yield from hs.get_state()).rendered_node_defs
        return raced_variables(plan_for(graph, {x.source.name: x.type}, [], [write.name]))

    assert hs.run_session(program()) == set()


def test_a_read_races_with_a_write_unless_an_input_orders_them():
    @hs.Build.do
    def races():
        v = yield from hs.variable([])
        before = yield from hs.render(hs.read_value(v))
        blind, adding = (yield from hs.assign(v, 1.0)), (yield from hs.assign(v, before + 1))
        graph = (yield from hs.get_state()).rendered_node_defs
        return [len(raced_variables(plan_for(graph, {}, [before.source.name], [x.name]))) for x in (blind, adding)]

    assert hs.eval_build(races()) == [1, 0]


@pytest.mark.parametrize("name", ["reference", "auto", "hot-numpy"])
def test_a_session_keeps_to_the_model(name):
    class Machine(testing.SessionMachine):
        engine = name

    run_state_machine_as_test(Machine, settings=settings(max_examples=15, stateful_step_count=15))


def test_a_subclass_adds_rules_that_are_held_against_the_model():
    class Forgetful(testing.SessionMachine):
        @rule(variable=testing.SessionMachine.variables)
        def only_in_the_model(self, variable):
            self.model[variable] = np.asarray(self.model[variable] + 1)

    with pytest.raises(AssertionError, match="differs from the model"):
        run_state_machine_as_test(Forgetful, settings=settings(phases=[Phase.generate], report_multiple_bugs=False))
