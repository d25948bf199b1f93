"""These functions let one formula run both on whole arrays and, once compiled, on one row at a time.

These are the forms for arrays. `compiled.py` has those for single numbers, so a formula is written once and
prediction never loads numba.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

Formula = TypeVar("Formula", bound=Callable[..., Any])

# The formulas that the compiler has not yet been told of.
UNREGISTERED: list[Callable[..., Any]] = []


def elementwise(formula: Formula) -> Formula:
    """Mark a formula that uses only arithmetic, `abs`, this module's functions and others so marked."""
    UNREGISTERED.append(formula)
    return formula


def exp(x: Any) -> Any:
    """The result is never infinite, nor 0."""
    return np.exp(np.minimum(np.maximum(x, -700.0), 700.0))


def expm1(x: Any) -> Any:
    return np.expm1(np.minimum(x, 700.0))


def log(x: Any) -> Any:
    return np.log(x)


def log1p(x: Any) -> Any:
    return np.log1p(x)


def log1p_exp(x: Any) -> Any:
    """Return log(1 + exp(x)), for x ≤ 0."""
    return np.log1p(np.exp(x))


def erfcx(x: Any) -> Any:
    """Return exp(x²) erfc(x), for x ≥ 0."""
    from scipy import special

    return special.erfcx(x)


def maximum(x: Any, y: Any) -> Any:
    return np.maximum(x, y)


def where(test: Any, yes: Any, no: Any) -> Any:
    return np.where(test, yes, no)


def x_log_x(x: Any) -> Any:
    return x * np.log(np.where(x > 0, x, 1.0))
