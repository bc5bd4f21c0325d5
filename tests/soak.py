"""The kit on correct code, with hypothesis's health checks on: `python -m tests.soak [name ...]`.

Any failure is a fault in the library or a false alarm, and is shrunk as a user would see it.
"""

import sys

from hypothesis import given, settings
from hypothesis.stateful import run_state_machine_as_test

from tensorflow_hs import testing
from tensorflow_hs.testing.engines import NUMPY_ENGINES

LONG = settings(max_examples=5_000, derandomize=True, database=None, deadline=None, report_multiple_bugs=False)


@LONG
@given(testing.programs())
def programs(program):
    testing.check_engines_agree(program, NUMPY_ENGINES)


@LONG
@given(testing.tensors(differentiable=True))
def gradients(tensor):
    testing.check_gradients(tensor)


@LONG
@given(testing.builds(), testing.builds())
def builds(a, b):
    testing.assert_same_graph(a.then(b).then(a), a.then(b.then(a)))


def machine():
    run_state_machine_as_test(testing.SessionMachine, settings=settings(LONG, stateful_step_count=10))


if __name__ == "__main__":
    for soak in (programs, gradients, builds, machine):
        if soak.__name__ in sys.argv or not sys.argv[1:]:
            soak()
            print(f"{soak.__name__}: {LONG.max_examples} examples passed")
