"""How much each cluster, or each period of time, moves an estimate.

A unit's change is the estimate less the estimate without that unit. One Newton step from the fit gives it:
(H − Hᵤ)⁻¹sᵤ, for the information H, and the unit's information Hᵤ and score sᵤ. For least squares that is
exact. The work is done in coordinates in which H is the identity, where the eigenvalues of Hᵤ are leverages.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.estimators.covariance.leverage import partial_leverages
from regspec.estimators.covariance.sandwich import FULL_LEVERAGE, joined, scores_by_unit
from regspec.estimators.fitted import Fitted
from regspec.families.glm import GLM
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.linalg.r_factor import dense

# Outside generalised linear models a step costs a pass over the rows. A unit that gives less than this share
# of the information on every parameter is taken to have the average leverage, which moves its change by 2%.
SMALL_SHARE = 0.02
# Only so many units get a pass, or two for each parameter if that is more.
MOST_PASSES = 200


class Changes(NamedTuple):
    by_unit: Floats  # units by parameters
    unsupported: Floats | None  # the part of the inverse information that rests on one unit, if any does


def changes_without_each(fitted: Fitted, units: Ints) -> Changes:
    """Return each unit's change. `units` gives each row's, and numbers at least two from 0 without gaps."""
    count = int(units.max()) + 1
    if not (len(fitted.theta) and np.isfinite(fitted.inverse).all()):
        return Changes(np.full((count, len(fitted.theta)), np.nan), None)
    root = np.linalg.cholesky(fitted.inverse)
    scores = dense(scores_by_unit(fitted, units)) @ root
    if isinstance(fitted.regression.design.family, GLM):
        steps, lost = _steps_by_rows(fitted, units, root, scores)
    else:
        steps, lost = _steps_by_passes(fitted, units, root, scores)
    directions = lost @ root.T
    return Changes(steps @ root.T, directions.T @ directions if len(lost) else None)


def _steps_by_rows(fitted: Fitted, units: Ints, root: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return the steps, and the directions in which one unit has all the information.

    Here a unit's information is Z′Z for its own weighted rows Z, so Woodbury's identity gives its step.
    """
    rows = joined(fitted.regression.total(partial(_weighted_rows, fitted.theta))).T
    if not isinstance(rows, np.ndarray):
        rows = rows.tocsr()
    steps = scores.copy()
    lost = []
    for batch, members in _batches_of_one_size(units, len(root)):
        z = (rows[members.ravel()] @ root).reshape(*members.shape, len(root))
        leverage, axes = _principal_axes(z)
        exact = leverage >= 1 - FULL_LEVERAGE
        along = (axes @ scores[batch, :, None])[..., 0] / np.where(exact, np.inf, 1 - leverage)
        steps[batch] += (along[:, None, :] @ axes)[:, 0]
        lost.append(axes[exact])
        checkpoint()
    return steps, np.concatenate(lost)


def _weighted_rows(theta: Floats, piece: Piece) -> list[Floats]:
    return [piece.weighted(np.sqrt(piece.at(theta, expected=True).curvature))]


def _batches_of_one_size(units: Ints, width: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield some units that have equally many rows, and a table of those rows with a line for each unit."""
    sizes = np.bincount(units)
    starts = np.cumsum(sizes) - sizes
    order = np.argsort(units, kind="stable")
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        step = max(1, BLOCK_CELLS // (size * width))
        for first in range(0, len(alike), step):
            batch = alike[first : first + step]
            yield batch, order[starts[batch, None] + np.arange(size)]


def _principal_axes(z: Floats) -> tuple[Floats, Floats]:
    """For each matrix Z, return the eigenvalues of Z′Z, and orthogonal rows A for which A′A = Z′Z."""
    if z.shape[1] < z.shape[2]:
        values, vectors = np.linalg.eigh(z @ z.mT)
        return values, vectors.mT @ z
    values, vectors = np.linalg.eigh(z.mT @ z)
    return values, vectors.mT * np.sqrt(np.maximum(values, 0))[..., None]


def _steps_by_passes(fitted: Fitted, units: Ints, root: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Return the same as `_steps_by_rows` for any loss, from the derivatives of the other units' rows."""
    count, size = scores.shape
    steps = scores * (count / (count - 1))
    shares = partial_leverages(fitted, units, np.eye(size)).max(axis=1)
    largest = np.argsort(-shares, kind="stable")[: max(MOST_PASSES, 2 * size)]
    lost = [np.zeros((0, size))]
    for unit in largest[shares[largest] > SMALL_SHARE]:
        score, information = _derivatives_without(fitted, units == unit, root)
        remaining, axes = np.linalg.eigh(information)
        exact = remaining <= FULL_LEVERAGE
        steps[unit] = -axes @ (score @ axes / np.where(exact, np.inf, remaining))
        lost.append(axes.T[exact])
    return steps, np.concatenate(lost)


def _derivatives_without(fitted: Fitted, left_out: Bools, root: Floats) -> tuple[Floats, Floats]:
    """Return the score and the information of the other rows, at the fit to all of them."""
    design = fitted.regression.design
    assert isinstance(design, Rows)

    def derivatives(piece: Piece) -> tuple[Floats, Floats]:
        at = piece.at(fitted.theta, expected=True)
        return piece.score(at) @ root, root.T @ piece.information(at) @ root

    def of_rows(mask: Bools) -> tuple[Floats, Floats]:
        rows = design.take(np.flatnonzero(mask), design.unit)
        return Regression(rows, fitted.regression.parameters).total(derivatives)

    if not design.family.over_rows:
        return of_rows(~left_out)
    score, information = of_rows(left_out)
    return -score, np.eye(len(root)) - information
