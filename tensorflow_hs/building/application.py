"""An op applied to its inputs: the inside of an `Expr`, and what a node is made from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, final

from tensorflow_hs.graph.op import Effect
from tensorflow_hs.graph.records import ControlNode, NodeDef
from tensorflow_hs.graph.typed_op import TypedOp, typed_op
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.origin import Origin


class Operand(Protocol):
    """All that this module needs of a tensor."""

    @property
    def source(self) -> Application | NodeDef: ...
    @property
    def index(self) -> int: ...
    @property
    def type(self) -> TensorType: ...


class Summary(NamedTuple):
    """Facts about a whole expression."""

    digest: int
    reads_a_variable: bool


@final
class Application:
    """A node that lacks only its place: a scope, a device, control inputs and a number."""

    __slots__ = (
        *("__weakref__", "controls", "definition", "inputs", "name", "origin", "typed", "types"),
        *("_summary", "last_render"),  # caches, which change no result
    )

    def __init__(
        self,
        typed: TypedOp,
        inputs: Sequence[Operand],
        origin: Origin | None,
        name: str | None = None,
        controls: tuple[ControlNode, ...] = (),
    ) -> None:
        self.typed, self.definition, self.types = typed, typed.definition, typed.types
        self.inputs = inputs
        self.origin = origin
        self.name = name
        self.controls = controls
        self._summary: Summary | None = None
        self.last_render: tuple[Hashable, Hashable, NodeDef] | None = None

    @property
    def summary(self) -> Summary:
        if self._summary is None:
            for each in inputs_first(self, lambda inner: inner._summary is not None):
                parts = [_summary_of(x.source) for x in each.inputs]
                reads = each.definition.effect is Effect.READ or any(part.reads_a_variable for part in parts)
                each._summary = Summary(hash((each.typed.key, each.name, *parts)), reads)
        assert self._summary is not None
        return self._summary

    def __deepcopy__(self, memo: object) -> Application:
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles as a flat list, since pickle would recurse down a deep expression."""
        places: dict[Application, int] = {}
        rows = []
        for each in inputs_first(self, places.__contains__):
            places[each] = len(places)
            inputs = [
                (places[x.source] if isinstance(x.source, Application) else x.source, x.index) for x in each.inputs
            ]
            rows.append((each.definition, inputs, each.name, dict(each.typed.attr.given), each.controls, each.origin))
        return _unpickled, (rows,)


class _Input(NamedTuple):
    source: Application | NodeDef
    index: int  # type: ignore[assignment]
    type: TensorType


def _unpickled(rows: list[tuple[Any, ...]]) -> Application:
    made: list[Application] = []
    for definition, places, name, attrs, controls, origin in rows:
        sources = [(made[source] if isinstance(source, int) else source, index) for source, index in places]
        inputs = [_Input(x, i, x.output_type(i) if isinstance(x, NodeDef) else x.types[i]) for x, i in sources]
        made.append(Application(typed_op(definition, [x.type for x in inputs], attrs), inputs, origin, name, controls))
    return made[-1]


def _summary_of(source: Application | NodeDef) -> Summary:
    if isinstance(source, NodeDef):
        return Summary(hash(source.name), source.definition.gives_ref)
    return source.summary


def inputs_first(root: Application, is_done: Callable[[Application], bool]) -> Iterator[Application]:
    """The applications in an expression, each after its inputs. Each must count as done once it has been given."""
    stack = [(root, iter(root.inputs))]
    while stack:
        application, inputs = stack[-1]
        for x in inputs:
            source = x.source
            if type(source) is Application and not is_done(source):
                stack.append((source, iter(source.inputs)))
                break
        else:
            stack.pop()
            yield application


def same_expression(first: Operand, second: Operand) -> bool:
    """Whether two tensors are the same ops on the same nodes."""
    todo, seen = [(first, second)], set()
    while todo:
        x, y = todo.pop()
        a, b = x.source, y.source
        if x.index != y.index:
            return False
        if a is b:
            continue
        if isinstance(a, NodeDef) or isinstance(b, NodeDef):
            if not (isinstance(a, NodeDef) and isinstance(b, NodeDef) and a.is_same(b)):
                return False
        elif (a, b) not in seen:
            if (a.typed.key, a.name, a.controls, len(a.inputs)) != (b.typed.key, b.name, b.controls, len(b.inputs)):
                return False
            seen.add((a, b))
            todo += zip(a.inputs, b.inputs)
    return True
