"""The decorator that compiles a kernel on first use and keeps the result on disk."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core import caching, event
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
INLINED = {"forceinline": True, **_OPTIONS}
_PACKAGE = "regspec"


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's own first imports its whole compiler, a sixth of a short run. Machine code needs none of it."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with suppress(OSError):
            return self._load_overload(signature, context)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    # numba notices edits to a kernel's own file only. A folder named for everything that the file
    # imports makes it safe for kernels to call each other across files.
    chosen = numba.config.CACHE_DIR
    root = Path(chosen or platformdirs.user_cache_dir("regspec"))
    numba.config.CACHE_DIR = str(root / _fingerprint(function.__module__))
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written to
        compiled._cache = _Cache(function)
    numba.config.CACHE_DIR = chosen
    return cast(Function, compiled)


def callback(function: Callable[..., Any], signature: Any, modules: tuple[str, ...]) -> Any:
    """Compile now a function that kernels call by its `address`. It runs code from these modules too."""
    chosen = numba.config.CACHE_DIR
    root = Path(chosen or platformdirs.user_cache_dir("regspec"))
    numba.config.CACHE_DIR = str(root.joinpath(*map(_fingerprint, (function.__module__, *modules))))
    try:
        compiled = numba.cfunc(signature, cache=True, error_model="numpy", fastmath=_OPTIONS["fastmath"])
        return compiled(function)
    finally:
        numba.config.CACHE_DIR = chosen


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. With no entry from Python it compiles sooner."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a scalar function into its callers, so that their loops still vectorise."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "forceinline": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))


@cache
def _fingerprint(module: str) -> str:
    source = inspect.getsource(sys.modules[module])
    imported = sorted(
        name for name in list(sys.modules) if name.startswith(_PACKAGE) and f"\nfrom {name} import" in source
    )
    return hashlib.sha256("".join([source, *map(_fingerprint, imported)]).encode()).hexdigest()[:16]


class _Notice(event.Listener):  # type: ignore[misc]
    """Explains the pause on the first run."""

    given = False

    def on_start(self, started: Any) -> None:
        if not self.given and started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            self.given = True
            print("regspec: compiling solvers for this machine. Later runs reuse them.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
