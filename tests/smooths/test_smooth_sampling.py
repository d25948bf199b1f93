"""A curve does not follow noise that rows share, and its limits allow for its smoothness being estimated."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal

import regspec

GRID = np.linspace(-1.7, 1.7, 9)


def rows(seed, clause):
    """The column x has no effect, and goes with the noise in the way that the clause describes."""
    random = np.random.default_rng(seed)
    time = np.arange(300)
    site = time // 10
    frame = pd.DataFrame({"time": time, "site": site, "w": np.exp(1.3 * random.normal(size=300))})
    if clause == "cluster=site":
        y = random.normal(size=30)[site] + random.normal(size=300)
        return frame.assign(x=random.uniform(-2, 2, 30)[site], y=y)
    if clause == "order=time":
        return frame.assign(x=time / 75 - 2, y=signal.lfilter([0.6], [1, -0.8], random.normal(size=300)))
    return frame.assign(x=random.uniform(-2, 2, 300), y=random.normal(size=300))


@pytest.mark.parametrize("clause", ["cluster=site", "order=time", "weights=w"])
def test_shared_noise_is_not_taken_for_a_bend(clause):
    def mean_edf(spec):
        return np.mean(
            [regspec.fit(spec, rows(seed, clause)).table().loc["s(x)", "edf"] for seed in range(10)]
        )

    # Among independent rows a smooth of noise has about 1.3.
    assert mean_edf(f"y ~ s(x) | {clause}") < 2 < 3 < mean_edf(f"y ~ s(x) | {clause} | se=classical")


def test_copies_of_rows_are_smoothed_as_the_rows_themselves():
    random = np.random.default_rng(1)
    x = random.uniform(-2, 2, 200)
    single = pd.DataFrame({"x": x, "y": np.sin(2 * x) + random.normal(size=200), "site": np.arange(200)})
    expected = regspec.fit("y ~ s(x)", single)
    found = regspec.fit("y ~ s(x) | cluster=site", pd.concat([single] * 20))
    assert found.table().loc["s(x)", "edf"] == pytest.approx(expected.table().loc["s(x)", "edf"], abs=0.3)
    ours, theirs = (fit.predict({"x": GRID}, interval="confidence") for fit in (found, expected))
    np.testing.assert_allclose(ours["prediction"], theirs["prediction"], atol=0.02)
    assert (ours["upper"] - ours["lower"]).mean() == pytest.approx(
        (theirs["upper"] - theirs["lower"]).mean(), rel=0.15
    )


@pytest.mark.parametrize("groups", ["", " + (1 | site)"])
def test_limits_cover_a_slight_bend_that_is_often_fitted_as_a_line(groups):
    truth = 0.6 * np.sin(1.5 * GRID)
    covered = []
    for seed in range(40):
        random = np.random.default_rng(seed)
        x = random.uniform(-2, 2, 80)
        data = {"x": x, "y": 0.6 * np.sin(1.5 * x) + random.normal(size=80), "site": np.arange(80) // 4}
        fit = regspec.fit(f"y ~ s(x){groups}", data)
        limits = fit.predict({"x": GRID, "site": [-1] * 9}, interval="confidence")
        covered.append((limits["lower"] < truth) & (truth < limits["upper"]))
    assert np.mean(covered) > 0.92  # With the smoothness taken as known, it is about 0.85.
