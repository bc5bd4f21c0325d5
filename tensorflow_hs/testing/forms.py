"""Draws a program of loops, branches and transformations, each of which may stand in the body of any other."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from hypothesis import strategies as st

from tensorflow_hs.graph.op import Op
from tensorflow_hs.testing.bodies import Bodies
from tensorflow_hs.testing.expressions import Term
from tensorflow_hs.testing.guesses import Sizes
from tensorflow_hs.testing.script import array_source, dtype_source

MOST_DEPTH = 4
MOST_ORDER = 4
MOST_COST = 36
_COUNTS = [2, 3, 1, 0, 2, 3]
_COST_OF_AN_ORDER = 3


class Forms(Bodies):
    def __init__(self, draw: st.DrawFn, ops: Sequence[type[Op] | Op]) -> None:
        super().__init__(draw, ops)
        self.has_effects = self.scope.effects = self.one_in(2)
        self.order = self.scope.order = self.pick([0, 0, 1, 1, 2])
        """How many times `gradients` is taken at the end."""
        self.scope.cost = _COST_OF_AN_ORDER**self.order
        self.written: dict[str, Term] = {}
        self.forms_left = self.pick([1, 2, 2, 3, 3, 3, 4, 5])

    def program(self) -> str:
        """Draws all the lines, and gives the source of the result."""
        found = [self.form()]
        while self.forms_left and self.one_in(4):
            found.append(self.form())
        # A loop's writes happen only if something of it is fetched.
        fetches = [x.source for made in found for x in made if x is made[-1] or not self.one_in(4)]
        ys = found[-1]
        for _ in range(self.order if self.weights else 0):
            loss = self.expression((), self.some_of(ys))
            xs = [name for name in self.weights if not self.one_in(4)] or self.weights
            self.line(f"{(name := self.name('g'))} = yield from hs.gradients({loss}, {_listed(xs)})")
            fetches.append(name)
            ys = [self.varying(f"hs.reduce_sum(hs.sin({name}[{at}]))", ()) for at in range(len(xs))]
        feeds = ", ".join(f"{name}: {array_source(data)}" for name, data in self.feeds.items())
        run = f"hs.run({_listed(fetches)}, {{{feeds}}})"
        self.line(f"out = yield from {f'hs.Session.replicate(2, {run})' if self._runs_twice() else run}")
        self.script.lines[:0] = self.declarations
        return f"[out, (yield from hs.run({_listed([*self.written])}))]" if self.written else "[out]"

    def _runs_twice(self) -> bool:
        return not self.has_effects and self.one_in(3)

    def some_of(self, terms: Sequence[Term]) -> list[Term]:
        return [x for x in terms if not self.one_in(3)] or list(terms[-1:])

    def form(self) -> list[Term]:
        """Adds one loop, branch or transformation, and gives its results."""
        self.forms_left -= 1
        kinds: list[Callable[[], list[Term]]] = [self.scan, self.cond, self.while_loop]
        if self.scope.effects and not self.one_in(4):
            found = self.pick([self.scan, self.cond, self.while_loop, self.scan])("_m")
            # A reference variable is read when its op runs, which may now be before these writes or after them.
            self.inputs = [x for x in self.inputs if "hs.identity(r" not in x.source]
        else:
            kinds += [self.vmap, self.vmap, self.scan]
            if self.scope.order < MOST_ORDER:
                kinds += [self.grad, self.jvp, self.vjp, self.jacobian]
            found = self.pick(kinds)()
            self._settle(found)
        self.scope.terms += found
        return found

    def _settle(self, found: Sequence[Term]) -> None:
        """A body computes again the expressions that it closes over. So where variables change, all are rendered."""
        names = _listed(found)
        if self.one_in(12):
            self.line(f"{names} = hs.rewrite(lambda e: None, {names})")
        if self.scope.effects or self.one_in(8):
            self.line(f"{names} = yield from hs.Build.traverse(hs.render, {names})")

    def statements(self) -> list[Term]:
        """The lines of a body before its `return`. Gives some of their results, which that should use."""
        scope, found = self.scope, list[Term]()
        for _ in range(4):
            may_nest = self.forms_left > 0 and scope.depth < MOST_DEPTH and scope.cost <= MOST_COST
            kinds = [self.form] * may_nest * (1 if found else 4)
            kinds += [self.write, self.noise, self.write, self.gradients] * scope.effects
            if not kinds or not self.draw(st.integers(0, len(kinds))):
                break
            found += self.some_of(self.draw(_drawn_by(kinds)))
        return found

    def results(self, shapes: Sequence[Sizes | None], arguments: Sequence[Term]) -> tuple[list[str], list[Sizes]]:
        """Draws a body: the source and the shape of each of its results. A shape of None is drawn."""
        made, sizes = self.statements(), [self.shape() if shape is None else shape for shape in shapes]
        using = [*(x for x in arguments if not self.one_in(4)), *made]
        return [self.expression(shape, self.some_of(using) if at else using) for at, shape in enumerate(sizes)], sizes

    def noise(self) -> list[Term]:
        [x], function = self.named([self.shape()]), self.pick(["random_uniform", "random_normal"])
        self.line(f"{x.source} = yield from hs.{function}({list(x.value.shape)}, dtype={dtype_source(self.dtype)})")
        self.scope.terms.append(x)
        return [x]

    def _variable_to_write(self) -> str:
        if self.written and not self.one_in(3):
            return self.latest(list(self.written))
        shape, is_ref = self.shape(), self.one_in(4)
        start = array_source(self.data(shape))
        name = self.declare("r" if is_ref else "v", f"hs.{'ref.' * is_ref}initialized_variable({start})")
        read = f"hs.{'identity' if is_ref else 'read_value'}({name})"
        # A gradient from outside a loop may not flow through a variable that it writes.
        self.written[name] = self.varying(f"hs.stop_gradient({read})" if self.order else read, shape)
        self.inputs.append(self.written[name])
        return name

    def write(self) -> list[Term]:
        name = self._variable_to_write()
        read, function = self.written[name], f"hs.{'ref.' * (name[0] == 'r')}{self.pick(['assign_add', 'assign'])}"
        self.line(f"yield from {function}({name}, {self.expression(read.value.shape)})")
        return [read] if read in self.inputs else []

    def gradients(self) -> list[Term]:
        """As in a step of training: the gradient by a variable, which the step may write, of what the step computes."""
        name = self._variable_to_write()
        if name[0] == "r":
            return []
        read = self.written[name]
        [x], scale = self.named([read.value.shape]), "".join(f" * hs.reduce_sum({x})" for x in self.scope.own[-1:])
        self.line(f"[{x.source}] = yield from hs.gradients(hs.sin(hs.read_value({name}){scale}), [{name}])")
        self.line(f"yield from hs.assign_add({name}, {x.source} / -4)")
        return [read]

    def _condition(self, using: Sequence[Term] = ()) -> tuple[str, Term, Term]:
        """A test, and for each of its outcomes a tensor that would be NaN after the other."""
        x = self.expression((), using)
        return f"{x} > 0.125", self.varying(f"hs.sqrt({x} - 0.12)", ()), self.varying(f"hs.log(0.13 - {x})", ())

    def _count(self) -> str:
        """An integer from 0 to 3 that only the run knows."""
        return f"hs.cast(hs.sin({self.expression(())} * 7) * 1.9 + 2, np.int32)"

    def _assign(self, pattern: str, suffix: str, call: str) -> None:
        if suffix and self.one_in(8):
            call = f"hs.with_name_scope('a', {call})"
        self.line(f"{pattern} = {'yield from ' * bool(suffix)}{call}")

    def _shapes(self, least: int) -> list[Sizes]:
        return [self.shape() for _ in range(self.pick([1, 1, 2, least]))]

    def scan(self, suffix: str = "") -> list[Term]:
        count, shapes, has_y = self.pick(_COUNTS), self._shapes(0), not self.one_in(3)
        rows = self._shapes(0)
        if (stacks := [x for x in self.scope.terms if x.value.ndim]) and self.one_in(2):
            stack = self.latest(stacks).value
            count, rows = (len(stack), [stack.shape[1:]]) if len(stack) < 4 else (count, rows)
        rows = [] if self.one_in(4) else rows
        is_counted = not rows and self.one_in(2)
        starts, xs = [self.operand(shape) for shape in shapes], [self.operand((count, *shape)) for shape in rows]
        options = f", {_tupled(xs)}" if xs else f", length={self._count() if is_counted else count}"
        options += ", reverse=True" * self.one_in(3)
        carries, given = self.named(shapes, "a"), self.named(rows, "a")
        with self.function(*self._nested(carries, given), effects=bool(suffix), cost=max(count, 2)) as f:
            self._unpack(carries, given)
            sources, sizes = self.results([*shapes, *[None] * (has_y or not shapes)], [*given, *carries])
            self.line(f"return {_tupled(sources[: len(shapes)])}, {_tupled(sources[len(shapes) :])}")
        ends, ys = self.named(shapes), self.named([(count, *shape) for shape in sizes[len(shapes) :]])
        pattern = f"{_tupled(ends, '_')}, {_tupled(ys, '_')}"
        self._assign(pattern, suffix, f"hs.scan{suffix}({f}, {_tupled(starts)}{options})")
        if is_counted and ys:
            self.line(f"{ys[0].source} = hs.reduce_sum(hs.cumsum({ys[0].source}, 0), 0)")
            ys = [self.varying(ys[0].source, sizes[-1])]
        return [*ends, *ys]

    def _nested(self, *parts: Sequence[Term]) -> tuple[str, list[Term]]:
        """The parameters of a function that takes a tensor, a tuple or None for each part."""
        names = ["_".join(x.source for x in part) or "_" * (at + 1) for at, part in enumerate(parts)]
        return ", ".join(names), [x for part in parts for x in part]

    def _unpack(self, *parts: Sequence[Term]) -> None:
        for part in parts:
            if len(part) > 1:
                self.line(f"{_tupled(part)} = {self._nested(part)[0]}")

    def while_loop(self, suffix: str = "") -> list[Term]:
        shapes = self._shapes(1)
        starts, carries, counter = [self.operand(shape) for shape in shapes], self.named(shapes, "a"), self.name("i")
        pattern = f"{counter}, {', '.join(x.source for x in carries)}"
        with self.function("carry", carries) as going:
            self.line(f"{pattern} = carry")
            test = f"{counter} < {self._count() if self.one_in(2) else self.pick(_COUNTS)}"
            guarded = []
            if self.one_in(3):
                condition, inside, _ = self._condition(carries[:1])
                test, guarded = f"({test}) & ({condition})", [inside]
            self.line(f"return {test}")
        with self.function("carry", [*carries, *guarded], effects=bool(suffix), cost=2) as step:
            self.line(f"{pattern} = carry")
            self.line(f"return {counter} + 1, {', '.join(self.results(shapes, [*guarded, *carries])[0])}")
        ends = self.named(shapes)
        call = f"hs.while_loop{suffix}({going}, {step}, (0, {', '.join(starts)}))"
        self._assign(f"_, {', '.join(x.source for x in ends)}", suffix, call)
        return ends

    def cond(self, suffix: str = "") -> list[Term]:
        given = self._shapes(0)
        operands, (test, *guarded) = [self.operand(shape) for shape in given], self._condition()
        shapes: Sequence[Sizes | None] = [None] * self.pick([1, 1, 2])
        branches, may_differ = [], self.one_in(6)
        for each in guarded:
            arguments = self.named(given, "a")
            terms = [*arguments, *[each] * self.one_in(3)]
            with self.function(_joined(arguments), terms, effects=bool(suffix), cost=2) as f:
                sources, shapes = self.results([None] if may_differ else shapes, terms)
                self.line(f"return {_tupled(sources)}")
            branches.append(f)
        found = self.named([shape or () for shape in shapes])
        self._assign(_tupled(found), suffix, f"hs.cond{suffix}({', '.join([test, *branches, *operands])})")
        if may_differ:  # in shape, and even in rank
            self.line(f"{found[0].source} = hs.reduce_sum(hs.sin({found[0].source}))")
            return [self.varying(found[0].source, ())]
        return found

    def _function_of(
        self, given: Sequence[Sizes], shapes: Sequence[Sizes | None], *, order: int = 0, cost: int = 1
    ) -> tuple[str, list[Sizes]]:
        arguments = self.named(given, "a")
        with self.function(_joined(arguments), arguments, order=order, cost=cost * _COST_OF_AN_ORDER**order) as f:
            sources, sizes = self.results(shapes, arguments)
            self.line(f"return {_tupled(sources)}")
        return f, sizes

    def vmap(self) -> list[Term]:
        count, given = self.pick([3, *_COUNTS]), self._shapes(2)
        axes = [None if at and self.one_in(2) else self.pick([0, 0, len(x)]) for at, x in enumerate(given)]
        operands = [self.operand(x if at is None else (*x[:at], count, *x[at:])) for x, at in zip(given, axes)]
        f, sizes = self._function_of(given, [None] * self.pick([1, 1, 2]), cost=max(count, 1))
        is_last = self.one_in(4)
        found = self.named([(*shape, count) if is_last else (count, *shape) for shape in sizes])
        options = f", {tuple(axes)}" * (set(axes) != {0}) + ", out_axes=-1" * is_last
        self.line(f"{_tupled(found)} = hs.vmap({f}{options})({', '.join(operands)})")
        return found

    def grad(self) -> list[Term]:
        given = self._shapes(1)
        operands = ", ".join(map(self.operand, given))
        f, _ = self._function_of(given, [()], order=1)
        places = [(0,), tuple(range(len(given))), (len(given) - 1,)][self.draw(st.integers(0, 2))]
        values, slopes = self.named([()] * self.one_in(3)), self.named([given[at] for at in places])
        call = f"grad({f}{f', {_tupled([str(at) for at in places])}' * (places != (0,))})({operands})"
        self.line(
            f"{''.join(f'{x.source}, ' for x in values)}{_tupled(slopes)} = hs.{'value_and_' * len(values)}{call}"
        )
        return [*values, *slopes]

    def vjp(self) -> list[Term]:
        given = self._shapes(1)
        operands = ", ".join(map(self.operand, given))
        f, sizes = self._function_of(given, [None] * self.pick([1, 1, 2]), order=1)
        ys, slopes = self.named(sizes), self.named(given)
        self.line(f"{_tupled(ys)}, pull_back = hs.vjp({f}, {operands})")
        self.line(f"{_listed(slopes)} = pull_back({_tupled([self.operand(shape) for shape in sizes])})")
        return [*ys, *slopes]

    def jvp(self) -> list[Term]:
        given = self._shapes(1)
        operands, tangents = ("".join(f"{self.operand(shape)}, " for shape in given) for _ in range(2))
        f, sizes = self._function_of(given, [None] * self.pick([1, 1, 2]), order=2)
        ys, dys = self.named(sizes), self.named(sizes)
        self.line(f"{_tupled(ys)}, {_tupled(dys)} = hs.jvp({f}, ({operands[:-1]}), ({tangents[:-1]}))")
        return [*ys, *dys]

    def jacobian(self) -> list[Term]:
        given, is_twice = self.pick([(2,), (), (1, 2), (0,)]), self.one_in(2)
        operand, shape = self.operand(given), () if is_twice else self.pick([(2,), (), (2, 1), (0,)])
        f, _ = self._function_of([given], [shape], order=1 + is_twice, cost=max(math.prod(given), 1))
        found = self.named([(*shape, *given, *given * is_twice)])
        self.line(f"{_tupled(found)} = hs.{'hessian' if is_twice else 'jacobian'}({f})({operand})")
        return found


@st.composite
def _drawn_by(draw: st.DrawFn, kinds: Sequence[Callable[[], list[Term]]]) -> list[Term]:
    """A strategy of its own, so that the shrinker can drop all its choices at once."""
    return kinds[draw(st.integers(0, len(kinds) - 1))]()


def _joined(items: Sequence[Term | str]) -> str:
    return ", ".join(x if isinstance(x, str) else x.source for x in items)


def _listed(items: Sequence[Term | str]) -> str:
    return f"[{_joined(items)}]"


def _tupled(items: Sequence[Term | str], nothing: str = "None") -> str:
    """The simplest nest that holds them."""
    return f"({_joined(items)})" if len(items) > 1 else _joined(items) or nothing
