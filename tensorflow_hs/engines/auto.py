"""The default engine: the reference engine's results, fast.

A plan starts node by node. Once its runs on one set of fed shapes have taken as long as compiling would, it becomes
straight-line numpy, and after that, with numba, machine code. So compiling never much more than doubles a wait.
"""

from __future__ import annotations

import importlib
import importlib.util
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from enum import IntEnum
from time import thread_time
from typing import Any

from tensorflow_hs.engines.plan import Executable, Plan, Tracer, require_definitions
from tensorflow_hs.engines.reference import ReferenceEngine
from tensorflow_hs.engines.stepwise import Stepwise
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.ops.resources import Resources

MOST_SHAPES = 32  # sets of fed shapes that one plan remembers
LEAST_RUNS = 3


class Tier(IntEnum):
    STEPWISE = 0
    NUMPY = 1
    NATIVE = 2

    def price(self, nodes: int) -> float:
        """Roughly the seconds that compiling takes. A large plan repeats its kernels, so their number levels off."""
        return 0.02 + 2e-4 * nodes if self is Tier.NUMPY else 0.2 + 2e-3 * min(nodes, 150) + 3e-4 * nodes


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
    def __init__(self, resources: Resources, tracer: Tracer | None) -> None:
        super().__init__(resources, tracer)
        self.forced = _forced.get()

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        require_definitions(plan)
        stepwise = Stepwise(plan, self.resources, self.tracer)
        return Warming(stepwise, self.forced) if self.tracer is None else stepwise  # a tracer wants every node


@dataclass(slots=True)
class _Variant:
    """How a plan runs on one set of fed shapes."""

    run: Callable[..., list[Array]] | None = None
    tier: Tier = Tier.STEPWISE
    is_final: bool = False
    runs: int = 0
    seconds: float = 0.0


class Warming:
    def __init__(self, stepwise: Stepwise, forced: Tier | None) -> None:
        self.stepwise, self.forced = stepwise, forced
        self.plan, self.resources = stepwise.plan, stepwise.resources
        self.variants: dict[Hashable, _Variant] = {}  # the one used last is last
        self.compilations = 0

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        key = tuple([(array.shape, array.dtype) for array in feeds])
        with self.resources.lock:
            variant = self.variants[key] = self.variants.pop(key) if key in self.variants else _Variant()
            if variant.is_final:
                return variant.run(*feeds) if variant.run else self.stepwise(feeds)
            if len(self.variants) > MOST_SHAPES:
                del self.variants[next(iter(self.variants))]
            if self.forced is not None:
                variant.run, variant.is_final = self._compile(feeds, self.forced).run, True
            elif variant.runs >= LEAST_RUNS:
                self._promote(variant, feeds)
            started = thread_time()
            results = variant.run(*feeds) if variant.run else self.stepwise(feeds)
            variant.seconds += thread_time() - started
            variant.runs += 1
            return results

    def _promote(self, variant: _Variant, feeds: Sequence[Array]) -> None:
        tier = Tier(variant.tier + 1)
        # The price keeps doubling, so that shapes which come and go do not compile without end.
        if variant.seconds < tier.price(len(self.plan.nodes)) * 2 ** (self.compilations // MOST_SHAPES):
            return
        self.compilations += 1
        try:
            variant.run, variant.tier = self._compile(feeds, tier).run, tier
            variant.is_final = tier is best_tier()
        except Exception as error:  # the run can do without
            variant.is_final = True
            warnings.warn(f"A plan could not be compiled, so it stays slow: {error!r}", RuntimeWarning, stacklevel=2)

    def _compile(self, feeds: Sequence[Array], tier: Tier, *, to_show: bool = False) -> Any:
        compile_plan = importlib.import_module("tensorflow_hs.engines.compiler.pipeline").compile_plan
        return compile_plan(self.plan, feeds, self.resources, native=tier is Tier.NATIVE, to_show=to_show)

    def explain(self, feeds: Sequence[Array]) -> str:
        with self.resources.lock:
            code = self._compile(feeds, self.forced or best_tier(), to_show=True)
        return f"{self.plan}\n\n# Once it is hot:\n{code.text}"
