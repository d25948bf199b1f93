"""These notes warn where a non-gaussian mixed model's errors or variances should not be trusted."""

import numpy as np

from regspec.families.glm import GLM
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import gram_of
from regspec.solvers.blocks.structure import Structure

# Pearson's statistic shows overdispersion if it is this many times its degrees of freedom, and this many of
# its standard deviations above them.
NOTABLE_DISPERSION = 1.3
NOTABLE_DEVIATIONS = 4.0
# With effects of this standard deviation in η, nearly every group's outcome is certain.
WILD_DEVIATION = 10.0


def cautions(design: Rows, model: Coefficients) -> list[str]:
    """Return the notes on one model."""
    assert model.groups is not None
    notes = []
    for block, fit in zip(design.blocks, model.groups[0], strict=True):
        if np.vdot(fit.covariance, block.z @ block.z.T) / len(design.y) > WILD_DEVIATION**2:
            notes.append(
                f"The groups of {block.name} and the terms predict the response almost perfectly, so the "
                "variance and the coefficients may be far too large. Simplify the random effects."
            )
    if (ratio := overdispersion(design, model)) is not None:
        notes.append(
            f"Within the groups the response varies {ratio:.1f} times as much as a {design.family.name} "
            "model allows, and errors and selection allow for that unless se=classical is written. "
            "To model it, add a random intercept for each row or, for counts, use family=negbin."
        )
    return notes


def may_be_overdispersed(design: Rows) -> bool:
    """Say whether the family leaves its dispersion to a test, and the rows could show one."""
    family = design.family
    if not isinstance(family, GLM) or family.dispersion != "auto":
        return False
    return not (family.dispersion_needs_trials and (design.trials == 1).all())


def overdispersion(design: Rows, model: Coefficients) -> float | None:
    """Return Pearson's estimate of the dispersion at the groups' effects, if it is clearly above 1."""
    if not may_be_overdispersed(design):
        return None
    family = design.family
    assert isinstance(family, GLM) and model.groups is not None
    eta = design.link(model)[0]
    weights = design.loss.derivatives(eta).curvature
    factor = gram_of(design.once(Structure.of), weights).factorised(
        [fit.covariance for fit in model.groups[0]]
    )
    df = design.n - design.intercepts - len(model.columns) - float(weights @ factor.leverages())
    mean = family.mean(family.bounded(eta))
    statistic = float(design.counts @ (design.trials * (design.y - mean) ** 2 / family.variance(mean)))
    spread = np.sqrt(design.counts @ np.maximum(2 + family.kurtosis(mean) / design.trials, 0))
    if df < 1 or statistic < NOTABLE_DISPERSION * df or statistic < df + NOTABLE_DEVIATIONS * spread:
        return None
    return statistic / df
