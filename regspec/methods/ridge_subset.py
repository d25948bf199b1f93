"""Best subset with a ridge penalty."""

from dataclasses import dataclass

import numpy as np

from regspec.errors import DataError
from regspec.families.family import Family
from regspec.methods.method import Need
from regspec.methods.timed import TimedSearch
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.unpenalised import existing, fit_columns
from regspec.solvers.path import Path, Solution
from regspec.solvers.search.subset_ridge import RidgeSearch

ADVICE = "A larger ridge=, or a smaller model, is quicker to prove."


def _is_convex_in_one_equation(family: Family) -> bool:
    return family.equations == 1 and (family.over_rows or family.curvature_rate < np.inf)


@dataclass(frozen=True, kw_only=True)
class RidgeSubset(TimedSearch):
    """It minimises deviance/n + ridge × Σβ² + price × size. Only that model is proven."""

    ridge: float
    price: float

    @property
    def needs(self) -> tuple[Need, ...]:
        return (Need(_is_convex_in_one_equation, "subset(ridge=) needs a convex loss with one equation"),)

    def path(self, design: Design) -> Path:
        if not isinstance(design, Rows):
            raise DataError("subset(ridge=) needs the data in memory, and this is in parts.")
        layout, largest = design.layout, design.p if self.max_size is None else self.max_size
        kept = existing(design, fit_columns(design, np.flatnonzero(layout.kept_columns))).coefficients
        self.check_room(len(kept.columns))
        search = RidgeSearch(design, kept, self.ridge * design.weight, self.price * design.n, largest)
        finished = self.finishes(search.laps())
        sizes = np.array(sorted(search.best))
        objective = np.array([search.best[size][0] for size in sizes])
        best = int(objective.argmin())
        # With no price, the last candidate is taken to be the best.
        sizes = sizes if self.price else sizes[: best + 1]
        nodes = [search.best[size][1] for size in sizes]
        terms = np.tile(layout.kept, (len(nodes), 1))
        for mask, node in zip(terms, nodes, strict=True):
            mask[node.inside] = True
        deviance, size = np.array([node.deviance for node in nodes]), sizes + len(kept.columns)
        path = Path(
            Coefficients.stacked([search.coefficients(node) for node in nodes]),
            size,
            deviance,
            None,
            terms,
            {"proven": (sizes == 0) | (finished & (sizes == sizes[best]))},
            shrinkage=objective[: len(sizes)] - deviance - search.price * sizes,
        )
        return path if finished else self.unproven(design, path, best, search.gap(), ADVICE)

    def solution(self, design: Design, path: Path, index: int) -> Solution:
        return Solution(path.coefficients.take([index]), float(path.deviance[index]))
