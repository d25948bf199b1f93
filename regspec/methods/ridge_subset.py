"""A ridge penalty gives best subset a bound, with which an exact search reaches thousands of columns."""

from dataclasses import dataclass

import numpy as np

from regspec.errors import DataError
from regspec.families.family import Family
from regspec.methods.method import Need
from regspec.methods.timed import TimedSearch
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import existing
from regspec.solvers.path import Path, Solution
from regspec.solvers.search.subset_ridge import RidgeSearch

RIDGE_ADVICE = "A larger ridge=, or a smaller model, is quicker to prove."


def _is_convex_in_one_equation(family: Family) -> bool:
    # A loss that finds a parameter of its own for each model, such as θ, need not be convex.
    return family.equations == 1 and not family.profiles


@dataclass(frozen=True, kw_only=True)
class RidgeSubset(TimedSearch):
    """It minimises deviance/n + ridge × Σβ² + price × size, over the free terms' standardised coefficients.

    The path has the best model that the search met of each size. Only the minimum itself is proven.
    """

    ridge: float
    price: float  # 0 if the size is limited instead, by `max_size`

    @property
    def needs(self) -> tuple[Need, ...]:
        return (Need(_is_convex_in_one_equation, "subset(ridge=) needs a convex loss with one equation"),)

    def path(self, design: Design) -> Path:
        if not isinstance(design, Rows):
            raise DataError("subset(ridge=) needs the data in memory, and this is in parts.")
        layout = design.layout
        kept = existing(design, self.estimator.fit_terms(design, layout.kept)).coefficients
        self.check_room(len(kept.columns))
        largest = design.p if self.max_size is None else self.max_size
        # The search works on the deviance itself, and not on its mean.
        search = RidgeSearch(design, kept, self.ridge * design.weight, self.price * design.n, largest)
        finished = self.finishes(search.laps())

        # These sizes leave the kept columns out.
        sizes = np.array(sorted(search.best_by_size))
        objectives = np.array([search.best_by_size[size].objective for size in sizes])
        best = int(objectives.argmin())
        if self.price == 0:
            # A criterion of size alone takes the path's last candidate, so the path must end on the best.
            sizes = sizes[: best + 1]
            objectives = objectives[: best + 1]
        nodes = [search.best_by_size[size].node for size in sizes]
        terms = np.tile(layout.kept, (len(nodes), 1))
        for mask, node in zip(terms, nodes, strict=True):
            mask[node.inside] = True
        deviance = np.array([node.deviance for node in nodes])
        proven = sizes == 0
        if finished:
            proven[best] = True
        path = Path(
            coefficients=Coefficients.stacked([search.coefficients(node) for node in nodes]),
            size=sizes + len(kept.columns),
            deviance=deviance,
            df=None,
            terms=terms,
            labels={"proven": proven},
            shrinkage=objectives - deviance - search.price * sizes,
        )
        return path if finished else self.unproven(design, path, best, search.gap(), RIDGE_ADVICE)

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        """The coefficients stay shrunken, so nothing is refitted."""
        return Solution(path.coefficients.take([index]), float(path.deviance[index]))
