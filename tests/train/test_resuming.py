"""Long runs: they can be broken off and taken up again, and they do not grow."""

import gc
import tracemalloc

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.engines.tiering import Tier
from tests.ops.case import draw


@hs.Build.do
def noisy_model(minimizer):
    """Two steps on the same weights, whose dropouts are twins."""
    hidden, output = yield from hs.Build.sequence([hs.layers.dense(3, 8, hs.tanh), hs.layers.dense(8, 1)])
    steps = []
    for _ in range(2):
        loss = hs.reduce_mean(hs.square(output((yield from hs.dropout(hidden(draw(5, 3)), 0.5))) - 1))
        steps.append((loss, (yield from hs.minimize_with(minimizer, loss, hidden.variables + output.variables))))
    return steps


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("minimizer", [hs.adam(0.1), hs.rmsprop(0.1, momentum=0.5, centered=True)])
@pytest.mark.parametrize("before", [[0], [0, 1, 0]])
def test_a_restored_run_with_dropout_goes_on_exactly(tmp_path, seed, minimizer, before):
    def losses(s, steps, order):
        return [s.run(steps[at])[0] for at in order]

    with hs.open_session(seed=seed) as s:
        steps = s.perform(noisy_model(minimizer))
        losses(s, steps, before)
        s.perform(hs.save(tmp_path / "run"))
        unbroken = losses(s, steps, [1, 0, 1, 0])
    with hs.open_session(seed=2) as s:
        steps = s.perform(hs.no_op().then(noisy_model(minimizer)))
        s.perform(hs.restore(tmp_path / "run"))
        assert losses(s, steps, [1, 0, 1, 0]) == unbroken


@pytest.mark.parametrize("before", [0, 2, 20, 100])
def test_a_restored_run_is_compiled_at_the_same_step_and_so_rounds_alike(tmp_path, monkeypatch, before):
    monkeypatch.setattr(Tier, "price", lambda *_: 0.01)

    def losses(s, step, count):
        return [s.run(step)[0] for _ in range(count)]

    with hs.open_session(seed=0) as s:
        step, _ = s.perform(noisy_model(hs.adam(0.1)))
        losses(s, step, before)
        s.perform(hs.save(tmp_path / "run"))
        unbroken = losses(s, step, 100)
        s.perform(hs.restore(tmp_path / "run"))
        assert losses(s, step, 100) == unbroken
    with hs.open_session() as s:
        step, _ = s.perform(hs.no_op().then(noisy_model(hs.adam(0.1))))
        s.perform(hs.restore(tmp_path / "run"))
        assert losses(s, step, 100) == unbroken


def test_twin_models_keep_their_own_counts_of_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(Tier, "price", lambda *_: 0.01)
    twins = hs.Build.traverse(lambda name: hs.with_name_scope(name, noisy_model(hs.adam(0.1))), "ab")
    with hs.open_session(seed=0) as s:
        (hot, _), (cold, _) = s.perform(twins)
        s.perform(hs.Session.sequence([hs.run(hot)] * 100 + [hs.run(cold), hs.save(tmp_path / "run")]))
        unbroken = [s.run(step)[0] for step in [cold, hot] * 20]
    with hs.open_session() as s:
        (hot, _), (cold, _) = s.perform(twins)
        s.perform(hs.restore(tmp_path / "run"))
        assert [s.run(step)[0] for step in [cold, hot] * 20] == unbroken


def test_a_stream_waits_for_a_node_that_is_made_after_the_restore(tmp_path):
    draws = hs.Session.build(hs.random_normal([2]))
    save, restore = hs.save(tmp_path / "run"), hs.restore(tmp_path / "run")
    unbroken = hs.run_session(draws.bind(lambda x: hs.run(x).then(save).then(hs.run(x))))
    hs.run_session(restore.then(save))
    assert np.array_equal(hs.run_session(restore.then(draws).bind(hs.run)), unbroken)


@pytest.mark.slow
def test_memory_stays_flat_over_ten_thousand_steps():
    with hs.open_session(seed=0) as s:
        [(loss, step), _] = s.perform(noisy_model(hs.adam(0.001)))
        train = hs.Session.replicate_(10_000, hs.run((loss, step)))
        s.perform(train)  # the plan is compiled meanwhile
        tracemalloc.start()
        try:
            s.perform(train)
            gc.collect()
            held, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert held < 80_000  # one pointer for each step
    assert peak < 400_000
