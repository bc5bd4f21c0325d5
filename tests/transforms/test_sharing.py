"""Sharing never changes a gradient, or the effect of a feed, in silence."""

import numpy as np
import pytest

import tensorflow_hs as hs


def slopes(s, y, *xs):
    return [np.asarray(slope).tolist() for slope in s.run(s.perform(hs.gradients(y, xs)))]


@pytest.mark.parametrize("point", [2.0, np.float32(2), hs.constant(2.0)])
def test_a_number_in_a_formula_is_not_the_point(s, point):
    x = s.perform(hs.render(point))
    assert slopes(s, 2.0 * x + x**2 + np.float32(2), x) == [6]


def test_an_array_in_a_formula_is_not_the_point(s):
    data = np.float32([1, 2])
    x = s.perform(hs.render(data))
    assert slopes(s, x * data, x) == [[1, 2]]


def test_an_initial_value_is_no_number_of_a_formula(s):
    x = hs.initialized_value(s.perform(hs.initialized_variable(3.0))).unwrap()
    assert slopes(s, 3.0 * x, x) == [3]


@pytest.mark.parametrize("make", [lambda: 1.0, lambda: hs.ones([2]), lambda: hs.exp(hs.constant(0.0))])
def test_two_renders_of_equal_constants_are_refused(s, make):
    x, y = s.perform(hs.render(make())), s.perform(hs.render(make()))
    for target, xs in [(3 * x + 5 * y, [x]), (3 * x, [x, y]), (3 * hs.to_expr(x), [hs.to_value(y)])]:
        with pytest.raises(hs.BuildError, match=r"grad.*name.*placeholder"):
            s.perform(hs.gradients(target, xs))


def test_a_point_beside_an_equal_constant_is_refused(s):
    x = s.perform(hs.render(hs.ones([2])))
    with pytest.raises(hs.BuildError, match="held twice"):
        s.perform(hs.gradients(x * hs.ones([2]), [x]))


def test_one_constant_may_be_held_many_times(s):
    c = hs.constant(3.0)
    x = s.perform(hs.render(c))
    assert slopes(s, c * x * s.perform(hs.render(x)), x, x) == [27, 27]
    assert slopes(s, hs.constant(3.0) * hs.constant(3.0), x) == [6]


def test_names_keep_equal_constants_apart(s):
    x, y = (s.perform(hs.render(hs.constant(1.0, name=name))) for name in "xy")
    assert slopes(s, 3 * x + 5 * y, x, y) == [3, 5]


def test_data_counts_as_a_point_that_y_does_not_use_with_a_warning(s):
    data = np.float32([1, 2])
    with pytest.warns(UserWarning, match="equal number or array"):
        assert slopes(s, hs.square(data), s.perform(hs.render(data))) == [[2, 4]]


@pytest.mark.parametrize(
    "elsewhere",
    [
        lambda action: hs.with_name_scope("head", action),
        lambda action: hs.with_device("/cpu:0", action),
        lambda action: hs.no_op().bind(lambda first: hs.with_control_dependencies(first, action)),
    ],
)
def test_a_twin_in_another_context_is_neither_differentiated_nor_fed(s, elsewhere):
    x = s.perform(hs.placeholder([]))
    hidden = hs.tanh(2 * x)
    y, outside = s.perform(elsewhere(hs.render(3 * hidden))), s.perform(hs.render(hidden))
    with pytest.raises(hs.BuildError, match="same expression"):
        s.perform(hs.gradients(y, [outside]))
    with pytest.raises(hs.RunError, match="same expression"):
        s.run(y, {x: 0, outside: 1})


def test_the_same_ops_on_another_placeholder_are_no_twin(s):
    a, b = s.perform(hs.Build.replicate(2, hs.placeholder([])))
    y, other = s.perform(hs.with_name_scope("head", hs.render(hs.exp(a)))), s.perform(hs.render(hs.exp(b)))
    assert slopes(s, y, other) == [0]
    assert s.run(y, {a: 0, other: 5}) == 1


@pytest.mark.parametrize(
    "in_a_body",
    [
        lambda y: hs.cond(True, y, lambda: 0.0),
        lambda y: hs.scan(lambda c, _: (hs.cond(True, y, lambda: c), None), 0.0, length=1)[0],
        lambda y: hs.vmap(lambda e: e * y())([1.0]),
    ],
)
def test_a_body_does_not_hide_that_a_constant_is_held_twice(s, in_a_body):
    x, y = s.perform(hs.Build.replicate(2, hs.render(1.0)))
    assert slopes(s, in_a_body(lambda: 3 * x), x) == [3]
    for formula in (lambda: 3 * x + 5 * y, lambda: 5 * y):
        with pytest.raises(hs.BuildError, match="held twice"):
            s.perform(hs.gradients(in_a_body(formula), [x]))


def test_a_gradient_in_a_body_makes_the_same_checks(s):
    x, y = s.perform(hs.Build.replicate(2, hs.render(1.0)))
    with pytest.raises(hs.BuildError, match="held twice"):
        s.function(lambda: hs.gradients(3 * x + 5 * y, [x, y]))()
    hidden = 2 * hs.read_value(s.perform(hs.initialized_variable(3.0)))
    outside = s.perform(hs.render(hidden))
    with pytest.raises(hs.BuildError, match="same expression"):
        s.function(lambda: hs.gradients(hidden * hidden, [outside]))()


def test_the_librarys_own_zeros_are_not_the_users(s):
    def f(a):
        return hs.scan(lambda c, _: (c + hs.reduce_sum(a * a), None), 0.0, length=1)[0]

    x = s.perform(hs.render(hs.zeros([2])))
    assert slopes(s, s.perform(hs.render(hs.grad(f)(x))), x) == [[2, 2]]
