"""validate=cv and validate=holdout score rows that were held out of the whole recipe."""

from functools import partial

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.assessment.reruns import Failure, Outcome, Predictions, Recipe, Reruns, ValidatedMetrics, rerun
from regspec.language.values import Choice
from regspec.problem.sample import Sample
from regspec.responses.metrics import BY_RANK
from regspec.responses.response import Response
from regspec.runtime.workers import Shared, map_resamples
from regspec.tuning.deviations import Influences, case_shares, deviations_of, mean_leverages, pair_shares
from regspec.tuning.folds import VALIDATION, held_out

# Under order=, drift shows between folds or, if they are fewer, between so many spans of held-out time.
FEWEST_SPANS = 4


def cross_validated(
    shared: Shared[Sample], recipe: Recipe, scoring: Response, reruns: Reruns, scheme: Choice, seed: int
) -> ValidatedMetrics:
    """Score each repeat's held-out predictions, and average the scores and influences over the repeats."""
    sample = shared.value
    splits = held_out(sample, scheme, seed, VALIDATION)
    every_fold = [rows for folds in splits for rows in folds]
    etas = iter(reruns.count(map_resamples(partial(_hold_out, recipe, scoring), shared, every_fold)))
    reruns.require_most()
    repeats = [
        [Predictions(rows, eta) for rows in folds if (eta := next(etas)) is not None] for folds in splits
    ]
    return held_out_estimates(sample, scoring, scheme, splits[0], repeats)


def held_out_estimates(
    sample: Sample,
    scoring: Response,
    scheme: Choice,
    first_folds: list[Ints],
    repeats: list[list[Predictions]],
) -> ValidatedMetrics:
    """Average the scores of each repeat's predictions. `first_folds` are the first repeat's folds."""
    repeats = [predicted for predicted in repeats if predicted]
    values = np.zeros(len(scoring.metrics))
    sums = np.zeros((2, len(values), len(sample.rows)))
    for predicted in repeats:
        scores, influences = _scored(sample, scoring, predicted)
        values += scores
        sums += influences
    fold_of = np.full(len(sample.rows), -1)
    for fold, rows in enumerate(first_folds):
        fold_of[rows] = fold
    periods = sample.design.sampling.periods
    if periods is not None and len(first_folds) < FEWEST_SPANS:
        fold_of = _spans(periods, fold_of >= 0)
    deviations = deviations_of(Influences(*sums / len(repeats)), sample.design, sample.units, fold_of)
    return ValidatedMetrics(scheme.name, values / len(repeats), deviations, repeats[0])


def _spans(periods: Ints, held: Bools) -> Ints:
    """Return each held-out row's span of time, and −1 for the others."""
    first = periods[held].min()
    return np.where(held, (periods - first) * FEWEST_SPANS // (periods[held].max() - first + 1), -1)


def _hold_out(
    recipe: Recipe, scoring: Response, sample: Sample, held: Ints
) -> tuple[Outcome, Floats] | Failure:
    return rerun(recipe, scoring, sample.take(sample.design.training_rows(held)), sample.design.take(held))


def _scored(sample: Sample, scoring: Response, folds: list[Predictions]) -> tuple[Floats, Influences]:
    """Return one repeat's metrics, and the influences on them of all the sample's rows."""
    design = sample.design
    rows, eta = Predictions.joined(folds)
    observed = design.observed.take(rows)
    forecast = scoring.pooled(observed, eta)
    values, of_rows = scoring.measures(observed, forecast)
    by_fold = np.split(forecast, np.cumsum([len(fold.rows) for fold in folds[:-1]], dtype=int), axis=-1)
    folds = [Predictions(fold.rows, own) for fold, own in zip(folds, by_fold, strict=True)]
    influences = Influences(*np.zeros((2, len(values), len(design.y))))
    influences.values[:, rows] = of_rows
    influences.leverages[:, rows] = mean_leverages(design, sample.units, rows)
    for at, name in enumerate(scoring.metrics):
        if name in BY_RANK:
            values[at], influences.values[at], influences.leverages[at] = _by_fold(
                sample, scoring, name, folds
            )
    return values, influences


def _by_fold(
    sample: Sample, scoring: Response, metric: str, folds: list[Predictions]
) -> tuple[float, Floats, Floats]:
    """Return the mean over folds of a metric of ranks, and each row's influence and leverage.

    Influences within a fold sum to 0, so they miss how far that fold lies from the others. If it has one
    event or one cluster, that is nearly all of its error. So its cases carry that distance too.
    """
    design = sample.design
    influences = np.zeros(len(design.y))
    leverages = np.zeros(len(design.y))
    measures = [(rows, scoring.measure(metric, design.observed.take(rows), eta)) for rows, eta in folds]
    # A fold with no pair to rank has no score.
    scored = [(rows, found) for rows, found in measures if np.isfinite(found.value)]
    if not scored:
        return np.nan, influences, leverages
    sizes = np.array([design.weights[rows].sum() for rows, _ in scored])
    shares = sizes / sizes.sum()
    mean = float(shares @ [found.value for _, found in scored])
    own = pair_shares(design, sample.units)
    for (rows, found), share in zip(scored, shares, strict=True):
        leverages[rows] = share * case_shares(design, metric, rows)
        influences[rows] = share * own[rows] * found.influence + leverages[rows] * (found.value - mean)
    return mean, influences, leverages
