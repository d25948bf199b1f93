"""The costly last candidates of a path are fitted only in as many folds as it takes to prove that they lose.

A score is a sum over folds of losses that are never negative. So once some folds have taken a candidate past
the best score of the earlier candidates, it cannot win, and the other folds need not fit it.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from regspec.methods.method import Deferred, Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.runtime.jobs import threads
from regspec.solvers.path import Path
from regspec.tuning.counterparts import fitted_and_scored, resampled
from regspec.tuning.resampling import FoldScore, Resampled, Rounds, Scores, in_a_training_set


@dataclass
class _Fold:
    """This is a fold that has been scored on the first candidates, and can go on from there."""

    split: Split
    score: FoldScore
    share: float  # of a candidate's score, over all the repeats


def with_unbeaten(
    design: Design, method: Method, path: Path, deferred: Deferred, criterion: Resampled, rounds: Rounds
) -> tuple[Path, Scores]:
    """Return the path with its deferred candidates, up to the last that might win, and all their scores."""
    repeats = []
    for make_splits in rounds:
        repeats.append(_scored_folds(design, method, path, criterion, make_splits(), len(rounds)))
    best = float(np.nanmin(_scores(criterion, repeats, len(path)).values, initial=np.inf))

    # The folds with the largest losses so far are likely to prove the most.
    folds = [fold for repeat in repeats for fold in repeat]
    folds.sort(key=lambda fold: fold.share * fold.score.means[-1], reverse=True)
    score = partial(criterion.fold_score, design, only_fold=len(repeats[0]) == 1)
    so_far = np.zeros(deferred.length)
    for first in range(0, len(folds), threads()):
        some = folds[first : first + threads()]
        splits = [fold.split for fold in some]
        with in_a_training_set():
            found = fitted_and_scored(deferred.counterparts(len(so_far)), len(so_far), design, splits, score)
        for fold, more in zip(some, found, strict=True):
            fold.score = _followed_by(fold.score, more)
            so_far += fold.share * more.means
        still_in = np.flatnonzero(so_far <= best)
        if not len(still_in):
            so_far = so_far[:0]
            break
        so_far = so_far[: still_in[-1] + 1]

    path = deferred.appended(len(so_far))
    return path, _scores(criterion, repeats, len(path))


def _scored_folds(
    design: Design, method: Method, path: Path, criterion: Resampled, splits: list[Split], repeats: int
) -> list[_Fold]:
    """Return one repeat's folds, scored on the candidates that were not deferred."""

    def score_and_last_fit(split: Split, models: Coefficients) -> tuple[FoldScore, Coefficients]:
        return criterion.fold_score(design, split, models, len(splits) == 1), models.take([len(models) - 1])

    with in_a_training_set():
        found = resampled(method, design, path, splits, score_and_last_fit)
    total_weight = repeats * sum(score.weight for score, _ in found)
    return [
        _Fold(replace(split, start=last_fit), score, score.weight / total_weight)
        for split, (score, last_fit) in zip(splits, found, strict=True)
    ]


def _followed_by(score: FoldScore, more: FoldScore) -> FoldScore:
    """Return a fold's score of some candidates and of those after them."""
    errors = [np.broadcast_to(part.errors, part.means.shape) for part in (score, more)]
    return replace(score, means=np.append(score.means, more.means), errors=np.concatenate(errors))


def _scores(criterion: Resampled, repeats: list[list[_Fold]], count: int) -> Scores:
    """Return the scores of the first so many candidates, which every fold must have fitted."""
    combined = [criterion.combined([_first(fold.score, count) for fold in repeat]) for repeat in repeats]
    values, errors = np.mean(combined, axis=0)
    return Scores(values, errors)


def _first(score: FoldScore, count: int) -> FoldScore:
    """Return a fold's score of the first so many candidates."""
    errors = np.broadcast_to(score.errors, score.means.shape)
    return replace(score, means=score.means[:count], errors=errors[:count])
