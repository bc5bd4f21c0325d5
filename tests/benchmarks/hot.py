"""The peak memory of a hot plan, and how its time grows with the work. The models are those of peers.py.

    python -m tests.benchmarks.hot

Memory is the most that Python and numpy hold at once, from the making of the session on, as `tracemalloc` counts it. It
leaves out the loading of the compiler. A growth is the median of seven ratios, each of the two sizes' least times,
taken in turn, so that a change in the machine's speed strikes both.
"""

import itertools
import statistics
import time
import tracemalloc
from contextlib import nullcontext

from tensorflow_hs.engines.tiering import without_machine_code
from tests.benchmarks import peers

MEMORY = {"convnet": peers.convolutional, "chain": peers.long_chain}
GROWTH = {
    "mlp, a batch of 100 to 1,000": lambda times: peers.dense(100 * times, 784, 500, 10),
    "convnet, a batch of 32 to 320": lambda times: peers.convolutional(32 * times),
    "rnn, 50 to 500 steps": lambda times: peers.recurrent(50 * times),
    "chain, 4 to 40 million floats": lambda times: peers.long_chain(4_000_000 * times),
}


def hot(model, native):
    with nullcontext() if native else without_machine_code():
        return peers.ours(model, compile="now")[0]


def peak_megabytes(make, model):
    make(model)()
    tracemalloc.start()
    step = make(model)
    for _ in range(3):
        step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def seconds(step):
    step()
    clock = [time.perf_counter()]
    while clock[-1] - clock[0] < 0.3 or len(clock) < 4:
        step()
        clock.append(time.perf_counter())
    return min(after - before for before, after in itertools.pairwise(clock))


def growth(small, large):
    return statistics.median(seconds(large) / seconds(small) for _ in range(7))


def main():
    engines = [lambda x: hot(x, True), lambda x: hot(x, False), lambda x: peers.ours(x, "reference")[0]]
    print("| peak MB | auto | numpy only | reference |\n| --- | --- | --- | --- |")
    for name, model in MEMORY.items():
        print(f"| {name} |", *(f"{peak_megabytes(make, model()):.1f} |" for make in engines), flush=True)
    print("\n| ten times the work takes | auto | numpy only |\n| --- | --- | --- |")
    for name, model in GROWTH.items():
        ratios = [growth(make(model(1)), make(model(10))) for make in engines[:2]]
        print(f"| {name} |", *(f"{ratio:.1f}x |" for ratio in ratios), flush=True)


if __name__ == "__main__":
    main()
