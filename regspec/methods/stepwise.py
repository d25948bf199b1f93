"""Forward, backward, hybrid and stepwise selection each change one term at a time.

Each is a rule for which move a `Walk` takes next, where a move adds or removes one term. Moves are judged by
the criterion's score of the refitted model, of which lower is better, or else by p-values.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools
from regspec.errors import DataError, counted
from regspec.methods import pvalue_steps
from regspec.methods.selection import Selection, separation_note
from regspec.problem.design import Design
from regspec.runtime.jobs import progress
from regspec.solvers.path import Path
from regspec.solvers.search.moves import Candidate, Move, highest_improvement, highest_tie
from regspec.solvers.search.ranking import Ranking
from regspec.solvers.search.walk import Walk

# A forward walk by likelihood makes about n p³ multiplications for each pair of equations. From this many on,
# the whole path takes some tenths of a second, and is no longer worth walking just to show it.
LONG_WALK = 1e10


class Levels(NamedTuple):
    """These are the significance levels of steps by p-value."""

    enter: float  # a term enters if its p-value is at most this
    remove: float  # it leaves if its p-value is above this


@dataclass(frozen=True, kw_only=True)
class Steps(Selection):
    """This search changes one term at a time."""

    pvalues: tuple[float, float] | None = None  # the `Levels`, if tests take the place of the criterion

    @property
    def starts_full(self) -> bool:
        """The walk starts from the model of all the terms, and not from that of the kept ones."""
        return False

    @abstractmethod
    def candidates(self, walk: Walk) -> list[Candidate]:
        """Make the walk, and return the models that are to be its path."""

    def path(self, design: Design) -> Path:
        layout = design.layout
        if self.starts_full:
            self._check_rows(design)
        ranking = self.ranker(design)
        term_count = len(layout.terms)
        expected_steps = term_count if self.starts_full else min(term_count, self.largest_size(ranking))
        with progress("Selecting", expected_steps) as advance:
            walk = self._new_walk(design, ranking, advance, may_separate=False)
            if self.starts_full:
                self._check_full_model(walk)
            candidates = self.candidates(walk)
            if self._check_separators_met(walk) and self.estimator.finite_under_separation:
                # Such a term is the very case that an estimator like Firth's is for, so it must compete.
                walk = self._new_walk(design, ranking, advance, may_separate=True)
                candidates = self.candidates(walk)

        # The model with no free term is a candidate whatever its faults.
        listed = [each for each in candidates if walk.eligible(each) or (each.terms == layout.kept).all()]
        self.check_room(min(each.size for each in listed))
        return walk.path(listed, settled=self.pvalues is not None, notes=_notes(walk))

    def next_addition(self, walk: Walk, must_improve: bool) -> Move | None:
        """Return the next step forward. There is none if the best one would separate all the rows."""
        if self.pvalues:
            move = pvalue_steps.entry(walk, self.estimator, Levels(*self.pvalues).enter)
        elif must_improve:
            move = walk.best(walk.addable(), worst=highest_improvement(walk.score(walk.here)))
        else:
            move = walk.best(walk.addable())
        if move is None or walk.barred(move):
            return None
        return move

    def next_removal(self, walk: Walk, must_improve: bool) -> Move | None:
        """Return the next step back. A tie counts as an improvement, since the simpler model wins it."""
        if self.pvalues:
            return pvalue_steps.removal(walk, self.estimator, Levels(*self.pvalues).remove)
        if np.isinf(walk.ranking.penalty[walk.here.size]):
            return walk.best(walk.removable(), _allowing_every_size(walk.ranking))
        if must_improve:
            return walk.best(walk.removable(), worst=highest_tie(walk.score(walk.here)))
        return walk.best(walk.removable())

    def _new_walk(
        self, design: Design, ranking: Ranking, advance: Callable[[float], None], may_separate: bool
    ) -> Walk:
        kept = design.layout.kept
        moves = self.estimator.moves(design, np.ones_like(kept) if self.starts_full else kept)
        return Walk(design, ranking, self.largest_size(ranking), moves, advance, may_separate)

    def _check_rows(self, design: Design) -> None:
        parameters = design.layout.size + (design.absorbed or int(design.layout.intercept))
        if parameters >= design.n and not self.in_fold:
            raise DataError(
                f"A backward search starts from the full model, and {counted(design.n, 'row')} are too few "
                f"to estimate its {counted(design.layout.size, 'column')}. "
                "Use select=forward, or penalty=lasso."
            )

    def _check_full_model(self, walk: Walk) -> None:
        if walk.here.separates and walk.removable().any() and self.refuses_separation:
            self._check_separators_met(walk)  # if one term is to blame, the error should name it
            raise DataError(
                "A backward search starts from the full model, which cannot be estimated: it separates the "
                "outcomes perfectly. Use select=forward, or penalty=lasso."
            )

    def _check_separators_met(self, walk: Walk) -> bool:
        """Run `check_separators` on the terms of the models that the walk found to separate all the rows."""
        if not walk.separating:
            return False
        return self.check_separators(walk.design, walk.moves, np.logical_or.reduce(walk.separating))


def _notes(walk: Walk) -> tuple[str, ...]:
    if walk.may_separate or not walk.separating:
        return ()
    smallest = min(walk.separating, key=np.count_nonzero)
    return (separation_note(walk.layout, np.flatnonzero(smallest)),)


def _allowing_every_size(ranking: Ranking) -> Ranking:
    """Return a ranking by which to pass through the sizes that a criterion forbids, at its last price."""
    allowed = ranking.penalty[np.isfinite(ranking.penalty)]
    last_price = allowed[-1] - allowed[-2] if len(allowed) > 1 else 0.0
    return replace(ranking, penalty=last_price * np.arange(len(ranking.penalty)))


@dataclass(frozen=True, kw_only=True)
class Forward(Steps):
    """It adds the best term at each step, from the model of the kept terms."""

    stop_first: bool = False  # it ends before the first step that does not improve the score
    # The ranking will also choose the model, so a costly walk may end once no larger model could be chosen.
    stop_when_beaten: bool = False

    def candidates(self, walk: Walk) -> list[Candidate]:
        least_deviance = self._least_deviance(walk)
        best_score = walk.score(walk.here)
        while move := self.next_addition(walk, must_improve=self.stop_first):
            walk.take(move)
            if least_deviance is not None:
                # Proof: every later model has at least this deviance, and a penalty no lower than this one's.
                best_score = min(best_score, walk.score(walk.here))
                if walk.ranking(least_deviance, walk.here.size) > best_score:
                    break
        return walk.visited

    def _least_deviance(self, walk: Walk) -> float | None:
        """Return a deviance that no model goes below, or None if the walk is not to end early by it."""
        design = walk.design
        family = design.family
        if not self.stop_when_beaten or self.stop_first or (family.quadratic and not walk.moves.are_slow):
            return None
        steps = min(design.p, walk.largest)
        is_long = walk.moves.are_slow or design.n * design.p * (steps * family.equations) ** 2 >= LONG_WALK
        # The full model of wide data fits all but perfectly, and so would prove nothing.
        if is_long and not design.wide and self.estimator.deviance_never_rises:
            return walk.moves.least_deviance()
        if is_long or family.equations > 1:
            return 0.0
        return None

    def first_terms(self, design: Design, count: int) -> Bools:
        layout = design.layout
        widest = np.sort(layout.sizes[~layout.kept])[-count:]
        most_columns = layout.kept_size + int(widest.sum())
        terms = replace(self, max_size=most_columns, in_fold=True).path(design).terms
        assert terms is not None
        return terms[min(count, len(terms) - 1)]


@dataclass(frozen=True, kw_only=True)
class Backward(Steps):
    """It removes the least useful term at each step, from the full model."""

    stop_first: bool = False  # it ends before the first step that worsens the score

    @property
    def starts_full(self) -> bool:
        return True

    def candidates(self, walk: Walk) -> list[Candidate]:
        while move := self.next_removal(walk, must_improve=self.stop_first):
            walk.take(move)
        # A path lists the simplest model first, but one whose tests make the choice must end on it.
        return walk.visited if self.pvalues else walk.visited[::-1]


@dataclass(frozen=True, kw_only=True)
class Hybrid(Steps):
    """This is floating forward selection (Pudil, Novovičová and Kittler, 1994).

    After each addition it removes terms, for as long as that gives the best model yet of a smaller size.
    """

    stop_first: bool = False  # it ends before the first addition that does not improve the score

    def candidates(self, walk: Walk) -> list[Candidate]:
        best_by_size = {walk.here.size: walk.here}

        def is_best_yet(score: float, size: int) -> bool:
            return size not in best_by_size or score <= highest_improvement(walk.score(best_by_size[size]))

        def take(move: Move) -> None:
            walk.take(move)
            if is_best_yet(walk.score(walk.here), walk.here.size):
                best_by_size[walk.here.size] = walk.here

        while addition := self.next_addition(walk, must_improve=self.stop_first):
            take(addition)
            while removal := walk.best(walk.removable()):
                if removal.size >= walk.here.size or not is_best_yet(removal.score, removal.size):
                    break
                take(removal)
        return [best_by_size[size] for size in sorted(best_by_size)]


@dataclass(frozen=True, kw_only=True)
class Stepwise(Steps):
    """It takes the best single addition or removal, for as long as that improves the score."""

    start_full: bool = False

    @property
    def starts_full(self) -> bool:
        return self.start_full

    def candidates(self, walk: Walk) -> list[Candidate]:
        seen = set()
        while move := self._next_move(walk):
            # Steps by p-value could go round in a circle.
            seen.add(walk.here.terms.tobytes())
            if walk.terms_after(move).tobytes() in seen:
                break
            walk.take(move)
        return walk.visited

    def _next_move(self, walk: Walk) -> Move | None:
        if not walk.eligible(walk.here):
            return self.next_removal(walk, must_improve=False)
        if self.pvalues:
            removal = self.next_removal(walk, must_improve=True)
            return removal if removal else self.next_addition(walk, must_improve=True)
        score = walk.score(walk.here)
        move = walk.best_allowed(walk.addable() | walk.removable(), worst=highest_tie(score))
        # A tie is enough for a removal, since the simpler model wins it, but not for an addition.
        if move and move.size > walk.here.size and move.score > highest_improvement(score):
            return None
        return move
