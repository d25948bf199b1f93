"""This is the one loop over the training sets of a resampled criterion."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from regspec.methods.method import Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Result, Split
from regspec.solvers.path import Counterparts, Path
from regspec.tuning.absent_outcomes import absent_outcomes


def resampled(
    method: Method,
    design: Design,
    path: Path,
    splits: Sequence[Split],
    score: Callable[[Split, Coefficients], Result],
) -> list[Result]:
    """Fit each training set's counterparts of the path's candidates, and return each split's `score`."""
    return fitted_and_scored(method.counterparts(design, path, len(splits)), len(path), design, splits, score)


def fitted_and_scored(
    counterparts: Counterparts,
    count: int,
    design: Design,
    splits: Sequence[Split],
    score: Callable[[Split, Coefficients], Result],
) -> list[Result]:
    """Do the work of `resampled` for the counterparts of `count` candidates.

    The models are scored as soon as they are fitted, so only those of the running splits take memory.
    """

    def fit_and_score(split: Split) -> Result:
        if design.family.quadratic:
            return score(*counterparts.fit(split))
        training = split.training()
        split = replace(split, training=lambda: training)  # so that it is made only once
        absent = absent_outcomes(training)
        if absent is None:
            return score(*counterparts.fit(split))
        if (fewer := absent.design) is None:
            return score(split, absent.constant_models(count))
        _, models = counterparts.fit(replace(split, training=lambda: fewer, held_rows=None, start=None))
        return score(split, absent.for_all_classes(models))

    return design.map_splits(fit_and_score, splits, counterparts.threaded)
