"""Reruns a whole recipe on resamples, to say how well it predicts and how stable its choice is."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from regspec.assessment.bootstrap import bootstrapped
from regspec.assessment.cross_validation import cross_validated
from regspec.assessment.reruns import Outcome, Predictions, Recipe, Reruns, predicted
from regspec.errors import DataError
from regspec.language.values import Choice
from regspec.problem.sample import Sample
from regspec.problem.units import is_nested
from regspec.runtime.workers import Shared
from regspec.tuning.deviations import Deviations
from regspec.tuning.folds import require_predictable


@dataclass(frozen=True, eq=False)
class Validation:
    kind: str  # cv, holdout, bootstrap or out-of-bag
    resamples: int
    metrics: pd.DataFrame  # by metric: apparent, estimate, se
    stability: pd.DataFrame  # by term: frequency and, for a term of one column, its coefficient's mean and sd
    coefficients: pd.DataFrame  # by column: mean, sd
    notes: tuple[str, ...]
    # These two describe the rows, so a saved model leaves them out.
    deviations: Deviations | None = field(default=None, repr=False)
    held_out: pd.DataFrame | None = field(default=None, repr=False)  # see `Response.tabulated`


def validate(
    shared: Shared[Sample], recipe: Recipe, final: Outcome, scheme: Choice, seed: int, out_of_bag: bool
) -> Validation:
    """Estimate how `final`, which is the recipe's model of the whole sample, would score on new rows.

    `out_of_bag` makes a bootstrap score the rows that it leaves out, whether or not optimism would do.
    """
    sample = shared.value
    design = sample.design
    require_predictable(sample)
    _require_baselines(sample)
    reruns = Reruns(design.model)
    # Imputations have heard the response, so the rows are scored as the model would predict them.
    apparent_forecast = predicted(final, design, design.preprocessing().for_prediction(design))
    apparent = design.response.measures(design.observed, apparent_forecast).values
    if scheme.name == "bootstrap":
        found = bootstrapped(shared, recipe, reruns, scheme["times"], seed, apparent, out_of_bag)
    else:
        found = cross_validated(shared, recipe, reruns, scheme, seed)

    errors = np.where(np.isnan(found.values), np.nan, found.deviations.errors)
    columns = {"apparent": apparent, "estimate": found.values, "se": errors}
    notes = reruns.notes()
    if found.kind == "out-of-bag":
        notes.append(
            "The model fits so much noise that the correction for optimism would be too mild, so the "
            "bootstrap's scores are out-of-bag."
        )
    return Validation(
        kind=found.kind,
        resamples=reruns.fitted,
        metrics=pd.DataFrame(columns, list(design.response.metrics)),
        stability=reruns.by_term(),
        coefficients=reruns.by_column(),
        notes=tuple(notes),
        deviations=found.deviations,
        held_out=_table(sample, found.predictions) if found.predictions else None,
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


def _table(sample: Sample, predictions: list[Predictions]) -> pd.DataFrame:
    design = sample.design
    rows, eta = Predictions.joined(predictions)
    columns = design.response.tabulated(design.observed.take(rows), eta)
    return pd.DataFrame(columns, sample.rows[rows]).sort_index()
