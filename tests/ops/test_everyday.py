"""What the table cannot check of the functions that a numpy user reaches for: draws, printing, and refusals."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs

GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


def test_classes_are_drawn_as_often_as_their_probabilities_say(s):
    chances = np.array([[0.7, 0.0, 0.3], [0.05, 0.95, 0.0]])
    logits = np.log(chances, out=np.full((2, 3), -np.inf), where=chances > 0) + 1e4
    drawn = s.run(s.perform(hs.random_categorical(logits, 20_000, seed=1)))
    shares = np.array([np.bincount(row, minlength=3) for row in drawn]) / 20_000
    assert_allclose(shares, chances, atol=0.01)
    assert not shares[chances == 0].any()


def test_a_row_without_probabilities_gives_no_class(s):
    assert s.run(s.perform(hs.random_categorical([[-np.inf, -np.inf], [np.nan, 0], [-np.inf, 0]]))).tolist() == [
        2,
        2,
        1,
    ]


def test_every_order_is_drawn(s):
    shuffled = s.perform(hs.random_permutation(3, seed=1))
    assert {tuple(s.run(shuffled)) for _ in range(60)} == set(itertools.permutations(range(3)))


@pytest.mark.numpy_engines
def test_nan_sorts_last(s):
    assert s.run(hs.argsort([np.nan, 1.0, -np.inf, np.inf])).tolist() == [2, 1, 3, 0]


def test_an_ignored_row_has_no_say_whatever_it_holds(s):
    logits = s.perform(hs.render([[0.0, 0.0], [-np.inf, -np.inf]]))
    loss = hs.sparse_softmax_cross_entropy_with_logits(labels=[0, 9], logits=logits, ignore_index=9)
    assert s.run(s.perform(hs.gradients(loss, [logits])))[0].tolist() == [[-0.5, 0.5], [0, 0]]


def test_equal_singular_values_and_eigenvalues_have_gradients(s):
    x = s.perform(hs.render(np.eye(3)))
    for values in (hs.eigh(x).eigenvalues, hs.svd(x).S):
        assert_allclose(s.run(s.perform(hs.gradients(values, [x])))[0], np.eye(3), atol=1e-12)


@pytest.mark.numpy_engines
def test_each_print_runs_once_a_run_and_is_neither_folded_nor_shared(s, capsys):
    x = s.perform(hs.render(2.0))
    y = s.perform(hs.render(hs.debug_print(x, "x") * hs.debug_print(x, "x")))
    [slope] = s.perform(hs.gradients(y, [x]))
    assert [s.run((y, slope)) for _ in range(300)] == [(4, 4)] * 300
    assert capsys.readouterr().out == "x 2.0\n" * 600


def test_a_print_from_a_file_is_silent(capsys):
    graph = hs.GraphDef.from_bytes(hs.as_graph_def(hs.render(hs.debug_print(1.0, name="y"))).to_bytes())
    assert hs.run_session(hs.Session.build(hs.add_graph_def(graph).then(hs.tensor_from_name("y"))).bind(hs.run)) == 1
    assert capsys.readouterr().out == ""


REFUSED = {
    "dynamic_slice.*size of 4": lambda: hs.dynamic_slice(GRID, [0, 0], [1, 4]),
    "dynamic_slice.*a start for each axis": lambda: hs.dynamic_slice(GRID, [0], [1, 1]),
    "dynamic_slice.*one integer": lambda: hs.dynamic_slice(GRID, [0.5, 0], [1, 1]),
    "dynamic_update_slice.*one rank": lambda: hs.dynamic_update_slice(GRID, GRID[0], [0, 0]),
    "sort.*axis 2": lambda: hs.sort(GRID, 2),
    "take_along_axis.*rank": lambda: hs.take_along_axis(GRID, [0]),
    "repeat.*0 or more": lambda: hs.repeat(GRID, -1),
    "repeat.*one for each place": lambda: hs.repeat(GRID, [1, 2], 1),
    "norm.*no order 'fro'": lambda: hs.norm(GRID, "fro", 1),
    "qr.*mode": lambda: hs.qr(GRID, "raw"),
    "rfft.*real": lambda: hs.rfft(GRID * 1j),
    "fft.*length of 1 or more": lambda: hs.fft(GRID, 0),
    "conv1d.*signals": lambda: hs.conv1d(GRID, GRID[None]),
    "Conv2D.*padding of 0 or more": lambda: hs.conv2d(GRID[None, None], GRID.T[None, None], padding=-1),
    "AvgPool.*smaller than its window": lambda: hs.avg_pool(GRID[None], 2, padding=2),
    "debug_print.*a tensor and then a str": lambda: hs.debug_print("x is", GRID),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_argument_is_named(message):
    with pytest.raises(hs.BuildError, match=message):
        REFUSED[message]()


@pytest.mark.parametrize(
    "f",
    [
        lambda x, n: hs.dynamic_slice(x, [0], [n + 5]),
        lambda x, n: hs.dynamic_update_slice(x, hs.concat([x, x]), [n]),
        lambda x, n: hs.repeat(x, [2, n, 2]),
        lambda x, n: hs.take_along_axis(x, [n - 3]),
    ],
)
def test_what_does_not_fit_when_it_runs_is_an_error(s, f):
    x, n = s.perform(hs.placeholder([None])), s.perform(hs.placeholder([], np.int32))
    with pytest.raises(hs.RunError):
        s.run(f(x, n), {x: GRID[0], n: -1})
