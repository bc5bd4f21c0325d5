"""Writes a program as one straight-line Python function, with no dispatch or lookups between its steps.

All names in the text are made here. Kernels, variables and constants reach it as objects, never as text.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorflow_hs.compiler.blocks import blockwise
from tensorflow_hs.compiler.program import (
    Call,
    Concat,
    Fusion,
    Map,
    MatMul,
    Native,
    Program,
    Read,
    Reduce,
    Step,
    Write,
    describe,
)
from tensorflow_hs.compiler.views import Buffer, View
from tensorflow_hs.graph.dtypes import Array

if TYPE_CHECKING:
    from tensorflow_hs.compiler.native.memory import Linked


@dataclass(frozen=True)
class Code:
    run: Callable[..., list[Any]]
    """Takes the feeds, and gives results that nothing else refers to."""
    text: str


def _holders(cell: Any) -> int:
    return sys.getrefcount(cell.array)


def _holders_when_unshared() -> int:
    cell = SimpleNamespace(array=np.empty(1))
    _local = cell.array
    return _holders(cell)


_UNSHARED = _holders_when_unshared()


def recycled(cell: Any, old: Array) -> Array:
    """The variable's own array if only it and one local of the caller hold that, or else a new one.

    Whoever could see the old value holds the array or a view of it, and a view holds its base.
    """
    same, owned, shape, dtype = cell.array is old, old.base is None, old.shape, old.dtype
    del old
    return cell.array if same and owned and _holders(cell) == _UNSHARED else np.empty(shape, dtype)


class Scratch:
    """The memory that the foreign calls of one session take turns in.

    A large block would come from the system each time, which first has to clear it.
    """

    def __init__(self) -> None:
        self._block = np.empty(0, np.uint8)

    def of(self, size: int) -> Array:
        if self._block.size < size:
            self._block = np.empty(0, np.uint8)  # so that the old block and the new are never both held
            self._block = np.empty(size, np.uint8)
        return self._block


def emit(program: Program, link: Callable[[Native], Linked] | None = None, scratch: Scratch | None = None) -> Code:
    writer = _Writer(program, link, scratch or Scratch())
    text = "\n    ".join(writer.lines) + "\n"
    exec(compile(text, "<hot plan>", "exec"), writer.scope)
    run = writer.scope.pop("run")
    computes = any(not isinstance(step, Native | Read | Write) for step in program.steps)
    return Code(np.errstate(all="ignore")(run) if computes else run, text)  # overflow and NaN pass silently


class _Writer:
    def __init__(self, program: Program, link: Callable[[Native], Linked] | None, scratch: Scratch) -> None:
        self.link = link
        self.scope: dict[str, Any] = {"recycled": recycled, "scratch": scratch.of}
        self.scope |= {name: getattr(np, name) for name in ("array", "asarray", "empty", "ndarray", "concatenate")}
        self.names: dict[Buffer, str] = {}
        self.bound: dict[int, str] = {}
        # Only a buffer that no kernel or variable has seen may be overwritten, or handed to the caller.
        self.private = {y for step in program.steps if not isinstance(step, Call | Read) for y in step.outputs}
        self.private -= {x.buffer for step in program.steps if isinstance(step, Call | Write) for x in step.inputs}
        ends = {y: place for place, step in enumerate(program.steps) for y in step.outputs} | program.last_uses()
        dying = defaultdict(list)
        for buffer, place in ends.items():
            if buffer.constant is None:
                dying[place].append(buffer)

        self.lines = [f"def run({', '.join(map(self.name, program.feeds))}):"]
        for feed in program.feeds:
            if feed in ends and not feed.opaque:
                self.lines.append(f"{self.name(feed)} = asarray({self.name(feed)}, order='C')")
        for place, step in enumerate(program.steps):
            self.step(step, dying[place])
            if large := [self.name(buffer) for buffer in dying[place] if buffer.opaque or buffer.nbytes > 1024]:
                self.lines.append(f"del {', '.join(large)}")
        self.lines.append(f"return [{', '.join(map(self.result, program.results))}]")

    def bind(self, stem: str, value: object) -> str:
        name = self.bound.setdefault(id(value), f"{stem}{len(self.bound)}")
        self.scope[name] = value
        return name

    def name(self, buffer: Buffer) -> str:
        return self.names.setdefault(buffer, f"v{len(self.names)}")

    def dtype(self, of: Buffer | View) -> str:
        self.scope[of.dtype.name] = of.dtype
        return of.dtype.name

    def view(self, view: View) -> str:
        buffer, width = view.buffer, view.dtype.itemsize
        if buffer.constant is not None:
            array = buffer.constant if buffer.opaque else view.of(buffer.constant)
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array = array.view()
                array.flags.writeable = False
            return self.bind("constant", array)
        name = self.name(buffer)
        if view.is_whole:
            return name
        if view.is_packed and view.size * width == buffer.nbytes:
            return f"{name}.reshape({view.shape})"
        if view == buffer.whole.transposed(range(len(buffer.shape))[::-1]):
            return f"{name}.T"
        strides = tuple(stride * width for stride in view.strides)
        return f"ndarray({view.shape}, {self.dtype(view)}, {name}, {view.offset * width}, {strides})"

    def result(self, view: View) -> str:
        if view.buffer in self.private and view.is_packed and view.size * view.dtype.itemsize == view.buffer.nbytes:
            self.private.remove(view.buffer)
            return self.view(view)
        return f"array({self.view(view)}, order='C')"

    def step(self, step: Step, dying: list[Buffer]) -> None:
        targets = "".join(f"{self.name(output)}, " for output in step.outputs)
        if isinstance(step, Native):
            self.native(step)
        elif isinstance(step, Write):
            new = self.view(step.inputs[0])
            self.lines.append(f"{new}.setflags(False); {self.bind('variable', step.cell)}.array = {new}")
        elif isinstance(step, Read):
            self.lines.append(f"{targets[:-2]} = asarray({self.bind('variable', step.cell)}.array, order='C')")
        elif isinstance(step, Call):
            call = f"{self.bind('kernel', step.function)}({', '.join(map(self.view, step.inputs))})"
            self.lines.append(f"{targets and targets + '= '}{call}  # {step.label!a}")
        elif isinstance(step, Fusion):
            arrays = ", ".join(self.view(view.buffer.whole) for view in step.inputs)
            self.lines.append(f"{targets}= {self.bind('blocks', blockwise(step))}({arrays})  # {describe(step)}")
        else:
            self.lines.append(f"{targets[:-2]} = {self.expression(step, dying)}")

    def expression(self, step: Step, dying: list[Buffer]) -> str:
        (output,) = step.outputs
        if isinstance(step, Map):
            return self.map(step, output, dying)
        operands = ", ".join(map(self.view, step.inputs))
        if isinstance(step, Reduce):
            text = f"{self.function(step.function)}.reduce({operands}, {step.axes}, {self.dtype(output)}, None, True)"
        elif isinstance(step, Concat):
            return f"asarray(concatenate(({operands}), {step.axis}), order='C')"
        else:
            assert isinstance(step, MatMul)
            text = f"{self.function(np.matmul)}({operands})"
        return text if all(view.is_packed for view in step.inputs) else f"asarray({text}, order='C')"

    def function(self, function: Callable[..., Any]) -> str:
        self.scope[function.__name__] = function
        return function.__name__

    def map(self, step: Map, output: Buffer, dying: list[Buffer]) -> str:
        spare = [
            buffer
            for buffer in dying
            if buffer in self.private
            and buffer is not output
            and (buffer.dtype, buffer.shape) == (output.dtype, output.shape)
            and all(view.is_whole for view in step.inputs if view.buffer is buffer)
        ]
        if step.function is np.array:
            return (
                self.name(spare[0]) if spare else f"array({self.view(step.inputs[0])}, {self.dtype(output)}, order='C')"
            )
        # numpy broadcasts by itself, as long as one operand gives the shape.
        shaped = any(view.is_packed for view in step.inputs)
        operands = [x.buffer.whole if shaped and not x.is_packed and _stretches(x) else x for x in step.inputs]
        call = f"{self.function(step.function)}({', '.join(map(self.view, operands))}"
        if spare and isinstance(step.function, np.ufunc):
            return f"{call}, out={self.name(spare[0])})"
        plain = output.shape and shaped and all(view.is_packed for view in operands)
        return f"{call})" if plain else f"asarray({call}), order='C')"

    def native(self, step: Native) -> None:
        assert self.link is not None
        linked, donors = self.link(step), dict(step.donors)
        for output in step.outputs:
            room = f"empty({output.shape}, {self.dtype(output)})"
            if read := donors.get(output):
                room = f"recycled({self.bind('variable', read.cell)}, {self.name(read.outputs[0])})"
            self.lines.append(f"{self.name(output)} = {room}")
        arguments = [f"scratch({linked.scratch_bytes})", self.bind("constant", linked.constants)]
        arguments += (self.view(buffer.whole) for buffer in linked.arguments)
        self.lines.append(f"{self.bind('machine_code', linked.function)}({', '.join(arguments)})")
        for routine in step.routines:
            outputs = ", ".join(f"{output.dtype}{list(output.shape)}" for output in routine.outputs)
            tasks = f", in {routine.kernel.tasks} tasks" if routine.kernel.tasks > 1 else ""
            self.lines.append(f"#   {routine.label} -> {outputs}{tasks}")


def _stretches(view: View) -> bool:
    """Whether broadcasting the whole buffer gives the view."""
    whole = view.buffer.whole
    fits = len(whole.shape) <= len(view.shape) and all(a in (1, b) for a, b in zip(whole.shape[::-1], view.shape[::-1]))
    return fits and whole.broadcast(view.shape) == view
