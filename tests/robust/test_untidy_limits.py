"""Limits and the default criterion hold under unequal spread, tied responses and in a far tail."""

import numpy as np
import pandas as pd
import pytest

import regspec


def coverage_of_no_effect(family, rows, response, draws):
    """A quarter of the rows are in a group whose quantile is that of the others."""
    random = np.random.default_rng(0)
    group = (np.arange(rows) % 4 == 0).astype(float)
    covered = 0
    for _ in range(draws):
        data = {"g": group, "x": random.uniform(size=rows), "y": response(group, random)}
        covered += regspec.fit(f"y ~ g + x | family={family}", data).table()["p"]["g"] > 0.05
    return covered / draws


@pytest.mark.parametrize(("family", "rows", "least"), [("quantile(0.5)", 100, 0.92), ("huber", 60, 0.87)])
def test_a_small_group_with_a_wide_spread(family, rows, least):
    """Without a model of the spread these cover about 80%. Huber's 15 rows still give only about 90%."""

    def response(group, random):
        return (1 + 5 * group) * random.normal(size=rows)

    assert coverage_of_no_effect(family, rows, response, 300) > least


def test_counts_whose_median_is_about_to_jump():
    assert coverage_of_no_effect("quantile(0.5)", 500, lambda _, random: random.poisson(0.7, 500), 40) > 0.9


def test_a_real_difference_in_counts_is_still_found():
    group = np.arange(500) % 2
    y = np.random.default_rng(0).poisson(3 + 2 * group)
    assert regspec.fit("y ~ g | family=quantile(0.5)", {"g": group, "y": y}).table()["p"]["g"] < 0.01


def test_limits_rest_on_the_rows_beyond_the_quantile():
    x, y = np.random.default_rng(0).normal(size=(2, 200))
    row = regspec.fit("y ~ x | family=quantile(0.99)", {"x": x, "y": y}).table().loc["x"]
    assert (row["upper"] - row["estimate"]) / row["se"] == pytest.approx(2.776, abs=1e-3)  # t on 4 df


def test_the_default_criterion_leaves_noise_out_of_a_tail():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 13))).add_prefix("x")
    frame = frame.assign(x12=frame["x12"] + frame["x0"])
    spec = "x12 ~ . | family=quantile(0.95) | select=forward"
    fit = regspec.fit(spec, frame)
    assert fit.terms == ["x0"]
    assert regspec.fit(str(fit.spec), frame).terms == ["x0"]
    assert len(regspec.fit(f"{spec}(BIC)", frame).terms) > 1
