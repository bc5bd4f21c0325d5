"""The functions of other families that these ops are composed from, looked up when they are called."""

import sys
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith(("__", "pytest")):
        raise AttributeError(name)
    return lambda *given, **named: getattr(sys.modules["tensorflow_hs"], name.rstrip("_"))(*given, **named)
