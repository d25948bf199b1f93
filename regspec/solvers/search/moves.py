"""A model that a walk changes one term at a time, and what each change would give."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.solvers.path import TIE
from regspec.solvers.search.updated_qr import UpdatedQR

# Scores models from their deviances and sizes. Lower is better, and infinite is not allowed.
# At any one size, the score never falls as the deviance rises.
Scorer = Callable[[Floats, Ints], Floats]


@dataclass(frozen=True, eq=False)
class Move:
    term: int  # added if it is out, and removed if it is in
    size: int
    score: float
    separates: bool = False  # every row


@dataclass(frozen=True, eq=False)
class Candidate:
    terms: Bools
    members: Ints  # as `refits` numbers them
    beta: Floats
    size: int
    deviance: float
    separates: bool = False


class Moves(ABC):
    def __init__(self, design: Design, terms: Bools) -> None:
        self.qr = UpdatedQR(design, terms)

    @abstractmethod
    def candidate(self) -> Candidate:
        """The model as it stands."""

    @abstractmethod
    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        """The best of the moves of these terms, if any scores `worst` or better."""

    def make(self, term: int) -> None:
        (self.qr.remove if self.qr.terms[term] else self.qr.add)(term)

    def least_squares(self, terms: Ints) -> tuple[Floats, Ints]:
        """Each move's residual sum of squares and size."""
        inside = self.qr.terms[terms]
        count = np.count_nonzero(inside)
        if count in (0, len(terms)):
            return self.qr.removals(terms) if count else self.qr.additions(terms)
        deviance, size = np.empty(len(terms)), np.empty(len(terms), int)
        deviance[inside], size[inside] = self.qr.removals(terms[inside])
        deviance[~inside], size[~inside] = self.qr.additions(terms[~inside])
        return deviance, size

    def scores(self, terms: Ints, scorer: Scorer, deviance: Floats, size: Ints) -> Floats:
        """A term that adds no rank is never entered."""
        return np.where((size > self.qr.size) | self.qr.terms[terms], scorer(deviance, size), np.inf)

    def winner(self, terms: Ints, scores: Floats, size: Ints, worst: float) -> int | None:
        """The position of the best move. Ties go to the smaller model, then to the one with earlier terms."""
        first = int(scores.argmin())
        least = float(scores[first])
        if least == np.inf or least > worst:
            return None
        tied = (scores <= tying(least)).nonzero()[0]
        if len(tied) == 1:
            return first
        order = np.where(self.qr.terms[terms[tied]], -terms[tied], terms[tied])
        return int(tied[np.lexsort((order, size[tied]))[0]])


def gathered(design: Design, models: Sequence[tuple[Ints, Floats]]) -> Coefficients:
    """From each model's members, as `refits` numbers them, and their values."""
    members, values = zip(*models, strict=True)
    columns, slots = np.divmod(np.concatenate(members), design.family.equations)
    used = np.bincount(columns + 1, minlength=1) > 0
    used[0] = True  # the intercepts' place
    beta = np.zeros((len(models), design.family.equations, used.sum()))
    rows = np.repeat(np.arange(len(models)), [len(each) for each in members])
    beta[rows, slots, used.cumsum()[columns + 1] - 1] = np.concatenate(values)
    slopes = beta[:, : design.family.predictors, 1:]
    return design.model.coefficients(beta[..., 0], np.flatnonzero(used[1:]), slopes)


def tying(score: float) -> float:
    """The highest score that ties with this one."""
    return score * (1 + TIE) if score > 0 else score * (1 - TIE)


class LeastSquaresMoves(Moves):
    def candidate(self) -> Candidate:
        qr = self.qr
        return Candidate(qr.terms.copy(), qr.active - qr.ones, qr.beta(), qr.size, qr.deviance)

    def best(self, terms: Ints, scorer: Scorer, worst: float) -> Move | None:
        deviance, size = self.least_squares(terms)
        scores = self.scores(terms, scorer, deviance, size)
        at = self.winner(terms, scores, size, worst)
        return None if at is None else Move(int(terms[at]), int(size[at]), float(scores[at]))
