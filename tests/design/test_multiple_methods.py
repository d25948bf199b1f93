"""Under missing=multiple every method chooses one model, which is validated honestly and fills new rows."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logsumexp

import regspec
from tests.design.test_multiple import completed

MULTIPLE = "missing=multiple(3)"


def study(seed, effect=1.0, rows=150):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    eta = effect * (x.a - x.b)
    return x.mask(random.random(x.shape) < 0.2).assign(
        y=eta + random.normal(size=rows),
        event=random.random(rows) < expit(eta),
        time=random.exponential(np.exp(-eta)),
    )


DATA = study(0)
FORMULA = "y ~ a + b + c + d"


def stack():
    return np.vstack(completed(f"{FORMULA} | {MULTIPLE}", DATA)), np.tile(DATA.y, 3)


def test_a_criterion_scores_the_stack_as_the_rows_that_there_really_are():
    x, y = stack()
    fit = regspec.fit(f"{FORMULA} | {MULTIPLE} | select=subset(BIC)", DATA)
    full = np.linalg.lstsq(np.column_stack([np.ones(450), x]), y)[1][0] / 3
    pair = np.linalg.lstsq(np.column_stack([np.ones(450), x[:, :2]]), y)[1][0] / 3
    bic = fit.path.set_index("size")["score"]
    assert bic[4] - bic[2] == pytest.approx(150 * np.log(full / pair) + 2 * np.log(150), rel=1e-6)
    assert fit.n == 150 and list(fit.terms) == ["a", "b"]


def test_the_chosen_model_is_the_mean_of_the_imputations_fits():
    fit = regspec.fit(f"{FORMULA} | {MULTIPLE} | select=forward | infer=naive", DATA)
    designs = (np.column_stack([np.ones(150), x[:, :2]]) for x in np.split(stack()[0], 3))
    mean = np.mean([np.linalg.lstsq(x, DATA.y)[0] for x in designs], axis=0)
    np.testing.assert_allclose(fit.coef[["(Intercept)", "a", "b"]], mean)
    np.testing.assert_allclose(fit.table().estimate, mean)
    assert (fit.table().fmi > 0).all()


def test_a_lasso_meets_its_conditions_on_the_stack():
    x, y = stack()
    coef = regspec.fit(f"{FORMULA} | {MULTIPLE} | penalty=lasso(0.2)", DATA).coef
    slopes = coef.reindex(list("abcd"), fill_value=0).to_numpy()
    gradient = (y - coef.iloc[0] - x @ slopes) @ x / 450 / x.std(axis=0)
    np.testing.assert_allclose(gradient[slopes != 0], 0.2 * np.sign(slopes[slopes != 0]), rtol=1e-5)
    assert (slopes == 0).any() and (np.abs(gradient[slopes == 0]) < 0.2).all()


@pytest.mark.parametrize("response", ["y", "event", "Surv(time, event)"])
def test_steps_by_pvalue_use_the_pooled_tests(response):
    spec = f"{response} ~ a + b + c + d | {MULTIPLE}"
    p = regspec.fit(spec, DATA).tests().p
    kept = regspec.fit(f"{spec} | select=backward(pvalue(remove={p.max() * 1.001}))", DATA)
    cut = regspec.fit(f"{spec} | select=backward(pvalue(remove={p.max() * 0.999}))", DATA)
    assert len(kept.terms) == 4 and p.idxmax() not in cut.terms


def test_a_stack_of_matched_sets_has_the_mean_of_their_conditional_likelihoods():
    frame = DATA.assign(pair=np.arange(150) // 2)
    frame["case"] = frame.y == frame.groupby("pair").y.transform("max")
    spec = f"case ~ a + b + strata(pair) | {MULTIPLE}"
    fit = regspec.fit(f"{spec} | penalty=ridge(0.1)", frame)
    etas = [x @ fit.coef[["a", "b"]].to_numpy() for x in completed(spec, frame)]
    deviances = [2 * (logsumexp(eta.reshape(75, 2), axis=1).sum() - eta[frame.case].sum()) for eta in etas]
    assert fit.chosen["deviance"] == pytest.approx(np.mean(deviances), rel=1e-6)


@pytest.mark.parametrize(
    "clauses",
    [
        "select=hybrid(cv(3))",
        "penalty=mcp(criterion=cv(3))",
        "penalty=lasso(adaptive=true, criterion=BIC)",
        "penalty=lasso(criterion=stability(pairs=3, false=3))",
        "reduce=pls(2)",
        "select=forward | infer=split",
        "penalty=lasso(criterion=BIC) | keep=c | infer=double",
        "select=forward | weights=counts(count) | validate=bootstrap(3)",
        "select=forward | absorb=group",
        "select=forward | family=huber",
    ],
)
def test_every_method_finds_the_true_terms(clauses):
    frame = DATA.assign(count=1 + np.arange(150) % 2, group=np.arange(150) % 10)
    fit = regspec.fit(f"{FORMULA} | {MULTIPLE} | {clauses}", frame)
    np.testing.assert_allclose(fit.coef[["a", "b"]], [1, -1], atol=0.25)
    if "infer" in clauses:
        assert (fit.table().fmi > 0).all() and fit.tests().p.notna().all()


@pytest.mark.parametrize("scheme", ["cv(3)", "bootstrap(6)"])
def test_held_out_rows_are_not_filled_from_their_own_response(scheme):
    random = np.random.default_rng(1)
    x = random.normal(size=400)
    lacking = np.arange(400) % 2 == 0
    frame = pd.DataFrame({"x": np.where(lacking, np.nan, x), "y": x + 0.1 * random.normal(size=400)})
    metrics = regspec.fit(f"y ~ x | {MULTIPLE} | validate={scheme}", frame).validation.metrics
    # Half the rows have nothing to be predicted from, and the others are all but exact.
    expected = np.sqrt((frame.y**2 * lacking).mean())
    np.testing.assert_allclose(metrics.loc["rmse", ["apparent", "estimate"]], expected, rtol=0.06)


def test_a_training_set_that_lacks_a_class_is_imputed_and_scored():
    frame = DATA.assign(kind=np.where(np.arange(150) < 4, "rare", np.where(DATA.event, "yes", "no")))
    frame["held"] = np.arange(150) < 30
    fit = regspec.fit(f"kind ~ a + b | {MULTIPLE} | penalty=ridge(0.05) | validate=holdout(held)", frame)
    assert fit.validation.resamples == 1 and any("lacked an outcome" in note for note in fit.notes)


@pytest.mark.parametrize("training", [DATA, DATA.dropna()])
def test_the_model_predicts_incomplete_rows_and_says_what_it_filled(training, tmp_path):
    fit = regspec.fit(f"y ~ a + b | {MULTIPLE}", training)
    fit.save(tmp_path / "model.json")
    loaded = regspec.load(tmp_path / "model.json")
    new = study(2)
    assert fit.predict(new).notna().all()
    np.testing.assert_allclose(loaded.predict(new), fit.predict(new))
    new.loc[:9, "y"] = np.nan
    gaps = new[10:].isna().sum()
    assert loaded.evaluation(new).filled == {"a": gaps.a, "b": gaps.b}
    with pytest.warns(regspec.RegspecWarning, match=rf"Imputed {gaps.a + gaps.b} missing .* a \({gaps.a}\)"):
        loaded.evaluate(new)
