"""What the methods that choose whole terms share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.errors import DataError, listing
from regspec.methods.method import Method
from regspec.problem.design import Design, Split
from regspec.problem.families import GAUSSIAN
from regspec.problem.layout import Layout
from regspec.problem.rows import Rows
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.firth import fit_firth
from regspec.solvers.likelihood.unpenalised import fit_columns, separation_by
from regspec.solvers.path import Judge, Judgement, Path, Ranker, Solution

# When a step works on fewer numbers than this it is mostly Python, which threads only slow down.
THREADED_CELLS = 10**5


@dataclass(frozen=True, kw_only=True)
class Selection(Method):
    ranker: Ranker
    max_size: int | None = None
    firth: bool = False
    # In a training fold, what would be an error for the whole sample only limits the candidates.
    in_fold: bool = False

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        assert path.terms is not None
        columns = design.layout.columns_of(path.terms[index])
        if self.firth:
            return fit_firth(design, columns)
        return fit_columns(design, columns, path.coefficients.take([index]))

    def resampled(
        self, design: Design, path: Path, splits: Sequence[Split], judge: Judge[Judgement]
    ) -> list[Judgement]:
        method = replace(self, in_fold=True)

        def judged(split: Split) -> Judgement:
            own = method.path(split.training())
            within = np.searchsorted(own.size, path.size, side="right") - 1
            return judge(split, own.coefficients.take(np.maximum(within, 0)))

        threaded = design.p * (design.p if design.family is GAUSSIAN else design.n) >= THREADED_CELLS
        return parallel_map(judged, splits, label="Resampling", threaded=threaded)

    def largest_size(self, design: Design) -> int:
        """The most columns that a candidate may have."""
        return design.p if self.max_size is None else min(self.max_size, design.p)

    def check_separators(self, design: Rows, terms: Bools) -> bool:
        """Whether one of these terms separates all rows alone, which as a rule is an error."""
        alone = _lone_separators(design, np.flatnonzero(terms))
        if alone and not (self.firth or self.in_fold):
            raise DataError(
                f"{listing(alone)} {'separates' if len(alone) == 1 else 'each separate'} the outcomes "
                "perfectly, with no other term: that is usually the outcome under another name. Leave it out "
                "of the formula or, if it is a true predictor, use family=binomial(firth=true) or penalty=."
            )
        return bool(alone)


def separation_note(layout: Layout, terms: Ints) -> str:
    """For a search that met a model, with these terms, which separates all rows."""
    return (
        "The search left out models that separate the outcomes perfectly, such as the one with "
        f"{listing(layout.terms[term] for term in terms)}: their coefficients are infinite."
    )


def _lone_separators(design: Rows, terms: Ints) -> list[str]:
    layout = design.layout

    def separates(term: int) -> bool:
        columns = np.arange(layout.starts[term], layout.starts[term + 1])
        if len(columns) == 1 and layout.intercept:
            values = design.dense(columns)[:, 0]
            events, others = values[design.y > 0], values[design.y < 1]
            return bool(events.min() > others.max() or events.max() < others.min())
        found = separation_by(design, columns)
        return found is not None and found.rows >= design.n

    # With one outcome only, the intercept separates the rows and no term is to blame.
    return [layout.terms[term] for term in terms if separates(term)] if np.ptp(design.y) else []
