"""Runs a kernel on all cores.

The caller posts a kernel's tasks on a board and starts on them itself; workers take what they can. So a worker that is
asleep delays nothing. Workers poll, giving way to any other thread, until about a millisecond after the call.
How work is cut into tasks never depends on the number of threads, so neither do results.
"""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from importlib.resources import files
from time import perf_counter, process_time
from typing import TypeVar

import numpy as np

from tensorflow_hs.compiler.native.allowance import Allowance
from tensorflow_hs.compiler.native.code import WORKSPACE
from tensorflow_hs.compiler.native.isolation import start_thread
from tensorflow_hs.compiler.native.machine import load
from tensorflow_hs.compiler.ownership import LINE

A = TypeVar("A")

_PATIENCE = 1000  # polls, of about a microsecond each
_WAKING = 2e-4  # seconds that a worker may take to wake
_WANTED, _ALLOWED = 5, 7  # the words of the board that say how many workers are wanted, and how many may serve

runtime = load(
    (files(__package__) / "threads.ll")
    .read_text()
    .replace("yield_processor", "SwitchToThread" if os.name == "nt" else "sched_yield")
)
_ADDRESS, _NUMBER = ctypes.c_void_p, ctypes.c_int64
_serve = ctypes.CFUNCTYPE(None, _ADDRESS, _ADDRESS, _NUMBER, _NUMBER)(runtime.address("serve"))


def thread_count() -> int:
    """The cores that this process may use, or `$OMP_NUM_THREADS` if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(wanted))) if wanted.isdecimal() else cores


class _Workspace(threading.local):
    def __init__(self) -> None:
        self._block = np.empty(WORKSPACE + LINE, np.uint8)
        self.address = _ADDRESS(self._block.ctypes.data + -self._block.ctypes.data % LINE)


class _Workers:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.board, self.allowance = (ctypes.c_int64 * 8)(), Allowance(thread_count() - 1)
        self._unborn = dict.fromkeys(range(thread_count() - 1), True)
        self._asleep: dict[int, threading.Lock] = {}

    def call(self, wanted: int, code: Callable[..., A], *arguments: object) -> A:
        """Calls `code(board, workspace, helpers, *arguments)`, with up to `wanted` workers awake to help it."""
        helpers = 0
        if wanted:
            start = perf_counter()
            self.board[_ALLOWED] = allowed = self.allowance.workers(start)
            helpers = min(wanted, allowed)
        if not helpers:
            return code(self.board, _workspace.address, 0, *arguments)
        waking, used = _WAKING * self._wake(helpers), process_time()
        result = code(self.board, _workspace.address, helpers, *arguments)
        end = perf_counter()
        self.allowance.record(end, helpers, max(end - start - waking, 0), process_time() - used)
        return result

    def _wake(self, count: int) -> int:
        """Makes sure that the first workers are serving, and tells how many of them were not."""
        woken = 0
        for number in range(count) if self._asleep or self._unborn else ():
            if alarm := self._asleep.get(number):
                woken += 1
                with suppress(RuntimeError):  # it has rung already
                    alarm.release()
            elif self._unborn.pop(number, False):  # which is atomic, so only one caller starts it
                woken += 1
                with suppress(RuntimeError):  # no thread may start while Python exits
                    start_thread(partial(self._work, number))
        return woken

    def _work(self, number: int, _keeps_the_code_alive: object = runtime) -> None:
        board, alarm = self.board, threading.Lock()
        alarm.acquire()
        while True:
            _serve(board, _workspace.address, number, _PATIENCE)
            self._asleep[number] = alarm
            if not (board[_WANTED] and number < board[_ALLOWED]):  # or a call began while this waited for the GIL
                alarm.acquire()
            del self._asleep[number]


workers, _workspace = _Workers(), _Workspace()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=workers.reset)
