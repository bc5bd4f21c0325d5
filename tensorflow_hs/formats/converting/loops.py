"""TensorFlow's `While`, which becomes our `While`, or a `Scan` if its steps can be counted before it starts.

TensorFlow carries everything from step to step. Here a variable that never changes is closed over, a list that is
only written is the loop's `ys`, and a list that is read by a counter is its `xs`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tensorflow_hs.building.context import with_name_scope
from tensorflow_hs.building.monad import Build, BuildDo
from tensorflow_hs.building.tensor import Tensor
from tensorflow_hs.errors import BuildError, FormatError
from tensorflow_hs.formats.converting.bodies import (
    Body,
    Nodes,
    controls,
    data,
    in_order,
    is_raw,
    recipe,
    rewired,
    traced,
)
from tensorflow_hs.formats.converting.branches import branching, truth_of, with_a_result
from tensorflow_hs.formats.converting.carrying import looped
from tensorflow_hs.formats.converting.counting import Counters, Limit, first_values, integer_in
from tensorflow_hs.formats.converting.dense_lists import STACKS, Dense, dense_form, filled, fresh, on_tensor, with_shape
from tensorflow_hs.formats.converting.making import all_typed, called
from tensorflow_hs.formats.ops.lists import list_of, shape_in
from tensorflow_hs.graph.dtypes import BOOL, INT32, INT64, RESOURCE, VARIANT
from tensorflow_hs.graph.records import NodeDef, spell
from tensorflow_hs.ops import ranges
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.gathers import gather
from tensorflow_hs.ops.piecewise import maximum, minimum
from tensorflow_hs.ops.sources import constant

_MOST_TRIES = 64
"""A step is built again when a carry's shape proves too narrow. In loops within loops those tries multiply."""


def with_recipes(body: Body) -> Body:
    """The body, with a recipe for each loop and branch, and for each op on a list that turns out to be dense."""
    stacked = {traced(body.nodes, data(x)[0])[0] for x in body.nodes.values() if is_raw(x, *STACKS) and data(x)}
    nodes: dict[str, NodeDef] = {}
    renames: dict[str, str] = {}
    for node in in_order(body.nodes):
        node = rewired(node, renames)
        if is_raw(node, "While") and isinstance(node.attr.get("body"), Body):
            loop = _Loop(node, nodes, stacked)
            nodes |= {each.name: each for each in loop.nodes()}
            renames |= loop.renames
        elif is_raw(node, "If", "Case") and isinstance(next(iter(node.attr.get("branches", ())), None), Body):
            nodes[node.name] = branching(node)
        else:
            nodes[node.name] = on_tensor(nodes, node)
    return replace(body, nodes=nodes, results=[renames.get(x, x) for x in body.results])


class _Read(NamedTuple):
    """A node of the step that reads a dense list, each time `step` further on."""

    node: NodeDef
    dense: Dense
    step: int


class _Write(NamedTuple):
    """The one node of the step that takes a list, which it writes."""

    node: NodeDef
    start: Sequence[str]
    """What `fresh` says of the list."""
    waits: Sequence[str]


class _Loop:
    def __init__(self, node: NodeDef, outer: Nodes, stacked: set[str]) -> None:
        self._node, self._starts, self._tries = node, data(node), itertools.count()
        self._cond: Body = node.attr["cond"].pruned()
        self._body: Body = node.attr["body"]
        self._dtypes = node.attr.get("T") or [None] * len(self._starts)
        sizes = {len(x) for x in (self._cond.arguments, self._body.arguments, self._body.results, self._dtypes)}
        if sizes != {len(self._starts)} or len(self._cond.results) != 1:
            raise BuildError(f"The loop {node.name!r} has {len(self._starts)} variables, and its functions do not.")
        ends = [traced(self._body.nodes, result) for result in self._body.results]
        self._fixed = {at: waits for at, (end, waits) in enumerate(ends) if end == self._body.arguments[at]}
        """The variables that never change, each with the control inputs that it had on its way through the step."""
        listed = [at for at in range(len(ends)) if spell(node.name, at) in stacked and at not in self._fixed]
        self._writes = {at: write for at in listed if (write := self._write(at, outer))}
        self._carried = [at for at in range(len(ends)) if at not in self._fixed and at not in self._writes]
        known = {at: integer_in(outer.get(traced(outer, self._starts[at])[0])) for at in self._fixed}
        counters = Counters(self._cond, self._body, known)
        self._limits = counters.limits()
        self._reads = list(self._counted_reads(counters, outer)) if self._limits else []
        passed = [at for at in self._fixed if self._dtypes[at] in (RESOURCE, VARIANT)]
        self.renames = {spell(node.name, at): self._starts[at] for at in passed}
        """What to take in the place of each output that is a list or a handle, and so is not what the recipe gives."""
        self.renames |= {spell(node.name, at): f"{node.name}.list_{at}" for at in self._writes}

    def _write(self, at: int, outer: Nodes) -> _Write | None:
        body, start = self._body, fresh(outer, self._starts[at])
        end, waits = traced(body.nodes, body.results[at])
        node = body.nodes.get(end)
        if not start or not node or not is_raw(node, "TensorListSetItem") or node.attr.get("element_dtype") == VARIANT:
            return None
        source, more = traced(body.nodes, data(node)[0])
        waits = [*waits, *more, *controls(node)]
        rest = replace(body, results=[*body.results[:at], *body.results[at + 1 :], *data(node)[1:], *waits])
        alone = not _takes(rest, body.arguments[at]) and not _takes(self._cond, self._cond.arguments[at])
        return _Write(node, start, waits) if source == body.arguments[at] and alone and len(data(node)) == 3 else None

    def _counted_reads(self, counters: Counters, outer: Nodes) -> Iterator[_Read]:
        places = {self._body.arguments[at]: at for at in self._fixed}
        for node in self._body.pruned().nodes.values():
            if is_raw(node, "TensorListGetItem") and len(data(node)) == 3:
                at, step = places.get(traced(self._body.nodes, data(node)[0])[0]), counters.slope(data(node)[1])
                if at is not None and step is not None and (dense := dense_form(outer, self._starts[at])):
                    yield _Read(node, dense, step)

    def nodes(self) -> Iterator[NodeDef]:
        """The loop's recipe, and the lists of the tensors that it gives for those that it writes."""
        more = [
            *(x for read in self._reads for x in read.dense.inputs),
            *(x for w in self._writes.values() for x in w.start),
        ]
        inputs = [*self._starts, *more]
        waits = [x for read in self._reads for x in read.dense.waits]
        yield recipe(self._node, lambda *given: self._made(dict(zip(inputs, given))), [*inputs, *waits])
        for at in self._writes:
            node = NodeDef(f"{self._node.name}.list_{at}", "TensorListFromTensor", [spell(self._node.name, at)])
            yield recipe(node, lambda x: [list_of(x)])

    def _step(self) -> Body:
        """Takes the variables and then the rows. Gives the carries, and then a value and an index for each list."""
        body = self._body
        rows = {read.node.name: f"{read.node.name}.row" for read in self._reads}
        nodes = {
            name: recipe(node, _row, [rows[name], data(node)[2]]) if name in rows else node
            for name, node in body.nodes.items()
        }
        carries = replace(body, nodes=nodes, results=[body.results[at] for at in self._carried])
        carries = carries if self._carried else with_a_result(carries)
        ys = [x for write in self._writes.values() for x in data(write.node)[:0:-1]]
        waits = [x for each in [*self._fixed.values(), *(write.waits for write in self._writes.values())] for x in each]
        effects = list(dict.fromkeys([*body.effects, *waits]))
        return Body(carries.nodes, [*body.arguments, *rows.values()], [*carries.results, *ys], effects)

    @Build.do
    def _made(self, tensors: Mapping[str, Tensor]) -> BuildDo[list[Tensor]]:
        starts = yield from all_typed([tensors[name] for name in self._starts], self._dtypes)
        step, dtypes = self._step(), [self._dtypes[at] for at in self._carried] or [None]
        dtypes += [x for write in self._writes.values() for x in (write.node.attr.get("element_dtype"), INT32)]

        def variables(carries: Sequence[Tensor]) -> list[Tensor]:
            now = dict(zip(self._carried, carries))
            return [now.get(at, x) for at, x in enumerate(starts)]

        def stepped(carries: Sequence[Tensor], rows: Sequence[Tensor]) -> Build[list[Tensor]]:
            if next(self._tries) == _MOST_TRIES:
                raise FormatError("Its loops lie too deep in others whose shapes change from step to step.")
            return called(step, [*variables(carries), *rows], dtypes)

        def going(carries: Sequence[Tensor]) -> Build[Tensor]:
            return called(self._cond, variables(carries), [BOOL]).map(lambda results: truth_of(results[0]))

        steps = (yield from _steps(self._cond, self._limits, starts)) if self._limits else None
        xs = (yield from self._rows(tensors, starts, steps)) if steps is not None else []
        shapes = self._node.attr.get("output_shapes")
        outputs = yield from looped(
            stepped,
            [starts[at] for at in self._carried] or [constant(True)],
            [shapes[at] for at in self._carried] if self._carried and shapes and len(shapes) == len(starts) else None,
            xs,
            going if steps is None else steps,
        )
        results, ys = variables(outputs), iter(outputs[len(self._carried) or 1 :])
        for at, write in self._writes.items():
            size, *first = map(tensors.__getitem__, write.start)
            grows = write.node.attr.get("resize_if_index_out_of_bounds", False)
            results[at] = filled(size, next(ys), next(ys), *first, grows=grows)
        gone = [at for at in self._fixed if spell(self._node.name, at) in self.renames]
        results = [constant(False) if at in gone else x for at, x in enumerate(results)]
        return results if self._carried else [*results, outputs[0]]

    @Build.do
    def _rows(self, tensors: Mapping[str, Tensor], starts: Sequence[Tensor], steps: Tensor) -> BuildDo[list[Tensor]]:
        """For each read, what it gets at each step."""
        indices = first_values(self._body, [data(read.node)[1] for read in self._reads])
        firsts = yield from with_name_scope("first", called(indices, starts))
        wholes = [read.dense.make(*map(tensors.__getitem__, read.dense.inputs)) for read in self._reads]
        counts = ranges.range(steps)
        return [
            gather(x, cast(first, INT64) + read.step * counts) for x, first, read in zip(wholes, firsts, self._reads)
        ]


def _takes(body: Body, argument: str) -> bool:
    return argument in body.results or any(argument in node.input for node in body.pruned().nodes.values())


def _row(row: Tensor, shape: Tensor) -> list[Tensor]:
    return [with_shape(row, shape_in(shape.type))]


@Build.do
def _steps(cond: Body, limits: Sequence[Limit], starts: Sequence[Tensor]) -> BuildDo[Tensor]:
    """How many steps it takes until the first of the counters reaches its limit."""
    sides = first_values(cond, [x for limit in limits for x in (limit.low, limit.high)])
    values = [cast(x, INT64) for x in (yield from with_name_scope("limits", called(sides, starts)))]
    gaps = [high - low + int(limit.inclusive) for limit, low, high in zip(limits, values[::2], values[1::2])]
    counts = [-(-gap // limit.step) for gap, limit in zip(gaps, limits)]
    return maximum(functools.reduce(minimum, counts), 0)
