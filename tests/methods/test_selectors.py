"""MCP, SCAD, factors, signs and adaptive weights, as a user writes them."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize

import regspec
from regspec.errors import ConvergenceError, DataError, SpecError
from regspec.solvers.descent import driver
from tests.responses import KINDS, columns_of


def study(n=120, p=6, kind="gaussian", seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) + 0.5 * random.normal(size=(n, 1))
    frame = pd.DataFrame(x * random.uniform(0.5, 20, p)).add_prefix("x")
    return frame.assign(**columns_of(kind, x[:, :3] @ [1, -0.7, 0.4], random))


def standardised(frame, coef):
    return coef.drop("(Intercept)", errors="ignore") * frame.filter(like="x").std(ddof=0)


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_orthonormal_columns_follow_the_published_thresholding_rules(penalty):
    z = np.array([0.5, -1.5, 2.5, -3.3, 5])
    x = np.linalg.qr(np.column_stack([np.ones(20), np.random.default_rng(0).normal(size=(20, 5))]))[0][:, 1:]
    frame = pd.DataFrame(x * 20**0.5).add_prefix("x").assign(y=x * 20**0.5 @ z)
    soft = np.sign(z) * np.maximum(np.abs(z) - 1, 0)
    expected = {
        "mcp": np.where(np.abs(z) <= 3, soft / (1 - 1 / 3), z),
        "scad": np.select([np.abs(z) <= 2, np.abs(z) <= 3.7], [soft, (2.7 * z - np.sign(z) * 3.7) / 1.7], z),
    }
    found = regspec.fit(f"y ~ . | penalty={penalty}(lambda=1)", frame).coef
    np.testing.assert_allclose(found.iloc[1:], expected[penalty], atol=1e-9)


@pytest.mark.parametrize("penalty", ["mcp", "scad"])
def test_one_lambda_has_the_minimum_that_the_path_reaches(penalty):
    frame = study(60, 80)
    fit = regspec.fit(f"y ~ . | penalty={penalty}(criterion=size(5))", frame)
    for row in (20, 55, 70):
        alone = regspec.fit(f"y ~ . | penalty={penalty}(lambda={float(fit.path['lambda'].iloc[row])})", frame)
        np.testing.assert_allclose(alone.coef, fit.path_coef.iloc[row], atol=1e-6)


def test_a_factor_is_a_change_of_unit_and_only_glmnet_rescales_them():
    frame = study()
    spread = frame.filter(like="x").std(ddof=0) * [0.2, 1, 1, 3, 3, 1]
    scaled = (frame.filter(like="x") / spread).assign(y=frame["y"])
    factors = "factors=c(x0=0.2, x3=3, x4=3)"
    for objective, strength in ("mean", 0.05), ("glmnet", 0.05 * 6 / 9.2):
        found = regspec.fit(f"y ~ . | penalty=lasso(0.05, {factors}, objective={objective})", frame)
        expected = regspec.fit(f"y ~ . | penalty=lasso({strength}, standardize=false)", scaled)
        np.testing.assert_allclose(found.fitted, expected.fitted, atol=1e-7)


@pytest.mark.parametrize("penalty", ["lasso", "ridge", "mcp"])
def test_signs_with_hardly_any_penalty_are_non_negative_least_squares(penalty):
    frame = study()
    centred = frame - frame.mean()
    expected = optimize.nnls(centred.drop(columns="y"), centred["y"])[0]
    found = regspec.fit(f"y ~ . | penalty={penalty}(lambda=1e-9) | positive=.", frame).coef
    assert 0 < np.count_nonzero(expected) < 6
    np.testing.assert_allclose(found.iloc[1:], expected, atol=1e-8)


def test_ever_more_columns_may_press_against_their_bound():
    random = np.random.default_rng(0)
    basis = 10 * np.linalg.qr(np.c_[np.ones(100), random.normal(size=(100, 99))])[0]
    wanted, shared, noise = basis[:, 1], basis[:, 2], basis[:, 3:] @ random.normal(size=(97, 900)) / 10
    x = np.c_[wanted, noise + np.outer(shared, np.geomspace(0.01, 1, 900))]
    frame = pd.DataFrame(x).add_prefix("x").assign(y=wanted - 3 * shared)
    fit = regspec.fit("y ~ . | penalty=lasso(grid(0.01, 1, 100), criterion=size(1)) | positive=.", frame)
    assert fit.terms == ["x0"]
    assert fit.coef["x0"] == pytest.approx(1 - 0.01)


def adaptive_by_hand(formula, frame, pilot, options):
    sizes = standardised(frame, regspec.fit(formula + pilot, frame).coef).abs()
    factors = ", ".join(f"{name}={1 / size if size else 1e12}" for name, size in sizes.items())
    return regspec.fit(f"{formula} | penalty=lasso({options}, factors=c({factors}))", frame)


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize(
    ("adaptive", "pilot", "p"),
    [("plain", "", 6), ("true", " | penalty=ridge", 6), ("true", " | penalty=lasso", 90)],
)
def test_adaptive_factors_are_the_reciprocals_of_the_pilot(kind, adaptive, pilot, p):
    frame, formula = study(p=p, kind=kind), KINDS[kind][1].format('cols("x*")')
    found = regspec.fit(f"{formula} | penalty=lasso(0.01, adaptive={adaptive})", frame)
    assert 0 < len(found.terms) < 10
    np.testing.assert_allclose(found.coef, adaptive_by_hand(formula, frame, pilot, 0.01).coef, atol=1e-5)


def test_every_fold_fits_its_own_pilot():
    frame, formula = study().assign(fold=np.arange(120) % 3), 'y ~ cols("x*")'
    fit = regspec.fit(
        f"{formula} | penalty=lasso([1, 0.02], adaptive=plain, criterion=cv(folds=fold))", frame
    )
    errors = [
        held["y"] - adaptive_by_hand(formula, frame.drop(held.index), "", 0.02).predict(held)
        for _, held in frame.groupby("fold")
    ]
    assert fit.path["score"].iloc[1] == pytest.approx(np.mean(np.square(errors)))


def test_a_grouped_adaptive_fit_does_not_depend_on_the_baseline():
    frame = (
        study()
        .assign(g=lambda frame: pd.qcut(frame["x0"], 3, labels=[*"abc"]).astype(str))
        .drop(columns="x0")
    )
    spec = "y ~ . | penalty=lasso(0.05, adaptive=plain, grouped=true)"
    fits = [regspec.fit(spec, data) for data in (frame, frame.replace({"g": {"a": "z"}}))]
    assert "g" in fits[0].terms
    np.testing.assert_allclose(fits[0].fitted, fits[1].fitted, atol=1e-7)


def test_the_selectors_keep_the_signal_with_under_a_third_of_the_lassos_false_terms():
    false = dict.fromkeys(["lasso", "mcp", "scad", "lasso(adaptive=true)", "lasso(criterion=stability)"], 0)
    signal = {f"x{column}" for column in range(5)}
    for seed in range(3):
        random = np.random.default_rng(seed)
        x = random.normal(size=(120, 300))
        frame = pd.DataFrame(x).add_prefix("x").assign(y=x[:, :5].sum(axis=1) + random.normal(0, 0.7, 120))
        for penalty in false:
            terms = set(regspec.fit(f"y ~ . | penalty={penalty}", frame).terms)
            assert signal <= terms
            false[penalty] += len(terms - signal)
    assert max(list(false.values())[1:]) < false["lasso"] / 3


@pytest.mark.parametrize(
    ("clauses", "error", "words"),
    [
        ("penalty=mcp(gamma=1)", SpecError, "above 1"),
        ("penalty=scad(gamma=2)", SpecError, "above 2"),
        ("penalty=mcp(bound=2)", SpecError, "not an option"),
        ("penalty=mcp(standardize=false)", SpecError, "standardised columns"),
        ("penalty=enet(0, adaptive=true)", SpecError, "alpha above 0"),
        ("penalty=lasso(adaptive=plain) | rows=(x0 > 25)", DataError, "adaptive=true"),
        ("penalty=lasso(grouped=true) | positive=g", DataError, "Take g out"),
    ],
)
def test_what_has_no_meaning_is_refused(clauses, error, words):
    with pytest.raises(error, match=words):
        regspec.fit(f"y ~ . | {clauses}", study().assign(g=[*"abc"] * 40))


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(driver, "follow_path", lambda *_: driver.STUCK)
    with pytest.raises(ConvergenceError, match="did not converge"):
        regspec.fit("y ~ . | penalty=lasso", study())


@pytest.mark.parametrize("kind", ["binomial", "poisson", "cox"])
def test_a_concave_penalty_never_reports_a_coefficient_that_stands_for_infinity(kind):
    frame, formula = study(kind=kind), KINDS[kind][1].format('cols("x*") + rare')
    frame["rare"] = 1.0 * ((frame["y"] == 0) & (np.arange(120) % 2 == 0))
    with pytest.raises(DataError, match="separation: rare"):
        regspec.fit(f"{formula} | penalty=mcp(lambda=0.01)", frame)
    assert -8 < regspec.fit(f"{formula} | penalty=mcp(lambda=0.01, alpha=0.5)", frame).coef["rare"] < 0


@pytest.mark.parametrize("kind", ["binomial", "multinomial", "cox"])
def test_a_concave_path_ends_before_it_separates_all_rows(kind):
    fit = regspec.fit(KINDS[kind][1].format('cols("x*")') + " | penalty=mcp", study(60, 200, kind))
    assert len(fit.path) < 100 and fit.path["deviance"].min() > 0.05


@pytest.mark.parametrize("kind", ["gaussian", "binomial", "cox"])
@pytest.mark.parametrize("p", [12, 400])
def test_an_empty_pilot_gives_the_empty_model(kind, p):
    frame = study(20, p, kind)
    frame.iloc[:, :p] = 1.0
    fit = regspec.fit(KINDS[kind][1].format('cols("x*")') + " | penalty=lasso(adaptive=true)", frame)
    assert not fit.terms
