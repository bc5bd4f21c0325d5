"""A function of tensors as a Python function of arrays, so that a script needs no placeholder."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorflow_hs.building import nests
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit, run_build
from tensorflow_hs.building.tensor import Tensor, Variable, encode_output, output_of
from tensorflow_hs.errors import BuildError, ShapeError
from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.function import always_runs
from tensorflow_hs.graph.linking import linked
from tensorflow_hs.graph.records import ControlNode, Output
from tensorflow_hs.graph.sequencing import sequenced
from tensorflow_hs.graph.shapes import Shape, ShapeLike, as_shape, compatible, show
from tensorflow_hs.graph.state import EMPTY
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.monad.action import describe, is_function
from tensorflow_hs.ops.sources import placeholder
from tensorflow_hs.ops.variables import read_value
from tensorflow_hs.session.prepared import PreparedRun
from tensorflow_hs.session.runtime import Runtime, SessionInterpreter
from tensorflow_hs.transforms.arguments import (
    Argument,
    Arguments,
    children,
    is_data,
    is_setting,
    placed,
    python_dtype,
    rebuild,
    tensor_at,
)
from tensorflow_hs.transforms.control.forms import wait_for
from tensorflow_hs.transforms.inlining import Closure
from tensorflow_hs.transforms.tracing import DEPTH

MOST_BUILT = 128
Shapes = Sequence[ShapeLike] | None


class _Built(NamedTuple):
    """The function for one set of dtypes and shapes."""

    prepared: PreparedRun
    numbers: dict[int, Argument]
    """The Python numbers among the data, by place, with what each has met."""
    nest: Any
    """The form of the result."""


def of_arrays(f: Callable[..., Any], shapes: Shapes, runtime: Runtime, name: str) -> Callable[..., Any]:
    """`name` is the public function that this is for. `s.function`'s bodies may write and draw."""
    if not is_function(f):
        raise BuildError(f"`{name}` needs a function, but got {describe(f)}.")
    if not isinstance(shapes, list | tuple | None) or any(isinstance(each, int) for each in shapes or ()):
        raise BuildError(f"`shapes` has a shape or None for each argument, such as [[None, 3]], but got {shapes!r}.")
    declared = [as_shape(each) for each in shapes or ()]
    cache: dict[Hashable, _Built] = {}  # the one used last is last

    @functools.wraps(f, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(declared) > len(args):
            raise BuildError(
                f"`shapes` has {len(declared)} entries, but the call has {len(args)} arguments by position."
            )
        data: list[tuple[Any, Shape]] = []
        given = declared + [None] * (len(args) + len(kwargs) - len(declared))
        key = *kwargs, *[_signature(x, shape, data) for x, shape in zip((*args, *kwargs.values()), given)]
        if any(isinstance(x, Tensor) for x, _ in data):
            return f(*args, **kwargs)
        if name == "s.function" and DEPTH.get():
            raise BuildError(
                "A function of `s.function` is called in a body with no tensor, so it would run once, as the body is "
                "built. Call the function that it was made from."
            )
        built, session = cache.pop(key, None), SessionInterpreter(runtime)
        if built is None or not built.prepared.fits(runtime.state):
            built = _build(session, name, f, Arguments(args, kwargs), [shape for _, shape in data])
            for old in list(cache)[: 1 - MOST_BUILT]:
                cache.pop(old, None)
        cache[key] = built
        for at, number in built.numbers.items():
            number.check_fits(data[at][0])
        arrays = built.prepared.arrays(x for x, _ in data)
        return nests.rebuild(built.nest, iter(session.take(lambda: session.run_prepared(built.prepared, arrays))))

    return call


def _signature(argument: Any, declared: Shape, data: list[tuple[Any, Shape]]) -> Hashable:
    """All that the graph depends on. The argument's tensors, arrays and numbers go to `data`, each with its shape."""
    leaves: list[Any] = []
    key: list[Any] = [nests.form(argument, leaves, children)]
    dtype: Hashable
    as_is = any(not isinstance(x, np.ndarray) for x in leaves) and is_setting(leaves)
    for x in leaves:
        if isinstance(x, np.ndarray):
            dtype, shape = x.dtype, x.shape
        elif isinstance(x, Tensor):
            dtype, shape = None, None
        elif is_data(x) and not as_is:
            dtype, shape = x.dtype if isinstance(x, np.generic) else ("number", python_dtype(x)), np.shape(x)
        elif isinstance(x, Hashable | list):
            key.append((type(x), key_of(x)))
            continue
        else:
            raise BuildError(f"An argument that is no array must be hashable, but got {describe(x)}.")
        if declared is not None and not compatible(shape, declared):
            raise ShapeError(f"`shapes` says {show(declared)} for an argument that is {show(shape)}.")
        data.append((x, shape if declared is None else declared))
        key.append((dtype, data[-1][1]))
    return tuple(key)


def _build(session: SessionInterpreter, name: str, f: Any, arguments: Arguments, shapes: Sequence[Shape]) -> _Built:
    shape_of = dict(zip(arguments.data, shapes))
    trace, body = arguments.traced(name, f, lambda x: TensorType(x.dtype, shape_of[x]))
    found = placed(body.result, "result")
    results = [None if wait_for(trace, body, *each) else tensor_at(each[0], _read(each[1])) for each in found]
    closure = trace.closure(body, results)

    def prepare() -> PreparedRun:
        """Its nodes are on a fork of the session's graph, which does not keep them."""
        runtime, kept = session.runtime, session.state
        scope = f"Call_{next(runtime.calls)}"
        feeds = Build.sequence(placeholder(shape_of[x], x.dtype, name=f"{scope}/{at}") for at, x in enumerate(shape_of))
        action = feeds.bind(lambda fed: edit(lambda draft: (fed, _called(draft, closure, fed, scope))))
        (fed, fetches), state = run_build(action, kept.in_context_of(EMPTY))
        return runtime.cache.adopt(PreparedRun(runtime.engine, state, fetches, fed, None, kept))

    numbers = {at: x for at, x in enumerate(arguments.data) if x.met}
    return _Built(session.take(prepare), numbers, rebuild(body.result, [0] * len(found)))


def _read(y: Any) -> Any:
    return read_value(y) if isinstance(y, Variable) else y


def _called(draft: Draft, closure: Closure, arguments: Sequence[Tensor], scope: str) -> list[Any]:
    """Adds a function's nodes to a graph. Gives a fetch for each of its results, and then the nodes that always run."""
    inputs = [encode_output(draft.render(x)) for x in (*arguments, *closure.captured)]
    names = {parameter.name: name for parameter, name in zip(closure.graph.parameters, inputs)}
    graph = closure.graph.renamed(lambda name: names.get(name) or f"{scope}/{name}")
    for node in sequenced(graph.nodes):  # so that its writes go last on TensorFlow too
        draft.insert(linked(node, draft.lookup, len(draft)))
    targets = [ControlNode(node.name) for node in graph.nodes if always_runs(node)]
    outputs = [name and Output.parse(name) for name in graph.results]
    return [output_of(draft.lookup(x.name), x.index) if x else targets[0] for x in outputs] + targets
