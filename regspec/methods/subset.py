"""Best subset: for each size, the model with the lowest deviance."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import DataError, counted, listing
from regspec.methods.selection import Selection, separation_note
from regspec.methods.stepwise import Forward, Steps, Stepwise
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint, progress
from regspec.solvers.kernels.subset_tree import Records, set_bars
from regspec.solvers.path import TIE, Judge, Judgement, Path, Ranking
from regspec.solvers.search.subset_likelihood import LikelihoodSearch
from regspec.solvers.search.subset_search import LeastSquaresSearch, Search
from regspec.solvers.search.subset_space import pieces

# Up to this many columns, or free terms for the other families, every size is cheap enough to search unasked.
CHEAP_COLUMNS = 30
CHEAP_TERMS = 10
# Up to this many columns, a gaussian search of every size finds good models sooner than a forward walk does.
UNAIDED_COLUMNS = 60
# A deviance within this many rounding errors of 0 is that of a perfect fit.
PERFECT = 10
# A message lists this many terms of the best model so far.
MOST_LISTED = 40


@dataclass(frozen=True, kw_only=True)
class Subset(Selection):
    every_size: bool = False  # otherwise sizes that cannot win under the ranking may be skipped
    time_limit: float = 60.0
    accept_unproven: bool = False

    def path(self, design: Design) -> Path:
        ranking = self.ranker(design)
        largest = min(self.largest_size(design), int(np.isfinite(ranking.penalty).sum()) - 1)
        gaussian, layout = design.family is GAUSSIAN, design.layout
        cheap = design.p <= CHEAP_COLUMNS if gaussian else np.count_nonzero(~layout.kept) <= CHEAP_TERMS
        every_size = self.every_size or bool(cheap)
        unaided = gaussian and every_size and design.p <= UNAIDED_COLUMNS
        walked = None
        if not unaided or np.count_nonzero(layout.kept_columns) >= largest:
            walked = self._walk(Forward, design, ranking)
            if walked.size[0] >= largest:
                return replace(walked, labels={"proven": np.ones(len(walked), bool)})
        search = self._search(design, ranking, walked)
        records = _records(ranking, largest, len(layout.terms), every_size, search.rounding)
        if walked is not None:
            _enter(records, walked)
        finished = self._run(search, records, ranking)
        if not finished:
            # The model that is handed back should be no worse than the one that the advice leads to.
            _enter(records, self._walk(Stepwise, design, ranking))
        path = _path(search, records, walked, finished)
        if finished:
            return path
        if not self.accept_unproven:
            raise DataError(self._out_of_time(design, path, ranking))
        note = (
            f"The search reached its time limit of {self.time_limit:g} s, so the model is the best one seen, "
            "and is not proven to be the best subset."
        )
        return replace(path, notes=(*path.notes, note))

    def resampled(
        self, design: Design, path: Path, splits: Sequence[Split], judge: Judge[Judgement]
    ) -> list[Judgement]:
        # Where all the rows ran out of time each fold would too, so the folds share one more limit.
        share = 1 if path.labels["proven"].all() else len(splits)
        return Selection.resampled(
            replace(self, time_limit=self.time_limit / share), design, path, splits, judge
        )

    def _walk(self, kind: type[Steps], design: Design, ranking: Ranking) -> Path:
        walk = kind(ranker=lambda _: ranking, max_size=self.max_size, firth=self.firth, in_fold=self.in_fold)
        return walk.path(design)

    def _search(self, design: Design, ranking: Ranking, walked: Path | None) -> Search:
        if design.family is GAUSSIAN:
            return LeastSquaresSearch(design)
        assert isinstance(design, Rows)
        assert walked is not None
        # A term that separates the outcomes alone is the very case that Firth's fit is asked for.
        watched = design.family is BINOMIAL and (self.firth or not self.in_fold)
        may_separate = watched and self.check_separators(design, ~design.layout.kept) and self.firth
        best = int(ranking(walked.deviance, walked.size).argmin())
        return LikelihoodSearch(design, walked.coefficients.take([best]), may_separate)

    def _run(self, search: Search, records: Records, ranking: Ranking) -> bool:
        """Whether the search came to its end within the time limit."""
        layout, sizes = search.design.layout, np.arange(len(records.bar))
        promising = records.terms[ranking(records.deviance, sizes).argmin()]
        spent, clock = 0.0, None
        with progress("Searching subsets (share of the time limit)", self.time_limit) as advance:
            for terms in pieces(layout, promising, len(sizes) - 1):
                resume, level = search.start(terms, records), 0
                while level >= 0:
                    if spent > self.time_limit:
                        return False
                    level = resume(level)
                    # The clock starts after the first call, which may have had to compile.
                    now = time.monotonic()
                    lap, clock = now - (clock or now), now
                    spent += lap
                    advance(lap)
                    checkpoint()
        return True

    def _out_of_time(self, design: Design, path: Path, ranking: Ranking) -> str:
        assert path.terms is not None
        best = int(ranking(path.deviance, path.size).argmin())
        terms = listing(np.array(design.layout.terms)[path.terms[best]], MOST_LISTED) or "no terms"
        return (
            f"The best-subset search{' of a training set' if self.in_fold else ''} reached its time limit of "
            f"{self.time_limit:g} s before it could prove which model is best. The best so far has "
            f"{counted(path.size[best], 'column')}: {terms}. Limit the size with max=, use select=stepwise, "
            "or write a time_limit= in the spec, which also accepts the best model found by then."
        )


def _records(ranking: Ranking, largest: int, terms: int, every_size: bool, rounding: float) -> Records:
    unseen, floor = np.full(largest + 1, np.inf), max(ranking.floor, PERFECT * rounding, 1e-300)
    masks, price = np.zeros((largest + 1, terms), bool), ranking.penalty[: largest + 1] / ranking.weight
    return Records(unseen, masks, unseen.copy(), price, ranking.logarithmic, every_size, floor, TIE, rounding)


def _enter(records: Records, walked: Path) -> None:
    """Record those of a walk's models that beat the best of their size."""
    assert walked.terms is not None
    for size, deviance, terms in zip(walked.size, walked.deviance, walked.terms, strict=True):
        if deviance < records.deviance[size]:
            records.deviance[size], records.terms[size] = max(deviance, records.floor), terms
    set_bars(records)


def _path(search: Search, records: Records, walked: Path | None, finished: bool) -> Path:
    size = np.flatnonzero(records.deviance < np.inf)
    terms, deviance = records.terms[size], records.deviance[size]
    proven = _proven(records, size) & finished
    # The walk has fitted its own models already.
    new, parts, notes = np.ones(len(size), bool), [], walked.notes if walked else ()
    if walked is not None:
        rows = np.searchsorted(size, walked.size)
        same = (terms[rows] == walked.terms).all(axis=1)
        new[rows[same]], deviance[rows[same]] = False, walked.deviance[same]
        parts.append(walked.coefficients.take(np.flatnonzero(same)))
    if new.any():
        fitted, deviance[new] = search.fits(terms[new], deviance[new])
        parts.append(fitted)
    coefficients = Coefficients.stacked(parts).take(np.argsort(np.argsort(new, kind="stable")))
    if search.separating is not None and not notes:
        notes = (separation_note(search.design.layout, search.separating),)
    return Path(coefficients, size, deviance, size.astype(float), terms, {"proven": proven}, notes=notes)


def _proven(records: Records, size: Ints) -> Bools:
    """A finished search has seen every model below its size's bar."""
    deviance = records.deviance[size]
    trivial = (size == size[0]) | records.terms[size].all(axis=1) | (deviance <= records.floor)
    return records.every_size | (deviance <= records.bar[size]) | trivial
