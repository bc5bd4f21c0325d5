import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tensorflow_hs.compiler.native.code import Function

TASKS, LENGTH = 24, 5000


@pytest.fixture(scope="module")
def count_up():
    """Adds one to each element, a part in each task: a task that is lost or done twice shows."""
    pytest.importorskip("llvmlite")
    from tensorflow_hs.compiler.native.driver import Place, Row, Table  # noqa: PLC0415

    f = Function()
    part = f.argument(0, np.int64) + f.task * LENGTH
    for index, lanes in f.vectors(LENGTH, 16):
        part.store(index, part.load(index, lanes) + 1)
    table = Table([Row(f.kernel(), TASKS, [Place(2)])] * 10, registers=3)

    def run(_=None):
        counts = np.zeros(TASKS * LENGTH, np.int64)
        for _ in range(30):
            table((), np.empty(64, np.uint8), counts)
        return set(counts.tolist())

    return run


def test_each_task_is_done_once_even_when_threads_compete_for_the_workers(count_up):
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count_up, range(6))) == [{300}] * 6


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_that_is_forked_while_kernels_run_can_run_them_too(count_up):
    child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(count_up() != {300}), daemon=True)
    with ThreadPoolExecutor(1) as pool:
        busy = pool.map(count_up, range(3))
        child.start()
        assert list(busy) == [{300}] * 3
    child.join(30)
    assert child.exitcode == 0
