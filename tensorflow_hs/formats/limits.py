"""A few bytes can declare far more than they hold. This is how much more we believe."""

from dataclasses import dataclass
from typing import NamedTuple

from tensorflow_hs.errors import FormatError

MAX_EXPANDED_BYTES = 2**30
MAX_NODES = 1_000_000
MAX_CALL_DEPTH = 100
MAX_NESTING = 32  # Each body is built inside the one round it, on Python's stack.


class Limits(NamedTuple):
    """The keywords of the functions that read a graph."""

    max_expanded_bytes: int = MAX_EXPANDED_BYTES
    max_nodes: int = MAX_NODES
    max_call_depth: int = MAX_CALL_DEPTH


def check_nesting(depth: int) -> None:
    """How deep loops and branches may lie in one another."""
    if depth > MAX_NESTING:
        raise FormatError(f"its loops and branches nest {depth} deep, past the limit of {MAX_NESTING}.")


def past_limit(fact: str, limit: int, keyword: str) -> FormatError:
    """The error for a file that asks for too much."""
    return FormatError(f"{fact}, past the limit of {limit:,}. If you trust the file, raise {keyword}.")


@dataclass
class Allowance:
    """The memory that one file may take beyond what it spells out. It is asked before anything is allocated."""

    limit: int = MAX_EXPANDED_BYTES
    spent: int = 0

    def spend(self, size: int, what: str) -> None:
        self.spent += size
        if self.spent > self.limit:
            raise past_limit(f"{what} would expand the file by {self.spent:,} bytes", self.limit, "max_expanded_bytes")
