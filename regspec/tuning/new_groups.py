"""This is the partial likelihood that held-out rows add, where their groups' random effects are unknown.

Such rows share risk sets with the training rows, whose effects are known. Giving them the mean hazard would
blame a model for their groups' effects, so those are integrated out instead, by Laplace's method. For that,
each row's events are a Poisson count whose mean is its cumulative hazard.
"""

from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats
from regspec.families.loss import Loss
from regspec.newton import Objective, Point, Step, minimise
from regspec.problem.blocks import in_rows
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.solvers.blocks.likelihood import gram_of
from regspec.solvers.blocks.structure import Structure

# The mode is found until −2 log L would fall by less than this.
MODE_TOLERANCE = 1e-6


@dataclass(frozen=True, eq=False)
class _Mode(Objective):
    """This is the Poisson deviance plus b′G⁻¹b. Its parameters are G⁻¹b, which exists where G is singular."""

    structure: Structure
    covariances: list[Floats]
    events: Floats
    expected: Floats  # where the effects are 0

    def effects(self, theta: Floats) -> Floats:
        parts = zip(self.covariances, self.structure.split(theta), strict=True)
        return self.structure.joined([covariance @ part for covariance, part in parts])

    def at(self, theta: Floats) -> Point:
        effects = self.effects(theta)
        shift = self.structure.times(effects)
        means = self.expected * np.exp(np.minimum(shift, 50))
        value = 2 * float(means.sum() - self.events @ shift) + float(theta @ effects)
        gradient = self.structure.transposed(self.events - means) - theta
        factor = gram_of(self.structure, means).factorised(self.covariances)
        return Point(theta, value, self.effects(gradient), (factor, gradient))

    def step(self, here: Point, damping: float) -> Step:
        factor, gradient = here.information
        return Step(factor.shrunk(gradient) / (1 + damping))


def added_deviances(together: Loss, alone: Loss, training: Rows, held: Rows, models: Coefficients) -> Floats:
    """Return what the held-out rows add to each model's deviance. They come last in `together`."""
    assert models.groups is not None
    pairs = zip(held.blocks, models.groups[0], strict=True)
    new = (replace(block, z=np.where(fit.known[block.codes], 0.0, block.z)) for block, fit in pairs)
    structure = Structure(tuple(new), len(held.y))
    added: Floats = np.empty(len(models))
    theta: Floats = np.zeros(structure.size)
    for at, groups in enumerate(models.groups):
        model = models.take([at])
        known = training.link(model)[0]
        own = held.link(replace(model, groups=None))[0] + in_rows(groups, held.blocks)[0]
        residuals = together.derivatives(np.append(known, own)).residual[len(known) :]
        events = np.where(held.y == 1, together.observed.weights[len(known) :], 0.0)
        covariances = [fit.covariance for fit in groups]
        expected = np.maximum(events - residuals, 0)
        mode = _Mode(structure, covariances, events, expected, tolerance=MODE_TOLERANCE)
        point = minimise(mode, theta).point
        theta = point.theta
        effects = mode.effects(theta)
        both = np.append(known, own + structure.times(effects))
        added[at] = together.deviances(both[None])[0] - alone.deviances(known[None])[0]
        added[at] += theta @ effects + point.information[0].log_determinant
    return added
