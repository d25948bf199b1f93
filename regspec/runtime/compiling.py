"""The decorators that compile a kernel on first use and keep its machine code on disk.

This is the one place that uses numba's private interfaces, and the reason for the upper bound on its version.
"""

import gc
import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import platformdirs
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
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
    compiled = numba.njit(pipeline_class=_pipeline(_Program), **_OPTIONS)(function)
    compiled._cache = _MachineCode(function, ())
    return cast(Function, compiled)


def subroutine(function: Function, *attributes: str) -> Function:
    """Compile a function that only kernels call, with any of LLVM's attributes."""
    pipeline = _pipeline(partial(_Part, attributes=attributes))
    return cast(Function, numba.njit(no_cpython_wrapper=True, pipeline_class=pipeline, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a scalar function into its callers, so that their loops still vectorise."""
    return subroutine(function, "alwaysinline")


def callback(function: Callable[..., Any], signature: Any, modules: tuple[str, ...]) -> Any:
    """Compile now a function that kernels call by its `address`. It runs code from these modules too."""
    types = signature.args, signature.return_type
    compiled: Any = CFunc(function, types, {}, dict(_ARITHMETIC), _pipeline(_Program))
    compiled._cache = _MachineCode(function, modules)
    compiled.compile()
    return compiled


def without_reference_counts(compiled: Function) -> Function:
    """For code that allocates nothing, as in numba's own such routines. It compiles and slices faster."""
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled


def _pipeline(library: Callable[[Any, str], Any]) -> Any:
    class Pipeline(Compiler):  # type: ignore[misc]
        def compile_extra(self, function: Any) -> Any:
            self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.enable_object_caching()
            # Compiling makes millions of objects, and each collection would look at all of the user's too.
            collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile_extra(function)
            finally:
                if collecting:
                    gc.enable()

    return Pipeline


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """numba would first optimise each function by itself, which the passes over the whole do again."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Part(_Library):
    """A subroutine, left for its kernel to finish. numba would make machine code at every level of calls."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # there is no machine code to tell

    def __init__(self, codegen: Any, name: str, attributes: tuple[str, ...]) -> None:
        super().__init__(codegen, name)
        self._attributes = attributes

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.blocks and not function.linkage:
                function.attributes.update(self._attributes)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Program(_Library):
    """A kernel with its subroutines, which become private to it and are optimised once."""

    def _optimize_final_module(self) -> None:
        functions = list(self._final_module.functions)
        for function in functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        if any(function.name == "NRT_incref" for function in functions):
            super()._optimize_final_module()  # with a first round that prunes the reference counts
        else:
            passes, builder = self._codegen._module_pass_manager()
            passes.run(self._final_module, builder)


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
                    if b"NRT_" in content:  # it calls numba's runtime, which takes a while to set up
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
