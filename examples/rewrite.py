"""Expressions are data. This prints one, simplifies it with `rewrite`, and bounds its values with `fold`."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import tensorflow_hs as hs

SIGNS = {"Add": "+", "Sub": "-", "Mul": "*"}


def show(y: hs.Tensor) -> str:
    """A formula in scalars, as one would write it."""

    def step(x: hs.Tensor, parts: list[str]) -> str:
        match x:
            case hs.Expr("Const"):
                return f"{hs.constant_value(x):g}"
            case hs.Expr(op) if op in SIGNS:
                return f"({parts[0]} {SIGNS[op]} {parts[1]})"
            case hs.Expr(op):
                return f"{op.lower()}({', '.join(parts)})"
        return hs.tensor_node_name(x)

    text: str = hs.fold(step, y)
    return text


# A simplifier is one rule. `rewrite` tries it on each expression, from the leaves up.


def is_number(x: hs.Tensor, number: int) -> bool:
    """Only a scalar counts: a whole array of ones might broadcast what it multiplies."""
    return x.shape == () and bool(hs.constant_value(x) == number)


def simplify(e: hs.Expr) -> hs.Tensor | None:
    arrays = [hs.constant_value(x) for x in e.inputs]
    if arrays and all(array is not None for array in arrays):
        return hs.constant(hs.evaluate(e, *arrays))
    match e:
        case hs.Expr("Add" | "Sub", (x, zero)) if is_number(zero, 0):
            return x
        case hs.Expr("Add", (zero, x)) if is_number(zero, 0):
            return x
        case hs.Expr("Mul", (x, one)) if is_number(one, 1):
            return x
        case hs.Expr("Mul", (one, x)) if is_number(one, 1):
            return x
        case hs.Expr("Mul", (x, y)) if x == y:
            return hs.square(x)
        case hs.Expr("Neg", (hs.Expr("Neg", (x,)),)):
            return x
    return None


# An interpreter is one step of a fold. This one computes with intervals in the place of numbers.


class Interval(NamedTuple):
    low: float
    high: float


def bounds(y: hs.Tensor, inputs: Mapping[hs.Tensor, Interval]) -> Interval:
    """An interval that holds `y`, up to rounding, for all inputs in theirs. Of an op that it does not know: any."""

    def step(x: hs.Tensor, parts: list[Interval]) -> Interval:
        if (known := hs.constant_value(x)) is not None:
            return Interval(float(known.min()), float(known.max()))
        match x, parts:
            case hs.Expr("Add"), [a, b]:
                return Interval(a.low + b.low, a.high + b.high)
            case hs.Expr("Sub"), [a, b]:
                return Interval(a.low - b.high, a.high - b.low)
            case hs.Expr("Neg"), [a]:
                return Interval(-a.high, -a.low)
            case hs.Expr("Mul"), [a, b]:
                corners = [p * q if p and q else 0.0 for p in a for q in b]  # 0 times infinity is 0 here
                return Interval(min(corners), max(corners))
            case hs.Expr("Square"), [a]:
                return Interval(max(a.low, -a.high, 0.0) ** 2, max(-a.low, a.high) ** 2)
            case hs.Expr("Tanh" | "Exp" | "Sigmoid" | "Relu") as rising, [a]:
                return Interval(float(hs.evaluate(rising, a.low)), float(hs.evaluate(rising, a.high)))
        return inputs.get(x, Interval(-math.inf, math.inf))

    interval: Interval = hs.fold(step, y)
    return interval


def main() -> None:
    x = hs.eval_build(hs.placeholder([], name="x"))
    y = (x + 0) * hs.negative(-x) + hs.tanh(x * (hs.constant(3.0) - 2))
    # An interval forgets that both factors of `x * x` are one number, so the simpler formula has the tighter bounds.
    for title, formula in [("as written", y), ("simplified", hs.rewrite(simplify, y))]:
        low, high = bounds(formula, {x: Interval(-1, 2)})
        print(f"{title}: {show(formula)}\n  for x from -1 to 2, it is between {low:.3f} and {high:.3f}")


if __name__ == "__main__":
    main()
