"""Ctrl-C, a failure or another thread can strike at any moment, and leaves nothing half done."""

import gc
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import tensorflow_hs as hs

pytestmark = pytest.mark.numpy_engines


def is_interrupted(work, moment):
    """Strikes where Python looks for signals: as a function starts, and after a built-in returns."""
    moments = itertools.count()

    def strike(frame, event, _):
        if event in ("call", "c_return") and "tensorflow_hs/" in frame.f_code.co_filename and next(moments) == moment:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt), np.errstate():
        sys.setprofile(strike)
        work()
    sys.setprofile(None)
    return next(moments) > moment


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # some strike a generator as it closes
def test_after_ctrl_c_at_any_moment_of_a_run_every_thread_can_go_on(s):
    v = s.perform(hs.initialized_variable(0))
    tick = s.perform(hs.assign_add(v, 1))
    s.run(tick)
    pool = ThreadPoolExecutor(1)
    for moment in itertools.count():
        before = s.run(v)
        if not is_interrupted(lambda: s.run((tick, hs.read_value(v) + moment + 1)), moment):  # noqa: B023
            break
        assert pool.submit(s.run, v).result(30) in (before, before + 1)
        assert gc.isenabled()
    assert moment > 200
    pool.shutdown()


def test_a_restore_that_fails_on_the_way_changes_nothing(tmp_path):
    def variables(values):
        return hs.Session.traverse(hs.initialized_variable, values)

    hs.run_session(variables([1.0, np.inf, 1.0]).then(hs.save(tmp_path / "run")))
    with hs.open_session(tracer=hs.check_numerics) as s:
        made = s.perform(variables([0.0] * 3))
        with pytest.raises(hs.RunError, match="infinity"):
            s.perform(hs.restore(tmp_path / "run"))
        assert s.run(made) == [0, 0, 0]


def test_threads_that_run_while_the_session_closes_are_told_so(s):
    tick = s.perform(hs.initialized_variable(0).bind(lambda v: hs.assign_add(v, 1)))
    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(s.perform, hs.Session.replicate_(10**9, hs.run_(tick))) for _ in range(3)]
        s.perform(hs.Session.replicate_(200, hs.run_(tick)))
        s.close()
    assert all("closed" in str(worker.exception()) for worker in workers)


def test_a_run_does_not_wait_for_a_failed_thread_to_empty_its_queue(s):
    queue, unset = s.perform(hs.make_queue(1, [np.float32])), s.perform(hs.variable([], name="unset"))
    put, [item] = s.perform(hs.enqueue(queue, [1.0])), s.perform(hs.dequeue(queue))
    s.perform(hs.async_prod_nodes(s.perform(hs.assign_add(unset, item))))
    for _ in range(2):
        with pytest.raises(hs.RunError, match="unset"):
            s.perform(hs.Session.replicate_(3, hs.run_(put)))
