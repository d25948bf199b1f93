from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LassoCV

import regspec
from regspec.data.sources import read
from regspec.design.joint_normal import fit_joint_normal
from regspec.design.preparing import prepare
from tests.frames import mixed


def with_gaps(frame, columns, share=0.2, seed=0):
    random = np.random.default_rng(seed)
    return frame.assign(**{name: frame[name].mask(random.random(len(frame)) < share) for name in columns})


def correlated(n, p, seed):
    random = np.random.default_rng(seed)
    x = random.normal(size=(n, p)) + random.normal(size=(n, 1))
    frame = pd.DataFrame(x).add_prefix("x")
    return with_gaps(frame, frame.columns, 0.15, seed).assign(
        y=x[:, :4] @ [1, 1, -1, 1] + random.normal(size=n)
    )


WHOLE = mixed()[["y", "a", "b", "c", "g", "h"]]
GAPPY = with_gaps(WHOLE, ["a", "b", "g"])


def training_set(sample, held):
    training = sample.design.take(sample.design.training_rows(held))
    return training.preprocessing().for_fitting(training)


def by_median(training, frame):
    return frame.fillna({**training[["a", "b", "c"]].median(), "g": "z"})


def test_the_median_fills_the_columns_before_they_are_transformed():
    formula = "y ~ ns(a, df=2) + exp(b) * c + g"
    fit = regspec.fit(f"{formula} | missing=impute(median)", GAPPY)
    np.testing.assert_allclose(fit.coef, regspec.fit(formula, by_median(GAPPY, GAPPY)).coef)
    assert "g[(missing)]" in fit.coef


def test_every_fold_learns_its_own_imputation_and_transforms():
    formula, frame = "y ~ ns(a, df=2) + b * c + g", GAPPY.assign(fold=np.arange(120) % 4)
    errors = []
    for fold in range(4):
        training, held = frame[frame.fold != fold], frame[frame.fold == fold]
        errors += list(
            held.y - regspec.fit(formula, by_median(training, training)).predict(by_median(training, held))
        )
    spec = f"{formula} | missing=impute(median)"
    validated = regspec.fit(f"{spec} | validate=cv(fold)", frame).validation
    np.testing.assert_allclose(validated.metrics.loc["rmse", "estimate"], np.sqrt(np.mean(np.square(errors))))
    tuned = regspec.fit(f"{spec} | penalty=ridge(c(0, 1), criterion=cv(fold))", frame).path
    np.testing.assert_allclose(tuned.score[tuned["lambda"] == 0], np.mean(np.square(errors)))


@pytest.mark.parametrize("by", ["regression", "median"])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ poly(a, 2) * g + I(b - mean(c))"])
def test_held_out_rows_and_the_response_change_nothing_that_a_training_set_learns(formula, by):
    held = np.arange(0, 120, 3)
    changed = GAPPY.assign(y=GAPPY.y[::-1].to_numpy())
    changed.loc[held, ["a", "b", "c"]] = with_gaps(WHOLE[["a", "b", "c"]] * 3 + 5, "abc", 0.5, 1).loc[held]
    changed.loc[held, "g"] = "q"

    def learnt(frame):
        sample = prepare(regspec.parse(f"{formula} | missing=impute({by})"), read(frame)).sample
        designs = training_set(sample, held), sample.design.splits([held])[0].training()
        return [rows.x * rows.model.unit + rows.model.centre for rows in designs]

    np.testing.assert_allclose(learnt(changed), learnt(GAPPY), atol=1e-12)


@pytest.mark.parametrize("shape", [(200, 8), (20, 60)])
def test_an_imputed_number_is_its_conditional_mean(shape):
    x = correlated(*shape, seed=1).drop(columns="y").to_numpy()
    joint = fit_joint_normal(x, np.ones(len(x)))
    covariance = np.linalg.inv(np.eye(shape[1]) - joint.loadings.T @ joint.loadings)
    for row, filled in zip(
        (x - joint.mean) / joint.scale, (joint.filled(x) - joint.mean) / joint.scale, strict=True
    ):
        seen = ~np.isnan(row)
        expected = covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], row[seen])
        np.testing.assert_allclose(filled, expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore::regspec.RegspecWarning")
def test_it_predicts_as_well_as_iterative_imputation():
    ours = theirs = 0
    for seed in range(3):
        frame = correlated(1200, 8, seed)
        training, held, x = frame[:200], frame[200:], frame.columns[:-1]
        imputer = IterativeImputer(max_iter=5).fit(training[x])
        lasso = LassoCV().fit(imputer.transform(training[x]), training.y)
        theirs += np.mean((held.y - lasso.predict(imputer.transform(held[x]))) ** 2)
        ours += np.mean(
            (held.y - regspec.fit("y ~ . | penalty=lasso | missing=impute", training).predict(held)) ** 2
        )
    assert ours < 1.015 * theirs


def test_a_saved_model_fills_columns_that_had_no_gaps(tmp_path):
    frame = WHOLE.assign(twin=2 * WHOLE.a + 0.01 * WHOLE.c)
    fit = regspec.fit("y ~ a + twin + g | missing=impute | select=forward(size(3)) | keep=a + g", frame)
    fit.save(tmp_path / "model.json")
    model, commonest = regspec.load(tmp_path / "model.json"), frame.g.mode()[0]
    np.testing.assert_allclose(model.predict(frame.assign(a=np.nan)), fit.predict(frame), atol=0.05)
    np.testing.assert_allclose(model.predict(frame.assign(g=None)), fit.predict(frame.assign(g=commonest)))
    assert model.predict({"a": [np.nan], "g": ["p"]}).notna().all()


def test_an_imputer_of_other_columns_is_refused():
    blueprint = regspec.fit("y ~ a + b | missing=impute", GAPPY)._record.blueprint
    with pytest.raises(ValueError, match="does not match"):
        replace(blueprint, imputer=replace(blueprint.imputer, names=("a", "c")))


def test_new_rows_are_filled_as_the_training_rows_were_and_each_by_itself():
    fit = regspec.fit("y ~ a * g + b + c + h | missing=impute", GAPPY)
    np.testing.assert_allclose(fit.predict(GAPPY), fit.fitted)
    np.testing.assert_allclose(fit.predict(GAPPY[7:19]), fit.fitted[7:19])


def test_only_predictors_are_imputed():
    frame = with_gaps(GAPPY.assign(w=1.0), ["y", "w", "c"], 0.05, 3)
    fit = regspec.fit("y ~ a + c + offset(c) | weights=w | missing=impute", frame)
    assert fit.n == len(frame.dropna(subset=["y", "w", "c"]))
    assert fit.predict(frame).isna().tolist() == frame.c.isna().tolist()


def test_imputed_values_suit_the_calculations_that_take_them():
    frame = with_gaps(
        WHOLE.assign(e=np.exp(2 * WHOLE.a), code=(WHOLE.b > 0) + 1, on=WHOLE.c > 0), ["e", "code", "on"]
    )
    spec = "y ~ a + log(e) + is.na(e) + relevel(code, ref=2) + factor(on & b > 0) | missing=impute"
    fit = regspec.fit(spec, frame.astype({"on": "boolean"}))
    assert (fit.n, len(fit.coef)) == (120, 6)


@pytest.mark.parametrize("missing", ["impute | validate=cv(3)", "multiple(2)"])
def test_the_units_of_a_column_do_not_matter(missing):
    spec, frame = f"y ~ a + b + g | cluster=who | missing={missing}", GAPPY.assign(who=np.arange(120) // 4)
    wild = frame.assign(a=1e160 * frame.a, b=1e-160 * frame.b)
    np.testing.assert_allclose(regspec.fit(spec, wild).fitted, regspec.fit(spec, frame).fitted, atol=1e-6)


def test_counts_are_repeated_rows():
    counts = np.arange(120) % 3 + 1
    spec = "y ~ a + b + g | missing=impute(median)"
    repeated = regspec.fit(spec, GAPPY.loc[GAPPY.index.repeat(counts)])
    np.testing.assert_allclose(
        regspec.fit(f"{spec} | weights=counts(n)", GAPPY.assign(n=counts)).coef, repeated.coef
    )


def test_a_sparse_design_is_relearnt_as_a_dense_one_is(monkeypatch):
    frame, held = GAPPY.assign(site=np.arange(120) % 60), np.arange(20)
    spec, found = regspec.parse("y ~ a + b + factor(site) | penalty=lasso | missing=impute"), []
    for cells in (0, np.inf):
        monkeypatch.setattr("regspec.design.preparing.LEAST_SPARSE_CELLS", cells)
        rows = training_set(prepare(spec, read(frame)).sample, held)
        assert rows.sparse == (not cells)
        found.append(rows.dense(np.arange(rows.p)) * rows.model.unit + rows.model.centre)
    np.testing.assert_allclose(*found, atol=1e-12)


def test_losing_most_rows_must_be_asked_for():
    frame = with_gaps(WHOLE, "abc", 0.3)
    with pytest.raises(
        regspec.DataError, match=r"of 120, for missing values in \w \(.*impute.*multiple.*drop"
    ):
        regspec.fit("y ~ .", frame)
    assert regspec.fit("y ~ . | missing=drop", frame).n == len(frame.dropna()) < 60


@pytest.mark.parametrize(
    ("clauses", "words"),
    [
        ("missing=multiple | positive=a", "missing=impute"),
        ("missing=impute | se=robust", "missing=multiple"),
        ("missing=impute | select=forward | infer=split", "missing=multiple"),
        ("missing=multiple(1001)", "1,000"),
    ],
)
def test_each_kind_points_to_the_other(clauses, words):
    with pytest.raises(regspec.SpecError, match=words):
        regspec.parse(f"y ~ . | {clauses}")
