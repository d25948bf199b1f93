"""infer= is a fit of its own."""

import numpy as np
import pandas as pd
import pytest

import regspec
from tests.responses import ALL_KINDS, columns_of


def frame_of(kind):
    """x0 predicts the kept d, and x1 the response. g's second level goes with x2."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(300, 5))).add_prefix("x")
    frame["d"] = 1000 * (frame["x0"] + random.normal(size=300) / 2)
    frame["g"] = np.where(
        frame["x2"] + random.normal(size=300) / 2 > 0.5, "b", random.choice(["a", "c"], 300)
    )
    return frame.assign(**columns_of(kind, 1.5 * frame["x1"].to_numpy(), random))


RIGHT = "d + g + x0 + x1 + x2 + x3 + x4"


@pytest.mark.parametrize("infer", ["split", "double", "naive"])
@pytest.mark.parametrize("recipe", ["select=forward", "penalty=lasso"])
def test_it_never_changes_the_model(recipe, infer):
    frame, spec = frame_of("gaussian"), f"y ~ {RIGHT} | keep=d | {recipe}"
    with_it, without = regspec.fit(f"{spec} | infer={infer}", frame), regspec.fit(spec, frame)
    pd.testing.assert_series_equal(with_it.coef, without.coef)
    assert with_it.terms == without.terms
    assert with_it._record.errors.n == (150 if infer == "split" else 300)
    pd.testing.assert_frame_equal(regspec.fit(with_it.spec, frame).table(), with_it.table())


@pytest.mark.parametrize(
    "kind", ["gaussian", "binomial", "negbin", "multinomial", "ordinal", "cox", "intervals"]
)
def test_double_selection_reports_the_kept_terms_of_the_robust_fit_of_the_union(kind):
    frame, spec = frame_of(kind), ALL_KINDS[kind][1]
    fit = regspec.fit(f"{spec.format(RIGHT)} | keep=d + g | select=forward | infer=double", frame)
    union = regspec.fit(f"{spec.format('d + g + x0 + x1 + x2')} | se=robust", frame)
    table = fit.table()
    assert set(table.index.get_level_values(-1)) == {"d", "g[b]", "g[c]"}
    np.testing.assert_allclose(table, union.table().loc[table.index], rtol=1e-7)
    np.testing.assert_allclose(fit.tests(), union.tests().loc[["d", "g"]], rtol=1e-7)


def test_a_written_lambda_finds_controls_whatever_the_kept_columns_unit():
    frame, spec = frame_of("gaussian"), f"y ~ {RIGHT} | keep=d | penalty=lasso(0.3) | infer=double"
    for unit in (1, 1e-9):
        assert list(regspec.fit(spec, frame.assign(d=frame["d"] * unit)).table().attrs["controls"]) == ["x0"]


def test_an_interaction_of_the_kept_term_is_no_control():
    frame = frame_of("gaussian")
    fit = regspec.fit(
        "y ~ d * x3 + x0 + x1 | keep=d | penalty=lasso(0.3) | infer=double", frame.assign(x3=frame["x3"] + 9)
    )
    assert list(fit.table().attrs["controls"]) == ["x0"]


@pytest.mark.parametrize("method", ["select=forward", "penalty=lasso(criterion=BIC)"])
def test_controls_predict_the_kept_term_within_strata(method):
    """`site_level` differs only between strata, as does nearly all of the dose and the confounder."""
    rng, site = np.random.default_rng(3), np.arange(400) % 20
    level, other, (own, noise) = *rng.normal(size=(2, 20))[:, site], rng.normal(size=(2, 400))
    frame = {"time": rng.exponential(size=400), "dead": np.ones(400), "site": site, "site_level": level}
    frame |= {"dose": 100 * level + own + noise, "confounder": 100 * other + own}
    formula = "Surv(time, dead) ~ dose + confounder + site_level + strata(site)"
    fit = regspec.fit(f"{formula} | keep=dose | {method} | infer=double", frame)
    assert list(fit.table().attrs["controls"]) == ["confounder"]


def test_double_selection_needs_a_kept_term():
    with pytest.raises(regspec.SpecError, match="name them in keep="):
        regspec.fit("y ~ . | select=forward | infer=double", frame_of("gaussian"))


def test_an_error_in_the_separate_fit_says_where_it_arose():
    frame = frame_of("gaussian").assign(id=np.arange(300) % 12)
    with pytest.raises(regspec.DataError, match=r"infer=split chooses terms on a share.* there are 6"):
        regspec.fit(f"y ~ {RIGHT} | penalty=lasso | cluster=id | infer=split", frame)
