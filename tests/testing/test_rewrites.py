import re

import numpy as np
import pytest

import tensorflow_hs as hs
from tensorflow_hs import testing

pytestmark = pytest.mark.slow


def at(op, change):
    return lambda e: change(*e.inputs) if e.op == op else None


def fault(rule, ops):
    with pytest.raises(AssertionError) as caught:
        testing.check_rewrite(rule, ops=ops)
    return str(caught.value)


@pytest.mark.parametrize(
    ("rule", "ops"),
    [
        (at("Sub", lambda a, b: a + -b), ["Sub", "Floor"]),
        (at("Maximum", lambda a, b: hs.maximum(b, a)), ["Maximum"]),
        (at("Sqrt", lambda x: hs.sqrt(x * 3) / np.sqrt(3)), ["Sqrt", "Floor"]),
    ],
    ids=["exact", "at a tie", "rounded"],
)
def test_a_right_rule_passes(rule, ops):
    testing.check_rewrite(rule, ops=ops, examples=40)


def test_a_failure_is_shrunk_to_one_line():
    told = fault(at("Sub", lambda a, b: b - a), ["Sub", "Mul", "Tanh"])
    assert told.startswith("The rule is wrong for hs.subtract(x0, ")
    assert "\n" not in told
    assert len(told) < 200


def test_a_rule_that_keeps_values_and_loses_gradients_fails():
    told = fault(at("Tanh", lambda x: hs.stop_gradient(hs.tanh(x))), ["Tanh"])
    x, slope = re.search(
        r"for hs.tanh\(x0\) at x0 = np.float64\((.*?)\).* x0 is 0.0, and without it (.*?),", told
    ).groups()
    assert float(slope) == pytest.approx(1 - np.tanh(float(x)) ** 2)


def test_a_rule_that_is_wrong_only_for_negative_numbers_fails():
    def rule(e):
        match e:
            case hs.Expr("Sqrt", (hs.Expr("Square", (x,)),)):
                return x

    assert re.search(r"for hs.sqrt\(hs.square\(x0\)\) at .* with it the value is -", fault(rule, ["Sqrt", "Square"]))


def test_a_rule_that_forgets_broadcasting_fails():
    rule = at("Add", lambda a, b: a if (zero := hs.constant_value(b)) is not None and not zero.any() else None)
    assert "shape" in fault(rule, ["Add"])


@pytest.mark.parametrize("rule", [lambda e: None, lambda e: e])
def test_a_rule_that_changes_nothing_is_not_checked(rule):
    with pytest.raises(AssertionError, match="never applied"):
        testing.check_rewrite(rule, examples=10)
