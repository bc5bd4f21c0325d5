import numpy as np
import pytest

import tensorflow_hs as hs

F = np.float32


def slopes(s, y, xs, feeds=None):
    return [slope.tolist() for slope in s.run(s.perform(hs.gradients(y, xs)), feeds)]


def test_a_gradient_is_a_graph_that_differentiates_again(s):
    x = s.perform(hs.placeholder([]))
    y, found = x * x * x * x, []
    for _ in range(5):
        [y] = s.perform(hs.gradients(y, [x]))
        found.append(s.run(y, {x: 2}))
    assert found == [32, 48, 48, 24, 0]


def test_every_read_of_either_kind_of_variable_counts(s):
    v, r = s.perform(hs.initialized_variable(3.0)), s.perform(hs.ref.initialized_variable(5.0))
    elsewhere = s.perform(hs.with_name_scope("other", hs.render(hs.read_value(v) * r)))
    assert slopes(s, elsewhere * hs.read_value(v) * r, [v, r]) == [150, 90]


def test_what_y_does_not_depend_on_gets_zeros_of_its_shape(s):
    x, v = s.perform(hs.placeholder([None])), s.perform(hs.initialized_variable([1.0, 2.0]))
    assert slopes(s, hs.constant(1.0), [x, v], {x: [1, 2, 3]}) == [[0, 0, 0], [0, 0]]


def test_one_x_may_lie_behind_another_or_be_y(s):
    x = s.perform(hs.render(3.0))
    middle = s.perform(hs.render(x * 2))
    assert slopes(s, middle * x, [x, middle, x]) == [12, 3, 12]
    assert slopes(s, x, [x]) == [1]


@pytest.mark.parametrize("declared", [[2, 1], [None, 1], [None, None], None])
def test_broadcasting_is_undone_whatever_is_known_of_the_shapes(s, declared):
    x, y = s.perform(hs.placeholder(declared)), s.perform(hs.placeholder([None]))
    assert slopes(s, x * y, [x, y], {x: [[1], [2]], y: [1, 2, 3]}) == [[[6], [6]], [3, 3, 3]]


@pytest.mark.numpy_engines
def test_a_gradient_reads_a_ref_after_the_same_writes_as_its_op(s):
    r = s.perform(hs.ref.initialized_variable(1.0))
    y = s.perform(hs.ref.assign(r, 5).bind(lambda write: hs.with_control_dependencies(write, hs.render(r * r))))
    assert slopes(s, y, [r]) == [10]


@pytest.mark.numpy_engines
def test_an_op_with_no_gradient_is_an_error_only_on_the_path(s):
    class Opaque(hs.Elementwise):
        def kernel(self, x):
            return x

    x, other = s.perform(hs.Build.traverse(hs.render, [2.0, 3.0]))
    assert slopes(s, x * hs.apply(Opaque(), other) + hs.stop_gradient(hs.apply(Opaque(), x)), [x]) == [3]
    for y in (hs.apply(Opaque(), x), hs.pure_op(hs.op_def("Opaque"), x)):
        with pytest.raises(hs.BuildError, match=r"Opaque 'Opaque_\d+' has no gradient"):
            s.perform(hs.gradients(y * 2, [x]))


def test_an_undefined_op_from_a_file_is_an_error_on_the_path(s):
    x = s.perform(hs.placeholder([], name="x"))
    mystery = hs.add_graph_def(hs.GraphDef([hs.NodeDef("m", "Mystery", ["x"])])).then(hs.tensor_from_name("m:2"))
    with pytest.raises(hs.BuildError, match="Mystery 'm' has no gradient"):
        s.perform(mystery.bind(lambda m: hs.gradients(-m, [x])))


def test_nothing_flows_through_an_integer_and_none_has_a_gradient(s):
    x, n = s.perform(hs.render(2.5)), s.perform(hs.initialized_variable(1))
    assert slopes(s, x * hs.cast(hs.cast(x, np.int32), F), [x]) == [2]
    for y, xs in ((x, [n]), (hs.read_value(n), [x])):
        with pytest.raises(hs.DTypeError, match="int32"):
            s.perform(hs.gradients(y, xs))


def test_a_custom_gradient_replaces_only_that_of_the_arguments(s):
    x, w = s.perform(hs.Build.traverse(hs.render, [2.0, 3.0]))

    @hs.custom_gradient(lambda dy, y, x: [dy * x * x])
    def scaled(x):
        return x * w

    [slope, by_w] = s.perform(hs.gradients(scaled(x), [x, w]))
    assert s.run((scaled(x), slope, by_w)) == (6, 4, 2)
    assert slopes(s, slope, [x]) == [4]


@pytest.mark.parametrize(("rule", "words"), [(lambda dy, y, x: dy, "list of 1"), (lambda dy, y, x: [[1, 2]], r"\[2\]")])
def test_a_rule_that_gives_the_wrong_thing_is_named(s, rule, words):
    x = s.perform(hs.render(2.0))
    with pytest.raises(hs.BuildError, match=words):
        s.perform(hs.gradients(hs.custom_gradient(rule)(hs.square)(x), [x]))


@pytest.mark.numpy_engines
def test_a_deep_graph_differentiates(s):
    x = y = s.perform(hs.render(1.0))
    for _ in range(3_001):
        y = -y
    assert slopes(s, y, [x]) == [-1]


def test_any_function_is_a_minimizer_and_sees_the_values_from_before_the_step(s):
    def to_the_gradient(variables, gradients):
        return hs.Build.sequence(map(hs.assign, variables, gradients)).bind(hs.group)

    a, b = s.perform(hs.Build.traverse(hs.initialized_variable, [2.0, 3.0]))
    s.run(s.perform(hs.minimize_with(to_the_gradient, hs.read_value(a) * hs.read_value(b), [a, b, a])))
    assert s.run((a, b)) == (3, 2)


@pytest.mark.numpy_engines
def test_a_reference_variable_that_was_read_before_a_write_counts_with_that_value(s):
    v, x = s.perform(hs.ref.initialized_variable(2.0)), s.perform(hs.render(1.0))
    before = s.perform(hs.render(x * v))
    assert slopes(s, before * s.perform(hs.ref.assign_add(v, 1.0)), [x]) == [2 * 3]
