"""Maximum likelihood by Newton's method with step halving, in passes over the rows."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError
from regspec.methods.blocks import Block, summed
from regspec.methods.triangle import Weighted, factor, gram
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, Family

# These three are shares of Σ weight × max(y, 1), the size that rounding errors in the deviance scale with.
# The fit is done when a step promises a smaller fall in deviance than this.
CONVERGED = 1e-14
# A step may raise the deviance by this much.
ROUNDING = 1e-12
# By then every separated row has a residual far below this.
CERTAIN = 1e-10
# Under separation a step gains a factor of e, so about 40 are needed. Halvings count too.
MOST_STEPS = 500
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


def maximise(design: Design, columns: Ints, beta: Floats) -> Maximum:
    """Climb from beta, on columns that are not aliased. Under separation this nears the limiting fit."""
    family = design.family
    scale = design.total(lambda rows: float(rows.weights @ np.maximum(rows.y, 1)))

    def at_trial(block: Block) -> tuple[float, Floats, Floats, int]:
        eta = block.link(trial)
        mean, x = family.mean(eta), block.x
        gradient = x @ (block.weights * (block.y - mean))
        x *= root_curvature(family, block, mean)
        certain = np.count_nonzero(certain_rows(family, block, mean, CERTAIN * scale))
        return float(family.unit_deviance(block.y, eta) @ block.weights), gradient, gram(x), int(certain)

    deviance, step = np.inf, np.zeros_like(beta)
    for _ in range(MOST_STEPS):
        trial = beta + step
        with np.errstate(over="ignore", invalid="ignore"):  # a step that overflows is halved
            reached, gradient, information, certain = summed(design, columns, at_trial)
        if not reached <= deviance + ROUNDING * scale:
            # A first cut to a length that exp() can bear saves dozens of halvings.
            step *= min(0.5, 100 / np.abs(step).max())
            continue
        beta, deviance = trial, reached
        step = solved(factor(design, columns, information_columns(family, beta), information), gradient)
        if gradient @ step <= CONVERGED * scale:
            return Maximum(beta, max(deviance, 0.0), step, CERTAIN * scale, certain > 0)
    raise DataError(
        f"The {family.name} fit did not converge. Look for extreme values in the predictors, the offset "
        "or the weights, or use penalty=ridge."
    )
