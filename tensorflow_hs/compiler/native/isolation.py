"""LLVM works on a thread of its own, where neither Ctrl-C, nor a fork, nor a small stack can break it.

Python raises a signal's exception only in the main thread. Inside llvmlite it could leave a lock held, or an object
with two owners.
"""

from __future__ import annotations

import _thread
import atexit
import logging  # noqa: F401 - so that a fork waits for the job before it takes logging's lock, which the job may need
import os
import threading
from collections.abc import Callable
from typing import TypeVar

A = TypeVar("A")

STACK_BYTES = 16 << 20  # LLVM recurses, and musl's default is 128 KiB

_working = threading.RLock()
_local = threading.local()


def isolated(job: Callable[[], A]) -> A:
    """Does the job on another thread, one job at a time. Ctrl-C takes effect when it has ended."""
    if hasattr(_local, "is_isolated"):
        return job()
    results: list[A] = []
    errors: list[BaseException] = []
    done = threading.Lock()

    def work() -> None:
        _local.is_isolated = True
        with _working:
            try:
                results.append(job())
            except BaseException as error:
                errors.append(error)
        done.release()

    done.acquire()
    try:
        start_thread(work)
    except RuntimeError:  # no thread may start while Python exits, or past the system's limit
        with _working:
            return job()
    try:
        done.acquire()
    except BaseException:
        _wait_for_the_job()  # a second Ctrl-C, in an import that races with the job's, could leave Python's lock held
        raise
    if errors:
        raise errors.pop()
    return results.pop()


def start_thread(target: Callable[[], object]) -> None:
    """Starts a daemon with a large stack. `threading.Thread` would wait for it in a way that Ctrl-C can break."""
    usual = _thread.stack_size(STACK_BYTES)
    try:
        _thread.start_new_thread(target, ())
    finally:
        if usual != STACK_BYTES:  # which another thread has set just now, and will put back
            _thread.stack_size(usual)


def _wait_for_the_job() -> None:
    with _working:
        pass


atexit.register(_wait_for_the_job)  # LLVM's globals must not be destroyed while it works
if hasattr(os, "register_at_fork"):  # so that no child inherits a job, or an import, that is half done
    os.register_at_fork(before=_working.acquire, after_in_parent=_working.release, after_in_child=_working.release)
