"""A stepwise search changes a model by one term at a time, and needs to know what each change gives.

A move adds a term that is out of the model, or removes one that is in. Each estimator offers its own `Moves`,
and `walk.py` drives them. A model's size is its number of columns, the intercept and aliased ones aside.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.blocks import GroupEffects
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.path import TIE
from regspec.solvers.search.updated_qr import UpdatedQR

# A scorer takes the deviances and sizes of models, and returns their scores. Lower is better, and a model
# with an infinite score is not allowed. At any one size, the score never falls as the deviance rises.
Scorer = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True, eq=False)
class Move:
    """A move adds or removes one term. It comes with the size and score of the model that it leads to."""

    term: int
    size: int
    score: float
    separates: bool = False  # that model separates all the rows


@dataclass(frozen=True, eq=False)
class Candidate:
    """A candidate is a fitted model that a search has visited."""

    terms: Bools
    # The numbers of its coefficients. With E equations, that of column j in equation k is E·j + k, where the
    # intercepts' column is −1.
    members: Ints
    beta: Floats  # their values
    size: int
    deviance: float
    separates: bool = False  # it separates all the rows
    groups: tuple[GroupEffects, ...] | None = None  # as in its `Coefficients`


class Moves(ABC):
    """This is the current model of a search. Whatever the estimator, `qr` tracks its terms and their rank."""

    def __init__(self, design: Design, terms: Bools) -> None:
        self.qr = UpdatedQR(design, terms)

    @abstractmethod
    def candidate(self) -> Candidate:
        """Return the model as it stands."""

    @abstractmethod
    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        """Return the best of these terms' moves, as refitting all would, if it scores at most `worst`."""

    def make(self, term: int) -> None:
        """Add the term if it is out, and remove it if it is in."""
        if self.qr.terms[term]:
            self.qr.remove(term)
        else:
            self.qr.add(term)

    @property
    def are_slow(self) -> bool:
        """This says whether a whole walk would be a wait, however few the rows."""
        return False

    def least_deviance(self) -> float:
        """Return a deviance that no model of the design goes below. This may cost a fit of the full model."""
        return 0.0

    def separating_alone(self, terms: Ints) -> Ints:
        """Return those of these terms that separate all the rows, each with no other term."""
        # With one outcome only, the intercept separates the rows and no term is to blame.
        if self.separate_all_rows([np.arange(0)])[0]:
            return terms[:0]
        starts = self.qr.layout.starts
        models = [np.arange(starts[term], starts[term + 1]) for term in terms]
        return terms[np.array(self.separate_all_rows(models), bool)]

    def separate_all_rows(self, models: list[Ints]) -> list[bool]:
        """Say for each set of columns whether its fit separates all the rows."""
        return [False] * len(models)

    def least_squares(self, terms: Ints) -> tuple[Floats, Ints]:
        """Return the residual sum of squares, and the size, after each term's move."""
        inside = self.qr.terms[terms]
        removal_count = np.count_nonzero(inside)
        if removal_count == 0:
            return self.qr.additions(terms)
        if removal_count == len(terms):
            return self.qr.removals(terms)
        deviance = np.empty(len(terms))
        size = np.empty(len(terms), int)
        deviance[inside], size[inside] = self.qr.removals(terms[inside])
        deviance[~inside], size[~inside] = self.qr.additions(terms[~inside])
        return deviance, size

    def scores(self, terms: Ints, scorer: Scorer, deviance: Floats, size: Ints) -> Floats:
        """Return the score of each move. That of an addition which adds no rank is infinite."""
        allowed = (size > self.qr.size) | self.qr.terms[terms]
        return np.where(allowed, scorer(deviance, size), np.inf)

    def winner(self, terms: Ints, scores: Floats, size: Ints, worst: float) -> int | None:
        """Return the position of the best move, if it scores at most `worst`.

        A tie goes to the smaller model, and then to the one with the earlier terms.
        """
        lowest = int(scores.argmin())
        best_score = float(scores[lowest])
        if best_score == np.inf or best_score > worst:
            return None
        tied = (scores <= highest_tie(best_score)).nonzero()[0]
        if len(tied) == 1:
            return lowest
        # To keep the earlier terms is to add the earliest, or to remove the latest.
        order = np.where(self.qr.terms[terms[tied]], -terms[tied], terms[tied])
        return int(tied[np.lexsort((order, size[tied]))[0]])


class LeastSquaresMoves(Moves):
    """The QR decomposition gives every move's exact deviance, so nothing is refitted."""

    def candidate(self) -> Candidate:
        qr = self.qr
        return Candidate(qr.terms.copy(), qr.in_design(qr.active), qr.beta(), qr.size, qr.deviance)

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        deviance, size = self.least_squares(terms)
        scores = self.scores(terms, scorer, deviance, size)
        at = self.winner(terms, scores, size, worst)
        if at is None:
            return None
        return Move(int(terms[at]), int(size[at]), float(scores[at]))


def coefficients_of(design: Design, models: Sequence[tuple[Ints, Floats]]) -> Coefficients:
    """Return the coefficients of several models, from each one's `members` and `beta` as in a `Candidate`."""
    members, values = zip(*models, strict=True)
    columns, equations = np.divmod(np.concatenate(members), design.family.equations)
    model_of = np.repeat(np.arange(len(models)), [len(each) for each in members])

    # Place 0 is for the intercepts, and the others are for the columns that any of the models uses.
    used = np.bincount(columns + 1, minlength=1) > 0
    used[0] = True
    places = used.cumsum()[columns + 1] - 1
    beta = np.zeros((len(models), design.family.equations, used.sum()))
    beta[model_of, equations, places] = np.concatenate(values)
    slopes = beta[:, : design.family.predictors, 1:]
    return design.model.coefficients(beta[..., 0], np.flatnonzero(used[1:]), slopes)


def highest_tie(score: float) -> float:
    """Return the highest score that ties with this one."""
    return score * (1 + TIE) if score > 0 else score * (1 - TIE)


def highest_improvement(score: float) -> float:
    """Return the highest score that beats this one, and does not merely tie with it."""
    if score == np.inf:
        return score
    lowest_tie = -highest_tie(-score)
    return float(np.nextafter(lowest_tie, -np.inf))
