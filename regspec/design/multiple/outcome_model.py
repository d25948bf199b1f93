"""The outcome model weighs a missing predictor's values by the response's likelihood.

It is the model with every term and random slope, and with a random intercept for each way in which the rows
are grouped. Its coefficients are drawn from the normal approximation to their posterior. Their prior is
Zellner's, with a scale that is drawn too, so it shrinks only where there are many columns for the rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg.lapack import dtrtrs

from regspec.arrays import Bools, Floats, Ints
from regspec.design.multiple.choosing import drawn_in_proportion
from regspec.design.multiple.groups import RandomSlope, RowGroups
from regspec.families.glm import GLM
from regspec.newton import Point, SmoothFunction, information_factor, minimise, solve
from regspec.problem.parameters import Parameters
from regspec.problem.rows import Rows
from regspec.solvers.likelihood.regression import Piece
from regspec.solvers.robust.spread import EVEN, refitted_spread, spread_model

# This share of the prior's precision is a plain ridge, for columns that others determine.
PLAIN_RIDGE_SHARE = 1e-8
# η moves by this much, in its own scale, for a finite difference.
DIFFERENCE_STEP = 1e-5
# Beyond a step of this length in a group's effect, a loss that is not quadratic is far from its expansion.
LONGEST_EFFECT_STEP = 2.0
# Its effect is then taken from so many proposals, which are this much wider than the normal approximation.
EFFECT_PROPOSALS = 3
WIDENING = 1.2
# The prior of a variance between groups is worth one group, whose intercept is this share of η's scale.
PRIOR_GROUP_SD = 0.2
# A draw that the normal approximation has misjudged has its step halved, up to this many times.
MOST_HALVINGS = 10
# The response's spread follows a column if a test's χ² passes this, beside the price of the search.
PRICE_OF_SPREAD = 6.0


@dataclass(eq=False)
class GroupEffect:
    """This is the state of one random intercept or slope."""

    groups: RowGroups
    z: Floats  # by row: what it is multiplied by
    loadings: Floats  # by column: how that rises with each
    values: Floats
    variance: float
    reliability: Floats  # by group: the share of a change in its mean η that the effect would take up
    sensitivity: Floats | None = (
        None  # groups by parameters: how far each effect falls as a coefficient rises
    )


class OutcomeModel:
    """It holds the model's standardised columns `x`, as columns by rows, and η as equations by rows.

    Relative weights play no part in it. A row's chance of being sampled says nothing of how sharply its
    response bears on its gaps, so the weights come as one of the columns.
    """

    def __init__(
        self,
        rows: Rows,
        x: Floats,
        groupings: Sequence[RowGroups],
        slopes: Sequence[RandomSlope],
        random: np.random.Generator,
    ) -> None:
        """Each grouping gets a random intercept. `slopes` are further effects."""
        self.x = x
        ones = np.ones(len(rows.y))
        self._rows = Rows(
            rows.model, x.T, rows.y, rows.offset, rows.counts, ones, rows.trials, rows.follow_up
        )
        self._working = working = rows.response.working_rows(self._rows, rows.offset, random)
        family = working.family
        self._parameters = Parameters(
            np.arange(len(x)), family.equations, family.equations, family.predictors
        )
        null = family.null_intercepts(family.tally(working.y, working.weights))
        null = null - np.average(working.offset, weights=working.weights)
        self._scale = 1.0  # of η
        if family.quadratic:
            variance = working.weights @ (working.y - working.offset - null) ** 2 / working.n
            self._scale = float(np.sqrt(variance)) or 1.0
        covariance = (x * (rows.counts / rows.n)) @ x.T + PLAIN_RIDGE_SHARE * np.eye(len(x))
        first_slope = self._parameters.first_slope
        self._prior_shape = np.zeros((self._parameters.size,) * 2)
        equations_with_slopes = family.predictors - self._parameters.baseline
        self._prior_shape[first_slope:, first_slope:] = np.kron(np.eye(equations_with_slopes), covariance)
        # A group's intercept moves every equation but that of a baseline class.
        self._direction = np.ones((family.equations, 1))
        self._direction[: self._parameters.baseline] = 0
        intercepts = [RandomSlope(groups, ones, np.zeros(0)) for groups in groupings]
        self._effects = [self._first_state(effect) for effect in (*intercepts, *slopes)]
        self._moving = [effect for effect in self._effects if effect.loadings.any()]
        self._intercepts = dict(zip(groupings, self._effects, strict=False))

        self._theta: Floats = np.zeros(self._parameters.size)
        self._theta[:first_slope] = null[1:] - null[0] if self._parameters.baseline else null
        self._slopes: Floats = np.zeros((family.predictors, len(x)))
        self._dispersion = 1.0
        self._spread = EVEN
        self._log_spreads: Floats = np.zeros(len(rows.y))  # as the last draw left them
        self.eta = np.zeros(0)

    def _first_state(self, effect: RandomSlope) -> GroupEffect:
        loadings = np.pad(effect.loadings, (0, len(self.x) - len(effect.loadings)))
        z = effect.base + loadings @ self.x
        count = len(effect.groups)
        return GroupEffect(effect.groups, z, loadings, np.zeros(count), self._scale**2, np.zeros(count))

    def draw(self, random: np.random.Generator) -> None:
        """Draw all the parameters, given the columns as they now stand."""
        # 1. Draw what ties the rows together, such as a baseline hazard. Each row then has a loss of its own.
        eta = self._piece(self._rows).link(self._theta)
        rows = self._with_drawn_spread(eta, random)
        self._working = rows = rows.response.working_rows(rows, eta, random)
        self._dispersion = self._drawn_dispersion(rows, eta + (rows.offset - self._rows.offset), random)

        # 2. Draw the coefficients, together with each random effect in turn.
        slope_count = self._parameters.size - self._parameters.first_slope
        squares = float(self._theta @ self._prior_shape @ self._theta)
        is_first = not len(self.eta)
        if is_first:
            squares = slope_count * self._scale**2
        prior = self._prior_shape * (random.chisquare(slope_count + 1) / (squares + self._scale**2))
        if not self._effects:
            self._draw_coefficients(self._piece(rows), prior, random)
        for effect in self._effects:
            self._draw_with_effect(self._piece(rows), prior, effect, random)
        self._slopes = self._parameters.padded(self._theta)[1]
        self.eta = np.atleast_2d(self._piece(rows).link(self._theta))

    def find_uneven_spread(self, complete: Bools) -> bool:
        """Find the columns that a measurement's spread follows in the complete rows. Say if there are any.

        Poor draws have large residuals too, which a wide spread would then excuse.
        """
        if self._working.family.quadratic:
            counts = np.where(complete, self._rows.counts, 0)
            self._spread = spread_model(self._rows.y - self.eta[0], self.x.T, counts, PRICE_OF_SPREAD)
        return bool(len(self._spread.columns))

    def _with_drawn_spread(self, eta: Floats, random: np.random.Generator) -> Rows:
        """Return the rows with precisions, so that a large residual speaks for a value with a wide spread."""
        rows = self._rows
        if not len(self._spread.columns):
            return rows
        self._spread = refitted_spread(
            self._spread.columns, rows.y - eta, self.x.T, random.gamma(rows.counts)
        )
        self._log_spreads = self._spread.logs(self.x.T)
        return replace(rows, trials=rows.trials * np.exp(-2 * self._log_spreads))

    def _piece(self, rows: Rows) -> Piece:
        """Return the regression of these rows on `x`, with the groups' effects in its offset."""
        for effect in self._effects:
            by_row = effect.z * effect.values[effect.groups.codes]
            rows = replace(rows, offset=rows.offset + self._along_direction(by_row))
        return Piece(self._parameters, rows, self.x)

    def _along_direction(self, by_row: Floats) -> Floats:
        return self._direction * by_row if self._parameters.baseline else by_row

    def _drawn_dispersion(self, rows: Rows, eta: Floats, random: np.random.Generator) -> float:
        """Draw φ from Pearson's statistic, unless the family knows it."""
        family = rows.family
        if not isinstance(family.dispersion, str):
            return family.dispersion
        if family.dispersion == "auto" and family.dispersion_needs_trials and (rows.trials == 1).all():
            return 1.0
        assert isinstance(family, GLM)
        mean = family.mean(eta)
        statistic = rows.weights @ ((rows.y - mean) ** 2 / np.maximum(family.variance(mean), 1e-300))
        least = 1.0 if family.dispersion == "auto" else 1e-12 * self._scale**2
        return max(float(statistic / random.chisquare(rows.n)), least)

    def _near_mode(self, piece: Piece, prior: Floats) -> Point:
        """Return a point from which one Newton step reaches the mode. The last draw is usually one."""

        def posterior(theta: Floats) -> tuple[float, Floats, Floats]:
            at = piece.at(theta, expected=True)
            value = at.deviance / self._dispersion + float(theta @ prior @ theta)
            score = piece.score(at) / self._dispersion - prior @ theta
            return value, score, piece.information(at) / self._dispersion + prior

        tolerance = np.inf if self._working.family.quadratic else self._most_rise
        with np.errstate(all="ignore"):
            return minimise(SmoothFunction(posterior, tolerance=tolerance), self._theta).point

    @property
    def _most_rise(self) -> float:
        """A draw's deviance is above the mode's by a χ² variable, which is hardly ever as large as this."""
        return 3.0 * self._parameters.size + 15

    def _value(self, piece: Piece, prior: Floats, theta: Floats, shift: Floats | float = 0.0) -> float:
        """Return −2 log posterior, with η shifted."""
        deviance = piece.loss.deviances((piece.link(theta) + shift)[None])[0]
        return float(deviance / self._dispersion + theta @ prior @ theta)

    def _halved_if_misjudged(self, change: Floats, value: Callable[[Floats], float], now: float) -> Floats:
        """Return a drawn change, cut short if the normal approximation has misjudged its value.

        Near separation the posterior has a wall on one side, and so it has where thresholds would cross.
        """
        if self._working.family.quadratic:
            return change
        for _ in range(MOST_HALVINGS):
            with np.errstate(all="ignore"):
                if value(change) <= now + self._most_rise:
                    return change
            change = change / 2
        return np.zeros_like(change)

    def _draw_coefficients(self, piece: Piece, prior: Floats, random: np.random.Generator) -> None:
        point = self._near_mode(piece, prior)

        def value(change: Floats) -> float:
            return self._value(piece, prior, point.theta + change)

        change = _drawn_step(point.score, point.information, random)
        self._theta = point.theta + self._halved_if_misjudged(change, value, point.value)

    def _draw_with_effect(
        self, piece: Piece, prior: Floats, effect: GroupEffect, random: np.random.Generator
    ) -> None:
        """Draw the coefficients, with this effect giving way to them. Then draw it, and its variance."""
        groups = effect.groups
        point = self._near_mode(piece, prior)
        eta = piece.link(point.theta)
        difference = DIFFERENCE_STEP * self._scale
        here = piece.loss.derivatives(eta)
        shifted = piece.loss.derivatives(eta + self._along_direction(difference * effect.z))

        def by_group(residual: Floats) -> Floats:
            return groups.sums(self._direction[:, 0] @ np.atleast_2d(residual) * effect.z) / self._dispersion

        own_score = by_group(here.residual) - effect.values / effect.variance
        curvature = np.maximum(by_group(here.residual - shifted.residual) / difference, 0)
        precision = curvature + 1 / effect.variance
        cross = groups.sums((piece.row_scores(here) - piece.row_scores(shifted)).T) / (
            difference * self._dispersion
        )

        # Giving way by the present curvature would shrink the slopes, as penalised quasi-likelihood does.
        is_quadratic = self._working.family.quadratic
        latest = cross / precision[:, None]
        sensitivity = latest if is_quadratic or effect.sensitivity is None else effect.sensitivity
        effect.sensitivity = latest
        mismatch = sensitivity - latest
        information = point.information - latest.T @ cross + (mismatch.T * precision) @ mismatch
        change = _drawn_step(point.score - own_score @ sensitivity, information, random)

        def value(change: Floats) -> float:
            effects = effect.values - sensitivity @ change
            shift = self._along_direction(effect.z * (effects - effect.values)[groups.codes])
            squares = effects @ effects - effect.values @ effect.values
            return self._value(piece, prior, point.theta + change, shift) + squares / effect.variance

        change = self._halved_if_misjudged(change, value, point.value)
        self._theta = point.theta + change
        steps = (own_score - cross @ change) / precision
        if is_quadratic:
            effect.values += steps + random.standard_normal(len(groups)) / np.sqrt(precision)
        else:
            self.eta = np.atleast_2d(piece.link(self._theta))
            modes = effect.values + steps.clip(-LONGEST_EFFECT_STEP, LONGEST_EFFECT_STEP)
            present = effect.values - sensitivity @ change
            effect.values = self._drawn_effects(effect, present, modes, WIDENING / np.sqrt(precision), random)
        squares = effect.values @ effect.values + (PRIOR_GROUP_SD * self._scale) ** 2
        effect.variance = float(squares / random.chisquare(len(groups) + 1))
        effect.reliability = curvature / precision

    def _drawn_effects(
        self, effect: GroupEffect, present: Floats, modes: Floats, sds: Floats, random: np.random.Generator
    ) -> Floats:
        """Return for each group its present effect or a normal proposal, by their importance weights."""
        groups = effect.groups
        proposals = np.vstack(
            [present, modes + sds * random.standard_normal((EFFECT_PROPOSALS, len(groups)))]
        )
        changes = self._direction * (effect.z * (proposals - effect.values)[:, groups.codes])[:, None]
        with np.errstate(all="ignore"):
            logs = self.log_likelihoods(np.arange(len(groups.codes)), changes)
            logs = groups.sums((logs * groups.counts).T).T
        logs += (((proposals - modes) / sds) ** 2 - proposals**2 / effect.variance) / 2
        return proposals[drawn_in_proportion(logs, random), np.arange(len(groups))]

    def group_levels(self, groups: RowGroups, means: Ints) -> Floats:
        """Return what each row's group adds to η: its intercept, and its part of the columns of `means`."""
        slopes = self._slopes[self._parameters.baseline :, means].mean(axis=0)
        return self._intercepts[groups].values[groups.codes] + slopes @ self.x[means]

    def replace_means(self, groups: RowGroups, means: Ints, values: Floats) -> None:
        """Give the columns of `means` new values. The intercepts make up for it, so the levels stay."""
        before = self.group_levels(groups, means)
        self.x[means] = values
        change = self.group_levels(groups, means) - before
        self._intercepts[groups].values -= groups.means(change[:, None])[:, 0]

    def changes(self, rows: Ints, columns: Ints, proposed: Floats) -> Floats:
        """Return the change in η, as proposals by predictors by rows, for proposals by columns by rows."""
        difference = proposed - self.x[columns[:, None], rows]
        if len(columns) == 1:
            changes = self._slopes[:, columns] * difference
        else:
            changes = self._slopes[:, columns] @ difference
        for effect in self._moving:
            by_row = effect.values[effect.groups.codes[rows]] * (effect.loadings[columns] @ difference)
            changes = changes + self._direction[: changes.shape[1]] * by_row[:, None]
        return changes

    def widening(self, rows: Ints, columns: Ints, proposed: Floats) -> Floats | float:
        """Return how far these proposals put the log spread above the last draw's, as proposals by rows."""
        own = self._spread.columns
        if not len(own):
            return 0.0
        values = np.tile(self.x[own[:, None], rows], (len(proposed), 1, 1))
        _, among_own, among_changed = np.intersect1d(own, columns, return_indices=True)
        values[:, among_own] = proposed[:, among_changed]
        return self._spread.logs_at(values.swapaxes(1, 2)) - self._log_spreads[rows]

    def log_likelihoods(self, rows: Ints, changes: Floats, widening: Floats | float = 0.0) -> Floats:
        """Return that of one observation of each row under each change in η, as proposals by rows."""
        eta = self.eta.take(rows, axis=1) + changes
        y = self._rows.y[rows]
        family = self._working.family
        if isinstance(family, GLM):
            precisions = self._working.trials[rows] / self._dispersion * np.exp(-2 * widening)
            return -precisions * family.formulas.loss(y, eta[:, 0], family.parameter) - widening
        return np.log(family.mean(eta)[:, y.astype(int), np.arange(len(rows))])

    def group_log_likelihoods(
        self, groups: RowGroups, rows: Ints, starts: Ints, changes: Floats, widening: Floats | float
    ) -> tuple[Floats, Floats]:
        """Return the same for whole groups, whose `rows` are in order and begin at `starts`.

        A change that all of a group's rows share is mostly taken up by its intercept, so the intercept moves
        with each proposal. The second result is by how much.
        """
        codes = groups.codes[rows[starts]]
        counts = groups.counts[rows]
        moves = np.zeros((len(changes), len(starts)))
        log_priors: Floats | float = 0.0
        if intercepts := self._intercepts.get(groups):
            common = changes[:, self._parameters.baseline :].mean(axis=1)
            mean_changes = np.add.reduceat(common * counts, starts, axis=1) / groups.sizes[codes]
            moves = -intercepts.reliability[codes] * mean_changes
            log_priors = (intercepts.values[codes] + moves) ** 2 / (-2 * intercepts.variance)
        by_row = np.repeat(moves, np.diff(starts, append=len(rows)), axis=1)
        logs = self.log_likelihoods(rows, changes + self._direction * by_row[:, None], widening)
        return np.add.reduceat(logs * counts, starts, axis=1) + log_priors, moves

    def accept(self, rows: Ints, columns: Ints, values: Floats) -> None:
        """Put these values, which are columns by rows, in the model."""
        self.eta[:, rows] += self.changes(rows, columns, values[None])[0]
        for effect in self._moving:
            effect.z[rows] += effect.loadings[columns] @ (values - self.x[columns[:, None], rows])
        self.x[columns[:, None], rows] = values

    def move_intercepts(self, groups: RowGroups, codes: Ints, moves: Floats) -> None:
        """Make the moves that went with the proposals which were accepted for these groups."""
        if intercepts := self._intercepts.get(groups):
            every_move = np.zeros(len(groups))
            every_move[codes] = moves
            intercepts.values += every_move
            self.eta += self._direction * every_move[groups.codes]


def _drawn_step(score: Floats, information: Floats, random: np.random.Generator) -> Floats:
    """Return Newton's step, plus normal noise whose precision is the information."""
    root = information_factor(information)
    return solve(root, score) + dtrtrs(root, random.standard_normal(len(score)))[0]
