"""Responses such as log(y), and the way back to y."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats
from regspec.language.syntax import Call, Expr, ungrouped


@dataclass(frozen=True)
class Inverse:
    """The mean of y is that of value(prediction + residual) over the training residuals (Duan, 1983).

    For these functions it takes one number, the smearing: the average of `smear` of the residuals.
    """

    value: Callable[[Floats], Floats]
    smear: Callable[[Floats], Floats]
    mean: Callable[[Floats, float], Floats]


def _power(base: float, less: float = 0.0) -> Inverse:
    return Inverse(lambda v: base**v - less, lambda e: base**e, lambda v, smearing: base**v * smearing - less)


def _square(values: Floats) -> Floats:
    return np.maximum(values, 0) ** 2


INVERSES = {
    "log": _power(np.e),
    "log2": _power(2.0),
    "log10": _power(10.0),
    "log1p": Inverse(np.expm1, np.exp, _power(np.e, 1.0).mean),
    "sqrt": Inverse(_square, np.square, lambda v, smearing: _square(v) + smearing),
}


def undone(response: Expr) -> tuple[Expr, Inverse | None]:
    """What is inside such a function, and its inverse. Any other response comes back with None."""
    response = ungrouped(response)
    if isinstance(response, Call) and response.function in INVERSES and len(response.operands) == 1:
        return ungrouped(response.operands[0]), INVERSES[response.function]
    return response, None
