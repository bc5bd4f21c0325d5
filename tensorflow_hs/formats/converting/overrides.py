"""Gradients that a file overrides, as `tf.custom_gradient` and `gradient_override_map` do.

The node only names its gradient, in `_gradient_op_type`. A SavedModel mostly holds that function too, and then it is
used. Otherwise the function was Python, and a gradient through the node is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tensorflow_hs.building.apply import apply, apply_many
from tensorflow_hs.building.op_def import op_attr
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError
from tensorflow_hs.formats.converting.bodies import Body, Nodes, data, effect_of, in_order, is_raw, recipe
from tensorflow_hs.formats.ops.identities import PreventGradient
from tensorflow_hs.graph.dtypes import INEXACT
from tensorflow_hs.graph.op import Effect, definition_of, find_op
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.ops.base import Gradients
from tensorflow_hs.ops.custom import IdentityN
from tensorflow_hs.ops.fills import zeros_like
from tensorflow_hs.ops.sources import stop_gradient

OVERRIDE = "_gradient_op_type"


def is_overridden(node: NodeDef) -> bool:
    """TensorFlow marks its calls so too, with what is only their ordinary gradient."""
    name = node.attr.get(OVERRIDE, node.op)
    return name != node.op and is_raw(node, node.op) and not str(name).startswith("PartitionedCall")


def with_overrides(nodes: Nodes) -> Nodes:
    """The nodes, each with the gradient that the file gives it, or with none."""
    return {**nodes} | {new.name: new for node in nodes.values() if is_overridden(node) for new in _overridden(node)}


def _overridden(node: NodeDef) -> Iterator[NodeDef]:
    name, body, op = node.attr[OVERRIDE], node.attr.get("_gradient"), find_op(node.op)
    why = (
        f"Its file gives {node.name!r} the gradient {name!r}, and does not hold that function in a form that runs here."
    )
    if isinstance(body, Body):
        yield recipe(node, functools.partial(_custom, name, why, body, len(node.attr["T"]), node.attr["_places"]))
    elif op is not None and not op.gives_ref and (count := definition_of(node.op, node.attr, None, None).outputs) != 0:
        yield (forward := replace(node, name=f"{node.name}.forward"))
        outputs = [spell(forward.name, index) for index in range(count or 1)]
        yield recipe(replace(node, input=outputs), functools.partial(_refusing, why))


def _refusing(why: str, *outputs: Tensor) -> list[Tensor]:
    return [apply(PreventGradient(why), y) if y.dtype is not None and y.dtype.kind in INEXACT else y for y in outputs]


def _custom(name: str, why: str, body: Body, count: int, places: Sequence[int], *inputs: Tensor) -> list[Tensor]:
    """The first `count` inputs are passed on: a function's results, and then its arguments.

    `body` takes a gradient for each of those, and then the other inputs. It gives those of the inputs at `places`.
    """

    def rule(result: int, dy: Tensor, y: Tensor, *given: Tensor) -> Gradients:
        dys = [dy if at == result else zeros_like(x) for at, x in enumerate(given[:count])]
        dys = dys[: len(body.arguments) - len(given[count:])]
        found = dict(zip(places, _evaluated(body, [*dys, *given[count:]], why)))
        if len(found) != len(body.results) or len(dys) + len(given[count:]) != len(body.arguments):
            raise BuildError(f"forbids a gradient here. {why}")
        return [found.get(at) for at in range(len(given))]

    def passed(at: int, x: Tensor) -> Tensor:
        op = IdentityN(tuple(each.type.dtype for each in (x, *inputs)), functools.partial(rule, at))
        return apply_many(op, stop_gradient(x), *inputs, params=op_attr(OVERRIDE, name))[0]

    results = range(min(places, default=count))
    floats = [at for at in results if (dtype := inputs[at].dtype) is not None and dtype.kind in INEXACT]
    return [passed(at, x) if at in floats else x for at, x in enumerate(inputs[:count])]


def _evaluated(body: Body, arguments: Sequence[Tensor], why: str) -> list[Tensor]:
    """A body of pure ops, as expressions."""
    tensors = dict(zip(body.arguments, arguments))
    without_waits = {name: replace(node, input=data(node)) for name, node in body.nodes.items()}
    for node in in_order(Body(without_waits, results=body.results).pruned().nodes):
        if effect_of(node) not in (Effect.NONE, Effect.READ) or not tensors.keys() >= {*node.input}:
            raise BuildError(f"forbids a gradient here. {why}")
        outputs = apply_many(definition_of(node.op, node.attr, None, None), *map(tensors.__getitem__, node.input))
        tensors |= {spell(node.name, index): y for index, y in enumerate(outputs)}
    return [tensors[result] for result in body.results]
