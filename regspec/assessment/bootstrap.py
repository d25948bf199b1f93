"""The bootstrap takes the optimism off the apparent score (Efron, 1983), or else scores out of bag.

A resample's optimism is its model's score on the resample less its score on the original rows. About 63%
of those are in the resample, so a model that fits much noise looks good on them too. Such a model is
scored on the rows that were not drawn.
"""

import warnings
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.assessment.reruns import Failure, Outcome, Predictions, Recipe, Reruns, ValidatedMetrics, rerun
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.responses.metrics import BY_RANK
from regspec.responses.response import Response
from regspec.runtime.workers import Shared, map_resamples
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.tuning.deviations import Deviations
from regspec.tuning.folds import VALIDATION, bootstrap_counts, bootstrap_resample, generator

# The out-of-bag predictions of this many draws are kept. They decide whether optimism will do, and serve
# for plots and prediction intervals.
FIRST_DRAWS = 20
# Optimism fails once the models keep less than this share of the apparent AUC's lead over ½ on the rows
# that they left out. About there, it overstates the AUC by as much as out-of-bag scores understate it.
LEAST_KEPT_LEAD = 0.5


class Draw(NamedTuple):
    scores: Floats  # by metric: the optimism, or the out-of-bag score
    left_out: Predictions | None  # only in the first draws, and only if some row was not drawn


def bootstrapped(
    shared: Shared[Sample],
    recipe: Recipe,
    scoring: Response,
    reruns: Reruns,
    times: int,
    seed: int,
    apparent: Floats,
    out_of_bag: bool,
) -> ValidatedMetrics:
    design = shared.value.design

    def run(numbers: range, out_of_bag: bool) -> list[Draw | None]:
        return reruns.count(map_resamples(partial(_draw, recipe, scoring, seed, out_of_bag), shared, numbers))

    # A model with random effects has memorised every group that was drawn.
    out_of_bag = out_of_bag or bool(design.blocks) or _is_wide_in_clusters(design)
    draws = run(range(times)[:FIRST_DRAWS], out_of_bag)
    kept = [draw.left_out for draw in draws if draw and draw.left_out]
    if not out_of_bag and _optimism_fails(design, scoring, kept, apparent):
        out_of_bag = True
        draws = [
            draw and draw._replace(scores=_left_out_scores(design, scoring, draw.left_out)) for draw in draws
        ]
    if times > FIRST_DRAWS:
        draws += run(range(FIRST_DRAWS, times), out_of_bag)
    reruns.require_most()

    mean, deviations = _over_draws(draws, len(apparent))
    if out_of_bag:
        return ValidatedMetrics("out-of-bag", mean, deviations, kept)
    return ValidatedMetrics("bootstrap", apparent - mean, deviations, kept)


def _draw(
    recipe: Recipe, scoring: Response, seed: int, out_of_bag: bool, sample: Sample, number: int
) -> tuple[Outcome, Draw] | Failure:
    design = sample.design
    counts = bootstrap_counts(sample, generator(seed, VALIDATION, number))
    resample, drawn = bootstrap_resample(sample, counts)
    attempt = rerun(recipe, scoring, resample, design)
    if isinstance(attempt, Failure):
        return attempt
    outcome, eta = attempt
    left = np.flatnonzero(counts == 0)
    left_out = Predictions(left, eta[..., left]) if len(left) else None
    if out_of_bag:
        scores = _left_out_scores(design, scoring, left_out)
    else:
        on_resample = scoring.measures(resample.design.observed, eta[..., drawn]).values
        scores = on_resample - scoring.measures(design.observed, eta).values
    return outcome, Draw(scores, left_out if number < FIRST_DRAWS else None)


def _left_out_scores(design: Rows, scoring: Response, left_out: Predictions | None) -> Floats:
    if left_out is None:
        return np.full(len(scoring.metrics), np.nan)
    return scoring.measures(design.observed.take(left_out.rows), left_out.eta).values


def _is_wide_in_clusters(design: Rows) -> bool:
    """Say whether there are enough columns to memorise the clusters: more than one for every two.

    A column counts by the share of its variance that lies between clusters.
    """
    from scipy.sparse import csr_array

    clusters = design.sampling.clusters
    if clusters is None:
        return False
    share = design.weights / design.weight
    sizes = np.bincount(clusters, share)
    averaging = csr_array((share / sizes[clusters], (clusters, np.arange(len(clusters)))))
    mean, variance = (values[:-1] for values in design.marginals())
    between = sizes @ (averaging @ design.x) ** 2 - mean**2
    varies = design.spread[:-1] > 0
    return bool(np.sum(between[varies] / np.maximum(variance[varies], 1e-12)) > len(sizes) / 2)


def _optimism_fails(
    design: Rows, scoring: Response, predictions: list[Predictions], apparent: Floats
) -> bool:
    """Say whether the models keep too little of their apparent skill on the rows that they left out.

    It is scores of ranks and of classes that fail. The optimism of a squared error or the like holds on
    noise too, while its out-of-bag score is far too harsh.
    """
    metrics = scoring.metrics
    for at, metric in enumerate(metrics):
        if metric in BY_RANK:
            lead = _mean_score(design, scoring, metric, predictions) - 0.5
            return bool(lead < LEAST_KEPT_LEAD * (apparent[at] - 0.5))
    if "accuracy" not in metrics:
        return False
    eta = design.link(fit_columns(design, np.arange(0)).coefficients)[0]
    without_terms = [Predictions(rows, eta[..., rows]) for rows, _ in predictions]
    null_deviance = _mean_score(design, scoring, "deviance", without_terms)
    return _mean_score(design, scoring, "deviance", predictions) > null_deviance


def _mean_score(design: Rows, scoring: Response, metric: str, predictions: list[Predictions]) -> float:
    """Return the mean over the draws that have a score, or NaN if none has."""
    with np.errstate(all="ignore"):
        scores = [scoring.measure(metric, design.observed.take(rows), eta) for rows, eta in predictions]
    values = [score.value for score in scores if np.isfinite(score.value)]
    return float(np.mean(values)) if values else np.nan


def _over_draws(draws: list[Draw | None], metrics: int) -> tuple[Floats, Deviations]:
    """Return each metric's mean over the draws that have it, and deviations whose norm is their spread."""
    values = np.array([np.full(metrics, np.nan) if draw is None else draw.scores for draw in draws]).T
    values[~np.isfinite(values)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.nanmean(values, axis=1)
    degrees_of_freedom = np.maximum(np.isfinite(values).sum(axis=1) - 1, 1)
    deviations = (values - mean[:, None]) / np.sqrt(degrees_of_freedom)[:, None]
    return mean, Deviations((np.nan_to_num(deviations),))
