"""The one loop over the training sets of a resampled criterion."""

from collections.abc import Callable, Sequence

from regspec.methods.method import Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Result, Split
from regspec.solvers.path import Path


def resampled(
    method: Method,
    design: Design,
    path: Path,
    splits: Sequence[Split],
    score: Callable[[Split, Coefficients], Result],
) -> list[Result]:
    """Fits each training set's counterparts of the path's candidates, and returns each split's `score`.

    The models are scored as soon as they are fitted, so only those of the running splits take memory.
    """
    counterparts = method.counterparts(design, path, len(splits))

    def fit_and_score(split: Split) -> Result:
        return score(*counterparts.fit(split))

    return design.map_splits(fit_and_score, splits, counterparts.threaded)
