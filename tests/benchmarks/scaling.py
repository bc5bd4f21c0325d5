"""How building, differentiating and running grow with the graph, and how long the import takes.

    python tests/benchmarks/scaling.py

Each figure is the best of three fresh processes. The graph is a chain of `x * c + 0.5` links, each with its own `c`.
"""

import json
import subprocess
import sys
import time
import tracemalloc

import tensorflow_hs as hs

SIZES = (20_000, 200_000)
NODES_IN_A_LINK = 3


def stages(nodes):
    """Does one stage each time that it is resumed, and gives its name."""
    with hs.open_session() as s:
        x = y = s.perform(hs.placeholder([8]))
        for link in range(nodes // NODES_IN_A_LINK):
            y = y * (1 + link * 1e-6) + 0.5
        y = s.perform(hs.render(y))
        yield "build"
        [slope] = s.perform(hs.gradients(y, [x]))
        yield "differentiate"
        s.run((y, slope), {x: [0] * 8})
        yield "run"
        s.perform(hs.Build.fold_m(lambda z, _: hs.render(-z), x, range(nodes)))
        yield "build, a bind for each node"


def seconds(nodes):
    found, start = {}, time.process_time()
    for name in stages(nodes):
        found[name], start = time.process_time() - start, time.process_time()
    return found


def peak_bytes(nodes):
    found, start = {}, 0
    tracemalloc.start()
    for name in stages(nodes):
        held, peak = tracemalloc.get_traced_memory()
        found[name], start = peak - start, held
        tracemalloc.reset_peak()
    return found


def output_of(*arguments):
    return json.loads(subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True).stdout)


def import_seconds(module):
    script = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return min(output_of("-c", script) for _ in range(10))


def main():
    times = {size: [output_of(__file__, "seconds", size) for _ in range(3)] for size in SIZES}
    memory = {size: output_of(__file__, "peak_bytes", size) for size in SIZES}
    print(f"{'for each node, at':30}" + "".join(f"{size:>12,}" for size in SIZES) + "      growth")
    for name in memory[SIZES[0]]:
        for unit, (small, large) in (
            ("µs", [1e6 * min(run[name] for run in times[size]) / size for size in SIZES]),
            ("B ", [memory[size][name] / size for size in SIZES]),
        ):
            print(f"{name:30}{small:9.1f} {unit}{large:9.1f} {unit}{large / small:11.2f}x")
    ours, numpy = import_seconds("tensorflow_hs"), import_seconds("numpy")
    print(f"import: {ours * 1e3:.0f} ms, {ours / numpy:.2f}x numpy's {numpy * 1e3:.0f} ms")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps({"seconds": seconds, "peak_bytes": peak_bytes}[sys.argv[1]](int(sys.argv[2]))))
    else:
        main()
