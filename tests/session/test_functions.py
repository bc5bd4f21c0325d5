"""`function` and `s.function`."""

import dataclasses
import os
import subprocess
import sys

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.session import functions


@pytest.mark.slow
def test_scipy_minimizes_a_function_of_ours():
    optimize = pytest.importorskip("scipy.optimize")
    valley = hs.function(hs.value_and_grad(lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2))
    assert optimize.minimize(valley, [-1.2, 1], jac=True).x == pytest.approx([1, 1], abs=1e-5)


def test_nests_go_in_and_come_out():
    f = hs.function(lambda p, *, scale: {"sum": (p["a"] + p["b"][1]) * scale, "none": None})
    assert f({"a": np.float64(1), "b": (0, 2)}, scale=10) == {"sum": 30, "none": None}
    assert f({"b": (0, 5), "a": np.float64(2)}, scale=0.5) == {"sum": 3.5, "none": None}


def test_a_setting_that_changes_gets_another_graph():
    @dataclasses.dataclass
    class Settings:
        how: str
        axis: int

    f, settings = (
        hs.function(lambda x, c: hs.squeeze(getattr(hs, c.how)(x, c.axis, True), c.axis)),
        Settings("reduce_sum", 0),
    )
    x = np.int32([[1, 2], [3, 4]])
    assert f(x, settings).tolist() == [4, 6]
    settings.axis = 1
    assert f(x, settings).tolist() == [3, 7]


def test_a_number_that_does_not_fit_is_refused_and_never_wrapped():
    f = hs.function(hs.add)
    assert f(np.uint8([1]), 3).tolist() == [4]
    with pytest.raises(hs.DTypeError, match="300"):
        f(np.uint8([1]), 300)
    assert (f(np.int64(1), 1), f(np.int64(1), 2**40), f(1, 2**40)) == (2, 2**40 + 1, 2**40 + 1)


def test_an_argument_must_have_its_declared_shape():
    with pytest.raises(hs.ShapeError, match=r"\[\?, 2\]"):
        hs.function(hs.reduce_sum, [[None, 2]])(np.ones((2, 3)))
    with pytest.raises(hs.BuildError, match="for each argument"):
        hs.function(hs.reduce_sum, [None, 2])


def test_only_so_many_graphs_are_kept_and_none_joins_the_sessions(s, monkeypatch):
    monkeypatch.setattr(functions, "MOST_BUILT", 2)
    built = []
    f = s.function(lambda x: built.append(x.shape[0]) or hs.reduce_sum(x))
    assert [f(np.ones(n)) for n in (1, 2, 1, 3, 1, 2)] == [1, 2, 1, 3, 1, 2]
    assert built == [1, 2, 3, 2]
    assert len(s.perform(hs.get_state()).rendered_node_defs) == 0


def test_every_write_of_a_sessions_function_runs_whatever_it_gives(s):
    w = s.perform(hs.initialized_variable(0.0))

    @hs.Build.do
    def train(target):
        loss = hs.square(hs.read_value(w) - target)
        yield from hs.minimize_with(hs.gradient_descent(0.25), loss, [w])
        return loss, w

    step = s.function(train)
    assert step(4.0) == (16, 0)
    s.perform(hs.initialized_variable(1.0))
    assert (step(4.0), s.run(w)) == ((4, 2), 3)
    with pytest.raises(hs.BuildError, match=r"s\.function"):
        hs.function(train)(4.0)
    with pytest.raises(hs.BuildError, match="optimizer"):
        s.function(lambda x: hs.minimize_with(hs.adam(), x * hs.read_value(w), [w]))(1.0)


def test_a_session_may_start_from_a_state():
    v, state = hs.run_build(hs.initialized_variable(3))
    assert [hs.run_session(hs.run(v), state=state) for _ in range(2)] == [3, 3]


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_another_threads_run_raises_and_any_other_runs():
    program = """
import os, signal, threading, tensorflow_hs as hs
entered, leave = threading.Event(), threading.Event()
class Slow(hs.Elementwise):
    def kernel(self, x):
        entered.set(), leave.wait()
        return x
def child():
    if not (pid := os.fork()):
        signal.alarm(20)
        try:
            os._exit(int(s.run(hs.add(1, 2))))
        except hs.RunError:
            s.close()
            os._exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
with hs.open_session() as s:
    assert child() == 3
    threading.Thread(target=s.run, args=[hs.apply(Slow(), 1.0)]).start()
    entered.wait()
    code = child()
    leave.set()
    assert code == 7
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)


def test_a_product_of_python_integers_does_not_wrap():
    assert hs.function(lambda x, n: x * n**2)(np.float32(1), 50_000) == 2.5e9


def test_a_number_argument_can_be_differentiated_by_and_warns_of_an_if():
    assert hs.function(lambda x: hs.gradients(3 * x * x, [x]))(1.0) == [6]
    with pytest.warns(UserWarning, match="cond"):
        hs.function(lambda n: 1 if n == 0 else 2)(0)


def test_a_sessions_function_does_not_run_while_a_body_is_built(s):
    count = s.perform(hs.initialized_variable(0))
    tick = s.function(lambda: hs.assign_add(count, 1))
    with pytest.raises(hs.BuildError, match="would run once"):
        s.function(lambda x: (tick(), x))(1.0)
