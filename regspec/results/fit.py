"""Where pickles made by regspec 0.1.0 look for `Fit`."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "Fit":
        raise AttributeError(name)
    return importlib.import_module("regspec").Fit
