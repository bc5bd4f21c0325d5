"""The TensorFlow engine. CI also runs the tests of sessions and gradients on it, with ENGINES=tensorflow."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorflow_hs as hs

pytestmark = pytest.mark.oracle


@pytest.fixture
def s(tf):
    with hs.open_session(engine="tensorflow") as session:
        yield session


def test_it_runs_an_op_that_has_no_definition_here(s):
    lower = hs.pure_op(hs.op_def("StringLower"), hs.constant(b"ABC"))
    assert s.run(lower) == b"abc"


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (hs.matmul(np.uint8([[200, 100]]), np.uint8([[1], [1]])), np.uint8([[44]])),
        (hs.gather_nd(np.float32([5, 7]), np.uint8([[1]])), np.float32([7])),
        (hs.dynamic_stitch([np.int64([1, 0])], [np.int64([5, 7])]), np.int64([7, 5])),
        (hs.range(np.float16(0.5), np.float16(2), np.float16(1)), np.float16([0.5, 1.5])),
        (hs.argwhere(np.float16([0, 2])), np.int64([[1]])),
        (hs.linspace(np.float16(0), np.float16(1), 3), np.float16([0, 0.5, 1])),
    ],
    ids=["data", "indices", "int32 indices", "failing Range", "failing Where", "no kernel"],
)
def test_an_op_runs_in_a_dtype_that_tensorflow_has_no_kernel_for(s, tensor, expected):
    np.testing.assert_array_equal(s.run(tensor), expected, strict=True)


def test_what_was_read_from_a_reference_variable_keeps_its_value_after_a_write(s):
    ref, copy = s.perform(hs.ref.initialized_variable([1.0, 2.0])), s.perform(hs.variable([2]))
    before = s.perform(hs.render(hs.reshape(ref, [2, 1])))
    step = s.perform(hs.with_control_dependencies(before, hs.ref.assign_add(ref, [1.0, 1.0])))
    assert s.run([before, step])[0].tolist() == [[1], [2]]
    s.run(s.perform(hs.assign(copy, ref)))
    s.run(step)
    assert s.run(copy).tolist() == [2, 3]


def test_too_many_inputs_are_refused(s):
    with pytest.raises(hs.RunError, match="TensorFlow refuses StringLower"):
        s.run(hs.pure_op(hs.op_def("StringLower"), hs.constant(b"A"), hs.constant(b"B")))


def test_names_that_tensorflow_would_confuse_stay_apart(s):
    upper, lower = s.perform(
        hs.Build.traverse(lambda x: hs.ref.initialized_variable(x[1], name=x[0]), [("W", 1), ("w", 2)])
    )
    assert s.run((upper, lower)) == (1, 2)


def test_a_node_that_it_cannot_run_is_named_and_spoils_nothing(s):
    class Mine(hs.Elementwise):
        def kernel(self, x):
            return x

    no_kernel = hs.pure_op(hs.op_attr("T", np.int8)(hs.op_def("MatrixSquareRoot")), np.ones((1, 1), np.int8))
    for action, words in [
        (hs.render(hs.apply(Mine(), 1.0)), "Mine.*Python"),
        (hs.build_op(hs.op_def("Mystery")), "Mystery"),
        (hs.render(no_kernel), "MatrixSquareRoot"),
        (hs.with_device("/gpu:99", hs.render(1.0)), "'/gpu:99'.*CPU:0"),
        (hs.with_device("dev0", hs.render(1.0)), "'dev0'"),
    ]:
        with pytest.raises(hs.RunError, match=f"(?s){words}.*test_tensorflow.py"):
            s.run(s.perform(action))
        assert s.run(s.perform(hs.with_device("/cpu:0", hs.render(hs.add(1, 1))))) == 2


def test_a_seed_repeats_and_ignores_unrelated_ops(tf):
    def draws(prelude, seed):
        made = hs.Session.build(prelude.then(hs.Build.replicate(2, hs.random_normal([3]))))
        return np.array(
            hs.run_session(made.bind(lambda x: hs.Session.replicate(2, hs.run(x))), engine="tensorflow", seed=seed)
        )

    first = draws(hs.Build.from_value(None), 0)
    assert len(np.unique(first)) == first.size
    assert np.array_equal(first, draws(hs.no_op(), 0))
    assert not np.array_equal(first, draws(hs.no_op(), 1))


@pytest.mark.parametrize("module", [hs, hs.ref])
def test_training_takes_the_same_steps_as_on_numpy(tf, module):
    read = hs.read_value if module is hs else hs.identity

    @hs.Session.do
    def losses():
        a, b = yield from hs.Build.traverse(module.initialized_variable, [[1.0, 2.0], [3.0, -1.0]])
        loss = yield from hs.render(hs.reduce_sum(hs.square(read(a) * read(b) - 1) + read(a)))
        step = yield from hs.minimize_with(hs.adam(0.1), loss, [a, b])
        return (yield from hs.Session.replicate(50, hs.run((loss, step)).map(lambda pair: pair[0])))

    np.testing.assert_allclose(
        hs.run_session(losses(), engine="tensorflow"), hs.run_session(losses()), rtol=1e-4, atol=1e-5
    )


def test_a_run_that_outlasts_its_timeout_is_an_error(tf):
    waiting = hs.Session.build(hs.make_queue(1, [np.int32]).bind(hs.dequeue)).bind(hs.run)
    with pytest.raises(hs.RunError, match="timeout"):
        hs.run_session(waiting, engine="tensorflow", timeout=0.1)


@pytest.mark.slow
def test_two_workers_train_on_a_server_and_a_lost_one_is_an_error(tf):
    example = Path(__file__).parents[2] / "examples" / "cluster.py"
    printed = subprocess.run([sys.executable, example], capture_output=True, text=True, timeout=300, check=True).stdout
    if printed.startswith("Skipped"):
        pytest.skip(printed)
    assert "y = 3.000 x + 8.000" in printed
    assert "Without worker 1: The cluster at grpc://localhost:2223 has lost a task" in printed


EMPTY_BATCHES = """
import numpy as np, tensorflow_hs as hs
with hs.open_session(engine="tensorflow") as s:
    x = s.perform(hs.placeholder([None, 4, 4, 2]))
    for y in [hs.max_pool(x, 2, 2), hs.avg_pool(x, 2, 2), hs.conv2d(x, np.ones((3, 3, 2, 5), "f"))]:
        for fetch in [y, *s.perform(hs.gradients(hs.square(y), [x]))]:
            assert s.run(fetch, {x: np.ones((1, 4, 4, 2), "f")}).shape == (1, *fetch.shape[1:])
            try:
                assert s.run(fetch, {x: np.ones((0, 4, 4, 2), "f")}).shape == (0, *fetch.shape[1:])
            except hs.RunError as error:
                assert "oneDNN" in str(error), error
"""


@pytest.mark.slow
def test_under_onednn_an_empty_batch_gives_its_shape_or_an_error(tf):
    subprocess.run([sys.executable, "-c", EMPTY_BATCHES], env={**os.environ, "TF_ENABLE_ONEDNN_OPTS": "1"}, check=True)
