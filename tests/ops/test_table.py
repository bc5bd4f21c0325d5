"""One table of cases, in `table/`, drives the same checks for every op."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.graph import typed_op
from tensorflow_hs.graph.op import BUILT_IN, Effect
from tensorflow_hs.testing.closeness import as_result, difference
from tensorflow_hs.testing.engines import NUMPY_ENGINES
from tensorflow_hs.testing.op_checks import assert_agree, check_example, partial_knowledge
from tensorflow_hs.testing.trial import Trial

ROWS = [
    (f"{path.stem}-{case.name}", case)
    for path in sorted(Path(__file__).with_name("table").glob("[!_]*.py"))
    for case in importlib.import_module(f"tests.ops.table.{path.stem}").CASES
]
every_row = pytest.mark.parametrize("case", [case for _, case in ROWS], ids=[name for name, _ in ROWS])

OP_TYPES = {}
"""The op types in the graphs of each row that has been checked, by the row's id."""


def arrays_of(case):
    return [as_result(x) for x in case.arrays]


def trials_of(case):
    """The row's graph with its gradients: with all sizes known, and with as little known as it can bear."""
    least = list(partial_knowledge(case.needs).values())[:2][-1:]
    return [Trial(case.function, arrays_of(case), each).differentiate(case.order) for each in [tuple, *least]]


def op_types(trials):
    return {node.op for trial in trials for node in trial.nodes}


@pytest.mark.parametrize(
    "case",  # `make test` has time for one row in four
    [pytest.param(case, id=name, marks=[pytest.mark.slow] if at % 4 else []) for at, (name, case) in enumerate(ROWS)],
)
def test_kernels_shapes_engines_and_derivatives(case):
    trials = check_example(case.function, arrays_of(case), case.order, case.tolerance, case.needs, NUMPY_ENGINES)
    OP_TYPES[id(case)] = op_types(trials)


@pytest.mark.slow
@every_row
@pytest.mark.parametrize("fed", [None, 1], ids=["placeholders", "constants after the first"])
def test_remembering_types_changes_no_node(case, fed, monkeypatch):
    arrays = arrays_of(case)

    def function(*inputs):
        return case.function(*inputs, *map(hs.constant, arrays[len(inputs) :]))

    def nodes():
        trial = Trial(function, arrays[:fed]).differentiate(case.order)
        return [(node, node.types, node.lineage) for node in trial.nodes]

    with_memory = nodes()
    before = dict(typed_op.REMEMBERED)
    typed_op.REMEMBERED.clear()
    monkeypatch.setattr(typed_op, "_is_small", lambda *_: False)
    assert nodes() == with_memory
    typed_op.REMEMBERED.update(before)  # so that later rows meet what the earlier ones left


def needs_a_row(op):
    """A row is a function of arrays. An op with an effect is none, and the summaries give a file's bytes."""
    return op.effect is Effect.NONE and op.__module__.startswith(("tensorflow_hs.ops.", "tensorflow_hs.formats.ops."))


@pytest.mark.slow
def test_every_op_has_a_row():
    importlib.import_module("tensorflow_hs.formats.ops")
    covered = set().union(*[OP_TYPES.get(id(case)) or op_types(trials_of(case)) for _, case in ROWS])
    missing = [f"{name} ({op.__module__})" for name, op in BUILT_IN.items() if needs_a_row(op) and name not in covered]
    assert not missing, "No row's graph holds: " + ", ".join(missing)


@pytest.mark.slow
@every_row
def test_machine_code_agrees(case):
    pytest.importorskip("llvmlite")
    trial = Trial(case.function, arrays_of(case))
    assert_agree(trial.run_all("hot"), trial.run_all(), "Machine code and the reference engine", case.tolerance)


def run_in_tensorflow(tf, trial):
    """Loads the bytes of the trial's graph, and runs them as they are, with no rewriting."""
    v1 = tf.compat.v1
    config = v1.ConfigProto(inter_op_parallelism_threads=-1, device_count={"GPU": 0})
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    with tf.Graph().as_default():
        tf.import_graph_def(v1.GraphDef.FromString(hs.GraphDef(trial.nodes).to_bytes()), name="")
        with v1.Session(config=config) as session:
            for name in trial.state.initialization_nodes:
                session.run(session.graph.get_operation_by_name(name))
            feeds = {f"{x.source.name}:0": array for x, array in trial.feeds.items()}
            results = session.run({key: f"{y.source.name}:{y.index}" for key, y in trial.results.items()}, feeds)
    return {key: as_result(value) for key, value in results.items()}


def comparable(trial, ours, theirs):
    """TensorFlow draws other random numbers, so of what depends on the seed only the type is compared."""
    if all(node.definition.effect is Effect.NONE or node.op == "Placeholder" for node in trial.nodes):
        return ours, theirs
    others = [trial.run_all(seed=seed) for seed in range(1, 9)]
    random = {key for key in ours if any(difference(other[key], ours[key], 0.0) for other in others)}
    return [{key: np.zeros_like(x) if key in random else x for key, x in each.items()} for each in (ours, theirs)]


@pytest.mark.oracle
@every_row
def test_tensorflow_agrees(case, tf):
    trials = trials_of(case)
    if case.oracle is not None:
        made = case.oracle(tf, *case.arrays)
        made = made if isinstance(made, list | tuple) else [made]
        theirs = {f"output {at}": as_result(y.numpy() if hasattr(y, "numpy") else y) for at, y in enumerate(made)}
        ours = {key: y for key, y in trials[0].run_all().items() if key.startswith("output")}
        assert list(ours) == list(theirs)
        assert_agree(*comparable(trials[0], ours, theirs), "We and TensorFlow's function", case.tolerance)
    for trial in trials:
        pair = comparable(trial, trial.run_all(), run_in_tensorflow(tf, trial))
        assert_agree(*pair, "We and TensorFlow, running our graph,", case.tolerance)
