"""fit.tests(), against the fits of the smaller formulas."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import regspec
from tests.responses import KINDS, columns_of

RIGHT = "a * g + ns(b, 3) + c"
# Each term's two models.
PAIRS = {
    "a": ("a + g + ns(b, 3) + c", "g + ns(b, 3) + c"),
    "g": ("a + g + ns(b, 3) + c", "a + ns(b, 3) + c"),
    "c": (RIGHT, "a * g + ns(b, 3)"),
    "a:g": (RIGHT, "a + g + ns(b, 3) + c"),
}


def frame_of(kind, rows=160):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(2, 1, (rows, 3)), columns=["a", "b", "c"])
    frame["g"] = random.choice(list("uvw"), rows)
    signal = (frame["a"] - 2 + np.sin(2 * frame["b"]) / 2).to_numpy()
    frame = frame.assign(**columns_of(kind, signal, random))
    return frame[frame["start"] < frame["stop"]] if "start" in frame else frame


@pytest.mark.parametrize("kind", KINDS)
def test_a_term_is_tested_given_those_that_do_not_contain_it(kind):
    frame, family = frame_of(kind), KINDS[kind][0]
    classical = " | se=classical" if family.sandwich_reason else ""
    fit = regspec.fit(KINDS[kind][1].format(RIGHT) + classical, frame)
    tests, errors = fit.tests(), fit._record.errors

    def expected(*rights):
        fits = [regspec.fit(KINDS[kind][1].format(right), frame) for right in rights]
        df = len(fits[0].table()) - len(fits[1].table())
        if errors.df < np.inf:
            ratio = (fits[1].chosen["deviance"] - fits[0].chosen["deviance"]) / df / errors.dispersion
            return ratio, df, stats.f.sf(ratio, df, len(frame) - len(fit.table()))
        # Negative binomial deviances are each for the model's own θ.
        by = "AIC" if kind == "negbin" else "deviance"
        rise = fits[1].chosen[by] - fits[0].chosen[by] + 2 * df * (by == "AIC")
        return rise, df, stats.chi2.sf(rise, df)

    assert (errors.df < np.inf) == (family.dispersion in ("profiled", "pearson"))
    for term, rights in PAIRS.items():
        np.testing.assert_allclose(tests.loc[term, ["statistic", "df", "p"]], expected(*rights), 1e-6)
    straight = expected(RIGHT, "a * g + b + c")[2]
    np.testing.assert_allclose(tests["p_nonlinear"].dropna(), [straight], 1e-6)


@pytest.mark.parametrize(
    "curve", ["poly(b, 3)", "poly(b + 300, 3, raw=true)", "bs(b, df=3)", "scale(poly(b, 3))"]
)
@pytest.mark.parametrize("kind", ["gaussian", "binomial"])
def test_every_basis_of_the_cubics_gives_the_same_tests(curve, kind):
    frame = frame_of(kind)
    found = regspec.fit(f"y ~ a + {curve}", frame).tests().iloc[1]
    fits = [regspec.fit(f"y ~ a + {right}", frame) for right in ("b + I(b^2) + I(b^3)", "b", "1")]
    full, *others = (each.chosen["deviance"] for each in fits)
    rises, df = np.array(others) - full, np.array([2, 3])
    p = stats.f.sf(rises / df / (full / 155), df, 155) if kind == "gaussian" else stats.chi2.sf(rises, df)
    np.testing.assert_allclose(found[["p_nonlinear", "p"]], p, 1e-5)


@pytest.mark.parametrize("clause", ["se=robust", "cluster=id"])
@pytest.mark.parametrize("kind", ["gaussian", "poisson", "cox"])
def test_under_robust_errors_the_tests_are_walds(kind, clause):
    frame = frame_of(kind).assign(id=np.arange(160) % 20)
    fit = regspec.fit(f"{KINDS[kind][1].format('g + c')} | {clause}", frame)
    levels = ["g[v]", "g[w]"]
    wald = fit.coef[levels] @ np.linalg.solve(fit.cov.loc[levels, levels], fit.coef[levels])
    assert fit.tests().loc["g", "statistic"] == pytest.approx(wald)
    assert fit.tests().loc["c", "p"] == pytest.approx(fit.table().loc["c", "p"])


def test_too_few_clusters_give_no_test_of_a_wide_term():
    fit = regspec.fit("y ~ ns(b, 3) + c | cluster=g", frame_of("gaussian"))
    assert fit.tests()["p"].isna().tolist() == [True, False]


@pytest.mark.parametrize("kind", ["gaussian", "binomial"])
def test_a_term_that_a_later_one_can_stand_in_for_has_no_test(kind):
    frame = frame_of(kind)
    frame["town"] = frame["g"] + np.where(frame["c"] > 2, "1", "2")
    tests = regspec.fit("y ~ g + town + a", frame).tests()
    assert tests["df"].tolist() == [0, 3, 1]
    assert np.isnan(tests.loc["g", "p"])


def test_firths_fit_has_penalised_likelihood_ratios():
    frame = frame_of("binomial", 40)
    x, y = np.c_[np.ones(40), frame["a"], frame["g"] == "v", frame["g"] == "w"], frame["y"].to_numpy()

    def objective(beta):
        eta = x[:, : len(beta)] @ beta
        return (
            2 * (np.logaddexp(0, eta) - y * eta).sum()
            - np.linalg.slogdet(x.T * stats.logistic.pdf(eta) @ x)[1]
        )

    rise = optimize.minimize(objective, np.zeros(2)).fun - optimize.minimize(objective, np.zeros(4)).fun
    fit = regspec.fit("y ~ a + g | family=binomial(firth=true)", frame)
    assert fit.tests().loc["g", "statistic"] == pytest.approx(rise, rel=1e-6)
    assert fit.tests().loc["a", "p"] == pytest.approx(fit.table().loc["a", "p"])


def test_a_saved_model_has_the_tests(tmp_path):
    fit = regspec.fit(f"y ~ {RIGHT}", frame_of("binomial"))
    fit.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(
        regspec.load(tmp_path / "model.json").tests(), fit.tests(), check_dtype=False
    )
