"""An op applied to its inputs: the inside of an `Expr`, and what a node is made from."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple, Protocol, final

from tensorflow_hs.graph.attrs import key_of
from tensorflow_hs.graph.inference import infer
from tensorflow_hs.graph.op import Effect, Op
from tensorflow_hs.graph.records import NodeDef
from tensorflow_hs.graph.types import TensorType
from tensorflow_hs.origin import Origin

NO_ATTRS: Mapping[str, Any] = {}
_TYPE = attrgetter("type")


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
        *("attrs", "controls", "definition", "input_types", "inputs", "key", "name", "origin", "types"),
        *("_summary", "last_render"),  # caches, which change no result
    )

    def __init__(
        self,
        definition: Op,
        inputs: Sequence[Operand],
        origin: Origin | None,
        name: str | None = None,
        attrs: Mapping[str, Any] | None = None,
        controls: tuple[str, ...] = (),
    ) -> None:
        self.definition = definition
        self.inputs = inputs
        self.origin = origin
        self.name = name
        self.attrs = attrs or NO_ATTRS  # those beyond the definition's own
        self.controls = controls
        self.key: Hashable = (definition.key, key_of(attrs)) if attrs else definition.key
        self.input_types: tuple[TensorType, ...] = ()
        if inputs:
            self.input_types = (inputs[0].type, inputs[1].type) if len(inputs) == 2 else tuple(map(_TYPE, inputs))
        self.types = infer(definition, self.input_types)
        self._summary: Summary | None = None
        self.last_render: tuple[Hashable, Hashable, NodeDef] | None = None

    @property
    def summary(self) -> Summary:
        if self._summary is None:
            for each in inputs_first(self, lambda inner: inner._summary is not None):
                parts = [_summary_of(x.source) for x in each.inputs]
                reads = each.definition.effect is Effect.READ or any(part.reads_a_variable for part in parts)
                each._summary = Summary(hash((each.key, each.name, *parts)), reads)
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
            rows.append((each.definition, inputs, each.name, dict(each.attrs), each.controls, each.origin))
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
        made.append(Application(definition, inputs, origin, name, attrs, controls))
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
            if (a.key, a.name, a.controls, len(a.inputs)) != (b.key, b.name, b.controls, len(b.inputs)):
                return False
            seen.add((a, b))
            todo += zip(a.inputs, b.inputs)
    return True
