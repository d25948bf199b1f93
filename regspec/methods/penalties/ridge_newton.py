"""Ridge paths by iteration: GLMs, and sparse designs.

Every few λ is an anchor, solved by L-BFGS (Liu and Nocedal, 1989) from an extrapolated start, with an old
Hessian as the first inverse. The rest are interpolated. Every point is then checked, and solved if it fails.
Training sets are row masks on one design, so that they share each product and each Hessian.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.methods.penalties.objective import PenaltyWeights
from regspec.methods.penalties.ridge_anchors import anchors_of, interpolation
from regspec.methods.penalties.ridge_hessian import Hessian, Inverse
from regspec.methods.penalties.ridge_passes import Passes
from regspec.methods.unpenalised import estimable
from regspec.problem.families import BINOMIAL, GAUSSIAN, POISSON
from regspec.problem.rows import Rows
from regspec.runtime import checkpoint

# Anchors are this much more accurate than the path, since interpolation magnifies their errors.
ANCHOR_MARGIN = 0.1
# Under a larger λ the optimality conditions are held as tightly as under this one: divided by a huge λ,
# any gradient would pass.
LARGEST_YARDSTICK = 0.1
# What rounding leaves of a gradient, and of a loss, for each unit of their terms' size.
GRADIENT_ROUNDING, LOSS_ROUNDING = 3e-14, 1e-12
# Past this many columns, a Hessian's dense part costs more than the steps that it saves.
MOST_DENSE = 1500
# Steps remembered; steps that a fresh Hessian would take anyway; Hessians tried for one fit.
MEMORY, USUAL_STEPS, MOST_ROUNDS = 10, 3, 200


@dataclass(frozen=True, eq=False)
class Sample:
    """What the solver needs of one training set, by parameter."""

    included: Bools
    weight: float
    ridge: Floats
    usable: Floats
    yardstick: Floats  # the gradient that counts as a violation of 1
    size: Floats  # of each column's values
    response_size: float
    empty: Floats  # the fit with no slopes

    @staticmethod
    def of(design: Rows, weights: PenaltyWeights, held: Ints | None = None) -> "Sample":
        """`weights` are those of the training set: the rows of the design that are not held out."""
        included = np.ones(len(design.y), bool)
        rows = design
        if held is not None:
            included[held] = False
            rows = design.take(np.flatnonzero(included), design.unit)
        intercept, usable = design.layout.intercept, weights.usable.copy()
        kept = np.flatnonzero(usable & design.layout.kept_columns)
        if len(kept) > 1 and not design.sparse:
            usable[kept] = np.isin(kept, estimable(rows, kept)[0])
        share = rows.weights / rows.weight
        mean = float(share @ rows.y)
        per_lambda = (weights.ridge / weights.scale**2).max(initial=0) or 1.0
        size = np.append(np.maximum(design.spread[:-1], 1), 1)
        # A column's coefficient is held no looser than it would be if the column were standardised.
        scale = np.append(np.minimum(weights.scale, np.where(usable, design.spread[:-1], np.inf)), 1)
        yardstick = min(per_lambda, 1) * scale * min(np.sqrt(share @ (rows.y - mean) ** 2), 1)
        empty = np.append(np.zeros(design.p), _empty_intercept(rows, mean) if intercept else 0)
        ridge, response_size = np.append(weights.ridge, 0), float(np.sqrt(share @ rows.y**2))
        response_size = response_size if design.family is GAUSSIAN else max(response_size, 1)
        usable = np.append(usable, intercept)
        return Sample(included, rows.weight, ridge, 1.0 * usable, yardstick, size, response_size, empty)


def _empty_intercept(rows: Rows, mean: float) -> float:
    family, share = rows.family, rows.weights / rows.weight
    if family is GAUSSIAN:
        return mean - float(share @ rows.offset)
    link = float(family.link(np.clip(mean, 1e-10, 1 - 1e-10 if family is BINOMIAL else np.inf)))
    if family is POISSON:
        top = rows.offset.max()
        return link - float(top + np.log(share @ np.exp(rows.offset - top)))
    return link - float(share @ rows.offset)


class Newton:
    """Solves fits, each of which is a training set (`subsets` numbers them) and a λ."""

    def __init__(self, passes: Passes, samples: Sequence[Sample], most_dense: int = MOST_DENSE) -> None:
        self.passes, self.most_dense = passes, most_dense
        self.included = np.array([sample.included for sample in samples])
        self.weight = np.array([sample.weight for sample in samples])
        self.ridge = np.array([sample.ridge for sample in samples])
        self.usable = np.array([sample.usable for sample in samples])
        self.yardstick = np.array([sample.yardstick for sample in samples])
        self.empty = np.array([sample.empty for sample in samples])
        self.size, self.response_size = samples[0].size, samples[0].response_size
        self._hessian: Hessian | None = None
        self._wasted = 0

    def path(self, lambdas: Floats, tolerance: float, spacing: float) -> tuple[Floats, Floats]:
        """Parameters and losses, training sets by λ."""
        everyone, anchors = np.arange(len(self.weight)), anchors_of(lambdas, spacing)
        fits = np.empty((len(everyone), len(lambdas), self.passes.p + 1))
        losses, fallback = np.empty(fits.shape[:2]), self.empty
        for done, index in enumerate(anchors):
            recent = anchors[max(done - 5, 0) : done]
            start = (
                interpolation(lambdas[recent], lambdas[[index]])[0] @ fits[:, recent] if done else fallback
            )
            ceiling = (
                self._objective(everyone, lambdas[index], fallback, losses[:, recent[-1]]) if done else None
            )
            at = np.full(len(everyone), lambdas[index])
            solved = self.solve(everyone, at, start, ANCHOR_MARGIN * tolerance, ceiling, fallback)
            fits[:, index], losses[:, index] = fallback, _ = solved
        between = np.delete(np.arange(len(lambdas)), anchors)
        if len(between):
            fits[:, between] = interpolation(lambdas[anchors], lambdas[between]) @ fits[:, anchors]
            self.correct(lambdas, between, fits, losses, tolerance)
        return fits, losses

    def correct(self, lambdas: Floats, points: Ints, fits: Floats, losses: Floats, tolerance: float) -> None:
        """Check these points of each path, and solve again those that fail, in place."""
        failed = np.zeros(losses.shape, bool)
        for subset in range(len(fits)):
            subsets, candidates = np.full(len(points), subset), fits[subset, points]
            descent, losses[subset, points] = self._descent(subsets, lambdas[points], candidates)
            failed[subset, points] = self._unmet(subsets, lambdas[points], candidates, descent, tolerance)
        # λ within a factor of 2 of each other can share a factorisation.
        octaves = np.floor(np.log2(lambdas))
        for octave in np.unique(octaves[failed.any(axis=0)]):
            subsets, at = np.nonzero(failed & (octaves == octave))
            fits[subsets, at], losses[subsets, at] = self.solve(
                subsets, lambdas[at], fits[subsets, at], tolerance
            )

    def _descent(self, subsets: Ints, lambdas: Floats, fits: Floats) -> tuple[Floats, Floats]:
        """Minus the objective's gradient, and the loss."""
        scores, losses = self.passes.scores(fits, self.included, subsets)
        weight = self.weight[subsets]
        descent = scores / weight[:, None] - lambdas[:, None] * self.ridge[subsets] * fits
        return np.nan_to_num(descent, copy=False) * self.usable[subsets], losses / weight

    def _objective(self, subsets: Ints, lambdas: Floats | float, fits: Floats, losses: Floats) -> Floats:
        return losses + lambdas / 2 * np.einsum("ij,ij,ij->i", self.ridge[subsets], fits, fits)

    def _unmet(
        self, subsets: Ints, lambdas: Floats, fits: Floats, descent: Floats, tolerance: float
    ) -> Bools:
        allowed = (tolerance * np.minimum(lambdas, LARGEST_YARDSTICK))[:, None] * self.yardstick[subsets]
        terms = np.sqrt(np.einsum("ij,ij->i", fits, fits))
        rounding = self.response_size + terms * (self.response_size if self.passes.family is POISSON else 1)
        return ~(np.abs(descent) <= allowed + GRADIENT_ROUNDING * rounding[:, None] * self.size).all(axis=1)

    def _inverse(self, subsets: Ints, lambdas: Floats, fits: Floats) -> Inverse:
        if self._hessian is None:
            chosen, counts = np.unique(subsets, return_counts=True)
            shares = sum(self.included[k] * (c / self.weight[k]) for k, c in zip(chosen, counts, strict=True))
            self._hessian = self.passes.hessian(
                self.passes.link(fits.mean(axis=0)), shares / len(subsets), self.most_dense
            )
            self._wasted = 0
        penalty = lambdas @ self.ridge[subsets] / len(subsets)
        return self._hessian.penalised(penalty, self.usable[subsets].max(axis=0))

    def solve(
        self,
        subsets: Ints,
        lambdas: Floats,
        fits: Floats,
        tolerance: float,
        ceiling: Floats | None = None,
        fallback: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """From `fits`, or from `fallback` where their objective is above `ceiling`."""
        descent, losses = self._descent(subsets, lambdas, fits)
        fits = fits.copy()
        if ceiling is not None and fallback is not None:
            worse = ~(self._objective(subsets, lambdas, fits, losses) <= ceiling)
            if worse.any():
                fits[worse] = fallback[worse]
                descent[worse], losses[worse] = self._descent(subsets[worse], lambdas[worse], fits[worse])
        # A Hessian costs about as much as this many steps.
        price = 2 + min(self.passes.p, 200 if self.passes.sparse else 1000) // (4 * max(len(subsets), 8))
        for attempt in range(MOST_ROUNDS * len(subsets)):
            active = np.flatnonzero(self._unmet(subsets, lambdas, fits, descent, tolerance))
            if not len(active):
                return fits, losses
            # What two shared Hessians have not solved differs from the rest, and gets its own.
            active = active[: 1 if attempt > 2 else None]
            if attempt or self._wasted >= price:
                self._hessian = None
            state = fits[active], descent[active], losses[active]
            steps = 2 * (USUAL_STEPS + price) * (1 if self.passes.p <= self.most_dense else 5)
            reached = self._descend(subsets[active], lambdas[active], *state, tolerance, steps)
            fits[active], descent[active], losses[active] = reached
        raise DataError(
            f"Ridge did not converge at lambda={lambdas[active[0]]:.3g}. "
            "Look for extreme values in the predictors, the offset or the weights, or use a larger lambda."
        )

    def _descend(
        self,
        subsets: Ints,
        lambdas: Floats,
        fits: Floats,
        descent: Floats,
        losses: Floats,
        tolerance: float,
        steps: int,
    ) -> tuple[Floats, Floats, Floats]:
        """Up to `steps` of L-BFGS, in place. A step that raises the objective is shortened."""
        inverse, usable = self._inverse(subsets, lambdas, fits), self.usable[subsets]
        objective, lengths = self._objective(subsets, lambdas, fits, losses), np.ones(len(fits))
        history: list[tuple[Floats, Floats, Floats]] = []
        for step in range(steps):
            checkpoint()
            move = _direction(inverse, history[-MEMORY:], descent) * usable * lengths[:, None]
            trial = fits + move
            new_descent, new_losses = self._descent(subsets, lambdas, trial)
            reached = self._objective(subsets, lambdas, trial, new_losses)
            better = reached <= objective + LOSS_ROUNDING * (np.abs(objective) + self.response_size)
            change = np.where(better[:, None], descent - new_descent, 0)
            fits[better], descent[better] = trial[better], new_descent[better]
            losses[better], objective[better] = new_losses[better], reached[better]
            self._wasted += step >= USUAL_STEPS
            if not self._unmet(subsets, lambdas, fits, descent, tolerance).any():
                break
            curvature = np.vecdot(move, change)
            history.append((move, change, np.divide(1, curvature, 0 * lengths, where=curvature > 1e-300)))
            lengths = np.where(better, np.minimum(4 * lengths, 1), lengths / 4)
        return fits, descent, losses


def _direction(inverse: Inverse, history: list[tuple[Floats, Floats, Floats]], descent: Floats) -> Floats:
    """L-BFGS's two loops, a row for each fit."""
    amounts = []
    for move, change, reciprocal in reversed(history):
        amounts.append(reciprocal * np.vecdot(move, descent))
        descent = descent - amounts[-1][:, None] * change
    direction = inverse(descent)
    for (move, change, reciprocal), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - reciprocal * np.vecdot(change, direction))[:, None] * move
    return direction
