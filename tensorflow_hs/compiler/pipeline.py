"""The order of the compiler's work: `tracing` makes a program of a plan, `passes` reshape it, `native` chooses machine
code for its steps, and `emit` writes the function that runs them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from tensorflow_hs.compiler.emit import Code, emit
from tensorflow_hs.compiler.ownership import Scratch
from tensorflow_hs.compiler.passes.blocks import in_blocks
from tensorflow_hs.compiler.passes.fuse import fuse, recompute
from tensorflow_hs.compiler.passes.prune import own_results, prune
from tensorflow_hs.compiler.passes.rows import by_rows
from tensorflow_hs.compiler.passes.slabs import in_slabs
from tensorflow_hs.compiler.passes.sweeps import expand
from tensorflow_hs.compiler.program import Program
from tensorflow_hs.compiler.sizes import assuming
from tensorflow_hs.compiler.tracing.specialise import Context, Lowering, specialise
from tensorflow_hs.compiler.views import Sizes
from tensorflow_hs.graph.dtypes import DType
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.running.evaluate import evaluate
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.running.resources import Resources

LONG = 1.0  # seconds

# A record reaches only a program that has set up logging.
log = logging.getLogger("tensorflow_hs")
log.addHandler(logging.NullHandler())


def compile_plan(
    plan: Plan,
    shapes: Sequence[tuple[Sizes, DType]],
    resources: Resources,
    *,
    native: bool,
    sizes: int = 0,
    **more: Any,
) -> Code:
    """Code for feeds of these shapes and dtypes, in which so many `sizes` vary. The caller holds the lock.

    The other keywords are the fields of `Context`.
    """
    started, feeds = perf_counter(), [TensorType(dtype, shape) for shape, dtype in shapes]
    more.setdefault("control_flow", partial(evaluate, resources=resources))
    with np.errstate(all="ignore"):
        with assuming() as assumptions:
            program = specialise(plan, feeds, Context(resources, lowering=_lowering() if native else None, **more))
        code = to_machine_code(program, sizes, resources.get(Scratch, Scratch)) if native else to_numpy(program, sizes)
    if (seconds := perf_counter() - started) > LONG:
        log.warning(
            'Compiling a plan of %d nodes to %s took %.1f s. The session option compile="never" turns that off.',
            *(len(plan.nodes), "machine code" if native else "numpy", seconds),
        )
    return replace(code, assumptions=tuple(assumptions))


def to_numpy(program: Program, sizes: int = 0) -> Code:
    return emit(prune(program).inside_out(in_blocks), sizes)


def to_machine_code(program: Program, sizes: int = 0, scratch: Scratch | None = None) -> Code:
    from tensorflow_hs.compiler.native import gather, lower, memory  # noqa: PLC0415  (the `fast` extra)

    program, fused = prune(program).inside_out(recompute), partial(fuse, fits=lower.is_supported)
    for each in (own_results, in_slabs, expand, lower.as_inserts, fused, by_rows, lower.lower):
        program = program.inside_out(each)
    return emit(gather.gather(program), sizes, memory.link, scratch)


def _lowering() -> Lowering:
    from tensorflow_hs.compiler.native.spatial import lower  # noqa: PLC0415  (the `fast` extra)

    return lower.lower
