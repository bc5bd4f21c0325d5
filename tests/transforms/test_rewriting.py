import numpy as np
import pytest

import tensorflow_hs as hs


def test_an_expression_can_be_matched():
    x = hs.eval_build(hs.placeholder([2, 2]))
    match hs.matmul(hs.to_expr(x), -x, transpose_a=True):
        case hs.Expr("MatMul", (hs.Value() as a, hs.Expr("Neg", (b,))), attrs={"transpose_a": True}):
            assert a == b == x
        case other:
            pytest.fail(f"{other} did not match")


def test_a_fold_visits_each_distinct_expression_once_at_any_depth():
    x, visits = hs.constant(1.0), []
    for _ in range(3000):
        x = -x + -x
    depths = hs.fold(lambda e, inner: visits.append(e.op) or 1 + max(inner, default=0), {"x": x, "again": [x]})
    assert (depths, len(visits)) == ({"x": 6001, "again": [6001]}, 6001)


def swapped(e):
    return e.inputs[0] * e.inputs[1] if e.op == "Add" else None


def test_a_rule_sees_the_users_ops_in_bodies_and_no_others(s):
    xs, seen = s.perform(hs.placeholder([None])), set()
    total, _ = hs.scan(lambda c, x: (hs.cond(x > 0, lambda: c + x, lambda: c), None), 1.0, xs)
    rewritten = hs.rewrite(lambda e: seen.add(e.op) or swapped(e), total)
    assert seen == {"Scan", "If", "Add", "Greater", "Const"}
    assert s.run((total, rewritten), {xs: [2, -1, 4]}) == (7, 8)


def test_a_gradient_through_a_loop_can_be_rewritten_and_differentiated_again(s):
    def slope(x):
        return hs.rewrite(lambda e: None, hs.grad(lambda x: hs.while_loop(lambda c: c < 10, lambda c: c * x, x))(x))

    assert s.run(hs.value_and_grad(slope)(2.0)) == (32, 48)


def test_a_substitution_reaches_all_that_a_body_closes_over(s):
    x, w, other = s.perform(hs.Build.sequence([hs.placeholder([]), *map(hs.initialized_variable, [2.0, 3.0])]))
    hidden = hs.tanh(x * hs.read_value(w), name="hidden")
    y, _ = hs.scan(lambda c, _: (hs.cond(c > 0, lambda: c * hidden * hs.read_value(w), lambda: x), None), 1.0, length=2)
    assert s.run(hs.substitute(y, {hidden: 5.0, x: 0.0})) == 100
    assert s.run(hs.substitute(y, {hidden: 5.0, x: 0.0, w: other})) == 225
    assert s.run(hs.substitute(y, {hs.read_value(w): 7.0, x: 100.0})) == 49


def test_substitutions_are_made_at_once(s):
    a, b = s.perform(hs.Build.replicate(2, hs.placeholder([])))
    assert s.run(hs.substitute(a - b, {a: b, b: a}), {a: 1, b: 5}) == 4
    with pytest.raises(hs.ShapeError, match="keeps"):
        hs.substitute(a, {a: [1.0, 2.0]})


def test_unrender_stops_where_a_node_is_more_than_its_expression(s):
    x, v, noise = s.perform(hs.Build.sequence([hs.placeholder([]), hs.initialized_variable(1.0), hs.random_normal([])]))
    later = s.perform(hs.with_control_dependencies(s.perform(hs.assign(v, 2.0)), hs.render(hs.read_value(v))))
    y = s.perform(hs.unrender(-s.perform(hs.render(hs.add_n([x, noise, later, hs.read_value(v)])))))
    assert hs.fold(lambda t, inner: [leaf for each in inner for leaf in each] or [t], y) == [x, noise, later, v.handle]


def test_one_op_is_evaluated_on_any_arrays():
    _, second = hs.split(hs.zeros([2]), 2)
    assert hs.evaluate(second, 0, [1, 2, 3, 4]).tolist() == [3, 4]
    assert hs.evaluate(hs.scan(lambda c, x: (c + x, None), 0.0, [0.0])[0], 1, [2, 3]) == 6
    with pytest.raises(hs.RunError, match="Gather"):
        hs.evaluate(hs.gather([1.0], 0), [1.0], 3, 0)
    with pytest.raises(hs.BuildError, match="2 inputs"):
        hs.evaluate(second, np.ones(2))


def test_a_key_is_found_however_a_body_came_by_it(s):
    p = s.perform(hs.placeholder([]))
    plain, named = 2 * p, hs.tanh(p, name="named")
    assert s.run(hs.substitute(hs.cond(True, lambda a: a + plain, lambda a: a, plain), {plain: 3.0})) == 6
    assert s.run(hs.substitute(hs.grad(lambda x: x * -named)(1.0), {-named: 5.0})) == 5
