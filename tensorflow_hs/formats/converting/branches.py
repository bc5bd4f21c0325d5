"""TensorFlow's `If` and `Case`, which become our `If`. A `Case` of n branches is a search, log n deep."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.monad import Build, BuildDo
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.formats.converting.bodies import Body, recipe
from tensorflow_hs.formats.converting.making import all_typed, called
from tensorflow_hs.formats.ops.strings import StringLength
from tensorflow_hs.graph.dtypes import BOOL, INT32, STRING
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal, where
from tensorflow_hs.ops.reductions.statistics import reduce_all
from tensorflow_hs.ops.shapes import rank, size
from tensorflow_hs.transforms.control.forms import cond_m


def truth_of(x: Tensor) -> Tensor:
    """In TensorFlow a scalar is true unless it is 0 or "", and any other tensor unless it is empty."""
    if x.shape:
        return size(x) > 0
    flag = cast(apply(StringLength(), x) if x.dtype == STRING else x, BOOL)
    return flag if x.shape == () else where(equal(rank(x), 0), reduce_all(flag), size(x) > 0)


def with_a_result(body: Body) -> Body:
    """With one more result, for a body that is there only for its effects."""
    done = NodeDef("body.done", "Const", attr={"dtype": BOOL, "value": np.array(True)})
    return replace(body, nodes={**body.nodes, done.name: done}, results=[*body.results, done.name])


def branching(node: NodeDef) -> NodeDef:
    """The recipe for an `If`, whose branches are that for false and that for true, or for a `Case`."""
    branches = [body if body.results else with_a_result(body) for body in node.attr["branches"]]

    @Build.do
    def make(*inputs: Tensor) -> BuildDo[Sequence[Tensor]]:
        dtypes = [node.attr.get("Tcond", BOOL if node.op == "If" else INT32), *node.attr.get("Tin", ())]
        chooser, *arguments = yield from all_typed(inputs, dtypes)
        calls = [functools.partial(called, body, arguments, node.attr.get("Tout", ())) for body in branches]
        if node.op == "If":
            return (yield from cond_m(truth_of(chooser), calls[1], calls[0]))
        return (
            yield from _search(where(chooser < 0, len(calls), chooser), calls, 0)
        )  # The last branch is also the default.

    return recipe(node, make)


def _search(index: Tensor, calls: Sequence[Callable[[], Build[list[Tensor]]]], first: int) -> Build[Sequence[Tensor]]:
    if len(calls) == 1:
        return calls[0]()
    half = len(calls) // 2
    low, high = (
        functools.partial(_search, index, *each) for each in [(calls[:half], first), (calls[half:], first + half)]
    )
    return cond_m(index < first + half, low, high)
