"""Best subset finds the model of each size with the lowest deviance and, if asked, the best few overall.

A forward walk first finds good models cheaply. The estimator's exact search then beats them, or proves that
nothing does. The path's label `proven` says, for each candidate, whether it is known to be the best of its
size.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.methods.selection import separation_note
from regspec.methods.stepwise import Forward, Steps, Stepwise
from regspec.methods.timed import TimedSearch
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.likelihood.aliasing import estimable
from regspec.solvers.path import Counterparts, Path, Shortlist, Solution
from regspec.solvers.search.hierarchy import hierarchy_rules
from regspec.solvers.search.ranking import Ranking
from regspec.solvers.search.subset_goals import BestBySize, BestFew, Models
from regspec.solvers.search.subset_search import Search

ADVICE = "With ridge=, as in subset(size(10), ridge=0.1), an exact search reaches thousands of columns."


@dataclass(frozen=True, kw_only=True)
class Subset(TimedSearch):
    """This is the exact search, with no penalty."""

    every_size: bool = False  # if not, a costly search skips the sizes that cannot win under the ranking
    top: int | None = None  # it also lists this many of the best models
    within: float | None = None  # or those whose score is this near the best, or those that meet both
    average: bool = False  # the solution is the listed models' weighted mean

    @property
    def lists_models(self) -> bool:
        return self.top is not None or self.within is not None

    def path(self, design: Design) -> Path:
        ranking = self.ranker(design)
        largest = self.largest_size(ranking)

        # 1. Walk forward, for models to beat.
        forward = self._walk(Forward, design, ranking)
        assert forward.terms is not None
        if forward.size[0] >= largest:
            # The kept terms leave no room, so theirs is the only model.
            only = Models(forward.terms, forward.size, forward.deviance)
            shortlist = self._shortlist(only, np.zeros(1)) if self.lists_models else None
            return replace(forward, labels={"proven": np.ones(1, bool)}, shortlist=shortlist)

        # 2. Search for the best model of each size, and then for the best few. The two share the time limit.
        search = self._search(design, ranking, forward)
        by_size = BestBySize(ranking, largest, search.rounding, self.every_size or search.is_cheap, forward)
        few: BestFew | None = None

        def laps() -> Iterator[None]:
            nonlocal few
            yield from search.laps(by_size)
            if self.lists_models:
                few = self._best_few(design, by_size)
                yield from search.laps(few)

        finished = self.finishes(laps())
        sizes_are_finished = finished or few is not None
        if not finished:
            # The model that is handed back should be no worse than stepwise's, which the message advises.
            by_size.include(self._walk(Stepwise, design, ranking))

        # 3. Fit what was found.
        path = _path_of(search, by_size, forward, sizes_are_finished)
        if self.lists_models:
            listed = (self._best_few(design, by_size) if few is None else few).models()
            path = replace(path, shortlist=self._shortlist(listed, ranking(listed.deviance, listed.size)))
        if finished:
            return path
        best = int(ranking(path.deviance, path.size).argmin())
        return self.unproven(design, path, best, search.gap(), ADVICE)

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        if path.shortlist is None or not path.shortlist.averaged:
            return super().solution(design, path, index)
        fits = [self.estimator.fit_terms(design, terms) for terms in path.shortlist.terms]
        mean = Coefficients.stacked([fit.coefficients for fit in fits]).averaged(path.shortlist.weight)
        separated = any(fit.separated for fit in fits)
        # Like the criteria, the notes and any scale or shape are those of the best model.
        best = fits[0]
        return Solution(mean, float(design.deviances(mean)[0]), best.notes, separated, best.nuisance)

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        method = self
        if not path.labels["proven"].all():
            # Where all the rows ran out of time each fold would too, so the folds share one more limit.
            method = replace(self, time_limit=self.time_limit / split_count)
        return TimedSearch.counterparts(method, design, path, split_count)

    def _walk(self, kind: type[Steps], design: Design, ranking: Ranking) -> Path:
        walk = kind(
            ranker=lambda _: ranking, max_size=self.max_size, estimator=self.estimator, in_fold=self.in_fold
        )
        return walk.path(design)

    def _search(self, design: Design, ranking: Ranking, forward: Path) -> Search:
        assert forward.terms is not None
        may_separate = False
        if self.estimator.finite_under_separation:
            # A term that separates the outcomes alone is the very case that such an estimator is asked for.
            kept = design.layout.kept
            may_separate = self.check_separators(
                design, self.estimator.moves(design, kept), forward.terms[-1] & ~kept
            )
        best = int(ranking(forward.deviance, forward.size).argmin())
        return self.estimator.subset_search(design, forward, best, may_separate)

    def _best_few(self, design: Design, by_size: BestBySize) -> BestFew:
        # With no top=, finding one model more than the limit shows that there are too many.
        count = limits.LISTED_MODELS + 1 if self.top is None else self.top
        within = np.inf if self.within is None else self.within
        is_redundant = partial(_has_redundant_term, design)
        return BestFew(by_size, count, within, fails_when_full=self.top is None, is_redundant=is_redundant)

    def _shortlist(self, models: Models, scores: Floats) -> Shortlist:
        if len(models.size) > limits.LISTED_MODELS:
            raise DataError(
                f"More than the limit of {limits.LISTED_MODELS:,} models are within {self.within:g} of the "
                "best. Lower within=, or add top=."
            )
        return Shortlist(models.terms, models.size, scores - scores[0], self.average)


def _has_redundant_term(design: Design, models: Bools, size: Ints) -> Bools:
    """Return whether each model, a row of terms, has a term that it could lose with no loss of rank."""
    layout = design.layout
    interactions, margins = hierarchy_rules(layout).T
    redundant = np.zeros(len(models), bool)
    # Only a model with more columns than its rank can have one.
    for index in np.flatnonzero(models @ layout.sizes > size):
        terms = models[index]
        removable = terms & ~layout.kept
        removable[margins[terms[interactions]]] = False
        columns = layout.columns_of(terms)
        remainders = (columns[layout.term_of[columns] != term] for term in np.flatnonzero(removable))
        ranks = (layout.size_of(estimable(design, rest).columns) for rest in remainders)
        redundant[index] = any(rank >= size[index] for rank in ranks)
    return redundant


def _path_of(search: Search, by_size: BestBySize, forward: Path, finished: bool) -> Path:
    """Return the best model of each size as a path. Only those that the forward walk lacks are fitted."""
    models = by_size.models()
    rows_of_forward = np.searchsorted(models.size, forward.size)
    unbeaten = (models.terms[rows_of_forward] == forward.terms).all(axis=1)
    walked_rows = rows_of_forward[unbeaten]
    new_rows = np.setdiff1d(np.arange(len(models.size)), walked_rows)

    deviance = models.deviance.copy()
    deviance[walked_rows] = forward.deviance[unbeaten]
    parts = [forward.coefficients.take(np.flatnonzero(unbeaten))]
    if len(new_rows):
        new_coefficients, deviance[new_rows] = search.fit(models.take(new_rows))
        parts.append(new_coefficients)
    coefficients = Coefficients.stacked(parts).take(np.argsort(np.append(walked_rows, new_rows)))

    notes = forward.notes
    if search.separating is not None and not notes:
        notes = (separation_note(search.design.layout, search.separating),)
    labels = {"proven": by_size.proven() & finished}
    return Path(
        coefficients, models.size, deviance, models.size.astype(float), models.terms, labels, notes=notes
    )
