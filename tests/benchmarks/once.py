"""A graph that is built, differentiated and run only once, as in a property test, beside PyTorch if it is installed.

    python tests/benchmarks/once.py

The graph is a chain of `sin(c * x + 1)` links over 16 floats, and no `c` is used twice. Each figure is a median.
"""

import importlib
import importlib.util
import itertools
import statistics
import time

import numpy as np

import tensorflow_hs as hs

DATA = np.linspace(-1, 1, 16, dtype=np.float32)


def chain(sin, x, links, first):
    for number in range(first, first + links):
        x = sin(x * (0.5 + number * 1e-7) + 1.0)
    return x


def ours(links, first):
    with hs.open_session() as s:
        x = s.perform(hs.placeholder(DATA.shape))
        [slope] = s.perform(hs.gradients(hs.reduce_sum(chain(hs.sin, x, links, first)), [x]))
        return s.run(slope, {x: DATA})


def torch(links, first):
    torch = importlib.import_module("torch")
    x = torch.tensor(DATA, requires_grad=True)
    return torch.autograd.grad(chain(torch.sin, x, links, first).sum(), x)[0].numpy()


def milliseconds(system, links):
    clock, firsts = [time.perf_counter()], itertools.count(0, links)
    while clock[-1] - clock[0] < 2:
        system(links, next(firsts))
        clock.append(time.perf_counter())
    return 1e3 * statistics.median(np.diff(clock))


def main():
    systems = {"auto": ours, "torch": torch} if importlib.util.find_spec("torch") else {"auto": ours}
    for system in systems.values():
        np.testing.assert_allclose(system(3, 0), ours(3, 0), rtol=1e-4)
    print("| ms, once |", " | ".join(systems), "|\n" + "| --- " * (len(systems) + 1) + "|")
    for links in 10, 1000:
        print(f"| {links:,} links |", *(f"{milliseconds(system, links):.3g} |" for system in systems.values()))


if __name__ == "__main__":
    main()
