"""How far the response varies beyond what its family says: φ, and the test of whether φ is 1."""

from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from regspec.arrays import Floats
from regspec.families.glm import GLM
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import fit_columns

# The one-sided level of the test of overdispersion.
LEVEL = 0.001
# A row with less variance than this is separated, and says nothing of the dispersion.
CERTAIN = 1e-8


@dataclass(frozen=True)
class Dispersion:
    phi: float  # NaN if no degrees of freedom are left to estimate it
    df: float  # infinite if φ is known
    overfitted: bool = False  # the model has fitted the outlying rows, so φ is far too small

    @property
    def estimated(self) -> bool:
        return self.df < np.inf


UNIT, UNKNOWN = Dispersion(1.0, np.inf), Dispersion(np.nan, 0.0)

_FOUND: WeakKeyDictionary[Design, Dispersion] = WeakKeyDictionary()


def full_dispersion(design: Design, full: Coefficients | None = None) -> Dispersion:
    """The full model's, worked out once for each design. A caller may have that model already."""
    if design not in _FOUND:
        _FOUND[design] = _of_full_model(design, full)
    return _FOUND[design]


def choosing_dispersion(design: Design) -> Dispersion:
    """What scales the comparison of candidates."""
    return UNKNOWN if (full := full_dispersion(design)).overfitted else full


def model_dispersion(design: Design, fitted: Coefficients, is_full: bool) -> Dispersion:
    """What scales one unpenalised model's errors and tests."""
    if design.family.dispersion in ("profiled", "pearson"):
        return _pearson(design, fitted)[0]
    if not np.isnan((found := full_dispersion(design, fitted if is_full else None)).phi):
        return found
    phi, df = float(design.deviances(fitted)[0]) / design.n, _spare(design, fitted)
    return Dispersion(phi, df) if phi > 1 and df > 0 else UNIT


def overdispersion_notes(design: Design) -> list[str]:
    """Where the test has been needed, and has rejected."""
    found, name = _FOUND.get(design, UNKNOWN), design.family.name
    if design.family.dispersion != "auto" or not 0 < found.df < np.inf:
        return []
    return [
        f"The response is overdispersed: it varies {found.phi:.3g} times as much as a {name} model allows, "
        f"and errors, tests and criteria allow for that. family={name}(dispersion=1) turns this off."
    ]


def _is_known(design: Design) -> bool:
    family = design.family
    if family.dispersion == "auto" and family.response == "binary":
        return not design.total(lambda rows: (rows.trials != 1).sum())
    return not isinstance(family.dispersion, str)


def _of_full_model(design: Design, full: Coefficients | None) -> Dispersion:
    written = design.family.dispersion
    if _is_known(design):
        return UNIT if isinstance(written, str) else Dispersion(written, np.inf)
    if full is None:
        if design.p + design.intercepts >= design.n:
            return UNKNOWN
        full = fit_columns(design, np.arange(design.p)).coefficients
    found, variance = _pearson(design, full)
    if design.family.quadratic or not found.df:
        return found
    edges, certain = design.total(partial(_edge_rows, full))
    found = UNIT if written == "auto" and not _rejects(found, variance) else found
    # Rows at an edge, such as zeros, cost no columns to fit, which leaves the columns for the others.
    df = _spare(design, full)
    crowded = design.wide and edges > (0 if found.estimated else df / 2)
    return replace(found, overfitted=bool(crowded or certain >= df))


def at_edges(rows: Rows) -> Floats:
    """Each row's count where its response is at an edge of the family's range, and otherwise 0."""
    assert isinstance(rows.family, GLM)
    return rows.counts * (rows.family.edges(rows.y) != 0)


def _edge_rows(fitted: Coefficients, rows: Rows) -> tuple[float, float]:
    """How many rows are at an edge of the response's range, and how many of those are separated."""
    family = rows.family
    assert isinstance(family, GLM)
    at_edge = at_edges(rows)
    variance = family.variance(family.mean(rows.link(fitted)[0]))
    return float(at_edge.sum()), float(at_edge @ (variance * rows.trials <= CERTAIN))


def _spare(design: Design, fitted: Coefficients) -> float:
    return design.n - len(fitted.columns) - design.intercepts


def _pearson(design: Design, fitted: Coefficients) -> tuple[Dispersion, float]:
    """X²/df, and the variance of X² if φ is 1."""
    if (df := _spare(design, fitted)) <= 0:
        return UNKNOWN, 0.0
    if design.family.quadratic:
        return Dispersion(float(design.deviances(fitted)[0]) / df, df), 0.0
    statistic, squares, kurtosis = design.total(partial(_pearson_sums, fitted))
    return Dispersion(statistic / df, df), 2 * df * squares / design.n + kurtosis


def _pearson_sums(fitted: Coefficients, rows: Rows) -> tuple[float, float, float]:
    family = rows.family
    assert isinstance(family, GLM)
    mean = family.mean(rows.link(fitted)[0])
    variance, squares = family.variance(mean), rows.counts * (rows.relative / rows.unit) ** 2
    statistic = rows.weights @ ((rows.y - mean) ** 2 / np.maximum(variance, 1e-300))
    varies = variance * rows.trials > CERTAIN
    kurtosis = (squares / rows.trials)[varies] @ family.kurtosis(mean[varies])
    return float(statistic), float(squares.sum()), float(kurtosis)


def _rejects(found: Dispersion, variance: float) -> bool:
    """X² is taken to have the shape of χ², stretched about its mean to the variance that it has."""
    if found.phi <= 1:
        return False
    from scipy.special import chdtri

    df = found.df
    return found.phi > 1 + (chdtri(df, LEVEL) / df - 1) * np.sqrt(max(variance, 0) / (2 * df))
