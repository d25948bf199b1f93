"""A smooth loss and a penalty, over blocks of coefficients.

A point is a vector with an entry for each coefficient that can move: the intercepts, and then each column's
slopes in turn.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError, listing
from regspec.families.loss import EVERY_EQUATION
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design, Model
from regspec.problem.penalty import Concavity, Penalty
from regspec.solvers.descent.smooth import Smooth
from regspec.solvers.descent.whitening import Whitening
from regspec.solvers.kernels.working_set import CONCAVITY, DAMPING, GAUGE, LASSO, RIDGE, SIGN, SPREAD, Blocks

# An intercept's violation passes into each column's, times its tilt. It may add this share.
INTERCEPT_SHARE = 0.1
# Unpenalised columns can separate a training set, which leaves the loss flat along them. Steps stay short
# by taking their curvature to be at least this share of their squares. The optimum is unchanged.
LEAST_CURVATURE = 1e-7

# Several points, stored for the entries that any of them uses. `intercepts` is not used.
Points: TypeAlias = Coefficients


def points_of(entries: Ints, values: Floats) -> Points:
    return Points(np.zeros(len(values)), entries, values)


@dataclass(frozen=True, eq=False)
class Problem:
    model: Model
    smooth: Smooth
    blocks: Blocks
    concavity: Concavity | None
    least_gauge: float  # for each unit of spread
    unbounded: bool  # whether the penalty may fail to keep the coefficients finite

    @property
    def count(self) -> int:
        return len(self.blocks.columns)

    @property
    def grouped(self) -> bool:
        """Whether any block has several coefficients."""
        return len(self.blocks.starts) <= self.count

    def cold(self) -> Floats:
        point = np.zeros(self.count)
        point[: len(self.smooth.intercepts)] = self.smooth.intercepts
        return point

    def lengths(self, vector: Floats) -> Floats:
        """The norm of each block."""
        return (
            np.sqrt(np.add.reduceat(vector**2, self.blocks.starts[:-1])) if self.grouped else np.abs(vector)
        )

    def deviances(self, values: Floats) -> Floats:
        """From the kernel's losses."""
        return np.maximum(self.smooth.constant + 2 * values, 0)

    def unpenalised(self) -> "Problem":
        """With the signs alone. Each block must have one coefficient."""
        table = self.blocks.table.copy()
        table[[LASSO, RIDGE, CONCAVITY]] = 0
        blocks, unbounded = self.blocks._replace(table=table), not self.model.family.quadratic
        table[DAMPING] = LEAST_CURVATURE * self.smooth.gain * table[SPREAD] ** 2 * unbounded
        return Problem(self.model, self.smooth, blocks, None, self.least_gauge, unbounded)

    def coefficients(self, points: Points) -> Coefficients:
        """The entries of `points` must rise."""
        smooth, family, solved = self.smooth, self.model.family, len(self.smooth.intercepts)
        first = int(points.columns.searchsorted(solved)) if solved else 0
        entries, slopes = points.columns[first:], points.slopes[:, first:]
        intercepts, columns = (
            np.full((len(points), family.equations), smooth.origin),
            self.blocks.columns[entries],
        )
        if first:
            intercepts[:, points.columns[:first]] += points.slopes[:, :first]
        if family.predictors > 1:
            columns, places = np.unique(columns, return_inverse=True)
            slopes = np.zeros((len(points), family.predictors, len(columns)))
            slopes[:, self.blocks.equations[entries], places] = points.slopes[:, first:]
        if smooth.centre is not None:
            intercepts -= (slopes @ smooth.centre[columns]).reshape(len(points), -1)
        models = self.model.coefficients(intercepts, columns, slopes)
        models = smooth.whitening.restored(models) if smooth.whitening else models
        return symmetric(self.model, models, self.model.layout.kept_columns)


def symmetric(model: Model, models: Coefficients, unpenalised: Bools | bool = True) -> Coefficients:
    """With several predictors a constant added to all changes nothing, so unpenalised ones sum to 0."""
    if model.family.predictors == 1:
        return models
    free = np.broadcast_to(unpenalised, len(model.unit))[models.columns]
    slopes = models.slopes - models.slopes.mean(axis=1, keepdims=True) * free
    level = model.in_original_units(Coefficients(models.intercepts, models.columns, slopes)).intercepts
    return Coefficients(models.intercepts - level.mean(axis=1, keepdims=True), models.columns, slopes)


def problem_of(design: Design, penalty: Penalty, smooth: Smooth) -> Problem:
    family, whitening, weight, solved = design.family, smooth.whitening, design.weight, len(smooth.intercepts)
    weights = penalty.weights(design, smooth.spread, whitening.term_of if whitening else None)
    spread = smooth.spread[:-1]
    table: Floats = np.zeros((7, len(spread)))
    table[LASSO], table[RIDGE], table[CONCAVITY] = weights.lasso, weights.ridge, weights.concavity
    table[GAUGE] = weights.gauge * np.minimum(weights.scale, spread)
    table *= weight
    table[SIGN], table[SPREAD] = weights.signs, weight**0.5 * spread
    (columns,) = weights.usable.nonzero()
    if whitening:
        columns = columns[np.argsort(whitening.term_of[columns], kind="stable")]
    shared = family.predictors < family.equations
    equations = np.full(len(columns), EVERY_EQUATION if shared else 0)
    if family.predictors > 1:
        columns, equations = (
            columns.repeat(family.predictors),
            np.tile(range(family.predictors), len(columns)),
        )
    if whitening:
        starts, table = _terms(design, whitening, columns, table)
    else:
        starts = np.arange(len(columns) + 1)
        table = table if len(columns) == len(spread) and family.predictors == 1 else table.take(columns, 1)
    if solved:
        own = np.zeros((7, solved))
        own[GAUGE] = weights.gauge * weight / max(smooth.tilt / INTERCEPT_SHARE, 1) / solved
        own[SPREAD], order = weight**0.5, np.arange(solved)
        table, starts = np.concatenate([own, table], axis=1), np.concatenate([order, starts + solved])
        columns = np.concatenate([np.full(solved, smooth.ones), columns])
        equations = np.concatenate([order, equations])
    unbounded = bool(penalty.concavity) and penalty.alpha == 1 and not family.quadratic
    if not family.quadratic:
        unpenalised = unbounded | (table[LASSO] + table[RIDGE] == 0)
        table[DAMPING] = LEAST_CURVATURE * smooth.gain * table[SPREAD] ** 2 * unpenalised
    least = float((table[GAUGE] / table[SPREAD]).min(initial=1e300))
    return Problem(
        design.model, smooth, Blocks(starts, columns, equations, table), penalty.concavity, least, unbounded
    )


def _terms(design: Design, whitening: Whitening, columns: Ints, table: Floats) -> tuple[Ints, Floats]:
    """The starts and the table of blocks that are whole terms, whose threshold grows as √rank."""
    term, layout = whitening.term_of[columns], design.layout
    firsts = np.flatnonzero((np.diff(term, prepend=-1) != 0) | layout.kept[term])
    starts, table = np.append(firsts, len(columns)), table.take(columns[firsts], 1)
    widths = np.diff(starts)
    table[LASSO] *= np.sqrt(widths // design.family.predictors - np.isin(term[firsts], whitening.complete))
    if layout.term_signs is not None:
        mixed = np.isin(term[firsts], [t for key, own in layout.margins.items() for t in (key, *own)])
        mixed = (mixed & ~layout.kept[term[firsts]]) | (widths > 1)
        if len(signed := term[firsts][mixed & (table[SIGN] != 0)]):
            raise DataError(
                "With grouped=true a sign can bound only a term of one coefficient, in no interaction. "
                f"Take {listing(layout.terms[t] for t in signed)} out of positive= and negative=."
            )
    return starts, table
