"""What the passes work on: a list of steps with known shapes, in which each buffer is written once."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tensorflow_hs.compiler.views import Buffer, Sizes, View
from tensorflow_hs.running.resources import Cell

if TYPE_CHECKING:
    from tensorflow_hs.compiler.native.code import Kernel


@dataclass(frozen=True, eq=False)
class Step:
    """Steps cannot fail and have no effect, except for `Call`, `Check`, `Read`, `Write` and what holds those."""

    inputs: tuple[View, ...]
    outputs: tuple[Buffer, ...]


@dataclass(frozen=True, eq=False)
class Map(Step):
    """A ufunc, `np.where`, or `np.array`, which copies or casts. The inputs have the output's shape."""

    function: Callable[..., Any]


@dataclass(frozen=True, eq=False)
class Insert(Map):
    """A copy into a part of the output. Other steps fill the rest."""

    part: View


@dataclass(frozen=True, eq=False)
class Reduce(Step):
    """`function.reduce`, with `keepdims`."""

    function: np.ufunc
    axes: Sizes


@dataclass(frozen=True, eq=False)
class MatMul(Step):
    """The product of two stacks of matrices, which have the same leading axes."""


@dataclass(frozen=True, eq=False)
class Concat(Step):
    axis: int


@dataclass(frozen=True, eq=False)
class Take(Step):
    """The rows of the first input at the indices in the second. An index out of bounds gives the nearest row."""


@dataclass(frozen=True, eq=False)
class AddAt(Step):
    """The first input, with the rows of the third added at the indices in the second, but for those out of bounds."""


@dataclass(frozen=True, eq=False)
class Sweep(Step):
    """A convolution, a pool or an adjoint of one. Its inputs are C-contiguous: batches of images, then any filter."""

    lower: Callable[..., View]
    """Takes a builder, the inputs and the settings, and adds its routines."""
    settings: tuple[Any, ...]
    images: int
    sums: bool
    """Whether the output is a sum over the batch, and not a batch itself."""


@dataclass(frozen=True, eq=False)
class Call(Step):
    """A kernel that is called as it is. It may fail, block, keep its inputs, or give views of them."""

    function: Callable[..., Any]
    """Takes an array for each input, and gives one for each output. If their `shapes` vary, it takes those too."""
    label: str
    touches_variables: bool = False
    """Whether it may write one, or wait while another thread does."""
    needs_sizes: bool = False
    """Whether code for one set of shapes would likely do far better."""


@dataclass(frozen=True, eq=False)
class Check(Step):
    """Fails if its first input, a boolean, is false."""

    report: Callable[..., Any]
    """Takes an array for each of the other inputs, and raises the error."""


@dataclass(frozen=True, eq=False)
class Control(Step):
    """A step with programs inside. Those may read any earlier buffer, and the inputs end with all that they do read."""

    bodies: tuple[Program, ...]

    @property
    def operands(self) -> tuple[View, ...]:
        """The inputs that are its own."""
        raise NotImplementedError

    def around(self, bodies: Iterable[Program], operands: Sequence[View] | None = None, **changes: Any) -> Self:
        """The same step with other programs inside."""
        bodies = tuple(bodies)
        captured = dict.fromkeys(buffer.whole for body in bodies for buffer in body.captured())
        return replace(
            self, inputs=(*(self.operands if operands is None else operands), *captured), bodies=bodies, **changes
        )


@dataclass(frozen=True, eq=False)
class Branch(Control):
    """Gives the results of its first program if its first input is true, and else those of its second."""

    @property
    def operands(self) -> tuple[View, ...]:
        return self.inputs[:1]


@dataclass(frozen=True, eq=False)
class Loop(Control):
    """Its operands are the first carries, then stacks, with packed rows. Its outputs are the last carries, then stacks.

    Its program takes the carries and a row of each stack, and gives the next carries and a row for each stack.
    """

    carries: int
    length: int | None
    """The most steps that it takes, if there is a limit."""
    reverse: bool = False
    conditional: bool = False
    """Whether it stops once its first carry is false. The rows that it has not reached then hold anything."""

    @property
    def operands(self) -> tuple[View, ...]:
        return self.inputs[: len(self.bodies[0].feeds)]


@dataclass(frozen=True, eq=False)
class Read(Step):
    cell: Cell


@dataclass(frozen=True, eq=False)
class Write(Step):
    """Gives a variable a whole buffer that was made for it."""

    cell: Cell


@dataclass(frozen=True, eq=False)
class Fusion(Step):
    """Maps over one shape, and perhaps a last `Reduce`, done in one pass. Only the outputs reach memory."""

    body: tuple[Map | Reduce, ...]

    @property
    def shape(self) -> Sizes:
        return self.body[-1].inputs[0].shape


@dataclass(frozen=True, eq=False)
class RowWise(Step):
    """Loops that are done for one row after another. Each reads, of what the others make, only the same row."""

    loops: tuple[Fusion, ...]
    rows: int


@dataclass(frozen=True, eq=False)
class Routine(Step):
    """Machine code, which gets the address of each input's first element and then of each output."""

    kernel: Kernel
    label: str = "routine"
    in_place: bool = False
    """Whether an output may lie on top of an input of the same shape that is read whole."""
    offset: int = 0
    """Where in the last output it starts, if several routines fill one buffer."""


@dataclass(frozen=True, eq=False)
class Native(Step):
    """Steps that run as machine code from end to end. The buffers that are not outputs lie in scratch memory."""

    steps: tuple[Step, ...]
    donors: tuple[tuple[Buffer, Read], ...] = ()
    """Outputs that may overwrite a variable's old value, if nobody else holds it."""

    @property
    def cells(self) -> list[Cell]:
        """The variables that its loops and branches read and write, where they lie."""
        return list(dict.fromkeys(step.cell for step in walk(self.steps) if isinstance(step, Read | Write)))


@dataclass(frozen=True)
class Program:
    feeds: tuple[Buffer, ...]
    steps: tuple[Step, ...]
    results: tuple[View, ...]

    def last_uses(self) -> dict[Buffer, int]:
        """The place of the last step that reads each buffer. Results are read after the last step."""
        uses = {view.buffer: place for place, step in enumerate(self.steps) for view in step.inputs}
        return uses | {view.buffer: len(self.steps) for view in self.results}

    def captured(self) -> list[Buffer]:
        """The buffers that it reads, but that are not its own."""
        own = {*self.feeds, *(buffer for step in self.steps for buffer in step.outputs)}
        return [buffer for buffer in self.last_uses() if buffer not in own]

    def inside_out(self, change: Callable[[Program], Program]) -> Program:
        """Applies a pass to the programs inside this one, and then to this one."""
        steps = (
            step.around(body.inside_out(change) for body in step.bodies) if isinstance(step, Control) else step
            for step in self.steps
        )
        return change(replace(self, steps=tuple(steps)))


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    """The steps, and those inside them."""
    for step in steps:
        yield step
        for body in step.bodies if isinstance(step, Control) else ():
            yield from walk(body.steps)


def has_effect(step: Step) -> bool:
    return any(isinstance(each, Call | Check | Read | Write) for each in walk([step]))


def describe(step: Step) -> str:
    """What a step does, in a few words."""
    if isinstance(step, Fusion):
        return " ".join(map(describe, step.body))
    if isinstance(step, RowWise):
        return f"for each row: {', '.join(map(describe, step.loops))}"
    if isinstance(step, Map):
        return "copy" if step.function is np.array else step.function.__name__
    if isinstance(step, Reduce):
        return f"{step.function.__name__}.reduce"
    return step.label if isinstance(step, Call | Routine) else type(step).__name__.lower()
