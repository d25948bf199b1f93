"""The test of overdispersion, and what it scales."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import regspec
from regspec.solvers.likelihood.dispersion import full_dispersion
from tests.designs import design_of

COUNTS = {"g": list("aaaabbbb"), "y": [0, 40, 0, 40, 80, 0, 80, 0]}


def test_overdispersed_counts_get_hc3():
    # Each residual is as large as its group's mean and has a leverage of 1/4, in two groups of four.
    fit = regspec.fit("y ~ g | family=poisson", COUNTS)
    assert fit.table().loc["g[b]", "se"] == pytest.approx((2 / 4) ** 0.5 / (1 - 1 / 4))
    assert any("overdispersed: it varies 40 times" in note for note in fit.notes)


def test_their_classical_errors_are_those_of_quasi_likelihood():
    # X² = 4 × 20 + 4 × 40 on 6 degrees of freedom, and the variance of the log ratio is 1/80 + 1/160.
    fit, se = regspec.fit("y ~ g | family=poisson | se=classical", COUNTS), (40 * 3 / 160) ** 0.5
    assert fit.table().loc["g[b]", "se"] == pytest.approx(se)
    assert fit.table().loc["g[b]", "p"] == pytest.approx(2 * stats.t.sf(np.log(2) / se, 6))
    assert any("overdispersed: it varies 40 times" in note for note in fit.notes)
    pd.testing.assert_frame_equal(fit.tests(), regspec.fit("y ~ g | family=quasipoisson", COUNTS).tests())


def test_a_written_dispersion_is_not_tested():
    fit = regspec.fit("y ~ g | family=poisson(dispersion=1)", COUNTS)
    assert fit.table().loc["g[b]", "se"] == pytest.approx((3 / 160) ** 0.5)
    assert not fit.notes


def test_selection_says_that_it_allowed_for_overdispersion():
    assert any(
        "overdispersed" in note
        for note in regspec.fit("y ~ g | family=poisson | select=forward", COUNTS).notes
    )


@pytest.mark.parametrize(
    ("family", "level", "rows", "weighted"),
    [
        ("poisson", -4, 600, False),
        ("poisson", 2, 8, False),
        ("poisson", 1, 100, True),
        ("binomial", -3, 100, False),
    ],
)
def test_data_that_follows_its_family_seldom_trips_the_test(family, level, rows, weighted):
    random, tripped = np.random.default_rng(1), 0
    for _ in range(200):
        x = random.normal(size=(rows, 1))
        eta, trials = level + x[:, 0], random.integers(1, 4, rows) if family == "binomial" else None
        y = (
            random.poisson(np.exp(eta))
            if trials is None
            else random.binomial(trials, stats.logistic.cdf(eta)) / trials
        )
        relative = random.lognormal(0, 1, rows) if weighted else None
        tripped += full_dispersion(design_of(x, y, family, trials=trials, relative=relative)).estimated
    assert tripped <= 3


def test_a_level_with_no_counts_does_not_hide_overdispersion():
    levels = np.repeat(np.eye(3)[:, 1:], 4, axis=0)
    assert full_dispersion(design_of(levels, COUNTS["y"] + [0] * 4, "poisson")).phi == pytest.approx(240 / 9)


def test_a_response_of_0_and_1_is_never_tested():
    x = np.append(np.linspace(-1, 1, 200), 3)
    y = np.append(x[:-1] + np.tile([0.05, -0.05], 100) > 0, False)
    assert not full_dispersion(design_of(x[:, None], y, "binomial")).estimated


def test_with_no_full_model_a_refits_own_deviance_stands_for_the_dispersion():
    random = np.random.default_rng(2)
    frame = (
        pd.DataFrame(random.normal(size=(30, 40)))
        .add_prefix("x")
        .assign(y=random.negative_binomial(1, 0.05, 30))
    )
    fit = regspec.fit("y ~ . | family=poisson | select=forward(size(2)) | infer=naive | se=classical", frame)
    plain = regspec.fit(f"y ~ {' + '.join(fit.terms)} | family=poisson(dispersion=1)", frame)
    np.testing.assert_allclose(
        fit.table()["se"], plain.table()["se"] * np.sqrt(plain.chosen["deviance"] / 30)
    )
