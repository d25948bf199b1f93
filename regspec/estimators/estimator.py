"""The contract between a way of estimating and everything that is built on estimates.

A method decides which columns to try, and an estimator fits them. A new estimator has to write `fit` alone.
Searches then refit every model that they try, and errors come from the derivatives of the family's loss.
It overrides the other methods where it knows a quicker way, or where those defaults do not hold for it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.estimators.fitted import Fitted
from regspec.problem.design import Design
from regspec.solvers.path import Path, Solution
from regspec.solvers.search.ranking import Scale

if TYPE_CHECKING:  # Searches are imported when one is made, so that a plain fit does not wait for them.
    from regspec.solvers.search.moves import Moves
    from regspec.solvers.search.subset_search import Search


@dataclass(frozen=True)
class OwnLikelihood:
    """What an information criterion needs of an estimator whose likelihood is not its family's.

    For a solution of the estimator, −2 log L is scale(deviance) + constant.
    """

    scale: Scale
    nuisance: int  # the parameters that a criterion counts besides the coefficients, such as variances
    constant: float = 0.0


class Estimator(ABC):
    """A way to estimate the coefficients of given columns.

    An instance is a frozen dataclass of options. It is used on the whole sample and on every training set,
    and may be sent to another machine, so it keeps nothing that it has learnt from rows.
    """

    # Its estimates are finite even where a term separates the outcomes, so such a term may be chosen.
    finite_under_separation: ClassVar[bool] = False
    # Adding a column never raises its deviance. Only then can an exact search rule models out unseen.
    deviance_never_rises: ClassVar[bool] = True
    # Searches score the very fits that `fit` returns. If not, only the chosen model is fitted by `fit`.
    searches_own_fits: ClassVar[bool] = True

    @abstractmethod
    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        """Return the unpenalised fit of the intercepts and these columns, at full accuracy.

        Columns that cannot be estimated are left out of the result. Its deviance is what searches minimise
        among models of one size, and is never negative. `start` is the solution of a model close to this
        one, perhaps of other columns: it may save time, and must not change the answer.
        """

    def fit_terms(self, design: Design, terms: Bools, start: Solution | None = None) -> Solution:
        """Return `fit` of all the columns of the terms in a mask."""
        return self.fit(design, design.layout.columns_of(terms), start)

    def fit_all(self, design: Design) -> Solution:
        """Return `fit` of every column."""
        return self.fit(design, np.arange(design.p))

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        """Return what errors, limits and tests are worked out from, for a solution of `fit`."""
        return Fitted.of(design, solution.coefficients)

    def likelihood(self, design: Design) -> OwnLikelihood | None:
        """Return how criteria are to score its deviances, or None if they are the family's own."""
        return None

    def moves(self, design: Design, terms: Bools) -> "Moves":
        """Return the means for a stepwise search to add and remove terms, starting from these."""
        from regspec.solvers.search.refitted_moves import RefittedMoves

        return RefittedMoves(design, terms, partial(self.fit, design))

    def subset_search(self, design: Design, walked: Path, best: int, may_separate: bool) -> "Search":
        """Return an exact search for best subsets.

        `walked` is the path of a forward search, and `best` its best candidate.
        `may_separate` lets models that separate all rows compete.
        """
        from regspec.solvers.search.refitted_subsets import RefittedSearch

        return RefittedSearch(design, partial(self.fit, design), walked, self.deviance_never_rises)
