"""Every op of the table, with the arrays that it met there."""

import functools

from tensorflow_hs.graph.op import Effect
from tensorflow_hs.testing.trial import Trial
from tests.ops.test_table import ROWS, arrays_of


@functools.cache
def uses():
    """For each type of pure op that has inputs, the distinct ways in which a row or its gradient applies it."""
    found = {}
    for _, case in ROWS:
        runs = []
        Trial(case.function, arrays_of(case)).differentiate(min(case.order, 1)).run_all(tracer=runs.append)
        for run in runs:
            op = run.node.definition
            if op.effect is Effect.NONE and run.inputs:
                key = op.key, *[(x.dtype, x.shape) for x in run.inputs]
                found.setdefault(op.type_name, {}).setdefault(key, (op, run.inputs))
    return {name: list(each.values()) for name, each in found.items()}
