"""Maximum likelihood by Newton's method, in passes over the rows.

After a step that fails, the next are damped as by Levenberg (1944), in the size of their change to the
linear predictor. Halving instead can crawl, where a row is far on the wrong side and has no curvature.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, Family
from regspec.problem.rows import Rows
from regspec.solvers.linalg.blocks import Block, summed
from regspec.solvers.linalg.r_factor import Weighted, factor, gram, upper

# These two are shares of Σ weight × max(y, 1), the size that rounding errors in the deviance scale with.
# The fit is done when a step promises a smaller fall in deviance than this.
CONVERGED = 1e-14
# By then every separated row has a residual far below this.
CERTAIN = 1e-10
# Under separation a step gains a factor of e, so about 40 are needed. Failed ones count too.
MOST_STEPS = 500
# A damped step changes the linear predictor by no more than about this, in root mean square.
LONG_STEP = 5.0
# Keeps the information positive definite where a fitted probability rounds to 0 or 1.
LEAST_VARIANCE = 1e-30


@dataclass(frozen=True, eq=False)
class Maximum:
    beta: Floats
    deviance: float
    step: Floats  # one more, which doubles the digits if the maximum exists
    negligible: float  # a weighted residual that only a row predicted with certainty has
    any_certain: bool


def solved(r: Floats, vector: Floats) -> Floats:
    """(R′R)⁻¹ vector."""
    return lapack.dpotrs(r, vector)[0] if len(r) else vector


def root_curvature(family: Family, block: Block, mean: Floats) -> Floats:
    return np.sqrt(block.weights * np.maximum(family.variance(mean), LEAST_VARIANCE))


def information_columns(family: Family, beta: Floats) -> Weighted:
    """The weighted columns whose cross-products are the information matrix at beta."""
    return lambda block: block.x * root_curvature(family, block, family.mean(block.link(beta)))


def certain_rows(family: Family, block: Block, mean: Floats, negligible: float) -> Bools:
    """The rows whose outcome is at the edge of its range, and all but reached by the fit."""
    on_edge = (block.y == 0) | ((block.y == 1) & (family is BINOMIAL))
    return on_edge & (block.weights * np.abs(block.y - mean) < negligible)


def null_intercept(design: Design) -> float:
    """Close to the fit of the intercept alone, and always finite."""

    def sums(rows: Rows) -> tuple[float, float]:
        return float(rows.weights @ rows.y), float(rows.weights @ rows.offset)

    response, offset = design.total(sums)
    return float(
        design.family.link(np.array((response + 0.5) / (design.weight + 1))) - offset / design.weight
    )


def maximise(design: Design, columns: Ints, r: Floats, guess: Floats) -> Maximum:
    """On columns that are not aliased, and whose triangle is r. Under separation this nears the limit."""
    family = design.family
    beta = np.zeros_like(guess)
    beta[: design.layout.intercept] = level = null_intercept(design) * design.layout.intercept

    def at_null(rows: Rows) -> tuple[float, float]:
        losses = family.unit_deviance(rows.y, rows.offset + level)
        return float(losses @ rows.weights), float(np.maximum(rows.y, 1) @ rows.weights)

    def at(trial: Floats) -> _Sums:
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is refused
            return _Sums(*summed(design, columns, partial(_sums, family, trial, CERTAIN * scale)))

    null_deviance, scale = design.total(at_null)
    here = at(guess)
    beta, here = (guess, here) if here.deviance <= null_deviance else (beta, at(beta))
    damping = 0.0
    for _ in range(MOST_STEPS):
        curved = factor(design, columns, information_columns(family, beta), here.information)
        step = solved(upper(np.vstack([curved, np.sqrt(damping) * r])) if damping else curved, here.gradient)
        if (promised := float(here.gradient @ step)) <= CONVERGED * scale:
            return Maximum(beta, max(here.deviance, 0.0), step, CERTAIN * scale, here.certain > 0)
        there = at(beta + step)
        # The deviance is convex, so its slope shows a fall that is too small to see through rounding.
        unseen = there.deviance < 2 * here.deviance + 1 and there.gradient @ step > -promised / 100
        if there.deviance < here.deviance or unseen:
            beta, here, damping = beta + step, there, damping / 10
        else:
            length = float(np.linalg.norm(r @ step))
            damping = max(4 * damping, promised / length / min(length, LONG_STEP * design.weight**0.5))
    raise DataError(
        f"The {family.name} fit did not converge. Look for extreme values in the predictors, the offset "
        "or the weights, or use penalty=ridge."
    )


class _Sums(NamedTuple):
    deviance: float
    gradient: Floats
    information: Floats
    certain: int


def _sums(family: Family, beta: Floats, negligible: float, block: Block) -> tuple[float, Floats, Floats, int]:
    eta = block.link(beta)
    mean, x = family.mean(eta), block.x
    gradient = x @ (block.weights * (block.y - mean))
    x *= root_curvature(family, block, mean)
    certain = int(np.count_nonzero(certain_rows(family, block, mean, negligible)))
    return float(family.unit_deviance(block.y, eta) @ block.weights), gradient, gram(x), certain
