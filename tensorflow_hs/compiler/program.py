"""What the passes work on: a list of steps with known shapes, in which each buffer is written once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorflow_hs.compiler.views import Buffer, Sizes, View
from tensorflow_hs.running.resources import Cell

if TYPE_CHECKING:
    from tensorflow_hs.compiler.native.code import Kernel


@dataclass(frozen=True, eq=False)
class Step:
    """Steps cannot fail and have no effect, except for `Call`, `Read` and `Write`."""

    inputs: tuple[View, ...]
    outputs: tuple[Buffer, ...]


@dataclass(frozen=True, eq=False)
class Map(Step):
    """A ufunc, `np.where`, or `np.array`, which copies or casts. The inputs have the output's shape."""

    function: Callable[..., Any]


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
    """Takes an array for each input, and gives a sequence with one for each output."""
    label: str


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


@dataclass(frozen=True, eq=False)
class Routine(Step):
    """Machine code, which gets the address of each input's first element and then of each output."""

    kernel: Kernel
    label: str = "routine"
    in_place: bool = False
    """Whether an output may lie on top of an input of the same shape that is read whole."""
    offset: int = 0
    """Where in the output it starts, if several routines fill one buffer."""


@dataclass(frozen=True, eq=False)
class Native(Step):
    """Routines that run in one foreign call. The buffers that are not outputs lie in one block of scratch memory."""

    routines: tuple[Routine, ...]
    donors: tuple[tuple[Buffer, Read], ...] = ()
    """Outputs that may overwrite a variable's old value, if nobody else holds it."""


@dataclass(frozen=True)
class Program:
    feeds: tuple[Buffer, ...]
    steps: tuple[Step, ...]
    results: tuple[View, ...]

    def last_uses(self) -> dict[Buffer, int]:
        """The place of the last step that reads each buffer. Results are read after the last step."""
        uses = {view.buffer: place for place, step in enumerate(self.steps) for view in step.inputs}
        return uses | {view.buffer: len(self.steps) for view in self.results}


def describe(step: Step) -> str:
    """What a step does, in a few words."""
    if isinstance(step, Fusion):
        return " ".join(map(describe, step.body))
    if isinstance(step, Map):
        return "copy" if step.function is np.array else step.function.__name__
    if isinstance(step, Reduce):
        return f"{step.function.__name__}.reduce"
    return step.label if isinstance(step, Call | Routine) else type(step).__name__.lower()
