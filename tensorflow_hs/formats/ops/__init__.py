"""Op types that only TensorFlow's own graphs have. They are loaded when an op type is first missed."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
