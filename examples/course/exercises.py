"""The exercises of docs/tutorial. Put your answer in the place of each `raise`, and check a chapter with:

pytest examples/course/check.py -k chapter01
"""
# ruff: noqa: F401  (the imports are for your answers)

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from returns.result import Failure, Success

import tensorflow_hs as hs
from tensorflow_hs import testing

# Chapter 1: graphs as values


def polynomial(coefficients, x):
    """The expression for a polynomial in the tensor `x`. [2.0, 0.0, 1.0] means 2x² + 1.

    Use at most one multiplication for each coefficient, and no `**`: ax² + bx + c is (ax + b)x + c.
    """
    raise NotImplementedError


def new_nodes(before, after):
    """A list of the names that the state `after` has and `before` lacks, in creation order."""
    raise NotImplementedError


# Chapter 2: the state monad. Here an action is a bare function, state -> (result, state).


def fresh(prefix):
    """The action that gives f"{prefix}_{n}" when the state is the number n, and leaves n + 1."""
    raise NotImplementedError


def sequence(actions):
    """The action that runs these in order and gives a list of their results. There may be 10,000."""
    raise NotImplementedError


# Chapter 3: bind and do-notation


def with_binds():
    """This action, with `bind` and `map` in the place of `yield from`:

    @hs.Build.do
    def with_do():
        x = yield from hs.placeholder([2])
        y = yield from hs.placeholder([2])
        total = yield from hs.render(x + y)
        return x, total
    """
    raise NotImplementedError


def tower(x, depth):
    """The action that applies `hs.tanh` so many times, as nodes named up/t, up/up/t and so on, and gives the last."""
    raise NotImplementedError


# Chapter 4: sharing


def power(x, n):
    """The expression for x to the power n, for n of 1 or more, from about 2 * log2(n) `Mul` nodes at most."""
    raise NotImplementedError


# Chapter 5: fix


def looking_ahead():
    """The action that adds two placeholders with automatic names. The first's attribute "next" names the second."""
    raise NotImplementedError


def counted(n):
    """The action that adds n `no_op`s. Each has an attribute "of": the size of the graph after the last."""
    raise NotImplementedError


# Chapter 6: sessions


def fibonacci_step(a, b):
    """The action that gives one node. Each run of it sets the variables (a, b) to (b, a + b)."""
    raise NotImplementedError


# Chapter 7: gradients


def backward(graph, values, y):
    """A dict of the derivative of the node named `y` by each node of a GraphDef of Placeholder, Add and Mul.

    `values` has each node's value, by name.
    """
    raise NotImplementedError


def newton_step(x, f):
    """The action that gives the node which subtracts f'(x) / f''(x) from the variable `x`. `f` works on tensors."""
    raise NotImplementedError


# Chapter 8: transformers


def placeholder_for(shapes, name):
    """A BuildT over Result: a placeholder of this name and the shape `shapes[name]`, or else Failure(name)."""
    raise NotImplementedError


def explained(action, reason):
    """The BuildT over Result that does what `action` does over Maybe, with Failure(reason) for Nothing."""
    raise NotImplementedError


# Chapter 9: property tests. Define a test with @given inside the function, with the chapter's settings, and call it.


def check_commutes(op):
    """Raises an AssertionError if op(a, b) and op(b, a) differ for some int32 tensors of shape (2,)."""
    raise NotImplementedError


def check_right_identity(bind):
    """Raises an AssertionError if bind(a, hs.Build.from_value) builds another graph than `a`, for some action."""
    raise NotImplementedError


def check_library(mini):
    """Raises an AssertionError if the library `mini` and `hs` differ on the value or the derivative of some formula.

    Draw formulas of one input from +, *, sin and cos. Allow for rounding: np.isclose(a, b, rtol=1e-3, atol=1e-3).
    """
    raise NotImplementedError


# Chapter 10: loops


def horner(coefficients, x):
    """Chapter 1's polynomial as a `scan`. The coefficients are now a vector tensor, whose length may be unknown."""
    raise NotImplementedError


def loop_gradient(start, xs):
    """A loop begins with h = start, and does h = sin(h * x) for each x of the vector `xs`.

    The expression for the derivative of the last h by each x, from two scans of your own.
    """
    raise NotImplementedError


# Chapter 11: transformations. `f` is a function from one float32 vector to another.


def forward(f, x, dx):
    """How f(x) moves when x moves by dx: the `dy` of `hs.jvp`, made of `hs.vjp`."""
    raise NotImplementedError


def jacobian(f, x):
    """The matrix whose row i is the gradient of f(x)[i], made of `hs.vjp` and `hs.vmap`."""
    raise NotImplementedError


# Chapter 12: graphs as data


def depth(tensor):
    """The number of tensors on the longest path from a leaf to this one, both ends included. Use `hs.fold`."""
    raise NotImplementedError


def simplify(e):
    """A rule for `hs.rewrite` that turns -(-a), a * 1, 1 * a, a + 0 and 0 + a into a, wherever that is right."""
    raise NotImplementedError
