"""Best subset: for each size, the model with the lowest deviance, and the best few of any size."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.methods.selection import Selection, separation_note
from regspec.methods.stepwise import Forward, Steps, Stepwise
from regspec.methods.timed import TimedSearch
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.path import Counterparts, Path, Shortlist, Solution
from regspec.solvers.search.hierarchy import needs_of
from regspec.solvers.search.ranking import Ranking
from regspec.solvers.search.subset_records import BestBySize, BestFew
from regspec.solvers.search.subset_search import Search

# Up to this many columns, or free terms for the other losses, every size is cheap enough to search unasked.
CHEAP_COLUMNS = 30
CHEAP_TERMS = 10
# Up to this many columns, least squares finds good models of every size sooner than a forward walk does.
UNAIDED_COLUMNS = 60
ADVICE = "With ridge=, as in subset(size(10), ridge=0.1), an exact search reaches thousands of columns."


@dataclass(frozen=True, kw_only=True)
class Subset(TimedSearch):
    every_size: bool = False  # otherwise sizes that cannot win under the ranking may be skipped
    top: int | None = None
    within: float | None = None
    average: bool = False

    @property
    def lists(self) -> bool:
        return self.top is not None or self.within is not None

    def path(self, design: Design) -> Path:
        ranking, quadratic, layout = self.ranker(design), design.family.quadratic, design.layout
        largest = self.largest_size(design, ranking)
        cheap = design.p <= CHEAP_COLUMNS if quadratic else np.count_nonzero(~layout.kept) <= CHEAP_TERMS
        every_size = self.every_size or bool(cheap)
        unaided = quadratic and every_size and design.p <= UNAIDED_COLUMNS
        walked = None
        if not unaided or np.count_nonzero(layout.kept_columns) >= largest:
            walked = self._walk(Forward, design, ranking)
            if walked.size[0] >= largest:
                only = self._shortlist(walked.terms, walked.size, np.zeros(1))
                return replace(walked, labels={"proven": np.ones(1, bool)}, shortlist=only)
        search = self._search(design, ranking, walked)
        best = BestBySize(ranking, largest, len(layout.terms), search.rounding, every_size)
        if walked is not None:
            best.enter(walked)
        few: list[BestFew] = []

        def laps() -> Iterator[None]:
            yield from search.laps(best)
            if self.lists:
                few.append(self._few(design, best))
                yield from search.laps(few[0])

        finished = self.finishes(laps())
        if not finished:
            # The model that is handed back should be no worse than the one that the advice leads to.
            best.enter(self._walk(Stepwise, design, ranking))
        path = _path(search, best, walked, finished or bool(few))
        if self.lists:
            terms, size, deviance = (few[0] if few else self._few(design, best)).models()
            path = replace(path, shortlist=self._shortlist(terms, size, ranking(deviance, size)))
        if finished:
            return path
        return self.unproven(
            design, path, int(ranking(path.deviance, path.size).argmin()), search.gap(), ADVICE
        )

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        if not (path.shortlist and path.shortlist.averaged):
            return super().solution(design, path, index)
        fits = [self.estimator.fit_terms(design, terms) for terms in path.shortlist.terms]
        each, weight = Coefficients.stacked([fit.coefficients for fit in fits]), path.shortlist.weight[None]
        intercepts, slopes = (np.tensordot(weight, values, 1) for values in (each.intercepts, each.slopes))
        mean = Coefficients(intercepts, each.columns, slopes)
        return Solution(mean, float(design.deviances(mean)[0]), separated=any(fit.separated for fit in fits))

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        # Where all the rows ran out of time each fold would too, so the folds share one more limit.
        share = 1 if path.labels["proven"].all() else split_count
        method = replace(self, time_limit=self.time_limit / share)
        return Selection.counterparts(method, design, path, split_count)

    def _walk(self, kind: type[Steps], design: Design, ranking: Ranking) -> Path:
        walk = kind(
            ranker=lambda _: ranking, max_size=self.max_size, estimator=self.estimator, in_fold=self.in_fold
        )
        return walk.path(design)

    def _search(self, design: Design, ranking: Ranking, walked: Path | None) -> Search:
        if walked is None:
            return self.estimator.subset_search(design, None, 0, may_separate=False)
        may_separate = False
        if self.estimator.finite_under_separation:
            # A term that separates the outcomes alone is the very case that such an estimator is asked for.
            assert isinstance(design, Rows) and walked.terms is not None
            may_separate = self.check_separators(design, walked.terms[-1] & ~design.layout.kept)
        best = int(ranking(walked.deviance, walked.size).argmin())
        return self.estimator.subset_search(design, walked, best, may_separate)

    def _few(self, design: Design, best: BestBySize) -> BestFew:
        within = np.inf if self.within is None else self.within
        count = self.top or limits.LISTED_MODELS + 1
        return BestFew(best, count, within, self.top is None, partial(_redundant, design))

    def _shortlist(self, terms: Bools | None, size: Ints, scores: Floats) -> Shortlist | None:
        if terms is None or not self.lists:
            return None
        if len(size) > limits.LISTED_MODELS:
            raise DataError(
                f"More than the limit of {limits.LISTED_MODELS:,} models are within {self.within:g} of the "
                "best. Lower within=, or add top=."
            )
        return Shortlist(terms, size, scores - scores[0], self.average)


def _redundant(design: Design, models: Bools, size: Ints) -> Bools:
    """Whether each model has a term that it could lose with no loss of rank."""
    layout, needs = design.layout, needs_of(design.layout)
    redundant = models @ layout.widths > size
    for model in np.flatnonzero(redundant):
        removable = models[model] & ~layout.kept
        removable[needs[models[model, needs[:, 0]], 1]] = False
        columns = layout.columns_of(models[model])
        others = (columns[layout.term_of[columns] != term] for term in np.flatnonzero(removable))
        redundant[model] = any(len(estimable(design, rest)[0]) >= size[model] for rest in others)
    return redundant


def _path(search: Search, best: BestBySize, walked: Path | None, finished: bool) -> Path:
    terms, size, deviance = best.models()
    # The walk has fitted its own models already.
    new, parts, notes = np.ones(len(size), bool), [], walked.notes if walked else ()
    if walked is not None:
        rows = np.searchsorted(size, walked.size)
        same = (terms[rows] == walked.terms).all(axis=1)
        new[rows[same]], deviance[rows[same]] = False, walked.deviance[same]
        parts.append(walked.coefficients.take(np.flatnonzero(same)))
    if new.any():
        fitted, deviance[new] = search.fits(terms[new], size[new], deviance[new])
        parts.append(fitted)
    coefficients = Coefficients.stacked(parts).take(np.argsort(np.argsort(new, kind="stable")))
    if search.separating is not None and not notes:
        notes = (separation_note(search.design.layout, search.separating),)
    labels = {"proven": best.proven() & finished}
    return Path(coefficients, size, deviance, size.astype(float), terms, labels, notes=notes)
