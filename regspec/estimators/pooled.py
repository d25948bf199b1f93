"""Estimation under multiple imputation: one fit to each completed sample, and the mean of those fits."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from regspec.arrays import Ints
from regspec.errors import DataError, listing
from regspec.estimators.estimator import Estimator, OwnLikelihood
from regspec.estimators.fitted import Fitted
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Solution


@dataclass(frozen=True, eq=False)
class PooledSolution(Solution):
    """The mean of the imputations' coefficients, deviances and nuisance parameters."""

    by_imputation: tuple[Solution, ...] = field(kw_only=True)


@dataclass(frozen=True)
class OverImputations(Estimator):
    """It applies another estimator to each of a design's `imputations`, or to the design if it has none.

    A search through it chooses one model for all the imputations, by their mean deviance.
    """

    each: Estimator

    @property
    def deviance_never_rises(self) -> bool:
        return self.each.deviance_never_rises

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        imputations = imputations_of(design)
        if imputations is None:
            return self.each.fit(design, columns, start)
        # A mean with an infinite coefficient in it means nothing, so separation in any of them is an error.
        fits = tuple(existing(rows, self.each.fit(rows, columns, start)) for rows in imputations)
        _require_same_columns(design, fits)
        first = fits[0]
        mean = Coefficients(
            np.mean([fit.coefficients.intercepts for fit in fits], axis=0),
            first.coefficients.columns,
            np.mean([fit.coefficients.slopes for fit in fits], axis=0),
            Coefficients.stacked([fit.coefficients for fit in fits])
            .averaged(np.full(len(fits), 1 / len(fits)))
            .groups,
        )
        deviance = float(np.mean([fit.deviance for fit in fits]))
        nuisance = {name: float(np.mean([fit.nuisance[name] for fit in fits])) for name in first.nuisance}
        return PooledSolution(mean, deviance, first.notes, nuisance=nuisance, by_imputation=fits)

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        """Return what inference needs where nothing was imputed. Otherwise see `fitted_by_imputation`."""
        assert imputations_of(design) is None
        return self.each.fitted(design, solution)

    def fitted_by_imputation(self, design: Design, solution: Solution) -> Iterator[Fitted]:
        """Yield what Rubin's rules pool. Each holds a whole completed sample, so they come one at a time."""
        imputations = imputations_of(design)
        assert imputations is not None and isinstance(solution, PooledSolution)
        for rows, own in zip(imputations, solution.by_imputation, strict=True):
            yield self.each.fitted(rows, own)

    def tests_steps_itself(self, design: Design) -> bool:
        return self.each.tests_steps_itself(design)

    def likelihood(self, design: Design) -> OwnLikelihood | None:
        return self.each.likelihood(design)


def imputations_of(design: Design) -> Iterable[Rows] | None:
    """Return a design's rows as each imputation completes them, or None if it has no imputations."""
    return design.imputations if isinstance(design, Rows) else None


def _require_same_columns(design: Design, fits: tuple[Solution, ...]) -> None:
    for fit in fits[1:]:
        odd = np.setxor1d(fit.coefficients.columns, fits[0].coefficients.columns)
        if len(odd):
            raise DataError(
                f"Only some imputations can estimate {listing(design.layout.columns[at] for at in odd)}, so "
                "they cannot be pooled. Merge rare levels, or leave the term out."
            )
