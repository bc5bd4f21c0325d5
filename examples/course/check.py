"""Checks the answers to the exercises: pytest examples/course/check.py -k chapter1"""

import math
from collections import Counter

import numpy as np
import pytest
from returns.maybe import Nothing, Some
from returns.result import Failure, Result

import tensorflow_hs as hs


def nodes(action):
    return list(hs.as_graph_def(action).node)


def ops(expression):
    return Counter(node.op for node in nodes(hs.render(expression)))


def value(expression):
    return hs.run_session(hs.run(expression))


def test_chapter1_polynomial(answers):
    for coefficients in ([5.0], [2.0, 0.0, 1.0], [1.0, -2.0, 3.0, 4.0, 7.0]):
        y = answers.polynomial(coefficients, hs.constant(3.0))
        assert value(y) == np.polyval(coefficients, 3.0)
        assert ops(y)["Mul"] < len(coefficients) and not ops(y)["Pow"]


def test_chapter1_new_nodes(answers):
    _, before = hs.run_build(hs.no_op(name="old"))
    _, after = hs.run_build(hs.Build.traverse(lambda name: hs.no_op(name=name), "zam"), before)
    assert answers.new_nodes(before, after) == ["z", "a", "m"]
    assert answers.new_nodes(after, after) == []


def test_chapter2_fresh(answers):
    action = answers.fresh("Add")
    assert [action(0), action(7), action(0)] == [("Add_0", 1), ("Add_7", 8), ("Add_0", 1)]


def test_chapter2_sequence(answers):
    action = answers.sequence([lambda n: (n, n + 1), lambda n: (-n, n * 10)])
    assert action(1) == ([1, -2], 20)
    assert action(2) == ([2, -3], 30), "an action can be run twice"
    assert answers.sequence([])("same") == ([], "same")
    assert answers.sequence([lambda n: (None, n + 1)] * 10_000)(0)[1] == 10_000


def test_chapter3_with_binds(answers):
    (x, total), state = hs.run_build(answers.with_binds())
    assert [(node.name, node.input) for node in state.node_buffer] == [
        ("Placeholder_0", ()),
        ("Placeholder_1", ()),
        ("Add_2", ("Placeholder_0", "Placeholder_1")),
    ]
    assert [(hs.tensor_node_name(each), each.shape) for each in (x, total)] == [
        ("Placeholder_0", (2,)),
        ("Add_2", (2,)),
    ]
    assert not hasattr(answers.with_binds, "__wrapped__"), "this one is to be written without @hs.Build.do"


def test_chapter3_tower(answers):
    action = hs.placeholder([], name="x").bind(lambda x: answers.tower(x, 3))
    assert [(node.name, node.op, *node.input) for node in nodes(action)[1:]] == [
        ("up/t", "Tanh", "x"),
        ("up/up/t", "Tanh", "up/t"),
        ("up/up/up/t", "Tanh", "up/up/t"),
    ]
    assert hs.tensor_node_name(hs.eval_build(action)) == "up/up/up/t"


def test_chapter4_get_or_add(answers):
    empty = {}
    first, one = answers.get_or_add("Add", "a", "b")(empty)
    second, two = answers.get_or_add("Add", "b", "a")(one)
    assert (first, second) == ("Add_0", "Add_1")
    assert answers.get_or_add("Add", "a", "b")(two) == ("Add_0", two)
    assert (empty, one) == ({}, {("Add", ("a", "b")): "Add_0"}), "an old state must stay as it was"


def test_chapter4_power(answers):
    for n in (1, 2, 7, 64, 1_000):
        y = answers.power(hs.constant(1.01, np.float64), n)
        assert value(y) == pytest.approx(1.01**n)
        assert ops(y)["Mul"] <= 2 * math.log2(n) and set(ops(y)) <= {"Const", "Mul"}


def test_chapter5_looking_ahead(answers):
    *_, first, second = nodes(hs.with_name_scope("s", hs.no_op().then(answers.looking_ahead())))
    assert (first.op, second.op, first.attr["next"]) == ("Placeholder", "Placeholder", "s/Placeholder_2")


def test_chapter5_counted(answers):
    made = nodes(hs.Build.replicate_(2, hs.placeholder([])).then(answers.counted(3)))[2:]
    assert [(node.op, node.attr["of"]) for node in made] == [("NoOp", 5)] * 3


@hs.Build.do
def two_inputs():
    x = yield from hs.placeholder([], name="x")
    z = yield from hs.placeholder([], name="z")
    square = hs.multiply(x, x, name="square")
    yield from hs.render(hs.multiply(square, hs.add(square, z, name="sum"), name="y"))
    return square


def test_chapter6_evaluate(answers):
    graph = hs.as_graph_def(two_inputs().bind(lambda square: hs.render(hs.add(square, 1, name="next"))))
    assert answers.evaluate(graph, "y", {"x": 2, "z": 1}) == 20
    assert answers.evaluate(graph, "next", {"x": 3}) == 10, "z is not needed"
    assert answers.evaluate(graph, "y", {"square": 5, "z": 1}) == 30, "x is behind a fed node"


def test_chapter6_fibonacci_step(answers):
    with hs.open_session() as s:
        a, b = s.perform(hs.Build.traverse(hs.initialized_variable, [0, 1]))
        s.perform(hs.Session.replicate_(10, hs.run_(s.perform(answers.fibonacci_step(a, b)))))
        assert s.run((a, b)) == (55, 89)


def test_chapter7_backward(answers):
    graph, values = hs.as_graph_def(two_inputs()), {"x": 3, "z": 2, "square": 9, "sum": 11, "y": 99}
    # y = x⁴ + x²z
    assert answers.backward(graph, values, "y") == {"y": 1, "sum": 9, "square": 20, "z": 9, "x": 4 * 27 + 2 * 3 * 2}
    assert answers.backward(graph, values, "square") == {"y": 0, "sum": 0, "square": 1, "z": 0, "x": 6}


def test_chapter7_newton_step(answers):
    with hs.open_session() as s:
        x = s.perform(hs.initialized_variable(0.0))
        step = s.perform(answers.newton_step(x, lambda t: hs.exp(t) - 2 * t))
        s.run(step)
        assert s.run(x) == pytest.approx(1)
        s.perform(hs.Session.replicate_(5, hs.run_(step)))
        assert s.run(x) == pytest.approx(math.log(2), abs=1e-5)


def test_chapter8_placeholder_for(answers):
    shapes = {"images": [None, 8], "rate": []}
    for name in shapes:
        x = hs.eval_build_t(answers.placeholder_for(shapes, name), Result).unwrap()
        assert (hs.tensor_node_name(x), list(x.shape)) == (name, shapes[name])
    assert hs.eval_build_t(answers.placeholder_for(shapes, "labels"), Result) == Failure("labels")


def test_chapter8_explained(answers):
    def outcome(maybe):
        return hs.eval_build_t(answers.explained(hs.BuildT.lift(maybe).bind(hs.placeholder), "no shape"), Result)

    assert outcome(Some([3])).unwrap().shape == (3,)
    assert outcome(Nothing) == Failure("no shape")


def test_chapter9_check_commutes(answers):
    answers.check_commutes(hs.add)
    with pytest.raises(AssertionError):
        answers.check_commutes(hs.subtract)


def test_chapter9_check_right_identity(answers):
    answers.check_right_identity(hs.Build.bind)
    with pytest.raises(AssertionError):
        answers.check_right_identity(lambda action, function: function(hs.eval_build(action)))
