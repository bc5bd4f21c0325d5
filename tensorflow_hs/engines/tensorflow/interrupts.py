"""Lets Ctrl-C end a loop. Python sees no signal while TensorFlow runs, and TensorFlow cannot be told to drop one run.

So the run takes place in another thread, and beside its work it waits for a flag: true from itself once that work is
done, or false from us, which fails it.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any

import numpy as np

from tensorflow_hs.errors import extra

with extra("tensorflow"):
    import tensorflow as tf


class Interruptible:
    """One set of fetches and targets in a session."""

    def __init__(self, session: Any, fetches: Sequence[Any], targets: Sequence[Any]) -> None:
        self._session = session
        with session.graph.as_default(), tf.name_scope("TensorFlow.interrupt"):
            queue, self._flags = tf.queue.FIFOQueue(2, [tf.bool], [()]), tf.compat.v1.placeholder(tf.bool, [None])
            watch = tf.raw_ops.Assert(
                condition=tf.reduce_all(queue.dequeue_many(tf.size(self._flags))), data=["Ctrl-C"]
            )
            self._stop, self._clear = queue.enqueue(False), queue.dequeue_many(queue.size())
            done = [tf.identity(x) for x in fetches]  # waiting for the node of a fed tensor would run it
            with session.graph.control_dependencies([*done, *targets]):
                self._wanted = fetches, [*targets, watch, queue.enqueue_many([self._flags])]

    def run(self, feeds: Mapping[Any, Any]) -> Any:
        if threading.current_thread() is not threading.main_thread():  # which alone gets signals
            return self._session.run(self._wanted, {**feeds, self._flags: np.ones(0, bool)})
        outcome: Future[Any] = Future()

        def work() -> None:
            try:
                if outcome.set_running_or_notify_cancel():
                    outcome.set_result(self._session.run(self._wanted, {**feeds, self._flags: np.ones(1, bool)}))
            except Exception as error:
                outcome.set_exception(error)

        try:
            threading.Thread(target=work, daemon=True).start()
            wait([outcome])
        except BaseException:
            if not outcome.cancel():
                self._session.run(self._stop)
                wait([outcome])
                self._session.run(self._clear)
            raise
        return outcome.result()
