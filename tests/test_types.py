"""What mypy, with no plugin, makes of users' code."""

import re
from pathlib import Path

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


def test_results_are_inferred_and_mistakes_are_errors(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[1])
    path = tmp_path / "user.py"
    path.write_text(PROGRAM)
    report, _, _ = api.run([str(path), "--strict", "--follow-imports=silent"])
    found = {int(line) for line in re.findall(r"user\.py:(\d+): error", report)}
    assert found == {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# error")}, report
