"""Each method of select= chooses whole terms, and leaves the fitting to its estimator.

A method lists candidate models as a path. A candidate's size is its number of columns, the intercept and
aliased ones aside. A model "separates all the rows" if it predicts every outcome perfectly, with infinite
coefficients. Such a model has the least possible deviance and means nothing, so the searches leave it out.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import DataError, counted, listing
from regspec.estimators.estimator import Estimator
from regspec.estimators.maximum_likelihood import MaximumLikelihood
from regspec.methods.method import Method
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Split
from regspec.problem.layout import Layout
from regspec.solvers.path import Counterparts, Path, Solution
from regspec.solvers.search.moves import Moves
from regspec.solvers.search.ranking import Ranker, Ranking

# When a step works on fewer numbers than this it is mostly Python, which threads only slow down.
THREADED_SEARCH_CELLS = 10**5


@dataclass(frozen=True, kw_only=True)
class Selection(Method):
    """A selection is a search over sets of terms."""

    ranker: Ranker  # it makes the criterion that guides the search, for the whole sample or a training set
    max_size: int | None = None
    estimator: Estimator = field(default_factory=MaximumLikelihood)
    # In a training fold, what would be an error for the whole sample only limits the candidates.
    in_fold: bool = False

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert path.terms is not None
        start = Solution(path.coefficients.take([index]), float(path.deviance[index]))
        return self.estimator.fit_terms(design, path.terms[index], start)

    def counterparts(self, design: Design, path: Path, split_count: int) -> Counterparts:
        """A candidate's counterpart is the largest model of the training set's own path that is no larger."""
        method = replace(self, in_fold=True)

        def fit(split: Split) -> tuple[Split, Coefficients]:
            own = method.path(split.training())
            within = np.searchsorted(own.size, path.size, side="right") - 1
            return split, own.coefficients.take(np.maximum(within, 0))

        # A least-squares step works on the cross-products, and any other on the rows.
        cells = design.p * (design.p if design.family.quadratic else design.n * design.family.equations)
        return Counterparts(fit, threaded=cells >= THREADED_SEARCH_CELLS)

    def largest_size(self, ranking: Ranking) -> int:
        """Return the most columns that a candidate may have, by max= and by the criterion."""
        allowed = int(np.isfinite(ranking.penalty).sum()) - 1
        return allowed if self.max_size is None else min(self.max_size, allowed)

    def check_room(self, kept_columns: int) -> None:
        """Raise an error if the kept terms alone have more columns than max= allows."""
        if self.max_size is not None and kept_columns > self.max_size and not self.in_fold:
            raise DataError(
                f"The kept terms have {counted(kept_columns, 'column')}, and max= allows {self.max_size}."
            )

    @property
    def refuses_separation(self) -> bool:
        """It is an error for the data to force on this search a model that separates all the rows."""
        return not (self.estimator.finite_under_separation or self.in_fold)

    def check_separators(self, design: Design, moves: Moves, suspects: Bools) -> bool:
        """Return whether any of these terms separates all the rows alone, unless that is an error."""
        alone = [design.layout.terms[term] for term in moves.separating_alone(np.flatnonzero(suspects))]
        if alone and self.refuses_separation:
            family = design.family
            has_firth = family.allows_firth and not (design.blocks or design.layout.curves)
            firth = f"family={family.name}(firth=true) or " if has_firth else ""
            raise DataError(
                f"{listing(alone)} {'separates' if len(alone) == 1 else 'each separate'} the outcomes "
                "perfectly, with no other term: that is usually the outcome under another name. Leave it out "
                f"of the formula or, if it is a true predictor, use {firth}penalty=."
            )
        return bool(alone)


def separation_note(layout: Layout, terms: Ints) -> str:
    """Return the note for a search that met a model, of these terms, which separates all the rows."""
    return (
        "The search left out models that separate the outcomes perfectly, such as the one with "
        f"{listing(layout.terms[term] for term in terms)}: their coefficients are infinite."
    )
