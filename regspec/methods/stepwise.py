"""Forward, backward, hybrid and stepwise selection."""

from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError, counted
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.methods.selection import Selection, separation_note
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.runtime.jobs import progress
from regspec.solvers.path import Path
from regspec.solvers.search import significance
from regspec.solvers.search.greedy import greedy_path
from regspec.solvers.search.moves import Candidate, Move, tying
from regspec.solvers.search.ranking import Ranking
from regspec.solvers.search.walk import Walk


@dataclass(frozen=True, kw_only=True)
class Steps(Selection):
    pvalues: tuple[float, float] | None = None  # to enter and to remove, in place of the ranking

    @property
    def starts_full(self) -> bool:
        return False

    @property
    def takes_every_step(self) -> bool:
        """Whether the walk goes one way, to the end."""
        return False

    @abstractmethod
    def candidates(self, walk: Walk) -> list[Candidate]:
        """Make the walk, and list what it found."""

    def path(self, design: Design) -> Path:
        if self.starts_full:
            self._check_rows(design)
        ranking = self.ranker(design)
        largest = self.largest_size(design, ranking)
        textbook = self.takes_every_step and isinstance(self.estimator, MaximumLikelihood)
        if textbook and (path := greedy_path(design, largest, self.starts_full)):
            return path
        return self.walked(design, ranking, largest)

    def walked(self, design: Design, ranking: Ranking, largest: int) -> Path:
        layout = design.layout
        start = np.ones_like(layout.kept) if self.starts_full else layout.kept
        steps = len(start) if self.starts_full else min(len(start), largest)
        with progress("Selecting", steps) as advance:
            walk = Walk(design, ranking, largest, self.estimator.moves(design, start), advance)
            if self.starts_full:
                self._check_full_model(walk)
            candidates = self.candidates(walk)
            if self._meets_lone_separator(walk) and self.estimator.finite_under_separation:
                # Such a term is the very case that Firth's fit is asked for, so it has to compete.
                walk = Walk(design, ranking, largest, self.estimator.moves(design, start), advance)
                walk.may_separate = True
                candidates = self.candidates(walk)
        # The model with no free term is a candidate whatever its faults.
        listed = [each for each in candidates if walk.eligible(each) or (each.terms == layout.kept).all()]
        self.check_room(min(each.size for each in listed))
        return walk.path(listed, self.pvalues is not None, self._notes(walk))

    def _check_rows(self, design: Design) -> None:
        if design.p + design.layout.intercept >= design.n and not self.in_fold:
            raise DataError(
                f"A backward search starts from the full model, and {counted(design.n, 'row')} are too few "
                f"to estimate its {counted(design.p, 'column')}. Use select=forward, or penalty=lasso."
            )

    def _check_full_model(self, walk: Walk) -> None:
        if (
            walk.here.separates
            and walk.removable().any()
            and not (self.estimator.finite_under_separation or self.in_fold)
        ):
            self._meets_lone_separator(walk)
            raise DataError(
                "A backward search starts from the full model, which cannot be estimated: it separates the "
                "outcomes perfectly. Use select=forward, or penalty=lasso."
            )

    def _meets_lone_separator(self, walk: Walk) -> bool:
        if not (walk.separating and isinstance(walk.design, Rows)):
            return False
        return self.check_separators(walk.design, np.logical_or.reduce(walk.separating))

    def _notes(self, walk: Walk) -> tuple[str, ...]:
        if walk.may_separate or not walk.separating:
            return ()
        return (separation_note(walk.layout, np.flatnonzero(min(walk.separating, key=np.count_nonzero))),)

    def _addition(self, walk: Walk, must_improve: bool) -> Move | None:
        """The next step forward. There is none when the best one would separate all rows."""
        if self.pvalues:
            move = significance.entry(walk, self.pvalues[0])
        else:
            move = walk.best(walk.addable(), worst=_below(walk.score(walk.here)) if must_improve else np.inf)
        return None if move and walk.barred(move) else move

    def _removal(self, walk: Walk, must_improve: bool) -> Move | None:
        """The next step back. A tie is an improvement, since the simpler model wins it."""
        if self.pvalues:
            return significance.removal(walk, self.pvalues[1])
        if np.isinf(walk.ranking.penalty[walk.here.size]):
            # Sizes that the criterion forbids are passed through at the last price that it put on a column.
            return walk.best(walk.removable(), replace(walk.ranking, penalty=_extended(walk)))
        return walk.best(walk.removable(), worst=tying(walk.score(walk.here)) if must_improve else np.inf)


def _below(score: float) -> float:
    """The highest score that beats this one."""
    return score if score == np.inf else float(np.nextafter(-tying(-score), -np.inf))


def _extended(walk: Walk) -> Floats:
    penalty = walk.ranking.penalty
    allowed = penalty[np.isfinite(penalty)]
    return np.arange(len(penalty)) * (allowed[-1] - allowed[-2] if len(allowed) > 1 else 0.0)


@dataclass(frozen=True, kw_only=True)
class Forward(Steps):
    stop_first: bool = False
    stop_when_beaten: bool = False  # once even a deviance of 0 would not let a larger model win

    @property
    def takes_every_step(self) -> bool:
        return not (self.stop_first or self.pvalues)

    def candidates(self, walk: Walk) -> list[Candidate]:
        while move := self._addition(walk, self.stop_first):
            walk.take(move)
            if self.stop_when_beaten and walk.ranking(0.0, walk.here.size) > min(
                map(walk.score, walk.visited)
            ):
                break
        return walk.visited

    def first_terms(self, design: Design, count: int) -> Bools:
        layout = design.layout
        most = layout.kept_columns.sum() + np.sort(layout.widths[~layout.kept])[-count:].sum()
        terms = replace(self, max_size=int(most), in_fold=True).path(design).terms
        assert terms is not None
        return terms[: count + 1][-1]


@dataclass(frozen=True, kw_only=True)
class Backward(Steps):
    stop_first: bool = False

    @property
    def starts_full(self) -> bool:
        return True

    @property
    def takes_every_step(self) -> bool:
        return not (self.stop_first or self.pvalues)

    def candidates(self, walk: Walk) -> list[Candidate]:
        while move := self._removal(walk, self.stop_first):
            walk.take(move)
        # A walk that makes the choice itself has to end on it.
        return walk.visited if self.pvalues else walk.visited[::-1]


@dataclass(frozen=True, kw_only=True)
class Hybrid(Steps):
    """Floating forward selection (Pudil, Novovičová and Kittler, 1994)."""

    stop_first: bool = False

    def candidates(self, walk: Walk) -> list[Candidate]:
        best = {walk.here.size: walk.here}

        def beats_its_size(score: float, size: int) -> bool:
            return size not in best or score <= _below(walk.score(best[size]))

        while move := self._addition(walk, self.stop_first):
            while move:
                walk.take(move)
                if beats_its_size(walk.score(walk.here), walk.here.size):
                    best[walk.here.size] = walk.here
                move = walk.best(walk.removable())
                if move and not (move.size < walk.here.size and beats_its_size(move.score, move.size)):
                    move = None
        return [best[size] for size in sorted(best)]


@dataclass(frozen=True, kw_only=True)
class Stepwise(Steps):
    start_full: bool = False

    @property
    def starts_full(self) -> bool:
        return self.start_full

    def candidates(self, walk: Walk) -> list[Candidate]:
        seen = set()
        while move := self._next(walk):
            seen.add(walk.here.terms.tobytes())
            if walk.terms_after(move).tobytes() in seen:
                break
            walk.take(move)
        return walk.visited

    def _next(self, walk: Walk) -> Move | None:
        if not walk.eligible(walk.here):
            return self._removal(walk, must_improve=False)
        if self.pvalues:
            return self._removal(walk, must_improve=True) or self._addition(walk, must_improve=True)
        score = walk.score(walk.here)
        move = walk.best_eligible(walk.addable() | walk.removable(), worst=tying(score))
        return move if move and (move.size <= walk.here.size or move.score <= _below(score)) else None
