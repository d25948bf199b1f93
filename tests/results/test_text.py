import json
import re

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
    specs = {"poor": "visits ~ c", "good": "visits ~ a"}
    specs |= {f"{name}_rate": f"{spec} | family=poisson" for name, spec in specs.items()}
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
    report = json.loads(json_report(fits, fits.comparison), parse_constant=pytest.fail)
    assert report["models"][0]["path"][0]["lambda"] == "Inf"
    assert list(report["comparison"]["table"]) == ["model1", "model2"]
