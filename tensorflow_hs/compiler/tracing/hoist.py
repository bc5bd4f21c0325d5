"""Leaves in a loop only what one round needs from the round before.

What depends only on the rows that the loop scans is done ahead of it, for all the rounds at once. What no later round
needs is done behind it, likewise. A carry that only collects a sum, as a weight's gradient does, becomes one large
product there. What does not change at all has left already: see `Builder.outside`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from math import prod

import numpy as np

from tensorflow_hs.compiler.passes.prune import prune
from tensorflow_hs.compiler.program import AddAt, Concat, Loop, Map, MatMul, Program, Reduce, Step, Take, has_effect
from tensorflow_hs.compiler.sizes import lower, typical
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.tracing.products import matmul
from tensorflow_hs.compiler.views import Buffer, View

# The values of all the rounds may take this much memory; or more, up to the last, in proportion to the loop's stacks.
FREE_BYTES = 64 << 20
TIMES_THE_STACKS = 16
MOST_BYTES = 1 << 30
WIDE = 64  # elements of a map that fill the vectors in one round


def add_loop(b: Builder, loop: Loop) -> list[View]:
    """Adds a loop that has no outputs yet, and gives them. It takes at least one step, unless it is conditional."""
    loop = loop.around([prune(loop.bodies[0])])
    if loop.length is not None and not loop.conditional and lower(loop.length) > 1:
        for with_sums in (True, False):
            split = _Split(loop, with_sums)
            if split.bytes_moved() * typical(loop.length) <= split.allowance():
                return _Hoisting(b, loop, split).outputs()
    (body,) = loop.bodies
    outputs = [Buffer(x.dtype, x.shape) for x in body.results[: loop.carries]]
    outputs += (Buffer(x.dtype, (loop.length or 0, *x.shape)) for x in body.results[loop.carries :])
    b.add(replace(loop, outputs=tuple(outputs)))
    return [output.whole for output in outputs]


class _Split:
    """Sorts the steps of a loop's body into those ahead of it, in it and behind it."""

    def __init__(self, loop: Loop, with_sums: bool) -> None:
        (self.body,), self.loop = loop.bodies, loop
        body = self.body
        self.maker = {output: step for step in body.steps for output in step.outputs}
        self.own = {*body.feeds, *self.maker}
        self.readers: defaultdict[Buffer, list[Step | None]] = defaultdict(list)
        for reader, views in [*((step, step.inputs) for step in body.steps), (None, body.results)]:
            for view in views:
                self.readers[view.buffer].append(reader)

        self.additions: set[Step] = set()
        """The steps that only add up terms of a sum over all the rounds."""
        self.sums = {at: terms for at in range(loop.carries) if with_sums and (terms := self._terms(at))}
        self.carries = [at for at in range(loop.carries) if at not in self.sums]

        early = set(body.feeds[loop.carries :])
        self.ahead: list[Step] = []
        for step in body.steps:
            if self.stacks(step) and all(x.buffer in early or x.buffer not in self.own for x in step.inputs):
                self.ahead.append(step)
                early.update(step.outputs)
        needed = {body.results[at].buffer for at in self.carries}
        self.inside: list[Step] = []
        self.behind: list[Step] = []
        for step in reversed(body.steps):
            if step in self.additions or (step.outputs and step.outputs[0] in early):
                continue
            if self.stacks(step) and needed.isdisjoint(step.outputs):
                self.behind.append(step)
            else:
                self.inside.append(step)
                needed.update(view.buffer for view in step.inputs)
        self.ahead = [step for step in self.ahead if step not in self.additions]
        self.inside.reverse()
        self.behind.reverse()

    def stacks(self, step: Step) -> bool:
        """Whether one step can do it for all the rounds."""
        if isinstance(step, Take):
            return step.inputs[0].buffer not in self.own
        return isinstance(step, Map | Reduce | MatMul | Concat) and not has_effect(step)

    def _only_for_adding(self, view: View) -> Step | None:
        """The step that makes a view, if nothing else reads it."""
        return self.maker.get(view.buffer) if view.is_whole and len(self.readers[view.buffer]) == 1 else None

    def _terms(self, at: int) -> list[View | Step]:
        """What each round adds to a carry, if that is all that it is for. A step stands for its output."""
        carry = self.body.feeds[at]
        additions: list[Step] = []
        terms: list[View | Step] = []
        if carry.dtype.char not in "fd" or len(self.readers[carry]) != 1:
            return []
        pending, found = [self.body.results[at]], False
        while pending:
            step = self._only_for_adding(view := pending.pop())
            if view == carry.whole:
                found = True
            elif isinstance(step, Map) and step.function is np.add:
                additions.append(step)
                pending += step.inputs
            elif step is not None and self._adds_up_cheaply(step):
                additions.append(step)
                terms.append(step)
            else:
                terms.append(view)
        self.additions.update(additions if found and terms else ())
        return terms if found else []

    def _adds_up_cheaply(self, step: Step) -> bool:
        if isinstance(step, AddAt):
            base = step.inputs[0].buffer.constant
            return base is not None and not base.any()
        if isinstance(step, Map):  # an outer product
            rows, columns = step.inputs[0].strides, step.inputs[-1].strides
            return step.function is np.multiply and len(rows) == 2 and not (rows[1] or columns[0])
        return isinstance(step, MatMul) and len(step.outputs[0].shape) == 2

    def bytes_moved(self) -> int:
        """For one round."""
        moved = [*self.ahead, *self.behind]
        views = [view for step in (*self.behind, *self.additions) for view in step.inputs]
        views += (term for terms in self.sums.values() for term in terms if isinstance(term, View))
        kept = {output for step in self.inside for output in step.outputs} | {
            self.body.feeds[at] for at in self.carries
        }
        return _bytes({view.buffer for view in views} & kept) + _bytes(step.outputs[0] for step in moved)

    def allowance(self) -> int:
        rows = [
            *self.body.feeds[self.loop.carries :],
            *(view.buffer for view in self.body.results[self.loop.carries :]),
        ]
        return max(FREE_BYTES, min(TIMES_THE_STACKS * _bytes(rows) * typical(self.loop.length or 0), MOST_BYTES))


def _bytes(buffers: Iterable[Buffer]) -> int:
    return sum(typical(buffer.nbytes) for buffer in buffers)


class _Hoisting:
    def __init__(self, b: Builder, loop: Loop, split: _Split) -> None:
        assert loop.length is not None
        self.b, self.loop, self.length, self.split, self.body = b, loop, loop.length, split, split.body
        self.stack_of = dict(zip(self.body.feeds[loop.carries :], loop.operands[loop.carries :]))
        """For a buffer of the body, its value in each round. The rows are packed."""
        self.cheap: list[Step] = []
        """The steps ahead of the loop that it does again, if it needs them, since that is quicker than to read them."""

    def outputs(self) -> list[View]:
        for step in self.split.ahead:
            is_wide = isinstance(step, Map) and typical(prod(step.outputs[0].shape)) >= WIDE
            if is_wide and self._key(step) not in self.b.stacks:
                self.cheap.append(step)
            self._for_all_rounds(step)
        carries = dict(zip(self.split.carries, self._shorter_loop()))
        for step in self.split.behind:
            self._for_all_rounds(step)
        for at, terms in self.split.sums.items():
            carries[at] = self.loop.inputs[at]
            for term in terms:
                carries[at] = self.b.map(np.add, [carries[at], self._total(term)], carries[at].dtype)
        return [*map(carries.__getitem__, sorted(carries)), *map(self._stacked, self.body.results[self.loop.carries :])]

    def _shorter_loop(self) -> list[View]:
        """It offers a stack of every value that it makes. Pruning drops those that nobody takes."""
        body, carries = self.body, self.split.carries
        inside = [*self.cheap, *self.split.inside]
        made = {output for step in self.cheap for output in step.outputs}
        rows = {buffer: stack for buffer, stack in self.stack_of.items() if buffer not in made}
        starts = [self.loop.inputs[at] for at in carries]
        feeds = [body.feeds[at] for at in carries]
        offered = [*feeds, *(y for step in self.split.inside for y in step.outputs if not y.opaque and y.nbytes)]
        ends = [Buffer(feed.dtype, feed.shape) for feed in feeds]
        stacks = [Buffer(each.dtype, (self.length, *each.shape)) for each in offered]
        results = (*(body.results[at] for at in carries), *(each.whole for each in offered))
        shorter = Program((*feeds, *rows), tuple(inside), results)
        self.b.add(self.loop.around([shorter], [*starts, *rows.values()], outputs=(*ends, *stacks), carries=len(feeds)))
        self.stack_of.update(zip(offered, (stack.whole for stack in stacks)))
        # The gradient's loop works these out again from the carries, ahead of itself, and will find them here.
        for step in self.split.inside:
            if self.split.stacks(step) and all(
                x.buffer in self.stack_of or x.buffer not in self.split.own for x in step.inputs
            ):
                self.b.stacks[self._key(step)] = self.stack_of[step.outputs[0]]
        return [end.whole for end in ends]

    def _stacked(self, view: View) -> View:
        stack = self.stack_of.get(view.buffer)
        if stack is None:
            return view.broadcast((self.length, *view.shape))
        return View(
            stack.buffer, (self.length, *view.shape), (stack.strides[0], *view.strides), stack.offset + view.offset
        )

    def _key(self, step: Step) -> object:
        settings = (getattr(step, name, None) for name in ("function", "axes", "axis"))
        return type(step), step.outputs[0].dtype, *settings, *map(self._stacked, step.inputs)

    def _for_all_rounds(self, step: Step) -> None:
        b, (output,), inputs = self.b, step.outputs, [self._stacked(view) for view in step.inputs]
        if found := b.stacks.get(self._key(step)):
            pass
        elif isinstance(step, Map):
            found = b.map(step.function, inputs, output.dtype)
        elif isinstance(step, Reduce):
            found = b.reduce(step.function, inputs[0], tuple(axis + 1 for axis in step.axes))
        elif isinstance(step, Concat):
            found = b.concat(inputs, step.axis + 1)
        else:
            found = b.take(step.inputs[0], inputs[1]) if isinstance(step, Take) else matmul(b, *inputs)
        self.stack_of[output] = with_packed_rows(b, found)

    def _total(self, term: View | Step) -> View:
        b = self.b
        if isinstance(term, View):
            stack = self._stacked(term)
            return b.reshape(b.reduce(np.add, stack, (0,)), term.shape)
        if isinstance(term, AddAt):
            return b.add_at(term.inputs[0], *map(self._stacked, term.inputs[1:]))
        left, right = term.inputs
        if isinstance(term, Map):
            left, right = left.cut(1, 0, 1), right.cut(0, 0, 1)
        left, right = self._stacked(left).transposed((0, 2, 1)), self._stacked(right)
        left, right = (b.reshape(x, (prod(x.shape[:2]), x.shape[2])) for x in (left, right))
        return matmul(b, left.transposed((1, 0)), right)


def with_packed_rows(b: Builder, stack: View) -> View:
    return stack if _row(stack).is_packed else b.packed(stack)


def _row(stack: View) -> View:
    return stack._replace(shape=stack.shape[1:], strides=stack.strides[1:])
