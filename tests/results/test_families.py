"""What users get back, for every family."""

import json
import re
from functools import cache

import dask.dataframe as dask
import numpy as np
import pandas as pd
import pytest

import regspec
from regspec.reports.equation import equation
from regspec.reports.json_report import json_report
from regspec.reports.narrative import methods_paragraph
from tests.responses import ALL_KINDS, columns_of

CURVED = "a + ns(b, df=3) + g"
each_family = pytest.mark.parametrize("kind", ALL_KINDS)


@cache
def fitted(kind, terms=CURVED):
    random = np.random.default_rng(5)
    data = pd.DataFrame({"a": random.normal(size=150), "b": random.uniform(20, 80, 150)})
    data["g"] = random.choice(["p", "q"], 150)
    data = data.assign(**columns_of(kind, data.a.to_numpy(), random))
    return regspec.fit(ALL_KINDS[kind][1].format(terms) + " | validate=cv(2)", data), data


@each_family
@pytest.mark.parametrize("terms", [CURVED, "a + b"])
def test_new_rows_get_what_training_rows_got_from_a_saved_model_too(kind, terms, tmp_path):
    fit, data = fitted(kind, terms)
    fit.save(tmp_path / "model.json")
    model = regspec.load(tmp_path / "model.json")
    np.testing.assert_allclose(model.predict(data), fit.fitted, rtol=1e-9)
    np.testing.assert_allclose(model.evaluate(data), fit.validation.metrics.apparent, atol=1e-7)
    for asked in (
        lambda of: of.table(),
        lambda of: of.tests(),
        lambda of: of.predict(data, interval="confidence"),
    ):
        pd.testing.assert_frame_equal(asked(model), asked(fit), check_dtype=False)
    assert model.summary() == fit.summary() and fit._record.family.title in methods_paragraph(model)
    assert model.predict(data[:0]).empty


@each_family
def test_the_parts_of_a_fit_agree(kind):
    fit, _ = fitted(kind)
    table, coef = fit.table(), fit.coef if fit.coef.ndim == 1 else fit.coef.T.stack()
    np.testing.assert_allclose(table.estimate, coef[table.index])
    np.testing.assert_allclose(fit.path_coef.iloc[0], coef)
    np.testing.assert_allclose(np.diag(fit.cov), table.se**2)
    assert (table.lower < table.estimate).all() and (table.estimate < table.upper).all()
    (model,) = json.loads(json_report({"only": fit}, None))["models"]
    assert [row["se"] for row in model["table"].values()] == table.se.tolist()


def by_hand(text, values):
    """Works through the lines of an equation, last first."""
    for name, sum in reversed(re.findall(r"^(\S.*?) = ([−(\d].*(?:\n    [+−].*)*)", text, re.MULTILINE)):
        if name.startswith("Baseline"):
            continue
        for known in sorted(values, key=len, reverse=True):
            sum = re.sub(rf"(?<![\w\[]){re.escape(known)}(?!\w)", f"({values[known]!r})", sum)
        sum = re.sub(r"\((\([^)]*\)[^)]*)\)₊", r"max(\1, 0)", sum)
        values[name] = eval(f"({sum.translate(str.maketrans({'−': '-', '×': '*', '²': '**2', '³': '**3'}))})")
    return values


@pytest.mark.parametrize(
    "curve", ["ns(b, df=4)", "bs(b, df=5)", "bs(b, degree=1, df=3)", "poly(b, 3)", "scale(b)"]
)
@pytest.mark.parametrize("b", [10.0, 47.5, 85.0])
def test_the_equation_gives_the_prediction(curve, b):
    fit, _ = fitted("gaussian", f"a + {curve} + g")
    found = by_hand(equation(fit._record, 100), {"a": 0.7, "b": b, "g[q]": 1})
    assert found["η"] == pytest.approx(fit.predict({"a": [0.7], "b": [b], "g": ["q"]})[0], rel=1e-5)


def test_the_equations_of_classes_and_of_survival_give_their_probabilities():
    row, new = {"a": 0.7, "b": 47.5, "g[q]": 0}, {"a": [0.7], "b": [47.5], "g": ["p"]}
    fits = {kind: fitted(kind)[0] for kind in ("multinomial", "ordinal", "cox")}
    texts = {kind: equation(fit._record, 100) for kind, fit in fits.items()}
    found = {kind: by_hand(text, dict(row)) for kind, text in texts.items()}
    odds = np.exp([found["multinomial"][f"η[{k}]"] for k in range(4)])
    np.testing.assert_allclose(fits["multinomial"].predict(new).iloc[0], odds / odds.sum(), rtol=1e-6)
    thresholds = np.array([found["ordinal"][f"threshold[{k}|{k + 1}]"] for k in range(3)])
    at_most = fits["ordinal"].predict(new).iloc[0].cumsum().iloc[:3]
    np.testing.assert_allclose(at_most, 1 / (1 + np.exp(found["ordinal"]["η"] - thresholds)), rtol=1e-6)
    times, baseline = np.array(re.findall(r"S₀\((\d+)\) = (.*)", texts["cox"]), float).T
    curve = fits["cox"].predict(new, "survival", times=times).iloc[0]
    np.testing.assert_allclose(curve, baseline ** np.exp(found["cox"]["η"]), rtol=1e-5)


@pytest.mark.parametrize("kind", ["multinomial", "ordinal"])
def test_classes_have_a_column_each_and_a_confusion_table(kind, tmp_path, monkeypatch):
    fit, data = fitted(kind)
    probabilities = fit.predict(data.assign(a=data.a.where(data.index != 1)))
    assert list(map(str, probabilities)) == ["0", "1", "2", "3"] and probabilities.loc[1].isna().all()
    assert fit.predict(data, "class").drop(1).tolist() == probabilities.drop(1).idxmax(axis=1).tolist()
    np.testing.assert_allclose(fit.residuals + fit.fitted, pd.get_dummies(data.y), atol=1e-12)
    monkeypatch.setattr("regspec.reports.html.MOST_PLOTTED_MODELS", 0)
    fit.report(tmp_path / "report.html")
    table = (tmp_path / "report.html").read_text("utf-8").split("Confusion table")[1].split("</table>")[0]
    counts = np.array(re.findall(r">(\d+)</td>", table), int).reshape(4, 4)
    assert counts.sum(axis=1).tolist() == np.bincount(data.y.astype(int)).tolist()
    assert counts.trace() / 150 == pytest.approx(fit.validation.metrics.estimate["accuracy"])


def test_data_in_parts_gives_the_same_theta_limits_and_carried_columns():
    fit, data = fitted("negbin", "a + b")
    parts = dask.from_pandas(data, 2)
    other = regspec.fit("y ~ a + b | family=negbin", parts)
    assert dict(other.chosen[["theta", "deviance"]]) == pytest.approx(dict(fit.chosen[["theta", "deviance"]]))
    found = other.predict(parts, interval="confidence", carry=["g"]).compute()
    assert found.pop("g").tolist() == data.g.tolist()
    np.testing.assert_allclose(found, fit.predict(data, interval="confidence"), rtol=1e-6)
