"""A fit's random effects give its tables of variances and of groups, and enter its predictions.

Effects are stored for the standardised columns of their block, which the factor's `basis` undoes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regspec.arrays import Floats
from regspec.design.random import RandomFactor
from regspec.problem.blocks import Block, BlockEffects, GroupEffects

RESIDUAL_NAME = "Residual"


@dataclass(frozen=True, eq=False)
class FactorFit:
    """These are the estimates for one grouping factor."""

    covariance: Floats  # effects by effects
    effects: Floats  # effects by groups
    mean_variance: float  # of what its effects add to η, over the training rows


@dataclass(frozen=True, eq=False)
class Groups:
    """These are the estimates for each of the blueprint's grouping factors."""

    factors: tuple[FactorFit, ...]
    residual_variance: float | None  # only a gaussian response has one
    latent_variance: float | None = None  # for another response, what stands for it on the scale of η

    @property
    def effects(self) -> GroupEffects:
        return tuple(
            BlockEffects(fit.effects, np.ones(fit.effects.shape[1], bool), fit.covariance)
            for fit in self.factors
        )

    @property
    def shares(self) -> Floats | None:
        """Return each factor's share of the variance that the fixed part leaves: its intraclass
        correlation."""
        own = self.residual_variance or self.latent_variance
        if not own:
            return None
        variances = np.array([fit.mean_variance for fit in self.factors])
        return variances / (variances.sum() + own)


@dataclass(frozen=True, eq=False)
class FactorErrors:
    """This is what is uncertain about the effects of one factor's groups."""

    covariances: Floats  # effects by effects by groups, given the fixed coefficients
    # How far each effect falls as a coefficient rises: the intercept and then the columns of the record's
    # covariance, by effects by groups. It is empty if the model has no covariance.
    sensitivities: Floats
    from_coefficients: Floats | None = None  # what their error adds to `covariances`, if that is allowed for


@dataclass(frozen=True, eq=False)
class GroupErrors:
    factors: tuple[FactorErrors, ...]
    held_out_variance: float = 0.0  # the mean variance of the effects that validation's models did not know
    # With no intercept, the variance of the effects' mean, which a baseline hazard takes up.
    level_variance: float = 0.0

    def in_rows(self, blocks: Sequence[Block]) -> Floats:
        """Return the variance of what each row's known groups add to η."""
        total = np.zeros(len(blocks[0].codes))
        for errors, block in zip(self.factors, blocks, strict=True):
            own = np.einsum("abn,an,bn->n", errors.covariances[..., block.codes], block.z, block.z)
            total += np.where(block.codes < 0, 0.0, own)
        return total

    def sensitivities_in_rows(self, blocks: Sequence[Block]) -> Floats:
        """Return how far the same falls as each coefficient rises, as rows by coefficients."""
        total = np.zeros((len(blocks[0].codes), len(self.factors[0].sensitivities)))
        for errors, block in zip(self.factors, blocks, strict=True):
            z = np.where(block.codes < 0, 0.0, block.z)
            total += np.einsum("jan,an->nj", errors.sensitivities[..., block.codes], z)
        return total


def variance_table(factors: Sequence[RandomFactor], groups: Groups) -> pd.DataFrame:
    """Return each effect's standard deviation, and its correlations with the group's earlier effects."""
    rows: list[dict[str, object]] = []
    for factor, fit in zip(factors, groups.factors, strict=True):
        covariance = factor.basis.T @ fit.covariance @ factor.basis
        sd = np.sqrt(np.maximum(covariance.diagonal(), 0))
        with np.errstate(invalid="ignore", divide="ignore"):
            correlation = np.clip(covariance / sd / sd[:, None], -1, 1)
        first_of_part = np.repeat(np.cumsum(factor.parts) - factor.parts, factor.parts)
        for at, name in enumerate(factor.effects):
            earlier = range(first_of_part[at], at)
            correlations = {f"corr_{factor.effects[other]}": correlation[at, other] for other in earlier}
            rows.append({"group": factor.name, "term": name, "sd": sd[at], **correlations})
    if groups.residual_variance is not None:
        rows.append({"group": RESIDUAL_NAME, "term": "", "sd": np.sqrt(groups.residual_variance)})
    return pd.DataFrame(rows)


def effects_table(factors: Sequence[RandomFactor], groups: Groups, errors: GroupErrors) -> pd.DataFrame:
    """Return a row for each effect of each group, with its standard error and 95% limits."""
    from scipy.special import ndtri

    tables = []
    for factor, fit, own in zip(factors, groups.factors, errors.factors, strict=True):
        covariances = (
            own.covariances if own.from_coefficients is None else own.covariances + own.from_coefficients
        )
        variances = np.einsum("ai,abl,bi->il", factor.basis, covariances, factor.basis)
        columns = {
            "group": factor.name,
            "level": factor.levels * len(factor.effects),
            "term": np.repeat(factor.effects, len(factor.levels)),
            "estimate": (factor.basis.T @ fit.effects).ravel(),
            "se": np.sqrt(np.maximum(variances, 0)).ravel(),
        }
        tables.append(pd.DataFrame(columns))
    table = pd.concat(tables, ignore_index=True)
    margin = ndtri(0.975) * table["se"]
    return table.assign(lower=table["estimate"] - margin, upper=table["estimate"] + margin)


def fit_together(factors: Sequence[RandomFactor], groups: Groups | None, errors: GroupErrors | None) -> bool:
    """Say whether these parts of a loaded model have shapes that agree."""
    fits = groups.factors if groups else ()
    if len(fits) != len(factors) or (errors and len(errors.factors) != len(factors)):
        return False
    for at, (factor, fit) in enumerate(zip(factors, fits, strict=True)):
        q = len(factor.effects)
        levels = len(factor.levels)
        shapes = [factor.basis.shape, fit.covariance.shape, fit.effects.shape, len(factor.labels)]
        if shapes != [(q, q), (q, q), (q, levels), len(factor.groups)]:
            return False
        covariances = [errors.factors[at].covariances, errors.factors[at].from_coefficients] if errors else []
        if any(own is not None and own.shape != (q, q, levels) for own in covariances):
            return False
    return True
