"""How a check that draws its own examples runs hypothesis."""

from __future__ import annotations

from hypothesis import HealthCheck, Phase, settings


def search(examples: int) -> settings:
    """The same examples each time, and one shrunk failure. Explaining that would take longer than finding it."""
    return settings(
        max_examples=examples,
        phases=[Phase.generate, Phase.shrink],
        derandomize=True,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
