"""How far the response varies beyond what its family says: φ, and the test of whether φ is 1."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import fit_columns


@dataclass(frozen=True)
class Dispersion:
    phi: float  # NaN if no degrees of freedom are left to estimate it
    df: float  # infinite if φ is known

    @property
    def estimated(self) -> bool:
        return self.df < np.inf


KNOWN, UNKNOWN = Dispersion(1.0, np.inf), Dispersion(np.nan, 0.0)
# The one-sided level of the test of overdispersion.
LEVEL = 0.001

_FOUND: WeakKeyDictionary[Design, Dispersion] = WeakKeyDictionary()


def full_dispersion(design: Design) -> Dispersion:
    """The full model's, worked out once for each design."""
    if design not in _FOUND:
        _FOUND[design] = _of_full_model(design)
    return _FOUND[design]


def _of_full_model(design: Design) -> Dispersion:
    if design.family is BINOMIAL and not design.total(lambda rows: int((rows.trials != 1).sum())):
        return KNOWN
    if design.p + design.layout.intercept >= design.n:
        return UNKNOWN
    full = fit_columns(design, np.arange(design.p)).coefficients
    df = design.n - len(full.columns) - design.layout.intercept
    statistic, squares, kurtosis = design.total(lambda rows: _pearson(rows, full))
    if design.family is GAUSSIAN or _rejects(statistic, df, 2 * df * squares / design.n + kurtosis):
        return Dispersion(statistic / df, df)
    return KNOWN


def _pearson(rows: Rows, fitted: Coefficients) -> tuple[float, float, float]:
    mean = rows.family.mean(rows.link(fitted)[0])
    variance = np.maximum(rows.family.variance(mean), 1e-300)
    squares = rows.counts * (rows.relative / rows.unit) ** 2
    kurtosis = (1 / variance - 6 * (rows.family is BINOMIAL)) / rows.trials * (variance > 1e-8)
    return rows.weights @ ((rows.y - mean) ** 2 / variance), squares.sum(), squares @ kurtosis


def _rejects(statistic: float, df: float, variance: float) -> bool:
    """X² is taken to have the shape of χ², stretched about its mean to the variance that it has."""
    if statistic <= df:
        return False
    from scipy.special import chdtri

    return statistic > df + (chdtri(df, LEVEL) - df) * np.sqrt(max(variance, 0) / (2 * df))
