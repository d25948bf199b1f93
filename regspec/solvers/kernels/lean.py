"""Quicker compilation for the path solver, which is large and allocates nothing."""

from typing import Any, cast

import numba

from regspec.runtime import compiling
from regspec.runtime.compiling import Function


def without_reference_counts(compiled: Function) -> Function:
    """This is for code that allocates nothing, as in numba's own such routines."""
    cast(Any, compiled).targetoptions["_nrt"] = False
    return compiled


def kernel(function: Function) -> Function:
    return without_reference_counts(compiling.kernel(function))


def subroutine(function: Function) -> Function:
    return without_reference_counts(compiling.subroutine(function, "noinline"))


def bookkeeping(function: Function) -> Function:
    """A subroutine whose loops are short or branch, so that unrolling and vectorising them is wasted."""
    return without_reference_counts(compiling.subroutine(function, "noinline", "optsize"))


def inlined(function: Function) -> Function:
    return without_reference_counts(compiling.inlined(function))


def spliced(function: Function) -> Function:
    """For a short function that returns a view, which numba allows no other way without reference counts."""
    return cast(Function, numba.njit(inline="always")(function))
