"""Times the import of a graph of 10,000 nodes and of one of 100,000, beside TensorFlow if it is installed.

    python tests/benchmarks/importing.py

An import goes from bytes to nodes that can be looked up. Each figure is the least processor time of three tries, in a
process of its own. The run fails if ten times the nodes take us more than twelve times as long.
"""

import gc
import importlib
import importlib.util
import multiprocessing
import random
import sys
import time

import numpy as np

import tensorflow_hs as hs

SIZES = 10_000, 100_000
MOST = 12
FLOAT = np.dtype(np.float32)


def shuffled_chain(size):
    """A placeholder, to which constants are added one after another. The nodes come in no order."""
    nodes = [hs.NodeDef("sum_0", "Placeholder", attr={"dtype": FLOAT, "shape": None})]
    for n in range(1, size // 2):
        nodes.append(hs.NodeDef(f"term_{n}", "Const", attr={"dtype": FLOAT, "value": np.array([n, -n], FLOAT)}))
        nodes.append(hs.NodeDef(f"sum_{n}", "Add", [f"sum_{n - 1}", f"term_{n}"], attr={"T": FLOAT}))
    nodes.append(hs.NodeDef("result", "Identity", [nodes[-1].name], attr={"T": FLOAT}))
    random.Random(0).shuffle(nodes)
    return hs.GraphDef(nodes).to_bytes()


def ours(data):
    return hs.run_build(hs.add_graph_def(hs.GraphDef.from_bytes(data)).then(hs.tensor_from_name("result")))


def theirs(data):
    tf = importlib.import_module("tensorflow")
    with tf.Graph().as_default():
        return tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), return_elements=["result:0"])


def seconds(load, data):
    load(shuffled_chain(10))
    tries = []
    for _ in range(3):
        gc.collect()
        start = time.process_time()
        graph = load(data)
        tries.append(time.process_time() - start)
        del graph
    return min(tries)


def main():
    systems = {"tensorflow_hs": ours} | ({"TensorFlow": theirs} if importlib.util.find_spec("tensorflow") else {})
    graphs, ratios = [shuffled_chain(size) for size in SIZES], {}
    print(f"{'':14}{SIZES[0]:>10,}{SIZES[1]:>10,}{'ratio':>8}")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, load in systems.items():
            small, large = (pool.apply(seconds, (load, data)) for data in graphs)
            ratios[name] = large / small
            print(f"{name:14}{small:>8.2f} s{large:>8.2f} s{ratios[name]:>8.1f}", flush=True)
    sys.exit(f"The ratio is over {MOST}." if ratios["tensorflow_hs"] > MOST else 0)


if __name__ == "__main__":
    main()
