"""A hot plan keeps every rule of a run."""

import re
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.compiler import pipeline
from tensorflow_hs.compiler.native.support import can_run_machine_code
from tensorflow_hs.engines import tiering
from tensorflow_hs.testing.engines import session_on


@pytest.fixture(params=[False, True], ids=["numpy", "native"])
def s(request):
    if request.param:
        pytest.importorskip("llvmlite")
    with session_on("hot" if request.param else "hot-numpy", seed=1) as session:
        yield session


@pytest.fixture
def native():
    pytest.importorskip("llvmlite")
    with hs.open_session(compile="now") as session:
        yield session


def test_the_plans_of_a_session_share_one_block_for_their_temporaries(native):
    x = native.perform(hs.placeholder([None, 64]))
    total = native.perform(hs.render(hs.reduce_sum(hs.tanh(x @ np.eye(64, dtype=np.float32)))))
    batches = [np.full((rows, 64), 100, np.float32) for rows in (4000, 8000, 2000)]
    assert [native.run(total, {x: batch}) for batch in batches] == [batch.size for batch in batches]
    tracemalloc.start()
    totals = [native.run(total, {x: batch}) for batch in batches]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert totals == [batch.size for batch in batches]
    assert peak < batches[2].nbytes / 10


def counter(s, size=3):
    v = s.perform(hs.initialized_variable(np.zeros(size, np.float32)))
    return v, s.perform(hs.assign(v, hs.read_value(v) + 1))


def test_a_fetch_beside_a_write_is_from_before_it_and_no_later_run_changes_it(s):
    v, step = counter(s)
    seen = [s.run((step, v))[1] for _ in range(4)]
    assert [each.tolist() for each in seen] == [[n] * 3 for n in range(4)]


@pytest.mark.parametrize(
    "laid_out",
    [
        np.asfortranarray,
        lambda x: np.repeat(x, 2, 1)[::-1, ::2],
        lambda x: np.broadcast_to(x[:1], x.shape),
        lambda x: np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    ],
    ids=["by columns", "strided", "broadcast", "misaligned"],
)
def test_a_feed_may_lie_in_memory_in_any_way(s, laid_out):
    x, data = s.perform(hs.placeholder([None, None], np.float64)), laid_out(np.arange(361.0).reshape(19, 19))
    np.testing.assert_array_equal(s.run(x @ x + hs.transpose(x) * 2, {x: data}), data @ data + data.T * 2)


def test_a_matrix_times_one_column_is_right_by_rows_and_by_columns(s):
    x, data = s.perform(hs.placeholder([3, 3])), np.arange(9, dtype=np.float32).reshape(3, 3)
    found = s.run([x @ x[:, :1], hs.transpose(x) @ x[:, :1]], {x: data})
    np.testing.assert_array_equal(found, [data @ data[:, :1], data.T @ data[:, :1]])


def test_a_write_is_not_fused_past_a_read_of_its_value(native):
    s = native
    x = s.perform(hs.placeholder([2, 2]))
    v, w = s.perform(hs.Build.replicate(2, hs.zero_initialized_variable([2, 2])))
    shared = s.perform(hs.render(x + 1))
    first = s.perform(hs.assign(v, shared * 2))
    product = s.perform(hs.with_control_dependencies(first, hs.render(hs.read_value(v) @ x)))
    s.run(s.perform(hs.assign(w, shared + product)), {x: [[7, 0], [0, 7]]})
    assert s.run(w).tolist() == [[120, 15], [15, 120]]


def test_a_buffer_is_not_reused_for_a_transposed_copy_of_itself(s):
    x, data = s.perform(hs.placeholder([2, 2])), np.float32([[1, 2], [3, 4]])
    assert s.run(hs.reshape(hs.transpose(x + 1), [-1]), {x: data}).tolist() == [2, 4, 3, 5]


def test_a_control_dependency_reads_after_the_write(s):
    v, step = counter(s)
    after = s.perform(hs.with_control_dependencies(step, hs.render(hs.read_value(v) * 10)))
    assert [[x[0] for x in s.run((v, after))] for _ in range(3)] == [[0, 10], [1, 20], [2, 30]]


def test_changing_a_result_or_a_feed_changes_nothing_else(s):
    v, x = s.perform(hs.zero_initialized_variable([3])), s.perform(hs.placeholder([3]))
    store, doubled, fed = s.perform(hs.assign(v, x)), s.perform(hs.render(x * 2)), np.ones(3, np.float32)
    fetches = [x, doubled, doubled, hs.reshape(doubled, [3, 1]), v, hs.constant([1.0, 1, 1])]
    for old in 0, 1:
        results = s.run((store, fetches), {x: fed})[1]
        for result, expected in zip(results, [1, 2, 2, 2, old, 1]):
            assert set(result.ravel()) == {expected}
            result[...] = -1
    fed[:] = 7
    assert s.run(v).tolist() == [1, 1, 1]


def test_variables_can_swap_and_transpose_themselves(s):
    start = np.arange(400, dtype=np.float32).reshape(20, 20)
    a, b = (s.perform(hs.initialized_variable(x)) for x in (start, -start))
    x, y = hs.read_value(a), hs.read_value(b)
    step = [s.perform(hs.assign(a, y)), s.perform(hs.assign(b, hs.transpose(x) + x[0]))]
    expected = start, -start
    for _ in range(5):
        s.run(step)
        expected = expected[1], expected[0].T + expected[0][0]
    np.testing.assert_array_equal(s.run((a, b)), expected)


def test_an_update_is_made_in_place_only_while_nobody_holds_the_old_value(native):
    kept = []

    class Keep(hs.Op):
        def infer(self, x):
            return x

        def kernel(self, x):
            kept.append(x)
            return x

    v, step = counter(native, 100_000)
    native.run(step)
    native.run(step)
    tracemalloc.start()
    native.run(step)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    for _ in range(2):
        native.run((step, hs.apply(Keep(), hs.read_value(v))))
        native.run(step)
    assert [set(x) for x in kept] == [{3}, {5}]


def test_an_error_names_the_node_and_the_line_and_stops_the_writes_after_it(s):
    v, index = s.perform(hs.zero_initialized_variable([])), s.perform(hs.placeholder([], np.int32))
    step = s.perform(hs.assign_add(v, 1.0))
    picked = s.perform(hs.render(hs.gather([1.0, 2.0], index, name="pick")))
    assert s.run((step, picked), {index: 1})[1] == 2
    with pytest.raises(hs.RunError, match=r"(?s)'pick'.*test_hot_plans\.py.*picked = "):
        s.run((step, picked), {index: 5})
    assert s.run(v) == 1


def test_feeds_whose_shapes_do_not_fit_each_other_are_an_error(s):
    x, y = s.perform(hs.placeholder([None])), s.perform(hs.placeholder([None]))
    with pytest.raises(hs.RunError, match="'total'"):
        s.run(hs.add(x, y, name="total") * 2, {x: [1, 2], y: [1, 2, 3]})


def test_a_variable_without_a_value_is_an_error_until_it_has_one(s):
    v = s.perform(hs.variable([2], name="late"))
    doubled = s.perform(hs.render(hs.read_value(v) * 2))
    with pytest.raises(hs.RunError, match="'late'"):
        s.run(doubled)
    s.run(s.perform(hs.assign(v, [1.0, 2.0])))
    assert s.run(doubled).tolist() == [2, 4]


def test_a_shape_may_be_fed(s):
    x, sizes = s.perform(hs.placeholder([6])), s.perform(hs.placeholder([2], np.int32))
    sums = s.perform(hs.render(hs.reduce_sum(hs.reshape(x * 2, sizes), 1) + 1))
    assert s.run(sums, {x: range(6), sizes: [2, 3]}).tolist() == [7, 25]
    assert s.run(sums, {x: range(6), sizes: [3, 2]}).tolist() == [3, 11, 19]


def test_threads_lose_no_update(s):
    v, step = counter(s, 200_000)
    with ThreadPoolExecutor(3) as pool:
        seen = list(pool.map(lambda _: np.unique(s.run((step, v))[1]).tolist(), range(30)))
    assert sorted(seen) == [[n] for n in range(30)]


def test_a_variable_is_read_again_after_a_wait_on_a_queue(s):
    v, step = counter(s)
    entered, gate = s.perform(hs.make_queue(1, [np.float32])), s.perform(hs.make_queue(1, [np.float32]))
    told = s.perform(hs.enqueue(entered, [hs.read_value(v)[0]]))
    (passed,) = s.perform(hs.with_control_dependencies(told, hs.dequeue(gate)))
    late = s.perform(hs.assign_add(v, hs.fill([3], passed)))
    waiting = threading.Thread(target=s.run, args=[late], daemon=True)
    waiting.start()
    s.run(s.perform(hs.dequeue(entered)))
    s.run(step)
    s.run(s.perform(hs.enqueue(gate, [10.0])))
    waiting.join(30)
    assert s.run(v).tolist() == [11] * 3


def test_seeded_random_ops_give_the_reference_engines_numbers(s):
    def draws(session):
        noise = session.perform(hs.random_normal([4])) * 2
        return [session.run(noise).tolist() for _ in range(3)]

    with hs.open_session(engine="reference", seed=1) as reference:
        assert draws(s) == draws(reference)


def test_adam_on_one_variable_is_one_loop_and_the_step_one_foreign_call(native):
    w, x = native.perform(hs.initialized_variable(np.ones((5, 7), np.float32))), native.perform(hs.placeholder([3, 5]))
    step = native.perform(hs.minimize_with(hs.adam(0.1), hs.reduce_sum(hs.tanh(x @ hs.read_value(w))), [w]))
    plan, code = native.explain(step, {x: np.ones((3, 5))}).split("def run")
    assert "MatMul(" in plan
    assert len(re.findall(r"machine_code\d+\(", code)) == 1
    assert "kernel" not in code
    assert "-> float32[5, 7], float32[5, 7], float32[5, 7]" in code
    assert (native.run(w) == 1).all()


def test_a_plan_goes_through_each_tier_once(monkeypatch):
    monkeypatch.setattr(tiering.Tier, "price", lambda *_: 0)
    compiled, compile_plan = [], pipeline.compile_plan
    monkeypatch.setattr(pipeline, "compile_plan", lambda *a, **k: compiled.append(k) or compile_plan(*a, **k))
    with hs.open_session() as s:
        x = s.perform(hs.placeholder([None]))
        total = s.perform(hs.render(hs.reduce_sum(x * 2)))
        assert {s.run(total, {x: [1, 2]}) for _ in range(10)} == {6}
    assert [each["native"] for each in compiled] == [False, True][: 1 + can_run_machine_code()]


def test_a_long_compilation_is_logged_and_a_short_one_is_not(monkeypatch, caplog):
    with session_on("hot-numpy") as s:
        monkeypatch.setattr(pipeline, "LONG", 1000)
        s.run(hs.constant(1.0) + 1)
        assert not caplog.records
        monkeypatch.setattr(pipeline, "LONG", 0)
        s.run(hs.constant(1.0) * 2)
    assert re.match(r"Compiling a plan of \d+ nodes to numpy took", *caplog.messages)


def test_a_debugger_does_not_make_a_held_value_be_overwritten(native):
    def debugger(frame, *_):
        assert frame.f_locals is not None
        return debugger

    v, step = counter(native, 999)
    shape, before = native.perform(hs.placeholder([2], np.int32)), sys.gettrace()
    sys.settrace(debugger)
    try:
        seen = [native.run([step, hs.reshape(hs.read_value(v), shape)], {shape: [3, 333]})[1] for _ in range(3)]
    finally:
        sys.settrace(before)
    assert [set(x.flat) for x in seen] == [{0}, {1}, {2}]


def test_a_plan_that_cannot_be_compiled_still_runs(monkeypatch):
    monkeypatch.setattr(tiering.Tier, "price", lambda *_: 0)
    monkeypatch.setattr(pipeline, "compile_plan", lambda *a, **k: 1 / 0)
    with hs.open_session() as s, pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        v, step = counter(s)
        for _ in range(10):
            s.run(step)
        assert s.run(v).tolist() == [10] * 3


def test_a_short_script_loads_no_compiler():
    script = """if True:
        import sys, tensorflow_hs as hs
        with hs.open_session() as s:
            step = s.perform(hs.initialized_variable(0.0).bind(lambda v: hs.assign_add(v, 1.0)))
            for _ in range(20):
                s.run(step)
        print([name for name in sys.modules if ".compiler" in name or "llvm" in name])
    """
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(hs.__file__).parents[1], capture_output=True)
    assert done.stdout.strip() == b"[]", done.stderr
