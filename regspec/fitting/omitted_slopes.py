"""A note says when a term's slope varies between groups, and the model gives all the groups one slope.

The term's score is a sum over groups. If their own parts vary more than the model allows, so does the
estimate, and the ratio of the two variances is a score test of the missing random slope.
"""

from collections.abc import Sequence

import numpy as np

from regspec.arrays import Floats
from regspec.design.random import RandomFactor
from regspec.estimators.covariance.sandwich import sums_by_unit
from regspec.fitting.effect_errors import EffectErrors, residuals_at_effects
from regspec.problem.blocks import Block
from regspec.problem.rows import Rows
from regspec.solvers.path import Solution

# A correct model gets the note this seldom, over all its columns and factors together.
FALSE_ALARMS = 0.005
# A smaller ratio of variances leaves a 5% test rejecting under 10% of the time.
NOTABLE_RATIO = 1.4
# A column that keeps less than this share of its information within the groups has no slope there.
LEAST_WITHIN_SHARE = 0.2


def omitted_slope_notes(design: Rows, solution: Solution, factors: Sequence[RandomFactor]) -> list[str]:
    """Return a note on the term and the factor for which the evidence is strongest, if it is clear."""
    from scipy.special import chdtrc

    layout = design.layout
    columns = solution.coefficients.columns[layout.curve_of[solution.coefficients.columns] < 0]
    if not len(columns):
        return []
    errors = EffectErrors.of(design, solution)
    weights = errors.factor.gram.weights
    x = design.dense(columns).T
    x = x - (x @ weights / weights.sum())[:, None]
    within = x - errors.factor.structure.times(errors.sensitivities(x))
    scores = within * residuals_at_effects(design, solution)
    information = errors.dispersion * weights * within**2
    varies = information.sum(axis=1) > LEAST_WITHIN_SHARE * errors.dispersion * (x**2 @ weights)
    if not varies.any():
        return []

    by_block = [_ratios(block, scores[varies], information[varies]) for block in design.blocks]
    ratios, df = np.stack(by_block, axis=1)
    p = np.where(ratios > NOTABLE_RATIO, chdtrc(df, ratios * df), 1.0)
    block, column = divmod(int(np.argmin(p)), p.shape[1])
    if p[block, column] > FALSE_ALARMS / p.size:
        return []
    term = layout.terms[layout.term_of[columns[varies][column]]]
    factor = np.sqrt(ratios[block, column])
    return [
        f"The effect of {term} differs between groups of {factors[block].name} more than this model allows, "
        f"so its error is about {factor:.1f} times too small. Give it a random slope, or add cluster=."
    ]


def _ratios(block: Block, scores: Floats, information: Floats) -> Floats:
    """Return two rows: by column, the variance of the groups' scores over the model's, and its df."""
    by_group = sums_by_unit(information.T, block.codes)
    total = by_group.sum(axis=0)
    concentration = np.square(by_group / total).sum(axis=0)
    # Fitting the common slope takes each group's own share out of its score's variance.
    expected = total * np.maximum(1 - concentration, 0.5)
    observed = np.square(sums_by_unit(scores.T, block.codes)).sum(axis=0)
    return np.array([observed / expected, np.maximum(1 / concentration - 1, 1)])
