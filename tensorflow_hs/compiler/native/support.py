"""Finds out whether this process can run machine code. This module needs no extra."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import pkgutil
import sys
import warnings
from functools import cache

import numpy as np

from tensorflow_hs.compiler import native
from tensorflow_hs.compiler.native.isolation import isolated

TUPLE_ITEMS = tuple.__basicsize__
"""How many bytes into a tuple its items start."""
ARRAY_DATA = object.__basicsize__
"""How many bytes into an array the address of its elements lies."""


@cache
def can_run_machine_code() -> bool:
    """False without the `fast` extra. With it, any other obstacle gives a warning, once."""
    if not isolated(_has_llvmlite):
        return False
    try:
        _check_layout()
        isolated(_import_the_back_end)
    except Exception as error:
        warnings.warn(
            f"Machine code cannot run here, so hot plans stay on numpy: {error}", RuntimeWarning, stacklevel=2
        )
        return False
    return True


def _has_llvmlite() -> bool:
    try:
        return importlib.util.find_spec("llvmlite") is not None
    except ImportError:  # from an import hook that hides it
        return False


def _import_the_back_end() -> None:
    """All of it at once, so that no fork catches a later import halfway. This also loads the first machine code."""
    for module in pkgutil.walk_packages(native.__path__, f"{native.__name__}."):
        importlib.import_module(module.name)


def _check_layout() -> None:
    """Machine code gets a tuple of arrays, and finds their elements by itself."""
    if sys.implementation.name != "cpython" or ctypes.sizeof(ctypes.c_void_p) != 8:
        raise RuntimeError("it needs a 64-bit CPython.")
    arrays = np.empty(3), np.empty(5)[1:]
    for position, array in enumerate(arrays):
        item = _pointer_at(id(arrays) + TUPLE_ITEMS + position * tuple.__itemsize__)
        if item != id(array) or _pointer_at(id(array) + ARRAY_DATA) != array.ctypes.data:
            raise RuntimeError("this Python or numpy lays out its objects in a way that we do not know.")


def _pointer_at(address: int) -> int | None:
    return ctypes.c_void_p.from_address(address).value
