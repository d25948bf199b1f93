"""The decorators for compiled functions that allocate nothing, which they make quicker to compile and to run.

Such a function needs no reference counts on its arrays. Without them, slicing an array is free, which saves
over a third of the time of a small lasso with cross-validation. The price is that it cannot create an array.
"""

from typing import Any, cast

import numba

from regspec.runtime import compiling
from regspec.runtime.compiling import Function


def without_reference_counts(compiled: Function) -> Function:
    """Switch off reference counts, by the private option that numba uses for its own such routines."""
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that Python calls."""
    return without_reference_counts(compiling.kernel(function))


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call: once, however many places call it."""
    return without_reference_counts(compiling.subroutine(function, "noinline"))


def bookkeeping(function: Function) -> Function:
    """Compile a subroutine whose loops are short or branch, so that vectorising them would be wasted."""
    return without_reference_counts(compiling.subroutine(function, "noinline", "optsize"))


def inlined(function: Function) -> Function:
    """Compile a scalar function into its callers, so that their loops are still vectorised."""
    return without_reference_counts(compiling.inlined(function))


def spliced(function: Function) -> Function:
    """Have numba copy a function into its callers. Without reference counts, only so can it return a view."""
    return cast(Function, numba.njit(inline="always")(function))
