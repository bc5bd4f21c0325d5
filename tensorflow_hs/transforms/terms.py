"""What one node adds to the gradient of one of its inputs.

An op's rule makes the same expression for each node of one `TypedOp`. So it is applied to stand-ins, once for each
input, and the expression is kept as a recipe: its ops, in the order that rendering would take them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from types import FunctionType
from typing import Any, NamedTuple

from tensorflow_hs.building.application import Application, inputs_first
from tensorflow_hs.building.constants import to_tensor
from tensorflow_hs.building.tensor import Tensor, TensorLike, Value
from tensorflow_hs.errors import BuildError, DTypeError, ShapeError
from tensorflow_hs.graph.op import Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.shapes import compatible, is_static
from tensorflow_hs.graph.typed_op import TypedOp
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.ops.reductions.sums import unbroadcast

DY = 0
"""The place of `dy` in a recipe's list of nodes."""
MOST_SIZE = 64  # the steps of a recipe that is kept, and the elements of a constant in it


def terms_of(op: Op, dy: Any, y: Any, inputs: Sequence[Tensor]) -> Sequence[Any]:
    """For each input a tensor, None, or a function that makes a tensor."""
    terms = op.gradient(dy, y, *inputs)
    if not isinstance(terms, list | tuple) or len(terms) != len(inputs):
        raise BuildError(f"must give a list of {len(inputs)} from `gradient`: a tensor or None for each input.")
    return terms


def forced(term: Any) -> Any:
    return term() if type(term) is FunctionType else term


def fitted(given: TensorLike, op: Op, inputs: Sequence[Tensor], at: int) -> Tensor:
    """A term in the shape of its input."""
    x = inputs[at].type
    term = to_tensor(given, x.dtype)
    if term.type.shape == x.shape and term.type.dtype is x.dtype and is_static(x.shape):
        return term
    if op.broadcasts and len(inputs) > 1:
        term = unbroadcast(term, inputs[at], [*inputs[:at], *inputs[at + 1 :]])
    x, made = x.content if isinstance(x.content, TensorType) else x, term.type
    if made is x or made.dtype is None or x.dtype is None or x.dtype.kind == "V":
        return term
    if made.dtype != x.dtype or not compatible(made.shape, x.shape):
        kind = ShapeError if made.dtype == x.dtype else DTypeError
        raise kind(f"gave {made} as the gradient of input {at}, which is {x}.")
    return term


class Recipe(NamedTuple):
    """It works on a list of nodes: those of `dy`, of `y` and of the inputs, and then one from each step."""

    steps: Sequence[tuple[Application, Callable[[list[NodeDef]], Sequence[NodeDef]]]]
    """An op, and the function that picks its inputs from the list."""
    result: int | None
    """Where in the list the term ends up; None if nothing flows back."""
    output: int = 0


def recipe_for(typed: TypedOp, at: int) -> Recipe:
    """The recipe for one input. A large one is not kept, since it would outlive its graph."""
    recipe = _recorded(typed, at)
    has_data = any(x.known is not None and x.known.size > MOST_SIZE for step, _ in recipe.steps for x in step.types)
    if typed.recipes is not None and len(recipe.steps) <= MOST_SIZE and not has_data:
        typed.recipes[at] = recipe
    return recipe


def _recorded(typed: TypedOp, at: int) -> Recipe:
    output = typed.types[0]
    types = [TensorType(output.dtype, output.shape), output, *typed.inputs]
    dy, y, *inputs = given = [Value(NodeDef(str(place), ""), 0, x) for place, x in enumerate(types)]
    term = terms_of(typed.definition, dy, y, inputs)[at]
    if term is None:
        return Recipe((), None)
    term = fitted(forced(term), typed.definition, inputs, at)
    places: dict[Application | NodeDef, int] = {x.source: place for place, x in enumerate(given)}
    steps = []
    for application in inputs_first(term.source, places.__contains__) if type(term.source) is Application else ():
        steps.append((application, _picker([places[x.source] for x in application.inputs])))
        places[application] = len(places)
    return Recipe(steps, places[term.source], term.index)


def _picker(places: Sequence[int]) -> Callable[[list[NodeDef]], Any]:
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
