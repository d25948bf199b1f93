"""Ridge by iteration, for GLMs and sparse designs: L-BFGS (Liu and Nocedal, 1989) on many λ at once.

One Hessian serves as the first inverse for every λ. Fits drop out as they converge, and those that are slow
get a Hessian taken among them.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.methods.penalties.objective import PenaltyWeights
from regspec.methods.penalties.ridge_hessian import Hessian, Pencil
from regspec.methods.penalties.ridge_passes import Passes
from regspec.methods.unpenalised import estimable
from regspec.problem.families import BINOMIAL, GAUSSIAN, POISSON
from regspec.problem.rows import Rows
from regspec.runtime import checkpoint

# Under a larger λ the optimality conditions are held as tightly as under this one: divided by a huge λ,
# any gradient would pass.
LARGEST_YARDSTICK = 0.1
# What rounding leaves of a gradient, and of a loss, for each unit of their terms' size.
GRADIENT_ROUNDING, LOSS_ROUNDING = 3e-14, 1e-12
# Past this many overlapping sparse columns, a factorisation for each λ costs more than the steps it saves.
MOST_SPARSE_DENSE = 400
# Up to this many λ, a factorisation for each is cheaper than one eigendecomposition.
FEW_LAMBDAS = 6
MEMORY = 6  # steps that L-BFGS remembers
FIRST_STEPS = 7
MOST_HESSIANS = 300
# Where the loss and the total curvature lie in a row of `Passes.scores`.
LOSS, CURVATURE = -2, -1

# Multiplies gradients by an inverse Hessian, given which of the λ they are for and each fit's curvature.
Preconditioner = Callable[[Floats, Ints, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Guide:
    """A Hessian's pencil, and the total curvature where it was taken."""

    pencil: Pencil
    curvature: float

    def at(self, lambdas: Floats) -> Preconditioner:
        pencil = self.pencil

        def apply(descent: Floats, which: Ints, curvature: Floats) -> Floats:
            ratio = np.maximum(curvature / self.curvature, 1e-6)
            values = ratio[:, None] * pencil.curvatures + lambdas[which, None] * pencil.penalties
            return (descent @ pencil.basis.T / values) @ pencil.basis

        return apply


class Newton:
    """Ridge on the rows of a design that are not held out, whose penalty weights these are."""

    def __init__(
        self, design: Rows, passes: Passes, weights: PenaltyWeights, held: Ints | None = None
    ) -> None:
        self.passes, self.guide = passes, None
        shares, y, usable = design.weights.copy(), design.y, weights.usable.copy()
        shares[[] if held is None else held] = 0
        self.shares = shares = shares / shares.sum()
        kept = np.flatnonzero(usable & design.layout.kept_columns)
        if len(kept) > 1 and not design.sparse:
            usable[kept] = np.isin(kept, estimable(design.take(np.flatnonzero(shares)), kept)[0])
        self.ridge, self.usable = (
            np.append(weights.ridge, 0),
            1.0 * np.append(usable, design.layout.intercept),
        )
        self.most_dense = MOST_SPARSE_DENSE if design.sparse else design.p * (design.p <= 3 * len(y))
        # A coefficient is held no looser than it would be if its column were standardised.
        spread = design.spread[:-1]
        scale = np.append(np.minimum(weights.scale, np.where(usable, spread, 1)), 1)
        per_lambda = (weights.ridge / weights.scale**2).max(initial=0) or 1.0
        self.yardstick = scale * min(per_lambda, 1) * min(np.sqrt(shares @ (y - shares @ y) ** 2), 1)
        self.column_size = np.append(np.maximum(spread, 1), 1)
        self.response_size = max(float(np.sqrt(shares @ y**2)), float(design.family is not GAUSSIAN))

    def empty(self) -> Floats:
        """The fit with no slopes, or a start near it."""
        passes, family, shares = self.passes, self.passes.family, self.shares
        level, offset = shares @ passes.y, shares @ passes.offset
        if family is not GAUSSIAN:
            level = family.link(np.clip(level, 1e-10, 1 - 1e-10 if family is BINOMIAL else np.inf))
        if family is POISSON:
            offset += np.log(shares @ family.mean(passes.offset - offset))
        return np.append(np.zeros(passes.p), level - offset) * self.usable

    def solve(self, lambdas: Floats, fits: Floats, tolerance: float) -> tuple[Floats, Floats]:
        """From these starts, which it overwrites: the fits and their losses."""
        fits *= self.usable
        allowed = tolerance * np.minimum(lambdas, LARGEST_YARDSTICK)
        batch = _Batch(self, lambdas, allowed, fits, self.passes.scores(fits, self.shares))
        for attempt in range(MOST_HESSIANS):
            if attempt:
                batch.exchange()
            slow = np.flatnonzero(batch.unmet())
            if not len(slow):
                return fits, batch.scores[:, LOSS]
            part = batch.take(slow)
            if self.guide and not attempt:
                inverse, steps = self.guide.at(part.lambdas), GUIDED_STEPS
            else:
                inverse = self._preconditioner(part)
                steps = (
                    FIRST_STEPS
                    * (1 + min(attempt, 2))
                    * (1 if self.passes.p - len(self.passes.lone) <= self.most_dense else 10)
                )
            _descend(part, inverse, steps)
            fits[slow], batch.scores[slow] = part.fits, part.scores
        raise DataError(
            f"Ridge did not converge at lambda={lambdas[slow[0]]:.3g}. "
            "Look for extreme values in the predictors, the offset or the weights, or use a larger lambda."
        )

    def _preconditioner(self, batch: "_Batch") -> Preconditioner:
        middle, passes = len(batch.fits) // 2, self.passes
        fit = batch.fits[middle]
        hessian = passes.hessian(passes.x @ fit[:-1] + fit[-1] + passes.offset, self.shares, self.most_dense)
        if len(hessian.lone) or len(batch.fits) <= FEW_LAMBDAS:
            return self._factorised(hessian, batch.lambdas)
        pencil = Pencil.of(hessian, self.ridge, self.usable, batch.lambdas[middle])
        self.guide = Guide(pencil, batch.scores[middle, CURVATURE])
        return self.guide.at(batch.lambdas)

    def _factorised(self, hessian: Hessian, lambdas: Floats) -> Preconditioner:
        inverses = [hessian.penalised(lambda_ * self.ridge, self.usable) for lambda_ in lambdas]
        return lambda descent, which, _: np.vstack(
            [inverses[index](row[None]) for index, row in zip(which, descent, strict=True)]
        )


GUIDED_STEPS = 16


class _Batch:
    """Some fits, and what the rows say of them."""

    def __init__(
        self, newton: Newton, lambdas: Floats, allowed: Floats, fits: Floats, scores: Floats
    ) -> None:
        self.newton, self.lambdas, self.allowed, self.fits, self.scores = (
            newton,
            lambdas,
            allowed,
            fits,
            scores,
        )

    def take(self, which: Ints | Bools) -> "_Batch":
        return _Batch(
            self.newton, self.lambdas[which], self.allowed[which], self.fits[which], self.scores[which]
        )

    def moved(self, moves: Floats) -> "_Batch":
        fits, newton = self.fits + moves, self.newton
        return _Batch(newton, self.lambdas, self.allowed, fits, newton.passes.scores(fits, newton.shares))

    def descent(self) -> Floats:
        """Minus the objective's gradient."""
        pull = self.lambdas[:, None] * self.newton.ridge * self.fits
        return (self.scores[:, :LOSS] - pull) * self.newton.usable

    def objective(self) -> Floats:
        return self.scores[:, LOSS] + self.lambdas / 2 * (self.fits**2 @ self.newton.ridge)

    def unmet(self, descent: Floats | None = None) -> Bools:
        newton = self.newton
        descent = self.descent() if descent is None else descent
        terms = (1 + np.sqrt(np.vecdot(self.fits, self.fits))) * self.scores[:, CURVATURE]
        if newton.passes.family is GAUSSIAN:
            terms += newton.response_size - 1
        rounding = GRADIENT_ROUNDING * (terms + 1e-3 * newton.response_size)
        limits = self.allowed[:, None] * newton.yardstick + rounding[:, None] * newton.column_size
        return ~(np.abs(descent) <= limits).all(axis=1)

    def exchange(self) -> None:
        """Give each λ whichever of the fits suits it best, so that the quick ones lead the slow."""
        objectives = self.scores[:, LOSS] + np.outer(self.lambdas / 2, self.fits**2 @ self.newton.ridge)
        best = np.where(self.unmet(), objectives.argmin(axis=1), np.arange(len(self.fits)))
        self.fits[:], self.scores[:] = self.fits[best], self.scores[best]


def _descend(whole: _Batch, inverse: Preconditioner, steps: int) -> None:
    """Up to `steps` of L-BFGS, in place. A step that raises the objective is undone, and tried shorter."""
    which, lengths = np.arange(len(whole.fits)), np.ones(len(whole.fits))
    batch, descent, objective = whole, whole.descent(), whole.objective()
    history: list[tuple[Floats, Floats]] = []
    for _ in range(steps):
        checkpoint()
        amounts, direction = [], descent.copy()
        for move, change in reversed(history):
            amounts.append(np.vecdot(move, direction)[:, None])
            direction -= amounts[-1] * change
        direction = inverse(direction, which, batch.scores[:, CURVATURE]) * whole.newton.usable
        for (move, change), amount in zip(history, reversed(amounts), strict=True):
            direction += (amount - np.vecdot(change, direction)[:, None]) * move
        move = direction * lengths[:, None]
        trial = batch.moved(move)
        reached = trial.objective()
        worse = ~(reached <= objective + LOSS_ROUNDING * (np.abs(objective) + whole.newton.response_size))
        if worse.any():
            trial.fits[worse], trial.scores[worse], reached[worse] = (
                batch.fits[worse],
                batch.scores[worse],
                objective[worse],
            )
        lengths = np.where(worse, lengths / 4, np.minimum(4 * lengths, 1))
        before, batch, descent, objective = descent, trial, trial.descent(), reached
        change = before - descent
        # Scaled so that move · change is 1, or 0 where the step showed no curvature.
        curvature = np.vecdot(move, change)[:, None]
        scale = (curvature > 1e-300) / np.sqrt(np.maximum(curvature, 1e-300))
        history = [*history[1 - MEMORY :], (move * scale, change * scale)]
        going = batch.unmet(descent)
        if not going.all():
            whole.fits[which], whole.scores[which] = batch.fits, batch.scores
            if not going.any():
                return
            batch, history = batch.take(going), [(move[going], change[going]) for move, change in history]
            which, lengths, descent, objective = (
                which[going],
                lengths[going],
                descent[going],
                objective[going],
            )
    whole.fits[which], whole.scores[which] = batch.fits, batch.scores
