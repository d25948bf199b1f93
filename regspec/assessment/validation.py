"""Reruns a whole recipe on resamples, to say how well it predicts and how stable its choice is."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.assessment.measures import METRICS_OF, Measures, measure
from regspec.errors import DataError, counted
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.sample import Sample
from regspec.runtime.workers import Shared, map_resamples
from regspec.tuning.folds import VALIDATION, bootstrap_counts, generator, held_out
from regspec.tuning.metrics import auc


@dataclass(frozen=True)
class Outcome:
    """What a recipe makes of some rows."""

    coefficients: Coefficients
    terms: Bools
    separated: bool


Recipe = Callable[[Sample], Outcome]


@dataclass(frozen=True, eq=False)
class Validation:
    kind: str  # cv, holdout, bootstrap or out-of-bag
    resamples: int
    metrics: pd.DataFrame  # by metric: apparent, estimate, se
    stability: pd.DataFrame  # by term: frequency and, for a term of one column, its coefficient's mean and sd
    coefficients: pd.DataFrame  # by column: mean, sd
    notes: tuple[str, ...]
    # These two describe the rows, so a saved model leaves them out.
    deviations: Floats | None = field(default=None, repr=False)  # a row for each metric, whose norm is its se
    held_out: pd.DataFrame | None = field(default=None, repr=False)  # observed, predicted, weight


class _Tally:
    """Keeps running sums over the resamples' models, so that memory does not grow with their number."""

    def __init__(self, sample: Sample) -> None:
        self.model = sample.design.model
        self.fitted = self.separated = 0
        self.failures: list[str] = []
        self.chosen = np.zeros(len(self.model.layout.terms))
        self.mean, self.squares = np.zeros((2, sample.design.p))

    def results(self, attempts: Iterator[tuple[Outcome, Any] | str]) -> Iterator[Any]:
        """What each resample gave besides its model; None for one that could not be fitted."""
        for attempt in attempts:
            if isinstance(attempt, str):
                self.failures.append(attempt)
                yield None
                continue
            outcome, result = attempt
            self.fitted += 1
            self.separated += outcome.separated
            self.chosen += outcome.terms
            slopes = outcome.coefficients.dense(len(self.mean))[0]
            gap = slopes - self.mean
            self.mean += gap / self.fitted
            self.squares += gap * (slopes - self.mean)
            yield result
        if len(self.failures) >= self.fitted:
            raise DataError(f"Cannot validate: {self._failed()}")

    def _failed(self) -> str:
        total = counted(self.fitted + len(self.failures), "resample")
        return f"{len(self.failures):,} of {total} could not be fitted. The first: {self.failures[0]}"

    def notes(self) -> list[str]:
        notes = [f"In validation, {self._failed()}"] if self.failures else []
        if self.separated:
            models = counted(self.separated, "resample")
            notes.append(
                f"In validation the model was separated in {models}; its limiting predictions count."
            )
        return notes

    def tables(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        layout, unit = self.model.layout, self.model.unit
        sd = np.sqrt(self.squares / (self.fitted - 1)) if self.fitted > 1 else np.nan
        columns = {"mean": self.mean / unit, "sd": sd / unit}
        lone = {
            name: np.where(layout.widths == 1, v[layout.starts[:-1]], np.nan) for name, v in columns.items()
        }
        stability = pd.DataFrame({"frequency": self.chosen / self.fitted, **lone}, list(layout.terms))
        return stability, pd.DataFrame(columns, list(layout.columns))


def validate(
    shared: Shared[Sample], recipe: Recipe, final: Outcome, scheme: Choice, seed: int, wide: bool
) -> Validation:
    """`final` is the recipe's model of the whole sample."""
    sample = shared.value
    design, tally, predictions = sample.design, _Tally(sample), None
    apparent = measure(design.family, design.y, design.link(final.coefficients)[0], design.weights).values
    kind = "out-of-bag" if scheme.name == "bootstrap" and wide else scheme.name
    if scheme.name == "bootstrap":
        work = partial(_bootstrap_once, recipe, seed, wide)
        draws = list(tally.results(map_resamples(work, shared, range(scheme["times"]))))
        estimate, deviations = _over_draws(draws, len(apparent))
        estimate = estimate if wide else apparent - estimate
    else:
        repeats = held_out(sample, scheme, seed, VALIDATION)
        held = [rows for folds in repeats for rows in folds]
        links = iter(list(tally.results(map_resamples(partial(_hold_out_once, recipe), shared, held))))
        fitted = [[(rows, eta) for rows in folds if (eta := next(links)) is not None] for folds in repeats]
        pooled = [_pooled(sample, folds) for folds in fitted if folds]
        estimate = np.mean([measures.values for measures in pooled], axis=0)
        deviations = _by_unit(sample, np.mean([measures.influences for measures in pooled], axis=0))
        predictions = _predictions(sample, next(filter(None, fitted)))
    with np.errstate(over="ignore"):  # a Poisson model can predict a held-out row wildly
        errors = np.where(np.isnan(estimate), np.nan, np.linalg.norm(deviations, axis=1))
    names = list(METRICS_OF[design.family.name])
    metrics = pd.DataFrame({"apparent": apparent, "estimate": estimate, "se": errors}, names)
    notes = tally.notes()
    if kind == "out-of-bag":
        notes.append(
            "The data is wide, so the bootstrap's scores are out-of-bag: optimism is too mild there."
        )
    return Validation(kind, tally.fitted, metrics, *tally.tables(), tuple(notes), deviations, predictions)


def _hold_out_once(recipe: Recipe, sample: Sample, held: Ints) -> tuple[Outcome, Floats] | str:
    try:
        outcome = recipe(sample.without(held))
    except DataError as error:
        return str(error)
    return outcome, sample.design.take(held).link(outcome.coefficients)[0]


def _bootstrap_once(
    recipe: Recipe, seed: int, wide: bool, sample: Sample, draw: int
) -> tuple[Outcome, Floats | None] | str:
    """The optimism of one resample's model or, on wide data, its scores on the rows that were not drawn."""
    design, counts = sample.design, bootstrap_counts(sample, generator(seed, VALIDATION, draw))
    drawn = np.flatnonzero(counts)
    # A row drawn twice is one row with a count of 2, so its copies stay together in any inner split.
    resample = sample.take(drawn, counts[drawn])
    try:
        outcome = recipe(resample)
    except DataError as error:
        return str(error)
    family, y, eta = design.family, design.y, design.link(outcome.coefficients)[0]
    if wide:
        left = counts == 0
        if not left.any():
            return outcome, None
        return outcome, measure(family, y[left], eta[left], design.weights[left]).values
    own = measure(family, y[drawn], eta[drawn], resample.design.weights)
    return outcome, own.values - measure(family, y, eta, design.weights).values


def _over_draws(draws: list[Floats | None], count: int) -> tuple[Floats, Floats]:
    """The mean of each metric over the draws that have it, and deviations whose norm is their spread."""
    values = np.array([np.full(count, np.nan) if draw is None else draw for draw in draws]).T
    values[~np.isfinite(values)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.nanmean(values, axis=1)
    spare = np.maximum(np.isfinite(values).sum(axis=1) - 1, 1)
    return mean, np.nan_to_num((values - mean[:, None]) / np.sqrt(spare)[:, None])


def _pooled(sample: Sample, folds: list[tuple[Ints, Floats]]) -> Measures:
    design = sample.design
    rows, eta = map(np.concatenate, zip(*folds, strict=True))
    pooled = measure(design.family, design.y[rows], eta, design.weights[rows])
    influences = np.zeros((len(pooled.values), len(design.y)))
    influences[:, rows] = pooled.influences
    if "auc" in (names := METRICS_OF[design.family.name]):
        # Pooling ranks one fold's predictions against another's, which biases the area downward.
        at = names.index("auc")
        areas = [(held, *auc(design.y[held], link, design.weights[held])) for held, link in folds]
        sizes = np.array([design.weights[held].sum() * np.isfinite(area) for held, area, _ in areas])
        pooled.values[at] = 0.0 if sizes.any() else np.nan
        for (held, area, influence), share in zip(areas, sizes / (sizes.sum() or 1), strict=True):
            pooled.values[at] += share * area if share else 0
            influences[at, held] = share * influence
    return Measures(pooled.values, influences)


def _by_unit(sample: Sample, influences: Floats) -> Floats:
    """Influences of independent units: clusters, or else observations."""
    clusters = sample.clusters
    if clusters is None:
        return influences / np.sqrt(sample.design.counts)
    return np.array([np.bincount(clusters, influence) for influence in influences])


def _predictions(sample: Sample, folds: list[tuple[Ints, Floats]]) -> pd.DataFrame:
    design = sample.design
    rows, eta = map(np.concatenate, zip(*folds, strict=True))
    columns = {
        "observed": design.y[rows],
        "predicted": design.family.mean(eta),
        "weight": design.weights[rows],
    }
    return pd.DataFrame(columns, sample.rows[rows]).sort_index()
