"""Your own library: graphs of single numbers, in plain Python. Chapters 1 to 7 of docs/tutorial each add a part.

Put your code in the place of each `raise`, add whatever else you need, and check a chapter with:

    pytest examples/course/check.py -k chapter01
"""
# ruff: noqa: F401  (the imports are for your code)

import functools
import math
import operator
from dataclasses import dataclass, field

# Chapter 1: expressions


class Tensor:
    """The operators, which an Expr and a Value both have. `other` is a tensor or a number.

    A number works only on the right: write `x * 2` or `constant(2) * x`, and not `2 * x`.
    """

    def __add__(self, other):
        """An Expr whose op is "Add"."""
        raise NotImplementedError

    def __mul__(self, other):
        """An Expr whose op is "Mul"."""
        raise NotImplementedError

    def __neg__(self):
        """An Expr whose op is "Neg"."""
        raise NotImplementedError

    def __sub__(self, other):
        """The difference, made of "Add" and "Neg". Each op that you do without is one less to run and differentiate."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Expr(Tensor):
    """An op on a tuple of tensors, with one attribute at most. As a key of a dict, it equals only itself."""

    op: str
    inputs: tuple = ()
    attr: object = None


@dataclass(frozen=True)
class Value(Tensor):
    """The output of the node with this name."""

    name: str


def constant(number):
    """An Expr whose op is "Const", and whose attr is the number."""
    raise NotImplementedError


def to_tensor(x):
    """A tensor as it is, or a constant for a number."""
    raise NotImplementedError


def sin(x):
    """An Expr whose op is "Sin"."""
    raise NotImplementedError


def cos(x):
    """An Expr whose op is "Cos"."""
    raise NotImplementedError


# Chapter 2: the state monad


@dataclass(frozen=True)
class Node:
    """An op in a graph. Its inputs are a tuple of the names of earlier nodes."""

    name: str
    op: str
    inputs: tuple = ()
    attr: object = None


@dataclass(frozen=True)
class Graph:
    """The state. `Graph()` is the empty one. `shared` is for chapter 4: until then, just pass it on."""

    nodes: tuple = ()
    shared: dict = field(default_factory=dict)


class Build:
    """An action. `action.run(graph)` gives a result and the next graph."""

    def __init__(self, run):
        self.run = run

    @staticmethod
    def from_value(value):
        """The action that gives `value`, and leaves the graph alone."""
        raise NotImplementedError

    def bind(self, function):
        """The action that runs this one, and then the action `function(result)`."""
        raise NotImplementedError

    def map(self, function):
        """The action that runs this one, and gives `function(result)`. Make it of `bind` and `from_value`."""
        raise NotImplementedError

    def __iter__(self):
        """For chapter 3: yields this action, and returns what is sent back."""
        raise NotImplementedError


def get_state():
    """The action whose result is the graph."""
    raise NotImplementedError


def add_node(op, inputs=(), attr=None):
    """The action that adds a Node named f"{op}_{n}" to a graph of n nodes, and gives its Value. `inputs` are names."""
    raise NotImplementedError


def placeholder():
    """The action that adds a node whose op is "Placeholder"."""
    raise NotImplementedError


# Chapter 3: do-notation. Write Build.__iter__ too.


def do(function):
    """A decorator. Given a generator function, gives a function with the same arguments that returns a Build."""
    raise NotImplementedError


def traverse(function, items):
    """The action that runs the action `function(item)` for each item, and lists the results. Write it under @do."""
    raise NotImplementedError


# Chapter 4: sharing


def get_or_add(op, inputs=(), attr=None):
    """As `add_node`, but gives the old Value if these arguments came before. Keep the table in Graph.shared.

    `inputs` is a tuple of names. A list cannot be part of a key.
    """
    raise NotImplementedError


def render(tensor):
    """The action that gives the Value of a tensor: a Value as it is, and for an Expr that of its shared node.

    Render the inputs first. Visit each Expr once, however many others use it. You may recurse.
    """
    raise NotImplementedError


# Chapter 5: fix


class Lazy:
    """A value that may not be there yet. `lazy.force()` gives it."""

    def __init__(self, force):
        self.force = force

    def map(self, function):
        """The Lazy for what `function` makes of the value. It must not force this one yet."""
        raise NotImplementedError


def fix(function):
    """The action `function(lazy)`, where `lazy` is its own result. To force that too early is a RuntimeError."""
    raise NotImplementedError


def variable():
    """The action that adds a node whose op is "Variable", and whose attr is a Lazy of its own name: its key."""
    raise NotImplementedError


# Chapter 6: the fold


def run(graph, fetches, feeds, store):
    """A list of numbers, one for each Value of the list `fetches`.

    `feeds` is a dict from Value to number, and `store` one from each variable's key to its number.
    A variable's attr is a Lazy, so force it to get the key.
    Run nothing that the fetches do not need, and nothing that only a fed node needs.
    """
    raise NotImplementedError


# Chapter 7: gradients


def gradients(y, xs):
    """The action that gives a list of Values: the derivative of the tensor `y` by each Value of the list `xs`.

    It adds nodes, and computes nothing. The derivative by an x that `y` does not use is 0.
    Render `y` before you get the graph, so that its nodes are in it.
    """
    raise NotImplementedError
