"""A loop's gradient is a `Scan` that takes its steps backwards. Its tangent is the same loop, with more carries."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import Error
from tensorflow_hs.ops import slices
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.fills import zeros_like
from tensorflow_hs.ops.shapes import reshape_like
from tensorflow_hs.transforms.activity import or_zeros, plus, unrounded, zeros_for
from tensorflow_hs.transforms.control.loop import Loop, joined
from tensorflow_hs.transforms.control.residuals import check_not_through, recorded
from tensorflow_hs.transforms.forward import Tangent, pushforward, tensors_among
from tensorflow_hs.transforms.inlining import Closure, inline
from tensorflow_hs.transforms.pullbacks import pullback


def pull_back(
    loop: Loop,
    scan: Callable[..., list[Tensor]],
    dys: Sequence[Tensor | None],
    ys: Sequence[Tensor],
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
) -> list[Tensor | None]:
    """Each backward step works its forward step out again from the residuals, and pulls the gradients through it.

    It carries the gradients of the carries, and the running total of each constant's. `scan` builds that loop.
    """
    body, carries, saved = loop.body, loop.carries, recorded(loop.body)
    seeded_ys = [at for at in range(carries, len(body.results)) if dys[at] is not None]
    seeded, backward = _backward_step(loop, [dy is not None for dy in dys[:carries]], seeded_ys, wanted)
    flows = backward.graph.results
    check_not_through(sorted(loop.written), flows)
    _, d_xs, d_constants = ([at for at in part if flows[at] and wanted[at]] for part in loop.parts(range(len(flows))))
    place = {name: at for at, name in enumerate(body.results)}  # the last place, which is among the residuals
    stacks = [list(ys[carries : len(body.results)]), [or_zeros(dys[at], ys[at]) for at in seeded_ys]]
    _, xs, constants = loop.parts(inputs)

    def step(totals: list[Tensor], rows: list[Tensor], constants: list[Tensor]) -> list[Tensor]:
        given = iter(rows)
        y_rows, dy_rows = dict(zip(range(carries, len(body.results)), given)), dict(zip(seeded_ys, given))

        def unpadded(at: int, row: Tensor) -> Tensor:
            sizes = y_rows.get(dict(loop.ragged).get(at, -1))
            return row if sizes is None else slices.slice(row, zeros_like(sizes), sizes)

        begun = [place[node.name] for node in body.parameters[:carries]]
        arguments = [*(unpadded(at, y_rows[at]) for at in begun), *given, *constants]
        residuals = [unpadded(at, y_rows[at]) for at in saved.values()]
        slopes = backward(*arguments, *residuals, *totals[: len(seeded)], *itertools.starmap(unpadded, dy_rows.items()))
        return [
            *(or_zeros(slopes[at], total) for at, total in zip(seeded, totals)),
            *(plus(total, unrounded(slopes[at])) for at, total in zip(d_constants, totals[len(seeded) :])),
            *(slopes[at] for at in d_xs),
        ]

    starts = [*(or_zeros(dys[at], ys[at]) for at in seeded), *(unrounded(zeros_for(inputs[at])) for at in d_constants)]
    parts = [starts, [*joined(stacks), *xs], constants]
    outputs = scan(step, parts, loop.steps(inputs, ys), reverse=not loop.reverse, growing=loop.growing)
    found = dict(zip([*seeded, *d_constants, *d_xs], outputs))
    # After no steps, nothing else may know how wide the rows were.
    found |= {at: reshape_like(found[at], inputs[at]) for at in d_xs}
    halves = [at for at in d_constants if backward.graph.types[str(flows[at])].dtype == np.float16]
    found |= {at: cast(found[at], np.float16) for at in halves}
    return [found.get(at) for at in range(len(inputs))]


def _backward_step(
    loop: Loop, given: Sequence[bool], seeded_ys: Sequence[int], wanted: Sequence[bool]
) -> tuple[list[int], Closure]:
    """The carries that have a gradient, at the end or because another's flows into them, and the body's pullback.

    The others are left out, since zeros would turn into NaN in an op whose slope is infinite.
    """
    seeded, active = [at for at, flag in enumerate(given) if flag], loop.active(wanted)
    while True:
        backward = pullback(loop.body, [*seeded, *seeded_ys], active, list(recorded(loop.body)))
        more = [at for at in range(loop.carries) if at in seeded or backward.graph.results[at]]
        if more == seeded:
            return seeded, backward
        seeded = more


def push_forward(
    loop: Loop, inputs: Sequence[Tensor], tangents: Sequence[Tangent]
) -> tuple[list[Tensor], list[Tangent]]:
    """The tangents go along with the steps, so that forward mode keeps no record of them."""
    seeds, forward, kinds = _forward_step(loop, inputs, tangents)
    count, primal = len(loop.body.results), loop.parts(inputs)
    moving = [at for at, kind in enumerate(kinds) if isinstance(kind, Tensor)]
    # Each output is a result or its tangent. A loop gives its carries first, and those of the tangents are among them.
    order = [(at, False) for at in range(count)] + [(at, True) for at in moving]
    order.sort(key=lambda output: output[0] >= loop.carries)

    def step(*parts: list[Tensor]) -> list[Tensor]:
        xs = joined(part[: len(old)] for part, old in zip(parts, primal))
        found = forward(*xs, *joined(part[len(old) :] for part, old in zip(parts, primal)))
        return [or_zeros(found[count + at], found[at]) if is_tangent else found[at] for at, is_tangent in order]

    outputs = loop.again(step, [a + tensors_among(b) for a, b in zip(primal, loop.parts(seeds))], inputs, inline)
    found, steps = dict(zip(order, outputs)), outputs[len(order) :]
    dys = [found.get((at, True), kind) for at, kind in enumerate(kinds)]
    return [found[at, False] for at in range(count)] + steps, dys + [None] * len(steps)


def _forward_step(
    loop: Loop, inputs: Sequence[Tensor], tangents: Sequence[Tangent]
) -> tuple[list[Tangent], Closure, list[Tangent]]:
    """The first tangents, the body's pushforward, and a sample of each result's tangent.

    A carry has a tangent if it starts with one, or gets one at any step.
    """
    seeds = list(tangents[: len(loop.body.parameters)])
    while True:
        forward, kinds = pushforward(loop.body, seeds)
        grown = [at for at in range(loop.carries) if _strength(kinds[at]) > _strength(seeds[at])]
        if not grown:
            return seeds, forward, seeds[: loop.carries] + kinds[loop.carries :]
        for at in grown:
            seeds[at] = kinds[at] if isinstance(kinds[at], Error) else zeros_for(inputs[at])


def _strength(tangent: Tangent) -> int:
    return 0 if tangent is None else 1 if isinstance(tangent, Tensor) else 2
