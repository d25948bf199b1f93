"""Each loss against its definition, and its derivatives against differences of that."""

import numpy as np
import pytest
from scipy import special, stats

from regspec.families import series
from regspec.families.compiled import half_deviances
from regspec.families.loss import Observed
from regspec.families.parameters import information, row_scores, score
from tests.responses import KINDS, deviance, observed_of

each_kind = pytest.mark.parametrize("kind", KINDS)
ROWS, COLUMNS = 40, 2


class Case:
    def __init__(self, kind, seed=0):
        random = np.random.default_rng(seed)
        self.kind, self.family = kind, KINDS[kind][0]
        self.x = random.normal(size=(COLUMNS, ROWS))
        counts = random.integers(1, 3, ROWS).astype(float)
        weights = counts * random.uniform(0.5, 2, ROWS) * (np.arange(ROWS) % 7 != 3)
        self.observed = observed_of(kind, self.x[0], random, weights)._replace(counts=counts)
        self.loss = self.family.loss(self.observed)
        self.sizes = self.family.equations * self.family.has_intercept, self.family.predictors
        slopes = random.normal(size=COLUMNS * self.sizes[1]) / 2
        self.point = np.append(np.linspace(1, -1, self.sizes[0]), slopes)

    def eta(self, point):
        intercepts, slopes = point[: self.sizes[0]], point[self.sizes[0] :].reshape(-1, COLUMNS)
        eta = slopes @ self.x + (intercepts[:, None] if len(intercepts) else 0)
        return eta if self.family.equations > 1 else eta[0]

    def slope_of(self, function, step=1e-5):
        moves = step * np.eye(len(self.point))
        return np.array([function(self.point + move) - function(self.point - move) for move in moves]) / (
            2 * step
        )


@each_kind
def test_value_and_gradient_are_those_of_the_definition(kind):
    case = Case(kind)
    eta = case.eta(case.point)
    at = case.loss.derivatives(eta)
    assert at.deviance == pytest.approx(deviance(kind, case.observed, eta), rel=1e-11)
    assert case.loss.deviances(np.array([eta, eta])) == pytest.approx([at.deviance] * 2, rel=1e-13)
    gradient = case.slope_of(lambda point: deviance(kind, case.observed, case.eta(point)) / 2)
    np.testing.assert_allclose(score(at, case.x, *case.sizes), -gradient, atol=1e-6)
    np.testing.assert_allclose(
        row_scores(case.loss, at, case.x, *case.sizes).sum(axis=1), -gradient, atol=1e-6
    )


@each_kind
def test_information_is_the_gradients_slope(kind):
    case = Case(kind)
    eta = case.eta(case.point)
    held = case.loss.given(eta) if kind == "negbin" else case.loss
    slope = case.slope_of(lambda point: -score(held.derivatives(case.eta(point)), case.x, *case.sizes))
    found = information(case.loss, case.loss.derivatives(eta), case.x, *case.sizes)
    np.testing.assert_allclose(found, slope, atol=1e-6)


@each_kind
@pytest.mark.parametrize("size", [1, 12])
def test_kernels_get_the_same_loss(kind, size):
    case = Case(kind)
    eta, compiled = case.eta(size * case.point), case.loss.compiled
    at, value, residual, state = (
        case.loss.derivatives(eta),
        np.empty(1),
        np.empty(eta.size),
        np.empty(compiled.width),
    )
    half_deviances(compiled, eta.reshape(1, -1), residual[None], state, value)
    assert 2 * value[0] == pytest.approx(at.deviance, rel=1e-12)
    np.testing.assert_allclose(residual, at.residual.ravel(), rtol=1e-11, atol=1e-13)
    np.testing.assert_allclose(state[: eta.size], at.curvature.ravel(), rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "negbin"])
def test_margins_tell_the_directions_along_which_the_loss_never_rises(kind):
    case, random = Case(kind), np.random.default_rng(1)
    eta, (first, second) = case.eta(case.point), case.loss.margins()
    here = case.loss.deviances(eta[None])[0]
    for place in random.permutation(eta.size)[:40]:
        for sign in (1, -1):
            change = np.zeros(eta.size + 1)
            change[place] = sign
            moved = [eta + length * change[:-1].reshape(eta.shape) for length in (1, 30, 200)]
            never_rises = (case.loss.deviances(np.array(moved)) <= here + 1e-9).all()
            assert never_rises == (change[first] >= change[second]).all()


@pytest.mark.parametrize("mean", [0.3, 5, 3000])
@pytest.mark.parametrize("theta", [0.1, 4, np.inf])
def test_theta_is_profiled_out_for_small_and_large_counts(mean, theta):
    random, eta = np.random.default_rng(2), np.full(300, np.log(mean))
    spread = random.gamma(theta, mean / theta, 300) if theta < np.inf else None
    y = (
        random.binomial(round(2 * mean + 1), mean / round(2 * mean + 1), 300)
        if spread is None
        else random.poisson(spread)
    )
    observed = Observed(1.0 * y, np.ones(300), np.ones(300))
    loss = KINDS["negbin"][0].loss(observed)
    assert loss.derivatives(eta).deviance == pytest.approx(deviance("negbin", observed, eta), rel=1e-9)
    assert (loss.estimates(eta)["theta"] == np.inf) == (theta == np.inf)


@each_kind
@pytest.mark.parametrize("far", [-5000, 5000])
def test_a_wild_step_never_looks_good(kind, far):
    case = Case(kind)
    wild = case.point + far * (np.arange(len(case.point)) == len(case.point) - 1)
    with np.errstate(over="ignore"):
        here, there = case.loss.deviances(np.array([case.eta(case.point), case.eta(wild)]))
    assert there > here


def test_theta_is_the_higher_of_two_maxima():
    y = np.array([0, 0, 1, 0, 2, 2, 63, 0, 4, 7, 0, 0.0])
    observed, eta = Observed(y, np.ones(12), np.ones(12)), np.log(np.where(y == 63, 63, 16 / 11))
    thetas = np.geomspace(0.01, 1e4, 20_000)[:, None]
    best = thetas[stats.nbinom.logpmf(y, thetas, thetas / (thetas + np.exp(eta))).sum(axis=1).argmax(), 0]
    assert KINDS["negbin"][0].loss(observed).estimates(eta)["theta"] == pytest.approx(best, rel=1e-3)


def test_the_series_for_erfcx_holds_at_every_size():
    terms = series.erfcx_series()
    for x in np.geomspace(1e-12, 600, 60):
        assert series.erfcx_by.py_func(terms, x) == pytest.approx(special.erfcx(x), rel=1e-13)
