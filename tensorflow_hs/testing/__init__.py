"""Property-based testing of graphs, programs and ops of your own. Needs the `testing` extra."""

from tensorflow_hs.errors import extra

with extra("testing"):
    from tensorflow_hs.testing.derivatives import check_gradients
    from tensorflow_hs.testing.op_checks import check_op

__all__ = ["check_gradients", "check_op"]
