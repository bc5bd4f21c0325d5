"""Joins each run of routines into one foreign call. Reads of variables move before it, and writes after it.

A variable's new value may then overwrite the old one, if the loop that makes it is the last to read the old one and
reads it element by element. That loop cannot fail or be interrupted, so the write is still whole.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorflow_hs.compiler.program import Check, Control, Native, Program, Read, Routine, Step, Write, walk
from tensorflow_hs.compiler.views import Buffer

MOST_COPIED = 128 << 10  # bytes


def gather(program: Program) -> Program:
    last_uses = program.last_uses()
    reads: dict[int, Read] = {}
    steps: list[Step] = []
    for run in _runs(program):
        inner = [(place, step) for place, step in run if _is_native(step)]
        first = [step for _, step in run if isinstance(step, Read)]
        reads |= {id(read.cell): read for read in first}
        if not inner:
            steps += (step.around(map(gather, step.bodies)) if isinstance(step, Control) else step for _, step in run)
            continue
        writes = [step for _, step in run if isinstance(step, Write)]
        old = {write.inputs[0].buffer: reads[id(write.cell)] for write in writes if id(write.cell) in reads}
        made = dict.fromkeys(output for _, step in inner for output in step.outputs)
        used = dict.fromkeys(view.buffer for _, step in inner for view in step.inputs)
        donors = tuple(_donors([(place, step) for place, step in inner if isinstance(step, Routine)], old, last_uses))
        used |= dict.fromkeys(read.outputs[0] for _, read in donors)
        kept = {write.inputs[0].buffer for write in writes}
        native = Native(
            tuple(buffer.whole for buffer in used if buffer not in made),
            tuple(buffer for buffer in made if buffer in kept or last_uses.get(buffer, 0) > run[-1][0]),
            tuple(step for _, step in inner),
            donors,
        )
        steps += (*first, native, *writes)
    return replace(program, steps=tuple(steps))


def _is_native(step: Step) -> bool:
    """Inside a loop, each read and write of a variable is a copy. For large ones, a return to Python costs less."""
    steps = list(walk([step]))
    accesses = [each for each in steps[1:] if isinstance(each, Read | Write)]
    sizes = (each.outputs[0].nbytes if isinstance(each, Read) else each.inputs[0].buffer.nbytes for each in accesses)
    return (
        isinstance(step, Routine | Check | Control)
        and all(isinstance(each, Routine | Check | Control | Read | Write) for each in steps)
        and not any(view.buffer.opaque for each in steps for view in each.inputs)
        and all(each.cell.held is not None for each in accesses)
        and sum(sizes) <= MOST_COPIED
    )


def _runs(program: Program) -> Iterator[list[tuple[int, Step]]]:
    """Steps that can be one call, and each other step by itself. No write moves past a step that may fail or go on."""
    run: list[tuple[int, Step]] = []
    has_written = False
    for place, step in enumerate(program.steps):
        joins = _is_native(step) or isinstance(step, Read | Write)
        if not joins or (has_written and isinstance(step, Check | Control | Read)):
            yield run
            run, has_written = [], False
        run.append((place, step))
        has_written |= any(isinstance(each, Write) for each in walk([step]))
        if not joins:
            yield run
            run = []
    yield run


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
