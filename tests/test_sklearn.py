import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, PoissonRegressor
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import regspec
from regspec import DataError, Fit, SpecError, parse
from regspec.sklearn import SpecClassifier, SpecRegressor, SpecSurvival
from tests.frames import example
from tests.results.samples import mixed

DATA = mixed()
FRAME = DATA[["a", "b", "c", "d"]]
X, y, ILL = FRAME.to_numpy(), DATA.y.to_numpy(), (DATA.ill == "yes").to_numpy()


def checks_that_do_not_apply(estimator):
    reason = "under cross-validation a weighted row is in one fold, and its copies would be in several"
    names = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(names, reason) if estimator.spec.endswith("lasso") else {}


@parametrize_with_checks(
    [
        SpecRegressor(),
        SpecRegressor("y ~ ."),
        SpecClassifier(),
        SpecClassifier("y ~ . | penalty=ridge(0.01)"),
    ],
    expected_failed_checks=checks_that_do_not_apply,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("spec", "peer", "response"),
    [
        ("anything ~ .", LinearRegression(), y),
        ("y ~ .", LinearRegression(), ILL.astype(int)),
        ("y ~ . | penalty=lasso(0.1, standardize=false)", Lasso(0.1, tol=1e-12), y),
        (
            "n ~ . | family=poisson",
            PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-12),
            DATA.visits,
        ),
    ],
)
def test_weighted_fits_match_scikit_learn(spec, peer, response):
    ours = SpecRegressor(spec).fit(X, response, DATA.w)
    peer.fit(X, response, sample_weight=DATA.w)
    np.testing.assert_allclose([ours.intercept_, *ours.coef_], [peer.intercept_, *peer.coef_], atol=1e-7)
    np.testing.assert_allclose(ours.predict(X), peer.predict(X), atol=1e-6)


def test_a_transformed_response_is_predicted_on_the_scale_of_y():
    peer = TransformedTargetRegressor(LinearRegression(), func=np.log, inverse_func=np.exp).fit(X, np.exp(y))
    for function in ("log", "log2", "log10"):
        np.testing.assert_allclose(
            SpecRegressor(f"{function}(y) ~ .").fit(X, np.exp(y)).predict(X), peer.predict(X)
        )
    for function, exact in (("sqrt", (X[:, 0] + 9) ** 2), ("log1p", np.expm1(X[:, 0]))):
        np.testing.assert_allclose(SpecRegressor(f"{function}(y) ~ .").fit(X, exact).predict(X), exact)


@pytest.mark.parametrize(
    ("labels", "family"),
    [
        (("well", "ill"), "binomial"),
        (("well", "ill"), 'binomial(event="ILL")'),
        (("NA", " None"), 'binomial(event=" None")'),
        (("Yes", "no"), "binomial"),
        ((-1.0, 1.0), "binomial(event=-1)"),
        ((1, 2), "binomial(event=2)"),
        ((False, True), "binomial(event=false)"),
    ],
)
def test_probabilities_follow_classes_whichever_is_the_event(labels, family):
    outcome = np.array(labels)[ILL.astype(int)]
    ours = SpecClassifier(f"y ~ . | family={family}").fit(X, outcome)
    peer = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(X, outcome)
    np.testing.assert_array_equal(ours.classes_, peer.classes_)
    np.testing.assert_array_equal(ours.predict(X), peer.predict(X))
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-7)
    np.testing.assert_allclose(ours.coef_, peer.coef_, atol=1e-7)
    np.testing.assert_allclose(ours.intercept_, peer.intercept_, atol=1e-7)


def test_columns_have_their_names_or_are_numbered():
    expected = LinearRegression().fit(X[:, [0, 2]], y).predict(X[:, [0, 2]])
    polars = pl.DataFrame(X, list("abcd"))
    for spec, data in (("y ~ x0 + x2", X), ("y ~ x0 + x2", pd.DataFrame(X)), ("y ~ a + c", polars)):
        np.testing.assert_allclose(SpecRegressor(spec).fit(data, y).predict(data), expected)


def test_an_empty_cell_of_a_sparse_matrix_is_zero():
    thin = np.maximum(X, 0)
    ours = SpecRegressor("y ~ .").fit(sparse.csr_array(thin), y)
    np.testing.assert_allclose(
        ours.predict(sparse.csr_array(thin)), LinearRegression().fit(thin, y).predict(thin)
    )


def test_rows_are_matched_by_position_and_x_is_left_alone():
    frame = DATA[["a", "g"]].set_axis([7] * len(DATA))
    ours = SpecRegressor("y ~ . | weights=counts(n)").fit(frame, DATA.y, DATA.w)
    coded = pd.get_dummies(frame, drop_first=True)
    np.testing.assert_allclose(ours.fit_.coef[1:], LinearRegression().fit(coded, y, DATA.w).coef_)
    assert ours.fit_.n == DATA.w.sum() and list(frame) == ["a", "g"]


def test_a_copy_of_the_response_in_x_is_no_predictor_and_a_namesake_is_refused():
    assert SpecRegressor("y ~ .").fit(DATA[["a", "y"]], y).fit_.terms == ["a"]
    assert SpecClassifier("ill ~ .").fit(DATA[["a", "ill"]], DATA.ill).fit_.terms == ["a"]
    with pytest.raises(ValueError, match="column called a"):
        SpecRegressor("a ~ .").fit(FRAME, y)


def test_a_missing_value_drops_a_training_row_and_stops_a_prediction():
    frame = FRAME.assign(a=FRAME.a.where(FRAME.index != 3))
    ours = SpecClassifier("y ~ .").fit(frame, ILL)
    assert ours.fit_.n == len(frame) - 1
    with pytest.raises(DataError, match="position 3"):
        ours.predict(frame)


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (SpecRegressor("y ~ . | family=binomial"), "Use SpecClassifier"),
        (SpecRegressor("I(y^2) ~ ."), "TransformedTargetRegressor"),
        (SpecClassifier("y ~ . | family=poisson"), "Use SpecRegressor"),
        (SpecClassifier("cbind(s, f) ~ ."), "stands for y"),
    ],
)
def test_a_spec_that_does_not_suit_is_refused(estimator, cause):
    with pytest.raises(SpecError, match=cause):
        estimator.fit(X, ILL)


def test_pipelines_and_searches():
    ours, peer = (
        make_pipeline(StandardScaler(), last) for last in (SpecRegressor("y ~ ."), LinearRegression())
    )
    np.testing.assert_allclose(cross_val_score(ours, FRAME, y), cross_val_score(peer, FRAME, y))
    specs = ["ill ~ c", "ill ~ a + b + g", "ill ~ d | penalty=ridge(1)"]
    search = GridSearchCV(SpecClassifier(), {"spec": specs}, scoring="neg_log_loss")
    assert search.fit(DATA[[*FRAME, "g"]], DATA.ill).best_params_ == {"spec": specs[1]}


def test_a_pickle_holds_no_rows():
    data = mixed(20_000)
    frame = data[["a", "b", "g"]]
    ours = SpecRegressor("y ~ ns(a, df=3) + b * g | select=forward | validate=cv(2)").fit(frame, data.y)
    pickled = pickle.dumps(ours)
    assert len(pickled) < 40_000
    again = pickle.loads(pickled)
    np.testing.assert_array_equal(again.predict(frame), ours.predict(frame))
    assert str(again.fit_) == str(ours.fit_) and len(ours.fit_.residuals) == len(data)


def test_a_pickle_names_no_inner_class():
    ours = SpecClassifier(parse("ill ~ a + g | validate=cv(2)")).fit(DATA[["a", "g"]], DATA.ill)
    pickled = pickle.dumps(ours, protocol=2)
    named = {name for code, name, _ in pickletools.genops(pickled) if code.name == "GLOBAL"}
    assert {name for name in named if "regspec" in name} == {"regspec.sklearn SpecClassifier"}
    assert pickle.loads(pickled).spec == ours.spec


PICKLES = Path(__file__).parent / "results" / "saved" / "pickles-0.1.0"


@pytest.mark.parametrize("name", ["lasso", "transforms", "split", "grid", "classifier"])
def test_an_estimator_pickled_by_the_first_release_opens_whole(name):
    first = pickle.loads((PICKLES / f"{name}.pickle").read_bytes())
    rows = example("penguins").dropna()[::50][first.feature_names_in_]
    for estimator in (first, pickle.loads(pickle.dumps(first))):
        found = estimator.predict_proba(rows)[:, 1] if name == "classifier" else estimator.predict(rows)
        np.testing.assert_allclose(found, pd.read_csv(PICKLES / "predictions.csv")[name], rtol=1e-9)
        assert isinstance(fit := estimator.fit_, Fit) and len(fit.checksum) == 64
        assert ("se" in fit.table()) == (name in ("transforms", "split"))
        assert fit.terms[0] in fit.summary() and parse(str(fit.spec)) == fit.spec
    assert first.fit(example("penguins").dropna()[rows.columns], np.arange(333) % 2 + 1).fit_.n > 100


def test_several_classes_match_scikit_learn():
    ours, peer = SpecClassifier("y ~ .").fit(X, DATA.g, DATA.w), LogisticRegression(C=np.inf, tol=1e-12)
    peer.fit(X, DATA.g, DATA.w)
    np.testing.assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    np.testing.assert_allclose(ours.coef_, peer.coef_ - peer.coef_[0], atol=1e-5)
    np.testing.assert_array_equal(ours.predict(X), peer.predict(X))


def test_ordered_classes_keep_their_order_and_probabilities_follow_classes():
    grade = pd.qcut(DATA.y, 3, ["low", "mid", "high"])
    ours = SpecClassifier("y ~ . | family=ordinal").fit(FRAME, grade)
    assert list(ours.fit_.coef.index[:2]) == ["low|mid", "mid|high"]
    np.testing.assert_array_equal(ours.predict_proba(FRAME), ours.fit_.predict(FRAME)[["high", "low", "mid"]])


def test_times_to_an_event_come_by_name_in_order_or_with_the_event_first():
    time = np.exp(-y)
    named = pd.DataFrame({"status": ILL, "time": time})
    record = np.rec.fromarrays([ILL, time], names="event,days")
    expected = regspec.fit("Surv(time, status) ~ .", pd.concat([FRAME, named], axis=1))
    for target in (named, np.column_stack([time, ILL]), record):
        ours = SpecSurvival("Surv(time, status) ~ .").fit(FRAME, target)
        np.testing.assert_allclose(ours.predict(FRAME), expected.fitted)
    pairs = np.less.outer(time, time) & ILL[:, None]
    risk = ours.predict(FRAME)
    assert ours.score(FRAME, record) == pytest.approx(np.greater.outer(risk, risk)[pairs].mean())


def test_a_spec_that_imputes_takes_incomplete_rows():
    gaps = np.where(np.arange(len(X))[:, None] % 9 == np.arange(4), np.nan, X)
    filled = np.where(np.isnan(gaps), np.nanmedian(gaps, axis=0), gaps)
    ours = pickle.loads(pickle.dumps(SpecRegressor("y ~ . | missing=impute(median)").fit(gaps, y)))
    np.testing.assert_allclose(ours.predict(gaps), LinearRegression().fit(filled, y).predict(filled))


def test_coef_has_an_entry_for_each_column_of_x_in_its_order():
    peer = LinearRegression().fit(FRAME[["b", "d"]], y)
    for spec in ("y ~ d + b", "y ~ D + B"):
        np.testing.assert_allclose(
            SpecRegressor(spec).fit(FRAME, y).coef_, [0, peer.coef_[0], 0, peer.coef_[1]]
        )
    assert (SpecClassifier("y ~ c + a").fit(FRAME, DATA.g).coef_[1:] != 0).tolist() == [[1, 0, 1, 0]] * 2
    assert RFE(SpecRegressor("y ~ ."), n_features_to_select=2).fit(X, y).support_.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("terms", ["a + g", "a + I(a^2)", "a * b", "exp(a)", "ns(a, df=2)"])
def test_there_is_no_coef_where_the_design_is_not_x(terms):
    assert not hasattr(SpecRegressor(f"y ~ {terms}").fit(DATA[["a", "b", "g"]], y), "coef_")


def test_feature_importances_select_the_columns_that_the_model_reads():
    frame = DATA[["d", "c", "g", "b", "a"]]
    selector = SelectFromModel(SpecRegressor("y ~ ns(a, df=2) + g + b:c"), threshold=1e-9).fit(frame, y)
    assert list(selector.get_feature_names_out()) == ["c", "g", "b", "a"]
    standardised = LinearRegression().fit(StandardScaler().fit_transform(X), y).coef_
    found = SpecRegressor("y ~ .").fit(X * [1, 10, 100, 1000], y).feature_importances_
    np.testing.assert_allclose(found, np.abs(standardised), rtol=3e-3)  # whether it divides by n or n − 1


def test_a_fold_with_a_new_level_is_scored_unless_the_spec_forbids_it():
    frame = DATA[["a"]].assign(g=["rare", *DATA.g[1:]])
    assert np.isfinite(cross_val_score(SpecRegressor("y ~ ."), frame, y, error_score="raise")).all()
    with pytest.raises(ValueError, match="has not seen"):
        cross_val_score(SpecRegressor("y ~ . | unseen=error"), frame, y, error_score="raise")
