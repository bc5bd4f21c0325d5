"""How long a hundred examples of each strategy take to draw and run: `python -m tests.benchmarks.programs`.

Each figure is from a new process, so the search for uses of ops starts with nothing cached, as in a user's test run.
"""

import statistics
import subprocess
import sys
import time

from hypothesis import given, seed, settings

import tensorflow_hs as hs
from tensorflow_hs import testing

JOBS = {
    "programs": lambda program: hs.run_session(program.action),
    "tensors": lambda tensor: hs.run_session(hs.run(tensor)),
    "builds": hs.run_build,
}
SEEDS = 5


def seconds(name, number):
    @seed(number)
    @settings(max_examples=100, database=None, deadline=None)
    @given(getattr(testing, name)())
    def job(example):
        JOBS[name](example)

    started = time.process_time()
    job()
    return time.process_time() - started


def main():
    for name in JOBS:
        command = [sys.executable, "-m", "tests.benchmarks.programs", name]
        times = [float(subprocess.check_output([*command, str(number)])) for number in range(SEEDS)]
        print(
            f"100 {name}: median {statistics.median(times):.2f} s of CPU, slowest of {SEEDS} seeds {max(times):.2f} s"
        )


if __name__ == "__main__":
    print(seconds(sys.argv[1], int(sys.argv[2]))) if sys.argv[1:] else main()
