"""What the methods that choose whole terms share."""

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
from regspec.problem.rows import Rows
from regspec.solvers.path import Counterparts, Path, Solution
from regspec.solvers.search.ranking import Ranker, Ranking

# When a step works on fewer numbers than this it is mostly Python, which threads only slow down.
THREADED_CELLS = 10**5


@dataclass(frozen=True, kw_only=True)
class Selection(Method):
    ranker: Ranker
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

        cells = design.p * (design.p if design.family.quadratic else design.n)
        return Counterparts(fit, threaded=cells >= THREADED_CELLS)

    def largest_size(self, design: Design, ranking: Ranking) -> int:
        """The most columns that a candidate may have."""
        allowed = int(np.isfinite(ranking.penalty).sum()) - 1
        return allowed if self.max_size is None else min(self.max_size, allowed)

    def check_room(self, kept: int) -> None:
        if self.max_size is not None and kept > self.max_size and not self.in_fold:
            raise DataError(
                f"The kept terms have {counted(kept, 'column')}, and max= allows {self.max_size}."
            )

    def check_separators(self, design: Rows, terms: Bools) -> bool:
        """Whether one of these terms separates all rows alone, which as a rule is an error."""
        from regspec.solvers.search.refitting import Refitter

        layout, refitter = design.layout, Refitter(design)
        # With one outcome only, the intercept separates the rows and no term is to blame.
        suspects = np.flatnonzero(terms & (not refitter.separate(np.arange(0))))
        alone = [layout.terms[t] for t in suspects if refitter.separate(np.arange(*layout.starts[t : t + 2]))]
        if alone and not (self.estimator.finite_under_separation or self.in_fold):
            family = design.family
            has_firth = family.response == "binary" and family.ratio and family.dispersion != "pearson"
            firth = f"family={family.name}(firth=true) or " if has_firth else ""
            raise DataError(
                f"{listing(alone)} {'separates' if len(alone) == 1 else 'each separate'} the outcomes "
                "perfectly, with no other term: that is usually the outcome under another name. Leave it out "
                f"of the formula or, if it is a true predictor, use {firth}penalty=."
            )
        return bool(alone)


def separation_note(layout: Layout, terms: Ints) -> str:
    """For a search that met a model, with these terms, which separates all rows."""
    return (
        "The search left out models that separate the outcomes perfectly, such as the one with "
        f"{listing(layout.terms[term] for term in terms)}: their coefficients are infinite."
    )
