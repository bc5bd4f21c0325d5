"""The default engine: the reference engine's results, fast.

A plan starts node by node. Once its runs on one set of fed shapes have cost as much as compiling would, it becomes
straight-line numpy, and after that, with the `fast` extra, machine code. So compiling never much more than doubles a
wait. Runs on shapes that keep changing pay together, for code that takes those sizes as arguments.
"""

from __future__ import annotations

import importlib
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from tensorflow_hs.engines.cost import RunCounts, Shapes, Tier, estimate
from tensorflow_hs.engines.interface import Executable
from tensorflow_hs.engines.loops import HotLoops
from tensorflow_hs.engines.reference import ReferenceEngine
from tensorflow_hs.engines.stepwise import Stepwise
from tensorflow_hs.engines.varying import General, Pattern, Varying
from tensorflow_hs.graph.dtypes import Array
from tensorflow_hs.graph.function import ControlFlow, with_inner_nodes
from tensorflow_hs.graph.state import NodeTable
from tensorflow_hs.running.plan import Plan, Tracer, require_definitions
from tensorflow_hs.running.resources import Resources

MOST_SHAPES = 32  # sets of fed shapes that one plan remembers
LEAST_RUNS = 3
SOON = 50  # runs
PATIENCE = 30  # times longer that one set of shapes waits for code of its own, if shared code is nearly as quick

_highest: ContextVar[Tier] = ContextVar("highest", default=Tier.NATIVE)


@contextmanager
def without_machine_code() -> Iterator[None]:
    """For tests: the sessions that are opened inside go on as if the `fast` extra were missing."""
    token = _highest.set(Tier.NUMPY)
    try:
        yield
    finally:
        _highest.reset(token)


@cache
def _compiler(module: str) -> ModuleType:
    """A short script never imports it. When it is imported, neither Ctrl-C nor a fork may strike halfway."""
    isolated = importlib.import_module("tensorflow_hs.compiler.native.isolation").isolated
    found: ModuleType = isolated(lambda: importlib.import_module(f"tensorflow_hs.compiler.{module}"))
    return found


class AutoEngine(ReferenceEngine):
    def __init__(self, resources: Resources, tracer: Tracer | None, compile: str = "auto") -> None:
        super().__init__(resources, tracer)
        self.compile, self.highest = compile, _highest.get()
        self.counts = RunCounts()

    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        require_definitions(plan)
        stepwise = Stepwise(plan, self.resources, self.tracer)
        if self.compile == "never" or self.tracer is not None:  # a tracer wants every node
            return stepwise
        return Tiered(self, stepwise, graph)

    @property
    def best_tier(self) -> Tier:
        can = self.highest is Tier.NATIVE and _compiler("native.support").can_run_machine_code()
        return Tier.NATIVE if can else Tier.NUMPY

    def runs(self, live: Iterable[Executable]) -> dict[str, int]:
        """How often each plan has run, for a checkpoint."""
        return self.counts.unclaimed | {name: runs for each in _tiered(live) for name, runs in each.runs().items()}

    def rewind(self, live: Iterable[Executable], runs: Mapping[str, int]) -> None:
        self.counts.unclaimed = dict(runs)
        for each in _tiered(live):
            each.rewind()


def _tiered(live: Iterable[Executable]) -> list[Tiered]:
    return [each for each in live if isinstance(each, Tiered)]


@dataclass(slots=True)
class _Variant:
    """How a plan runs on one set of fed shapes."""

    runs: int = 0
    until: float = 0
    """The number of runs at which its tier is next looked at."""
    thresholds: Sequence[float] = ()
    """The numbers of runs that pay for each tier."""
    tier: Tier | None = Tier.STEPWISE
    """None while it uses code that takes the sizes as arguments."""
    run: Callable[..., list[Array]] | None = None


class Tiered:
    def __init__(self, engine: AutoEngine, stepwise: Stepwise, graph: NodeTable) -> None:
        self.counts, self.engine, self.stepwise, self.graph = engine.counts, engine, stepwise, graph
        self.plan, self.resources, self.at_once = stepwise.plan, stepwise.resources, engine.compile == "now"
        self.variants: dict[Shapes, _Variant] = {}  # the one used last is last
        self.varying = Varying()
        self.compilations = 0
        self.limits: dict[str, int] = {}
        self.loops: HotLoops | None = None
        if any(isinstance(node.definition, ControlFlow) for node in self.plan.nodes):
            self.loops = stepwise.control_flow = HotLoops(stepwise, self._for_one_loop, at_once=self.at_once)

    def _for_one_loop(self, plan: Plan, stacks: Sequence[int], limit: int | None) -> Tiered:
        """It has been paid for. The loops inside it are this plan's still."""
        stepwise, loop = Stepwise(plan, self.resources, None), plan.nodes[-1]
        tiered = Tiered(self.engine, stepwise, self.graph)
        tiered.at_once, tiered.varying, tiered.limits = True, Varying(stacks), {loop.name: limit} if limit else {}
        stepwise.checks_all = self.stepwise.checks_all
        stepwise.control_flow = lambda node, inputs: (
            self.stepwise.interpret if node is loop else self.stepwise.control_flow or self.stepwise.interpret
        )(node, inputs)
        return tiered

    def __call__(self, feeds: Sequence[Array]) -> list[Array]:
        key = tuple([(array.shape, array.dtype) for array in feeds])
        with self.resources.lock:
            variant = self.variants[key] = self.variants.pop(key) if key in self.variants else self._begin(key)
            if variant.runs >= variant.until or self.varying.is_restless:
                self._review(variant, key)
            variant.runs += 1
            return variant.run(*feeds) if variant.run else self.stepwise(feeds)

    def _begin(self, key: Shapes) -> _Variant:
        if len(self.variants) >= MOST_SHAPES:
            del self.variants[next(iter(self.variants))]
        if not self.counts.unclaimed:
            return _Variant()
        if not self.variants and not self.varying.stacks:
            self._claim()
        return _Variant(self.counts.unclaimed.pop(self._name(key), 0))

    def _review(self, variant: _Variant, key: Shapes) -> None:
        """Gives it the best code that has been paid for."""
        if variant.tier is not None and variant.until < math.inf:
            general = self.varying.code_for(key, self._general, self._runs_for_general)
            if general is not None and variant.runs < general.patience:
                variant.tier, variant.run, variant.until = None, general.run, general.patience
        if variant.runs < variant.until:
            return
        if variant.runs < LEAST_RUNS and not (self.at_once or self.loops):
            variant.until = LEAST_RUNS
            return
        variant.thresholds = variant.thresholds or self._thresholds(key)
        tier = Tier(sum(variant.runs >= threshold for threshold in variant.thresholds))
        tier = self.engine.best_tier if tier is Tier.NATIVE else tier
        until = min((threshold for threshold in variant.thresholds if threshold > variant.runs), default=math.inf)
        if tier is not variant.tier:
            code = self._attempt(key, tier) if tier else None
            if code or not tier:
                variant.run, variant.tier = code and code.run, tier
            else:
                until = math.inf
        variant.until = until

    def _thresholds(self, key: Shapes) -> tuple[float, float]:
        if self.at_once:
            return 0, 0
        cost = estimate(self.plan, key)
        # The price keeps doubling, so that shapes which come and go do not compile without end.
        markup = 2 ** (self.compilations // MOST_SHAPES)
        first, second = (markup * cost.runs_for(tier) for tier in (Tier.NUMPY, Tier.NATIVE))
        if self.loops:  # one run may be very long, so the one that is about to start counts too
            return first - 1, first + second - 1
        first = max(first, LEAST_RUNS)
        return first, first + max(second, 1)

    def _runs_for_general(self, key: Shapes) -> float:
        """Nothing gets quicker without it, so it is compiled once it is half paid for."""
        cost = estimate(self.plan, key)
        runs = 0 if self.at_once else Tier.NATIVE.price(cost.nodes) / cost.seconds(Tier.STEPWISE) / 2
        if runs < SOON and self.engine.best_tier is Tier.NATIVE:  # so that no one call both loads and compiles
            _compiler("pipeline")
            _compiler("native.lower")
        return runs

    def _general(self, pattern: Pattern, like: Shapes) -> General | None:
        sizes = _compiler("sizes")
        arguments = [sizes.Size.argument(at, *each) for at, each in enumerate(zip(pattern.examples, pattern.limits))]
        code = self._attempt(pattern.shapes(arguments, like), self.engine.best_tier, len(arguments))
        if code is None:
            return None
        cost = estimate(self.plan, pattern.shapes(pattern.examples, like))
        patience = (1 if code.needs_sizes else PATIENCE) * (cost.runs_for(Tier.NATIVE) + LEAST_RUNS)
        for variant in self.variants.values():
            if variant.tier is Tier.NATIVE:  # so that it gets its own code again after a `restore`
                variant.runs = max(variant.runs, math.ceil(patience))
        return General(code.run, sizes.predicate(code.assumptions, len(arguments)), patience)

    def _attempt(self, key: Shapes, tier: Tier, sizes: int = 0) -> Any:
        self.compilations += 1
        try:
            return self._compile(key, tier, sizes=sizes)
        except Exception as error:  # the run can do without
            if sizes and isinstance(error, _compiler("sizes").UntraceableError):  # this example is a special case
                return None
            if self.engine.compile == "now":
                raise
            warnings.warn(f"A plan could not be compiled, so it stays slow: {error!r}", RuntimeWarning, stacklevel=2)
            return None

    def _compile(self, key: Shapes, tier: Tier, **options: Any) -> Any:
        if self.loops:
            # Straight-line numpy would be stuck with a long loop, which by itself could become machine code.
            any_length = tier is Tier.NATIVE or self.at_once
            options |= {"control_flow": self.stepwise.control_flow, "any_length": any_length, "limits": self.limits}
        return _compiler("pipeline").compile_plan(self.plan, key, self.resources, native=tier is Tier.NATIVE, **options)

    def _name(self, key: Shapes) -> str:
        return self.counts.fingerprint(self.plan, self.graph, key)

    def runs(self) -> dict[str, int]:
        counts = {self._name(key): variant.runs for key, variant in self.variants.items()}
        for place, name in enumerate(self._loop_names() if counts else ()):
            counts[f"{self._name(())}/{place}"] = self.loops.steps.get(name, 0) if self.loops else 0
        return counts | (self.varying.saved(self._name(())) if counts else {})

    def _loop_names(self) -> list[str]:
        inner = with_inner_nodes(self.plan.nodes) if self.loops else ()
        return [node.name for node in inner if isinstance(node.definition, ControlFlow)]

    def _claim(self) -> None:
        """Takes the restored counts that are for the plan as a whole."""
        name, unclaimed = self._name(()), self.counts.unclaimed
        self.varying = Varying.restored(unclaimed, name)
        if self.loops:
            self.loops.steps = {each: unclaimed.pop(f"{name}/{at}", 0) for at, each in enumerate(self._loop_names())}

    def rewind(self) -> None:
        if self.variants:
            self._claim()
        for key, variant in self.variants.items():
            variant.runs, variant.until = self.counts.unclaimed.pop(self._name(key), 0), 0
            if variant.tier is None or variant.runs < LEAST_RUNS:
                variant.tier, variant.run = Tier.STEPWISE, None

    def explain(self, feeds: Sequence[Array]) -> str:
        with self.resources.lock:
            code = self._compile(tuple((x.shape, x.dtype) for x in feeds), self.engine.best_tier, to_show=True)
        return f"{self.plan}\n\n# Once it is hot:\n{code.text}"
