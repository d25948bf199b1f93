import json
import re

import numpy as np
import pytest

import regspec
from regspec.reports.json_report import json_report
from regspec.reports.wording import figure, p_value, shortened
from tests.results import hostile
from tests.results.samples import TERMS, mixed, wide

DATA = mixed()


def section(summary, title):
    """The lines below a title."""
    return next(part for part in summary.split("\n\n") if part.startswith(title)).splitlines()[1:]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.5, "0.5000"),
        (-0.0, "0"),
        (999.96, "1000"),
        (123456.7, "123457"),
        (-1.2344e-7, "-1.234e-07"),
        (3e31, "3.000e+31"),
        (float("-inf"), "-Inf"),
        (float("nan"), ""),
    ],
)
def test_figures(value, text):
    assert figure(value) == text


def test_a_p_value_is_never_shown_as_zero():
    assert [p_value(p) for p in (0, 4e-5, 0.05)] == ["<0.0001", "<0.0001", "0.0500"]


def test_long_names_keep_both_ends():
    assert shortened("a_very_long_column_name_17", 15) == "a_very_...me_17"


def test_figures_line_up_on_the_decimal_point():
    fit = regspec.fit("y ~ a + b + c", DATA.assign(a=DATA.a * 300, b=DATA.b / 20))
    rows = section(str(fit), "Coefficients")[1:]
    points = {tuple(found.start() for found in re.finditer(r"\.", row)) for row in rows}
    assert len(rows) == 4 and len(points) == 1 and len(points.pop()) == 5


@pytest.mark.parametrize("method", ["penalty=ridge", "penalty=lasso", "select=forward", "reduce=pcr"])
def test_a_summary_fits_a_screen_and_shows_the_most_influential_column(method):
    data = wide(400).rename(columns={"x0": "long_" * 40})
    summary = str(regspec.fit(f"y ~ . | {method} | validate=cv(2)", data))
    assert summary.isascii() and summary.count("\n") < 50 and max(map(len, summary.splitlines())) <= 100
    assert any(row.split()[0] == "x399" for row in section(summary, "Coefficients"))


def test_ratios_take_the_limits_and_the_intercept_has_none():
    fit = regspec.fit("ill ~ a", DATA)
    heading, intercept, slope = (row.split() for row in section(str(fit), "Coefficients"))
    assert heading == ["estimate", "se", "odds", "ratio", "2.5%", "97.5%", "p"] and len(intercept) == 4
    expected = fit.table().loc["a", ["odds_ratio", "odds_ratio_lower", "odds_ratio_upper"]]
    assert list(map(float, slope[3:6])) == pytest.approx(list(expected), rel=1e-3)
    events = (DATA.ill == "yes").sum()
    assert f"yes ({events} of 200); {min(events, 200 - events)}.0 " in str(fit)


def test_p_values_follow_selection_only_when_asked_for():
    spec = f"y ~ {TERMS} | select=forward"
    assert section(str(regspec.fit(spec, DATA)), "Coefficients")[0].split() == ["estimate"]
    assert "ignore the selection" in str(regspec.fit(f"{spec} | infer=naive", DATA))


def test_a_model_with_nothing_in_it_prints():
    assert "0 of 1 term," in str(regspec.fit("ill ~ 0 + c | select=forward", DATA))


def test_a_saved_model_prints_as_the_live_one(tmp_path):
    fit = regspec.fit("y ~ . | penalty=ridge | validate=cv(2)", wide(40))
    fit.save(tmp_path / "model.json")
    assert str(regspec.load(tmp_path / "model.json")) == str(fit)


def test_names_cannot_steer_the_terminal():
    summary = str(regspec.fit(f"{hostile.SPEC} | select=backward | validate=cv(2)", hostile.frame()))
    assert all(line.isprintable() for line in summary.split("\n")) and "bell\\x1b[2J" in summary


def test_a_comparison_ranks_each_group_best_first():
    specs = {"poor": "y ~ c", "good": "y ~ a"}
    specs |= {"poor_rate": "visits ~ c | family=poisson", "good_rate": "visits ~ a | family=poisson"}
    linear, poisson = (part.splitlines() for part in str(regspec.compare(specs, DATA)).split("\n\n"))
    assert [row.split()[0] for row in linear[2:4] + poisson[2:4]] == [
        "good",
        "poor",
        "good_rate",
        "poor_rate",
    ]
    assert "RMSE  behind best" in linear[1] and "deviance  behind best" in poisson[1]


def test_json_is_strict():
    fits = regspec.compare(["y ~ a | penalty=ridge(lambda=c(1, Inf))", "y ~ a"], DATA)
    report = json.loads(json_report(fits, fits._comparison), parse_constant=pytest.fail)
    assert report["models"][0]["path"][0]["lambda"] == "Inf"
    assert list(report["comparison"]["table"]) == ["model1", "model2"]


def names_shown(summary):
    return [row.split()[0] for row in section(summary, "Coefficients")[1:]]


def test_a_long_summary_has_kept_terms_and_only_whole_factors():
    data = wide(30).assign(tiny=np.arange(80) % 2, few=list("pqrs") * 20, many=np.arange(80) // 2)
    data["y"] += 9 * (data.few == "s") + 30 * (data.many == 7)
    fit = regspec.fit("y ~ . - many + factor(many) | keep=tiny | penalty=ridge(0.1)", data)
    shown = names_shown(str(fit))
    assert {"tiny", "few[q]", "few[r]", "few[s]"} <= set(shown) and len(shown) < 20
    assert "factor(many)[" not in str(fit) and "Too long to show: factor(many)." in str(fit)
    assert names_shown(fit.summary(all=True)) == list(fit.coef.index)


def test_a_factor_is_shown_with_the_levels_that_the_lasso_left_out():
    fit = regspec.fit("y ~ g + c | penalty=lasso(0.2)", DATA)
    assert fit.coef["g[r]"] == 0 and names_shown(str(fit))[:3] == ["(Intercept)", "g[q]", "g[r]"]


def test_a_ratio_is_for_a_step_that_can_be_read_and_a_curve_has_none():
    data = DATA.assign(small=DATA.a / 100, large=DATA.b * 1e4)
    fit = regspec.fit("ill ~ small + large + g + ns(c, df=2) + d + I(d^2)", data)
    rows = {row[2:].split("  ")[0]: row.split() for row in section(str(fit), "Coefficients")[1:]}
    for name, step, words in (("small", 0.01, "0.01"), ("large", 1e4, "10,000")):
        assert float(rows[f"{name} (ratio per {words})"][6]) == pytest.approx(
            np.exp(step * fit.coef[name]), rel=1e-3
        )
    assert len(rows["g[q]"]) == 7 and len(rows["d"]) == len(rows["I(d^2)"]) == 4
    assert fit.table().odds_ratio.isna().tolist() == [False] * 5 + [True] * 4


def test_inference_after_selection_is_a_table_of_its_own():
    spec = f"y ~ {TERMS} + close | keep=close | select=forward"
    data = DATA.assign(close=DATA.c + DATA.d / 4 + DATA.w / 9)
    plain, split = regspec.fit(spec, data), regspec.fit(f"{spec} | infer=split", data)
    assert names_shown(str(split)) == names_shown(str(plain))
    assert "separate fit to 100 observations" in str(split) and "kept term: c and d." in str(split)
    assert (split.table().attrs["n"], split.table().attrs["controls"]) == (100, ["c", "d"])


def test_the_best_models_and_the_weights_of_their_terms():
    fit = regspec.fit(f"y ~ {TERMS} | select=subset(criterion=AIC, top=4)", DATA)
    models = fit.models
    scores = [regspec.fit("y ~ " + " + ".join(terms), DATA).chosen["AIC"] for terms in models.terms]
    np.testing.assert_allclose(models.score, scores)
    assert fit.term_weights["c"] == pytest.approx(
        models.weight[["c" in terms for terms in models.terms]].sum()
    )
    assert len(section(str(fit), "The best 4 models")) == 5 and fit.at(size=1).terms == ["a"]
    assert section(str(fit), "Summed weight")[1].split() == ["a", "1.000"]


def test_stability_selection_shows_its_shares_and_no_penalty():
    fit = regspec.fit("y ~ . | penalty=lasso(criterion=stability(pairs=5))", wide(30))
    assert section(str(fit), "Share of 10 halves")[1].split() == ["x0", "1.000"] and "lambda" not in str(fit)
    assert fit.terms == list(fit.shares.index[fit.shares >= 0.75])


@pytest.mark.parametrize(
    ("clauses", "hint"),
    [
        ("", "split"),
        (" | keep=b", "split"),
        (" | missing=impute", None),
        (" | positive=a | order=clinic", "split"),
    ],
)
def test_a_hint_leads_to_a_spec_that_works(clauses, hint):
    spec = f"y ~ a + b + c | penalty=lasso{clauses}"
    fit = regspec.fit(spec, DATA)
    assert "infer=" not in str(fit) and "Nearby" not in str(fit)
    with pytest.raises(regspec.RegspecError) as refusal:
        fit.tests()
    assert re.findall(r"infer=(\w+)", str(refusal.value)) == [hint] * bool(hint)
    assert not hint or "p" in regspec.fit(f"{spec} | infer={hint}", DATA).table()
