import io
import subprocess
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from sklearn.metrics import roc_auc_score, roc_curve

import regspec
from regspec.reports.plots import KINDS, plot
from tests.results import hostile
from tests.results.samples import TERMS, mixed, wide

DATA = mixed()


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
        (f"y ~ {TERMS}", "coef residuals"),
        ("y ~ 1 | validate=cv(3)", "residuals"),
        (f"y ~ 0 + {TERMS} | select=backward(criterion=pvalue) | weights=w", "path coef residuals"),
        (f"y ~ {TERMS} | reduce=pls | validate=cv(3)", "path criterion coef residuals stability"),
        (f"y ~ {TERMS} | penalty=ridge(lambda=c(0, 1, Inf))", "path criterion coef residuals"),
        (f"visits ~ {TERMS} | family=poisson | penalty=lasso(0.1) | validate=holdout", "coef residuals"),
        (f"ill ~ {TERMS} | select=stepwise | infer=naive | validate=bootstrap(5)", " ".join(KINDS)),
        ("ill ~ 1", "residuals roc calibration"),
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
        ("y ~ a", "residual", "Did you mean residuals"),
    ],
)
def test_a_refusal_says_why(spec, kind, cause):
    with pytest.raises(regspec.RegspecError, match=cause):
        plot(regspec.fit(spec, DATA), kind)


def test_a_saved_model_draws_what_needs_no_rows(tmp_path):
    regspec.fit(f"ill ~ {TERMS} | select=forward | validate=cv(3)", DATA).save(tmp_path / "model.json")
    loaded = regspec.load(tmp_path / "model.json")
    assert list(drawn(loaded)) == ["path", "criterion", "coef", "stability"]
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


def test_odds_ratios_are_per_standard_deviation_or_per_level():
    fit = regspec.fit("ill ~ a + g", DATA.assign(a=10 * DATA.a))
    figure = plot(fit, "coef")
    limits = dict(zip(row_names(figure), figure.axes[0].collections[0].get_segments(), strict=True))
    for name, step in {"a": 10 * DATA.a.std(ddof=1), "g[q]": 1}.items():
        np.testing.assert_allclose(
            limits[name][:, 0], np.exp(step * fit.table().loc[name, ["lower", "upper"]])
        )


def test_the_roc_curve_is_held_out_where_it_can_be_and_says_when_it_is_not():
    apparent = regspec.fit(f"ill ~ {TERMS} | weights=w", DATA)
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
