"""This finds how much each cluster moves a non-gaussian mixed model's coefficients, for robust errors.

The score is x′r, for the marginal likelihood's residuals r. The part of x that the effects can fit carries
the error of those effects. Where a factor's groups lie within the clusters, that error is the cluster's own.
Where they do not, no cluster can show it, so that part is taken out of x and keeps the model's variance.

A cluster's change is one Newton step without it, in the linear mixed model that approximates the fit. What
the estimated variances add to the errors is kept in the proportion that the model gives it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from regspec.arrays import Floats, Ints
from regspec.families.conditional import ConditionalLoss
from regspec.families.conditional_rows import SumOfTerms
from regspec.families.loss import Derivatives
from regspec.problem.units import is_nested
from regspec.solvers.blocks.system import Factor

# A cluster whose leverages add up to less than this is taken to have the same in every direction.
LIGHT_CLUSTER = 0.02
# In a direction where less than this share of the information is left without a cluster, it has all of it.
LEAST_SHARE_LEFT = 1e-3


class Influence(NamedTuple):
    changes: Floats  # clusters by coefficients
    modelled: Floats  # the part of the covariance that the clusters cannot show
    is_nested: bool  # whether every factor's groups lie within the clusters


# From each row's cluster, and whether to take a Newton step without each, to the clusters' influence.
InfluenceOf: TypeAlias = Callable[[Ints, bool], Influence]


@dataclass(frozen=True, eq=False)
class Linearised:
    """This holds a fit's terms, with the columns of its intercepts and slopes as `x`."""

    loss: ConditionalLoss
    at: Derivatives  # at the fitted effects
    factor: Factor  # for that curvature
    intercepts: Floats
    x: Floats
    residual: Floats
    covariance: Floats  # the model's own
    # The information at fixed variances. It is None if `x` has curves, whose penalty is not in it.
    information: Floats | None

    def influence(self, clusters: Ints, by_step: bool) -> Influence:
        """Return the influence of these clusters of the terms. Without `by_step` it is of the first order."""
        structure = self.factor.structure
        root = np.linalg.cholesky(self.covariance)
        x = self.x if isinstance(self.loss, SumOfTerms) else generalised_centring(self.factor, self.x)[0]
        effects = _fitted_effects(self.factor, x)
        within = x - structure.times(effects)
        nested = [is_nested(block.codes, clusters) for block in structure.blocks]
        for part, is_inside in zip(structure.split(effects), nested, strict=True):
            if is_inside:
                part[...] = 0
        shared = structure.times(effects)
        own = x - shared
        weighted = self.loss.times_hessian(self.at, within)
        scores = own * self.residual + self.loss.other_scores(self.intercepts, self.at, within)

        # In these coordinates the information is the identity.
        for_scores = for_leverages = root
        if self.information is not None:
            working = x @ weighted.T
            count = len(self.intercepts)
            working[:count, :count] += self.loss.of_intercepts(self.intercepts)[2]
            for_scores = root @ _inverse_root(root.T @ self.information @ root)
            for_leverages = root @ _inverse_root(root.T @ working @ root)
        members = sparse.csr_array((np.ones(len(clusters)), (clusters, np.arange(len(clusters)))))
        steps = members @ (scores.T @ for_scores)
        weighted = weighted.T @ for_leverages
        modelled = _positive_part(for_leverages.T @ shared @ weighted)
        if by_step:
            own = own.T @ for_leverages
            totals = members @ np.vecdot(own, weighted)
            is_light = totals < LIGHT_CLUSTER
            steps[is_light] /= 1 - totals[is_light, None] / max(len(root), 1)
            for cluster in np.flatnonzero(~is_light).tolist():
                terms = members.indices[members.indptr[cluster] : members.indptr[cluster + 1]]
                leverage = own[terms].T @ weighted[terms]
                left, axes = np.linalg.eigh(np.eye(len(root)) - (leverage + leverage.T) / 2)
                is_lost = left < LEAST_SHARE_LEFT
                steps[cluster] = axes @ (steps[cluster] @ axes / np.where(is_lost, np.inf, left))
                modelled += axes[:, is_lost] @ axes[:, is_lost].T
        return Influence(steps @ root.T, root @ modelled @ root.T, all(nested))


def _fitted_effects(factor: Factor, columns: Floats) -> Floats:
    return factor.solve(factor.structure.transposed(columns * factor.gram.weights))


def generalised_centring(factor: Factor, x: Floats) -> tuple[Floats, float]:
    """Return the columns less their generalised means, which a partial likelihood ignores, and the
    information on such a mean."""
    ones = np.ones(x.shape[1])
    weights = factor.gram.weights * (ones - factor.structure.times(_fitted_effects(factor, ones)))
    information = float(weights.sum())
    return x - (x @ weights / information)[:, None], information


def _inverse_root(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return axes / np.sqrt(np.maximum(values, 1e-12)) @ axes.T


def _positive_part(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh((matrix + matrix.T) / 2)
    return axes * np.maximum(values, 0) @ axes.T
