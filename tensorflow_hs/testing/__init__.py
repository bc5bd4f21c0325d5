"""Property-based testing of graphs, programs and ops of your own. Needs the `testing` extra.

An action is a value, so hypothesis can draw it, shrink it and print it, and a check can run it many ways.
"""

from tensorflow_hs.errors import extra

with extra("testing"):
    from tensorflow_hs.plugins import type_strategies  # noqa: F401
    from tensorflow_hs.testing.actions import Program, builds, graph_states, programs
    from tensorflow_hs.testing.derivatives import NotSmoothError, check_gradients
    from tensorflow_hs.testing.expressions import feeds, tensors
    from tensorflow_hs.testing.graphs import assert_same_graph
    from tensorflow_hs.testing.laws import check_laws
    from tensorflow_hs.testing.machine import SessionMachine
    from tensorflow_hs.testing.op_checks import check_op
    from tensorflow_hs.testing.results import assert_same_results, check_engines_agree
    from tensorflow_hs.testing.rewrites import check_rewrite

__all__ = [
    "NotSmoothError",
    "Program",
    "SessionMachine",
    "assert_same_graph",
    "assert_same_results",
    "builds",
    "check_engines_agree",
    "check_gradients",
    "check_laws",
    "check_op",
    "check_rewrite",
    "feeds",
    "graph_states",
    "programs",
    "tensors",
]
