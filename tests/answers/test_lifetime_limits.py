"""A median's limits are where those of survival cross a half, and a smooth has one test of drift."""

import numpy as np
import pandas as pd
import pytest

import regspec


def lifetimes(rows, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=(2, rows))
    lasted = random.exponential(np.exp(-np.sin(1.5 * x) - 0.3 * z))
    followed = random.uniform(0, 3, rows)
    groups = np.arange(rows)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "t": np.minimum(lasted, followed),
            "e": lasted < followed,
            "s": groups % 2,
            "g": groups % 15,
        }
    )


@pytest.mark.parametrize("terms", ["z", "z + strata(s)", "z | cluster=g", "z + (1 | g)"])
@pytest.mark.filterwarnings("ignore:.*outside")
def test_the_limits_of_a_median_invert_those_of_survival(terms):
    frame = lifetimes(200, 0)
    fit = regspec.fit(f"Surv(t, e) ~ {terms}", frame)
    new = {"z": [1.0, 0.0, -5.0], "s": [0, 1, 0], "g": [3, 99, 4]}
    times = np.sort(frame["t"][frame["e"]].to_numpy())
    curves = fit.predict(new, "survival", times=times, interval="confidence")
    medians = fit.predict(new, "median", interval="confidence")
    for limit in ("prediction", "lower", "upper"):
        reached = curves[limit].to_numpy() <= 0.5
        expected = np.where(reached.any(axis=1), times[reached.argmax(axis=1)], np.nan)
        np.testing.assert_allclose(medians[limit], expected)


def test_a_smooth_is_one_term_in_the_test_of_hazards():
    tests = regspec.fit("Surv(t, e) ~ s(x) + z", lifetimes(300, 1)).tests("hazards")
    assert tests["df"].to_dict() == {"s(x)": 2, "z": 1}
    assert tests.attrs["df"] == 3


def test_the_error_of_a_mean_time_is_that_of_the_clusters_means():
    random = np.random.default_rng(2)
    group = np.arange(2000) % 50
    times = random.exponential(np.exp(random.normal(size=50))[group])
    fit = regspec.fit("Surv(t, e) ~ 1 | cluster=g", {"t": times, "e": times > 0, "g": group})
    _, lower, upper = fit.predict({"g": [0]}, "mean", horizon=2, interval="confidence").iloc[0]
    means = np.bincount(group, np.minimum(times, 2)) / 40
    assert (upper - lower) / 2 == pytest.approx(2.01 * means.std(ddof=1) / np.sqrt(50), rel=0.08)
