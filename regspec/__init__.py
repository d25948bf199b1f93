"""regspec does variable selection and regularised regression from one line."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from regspec.errors import ConvergenceError, DataError, RegspecError, RegspecWarning, SpecError
from regspec.version import __version__

if TYPE_CHECKING:
    from regspec.api import compare, fit, run
    from regspec.language.parsing import parse
    from regspec.language.spec import Spec
    from regspec.models import Fit, Fits, load

# Each name is imported when it is first used, so that --help and a syntax error load nothing heavy.
_HOMES = {
    "compare": "api",
    "fit": "api",
    "run": "api",
    "parse": "language.parsing",
    "Spec": "language.spec",
    "Fit": "models",
    "load": "models",
    "Fits": "models",
}
__all__ = [
    "ConvergenceError",
    "DataError",
    "Fit",
    "Fits",
    "RegspecError",
    "RegspecWarning",
    "Spec",
    "SpecError",
    "__version__",
    "compare",
    "fit",
    "load",
    "parse",
    "run",
]


def __getattr__(name: str) -> Any:
    if name == "sklearn":
        return import_module("regspec.sklearn")
    if name not in _HOMES:
        raise AttributeError(f"module 'regspec' has no attribute {name!r}")
    return getattr(import_module(f"regspec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
