"""Writes a program as a Python function, with no dispatch or lookups between its steps.

All names in the text are made here. Kernels, variables and constants reach it as objects, never as text.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tensorflow_hs.compiler.ownership import Scratch, claimed, exposed, recycled
from tensorflow_hs.compiler.passes.blocks import blockwise
from tensorflow_hs.compiler.program import (
    AddAt,
    Branch,
    Call,
    Check,
    Concat,
    Control,
    Fusion,
    Loop,
    Map,
    MatMul,
    Native,
    Program,
    Read,
    Reduce,
    Routine,
    Step,
    Take,
    Write,
    describe,
    has_effect,
    walk,
)
from tensorflow_hs.compiler.sizes import same, typical, varies
from tensorflow_hs.compiler.views import Buffer, View
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.ops.gathers import combine_rows

if TYPE_CHECKING:
    from tensorflow_hs.compiler.native.memory import Linked


@dataclass(frozen=True)
class Code:
    run: Callable[..., list[Any]]
    """Takes the sizes that vary and the feeds, and gives results that nothing else refers to."""
    text: str
    assumptions: tuple[str, ...] = ()
    """What must hold of the sizes that vary, as Python expressions."""
    needs_sizes: bool = False
    """Whether code for one set of shapes would likely be far quicker."""


def added(x: Array, indices: Array, rows: Array) -> Array:
    total, inside = np.array(x, order="C"), (indices >= 0) & (indices < len(x))
    combine_rows(np.add, total, *((indices, rows) if inside.all() else (indices[inside], rows[inside])))
    return total


Link: TypeAlias = Callable[[Native, int], "Linked"]


def emit(program: Program, sizes: int = 0, link: Link | None = None, scratch: Scratch | None = None) -> Code:
    """The function takes that many sizes which vary, and then the feeds."""
    writer = _Writer(program, sizes, link, scratch or Scratch(), "run")
    run, computes = writer.function_made(), any(not isinstance(step, Native | Read | Write) for step in program.steps)
    needs_sizes = any(isinstance(step, Call) and step.needs_sizes for step in walk(program.steps))
    quiet = np.errstate(all="ignore")(run) if computes else run  # overflow and NaN pass silently
    return Code(quiet, writer.text, needs_sizes=needs_sizes)


class _Writer:
    def __init__(self, program: Program, sizes: int, link: Link | None, scratch: Scratch, title: str) -> None:
        self.link, self.scratch, self.title = link, scratch, title
        self.sizes = [f"n{place}" for place in range(sizes)]
        self.exposed = exposed(program)
        self.inner_texts: list[str] = []
        self.scope: dict[str, Any] = {
            "claimed": claimed,
            "recycled": recycled,
            "added": added,
            "count": count,
            "scratch": scratch.of,
        }
        self.scope |= {name: getattr(np, name) for name in ("array", "asarray", "empty", "ndarray", "concatenate")}
        self.names: dict[Buffer, str] = {}
        self.bound: dict[int, str] = {}
        # Only a buffer that no kernel or variable has seen may be overwritten, or handed to the caller.
        self.private = {y for step in program.steps if not isinstance(step, Call | Read) for y in step.outputs}
        seen = (step for step in program.steps if isinstance(step, Call | Write | Control) and has_effect(step))
        self.private -= {x.buffer for step in seen for x in step.inputs}
        ends = {y: place for place, step in enumerate(program.steps) for y in step.outputs} | program.last_uses()
        dying = defaultdict(list)
        for buffer, place in ends.items():
            if buffer.constant is None:
                dying[place].append(buffer)

        self.lines = [f"def {title}({', '.join([*self.sizes, *map(self.name, program.feeds)])}):"]
        for buffer in (buffer for buffer in ends if buffer.holds_sizes):
            self.lines.append(f"{self.name(buffer)} = array({buffer.constant.tolist()}).astype({self.dtype(buffer)})")
        for feed in program.feeds:
            if feed in ends and not feed.opaque:
                self.lines.append(f"{self.name(feed)} = asarray({self.name(feed)}, order='C')")
        for place, step in enumerate(program.steps):
            self.step(step, dying[place])
            if large := [
                self.name(buffer) for buffer in dying[place] if buffer.opaque or typical(buffer.nbytes) > 1024
            ]:
                self.lines.append(f"del {', '.join(large)}")
        self.lines.append(f"return [{', '.join(map(self.result, program.results))}]")

    @property
    def text(self) -> str:
        return "\n".join(["\n    ".join(self.lines) + "\n", *self.inner_texts])

    def function_made(self) -> Callable[..., list[Any]]:
        exec(compile("\n    ".join(self.lines), "<hot plan>", "exec"), self.scope)
        made: Callable[..., list[Any]] = self.scope.pop(self.title)
        return made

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
        if buffer.constant is not None and not buffer.holds_sizes and not view.varies:
            array = buffer.constant if buffer.opaque else view.of(buffer.constant)
            if isinstance(array, np.ndarray) and array.flags.writeable:
                array = array.view()
                array.flags.writeable = False
            return self.bind("constant", array)
        name = self.name(buffer) if buffer.constant is None or buffer.holds_sizes else self.view(buffer.whole)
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
            new, cell = self.view(step.inputs[0]), self.bind("variable", step.cell)
            if step.inputs[0].buffer in self.exposed:
                self.lines.append(f"{new}.setflags(False); {cell}.array = {new}")
            else:
                self.lines.append(f"{new}.setflags(False); {cell}.held = {new}; {cell}.exclusive = True")
        elif isinstance(step, Read):
            field = "array" if step.outputs[0] in self.exposed else "held"
            self.lines.append(f"{targets[:-2]} = asarray({self.bind('variable', step.cell)}.{field}, order='C')")
        elif isinstance(step, Call):
            arguments = list(map(self.view, step.inputs))
            if any(varies(*output.shape) for output in step.outputs):
                arguments.append(f"shapes={[output.shape for output in step.outputs]}")
            call = f"{self.bind('kernel', step.function)}({', '.join(arguments)})"
            self.lines.append(f"{targets and targets + '= '}{call}  # {step.label!a}")
        elif isinstance(step, Check):
            passed, *inputs = map(self.view, step.inputs)
            self.lines.append(f"if not {passed}: {self.bind('report', step.report)}({', '.join(inputs)})")
        elif isinstance(step, Branch):
            first, second = (self.inner(body, []) for body in step.bodies)
            self.lines.append(f"[{targets}] = {first} if {self.view(step.inputs[0])} else {second}")
        elif isinstance(step, Loop):
            self.loop(step)
        elif isinstance(step, Fusion):
            arrays = ", ".join(self.view(view.buffer.whole) for view in step.inputs)
            self.lines.append(f"{targets}= {self.bind('blocks', blockwise(step))}({arrays})  # {describe(step)}")
        else:
            self.lines.append(f"{targets[:-2]} = {self.expression(step, dying)}")

    def inner(self, body: Program, arguments: Sequence[str]) -> str:
        """A call of a program inside this one, which becomes a function of its own."""
        captured = [buffer for buffer in body.captured() if buffer.constant is None]
        title = f"{self.title}_{len(self.inner_texts)}"
        writer = _Writer(replace(body, feeds=(*body.feeds, *captured)), len(self.sizes), self.link, self.scratch, title)
        self.scope[title] = writer.function_made()
        self.inner_texts.append(writer.text)
        return f"{title}({', '.join([*self.sizes, *arguments, *map(self.name, captured)])})"

    def loop(self, loop: Loop) -> None:
        carries, stacks = (
            [*map(self.name, part)] for part in (loop.outputs[: loop.carries], loop.outputs[loop.carries :])
        )
        for name, start in zip(carries, loop.inputs):
            self.lines.append(f"{name} = array({self.view(start)})")
        for name, stack in zip(stacks, loop.outputs[loop.carries :]):
            self.lines.append(f"{name} = empty({stack.shape}, {self.dtype(stack)})")
        scanned = [self.view(stack) for stack in loop.operands[loop.carries :]]
        self.lines.append(f"scanned = [{', '.join(scanned)}]")
        rows = "count()" if loop.length is None else f"range({loop.length}){'[::-1]' * loop.reverse}"
        call = self.inner(loop.bodies[0], [*carries, *(f"scanned[{at}][row, ...]" for at in range(len(scanned)))])
        self.lines.append(f"for row in {rows}:")
        if loop.conditional:
            self.lines.append(f"    if not {carries[0]}: break")
        self.lines += [f"    [{', '.join([*carries, *(f'{name}[row]' for name in stacks)])}] = {call}", "del scanned"]

    def expression(self, step: Step, dying: list[Buffer]) -> str:
        (output,) = step.outputs
        if isinstance(step, Map):
            return self.map(step, output, dying)
        operands = ", ".join(map(self.view, step.inputs))
        if isinstance(step, Reduce):
            text = f"{self.function(step.function)}.reduce({operands}, {step.axes}, {self.dtype(output)}, None, True)"
        elif isinstance(step, Take):
            return f"asarray({self.function(np.take)}({operands}, 0, None, 'clip'), order='C')"
        elif isinstance(step, AddAt):
            return f"added({operands})"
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
        linked, donors = self.link(step, len(self.sizes)), dict(step.donors)
        for output in step.outputs:
            room = f"empty({output.shape}, {self.dtype(output)})"
            if read := donors.get(output):
                room = f"recycled({self.bind('variable', read.cell)}, {self.name(read.outputs[0])})"
            self.lines.append(f"{self.name(output)} = {room}")
        sizes = f"({''.join(f'{size}, ' for size in self.sizes)})"
        arguments = [sizes, f"scratch({linked.scratch_bytes})", self.bind("constant", linked.constants)]
        arguments += (self.view(buffer.whole) for buffer in linked.arguments)
        arguments += (f"claimed({self.bind('variable', cell)})" for cell in step.cells)
        self.lines.append(f"{self.bind('machine_code', linked.function)}({', '.join(arguments)})")
        self.lines += (f"#   {line}" for line in _listing(step.steps))


def _listing(steps: Sequence[Step]) -> Iterator[str]:
    for step in steps:
        outputs = ", ".join(f"{output.dtype}{list(output.shape)}" for output in step.outputs)
        shared = isinstance(step, Routine) and not same(step.kernel.tasks, 1)
        tasks = f", in {step.kernel.tasks} tasks" if isinstance(step, Routine) and shared else ""
        yield f"{describe(step)} -> {outputs}{tasks}"
        for body in step.bodies if isinstance(step, Control) else ():
            yield from (f"    {line}" for line in _listing(body.steps))


def _stretches(view: View) -> bool:
    """Whether broadcasting the whole buffer gives the view."""
    whole = view.buffer.whole
    fits = len(whole.shape) <= len(view.shape) and all(a in (1, b) for a, b in zip(whole.shape[::-1], view.shape[::-1]))
    return fits and whole.broadcast(view.shape) == view
