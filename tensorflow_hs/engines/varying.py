"""Finds which fed sizes vary, and which of those go together, so that one compilation can take them as arguments."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import astuple, dataclass, field
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from tensorflow_hs.engines.cost import Shapes

LEAST_SHAPES = 3
MOST_PATTERNS = 16
LEAST_LIMIT = 256
HEADROOM = 2  # times the largest size so far, at least


def flat(shapes: Shapes) -> list[int]:
    return [size for shape, _ in shapes for size in shape]


def form(shapes: Shapes) -> str:
    """What must be equal in all the feeds that one compilation serves."""
    return " ".join(f"{dtype.str}:{len(shape)}" for shape, dtype in shapes)


class Pattern(NamedTuple):
    """Fed shapes in terms of arguments. It is plain data, so that a checkpoint can hold it."""

    form: str
    arguments: Sequence[int]
    """For each size of each feed, the argument that it follows, or -1."""
    offsets: Sequence[int]
    """What is added to that argument; with none, the size itself."""
    examples: Sequence[int]
    limits: Sequence[int]

    def shapes(self, values: Sequence[int], like: Shapes) -> Shapes:
        sizes = iter([offset if at < 0 else values[at] + offset for at, offset in zip(self.arguments, self.offsets)])
        return tuple((tuple(islice(sizes, len(shape))), dtype) for shape, dtype in like)

    def match(self, shapes: Shapes) -> list[int] | None:
        """The arguments that give these shapes, if any do."""
        if form(shapes) != self.form:
            return None
        found = {at: size - offset for at, offset, size in zip(self.arguments, self.offsets, flat(shapes))}
        values = [found[at] for at in range(len(self.limits))]
        fits = all(1 < value <= limit for value, limit in zip(values, self.limits))
        return values if fits and self.shapes(values, shapes) == shapes else None


@dataclass
class History:
    """What the fed shapes of one form have been."""

    first: list[int]
    largest: list[int]
    groups: list[int]
    """Sizes in one group have always changed by the same amount. Those in group 0 have never changed."""
    met: list[list[int]] = field(default_factory=list)
    """A few different ones that have come since the last compilation."""

    @classmethod
    def of(cls, shapes: Shapes) -> History:
        sizes = flat(shapes)
        return cls(sizes, sizes, [0] * len(sizes))

    def add(self, shapes: Shapes) -> None:
        sizes, numbers = flat(shapes), {(0, 0): 0}
        changes = [(group, size - first) for group, size, first in zip(self.groups, sizes, self.first)]
        self.groups = [numbers.setdefault(change, len(numbers)) for change in changes]
        self.largest = list(map(max, self.largest, sizes))
        if len(self.met) < LEAST_SHAPES and sizes not in self.met:
            self.met.append(sizes)

    def pattern(self, example: Shapes) -> Pattern:
        """The argument for a group is the smallest of its sizes."""
        sizes, places = flat(example), range(len(self.groups))
        leaders = [
            min((at for at in places if self.groups[at] == group), key=sizes.__getitem__)
            for group in range(1, max(self.groups) + 1)
        ]
        return Pattern(
            form(example),
            [group - 1 for group in self.groups],
            [size - sizes[leaders[group - 1]] if group else size for size, group in zip(sizes, self.groups)],
            [sizes[at] for at in leaders],
            [max(LEAST_LIMIT, 1 << (HEADROOM * self.largest[at] - 1).bit_length()) for at in leaders],
        )


class General(NamedTuple):
    """Code for the shapes of a pattern."""

    run: Callable[..., list[Any]]
    accepts: Callable[..., bool]
    """Whether the arguments meet what the code assumes of them."""
    patience: float
    """The runs on one set of shapes that pay for code of its own."""


class Varying:
    """What one plan knows of its changing shapes."""

    def __init__(self, stacks: Sequence[int] = ()) -> None:
        self.stacks = stacks
        """The feeds whose first size is known to vary, before it has."""
        self.histories: dict[str, History] = {}
        self.patterns: list[Pattern] = []
        self.compiled: dict[int, General | None] = {}
        """By the place of the pattern. After a `restore`, each is compiled when it is first needed."""
        self.runs, self.until = 0, -1.0
        """The runs that pay for the next compilation, and how many it takes, once that has been worked out."""
        self.is_restless = False
        """Whether enough shapes have come that no code serves."""

    def code_for(
        self, shapes: Shapes, compile: Callable[[Pattern, Shapes], General | None], price: Callable[[Shapes], float]
    ) -> General | None:
        """Code whose `run` takes feeds of these shapes. Without any, the run counts towards the next compilation."""
        if found := self._find(shapes, compile):
            return found
        history = self.histories.get(form(shapes)) or self.histories.setdefault(form(shapes), History.of(shapes))
        for more in range(LEAST_SHAPES if self.stacks else 1):
            longer = {at: (shapes[at][0][0] + more, *shapes[at][0][1:]) for at in self.stacks}
            history.add(tuple((longer.get(at, shape), dtype) for at, (shape, dtype) in enumerate(shapes)))
        if len(history.met) < LEAST_SHAPES or len(self.patterns) >= MOST_PATTERNS:
            return None
        self.is_restless, self.runs = True, self.runs + 1
        if self.until < 0:
            self.until = price(shapes) * 2 ** (len(self.patterns) / 2)
        if self.runs < self.until or min((pattern := history.pattern(shapes)).examples) < 2:
            return None
        self.patterns.append(pattern)
        self.is_restless, self.runs, self.until, history.met = False, 0, -1.0, []
        return self._find(shapes, compile)

    def _find(self, shapes: Shapes, compile: Callable[[Pattern, Shapes], General | None]) -> General | None:
        for place, pattern in enumerate(self.patterns):
            if (arguments := pattern.match(shapes)) is not None:
                if place not in self.compiled:
                    self.compiled[place] = compile(pattern, shapes)
                if (general := self.compiled[place]) and general.accepts(*arguments):
                    return general._replace(run=partial(general.run, *arguments))
        return None

    def saved(self, name: str) -> dict[str, int]:
        """As a count of runs, under a name that holds all the rest."""
        if not self.patterns and all(len(history.met) < 2 for history in self.histories.values()):
            return {}
        histories = {key: astuple(history) for key, history in self.histories.items()}
        return {f"{name} {json.dumps([histories, self.patterns, self.until, self.is_restless])}": self.runs}

    @classmethod
    def restored(cls, runs: dict[str, int], name: str) -> Varying:
        """Takes what `saved` gave out of the counts."""
        varying = cls()
        for key in [key for key in runs if key.startswith(f"{name} ")]:
            varying.runs = runs.pop(key)
            with suppress(ValueError, TypeError, AttributeError):  # another version wrote it
                histories, patterns, varying.until, varying.is_restless = json.loads(key.removeprefix(name))
                varying.histories = {each: History(*history) for each, history in histories.items()}
                varying.patterns = [Pattern(*pattern) for pattern in patterns]
        return varying
