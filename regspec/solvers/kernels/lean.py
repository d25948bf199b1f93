"""Quicker compilation for the path solver, which is large and allocates nothing."""

from typing import cast

import numba

from regspec.runtime import compiling
from regspec.runtime.compiling import Function, without_reference_counts


def kernel(function: Function) -> Function:
    return without_reference_counts(compiling.kernel(function))


def subroutine(function: Function) -> Function:
    return without_reference_counts(compiling.subroutine(function))


def spliced(function: Function) -> Function:
    """For a function with one caller. A subroutine would have all that it calls optimised once more."""
    return cast(Function, numba.njit(inline="always")(function))
