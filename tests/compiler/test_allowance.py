"""The rule for using fewer workers, on a model of a machine, with no clock."""

import pytest

from tensorflow_hs.compiler.native.allowance import Allowance


def work_done(allowance, free_cores, start, stop):
    """In seconds of one core. With too many threads, one has half a core, and all go at its pace."""
    now, done = start, 0
    while now < stop:
        workers = allowance.workers(now)
        pace = 1 if workers < free_cores else 0.5
        now, done = now + 0.001, done + 0.001 * (1 + workers) * pace
        if workers:
            allowance.record(now, workers, 0.001, 0.001 * (workers + pace))
    return done


@pytest.mark.parametrize("cores", [2, 4, 16])
def test_an_idle_machine_is_used_in_full(cores):
    assert work_done(Allowance(cores - 1), cores, 0, 1) == pytest.approx(cores, rel=0.002)


@pytest.mark.parametrize("cores", [3, 4, 16])
def test_a_busy_core_costs_only_that_core_and_only_while_it_is_busy(cores):
    allowance = Allowance(cores - 1)
    assert work_done(allowance, cores - 1, 0, 10) > 0.98 * 10 * (cores - 1)
    assert work_done(allowance, cores, 10, 13) > 3 * cores - 1.01


def test_one_short_stall_changes_nothing():
    allowance = Allowance(1)
    allowance.record(1, 1, 0.005, 0.005)
    assert allowance.workers(1) == 1
