"""Each `batch` rule gives what a loop over the examples would. The inputs are those of every node in the op table."""

import itertools

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.testing.op_checks import assert_agree
from tensorflow_hs.testing.trial import Trial
from tests.ops.test_table import arrays_of, every_row

SEEN = set()


def runs_with_a_rule(case):
    runs = []
    Trial(case.function, arrays_of(case)).differentiate(case.order).run_all(tracer=runs.append)
    for run in runs:
        op = run.node.definition
        if type(op).batch is Op.batch or op.effect is not Effect.NONE or not run.inputs:
            continue
        key = op.key, *[(x.dtype, x.shape, x.tobytes() if x.dtype.kind in "iu" else None) for x in run.inputs]
        if key not in SEEN:
            SEEN.add(key)
            yield op, run.inputs


def outputs_of(op, arrays):
    with np.errstate(all="ignore"):
        made = op.kernel(*arrays)
    return [np.asarray(y) for y in ([made] if op.outputs is None else made)]


@np.errstate(all="ignore")
def examples_like(op, inputs, at):
    """Three arrays that the op takes in this place, and that differ if they can."""
    x = inputs[at]
    other = (
        np.flip(x, 0) if x.dtype.kind not in "fc" and x.ndim else x * x.dtype.type(1.125) if x.dtype.kind in "fc" else x
    )
    try:
        changed = [*inputs[:at], np.asarray(other, x.dtype), *inputs[at + 1 :]]
        op.infer(*[TensorType(x.dtype, x.shape, x) for x in changed])
        same = [y.shape for y in outputs_of(op, changed)] == [y.shape for y in outputs_of(op, inputs)]
    except (hs.Error, ValueError, IndexError):
        same = False
    return np.stack([x, changed[at] if same else x, x]).astype(x.dtype)


def check_rule(op, inputs, mapped, knowledge, count, tolerance):
    stacks = [examples_like(op, inputs, at) if flag else x for at, (flag, x) in enumerate(zip(mapped, inputs))]
    is_fed = [flag or x.dtype.kind in "fc" for flag, x in zip(mapped, inputs)]

    def function(*fed):
        fed = iter(fed)
        made = op.batch(mapped, *[next(fed) if flag else hs.constant(x) for flag, x in zip(is_fed, stacks)])
        return [] if made is None else made

    arrays = [x[:count] if flag else x for x, flag, fed in zip(stacks, mapped, is_fed) if fed]
    trial = Trial(function, arrays, knowledge)
    if not trial.outputs or (not count and not all(x.size for x in inputs)):  # -1 means nothing beside two sizes of 0
        return
    loop = [outputs_of(op, [x[i, ...] if flag else x for flag, x in zip(mapped, stacks)]) for i in range(3)]
    wanted = {f"output {at}": np.stack(ys)[:count] for at, ys in enumerate(zip(*loop))}
    assert_agree(trial.run_all(), wanted, f"The rule of {op} for {mapped} and the loop", tolerance)
    if knowledge is tuple:
        assert [y.shape for y in trial.outputs] == [y.shape for y in wanted.values()], (op, mapped)


@pytest.mark.slow
@every_row
def test_a_rule_gives_what_the_loop_would(case):
    for op, inputs in runs_with_a_rule(case):
        subsets = [flags for flags in itertools.product([False, True], repeat=min(len(inputs), 5)) if any(flags)]
        for flags in subsets:
            mapped = [*flags, *[False] * (len(inputs) - len(flags))]
            for knowledge, count in [
                (tuple, 3),
                (lambda shape: (None,) * len(shape), 3),
                (lambda shape: (None,) * len(shape), 0),
            ]:
                check_rule(op, inputs, mapped, knowledge, count, case.tolerance)
