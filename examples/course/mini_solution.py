"""One way to finish mini.py, which says what each function does."""

import functools
import math
import operator
from dataclasses import dataclass, field

# Chapter 1: expressions


class Tensor:
    def __add__(self, other):
        return Expr("Add", (self, to_tensor(other)))

    def __mul__(self, other):
        return Expr("Mul", (self, to_tensor(other)))

    def __neg__(self):
        return Expr("Neg", (self,))

    def __sub__(self, other):
        return self + -to_tensor(other)


@dataclass(frozen=True, eq=False)
class Expr(Tensor):
    op: str
    inputs: tuple = ()
    attr: object = None


@dataclass(frozen=True)
class Value(Tensor):
    name: str


def constant(number):
    return Expr("Const", attr=number)


def to_tensor(x):
    return x if isinstance(x, Tensor) else constant(x)


def sin(x):
    return Expr("Sin", (to_tensor(x),))


def cos(x):
    return Expr("Cos", (to_tensor(x),))


# Chapter 2: the state monad


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: tuple = ()
    attr: object = None


@dataclass(frozen=True)
class Graph:
    nodes: tuple = ()
    shared: dict = field(default_factory=dict)


class Build:
    def __init__(self, run):
        self.run = run

    @staticmethod
    def from_value(value):
        return Build(lambda graph: (value, graph))

    def bind(self, function):
        def run(graph):
            result, graph = self.run(graph)
            return function(result).run(graph)

        return Build(run)

    def map(self, function):
        return self.bind(lambda result: Build.from_value(function(result)))

    def __iter__(self):
        return (yield self)


def get_state():
    return Build(lambda graph: (graph, graph))


def add_node(op, inputs=(), attr=None):
    def run(graph):
        node = Node(f"{op}_{len(graph.nodes)}", op, inputs, attr)
        return Value(node.name), Graph((*graph.nodes, node), graph.shared)

    return Build(run)


def placeholder():
    return add_node("Placeholder")


# Chapter 3: do-notation


def do(function):
    def action(*arguments, **keywords):
        def run(graph):
            generator = function(*arguments, **keywords)  # made here, so that each run has its own
            result = None
            while True:
                try:
                    step = generator.send(result)
                except StopIteration as end:
                    return end.value, graph
                result, graph = step.run(graph)

        return Build(run)

    return action


@do
def traverse(function, items):
    results = []
    for item in items:
        results.append((yield from function(item)))
    return results


# Chapter 4: sharing


def get_or_add(op, inputs=(), attr=None):
    def run(graph):
        key = (op, inputs, attr)
        if key in graph.shared:
            return graph.shared[key], graph
        value, graph = add_node(op, inputs, attr).run(graph)
        return value, Graph(graph.nodes, graph.shared | {key: value})

    return Build(run)


@do
def render(tensor):
    done = {}

    @do
    def visit(x):
        if isinstance(x, Value):
            return x
        if x not in done:
            inputs = yield from traverse(visit, x.inputs)
            done[x] = yield from get_or_add(x.op, tuple(each.name for each in inputs), x.attr)
        return done[x]

    return (yield from visit(tensor))


# Chapter 5: fix


class Lazy:
    def __init__(self, force):
        self.force = force

    def map(self, function):
        return Lazy(lambda: function(self.force()))


def fix(function):
    def run(graph):
        box = []

        def force():
            if not box:
                raise RuntimeError("The result of `fix` is needed before its action has ended.")
            return box[0]

        result, graph = function(Lazy(force)).run(graph)
        box.append(result)
        return result, graph

    return Build(run)


def variable():
    return fix(lambda me: add_node("Variable", attr=me.map(lambda value: value.name)))


# Chapter 6: the fold

KERNELS = {"Add": operator.add, "Mul": operator.mul, "Neg": operator.neg, "Sin": math.sin, "Cos": math.cos}


def run(graph, fetches, feeds, store):
    fed = {value.name: number for value, number in feeds.items()}
    needed = {value.name for value in fetches}
    for node in reversed(graph.nodes):
        if node.name in needed and node.name not in fed:
            needed.update(node.inputs)

    def step(values, node):
        if node.name in values or node.name not in needed:
            return values
        if node.op == "Const":
            return values | {node.name: node.attr}
        if node.op == "Variable":
            return values | {node.name: store[node.attr.force()]}
        return values | {node.name: KERNELS[node.op](*[values[name] for name in node.inputs])}

    values = functools.reduce(step, graph.nodes, fed)
    return [values[value.name] for value in fetches]


# Chapter 7: gradients

TERMS = {
    "Add": lambda dy, a, b: [dy, dy],
    "Mul": lambda dy, a, b: [dy * b, dy * a],
    "Neg": lambda dy, a: [-dy],
    "Sin": lambda dy, a: [dy * cos(a)],
    "Cos": lambda dy, a: [-dy * sin(a)],
}


@do
def gradients(y, xs):
    y = yield from render(y)
    graph = yield from get_state()
    totals = {y.name: constant(1.0)}
    for node in reversed(graph.nodes):
        if node.name in totals and node.inputs:
            dy = yield from render(totals[node.name])
            for name, term in zip(node.inputs, TERMS[node.op](dy, *map(Value, node.inputs))):
                totals[name] = totals[name] + term if name in totals else term
    return (yield from traverse(render, [totals.get(x.name, constant(0.0)) for x in xs]))
