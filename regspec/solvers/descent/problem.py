"""This joins a loss and a penalty into the problem that the path kernel solves, and reads its answers.

The kernel sees one long vector of coefficients, called a *point*: the intercepts, and then each usable
column's slopes in turn. It is cut into *blocks*, on whose norms the penalty acts. A block is one coefficient
or, under a grouped penalty, all those of a term. The kernel's loss is a sum and not a mean, so the penalty's
weights are multiplied by the total weight of the rows.
"""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError, listing
from regspec.families.loss import EVERY_EQUATION
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Model
from regspec.problem.layout import Layout
from regspec.problem.penalty import Concavity, Penalty, PenaltyWeights
from regspec.problem.rows import Rows
from regspec.solvers.descent.kernel_loss import KernelLoss
from regspec.solvers.descent.whitening import TermWhitening
from regspec.solvers.kernels.path.constants import LEAST_CURVATURE
from regspec.solvers.kernels.path.working_set import (
    COLUMN_NORM,
    CONCAVITY,
    DAMPING,
    KKT_UNIT,
    LASSO,
    RIDGE,
    SIGN,
    TABLE_ROWS,
    Blocks,
)
from regspec.solvers.likelihood.aliasing import estimable

# An error in an intercept's gradient passes into each column's, times the column's mean. The intercept is
# solved closely enough to add no more than this share of the tolerance.
INTERCEPT_SHARE = 0.1
# In a sparse design, up to this many kept columns are checked for aliasing, which takes a square matrix.
MOST_SPARSE_KEPT = 5000

# Several points. `columns` lists the coefficients that any of them uses, and `intercepts` is not used.
Points: TypeAlias = Coefficients


def points_of(coefficients: Ints, values: Floats) -> Points:
    """Return a point for each row of `values`, with those values for these coefficients and 0 for others."""
    return Points(np.zeros(len(values)), coefficients, values)


@dataclass(frozen=True, eq=False)
class PathProblem:
    """The problem is to minimise loss + λ Σ (lasso ‖b‖ + ridge ‖b‖²/2), summed over the blocks b.

    `blocks.table` has each block's two weights. Under MCP or SCAD, `concavity` makes the lasso's part level
    off as ‖b‖ grows.
    """

    model: Model
    loss: KernelLoss
    blocks: Blocks
    concavity: Concavity | None
    least_kkt_unit: float  # λ times this scales the KKT tolerance of the strictest block, at a norm of 1
    may_diverge: bool  # whether the penalty may fail to keep the coefficients finite

    @property
    def size(self) -> int:
        """This is the number of coefficients in a point."""
        return len(self.blocks.columns)

    @property
    def grouped(self) -> bool:
        """This says whether any block has several coefficients."""
        return len(self.blocks.starts) - 1 < self.size

    @property
    def is_unpenalised(self) -> Bools:
        """This says for each block whether it has neither a lasso nor a ridge weight."""
        return self.blocks.table[LASSO] + self.blocks.table[RIDGE] == 0

    def null_point(self) -> Floats:
        """Return the point of the model that has only intercepts."""
        point = np.zeros(self.size)
        point[: len(self.loss.intercepts)] = self.loss.intercepts
        return point

    def point_of(self, model: Coefficients) -> Floats:
        """Return the point of one model that uses no whitened column. Kept columns are never whitened."""
        loss = self.loss
        first_slope = len(loss.intercepts)
        slopes = np.atleast_2d(model.dense(len(self.model.unit))[0])
        intercepts = model.intercepts.ravel() - loss.response_mean
        if loss.column_means is not None:
            intercepts = intercepts + slopes @ loss.column_means[: slopes.shape[1]]
        predictors = self.blocks.equations[first_slope:] if len(slopes) > 1 else 0
        return np.append(intercepts[:first_slope], slopes[predictors, self.blocks.columns[first_slope:]])

    def block_norms(self, vector: Floats) -> Floats:
        """Return the norm of each block of a point or a gradient."""
        if self.grouped:
            return np.sqrt(np.add.reduceat(vector**2, self.blocks.starts[:-1]))
        return np.abs(vector)

    def deviances(self, losses: Floats) -> Floats:
        """Return the deviances that the kernel's losses stand for."""
        return np.maximum(self.loss.constant + 2 * losses, 0)

    def without_penalty(self) -> "PathProblem":
        """Return the problem with no penalty, but with its signs. Each block must have one coefficient."""
        table = self.blocks.table.copy()
        table[[LASSO, RIDGE, CONCAVITY]] = 0
        may_diverge = not self.model.family.quadratic
        if may_diverge:
            table[DAMPING] = _damping(self.loss, table)
        return replace(
            self, blocks=self.blocks._replace(table=table), concavity=None, may_diverge=may_diverge
        )

    def coefficients(self, points: Points) -> Coefficients:
        """Return the models on the design's own columns, for points that list coefficients in order."""
        loss = self.loss
        family = self.model.family
        intercepts = np.full((len(points), family.equations), loss.response_mean)
        first_slope = 0
        if loss.intercepts:
            first_slope = int(points.columns.searchsorted(len(loss.intercepts)))
            intercepts[:, points.columns[:first_slope]] += points.slopes[:, :first_slope]

        listed = points.columns[first_slope:]
        columns = self.blocks.columns[listed]
        slopes = points.slopes[:, first_slope:]
        if family.predictors > 1:
            columns, places = np.unique(columns, return_inverse=True)
            by_predictor = np.zeros((len(points), family.predictors, len(columns)))
            by_predictor[:, self.blocks.equations[listed], places] = slopes
            slopes = by_predictor
        if loss.column_means is not None:
            intercepts -= (slopes @ loss.column_means[columns]).reshape(len(points), -1)

        models = self.model.coefficients(intercepts, columns, slopes)
        if loss.whitening:
            models = loss.whitening.restored(models)
        # Under plain ridge every column's slopes sum to 0 at the optimum, so this only removes an error.
        plain_ridge = family.predictors > 1 and not self.blocks.table[[LASSO, SIGN]].any()
        return summing_to_zero(self.model, models, plain_ridge or self.model.layout.kept_columns)


def summing_to_zero(model: Model, models: Coefficients, unpenalised: Bools | bool = True) -> Coefficients:
    """Return the same fits, with the intercepts and unpenalised slopes summing to 0 over the classes.

    Adding a constant to every class's coefficient changes no prediction, so only a penalty or a convention
    can settle it. Models with one linear predictor are returned as they are.
    """
    if model.family.predictors == 1:
        return models
    is_unpenalised = np.broadcast_to(unpenalised, len(model.unit))[models.columns]
    slopes = models.slopes - np.where(is_unpenalised, models.slopes.mean(axis=1, keepdims=True), 0.0)
    # It is the intercepts that users see, in the columns' original units, that should sum to 0.
    shown = model.in_original_units(Coefficients(models.intercepts, models.columns, slopes)).intercepts
    return Coefficients(models.intercepts - shown.mean(axis=1, keepdims=True), models.columns, slopes)


def path_problem(design: Design, penalty: Penalty, loss: KernelLoss) -> PathProblem:
    """Return the problem of minimising a design's loss plus a penalty."""
    family = design.family
    weights = penalty.weights(design, loss.spread, loss.whitening.term_of if loss.whitening else None)
    if (penalty.alpha == 0 and isinstance(design, Rows)) or _keeps_a_factor_and_more(design):
        weights = replace(weights, usable=weights.usable & ~aliased_kept_columns(design))
    blocks = _slope_blocks(design, loss, weights)
    if loss.intercepts:
        blocks = _with_intercepts(blocks, design, loss, weights)

    table = blocks.table
    # A pure MCP or SCAD penalty is bounded, so it cannot stop separated rows sending coefficients to ∞.
    may_diverge = bool(penalty.concavity) and penalty.alpha == 1 and not family.quadratic
    if may_diverge:
        table[DAMPING] = _damping(loss, table)
    elif not family.quadratic and not _is_strictly_convex(design, penalty):
        table[DAMPING] = np.where(table[LASSO] + table[RIDGE] == 0, _damping(loss, table), 0.0)
    least_kkt_unit = float((table[KKT_UNIT] / table[COLUMN_NORM]).min(initial=1e300))
    return PathProblem(design.model, loss, blocks, penalty.concavity, least_kkt_unit, may_diverge)


def aliased_kept_columns(design: Design) -> Bools:
    """Return which kept columns are aliased with other kept ones, and so are to stay at 0."""
    aliased = np.zeros(design.p, bool)
    kept = np.flatnonzero(design.layout.kept_columns)
    if isinstance(design, Rows) and design.sparse:
        # The check is costly here, and changes no prediction, so training sets go without it.
        is_whole = design.index is None
        if not (is_whole and len(kept) <= MOST_SPARSE_KEPT and _keeps_a_factor_and_more(design)):
            return aliased
    if len(kept) > 1:
        aliased[np.setdiff1d(kept, design.once(_estimable_kept_columns))] = True
    return aliased


def _estimable_kept_columns(design: Design) -> Ints:
    """Return the kept columns that are not aliased with each other."""
    return estimable(design, np.flatnonzero(design.layout.kept_columns)).columns


def _keeps_a_factor_and_more(design: Design) -> bool:
    """Say whether a kept factor might determine another kept term. Bounds on signs tell such terms apart."""
    layout = design.layout
    if layout.factors_crossed is None or np.count_nonzero(layout.kept) < 2:
        return False
    return bool(layout.factors_crossed[layout.kept].any() and not layout.signs[layout.kept_columns].any())


def _is_strictly_convex(design: Design, penalty: Penalty) -> bool:
    """Say whether ridge acts on all but one intercept. Damping then only slows a nearly separated fit."""
    return penalty.alpha == 0 and design.family.predictors == 1 and not design.layout.kept.any()


def _damping(loss: KernelLoss, table: Floats) -> Floats:
    """Return the curvature that steps assume for each block, if no penalty is there to keep it finite."""
    return LEAST_CURVATURE * loss.curvature_scale * table[COLUMN_NORM] ** 2


def _slope_blocks(design: Design, loss: KernelLoss, weights: PenaltyWeights) -> Blocks:
    """Return the blocks of the usable columns' slopes."""
    family = design.family
    spread = loss.spread[:-1]
    by_column: Floats = np.zeros((TABLE_ROWS, len(spread)))
    by_column[LASSO] = weights.lasso
    by_column[RIDGE] = weights.ridge
    by_column[CONCAVITY] = weights.concavity
    by_column[KKT_UNIT] = weights.kkt_unit * np.minimum(weights.scale, spread)
    by_column *= design.weight
    by_column[SIGN] = weights.signs
    by_column[COLUMN_NORM] = design.weight**0.5 * spread

    (columns,) = weights.usable.nonzero()
    if loss.whitening:
        columns = columns[np.argsort(loss.whitening.term_of[columns], kind="stable")]
    if family.predictors > 1:
        equations = np.tile(range(family.predictors), len(columns))
        columns = columns.repeat(family.predictors)
    else:
        equations = np.full(len(columns), EVERY_EQUATION if family.equations > 1 else 0)

    if loss.whitening:
        starts, table = _term_blocks(design, loss.whitening, columns, by_column)
        return Blocks(starts, columns, equations, table)
    one_for_each_column = len(columns) == len(spread) and family.predictors == 1
    table = by_column if one_for_each_column else by_column.take(columns, axis=1)
    return Blocks(np.arange(len(columns) + 1), columns, equations, table)


def _term_blocks(
    design: Design, whitening: TermWhitening, columns: Ints, by_column: Floats
) -> tuple[Ints, Floats]:
    """Return the starts and the table of blocks that are whole terms. Kept coefficients stay single."""
    layout = design.layout
    term_of = whitening.term_of[columns]
    firsts = np.flatnonzero((np.diff(term_of, prepend=-1) != 0) | layout.kept[term_of])
    starts = np.append(firsts, len(columns))
    table = by_column.take(columns[firsts], axis=1)
    terms = term_of[firsts]
    widths = np.diff(starts)

    # The threshold grows as the root of the term's rank (Yuan and Lin, 2006).
    ranks = widths // design.family.predictors
    ranks[np.isin(terms, whitening.with_baseline)] -= 1
    table[LASSO] *= np.sqrt(ranks)
    # A term's violation is a norm, so the blocks of a kept term share its tolerance.
    table[KKT_UNIT] /= np.sqrt(np.bincount(terms)[terms])

    if layout.term_signs is not None:
        refused = terms[((widths > 1) | mixed_by_whitening(layout)[terms]) & (table[SIGN] != 0)]
        if len(refused):
            raise DataError(
                "With grouped=true a sign can bound only a term of one coefficient, in no interaction. "
                f"Take {listing(layout.terms[term] for term in refused)} out of positive= and negative=."
            )
    return starts, table


def mixed_by_whitening(layout: Layout) -> Bools:
    """Return which terms are free and are interactions or their margins, which whitening mixes together."""
    mixed = np.zeros(len(layout.terms), bool)
    for interaction, margins in layout.margins.items():
        mixed[[interaction, *margins]] = True
    return mixed & ~layout.kept


def _with_intercepts(slopes: Blocks, design: Design, loss: KernelLoss, weights: PenaltyWeights) -> Blocks:
    """Return these blocks after an unpenalised one for each intercept."""
    count = len(loss.intercepts)
    table = np.zeros((TABLE_ROWS, count))
    table[KKT_UNIT] = weights.kkt_unit * design.weight / max(loss.off_centre / INTERCEPT_SHARE, 1) / count
    table[COLUMN_NORM] = design.weight**0.5
    numbers = np.arange(count)
    return Blocks(
        starts=np.concatenate([numbers, slopes.starts + count]),
        columns=np.concatenate([np.full(count, loss.ones_column), slopes.columns]),
        equations=np.concatenate([numbers, slopes.equations]),
        table=np.concatenate([table, slopes.table], axis=1),
    )
