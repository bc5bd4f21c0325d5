"""Runs a table of kernels in one foreign call, without the GIL. `driver.ll` walks it.

A row has an action, a number and arguments. Each argument is a register plus an offset. Register 0 holds zero, the
next ones the addresses of the arrays that the table is called with, and the rest are for loops.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from importlib.resources import files
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.compiler.native import threads
from tensorflow_hs.compiler.native.code import Kernel
from tensorflow_hs.compiler.native.machine import load
from tensorflow_hs.compiler.native.support import ARRAY_DATA, TUPLE_ITEMS
from tensorflow_hs.compiler.sizes import Size, upper
from tensorflow_hs.graph.dtypes import Array

FUEL = 1 << 27
"""The work that loops do between two looks for Ctrl-C. It is counted in bytes touched: some hundredths of a second."""
_HEAD = 3

_driver = load(
    (files(__package__) / "driver.ll")
    .read_text()
    .replace("TUPLE_ITEMS", str(TUPLE_ITEMS))
    .replace("ARRAY_DATA", str(ARRAY_DATA))
    .replace("FUEL", str(FUEL))
)
_ADDRESS, _NUMBER = ctypes.c_void_p, ctypes.c_int64
_run = ctypes.CFUNCTYPE(_NUMBER, _ADDRESS, _ADDRESS, _NUMBER, _ADDRESS, ctypes.py_object, _NUMBER, _NUMBER)(
    _driver.address("run")
)


class Action(IntEnum):
    """What a row does, if it does not run a kernel for its number of tasks."""

    END = 0
    MOVE = 1
    """Puts the arguments into the registers from its number on."""
    IF_ZERO = 2
    """Goes to the row of its number if the argument is zero."""
    UNLESS = 3
    """Likewise, if the argument is the address of a false boolean."""
    REPEAT = 4
    """Goes back to the row of its number, and spends as much fuel as the argument says."""
    CHECK = 5
    """Stops with a report if the first argument is the address of a false boolean."""
    COPY = 6
    """Copies its number of bytes to the first argument from the second."""


class Place(NamedTuple):
    register: int
    offset: int = 0

    def after(self, distance: int) -> Place:
        return Place(self.register, self.offset + distance)


@dataclass
class Row:
    action: Action | Kernel
    number: int = 0
    arguments: Sequence[Place] = (Place(0),)
    report: Callable[[Sequence[int], Sequence[int]], Any] | None = field(default=None, kw_only=True)
    """For a check. It takes the sizes that vary and the arguments, and raises."""


def head_bytes(registers: int, rows: Sequence[Row]) -> int:
    """The start of the scratch memory, which the driver keeps for itself."""
    return 8 * (registers + 1 + max(len(row.arguments) for row in rows))


class Table:
    """Call it with the sizes that vary, the scratch memory and the other arrays. Nothing checks them.

    One thread may use it at a time.
    """

    def __init__(self, rows: Sequence[Row], registers: int, sizes: int = 0) -> None:
        rows = [*rows, Row(Action.END)]
        kernels = [row.action for row in rows if isinstance(row.action, Kernel)]
        self._loaded = {code: load(code) for code in dict.fromkeys(kernel.code for kernel in kernels)}
        addresses = {code: loaded.address() for code, loaded in self._loaded.items()}
        starts = list(accumulate((3 + 2 * len(row.arguments) for row in rows), initial=_HEAD + sizes))
        words = [threads.runtime.address("share"), threads.runtime.address("want"), registers, *[0] * sizes]
        for at, row in enumerate(rows):
            jumps = row.action in (Action.IF_ZERO, Action.UNLESS, Action.REPEAT)
            words.append(addresses[row.action.code] if isinstance(row.action, Kernel) else row.action.value)
            words += starts[row.number] if jumps else ~at if row.report else row.number, len(row.arguments)
            words += (word for place in row.arguments for word in place)
        self._rows, self._registers, self._start = rows, registers, starts[0]
        self._helpers = max([1, *(upper(kernel.tasks) for kernel in kernels)]) - 1
        self._words = np.array([0 if isinstance(word, Size) else word for word in words], np.int64)
        self._address = _ADDRESS(self._words.ctypes.data)

        names = [f"n{place}" for place in range(sizes)]
        texts = dict(enumerate(names, _HEAD)) | {at: repr(x) for at, x in enumerate(words) if isinstance(x, Size)}
        distinct = {text: number for number, text in enumerate(dict.fromkeys(texts.values()))}
        self._sizes: tuple[int, ...] = ()
        self._evaluate = eval(f"lambda {', '.join(names)}: [{', '.join(distinct)}]")
        self._varying, self._which = np.array(list(texts), int), np.array([distinct[x] for x in texts.values()], int)

    def __call__(self, sizes: tuple[int, ...], *arrays: Array) -> None:
        if sizes != self._sizes:
            self._sizes = ()  # so that Ctrl-C cannot leave them at odds with the words
            self._words[self._varying] = np.array(self._evaluate(*sizes), np.int64)[self._which]
            self._sizes = sizes
        place = self._start
        while place > 0:
            place = threads.workers.call(self._helpers, _run, self._address, arrays, len(arrays), place)
        if place:
            row = self._rows[~place]
            assert row.report is not None
            arguments = arrays[0][8 * (self._registers + 1) :][: 8 * len(row.arguments)].view(np.int64)
            row.report(sizes, arguments.tolist())
