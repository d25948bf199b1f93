"""Scores, loadings and importance, by their definitions, and the plots of a spectrum."""

import pickle

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.errors import RegspecError
from tests.answers.rows import trial

DATA = trial()
COLUMNS = ["x", "z", "u", "w"]


def spectra(n=40, names=range(900, 1100, 2)):
    random = np.random.default_rng(0)
    peaks = np.exp(-(((np.linspace(0, 1, len(names)) - np.array([[0.2], [0.5], [0.8]])) / 0.1) ** 2))
    amounts = random.normal(size=(n, 3))
    absorbances = amounts @ peaks + 0.02 * random.normal(size=(n, len(names)))
    return pd.DataFrame(absorbances, columns=[f"nm{name}" for name in names]).assign(y=amounts[:, 0])


@pytest.mark.parametrize("method", ["pcr", "pls"])
@pytest.mark.parametrize(
    ("response", "clauses"),
    [
        ("y", ""),
        ("y", "| weights=counts(copies)"),
        ("y", "| absorb=site"),
        ("sick", ""),
        ("grade", "| family=multinomial"),
        ("grade", "| family=ordinal"),
        ("Surv(t, e)", ""),
    ],
)
def test_the_model_is_the_plain_fit_on_its_scores(method, response, clauses):
    fit = regspec.fit(f"{response} ~ x + z + u + w + arm | reduce={method}(2) | keep=arm {clauses}", DATA)
    plain = regspec.fit(f"{response} ~ component1 + component2 + arm {clauses}", DATA.join(fit.scores))
    np.testing.assert_allclose(fit.fitted, plain.fitted, rtol=1e-5)
    assert list(fit.loadings.index) == COLUMNS
    if method == "pls":
        assert np.mean(fit.vip**2) == pytest.approx(1) and fit.vip.idxmax() == "x"


@pytest.mark.parametrize("family", ["huber", "quantile(0.3)"])
def test_a_robust_fit_is_a_combination_of_its_scores(family):
    fit = regspec.fit(f"y ~ x + z + u + w | reduce=pls(2) | family={family}", DATA)
    scores = fit.scores.assign(one=1)
    np.testing.assert_allclose(scores @ np.linalg.lstsq(scores, fit.fitted)[0], fit.fitted)


@pytest.mark.parametrize("method", ["pcr", "pls"])
def test_loadings_are_the_slopes_of_wide_columns_on_uncorrelated_scores(method):
    rows = spectra()
    fit = regspec.fit(f"y ~ . | reduce={method}(3)", rows)
    scaled = ((rows - rows.mean()) / rows.std()).drop(columns="y")
    np.testing.assert_allclose(fit.scores.corr(), np.eye(3), atol=1e-8)
    np.testing.assert_allclose(np.linalg.lstsq(fit.scores, scaled)[0].T, fit.loadings, atol=1e-8)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).loadings, fit.loadings)
    pd.testing.assert_frame_equal(fit.at(components=2).scores, fit.scores.iloc[:, :2])


def test_an_imputed_row_has_one_score():
    spec = "y ~ x + z + u | reduce=pls(1)"
    imputed = regspec.fit(f"{spec} | missing=multiple(3)", DATA.assign(z=DATA.z.where(DATA.w > 0.6)))
    assert imputed.scores.component1.corr(regspec.fit(spec, DATA).scores.component1) > 0.99


def test_a_spectrum_is_drawn_as_curves(tmp_path):
    fit = regspec.fit("y ~ . | reduce=pls(2)", spectra())
    loaded = pickle.loads(pickle.dumps(fit))
    for kind, heights in (("coef", fit.coef[1:]), ("loadings", fit.loadings.component1), ("vip", fit.vip)):
        curve = loaded.plot(kind).axes[0].lines[1]
        np.testing.assert_allclose(curve.get_xydata(), np.column_stack([range(900, 1100, 2), heights]))
    fit.report(tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text()
    assert all(f'alt="{title}' in report for title in ("Scores", "Loadings", "Variable importance"))


def test_columns_numbered_in_turn_are_a_spectrum_only_if_they_run_smoothly():
    smooth = spectra(names=range(1, 101))
    rough = smooth + np.random.default_rng(1).normal(0, 5, smooth.shape)
    titles = [regspec.fit("y ~ . | reduce=pls(2)", rows).plot("coef").get_label() for rows in (smooth, rough)]
    assert ["spectrum" in title for title in titles] == [True, False]


@pytest.mark.parametrize("spec", ["y ~ x + z + u | reduce=pls(1)", "sick ~ x + z + u | reduce=pls(2)"])
def test_named_columns_are_drawn_by_name(spec):
    fit = regspec.fit(spec, DATA.assign(x=DATA.x.where(DATA.w > 1)))
    assert [label.get_text() for label in fit.plot("loadings").axes[0].get_yticklabels()] == ["x", "z", "u"]
    assert [bar.get_width() for bar in fit.plot("vip").axes[0].patches] == sorted(fit.vip, reverse=True)
    points = [line for line in fit.plot("scores").axes[0].lines if line.get_marker() == "o"]
    assert sum(len(line.get_xdata()) for line in points) == fit.n == fit.scores.component1.count()


@pytest.mark.parametrize(
    ("clause", "what", "words"),
    [
        ("penalty=ridge", "scores", "reduce="),
        ("reduce=pcr(1)", "vip", "pls"),
        ("reduce=pls(0)", "loadings", "no comp"),
    ],
)
def test_a_model_without_them_says_so(clause, what, words):
    with pytest.raises(RegspecError, match=words):
        getattr(regspec.fit(f"y ~ x + z | {clause}", DATA), what)
