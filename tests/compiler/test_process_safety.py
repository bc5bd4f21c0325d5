"""Compiling never takes the process down. Each case has a process of its own, in case it does."""

import _thread
import os
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from tensorflow_hs.compiler.native import isolation, support

pytest.importorskip("llvmlite")

PRELUDE = """
import faulthandler, os, signal, sys, threading, time, warnings
import numpy as np, tensorflow_hs as hs

def compiled(size):
    "Runs a plan that is new for each size, and tells whether it was machine code."
    with hs.open_session(compile="now") as s:
        x = s.perform(hs.placeholder([size, 300]))
        y, feeds = hs.reduce_sum(hs.relu(x @ np.ones((300, 64), "f"))), {x: np.ones((size, 300), "f")}
        assert s.run(y, feeds) == size * 300 * 64
        return "machine_code" in s.explain(y, feeds)
"""


def run(script):
    command = [sys.executable, "-c", f"{PRELUDE}\nif True:{script}"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=120)
    if done.returncode == 77:
        pytest.skip(done.stdout)
    assert done.returncode == 0, done.stderr[-2000:]


@pytest.mark.parametrize("name", ["TUPLE_ITEMS", "ARRAY_DATA"])
def test_an_unknown_layout_gives_a_warning_and_no_machine_code(monkeypatch, name):
    with warnings.catch_warnings(action="error"):
        assert support.can_run_machine_code.__wrapped__()
    monkeypatch.setattr(support, name, getattr(support, name) - 8)
    with pytest.warns(RuntimeWarning, match="lays out its objects"):
        assert not support.can_run_machine_code.__wrapped__()


def test_a_job_is_done_even_where_no_thread_may_start(monkeypatch):
    def refuse(*_):
        raise RuntimeError("can't start new thread")

    assert isolation.isolated(_thread.get_ident) != _thread.get_ident()
    monkeypatch.setattr(_thread, "start_new_thread", refuse)
    assert isolation.isolated(_thread.get_ident) == _thread.get_ident()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs prctl")
def test_where_memory_may_not_be_made_executable_a_warning_comes_and_numpy_does_the_work():
    run("""
        import ctypes
        SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        if ctypes.CDLL(None).prctl(SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
            print("this kernel cannot refuse executable memory")
            sys.exit(77)
        with warnings.catch_warnings(record=True, action="always") as seen:
            assert not compiled(10) and not compiled(11)
        assert ["executable memory" in str(each.message) for each in seen] == [True]
    """)


@pytest.mark.slow
def test_a_small_stack_is_enough_to_compile_and_to_run():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        def main():
            with hs.open_session(compile="now") as s:
                a, b = (s.perform(hs.placeholder([512, n])) for n in (1024, 2048))
                y = s.run(hs.matmul(a, b, transpose_a=True), {a: np.ones(a.shape, "f"), b: np.ones(b.shape, "f")})
                return (y == 512).all()
        threading.stack_size(128 << 10)
        assert ThreadPoolExecutor().submit(main).result()
        assert threading.stack_size() == 128 << 10
    """)


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_at_any_call_of_llvm_leaves_every_thread_able_to_compile():
    run("""
        from concurrent.futures import ThreadPoolExecutor
        import llvmlite.binding as llvm
        signal.signal(signal.SIGINT, signal.default_int_handler)
        calls_left = -1
        def count():
            global calls_left
            calls_left -= 1
            if calls_left == 0:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.01)
        llvm.ffi.register_lock_callback(count, lambda: None)
        for size in range(1, 40, 3):
            calls_left = size
            try:
                compiled(size)
                time.sleep(30)
            except KeyboardInterrupt:
                assert ThreadPoolExecutor().submit(compiled, size).result(30)
            else:
                sys.exit("no interrupt came")
    """)


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_another_thread_compiles_can_compile():
    run("""
        import llvmlite.binding as llvm
        inside = threading.Event()
        llvm.ffi.register_lock_callback(lambda: inside.set() or time.sleep(0.002), lambda: None)
        for size in (1, 2):
            inside.clear()
            (thread := threading.Thread(target=compiled, args=[size])).start()
            inside.wait()
            if not (child := os.fork()):
                inside = threading.Event()
                faulthandler.dump_traceback_later(100, exit=True)
                os._exit(not compiled(100 + size))
            assert os.waitpid(child, 0)[1] == 0
            thread.join()
    """)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_waits_for_a_job_that_logs():
    script = """
import os, threading, time
from tensorflow_hs.compiler.native.isolation import isolated
import logging
started = threading.Event()
def job():
    started.set()
    time.sleep(0.2)
    logging.getLogger("job")
threading.Thread(target=isolated, args=[job]).start()
started.wait()
if not os.fork():
    os._exit(0)
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
