"""Ridge by iteration, for GLMs and sparse designs: L-BFGS (Liu and Nocedal, 1989) on many λ at once.

One Hessian gives every λ its first inverse. Fits drop out as they converge, and those that are slow get a
new Hessian, taken at one of them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import ConvergenceError
from regspec.problem.families import BINOMIAL, GAUSSIAN, POISSON
from regspec.problem.penalty import PenaltyWeights
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.unpenalised import estimable
from regspec.solvers.ridge.hessian import Pencil
from regspec.solvers.ridge.passes import CURVATURE, LOSS, Passes

# Under a larger λ the optimality conditions are held as tightly as under this one: divided by a huge λ,
# any gradient would pass.
LARGEST_YARDSTICK = 0.1
# What rounding leaves of a gradient, and of a loss, for each unit of their terms' size.
GRADIENT_ROUNDING, LOSS_ROUNDING = 3e-14, 1e-12
# Binary residuals, and their rounding errors, shrink with the loss, but are never taken as below this.
LEAST_RESIDUAL = 1e-3
# A smaller relative gain is no reason to give up a fit's own progress.
CLEARLY_BETTER = 1e-4
# Where curvature vanishes Newton's step is boundless, so no step outgrows its fit by more than this.
LONGEST_STEP = 10.0
# Up to this many λ, a factorisation for each is cheaper than one eigendecomposition.
FEW_LAMBDAS = 6
# The steps that L-BFGS remembers.
MEMORY = 6
# Steps on the first Hessian, which is taken far from most solutions; on a later one; on a mere diagonal.
FIRST_STEPS, LATER_STEPS, DIAGONAL_STEPS = 7, 16, 200
# Even a fit on the way to separation needs only a few dozen.
MOST_HESSIANS = 300

# Multiplies the rows of its second argument by an inverse Hessian at each fit of the batch.
Preconditioner = Callable[["_Batch", Floats], Floats]


class Newton:
    """Ridge on the rows of a design that are not held out, whose penalty weights these are."""

    def __init__(
        self, design: Rows, passes: Passes, weights: PenaltyWeights, held: Ints | None = None
    ) -> None:
        self.passes = passes
        self.pencil: Pencil | None = None  # the latest, which the next solve starts with
        shares, y, usable = design.weights.copy(), design.y, weights.usable.copy()
        shares[[] if held is None else held] = 0
        self.shares = shares = shares / shares.sum()
        kept = np.flatnonzero(usable & design.layout.kept_columns)
        if len(kept) > 1 and not design.sparse:
            usable[kept] = np.isin(kept, estimable(design.take(np.flatnonzero(shares)), kept)[0])
        self.ridge = np.append(weights.ridge, 0)
        self.usable = np.append(usable, design.layout.intercept).astype(float)
        # The gradient that counts as λ. It is no looser than for a standardised column and response.
        spread, per_lambda = design.spread[:-1], (weights.ridge / weights.scale**2).max(initial=0) or 1.0
        scale = np.append(np.minimum(weights.scale, np.where(usable, spread, 1)), 1)
        deviation = float(np.sqrt(shares @ (y - shares @ y) ** 2))
        self.yardstick = scale * min(per_lambda, 1) * min(deviation, 1)
        self.column_size = np.append(np.maximum(spread, 1), 1)
        self.response_size = max(float(np.sqrt(shares @ y**2)), float(design.family is not GAUSSIAN))
        # Beside the loss itself, the size of the terms that cancel in it.
        self.loss_size = self.response_size * {GAUSSIAN: deviation, BINOMIAL: 0, POISSON: 1}[design.family]

    def empty(self) -> Floats:
        """The fit with no slopes, or a start near it."""
        passes, family, shares = self.passes, self.passes.family, self.shares
        level, offset = shares @ passes.y, shares @ passes.offset
        if family is not GAUSSIAN:
            level = family.link(np.clip(level, 1e-10, 1 - 1e-10 if family is BINOMIAL else np.inf))
        if family is POISSON:
            offset += np.log(shares @ family.mean(passes.offset - offset))
        return np.append(np.zeros(passes.p), level - offset) * self.usable

    def accepts(self, lambda_: float, fit: Floats, tolerance: float) -> bool:
        scores = self.passes.scores(fit[None], self.shares)
        return not _Batch(self, tolerance, np.array([lambda_]), fit[None], scores).unmet[0]

    def solve(self, lambdas: Floats, starts: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """The fits and their losses."""
        fits = starts * self.usable
        scores = self.passes.scores(fits, self.shares)
        for attempt in range(MOST_HESSIANS):
            batch = _Batch(self, tolerance, lambdas, fits, scores)
            slow = np.flatnonzero(batch.unmet)
            if not len(slow):
                return fits, scores[:, LOSS]
            best = batch.leaders(slow) if attempt else slow
            batch = _Batch(self, tolerance, lambdas[slow], fits[best], scores[best])
            if self.pencil and not attempt:
                inverse, steps = _by_pencil(self.pencil), LATER_STEPS
            else:
                inverse, steps = self._renewed(batch), LATER_STEPS if attempt else FIRST_STEPS
            fits[slow], scores[slow] = _descend(
                batch, inverse, DIAGONAL_STEPS if self.passes.diagonal_only else steps
            )
        raise ConvergenceError(
            f"Ridge did not converge at lambda={lambdas[slow[0]]:.3g}. "
            "Look for extreme values in the predictors, the offset or the weights, or use a larger lambda."
        )

    def _renewed(self, batch: "_Batch") -> Preconditioner:
        """From the Hessian at the middle fit."""
        middle, passes = len(batch.fits) // 2, self.passes
        fit = batch.fits[middle]
        hessian = passes.hessian(passes.x @ fit[:-1] + fit[-1] + passes.offset, self.shares)
        if not len(hessian.lone) and len(batch.fits) > FEW_LAMBDAS:
            self.pencil = Pencil.of(hessian, self.ridge, self.usable, batch.lambdas[middle])
            return _by_pencil(self.pencil)
        inverses = {at: hessian.penalised(at * self.ridge, self.usable) for at in batch.lambdas}
        return lambda now, rows: np.vstack(
            [inverses[at](row[None]) for at, row in zip(now.lambdas, rows, strict=True)]
        )


def _by_pencil(pencil: Pencil) -> Preconditioner:
    return lambda batch, rows: pencil.solve(rows, batch.scores[:, CURVATURE], batch.lambdas)


@dataclass(frozen=True, eq=False)
class _Batch:
    """A row for each fit, with what `Passes.scores` says of it."""

    newton: Newton
    tolerance: float
    lambdas: Floats
    fits: Floats
    scores: Floats

    def take(self, which: Bools) -> "_Batch":
        return _Batch(self.newton, self.tolerance, self.lambdas[which], self.fits[which], self.scores[which])

    def moved(self, moves: Floats) -> tuple["_Batch", Bools]:
        """Fits whose objective would rise stay where they are, and are marked."""
        newton, fits = self.newton, self.fits + moves
        moved = _Batch(newton, self.tolerance, self.lambdas, fits, newton.passes.scores(fits, newton.shares))
        before = self.objective()
        # Large coefficients that cancel leave their rounding errors in η, and so in the loss.
        rounding = LOSS_ROUNDING * (np.abs(before) + newton.loss_size)
        rounding += GRADIENT_ROUNDING * self.lengths * newton.response_size
        with np.errstate(over="ignore", invalid="ignore"):
            worse = ~(moved.objective() <= before + rounding)
        if worse.any():
            moved.fits[worse], moved.scores[worse] = self.fits[worse], self.scores[worse]
        return moved, worse

    def objective(self, lambdas: Floats | None = None) -> Floats:
        lambdas = self.lambdas if lambdas is None else lambdas
        return self.scores[:, LOSS] + lambdas / 2 * (self.fits**2 @ self.newton.ridge)

    def leaders(self, slow: Ints) -> Ints:
        """For each of these λ, another's fit if that is clearly better for it, or else its own."""
        objectives = self.objective(self.lambdas[slow, None])
        own = np.arange(len(slow)), slow
        objectives[own] -= CLEARLY_BETTER * (np.abs(objectives[own]) + self.newton.loss_size)
        return objectives.argmin(axis=1)

    @cached_property
    def descent(self) -> Floats:
        """Minus the objective's gradient."""
        pull = self.lambdas[:, None] * self.newton.ridge * self.fits
        return (self.scores[:, :LOSS] - pull) * self.newton.usable

    @cached_property
    def lengths(self) -> Floats:
        return np.sqrt(np.vecdot(self.fits, self.fits))

    @property
    def unmet(self) -> Bools:
        """Which fits break the optimality conditions by more than the tolerance and rounding allow."""
        newton = self.newton
        residuals: Floats | float = newton.response_size
        if newton.passes.family is BINOMIAL:
            residuals = np.clip(self.scores[:, LOSS], LEAST_RESIDUAL, 1)
        rounding = GRADIENT_ROUNDING * (residuals + self.lengths * self.scores[:, CURVATURE])
        allowed = self.tolerance * np.minimum(self.lambdas, LARGEST_YARDSTICK)
        limits = allowed[:, None] * newton.yardstick + rounding[:, None] * newton.column_size
        return ~(np.abs(self.descent) <= limits).all(axis=1)


def _descend(batch: _Batch, inverse: Preconditioner, steps: int) -> tuple[Floats, Floats]:
    """The fits and scores after up to `steps` of L-BFGS. A step that fails is tried again, shorter."""
    fits, scores = batch.fits.copy(), batch.scores.copy()
    which, reach = np.arange(len(fits)), np.ones(len(fits))
    history: list[tuple[Floats, Floats]] = []
    for _ in range(steps):
        checkpoint()
        move, before = _direction(batch, inverse, history) * reach[:, None], batch.descent
        batch, worse = batch.moved(move)
        fits[which], scores[which] = batch.fits, batch.scores
        going, change = batch.unmet, before - batch.descent
        if not going.any():
            break
        reach = np.where(worse, reach / 4, np.minimum(4 * reach, 1))
        curvature = np.vecdot(move, change)[:, None]
        scale = (curvature > 1e-300) / np.sqrt(np.maximum(curvature, 1e-300))
        history = [*history[1 - MEMORY :], (move * scale, change * scale)]
        if not going.all():
            batch, which, reach = batch.take(going), which[going], reach[going]
            history = [(move[going], change[going]) for move, change in history]
    return fits, scores


def _direction(batch: _Batch, inverse: Preconditioner, history: list[tuple[Floats, Floats]]) -> Floats:
    """The two loops. Each move times its change of gradient is 1, or 0 if it showed no curvature."""
    amounts, direction = [], batch.descent.copy()
    for move, change in reversed(history):
        amounts.append(np.vecdot(move, direction)[:, None])
        direction -= amounts[-1] * change
    direction = inverse(batch, direction) * batch.newton.usable
    for (move, change), amount in zip(history, reversed(amounts), strict=True):
        direction += (amount - np.vecdot(change, direction)[:, None]) * move
    if batch.newton.passes.family is not GAUSSIAN:
        direction /= np.maximum(np.abs(direction).max(axis=1) / (LONGEST_STEP + batch.lengths), 1)[:, None]
    return direction
