"""This integrates over a lone random intercept by quadrature, for a loss that is a sum of terms.

The score is the posterior mean of the score given u. The observed information is the posterior mean of the
information given u, less the posterior variance of that score (Louis, 1982).
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from regspec.arrays import Floats, Ints
from regspec.families.conditional_rows import SumOfTerms
from regspec.newton import Point
from regspec.problem.blocks import Block
from regspec.solvers.blocks.gauss_hermite import GaussHermite, integrals_and_posterior
from regspec.solvers.blocks.integrand import SHAPE_STEP, Integrand

# The nodes are centred once the modes are this near, as a fall in the deviance for each group.
CENTRING = 1e-3
# Whole groups are taken about this many terms at a time, which stay in the processor's cache.
BATCH_TERMS = 4096


class Batch(NamedTuple):
    """A batch has the terms of some whole groups, group after group."""

    terms: Ints
    levels: Ints  # by group
    sizes: Ints
    starts: Ints


def batches_of(block: Block) -> list[Batch]:
    order = np.argsort(block.codes, kind="stable")
    levels = np.flatnonzero(block.present)
    sizes = np.bincount(block.codes)[levels]
    edges = np.append(0, np.cumsum(sizes))
    cuts = [*np.unique(edges[:-1] // BATCH_TERMS, return_index=True)[1].tolist(), len(levels)]
    return [
        Batch(
            order[edges[first] : edges[end]],
            levels[first:end],
            sizes[first:end],
            edges[first:end] - edges[first],
        )
        for first, end in pairwise(cuts)
    ]


class _Sums(NamedTuple):
    """This is what some groups add to the approximation."""

    log_likelihood: float
    score: Floats
    information: Floats
    residual: Floats  # by term


class _Groups:
    """This is a batch with its columns. Its arrays are nodes by terms, or nodes by groups."""

    def __init__(self, batch: Batch, integrand: Integrand) -> None:
        self.batch = batch
        self.y = integrand.loss.observed.y[batch.terms]
        self.weights = integrand.loss.observed.weights[batch.terms]
        self.x = integrand.x.take(batch.terms, axis=1)
        # This takes a value for each term to each group's weighted sums of it, times each column and alone.
        width = len(self.x) + 1
        cells = np.empty((len(self.y), width))
        np.multiply(self.x.T, self.weights[:, None], out=cells[:, :-1])
        cells[:, -1] = self.weights
        places = (
            np.arange(len(batch.sizes) * width, dtype=np.int32).reshape(-1, width).repeat(batch.sizes, axis=0)
        )
        pointers = np.arange(0, cells.size + 1, width, dtype=np.int32)
        shape = (len(batch.sizes) * width, len(self.y))
        self._summing = sparse.csc_array((cells.ravel(), places.ravel(), pointers), shape)

    def _by_group(self, values: Floats) -> Floats:
        return np.add.reduceat(values * self.weights, self.batch.starts, axis=-1)

    def _by_term(self, values: Floats) -> Floats:
        return values.repeat(self.batch.sizes, axis=-1)

    def sums(self, losses: Any, fixed: Floats, theta: float, u: Floats, log_weights: Floats) -> _Sums:
        """`losses` are the loss, and then pairs on either side of it for each part of the shape."""
        loss, *sides = losses
        width = len(self.x)
        term_u = self._by_term(u)
        eta = fixed[self.batch.terms] + theta * term_u
        group_losses = self._by_group(loss.unit_losses(self.y, eta))
        log_integrals, posterior = integrals_and_posterior(log_weights - group_losses)
        term_posterior = self._by_term(posterior)

        def mean_products(values: Floats) -> Floats:
            """Return the posterior mean of the sum of `values` times each column, and then times u."""
            shares = values * term_posterior
            of_columns = self.x @ (shares.sum(axis=0) * self.weights)
            return np.append(of_columns, np.einsum("kn,kn->n", shares, term_u) @ self.weights)

        # The scores given u, as groups by parameters by nodes, and the mean information given u.
        residual, curvature = loss.unit_derivatives(self.y, eta)
        size = width + len(sides) + 1
        linear = np.append(np.arange(width), size - 1)
        scores = np.empty((u.shape[1], size, len(u)))
        scores[:, linear] = (self._summing @ residual.T).reshape(u.shape[1], width + 1, len(u))
        scores[:, -1] *= u.T
        information = np.zeros((size, size))
        mean_curvature = np.einsum("kn,kn->n", curvature, term_posterior) * self.weights
        information[:width, :width] = (self.x * mean_curvature) @ self.x.T
        information[-1, linear] = information[linear, -1] = mean_products(curvature * term_u)
        for place, pair in enumerate(sides, width):
            above, below = (self._by_group(side.unit_losses(self.y, eta)) for side in pair)
            scores[:, place] = (below - above).T / (2 * SHAPE_STEP)
            information[place, place] = np.vdot(above + below - 2 * group_losses, posterior) / SHAPE_STEP**2
            above, below = (side.unit_derivatives(self.y, eta)[0] for side in pair)
            cross = mean_products(below - above) / (2 * SHAPE_STEP)
            information[place, linear] = information[linear, place] = cross

        means = np.einsum("gpk,kg->gp", scores, posterior)
        scores -= means[..., None]
        scores *= np.sqrt(posterior).T[:, None]
        deviations = scores.swapaxes(0, 1).reshape(size, -1)
        information -= deviations @ deviations.T
        mean_residual = np.einsum("kn,kn->n", residual, term_posterior) * self.weights
        return _Sums(float(log_integrals.sum()), means.sum(axis=0), information, mean_residual)


class Quadrature(GaussHermite):
    def __init__(self, integrand: Integrand, effects: Floats, batches: list[Batch], refinement: int) -> None:
        super().__init__(integrand, effects)
        self.refinement = refinement
        self._groups = [_Groups(batch, integrand) for batch in batches]
        self._residual = np.empty(len(integrand.offset))

    def at(self, parameters: Floats) -> Point:
        integrand = self.integrand
        mode = integrand.mode(parameters, self.guess(parameters), CENTRING * max(integrand.effects.size, 10))
        if mode is None:
            return self.failure(parameters)
        self.remember(parameters, mode.effects)
        _, shape, (theta,) = integrand.split(parameters)
        centres = theta * mode.dual
        spreads = 1 / np.sqrt(1 + theta**2 * mode.factor.groups.gram.diagonals[0][0, 0])
        losses: list[Any] = [mode.loss, *integrand.either_side(shape)]

        assert isinstance(mode.loss, SumOfTerms)
        saturated = mode.loss.saturated
        value = -2 * saturated
        score = np.zeros(len(parameters))
        information = np.zeros((len(parameters), len(parameters)))
        for place, (above, below) in enumerate(losses[1:], len(integrand.x)):
            score[place] = (above.saturated - below.saturated) / (2 * SHAPE_STEP)
            information[place, place] = (2 * saturated - above.saturated - below.saturated) / SHAPE_STEP**2
        for groups in self._groups:
            levels = groups.batch.levels
            sums = groups.sums(losses, mode.fixed, theta, *self.nodes(centres[levels], spreads[levels]))
            value -= 2 * sums.log_likelihood
            score += sums.score
            information += sums.information
            self._residual[groups.batch.terms] = sums.residual
        if not np.isfinite(information).all():
            return self.failure(parameters)
        return integrand.with_intercepts_part(Point(parameters, value, score, information))

    def residuals(self, parameters: Floats) -> Floats:
        self.at(parameters)
        return self._residual

    def effects_at(self, parameters: Floats) -> Floats:
        mode = self.integrand.mode(parameters, self.guess(parameters), 1e-5)
        assert mode is not None
        return mode.effects
