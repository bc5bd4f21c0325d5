"""Has TensorFlow list its op types, in the table that `formats/signatures.py` reads.

python -m tests.formats.make_signatures
"""

import importlib

from tensorflow_hs.formats.signatures import TABLE
from tensorflow_hs.formats.tensors import LAYOUTS

FAILING = {"Range": "e", "Where": "e"}  # These float16 kernels are registered, and refuse to run.


def argument(each):
    count = each.type_list_attr or each.number_attr
    return f"{count}{'*' * bool(count)}{each.type_attr or (each.type or '')}"


def letter(dtype):
    return {"int64": "q", "uint64": "Q"}.get(dtype.name, dtype.char)  # "l" is another size on Windows


def letters(limits, key):
    """numpy's letter for each dtype that all the limits allow as this attribute."""
    allowed = [limit.allowed_values.list.type for limit in limits if limit.name == key]
    return {letter(layout.dtype) for n, layout in LAYOUTS.items() if all(n in each for each in allowed if each)}


def kernels_of(op, registered):
    """The dtypes of each CPU kernel. Kernels that differ in one attribute are listed as one."""
    keys = [attr.name for attr in op.attr if attr.type == "type"]
    on_cpu = [kernel for kernel in registered if kernel.device_type in ("CPU", "DEFAULT")]
    rows = {
        tuple(frozenset(letters([*op.attr, *each.constraint], key) - set(FAILING.get(op.name, ""))) for key in keys)
        for each in on_cpu
    }
    for at in range(len(keys)):
        merged = {}
        for row in rows:
            merged.setdefault((row[:at], row[at + 1 :]), set()).update(row[at])
        rows = {(*before, frozenset(each), *after) for (before, after), each in merged.items()}
    every = letters([], "")
    spelled = {
        ",".join(f"{k}={''.join(sorted(x))}" for k, x in zip(keys, row) if x != every) for row in rows if all(row)
    }
    return "" if "" in spelled else " ".join(sorted(spelled))


def rows(tf):
    registry = importlib.import_module("tensorflow.python.framework.kernels")
    graph = tf.Graph()
    for name in sorted(name for name in dir(tf.raw_ops) if name[0].isupper()):
        op, registered = graph.op_def_for_type(name), registry.get_registered_kernels_for_op(name).kernel
        if any(kernel.device_type in ("CPU", "DEFAULT", "GPU") for kernel in registered):
            outputs = " ".join(f"{each.name}:{argument(each)}" for each in op.output_arg)
            yield "|".join([name, " ".join(map(argument, op.input_arg)), outputs, kernels_of(op, registered)])


if __name__ == "__main__":
    TABLE.write_text("".join(f"{row}\n" for row in rows(importlib.import_module("tensorflow"))))
