"""The decorators that compile a kernel on first use and keep its machine code on disk.

Compiled code is plain loops over numbers, arrays and named tuples of them. It keeps no reference counts, so
slicing an array is free, which saves over a third of the time of a small lasso with cross-validation. The
price is that it cannot create an array: its caller passes in any room that it needs. A variable has one type
throughout its function, and a branch for an argument that is None is left out.

The time to compile grows with the number of statements, and a function is compiled again for each new
combination of types. A literal integer counts as a type of its own, and so does a read-only array.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core.ccallback import CFunc

from regspec.errors import RegspecError
from regspec.runtime.compiler.cache import MachineCodeCache
from regspec.runtime.compiler.pipeline import (
    BookkeepingCompiler,
    InlinedCompiler,
    KernelCompiler,
    SubroutineCompiler,
)

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, which lets loops vectorise. Infinities and NaN keep their meaning.
_ARITHMETIC = {"error_model": "numpy", "fastmath": {"reassoc", "contract", "nsz", "arcp"}}
# With NUMBA_DEBUGINFO set, numba would forbid the inlining that `inlined` demands, and LLVM would abort.
_COMMON = {"_nrt": False, "debug": False, **_ARITHMETIC}
_OPTIONS = {"nogil": True, "no_cfunc_wrapper": True, **_COMMON}
# These make numba's `overload` compile a function as `inlined` does.
INLINED = {"pipeline_class": InlinedCompiler, "no_cpython_wrapper": True, **_OPTIONS}


def kernel(function: Function) -> Function:
    """This compiles a function that Python calls."""
    compiled = _jit(function, pipeline_class=KernelCompiler)
    compiled._cache = MachineCodeCache(function, ())
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """This compiles a function that only kernels call: once, however many places call it."""
    return cast(Function, _jit(function, pipeline_class=SubroutineCompiler, no_cpython_wrapper=True))


def bookkeeping(function: Function) -> Function:
    """This compiles a subroutine whose loops are short or branch, so that vectorising would be wasted."""
    return cast(Function, _jit(function, pipeline_class=BookkeepingCompiler, no_cpython_wrapper=True))


def inlined(function: Function) -> Function:
    """This compiles a small function into its callers, so that their loops still vectorise."""
    return cast(Function, _jit(function, pipeline_class=InlinedCompiler, no_cpython_wrapper=True))


def callback(function: Callable[..., Any], signature: Any, modules: tuple[str, ...]) -> Any:
    """This compiles, at once, a function that kernels call by its `address`.

    `modules` are those whose code it runs, besides its own. An edit to any of them compiles it again.
    """
    types = (signature.args, signature.return_type)
    compiled: Any = CFunc(function, types, {}, dict(_COMMON), KernelCompiler)
    compiled._cache = MachineCodeCache(function, modules)
    compiled.compile()
    return compiled


def _jit(function: Callable[..., Any], **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        raise RegspecError(
            "This fit needs regspec's compiled solvers, which cannot run as Python, and NUMBA_DISABLE_JIT is "
            "set. Unset it, and start Python again."
        )
    return numba.njit(**options, **_OPTIONS)(function)
