"""Hypothesis's entry point. If tensorflow_hs is imported after hypothesis, it registers its types itself."""

import importlib
import sys


def register() -> None:
    if "tensorflow_hs" in sys.modules:
        importlib.import_module("tensorflow_hs.plugins.type_strategies")
