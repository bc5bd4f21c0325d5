"""The default engine: the reference engine's results, fast.

A plan starts node by node. Once its runs on one set of fed shapes have cost as much as compiling would, it becomes
straight-line numpy, and after that, with numba, machine code. So compiling never much more than doubles a wait.
"""

from __future__ import annotations

import importlib
import importlib.util
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tensorflow_hs.engines.cost import RunCounts, Shapes, kernel_seconds
from tensorflow_hs.engines.interface import Executable
from tensorflow_hs.engines.reference import ReferenceEngine
from tensorflow_hs.engines.stepwise import Stepwise
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.running.plan import Plan, Tracer, require_definitions
from tensorflow_hs.running.resources import Resources

MOST_SHAPES = 32  # sets of fed shapes that one plan remembers
LEAST_RUNS = 3


class Tier(IntEnum):
    STEPWISE = 0
    NUMPY = 1
    NATIVE = 2

    def price(self, nodes: int) -> float:
        """Roughly the seconds that compiling takes. A large plan repeats its kernels, so their number levels off."""
        return 0.02 + 2e-4 * nodes if self is Tier.NUMPY else 0.2 + 2e-3 * min(nodes, 150) + 3e-4 * nodes

    def overhead(self, nodes: int) -> float:
        """Roughly the seconds that a run takes besides its kernels' own work."""
        return 1e-5 + nodes * (6e-6 if self is Tier.STEPWISE else 1.5e-6)


_forced: ContextVar[Tier | None] = ContextVar("forced", default=None)


@contextmanager
def forced_hot(*, numba: bool) -> Iterator[None]:
    """For tests: sessions that are opened inside compile each plan before its first run, with numba or without."""
    token = _forced.set(Tier.NATIVE if numba else Tier.NUMPY)
    try:
        yield
    finally:
        _forced.reset(token)


def best_tier() -> Tier:
    try:
        return Tier.NATIVE if importlib.util.find_spec("numba") else Tier.NUMPY
    except ImportError:
        return Tier.NUMPY


class AutoEngine(ReferenceEngine):
    def __init__(self, resources: Resources, tracer: Tracer | None, compile: str = "auto") -> None:
        super().__init__(resources, tracer)
        self.compile = compile
        self.forced = _forced.get() or (best_tier() if compile == "now" else None)
        self.counts = RunCounts()

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        require_definitions(plan)
        stepwise = Stepwise(plan, self.resources, self.tracer)
        if self.compile == "never" or self.tracer is not None:  # a tracer wants every node
            return stepwise
        return Tiered(stepwise, graph, self.forced, self.counts)

    def runs(self, live: Iterable[Executable]) -> dict[str, int]:
        """How often each plan has run, for a checkpoint."""
        return self.counts.unclaimed | {name: variant.runs for name, variant in _variants(live)}

    def rewind(self, live: Iterable[Executable], runs: Mapping[str, int]) -> None:
        self.counts.unclaimed = dict(runs)
        for name, variant in _variants(live):
            variant.runs, variant.until = runs.get(name, 0), 0
            self.counts.unclaimed.pop(name, None)


@dataclass(slots=True)
class _Variant:
    """How a plan runs on one set of fed shapes."""

    runs: int = 0
    until: float = LEAST_RUNS
    """The number of runs at which its tier is next looked at."""
    thresholds: Sequence[float] = ()
    """The numbers of runs that pay for each tier."""
    tier: Tier = Tier.STEPWISE
    run: Callable[..., list[Array]] | None = None


def _variants(live: Iterable[Executable]) -> Iterator[tuple[str, _Variant]]:
    for each in live:
        if isinstance(each, Tiered):
            yield from ((each.fingerprint(key), variant) for key, variant in each.variants.items())


class Tiered:
    def __init__(self, stepwise: Stepwise, graph: NodeTable, forced: Tier | None, counts: RunCounts) -> None:
        self.stepwise, self.graph, self.forced, self.counts = stepwise, graph, forced, counts
        self.plan, self.resources = stepwise.plan, stepwise.resources
        self.variants: dict[Shapes, _Variant] = {}  # the one used last is last
        self.compilations = 0

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        key = tuple([(array.shape, array.dtype) for array in feeds])
        with self.resources.lock:
            variant = self.variants[key] = self.variants.pop(key) if key in self.variants else self._begin(key)
            if variant.runs >= variant.until:
                self._review(variant, feeds)
            variant.runs += 1
            return variant.run(*feeds) if variant.run else self.stepwise(feeds)

    def fingerprint(self, key: Shapes) -> str:
        return self.counts.fingerprint(self.plan, self.graph, key)

    def _begin(self, key: Shapes) -> _Variant:
        if len(self.variants) >= MOST_SHAPES:
            del self.variants[next(iter(self.variants))]
        runs = self.counts.unclaimed.pop(self.fingerprint(key), 0) if self.counts.unclaimed else 0
        return _Variant(runs, LEAST_RUNS if self.forced is None else 0)

    def _review(self, variant: _Variant, feeds: Sequence[Array]) -> None:
        """Moves it to the tier that its runs have paid for."""
        if self.forced is not None:
            variant.run, variant.until = variant.run or self._compile(feeds, self.forced).run, math.inf
            return
        variant.thresholds = variant.thresholds or self._thresholds(feeds)
        tier = Tier(sum(variant.runs >= threshold for threshold in variant.thresholds))
        if tier is Tier.NATIVE:
            tier = best_tier()
        variant.until = min(
            (threshold for threshold in variant.thresholds if threshold > variant.runs), default=math.inf
        )
        if tier is not variant.tier:
            self.compilations += 1
            try:
                variant.run, variant.tier = self._compile(feeds, tier).run if tier else None, tier
            except Exception as error:  # the run can do without
                variant.until = math.inf
                message = f"A plan could not be compiled, so it stays slow: {error!r}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _thresholds(self, feeds: Sequence[Array]) -> tuple[float, float]:
        nodes, kernels = len(self.plan.nodes), kernel_seconds(self.plan, feeds)
        # The price keeps doubling, so that shapes which come and go do not compile without end.
        markup = 2 ** (self.compilations // MOST_SHAPES)
        first, second = (
            markup * Tier(tier + 1).price(nodes) / (kernels + tier.overhead(nodes))
            for tier in (Tier.STEPWISE, Tier.NUMPY)
        )
        first = max(first, LEAST_RUNS)
        return first, first + max(second, 1)

    def _compile(self, feeds: Sequence[Array], tier: Tier, *, to_show: bool = False) -> Any:
        compile_plan = importlib.import_module("tensorflow_hs.compiler.pipeline").compile_plan
        return compile_plan(self.plan, feeds, self.resources, native=tier is Tier.NATIVE, to_show=to_show)

    def explain(self, feeds: Sequence[Array]) -> str:
        with self.resources.lock:
            code = self._compile(feeds, self.forced or best_tier(), to_show=True)
        return f"{self.plan}\n\n# Once it is hot:\n{code.text}"
