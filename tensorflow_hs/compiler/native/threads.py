"""Runs a list of kernels in one foreign call, on all cores.

The caller posts a kernel's tasks on a board and starts on them itself; workers take what they can. So a worker that is
asleep, or has no core, delays nothing. Workers poll, giving way to any other thread, until about a millisecond after
the call. How work is cut into tasks never depends on the number of threads, so neither do results.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tensorflow_hs.compiler.native.code import Kernel
from tensorflow_hs.compiler.native.machine import load

MOST_ARGUMENTS = 64
LINE = 64  # bytes in a cache line
_PATIENCE = 1000  # polls, of about a microsecond each

_runtime = load(
    (files(__package__) / "threads.ll")
    .read_text()
    .replace("yield_processor", "SwitchToThread" if os.name == "nt" else "sched_yield")
    .replace("MOST_ARGUMENTS", str(MOST_ARGUMENTS))
    .replace("DATA_FIELD", str(object.__basicsize__))  # numpy's ABI puts an array's data pointer after the header
)
_serve = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(_runtime.address("serve"))
_run = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.py_object, ctypes.c_int64, ctypes.c_int64)(
    _runtime.address("run")
)


def thread_count() -> int:
    """The cores that this process may use, or `$OMP_NUM_THREADS` if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(wanted))) if wanted.isdecimal() else cores


class _Workers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.board = (ctypes.c_int64 * 8)()
        self._unborn = list(range(1, thread_count()))
        self._asleep: list[threading.Lock] = []

    def wake(self, count: int) -> None:
        # A list's pop is atomic, so of two callers only one gets a worker. No thread may start while Python exits.
        with suppress(IndexError, RuntimeError):
            for _ in range(min(count, len(self._asleep) + len(self._unborn))):
                if self._asleep:
                    self._asleep.pop().release()
                else:
                    threading.Thread(target=self._work, name=f"tensorflow_hs-{self._unborn.pop()}", daemon=True).start()

    def _work(self, _keeps_the_code_alive: object = _runtime) -> None:
        board, alarm = self.board, threading.Lock()
        alarm.acquire()
        while True:
            _serve(board, _PATIENCE)
            self._asleep.append(alarm)
            alarm.acquire()


_workers = _Workers()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.reset)


class Launch(NamedTuple):
    """A kernel and its arguments, each the position of an array and an offset into it in bytes."""

    kernel: Kernel
    arguments: Sequence[tuple[int, int]]


class Batch:
    """Kernels that run one after the other, without the GIL. Nothing checks the arrays that it is called with.

    With `scratch`, offsets into the first array count from its first whole cache line.
    """

    def __init__(self, launches: Sequence[Launch], *, scratch: bool = False) -> None:
        self._scratch = tuple.__basicsize__ if scratch else 0
        self._loaded = {code: load(code) for code in {launch.kernel.code for launch in launches}}
        addresses = {code: loaded.address() for code, loaded in self._loaded.items()}
        words: list[int] = []
        for kernel, arguments in launches:
            assert 0 < len(arguments) <= MOST_ARGUMENTS
            if kernel.tasks:
                words += addresses[kernel.code], kernel.tasks, len(arguments)
                for position, offset in arguments:
                    words += tuple.__basicsize__ + position * tuple.__itemsize__, offset
        self._table = (ctypes.c_int64 * (len(words) + 1))(*words)
        self._helpers = max(launch.kernel.tasks for launch in launches) - 1

    def __call__(self, *arrays: NDArray[Any]) -> None:
        if self._helpers:
            _workers.wake(self._helpers)
        _run(_workers.board, self._table, arrays, self._scratch, self._helpers)


def launch(kernel: Kernel, *arrays: NDArray[Any]) -> None:
    """Runs one kernel on C-contiguous arrays."""
    assert all(isinstance(array, np.ndarray) and array.flags.c_contiguous for array in arrays)
    Batch([Launch(kernel, [(position, 0) for position in range(len(arrays))])])(*arrays)
