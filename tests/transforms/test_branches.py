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


MOVES = {
    "identity": hs.identity,
    "reversed twice": lambda x: hs.reverse(x)[::-1],
    "split and joined": lambda x: hs.concat(hs.split(x, [1, 2]), 0),
    "stacked": lambda x: hs.stack([x, x], 1)[:, 1],
    "gathered": lambda x: hs.gather(hs.gather(x, [2, 0, 1]), [1, 2, 0]),
    "gathered by coordinates": lambda x: hs.gather_nd(x, [[0], [1], [2]]),
    "padded": lambda x: hs.pad(x, [[1, 2]])[1:4],
    "mirrored": lambda x: hs.pad(x, [[1, 1]], "REFLECT")[1:4],
    "rolled": lambda x: hs.roll(hs.roll(x, 1, 0), -1, 0),
    "tiled": lambda x: hs.tile(x, [2])[3:],
    "broadcast": lambda x: hs.broadcast_to(x, [2, 3])[0],
    "on a diagonal": lambda x: hs.matrix_diag_part(hs.matrix_diag(x)),
    "made complex": lambda x: hs.real(hs.cast(x, np.complex128)),
}


@pytest.mark.parametrize("move", MOVES.values(), ids=MOVES)
def test_the_guard_sees_through_an_op_that_only_moves_data(s, move):
    assert_allclose(derivative(s, lambda x: hs.where(x > 0, move(hs.sqrt(x)), 0), [3]), [0, 0, 1 / 4])


def test_a_nan_on_the_side_that_is_taken_stays(s):
    slope = derivative(s, lambda x: hs.where(x > 0, hs.reverse(hs.sqrt(x)), 0), [3])
    assert_allclose(slope, [np.nan, 0, 0])


def test_an_unused_output_of_identity_n_has_no_say(s):
    def f(x):
        op = hs.op_attr("T", [np.float64] * 2)(hs.op_def("IdentityN"))
        return hs.pure_op(op, [2 * x, hs.sqrt(x)], result=tuple[hs.Expr, hs.Expr])[0]

    assert_allclose(derivative(s, f, [3]), [2, 2, 2])
