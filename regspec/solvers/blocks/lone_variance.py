"""With one random effect in each group, a search's many gaussian fits are made by a compiled kernel."""

import numpy as np

from regspec.arrays import Ints
from regspec.problem.blocks import BlockEffects
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.blocks.gaussian import PERFECT_FIT, GaussianLikelihood
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.path import Solution


def has_lone_variance(design: Rows) -> bool:
    """Say whether a gaussian design has one variance besides σ²."""
    return [block.q for block in design.blocks] == [1] and not design.layout.curves


class LoneVarianceLikelihood(GaussianLikelihood):
    """The fit that is `reported` is left to the general case, so a plain fit compiles nothing."""

    def maximise(self, columns: Ints, start: Solution | None = None) -> BlockSolution:
        from regspec.solvers.kernels.lone_variance import maximise

        design = self.design
        (block,) = design.blocks
        estimable, notes = self._estimable(columns)
        ones = design.intercepts
        count = ones + len(estimable)
        products, places = self._products_among(estimable)
        sizes = self._gram.diagonals[0][0, 0]
        work = np.empty((count + 3, max(count + 1, block.levels)))
        found = np.empty(count + block.levels)
        first = float(start.theta[0]) ** 2 if isinstance(start, BlockSolution) else 1.0
        ratio, value, rss = maximise(
            products.dense, products.sums, sizes, places, design.n, first, work, found
        )
        if not rss > PERFECT_FIT * products.dense[-1, -1]:
            return super().maximise(columns, start)

        dispersion = rss / design.n
        effects = BlockEffects(
            found[None, count:], block.present, np.array([[ratio * dispersion]]), dispersion
        )
        intercepts = found[:1] + self._centre if ones else np.zeros(1)
        model = Coefficients(intercepts, estimable, found[None, ones:count], ((effects,),))
        theta = np.array([ratio**0.5])
        return BlockSolution(model, self._deviance(value), notes, theta=theta, dispersion=dispersion)
