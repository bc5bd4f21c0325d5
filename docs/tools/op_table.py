"""Writes docs/ops.md from the ops' definitions: `python docs/tools/op_table.py`."""

import importlib
import inspect
from collections import defaultdict
from pathlib import Path

import tensorflow_hs as hs
from tensorflow_hs.graph.op import BUILT_IN

PAGE = Path(__file__).parents[1] / "ops.md"
HEAD = """# Ops

Functions have TensorFlow's names and numpy's arguments, and each also takes `name=` and `params=`. Signatures are in
`help(hs.conv2d)` and the like, and in the API reference that `make docs` builds.

Each row is one file of `tensorflow_hs/ops`, with its functions and the TensorFlow op types that it defines. The rows
under `formats/ops` are for imported graphs. A function may be composed of other rows' ops.

A starred op type has no gradient: its outputs are integers or bools, it has no input to differentiate by, or it is an
error on the path from `y` to an `x`. Bad arguments, such as an index out of bounds or an integer division by zero,
raise an `hs.Error` that names the op. `python docs/tools/op_table.py` writes this page.

## Precision

| Case | What you get |
| --- | --- |
| float16 | an op or a gradient that sums, squares or averages works in float32, and rounds once |
| long sums, scattered ones too | float32 is added in float64 |
| the mean of integers | rounded towards 0, with no overflow. The method `x.mean()` gives a float, as numpy's does |
| `tanh` and `sigmoid` in float32 | the slope is 0 where the output has rounded to 1 or -1. float64 keeps its digits |
| `norm`, `reduce_std`, `atan2` and `angle` at 0; `reduce_logsumexp` of `-inf` | a gradient of 0 |
| equal eigenvalues or singular values | the values have a gradient, but the vectors give NaN or infinity |

## Every op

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
