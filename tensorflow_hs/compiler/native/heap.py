"""Hands out parts of one block of memory, by first fit. A size may vary, so a part fits only if it always does."""

from __future__ import annotations

from bisect import insort

from tensorflow_hs.compiler.sizes import lower, same, typical


class Heap:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def take(self, size: int) -> int:
        for at, (start, stop) in enumerate(self._gaps):
            spare = stop - start - size
            if lower(spare) >= 0:
                self._gaps[at : at + 1] = [] if same(spare, 0) else [(start + size, stop)]
                return start
            if same(stop, self.size) and lower(-spare) >= 0:
                del self._gaps[at]
                break
        else:
            start = self.size
        self.size = start + size
        return start

    def give(self, start: int, size: int) -> None:
        stop = start + size
        for gap in [gap for gap in self._gaps if same(gap[1], start) or same(gap[0], stop)]:
            self._gaps.remove(gap)
            start, stop = (gap[0], stop) if same(gap[1], start) else (start, gap[1])
        insort(self._gaps, (start, stop), key=lambda gap: typical(gap[0]))
