"""The default engine: the reference engine's results, fast."""

from __future__ import annotations

from tensorflow_hs.engines.plan import Executable, Plan, require_definitions
from tensorflow_hs.engines.reference import ReferenceEngine
from tensorflow_hs.engines.stepwise import Stepwise
from tensorflow_hs.graph.state import NodeTable


class AutoEngine(ReferenceEngine):
    def prepare(self, plan: Plan, graph: NodeTable) -> Executable:
        require_definitions(plan)
        return Stepwise(plan, self.resources, self.tracer)
