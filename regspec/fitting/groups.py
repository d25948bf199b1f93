"""A record keeps a fit's random effects, with their errors and the notes on them."""

from collections.abc import Sequence

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.design.random import RandomFactor
from regspec.errors import listing
from regspec.fitting.effect_errors import EffectErrors, residuals_at_effects
from regspec.problem.blocks import Block
from regspec.problem.rows import Rows
from regspec.problem.units import is_nested
from regspec.results.disclosure import LEAST_ROWS_FOR_MEANS
from regspec.results.groups import FactorErrors, FactorFit, GroupErrors, Groups
from regspec.solvers.blocks.variances import Variances
from regspec.solvers.path import Solution

# A variance below this share of a factor's largest is 0, as nearly as a search finds it.
NO_SHARE = 1e-6


def groups_of(design: Rows, solution: Solution) -> Groups:
    """Return the estimates of a solution for a design that has blocks."""
    assert solution.coefficients.groups is not None
    (effects,) = solution.coefficients.groups
    share = design.counts / design.n
    factors = tuple(
        FactorFit(fit.covariance, fit.effects, float(np.vdot(fit.covariance, (block.z * share) @ block.z.T)))
        for fit, block in zip(effects, design.blocks, strict=True)
    )
    if design.family.quadratic:
        return Groups(factors, effects[0].dispersion)
    mean = float(design.weights @ design.y) / design.weight
    return Groups(factors, None, design.family.latent_variance(mean, solution.nuisance))


def boundary_notes(factors: Sequence[RandomFactor], groups: Groups) -> list[str]:
    """Return a note on each variance that is 0, and on each set of effects that are perfectly correlated."""
    notes = []
    for factor, fit in zip(factors, groups.factors, strict=True):
        for end, size in zip(np.cumsum(factor.parts), factor.parts, strict=True):
            part = slice(end - size, end)
            names = factor.effects[part]
            variances = np.linalg.eigvalsh(fit.covariance[part, part])
            if not variances.any():
                which = "" if factor.effects == ["(Intercept)"] else f" in {listing(names)}"
                notes.append(
                    f"The variance between groups of {factor.name}{which} is estimated at 0: given the fixed "
                    "terms, they differ no more than chance would make them. The fit is valid as it stands."
                )
            elif variances[0] <= NO_SHARE * variances[-1]:
                notes.append(
                    f"The effects {listing(names)} of {factor.name} are perfectly correlated, so a "
                    "combination of them has a variance of 0. The fit is valid, and || gives a simpler one."
                )
    return notes


def errors_of_groups(
    design: Rows, solution: Solution, columns: Ints | None, splits: Ints | None
) -> GroupErrors:
    """Return what is uncertain about the groups' effects.

    `columns` are those whose coefficients have a covariance, if any have. `splits` numbers the sets of rows
    that validation keeps whole, if there are any.
    """
    assert solution.coefficients.groups is not None
    (effects,) = solution.coefficients.groups
    errors = EffectErrors.of(design, solution)
    structure = errors.factor.structure
    covariances = errors.given_coefficients()
    from_coefficients: Sequence[Floats | None] = [None] * len(design.blocks)
    if design.sampling.se != "classical":  # lme4 takes the variances and the coefficients as known
        residuals = residuals_at_effects(design, solution)
        added = _pooled_if_small(design, errors.from_variances(Variances.of(design, np.arange(0)), residuals))
        covariances = [own + more for own, more in zip(covariances, added, strict=True)]
        from_coefficients = _pooled_if_small(design, errors.from_coefficients())

    sensitivities: Floats = np.zeros((0, structure.size))
    if columns is not None:
        sensitivities = errors.sensitivities(np.vstack([np.ones(len(design.y)), design.dense(columns).T]))
    by_block = structure.split(sensitivities)
    for block, own in zip(design.blocks, by_block, strict=True):
        own[1:, :, block.sums(design.counts) < LEAST_ROWS_FOR_MEANS] = 0

    unknown = 0.0
    for block, fit, own in zip(design.blocks, effects, covariances, strict=True):
        is_new = splits is not None and is_nested(block.codes, splits)
        unknown += _mean_variance(block, fit.covariance[..., None] if is_new else own[..., block.codes])
    factors = map(FactorErrors, covariances, by_block, from_coefficients)
    return GroupErrors(tuple(factors), unknown, errors.level_variance)


def _pooled_if_small(design: Rows, covariances: list[Floats]) -> list[Floats]:
    """Give each block's small groups their mean, since a group's own would tell how unusual its rows are."""
    for block, own in zip(design.blocks, covariances, strict=True):
        is_small = block.sums(design.counts) < LEAST_ROWS_FOR_MEANS
        if is_small.any():
            own[..., is_small] = own[..., is_small].mean(axis=-1, keepdims=True)
    return covariances


def _mean_variance(block: Block, covariances: Floats) -> float:
    return float(np.mean((covariances * block.z * block.z[:, None]).sum(axis=(0, 1))))
