"""The oracle for loops, branches and transformations: a drawn script, run with plain Python in their place.

`Unrolled` stands in for the module `hs`. It computes each node as soon as that is built, so `cond` can be an `if`, and
`scan`, `while_loop` and `vmap` are Python's loops. The graph that results is flat, and all derivatives are `gradients`
of it. So nothing here is traced, and none of the rules of the three ops is used.
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import CodeType, SimpleNamespace
from typing import Any

import numpy as np

from tensorflow_hs.building import nests
from tensorflow_hs.building.monad import Build, run_build
from tensorflow_hs.building.tensor import Tensor, Value, encode_output
from tensorflow_hs.graph.dtypes import INEXACT, Array, DTypeLike
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.state import EMPTY
from tensorflow_hs.running.evaluate import evaluate
from tensorflow_hs.running.resources import Resources
from tensorflow_hs.running.streams import Random
from tensorflow_hs.testing.script import hs

Function = Callable[..., Any]


class _Variable:
    def __init__(self, start: Value) -> None:
        self.stored = self.seen = start
        """A read gives `seen`, the value as the step began, since a step's writes go last."""


def line_of(node: NodeDef) -> int:
    return node.origin.line if node.origin else 0


class Unrolled:
    def __init__(self, feeds: Iterable[Array], draws: Mapping[int, Sequence[Array]]) -> None:
        """`feeds` go to the placeholders in turn, and `draws` has what the random op of each line gave in turn."""
        self._feeds, self._draws = iter(feeds), {line: iter(each) for line, each in draws.items()}
        self._state, self._values, self._numbers = EMPTY, dict[str, Any](), itertools.count()
        self._variables: list[_Variable] = []
        self.is_finite = True
        """Whether all its numbers were. If not, the order in which a gradient meets a zero decides what is NaN."""
        # A do-block stays a generator, which `perform` runs.
        self.Build = self.Session = SimpleNamespace(do=lambda f: f, traverse=Build.traverse, replicate=Build.replicate)
        self.ref = self

    def __getattr__(self, name: str) -> Any:
        return getattr(hs, name)

    def perform(self, result: Any) -> Any:
        """What an action or a do-block gives. Anything else is a result already."""
        if inspect.isgenerator(result):
            block: Any = result
            reply = None
            try:
                while True:
                    reply = (self.perform(block.send(reply).action),)
            except StopIteration as stop:
                return stop.value
        if isinstance(result, Build):
            before = len(self._state.rendered_node_defs)
            result, self._state = run_build(result, self._state)
            graph = self._state.rendered_node_defs
            for node in reversed(list(itertools.islice(reversed(graph.in_order), len(graph) - before))):
                self._values.update(zip(node.outputs, self._outputs(node)))
        return result

    def _outputs(self, node: NodeDef) -> list[Any]:
        if node.op == "Placeholder":
            return [next(self._feeds)]
        if isinstance(node.definition, Random):  # one that no result needs was never drawn
            unused = np.full(self._values[node.operands[0]], 0.5, node.types[0].dtype)
            return [next(self._draws.get(line_of(node), iter(())), unused)]
        with np.errstate(all="ignore"):
            outputs = evaluate(node, [self._values[name] for name in node.operands], Resources(None))
        self.is_finite &= all(np.isfinite(y).all() for y in outputs if y.dtype.kind in INEXACT)
        return outputs

    def _value(self, x: Any) -> Array:
        value: Array = self._values[encode_output(self.perform(hs.render(x)))]
        return value

    def _fresh(self, nest: Any) -> Any:
        """Each tensor as a node that nothing else uses, so that a gradient by it is by nothing else."""

        def fresh(x: Any) -> Any:
            return self.perform(hs.render(hs.reshape(x, self._value(x).shape, name=f"fresh{next(self._numbers)}")))

        return _mapped(fresh, nest)

    def _call(self, f: Function, *arguments: Any) -> Any:
        return self._fresh(self.perform(f(*arguments)))

    # Placeholders and variables

    def placeholder(self, shape: object, dtype: DTypeLike) -> Build[Value]:
        return Build.from_value(self._fresh(self.perform(hs.placeholder(None, dtype))))

    def initialized_variable(self, start: Array) -> Build[_Variable]:
        self._variables.append(_Variable(self._fresh(start)))
        return Build.from_value(self._variables[-1])

    def read_value(self, variable: _Variable) -> Tensor:
        return variable.seen

    def identity(self, x: Any) -> Any:
        return x.seen if isinstance(x, _Variable) else hs.identity(x)

    def assign(self, variable: _Variable, x: Tensor) -> Build[None]:
        variable.stored = self._fresh(self._value(x))
        return Build.from_value(None)

    def assign_add(self, variable: _Variable, x: Tensor) -> Build[None]:
        return self.assign(variable, variable.stored + x)

    def gradients(self, y: Tensor, xs: Sequence[Any]) -> Any:
        return hs.gradients(y, [x.seen if isinstance(x, _Variable) else x for x in xs])

    def run(self, fetches: Any, feeds: object = None) -> Build[Any]:
        return Build.from_value(_mapped(lambda x: self._value(x.stored if isinstance(x, _Variable) else x), fetches))

    def _step(self, writes: bool, f: Function, *arguments: Any) -> Any:
        """One call of a body. If its loop or branch is a write, it sees the writes that came before."""
        before = [x.seen for x in self._variables]
        for x in self._variables if writes else ():
            x.seen = self._fresh(x.stored)
        result = self._call(f, *arguments)
        for x, seen in zip(self._variables, before):
            x.seen = seen
        return result

    @contextlib.contextmanager
    def _rehearsal(self) -> Iterator[None]:
        """For a call that is made only to see its results' shapes."""
        stored, draws, is_finite = [x.stored for x in self._variables], self._draws, self.is_finite
        self._draws = {}
        yield
        self._draws, self.is_finite = draws, is_finite
        for x, value in zip(self._variables, stored):
            x.stored = value

    # Branches and loops

    def cond(self, pred: Tensor, if_true: Function, if_false: Function, *operands: Any) -> Any:
        writes = _writes(if_true) or _writes(if_false)
        return self._step(writes, if_true if self._value(pred) else if_false, *self._fresh(operands))

    def while_loop(self, going: Function, step: Function, start: Any) -> Any:
        carry = self._fresh(start)
        while self._value(self._step(_writes(step), going, carry)):
            carry = self._step(_writes(step), step, carry)
        return carry

    def scan(self, step: Function, start: Any, xs: Any = None, *, length: Any = None, reverse: bool = False) -> Any:
        carry, xs, ys = self._fresh(start), self._fresh(xs), {}
        count = len(self._value(nests.leaves(xs)[0])) if length is None else int(self._value(length))
        for at in range(count)[:: -1 if reverse else 1]:
            carry, ys[at] = self._step(_writes(step), step, carry, _mapped(operator.itemgetter(at), xs))
        if count:
            return carry, _mapped(lambda *rows: hs.stack(rows), *map(ys.get, range(count)))
        with self._rehearsal():
            y = self._call(step, carry, _mapped(lambda x: hs.reduce_sum(x, 0), xs))[1]
        return carry, _mapped(lambda row: hs.zeros([0, *self._value(row).shape], row.dtype), y)

    def cond_m(self, *arguments: Any) -> Build[Any]:
        return Build.from_value(self.cond(*arguments))

    def while_loop_m(self, *arguments: Any) -> Build[Any]:
        return Build.from_value(self.while_loop(*arguments))

    def scan_m(self, *arguments: Any, **options: Any) -> Build[Any]:
        return Build.from_value(self.scan(*arguments, **options))

    # Transformations

    def rewrite(self, rule: Function, tensors: Any) -> Any:
        """The only rule that is drawn changes nothing."""
        return tensors

    def vmap(self, f: Function, in_axes: Sequence[int | None] | None = None, out_axes: int = 0) -> Function:
        def mapped(*args: Tensor) -> Any:
            axes, args = in_axes or [0] * len(args), self._fresh(args)
            rows = [None if axis is None else self._moved(x, axis, 0) for x, axis in zip(args, axes)]

            def step(_: None, row: Sequence[Tensor | None]) -> tuple[None, Any]:
                return None, self._call(f, *[whole if x is None else x for x, whole in zip(row, args)])

            return _mapped(lambda y: self._moved(y, 0, out_axes), self.scan(step, None, rows)[1])

        return mapped

    def _moved(self, x: Tensor, source: int, target: int) -> Any:
        axes = list(range(self._value(x).ndim))
        axes.insert(target % len(axes), axes.pop(source))
        return hs.transpose(x, axes)

    def _pulled_back(self, ys: Any, dys: Any, xs: Any) -> Any:
        """The gradient by `xs` of the sum of `ys` times `dys`. Those are older than `xs`, and so are held still."""
        products = nests.leaves(_mapped(lambda y, dy: hs.reduce_sum(y * dy), ys, dys))
        slopes = self.perform(hs.gradients(functools.reduce(operator.add, products), nests.leaves(xs)))
        return self._fresh(nests.rebuild(xs, iter(slopes)))

    def vjp(self, f: Function, *args: Tensor) -> tuple[Any, Function]:
        args = self._fresh(args)
        ys = self._call(f, *args)
        return ys, lambda dys: self._pulled_back(ys, dys, args)

    def value_and_grad(self, f: Function, argnums: int | tuple[int, ...] = 0) -> Function:
        def both(*args: Tensor) -> tuple[Tensor, Any]:
            args = self._fresh(args)
            y = self._call(f, *args)
            return y, self._pulled_back(y, 1.0, _mapped(args.__getitem__, argnums))

        return both

    def grad(self, f: Function, argnums: int | tuple[int, ...] = 0) -> Function:
        return lambda *args: self.value_and_grad(f, argnums)(*args)[1]

    def jvp(self, f: Function, args: Sequence[Tensor], tangents: Sequence[Tensor]) -> tuple[Any, Any]:
        """By the adjoint identity, `u · J dx = Jᵀu · dx` for any `u`. So `J dx` is the right side's gradient by `u`."""
        ys, pull_back = self.vjp(f, *args)
        us = self._fresh(_mapped(lambda y: np.ones_like(self._value(y)), ys))
        return ys, self._pulled_back(pull_back(us), tangents, us)

    def jacobian(self, f: Function) -> Function:
        def rows(x: Tensor) -> Any:
            y, pull_back = self.vjp(f, x)
            like, shape = self._value(y), self._value(x).shape
            found = [pull_back(unit.reshape(like.shape))[0] for unit in np.eye(like.size, dtype=like.dtype)]
            return hs.reshape(hs.stack(found) if found else np.zeros(0, like.dtype), [*like.shape, *shape])

        return rows

    def hessian(self, f: Function) -> Function:
        return self.jacobian(self.jacobian(f))


def _mapped(f: Function, *alike: Any) -> Any:
    """`f` of the leaves at each place in some nests."""
    return nests.rebuild(alike[0], map(f, *map(nests.leaves, alike)))


def _writes(f: Function | CodeType) -> bool:
    """Whether a drawn function, or one in it, has a write. One in a branch that is not taken counts too."""
    code = f if isinstance(f, CodeType) else f.__code__
    inner = [each for each in code.co_consts if isinstance(each, CodeType)]
    return any(name.startswith("assign") for name in code.co_names) or any(map(_writes, inner))
