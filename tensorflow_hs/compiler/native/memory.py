"""Lays out the memory of a foreign call, and writes its table. A temporary takes the place of those no longer read."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tensorflow_hs.compiler.native.driver import Action, Place, Row, Table, head_bytes
from tensorflow_hs.compiler.native.heap import Heap
from tensorflow_hs.compiler.ownership import LINE
from tensorflow_hs.compiler.program import Branch, Check, Loop, Native, Program, Read, Routine, Step, Write, walk
from tensorflow_hs.compiler.sizes import parts_of, same, typical, value_at, varies
from tensorflow_hs.compiler.views import SMALL, Buffer, View
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.running.resources import Cell

_SCRATCH, _CONSTANTS, _ARGUMENTS = 1, 2, 3  # registers
_LAUNCH = 256  # what running a kernel costs besides its work, in the driver's fuel


@dataclass(frozen=True)
class Linked:
    """Call `function(sizes, scratch, constants, *arguments, *variables)`, with `scratch_bytes` of scratch."""

    function: Callable[..., None]
    scratch_bytes: int
    constants: Array
    arguments: tuple[Buffer, ...]


def link(native: Native, sizes: int) -> Linked:
    linker = _Linker()
    constants = bytearray()
    arguments: list[Buffer] = []
    for buffer in (*(view.buffer for view in native.inputs), *native.outputs):
        if buffer.constant is not None and not buffer.holds_sizes and buffer.nbytes <= SMALL:
            linker.places[buffer] = Place(_CONSTANTS, len(constants))
            constants += buffer.constant.tobytes() + bytes(-buffer.nbytes % 8)
        else:
            linker.places[buffer] = Place(_ARGUMENTS + len(arguments))
            arguments.append(buffer)
    linker.cells = {cell: Place(at) for at, cell in enumerate(native.cells, _ARGUMENTS + len(arguments))}
    linker.registers = _ARGUMENTS + len(arguments) + len(linker.cells)
    linker.block(native.steps)
    head = _room(head_bytes(linker.registers, linker.rows))
    for row in linker.rows:
        row.arguments = [place.after(head) if place.register == _SCRATCH else place for place in row.arguments]
    table = Table(linker.rows, linker.registers, sizes)
    return Linked(table, head + linker.heap.size, np.frombuffer(bytes(constants), np.uint8), tuple(arguments))


def _room(size: int) -> int:
    return parts_of(size, LINE) * LINE


def _may_overwrite(step: Step, old: Buffer, new: Buffer) -> bool:
    """Whether each element of `old` is read only to make the element of `new` that would lie on top of it."""
    views = [view for view in step.inputs if view.buffer is old]  # a loop has broadcast each to its own shape
    same_size = same(old.nbytes, new.nbytes) and old.dtype.itemsize == new.dtype.itemsize
    in_place = isinstance(step, Routine) and step.in_place
    return in_place and same_size and all(view.is_packed and view.shape == new.shape for view in views)


class _Linker:
    def __init__(self) -> None:
        self.places: dict[Buffer, Place] = {}
        self.cells: dict[Cell, Place] = {}
        self.rows: list[Row] = []
        self.heap, self.registers = Heap(), 0

    def place(self, view: View) -> Place:
        return self.places[view.buffer].after(view.offset * view.dtype.itemsize)

    def take(self, buffer: Buffer) -> Place:
        return Place(_SCRATCH, self.heap.take(_room(buffer.nbytes)))

    def add(self, row: Row) -> Row:
        self.rows.append(row)
        return row

    def block(self, steps: Sequence[Step]) -> None:
        """Buffers that have a place already keep it. The rest have one until their last use."""
        last_use = {y: step for step in steps for y in step.outputs}
        temporary = {buffer for buffer in last_use if buffer not in self.places}
        last_use |= {view.buffer: step for step in steps for view in step.inputs}
        for step in steps:
            used = dict.fromkeys([*(view.buffer for view in step.inputs), *step.outputs])
            dying = [buffer for buffer in used if buffer in temporary and last_use[buffer] is step]
            for output in (output for output in step.outputs if output not in self.places):
                read = (buffer for buffer in dying if buffer not in step.outputs)
                if under := next((buffer for buffer in read if _may_overwrite(step, buffer, output)), None):
                    dying.remove(under)
                self.places[output] = self.places[under] if under else self.take(output)
            self.step(step)
            for buffer in dying:
                self.heap.give(self.places[buffer].offset, _room(buffer.nbytes))

    def step(self, step: Step) -> None:
        if isinstance(step, Routine):
            *others, last = step.outputs
            outputs = [*map(self.places.__getitem__, others), self.place(last.whole._replace(offset=step.offset))]
            if varies(step.kernel.tasks) or step.kernel.tasks:
                self.add(Row(step.kernel, step.kernel.tasks, [*map(self.place, step.inputs), *outputs]))
        elif isinstance(step, Check):
            self.add(Row(Action.CHECK, 0, [*map(self.place, step.inputs)], report=partial(_report, step)))
        elif isinstance(step, Read):
            self.add(Row(Action.COPY, step.outputs[0].nbytes, [self.places[step.outputs[0]], self.cells[step.cell]]))
        elif isinstance(step, Write):
            self.add(
                Row(Action.COPY, step.inputs[0].buffer.nbytes, [self.cells[step.cell], self.place(step.inputs[0])])
            )
        elif isinstance(step, Branch):
            self.branch(step)
        else:
            assert isinstance(step, Loop)
            self.loop(step)

    def body(self, body: Program, feeds: Sequence[Place], results: Sequence[Place]) -> None:
        """Each result is a whole buffer of its own, so it is made where it belongs."""
        self.places.update(zip([*body.feeds, *(view.buffer for view in body.results)], [*feeds, *results], strict=True))
        self.block(body.steps)

    def branch(self, branch: Branch) -> None:
        results = [self.places[output] for output in branch.outputs]
        to_second = self.add(Row(Action.UNLESS, 0, [self.place(branch.inputs[0])]))
        self.body(branch.bodies[0], [], results)
        to_end = self.add(Row(Action.IF_ZERO))
        to_second.number = len(self.rows)
        self.body(branch.bodies[1], [], results)
        to_end.number = len(self.rows)

    def loop(self, loop: Loop) -> None:
        """Each carry takes turns in two places. Registers hold those, the rows of the stacks and the steps left."""
        (body,), count, length = loop.bodies, loop.carries, loop.length or 0
        carries = loop.outputs[:count]
        homes = [self.take(carry) for carry in carries * 2]
        for home, start in zip(homes, loop.inputs[:count]):
            self.add(Row(Action.COPY, start.size * start.dtype.itemsize, [home, self.place(start)]))
        stacks = [*loop.operands[count:], *(output.whole for output in loop.outputs[count:])]
        strides = [stack.strides[0] * stack.dtype.itemsize for stack in stacks]
        first_rows = [self.place(x).after(stride * (length - 1) * loop.reverse) for x, stride in zip(stacks, strides)]

        first, starts = self.registers, [*homes, *first_rows, Place(0, length)]
        self.registers += len(starts)
        *state, left = (Place(register) for register in range(first, self.registers))
        now, following, rows = state[:count], state[count : 2 * count], state[2 * count :]
        scanned = len(body.feeds) - count
        self.add(Row(Action.MOVE, first, starts))

        top = len(self.rows)
        exits = [self.add(Row(Action.UNLESS, 0, now[:1]))] if loop.conditional else []
        exits += [] if loop.length is None else [self.add(Row(Action.IF_ZERO, 0, [left]))]
        self.body(body, [*now, *rows[:scanned]], [*following, *rows[scanned:]])
        next_rows = (row.after(-stride if loop.reverse else stride) for row, stride in zip(rows, strides))
        self.add(Row(Action.MOVE, first, [*following, *now, *next_rows, left.after(-1)]))
        self.add(Row(Action.REPEAT, top, [Place(0, _work(body))]))
        for row in exits:
            row.number = len(self.rows)

        for carry, last in zip(carries, now):
            self.add(Row(Action.COPY, carry.nbytes, [self.places[carry], last]))
        for home, carry in zip(homes, carries * 2):
            self.heap.give(home.offset, _room(carry.nbytes))


def _work(body: Program) -> int:
    routines = [step for step in walk(body.steps) if isinstance(step, Routine)]
    sizes = (view.size * view.dtype.itemsize for step in routines for view in (*step.inputs, step.outputs[0].whole))
    return _LAUNCH * (len(routines) + 1) + sum(map(typical, sizes))


def _report(check: Check, sizes: Sequence[int], addresses: Sequence[int]) -> None:
    """Makes arrays of the check's inputs where they lie, and lets it raise its error."""
    arrays = []
    for view, address in zip(check.inputs[1:], addresses[1:]):
        shape, strides = ([value_at(size, sizes) for size in each] for each in (view.shape, view.strides))
        first = np.ctypeslib.as_array((ctypes.c_uint8 * view.dtype.itemsize).from_address(address)).view(view.dtype)
        arrays.append(np.lib.stride_tricks.as_strided(first, shape, [view.dtype.itemsize * x for x in strides]).copy())
    check.report(*arrays)
