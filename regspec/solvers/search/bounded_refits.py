"""Most moves of a search by refitting can be ruled out without a fit of their own.

If a further column never raises the deviance, any fit is a floor for the models within it. So one fit with a
whole batch of weak terms shows that none of them is the best to add. And the fit without a term is a floor
for removing that term at any later step back. The moves chosen are those that refitting all would choose.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError, DataError
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.search.forecasts import forecast_falls
from regspec.solvers.search.hierarchy import hierarchy_rules
from regspec.solvers.search.moves import Move, Scorer, highest_tie
from regspec.solvers.search.refitted_moves import FitColumns, RefittedMoves

# Fewer additions than this are all fitted, since a forecast would cost more than it saved.
FEWEST_FORECAST = 6
# A fit with more new columns than this takes longer than two fits of half as many.
MOST_BATCH_COLUMNS = 72
# A walk among this many terms takes some tenths of a second.
MANY_TERMS = 16

# It returns roughly how far adding each term would lower a model's deviance.
Forecast: TypeAlias = Callable[[Rows, Coefficients], Floats]


class BoundedRefits(RefittedMoves):
    """It serves an estimator whose `deviance_never_rises`."""

    design: Rows

    def __init__(
        self, design: Rows, terms: Bools, fit: FitColumns, forecast: Forecast = forecast_falls
    ) -> None:
        super().__init__(design, terms, fit)
        self._forecast = forecast
        self._floors = np.zeros(len(terms))  # by term: its removal cannot lead to a lower deviance
        self._interactions, self._margins = hierarchy_rules(design.layout).T

    @property
    def are_slow(self) -> bool:
        return len(self._floors) >= MANY_TERMS

    def least_deviance(self) -> float:
        if self.design.outcome_counts and self.design.p >= self.design.n:
            return 0.0  # The full model has enough columns to separate every row, and is slow to show it.
        try:
            return super().least_deviance()
        except (ConvergenceError, DataError):
            return 0.0  # A search need not reach the full model.

    def make(self, term: int) -> None:
        if not self.qr.terms[term]:
            self._floors[:] = 0
        super().make(term)

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        inside = self.qr.terms
        if len(self.solution.coefficients.columns) < self.design.layout.widths @ inside:
            return super().best(terms, scorer, worst)  # With aliased columns, only a fit tells a move's size.
        worst_open = self._fit_removals(terms[inside[terms]], scorer, worst)
        self._fit_additions(terms[~inside[terms]], scorer, worst_open)
        fitted = np.array([term for term in terms.tolist() if term in self.tried], int)
        return super().best(fitted, scorer, worst) if len(fitted) else None

    def _fit_removals(self, terms: Ints, scorer: Scorer, worst: float) -> float:
        """Fit those that might score at most `worst` and win. Return what a further move has to score."""
        if not len(terms):
            return worst
        sizes = self._size(self.solution) - self.design.layout.sizes[terms]
        least_scores = scorer(np.maximum(self._floors[terms], np.finfo(float).tiny), sizes)
        for at in np.argsort(least_scores, kind="stable").tolist():
            if least_scores[at] > worst:
                break
            term = int(terms[at])
            self._remove_if_flat(term)
            worst = self._after_fitting(term, scorer, worst)
            if not self.tried[term].separated:
                self._floors[term] = self.tried[term].deviance
        return worst

    def _remove_if_flat(self, term: int) -> None:
        """Take the fit as it stands for that without a term, if the term is a curve with no variance."""
        model = self.solution.coefficients
        stays = self.design.layout.term_of[model.columns] != term
        if self.design.layout.curved[term] and not model.slopes[..., ~stays].any():
            smaller = replace(model, columns=model.columns[stays], slopes=model.slopes[..., stays])
            self.tried[term] = replace(self.solution, coefficients=smaller)

    def _fit_additions(self, terms: Ints, scorer: Scorer, worst: float) -> None:
        """Fit or rule out each of these terms, the most promising first."""
        if len(terms) < FEWEST_FORECAST:
            for term in terms.tolist():
                self._after(term)
            return
        deviance = self.solution.deviance
        falls = self._added(self._forecast(self.design, self.solution.coefficients))
        sizes = self._size(self.solution) + self._added(self.design.layout.sizes)
        widths = self._added(self.design.layout.widths)
        longest = np.full(len(falls), len(falls))  # by term: the most terms that its batch may have
        # These are the sums of the falls that were found, and of their forecasts.
        found = forecast = np.finfo(float).tiny
        waiting = terms[np.argsort(scorer(_less(deviance, falls[terms]), sizes[terms]), kind="stable")]
        while len(waiting):
            first = int(waiting[0])
            alike = waiting[sizes[waiting] == sizes[first]][: longest[first]]
            lowest_expected = _less(deviance, max(found / forecast, 1) * falls[alike].cumsum())
            should_lose = scorer(lowest_expected, sizes[alike]) > worst
            batch = alike[should_lose & (widths[alike].cumsum() <= MOST_BATCH_COLUMNS)]
            if len(batch) < 2:
                worst = self._after_fitting(first, scorer, worst)
                found += deviance - self.tried[first].deviance
                forecast += falls[first]
                waiting = waiting[1:]
            elif self._all_lose(batch, scorer, int(sizes[first]), worst):
                waiting = waiting[~np.isin(waiting, batch, kind="table")]
            else:
                longest[batch] = len(batch) // 2

    def _after_fitting(self, term: int, scorer: Scorer, worst: float) -> float:
        """Fit a term's move, and return the highest score that could now win or tie."""
        fit = self._after(term)
        size = self._size(fit)
        if not self.qr.terms[term] and size <= self._size(self.solution):
            return worst
        return min(worst, highest_tie(_score(scorer, fit.deviance, size)))

    def _all_lose(self, batch: Ints, scorer: Scorer, size: int, worst: float) -> bool:
        """Say whether the fit with all these terms proves that each, at this size, scores above `worst`."""
        checkpoint()
        terms = self.qr.terms.copy()
        terms[batch] = True
        terms[self._margins[terms[self._interactions]]] = True
        columns = self.design.layout.columns_of(terms)
        try:
            fit = self.fit(columns, self.solution)
        except (ConvergenceError, DataError):
            return False
        if fit.separated or len(fit.coefficients.columns) < len(columns):
            return False
        return _score(scorer, fit.deviance, size) > worst

    def _added(self, by_term: NDArray[Any]) -> NDArray[Any]:
        """Return how much each term would add to a total, with the margins that it lacks."""
        own = np.where(self.qr.terms, 0, by_term)
        added = own.copy()
        np.add.at(added, self._interactions, own[self._margins])
        return added


def _score(scorer: Scorer, deviance: float, size: int) -> float:
    return float(scorer(np.array([deviance]), np.array([size]))[0])


def _less(deviance: float, falls: Floats) -> Floats:
    """Return the deviance after each forecast fall, in a way that keeps it positive."""
    return deviance / (1 + falls / max(deviance, np.finfo(float).tiny))
