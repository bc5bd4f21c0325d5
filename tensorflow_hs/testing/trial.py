"""A function of tensors, built once over placeholders with its derivatives, so that checks can run it many ways."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, Unpack

import numpy as np

from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.building.state import modify_state, render
from tensorflow_hs.building.tensor import Ref, Tensor, Value, Variable, encode_output, output_of
from tensorflow_hs.errors import BuildError, Error
from tensorflow_hs.graph.dtypes import INEXACT, Array
from tensorflow_hs.graph.function import ControlFlow, with_inner_nodes
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import Shape
from tensorflow_hs.graph.state import EMPTY
from tensorflow_hs.monad.action import describe
from tensorflow_hs.ops.assignment import Declaration
from tensorflow_hs.ops.reductions.sums import reduce_sum
from tensorflow_hs.ops.shapes import reshape
from tensorflow_hs.ops.sources import placeholder
from tensorflow_hs.session.runtime import SessionOptions
from tensorflow_hs.session.values import set_values
from tensorflow_hs.testing.closeness import as_result
from tensorflow_hs.testing.engines import session_on
from tensorflow_hs.transforms.gradients import gradients

Function = Callable[..., Any]
"""Takes a tensor for each array, and gives a tensor, a list of them, or an action that gives either."""

Knowledge = Callable[[tuple[int, ...]], Shape]
"""What a placeholder is told of its array's shape."""

Input = Value | Variable | Ref


class Derivative(NamedTuple):
    """The gradient, by each of `xs`, of the real part of the sum of `ys` times `weights`.

    The weights are placeholders, and the next order differentiates by them too: that checks how a gradient's own
    gradient depends on `dy`.
    """

    xs: list[Input]
    ys: list[Value]
    weights: list[Value]
    gradients: list[Value]


class Trial:
    """With no `knowledge`, the inputs are constants."""

    def __init__(self, f: Function, arrays: Sequence[Array], knowledge: Knowledge | None = tuple) -> None:
        self.state = EMPTY
        self.inputs = [self._do(placeholder(knowledge(x.shape), x.dtype) if knowledge else render(x)) for x in arrays]
        self.feeds: dict[Input, Array] = dict(zip(self.inputs, arrays)) if knowledge else {}
        made = f(*self.inputs)
        made = self._do(made) if isinstance(made, Build) else made
        outputs = made if isinstance(made, list | tuple) else [made]
        for y in outputs:
            if not isinstance(y, Tensor):
                raise TypeError(f"The function must give a tensor or a list of them, but gave {describe(y)}.")
        self.outputs = [self._do(render(y)) for y in outputs]
        self.derivatives: list[Derivative] = []
        self.labels: dict[Input, str] = {x: f"input {at}" for at, x in enumerate(self.inputs)}

    def _do(self, action: Build[Any]) -> Any:
        result, self.state = run_build(action, self.state)
        return result

    def differentiate(self, order: int) -> Trial:
        """Adds the derivatives up to this order, by the floats that go in and by the variables, if floats come out."""
        ys = _inexact(self.outputs)
        variables = self._variables(ys) if order else []
        for at, (x, value) in enumerate(zip(variables, self.run(variables) if variables else ())):
            node = x.handle.source if isinstance(x, Variable) else x.source
            self.feeds[x], self.labels[x] = value, f"variable {at if node.automatic else repr(node.name)}"
        xs: list[Input] = [*_inexact(self.inputs), *variables]
        shapes = [y.shape for y in self.run(ys)] if order and xs and ys else []
        generator = np.random.default_rng(0)
        for level in range(1, order + 1 if shapes else 0):
            weights = [self._do(placeholder(y.shape, y.dtype)) for y in ys]
            for at, (weight, shape) in enumerate(zip(weights, shapes)):
                self.feeds[weight] = direction(generator, shape, weight.dtype)
                self.labels[weight] = f"the incoming gradient {at} of order {level}"
            found = self._gradients([y * weight for y, weight in zip(ys, weights)], xs)
            self.derivatives.append(Derivative(xs, ys, weights, found))
            shapes = [self.feeds[x].shape for x in xs]
            xs, ys = [*xs, *weights], found
        return self

    def _variables(self, ys: Sequence[Value]) -> list[Variable | Ref]:
        """Those of floats that `ys` read. Of one that they also write, no gradient says how the first value counts."""
        nodes = ancestors(self.state.rendered_node_defs.__getitem__, map(encode_output, ys))
        written = {node.operands[at] for node in nodes for at in written_by(node)}
        found = [variable_of(x) for x in nodes if isinstance(x.definition, Declaration) and x.name not in written]
        return [x for x in found if x.type.dtype.kind in INEXACT]

    def _gradients(self, terms: Sequence[Tensor], xs: list[Input]) -> list[Value]:
        totals = []
        for dtype in dict.fromkeys(term.dtype for term in terms):
            alike = [term for term in terms if term.dtype == dtype]
            sums = alike if len(alike) == 1 else [reduce_sum(reshape(term, [-1]), 0) for term in alike]
            totals.append(self._do(gradients(functools.reduce(operator.add, sums), xs)))
        return [self._do(render(functools.reduce(operator.add, parts))) for parts in zip(*totals)]

    @property
    def nodes(self) -> list[NodeDef]:
        return list(with_inner_nodes(self.state.rendered_node_defs.in_order))

    @property
    def results(self) -> dict[str, Value]:
        """The outputs and the gradients, by what a message calls each."""
        found = {f"output {at}": y for at, y in enumerate(self.outputs)}
        for order, each in enumerate(self.derivatives, 1):
            found |= {f"derivative {order} by {self.labels[x]}": g for x, g in zip(each.xs, each.gradients)}
        return found

    def run(
        self,
        fetches: Sequence[Input],
        changes: Mapping[Any, Array] | None = None,
        on: str = "reference",
        **options: Unpack[SessionOptions],
    ) -> list[Array]:
        """Each run has a session of its own, so that random ops and variables start alike."""
        with session_on(on, **options) as session:
            session.perform(modify_state(lambda _: self.state))
            feeds: dict[Any, Array] = {**self.feeds, **(changes or {})}
            if values := {x: feeds.pop(x) for x in list(feeds) if isinstance(x, Variable | Ref)}:
                session.perform(set_values(values))
            return [as_result(x) for x in session.run(list(fetches), feeds)]

    def run_all(self, on: str = "reference", **options: Unpack[SessionOptions]) -> dict[str, Array]:
        results = self.results
        return dict(zip(results, self.run(list(results.values()), None, on, **options)))


def variable_of(declaration: NodeDef) -> Variable | Ref:
    x = output_of(declaration)
    return x if isinstance(x, Ref) else Variable(x)


def written_by(node: NodeDef) -> Collection[int]:
    """The places of its inputs that are variables which it writes."""
    op = node.definition
    return op.written if isinstance(op, ControlFlow) else range(len(node.operands))[: op.effect is Effect.WRITE]


def _inexact(tensors: Sequence[Value]) -> list[Value]:
    return [x for x in tensors if x.dtype is not None and x.dtype.kind in INEXACT]


def direction(generator: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> Array:
    """Random numbers of about size 1, none near 0, so that every element counts."""
    real, imaginary = generator.uniform(0.5, 1.0, (2, *shape)) * generator.choice([-1, 1], (2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


@contextmanager
def failing_as(context: str) -> Iterator[None]:
    """A fault that the library itself notices fails the check, as any other does."""
    try:
        yield
    except Error as error:
        verb = "built" if isinstance(error, BuildError) else "run"
        raise AssertionError(f"{context}, the graph cannot be {verb}: {error}") from error
