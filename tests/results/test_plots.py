import io
import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from scipy.stats import CensoredData, ecdf
from sklearn.metrics import roc_auc_score, roc_curve

import regspec
from regspec.reports.plots import KINDS, outside, plot
from regspec.reports.plots.smoothing import smoothed
from tests.results import hostile
from tests.results.samples import TERMS, mixed, wide

DATA = mixed()
DATA = DATA.assign(
    grade=np.array(["low", "mid", "high"])[np.digitize(DATA.y, [-0.5, 1])],
    time=np.ceil(20 * np.exp(-DATA.y / 2)),
    died=DATA.fold > 0,
)
TIMED = "Surv(time, died) ~ a + b | family=cox(horizon=20)"


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text) if text.get_text()]


def row_names(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


def drawn(fit):
    figures = {}
    for kind in KINDS:
        try:
            figures[kind] = plot(fit, kind)
        except regspec.RegspecError:
            continue
    return figures


def assert_legible(figure):
    """No name or caption is cut off by the edge of the page, or lies on another."""
    renderer = FigureCanvasAgg(figure).get_renderer()
    figure.draw(renderer)
    axes = figure.axes[0]
    names = [] if axes.spines["left"].get_visible() else axes.get_yticklabels()
    boxes = [
        text.get_window_extent(renderer) for text in (*figure.texts, *axes.texts, *names) if text.get_text()
    ]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.padded(-1).overlaps(other.padded(-1)) for one, other in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("spec", "kinds"),
    [
        (f"y ~ {TERMS}", "coef effects residuals"),
        ("y ~ 1 | validate=cv(3)", "calibration residuals"),
        (
            f"y ~ 0 + {TERMS} | select=backward(criterion=pvalue) | weights=relative(w)",
            "coef effects path residuals",
        ),
        (
            f"y ~ {TERMS} | reduce=pls | validate=cv(3)",
            "coef effects calibration path criterion stability residuals scores loadings vip",
        ),
        (f"y ~ {TERMS} | penalty=ridge(lambda=c(0, 1, Inf))", "coef effects path criterion residuals"),
        (
            f"visits ~ {TERMS} | family=poisson | penalty=lasso(0.1) | validate=holdout",
            "coef effects calibration residuals counts",
        ),
        (
            f"ill ~ {TERMS} | select=stepwise | infer=naive | validate=bootstrap(5)",
            "coef effects calibration roc decision path criterion stability residuals",
        ),
        ("ill ~ 1", "calibration roc decision residuals"),
        ("visits ~ a + factor(clinic %% 7) | family=negbin", "coef effects residuals counts"),
        (
            "grade ~ a * g | reduce=pcr | validate=cv(2)",
            "coef effects calibration roc path criterion stability residuals scores loadings",
        ),
        (
            'grade ~ a | family=ordinal(levels=c("low", "mid", "high"))',
            "coef effects calibration roc residuals",
        ),
        ("Surv(time, died) ~ a + strata(g)", "coef effects survival residuals schoenfeld"),
        (TIMED, "coef effects survival calibration roc decision residuals schoenfeld"),
    ],
)
def test_the_kinds_that_apply_are_drawn_and_the_others_refused(spec, kinds):
    figures = drawn(regspec.fit(spec, DATA))
    assert list(figures) == kinds.split()
    for figure in figures.values():
        assert_legible(figure)


@pytest.mark.parametrize("method", ["penalty=ridge", "penalty=enet(alpha=c(0.5, 1))", "select=forward"])
def test_five_thousand_terms_stay_legible(method):
    figures = drawn(regspec.fit(f"y ~ . | {method} | validate=cv(2)", wide(5000)))
    for figure in figures.values():
        assert_legible(figure)
        assert figure.get_figheight() < 9
    assert all("x4999" in texts(figures[kind]) for kind in ("path", "coef", "stability"))


@pytest.mark.parametrize(
    ("spec", "kind", "cause"),
    [
        ("y ~ a", "roc", "binomial"),
        ("y ~ a", "path", "one candidate"),
        ("y ~ a", "stability", "validate=cv"),
        ("y ~ a | select=forward(criterion=size(1))", "criterion", "size gives the candidates no score"),
        ("y ~ 1", "coef", "no terms"),
        ("y ~ a", "calibration", "validate=cv"),
        ("Surv(time, died) ~ a", "decision", "horizon="),
        ("ill ~ a", "survival", "Surv"),
        ("y ~ a", "residual", "Did you mean residuals"),
    ],
)
def test_a_refusal_says_why(spec, kind, cause):
    with pytest.raises(regspec.RegspecError, match=cause):
        plot(regspec.fit(spec, DATA), kind)


def test_a_saved_model_draws_what_needs_no_rows(tmp_path):
    regspec.fit(f"ill ~ {TERMS} | select=forward | validate=cv(3)", DATA).save(tmp_path / "model.json")
    loaded = regspec.load(tmp_path / "model.json")
    assert list(drawn(loaded)) == ["coef", "effects", "path", "criterion", "stability"]
    with pytest.raises(regspec.RegspecError, match="needs the training rows"):
        plot(loaded, "roc")


def test_each_name_is_on_its_own_line_of_the_path():
    fit = regspec.fit("y ~ a + b + c | penalty=lasso", DATA.assign(b=100 * DATA.b))
    axes = plot(fit, "path").axes[0]
    curves = {line.get_color(): line for line in axes.lines if len(line.get_xdata()) == len(fit.path)}
    leaders = {line.get_ydata()[-1]: line.get_color() for line in axes.lines if len(line.get_xdata()) == 3}
    assert sorted(text.get_text() for text in axes.texts) == ["a", "b", "c"]
    for text in axes.texts:
        name, curve = text.get_text(), curves[leaders[text.get_position()[1]]]
        spread = DATA[name].std(ddof=0) * (100 if name == "b" else 1)
        np.testing.assert_allclose(curve.get_ydata(), fit.path_coef[name] * spread)


def test_a_selection_path_has_a_square_for_each_term_of_each_candidate():
    fit = regspec.fit(f"y ~ {TERMS} | select=forward", DATA)
    figure = plot(fit, "path")
    squares = {(x, row_names(figure)[int(y)]) for line in figure.axes[0].lines for x, y in line.get_xydata()}
    assert squares == {(at, term) for at, terms in enumerate(fit.path.terms) for term in terms}


@pytest.mark.parametrize(("response", "metric"), [("y", "mse"), ("ill", "auc")])
def test_the_criterion_marks_what_each_rule_would_choose(response, metric):
    spec = f"{response} ~ {TERMS} | penalty=lasso(criterion=cv(metric={metric}, rule=%s))"
    best, simplest = (regspec.fit(spec % rule, DATA) for rule in ("min", "1se"))
    marks, labels = plot(simplest, "criterion").axes[0].get_legend_handles_labels()
    assert [mark.get_xdata()[0] for mark in marks] == [best.chosen["lambda"], simplest.chosen["lambda"]]
    assert [label.endswith("(chosen)") for label in labels] == [False, True]


def test_odds_ratios_are_those_of_the_table():
    fit = regspec.fit("ill ~ a + g", DATA.assign(a=10 * DATA.a))
    figure = plot(fit, "coef")
    limits = dict(zip(row_names(figure), figure.axes[0].collections[0].get_segments(), strict=True))
    for name in ("a", "g[q]"):
        np.testing.assert_allclose(limits[name][:, 0], np.exp(fit.table().loc[name, ["lower", "upper"]]))


def test_a_coefficient_is_drawn_per_standard_deviation_unless_its_column_is_0_or_1():
    data = DATA.assign(a=10 * DATA.a, died=DATA.died.astype(int))
    fit = regspec.fit("y ~ a + died", data)
    figure = plot(fit, "coef")
    limits = dict(zip(row_names(figure), figure.axes[0].collections[0].get_segments(), strict=True))
    for name, step in {"a": data.a.std(), "died": 1}.items():
        np.testing.assert_allclose(limits[name][:, 0], step * fit.table().loc[name, ["lower", "upper"]])
    assert any(text.endswith(f"per {data.a.std():#.3g}") for text in texts(figure))


def test_the_roc_curve_is_held_out_where_it_can_be_and_says_when_it_is_not():
    apparent = regspec.fit(f"ill ~ {TERMS} | weights=relative(w)", DATA)
    area = roc_auc_score(DATA.ill, apparent.fitted, sample_weight=DATA.w)
    assert f"Apparent AUC {area:.3f}" in texts(plot(apparent, "roc"))
    assert "Apparent" in plot(apparent, "calibration").get_label()
    validated = regspec.fit(f"ill ~ {TERMS} | validate=cv(4)", DATA)
    held, figure = validated.validation.held_out, plot(validated, "roc")
    expected = roc_curve(held.observed, held.predicted, drop_intermediate=False)[:2]
    np.testing.assert_allclose(figure.axes[0].lines[-1].get_xydata().T, expected)
    assert "Held out" in figure.get_label()


def test_calibration_keeps_equal_predictions_together_and_has_wilson_limits():
    data = pd.DataFrame({"g": np.repeat(["p", "q"], 100), "ill": np.repeat([1, 0, 1, 0], [20, 80, 50, 50])})
    axes = plot(regspec.fit("ill ~ g", data), "calibration").axes[0]
    np.testing.assert_allclose(axes.lines[-1].get_xydata(), [[0.2, 0.2], [0.5, 0.5]])
    # R: prop.test(20, 100, correct = FALSE)
    np.testing.assert_allclose(axes.collections[0].get_segments()[0][:, 1], [0.1333669, 0.2888292], rtol=1e-6)


def labelled(axes):
    return {line.get_label(): line.get_xydata().T for line in axes.lines}


def test_effects_are_predictions_at_typical_values_with_a_curve_for_each_interacting_level():
    fit = regspec.fit("y ~ a * g + b", DATA.iloc[:199])
    axes = plot(fit, "effects").axes[0]
    assert axes.get_xlabel() == "a"
    for level, band in zip("pqr", axes.collections, strict=True):
        x, y = labelled(axes)[f"g = {level}"]
        new = pd.DataFrame({"a": x, "g": level, "b": DATA.b[:199].median()})
        expected = fit.predict(new, interval="confidence")
        np.testing.assert_allclose(y, expected.prediction)
        edge = band.get_paths()[0].vertices[:, 1]
        np.testing.assert_allclose([edge.min(), edge.max()], [expected.lower.min(), expected.upper.max()])


def test_effects_have_no_limits_after_selection_and_a_curve_for_each_class():
    (axes,) = plot(regspec.fit("grade ~ a | penalty=ridge(0.1)", DATA), "effects").axes
    assert not axes.collections
    np.testing.assert_allclose(sum(labelled(axes)[name][1] for name in ("low", "mid", "high")), 1)


def test_plots_write_numbered_classes_as_the_tables_do():
    data = DATA.assign(grade=np.arange(len(DATA)) % 3 * 1.0)
    fit = regspec.fit("grade ~ a | family=multinomial", data)
    assert set(labelled(plot(fit, "effects").axes[0])) == {"0", "1", "2"}
    assert {label.get_text() for label in plot(fit, "coef").axes[0].get_yticklabels()} == {"1: a", "2: a"}


def test_net_benefit_is_that_of_its_definition():
    fit, ill = regspec.fit("ill ~ a + b | weights=relative(w)", DATA), DATA.ill == "yes"
    curves = labelled(plot(fit, "decision").axes[0])
    for name, risk in {"Act by the model": fit.fitted, "Act on all": 1}.items():
        thresholds, found = curves[name]
        gains = [(risk >= t) * np.where(ill, 1, -t / (1 - t)) for t in thresholds]
        np.testing.assert_allclose(found, np.average(gains, axis=1, weights=DATA.w), atol=1e-12)


def product_limit(rows, time):
    return ecdf(CensoredData.right_censored(rows.time, ~rows.died)).sf.evaluate(time)


def test_survival_curves_and_calibration_at_the_horizon_are_kaplan_and_meiers():
    fit = regspec.fit(TIMED, DATA)
    ranked, figure = DATA.iloc[np.argsort(fit.fitted)], plot(fit, "survival")
    times, surviving = labelled(figure.axes[0])["High risk"]
    np.testing.assert_allclose(surviving, product_limit(ranked[133:], times))
    assert {"67", f"{(ranked.time[133:] >= figure.axes[0].get_xticks()[1]).sum()}"} <= set(texts(figure))
    risks = plot(fit, "calibration").axes[0].lines[-1].get_ydata()
    np.testing.assert_allclose(
        risks, [1 - product_limit(ranked[at : at + 20], 20) for at in range(0, 200, 20)]
    )
    # Censoring follows a and b here, and not c, so only with c are the weights Kaplan and Meier's.
    of_noise = regspec.fit(TIMED.replace("a + b", "c"), DATA)
    everyone = labelled(plot(of_noise, "decision").axes[0])["Act on all"][1]
    assert everyone[0] == pytest.approx(1 - product_limit(DATA, 20))


def test_the_smooth_curve_is_true_to_a_line_and_follows_a_bend():
    x = np.random.default_rng(0).random(5000)
    places, line = smoothed(x, 1 - 3 * x, 1 + x)
    np.testing.assert_allclose(line, 1 - 3 * places)
    places, bend = smoothed(x, x**2, np.ones(5000))
    np.testing.assert_allclose(bend, places**2, atol=0.03)


def test_outside_rows_are_judged_by_a_saved_model(tmp_path):
    regspec.fit("ill ~ a + b", DATA[:100]).save(tmp_path / "model.json")
    model = regspec.load(tmp_path / "model.json")
    found = model.evaluation(DATA[100:])
    figures = list(outside(model, found.rows, found.metrics["estimate"]))
    assert [figure.get_label().split(".")[0] for figure in figures] == [
        "Calibration",
        "ROC curve",
        "Decision curve",
    ]
    assert f"External AUC {roc_auc_score(DATA.ill[100:], model.predict(DATA[100:])):.3f}" in texts(figures[1])


def test_stability_selection_shows_its_shares_and_cutoff():
    fit = regspec.fit(f"y ~ {TERMS} | select=forward(criterion=stability(cutoff=0.8, pairs=5))", DATA)
    figure = plot(fit, "stability")
    widths = [bar.get_width() for bar in figure.axes[0].patches]
    assert dict(zip(row_names(figure), widths, strict=True)) == dict(fit.shares)
    assert figure.axes[0].lines[0].get_xdata()[0] == 0.8


def test_the_size_of_a_plot_does_not_grow_with_the_rows():
    data = mixed(100_000)
    for spec, kind in (("y ~ a", "residuals"), ("ill ~ a", "residuals"), ("ill ~ a", "roc")):
        plot(regspec.fit(spec, data), kind).savefig(image := io.BytesIO(), format="svg")
        assert len(image.getvalue()) < 300_000


@pytest.mark.filterwarnings("ignore:Glyph")
def test_labels_stay_text():
    figures = drawn(regspec.fit(f"{hostile.SPEC} | penalty=lasso | validate=cv(2)", hostile.frame()))
    for kind in ("path", "coef", "stability"):
        assert {"cost_$_in_$ \\frac{", "bell\\x1b[2J\\u202e"} <= set(texts(figures[kind]))
        # As mathematics, the first of these would not parse.
        assert figures[kind]._repr_png_().startswith(b"\x89PNG")


def test_plotting_leaves_pyplot_and_its_settings_alone():
    program = (
        "import sys, matplotlib, regspec\n"
        "settings = lambda: {k: matplotlib.rcParams[k] for k in matplotlib.rcParams if k != 'backend'}\n"
        "before = settings()\n"
        "regspec.fit('y ~ x', {'x': [1, 2, 3, 4], 'y': [1, 3, 2, 5]}).plot('coef')._repr_png_()\n"
        "assert 'matplotlib.pyplot' not in sys.modules and before == settings()"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
