"""Joins loops that follow each other along the same rows, as those of a softmax or a normalisation do.

Each row then goes through all of them while it is in the cache, and what only they read never reaches memory.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import prod

from tensorflow_hs.compiler.program import Fusion, Insert, Program, Reduce, RowWise, Step
from tensorflow_hs.compiler.sizes import same, typical, upper
from tensorflow_hs.compiler.views import Buffer, View, merged

LEAST_ROWS = 8  # to share out between threads
LEAST_WIDTH = 32  # narrower rows leave lanes empty
MOST_BYTES = 256 << 10  # of one row of all that the loops make
MOST_STEPS = 128


def by_rows(program: Program) -> Program:
    last_uses = program.last_uses()
    steps: list[Step] = []
    place = 0
    while place < len(program.steps):
        rows = _rows_reduced(program.steps[place])
        loops = [] if rows is None else list(_following(program.steps, place, rows))
        if rows is None or len(loops) < 2:
            steps.append(program.steps[place])
            place += 1
            continue
        place += len(loops)
        made = [output for loop in loops for output in loop.outputs]
        inputs = dict.fromkeys(x.buffer.whole for loop in loops for x in loop.inputs if x.buffer not in made)
        outputs = tuple(buffer for buffer in made if last_uses[buffer] >= place)
        steps.append(RowWise(tuple(inputs), outputs, tuple(loops), rows))
    return replace(program, steps=tuple(steps))


def leading_axes(loop: Fusion, rows: int) -> int | None:
    """How many of its first axes make up the rows."""
    shape = loop.shape
    return next((count for count in range(len(shape) + 1) if same(prod(shape[:count]), rows)), None)


def _rows_reduced(step: Step) -> int | None:
    """How many rows there are, if it reduces each of many wide ones."""
    if not (isinstance(step, Fusion) and isinstance(last := step.body[-1], Reduce)):
        return None
    rows, width = prod(step.shape[: last.axes[0]]), prod(step.shape[last.axes[0] :])
    return rows if typical(rows) >= LEAST_ROWS and typical(width) >= LEAST_WIDTH else None


def _following(steps: Sequence[Step], start: int, rows: int) -> Iterator[Fusion]:
    made: set[Buffer] = set()
    count = size = 0
    for place in range(start, len(steps)):
        loop = steps[place]
        if not isinstance(loop, Fusion) or (lead := leading_axes(loop, rows)) is None:
            return
        last = loop.body[-1]
        if isinstance(last, Insert) or (isinstance(last, Reduce) and last.axes[0] < lead):
            return
        count, size = count + len(loop.body), size + sum(upper(y.nbytes // rows) for y in loop.outputs)
        if count > MOST_STEPS or size > MOST_BYTES:
            return
        if not all(_keeps_to_its_row(view, lead, rows) for view in loop.inputs if view.buffer in made):
            return
        made.update(loop.outputs)
        yield loop


def _keeps_to_its_row(view: View, lead: int, rows: int) -> bool:
    """Whether its first axes step through all the rows of its buffer. No other axis can then leave the row."""
    return merged(view.shape[:lead], [view.strides[:lead]]) == [(rows, (prod(view.buffer.shape) // rows,))]
