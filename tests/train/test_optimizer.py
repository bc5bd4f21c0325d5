import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose

import tensorflow_hs as hs


def own_momentum(make):
    """A user's minimizer, whose velocity is the variable that `make` makes."""

    @hs.Build.do
    def minimizer(variables, gradients):
        slot = yield from make(gradients[0])
        is_ref = isinstance(slot, hs.Ref)
        velocity = yield from hs.render(0.5 * (slot if is_ref else hs.read_value(slot)) + gradients[0])
        kept = yield from (hs.ref.assign if is_ref else hs.assign)(slot, velocity)
        return (yield from hs.group([kept, (yield from hs.assign_add(variables[0], -velocity))]))

    return minimizer


@hs.Build.do
def by_hand(_):
    slot = yield from hs.variable([])
    yield from hs.assign(slot, 0.0).bind(hs.group).bind(hs.add_initializer)
    return slot


HALF_MOMENTUM = {
    "by hand": own_momentum(by_hand),
    "ours": hs.momentum(1.0, 0.5),
    "clipped": hs.with_clipping(100.0, hs.momentum(1.0, 0.5)),
    "wrapped": lambda variables, gradients: hs.momentum(1.0, 0.5)(variables, [abs(g) for g in gradients]),
    "named": own_momentum(lambda g: hs.initialized_variable(hs.zeros_like(g), name="velocity")),
    "zeros": own_momentum(lambda g: hs.zero_initialized_variable([])),
    "created": own_momentum(lambda g: hs.create_variable([], lambda shape: 0.0)),
    "ref": own_momentum(lambda g: hs.ref.zero_initialized_variable([])),
    "drawn": own_momentum(lambda g: hs.random_normal([], stddev=0.0).bind(hs.initialized_variable)),
}
every_kind = pytest.mark.parametrize("minimizer", HALF_MOMENTUM.values(), ids=HALF_MOMENTUM)


@every_kind
def test_every_step_of_an_optimizer_shares_its_slots(s, minimizer):
    w = s.perform(hs.initialized_variable(0.0))
    optimizer = s.perform(hs.optimizer(minimizer, [w]))
    s.run(s.perform(optimizer.minimize(8 * hs.read_value(w))))  # the velocity is 8
    s.run(s.perform(optimizer.minimize([1, 1] * hs.read_value(w))))  # 6
    s.run(s.perform(optimizer.apply([1.0])))  # 4
    assert s.run((w, optimizer.slots)) == (-18, (4,))

    s.function(lambda x: optimizer.minimize(x * hs.read_value(w)))(6.0)  # 8
    outer = s.perform(hs.render(0.0))
    _, steps = s.perform(hs.scan_m(lambda _, x: optimizer.apply([outer]).map(lambda y: (None, y)), None, length=2))
    s.run(steps)  # 4 and 2
    assert s.run((w, optimizer.slots)) == (-32, (2,))


def test_a_body_finds_its_variables_and_feeds_a_rate_from_outside(s):
    layer, rate = s.perform(hs.layers.dense(1, 1, initializer=hs.zeros)), s.perform(hs.placeholder([]))
    optimizer = s.perform(hs.optimizer(hs.momentum(rate, 0.0), layer.variables))

    @hs.Build.do
    def step(_, x):
        assert tuple((yield from hs.trainable_variables(layer([[x]])))) == layer.variables
        return None, (yield from optimizer.minimize(layer([[x]])))

    s.run(s.perform(hs.scan_m(step, None, [1.0, 2.0])), {rate: 0.5})
    assert s.run((layer.kernel, layer.bias)) == (-1.5, -1)


def test_a_step_keeps_its_control_inputs_and_its_minimizers_summaries(s):
    def watched(variables, gradients):
        return hs.add_summary(gradients[0] * 2).then(hs.adam()(variables, gradients))

    w, count = s.perform(hs.Build.traverse(hs.initialized_variable, [0.0, 0]))
    optimizer, tick = s.perform(hs.optimizer(watched, [w])), s.perform(hs.assign_add(count, 1))
    s.run(s.perform(hs.with_control_dependencies(tick, optimizer.apply([3.0]))))
    assert s.run(count) == 1
    assert s.run(s.perform(hs.collect_all_summaries())) == [6]


def test_an_optimizer_adds_only_its_slots_and_keys_them_as_minimize_with_does(tmp_path):
    def saved(train):
        with hs.open_session(seed=0) as s:
            layer = s.perform(hs.layers.dense(2, 1, name="d"))
            step = s.perform(train(layer([[1.0, 2.0]]), layer.variables))
            s.perform(hs.run_(step).then(hs.save(tmp_path / "c")))
        return {key: x.tolist() for key, x in safetensors.numpy.load_file(tmp_path / "c").items()}

    owned = saved(lambda loss, xs: hs.optimizer(hs.adam(), xs).bind(lambda optimizer: optimizer.minimize(loss)))
    assert owned == saved(lambda loss, xs: hs.minimize_with(hs.adam(), loss, xs))
    graph = hs.as_graph_def(hs.variable([2]).bind(lambda w: hs.optimizer(hs.adam(), [w])))
    assert {node.op for node in graph.node} == {"VarHandleOp", "Const", "Fill", "AssignVariableOp"}


def test_a_minimizer_may_differentiate_the_gradients_that_it_gets(s):
    def newton(variables, gradients):
        return hs.gradients(gradients[0], variables).bind(lambda h: hs.assign_add(variables[0], -gradients[0] / h[0]))

    w = s.perform(hs.initialized_variable(0.0))
    s.run(s.perform(hs.optimizer(newton, [w]).bind(lambda it: it.minimize(5 * hs.square(hs.read_value(w) - 3)))))
    assert s.run(w) == 3


def test_a_dict_of_variables_trains_only_the_trainable_and_takes_gradients_by_key(s):
    norm, count = s.perform(hs.layers.batch_norm(1)), s.perform(hs.initialized_variable(0))
    found = hs.variables_of({"norm": norm, "count": count})
    optimizer = s.perform(hs.optimizer(hs.gradient_descent(1.0), found))
    s.run(s.perform(optimizer.apply({"norm/moving_mean": [9.0], "norm/offset": [2.0], "norm/scale": [3.0]})))
    assert np.ravel(s.run(list(found.values())[:4])).tolist() == [-2, -2, 0, 1]


@pytest.mark.parametrize("make", [hs.gradient_descent, lambda rate: hs.adam(rate, epsilon=0)])
def test_a_schedule_gets_the_count_of_steps_taken_in_any_graph(s, make):
    w = s.perform(hs.initialized_variable(np.float64(0)))
    optimizer = s.perform(hs.optimizer(make(lambda taken: 10**taken), [w]))
    steps = s.perform(hs.Build.replicate(2, optimizer.apply([1.0])))
    s.perform(hs.Session.traverse(hs.run_, steps * 2))
    assert_allclose(s.run(w), -1111, rtol=1e-12)


@pytest.mark.parametrize(
    ("schedule", "rates"),
    [
        (hs.schedules.linear(1, -3, 8), {0: 1, 2: 0, 8: -3, 9: -3}),
        (hs.schedules.linear(0, 2**40, 2**40), {2**33: 2**33}),
        (hs.schedules.cosine(3, 6, end=1), {0: 3, 2: 2.5, 3: 2, 6: 1, 12: 1}),
        (hs.schedules.cosine(2, 10, warmup=4), {0: 0, 1: 0.5, 4: 2, 7: 1, 10: 0}),
        (hs.schedules.exponential(2, 0.01, 10), {0: 2, 5: 0.2, 20: 2e-4}),
        (hs.schedules.piecewise([2, 5], [3, 2, 1]), {0: 3, 1: 3, 2: 2, 4: 2, 5: 1, 99: 1}),
        (hs.schedules.piecewise([], [3]), {7: 3}),
    ],
)
def test_a_schedule_follows_its_formula(s, schedule, rates):
    taken = s.perform(hs.placeholder([], np.int64))
    assert_allclose([s.run(schedule(taken), {taken: n}) for n in rates], list(rates.values()), rtol=1e-6, atol=1e-12)


def using(minimizer, use):
    return hs.eval_build(hs.variable([2]).bind(lambda w: hs.optimizer(minimizer, [w])).bind(use))


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: using(hs.adam, hs.no_op), r"adam\(0.01\)"),
        (lambda: using(hs.adam(), lambda it: it.apply([])), "1 variables, but got 0 gradients"),
        (lambda: using(hs.adam(), lambda it: it.apply({"w": [1.0, 1.0]})), "same dict"),
        (lambda: using(hs.adam(), lambda it: it.apply([1.0])), "shapes differ"),
        (lambda: using(lambda xs, _: hs.render(0), hs.no_op), "ControlNode from the minimizer"),
        (lambda: hs.eval_build(hs.optimizer(hs.adam(), {})), "no variables"),
        (lambda: hs.schedules.linear(1, 0, 0), "1 or more for `steps`"),
        (lambda: hs.schedules.cosine(1, 10, warmup=10), "includes the warm-up"),
        (lambda: hs.schedules.piecewise([1], [1]), "one more rate"),
        (lambda: hs.schedules.piecewise([2, 1], [1, 2, 3]), "must rise"),
    ],
)
def test_a_mistake_is_named(mistake, words):
    with pytest.raises(hs.BuildError, match=words):
        mistake()
