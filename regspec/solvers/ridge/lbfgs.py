"""Minimises loss / Σw + λ/2 Σ ridge[j] b[j]² for many λ at once, by L-BFGS (Liu and Nocedal, 1989).

One Hessian gives every λ its first inverse. Fits drop out as they meet the KKT conditions, and those that
are slow get a new Hessian, taken at one of them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.problem.coefficients import Coefficients
from regspec.problem.penalty import PenaltyWeights
from regspec.problem.rows import Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.ridge.anchors import anchors_of, interpolation
from regspec.solvers.ridge.contrasts import Contrasts
from regspec.solvers.ridge.hessian import Hessian, Pencil, SeparablePencil
from regspec.solvers.ridge.passes import Passes

# Under a larger λ the KKT conditions are held as tightly as under this one: divided by a huge λ, any
# gradient would pass.
LARGEST_YARDSTICK = 0.1
# What rounding leaves of a gradient, for each unit of its terms' size.
ROUNDING = 3e-14
# A smaller relative change in the objective may be rounding, so gradients judge the step.
UNCLEAR = 1e-6
# A smaller relative gain is no reason to give up a fit's own progress.
CLEARLY_BETTER = 1e-4
# Anchors are this much more accurate than the path, since interpolation magnifies their errors.
ANCHOR_MARGIN = 0.3
# Where curvature vanishes Newton's step is boundless, so no step outgrows its fit by more than this.
LONGEST_STEP = 10.0
# Up to this many λ, a factorisation for each is cheaper than one eigendecomposition.
FEW_LAMBDAS = 4
# The steps that L-BFGS remembers.
MEMORY = 6
# Steps on the first Hessian, which is taken far from most solutions, and on a later one.
FIRST_STEPS, LATER_STEPS = 7, 16
# A Hessian takes about as long as the gradients of one fit for every so many parameters.
PARAMETERS_PER_GRADIENT = 4
# With several predictors and more parameters than rows, steps are cheap beside an eigendecomposition.
# So the first few Hessians are replaced by Kronecker products.
SEPARABLE_HESSIANS = 2
# Even a fit on the way to separation needs only a few dozen.
MOST_HESSIANS = 300


class _Batch(NamedTuple):
    """A row for each fit."""

    lambdas: Floats
    fits: Floats
    descent: Floats  # the objective's negative gradient
    loss: Floats
    objective: Floats
    curvature: Floats
    unmet: Bools  # whether it breaks the KKT conditions by more than the tolerance and rounding allow

    def take(self, which: Bools | Ints) -> "_Batch":
        return _Batch(*(values[which] for values in self))  # type: ignore[arg-type]

    def put(self, which: Bools | Ints, other: "_Batch") -> None:
        for values, new in zip(self, other, strict=True):
            values[which] = new


# Multiplies the rows of its second argument by an inverse Hessian at each fit of the batch.
Preconditioner = Callable[[_Batch, Floats], Floats]


class LBFGS:
    """It remembers its fits and its Hessian, as starts for later λ and for training sets."""

    def __init__(self, design: Rows, weights: PenaltyWeights, passes: Passes | None = None) -> None:
        self.passes, self.contrasts = passes or Passes(design), Contrasts(design)
        each = self.contrasts.each
        usable, spread = weights.usable.copy(), design.spread[:-1]
        kept = np.flatnonzero(usable & design.layout.kept_columns)
        if len(kept) > 1 and not design.sparse:
            usable[kept] = np.isin(kept, estimable(design, kept)[0])
        self.ridge, self.usable = each(0, weights.ridge), each(1, 1.0 * usable)
        # The gradient that counts as λ. It is no looser than for a standardised column and response.
        per_lambda = min((weights.ridge / weights.scale**2).max(initial=0) or 1.0, 1)
        response = min(design.spread[-1], 1) if design.family.quadratic else 1
        self._yardstick = (
            per_lambda * response * each(1, np.minimum(weights.scale, np.where(usable, spread, 1)))
        )
        self._column_size = each(1, np.maximum(spread, 1))
        # Besides the coefficients, what η's rounding error is a share of.
        self._link_size = np.abs(design.offset).mean() + (not design.family.quadratic)
        null = np.append(design.null_intercepts, np.zeros(design.family.predictors * design.p))
        self._lambdas, self._fits = np.ones(1), self.contrasts.of(null[None])
        self._pencil: Pencil | SeparablePencil | None = None

    def without(self, design: Rows, held: Ints, training: Rows, weights: PenaltyWeights) -> "LBFGS":
        """The solver of a training set, whose weights these are, which shares this one's matrix."""
        solver = LBFGS(training, weights, self.passes.of(design.loss_without(held).observed))
        solver._lambdas, solver._fits, solver._pencil = self._lambdas, self._fits, self._pencil
        return solver

    def path(self, lambdas: Floats, tolerance: float) -> tuple[Coefficients, Floats]:
        """Coefficients and deviances. Interpolated fits are checked, and solved further if they fail."""
        anchors, between = anchors_of(lambdas, tolerance)
        nearest = np.abs(np.log(lambdas[anchors, None]) - np.log(self._lambdas)).argmin(axis=1)
        fits, losses = np.empty((len(lambdas), len(self.ridge))), np.empty(len(lambdas))
        fits[anchors], losses[anchors] = self._solve(
            lambdas[anchors], self._fits[nearest], ANCHOR_MARGIN * tolerance
        )
        if len(between):
            starts = interpolation(lambdas[anchors], lambdas[between]) @ fits[anchors]
            fits[between], losses[between] = self._solve(lambdas[between], starts, tolerance)
        self._lambdas, self._fits = np.append(lambdas, self._lambdas), np.vstack([fits, self._fits])
        return self._models(fits), 2 * self.passes.weight * losses

    def accepts(self, lambdas: Floats, models: Coefficients, tolerance: float) -> bool:
        intercepts = models.intercepts.reshape(len(models), -1)[:, : self.passes.ones]
        fits = np.hstack([intercepts, models.dense(self.passes.p).reshape(len(models), -1)])
        return not self._at(lambdas, self.contrasts.of(fits), tolerance).unmet.any()

    def hessian(self, eta: Floats) -> Hessian:
        passes, turned = self.passes, self.contrasts.of
        if len(passes.lone):
            return passes.arrowhead(eta)
        return Hessian.whole(turned(turned(passes.information(eta)).T))

    def _models(self, fits: Floats) -> Coefficients:
        passes, fits = self.passes, self.contrasts.undone(fits)
        return passes.model.coefficients(fits[:, : passes.ones], np.arange(passes.p), fits[:, passes.ones :])

    def _at(self, lambdas: Floats, fits: Floats, tolerance: float) -> _Batch:
        sums = self.passes.gradients(self.contrasts.undone(fits))
        gradient, (loss, residuals, curvature) = self.contrasts.of(sums[:, :-3]), sums[:, -3:].T
        shrinkage = lambdas[:, None] * self.ridge * fits
        with np.errstate(over="ignore", invalid="ignore"):
            descent = (gradient - shrinkage) * self.usable
            rounding = ROUNDING * (residuals + curvature * (self._link_size + np.sqrt(np.vecdot(fits, fits))))
            allowed = tolerance * np.minimum(lambdas, LARGEST_YARDSTICK)
            limits = allowed[:, None] * self._yardstick + rounding[:, None] * self._column_size
            unmet = ~((np.abs(descent) <= limits).all(axis=1) & np.isfinite(loss))
            objective = loss + np.vecdot(shrinkage, fits) / 2
        return _Batch(lambdas, fits, descent, loss, objective, curvature, unmet)

    def _solve(self, lambdas: Floats, starts: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """The fits and their losses."""
        batch = self._at(lambdas, starts * self.usable, tolerance)
        for attempt in range(MOST_HESSIANS):
            slow = np.flatnonzero(batch.unmet)
            if not len(slow):
                return batch.fits, batch.loss
            going = batch.take(slow)
            if attempt or not np.isfinite(going.loss).all():
                # Another λ's fit may by now be a clearly better start than its own.
                objectives = batch.loss + going.lambdas[:, None] / 2 * (batch.fits**2 @ self.ridge)
                objectives[np.isnan(objectives)] = np.inf
                least = objectives.min(axis=1)
                behind = ~(going.objective - least <= CLEARLY_BETTER * np.abs(least))
                if behind.any():
                    leaders = batch.fits[objectives[behind].argmin(axis=1)]
                    going.put(behind, self._at(going.lambdas[behind], leaders, tolerance))
            batch.put(slow, self._descend(going, *self._preconditioner(going, attempt), tolerance))
        raise ConvergenceError(
            f"Ridge did not converge at lambda={lambdas[slow[0]]:.3g}. "
            "Look for extreme values in the predictors, the offset or the weights, or use a larger lambda."
        )

    def _preconditioner(self, batch: _Batch, attempt: int) -> tuple[Preconditioner, int]:
        """From the Hessian at the middle fit or, at first, one already known; and the steps to take on it."""
        ridge, usable, steps, middle = self.ridge, self.usable, LATER_STEPS, len(batch.fits) // 2
        first = not attempt
        if not (first and self._pencil):
            model, steps = self._models(batch.fits[[middle]]), FIRST_STEPS if first else LATER_STEPS
            products = model.slopes[0] @ self.passes.x.T * (self.passes.observed.weights > 0)
            hessian = self.hessian(products + model.intercepts[0][..., None] + self.passes.offset)
            if len(hessian.lone) or len(batch.fits) <= FEW_LAMBDAS:
                inverses = {at: hessian.penalised(at * ridge, usable) for at in batch.lambdas}
                return lambda now, rows: np.vstack(
                    [inverses[at](rows[[k]]) for k, at in enumerate(now.lambdas)]
                ), steps
            at = batch.curvature[middle], ridge, usable, batch.lambdas[middle]
            if (
                attempt < SEPARABLE_HESSIANS
                and self.contrasts.count > 1
                and len(ridge) > len(self.passes.offset)
            ):
                self._pencil = SeparablePencil.of(self.contrasts.places(self.passes.p), hessian, *at)
                steps = LATER_STEPS
            else:
                self._pencil = Pencil.of(hessian, *at)
        pencil = self._pencil
        return lambda now, rows: pencil.solve(rows, now.curvature, now.lambdas), steps

    def _descend(self, batch: _Batch, inverse: Preconditioner, steps: int, tolerance: float) -> _Batch:
        """Overwrites the batch. A step that fails is tried again, shorter."""
        result, which, reach = batch, np.arange(len(batch.fits)), np.ones(len(batch.fits))
        history: list[tuple[Floats, Floats]] = []
        # A few stragglers go on for as long as a new Hessian would take, unless this one is only the first.
        spare = len(self.ridge) // PARAMETERS_PER_GRADIENT if steps > FIRST_STEPS else 0
        while steps > 0 or spare > 0:
            steps, spare = steps - 1, spare - (steps <= 0) * max(len(which), 8)
            checkpoint()
            move = self._direction(batch, inverse, history) * reach[:, None]
            moved = self._at(batch.lambdas, batch.fits + move, tolerance)
            if (worse := _worse(batch, moved, move)).any():
                moved.put(worse, batch.take(worse))
            change, batch = batch.descent - moved.descent, moved
            reach = np.where(worse, reach / 4, np.minimum(4 * reach, 1))
            bend = np.vecdot(move, change)[:, None]
            scale = (bend > 1e-300) / np.sqrt(np.maximum(bend, 1e-300))
            history = [*history[1 - MEMORY :], (move * scale, change * scale)]
            if not (going := batch.unmet).all():
                result.put(which, batch)
                if not going.any():
                    return result
                batch, which, reach = batch.take(going), which[going], reach[going]
                history = [(move[going], change[going]) for move, change in history]
        result.put(which, batch)
        return result

    def _direction(
        self, batch: _Batch, inverse: Preconditioner, history: list[tuple[Floats, Floats]]
    ) -> Floats:
        """The two loops. Each move times its change of gradient is 1, or 0 if it showed no curvature."""
        amounts, direction = [], batch.descent.copy()
        for move, change in reversed(history):
            amounts.append(np.vecdot(move, direction)[:, None])
            direction -= amounts[-1] * change
        direction = inverse(batch, direction) * self.usable
        for (move, change), amount in zip(history, reversed(amounts), strict=True):
            direction += (amount - np.vecdot(change, direction)[:, None]) * move
        if not self.passes.family.quadratic:
            longest = LONGEST_STEP + np.sqrt(np.vecdot(batch.fits, batch.fits))
            direction /= np.maximum(np.abs(direction).max(axis=1) / longest, 1)[:, None]
        return direction


def _worse(before: _Batch, after: _Batch, move: Floats) -> Bools:
    """Rounding can hide a gain in the objective, but not in its slopes (Hager and Zhang, 2005)."""
    with np.errstate(over="ignore", invalid="ignore"):
        rise = after.objective - before.objective
        if (rise <= 0).all():
            return rise > 0
        start, end = np.vecdot(move, before.descent), np.vecdot(move, after.descent)
        gains = (end >= 0) | (start + end >= 0) & (rise <= UNCLEAR * np.abs(before.objective))
        return ~((rise <= 0) | gains & np.isfinite(rise))
