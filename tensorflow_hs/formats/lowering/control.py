"""Writing a function is a fold whose step writes a node. A `Scan` becomes a `While` with a counter and tensor lists.

These are the forms that TensorFlow itself writes, so its tools know them, and so does our reader.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from tensorflow_hs.building.apply import apply
from tensorflow_hs.building.tensor import Tensor, TensorLike, Value
from tensorflow_hs.errors import FormatError
from tensorflow_hs.formats.lowering.blocks import Adapter, Block, blaming, dtypes_of, stand_in
from tensorflow_hs.formats.lowering.declaring import declared, declared_type
from tensorflow_hs.formats.lowering.forms import loop, two_ways
from tensorflow_hs.formats.lowering.stacks import Stack, new_list, sizes_of
from tensorflow_hs.formats.ops.lists import TensorListFromTensor, TensorListGetItem
from tensorflow_hs.graph.dtypes import BOOL, INT32, INT64, VARIANT
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph, specialised
from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import NodeDef, Output, spell
from tensorflow_hs.graph.sequencing import sequenced
from tensorflow_hs.graph.shapes import is_static
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.casting import cast
from tensorflow_hs.ops.comparisons import equal
from tensorflow_hs.ops.joins import concat, stack
from tensorflow_hs.ops.reductions.statistics import reduce_all
from tensorflow_hs.ops.references import Assign, AssignAdd
from tensorflow_hs.ops.shapes import rank, shape
from tensorflow_hs.ops.sources import constant
from tensorflow_hs.transforms.control.branches import If, check_predicate
from tensorflow_hs.transforms.control.loop import Loop, row_of
from tensorflow_hs.transforms.control.loops import Scan, While
from tensorflow_hs.transforms.control.residuals import recorded

_Made: TypeAlias = tuple[NodeDef, dict[int, TensorLike], Sequence[Value]]
"""TensorFlow's node, our outputs by place, and what the reference variables that it writes hold afterwards."""


def lowered(
    nodes: Sequence[NodeDef], fetches: Iterable[str] | None = None, adapt: Adapter | None = None
) -> list[NodeDef]:
    """A graph's nodes, with TensorFlow's for each loop and branch.

    Args:
        nodes: In any order.
        fetches: The tensors that anyone will ask for. By default that may be any but a residual.
        adapt: Changes the nodes in the bodies.
    """
    flows = {node.name: op for node in nodes if isinstance(op := node.definition, ControlFlow)}
    if not flows:
        return list(nodes)
    own = (spell(name, at) for name, op in flows.items() for at in range(_own_outputs(op)))
    taken = (str(Output.parse(x)) for node in nodes for x in node.input if not x.startswith("^"))
    by_name, found = {node.name: node for node in nodes}, []
    for node in specialised(nodes, [*(own if fetches is None else fetches), *taken]):
        if node.name in flows:
            with blaming(node):
                found += parts_of(node, by_name, adapt).nodes
        else:
            found.append(node)
    return found


def on_no_device(block: Block, node: NodeDef, inputs: list[Value]) -> tuple[NodeDef, list[Value]]:
    """The adapter for a model, which is to be served on other machines."""
    return replace(node, device=""), inputs


def parts_of(node: NodeDef, graph: Mapping[str, NodeDef], adapt: Adapter | None) -> Block:
    """What TensorFlow runs for one node of a graph, as `specialised` gives it. The last part has its name."""
    given = [Output.parse(x) for x in node.input if not x.startswith("^")]
    sources = node.sources or [(graph[x.name], x.index) for x in map(Output.parse, node.operands)]  # after a pickle
    is_flow, inputs = isinstance(node.definition, ControlFlow), []
    for x, (parent, index) in zip(given, sources):
        kind = declared_type(parent, index) if is_flow else parent.output_type(index)
        inputs.append(Value(replace(parent, name=x.name, parents=(parent,)), x.index, kind))
    block = Block(node, adapt)
    _write(block, declared(node, [x.dtype for x in inputs]) if is_flow else node, inputs)
    return block


def _own_outputs(op: ControlFlow) -> int:
    """How many outputs come before the residuals."""
    places = [at for graph in op.graphs[: 1 if isinstance(op, Loop) else 2] for at in recorded(graph).values()]
    if isinstance(op, Loop):
        begun = {name: at for at, name in enumerate(op.body.results)}
        places += [begun[node.name] for node in op.body.parameters[: op.carries] if node.name in begun]
    return min(places, default=len(op.graphs[0].results))


def _write(block: Block, node: NodeDef, inputs: Sequence[Value]) -> list[Value]:
    op, inputs = node.definition, list(inputs)
    if block.held and not isinstance(op, ControlFlow):
        inputs = [block.read(x) if at or not op.takes_ref else x for at, x in enumerate(inputs)]
    if block.adapt:
        node, inputs = block.adapt(replace(block, owner=node), node, inputs)
    block = replace(block, owner=node)
    if isinstance(op, ControlFlow):
        return _control_flow(block, op, inputs)
    if block.held and op.takes_ref:
        return _assignment(block, node, *inputs)
    if node.op == "Const" and node.types and node.types[0].dtype == VARIANT:  # a blank, for a branch that has no list
        return _passed_on(block, [new_list(TensorType(BOOL, None), None)], ())
    return block.add(node, inputs)


def _call(block: Block, graph: FunctionGraph, arguments: Sequence[Value], after: Sequence[str] = ()) -> list[Value]:
    """Writes a function's nodes. Those with an effect wait for the nodes `after`."""

    def step(node: NodeDef, inputs: list[Value]) -> list[Value]:
        if node.definition.effect is not Effect.NONE:
            node = replace(node, input=[*node.input, *(f"^{name}" for name in after)])
            block.effects.extend([node.name] * (graph.effect is not Effect.READ))
        with blaming(node):
            return _write(block, node, inputs)

    given = list(arguments)
    for at, parameter in enumerate(graph.parameters):
        if parameter.definition.gives_ref:
            block.held[parameter.name], given[at] = given[at], stand_in(parameter.name, given[at].type, is_ref=True)
    return replace(graph, nodes=tuple(sequenced(graph.nodes))).fold(step, given)


def _passed_on(block: Block, outputs: Sequence[TensorLike], after: Sequence[str]) -> list[Value]:
    """Writes the node that has the owner's name."""
    owner, values = block.owner, list(map(block.render, outputs))
    op, attr = ("IdentityN", {"T": dtypes_of(values)}) if values else ("NoOp", {})
    controls = [f"^{name}" for name in (*owner.control_inputs, *after)]
    return block.add(NodeDef(owner.name, op, controls, owner.device, attr, types=tuple(x.type for x in values)), values)


def _assignment(block: Block, node: NodeDef, variable: Value, *values: Value) -> list[Value]:
    """In a function, writing a reference variable is giving it a new tensor."""
    if not isinstance(node.definition, Assign | AssignAdd):
        raise FormatError("in a body, TensorFlow can only read a Ref, assign to it or add to it. Use `hs.variable`.")
    old, new = block.read(variable), values[0]
    if isinstance(node.definition, AssignAdd):
        new = block.render(old + _like(block, new, old, "cannot add to a variable of another shape:"))
    [block.held[variable.source.name]] = _passed_on(block, [block.shaped(new, variable.shape)], ())
    return [variable]


def _control_flow(block: Block, op: ControlFlow, inputs: list[Value]) -> list[Value]:
    """A reference variable that it writes is read as it starts, and written as it ends."""
    places = [at for at, parameter in enumerate(op.graphs[0].parameters) if parameter.definition.gives_ref]
    variables = [inputs[at] for at in places]
    if len({_declaration(x.source) for x in variables}) < len(variables):
        raise FormatError("it writes one Ref through two tensors. Use the variable itself for both.")
    given = list(map(block.read, inputs))
    made, outputs, values = _if(block, op, given) if isinstance(op, If) else _loop(block, op, given, places)
    after = [made.name] if op.effect is not Effect.NONE else []
    for variable, value in zip(variables, values):
        if variable.source.name in block.held:
            block.held[variable.source.name] = value
        else:
            attr = {"T": variable.dtype, "validate_shape": False}
            after.append(block.part("Assign", [variable, value], attr, [variable.type]).name)
    dropped = constant(False)
    return _passed_on(block, [outputs.get(at, dropped) for at in range(max(outputs, default=-1) + 1)], after)


def _declaration(variable: NodeDef) -> str:
    while variable.parents:
        variable = variable.parents[0]
    return variable.name


def _if(block: Block, op: If, inputs: list[Value]) -> _Made:
    places = [at for at, name in enumerate(op.then_branch.results) if name]

    def branch(graph: FunctionGraph) -> Callable[[Block, list[Value]], list[Value]]:
        return lambda inner, given: [*filter(_is_kept, _call(inner, graph, given)), *inner.held.values()]

    branches = [branch(op.then_branch), branch(op.else_branch)]
    made, outputs = two_ways(block, _predicate(block, inputs[-1]), branches, inputs[:-1])
    return made, dict(zip(places, outputs)), outputs[len(places) :]


def _is_kept(result: Value | None) -> bool:
    return result is not None


def _predicate(block: Block, x: Value) -> Value:
    """TensorFlow would take any tensor that is not empty for true."""
    check_predicate(x.type)
    return block.shaped(x, ())


def _loop(block: Block, op: ControlFlow, inputs: list[Value], written: Sequence[int]) -> _Made:
    """TensorFlow's loop carries our carries, the written references, and a list for each y. It passes on the rest."""
    assert isinstance(op, Loop)
    types, carried = [node.types[0] for node in op.body.parameters], [*range(op.carries), *written]
    scanned = range(op.carries, op.varying)
    used = {*op.body.results, *(x for node in op.body.nodes for x in node.operands)}
    rows = [at for at in scanned if op.body.parameters[at].name in used]
    fixed = [at for at in range(op.varying, len(types)) if at not in written]
    length = _length(block, op, inputs) if isinstance(op, Scan) else None
    ys = [at for at, name in enumerate(op.body.results) if name and at >= op.carries]
    stacks = [Stack(op, at, inputs, row_of(block.owner.types[at]), length) for at in ys]

    def arguments(state: Sequence[Value], constants: Sequence[Value]) -> dict[int, Value]:
        return dict(zip(carried, state)) | dict(zip([*fixed, *rows], constants))

    def going(inner: Block, step: Value, state: list[Value], constants: list[Value]) -> TensorLike:
        assert isinstance(op, While)
        given = arguments(state, constants)
        # A handle is the same at each step, so a read of it must be told to wait for the last one.
        after = [step.source.name] if op.effect is Effect.WRITE else []
        return _predicate(inner, _call(inner, op.condition, [given[at] for at in sorted(given)], after)[0])

    def step(inner: Block, index: Value, state: list[Value], constants: list[Value]) -> list[TensorLike]:
        given = arguments(state, constants)
        for at in rows:
            row = row_of(inputs[at].type)
            given[at] = inner.render(apply(TensorListGetItem(row.dtype), given[at], index, sizes_of(row.shape)))
        results = _call(inner, op.body, [given.get(at, index) for at in range(len(types))])
        carries = [_carried(inner, op, at, results[at], state[at]) for at in range(op.carries)]
        lists = iter(state[len(carried) :])
        return [*carries, *inner.held.values(), *(x for y in stacks for x in y.grown(lists, index, results[y.place]))]

    shapes = [(types[at] if op.growing else inputs[at].type).shape for at in carried]
    shapes += [x for each in stacks for x in each.shapes()]
    starts = [*(inputs[at] for at in carried), *(x for each in stacks for x in each.starts())]
    lists = [apply(TensorListFromTensor(), inputs[at], sizes_of(row_of(inputs[at].type).shape)) for at in rows]
    constants = [*(inputs[at] for at in fixed), *lists]
    until = going if length is None else length
    made, count, ends = loop(block, until, step, starts, constants, shapes, reverse=op.reverse)
    filled = iter(ends[len(carried) :])
    outputs: dict[int, TensorLike] = dict(enumerate(ends[: op.carries]))
    outputs |= {each.place: each.stacked(block, filled, count) for each in stacks}
    if length is None:
        outputs[len(op.body.results)] = count
    return made, outputs, ends[op.carries : len(carried)]


def _length(block: Block, op: Scan, inputs: Sequence[Value]) -> Value:
    """How many steps a `Scan` takes, once all that say so are seen to agree."""
    lengths: list[Tensor] = [] if op.length is None else [constant(op.length, INT64)]
    lengths += [cast(block.shaped(x, ()), INT64) for x in inputs[len(op.body.parameters) :]]
    lengths += [shape(x, INT64)[0] for x in op.parts(inputs)[1]]
    length = cast(lengths[0], INT32)
    if len(lengths) == 1 and len(inputs) == len(op.body.parameters) and (op.length or 0) < 2**31:
        return block.render(length)
    each = stack(lengths)
    agree = reduce_all(equal(each, cast(length, INT64))) & (length >= 0)
    check = block.check(agree, "needs one length, from 0 to 2**31 - 1, for all its xs, but got", each)
    return block.render(block.render(length), [check])


def _carried(block: Block, op: Loop, at: int, new: Value, old: Value) -> Value:
    if op.growing or is_static(old.shape):
        return block.shaped(new, old.shape)
    return _like(block, new, old, f"must keep the shape of carry {at}, but the first of these became the second:")


def _like(block: Block, new: Value, old: Value, message: str) -> Value:
    """The new tensor, once it is seen to have the shape of the old."""
    if is_static(old.shape) or new is old:
        return block.shaped(new, old.shape)
    a, b = was, now = shape(old), shape(new)
    if old.shape is None or new.shape is None:  # vectors of one length, which are equal only if the shapes are
        a, b = concat([stack([rank(old)]), was, now]), concat([stack([rank(new)]), now, was])
    return block.render(new, [block.check(reduce_all(equal(a, b)), message, was, now)])
