"""Each family's loss given random effects, and its mean over groups."""

import numpy as np
import pytest
from scipy import integrate, stats

from regspec.families.binomial import Binomial
from regspec.families.loss import Observed
from regspec.families.negbin import NegativeBinomial
from regspec.families.ordinal import Ordinal
from regspec.families.poisson import Poisson


@pytest.mark.parametrize(
    "family", [*(Binomial(link_name=k) for k in ("logit", "probit", "cloglog")), Poisson()]
)
@pytest.mark.parametrize("sd", [0.0, 0.3, 1.0, 4.0])
def test_the_averaged_predictor_gives_the_mean_over_groups(family, sd):
    eta = np.array([-12.0, -2.5, 0.0, 1.5])

    def mean(at):
        def weighted(z):
            return family.mean(np.array(at + sd * z)) * stats.norm.pdf(z)

        return integrate.quad(weighted, -12, 14, points=range(-4, 6), epsabs=0, epsrel=1e-10)[0]

    np.testing.assert_allclose(family.mean(family.averaged(eta, sd**2)), [mean(at) for at in eta], rtol=1e-7)


def test_each_row_is_averaged_over_its_own_variance():
    eta = np.array([-1.0, -1.0, 2.0])
    variance = np.array([0.0, 9.0, 0.5])
    family = Binomial()
    pairs = zip(eta, np.sqrt(variance), strict=True)
    means = [stats.norm.expect(lambda z, at=at, sd=sd: stats.logistic.cdf(at + sd * z)) for at, sd in pairs]
    np.testing.assert_allclose(family.mean(family.averaged(eta, variance)), means, rtol=1e-7)


def test_an_ordinal_row_is_two_logistic_terms_and_a_gap():
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=50)
    weights = rng.uniform(0.5, 2, 50)
    shift = rng.standard_normal(50)
    intercepts = np.array([1.0, 0.2, -1.5])
    loss = Ordinal(classes=4).given_effects(Observed(y.astype(float), weights, np.ones(50)))
    eta = intercepts @ loss.intercept_columns + shift[loss.rows]
    found = loss.derivatives(eta).deviance + loss.of_intercepts(intercepts)[0]
    above = np.vstack([np.ones(50), stats.logistic.cdf(intercepts[:, None] + shift), np.zeros(50)])
    probability = -np.diff(above, axis=0)[y, np.arange(50)]
    assert found == pytest.approx(-2 * weights @ np.log(probability))


@pytest.mark.parametrize("shape", [0.4, 3.0])
def test_the_negative_binomial_loss_compares_any_theta(shape):
    y = np.array([0.0, 1, 4, 30, 700])
    mean = np.array([0.5, 2, 3, 50, 400])
    loss = NegativeBinomial().given_effects(Observed(y, np.ones(5), np.ones(5))).with_shape(np.array([shape]))
    theta = loss.estimates()["theta"]
    ratio = stats.nbinom.logpmf(y, theta, theta / (theta + mean)) - stats.poisson.logpmf(y, y)
    assert loss.derivatives(np.log(mean)).deviance == pytest.approx(-2 * ratio.sum())
