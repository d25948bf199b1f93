"""The table of a path has each candidate with its size, its score and the customary criteria."""

import numpy as np

from regspec.arrays import Floats
from regspec.errors import listing
from regspec.fitting.estimation import Estimate
from regspec.problem.design import Design
from regspec.problem.sampling import Sampling
from regspec.solvers.likelihood.dispersion import full_dispersion, overdispersion_notes
from regspec.tuning.fit_term import sampled_term
from regspec.tuning.information import (
    Information,
    absorbed_columns,
    error_variance,
    has_cheap_full_model,
    is_saturated,
    likelihood_scores,
    perfect_fit,
    quasi_scores,
    total_squares,
)


def path_table(design: Design, found: Estimate) -> dict[str, object]:
    """Return the table's columns."""
    pick = found.selected.pick
    path = pick.path
    deviance = path.deviance.copy()
    averaged = path.shortlist and path.shortlist.averaged
    if (found.plan.estimator.searches_own_fits or design.blocks) and not averaged:
        deviance[pick.index] = found.selected.solution.deviance
    table: dict[str, object] = {**path.labels, "size": path.size}
    if path.terms is not None:
        table["terms"] = [np.flatnonzero(terms) for terms in path.terms]
    elif path.df is not None:
        table["df"] = path.df
    table |= {"deviance": deviance, "score": pick.score, "score_se": pick.score_se}
    is_least_squares = design.family.quadratic and not (design.blocks or design.layout.curves)
    if design.blocks and (own := found.plan.estimator.likelihood(design)):
        table["deviance"] = own.scale.of(deviance) + own.constant  # −2 log L, as lme4's deviance is
    if is_least_squares:
        table["R2"] = 1 - deviance / max(total_squares(design), 1e-300)
    elif design.family.quadratic and not design.blocks:
        # With curves the deviance includes their penalty, so R² needs the residuals themselves.
        squares = np.repeat(design.deviances(found.selected.solution.coefficients), len(deviance))
        if others := [index for index in range(len(deviance)) if index != pick.index]:
            squares[others] = design.deviances(path.coefficients.take(others))
        table["R2"] = 1 - squares / max(total_squares(design), 1e-300)
    if path.df is None:
        return table
    table |= likelihood_scores(design, found.plan.estimator, deviance, path.df)
    if _shows_scaled_criteria(design, found):
        table |= quasi_scores(design, found.plan.estimator, deviance, path.df)
    if is_least_squares:
        table |= _least_squares_scores(design, found, deviance, path.df)
    return table


def _shows_scaled_criteria(design: Design, found: Estimate) -> bool:
    """QAIC compares the candidates of one path, which share a divisor. It would mislead between plain fits,
    each with its own. The divisor needs the full model, which can cost more than a whole penalised path."""
    spec = found.plan.spec
    dispersion = design.family.dispersion
    if not isinstance(dispersion, str) and dispersion != 1:
        return True
    if _is_scaled(found):
        return True
    if not design.sampling.independent:
        return False
    if spec["select"]:
        return True
    return bool(spec.method) and dispersion == "pearson" and has_cheap_full_model(design)


def _is_scaled(found: Estimate) -> bool:
    """Say whether the choice was made by a criterion that a dispersion or a design effect would scale."""
    criterion = found.plan.criterion
    return isinstance(criterion, Information) and criterion.name != "L0"


def _least_squares_scores(design: Design, found: Estimate, squares: Floats, df: Floats) -> dict[str, Floats]:
    spec = found.plan.spec
    n = design.n
    floor = perfect_fit(design)
    variance = max(total_squares(design), 1e-300) / (n - min(design.null_size, 1))
    with np.errstate(divide="ignore"):
        mean_squares = np.maximum(squares, floor) / np.maximum(n - df - design.null_size, 0)
    columns: dict[str, Floats] = {"adjR2": 1 - mean_squares / variance}
    by_cp = spec.criterion is not None and spec.criterion.name == "Cp"
    if (spec["penalty"] and not by_cp) or not design.tall or is_saturated(design, None):
        return columns
    if not spec["penalty"] and df[-1] == design.p:
        # The last candidate is the full model, so that need not be fitted again.
        sigma2 = max(float(squares[-1]), floor) / (n - design.p - design.null_size)
    else:
        sigma2 = error_variance(design)
    if _is_scaled(found):
        sigma2 *= sampled_term(design, found.plan.estimator).divisor
    columns["Cp"] = (np.maximum(squares, floor) + 2 * (df + absorbed_columns(design)) * sigma2) / n
    columns["mallows_cp"] = squares / sigma2 - n + 2 * (df + design.null_size)
    return columns


def scaling_notes(design: Design, found: Estimate) -> list[str]:
    """Return notes on what the comparison of the candidates has allowed for."""
    notes = []
    may_be_overdispersed = design.family.dispersion == "auto" and not design.blocks
    if may_be_overdispersed and (found.plan.spec["select"] or _is_scaled(found)):
        notes += overdispersion_notes(design, full_dispersion(design))
    if _is_scaled(found) and (own := found.plan.estimator.criterion_scale(found.design)):
        notes += own.notes
    if _is_scaled(found) and (allowed_for := _allowed_for(design.sampling)):
        effect = sampled_term(design, found.plan.estimator).divisor
        notes.append(
            f"The criterion allows for {listing(allowed_for)}, whose design effect is {effect:.3g}. "
            "se=classical turns this off."
        )
    elif _is_scaled(found) and design.sampling.clustered:
        notes.append("Under se=classical the criterion treats the rows of a cluster as independent.")
    return notes


def _allowed_for(sampling: Sampling) -> list[str]:
    """Return what a criterion's design effect stands for."""
    if sampling.se == "classical":
        return []
    features = {
        "the clusters": sampling.clustered,
        "the order in time": sampling.ordered,
        "the unequal weights": sampling.weighted,
    }
    return [name for name, is_present in features.items() if is_present]
