"""A convolution or a pool is one step, a `Sweep`, until its batch has its final size. Then it becomes routines."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import lru_cache

from tensorflow_hs.compiler.program import Program, Routine, Step, Sweep
from tensorflow_hs.compiler.tracing.builder import Builder
from tensorflow_hs.compiler.views import Buffer, Sizes, View
from tensorflow_hs.graph.dtypes import DType


def sweep(
    b: Builder,
    lower: Callable[..., View],
    images: Sequence[View],
    filters: Sequence[View],
    *settings: Hashable,
    sums: bool = False,
) -> View:
    """Stands for `lower(b, *images, *filters, *settings)`, which gives the whole output of its last step."""
    inputs = [b.packed(view) for view in (*images, *filters)]
    (result,) = _routines(lower, inputs[0].dtype, tuple(view.shape for view in inputs), settings).results
    return b.step(Sweep, inputs, result.shape, result.dtype, lower, settings, len(images), sums)


@lru_cache(maxsize=256)
def _routines(
    lower: Callable[..., View], dtype: DType, shapes: Sequence[Sizes], settings: Sequence[Hashable]
) -> Program:
    b, feeds = Builder(native=True), tuple(Buffer(dtype, shape) for shape in shapes)
    result = lower(b, *(feed.whole for feed in feeds), *settings)
    assert result == b.steps[-1].outputs[0].whole
    return Program(feeds, tuple(b.steps), (result,))


def expand(program: Program) -> Program:
    """Sweeps that need the same padded image, or the same packed filter, share it."""
    steps: list[Step] = []
    shared: dict[Hashable, Buffer] = {}
    for step in program.steps:
        if not isinstance(step, Sweep):
            steps.append(step)
            continue
        model = _routines(step.lower, step.inputs[0].dtype, tuple(view.shape for view in step.inputs), step.settings)
        real = dict(zip(model.feeds, step.inputs))
        for each in model.steps:
            (made,) = each.outputs
            inputs = tuple(
                view._replace(buffer=real[view.buffer].buffer, offset=view.offset + real[view.buffer].offset)
                for view in each.inputs
            )
            if each is model.steps[-1]:
                steps.append(replace(each, inputs=inputs, outputs=step.outputs))
                continue
            assert isinstance(each, Routine)
            if (key := (each.kernel, inputs)) not in shared:
                shared[key] = replace(made)
                steps.append(replace(each, inputs=inputs, outputs=(shared[key],)))
            real[made] = shared[key].whole
    return replace(program, steps=tuple(steps))
