"""One answer to each exercise of exercises.py."""

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from returns.result import Failure, Success

import tensorflow_hs as hs
from tensorflow_hs import testing

# Chapter 1: graphs as values


def polynomial(coefficients, x):
    total = coefficients[0]
    for coefficient in coefficients[1:]:  # Horner's rule
        total = total * x + coefficient
    return total


def new_nodes(before, after):
    return [name for name in after.rendered_node_defs if name not in before.rendered_node_defs]


# Chapter 2: the state monad


def fresh(prefix):
    return lambda n: (f"{prefix}_{n}", n + 1)


def sequence(actions):
    def run(state):
        results = []  # made here, so that each run has its own
        for action in actions:
            result, state = action(state)
            results.append(result)
        return results, state

    return run


# Chapter 3: bind and do-notation


def with_binds():
    return hs.placeholder([2]).bind(
        lambda x: hs.placeholder([2]).bind(lambda y: hs.render(x + y).map(lambda total: (x, total)))
    )


def tower(x, depth):
    if depth == 0:
        return hs.Build.from_value(x)
    return hs.with_name_scope("up", hs.render(hs.tanh(x, name="t")).bind(lambda y: tower(y, depth - 1)))


# Chapter 4: sharing


def power(x, n):
    if n == 1:
        return x
    half = power(x, n // 2)
    return half * half * x if n % 2 else half * half


# Chapter 5: fix


def looking_ahead():
    def pair(second):
        first = hs.placeholder([], params=hs.op_attr("next", second.map(hs.tensor_node_name)))
        return first.then(hs.placeholder([]))

    return hs.Build.fix(pair)


def counted(n):
    def nodes(total):
        adding = hs.Build.replicate_(n, hs.no_op(params=hs.op_attr("of", total)))
        return adding.then(hs.get_state()).map(lambda state: len(state.rendered_node_defs))

    return hs.Build.fix(nodes)


# Chapter 6: sessions


@hs.Build.do
def fibonacci_step(a, b):
    # Writes wait until nothing else is ready, so both reads see the old values.
    first = yield from hs.assign(a, hs.read_value(b))
    second = yield from hs.assign(b, hs.read_value(a) + hs.read_value(b))
    return (yield from hs.group([first, second]))


# Chapter 7: gradients


def backward(graph, values, y):
    d = {node.name: 0 for node in graph.node} | {y: 1}
    for node in reversed(graph.node):
        if node.input:
            a, b = node.input
            d[a] += d[node.name] * (values[b] if node.op == "Mul" else 1)
            d[b] += d[node.name] * (values[a] if node.op == "Mul" else 1)
    return d


@hs.Build.do
def newton_step(x, f):
    [slope] = yield from hs.gradients(f(hs.read_value(x)), [x])
    [curvature] = yield from hs.gradients(slope, [x])
    return (yield from hs.assign_add(x, -slope / curvature))


# Chapter 8: transformers


@hs.BuildT.do
def placeholder_for(shapes, name):
    shape = yield from hs.BuildT.lift(Success(shapes[name]) if name in shapes else Failure(name))
    return (yield from hs.placeholder(shape, name=name))


def explained(action, reason):
    return hs.hoist_build_t(lambda maybe: maybe.map(Success).value_or(Failure(reason)), action)


# Chapter 9: property tests

QUICK = settings(max_examples=30, derandomize=True, deadline=None, database=None, phases=[Phase.generate, Phase.shrink])


def check_commutes(op):
    pairs = testing.tensors(dtype=np.int32, shape=(2,))

    @QUICK
    @given(pairs, pairs)
    def test(a, b):
        testing.assert_same_results(hs.run(op(a, b)), hs.run(op(b, a)))

    test()


def check_right_identity(bind):
    @QUICK
    @given(testing.builds())
    def test(action):
        testing.assert_same_graph(bind(action, hs.Build.from_value), action)

    test()


def check_library(mini):
    def larger(part):
        return st.tuples(st.sampled_from(["sin", "cos"]), part) | st.tuples(st.sampled_from("+*"), part, part)

    def tensor(formula, library, x):
        if formula == "x":
            return x
        op, *parts = formula
        a, *b = [tensor(part, library, x) for part in parts]
        if b:
            return a + b[0] if op == "+" else a * b[0]
        return library.sin(a) if op == "sin" else library.cos(a)

    @mini.do
    def mine(formula):
        x = yield from mini.placeholder()
        y = yield from mini.render(tensor(formula, mini, x))
        [dx] = yield from mini.gradients(y, [x])
        return x, y, dx

    @hs.Session.do
    def theirs(formula, at):
        x = yield from hs.placeholder([])
        y = tensor(formula, hs, x)
        [dx] = yield from hs.gradients(y, [x])
        return (yield from hs.run([y, dx], {x: at}))

    @QUICK
    @given(st.recursive(st.just("x"), larger, max_leaves=5), st.floats(-2, 2))
    def test(formula, at):
        (x, y, dx), graph = mine(formula).run(mini.Graph())
        got, wanted = mini.run(graph, [y, dx], {x: at}, {}), hs.run_session(theirs(formula, at))
        assert np.allclose(got, wanted, rtol=1e-3, atol=1e-3), f"mini gives {got}, and hs {wanted}"

    test()


# Chapter 10: loops


def horner(coefficients, x):
    total, _ = hs.scan(lambda total, coefficient: (total * x + coefficient, None), 0.0, coefficients)
    return total


def loop_gradient(start, xs):
    def backwards(dh, row):
        h, x = row
        d_product = dh * hs.cos(h * x)
        return d_product * x, d_product * h

    _, before = hs.scan(lambda h, x: (hs.sin(h * x), h), start, xs)
    _, dxs = hs.scan(backwards, 1.0, (before, xs), reverse=True)
    return dxs


# Chapter 11: transformations


def forward(f, x, dx):
    y, pull_back = hs.vjp(f, x)
    _, push_forward = hs.vjp(lambda dy: pull_back(dy)[0], hs.zeros_like(y))
    return push_forward(dx)[0]


def jacobian(f, x):
    y, pull_back = hs.vjp(f, x)
    return hs.vmap(lambda dy: pull_back(dy)[0])(np.eye(y.shape[0], dtype=np.float32))


# Chapter 12: graphs as data


def depth(tensor):
    return hs.fold(lambda _, inputs: 1 + max(inputs, default=0), tensor)


def simplify(e):
    match e:
        case hs.Expr("Neg", (hs.Expr("Neg", (a,)),)):
            return a
        case hs.Expr("Mul" | "Add", (a, b)):
            neutral = 1 if e.op == "Mul" else 0
            for kept, other in [(a, b), (b, a)]:
                if kept.shape == e.shape and np.all(hs.constant_value(other) == neutral):
                    return kept
    return None
