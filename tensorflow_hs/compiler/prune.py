"""Drops the steps whose outputs nobody reads. A call stays, since it may be there to fail."""

from dataclasses import replace

from tensorflow_hs.compiler.program import Call, Program, Read, Step, Write


def prune(program: Program) -> Program:
    needed = {view.buffer for view in program.results}
    kept: list[Step] = []
    for step in reversed(program.steps):
        if isinstance(step, Call | Read | Write) or not needed.isdisjoint(step.outputs):
            kept.append(step)
            needed.update(view.buffer for view in step.inputs)
    return replace(program, steps=tuple(reversed(kept)))
