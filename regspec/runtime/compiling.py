"""The decorators that compile a kernel on first use and keep its machine code on disk.

This is the one place that uses numba's private interfaces, and the reason for the upper bound on its version.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. Infinities and NaN keep their meaning.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, **_ARITHMETIC}
INLINED = {"forceinline": True, **_OPTIONS}
_IMPORT = re.compile(r"^from (regspec\S*) import ([\w, ]+|\([^)]*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = _MachineCode(function, ())
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call. With no entry from Python it compiles sooner."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a scalar function into its callers, so that their loops still vectorise."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **INLINED)(function))


def callback(function: Callable[..., Any], signature: Any, modules: tuple[str, ...]) -> Any:
    """Compile now a function that kernels call by its `address`. It runs code from these modules too."""
    compiled = CFunc(function, (signature.args, signature.return_type), {}, dict(_ARITHMETIC))
    compiled._cache = _MachineCode(function, modules)
    compiled.compile()
    return compiled


def without_reference_counts(compiled: Function) -> Function:
    """For code that allocates nothing, as in numba's own such routines. It compiles and slices faster."""
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled


class _MachineCode(NullCache):  # type: ignore[misc]
    """A function's compiled forms, each in a file that opens with its checksum.

    numba's own cache imports the whole compiler before it loads anything, fails for good on a damaged file,
    and misses an edit to a function that a kernel calls in another module.
    """

    def __init__(self, function: Callable[..., Any], modules: Iterable[str]) -> None:
        self._name = re.sub(r"\W", "_", function.__qualname__)
        self._sources = [(module, _fingerprint(module)) for module in (function.__module__, *modules)]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                checksum, _, content = file.read_bytes().partition(b"\n")
                if checksum.decode("latin-1") == _digest(content):
                    rtsys.initialize(context)
                    return CompileResult._rebuild(context, *pickle.loads(content))
        _explain_the_pause()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses, which hold in this process only
            return
        content = dumps(result._reduce())
        for file in self._files(signature, result.codegen):
            with suppress(OSError):
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(f"{_digest(content)}\n".encode() + content)
                return

    def _files(self, signature: Any, codegen: Any) -> list[Path]:
        machine = sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple()
        name = f"{self._name}-{_digest(repr((self._sources, signature, machine)).encode())}.bin"
        if chosen := numba.config.CACHE_DIR:
            return [Path(chosen, "regspec", name)]
        return [platformdirs.user_cache_path("regspec") / name, Path(__file__).parent / "__pycache__" / name]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _fingerprint(name: str) -> str:
    """Of a module's source, and that of every module of the package that it imports."""
    module: Any = sys.modules[name]
    source = module.__loader__.get_data(module.__file__)
    imported = [
        f"{home}.{member}" if f"{home}.{member}" in sys.modules else home
        for home, members in _IMPORT.findall(source.decode())
        for member in re.findall(r"\w+", members)
    ]
    return _digest(source + "".join(map(_fingerprint, dict.fromkeys(imported))).encode())


@cache
def _explain_the_pause() -> None:
    if sys.stderr:
        print("regspec: compiling solvers for this machine. Later runs reuse them.", file=sys.stderr)
