import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors

F = np.float32
STARTS = [np.array([[1.0, -2.0], [0.5, 0.0]]), np.array(0.7)]

# For each: its name here, its name in tf.compat.v1.train, and the settings, whose keywords are the same in both.
SETTINGS = [
    ("gradient_descent", "GradientDescentOptimizer", {}),
    ("momentum", "MomentumOptimizer", {"momentum": 0.9}),
    ("momentum", "MomentumOptimizer", {"momentum": 0.5, "use_nesterov": True}),
    ("adagrad", "AdagradOptimizer", {}),
    ("adagrad", "AdagradOptimizer", {"initial_accumulator_value": 2.0}),
    ("rmsprop", "RMSPropOptimizer", {}),
    ("rmsprop", "RMSPropOptimizer", {"decay": 0.5, "momentum": 0.25, "epsilon": 0.125}),
    ("rmsprop", "RMSPropOptimizer", {"centered": True}),
    ("rmsprop", "RMSPropOptimizer", {"centered": True, "momentum": 0.25}),
    ("adam", "AdamOptimizer", {}),
    ("adam", "AdamOptimizer", {"beta1": 0.5, "beta2": 0.75, "epsilon": 0.125}),
]
every_minimizer = pytest.mark.parametrize(
    "make", [hs.gradient_descent, hs.momentum, hs.adagrad, hs.rmsprop, hs.adam, hs.adamw]
)
both_kinds = pytest.mark.parametrize("kind", [hs, hs.ref], ids=["resource", "ref"])


def read(variable):
    return variable if isinstance(variable, hs.Ref) else hs.read_value(variable)


def coupled(a, b):
    """Each variable's gradient depends on the other, so a write that came early would show."""
    return (a * b - 1) * (a * b - 1) + a * a * a * a


def trained(s, minimizer, kind=hs, dtype=F, steps=6):
    variables = [s.perform(kind.initialized_variable(x.astype(dtype))) for x in STARTS]
    step = s.perform(hs.minimize_with(minimizer, coupled(*map(read, variables)), variables))
    s.perform(hs.Session.replicate_(steps, hs.run_(step)))
    return np.concatenate([np.ravel(x) for x in s.run(variables)])


def trained_by_tensorflow(tf, optimizer, dtype=F, clip=None):
    variables = [tf.Variable(x.astype(dtype)) for x in STARTS]
    for _ in range(6):
        with tf.GradientTape() as tape:
            loss = coupled(*variables)
        slopes = tape.gradient(loss, variables)
        optimizer.apply_gradients(zip(tf.clip_by_global_norm(slopes, clip)[0] if clip else slopes, variables))
    return np.concatenate([np.ravel(x) for x in variables])


@pytest.mark.oracle
@both_kinds
@pytest.mark.parametrize(("ours", "theirs", "settings"), SETTINGS)
def test_steps_are_tensorflows(s, tf, kind, ours, theirs, settings):
    wanted = trained_by_tensorflow(tf, getattr(tf.compat.v1.train, theirs)(0.0625, **settings))
    assert_allclose(trained(s, getattr(hs, ours)(0.0625, **settings), kind), wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.oracle
@pytest.mark.parametrize("settings", [{}, {"weight_decay": 0.5, "epsilon": 0.125}])
def test_adamw_is_kerass(s, tf, settings):
    wanted = trained_by_tensorflow(tf, tf.keras.optimizers.AdamW(0.0625, **settings))
    assert_allclose(trained(s, hs.adamw(0.0625, **settings)), wanted, rtol=1e-4, atol=1e-5)


@pytest.mark.oracle
def test_clipped_steps_are_tensorflows(s, tf):
    wanted = trained_by_tensorflow(tf, tf.compat.v1.train.MomentumOptimizer(0.0625, 0.9), clip=3.0)
    assert_allclose(trained(s, hs.with_clipping(3.0, hs.momentum(0.0625))), wanted, rtol=1e-5)


@both_kinds
@pytest.mark.parametrize(
    ("minimizer", "moves"),
    [
        (hs.gradient_descent(0.1), [0.3, 0.3]),
        (hs.momentum(0.1), [0.3, 0.3 * 1.9]),
        (hs.adagrad(0.1), [0.3 / 9.1**0.5, 0.3 / 18.1**0.5]),
        (hs.rmsprop(0.1), [0.3 / (1.8 + 1e-10) ** 0.5, 0.3 / (2.52 + 1e-10) ** 0.5]),
        (hs.adam(0.1, epsilon=0), [0.1, 0.1]),
        (hs.adamw(0.1, weight_decay=2, epsilon=0), [0.1, 0.1 - 0.1 * 2 * 0.1]),
        (hs.with_clipping(2, hs.gradient_descent(0.1)), [0.2, 0.2]),
    ],
)
def test_two_steps_down_a_slope_of_three_in_float64(s, kind, minimizer, moves):
    x = s.perform(kind.initialized_variable(np.float64(0)))
    step = s.perform(hs.minimize_with(minimizer, 3 * read(x), [x]))
    places = [s.perform(hs.run_(step).then(hs.run(x))) for _ in moves]
    assert_allclose(places, -np.cumsum(moves), rtol=1e-12)


@every_minimizer
@both_kinds
def test_every_write_waits_for_every_read(make, kind):
    @hs.Build.do
    def program():
        a, b = yield from hs.Build.traverse(kind.initialized_variable, [1.0, 2.0])
        return (yield from make(read(a) * 0.1)([a, b], [read(b) * 2, read(a) * 2]))

    step, state = hs.run_build(program())
    lookup = state.rendered_node_defs.__getitem__
    nodes = ancestors(lookup, [f"^{step.name}"])
    writes = [node for node in nodes if node.definition.effect is Effect.WRITE]
    others = {node.name for node in nodes if node.definition.effect in (Effect.NONE, Effect.READ)}
    assert len(writes) >= 2
    for write in writes:
        assert others <= {node.name for node in ancestors(lookup, [f"^{write.name}"])}


@both_kinds
def test_a_rate_may_read_a_variable_that_the_step_writes(s, kind):
    a, b = s.perform(hs.Build.traverse(kind.initialized_variable, [0.5, 1.0]))
    s.run(s.perform(hs.minimize_with(hs.gradient_descent(read(a)), read(a) + read(b), [a, b])))
    assert s.run((a, b)) == (0, 0.5)


def test_a_rate_is_converted_to_each_variables_dtype(s):
    fed, kept = s.perform(hs.placeholder([])), s.perform(hs.initialized_variable(0.25))
    for rate in [fed, kept, np.float64(0.25), np.array(0.25)]:
        a, b = s.perform(hs.Build.traverse(hs.initialized_variable, [np.float16(1), np.float64(1)]))
        loss = hs.cast(read(a), np.float64) + read(b)
        s.run(s.perform(hs.minimize_with(hs.gradient_descent(rate), loss, [a, b])), {fed: 0.25})
        assert s.run((a, b)) == (0.75, 0.75)


@every_minimizer
def test_float16_survives_a_gradient_of_zero(s, make):
    x = s.perform(hs.initialized_variable(np.array([0, 1], np.float16)))
    s.run(s.perform(hs.minimize_with(make(0.1), hs.square(read(x)), [x])))
    zero, one = s.run(x)
    assert zero == 0
    assert 0 < one < 1


@every_minimizer
def test_a_variable_may_have_an_unknown_size(s, make):
    sizes = s.perform(hs.initialized_variable([3]))
    x = s.perform(hs.initialized_variable(hs.ones(read(sizes))))
    s.run(s.perform(hs.minimize_with(make(0.1), read(x), [x])))
    assert x.shape == (None,)
    assert (s.run(x) < 1).tolist() == [True] * 3


def test_a_minimizer_used_twice_keeps_two_sets_of_slots(s):
    x, minimizer = s.perform(hs.initialized_variable(0.0)), hs.momentum(1.0)
    first, second = s.perform(hs.Build.replicate(2, hs.minimize_with(minimizer, read(x), [x])))
    s.run(first)
    s.run(second)
    assert s.run(x) == -2


def test_two_steps_in_one_run_both_count(s):
    x = s.perform(hs.initialized_variable(0.0))
    s.run(s.perform(hs.Build.replicate(2, hs.minimize_with(hs.gradient_descent(1.0), read(x), [x]))))
    assert s.run(x) == -2


def test_slots_and_writes_are_placed_with_their_variable():
    @hs.Build.do
    def program():
        w = yield from hs.with_device("/job:ps/task:0", hs.initialized_variable(1.0, name="w"))
        b = yield from hs.with_device("/job:ps/task:1", hs.ref.initialized_variable(1.0, name="b"))
        yield from hs.with_device("/job:worker", hs.minimize_with(hs.adam(), read(w) * b, [w, b]))

    nodes = {node.name: node for node in hs.as_graph_def(program()).node}
    slots = {node.attr["_slot"]: node.device[-1] for node in nodes.values() if "_slot" in node.attr}
    assert slots == {"w:adam_steps": "0", "w:adam_m": "0", "w:adam_v": "0", "b:adam_m": "1", "b:adam_v": "1"}
    assert all(node.device == nodes[node.input[0]].device for node in nodes.values() if node.op.startswith("Assign"))


def test_clipping_keeps_the_direction_of_gradients_whose_squares_overflow(s):
    clipped, norm = s.run(hs.clip_by_global_norm([[3e30], np.float32(4e30)], 10))
    assert_allclose([clipped[0][0], clipped[1], norm], [6, 8, 5e30], rtol=1e-6)


def test_clipping_leaves_small_gradients_alone_and_spreads_an_infinity(s):
    assert s.run(hs.clip_by_global_norm([[0.1, 0.0]], np.inf)[0])[0].tolist() == [F(0.1), 0]
    assert np.isnan(s.run(hs.clip_by_global_norm([1.0, np.inf], 1)[0])).all()


def test_clipping_float16_by_a_scale_that_float16_lacks(s):
    [clipped], _ = hs.clip_by_global_norm([np.full(100, 60_000, np.float16)], 0.01)
    assert_allclose(s.run(clipped), np.full(100, 0.001, np.float16), rtol=1e-3, strict=True)


@pytest.mark.parametrize(
    "minimizer",
    [hs.adagrad(0.1), hs.rmsprop(0.1), hs.rmsprop(0.1, momentum=0.5, centered=True), hs.adam(0.1), hs.adamw(0.1)],
)
def test_a_complex_step_turns_with_its_gradient(s, minimizer):
    turn = np.exp(2j)
    real, turned = s.perform(hs.Build.traverse(hs.initialized_variable, [np.float64(0), np.complex128(0)]))
    optimizers = [s.perform(hs.optimizer(minimizer, [x])) for x in (real, turned)]
    for slope in [3.0, -1.0, 2.0]:
        s.run(s.perform(optimizers[0].apply([slope])))
        s.run(s.perform(optimizers[1].apply([slope * turn])))
    assert_allclose(s.run(turned), s.run(real) * turn, rtol=1e-12)


def test_centered_rmsprop_takes_bounded_steps_down_a_steady_slope(s):
    w = s.perform(hs.zero_initialized_variable([50]))
    step = s.perform(hs.rmsprop(1.0, decay=0.5, centered=True)([w], [F(np.geomspace(0.01, 300, 50))]))
    s.perform(hs.Session.replicate_(60, hs.run_(step)))
    assert (np.abs(s.run(w)) < 60 / np.finfo(F).eps ** 0.5).all()


def on_a_vector(use):
    return hs.eval_build(hs.initialized_variable([1.0, 2.0]).bind(use))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: hs.adam("0.1"), "`rate` is a number"),
        (lambda: hs.adam(float("nan")), "`rate` must be finite"),
        (lambda: hs.adam(beta2=1), "`beta2` must be at least 0 and less than 1"),
        (lambda: hs.adagrad(0.1, 0), "initial_accumulator_value"),
        (lambda: hs.with_clipping(0, hs.adam()), "above 0"),
        (lambda: hs.with_clipping(hs.adam(), 1.0), "after the norm"),
        (lambda: hs.global_norm([]), "at least one"),
        (lambda: hs.global_norm([[1]]), "global_norm needs a float"),
        (lambda: on_a_vector(lambda x: hs.minimize_with(hs.adam, read(x), [x])), r"adam\(0.01\)"),
        (lambda: on_a_vector(lambda x: hs.adam()([x], [])), "a gradient for each"),
        (lambda: on_a_vector(lambda x: hs.adam()([x, x], [read(x)] * 2)), "twice"),
        (lambda: on_a_vector(lambda x: hs.adam()([x], [hs.ones([1])])), "shapes differ"),
        (lambda: on_a_vector(lambda x: hs.adam()([x], [hs.ones([2], np.float64)])), "one dtype"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(hs.BuildError, match=words):
        mistake()
