"""Checks the answers to the exercises: pytest examples/course/check.py -k chapter01"""

import contextlib
import functools
import math
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from returns.maybe import Nothing, Some
from returns.result import Failure, Result, Success

import tensorflow_hs as hs
from tensorflow_hs import testing


def require(condition, message):
    if not condition:
        raise AssertionError(message)


def same(what, got, wanted):
    require(got == wanted, f"{what} should be {wanted!r}, but is {got!r}.")


def close(what, got, wanted):
    near = np.shape(got) == np.shape(wanted) and np.allclose(got, wanted, rtol=1e-4, atol=1e-5)
    require(near, f"{what} should be {np.asarray(wanted).tolist()}, but is {np.asarray(got).tolist()}.")


@contextlib.contextmanager
def must_raise(kind, message):
    try:
        yield
    except kind:
        return
    raise AssertionError(message)


def forbid(monkeypatch, *names):
    for name in names:
        monkeypatch.setattr(hs, name, lambda *_, name=name: require(False, f"Write this one without `hs.{name}`."))


def returned(answer):
    require(answer is not None, "The answer is None. Is a `return` missing?")
    return answer


def bare(action):
    require(callable(returned(action)), f"Here an action is a bare function of the state, but this is {action!r}.")
    return action


def rendered(answer):
    """The action that renders an answer, which may be a tensor or a plain number."""
    require(not isinstance(answer, tuple), f"The answer should be one tensor, but is the tuple {answer!r}.")
    return hs.render(returned(answer))


def nodes(action):
    return list(hs.as_graph_def(action).node)


def ops(expression):
    return Counter(node.op for node in nodes(rendered(expression)))


def value(expression):
    return hs.run_session(hs.Session.build(rendered(expression)).bind(hs.run))


def spelled(mini, tensor):
    """A tensor of mini.py as text."""
    require(isinstance(tensor, mini.Tensor), f"{tensor!r} stands where a tensor should.")
    if isinstance(tensor, mini.Value):
        return tensor.name
    if tensor.op == "Const":
        return f"{tensor.attr:g}"
    require(isinstance(tensor.inputs, tuple), f"The inputs of {tensor.op} should be a tuple.")
    return f"{tensor.op}({', '.join(spelled(mini, x) for x in tensor.inputs)})"


def listed(graph):
    """The nodes of a graph of mini.py, each with its inputs."""
    return [(node.name, *node.inputs) for node in graph.nodes]


def test_chapter01_polynomial(answers):
    for coefficients, x in [([5.0], 3.0), ([2.0, 0.0, 1.0], 3.0), ([1.0, -2.0, 3.0, 4.0, 7.0], -2.0)]:
        y = answers.polynomial(coefficients, hs.constant(x))
        close(f"polynomial({coefficients}, x) at x = {x:g}", value(y), np.polyval(coefficients, x))
        require(not ops(y)["Pow"], "This one is to be written without `**`.")
        require(ops(y)["Mul"] <= len(coefficients), f"{ops(y)['Mul']} multiplications are too many for {coefficients}.")


def test_chapter01_new_nodes(answers):
    _, before = hs.run_build(hs.no_op(name="old"))
    _, after = hs.run_build(hs.Build.traverse(lambda name: hs.no_op(name=name), "zam"), before)
    names = list(returned(answers.new_nodes(before, after)))
    same("The list of new names, in creation order,", names, ["z", "a", "m"])
    same("new_nodes(state, state)", list(returned(answers.new_nodes(after, after))), [])


def test_chapter01_library(mini):
    x = mini.Value("x")
    same("constant(2.0)", spelled(mini, mini.constant(2.0)), "2")
    same("to_tensor(x), to_tensor(3)", [spelled(mini, mini.to_tensor(each)) for each in (x, 3)], ["x", "3"])
    same("sin(x) * 2 + cos(-x)", spelled(mini, mini.sin(x) * 2 + mini.cos(-x)), "Add(Mul(Sin(x), 2), Cos(Neg(x)))")
    same("x * x - x", spelled(mini, x * x - x), "Add(Mul(x, x), Neg(x))")
    same("x + 1", spelled(mini, x + 1), "Add(x, 1)")
    minus = spelled(mini, x - 1)
    require(minus in ("Add(x, Neg(1))", "Add(x, -1)"), f"x - 1 should be 'Add(x, Neg(1))', but is {minus!r}.")


def test_chapter02_fresh(answers):
    action = bare(answers.fresh("Add"))
    for n in (0, 7, 0):
        same(f'fresh("Add")({n})', tuple(action(n)), (f"Add_{n}", n + 1))


def test_chapter02_sequence(answers):
    action = bare(answers.sequence([lambda n: (n, n + 1), lambda n: (-n, n * 10)]))
    same("The first run", tuple(action(1)), ([1, -2], 20))
    same("A second run of the same action", tuple(action(2)), ([2, -3], 30))
    same('sequence([])("state")', tuple(answers.sequence([])("state")), ([], "state"))
    same("The state after 10,000 actions", answers.sequence([lambda n: (None, n + 1)] * 10_000)(0)[1], 10_000)


def test_chapter02_library(mini):
    same("from_value(7).run(state)", mini.Build.from_value(7).run("state"), (7, "state"))
    tick = mini.Build(lambda n: (n, n + 1))
    pair = tick.bind(lambda a: mini.Build(lambda n: ((a, n), n * 10)))
    same("The result and state of a bind", pair.run(1), ((1, 2), 20))
    same("The result and state of a map", tick.map(str).run(1), ("1", 2))
    program = mini.placeholder().bind(lambda x: mini.add_node("Neg", (x.name,), "note"))
    for _ in range(2):
        y, graph = program.run(mini.Graph(shared={"old": 1}))
        same("The graph", listed(graph), [("Placeholder_0",), ("Neg_1", "Placeholder_0")])
        same("The result, and its node's attr", (y, graph.nodes[1].attr), (mini.Value("Neg_1"), "note"))
        same("Graph.shared, which add_node passes on,", graph.shared, {"old": 1})
    same("get_state().run(graph)", mini.get_state().run(graph), (graph, graph))


def test_chapter03_with_binds(answers):
    require(not hasattr(answers.with_binds, "__wrapped__"), "This one is to be written without @hs.Build.do.")
    result, state = hs.run_build(answers.with_binds())
    made = [(node.name, *node.input) for node in state.node_buffer]
    same("The graph", made, [("Placeholder_0",), ("Placeholder_1",), ("Add_2", "Placeholder_0", "Placeholder_1")])
    require(isinstance(result, tuple | list), f"The result should be the pair (x, total), but is {result!r}.")
    same("The result", [(hs.tensor_node_name(x), x.shape) for x in result], [("Placeholder_0", (2,)), ("Add_2", (2,))])


def test_chapter03_tower(answers):
    action = hs.placeholder([], name="x").bind(lambda x: answers.tower(x, 3))
    made = [(node.name, node.op, *node.input) for node in nodes(action)[1:]]
    same("The graph", made, [("up/t", "Tanh", "x"), ("up/up/t", "Tanh", "up/t"), ("up/up/up/t", "Tanh", "up/up/t")])
    same("The node of the result", hs.tensor_node_name(hs.eval_build(action)), "up/up/up/t")


def test_chapter03_library(mini):
    tick, started = mini.Build(lambda n: (n, n + 1)), []

    @mini.do
    def total(times):
        started.append(times)
        found = 0
        for _ in range(times):
            found += yield from tick
        return found

    action = total(3)
    require(not started, "Calling a do-block should run none of its body.")
    same("The first run of a do-block", action.run(1), (6, 4))
    same("A second run of the same action", action.run(10), (33, 13))
    same("A do-block of no steps", total(0).run(5), (0, 5))
    same("A do-block with a keyword argument", total(times=1).run(5), (5, 6))
    same("The state after 5,000 steps", total(5_000).run(0)[1], 5_000)
    same("The result and state of traverse", mini.traverse(total, [1, 2]).run(1), ([1, 5], 4))


def test_chapter04_power(answers):
    x = 1 + 1 / 128  # exact in float32, the dtype of an answer's own `hs.constant(1.0)`
    for n in (1, 2, 7, 64, 1_000):
        y = answers.power(hs.constant(x), n)
        close(f"power({x}, {n})", value(y), x**n)
        require(set(ops(y)) <= {"Const", "Mul"}, "This one is to be written with `*` alone.")
        require(ops(y)["Mul"] <= 2 * math.log2(n) + 2, f"{ops(y)['Mul']} multiplications are too many for n = {n}.")


def test_chapter04_library(mini):
    x, start = mini.placeholder().run(mini.Graph())
    first, graph = mini.get_or_add("Neg", (x.name,)).run(start)
    same("A second get_or_add", mini.get_or_add("Neg", (x.name,)).run(graph), (first, graph))
    other, _ = mini.get_or_add("Sin", (x.name,)).run(graph)
    same("After a Neg, the get_or_add of a Sin with the same input", other, mini.Value("Sin_2"))
    same("The table of the old graph, which must not change,", start.shared, {})
    same("Rendering a Value", mini.render(x).run(start), (x, start))
    action = mini.render(mini.sin(x) * mini.sin(x))
    for _ in range(2):
        wanted = [(x.name,), ("Sin_1", x.name), ("Mul_2", "Sin_1", "Sin_1")]
        same("The graph of sin(x) * sin(x), at each run,", listed(action.run(start)[1]), wanted)
    _, graph = mini.render(mini.constant(1.0) + 2.0 + 1.0).run(mini.Graph())
    same("The constants of 1 + 2 + 1", sorted(node.attr for node in graph.nodes if node.op == "Const"), [1, 2])

    class Counted(tuple):
        visits = 0

        def __iter__(self):
            Counted.visits += 1
            require(Counted.visits < 1_000, "`render` visits an Expr again for each use. Remember those that are done.")
            return super().__iter__()

    y = functools.reduce(lambda y, _: mini.Expr("Add", Counted([y, y])), range(16), x)
    same("The number of nodes after 16 doublings", len(mini.render(y).run(start)[1].nodes), 17)


def test_chapter05_looking_ahead(answers):
    *_, first, second = nodes(hs.with_name_scope("s", hs.no_op().then(answers.looking_ahead())))
    same("The ops", (first.op, second.op), ("Placeholder", "Placeholder"))
    same('The attribute "next"', first.attr.get("next"), "s/Placeholder_2")


def test_chapter05_counted(answers):
    made = nodes(hs.Build.replicate_(2, hs.placeholder([])).then(answers.counted(3)))[2:]
    same("After two other nodes, counted(3)", [(node.op, node.attr.get("of")) for node in made], [("NoOp", 5)] * 3)


def test_chapter05_library(mini):
    same("Lazy(lambda: 2).map(str).force()", mini.Lazy(lambda: 2).map(str).force(), "2")
    action = mini.variable()
    (_, once), (_, other) = action.run(mini.Graph()), action.run(mini.placeholder().run(mini.Graph())[1])
    attr = once.nodes[-1].attr
    require(isinstance(attr, mini.Lazy), f"A variable's attr should be a Lazy, but is {attr!r}.")
    keys = [graph.nodes[-1].attr.force() for graph in (once, other)]
    same("The keys from two runs of one action", keys, ["Variable_0", "Variable_1"])
    same("fix, if its Lazy is not used,", mini.fix(lambda _: mini.Build(lambda n: (n, n + 1))).run(1), (1, 2))
    try:
        mini.fix(lambda me: mini.Build.from_value(me.force())).run(mini.Graph())
    except RuntimeError as error:
        require(not isinstance(error, RecursionError), "To force the Lazy too early should not run the action again.")
    else:
        raise AssertionError("To force the Lazy too early should be a RuntimeError.")


def test_chapter06_fibonacci_step(answers):
    with hs.open_session() as s:
        a, b = s.perform(hs.Build.traverse(hs.initialized_variable, [0, 1]))
        step = returned(s.perform(answers.fibonacci_step(a, b)))
        s.perform(hs.Session.replicate_(10, hs.run_(step)))
        close("After ten steps from (0, 1), the pair", s.run((a, b)), (55, 89))


def test_chapter06_library(mini):
    (x, z, w), graph = mini.traverse(lambda make: make(), [mini.placeholder] * 2 + [mini.variable]).run(mini.Graph())
    tensors = [x * x, x * x * z - 1, mini.sin(w) + mini.cos(x)]
    (square, y, wave), graph = mini.traverse(mini.render, tensors).run(graph)
    close("[x * x * z - 1, x * x] at x = 3, z = 2", mini.run(graph, [y, square], {x: 3, z: 2}, {w.name: 0}), [17, 9])
    close("sin(w) + cos(x) at w = 1, x = 0", mini.run(graph, [wave], {x: 0, z: 0}, {w.name: 1}), [math.sin(1) + 1])
    try:
        close("x * x, with z not fed,", mini.run(graph, [square], {x: 3}, {}), [9])
        close("x * x * z - 1, with x * x fed,", mini.run(graph, [y], {square: 5, z: 2}, {}), [9])
    except KeyError as error:
        raise AssertionError(f"`run` looked for {error}, which its fetches do not need.") from error


@hs.Build.do
def two_inputs():
    x = yield from hs.placeholder([], name="x")
    z = yield from hs.placeholder([], name="z")
    square = hs.multiply(x, x, name="square")
    yield from hs.render(hs.multiply(square, hs.add(square, z, name="sum"), name="y"))


def test_chapter07_backward(answers):
    graph, values = hs.as_graph_def(two_inputs()), {"x": 3, "z": 2, "square": 9, "sum": 11, "y": 99}
    for y, wanted in [("y", {"y": 1, "sum": 9, "square": 20, "z": 9, "x": 120}), ("square", {"square": 1, "x": 6})]:
        got = {name: d for name, d in returned(answers.backward(graph, values, y)).items() if d}
        same(f"With square = x * x, sum = square + z and y = square * sum, the derivatives of {y}", got, wanted)


def test_chapter07_newton_step(answers):
    with hs.open_session() as s:
        x = s.perform(hs.initialized_variable(0.0))
        step = returned(s.perform(answers.newton_step(x, lambda t: hs.exp(t) - 2 * t)))
        s.run(step)
        close("For exp(x) - 2x, one step from 0", s.run(x), 1)
        s.perform(hs.Session.replicate_(5, hs.run_(step)))
        close("After six steps, x", s.run(x), math.log(2))


def test_chapter07_library(mini):
    (x, w), graph = mini.traverse(lambda make: make(), [mini.placeholder, mini.variable]).run(mini.Graph())
    (dx, unused), graph = mini.gradients(mini.sin(x) * x, [x, w]).run(graph)
    require(isinstance(dx, mini.Value) and isinstance(unused, mini.Value), "Render each derivative, to give a Value.")
    (ddx,), graph = mini.gradients(dx, [x]).run(graph)
    (dw,), graph = mini.gradients((w * x - 6) * (w * x - 6), [w]).run(graph)
    (d_cos,), graph = mini.gradients(-mini.cos(x) + x, [x]).run(graph)
    sin, cos = math.sin(2), math.cos(2)
    for what, fetch, wanted in [
        ("The derivative of sin(x) * x", dx, sin + 2 * cos),
        ("Its derivative by w, which it does not use,", unused, 0),
        ("The derivative of -cos(x) + x", d_cos, sin + 1),
        ("The second derivative of sin(x) * x", ddx, 2 * cos - 2 * sin),
    ]:
        close(f"{what} at x = 2", mini.run(graph, [fetch], {x: 2}, {})[0], wanted)
    weight = 0.0
    for _ in range(50):
        weight -= 0.1 * mini.run(graph, [dw], {x: 2}, {w.name: weight})[0]
    close("After training 2w to be 6, w", weight, 3)


def test_chapter08_placeholder_for(answers):
    shapes = {"images": [None, 8], "rate": []}
    for name in shapes:
        x = hs.eval_build_t(answers.placeholder_for(shapes, name), Result).unwrap()
        same("The name and shape", (hs.tensor_node_name(x), list(x.shape)), (name, shapes[name]))
    missing = hs.eval_build_t(answers.placeholder_for(shapes, "labels"), Result)
    same("The result for a name with no shape", missing, Failure("labels"))


def test_chapter08_explained(answers):
    def outcome(maybe):
        return hs.eval_build_t(answers.explained(hs.BuildT.lift(maybe).bind(hs.placeholder), "no shape"), Result)

    same("The shape from Some([3])", outcome(Some([3])).unwrap().shape, (3,))
    same("The result for Some([]), which is not Nothing,", outcome(Some([])).map(lambda x: x.shape), Success(()))
    same("The result for Nothing", outcome(Nothing), Failure("no shape"))


def test_chapter09_check_commutes(answers):
    answers.check_commutes(hs.add)
    with must_raise((AssertionError, ExceptionGroup), "The test passes hs.subtract, which does not commute."):
        answers.check_commutes(hs.subtract)


def test_chapter09_check_right_identity(answers):
    answers.check_right_identity(hs.Build.bind)
    with must_raise((AssertionError, ExceptionGroup), "The test passes a `bind` that drops the state."):
        answers.check_right_identity(lambda action, function: function(hs.eval_build(action)))


def test_chapter09_check_library(answers, mini):
    answers.check_library(mini)
    bugs = {
        "values are too large by 1": {"run": lambda *given: [number + 1 for number in mini.run(*given)]},
        "gradients are twice too large": {"gradients": lambda y, xs: mini.gradients(y * 2, xs)},
    }
    for bug, planted in bugs.items():
        with must_raise((AssertionError, ExceptionGroup), f"The test passes a library whose {bug}."):
            answers.check_library(SimpleNamespace(**vars(mini) | planted))


def test_chapter10_horner(answers):
    with hs.open_session() as s:
        coefficients = s.perform(hs.placeholder([None]))
        y = answers.horner(coefficients, hs.constant(3.0))
        for fed in ([5.0], [2.0, 0.0, 1.0], [1.0, -2.0, 3.0, 4.0, 7.0]):
            close(f"horner({fed}, x) at x = 3", s.run(y, {coefficients: fed}), np.polyval(fed, 3.0))


def test_chapter10_loop_gradient(answers, monkeypatch):
    forbid(monkeypatch, "grad", "gradients", "vjp")

    def last(xs):
        return functools.reduce(lambda h, x: math.sin(h * x), xs, 0.5)

    with hs.open_session() as s:
        xs = s.perform(hs.placeholder([None]))
        dxs = answers.loop_gradient(hs.constant(0.5), xs)
        for fed in ([2.0], [2.0, -1.5, 0.75]):
            nudged = [(last(fed + nudge) - last(fed - nudge)) / 2e-6 for nudge in np.eye(len(fed)) * 1e-6]
            close(f"The gradient from 0.5 for xs = {fed}", s.run(dxs, {xs: fed}), nudged)


MATRIX, POINT = np.float32([[1, 2], [-3, 0.5], [0, 4]]), np.float32([0.25, -0.5])
JACOBIAN = np.cos(MATRIX @ POINT)[:, None] * MATRIX


def waves(x):
    return hs.sin(hs.reduce_sum(MATRIX * x, axis=1))


@pytest.fixture
def without_shortcuts(monkeypatch):
    forbid(monkeypatch, "jvp", "jacobian")


def test_chapter11_forward(answers, without_shortcuts):
    dy = answers.forward(waves, hs.constant(POINT), hs.constant([1.0, 2.0]))
    close("For sin(MATRIX @ x), dy", value(dy), JACOBIAN @ [1, 2])


def test_chapter11_jacobian(answers, without_shortcuts):
    close("The Jacobian of sin(MATRIX @ x)", value(answers.jacobian(waves, hs.constant(POINT))), JACOBIAN)


def test_chapter12_depth(answers):
    x = hs.eval_build(hs.placeholder([]))
    same("depth(x)", answers.depth(x), 1)
    same("depth(x + sin(x * 2))", answers.depth(x + hs.sin(x * 2)), 4)
    same("depth(sin(x * 2) + x)", answers.depth(hs.sin(x * 2) + x), 4)
    same("The depth of 2,000 sines", answers.depth(functools.reduce(lambda y, _: hs.sin(y), range(2_000), x)), 2_001)


def test_chapter12_simplify(answers):
    x = hs.eval_build(hs.placeholder([2]))
    cases = {"-(-x)": hs.negative(-x), "x * 1": x * 1, "1 * x": 1 * x, "x + 0": x + 0, "0 + x": 0 + x}
    for text, e in cases.items():
        require(hs.rewrite(answers.simplify, hs.sin(e)) == hs.sin(x), f"sin({text}) should become sin(x).")
    kept = {"x * 0": x * 0, "x + 1": x + 1, "x * [1, 2]": x * [1, 2], "x * ones((3, 2))": x * np.ones((3, 2), "f4")}
    for text, e in kept.items():
        require(not isinstance(answers.simplify(e), hs.Value), f"For an x of shape (2,), {text} is not x.")
    testing.check_rewrite(answers.simplify, ops=["Add", "Mul", "Neg"], examples=100)
