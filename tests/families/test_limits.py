"""Limits for predictions hold where they are used: at high means, for counts, and after a transform."""

import numpy as np
import pandas as pd
import pytest

import regspec


def compound_poisson(x, random):
    """Tweedie's distribution with a power of 1.5."""
    mean = np.exp(x)
    return random.gamma(random.poisson(2 * mean**0.5) + 1e-300, mean**0.5 / 2)


DRAWS = {
    "negbin": lambda x, random: random.negative_binomial(1, 1 / (1 + np.exp(0.5 + x))),
    "poisson": lambda x, random: random.poisson(np.exp(x - 1.5)),
    "quasipoisson": lambda x, random: random.negative_binomial(2, 2 / (2 + np.exp(2 + x))),
    "gaussian": lambda x, random: 3 * x + np.exp(x / 2) * random.normal(size=len(x)),
    "gamma": lambda x, random: random.gamma(np.exp(1 - x), np.exp(2 * x - 1)),
    "tweedie(power=1.5)": compound_poisson,
}


@pytest.mark.parametrize("family", DRAWS)
def test_prediction_intervals_hold_at_low_and_high_means(family, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=3000)
    fit = regspec.fit(f"y ~ x | family={family} | validate=cv(3)", {"x": x, "y": DRAWS[family](x, random)})
    fit.save(tmp_path / "model.json")
    for model in (fit, regspec.load(tmp_path / "model.json")):
        for low in (-2, -0.5, 1):
            new = random.uniform(low, low + 1, 5000)
            limits = model.predict({"x": new}, interval="prediction", level=0.9)
            y = pd.Series(DRAWS[family](new, random))
            assert y.between(limits.lower, limits.upper).mean() > 0.86
            assert y.between(limits.lower, limits.upper, "neither").mean() < 0.94


def test_limits_of_a_rare_count_are_whole_and_start_at_zero():
    random = np.random.default_rng(1)
    x = random.normal(size=1000)
    table = pd.DataFrame({"x": x.round(), "y": random.poisson(np.exp(x.round() - 3))}).value_counts()
    fit = regspec.fit("y ~ x | family=poisson | weights=counts(count) | validate=cv(3)", table.reset_index())
    limits = fit.predict({"x": [-2.0, 2.0]}, interval="prediction", level=0.8)
    assert limits[["lower", "upper"]].to_numpy().tolist() == [[0, 0], [0, 1]]


def test_limits_of_a_rate_are_those_of_its_count():
    random = np.random.default_rng(2)
    data = pd.DataFrame({"x": random.normal(size=4000), "years": random.uniform(0.5, 20, 4000)})
    data["rate"] = random.poisson(data.years * np.exp(data.x)) / data.years
    fit = regspec.fit("rate ~ x | family=poisson | weights=years | validate=cv(3)", data[:2000])
    new = data[2000:]
    limits = fit.predict(new, interval="prediction", level=0.9)
    np.testing.assert_allclose(limits.upper * new.years, (limits.upper * new.years).round())
    assert (
        new.rate.between(limits.lower, limits.upper).groupby(new.years > 5).mean().between(0.88, 0.97).all()
    )


@pytest.mark.parametrize(
    ("response", "undo", "mean"),
    [
        ("log(y)", np.exp, np.exp(5.5)),
        ("log10(y)", np.exp, np.exp(5.5)),
        ("log1p(y)", np.expm1, np.expm1(5.5)),
        ("sqrt(y)", np.square, 26),
    ],
)
def test_limits_of_a_smeared_mean_hold(response, undo, mean):
    """Without the smearing's error, the logarithms cover 87%."""
    random = np.random.default_rng(3)
    covered = []
    for _ in range(300):
        x = random.normal(size=400)
        fit = regspec.fit(f"{response} ~ x", {"x": x, "y": undo(5 + 0.1 * x + random.normal(size=400))})
        _, lower, upper = fit.predict({"x": [0.0]}, type="mean", interval="confidence").iloc[0]
        covered.append(lower < mean < upper)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_smeared_mean_of_no_terms_has_the_error_of_a_sample_mean():
    y = np.random.default_rng(4).lognormal(size=5000)
    fit = regspec.fit("log(y) ~ 1", {"y": y})
    mean, lower, upper = fit.predict({"y": [1.0]}, type="mean", interval="confidence").iloc[0]
    assert mean == pytest.approx(y.mean())
    assert np.log(upper / lower) / (2 * 1.96) == pytest.approx(y.std() / y.mean() / 5000**0.5, rel=1e-3)
