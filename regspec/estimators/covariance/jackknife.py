"""The jackknife measures how much each cluster, or each period of time, moves an estimate.

A unit's change is the estimate less the estimate without that unit. One Newton step from the fit gives it:
(H − Hᵤ)⁻¹sᵤ, for the information H, and the unit's information Hᵤ and score sᵤ. For least squares that is
exact. The work is done in coordinates in which H is the identity, where the eigenvalues of Hᵤ are leverages.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.estimators.covariance.leverage import partial_leverages
from regspec.estimators.covariance.sandwich import FULL_LEVERAGE, scores_by_unit, sums_by_unit, sums_of_blocks
from regspec.estimators.fitted import Fitted
from regspec.families.glm import GLM
from regspec.problem.rows import BLOCK_CELLS, Rows
from regspec.runtime.jobs import checkpoint, parallel_map
from regspec.solvers.likelihood.regression import Piece, Regression
from regspec.solvers.linalg.r_factor import block_height, dense

# Outside generalised linear models a step costs a pass over the rows. A unit that gives less than this share
# of the information on every parameter is taken to have the average leverage, which moves its change by 2%.
SMALL_SHARE = 0.02
# Only so many units get a pass, or two for each parameter if that is more.
MOST_PASSES = 200
# Smaller passes are mostly Python, which threads only slow down.
THREADED_CELLS = 10**5
# Among so many units or more, those whose total leverage is at most this have their steps from a series.
MANY_UNITS = 1000
LIGHT_LEVERAGE = 0.01
# The series ends when no step can be wrong by more than this share of its length.
SERIES_ERROR = 1e-7
# Units whose total leverage is at most this lose no direction, so their steps need no eigenvectors.
MODERATE_LEVERAGE = 0.9
# Units share a batch if their sizes are within about this ratio. The smaller are filled up with NO_ROW.
SIZE_RATIO = 1.25
NO_ROW = -1


class Changes(NamedTuple):
    by_unit: Floats  # units by parameters
    unsupported: Floats | None  # the part of the inverse information that rests on one unit, if any does


def changes_without_each(fitted: Fitted, units: Ints) -> Changes:
    """Return each unit's change. `units` gives each row's, and numbers at least two from 0 without gaps."""
    count = int(units.max()) + 1
    if not (len(fitted.theta) and np.isfinite(fitted.inverse).all()):
        return Changes(np.full((count, len(fitted.theta)), np.nan), None)
    root = np.linalg.cholesky(fitted.inverse)
    if isinstance(fitted.regression.design.family, GLM):
        steps, lost = _steps_by_rows(fitted, units, root)
    else:
        steps, lost = _steps_by_passes(fitted, units, root, dense(scores_by_unit(fitted, units)) @ root)
    directions = lost @ root.T
    return Changes(steps @ root.T, directions.T @ directions if len(lost) else None)


def _steps_by_rows(fitted: Fitted, units: Ints, root: Floats) -> tuple[Floats, Floats]:
    """Return the steps, and the directions in which one unit has all the information.

    Here a unit's information is Z′Z for its own weighted rows Z, so Woodbury's identity gives its step.
    """
    size = len(root)
    columns, residuals = _weighted_rows(fitted, units)
    root = block_diag(root, np.eye(columns.shape[0] - size))
    if isinstance(columns, np.ndarray):
        steps, heavy = _steps_of_light_units(columns, residuals, units, root)
        rows = columns.T
    else:
        steps = dense(sums_by_unit((columns * residuals).T, units)) @ root
        heavy = np.ones(len(steps), bool)
        rows = columns.T.tocsr()
    lost = [np.zeros((0, size))]
    for batch, members in _batches_of_like_size(units, heavy, len(root)):
        z = (rows[members.ravel()] @ root).reshape(*members.shape, len(root))
        z[members == NO_ROW] = 0
        if np.einsum("uij,uij->u", z, z).max() <= MODERATE_LEVERAGE:
            steps[batch] = _solved_steps(z, steps[batch])
            checkpoint()
            continue
        leverage, axes = _principal_axes(z)
        exact = leverage >= 1 - FULL_LEVERAGE
        along = (axes @ steps[batch, :, None])[..., 0] / np.where(exact, np.inf, 1 - leverage)
        steps[batch] += (along[:, None, :] @ axes)[:, 0]
        # A direction among absorbed levels alone costs the parameters nothing.
        directions = axes[exact][:, :size]
        lost.append(directions[np.vecdot(directions, directions) > FULL_LEVERAGE**2])
        checkpoint()
    return steps[:, :size], np.concatenate(lost)


def _weighted_rows(fitted: Fitted, units: Ints) -> tuple[Matrix, Floats]:
    """Return the columns, as rows, and the residuals. Any columns beyond θ's are for absorbed levels."""
    regression = fitted.regression
    design = regression.design
    assert isinstance(design, Rows)
    residuals = np.empty(len(units))
    # A design that stays sparse is one piece, whose own columns serve.
    stays_sparse = design.sparse and regression.parameters.whitening is None
    columns: Matrix = None if stays_sparse else np.empty((len(fitted.theta), len(units)))

    def fill(span: slice, piece: Piece) -> None:
        nonlocal columns
        at = piece.at(fitted.theta, expected=True)
        roots = np.sqrt(np.maximum(at.curvature, np.finfo(float).tiny))
        residuals[span] = at.residual / roots
        if stays_sparse:
            columns = piece.weighted(roots)
        else:
            columns[:, span] = piece.weighted(roots)

    regression.each_piece(fill)
    return design.for_leaving_out(units, columns, residuals)


def _steps_of_light_units(
    columns: Floats, residuals: Floats, units: Ints, root: Floats
) -> tuple[Floats, Bools]:
    """Return the step of each unit that has little leverage and the score of each other, and those others.

    The step is (I − Z′Z)⁻¹s = s + Z′Zs + ..., whose terms shrink at least as fast as powers of the trace.
    """
    height = block_height(len(columns))
    spans = [slice(start, start + height) for start in range(0, len(units), height)]
    steps = root.T @ sums_of_blocks((columns[:, span] * residuals[span] for span in spans), units)
    if steps.shape[1] < MANY_UNITS:
        return steps.T, np.ones(steps.shape[1], bool)
    whitened = (root.T @ columns[:, span] for span in spans)
    (traces,) = sums_of_blocks((np.einsum("ij,ij->j", z, z)[None] for z in whitened), units)
    light = traces <= LIGHT_LEVERAGE

    def times_information(directions: Floats) -> Iterator[Floats]:
        for span in spans:
            along = np.einsum("ij,ij->j", columns[:, span], directions.take(units[span], axis=1))
            yield columns[:, span] * along

    term = np.where(light, steps, 0)
    ratio = traces[light].max(initial=0)
    error = ratio
    while error > SERIES_ERROR:
        term = root.T @ sums_of_blocks(times_information(root @ term), units)
        steps += term
        error *= ratio
    return steps.T, ~light


def _batches_of_like_size(units: Ints, wanted: Bools, width: int) -> Iterator[tuple[Ints, Ints]]:
    """Yield some wanted units that have about as many rows, and a table of those rows, a line for each."""
    if not wanted.any():
        return
    sizes = np.bincount(units)
    starts = np.cumsum(sizes) - sizes
    order = np.argsort(units, kind="stable")
    bands = np.floor(np.log(sizes) / np.log(SIZE_RATIO))
    for band in np.unique(bands[wanted]):
        alike = np.flatnonzero(wanted & (bands == band))
        places = np.arange(sizes[alike].max())
        step = max(1, BLOCK_CELLS // (len(places) * width))
        for first in range(0, len(alike), step):
            batch = alike[first : first + step]
            members = order.take(starts[batch, None] + places, mode="clip")
            yield batch, np.where(places < sizes[batch, None], members, NO_ROW)


def _solved_steps(z: Floats, scores: Floats) -> Floats:
    """For each matrix Z and score s, return (I − Z′Z)⁻¹s. It solves the smaller of two equivalent systems."""
    _, height, width = z.shape
    if height < width:
        by_row = np.linalg.solve(np.eye(height) - z @ z.mT, z @ scores[..., None])
        return scores + (z.mT @ by_row)[..., 0]
    return np.linalg.solve(np.eye(width) - z.mT @ z, scores[..., None])[..., 0]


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

    def take_step(unit: int) -> Floats:
        """Put in the unit's step, and return the directions that are lost without it."""
        score, information = _derivatives_without(fitted, units == unit, root)
        remaining, axes = np.linalg.eigh(information)
        exact = remaining <= FULL_LEVERAGE
        steps[unit] = -axes @ (score @ axes / np.where(exact, np.inf, remaining))
        return axes.T[exact]

    heavy = largest[shares[largest] > SMALL_SHARE]
    lost = parallel_map(take_step, heavy.tolist(), threaded=len(units) * size >= THREADED_CELLS)
    return steps, np.concatenate([np.zeros((0, size)), *lost])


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

    if design.family.over_rows:
        score, information = of_rows(left_out)
    elif fitted.smoothing:
        # The others' derivatives lack the penalty on curves, so the unit's own share is found by subtraction.
        score, information = map(np.subtract, fitted.regression.total(derivatives), of_rows(~left_out))
    else:
        return of_rows(~left_out)
    return -score, np.eye(len(root)) - information
