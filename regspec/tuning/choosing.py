"""Picks one candidate of a path."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.solvers.path import TIE, Path, Solution
from regspec.tuning.information import Information, Yardstick
from regspec.tuning.resampling import Resampled, Rounds, Scores
from regspec.tuning.stability import Stability

# A grid is not extended for a last step that gains less than this share of the score.
WORTHWHILE_GAIN = 1e-5


@dataclass(frozen=True)
class AtMost:
    size: int


# None where there is nothing to pick: a path of one candidate, or a walk that settles the matter itself.
Criterion: TypeAlias = Information | Resampled | Stability | AtMost | None


@dataclass(frozen=True)
class Pick:
    path: Path
    index: int
    score: Floats
    score_se: Floats
    notes: tuple[str, ...] = ()
    solution: Solution | None = None  # where the criterion fits the model itself

    @property
    def terms(self) -> Bools | None:
        """Of the chosen model, where whole terms were chosen."""
        if (shortlist := self.path.shortlist) and shortlist.averaged:
            return np.logical_or.reduce(shortlist.terms)
        return None if self.path.terms is None else self.path.terms[self.index]


def choose(design: Design, method: Method, path: Path | None, criterion: Criterion, rounds: Rounds) -> Pick:
    """`path` is one that has been made on this design already."""
    if isinstance(criterion, Stability):
        path, solution = criterion.refit(design, criterion.shares(design, method, rounds))
        return Pick(path, 0, np.array([np.nan]), np.array([np.nan]), solution=solution)
    path = path or method.path(design)
    blank = np.full(len(path), np.nan)
    if criterion is None:
        return Pick(path, len(path) - 1, blank, blank)
    if isinstance(criterion, AtMost):
        return Pick(path, last_within(design, path, criterion.size), blank, blank)
    while True:
        if isinstance(criterion, Resampled):
            scores = criterion.scores(design, method, path, rounds)
        else:
            d = 1.0 * path.size if path.df is None else path.df
            values = criterion.scores(Yardstick(design), path.deviance + path.shrinkage, d)
            scores = Scores(values, np.full(len(path), np.nan))
        loss = np.nan_to_num(
            -scores.values if criterion.maximised else scores.values, nan=np.inf, posinf=np.inf
        )
        best = _best(loss)
        improving = _still_improving(loss, best, from_zero=isinstance(criterion, Resampled))
        if not (improving and (longer := method.extended(design, path, best))):
            break
        path = longer
    if isinstance(criterion, Resampled) and criterion.one_se and np.isfinite(scores.errors[best]):
        alpha = path.labels.get("alpha", np.zeros(len(path)))
        best = int(np.argmax((loss <= loss[best] + scores.errors[best]) & (alpha == alpha[best])))
    return Pick(path, best, scores.values, scores.errors, scores.notes(best))


def _best(loss: Floats) -> int:
    """Paths run simplest first, so the first of a tie wins."""
    if not np.isfinite(least := loss.min()):
        raise DataError("The criterion has no value for any candidate: there are too few rows for it.")
    return int(np.argmax(loss <= least + TIE * abs(least)))


def _still_improving(loss: Floats, best: int, from_zero: bool) -> bool:
    """Whether the best candidate is clearly ahead of a neighbour."""
    finite = loss[np.isfinite(loss)]
    # An information criterion has no natural 0, so its gains are set against its range.
    scale = abs(loss[best]) if from_zero else finite.max() - loss[best]
    neighbours = np.delete(loss[max(best - 1, 0) : best + 2], min(best, 1))
    return bool(len(neighbours)) and bool(neighbours.min() - loss[best] > WORTHWHILE_GAIN * scale)


def last_within(design: Design, path: Path, size: int) -> int:
    """The last candidate with at most this many columns. A component counts as a column."""
    kept = int(design.layout.kept_columns.sum())
    sizes = path.labels["components"] + kept if "components" in path.labels else path.size
    within = np.flatnonzero(sizes <= size)
    if not len(within):
        raise DataError(f"No candidate has at most {size} columns: the smallest has {sizes.min()}.")
    return int(within[-1])
