"""A compiled loop or branch gives what the reference engine does, whatever has been moved out of it."""

import os
import re
import signal
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tensorflow_hs.building.nests import leaves
from tensorflow_hs.compiler import pipeline
from tensorflow_hs.engines import loops
from tensorflow_hs.engines.cost import Tier
from tensorflow_hs.engines.tiering import without_machine_code
from tensorflow_hs.testing.engines import session_on
from tests.ops.case import draw

hot = pytest.mark.parametrize("engine", ["hot-numpy", pytest.param("hot", marks=pytest.mark.slow)])


def recurrent(xs, w, reverse=False):
    def step(h, x):
        gate, new = hs.split(x @ w[:4] + h @ w[4:] + w[0], 2, -1)
        h = hs.sigmoid(gate) * h + hs.tanh(new)
        return h, hs.concat([h, x], -1) @ w

    return hs.scan(step, hs.zeros([3, 2], xs.dtype), xs, reverse=reverse)


def nested(xs, w):
    def outer(total, x):
        inner, _ = hs.scan(lambda h, row: (hs.tanh(h @ w[:4] + row * total), None), w[0], x)
        return hs.reduce_mean(inner) + total, inner

    return hs.scan(outer, w[0, 0], xs)


def choosing(xs, w):
    def step(h, x):
        return hs.cond(x[0, 0] > 0, lambda: hs.tanh(h + x), lambda: h @ w[:4] * 0.3), h[0]

    return hs.scan(step, xs[0], xs)


def indexing(xs, w):
    def step(state, x):
        at, total = state
        return (at + 1, total + hs.tanh(xs[at - 1, at % 3] * hs.gather(w, at % 6)) * x), None

    return hs.scan(step, (0, xs[0]), xs)[0][1]


def until_small(xs, w):
    return hs.while_loop(lambda x: hs.reduce_max(abs(x)) > 0.1, lambda x: hs.tanh(x @ w[:4]) * 0.1 + x * 0.1, xs[0])


LOOPS = {
    "a recurrent layer": recurrent,
    "in reverse": lambda xs, w: recurrent(xs, w, reverse=True),
    "nested": nested,
    "a branch inside": choosing,
    "indices": indexing,
    "a while": until_small,
    "carries that swap": lambda xs, w: hs.scan(lambda c, x: ((c[1], c[0] * x, c[2]), c), (xs[0], xs[-1], w), xs),
    "a running sum": lambda xs, w: hs.scan(lambda c, x: (c + hs.matrix_transpose(x) @ x, c), w[:4], xs),
    "a sum": lambda xs, w: hs.scan(lambda c, x: (x[0, :, None] * x[1] + c + w[2:], w), w[:4], xs),
    "a kernel inside": lambda xs, w: hs.scan(lambda c, x: (hs.tanh(hs.cumsum(c * x, 1)),) * 2, w[:3], xs),
}


@hot
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_and_its_gradient_at_any_length(name, engine):
    def results(engine):
        with session_on(engine) as s:
            xs, w = (s.perform(hs.placeholder(shape, np.float64)) for shape in ([None, 3, 4], [6, 4]))
            ys = [s.perform(hs.render(y)) for y in leaves(LOOPS[name](xs, w)) if y is not None]
            fetches = [*ys, *s.perform(hs.gradients(sum(hs.reduce_sum(hs.sin(y)) for y in ys), [xs, w]))]
            return [s.run(fetches, {xs: draw(n, 3, 4, dtype="f8"), w: draw(6, 4, dtype="f8")}) for n in (1, 5, 7, 9)]

    for found, wanted in zip(results(engine), results("reference")):
        for got, each in zip(found, wanted):
            assert_allclose(got, each, 1e-9, 1e-9, strict=True)


@pytest.mark.slow
def test_the_loops_of_a_recurrent_layer_keep_one_product_each_and_are_one_foreign_call():
    pytest.importorskip("llvmlite")
    with hs.open_session() as s:
        xs, w = s.perform(hs.placeholder([9, 3, 4])), s.perform(hs.placeholder([6, 4]))
        slopes = s.perform(hs.gradients(hs.square(recurrent(xs, w)[1]), [xs, w]))
        code = s.explain(slopes, {xs: draw(9, 3, 4), w: draw(6, 4)}).split("def run")[1]
    assert code.count("machine_code") == 1
    assert code.count("#   loop") == code.count("#       matmul") == 2


@hot
def test_a_long_loop_does_not_keep_its_steps(engine):
    with session_on(engine) as s:
        w = s.perform(hs.placeholder([100_000]))
        step = lambda c, _: ((hs.tanh(c[0] * w), c[1] + c[0] * c[0]), None)  # noqa: E731
        (_, total), _ = hs.scan(step, (w, w), length=200)
        s.explain(total, {w: np.zeros(w.shape)})
        tracemalloc.start()
        assert not s.run(total, {w: np.zeros(w.shape, np.float32)}).any()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 10e6


@hot
def test_a_failure_in_a_step_names_its_node_and_keeps_the_writes_before_it(engine):
    with session_on(engine) as s:
        total, places = s.perform(hs.initialized_variable(0.0)), s.perform(hs.placeholder([4], np.int32))
        add = lambda _, at: hs.assign_add(total, hs.gather([1.0, 10.0], at, name="pick")).map(lambda done: ((), done))  # noqa: E731
        _, loop = s.perform(hs.scan_m(add, (), places))
        with pytest.raises(hs.RunError, match=r"pick.*index 2"):
            s.run(loop, {places: [0, 1, 2, 0]})
        assert s.run(total) == 11
        with pytest.raises(hs.RunError, match="index -1"):
            s.run(hs.scan(lambda c, at: (hs.gather([1, 0], c + at), None), 0, places)[0], {places: [0, 0, -1, 0]})


@hot
def test_a_length_may_be_fed(engine):
    with session_on(engine) as s:
        n = s.perform(hs.placeholder([], np.int32))
        last, every = hs.scan(lambda c, _: (c * 2, c), 1, length=n)
        for count in (0, 1, 4, 6):
            assert s.run(last, {n: count}) == 2**count
            assert s.run(every, {n: count}).tolist() == [2**at for at in range(count)]
        with pytest.raises(hs.RunError, match="-1"):
            s.run(last, {n: -1})


@pytest.fixture
def compiled(monkeypatch):
    """Each plan that is compiled."""
    found, compile_plan = [], pipeline.compile_plan
    monkeypatch.setattr(
        pipeline, "compile_plan", lambda plan, *a, **k: found.append(plan) or compile_plan(plan, *a, **k)
    )
    return found


@pytest.mark.parametrize(("length", "count"), [(10, 0), (1_000_000, 1)])
def test_a_scan_is_compiled_before_its_first_run_if_that_is_long(compiled, length, count):
    pytest.importorskip("llvmlite")
    assert hs.run_session(hs.run(hs.scan(lambda c, _: (c + 1, None), 0, length=length)[0])) == length
    assert len(compiled) == count


@pytest.mark.parametrize("steps", [0, 3, *range(30, 37), 90])
def test_a_while_that_is_compiled_halfway_loses_no_step(monkeypatch, compiled, steps):
    monkeypatch.setattr(Tier, "price", lambda *_: 2e-3)
    monkeypatch.setattr(loops, "LONGEST_STRETCH", 4)
    with without_machine_code(), hs.open_session() as s:
        x = s.perform(hs.placeholder([], np.float64))
        _, y = hs.while_loop(lambda c: c[0] < steps, lambda c: (c[0] + 1, c[1] * x), (0, np.float64(1)))
        found = s.run([y, *s.perform(hs.gradients(y, [x]))], {x: 1.5})
    assert_allclose(found, [1.5**steps, steps * 1.5 ** (steps - 1)])
    whiles = [plan for plan in compiled if re.match(r"While_\d+$", plan.nodes[-1].name)]
    assert len(whiles) == {0: 0, 3: 0, 90: 1}.get(steps, len(whiles))


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_ctrl_c_ends_an_endless_loop_of_machine_code():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with session_on("hot") as s:
        limit = s.perform(hs.placeholder([]))
        y = s.perform(hs.render(hs.while_loop(lambda x: x < limit, lambda x: hs.tanh(x) + 1, 0.0)))
        assert s.run(y, {limit: 0.5}) == 1
        threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            s.run(y, {limit: 5})
        assert s.run(y, {limit: 0.5}) == 1
    signal.signal(signal.SIGINT, before)


def test_a_row_of_a_variable_that_a_kernel_keeps_is_never_overwritten():
    kept = []

    class Keep(hs.Op):
        def infer(self, x):
            return x

        def kernel(self, x):
            kept.append(x)
            return x

    with session_on("hot") as s:
        v = s.perform(hs.zero_initialized_variable([2, 3]))
        step = s.perform(hs.assign_add(v, hs.ones([2, 3])))
        _, rows = hs.scan(lambda _, row: ((), hs.apply(Keep(), row)), (), hs.read_value(v))
        for fetch in (step, rows, step, step):
            s.run(fetch)
    assert np.array(kept).tolist() == [[1] * 3] * 2


@hot
def test_a_loop_that_writes_changes_no_value_that_was_read_before_it(engine):
    with session_on(engine) as s:
        v = s.perform(hs.initialized_variable([1.0, 2.0]))
        grow = s.perform(hs.assign_add(v, [1.0, 1.0]))
        _, loop = s.perform(
            hs.scan_m(lambda *_: hs.assign(v, hs.read_value(v) * 2).map(lambda y: ((), y)), (), length=3)
        )
        before = s.perform(hs.render(hs.read_value(v)))
        change = s.perform(hs.with_control_dependencies(loop, hs.render(hs.read_value(v) - before)))
        s.run(grow)
        assert [s.run(change).tolist() for _ in range(2)] == [[14, 21], [112, 168]]
        assert engine != "hot" or "for row" not in s.explain(loop)
