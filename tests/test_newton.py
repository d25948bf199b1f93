"""The Newton loop, on objectives whose minima are known."""

from dataclasses import dataclass

import numpy as np

from regspec.newton import Objective, Point, SmoothFunction, Step, minimise, minimise_together


def hyperbola(theta):
    """√(1 + θ²), from which Newton's own steps diverge wherever |θ| > 1."""
    root = np.sqrt(1 + theta @ theta)
    return root, -theta / root / 2, np.eye(1) / root**3 / 2


def test_damping_finds_a_minimum_from_which_full_steps_diverge():
    found = minimise(SmoothFunction(hyperbola), np.array([30.0]))
    assert found.converged
    assert abs(found.theta[0]) < 1e-12


def test_no_step_is_longer_than_the_objective_allows():
    visited = []

    def recorded(theta):
        visited.append(theta[0])
        return hyperbola(theta)

    assert minimise(SmoothFunction(recorded, lambda change: abs(change[0]) / 2), np.array([30.0])).converged
    assert np.abs(np.diff(visited)).max() < 2 + 1e-9


def test_a_minimum_at_infinity_is_reached_in_value_but_not_in_its_parameters():
    def decay(theta):
        value = np.exp(-theta[0])
        return value, np.array([value / 2]), np.array([[value / 2]])

    found = minimise(SmoothFunction(decay), np.zeros(1))
    assert found.converged and found.point.value < 1e-11
    assert not minimise(SmoothFunction(decay, change_tolerance=1e-6, most_steps=50), np.zeros(1)).converged


def test_a_start_that_overflows_does_not_converge():
    assert not minimise(SmoothFunction(lambda theta: (np.inf, theta, np.eye(1))), np.ones(1)).converged


@dataclass(frozen=True, eq=False)
class PoissonLasso(Objective):
    """2 (exp θ − count × θ + λ |θ|), which is least at log(count − λ) if that is positive."""

    count: float
    lambda_: float

    def at(self, theta):
        mean = np.exp(theta)
        return Point(theta, 2 * (mean - self.count * theta).sum(), self.count - mean, mean)

    def step(self, here, damping):
        curvature = here.information * (1 + damping)
        free = here.theta + here.score / curvature
        target = np.sign(free) * np.maximum(np.abs(free) - self.lambda_ / curvature, 0)
        return Step(target - here.theta, 2 * self.lambda_ * (np.abs(target) - np.abs(here.theta)).sum())


def test_penalised_objectives_are_minimised_together_and_leave_as_they_finish():
    objectives = [PoissonLasso(50.0, lambda_) for lambda_ in (0.0, 10.0, 60.0)]
    batches = []

    def at_each(positions, thetas):
        batches.append(len(positions))
        return [objectives[position].at(theta) for position, theta in zip(positions, thetas, strict=True)]

    found = minimise_together(objectives, np.zeros((3, 1)), at_each)
    np.testing.assert_allclose([each.theta[0] for each in found], np.log([50, 40, 1]), atol=1e-12)
    assert batches[:2] == [3, 2]
