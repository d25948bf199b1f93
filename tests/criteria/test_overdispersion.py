"""Criteria and p-value steps where counts vary more than their family says."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import regspec


def counts(seed, rows=300, columns=19, theta=0.5):
    """No column has any effect."""
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("x")
    return x.assign(y=random.poisson(random.gamma(theta, 8 / theta, rows)))


def pearson(data):
    mean = regspec.fit("y ~ . | family=poisson(dispersion=1)", data).predict(data)
    return ((data.y - mean) ** 2 / mean).sum() / (len(data) - len(data.columns))


def test_backward_holds_its_level():
    def share(family, criterion):
        fits = (
            regspec.fit(f"y ~ . | family={family} | select=backward({criterion})", data) for data in draws
        )
        return np.mean([len(fit.terms) for fit in fits]) / 19

    draws = [counts(seed) for seed in range(30)]
    assert 0.025 < share("poisson", "pvalue(remove=0.05)") < 0.09
    # BIC's level is the chance that χ² exceeds log n, which is 1.7%.
    assert share("poisson", "BIC") < 0.04
    assert share("poisson(dispersion=1)", "BIC") > 0.4


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_classical_criteria_divide_the_deviance_by_the_full_models_dispersion(family):
    data = counts(0, columns=4)
    path = regspec.fit(f"y ~ . | family={family} | select=subset(AIC) | se=classical", data).path
    assert path["score"].tolist() == pytest.approx(path["deviance"] / pearson(data) + 2 * (path["size"] + 2))


def test_a_classical_step_is_an_f_test_on_that_dispersion():
    data = counts(1, columns=4)
    deviance = regspec.fit("y ~ . | family=poisson | select=forward(size(4))", data).path["deviance"]
    least = stats.f.sf((deviance[0] - deviance[1]) / pearson(data), 1, 295)
    start = "y ~ . | family=poisson | se=classical"
    specs = (f"{start} | select=forward(pvalue({least * ratio}))" for ratio in (0.999, 1.001))
    assert [bool(regspec.fit(spec, data).terms) for spec in specs] == [False, True]


def test_with_no_full_model_each_candidate_has_its_own_dispersion_if_that_is_above_1():
    data = counts(2, rows=40, columns=60, theta=4)
    fit = regspec.fit("y ~ . | family=poisson | select=forward", data)
    deviance, size = fit.path["deviance"], fit.path["size"]
    assert deviance.min() < 40 < deviance.max()
    constant = -2 * (special.xlogy(data.y, data.y) - data.y - special.gammaln(data.y + 1)).sum()
    fitted = np.where(deviance > 40, 40 + 40 * np.log(deviance / 40), deviance)
    assert fit.path["QAIC"].tolist() == pytest.approx(constant + fitted + 2 * (size + 1))


@pytest.mark.parametrize("family", ["poisson", "quasipoisson", "tweedie(power=1.5)"])
@pytest.mark.parametrize("columns", [36, 70])
def test_that_keeps_noise_out_of_wide_counts_with_many_zeros(family, columns):
    def kept(family):
        draws = (counts(seed, rows=50, columns=columns, theta=0.3) for seed in range(5))
        return sum(
            len(regspec.fit(f"y ~ . | family={family} | select=forward", data).terms) for data in draws
        )

    assert kept(family) < kept("poisson(dispersion=1)") / 4


def test_a_full_model_that_separates_gives_no_dispersion():
    data = counts(4, rows=60, columns=5).assign(y=lambda frame: 1 * (frame.iloc[:, :5].sum(axis=1) > 0))
    path = regspec.fit("y ~ . | family=quasibinomial | select=forward(AIC)", data).path
    assert path["score"].tolist() == pytest.approx(
        60 + 60 * np.log(path["deviance"] / 60) + 2 * (path["size"] + 2)
    )


def test_best_subset_under_each_candidates_own_dispersion_skips_no_winner():
    data = counts(3, rows=14, columns=14).assign(y=lambda frame: frame.y + np.round(np.exp(2 + frame.x5)))
    every_size = regspec.fit("y ~ . | family=poisson | select=subset(size(4), max=4)", data).path
    fit = regspec.fit("y ~ . | family=poisson | select=subset(BIC, max=4)", data)
    assert fit.chosen["score"] == pytest.approx(every_size["QBIC"].min())
