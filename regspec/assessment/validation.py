"""Validation reruns a whole recipe on resamples, to say how well it predicts and how stable it is."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.assessment.bootstrap import bootstrapped
from regspec.assessment.cross_validation import FEWEST_SPANS, cross_validated, held_out_estimates
from regspec.assessment.overlap import error_factors
from regspec.assessment.reruns import Outcome, Predictions, Recipe, Reruns, ValidatedMetrics, predicted
from regspec.errors import DataError
from regspec.language.values import Choice
from regspec.problem.sample import Sample
from regspec.problem.units import is_nested
from regspec.responses.limits import with_limits
from regspec.responses.response import Response
from regspec.runtime.workers import Shared
from regspec.tuning.deviations import Deviations
from regspec.tuning.folds import require_predictable


@dataclass(frozen=True, eq=False)
class Validation:
    kind: str  # cv, holdout, bootstrap or out-of-bag
    resamples: int
    metrics: pd.DataFrame  # by metric: apparent, estimate, se, lower, upper and any horizon
    stability: pd.DataFrame  # by term: frequency and, for a term of one column, its coefficient's mean and sd
    coefficients: pd.DataFrame  # by column: mean, sd
    notes: tuple[str, ...]
    # These two describe the rows, so a saved model leaves them out.
    deviations: Deviations | None = field(default=None, repr=False)
    held_out: pd.DataFrame | None = field(default=None, repr=False)  # see `Response.tabulated`


def validate(
    shared: Shared[Sample],
    recipe: Recipe,
    final: Outcome,
    scheme: Choice,
    seed: int,
    out_of_bag: bool,
    scoring: Response | None = None,
) -> Validation:
    """Estimate how `final`, which is the recipe's model of the whole sample, would score on new rows.

    `out_of_bag` makes a bootstrap score the rows that it leaves out, whether or not optimism would do.
    `scoring` takes the place of the response in judging predictions.
    """
    sample = shared.value
    design = sample.design
    scoring = scoring or design.response
    require_predictable(sample)
    _require_baselines(sample)
    reruns = Reruns(design.model)
    # Imputations have heard the response, so the rows are scored as the model would predict them.
    apparent_forecast = predicted(final, scoring, design, design.preprocessing().for_prediction(design))
    apparent = scoring.measures(design.observed, apparent_forecast).values
    if scheme.name == "bootstrap":
        found = bootstrapped(shared, recipe, scoring, reruns, scheme["times"], seed, apparent, out_of_bag)
        if found.kind == "bootstrap":
            found = _with_apparent_errors(sample, scoring, scheme, found, apparent_forecast)
    else:
        found = cross_validated(shared, recipe, scoring, reruns, scheme, seed)
    return validation_of(sample, scoring, reruns, apparent, found)


def _with_apparent_errors(
    sample: Sample, scoring: Response, scheme: Choice, found: ValidatedMetrics, forecast: Floats
) -> ValidatedMetrics:
    """The optimism varies less than the apparent score that it corrects, if that is near its bound."""
    rows = np.arange(len(sample.rows))
    apparent = held_out_estimates(sample, scoring, scheme, [rows], [[Predictions(rows, forecast)]])
    return replace(
        found, deviations=Deviations((*found.deviations.estimates, *apparent.deviations.estimates))
    )


def scores_its_training_rows(kind: str, sample: Sample) -> bool:
    """Say whether rows that score one model have trained another, which is scored on the first one's rows."""
    return kind in ("cv", "bootstrap") and not sample.design.sampling.ordered


def validation_of(
    sample: Sample, scoring: Response, reruns: Reruns, apparent: Floats, found: ValidatedMetrics
) -> Validation:
    """Tabulate what the reruns found. This needs none of the sample's columns."""
    errors = np.where(np.isnan(found.values), np.nan, found.deviations.errors)
    if scores_its_training_rows(found.kind, sample):
        errors = errors * error_factors(scoring.metrics, apparent, found.values)
    units = np.full(len(errors), _independent_units(sample, found))
    if sample.design.sampling.ordered:
        # An error that is mostly drift is known only as well as a few spans of time can show it.
        spans = max(len(found.predictions), FEWEST_SPANS)
        units = np.minimum(units, 1 + found.deviations.degrees_of_freedom(spans - 1))
    metrics = with_limits(scoring, found.values, errors, units)
    metrics.insert(0, "apparent", apparent)
    notes = [*reruns.notes(), *scoring.undefined_notes(found.values)]
    if found.kind == "out-of-bag":
        notes.append(
            "The model fits so much noise that the correction for optimism would be too mild, so the "
            "bootstrap's scores are out-of-bag."
        )
    return Validation(
        kind=found.kind,
        resamples=reruns.fitted,
        metrics=metrics,
        stability=reruns.by_term(),
        coefficients=reruns.by_column(),
        notes=tuple(notes),
        deviations=found.deviations,
        held_out=_table(sample, scoring, found.predictions) if found.predictions else None,
    )


def _require_baselines(sample: Sample) -> None:
    """Refuse to score a risk for rows whose whole stratum, and so its baseline hazard, is held out."""
    design = sample.design
    if not design.response.forecast_needs_training or design.follow_up is None or design.sampling.ordered:
        return
    if sample.units.grouped and is_nested(design.follow_up.stratum, sample.units.codes):
        raise DataError(
            f"Cannot validate the risk at horizon=: each stratum lies within one {sample.units.noun}, so a "
            "held-out row has no baseline hazard. Leave horizon= out, to validate the concordance."
        )


def _independent_units(sample: Sample, found: ValidatedMetrics) -> float:
    """Return how many independent units the errors were estimated from: groups, runs of time, or rows."""
    scored = np.arange(len(sample.rows))
    if found.kind == "holdout":
        scored = found.predictions[0].rows
    periods = sample.design.sampling.periods
    if periods is not None:
        return float(np.ceil(np.sqrt(len(np.unique(periods[scored])))))
    if sample.units.grouped:
        # A group's share of the variance grows as the square of its size, so a few large ones may decide it.
        shares = np.bincount(sample.units.codes[scored], sample.design.weights[scored]) ** 2
        return max(float(shares.sum() ** 2 / (shares @ shares)), 2)
    return float(sample.design.counts[scored].sum())


def _table(sample: Sample, scoring: Response, predictions: list[Predictions]) -> pd.DataFrame:
    design = sample.design
    rows, eta = Predictions.joined(predictions)
    columns = scoring.tabulated(design.observed.take(rows), eta)
    return pd.DataFrame(columns, sample.rows[rows]).sort_index()
