"""Reference variables. A `Ref` is a tensor, which each op that takes it reads when that op runs."""

from tensorflow_hs.ops.references import assign, assign_add, initialized_variable, variable, zero_initialized_variable

__all__ = ["assign", "assign_add", "initialized_variable", "variable", "zero_initialized_variable"]
