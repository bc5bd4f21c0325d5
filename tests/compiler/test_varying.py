"""One compilation serves many shapes, and gives each what the reference engine does."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.compiler import pipeline
from tensorflow_hs.compiler.sizes import Size, assuming, predicate, value_at
from tensorflow_hs.compiler.tracing.symbolic import span
from tensorflow_hs.engines.cost import Tier
from tensorflow_hs.testing.engines import session_on
from tests.ops.case import draw

F = np.float32


@pytest.fixture
def compiled(monkeypatch):
    """The code of each compilation in which sizes vary."""
    found, compile_plan = [], pipeline.compile_plan

    def noting(*arguments, **options):
        code = compile_plan(*arguments, **options)
        found.extend([code] if options.get("sizes") else [])
        return code

    monkeypatch.setattr(pipeline, "compile_plan", noting)
    return found


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    example=st.integers(2, 12),
    other=st.integers(2, 12),
    ends=st.lists(st.none() | st.integers(-9, 9), min_size=2, max_size=2),
    step=st.sampled_from([1, 2, 3, -1, -2]),
)
def test_a_slice_of_a_varying_axis_is_pythons_wherever_its_assumptions_hold(example, other, ends, step):
    at = slice(*ends, step)
    with assuming() as assumptions:
        start, count, stride = span(at, Size.argument(0, example, 12))
    holds = predicate(assumptions, 1)
    assert holds(example)
    for size in filter(holds, (example, other)):
        found = [value_at(start, [size]) + stride * place for place in range(value_at(count, [size]))]
        assert found == list(range(size)[at])


def attention(x):
    scores = x @ hs.matrix_transpose(x)
    places = hs.range(hs.shape(x)[1])
    return hs.softmax(hs.where(places[:, None] >= places, scores, -1e9)) @ x


WEIGHTS = draw(5, 7)
MODELS = {
    "a dense layer": ((None, 5), lambda x: hs.reduce_mean(hs.tanh(x @ WEIGHTS), 0)),
    "causal attention": ((2, None, 5), attention),
    "the last axis": ((3, None), lambda x: hs.log_softmax(x) * hs.reduce_max(x, 1, keepdims=True)),
    "shifts": ((None, 2), lambda x: hs.concat([x[1:] - x[:-1], x[-1:], hs.pad(x, [[1, 2], [0, 0]])[::-1]], 0)),
    "a transpose": ((None, None), lambda x: hs.concat([hs.transpose(x), x], 1) / hs.cast(hs.size(x), F)),
    "picks": ((None, 5), lambda x: hs.gather(x, hs.argmax(x, 0)) + hs.gather(x, hs.argmin(x, 1), batch_dims=1)[-1]),
}


@pytest.mark.parametrize("engine", ["hot-numpy", pytest.param("hot", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_and_its_gradient_are_compiled_once_for_all_lengths(name, engine, compiled):
    shape, model = MODELS[name]
    lengths = [11, 12, 13, 6, 7, 16, 17, 31, 32, 33, 64, 65, 100, 256]

    def results(engine):
        with session_on(engine) as s:
            x = s.perform(hs.placeholder(shape))
            y = s.perform(hs.render(model(x)))
            fetches = [y, *s.perform(hs.gradients(y * y, [x]))]
            return [s.run(fetches, {x: draw(*(size or n for size in shape))}) for n in lengths]

    for found, wanted in zip(results(engine), results("reference")):
        for got, each in zip(found, wanted):
            assert_allclose(got, each, 1e-4, 1e-5 * abs(each).max(), strict=True)
    (code,) = compiled
    assert "= kernel" not in code.text or (name, engine) == ("picks", "hot-numpy"), code.text  # its argmax is quicker
    assert all(map(predicate(code.assumptions, 1), lengths)), code.assumptions


def test_shapes_that_the_code_does_not_suit_get_their_own_result_or_error():
    with session_on("hot-numpy") as s:
        x, y = s.perform(hs.placeholder([None])), s.perform(hs.placeholder([None]))
        total = s.perform(hs.render(hs.reduce_sum(hs.add(x[:6], y[:6], name="pairs"))))
        for sizes in [(9, 9), (10, 10), (11, 11), (12, 12), (3, 3), (1, 1), (0, 0), (1, 4), (7, 9), (999, 999)]:
            assert s.run(total, {x: np.ones(sizes[0]), y: np.ones(sizes[1])}) == 2 * min(max(sizes), 6)
        with pytest.raises(hs.RunError, match="'pairs'"):
            s.run(total, {x: np.ones(3), y: np.ones(4)})


def test_a_size_that_keeps_growing_is_compiled_a_few_times_and_its_shapes_are_forgotten(compiled):
    with session_on("hot-numpy") as s:
        keys, mask = s.perform(hs.placeholder([None])), s.perform(hs.placeholder([None]))
        total = s.perform(hs.render(hs.reduce_sum(hs.concat([keys, [1.0]], 0) * mask)))
        for size in range(1, 1000):
            if size == 300:
                tracemalloc.start()
            assert s.run(total, {keys: np.ones(size, F), mask: np.ones(size + 1, F)}) == size + 1
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert len(compiled) == 2
    assert grown < 150_000


@pytest.mark.slow
@pytest.mark.parametrize("before", [2, 5, 40])
def test_a_restored_run_with_changing_shapes_rounds_as_the_unbroken_one(tmp_path, monkeypatch, compiled, before):
    monkeypatch.setattr(Tier, "price", lambda *_: 0.002)

    def run(stretches):
        with hs.open_session() as s:
            w, x = s.perform(hs.initialized_variable(WEIGHTS)), s.perform(hs.placeholder([None, 5]))
            loss = s.perform(hs.render(hs.reduce_sum(hs.tanh(x @ hs.read_value(w)))))
            step = s.perform(hs.minimize_with(hs.gradient_descent(1e-3), loss, [w]))
            for action, lengths in stretches:
                s.perform(action)
                losses = [s.run((loss, step), {x: draw(n + 2, 5)})[0] for n in lengths]
            return losses

    unbroken = run([(hs.no_op(), range(before)), (hs.save(tmp_path / "run"), range(before, 90))])
    assert run([(hs.restore(tmp_path / "run"), range(before, 90))]) == unbroken
    assert len(compiled) == 2
