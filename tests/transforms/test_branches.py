import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorflow_hs as hs

X = np.float64([-1, 0, 4])


def derivative(s, f, shape, order=1):
    x = s.perform(hs.placeholder(shape, np.float64))
    y = f(x)
    for _ in range(order):
        [y] = s.perform(hs.gradients(y, [x]))
    return s.run(y, {x: X})


@pytest.mark.parametrize("shape", [[3], [None], None])
@pytest.mark.parametrize(
    ("f", "first", "second"),
    [
        (lambda x: hs.where(x > 0, hs.sqrt(x), 0), [0, 0, 1 / 4], [0, 0, -1 / 32]),
        (lambda x: hs.where(x <= 0, 3 * x, x * hs.log(x)), [3, 3, np.log(4) + 1], [0, 0, 1 / 4]),
        (lambda x: hs.where(x < 0, x, hs.where(x > 0, 1 / x, 0)), [1, 0, -1 / 16], [0, 0, 1 / 32]),
        (lambda x: hs.where(x > 0, (root := hs.sqrt(x)) * root + root, 0), [0, 0, 5 / 4], [0, 0, -1 / 32]),
    ],
)
def test_the_branch_not_taken_gives_no_nan(s, shape, f, first, second):
    assert_allclose(derivative(s, f, shape), first)
    assert_allclose(derivative(s, f, shape, 2), second)


def test_an_element_that_is_broadcast_counts_if_any_copy_is_taken(s):
    taken = np.array([[False, False, True], [False, False, False]])
    assert_allclose(derivative(s, lambda x: hs.where(taken, hs.sqrt(x), 0), [None]), [0, 0, 1 / 4])


@pytest.mark.parametrize("step", [1, -1])
def test_a_use_outside_the_branch_keeps_its_gradient(s, step):
    def f(x):
        y = hs.exp(x)
        return hs.add(*[hs.where(x > 0, y, 0), 2 * y][::step])

    assert_allclose(derivative(s, f, [3]), np.exp(X) * [2, 2, 3])
