"""Each bug is planted in what all the engines share, so only the unrolled program can show it."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import tensorflow_hs as hs
from tensorflow_hs import testing
from tensorflow_hs.graph.op import BUILT_IN
from tensorflow_hs.graph.typed_op import REMEMBERED
from tensorflow_hs.testing.forms import Forms
from tensorflow_hs.testing.results import verdicts
from tensorflow_hs.transforms import tracing

pytestmark = pytest.mark.slow
If, Scan, While = (BUILT_IN[name] for name in ("If", "Scan", "While"))


@pytest.fixture
def plant(monkeypatch):
    """Has a function stand in for a method. It takes the true method first."""

    def plant(kind, name, wrong):
        right = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *arguments: wrong(right, *arguments))

    REMEMBERED.clear()
    yield plant
    REMEMBERED.clear()


@pytest.fixture
def found(monkeypatch):
    def found(control, transformation, word="", message="With plain Python"):
        """The script that shows the bug. To save time, programs have only these two forms, and that word."""
        for names, kept in [("scan cond while_loop", control), ("vmap grad vjp jvp jacobian", transformation)]:
            for name in names.split():
                monkeypatch.setattr(Forms, name, getattr(Forms, kept))

        @settings(max_examples=400, report_multiple_bugs=False, phases=[Phase.generate])
        @given(testing.programs(ops=[], functions=True))
        def hunt(program):
            if all(each in program.source for each in (control, transformation, word)):
                verdicts(program, ["reference"])

        with pytest.raises(AssertionError, match=message) as caught:
            hunt()
        return str(caught.value).partition("\n\n")[2]

    return found


def test_a_scan_that_never_goes_backwards_gives_a_script_that_stands_alone(plant, found):
    plant(Scan, "run", lambda run, self, *inputs: run(replace(self, reverse=False), *inputs))
    script = found("scan", "scan", "reverse")
    assert "array" in subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout


def test_a_gradient_that_forgets_what_a_loop_closes_over(plant, found):
    def pull_back(right, self, *arguments):
        return [x if at < self.carries else None for at, x in enumerate(right(self, *arguments))]

    plant(While, "pull_back", pull_back)
    found("while_loop", "grad")


def test_a_tangent_that_takes_the_other_branch(plant, found):
    def push_forward(right, self, inputs, tangents):
        return right(self, inputs, tangents)[0], right(self, [*inputs[:-1], ~inputs[-1]], tangents)[1]

    plant(If, "push_forward", push_forward)
    found("cond", "jvp")


def test_examples_that_all_take_the_branch_of_the_first(plant, found):
    def vectorised(right, self, batch, inputs, wanted):
        *arguments, test = inputs
        first = test._replace(tensor=hs.reduce_any(test.tensor[:1]), mapped=False) if test.mapped else test
        return right(self, batch, [*arguments, first], wanted)

    plant(If, "vectorised", vectorised)
    found("cond", "vmap")


def test_a_write_in_a_body_that_comes_before_a_read(monkeypatch, found):
    monkeypatch.setattr(tracing, "run_order", list)
    found("scan", "scan", "assign")


def test_a_body_that_draws_the_same_at_each_step(plant, found):
    plant(BUILT_IN["RandomUniform"], "perform", lambda right, *arguments: np.full_like(right(*arguments), 0.25))
    found("scan", "scan", "random_uniform", message="Two draws gave the same")
