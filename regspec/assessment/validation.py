"""Reruns a whole recipe on resamples, to say how well it predicts and how stable its choice is."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Bools, Floats, Ints
from regspec.assessment.measures import Measures, measure
from regspec.errors import DataError, counted
from regspec.families.metrics import BY_RANK
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.runtime.workers import Shared, map_resamples
from regspec.tuning.folds import VALIDATION, bootstrap_counts, generator, held_out


@dataclass(frozen=True)
class Outcome:
    """What a recipe makes of some rows."""

    coefficients: Coefficients
    terms: Bools
    separated: bool


Recipe = Callable[[Sample], Outcome]
# The out-of-bag predictions of this many bootstrap draws are kept, for plots and prediction intervals.
KEPT_DRAWS = 20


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
    held_out: pd.DataFrame | None = field(default=None, repr=False)  # see `Family.tabulated`


class _Tally:
    """Keeps running sums over the resamples' models, so that memory does not grow with their number."""

    def __init__(self, sample: Sample) -> None:
        self.model = sample.design.model
        self.fitted = self.separated = 0
        self.failures: list[str] = []
        self.chosen = np.zeros(len(self.model.layout.terms))
        self.mean, self.squares = np.zeros((2, self.model.family.predictors, sample.design.p))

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
            slopes = outcome.coefficients.dense(self.mean.shape[1])[0]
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
        # Where each class has its own slopes, they are numbered: mean0, sd0, mean1, ...
        numbers = range(len(self.mean)) if len(self.mean) > 1 else [""]
        both = zip(numbers, self.mean / unit, np.broadcast_to(sd / unit, self.mean.shape), strict=True)
        columns = {f"{name}{k}": v for k, *pair in both for name, v in zip(("mean", "sd"), pair, strict=True)}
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
    design, tally = sample.design, _Tally(sample)
    apparent = measure(design.family, design.observed, _predicted(final, design, design)).values
    kind = "out-of-bag" if scheme.name == "bootstrap" and wide else scheme.name
    if scheme.name == "bootstrap":
        work = partial(_bootstrap_once, recipe, seed, wide)
        draws = list(tally.results(map_resamples(work, shared, range(scheme["times"]))))
        estimate, deviations = _over_draws([draw and draw[0] for draw in draws], len(apparent))
        shown = [draw[1] for draw in draws if draw and draw[1]]
        estimate = estimate if wide else apparent - estimate
    else:
        repeats = held_out(sample, scheme, seed, VALIDATION)
        held = [rows for folds in repeats for rows in folds]
        links = iter(list(tally.results(map_resamples(partial(_hold_out_once, recipe), shared, held))))
        fitted = [[(rows, eta) for rows in folds if (eta := next(links)) is not None] for folds in repeats]
        pooled = [_pooled(sample, folds) for folds in fitted if folds]
        estimate = np.mean([measures.values for measures in pooled], axis=0)
        deviations = _by_unit(sample, np.mean([measures.influences for measures in pooled], axis=0))
        shown = next(filter(None, fitted))
    with np.errstate(over="ignore"):  # a log link can predict a held-out row wildly
        errors = np.where(np.isnan(estimate), np.nan, np.linalg.norm(deviations, axis=1))
    names = list(design.family.metrics)
    metrics = pd.DataFrame({"apparent": apparent, "estimate": estimate, "se": errors}, names)
    notes = tally.notes()
    if kind == "out-of-bag":
        notes.append(
            "The data is wide, so the bootstrap's scores are out-of-bag: optimism is too mild there."
        )
    predictions = _predictions(sample, shown) if shown else None
    return Validation(kind, tally.fitted, metrics, *tally.tables(), tuple(notes), deviations, predictions)


def _predicted(outcome: Outcome, training: Rows, rows: Rows) -> Floats:
    """The absolute η of some rows, by all that the training set has learnt."""
    family = rows.family
    eta = (rows if rows.source is training.source else replace(rows, source=training.source)).link(
        outcome.coefficients
    )
    if not family.needs_baseline:
        return eta[0]
    baseline = family.baseline(training.observed, training.link(outcome.coefficients)[0])
    return family.absolute(eta[0], rows.follow_up, baseline)


def _hold_out_once(recipe: Recipe, sample: Sample, held: Ints) -> tuple[Outcome, Floats] | str:
    try:
        outcome = recipe(training := sample.without(held))
    except DataError as error:
        return str(error)
    return outcome, _predicted(outcome, training.design, sample.design.take(held))


def _bootstrap_once(
    recipe: Recipe, seed: int, wide: bool, sample: Sample, draw: int
) -> tuple[Outcome, tuple[Floats | None, tuple[Ints, Floats] | None]] | str:
    """The optimism of one resample's model or, on wide data, its scores on the rows that were not drawn."""
    design, counts = sample.design, bootstrap_counts(sample, generator(seed, VALIDATION, draw))
    drawn, left = np.flatnonzero(counts), np.flatnonzero(counts == 0)
    try:
        # A row drawn twice is one row with a count of 2, so its copies stay together in any inner split.
        outcome = recipe(resample := sample.take(drawn, counts[drawn]).relearnt())
    except DataError as error:
        return str(error)
    family, eta = design.family, _predicted(outcome, resample.design, design)
    shown = (left, eta[..., left]) if len(left) and draw < KEPT_DRAWS else None
    if wide:
        scores = measure(family, design.observed.take(left), eta[..., left]).values if len(left) else None
        return outcome, (scores, shown)
    own = measure(family, resample.design.observed, eta[..., drawn])
    return outcome, (own.values - measure(family, design.observed, eta).values, shown)


def _over_draws(draws: list[Floats | None], count: int) -> tuple[Floats, Floats]:
    """The mean of each metric over the draws that have it, and deviations whose norm is their spread."""
    values = np.array([np.full(count, np.nan) if draw is None else draw for draw in draws]).T
    values[~np.isfinite(values)] = np.nan
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        mean = np.nanmean(values, axis=1)
    spare = np.maximum(np.isfinite(values).sum(axis=1) - 1, 1)
    return mean, np.nan_to_num((values - mean[:, None]) / np.sqrt(spare)[:, None])


def _joined(folds: list[tuple[Ints, Floats]]) -> tuple[Ints, Floats]:
    rows, etas = zip(*folds, strict=True)
    return np.concatenate(rows), np.concatenate(etas, axis=-1)


def _pooled(sample: Sample, folds: list[tuple[Ints, Floats]]) -> Measures:
    family, observed, (rows, eta) = sample.design.family, sample.design.observed, _joined(folds)
    values, of_rows = measure(family, observed.take(rows), eta)
    influences = np.zeros((len(values), len(observed.y)))
    influences[:, rows] = of_rows
    for at, name in enumerate(family.metrics):
        if name in BY_RANK:
            each = [(held, *family.measure(name, observed.take(held), link)) for held, link in folds]
            sizes = np.array([observed.weights[held].sum() * np.isfinite(value) for held, value, _ in each])
            values[at] = 0.0 if sizes.any() else np.nan
            for (held, value, influence), share in zip(each, sizes / (sizes.sum() or 1), strict=True):
                values[at] += share * value if share else 0
                influences[at, held] = share * influence
    return Measures(values, influences)


def _by_unit(sample: Sample, influences: Floats) -> Floats:
    """Influences of independent units: clusters, or else observations."""
    clusters = sample.clusters
    if clusters is None:
        return influences / np.sqrt(sample.design.counts)
    return np.array([np.bincount(clusters, influence) for influence in influences])


def _predictions(sample: Sample, folds: list[tuple[Ints, Floats]]) -> pd.DataFrame:
    design, (rows, eta) = sample.design, _joined(folds)
    return pd.DataFrame(
        design.family.tabulated(design.observed.take(rows), eta), sample.rows[rows]
    ).sort_index()
