"""Huber's M-estimator gives wild responses less weight. Its scale is that of his proposal 2."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.estimators.estimator import CriterionScale, Estimator
from regspec.estimators.fitted import Fitted
from regspec.estimators.m_estimate import m_estimate, relative_spreads
from regspec.estimators.standardised import Standardising
from regspec.families.huber import Huber
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.solvers.path import Path, Solution
from regspec.solvers.robust.clipped import LEAST_SCALE, fit_huber, normal_mean_square
from regspec.solvers.robust.linear_problem import centred
from regspec.solvers.robust.pilot import pilot_of, working_scale
from regspec.solvers.robust.signs import within_signs

if TYPE_CHECKING:
    from regspec.solvers.search.moves import Moves
    from regspec.solvers.search.subset_search import Search

EXACT_FIT = (
    "Most rows are fitted exactly, so the scale is 0 and the fit is a median regression. Its standard errors "
    "and tests mean little."
)


@dataclass(frozen=True)
class HuberEstimator(Estimator):
    """Losses at different scales cannot be compared, so a candidate's deviance is its least loss at the one
    scale of the pilot fit. The model that is chosen is then fitted with a scale of its own."""

    k: float

    def fit(self, design: Design, columns: Ints, start: Solution | None = None) -> Solution:
        compared = self._at_shared_scale(design, columns, start)
        return replace(self._with_own_scale(design, columns, compared), deviance=compared.deviance)

    def fit_all(self, design: Design) -> Solution:
        return self._with_own_scale(design, np.arange(design.p), None)

    def fitted(self, design: Design, solution: Solution) -> Fitted:
        assert isinstance(design, Rows)
        residuals = design.y - design.link(solution.coefficients)[0]
        corner = self.k * (solution.nuisance["scale"] or LEAST_SCALE * design.once(centred).spread)
        # A median regression may have no row quite between the corners, so the nearest counts as one.
        within = np.abs(residuals) <= max(corner, np.abs(residuals).min())
        spreads = relative_spreads(design, solution.coefficients, residuals, design.counts)
        expected = _shares_within(corner, residuals, spreads, design.counts)
        scores = residuals.clip(-corner, corner)
        return m_estimate(design, solution.coefficients, scores, within.astype(float), expected)

    def criterion_scale(self, design: Design) -> CriterionScale:
        """A useless column lowers the deviance by σ² E[ψ²]/E[ψ′] times a χ² variable (Ronchetti, 1985)."""
        assert isinstance(design, Rows)
        residuals, scale = pilot_of(design, self.k)
        within = np.average(np.abs(residuals) <= self.k * scale, weights=design.weights)
        return CriterionScale(scale**2 * normal_mean_square(self.k) / max(float(within), 1 / design.n))

    def standardising(self, design: Design) -> Standardising:
        assert isinstance(design, Rows)
        scale = working_scale(design, self.k)
        centre = float(self._fit(design, scale, np.arange(0), None).coefficients.intercepts[0])
        compared = Huber(k=self.k, scale=pilot_of(design, self.k).scale)
        return Standardising(centre, scale, scale**2, Huber(k=self.k, scale=1.0), compared, {"scale": scale})

    @property
    def has_smooth_version(self) -> bool:
        return True

    def moves(self, design: Design, terms: Bools) -> "Moves":
        from regspec.solvers.robust.moves import huber_slopes, robust_moves

        assert isinstance(design, Rows)
        slopes = partial(huber_slopes, self.k * self._shared_scale(design))
        return robust_moves(design, terms, partial(self._at_shared_scale, design), slopes)

    def subset_search(self, design: Design, walked: Path, best: int, may_separate: bool) -> "Search":
        from regspec.solvers.search.refitted_subsets import RefittedSearch

        return RefittedSearch(design, partial(self._at_shared_scale, design), walked, True)

    def _at_shared_scale(self, design: Design, columns: Ints, start: Solution | None) -> Solution:
        assert isinstance(design, Rows)
        return self._fit(design, self._shared_scale(design), columns, start)

    def _shared_scale(self, design: Rows) -> float:
        return _given_scale(design) or pilot_of(design, self.k).scale

    def _with_own_scale(self, design: Design, columns: Ints, start: Solution | None) -> Solution:
        assert isinstance(design, Rows)
        solution = self._fit(design, None, columns, start)
        if solution.nuisance["scale"]:
            return solution
        return replace(solution, notes=(*solution.notes, EXACT_FIT))

    def _fit(self, design: Rows, scale: float | None, columns: Ints, start: Solution | None) -> Solution:
        near = None if start is None else start.coefficients
        return within_signs(design, partial(fit_huber, design, self.k, scale), columns, near).solution


def _shares_within(corner: float, residuals: Floats, spreads: Floats, counts: Floats) -> Floats:
    """Return each row's chance of lying between the corners, if residuals differ only by their spreads."""
    if not np.ptp(spreads):
        return np.ones_like(spreads)
    sizes = np.abs(residuals) / spreads
    order = np.argsort(sizes)
    # The smallest residual always counts as within, so that no chance is 0.
    last_within = np.maximum(np.searchsorted(sizes[order], corner / spreads, side="right") - 1, 0)
    return np.cumsum(counts[order])[last_within] / counts.sum()


def _given_scale(design: Design) -> float | None:
    """Return the scale of a design that has been standardised, or None for any other."""
    assert isinstance(design.family, Huber)
    return design.family.scale
