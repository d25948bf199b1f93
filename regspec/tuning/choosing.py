"""A criterion scores the candidates of a path, and the best is picked."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Floats
from regspec.errors import DataError
from regspec.methods.method import Method
from regspec.problem.design import Design
from regspec.solvers.path import TIE, Path, Solution
from regspec.tuning.deferring import with_unbeaten
from regspec.tuning.information import Information
from regspec.tuning.resampling import Resampled, Rounds, Scores
from regspec.tuning.stability import Stability

# A grid is not extended for a last step that gains less than this share of the score.
WORTHWHILE_GAIN = 1e-5


@dataclass(frozen=True)
class AtMost:
    """This is the criterion size(k)."""

    size: int


# None where there is nothing to pick: a path of one candidate, or a walk that settles the matter itself.
Criterion: TypeAlias = Information | Resampled | Stability | AtMost | None


@dataclass(frozen=True)
class Pick:
    """A pick is a path, its candidates' scores, and which candidate won."""

    path: Path
    index: int
    score: Floats
    score_se: Floats
    notes: tuple[str, ...] = ()
    solution: Solution | None = None  # where the criterion fits the model itself

    @property
    def terms(self) -> Bools | None:
        """Return the terms of the chosen model, if the method chooses whole terms."""
        if (shortlist := self.path.shortlist) and shortlist.averaged:
            return np.logical_or.reduce(shortlist.terms)
        return None if self.path.terms is None else self.path.terms[self.index]


def choose(design: Design, method: Method, path: Path | None, criterion: Criterion, rounds: Rounds) -> Pick:
    """Pick a candidate by the criterion. `path` may be one that has been made on this design already."""
    if isinstance(criterion, Stability):
        path, solution = criterion.refit(design, criterion.shares(design, method, rounds))
        return Pick(path, 0, np.array([np.nan]), np.array([np.nan]), solution=solution)
    path = path or method.path(design)
    blank = np.full(len(path), np.nan)
    if criterion is None:
        return Pick(path, len(path) - 1, blank, blank)
    if isinstance(criterion, AtMost):
        return Pick(path, last_within(design, path, criterion.size), blank, blank)

    if isinstance(criterion, Resampled) and (deferred := method.deferred(design, path)):
        path, scores = with_unbeaten(design, method, path, deferred, criterion, rounds)
    else:
        scores = _scores(design, method, path, criterion, rounds)

    # While the best candidate is at an end of the path and still gaining, the method may lengthen the path.
    while True:
        loss = -scores.values if criterion.maximised else scores.values
        loss = np.nan_to_num(loss, nan=np.inf, posinf=np.inf)
        best = _best(loss)
        if not _still_improving(loss, best, from_zero=isinstance(criterion, Resampled)):
            break
        longer = method.extended(design, path, best)
        if longer is None:
            break
        path = longer
        scores = _scores(design, method, path, criterion, rounds)

    notes = []
    if isinstance(criterion, Resampled) and criterion.one_se:
        if np.isfinite(scores.errors[best]):
            best = _simplest_within(path, loss, best, scores.errors[best])
        else:
            notes.append("The best score has no standard error, so rule=1se could not be applied. Use cv.")
    return Pick(path, best, scores.values, scores.errors, (*notes, *scores.notes(best)))


def _scores(
    design: Design, method: Method, path: Path, criterion: Information | Resampled, rounds: Rounds
) -> Scores:
    if isinstance(criterion, Resampled):
        return criterion.scores(design, method, path, rounds)
    df = path.size.astype(float) if path.df is None else path.df
    values = criterion.scores(design, path.deviance + path.shrinkage, df)
    return Scores(values, np.full(len(path), np.nan))


def _simplest_within(path: Path, loss: Floats, best: int, margin: float) -> int:
    """Return the first candidate whose loss is this near the best one's, among those with the same α."""
    near = loss <= loss[best] + margin
    if "alpha" in path.labels:
        near &= path.labels["alpha"] == path.labels["alpha"][best]
    return int(np.argmax(near))


def _best(loss: Floats) -> int:
    """Return the candidate with the least loss. Paths run simplest first, so the first of a tie wins."""
    if not np.isfinite(least := loss.min()):
        raise DataError("The criterion has no value for any candidate: there are too few rows for it.")
    return int(np.argmax(loss <= least + TIE * abs(least)))


def _still_improving(loss: Floats, best: int, from_zero: bool) -> bool:
    """Say whether the best candidate is clearly ahead of a neighbour."""
    finite = loss[np.isfinite(loss)]
    # An information criterion has no natural 0, so its gains are set against its range.
    scale = abs(loss[best]) if from_zero else finite.max() - loss[best]
    neighbours = np.delete(loss[max(best - 1, 0) : best + 2], min(best, 1))
    return bool(len(neighbours)) and bool(neighbours.min() - loss[best] > WORTHWHILE_GAIN * scale)


def last_within(design: Design, path: Path, size: int) -> int:
    """Return the last candidate with at most this many columns. A component counts as a column."""
    kept = design.layout.kept_size
    sizes = path.labels["components"] + kept if "components" in path.labels else path.size
    within = np.flatnonzero(sizes <= size)
    if not len(within):
        raise DataError(f"No candidate has at most {size} columns: the smallest has {sizes.min()}.")
    return int(within[-1])
