"""Times to an event: their units, their codes, their horizon and their strata."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import regspec

STUDY = pd.DataFrame(
    {
        "t": [68, 39, 1, 34, 43, 14, 82, 59, 51, 21, 54, 74, 7, 73, 37, 76, 87, 44, 33, 35,
              70, 42, 38, 20, 28, 67, 58, 77, 57, 23, 6, 62, 40, 63, 25, 55, 60, 89, 84, 69],
        "s": [int(row not in (7, 13, 14, 17, 31)) for row in range(40)],
        "x": [-0.6, 0.3, -1.1, 1.4, 2, -0.4, -1, 0.6, -0.1, 2.4, 0, 0.7, 0, -0.7, 0.2, -1.8, 1.5, 0.2, 2.2,
              0.5, -0.7, 0.6, -0.9, -1.3, 0.3, -0.4, 0, 0.1, -0.6, -0.6, -0.1, 1.2, -1.5, 0.6, 0.3, 1.1,
              -0.3, 0.4, 0.3, -0.5],
        "g": ["f", "m"] * 20,
        "a": ["p", "p", "q", "q"] * 10,
        "h": [1] * 20 + [2] * 20,
    }
)  # fmt: skip


def lifetimes(rows, seed, censoring=lambda x: 0.5):
    """`lasted` is the true time, and `censoring` gives the log of the mean time of follow-up."""
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    lasted = random.exponential(np.exp(0.7 - x))
    followed = random.exponential(np.exp(censoring(x) + 0 * x))
    columns = {"x": x, "lasted": lasted, "t": np.minimum(lasted, followed), "s": lasted < followed}
    return pd.DataFrame(columns).assign(g=random.integers(3, size=rows))


@pytest.mark.parametrize("unit", [12, 7, 365.25, 0.3])
def test_nothing_depends_on_the_unit_of_time(unit):
    data = lifetimes(200, 0).eval("months = t * 12 // 1 + 1").query("months <= 24")
    months = np.arange(1, data.groupby("g").months.max().min() + 1)

    def answers(unit):
        family = f"family=cox(horizon={5 / unit!r})"
        fit = regspec.fit(f"Surv(months / {unit}, s) ~ x + strata(g) | {family} | validate=cv(3)", data)
        curves = fit.predict(data[:5], type="survival", times=months / unit, interval="confidence")
        metrics = fit.validation.metrics.assign(horizon=lambda table: table["horizon"] * unit)
        return np.concatenate([np.ravel(curves), fit.predict(data[:5]), np.ravel(metrics)])

    np.testing.assert_allclose(answers(unit), answers(1), rtol=1e-7)


def test_the_last_time_is_within_the_follow_up_in_any_unit():
    for unit in range(1, 30):
        fit = regspec.fit(f"Surv(t / {unit}, s) ~ x | family=cox(horizon={89 / unit!r})", STUDY)
        assert fit.predict(STUDY).notna().all()


@pytest.mark.parametrize("late_visit", [False, True])
def test_a_row_censored_at_the_horizon_survived_it(late_visit):
    data = lifetimes(60, 1).eval("s = lasted < 1").assign(t=lambda rows: rows.lasted.clip(upper=1))
    if late_visit:
        data.loc[data.s.idxmin(), "t"] = 1.1
    fit = regspec.fit("Surv(t, s) ~ x | family=cox(horizon=1)", data)
    risk, metrics = fit.predict(data), fit.evaluate(data)
    assert metrics["auc"] == pytest.approx(roc_auc_score(data.s, risk))
    assert metrics["brier"] == pytest.approx(((data.s - risk) ** 2).mean())
    assert fit.plot("calibration").axes


@pytest.mark.parametrize("censoring", [lambda x: 0.5 + 0.7 * x, lambda x: 0.5 - 0.7 * x, lambda x: 0.5])
def test_scores_at_a_horizon_are_those_of_the_true_times_however_censoring_follows_the_risk(censoring):
    data = lifetimes(20_000, 2, censoring)
    fit = regspec.fit("Surv(t, s) ~ x | family=cox(horizon=1)", data)
    happened, metrics = data.lasted <= 1, fit.evaluate(data)
    assert metrics["auc"] == pytest.approx(roc_auc_score(happened, data.x), abs=0.012)
    assert metrics["brier"] == pytest.approx(((happened - fit.predict(data)) ** 2).mean(), abs=0.004)


def test_small_folds_share_what_all_the_rows_say_of_censoring():
    gaps = []
    for seed in range(12):
        data = lifetimes(600, seed, lambda x: 0.5 + 0.7 * x)
        fit = regspec.fit("Surv(t, s) ~ x | family=cox(horizon=1) | validate=cv(15)", data)
        gaps.append(fit.validation.metrics.estimate["auc"] - roc_auc_score(data.lasted <= 1, data.x))
    assert abs(np.mean(gaps)) < 0.025


@pytest.mark.parametrize("scheme", ["cv(4)", "holdout(0.3)", "bootstrap(5)"])
@pytest.mark.parametrize("horizon", [0.01, 1])
def test_the_horizon_changes_neither_slope_nor_concordance(scheme, horizon):
    spec = f"Surv(t, s) ~ x + strata(g) | validate={scheme} | family=cox"
    data = lifetimes(150, 3)
    without = regspec.fit(spec, data).validation.metrics
    within = regspec.fit(f"{spec}(horizon={horizon})", data).validation.metrics
    pd.testing.assert_frame_equal(within.loc[without.index, without.columns], without)


def test_models_with_different_strata_are_compared_only_at_a_horizon():
    data = lifetimes(300, 4)
    specs = {"within": "Surv(t, s) ~ x + strata(g)", "across": "Surv(t, s) ~ factor(g)"}
    assert regspec.compare(specs, data).table().empty
    at_horizon = {name: f"{spec} | family=cox(horizon=1)" for name, spec in specs.items()}
    table = regspec.compare(at_horizon, data).table()
    assert set(table.metric) == {"brier"} and "concordance" not in table
    assert table.difference["within"] == 0 < table.difference["across"]


@pytest.mark.parametrize("clause", ["~ x | rows=(s == 1)", "~ known", "~ x | weights=counts(alive)"])
def test_a_status_of_one_and_two_is_learnt_before_rows_are_dropped(clause):
    data = STUDY.assign(s=STUDY.s + 1, alive=1 - STUDY.s, known=STUDY.x.where(STUDY.s == 0))
    with pytest.raises(regspec.DataError, match="no events"):
        regspec.fit(f"Surv(t, s) {clause} | missing=drop", data)


def test_a_subgroup_does_not_turn_three_codes_into_two():
    data = STUDY.assign(s=np.arange(40) % 3)
    with pytest.raises(regspec.DataError, match="status == 2"):
        regspec.fit("Surv(t, s) ~ x | rows=(s > 0)", data)


@pytest.mark.parametrize(
    "formula",
    [
        "Surv(t, s) ~ x + t",
        "Surv(t, s) ~ x + x:T",
        "Surv(t / 12, s) ~ x + log(t)",
        "Surv(t, s) ~ x + offset(log(t))",
        "Surv(t, s) ~ x + strata(t > 40)",
        "Surv(t, s) ~ x + s",
        "Surv(h, h + t, s) ~ x:t",
        "Surv(exit - h, s) ~ exit + h",
    ],
)
def test_the_response_does_not_predict_itself(formula):
    with pytest.raises(regspec.DataError, match="not known in advance"):
        regspec.fit(formula, STUDY.eval("exit = t + h"))


@pytest.mark.parametrize("formula", ["Surv(h, h + t, s) ~ x + x:h", "Surv(exit - h, s) ~ x + h"])
def test_what_is_known_at_the_start_may_predict(formula):
    assert len(regspec.fit(formula, STUDY.eval("exit = t + h")).coef) == 2


# From R's coxph.
@pytest.mark.parametrize(
    ("terms", "deviance", "coef"),
    [
        ("x * strata(g)", 146.1436081, {"x": -0.165718003, "x:strata(g)[m]": 0.3634811572}),
        ("x:strata(g)", 146.1436081, {"x:strata(g)[f]": -0.165718003, "x:strata(g)[m]": 0.1977631542}),
        ("a * strata(g)", 146.5459486, {"a[q]": 0.2463321839, "a[q]:strata(g)[m]": -0.3790910992}),
        ("a:strata(g)", 146.5459486, {"a[q]:strata(g)[f]": 0.2463321839, "a[q]:strata(g)[m]": -0.1327589152}),
        ("x * strata(g, h)", 99.47163576, {"x": -0.03834094154, "x:strata(g, h)[m, 2]": -0.76288838}),
        ("(x + a) * strata(g) + strata(h)", 103.6850087, {"a[q]:strata(g)[m]": -0.4151508084}),
        ("(x + a + strata(g))^2", 145.8818006, {"x:a[q]": 0.06424397483, "x:strata(g)[m]": 0.3229553291}),
    ],
)
def test_an_effect_for_each_stratum(terms, deviance, coef, tmp_path):
    fit = regspec.fit(f"Surv(t, s) ~ {terms}", STUDY)
    assert fit.chosen["deviance"] == pytest.approx(deviance)
    assert fit.coef[list(coef)].to_dict() == pytest.approx(coef)
    assert (fit.coef != 0).all()
    fit.save(tmp_path / "model.json")
    np.testing.assert_allclose(regspec.load(tmp_path / "model.json").predict(STUDY[1:2]), fit.fitted[1:2])


def test_interactions_with_strata_are_selected_one_by_one():
    data = lifetimes(600, 5).assign(a=["p", "q"] * 300, b=["u", "u", "v"] * 200)
    data["t"] *= np.where((data.b == "v") & (data.g == 1), 0.15, 1)
    fit = regspec.fit("Surv(t, s) ~ x + (a + b) * strata(g) | select=subset(BIC) | keep=x", data)
    assert fit.terms == ["x", "b", "b:strata(g)"]
    assert fit.plot("effects").axes
