"""The order of the passes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tensorflow_hs.compiler.blocks import in_blocks
from tensorflow_hs.compiler.emit import Code, Scratch, emit
from tensorflow_hs.compiler.fuse import fuse
from tensorflow_hs.compiler.program import Program
from tensorflow_hs.compiler.prune import prune
from tensorflow_hs.compiler.slabs import in_slabs
from tensorflow_hs.compiler.specialise import Lowering, specialise
from tensorflow_hs.compiler.sweeps import expand
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.running.plan import Plan
from tensorflow_hs.running.resources import Resources


def compile_plan(
    plan: Plan, feeds: Sequence[Array], resources: Resources, *, native: bool, to_show: bool = False
) -> Code:
    """Code for feeds of these dtypes and shapes. The caller holds the lock of the resources."""
    with np.errstate(all="ignore"):
        program = specialise(plan, feeds, resources, _lowering() if native else None, to_show=to_show)
        return to_machine_code(program, resources.get(Scratch, Scratch)) if native else to_numpy(program)


def to_numpy(program: Program) -> Code:
    return emit(in_blocks(prune(program)))


def to_machine_code(program: Program, scratch: Scratch | None = None) -> Code:
    from tensorflow_hs.compiler.native import gather, lower, memory  # noqa: PLC0415  (the `fast` extra)

    program = expand(in_slabs(prune(program)))
    return emit(gather.gather(lower.lower(fuse(program, lower.is_supported))), memory.link, scratch)


def _lowering() -> Lowering:
    from tensorflow_hs.compiler.native.spatial import lower  # noqa: PLC0415  (the `fast` extra)

    return lower.lower
