"""Who holds which memory. A variable is updated in place only while its cell says that nobody else holds its array.

Any other reader goes through `Cell.array`, which notes that the array has been handed out. Compiled code does the same
for the buffers that are `exposed`, and takes the rest from `Cell.held`.
"""

from __future__ import annotations

from bisect import bisect

import numpy as np

from tensorflow_hs.compiler.program import Call, Control, Native, Program, Step, Write, walk
from tensorflow_hs.compiler.views import Buffer
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.running.resources import Cell

LINE = 64  # bytes in a cache line


def recycled(cell: Cell, old: Array) -> Array:
    """The variable's own array if that is still `old` and nobody else holds it, or else a new one."""
    return old if cell.exclusive and cell.held is old else np.empty_like(old)


def claimed(cell: Cell) -> Array:
    """The variable's array, which is first replaced by a copy unless nobody else holds it."""
    if not cell.exclusive or cell.held is None:
        cell.write(np.array(cell.read(), order="C"))
        cell.exclusive = True
    assert cell.held is not None
    return cell.held


def exposed(program: Program) -> set[Buffer]:
    """The buffers that a kernel gets, and may keep; and those in use while other code may update a variable."""
    callers = [step for step in program.steps if any(isinstance(each, Call) for each in walk([step]))]
    writers = [place for place, step in enumerate(program.steps) if any(map(_may_write, walk([step])))]
    ends = program.last_uses()
    return {view.buffer for step in callers for view in step.inputs} | {
        buffer
        for place, step in enumerate(program.steps)
        if (following := bisect(writers, place)) < len(writers)
        for buffer in step.outputs
        if ends.get(buffer, -1) >= writers[following]
    }


def _may_write(step: Step) -> bool:
    """Apart from the program's own writes, which know what it holds."""
    if isinstance(step, Native):
        return bool(step.cells)
    if isinstance(step, Control):
        return any(isinstance(each, Write) for each in walk([step]))
    return isinstance(step, Call) and step.touches_variables


class Scratch:
    """The memory that the foreign calls of one session take turns in.

    A large block would come from the system each time, which first has to clear it.
    """

    def __init__(self) -> None:
        self._block = np.empty(0, np.uint8)

    def of(self, size: int) -> Array:
        """At least so many bytes, from the start of a cache line."""
        if self._block.size < size:
            self._block = np.empty(0, np.uint8)  # so that the old block and the new are never both held
            block = np.empty(size + LINE, np.uint8)
            self._block = block[-block.ctypes.data % LINE :][:size]
        return self._block
