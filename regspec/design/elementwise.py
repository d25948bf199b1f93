"""Arithmetic on whole columns gives R's answers where numpy's differ."""

from collections.abc import Callable

import numpy as np

from regspec.arrays import Bools, Floats

ELEMENTWISE: dict[str, Callable[..., Floats]] = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "expm1", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    **{"sign": np.sign, "floor": np.floor, "ceiling": np.ceil, "trunc": np.trunc, "offset": np.positive},
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "atan2": np.atan2},
    **{"%%": np.mod, "%/%": np.floor_divide, "pmin": np.minimum, "pmax": np.maximum},
}
TESTS: dict[str, Callable[..., Bools]] = {
    **{"==": np.equal, "!=": np.not_equal, "<": np.less, "<=": np.less_equal},
    **{">": np.greater, ">=": np.greater_equal, "&": np.logical_and, "|": np.logical_or},
}


def logarithm(x: Floats, base: float | None) -> Floats:
    """The result is exact at the whole powers of the base."""
    if base is None:
        return np.log(x)
    power = np.log10(x) / np.log10(base)
    whole = np.round(power)
    return np.where(base**whole == x, whole, power)


def rounded(x: Floats, digits: int) -> Floats:
    """Return the nearer of the two candidates, measured in binary, and the even one in a tie."""
    step = 10.0 ** abs(digits)
    if digits >= 0:
        scaled = x * step
        below = np.floor(scaled) / step
        above = np.ceil(scaled) / step
    else:
        scaled = x / step
        below = np.floor(scaled) * step
        above = np.ceil(scaled) * step
    excess = (x - below) - (above - x)
    return np.where((excess < 0) | ((excess == 0) & (np.floor(scaled) % 2 == 0)), below, above)


def as_typed(x: Floats, doubtful: Bools) -> Floats:
    """Single precision holds 0.2 as 0.200000003. Where `doubtful`, such a fraction becomes 0.2 again."""
    if not doubtful.any():
        return x
    single = x.astype(np.float32)
    typed = x.copy()
    doubtful = doubtful & (single == x) & (x % 1 != 0)
    distinct, which = np.unique(single[doubtful], return_inverse=True)
    typed[doubtful] = distinct.astype(str).astype(float)[which]
    return typed
