"""What mypy, with no plugin, and pyright make of users' code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from mypy import api

PROGRAM = """
from typing import assert_type

import numpy as np
from returns.maybe import Maybe
from returns.result import Result, Success

import tensorflow_hs as hs

made = hs.variable([2], name="v")
assert_type(made, hs.Build[hs.Variable])
assert_type(made.bind(lambda v: hs.assign(v, [1, 2])), hs.Build[hs.ControlNode])
assert_type(made.map(hs.read_value).bind(hs.render), hs.Build[hs.Value])
assert_type(made.then(hs.ref.variable([])), hs.Build[hs.Ref])
assert_type(made.apply(hs.Build.from_value(hs.tensor_node_name)), hs.Build[str])
assert_type(made.attempt(), hs.Build[Result[hs.Variable, Exception]])
assert_type(made.map(hs.initialized_value), hs.Build[Maybe[hs.Value]])
assert_type(hs.Build.replicate(2, made), hs.Build[list[hs.Variable]])
assert_type(hs.Build.traverse(hs.render, [1.0]), hs.Build[list[hs.Value]])
assert_type(hs.Build.fold_m(lambda n, x: made.map(lambda _: n + x), 0, [1]), hs.Build[int])
assert_type(hs.with_name_scope("a", made), hs.Build[hs.Variable])
assert_type(hs.with_device(None, hs.extend()), hs.Session[None])
assert_type(hs.run_build(made), tuple[hs.Variable, hs.GraphState])
assert_type(hs.Session.build(made).bind(hs.run_), hs.Session[None])
assert_type(hs.extend().then(made), hs.Session[hs.Variable])
assert_type(hs.BuildT.lift(Success([2])).bind(hs.variable), hs.BuildT[hs.Variable])
assert_type(hs.eval_build_t(hs.BuildT.build(made), Maybe), Maybe[hs.Variable])
assert_type(hs.build_op(hs.op_def("X"), result=tuple[hs.Value, hs.Ref]), hs.Build[tuple[hs.Value, hs.Ref]])
assert_type(np.ones(2) * hs.constant(1.0)[None] @ [1.0] + 1, hs.Expr)
assert_type(hs.tanh(1.0), hs.Expr)
assert_type(hs.read_graph_def("x"), hs.GraphDef)


@hs.Build.do
def layer(size: int) -> hs.BuildDo[hs.Expr]:
    v = yield from hs.variable([size])
    assert_type(v, hs.Variable)
    yield from hs.run(v)  # error
    yield hs.no_op()  # error
    yield from hs.assign(hs.read_value(v), 1)  # error
    yield from hs.ref.assign(hs.read_value(v), 1)  # error
    hs.tanh(v)  # error
    hs.tanh(made)  # error
    return hs.read_value(v)


@hs.Session.do
def program() -> hs.SessionDo[float]:
    y = yield from layer(2)
    assert_type(y, hs.Expr)
    assert_type((yield from hs.run(hs.ControlNode("x"))), None)
    assert_type((yield from hs.Session.lift_io(input)), str)
    return float((yield from hs.run(y)))


assert_type(hs.run_session(program(), engine="reference"), float)
layer("2")  # error
made.bind(lambda v: hs.run_(v))  # error
made.bind(hs.read_value)  # error
made.then(hs.extend())  # error
hs.eval_build(program())  # error
hs.variable([], nmae="v")  # error
hs.no_such_name  # error
made.no_such_name  # error
"""

FUNCTIONS = """
from dataclasses import dataclass
from typing import assert_type

from returns.result import Failure, Result

import tensorflow_hs as hs


@dataclass(frozen=True)
class State:
    count: hs.Tensor


def step(state: State, x: hs.Tensor) -> tuple[State, hs.Expr]:
    return State(state.count + x), -x


def drawing(state: State, x: hs.Tensor) -> hs.Build[tuple[State, hs.Value]]:
    return hs.random_normal([]).map(lambda noise: (state, noise))


def after(state: State) -> State:
    return State(state.count + 1)


def rendered(state: State) -> hs.Build[State]:
    return hs.render(state.count).map(State)


def loss(x: hs.Tensor) -> hs.Expr:
    return hs.square(x)


def forgetful(state: State, x: hs.Tensor) -> tuple[hs.Tensor, None]:
    return state.count, None


start, flag = State(hs.constant(0)), hs.constant(True)
assert_type(hs.scan(step, start, [1, 2]), tuple[State, hs.Expr])
assert_type(hs.scan(drawing, start, [1, 2]), tuple[State, hs.Value])
assert_type(hs.scan_m(drawing, start, length=2), hs.Build[tuple[State, hs.Value]])
assert_type(hs.scan(lambda total, x: (total + 1, None), 0.0, [1.0])[0], hs.Tensor)
assert_type(hs.while_loop(lambda state: state.count < 3, after, start), State)
assert_type(hs.scan(lambda total, x: (total + x, None), hs.eval_build(hs.render(1)), [1])[0], hs.Tensor)
assert_type(hs.scan(lambda state, x: (after(state), None), start, [1])[0], State)
assert_type(hs.scan(lambda c, x: ((c[1], c[0] + x), None), (flag, flag), [1])[0], tuple[hs.Expr, hs.Expr])
assert_type(hs.while_loop(lambda n: n < 3, lambda n: n + 1, 0), hs.Tensor)
assert_type(hs.while_loop_m(lambda state: state.count < 3, rendered, start), hs.Build[State])
assert_type(hs.cond(flag, after, after, start), State)
assert_type(hs.cond(flag, rendered, after, start), State)
assert_type(hs.cond(flag, loss, hs.sqrt, 1.0), hs.Expr)
assert_type(hs.cond_m(flag, hs.no_op, hs.no_op), hs.Build[hs.ControlNode])
assert_type(hs.value_and_grad(loss)(1.0)[0], hs.Expr)
assert_type(hs.vmap(after)(start), State)
assert_type(hs.jvp(loss, (1.0,), (1.0,)), tuple[hs.Expr, hs.Expr])
assert_type(hs.rewrite(lambda e: None, start), State)
assert_type(hs.unrender(start), hs.Build[State])
hs.scan(forgetful, start, [1])  # error
hs.eval_build(hs.while_loop(lambda state: state.count < 3, after, start))  # error


def parsed() -> Result[int, str]:
    return Failure("no")


failing = parsed()
assert_type(hs.BuildT.lift(failing).then(hs.no_op()), hs.BuildT[hs.ControlNode, str])
assert_type(hs.eval_build_t(hs.BuildT.lift(failing), Result), Result[int, str])
assert_type(hs.Session.build_t(hs.BuildT.lift(failing), Result), hs.Session[Result[int, str]])
hs.BuildT.lift(failing).lash(lambda why: hs.BuildT.from_value(why + 1))  # error
plain: hs.BuildT[int] = hs.BuildT.lift(failing)


@hs.BuildT.do
def typed() -> hs.BuildTDo[int, str]:
    yield from hs.no_op()
    return (yield from hs.BuildT.lift(failing))


assert_type(typed(), hs.BuildT[int, str])
"""


def errors_of(program):
    return {n for n, line in enumerate(program.splitlines(), 1) if line.endswith("# error")}


@pytest.mark.slow
def test_pyright_keeps_the_types_of_carries_and_errors(tmp_path):
    pytest.importorskip("pyright")
    (path := tmp_path / "user.py").write_text(FUNCTIONS)
    command = [sys.executable, "-m", "pyright", "--pythonpath", sys.executable, str(path)]
    quiet = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # or it asks the network for a newer version
    report = subprocess.run(command, cwd=Path(__file__).parents[1], env=quiet, capture_output=True, text=True).stdout
    assert {int(line) for line in re.findall(r"user\.py:(\d+):\d+ - error", report)} == errors_of(FUNCTIONS), report


@pytest.mark.slow
@pytest.mark.parametrize("program", [PROGRAM, FUNCTIONS], ids=["actions", "functions"])
def test_results_are_inferred_and_mistakes_are_errors(program, tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    path = tmp_path / "user.py"
    path.write_text(program)
    report, _, _ = api.run([str(path), "--strict", "--follow-imports=silent"])
    found = {int(line) for line in re.findall(r"user\.py:(\d+): error", report)}
    assert found == errors_of(program), report
