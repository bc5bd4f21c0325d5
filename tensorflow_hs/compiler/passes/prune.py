"""Drops the steps whose outputs nobody reads. A call stays, since it may be there to fail."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

import numpy as np

from tensorflow_hs.compiler.program import Branch, Control, Loop, Map, Program, Step, has_effect
from tensorflow_hs.compiler.views import Buffer


def prune(program: Program) -> Program:
    needed = {view.buffer for view in program.results}
    kept: list[Step] = []
    for step in reversed(program.steps):
        if not needed.isdisjoint(step.outputs) or has_effect(step):
            narrow = _loop(step, needed) if isinstance(step, Loop) else step
            kept.append(_branch(step, needed) if isinstance(step, Branch) else narrow)
            needed.update(view.buffer for view in kept[-1].inputs)
    return replace(program, steps=tuple(reversed(kept)))


def _giving(body: Program, places: list[int]) -> Program:
    return prune(replace(body, results=tuple(body.results[at] for at in places)))


def _branch(branch: Branch, needed: Container[Buffer]) -> Branch:
    live = [at for at, output in enumerate(branch.outputs) if output in needed]
    outputs = tuple(branch.outputs[at] for at in live)
    return branch.around((_giving(body, live) for body in branch.bodies), outputs=outputs)


def _loop(loop: Loop, needed: Container[Buffer]) -> Loop:
    """A carry is also needed if the next step reads it, on the way to anything that is."""
    (whole,) = loop.bodies
    live = {at for at, output in enumerate(loop.outputs) if output in needed} | ({0} if loop.conditional else set())
    while True:
        body = _giving(whole, sorted(live))
        read = body.last_uses()
        carries = {at for at in range(loop.carries) if whole.feeds[at] in read or at in live}
        if carries <= live:
            break
        live |= carries
    fed = [at for at, feed in enumerate(whole.feeds) if at in carries or feed in read]
    return loop.around(
        [replace(body, feeds=tuple(whole.feeds[at] for at in fed))],
        [loop.inputs[at] for at in fed],
        outputs=tuple(loop.outputs[at] for at in sorted(live)),
        carries=len(carries),
    )


def own_results(program: Program) -> Program:
    """Makes each result of a body a whole buffer that is made for it, so that it can be made where it is wanted."""
    steps = (step.around(map(_owning, step.bodies)) if isinstance(step, Control) else step for step in program.steps)
    return replace(program, steps=tuple(steps))


def _owning(body: Program) -> Program:
    steps, results = list(body.steps), []
    free = {output for step in steps for output in step.outputs}
    for view in body.results:
        if view.is_whole and view.buffer in free:
            free.remove(view.buffer)
            results.append(view)
        else:
            steps.append(Map((view,), (Buffer(view.dtype, view.shape),), np.array))
            results.append(steps[-1].outputs[0].whole)
    return replace(body, steps=tuple(steps), results=tuple(results))
