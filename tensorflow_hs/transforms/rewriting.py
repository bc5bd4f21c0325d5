"""Expressions as data: fold one, rewrite it, or run a single op of it. Each is visited once, and nothing recurses."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from tensorflow_hs.building.application import Application, Operand, inputs_first
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.draft import Draft
from tensorflow_hs.building.monad import Build, edit
from tensorflow_hs.building.tensor import (
    Expr,
    Tensor,
    TensorLike,
    Variable,
    as_input,
    not_a_tensor,
    output_of,
    outputs_of,
)
from tensorflow_hs.errors import BuildError
from tensorflow_hs.graph.dtypes import Array, as_array
from tensorflow_hs.graph.function import ControlFlow, FunctionGraph
from tensorflow_hs.graph.op import Effect, type_of
from tensorflow_hs.graph.order import ancestors
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.typed_op import typed_op
from tensorflow_hs.monad.action import is_function
from tensorflow_hs.ops.variables import ReadVariableOp, read_value
from tensorflow_hs.running import evaluate as running
from tensorflow_hs.running.resources import Resources
from tensorflow_hs.transforms.arguments import fitting, placed, rebuild, tensor_at
from tensorflow_hs.transforms.inlining import WAS_NAMED, reapplied

N = TypeVar("N")
T = TypeVar("T")


def _fold(step: Callable[[Tensor, list[T]], T], roots: Iterable[Tensor]) -> list[T]:
    numbers: dict[Application, int] = {}  # equal expressions get one number
    by_meaning: dict[Hashable, int] = {}
    results: dict[Hashable, T] = {}

    def key(x: Operand) -> Hashable:
        source = x.source
        return numbers[source] if isinstance(source, Application) else (source.name, source.lineage), x.index

    def result(x: Operand) -> T:
        """For a tensor whose inputs have theirs."""
        if key(x) not in results:
            inputs = x.source.inputs if isinstance(x.source, Application) else ()
            results[key(x)] = step(as_input(x), [results[key(each)] for each in inputs])
        return results[key(x)]

    def visit(root: Tensor) -> T:
        source = root.source
        for each in inputs_first(source, numbers.__contains__) if isinstance(source, Application) else ():
            for x in each.inputs:
                result(x)
            meaning = each.typed.key, each.name, each.controls, *map(key, each.inputs)
            numbers[each] = by_meaning.setdefault(meaning, len(by_meaning))
        return result(root)

    return list(map(visit, roots))


def _tensors(nest: object) -> list[Tensor]:
    return [x if isinstance(x, Tensor) else tensor_at(where, x) for where, x in placed(nest, "tensors")]


def fold(step: Callable[[Tensor, list[T]], T], tensors: Any) -> Any:
    """Interprets expressions your own way, from the leaves up.

    Args:
        step: Takes a tensor and a list of the results for its inputs. A rendered tensor is a leaf, with no inputs.
        tensors: A nest of tensors. The results come in the same nest.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.fold(lambda x, depths: 1 + max(depths, default=0), hs.tanh(hs.constant(1.0) * 2))
        3
    """
    if not is_function(step):
        raise not_a_tensor(step, "a function for `fold`")
    return rebuild(tensors, _fold(step, _tensors(tensors)))


class _Rewriter:
    """Builds each expression again on the new forms of its inputs, and lets `replace` change it."""

    keeps_names = False
    """If not, an expression that changes loses its name, so that the old and the new can be in one graph."""

    def replace(self, old: Tensor, new: Tensor) -> Tensor:
        raise NotImplementedError

    def inside(self, outer: Sequence[Tensor], stand_ins: Sequence[Tensor]) -> _Rewriter:
        """The rewriter for a body, in which some tensors have stand-ins."""
        return self

    def __call__(self, roots: Iterable[Tensor]) -> list[Tensor]:
        rebuilt: dict[Application, Sequence[Tensor]] = {}

        def step(x: Tensor, inputs: list[Tensor]) -> Tensor:
            source = x.source
            if isinstance(source, NodeDef):
                return self.replace(x, x)
            if source not in rebuilt:
                rebuilt[source] = self._rebuilt(source, inputs)
            return self.replace(x, rebuilt[source][x.index])

        return _fold(step, roots)

    def _rebuilt(self, old: Application, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        op = old.definition
        if isinstance(op, ControlFlow):

            def call(graph: FunctionGraph, arguments: Sequence[Tensor]) -> list[Tensor]:
                inner = self.inside(list(map(as_input, old.inputs[op.varying :])), arguments[op.varying :])
                return inner(graph.fold(_with_its_name, arguments))

            return op.retraced(call, inputs)
        if all(new.source is x.source and new.index == x.index for new, x in zip(inputs, old.inputs)):
            return outputs_of(old)
        typed = typed_op(op, [x.type for x in inputs], old.typed.attr.given)
        return outputs_of(Application(typed, inputs, old.origin, old.name if self.keeps_names else None, old.controls))


def _with_its_name(node: NodeDef, inputs: list[Tensor]) -> list[Tensor]:
    return reapplied(node, inputs, None if node.automatic else node.name.partition("/")[2])


class _ByRule(_Rewriter):
    def __init__(self, rule: Callable[[Expr], TensorLike | None]) -> None:
        self.rule = rule

    def replace(self, old: Tensor, new: Tensor) -> Tensor:
        changed = self.rule(new) if isinstance(new, Expr) and isinstance(old, Expr) else None
        if changed is None:
            return new
        return fitting(repr(new), changed, new.type, "A rule of `rewrite` keeps an expression's dtype and shape")


class _ByTable(_Rewriter):
    def __init__(self, table: Mapping[Tensor, Tensor], *, keeps_names: bool = False) -> None:
        self.table, self.keeps_names = table, keeps_names

    def replace(self, old: Tensor, new: Tensor) -> Tensor:
        return self.table.get(old, new)

    def inside(self, outer: Sequence[Tensor], stand_ins: Sequence[Tensor]) -> _Rewriter:
        """The body's inputs have been replaced outside it. The keys are looked for as the body would have them: it
        may compute a key from the leaves again, or from an expression that it is given."""
        given = dict(zip(outer, stand_ins))
        leaves = {x: new for x, new in given.items() if not isinstance(x, Expr) or x.op == "ReadVariableOp"}
        table: dict[Tensor, Tensor] = {}
        for entering in (leaves, given):
            keys = [old for old in self.table if isinstance(old, Expr) and old not in entering]
            table |= zip(_ByTable(entering, keeps_names=True)(keys), map(self.table.__getitem__, keys))
        return _ByTable(table, keeps_names=self.keeps_names)


class _AsInlined(_Rewriter):
    """Gives an expression as `grad`, `vmap` and `unrender` do, with its names only noted."""

    keeps_names = True

    def replace(self, old: Tensor, new: Tensor) -> Tensor:
        source = new.source
        if isinstance(source, NodeDef) or source.name is None:
            return new
        attrs = {**source.typed.attr.given, WAS_NAMED: source.name.rpartition("/")[2]}
        typed = typed_op(source.definition, [x.type for x in source.inputs], attrs)
        return outputs_of(Application(typed, source.inputs, source.origin))[new.index]


def rewrite(rule: Callable[[Expr], TensorLike | None], tensors: N) -> N:
    """The expressions with a rule tried on each of their parts, inputs first, and in the bodies of loops too.

    Args:
        rule: Takes an `Expr`, and gives a tensor of the same dtype and shape to put in its place, or None to keep it.
        tensors: A nest of tensors. A rendered one is left as it is: see `unrender`.

    Example:
        >>> import tensorflow_hs as hs
        >>> def undo(e):
        ...     match e:
        ...         case hs.Expr("Neg", (hs.Expr("Neg", (x,)),)):
        ...             return x
        >>> hs.rewrite(undo, hs.negative(-hs.tanh(1.0)))
        <Expr Tanh: float32[]>
    """
    if not is_function(rule):
        raise not_a_tensor(rule, "a function for `rewrite`")
    rewritten: N = rebuild(tensors, _ByRule(rule)(_tensors(tensors)))
    return rewritten


def substitute(tensors: N, replacements: Mapping[Any, TensorLike | Variable]) -> N:
    """The expressions with some of their parts replaced, in the bodies of loops too.

    Args:
        tensors: A nest of tensors. Nothing behind a rendered one is reached: see `unrender`.
        replacements: For each old tensor or variable, a new one of its dtype and shape.

    Example:
        >>> import tensorflow_hs as hs
        >>> x = hs.eval_build(hs.placeholder([]))
        >>> hs.run_session(hs.run(hs.substitute(x * x, {x: 3.0})))
        np.float32(9.0)
    """
    if not isinstance(replacements, Mapping):
        raise not_a_tensor(replacements, "a dict from old tensors to new ones")
    table: dict[Tensor, Tensor] = {}
    for old, new in replacements.items():
        if isinstance(old, Variable) and isinstance(new, Variable):
            fitting(repr(old), read_value(new), old.type, "`substitute` keeps a variable's dtype and shape")
            table[old.handle] = new.handle
        elif isinstance(old, Tensor):
            table[as_input(old)] = fitting(repr(old), new, old.type, "`substitute` keeps a tensor's dtype and shape")
        else:
            raise not_a_tensor(old, "a tensor to replace, or a variable to replace by another")
    table = dict(zip(_AsInlined()(table), table.values())) | table
    replaced: N = rebuild(tensors, _ByTable(table)(_tensors(tensors)))
    return replaced


def unrender(tensors: N) -> Build[N]:
    """The pure nodes behind rendered tensors as expressions again, with no names, so that they can be rewritten.

    Placeholders, variables, draws and nodes with control inputs stay rendered, as the leaves.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.eval_build(hs.placeholder([]).bind(lambda x: hs.render(-x)).bind(hs.unrender)).inputs
        (<Value 'Placeholder_0': float32[]>,)
    """
    roots = _tensors(tensors)

    def expand(draft: Draft) -> Any:
        rendered: list[Tensor] = []
        _fold(lambda x, _: rendered.append(x) if isinstance(x.source, NodeDef) else None, roots)
        names = [draft.node_of(x).name for x in rendered]
        opened: dict[str, Sequence[Tensor]] = {}

        def tensor(node: NodeDef, index: int) -> Tensor:
            return opened[node.name][index] if node.name in opened else output_of(node, index)

        for node in ancestors(draft.lookup, names, controls=False):
            op = node.definition
            if op.effect in (Effect.NONE, Effect.READ) and node.types and not node.control_inputs:
                opened[node.name] = reapplied(node, [tensor(*source) for source in node.sources])
        table = {x: tensor(draft.lookup(name), x.index) for x, name in zip(rendered, names)}
        return rebuild(tensors, _ByTable(table)(roots))

    return edit(expand)


def evaluate(expr: Expr, *arrays: Any) -> Any:
    """Runs the one op at the top of an expression, on an array for each of its inputs.

    For a read of a variable, the array is that variable's value.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.evaluate(hs.constant(1) + 2, 10, 20)
        np.int32(30)
    """
    source = expr.source if isinstance(expr, Expr) else None
    if not isinstance(source, Application):
        raise not_a_tensor(expr, "an expression that is not rendered")
    op = source.definition
    if len(arrays) != len(source.inputs):
        raise BuildError(f"{type_of(op)} has {len(source.inputs)} inputs, but `evaluate` got {len(arrays)} arrays.")
    if isinstance(op, ReadVariableOp):
        return np.array(as_array(arrays[0], op.dtype))[()]
    inputs = [as_array(array, x.type.dtype) for array, x in zip(arrays, source.inputs)]
    # The arrays may be of other shapes than the inputs, so only the op's rule says what the outputs are.
    types = tuple(replace(x, shape=None) for x in source.types)
    node = NodeDef(source.name or type_of(op), type_of(op), definition=op, types=types, origin=source.origin)
    with np.errstate(all="ignore"):
        return np.array(running.evaluate(node, inputs, Resources(None))[expr.index])[()]


def constant_value(x: TensorLike) -> Array | None:
    """The elements of a tensor if they are known before a run, as those of a constant or a static shape are; else None.

    Example:
        >>> import tensorflow_hs as hs
        >>> hs.constant_value(hs.shape(hs.zeros([2, 3]))), hs.constant_value(hs.tanh(1.0))
        (array([2, 3], dtype=int32), None)
    """
    value = to_tensor(x).type.value
    return None if value is None else value.copy()
