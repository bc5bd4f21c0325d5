"""Joins each run of routines into one foreign call. Reads of variables move before it, and writes after it.

A variable's new value may then overwrite the old one, if the loop that makes it is the last to read the old one and
reads it element by element. The call cannot fail or be interrupted, so the write is still whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from tensorflow_hs.compiler.program import Native, Program, Read, Routine, Step, Write
from tensorflow_hs.compiler.views import Buffer


def gather(program: Program) -> Program:
    last_uses = program.last_uses()
    reads: dict[int, Read] = {}
    steps: list[Step] = []
    for joins, items in groupby(enumerate(program.steps), lambda item: isinstance(item[1], Routine | Read | Write)):
        run = list(items)
        routines = [(place, step) for place, step in run if isinstance(step, Routine)]
        if not (joins and routines):
            steps += (step for _, step in run)
            reads |= {id(step.cell): step for _, step in run if isinstance(step, Read)}
            continue
        first = [step for _, step in run if isinstance(step, Read)]
        writes = [step for _, step in run if isinstance(step, Write)]
        reads |= {id(read.cell): read for read in first}
        old = {write.inputs[0].buffer: reads[id(write.cell)] for write in writes if id(write.cell) in reads}
        made = dict.fromkeys(output for _, routine in routines for output in routine.outputs)
        used = dict.fromkeys(view.buffer for _, routine in routines for view in routine.inputs)
        donors = tuple(_donors(routines, old, last_uses))
        used |= dict.fromkeys(read.outputs[0] for _, read in donors)
        kept = {write.inputs[0].buffer for write in writes}
        native = Native(
            tuple(buffer.whole for buffer in used if buffer not in made),
            tuple(buffer for buffer in made if buffer in kept or last_uses[buffer] > run[-1][0]),
            tuple(routine for _, routine in routines),
            donors,
        )
        steps += (*first, native, *writes)
    return replace(program, steps=tuple(steps))


def _donors(
    routines: Sequence[tuple[int, Routine]], old: dict[Buffer, Read], last_uses: dict[Buffer, int]
) -> Iterator[tuple[Buffer, Read]]:
    for place, routine in routines:
        for output in routine.outputs:
            if routine.in_place and output in old:
                (before,) = old[output].outputs
                fits = (before.dtype, before.shape, before.opaque) == (output.dtype, output.shape, False)
                aligned = all(view.is_whole for view in routine.inputs if view.buffer is before)
                if fits and aligned and last_uses.get(before, place) <= place:
                    yield output, old[output]
