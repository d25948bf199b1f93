"""Laplace's method integrates out one vector: the groups' effects, and then those of some dense columns.

A is their columns and G their covariance. A vector b of them is written as G a, so that its penalty b′G⁻¹b
is a′b even where G is singular. Such an a is called *dual* here. The rest is the notation of `system.py`.
"""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.runtime.caching import cached_property
from regspec.solvers.blocks.likelihood import gram_of
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.blocks.system import times_directions, times_effects
from regspec.solvers.blocks.variances import Variances

# The prior variance of a coefficient that has no prior. No result can tell it from infinity.
FLAT_PRIOR = 1e8
# An axis of a covariance with a smaller variance than this has no effects along it.
VANISHED = 1e-14


@dataclass(frozen=True, eq=False)
class IntegratedEffects:
    """The dense columns are those of the curves and then, for a loss that ignores a constant, ones.

    A partial likelihood's Hessian is its curvature less a part that couples all the rows. Most of that part
    is what ignoring a constant takes away, which integrating over the constant restores at no cost.
    """

    structure: Structure
    variances: Variances
    dense: Floats  # columns by terms

    @property
    def curve_of(self) -> Ints:
        """This is the curve of each dense column that has one."""
        return self.variances.curve_of

    @cached_property
    def _curve_squares(self) -> Floats:
        """This is the derivative of each dense column's variance in each curve's, as curves by columns."""
        squares = np.zeros((len(self.variances.curves), len(self.dense)))
        for number, curve in enumerate(self.variances.curves):
            squares[number, np.flatnonzero(self.curve_of == number)] = curve.scales**2
        return squares

    @property
    def size(self) -> int:
        return self.structure.size + len(self.dense)

    def parts(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Return the groups' part of each vector, and the dense columns'."""
        return vectors[..., : self.structure.size], vectors[..., self.structure.size :]

    def transposed(self, values: Floats) -> Floats:
        """Return A′ times a value for each term, or times each of several such vectors."""
        sums = self.structure.transposed(values)
        return np.concatenate([sums, values @ self.dense.T], axis=-1) if len(self.dense) else sums

    def times(self, vectors: Floats) -> Floats:
        """Return A times each vector."""
        of_groups, of_dense = self.parts(vectors)
        total = self.structure.times(of_groups)
        return total + of_dense @ self.dense if len(self.dense) else total

    def prior(self, theta: Floats) -> "Prior":
        dense_variances = theta[len(self.variances.cells) :] ** 2 @ self._curve_squares
        dense_variances[len(self.curve_of) :] = FLAT_PRIOR
        return Prior(self, self.variances.covariances(theta), dense_variances)

    def changes(self, dual: Floats) -> Floats:
        """Return the derivative of G a in each cell of the covariances, and then in each curve's variance."""
        changes = np.zeros((self.variances.size, self.size))
        of_groups, of_dense = self.parts(dual)
        cells = len(self.variances.cells)
        groups = self.structure.size
        changes[:cells, :groups] = times_directions(self.structure, self.variances.directions, of_groups)
        changes[cells:, groups:] = self._curve_squares * of_dense
        return changes

    def along_directions(self, of_blocks: list[Floats], of_dense: Floats) -> Floats:
        """Return derivatives in the order of `changes`, from those in each block's and column's variance."""
        return np.append(self.variances.along_directions(of_blocks), self._curve_squares @ of_dense)


@dataclass(frozen=True, eq=False)
class Prior:
    """The prior is G at one θ."""

    effects: IntegratedEffects
    covariances: list[Floats]  # by block
    dense_variances: Floats

    def times(self, duals: Floats) -> Floats:
        """Return G times each vector."""
        if self._diagonal is not None:
            return self._diagonal * duals
        return self._scaled(duals, self.covariances, self.dense_variances)

    @cached_property
    def _diagonal(self) -> Floats | None:
        """This is G as a vector, if each group has one effect."""
        blocks = self.effects.structure.blocks
        if any(block.q > 1 for block in blocks):
            return None
        of_groups = np.repeat(np.ravel(self.covariances), [block.levels for block in blocks])
        return np.append(of_groups, self.dense_variances)

    def dual_of(self, vector: Floats) -> Floats:
        """Return the a for which G a is nearest to a vector of effects."""
        inverses = []
        for covariance in self.covariances:
            if len(covariance) == 1:
                inverses.append(_reciprocals(covariance))
            else:
                variances, axes = np.linalg.eigh(covariance)
                inverses.append(axes * _reciprocals(variances) @ axes.T)
        precisions = _reciprocals(self.dense_variances)
        precisions[len(self.effects.curve_of) :] = 0.0
        return self._scaled(vector, inverses, precisions)

    def _scaled(self, vectors: Floats, matrices: list[Floats], scales: Floats) -> Floats:
        structure = self.effects.structure
        of_groups, of_dense = self.effects.parts(vectors)
        pairs = zip(matrices, structure.split(of_groups), strict=True)
        scaled = structure.joined([times_effects(matrix, part) for matrix, part in pairs])
        return np.concatenate([scaled, scales * of_dense], axis=-1) if len(scales) else scaled


def _reciprocals(variances: Floats) -> Floats:
    return np.where(variances > VANISHED, 1 / np.maximum(variances, VANISHED), 0.0)


class JointFactor:
    """This factorises A′WA + G⁻¹, for a diagonal W. The groups are eliminated, and then the rest."""

    def __init__(self, prior: Prior, weights: Floats) -> None:
        self.prior = prior
        self.effects = effects = prior.effects
        self.groups = gram_of(effects.structure, weights).factorised(prior.covariances)
        self.log_determinant = self.groups.log_determinant  # of I + G A′WA
        if not len(effects.dense) or not np.isfinite(self.log_determinant):
            return
        # With D for the dense columns, these are Z′V⁻¹D, the part of D that the groups leave, and D′V⁻¹D.
        weighted = effects.dense * weights
        self._sums = self.groups.shrunk(effects.structure.transposed(weighted))
        self._remainder = effects.dense - effects.structure.times(self.groups.times_covariance(self._sums))
        self._reduced = weighted @ self._remainder.T
        deviations = np.sqrt(prior.dense_variances)
        system = np.eye(len(deviations)) + self._reduced * deviations * deviations[:, None]
        self.dense_covariance = np.linalg.inv(system) * deviations * deviations[:, None]  # their part of K
        sign, log_determinant = np.linalg.slogdet(system)
        # A flat prior has no scale, so its part is measured from what it would be with no other effects.
        flat = len(deviations) - len(effects.curve_of)
        self.log_determinant += log_determinant - flat * np.log1p(FLAT_PRIOR * weights.sum())
        if sign <= 0:
            self.log_determinant = np.nan

    def shrunk(self, sums: Floats) -> Floats:
        """Return (I + A′WA G)⁻¹ times each vector, which is the dual of K times it."""
        if not len(self.effects.dense):
            return self.groups.shrunk(sums)
        of_groups, of_dense = self.effects.parts(sums)
        left = of_dense - self.groups.times_covariance(of_groups) @ self._sums.T
        system = np.eye(len(self._reduced)) + self._reduced * self.prior.dense_variances
        dense_duals = np.linalg.solve(system, left.T).T
        duals = self.groups.shrunk(of_groups) - (self.prior.dense_variances * dense_duals) @ self._sums
        return np.concatenate([duals, dense_duals], axis=-1)

    def leverages(self) -> Floats:
        """Return the variance of each term's η, given the rows."""
        leverages = self.groups.leverages()
        if len(self.effects.dense):
            leverages += np.einsum("an,an->n", self.dense_covariance @ self._remainder, self._remainder)
        return leverages

    def traces(self) -> Floats:
        """Return the derivatives of `log_determinant` at fixed W, in the order of `changes`."""
        of_blocks = self.groups.traces()
        if not len(self.effects.dense):
            return self.effects.variances.along_directions(of_blocks)
        split = self.effects.structure.split
        pairs = zip(of_blocks, split(self.dense_covariance @ self._sums), split(self._sums), strict=True)
        of_blocks = [own - np.einsum("dal,dbl->ab", left, right) for own, left, right in pairs]
        of_dense = (self._reduced - self._reduced @ self.dense_covariance @ self._reduced).diagonal()
        return self.effects.along_directions(of_blocks, of_dense)
