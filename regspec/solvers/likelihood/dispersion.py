"""This estimates how far the response varies beyond what its family says, φ, and tests whether φ is 1.

The dispersion φ is the response's variance as a multiple of the family's own. A family's `dispersion` is a
number if φ is known. Otherwise φ is estimated by Pearson's statistic over its degrees of freedom, X²/df
(McCullagh and Nelder, 1989). Under "auto" that estimate is used only if a test rejects φ = 1.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec.arrays import Floats
from regspec.families.glm import GLM
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import fit_columns

# The one-sided level of the test of overdispersion.
OVERDISPERSION_LEVEL = 0.001
# A row with less variance than this is separated, and says nothing of the dispersion.
SEPARATED_VARIANCE = 1e-8


@dataclass(frozen=True)
class Dispersion:
    """A value of φ comes with the degrees of freedom on which it was estimated."""

    phi: float  # NaN if no degrees of freedom are left to estimate it
    df: float  # infinite if φ is known
    overfitted: bool = False  # the model has fitted the outlying rows, so φ is far too small

    @property
    def estimated(self) -> bool:
        return self.df < np.inf


UNIT_DISPERSION = Dispersion(1.0, np.inf)
NOT_ESTIMABLE = Dispersion(np.nan, 0.0)


def full_dispersion(design: Design) -> Dispersion:
    """Return the dispersion of the model with every column."""
    # Demeaning serves every least-squares model, but under any other loss it serves only one.
    return (design if design.family.quadratic else design.original).once(_of_full_model)


def choosing_dispersion(design: Design) -> Dispersion:
    """Return the dispersion that scales the comparison of candidates: the full model's, if that is sound."""
    full = full_dispersion(design)
    return NOT_ESTIMABLE if full.overfitted else full


def model_dispersion(design: Design, model: Coefficients, is_full: bool) -> Dispersion:
    """Return the dispersion that scales one unpenalised model's classical errors and tests."""
    if design.family.dispersion in ("profiled", "pearson"):
        return _pearson(design, model)[0]
    full = _of_full_model(design, model) if is_full else full_dispersion(design)
    if not np.isnan(full.phi):
        return full
    # The full model leaves no degrees of freedom, so this model's own mean deviance stands for φ.
    phi = float(design.deviances(model)[0]) / design.n
    df = _residual_df(design, model)
    return Dispersion(phi, df) if phi > 1 and df > 0 else UNIT_DISPERSION


def has_free_dispersion(design: Design) -> bool:
    """Say whether φ is to be estimated: by the family's nature, or since the full model is overdispersed."""
    written = design.family.dispersion
    if written == "auto":
        return is_overdispersed(design, choosing_dispersion(design))
    return isinstance(written, str)


def smoothed_dispersion(design: Design, model: Coefficients, edf: float) -> Dispersion:
    """Return the dispersion of a model with curves, which has this effective number of parameters."""
    if has_free_dispersion(design):
        return _pearson(design, model, design.n - edf)[0]
    return UNIT_DISPERSION if design.family.dispersion == "auto" else full_dispersion(design)


def is_overdispersed(design: Design, dispersion: Dispersion) -> bool:
    """Say whether this dispersion was estimated because the test rejected φ = 1."""
    return design.family.dispersion == "auto" and 0 < dispersion.df < np.inf


def overdispersion_notes(design: Design, dispersion: Dispersion) -> list[str]:
    """Return a note if the test rejected."""
    if not is_overdispersed(design, dispersion):
        return []
    name = design.family.name
    return [
        f"The response is overdispersed: it varies {dispersion.phi:.3g} times as much as a {name} model "
        f"allows, and errors, tests and criteria allow for that. family={name}(dispersion=1) turns this off."
    ]


def _of_full_model(design: Design, full: Coefficients | None = None) -> Dispersion:
    """Return the full model's dispersion. That model is fitted here, unless the caller has it already."""
    written = design.family.dispersion
    if not isinstance(written, str):
        return Dispersion(written, np.inf)
    if written == "auto" and _has_single_trials(design):
        return UNIT_DISPERSION
    if full is None:
        if design.p + design.null_size >= design.n:
            return NOT_ESTIMABLE
        full = fit_columns(design, np.arange(design.p)).coefficients
    found, variance = _pearson(design, full)
    if design.family.quadratic or not found.df:
        return found
    if written == "auto" and not _rejects(found, variance):
        found = UNIT_DISPERSION
    return replace(found, overfitted=_is_overfitted(design, full, found))


def _has_single_trials(design: Design) -> bool:
    """Say whether the response is one yes or no a row, which can show nothing of a dispersion."""
    if not design.family.dispersion_needs_trials:
        return False
    return not design.total(lambda rows: (rows.trials != 1).sum())


def _is_overfitted(design: Design, full: Coefficients, found: Dispersion) -> bool:
    """Say whether the full model has so many columns for its informative rows that its φ is far too small.

    Rows at an edge of the response's range, such as zero counts, cost no columns to fit. That leaves the
    columns to fit the other rows too closely.
    """
    at_edge, separated = design.total(partial(_edge_counts, full))
    df = _residual_df(design, full)
    most_at_edge = 0 if found.estimated else df / 2
    return bool((design.wide and at_edge > most_at_edge) or (separated >= df and not design.absorbed))


def at_edges(rows: Rows) -> Floats:
    """Return each row's count where its response is at an edge of the family's range, and otherwise 0."""
    assert isinstance(rows.family, GLM)
    return np.where(rows.family.edges(rows.y) != 0, rows.counts, 0.0)


def _edge_counts(model: Coefficients, rows: Rows) -> tuple[float, float]:
    """Return how many rows are at an edge of the response's range, and how many of those are separated."""
    family = rows.family
    assert isinstance(family, GLM)
    counts = at_edges(rows)
    variance = family.variance(family.mean(rows.link(model)[0]))
    return float(counts.sum()), float(counts[variance * rows.trials <= SEPARATED_VARIANCE].sum())


def _residual_df(design: Design, model: Coefficients) -> float:
    """Return the number of rows less the number of the model's coefficients."""
    return design.n - len(model.columns) - design.null_size - design.original.uninformative


def _pearson(design: Design, model: Coefficients, df: float | None = None) -> tuple[Dispersion, float]:
    """Return X²/df for Pearson's statistic X², and the variance that X² has if φ is 1."""
    if df is None:
        df = _residual_df(design, model)
    if df <= 0:
        return NOT_ESTIMABLE, 0.0
    if design.family.quadratic:
        return Dispersion(float(design.deviances(model)[0]) / df, df), 0.0
    statistic, squared_weights, kurtosis = design.total(partial(_pearson_sums, model))
    return Dispersion(statistic / df, df), 2 * df * squared_weights / design.n + kurtosis


def _pearson_sums(model: Coefficients, rows: Rows) -> tuple[float, float, float]:
    """Return some rows' share of X², of the squared weights, and of the excess kurtosis."""
    family = rows.family
    assert isinstance(family, GLM)
    mean = family.mean(rows.link(model)[0])
    variance = family.variance(mean)
    statistic = rows.weights @ ((rows.y - mean) ** 2 / np.maximum(variance, 1e-300))
    squared_weights = rows.counts * (rows.relative / rows.unit) ** 2
    varies = variance * rows.trials > SEPARATED_VARIANCE
    kurtosis = (squared_weights / rows.trials)[varies] @ family.kurtosis(mean[varies])
    return float(statistic), float(squared_weights.sum()), float(kurtosis)


def _rejects(found: Dispersion, variance: float) -> bool:
    """Say whether X² is too large for φ = 1.

    Small counts make X² vary more than χ² does, and would trip the usual test. So the critical value of χ²
    is moved away from its mean by the ratio of the two standard deviations.
    """
    if found.phi <= 1:
        return False
    from scipy.special import chdtri

    usual_excess = chdtri(found.df, OVERDISPERSION_LEVEL) / found.df - 1
    return found.phi > 1 + usual_excess * np.sqrt(max(variance, 0) / (2 * found.df))
