"""The order of the passes."""

from __future__ import annotations

from tensorflow_hs.engines.compiler.blocks import in_blocks
from tensorflow_hs.engines.compiler.emit import Code, emit
from tensorflow_hs.engines.compiler.fuse import fuse
from tensorflow_hs.engines.compiler.program import Program
from tensorflow_hs.engines.compiler.prune import prune


def to_numpy(program: Program) -> Code:
    return emit(in_blocks(prune(program)))


def to_machine_code(program: Program) -> Code:
    from tensorflow_hs.engines.compiler.native import gather, lower, memory  # noqa: PLC0415  (the `fast` extra)

    return emit(gather.gather(lower.lower(fuse(prune(program), lower.is_supported))), memory.link)
