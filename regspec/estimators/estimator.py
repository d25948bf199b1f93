"""This is the contract between a way of estimating and everything that is built on estimates.

A method decides which columns to try, and an estimator fits them. A new estimator writes `fit` and `fitted`,
and gets an entry in `catalogue.py`. Every search then works, by refitting each model that it tries. Further:

- `likelihood`, if its deviance is not its family's, so that criteria can score it;
- `criterion_scale`, if it has no likelihood, or one that criteria should not trust on these rows;
- `penalised`, to take penalty=, or else `standardising`, if a smooth loss can stand in for its own;
- `moves` and `subset_search`, if it knows a quicker way than refitting.

Numbers that it puts in `Solution.nuisance` are reported and saved. A subclass of `Solution` can carry
anything else to its own `fitted`, to its next fit as a start, and to `fitting/recording.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import SpecError
from regspec.estimators.fitted import Fitted
from regspec.estimators.penalised import PenalisedFits
from regspec.estimators.standardised import Standardising
from regspec.problem.design import Design
from regspec.problem.penalty import Penalty
from regspec.solvers.path import Path, Solution
from regspec.solvers.search.ranking import Scale

if TYPE_CHECKING:  # Searches are imported when one is made, so that a plain fit does not wait for them.
    from regspec.solvers.search.moves import Moves
    from regspec.solvers.search.subset_search import Search


@dataclass(frozen=True)
class OwnLikelihood:
    """An information criterion needs this of an estimator whose likelihood is not its family's.

    For a solution of the estimator, −2 log L is scale(deviance) + constant.
    """

    scale: Scale
    nuisance: int  # the parameters that a criterion counts besides the coefficients, such as variances
    constant: float = 0.0


@dataclass(frozen=True)
class CriterionScale:
    """Criteria divide the deviance by this, to make it stand for −2 log L."""

    divisor: float
    notes: tuple[str, ...] = ()


class Estimator(ABC):
    """An estimator finds the coefficients of given columns.

    An instance is a frozen dataclass of options. It is used on the whole sample and on every training set,
    and may be sent to another machine, so it keeps nothing that it has learnt from rows.
    """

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

    @abstractmethod
    def fitted(self, design: Design, solution: Solution) -> Fitted:
        """Return what errors, limits and tests are worked out from, for a solution of `fit`."""

    def for_adjusting(self) -> "Estimator":
        """Return the estimator for a fit whose other terms are there to remove confounding from the kept."""
        return self

    def likelihood(self, design: Design) -> OwnLikelihood | None:
        """Return how criteria are to score its deviances, or None if they are the family's own."""
        return None

    def criterion_scale(self, design: Design) -> CriterionScale | None:
        """Return the scale at which criteria compare its deviances, or None to use the likelihood."""
        return None

    def overdispersion(self, design: Design) -> float | None:
        """Return the full model's dispersion, if it clearly exceeds that of its own `likelihood`."""
        return None

    def standardising(self, design: Design) -> Standardising:
        """Return how to restate the design for the solvers of smooth losses, if it `has_smooth_version`."""
        raise NotImplementedError

    @property
    def has_smooth_version(self) -> bool:
        """This says whether penalties and components are to work on its `standardising`."""
        return False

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

    def penalised(self, design: Design, penalty: Penalty) -> PenalisedFits:
        """Return its own fits under a penalty. This is not called if it `minimises_family_loss`."""
        raise SpecError("This model cannot take penalty=. Use select=, or leave the clause out.")

    @property
    def minimises_family_loss(self) -> bool:
        """This says whether the solvers of the family's loss, for penalties and components, serve it too."""
        return False

    @property
    def fits_components(self) -> bool:
        """This says whether reduce= may give its `fit` a design whose columns are components."""
        return self.minimises_family_loss or self.has_smooth_version

    def tests_steps_itself(self, design: Design) -> bool:
        """Say whether steps by p-value take its table's tests, since a change in its deviance gives none."""
        return False

    @property
    def deviance_never_rises(self) -> bool:
        """It is true if adding a column never raises the deviance, which lets an exact search prune."""
        return True

    @property
    def finite_under_separation(self) -> bool:
        """It is true if estimates exist even where a term separates the outcomes, so it may be chosen."""
        return False

    @property
    def searches_own_fits(self) -> bool:
        """Say whether searches score the fits of `fit`. If not, `fit` is only for the chosen model."""
        return True
