"""How many workers are worth using just now.

A kernel ends with its last task, so one thread that has to share its core with another process stalls all the rest.
It shows as less processor time than the threads asked for. A worker then stands down, and is tried again later.
"""

from __future__ import annotations

_SLACK = 0.3  # cores that may be missing; a thread that shares its core misses half of one
_MOST_CREDIT, _TRIAL_CREDIT = 0.02, 0.002  # seconds of processor time that may be missing beyond that
_LEAST_PAUSE, _MOST_PAUSE = 0.02, 1.0


class Allowance:
    """Times are in seconds. Threads may share one without a lock, since it affects only speed."""

    def __init__(self, most: int) -> None:
        self._most = self._workers = most
        self._credit, self._on_trial = _MOST_CREDIT, False
        self._pause, self._next_trial = _LEAST_PAUSE, 0.0

    def workers(self, now: float) -> int:
        if self._workers < self._most and now > self._next_trial:
            self._workers = min(self._workers + 1, self._most)
            self._credit, self._on_trial, self._next_trial = _TRIAL_CREDIT, True, now + _LEAST_PAUSE
        return self._workers

    def record(self, now: float, workers: int, elapsed: float, processor_time: float) -> None:
        """Takes note of a call that so many workers have helped with."""
        self._credit += processor_time - (1 + workers - _SLACK) * elapsed
        if self._credit >= _MOST_CREDIT:
            self._credit, self._on_trial = _MOST_CREDIT, False
        elif self._credit < 0:
            self._pause = min(2 * self._pause, _MOST_PAUSE) if self._on_trial else _LEAST_PAUSE
            self._workers, self._credit, self._next_trial = workers - 1, _TRIAL_CREDIT, now + self._pause
