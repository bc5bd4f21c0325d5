"""Harder programs, each built by TensorFlow in its older form and its newer one, and run by it for the answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs
from tests.ops.case import draw

pytestmark = pytest.mark.oracle
BATCHES = [draw(4, 3, low=-1), draw(2, 3, high=0)]


def branches_in_a_loop_in_a_branch(tf, x):
    def row(r):
        return tf.cond(r[0] > 0, lambda: r * x[0], lambda: tf.map_fn(tf.sin, r))

    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.map_fn(row, x), lambda: x[:1])


def one_predicate_again_and_again_with_tensorflows_own_gradient(tf, x):
    flag, y = tf.reduce_sum(x) > 0, x
    for _ in range(2):
        a, b = tf.cond(flag, lambda y=y: (t := tf.tanh(y), t + y), lambda y=y: (y, tf.constant(2.0)))
        y = a * b
    return tf.gradients(y, x)[0]


def a_loop_that_also_serves_its_gradient(tf, x):
    y = tf.scan(lambda a, b: tf.tanh(a * b), x)
    tf.gradients(y, x)
    return y


def counters_of_any_step(tf, x):
    down = tf.while_loop(lambda i, y: i >= -3, lambda i, y: (i - 2, y * x), (2, x))[1]
    up = tf.while_loop(lambda i, y: i <= tf.shape(x)[0], lambda i, y: (i + 3, y + x), (0, x), maximum_iterations=9)[1]
    return down + up + tf.foldr(lambda a, b: a * b + 1, x)


def carries_that_change_shape(tf, x):
    return tf.while_loop(lambda i, *_: i < 3, lambda i, a, b: (i + 1, b, a * 2), (0, x, tf.concat([x, x], 0)))[1]


def a_list_written_in_a_branch_and_read_back(tf, x):
    def step(i, rows):
        return i + 1, tf.cond(x[i, 0] > 0, lambda: rows.write(i, rows.read(i - 1) * x[i]), lambda: rows.write(i, x[i]))

    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], element_shape=[3], clear_after_read=False).write(0, x[0])
    return tf.while_loop(lambda i, _: i < tf.shape(x)[0], step, (1, rows))[1].stack()


def a_loop_that_is_run_for_its_writes(tf, x):
    def step(i):
        with tf.control_dependencies([total.assign_add(x[i, 0])]):
            return [i + 1]

    total = tf.compat.v1.Variable(0.0, use_resource=True)
    with tf.control_dependencies([total.assign(0.0)]):
        done = tf.while_loop(lambda i: i < tf.shape(x)[0], step, [tf.identity(0)], parallel_iterations=1)
    with tf.control_dependencies(tf.nest.flatten(done)):
        return tf.stop_gradient(total.read_value()) * x


def fused_lstms(tf, x):
    peepholes = {"wci": draw(2), "wcf": draw(2, seed=1), "wco": draw(2, seed=2), "use_peephole": True}
    cell = {"cs_prev": x[:1, :2], "h_prev": x[:1, 1:], "w": draw(5, 8), "b": draw(8), **peepholes}
    steps = tf.cast(tf.shape(x)[0], tf.int64)
    newer = tf.raw_ops.BlockLSTMV2(seq_len_max=steps, x=x[:, None], **cell)
    one = tf.raw_ops.LSTMBlockCell(x=x[:1], cell_clip=0.5, **cell)
    older = tf.raw_ops.BlockLSTM(seq_len_max=steps - 1, x=x[:, None], **cell)
    return tf.stop_gradient(tf.stack(newer) + tf.stack(one)[:, None]) + older.h


PROGRAMS = [
    branches_in_a_loop_in_a_branch,
    one_predicate_again_and_again_with_tensorflows_own_gradient,
    a_loop_that_also_serves_its_gradient,
    counters_of_any_step,
    carries_that_change_shape,
    a_list_written_in_a_branch_and_read_back,
    a_loop_that_is_run_for_its_writes,
    fused_lstms,
]


@pytest.fixture(params=["frames", "functional"])
def v1(tf, request):
    if request.param == "frames":
        tf.compat.v1.disable_control_flow_v2()
    yield tf.compat.v1
    tf.compat.v1.enable_control_flow_v2()


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_gives_tensorflows_result_and_gradient(tf, v1, program):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 3], name="x")
        y, data = tf.identity(program(tf, x), name="y"), graph.as_graph_def().SerializeToString()
        slope = tf.convert_to_tensor(tf.gradients(tf.sin(y), x)[0])
        expected = [session.run([y, slope], {x: batch}) for batch in BATCHES]
    with hs.open_session() as s:
        s.perform(hs.add_graph_def(hs.GraphDef.from_bytes(data)))
        x, y = s.perform(hs.Build.traverse(hs.tensor_from_name, ["x", "y"]))
        fetches = [y, *s.perform(hs.gradients(hs.sin(y), [x]))]
        for batch, wanted in zip(BATCHES, expected):
            for ours, theirs in zip(s.run(fetches, {x: batch}), wanted):
                assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4, strict=True)


def test_keras_reads_text_into_a_masked_recurrent_layer(tf, tmp_path):
    layers, text = tf.keras.layers, np.array([[b"the DOG sat"], [b""], ["caf\xe9 cat?".encode()]], object)
    words = layers.TextVectorization(vocabulary=["the", "cat", "dog"])
    stack = [words, layers.Embedding(5, 3, mask_zero=True), layers.Bidirectional(layers.LSTM(2))]
    model = tf.keras.Sequential([layers.Input((1,), dtype="string"), *stack])
    model.export(tmp_path, verbose=False)
    with hs.open_session() as s:
        signature = s.perform(hs.load_saved_model(tmp_path))["serving_default"]
        [found] = s.run(signature.outputs, dict.fromkeys(signature.inputs.values(), text)).values()
    assert_allclose(found, model(tf.constant(text)), rtol=1e-4, atol=1e-6)
