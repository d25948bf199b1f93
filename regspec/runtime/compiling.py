"""The decorators that compile a kernel on first use and keep its machine code on disk.

Two things here use numba's private interfaces, and are the reason for the upper bound on its version.
`_SubroutineLibrary` saves a third of the time to compile. `_MachineCodeCache` takes the place of numba's
cache, which would run stale code after an upgrade that changes a subroutine and not its kernel's file.
"""

import hashlib
import pickle
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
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

from regspec.errors import RegspecError

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. Infinities and NaN keep their meaning.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, **_ARITHMETIC}
INLINED = {"forceinline": True, **_OPTIONS}
_IMPORT = re.compile(r"^from (regspec\S*) import ([\w, ]+|\([^)]*)", re.MULTILINE)


def kernel(function: Function) -> Function:
    """This compiles a function that Python calls."""
    compiled = _jit(function)
    compiled._cache = _MachineCodeCache(function, ())
    return cast(Function, compiled)


def subroutine(function: Function, *attributes: str) -> Function:
    """This compiles a function that only kernels call, with any of LLVM's function attributes."""

    class SubroutineCompiler(Compiler):  # type: ignore[misc]
        def compile_extra(self, source: Any) -> Any:
            codegen = self.state.targetctx.codegen()
            self.state.library = _SubroutineLibrary(codegen, source.__qualname__, attributes)
            self.state.library.enable_object_caching()
            return super().compile_extra(source)

    return cast(Function, _jit(function, no_cpython_wrapper=True, pipeline_class=SubroutineCompiler))


def inlined(function: Function) -> Function:
    """This compiles a scalar function into its callers, so that their loops still vectorise."""
    return subroutine(function, "alwaysinline")


def callback(function: Callable[..., Any], signature: Any, modules: tuple[str, ...]) -> Any:
    """This compiles, at once, a function that kernels call by its `address`.

    `modules` are those whose code it runs, besides its own. An edit to any of them compiles it again.
    """
    types = (signature.args, signature.return_type)
    compiled: Any = CFunc(function, types, {}, dict(_ARITHMETIC))
    compiled._cache = _MachineCodeCache(function, modules)
    compiled.compile()
    return compiled


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        raise RegspecError(
            "This fit needs regspec's compiled solvers, which cannot run as Python, and NUMBA_DISABLE_JIT is "
            "set. Unset it, and start Python again."
        )
    return numba.njit(**options, **_OPTIONS)(function)


class _SubroutineLibrary(JITCodeLibrary):  # type: ignore[misc]
    """This holds a subroutine's code unoptimised, for the kernel that calls it to finish.

    numba's own library would optimise it and make machine code again at every level of calls.
    """

    codegen = SimpleNamespace(set_env=lambda name, environment: None)  # there is no machine code to tell

    def __init__(self, codegen: Any, name: str, attributes: tuple[str, ...]) -> None:
        super().__init__(codegen, name)
        self._attributes = attributes

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            is_defined_here = function.blocks and not function.linkage
            if is_defined_here:
                function.attributes.update(self._attributes)
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _MachineCodeCache(NullCache):  # type: ignore[misc]
    """This keeps each compiled form of a function in a file that opens with its checksum.

    numba's own cache misses an edit to a function that a kernel calls in another module, and fails for
    good on a damaged file.
    """

    def __init__(self, function: Callable[..., Any], modules: Iterable[str]) -> None:
        self._name = re.sub(r"\W", "_", function.__qualname__)
        self._sources = [(module, _fingerprint(module)) for module in (function.__module__, *modules)]

    def load_overload(self, signature: Any, context: Any) -> Any:
        for file in self._files(signature, context.codegen()):
            with suppress(OSError):
                checksum, _, content = file.read_bytes().partition(b"\n")
                if checksum.decode("latin-1") == _digest(content):
                    rtsys.initialize(context)  # the code may call numba's runtime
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
        """These are the places for one compiled form, with the best first."""
        machine = (sys.version, numba.__version__, numba.config.BOUNDSCHECK, codegen.magic_tuple())
        key = repr((self._sources, signature, machine))
        name = f"{self._name}-{_digest(key.encode())}.bin"
        if chosen := numba.config.CACHE_DIR:
            return [Path(chosen, "regspec", name)]
        return [platformdirs.user_cache_path("regspec") / name, Path(__file__).parent / "__pycache__" / name]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


@cache
def _fingerprint(name: str) -> str:
    """This is a digest of a module's source, and of that of every module of regspec that it imports."""
    module: Any = sys.modules[name]
    source = module.__loader__.get_data(module.__file__)
    imported = [
        _module_of(home, member)
        for home, members in _IMPORT.findall(source.decode())
        for member in re.findall(r"\w+", members)
    ]
    return _digest(source + "".join(map(_fingerprint, dict.fromkeys(imported))).encode())


def _module_of(home: str, member: str) -> str:
    """In `from home import member`, the member may itself be a module."""
    submodule = f"{home}.{member}"
    return submodule if submodule in sys.modules else home


@cache  # so that it is said once
def _explain_the_pause() -> None:
    if sys.stderr:
        print("regspec: compiling solvers for this machine. Later runs reuse them.", file=sys.stderr)
