"""How smooths and the dot within bases are written, named, shown, saved and refused."""

import pickle

import numpy as np
import pandas as pd
import pytest

import regspec
from regspec import RegspecError


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((300, 3)), columns=["a", "b", "c"])
    return frame.assign(
        few=rng.integers(0, 9, 300),
        g=rng.choice(["u", "v"], 300),
        y=frame.a**2 + 0.5 * frame.b + 0.5 * rng.standard_normal(300),
    )


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("s(.)", ["s(a)", "s(b)", "s(c)", "few", "g"]),
        ("s(.) - c - g", ["s(a)", "s(b)", "few"]),
        ("s(. - c - g, k=4) + c", ["s(a, k=4)", "s(b, k=4)", "few", "c"]),
        ("s(.) - s(c) - g", ["s(a)", "s(b)", "few"]),
        ("a + s(a)", ["s(a)"]),
        ("s(a, by=g)", ["g", "s(a, by=g)"]),
        ("s(a/2) + s(exp(b))", ["s(a/2)", "s(exp(b))"]),
        ("ns(., df=3) - b - c", ["ns(a, df=3)", "few", "g"]),
        ('scale(cols("b", "few"))', ["scale(b)", "scale(c)", "few"]),
        ("poly(cols(1, 2), 2)", ["poly(a, 2)", "poly(b, 2)"]),
        ('rcs(cols("a*"), 4):g', ["rcs(a, 4):g"]),
    ],
)
def test_terms(data, right, terms):
    fit = regspec.fit(f"y ~ {right}", data)
    assert fit.terms == terms
    np.testing.assert_allclose(regspec.fit(fit.spec, data).coef, fit.coef)


@pytest.mark.parametrize(
    "method",
    [
        "forward",
        "forward(stop=first)",
        "backward",
        "stepwise",
        "hybrid",
        "subset",
        "backward(pvalue(remove=0.01))",
    ],
)
def test_each_search_tells_a_curve_from_a_line_and_nothing(data, method):
    fit = regspec.fit(f"y ~ s(a) + s(b) + s(c) | select={method}", data)
    assert fit.terms == ["s(a)", "b"]
    assert fit.chosen["size"] == 3
    assert fit.table().index.tolist() == ["(Intercept)", "b", "s(a)"]


def test_keep_holds_a_line_or_a_curve(data):
    assert regspec.fit("y ~ s(.) | select=forward | keep=c", data).terms == ["s(a)", "b", "c"]
    assert regspec.fit("y ~ s(.) | select=subset | keep=s(c)", data).terms == ["s(a)", "b", "s(c)"]


def test_double_selection_finds_a_confounder_that_has_no_slope(data):
    rng = np.random.default_rng(1)
    frame = data.assign(d=data.c**2 + 0.3 * rng.standard_normal(300))
    fit = regspec.fit("y ~ d + s(a) + s(c) | select=forward(stop=first) | keep=d | infer=double", frame)
    assert fit.table().attrs["controls"] == ["s(c)"]


def test_a_sign_holds_for_another_term(data):
    bounded = regspec.fit("y ~ s(a) + b | negative=b", data)
    np.testing.assert_allclose(bounded.fitted, regspec.fit("y ~ s(a)", data).fitted, atol=1e-6)


@pytest.mark.parametrize(
    "clauses",
    ["", " + (1 | few)", " | cluster=few", " | select=forward | infer=split", " | missing=multiple(5)"],
)
def test_tables_and_saved_models_have_a_row_for_each_smooth(data, clauses, tmp_path):
    gappy = data.assign(b=data.b.mask(data.index % 20 == 0))
    fit = regspec.fit(f"y ~ s(a, k=5) + b{clauses}", gappy)
    assert fit.table().index.tolist() == ["(Intercept)", "b", "s(a, k=5)"]
    tests = fit.tests()
    assert tests.index.tolist() == ["s(a, k=5)", "b"]
    assert 2 < tests.edf.iloc[0] < 4
    assert tests.p.iloc[0] == fit.table().p.iloc[-1] < 0.01
    assert "s(a, k=5)[" not in fit.summary()

    fit.save(tmp_path / "model.json")
    for again in (regspec.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(again.table(), fit.table())
        pd.testing.assert_frame_equal(again.tests(), tests, check_dtype=False)
        pd.testing.assert_frame_equal(
            again.predict(data, interval="confidence"), fit.predict(data, interval="confidence")
        )


def test_the_effects_plot_has_a_band_for_each_curve(data):
    (axes,) = regspec.fit("y ~ s(a)", data).plot("effects").axes[:1]
    (band,) = axes.collections
    x, y = axes.lines[0].get_data()
    np.testing.assert_allclose(y, np.square(x), atol=0.5)
    assert band.get_paths()[0].contains_points(np.column_stack([x, y])[1:-1]).all()


def test_few_values_give_fewer_knots_and_a_note(data):
    fit = regspec.fit("y ~ s(few)", data)
    assert len(fit.coef) == 9
    assert any("s(few) has 9 knots" in note for note in fit.notes)


def test_a_curve_that_separates_the_outcomes_gets_a_note(data):
    assert any("separate" in note for note in regspec.fit("I(abs(a) > 1) ~ s(a)", data).notes)


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("s(g)", "labels"),
        ("s(a > 0)", "3 or more distinct"),
        ("s(a, k=2)", "k= takes"),
        ('s(a, bs="tp")', "bs= takes cr"),
        ("s(a, b)", "no place"),
        ("s(a, by=a)", "another column"),
        ("s(a) * g", "by=g"),
        ("abs(s(a))", "a term of its own"),
        ("te(a, b)", "smooth of one column"),
        ("rcs(a, 2)", "from 3"),
        ("s(a) | positive=s(a)", "rise and fall"),
        ("s(a) | family=huber", "likelihood"),
        ("s(a) | select=forward(Cp)", "no meaning"),
        ("s(a) | reduce=pls", "reduce="),
    ],
)
def test_refusals(data, right, words):
    with pytest.raises(RegspecError, match=words):
        regspec.fit(f"y ~ {right}", data)


def test_a_sign_is_refused_among_classes_as_it_is_without_a_smooth(data):
    with pytest.raises(RegspecError, match="cannot be bounded"):
        regspec.fit("I(few %% 3) ~ s(a) + b | family=multinomial | positive=b", data)
