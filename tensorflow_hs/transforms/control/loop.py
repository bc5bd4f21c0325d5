"""What `Scan` and `While` share: a function that is folded over steps, with carries that go from each to the next."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias, TypeVar

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import ShapeError
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.function import Call, ControlFlow, FunctionGraph
from tensorflow_hs.graph.shapes import compatible, show
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.fills import blank
from tensorflow_hs.transforms.activity import differentiable
from tensorflow_hs.transforms.control.stacks import own_row, stacked
from tensorflow_hs.transforms.pullbacks import reached
from tensorflow_hs.transforms.tracing import stand_in_type

T = TypeVar("T")
Length: TypeAlias = int | Tensor | None
Step: TypeAlias = Callable[[list[Tensor], list[Tensor], list[Tensor]], Sequence[Tensor]]
"""Takes the carries, a row of each of the xs, and the constants. Gives the next carries, and then a row of each y."""


@dataclass(frozen=True, kw_only=True)
class Loop(ControlFlow, abstract=True):
    """Its inputs are carries, xs and constants, and its outputs are the last carries and then the stacked ys.

    After the user's ys come the residuals: each carry as its step began, and each draw and read.
    """

    body: FunctionGraph
    carries: int
    scanned: int = 0
    """How many xs it has."""
    reverse: bool = False
    ragged: tuple[tuple[int, int], ...] = ()
    """For each residual whose shape may change from step to step, its place and that of its shape. It is padded."""
    growing: bool = False
    """Whether a carry may change its shape, as far as its parameter's type allows."""

    @property
    def varying(self) -> int:
        return self.carries + self.scanned

    def parts(self, items: Sequence[T]) -> tuple[list[T], list[T], list[T]]:
        """Something for each input, as that for the carries, for the xs and for the constants."""
        ends = 0, self.carries, self.varying, len(self.body.parameters)
        carries, xs, constants = (list(items[start:end]) for start, end in itertools.pairwise(ends))
        return carries, xs, constants

    def again(
        self, step: Step, parts: Sequence[Sequence[Tensor]], inputs: Sequence[Tensor], call: Call
    ) -> list[Tensor]:
        """The outputs of a loop that takes the steps which this one does on `inputs`, with another body and `parts`.

        Its first carries and constants stand for this one's, and `call` builds the condition of those.
        """
        raise NotImplementedError

    def steps(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> int | Tensor:
        raise NotImplementedError

    def output_types(self, inputs: Sequence[TensorType], length: int | None) -> list[TensorType]:
        starts, xs, constants = self.parts(inputs)
        declared = [node.types[0] for node in self.body.parameters[: self.carries]]
        carries = declared if self.growing else [TensorType(x.dtype, x.shape) for x in starts]
        results = self.body.infer([*carries, *map(row_of, xs), *constants])[self.carries :]
        return carries + [TensorType(y.dtype, None if y.shape is None else (length, *y.shape)) for y in results]

    def keeping(self, wanted: Sequence[bool]) -> Self:
        return replace(self, body=self.body.keeping([at < self.carries or flag for at, flag in enumerate(wanted)]))

    def run_steps(self, call: Call, inputs: Sequence[Any], going: Callable[[list[Any]], Sequence[Array] | None]) -> Any:
        """Takes steps for as long as `going`, given the carries, gives their rows. Gives the outputs and that count."""
        carries, _, constants = self.parts(inputs)
        shapes = [node.types[0].shape if self.growing else x.shape for node, x in zip(self.body.parameters, carries)]
        rows: dict[int, list[Array]] = {at: [] for at, y in enumerate(self.body.results) if y and at >= self.carries}
        count = 0
        while (given := going(carries)) is not None:
            results = call(self.body, [*carries, *given, *constants])
            carries, count = results[: self.carries], count + 1
            for at, (x, wanted) in enumerate(zip(carries, shapes)):
                if not compatible(x.shape, wanted):
                    raise ShapeError(f"must keep the shape of carry {at}, but {show(wanted)} became {show(x.shape)}.")
            for at, kept in rows.items():
                kept.append(own_row(results[at]))
        if count:
            ys = {at: stacked(kept[:: -1 if self.reverse else 1], at in dict(self.ragged)) for at, kept in rows.items()}
        else:  # with no row to look at, the shape rules say how wide one would be
            types = self.output_types(
                [getattr(x, "type", None) or stand_in_type(TensorType(x.dtype, x.shape, x)) for x in inputs], 0
            )
            ys = {at: blank([size or 0 for size in types[at].shape or (0,)], types[at].dtype) for at in rows}
        return [*carries, *map(ys.get, range(self.carries, len(self.body.results)))], count

    def retraced(self, call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self.again(lambda *parts: call(self.body, joined(parts)), self.parts(inputs), inputs, call)

    def spread(self, flags: Sequence[bool], results: Callable[[list[bool]], Sequence[bool]]) -> list[bool]:
        """The flags of the parameters, once each carry also has that of its result at any step."""
        old, new = None, list(flags[: len(self.body.parameters)])
        while new != old:
            old = new
            new = [a or b for a, b in zip(old, results(old)[: self.carries])] + old[self.carries :]
        return new

    def active(self, inputs: Sequence[bool]) -> list[bool]:
        """A variable that it writes may come to hold anything that moves."""
        flags = [flag or (at in self.written and any(inputs)) for at, flag in enumerate(inputs)]
        flags = [flag and differentiable(node.types[0]) for flag, node in zip(flags, self.body.parameters)]
        return self.spread(flags, functools.partial(reached, self.body))

    def reaches(self, active: Sequence[bool]) -> list[bool]:
        parameters = self.active(active)
        return parameters[: self.carries] + reached(self.body, parameters)[self.carries :]


def row_of(x: TensorType) -> TensorType:
    return TensorType(x.dtype, x.shape and x.shape[1:])


def joined(parts: Iterable[Sequence[T]]) -> list[T]:
    return [item for part in parts for item in part]
