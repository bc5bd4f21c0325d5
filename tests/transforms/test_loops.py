"""Loops and branches. Each expected value is from the maths, or from the same steps unrolled in Python."""

import os
import pickle
import signal
import threading
import tracemalloc
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs

RNG = np.random.default_rng(0)


def unrolled(step, carry, xs, reverse=False):
    ys = {}
    for at in range(xs.shape[0])[:: -1 if reverse else 1]:
        carry, ys[at] = step(carry, xs[at])
    return carry, hs.stack([ys[at] for at in sorted(ys)])


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("shape", [[3, 2], [None, None]])
def test_a_scan_has_the_derivatives_of_its_steps_unrolled(s, reverse, shape):
    data, w = RNG.normal(size=(3, 2)), s.perform(hs.initialized_variable(RNG.normal(size=2)))
    found = []
    for scan, known in [(hs.scan, shape), (unrolled, [3, 2])]:
        xs = s.perform(hs.placeholder(known, np.float64))

        def step(carry, x):
            return (carry[1], hs.sin(carry[0] * hs.read_value(w) + x)), carry[0] * x

        (last, _), ys = scan(step, (xs[0], 2 * xs[1]), xs, reverse=reverse)
        y, results = hs.reduce_sum(last) + hs.reduce_sum(ys * ys), []
        for _ in range(2):
            results += s.perform(hs.gradients(y, [xs, w]))
            y = hs.reduce_sum(hs.square(results[-2])) + hs.reduce_sum(results[-1])
        found.append(s.run(results, {xs: data}))
    for ours, wanted in zip(*found):
        assert_allclose(ours, wanted, rtol=1e-10)


def test_the_keys_of_a_carry_may_come_in_any_order(s):
    end, _ = hs.scan(lambda c, _: ({"b": c["b"] * 10, "a": c["a"] + 1}, None), {"a": 0, "b": 1}, length=2)
    assert s.run(end) == {"a": 2, "b": 100}
    assert s.run(hs.cond(False, lambda: {"a": 1, "b": 2}, lambda: {"b": 3, "a": 4})) == {"a": 4, "b": 3}


def test_a_length_may_be_fed(s):
    n = s.perform(hs.placeholder([], np.int32))
    power, seen = hs.scan(lambda c, _: (2 * c, c), 1, length=n)
    assert [(int(a), b.tolist()) for a, b in (s.run((power, seen), {n: k}) for k in (0, 3))] == [
        (1, []),
        (8, [1, 2, 4]),
    ]
    with pytest.raises(hs.RunError):
        s.run(power, {n: -1})
    assert s.run(hs.scan(lambda c, x: (c + x, None), 5.0, [])[0]) == 5


def test_what_only_a_run_can_check_is_checked_there(s):
    a, b = s.perform(hs.Build.replicate(2, hs.placeholder([None])))
    feeds = {a: [1, 2], b: [1, 2, 3]}
    with pytest.raises(hs.RunError):
        s.run(hs.scan(lambda c, x: (c + x[0] * x[1], None), 0.0, (a, b)), feeds)
    with pytest.raises(hs.RunError):
        s.run(hs.scan(lambda c, _: (hs.concat([c, c], 0), None), a, length=2), feeds)
    with pytest.raises(hs.RunError):
        s.run(hs.scan(lambda n, _: (n + 1, b[:n]), 1, length=2), feeds)


X64 = np.float64([0.1, 0.7])


@pytest.mark.parametrize(
    ("program", "wanted"),
    [
        (
            lambda: hs.scan(lambda c, x: (hs.tanh(c * 0.1) + x, None), 0.3, X64)[0],
            np.tanh((np.tanh(0.03) + 0.1) * 0.1) + 0.7,
        ),
        (lambda: hs.scan(lambda i, x: (i + 1, x + i * 0.1), 0, X64)[1], X64 + np.float64([0, 0.1])),
        (lambda: hs.scan(lambda c, x: (c + x, None), np.float64(1), [0.1, 0.2])[0], 1 + 0.1 + 0.2),
        (lambda: hs.scan(lambda c, x: ((c[1], c[0] + x), None), (0.1, 0.2), X64)[0][1], 0.2 + 0.7),
        (
            lambda: hs.scan(lambda c, x: (hs.cond(x > 0, lambda: c + 0.1, lambda: c) + x, None), 0, X64)[0],
            0.1 + 0.1 + 0.1 + 0.7,
        ),
        (lambda: hs.cond(True, lambda: 0.1, lambda: 0.2) * X64, 0.1 * X64),
        (lambda: hs.cond(True, lambda: hs.cond(True, lambda: 0.1, lambda: 2), lambda: 3) * 0.3 * X64, 0.1 * 0.3 * X64),
        (lambda: hs.cond(True, lambda k: k * X64, lambda k: X64, 0.1), 0.1 * X64),
        (
            lambda: hs.while_loop(lambda n: n < np.int64([2**40])[0] + hs.constant(np.int64(0)), lambda n: n * 2, 1),
            np.int64(2**40),
        ),
        (lambda: hs.grad(lambda k: hs.reduce_sum(hs.square(k) * X64))(0.1), 2 * 0.1 * X64.sum()),
    ],
)
def test_a_python_number_keeps_all_its_digits_where_it_meets_64_bits(s, program, wanted):
    got = s.run(program())
    assert got.dtype == np.asarray(wanted).dtype
    assert_allclose(got, wanted, rtol=1e-14)


def test_a_python_number_that_meets_nothing_has_32_bits(s):
    count, total = s.run(hs.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, c[1] + 0.5), (0, 0)))
    assert (count.dtype, total.dtype, total) == (np.int32, np.float32, 1)
    with pytest.raises(hs.DTypeError, match="300"):
        hs.cond(True, lambda k: np.uint8([1]) + k, lambda k: np.uint8([1]), 300)


def endless():
    return hs.cond(True, endless, lambda: 1)


def unrunnable(v):
    return hs.scan_m(lambda *_: hs.assign(v, 1).map(lambda _: (None, None)), None, length=2)


class State(NamedTuple):
    count: object
    total: object


@pytest.mark.parametrize(
    ("mistake", "error", "words"),
    [
        (
            lambda: hs.scan(lambda c, x: (State(c.count, hs.cast(x, int)), None), State(0, X64[0]), X64),
            hs.DTypeError,
            r"carry\['total'\]",
        ),
        (lambda: hs.scan(lambda c, x: (c[0], None), (1, 2), X64), hs.BuildError, "nests differ at carry"),
        (lambda: hs.scan(lambda c, x: c + x, 0.0, X64), hs.BuildError, "pair"),
        (lambda: hs.scan(lambda c, x: (c, None), 0.0), hs.BuildError, "length"),
        (lambda: hs.scan(lambda c, x: (c, None), 0.0, {"a": X64, "b": [1, 2, 3]}), hs.ShapeError, r"xs\['b'\] has 3"),
        (lambda: hs.scan(lambda c, x: (c, None), 0.0, X64, length=3), hs.ShapeError, "length has 3"),
        (lambda: hs.scan(lambda c, x: (c, None), 0.0, 3), hs.ShapeError, "no first axis"),
        (lambda: hs.scan(lambda c, x: (c + x, None), np.uint8(0), [300, 1]), hs.DTypeError, "300"),
        (lambda: hs.cond(True, lambda: 300, lambda: 1) + np.uint8([0]), hs.DTypeError, "one dtype"),
        (lambda: endless(), hs.BuildError, "limit of 48"),
        (lambda: hs.eval_build(hs.variable([]).bind(unrunnable)), hs.BuildError, "nothing to run"),
        (lambda: hs.cond(1, lambda: 1, lambda: 2), hs.DTypeError, "bool"),
        (lambda: hs.cond(True, lambda: (1, X64), lambda: (1, np.float32([1]))), hs.DTypeError, r"result\[1\]"),
        (lambda: hs.cond(True, hs.constant(1), lambda: 2), hs.BuildError, "function"),
        (lambda: hs.cond(True, lambda: hs.random_normal([]), lambda: 2.0), hs.BuildError, "cond_m"),
        (lambda: hs.while_loop(lambda x: x < 1, lambda x: x, [1.0, 2.0]), hs.ShapeError, "one bool"),
        (
            lambda: hs.eval_build(hs.while_loop_m(lambda x: hs.random_normal([]).map(lambda r: r < x), hs.render, 0.0)),
            hs.BuildError,
            "condition",
        ),
        (lambda: hs.eval_build(hs.cond_m(True, lambda: hs.placeholder([]), lambda: 1.0)), hs.BuildError, "placeholder"),
        (
            lambda: hs.eval_build(hs.no_op().bind(lambda step: hs.cond_m(False, lambda: step, hs.no_op))),
            hs.BuildError,
            "made outside",
        ),
    ],
)
def test_a_mistake_is_explained(mistake, error, words):
    with pytest.raises(error, match=words):
        mistake()


def test_a_branch_that_is_not_taken_reads_no_variable(s):
    unset = s.perform(hs.variable([]))
    assert s.run(hs.cond(False, lambda: hs.read_value(unset), lambda: 1.0)) == 1
    s.run(s.perform(hs.scan_m(lambda _, x: hs.assign(unset, x).map(lambda write: (None, write)), None, [3.0, 4.0])))
    assert s.run(unset) == 4


@pytest.mark.numpy_engines
def test_a_loop_that_writes_is_one_write_to_the_run_round_it(s):
    u, v = s.perform(hs.Build.traverse(hs.initialized_variable, [1, 0]))
    first = s.perform(hs.assign(u, 10))
    loop = hs.scan_m(lambda _, x: hs.assign_add(v, hs.read_value(u)).map(lambda write: (None, write)), None, length=3)
    assert s.run((first, *s.perform(hs.Build.replicate(2, loop)), v))[-1] == 0
    assert s.run(v) == 60


def test_within_a_step_the_writes_go_last(s):
    v = s.perform(hs.initialized_variable(1))

    @hs.Build.do
    def step(carry, _):
        write = yield from hs.assign(v, hs.read_value(v) * 2)
        before = yield from hs.render(hs.read_value(v))
        return carry, (before, (yield from hs.with_control_dependencies(write, hs.render(hs.read_value(v)))))

    before, after = s.run(s.perform(hs.scan_m(step, None, length=3))[1])
    assert (before.tolist(), after.tolist()) == ([1, 2, 4], [2, 4, 8])


@pytest.mark.numpy_engines
def test_a_body_may_use_references_and_queues(s):
    total, factor = s.perform(hs.Build.traverse(hs.ref.initialized_variable, [0.0, 3.0]))
    queue = s.perform(hs.make_queue(5, [np.float32], [[]]))

    @hs.Build.do
    def step(c, x):
        yield from hs.ref.assign_add(total, x)
        yield from hs.enqueue(queue, [total + 0])
        return c * factor, None

    y, _ = s.perform(hs.scan_m(step, 1.0, [1.0, 2.0]))
    assert s.run((y, s.perform(hs.gradients(y, [factor])))) == (9, [6])
    assert s.run(s.perform(hs.scan_m(lambda c, _: hs.dequeue(queue).map(lambda x: (c, x[0])), None, length=2)))[
        1
    ].tolist() == [0, 1]
    assert s.run(total) == 3


def test_no_gradient_goes_through_a_variable_in_silence(s):
    v, x = s.perform(hs.initialized_variable(2.0)), s.perform(hs.placeholder([]))

    def loop(read):
        return s.perform(
            hs.scan_m(lambda c, _: hs.assign(v, x).map(lambda _: (c * read(hs.read_value(v)), None)), 1.0, length=2)
        )[0]

    with pytest.raises(hs.BuildError, match="variable that it writes"):
        s.perform(hs.gradients(loop(hs.identity), [x]))
    assert s.run(s.perform(hs.gradients(x * loop(hs.stop_gradient), [x])), {x: 5}) == [10]


def test_a_gradient_uses_what_a_writing_loop_read(s):
    w, count = s.perform(hs.initialized_variable(2.0)), s.perform(hs.initialized_variable(0))
    y, _ = s.perform(
        hs.scan_m(lambda c, _: hs.assign_add(count, 1).map(lambda _: (c * hs.read_value(w), None)), 1.0, length=3)
    )
    change = s.perform(hs.with_control_dependencies(y, hs.assign(w, 100.0)))
    [slope] = s.perform(hs.with_control_dependencies(change, hs.gradients(y, [w])))
    [curvature] = s.perform(hs.gradients(slope, [w]))
    assert s.run((slope, curvature)) == (12, 12)
    assert s.run(count) == 3


def test_gradients_use_the_draws_of_inner_loops_of_many_lengths(s):
    x = s.perform(hs.placeholder([], np.float64))

    def scaled(c):
        return hs.random_uniform([], 1.0, 2.0, np.float64).map(lambda noise: c * x * noise)

    def inner(c, steps):
        step = lambda state: hs.cond_m(state[0] > 0, scaled, lambda c: c * x, state[1]).map(lambda c: (state[0] + 1, c))  # noqa: E731
        return hs.while_loop_m(lambda state: state[0] < steps, step, (0, c)).map(lambda state: (state[1], None))

    y, _ = s.perform(hs.scan_m(inner, np.float64(1), [2, 0, 3]))
    [slope] = s.perform(hs.gradients(y, [x]))
    [curvature] = s.perform(hs.gradients(slope, [x]))
    y, slope, curvature = s.run((y, slope, curvature), {x: 1.5})
    assert y > 1.5**5  # it is x**5 times three draws
    assert_allclose([slope, curvature], [5 * y / 1.5, 20 * y / 1.5**2])


def test_each_loop_has_streams_of_its_own_that_other_ops_leave_alone():
    draws = hs.scan_m(lambda c, _: hs.random_normal([]).map(lambda x: (c, x)), None, length=2).map(lambda pair: pair[1])
    both = hs.Session.build(hs.Build.replicate(2, draws)).bind(hs.run)
    first, second = hs.run_session(both, seed=1)
    assert len({*first, *second}) == 4
    assert_allclose(hs.run_session(hs.Session.build(hs.no_op()).then(both), seed=1), [first, second])


def test_a_checkpoint_keeps_the_streams_in_bodies(tmp_path):
    def session(before, after):
        with hs.open_session(seed=1) as s:
            _, ys = s.perform(hs.scan_m(lambda c, _: hs.random_normal([]).map(lambda x: (c, x)), None, length=2))
            draw = s.function(lambda: hs.random_normal([3]))
            s.perform(before)
            first = [*s.run(ys), *draw()]
            s.perform(after)
            return first, [*s.run(ys), *draw()]

    _, unbroken = session(hs.no_op(), hs.save(tmp_path / "c"))
    assert session(hs.restore(tmp_path / "c"), hs.no_op())[0] == unbroken


def test_what_is_off_the_path_gives_no_nan_and_no_error(s):
    def f(x):
        (a, _), _ = hs.scan(lambda c, _: ((2 * c[0], hs.sqrt(c[1] * c[0])), None), (x, x), length=2)
        _, unmoved = hs.scan(lambda c, _: (c * x, hs.constant(2.0)), 1.0, length=2)
        return a + hs.reduce_sum(hs.qr(hs.reshape(unmoved, [2, 1]))[1]) * 0

    assert s.run((hs.grad(f)(0.0), hs.jvp(f, (0.0,), (1.0,))[1])) == (4, 4)


def test_a_body_is_another_scope(s):
    x = s.perform(hs.placeholder([]))
    hidden = hs.tanh(x, name="hidden")
    outside = s.perform(hs.render(hidden))
    for y in (hs.scan(lambda c, _: (c * hidden, None), 1.0, length=2)[0], hs.vmap(lambda c: c * hidden)([1.0, 2.0])):
        with pytest.raises(hs.BuildError, match="same expression"):
            s.perform(hs.gradients(y, [outside]))
        with pytest.raises(hs.RunError, match="same expression"):
            s.run(y, {x: 0, outside: 1})
    assert s.run(hs.cond(True, lambda: hs.add(1, 2, name="hidden"), lambda: hs.add(3, 4, name="hidden"))) == 3


def test_a_rendered_constant_is_not_one_of_the_bodys_own(s):
    x = s.perform(hs.render(2.0))
    y, _ = hs.scan(lambda c, _: hs.render(2.0).map(lambda two: (c * two * x, None)), 1.0, length=2)
    assert s.run(s.perform(hs.gradients(y, [x]))) == [16]


def test_a_loop_survives_a_pickle(s):
    y = pickle.loads(pickle.dumps(hs.grad(lambda x: hs.while_loop(lambda c: c < 10, lambda c: c * x, x))(2.0)))
    assert s.run(y) == 32


@pytest.mark.slow
@pytest.mark.numpy_engines
def test_a_long_loop_that_keeps_nothing_runs_in_flat_memory(s):
    n = s.perform(hs.placeholder([], np.int32))
    y = s.perform(hs.render(hs.scan(lambda c, _: (-c, c), np.ones(1000, np.float32), length=n)[0]))
    s.run(y, {n: 20_000})
    tracemalloc.start()
    assert s.run(y, {n: 20_001})[0] == -1
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6  # the ys would take 80 MB


@pytest.mark.slow
@pytest.mark.numpy_engines
def test_ctrl_c_ends_an_endless_loop(s):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    limit = s.perform(hs.placeholder([]))
    y = hs.while_loop(lambda x: x < limit, lambda x: hs.tanh(x) + 1, 0.0)
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        s.run(y, {limit: 5})
    signal.signal(signal.SIGINT, previous)
    assert s.run(y, {limit: 0.5}) == 1


def test_a_float16_gradient_goes_on_growing_past_2048_terms(s):
    w, ones = s.perform(hs.placeholder([], np.float16)), np.ones(10, np.float16)
    looped, _ = hs.scan(lambda total, x: (total + w * x, None), np.float16(0), np.float16([*ones, 2048]))
    flat = hs.add_n([w * np.float16(x) + at for at, x in enumerate([*ones, 2048])])
    assert [s.run(s.perform(hs.gradients(y, [w])), {w: 1}) for y in (looped, flat)] == [[2058], [2058]]


def test_a_body_may_close_over_an_op_that_only_a_file_knows():
    graph = hs.GraphDef([hs.NodeDef("m", "Mystery")])
    x, state = hs.run_build(hs.add_graph_def(graph).then(hs.tensor_from_name("m:2")))
    y, _ = hs.run_build(hs.render(hs.cond(True, lambda: hs.cast(x, np.float32), lambda: 1.0)), state)
    assert "m:2" in y.source.input


@pytest.mark.numpy_engines
def test_no_run_waits_for_a_producer_that_failed_in_a_loop(s):
    queue = s.perform(hs.make_queue(5, [np.float32], [[]]))
    item = s.perform(hs.dequeue(queue))
    step = lambda _, at: hs.enqueue(queue, [hs.gather([1.0], at)]).map(lambda put: (None, put))  # noqa: E731
    s.perform(hs.async_prod_nodes(s.perform(hs.scan_m(step, None, [7]))))
    for words in ("producer thread has failed", "would wait for ever"):
        with pytest.raises(hs.RunError, match=words):
            s.run(item)
