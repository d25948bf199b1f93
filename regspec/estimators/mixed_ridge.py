"""Ridge with random effects or curves works on n columns in place of p, where there are fewer rows.

Ridge is unchanged by a rotation of the penalised columns, whatever else the model has, so the compression of
`solvers/ridge/compression.py` serves. A curve has a penalty of its own, and keeps its columns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats
from regspec.estimators.penalised import PenalisedFits
from regspec.problem.penalty import Penalty
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import BlockSolution
from regspec.solvers.path import Solution
from regspec.solvers.ridge.compression import Compression, compressible

# The compressed design's penalty factors are ridge's weights, so this adds nothing to them.
PLAIN_RIDGE = Penalty("mean", alpha=0.0, standardize=False)


def is_wide_ridge(design: Rows, penalty: Penalty) -> bool:
    """Say whether the penalty is a ridge that a rotation leaves as it is, on more columns than rows."""
    is_ridge = not (penalty.alpha or penalty.grouped or design.layout.signs.any())
    fixed_count = int(np.count_nonzero(design.layout.curve_of < 0))
    return is_ridge and compressible(design) and fixed_count > len(design.y)


def compressed(design: Rows, penalty: Penalty) -> Compression:
    """Return a compression whose rows have the design's curves, and give `PLAIN_RIDGE` its weights."""
    layout = design.layout
    with_curves_kept = replace(design.model, layout=replace(layout, kept=layout.kept | layout.curved))
    compression = Compression.of(replace(design, model=with_curves_kept), penalty.weights(design))
    rows = compression.rows
    place = np.empty(design.p, int)
    place[compression.uncompressed] = np.arange(len(compression.uncompressed))
    unit = np.ones(rows.p)
    for columns in layout.curves:
        unit[place[columns]] = design.model.unit[columns]
    curves = tuple(place[columns] for columns in layout.curves)
    own = replace(rows.layout, curves=curves, term_factors=compression.weights.ridge)
    own = replace(own, kept=own.kept & ~own.curved)
    return replace(compression, rows=replace(rows, model=replace(rows.model, layout=own, unit=unit)))


@dataclass(frozen=True, eq=False)
class CompressedRidge(PenalisedFits):
    """It gives the fits of a compressed design as fits of the design's own columns."""

    design: Rows
    penalty: Penalty
    compression: Compression
    fits: PenalisedFits  # of the compressed design

    def largest_lambda(self) -> float:
        return self.fits.largest_lambda()

    def automatic_grid(self, wide: bool) -> Floats:
        return self.fits.automatic_grid(wide)

    def fit(self, lambda_: float, start: Solution | None) -> Solution:
        return self._expanded(self.fits.fit(lambda_, start and _as_compressed(start)))

    def polished(self, lambda_: float, solution: Solution) -> Solution:
        return self.fit(lambda_, solution)

    def path(self, lambdas: Floats, roughly: bool) -> Iterator[Solution]:
        return map(self._expanded, self.fits.path(lambdas, roughly))

    def size_of_penalty(self, solution: Solution) -> float:
        return self.fits.size_of_penalty(_as_compressed(solution)) / self.penalty.per_row(self.design)

    def degrees_of_freedom(self, lambda_: float, solution: Solution) -> float:
        return self.fits.degrees_of_freedom(lambda_, _as_compressed(solution))

    def _expanded(self, solution: Solution) -> Solution:
        model = self.compression.expanded(self.design, solution.coefficients)
        assert isinstance(solution, BlockSolution)
        return replace(solution, coefficients=model, compressed=solution.coefficients)


def _as_compressed(solution: Solution) -> Solution:
    assert isinstance(solution, BlockSolution) and solution.compressed is not None
    return replace(solution, coefficients=solution.compressed)
