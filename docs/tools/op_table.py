"""Writes docs/ops.md from the ops' definitions: `python docs/tools/op_table.py`."""

import importlib
import inspect
from collections import defaultdict
from pathlib import Path

import tensorflow_hs as hs
from tensorflow_hs.graph.op import BUILT_IN

PAGE = Path(__file__).parents[1] / "ops.md"
HEAD = """# Ops

An op is one step of a computation, such as a sum or a convolution, and a function such as `hs.conv2d` makes it. The
functions have TensorFlow's names and numpy's arguments. Each also takes `name=`, which names its node, and
[`params=`](graph.md#ops-from-definitions). `help(hs.conv2d)` gives the arguments and an example, as does the API
reference that `make docs` builds.

Bad arguments, such as an index out of bounds or an integer division by zero, raise an `hs.Error` that names the op.

## Precision

| Case | What you get |
| --- | --- |
| float16 | an op or a gradient that sums, squares or averages works in float32, and rounds once |
| long sums of float32, also by `scatter_nd` and the like | they are added in float64, so small terms are not lost |
| the mean of integers | rounded towards 0, with no overflow. The method `x.mean()` gives a float, as numpy's does |
| `tanh` and `sigmoid` in float32 | the slope is 0 where the output has rounded to 1 or -1. float64 keeps its digits |
| `norm`, `reduce_std`, `atan2` and `angle` at 0; `reduce_logsumexp` of `-inf` | a gradient of 0 |
| equal eigenvalues or singular values | the values have a gradient, but the vectors give NaN or infinity |

## Every op

An op type is TensorFlow's name for a kind of node, which you meet in pictures, errors and graph files. Each row is one
file of `tensorflow_hs/ops`, with the functions and the op types that it defines. A function may be composed of other
rows' op types. The rows under `formats/ops` have no functions: they let imported graphs run.

A starred op type has no gradient. Most need none, since they give integers or bools, or have no float input. Asking for
a gradient through one of the others is an error.

| File | Functions | Op types |
| --- | --- | --- |
"""


def page() -> str:
    importlib.import_module("tensorflow_hs.formats.ops")
    functions, types = defaultdict(list), defaultdict(list)
    for name in sorted(hs.__all__):
        if inspect.isfunction(function := vars(hs).get(name)):
            functions[function.__module__].append(f"`{name}`")
    for name, op in sorted(BUILT_IN.items()):
        types[op.__module__].append(name + "\\*" * (op.gradient is hs.Op.gradient))
    modules = sorted((m for m in {*functions, *types} if ".ops." in m), key=lambda m: (".formats." in m, m))
    files = {m: m.removeprefix("tensorflow_hs.").removeprefix("ops.").replace(".", "/") for m in modules}
    rows = [(file, ", ".join(functions[m]), ", ".join(types[m])) for m, file in files.items()]
    return HEAD + "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(page())
