"""scikit-learn estimators that take a spec."""

from collections.abc import Callable
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from regspec import api
from regspec.arrays import Floats
from regspec.errors import DataError, SpecError, listing
from regspec.fits import Fit
from regspec.language.parsing import one_model, parse
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Expr, Name, ungrouped
from regspec.language.words.families import FAMILIES
from regspec.results import saved

DEFAULT_SPEC = "y ~ . | penalty=lasso"
_INVERSES: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10**values,
    "log1p": np.expm1,
    "sqrt": lambda values: np.maximum(values, 0) ** 2,
}


class InputError(DataError, ValueError):
    """scikit-learn's tools expect bad input to raise a ValueError."""


class _SpecEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, spec: str | Spec = DEFAULT_SPEC, *, jobs: int | None = None) -> None:
        self.spec = spec
        self.jobs = jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The fit and a parsed spec go as text, so that a pickle outlives any change inside regspec."""
        state = dict(super().__getstate__())
        if isinstance(self.spec, Spec):
            state["parsed_spec"] = str(state.pop("spec"))
        if "fit_" in state:
            state["saved_model"] = state.pop("fit_").to_json()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # regspec 0.1.0 pickled a parsed spec as it was, with the words of that release.
        if "parsed_spec" in state or isinstance(state["spec"], Spec):
            state["spec"] = parse(state.pop("parsed_spec", None) or str(state["spec"]))
        if "saved_model" in state:
            state["fit_"] = Fit(saved.from_text(state.pop("saved_model"), "in this pickle"))
        super().__setstate__(state)

    def _parsed(self) -> Spec:
        (spec,) = one_model(self.spec).models.values()
        return spec

    def _columns(self, X: Any, reset: bool) -> Any:
        """X by column name, in a container of our own. A data frame keeps its factors and missing values."""
        if isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            least = 2 if reset else 1
            X = validate_data(self, X, reset=reset, accept_sparse="csc", ensure_min_samples=least)
            X = _frame(X)
        names = getattr(self, "feature_names_in_", None)
        names = [f"x{at}" for at in range(self.n_features_in_)] if names is None else names.tolist()
        if isinstance(X, pd.DataFrame):
            return X.set_axis(names, axis="columns")
        columns = nw.from_native(X, eager_only=True).iter_columns()
        return {name: column.to_native() for name, column in zip(names, columns, strict=True)}

    def _fit(self, spec: Spec, name: str, X: Any, y: Any, weights: Floats | None) -> None:
        """The spec's names for the response and the weights stand for `y` and `sample_weight`."""
        columns, given = self._columns(X, reset=True), {name: y}
        if weights is not None:
            spec = spec if spec["weights"] else spec.updated(weights=Name("sample_weight"))
            assert spec.weight_column is not None
            given[spec.weight_column.name] = weights
        check_consistent_length(X if hasattr(X, "shape") else columns, *given.values())
        for column, values in given.items():
            if column in columns and not _same(columns[column], values):
                raise InputError(
                    f"X has a column called {column}, which the spec uses for the response or the weights. "
                    "Write another name for them in the spec."
                )
        if isinstance(columns, pd.DataFrame):
            added = pd.DataFrame(given, columns.index)
            columns = pd.concat([columns.drop(columns=list(given), errors="ignore"), added], axis=1)
        else:
            columns |= given
        try:
            self.fit_ = api.fit(spec, columns, jobs=self.jobs)
        except DataError as error:
            raise InputError(str(error)) from None

    def _predict(self, X: Any, type: str) -> Floats:
        check_is_fitted(self, "fit_")
        try:
            values = self.fit_.predict(self._columns(X, reset=False), type).to_numpy(copy=True)
        except DataError as error:
            raise InputError(str(error)) from None
        if len(rows := np.flatnonzero(np.isnan(values))):
            raise InputError(
                f"X lacks a value that the model needs, at position {listing(rows, 5)}. Impute it, or use "
                "fit_.predict, which gives NaN there."
            )
        return values


class SpecRegressor(RegressorMixin, _SpecEstimator):  # type: ignore[misc]
    """A gaussian or Poisson spec as a regressor.

    Predictions are on the scale of `y`: under `log(y) ~`, they are the exponential of the fit's.
    `fit_` is the regspec fit, and `coef_` has a value for each column of its design.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._parsed()
        spec = spec.updated(family=spec["family"] or FAMILIES["gaussian"]())
        if spec["family"].name == "binomial":
            raise SpecError("SpecRegressor has no binomial family. Use SpecClassifier.")
        name, _ = _response(spec.response)
        self._fit(spec, name, X, _target(self, y, float), _weights(sample_weight))
        self.coef_, self.intercept_ = self.fit_.record.slopes.copy(), self.fit_.record.intercept
        return self

    def predict(self, X: Any) -> Floats:
        values = self._predict(X, "response")
        return _response(self.fit_.spec.response)[1](values)


class SpecClassifier(ClassifierMixin, _SpecEstimator):  # type: ignore[misc]
    """A binomial spec as a classifier of any two labels.

    `coef_`, `intercept_` and `decision_function` are for `classes_[1]`, whichever event the spec names.
    `fit_` is the regspec fit, which is for that event.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._parsed()
        spec = spec.updated(family=spec["family"] or FAMILIES["binomial"]())
        if spec["family"].name != "binomial":
            raise SpecError(f"SpecClassifier has no {spec['family'].name} family. Use SpecRegressor.")
        if not isinstance(spec.response, Name):
            raise SpecError(
                f"For SpecClassifier the response is a name that stands for y, not {spec.response}."
            )
        check_classification_targets(y := _target(self, y, None))
        check_consistent_length(y, weights := _weights(sample_weight))
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) > 2:
            raise InputError(f"Only binary classification is supported. y has {len(classes)} classes.")
        if np.count_nonzero(np.bincount(codes, weights)) < 2:
            raise InputError("y has one class in the rows that have any weight, and a classifier needs two.")
        labels = _labels(classes)
        # In an ordered category the later label is the event, unless the spec names one.
        outcome = pd.Categorical.from_codes(codes, pd.Index(labels), ordered=True)
        self._fit(spec, spec.response.name, X, outcome, weights)
        self.classes_, record = classes, self.fit_.record
        self._sign = -1 if record.spec["family"]["event"] == labels[0] else 1
        self.coef_, self.intercept_ = (
            self._sign * record.slopes[None],
            np.array([self._sign * record.intercept]),
        )
        return self

    def decision_function(self, X: Any) -> Floats:
        return self._predict(X, "link") * self._sign

    def predict_proba(self, X: Any) -> Floats:
        return expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: Any) -> Any:
        later = self.decision_function(X) > 0
        return self.classes_[later.astype(int)]


def _target(estimator: _SpecEstimator, y: Any, dtype: type | None) -> Any:
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")
    return column_or_1d(check_array(y, ensure_2d=False, dtype=dtype, input_name="y"), warn=True)


def _weights(sample_weight: Any) -> Floats | None:
    if sample_weight is None:
        return None
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if not weights.any():
        raise InputError("Every sample weight is zero.")
    return column_or_1d(weights)


def _response(expr: Expr) -> tuple[str, Callable[[Floats], Floats]]:
    """The name that stands for y, and the way back to y's scale."""
    if isinstance(expr := ungrouped(expr), Name):
        return expr.name, np.asarray
    if isinstance(expr, Call) and expr.function in _INVERSES:
        (inner, *others) = expr.operands
        if isinstance(inner, Name) and not others:
            return inner.name, _INVERSES[expr.function]
    raise SpecError(
        f"Predictions of {expr} cannot be turned back into y. The response is a name, or "
        f"{listing(_INVERSES, last='or')} of one. For anything else, use TransformedTargetRegressor."
    )


def _same(column: Any, values: Any) -> bool:
    """Whether X's column is a copy of `values`: numbers, or a classifier's labels as text."""
    if isinstance(values, pd.Categorical):
        return _labels(np.asarray(column)) == values.tolist()
    return np.array_equal(column, values)


def _labels(classes: Any) -> list[str]:
    """As a spec would write them in event=."""
    return [f"{label:.15g}" if isinstance(label, float) else str(label) for label in classes.tolist()]


def _frame(matrix: Any) -> pd.DataFrame:
    matrix = matrix.astype(float, copy=False)
    if sparse.issparse(matrix):
        # DataFrame.sparse.from_spmatrix would make the empty cells missing on pandas 3.0.
        columns = (matrix[:, at : at + 1] for at in range(matrix.shape[1]))
        return pd.DataFrame(dict(enumerate(map(pd.arrays.SparseArray.from_spmatrix, columns))), copy=False)
    return pd.DataFrame(matrix, copy=False)
