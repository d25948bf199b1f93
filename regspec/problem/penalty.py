"""This is the one source of a penalty's weights, signs and reweighting. Solvers minimise

deviance / (2 Σw) + λ Σ lasso[j] |b[j]| + λ/2 Σ ridge[j] b[j]²

Standardising is part of the weights, so the columns themselves are never rescaled. A concave penalty
reweights the lasso: its threshold, λ lasso[j], falls by concavity[j] for each unit of |b[j]|.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows


@dataclass(frozen=True, eq=False)
class PenaltyWeights:
    """These are the penalty's weights by column, for λ = 1. All three are 0 for a kept column."""

    lasso: Floats
    ridge: Floats
    scale: Floats  # b × scale is the coefficient that the penalty applies to
    usable: Bools  # false where the coefficient must be 0: the column is constant, or its factor infinite
    concavity: Floats | float = 0.0
    signs: Ints | int = 0  # that a coefficient must have, or 0
    kkt_unit: float = 1.0  # violations of the KKT conditions are measured in units of λ × kkt_unit


class Concavity(NamedTuple):
    """In units of λ, for least squares: the threshold is whole up to `knot`, and 0 from `gamma` on."""

    gamma: float
    knot: float  # 0 for MCP, and 1 for SCAD

    @property
    def plateau(self) -> float:
        """The threshold starts to fall where concavity × |b| is this share of it."""
        return self.knot / (self.gamma - self.knot)


@dataclass(frozen=True, eq=False)
class Penalty:
    form: str  # mean, sum or glmnet
    alpha: float
    standardize: bool
    grouped: bool = False
    concavity: Concavity | None = None
    pilot: Floats | None = None  # adaptive: the size of each column's coefficient or, if grouped, each term's

    def per_row(self, design: Design) -> float:
        """Return what this form's penalty is multiplied by when its loss is brought to the solvers' scale."""
        if self.form == "sum":
            # The textbook's losses are RSS, which is the deviance, and −log L, which is half of it.
            return 1 / (2 * design.weight if design.family.quadratic else design.weight)
        if self.form == "glmnet":
            columns = design.p + max(design.absorbed - 1, 0)
            # glmnet rescales the penalty factors to add up to the number of columns.
            total = float(_factors(design) @ design.layout.widths) or 1.0
            return columns / total if columns else 1.0
        return 1.0

    def weights(
        self, design: Design, spread: Floats | None = None, term_of: Ints | None = None
    ) -> PenaltyWeights:
        """Return the weights by column.

        A solver may give a `spread` that it has found, or columns of its own.
        """
        layout = design.layout
        quadratic = design.family.quadratic
        spread = design.spread if spread is None else spread
        term_of = layout.term_of if term_of is None else term_of
        response = float(spread[-1]) if quadratic else 1.0
        spread = spread[:-1]
        factors = _factors(design)[term_of]
        usable = spread > 0
        scale = np.where(usable, spread if self.standardize else 1 / design.model.unit, 1.0)
        least = 1.0 if layout.term_factors is None else factors[factors > 0].min(initial=1)
        if self.pilot is not None:
            pilot = self.pilot[term_of] if self.grouped else self.pilot
            usable &= (pilot > 0) | (factors == 0)
            factors = factors / np.where(pilot > 0, pilot, 1)
            least = factors[usable & (factors > 0)].min(initial=1)
        per_row = self.per_row(design)
        lasso = self.alpha * per_row
        ridge = (1 - self.alpha) * per_row
        ridge *= {"mean": 1, "sum": 2, "glmnet": 1 / (response or 1)}[self.form]
        concavity: Floats | float = 0.0
        if self.concavity:
            slope = null_curvature(design) / (self.concavity.gamma - self.concavity.knot)
            concavity = np.where(factors > 0, slope * scale**2, 0.0)
        signs = 0 if layout.term_signs is None else layout.term_signs[term_of]
        # A ridge weight is first put in the gradient's units.
        kkt_unit = float(least) * min(lasso + ridge * response, per_row, 1)
        factors = factors * scale
        return PenaltyWeights(
            lasso * factors, ridge * factors * scale, scale, usable, concavity, signs, kkt_unit
        )


def pilot_sizes(design: Design, model: Coefficients, standardize: bool, grouped: bool) -> Floats:
    """Return what the penalty measures of a model: each slope or, if grouped, each term's spread."""
    slopes = model.dense(design.p).reshape(-1, design.p)
    layout = design.layout
    if len(slopes) > 1:
        slopes = slopes - slopes.mean(axis=0)
    sizes = np.linalg.norm(slopes, axis=0) * (design.spread[:-1] if standardize else 1 / design.model.unit)
    if not grouped:
        return sizes
    sizes = np.add.reduceat(sizes, layout.starts[:-1])
    (wide,) = np.nonzero((layout.widths > 1) & (sizes > 0))

    def sums(rows: Rows) -> tuple[Floats, Floats]:
        totals = np.empty((2, len(wide), len(slopes)))
        for at, term in enumerate(wide):
            span = slice(*layout.starts[term : term + 2])
            part = rows.x[:, span] @ slopes[:, span].T
            totals[0, at] = rows.weights @ part
            totals[1, at] = rows.weights @ part**2
        return totals[0], totals[1]

    original = design.original
    means, squares = np.divide(original.total(sums), original.weight)
    if original.layout.intercept:
        squares = squares - means**2
    sizes[wide] = np.sqrt(np.maximum(squares, 0).sum(axis=1))
    return sizes


def _factors(design: Design) -> Floats:
    """Return each term's penalty factor."""
    layout = design.layout
    factors = 1.0 if layout.term_factors is None else layout.term_factors
    return np.where(layout.kept, 0.0, factors)


def null_curvature(design: Design) -> float:
    """Return the loss's expected curvature along a standardised column, in the model of intercepts alone."""
    family = design.family
    if family.quadratic:
        return 1.0
    tally = design.total(lambda rows: family.tally(rows.y, rows.weights))
    intercepts = family.null_intercepts(tally) if family.has_intercept else np.zeros(1)
    model = design.model.coefficients(design.null_intercepts[None], np.empty(0, int), np.empty((1, 0)))
    fixed = family if isinstance(design, Rows) else design.families(model)[0]

    def trace(rows: Rows) -> float:
        loss = fixed.loss(rows.observed)
        ones = np.ones((1, len(rows.y)))
        eta = np.outer(intercepts, ones)
        at = loss.derivatives(eta[0] if len(eta) == 1 else eta, expected=True)
        # Where rows are coupled to each other, a column that is unrelated to the response hardly feels it.
        if family.predictors > 1:
            entered = list(range(family.predictors))
        elif family.equations > 1:
            entered = [-1]  # a shared slope enters every equation
        else:
            entered = []
        return float(at.curvature.sum() - sum(np.square(loss.coupled(at, ones, k)).sum() for k in entered))

    return design.total(trace) / design.weight / family.predictors
