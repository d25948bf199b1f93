"""Huber's and quantile fits are those of R, of a linear programme, and of their own defining equations."""

import json
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import regspec

ROOT = Path(__file__).parents[2]
FROM_R = json.loads((ROOT / "tests/references/robust.json").read_text())
DIABETES = pd.read_csv(ROOT / "examples/data/diabetes.csv").assign(copies=1 + np.arange(1, 443) % 3)
K = 1.345
each_family = pytest.mark.parametrize("family", ["huber", "quantile(0.7)"])


@pytest.mark.parametrize("family", FROM_R)
def test_a_plain_fit_is_that_of_rlm_or_rq(family):
    fit = regspec.fit(f"progression ~ age + sex + bmi + blood_pressure | family={family}", DIABETES)
    expected = FROM_R[family]
    np.testing.assert_allclose(fit.coef, expected["coef"], rtol=1e-8)
    if "scale" in expected:
        assert fit.chosen["scale"] == pytest.approx(expected["scale"], rel=1e-8)
    else:
        # quantreg does not count the scale as a parameter.
        assert fit.chosen["AIC"] == pytest.approx(expected["AIC"] + 2, rel=1e-10)


def awkward(columns, response, n, seed=0):
    """Return a frame, its matrix with the intercept, and its formula."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, 4))
    if columns == "binary":
        x = 1.0 * (x > 0)
    elif columns == "skewed":
        x = np.exp(2 * x)
    elif columns == "nearly equal":
        x[:, 1] = x[:, 0] + 1e-4 * x[:, 1]
    elif columns == "rare":
        x[:, 0] = np.arange(n) < 2
    y = x @ [1, -1, 0.5, 0] + random.standard_t(2, n)
    if response == "tied":
        y = y.round()
    elif response == "often 0":
        y = np.maximum(y, 0)
    elif response == "wild":
        y[5] = 1e7
    frame = pd.DataFrame(x, columns=list("abcd")).assign(y=y, w=random.integers(1, 4, n))
    return frame, np.column_stack([np.ones(n), x]), "y ~ a + b + c + d"


def pinball(residuals, tau):
    return np.maximum(tau * residuals, (tau - 1) * residuals)


def least_pinball(x, y, weights, tau):
    """Solve the dual linear programme, and return the loss of the coefficients that it implies."""
    bounds = np.outer(weights, [tau - 1, tau])
    beta = -optimize.linprog(-y, A_eq=x.T, b_eq=np.zeros(x.shape[1]), bounds=bounds).eqlin.marginals
    return weights @ pinball(y - x @ beta, tau)


each_column = pytest.mark.parametrize("columns", ["normal", "binary", "skewed", "nearly equal", "rare"])
each_response = pytest.mark.parametrize("response", ["smooth", "tied", "often 0", "wild"])


@each_column
@each_response
@pytest.mark.parametrize(("n", "tau"), [(30, 0.5), (1300, 0.25), (1300, 0.98)])
def test_a_quantile_has_the_least_loss_however_its_rows_are_ordered_or_counted(columns, response, n, tau):
    frame, x, formula = awkward(columns, response, n)
    fit = regspec.fit(f"{formula} | family=quantile({tau}) | weights=counts(w)", frame)
    loss = frame.w @ pinball(frame.y - fit.predict(frame), tau)
    assert loss == pytest.approx(least_pinball(x, frame.y.to_numpy(), frame.w.to_numpy(), tau), rel=1e-9)
    assert fit.chosen["deviance"] == pytest.approx(2 * loss)
    written_out = frame.loc[frame.index.repeat(frame.w)].sample(frac=1, random_state=0)
    other = regspec.fit(f"{formula} | family=quantile({tau})", written_out)
    np.testing.assert_allclose(other.predict(frame), fit.predict(frame), rtol=1e-6, atol=1e-6)


@each_column
@each_response
def test_hubers_fit_solves_the_equations_of_proposal_2(columns, response):
    frame, x, formula = awkward(columns, response, 200)
    fit = regspec.fit(f"{formula} | family=huber | weights=counts(w)", frame)
    clipped = ((frame.y - fit.predict(frame)) / fit.chosen["scale"]).clip(-K, K)
    np.testing.assert_allclose((frame.w * clipped) @ x / np.linalg.norm(x, axis=0), 0, atol=1e-6)
    expected_square = stats.norm.expect(lambda z: min(z * z, K * K), points=[-K, K], lb=-12, ub=12)
    assert frame.w @ clipped**2 == pytest.approx((frame.w.sum() - 5) * expected_square)


def test_hubers_fit_passes_through_a_majority_of_exact_rows():
    x = np.arange(40.0)
    y = np.where(x % 8 == 3, 500.0, 1 + 2 * x)
    fit = regspec.fit("y ~ x | family=huber", {"x": x, "y": y})
    np.testing.assert_allclose(fit.coef, [1, 2], atol=1e-6)
    assert fit.chosen["scale"] == 0
    assert "the scale is 0" in fit.notes[0]


def test_with_no_wild_row_huber_is_least_squares_under_every_method():
    frame, _, formula = awkward("normal", "smooth", 80)
    for method in ["se=HC1", "se=robust", "se=classical", "cluster=d0"]:
        data = frame.assign(d0=np.arange(80) % 10)
        robust = regspec.fit(f"{formula} | family=huber(k=1000) | {method}", data)
        plain = regspec.fit(f"{formula} | {method}", data)
        pd.testing.assert_frame_equal(robust.table(), plain.table(), rtol=1e-7)
    for method in [
        "penalty=ridge(0.3)",
        "reduce=pls(2)",
        "reduce=pcr(2)",
        "select=subset(size(2), ridge=0.1)",
    ]:
        robust = regspec.fit(f"{formula} | family=huber(k=1000) | {method}", frame)
        np.testing.assert_allclose(robust.coef, regspec.fit(f"{formula} | {method}", frame).coef, atol=1e-6)
    lasso = regspec.fit(f"{formula} | family=huber(k=1000) | penalty=lasso(0.1)", frame)
    plain = regspec.fit(f"{formula} | penalty=lasso({0.1 * lasso.chosen['scale']})", frame)
    np.testing.assert_allclose(lasso.coef, plain.coef, atol=1e-6)


def test_the_best_subset_of_a_quantile_is_the_best_of_all():
    frame, x, formula = awkward("normal", "smooth", 60)
    scores = {}
    for size in range(5):
        for chosen in combinations(range(1, 5), size):
            loss = least_pinball(x[:, [0, *chosen]], frame.y.to_numpy(), np.ones(60), 0.3)
            terms = tuple("abcd"[column - 1] for column in chosen)
            scores[terms] = 120 * (1 + np.log(loss / 60) - np.log(0.21)) + np.log(60) * (size + 2)
    fit = regspec.fit(f"{formula} | family=quantile(0.3) | select=subset(top=16)", frame)
    assert tuple(fit.terms) == min(scores, key=scores.get)
    np.testing.assert_allclose(fit.models["score"], sorted(scores.values()), rtol=1e-9)


def test_hubers_candidates_share_the_full_models_scale_and_the_chosen_one_has_its_own():
    frame, x, formula = awkward("normal", "wild", 60)
    corner = K * regspec.fit(f"{formula} | family=huber", frame).chosen["scale"]

    def least_deviance(columns):
        def residuals(beta):
            return frame.y - x[:, [0, *columns]] @ beta

        tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}
        start = np.zeros(len(columns) + 1)
        return 2 * optimize.least_squares(residuals, start, loss="huber", f_scale=corner, **tight).cost

    best = [min(map(least_deviance, combinations(range(1, 5), size))) for size in range(5)]
    fit = regspec.fit(f"{formula} | family=huber | select=subset(size(4))", frame)
    np.testing.assert_allclose(fit.path["deviance"], best, atol=1e-3, rtol=0)
    two = fit.at(size=2)
    plain = regspec.fit(f"y ~ {' + '.join(two.terms)} | family=huber", frame)
    np.testing.assert_allclose(two.predict(frame), plain.predict(frame), atol=1e-8)
    assert two.chosen["scale"] == pytest.approx(plain.chosen["scale"])


@each_family
def test_a_lasso_meets_the_conditions_of_its_stated_objective(family):
    frame, x, formula = awkward("normal", "wild", 300)
    fit = regspec.fit(f"{formula} | family={family} | penalty=lasso(0.05)", frame)
    residuals = (frame.y - fit.predict(frame)).to_numpy()

    def scores(shift):
        moved = residuals - shift
        if family == "huber":
            return np.clip(moved / fit.chosen["scale"], -K, K)
        return 0.2 + moved / np.hypot(moved, fit.chosen["bandwidth"]) / 2

    # A quantile's intercept is set afterwards, so that just the right share of the rows is below the fit.
    shift = optimize.brentq(lambda by: scores(by).sum(), -5, 5, xtol=1e-13)
    if family == "huber":
        assert shift == pytest.approx(0, abs=1e-7)
    else:
        assert np.sort(residuals)[209] == pytest.approx(0, abs=1e-9)
    gradient = scores(shift) @ x[:, 1:] / x[:, 1:].std(axis=0) / 300
    signs = np.sign(fit.coef.to_numpy()[1:])
    assert 0 < np.count_nonzero(signs) < 4
    np.testing.assert_allclose(gradient[signs != 0], 0.05 * signs[signs != 0], rtol=1e-6)
    assert (np.abs(gradient[signs == 0]) <= 0.05).all()


@pytest.mark.parametrize("seed", range(4))
def test_bounds_on_signs_give_the_best_fit_that_keeps_them(seed):
    frame, _, formula = awkward("nearly equal" if seed % 2 else "normal", "smooth", 50, seed)
    losses = []
    for size in range(5):
        for terms in combinations("abcd", size):
            free = regspec.fit(f"y ~ {' + '.join(['1', *terms])} | family=quantile(0.4)", frame)
            if (free.coef.iloc[1:] >= 0).all():
                losses.append(free.chosen["deviance"])
    bounded = regspec.fit(f"{formula} | family=quantile(0.4) | positive=.", frame)
    assert bounded.chosen["deviance"] == pytest.approx(min(losses))

    huber = regspec.fit(f"{formula} | family=huber | positive=.", frame)
    clipped = ((frame.y - huber.predict(frame)) / huber.chosen["scale"]).clip(-K, K)
    assert (huber.coef.iloc[1:] >= 0).all()
    assert (clipped @ frame[list("abcd")] < 1e-6).all()


@each_family
def test_a_factor_of_many_levels_an_offset_and_no_intercept(family):
    random = np.random.default_rng(0)
    levels = np.arange(3000) % 120
    frame = pd.DataFrame({"g": [f"level {level}" for level in levels], "o": random.normal(size=3000)})
    frame["y"] = frame.o + levels % 7 + random.standard_t(3, 3000)
    fit = regspec.fit(f"y ~ g + offset(o) | family={family}", frame)
    other = regspec.fit(f"I(y - o) ~ 0 + g | family={family}", frame)
    np.testing.assert_allclose(fit.predict(frame) - frame.o, other.predict(frame), atol=1e-8)
    if family != "huber":
        expected = (frame.y - frame.o).groupby(frame.g).transform(np.quantile, 0.7, method="inverted_cdf")
        np.testing.assert_allclose(other.predict(frame), expected, atol=1e-8)


def test_a_plain_fit_compiles_nothing():
    script = (
        "import sys, regspec\n"
        "for family in 'huber', 'quantile':\n"
        "    regspec.fit(f'progression ~ . | family={family}', 'examples/data/diabetes.csv').summary()\n"
        "sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=False).returncode == 0


@pytest.mark.parametrize(
    ("clauses", "message"),
    [
        ("family=quantile(1)", "tau"),
        ("family=huber(0)", "k"),
        ("family=huber | penalty=lasso(criterion=cv(metric=deviance))", "metric=mae"),
        ("family=huber | penalty=lasso(criterion=cv(metric=pinball))", "is for quantile"),
        ("family=quantile | select=forward(Cp)", "is for gaussian"),
    ],
)
def test_what_has_no_meaning_is_refused(clauses, message):
    with pytest.raises(regspec.SpecError, match=message):
        regspec.fit(f"progression ~ bmi + blood_pressure | {clauses}", DIABETES)


def test_a_search_converges_on_a_few_tied_rows_that_the_full_model_fits_exactly():
    random = np.random.default_rng(0)
    for n in [2, 3, 4, 5, 6, 8] * 8:
        frame = pd.DataFrame(random.integers(3, size=(n, 2)), columns=["a", "b"]).assign(a=np.arange(n) % 3)
        frame["y"] = 2.0 * frame.a
        fit = regspec.fit("y ~ a + b | family=huber(k=1.345) | select=forward(size(1))", frame)
        np.testing.assert_allclose(fit.fitted, frame.y, atol=1e-5)
