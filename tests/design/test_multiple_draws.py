"""The draws of missing=multiple agree with the model, and allow for using= and for groups."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import regspec
from tests.design.test_multiple import completed


def masked(columns, name, gaps):
    frame = pd.DataFrame(columns)
    return frame.assign(**{name: frame[name].mask(gaps)})


def shift_from_whole(spec, columns, name, gaps, options="5"):
    """How far each pooled estimate is from that of the whole data, in its own standard errors."""
    whole = regspec.fit(spec, pd.DataFrame(columns)).table()
    pooled = regspec.fit(f"{spec} | missing=multiple({options})", masked(columns, name, gaps)).table()
    return ((pooled.estimate - whole.estimate) / pooled.se).abs()


@pytest.mark.parametrize("term", ["I(x^2)", "x:z"])
def test_limits_of_a_curve_or_an_interaction_cover(term):
    random, estimates, covered = np.random.default_rng(0), [], []
    for _ in range(40):
        x, z, noise = random.normal(size=(3, 400))
        y = z + 0.5 * x * (2 + z if ":" in term else x) + noise
        frame = masked({"x": x, "z": z, "y": y}, "x", random.random(400) < 0.3)
        row = regspec.fit(f"y ~ x + z + {term} | missing=multiple(5)", frame).table().loc[term]
        estimates.append(row.estimate)
        covered.append(row.lower < 0.5 < row.upper)
    assert np.mean(estimates) == pytest.approx(0.5, abs=0.03)
    assert np.mean(covered) > 0.87


@pytest.mark.parametrize("curve", ["ns(x, knots=c(-1, 0, 1), Boundary.knots=c(-2, 2))", "I(x > 0)", "x * g"])
def test_a_strong_curve_keeps_its_shape(curve):
    random = np.random.default_rng(1)
    x, noise = random.normal(size=(2, 2000))
    g = random.choice(["a", "b"], 2000)
    mean = {"n": 2 * np.tanh(x) ** 2, "I": 2.0 * (x > 0), "x": np.where(g == "a", x, -x)}[curve[0]]
    columns = {"x": x, "g": g, "y": mean + 0.5 * noise}
    assert shift_from_whole(f"y ~ {curve}", columns, "x", random.random(2000) < 0.4).max() < 2


@pytest.mark.parametrize("clauses", ["", "+ strata(site)"])
def test_a_large_hazard_ratio_keeps_its_size(clauses):
    random = np.random.default_rng(2)
    x, z = random.normal(size=(2, 3000))
    time = random.exponential(np.exp(-1.5 * x - z))
    columns = {"x": x, "z": z, "site": np.arange(3000) % 3, "time": np.minimum(time, 3), "died": time < 3}
    spec = f"Surv(time, died) ~ x + z {clauses}"
    assert shift_from_whole(spec, columns, "x", random.random(3000) < 0.5).max() < 2


def test_a_response_that_all_but_determines_a_gap_fills_it_beyond_the_observed_range():
    random = np.random.default_rng(3)
    x = random.normal(size=300)
    frame = masked({"x": x, "y": 2 * x + 0.02 * random.normal(size=300)}, "x", x > 1)
    for design in completed("y ~ x | missing=multiple(3)", frame):
        np.testing.assert_allclose(design[:, 0], x, atol=0.06)


def test_a_wild_response_does_not_pull_its_gap_out():
    random = np.random.default_rng(4)
    x, noise = random.normal(size=(2, 400))
    columns = {"x": x, "y": x + noise + 1e6 * (np.arange(400) < 20)}
    assert shift_from_whole("y ~ x | family=huber", columns, "x", np.arange(400) % 3 == 0).max() < 2


@pytest.mark.parametrize("helper", ["proxy", "factor(band)", "later"])
def test_a_column_outside_the_model_explains_the_gaps(helper):
    random = np.random.default_rng(5)
    x, noise, error = random.normal(size=(3, 3000))
    columns = {"x": x, "y": x + noise, "proxy": x + 0.3 * error, "later": 2 * noise + error}
    columns["band"] = np.digitize(columns["proxy"], [-1, -0.3, 0.3, 1])
    cause = columns["band"] - 2 if "band" in helper else columns[helper]
    gaps = random.random(3000) < expit(2 * cause)
    # Most of the information is missing here, so five imputations would give too rough an error to judge by.
    assert shift_from_whole("y ~ x", columns, "x", gaps, f"20, using={helper}").max() < 2.5
    if helper != "later":
        assert shift_from_whole("y ~ x", columns, "x", gaps).max() > 4


def test_the_columns_of_using_stay_out_of_the_model_and_of_predictions():
    random = np.random.default_rng(6)
    frame = pd.DataFrame(random.normal(size=(80, 4)), columns=["y", "x", "z", "Helper"])
    frame = frame.mask(random.random(frame.shape) < [0, 0.2, 0, 0.2])
    fit = regspec.fit("y ~ . | missing=multiple(2, using=helper)", frame)
    assert list(fit.terms) == ["x", "z"] and fit.n == 80
    assert fit.predict(frame).equals(fit.predict(frame[["x", "z"]]))
    assert regspec.parse(str(fit.spec)) == fit.spec


@pytest.mark.parametrize(
    ("using", "words"), [("y", "always use the response"), ("log(x)", "takes columns"), ("nil", "nil")]
)
def test_what_using_cannot_take(using, words):
    frame = pd.DataFrame({"y": [1, 2, 3, 4], "x": [1, None, 2, 5]})
    with pytest.raises(regspec.RegspecError, match=words):
        regspec.fit(f"y ~ x | missing=multiple(using={using})", frame)


@pytest.mark.parametrize("groups", ["| cluster=person", "+ (1 | person)"])
def test_a_value_that_a_group_shares_is_drawn_once_or_taken_from_its_other_rows(groups):
    random = np.random.default_rng(7)
    person = np.repeat(np.arange(40), 5)
    x, effect = random.normal(size=(2, 40))[:, person]
    sex = np.where(effect > 0, "f", "m")
    y = x + effect + random.normal(size=200)
    gaps = (person < 10) | (np.arange(200) % 5 == 0)
    frame = masked(masked({"person": person, "x": x, "sex": sex, "y": y}, "x", gaps), "sex", gaps)
    designs = completed(f"y ~ x + sex {groups} | missing=multiple(3)", frame)
    for design in designs:
        assert np.ptp(design.reshape(40, 5, 2), axis=1).max() < 1e-12
        np.testing.assert_allclose(design[50:], np.column_stack([x, sex == "m"])[50:], atol=1e-12)
    assert not np.allclose(designs[0][:50], designs[1][:50])


@pytest.mark.parametrize("groups", ["| cluster=person", "+ (1 | person)", "| absorb=person"])
def test_draws_vary_within_a_group_only_as_its_rows_do(groups):
    random = np.random.default_rng(8)
    person = np.repeat(np.arange(200), 6)
    level, effect = random.normal(size=(2, 200))[:, person]
    x = 3 * level + random.normal(size=1200)
    columns = {"person": person, "x": x, "y": x + 2 * level + effect + random.normal(size=1200)}
    gaps = random.random(1200) < 0.3
    (design, _) = completed(f"y ~ x {groups} | missing=multiple(2)", masked(columns, "x", gaps))
    assert design.reshape(200, 6).var(axis=1, ddof=1).mean() == pytest.approx(1, abs=0.15)
    assert shift_from_whole(f"y ~ x {groups}", columns, "x", gaps).max() < 2
