"""Where pickles made by regspec 0.1.0 look for `Fit`."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("Fit", "load"):
        raise AttributeError(name)
    return getattr(importlib.import_module("regspec.fits"), name)
