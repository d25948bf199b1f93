"""Under multiple imputation each completed sample is fitted, and the estimate is the mean of those fits."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from regspec.arrays import Ints
from regspec.errors import DataError, listing
from regspec.estimators.estimator import Estimator
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.imputations import imputations_of
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Solution

# Smaller fits are mostly Python, which threads only slow down.
THREADED_CELLS = 10**5


@dataclass(frozen=True, eq=False)
class PooledSolution(Solution):
    """This holds the mean of the imputations' coefficients, deviances and nuisance parameters."""

    by_imputation: tuple[Solution, ...] = field(kw_only=True)


def pooled_fit(estimator: Estimator, design: Design, columns: Ints, near: Solution | None = None) -> Solution:
    """Return the mean of an estimator's fits to a design's imputations, or its one fit if there are none.

    `near` is this function's result for a model that is close to this one, which saves steps.
    """
    imputations = imputations_of(design)
    if imputations is None:
        return estimator.fit(design, columns, near)
    if isinstance(near, PooledSolution):
        near = near.by_imputation[0]
    first = estimator.fit(imputations[0], columns, near)
    start = None if first.separated else first

    def fit(number: int) -> Solution:
        return estimator.fit(imputations[number], columns, start)

    is_large = len(imputations.origin) * len(columns) >= THREADED_CELLS
    fits = (first, *parallel_map(fit, range(1, len(imputations)), label="Fitting", threaded=is_large))
    _require_same_columns(design, fits)
    equal_shares = np.full(len(fits), 1 / len(fits))
    mean = Coefficients.stacked([fit.coefficients for fit in fits]).averaged(equal_shares)
    deviance = float(np.mean([fit.deviance for fit in fits]))
    nuisance = {name: float(np.mean([fit.nuisance[name] for fit in fits])) for name in first.nuisance}
    separated = any(fit.separated for fit in fits)
    return PooledSolution(mean, deviance, first.notes, separated, nuisance, by_imputation=fits)


def by_imputation(design: Design, solution: Solution) -> Iterator[tuple[Design, Solution]]:
    """Yield each imputation's rows and its own fit, or else the design and the solution as they are.

    Each holds a whole completed sample, so they come one at a time.
    """
    imputations = imputations_of(design)
    if imputations is not None and isinstance(solution, PooledSolution):
        yield from zip(imputations, solution.by_imputation, strict=True)
    else:
        yield design, solution


def existing_in_all(design: Design, solution: Solution) -> Solution:
    """Return the solution, unless it stands for infinite coefficients in any imputation: that is an error."""
    if solution.separated:
        for rows, own in by_imputation(design, solution):
            existing(rows, own)
    return solution


def _require_same_columns(design: Design, fits: tuple[Solution, ...]) -> None:
    for fit in fits[1:]:
        odd = np.setxor1d(fit.coefficients.columns, fits[0].coefficients.columns)
        if len(odd):
            raise DataError(
                f"Only some imputations can estimate {listing(design.layout.columns[at] for at in odd)}, so "
                "they cannot be pooled. Merge rare levels, or leave the term out."
            )
