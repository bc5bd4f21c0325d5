"""Runs one node on numpy, with every check: the part of a run that both numpy engines share."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from tensorflow_hs.errors import BuildError, Error, RunError
from tensorflow_hs.graph.dtypes import STRING, Array, as_array
from tensorflow_hs.graph.function import Call, ControlFlow, FunctionGraph
from tensorflow_hs.graph.inference import apply_rule
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.running.plan import NodeRun, Tracer, Within
from tensorflow_hs.running.resources import Handle, RefCell, Resources, Stateful


def evaluate(
    node: NodeDef, inputs: Sequence[Any], resources: Resources, tracer: Tracer | None = None, within: Within = ()
) -> list[Any]:
    """The node's outputs. Its shape rule is applied again first, now that every size and value is known."""
    op, started = node.definition, perf_counter()
    if isinstance(op, ControlFlow):
        outputs = _control_flow(node, op, inputs, resources, tracer, within)
    else:
        try:
            inputs = [x.read() if type(x) is RefCell and (at or not op.takes_ref) else x for at, x in enumerate(inputs)]
            outputs = _plain(node, inputs, resources)
        except Exception as error:
            raise blamed(node, error) from (None if isinstance(error, Error) else error)
    if tracer is not None:
        seconds = perf_counter() - started
        tracer(NodeRun(node, [*map(read_only, inputs)], [*map(read_only, outputs)], started, seconds, within))
    return outputs


def _plain(node: NodeDef, inputs: Sequence[Any], resources: Resources) -> list[Any]:
    op = node.definition
    if not op.built_in:
        inputs = [read_only(x) for x in inputs]
    types = apply_rule(op, [_type_of(x) for x in inputs])
    result = op.perform(resources, node, *inputs) if isinstance(op, Stateful) else op.kernel(*inputs)
    results = [result] if op.outputs is None else list(result)
    if len(results) != len(types):
        raise RunError(f"gave {len(results)} outputs from its kernel, but declares {len(types)}.")
    return [_conformed(*each, op.built_in) for each in zip(results, types, node.types)]


def _control_flow(
    node: NodeDef, op: ControlFlow, inputs: Sequence[Any], resources: Resources, tracer: Tracer | None, within: Within
) -> list[Any]:
    steps = {id(graph): itertools.count() for graph in op.graphs}

    def call(graph: FunctionGraph, arguments: Sequence[Any]) -> list[Any]:
        here = (*within, (node, next(steps[id(graph)])))
        return graph.fold(lambda inner, values: evaluate(inner, values, resources, tracer, here), arguments)

    return run_control_flow(node, op, inputs, call)


def run_control_flow(node: NodeDef, op: ControlFlow, inputs: Sequence[Any], call: Call) -> list[Any]:
    """Runs a loop or a branch, whose functions `call` runs. An output that the plan has dropped is None."""
    written = op.written
    inputs = [x.read() if type(x) is RefCell and at not in written else x for at, x in enumerate(inputs)]
    try:
        outputs = op.run(call, *inputs)
    except BuildError as error:  # its own checks; a node inside raises a RunError, with its own line
        raise blamed(node, error) from None
    for y, static in zip(outputs, node.types):
        if y is not None and not compatible(y.shape, static.shape):
            raise blamed(node, _misfit(y, static))
    return outputs


def _misfit(array: Array, static: TensorType) -> RunError:
    return RunError(
        f"gave {_type_of(array)}, but was built as {static}. "
        "If a feed replaced a constant that this shape was inferred from, make that a placeholder."
    )


def blamed(node: NodeDef, error: Exception) -> RunError:
    """Any failure in a node, as a `RunError` that names the node and the user's line."""
    subject = f"{node.op} {node.name!r}"
    if not isinstance(error, Error):
        return RunError(f"{subject} failed with {type(error).__name__}: {error}", node.origin)
    return RunError(f"{subject}{':' if error.message[0].isupper() else ''} {error.message}", node.origin)


def read_only(x: Any) -> Any:
    if not isinstance(x, np.ndarray) or not x.flags.writeable:
        return x
    view = x.view()
    view.flags.writeable = False
    return view


def _type_of(x: Array | Handle) -> TensorType:
    return x.type if isinstance(x, Handle) else TensorType(x.dtype, x.shape, x)


def _conformed(result: Any, declared: TensorType, static: TensorType, trusted: bool) -> Any:
    """The result as an array of the declared dtype: numpy's promotions stop here."""
    if isinstance(result, Handle):
        return result
    if trusted:
        array = np.asarray(result, declared.dtype)
    elif result is None:
        raise RunError("gave None from its kernel. Is a `return` missing?")
    else:  # a copy, since the user's code may keep the array and change it
        array = as_array(result if declared.dtype == STRING else np.asarray(result), declared.dtype).copy()
    if not compatible(array.shape, declared.shape):
        raise RunError(f"gave {_type_of(array)} from its kernel, but its shape rule says {declared}.")
    if not compatible(array.shape, static.shape):
        raise _misfit(array, static)
    return array
