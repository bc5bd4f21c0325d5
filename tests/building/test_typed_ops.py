"""What is remembered of one op must never show in another."""

import gc
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs.graph import typed_op


@pytest.mark.parametrize("size", [2, 3, 2])
def test_a_shape_follows_the_values_of_this_op_s_constants(size):
    x = hs.constant(np.zeros(6))
    assert hs.reshape(x, [size, -1]).shape == (size, 6 // size)
    assert hs.reshape(x, hs.cast(hs.constant([size, -1.0]), np.int32)).shape == (size, 6 // size)
    assert hs.reshape(x, hs.where(hs.constant(size > 2), [3, 2], [2, 3])).shape == (size, 6 // size)
    assert hs.range(0.0, float(size)).shape == (size,)


def test_a_gradient_follows_the_values_of_this_op_s_constants(s):
    x = s.perform(hs.render(np.float32([0, 2])))
    slopes = [s.run(s.perform(hs.gradients(x**power, [x]))[0]).tolist() for power in (2.0, 0.0, 3.0)]
    assert slopes == [[0, 4], [0, 0], [0, 12]]


def test_an_op_that_is_remembered_keeps_no_data_and_no_function_alive():
    def init_fn(shape):
        return np.zeros(shape)

    data = hs.constant(np.ones((7, 11), np.float32))
    hs.eval_build(hs.render(data).bind(lambda x: hs.gradients(hs.tanh(x) * x, [x])))
    hs.eval_build(hs.create_variable([3], init_fn))
    left = [weakref.ref(data.type.known), weakref.ref(init_fn)]
    del data, init_fn
    gc.collect()
    assert [each() for each in left] == [None, None]


def test_only_so_many_are_remembered(monkeypatch):
    monkeypatch.setattr(typed_op, "MOST_REMEMBERED", 10)
    shapes = [(-hs.eval_build(hs.placeholder([size, 13]))).shape for size in range(50)]
    assert shapes == [(size, 13) for size in range(50)]
    assert 0 < len(typed_op.REMEMBERED) <= 10


def test_each_node_of_a_repeated_gradient_is_blamed_on_its_own_line():
    def slopes(x):
        first = hs.tanh(x)
        second = hs.tanh(first)
        return hs.gradients(second, [x])

    nodes = [node for node in hs.as_graph_def(hs.placeholder([2]).bind(slopes)).node if node.op == "TanhGrad"]
    assert [(node.origin.gradient_of, node.origin.source) for node in nodes] == [
        ("Tanh_2", "second = hs.tanh(first)"),
        ("Tanh_1", "first = hs.tanh(x)"),
    ]


@pytest.mark.parametrize(("shape", "folded"), [([0, 3], True), ([0, 2**30], False)])
def test_an_empty_tensor_is_worked_out_in_advance_only_if_its_other_sizes_are_small(shape, folded):
    assert (hs.broadcast_to(1, shape).type.known is not None) is folded


def test_the_gradient_of_an_op_with_many_inputs_leaves_nothing_behind():
    def differentiate(count):
        joined = hs.placeholder([3]).bind(lambda x: hs.gradients(hs.concat([x * (n + 1.0) for n in range(count)]), [x]))
        hs.eval_build(joined)

    differentiate(2)
    tracemalloc.start()
    differentiate(300)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 100_000


def test_a_remembered_op_that_the_user_applies_is_blamed_on_that_line():
    x = hs.constant([1, 2])
    op = hs.as_graph_def(hs.render(-x)).node[-1].definition

    def negated():
        return hs.apply(op, x)

    assert hs.as_graph_def(hs.render(negated())).node[-1].origin.source == "return hs.apply(op, x)"


def test_a_user_s_op_may_inherit_its_key():
    class Keyed(hs.Op):
        key = "mine"

    class Mine(hs.Elementwise, Keyed):
        pass

    assert Mine().key == "mine"


def test_a_node_that_was_pickled_still_needs_no_checks():
    graph = hs.as_graph_def(hs.placeholder([2]).bind(lambda x: hs.render(hs.tanh(x * 2))))
    assert [node.static for node in pickle.loads(pickle.dumps(graph)).node] == [False, True, True, True]
