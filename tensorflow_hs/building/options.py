"""The keywords that every op takes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypedDict

from tensorflow_hs.building.op_def import OpParams
from tensorflow_hs.errors import KeywordError
from tensorflow_hs.origin import called_function


class OpOptions(TypedDict, total=False):
    """The keywords that every op takes: a `name`, and `params`, a function that changes its `OpDef`."""

    name: str | None
    params: OpParams | None


def check_options(options: Iterable[str], function: str | None = None) -> None:
    """Python cannot see a misspelt keyword in `**options`, so this names it, and the function that the user called."""
    for keyword in options:
        if keyword not in OpOptions.__annotations__:
            raise KeywordError(f"{function or called_function()}() got an unexpected keyword argument {keyword!r}.")
