"""These scikit-learn estimators take a spec."""

from contextlib import suppress
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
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
from regspec.arrays import Floats, Ints
from regspec.data.sources import read
from regspec.data.sparse_columns import Numbered, SparseColumns
from regspec.errors import DataError, RegspecError, SpecError, listing
from regspec.families.glm import GLM
from regspec.language.parsing import one_model, parse, parse_recorded
from regspec.language.spec import Spec
from regspec.language.syntax import Expr, Name
from regspec.language.words.families import FAMILIES, has_matched_sets, implied_family
from regspec.language.words.missing import fills
from regspec.language.words.weights import with_relative_weights
from regspec.models import Fit
from regspec.responses.catalogue import kind_of
from regspec.responses.reading import shown
from regspec.responses.transformed import INVERSES, Inverse, undone
from regspec.results import saved
from regspec.results.migrations import migrated_estimator
from regspec.results.new_rows import NewRows, terms_of, variables_of

DEFAULT_SPEC = "y ~ . | penalty=lasso"
# An estimator adds these clauses to a spec that lacks them. A rare level is often absent from a training
# fold, and an error there would make the whole of cross_val_score missing.
_ADDED_CLAUSES = "y ~ . | weights=relative(sample_weight) | unseen=average"


class InputError(DataError, ValueError):
    """scikit-learn's tools expect bad input to raise a ValueError."""


class _SpecEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(self, spec: str | Spec = DEFAULT_SPEC, *, jobs: int | None = None) -> None:
        self.spec = spec
        self.jobs = jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        with suppress(RegspecError):
            tags.input_tags.allow_nan = "missing" in str(self.spec) and fills(self._parsed())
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
        state = migrated_estimator(state)
        if "parsed_spec" in state:
            state["spec"] = parse_recorded(state.pop("parsed_spec"))
        if "saved_model" in state:
            state["fit_"] = Fit(saved.from_text(state.pop("saved_model"), "in this pickle"))
        super().__setstate__(state)

    @property
    def coef_(self) -> Floats:
        """There is one coefficient for each column of X, which is 0 if the model leaves it out.

        It exists only if every term is one column of X, with one coefficient. `fit_.coef` always does.
        """
        check_is_fitted(self, "fit_")
        record = self.fit_._record
        blueprint = record.blueprint
        names = [term[0] for term in blueprint.terms if len(term) == 1 and isinstance(term[0], str)]
        if not len(names) == len(blueprint.terms) == len(blueprint.column_names):
            raise AttributeError(
                f"This {type(self).__name__} has no coef_, since its coefficients are not one for each "
                "column of X. Use fit_.coef, or feature_importances_."
            )
        slopes = np.zeros((*record.slopes.shape[:-1], self.n_features_in_))
        slopes[..., self._positions_in_x(names)] = record.slopes
        return self._oriented(slopes)

    @property
    def feature_importances_(self) -> Floats:
        """For each column of X, this is the norm of the standardised coefficients of its terms.

        A standardised coefficient is a coefficient times its own column's standard deviation.
        """
        check_is_fitted(self, "fit_")
        record = self.fit_._record
        blueprint = record.blueprint
        squares = (np.atleast_2d(record.slopes * record.spreads) ** 2).sum(axis=0)
        totals = np.zeros(self.n_features_in_)
        names: list[str] = []
        term_squares: list[float] = []
        for term in terms_of(blueprint, record.used_columns):
            for name in variables_of(blueprint, [term]):
                names.append(name)
                term_squares.append(squares[blueprint.starts[term] : blueprint.starts[term + 1]].sum())
        np.add.at(totals, self._positions_in_x(names), term_squares)
        return np.sqrt(totals)

    def _oriented(self, slopes: Floats) -> Floats:
        """This lays the slopes out as scikit-learn does for this kind of estimator."""
        return slopes

    def _headers(self) -> list[str]:
        if hasattr(self, "feature_names_in_"):
            return self.feature_names_in_.tolist()
        return [f"x{at}" for at in range(self.n_features_in_)]

    def _positions_in_x(self, names: list[str]) -> Ints:
        """A name in the spec may differ a little from its header, as `Table.find` allows."""
        headers = self._headers()
        table = read(pd.DataFrame(np.zeros((1, len(headers))), columns=headers))
        position = {header: at for at, header in enumerate(headers)}
        return np.array([position[table.find(name)] for name in names], int)

    def _parsed(self) -> Spec:
        (spec,) = one_model(self.spec).models.values()
        return spec

    def _with_family(self, default: str) -> Spec:
        """Return the spec with a family, which must be for the same task as the default one."""
        spec = self._parsed()
        if has_matched_sets(spec):
            raise SpecError("Matched sets give no row a class or a probability of its own. Use regspec.fit.")
        if not (written := spec["family"]):
            return spec.updated(family=FAMILIES[default]())
        if (task := kind_of(written.name).task) != kind_of(default).task:
            classes = {
                "regression": "SpecRegressor",
                "survival": "SpecSurvival",
                "classification": "SpecClassifier",
            }
            other = classes.get(task, "regspec.fit")
            raise SpecError(f"{type(self).__name__} has no {written.name} family. Use {other}.")
        return spec

    def _columns(self, X: Any, spec: Spec, reset: bool) -> Any:
        """This returns X by column name. A data frame keeps its factors and missing values."""
        if not sparse.issparse(X) and (isinstance(X, pd.DataFrame) or nw.dependencies.is_into_dataframe(X)):
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            rules = {
                "ensure_min_samples": 2 if reset else 1,
                "ensure_all_finite": "allow-nan" if fills(spec) else True,
            }
            X = validate_data(self, X, reset=reset, accept_sparse=("csc", "csr"), **rules)
            if sparse.issparse(X):
                return self._sparse_columns(X)
            X = pd.DataFrame(X.astype(float, copy=False), copy=False)
        headers = self._headers()
        if isinstance(X, pd.DataFrame):
            return X if X.columns.tolist() == headers else X.set_axis(headers, axis="columns")
        columns = nw.from_native(X, eager_only=True).iter_columns()
        return {name: column.to_native() for name, column in zip(headers, columns, strict=True)}

    def _sparse_columns(self, matrix: Any) -> SparseColumns:
        if hasattr(self, "feature_names_in_"):
            return SparseColumns(matrix, {header: at for at, header in enumerate(self._headers())})
        return SparseColumns(matrix, Numbered(self.n_features_in_))

    def _fit(self, spec: Spec, X: Any, given: dict[str, Any], weights: Floats | None) -> None:
        """The spec's names for the response and the weights stand for `y` and `sample_weight`."""
        columns = self._columns(X, spec, reset=True)
        spec = _with_clause(spec, "unseen")
        if weights is not None:
            spec = with_relative_weights(_with_clause(spec, "weights"))
            assert spec.weight_column is not None
            given[spec.weight_column.name] = weights
        check_consistent_length(X if hasattr(X, "shape") else columns, *given.values())
        for column, values in given.items():
            if column in columns and not _same(columns[column], values):
                raise InputError(
                    f"X has a column called {column}, which the spec uses for the response or the weights. "
                    "Write another name for them in the spec."
                )
        try:
            self.fit_ = api.fit(spec, _joined(columns, given), jobs=self.jobs)
        except DataError as error:
            raise InputError(str(error)) from None

    def _predict(self, X: Any, type: str) -> Floats:
        """A row outside the span of the training rows gets NaN, with a warning."""
        check_is_fitted(self, "fit_")
        try:
            columns = self._columns(X, self.fit_.spec, reset=False)
            values = self.fit_.predict(columns, type).to_numpy(copy=True)
        except DataError as error:
            raise InputError(str(error)) from None
        if not np.isnan(values).any():
            return values
        if missing := NewRows.of(self.fit_._record, read(columns)).missing:
            rows = np.flatnonzero(np.logical_or.reduce(list(missing.values())))
            raise InputError(
                f"X lacks a value that the model needs, at position {listing(rows, 5)}. Fit with "
                "missing=impute, or use fit_.predict, which gives NaN there."
            )
        return values


class SpecRegressor(RegressorMixin, _SpecEstimator):  # type: ignore[misc]
    """This regressor fits a spec whose response is a number.

    Predictions are on the scale of `y`: under `log(y) ~`, they are the exponential of the fit's.
    `fit_` is the regspec fit.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._with_family("gaussian")
        name, _ = _response(spec.response)
        self._fit(spec, X, {name: _target(self, y, float)}, _weights(sample_weight))
        self.intercept_ = self.fit_._record.intercept
        return self

    def predict(self, X: Any) -> Floats:
        values = self._predict(X, "response")
        _, inverse = _response(self.fit_.spec.response)
        return inverse.value(values) if inverse else values


class SpecClassifier(ClassifierMixin, _SpecEstimator):  # type: ignore[misc]
    """This classifier fits a spec to any two or more labels.

    Of two, `coef_`, `intercept_` and `decision_function` are for `classes_[1]`, whichever event the spec
    names. `fit_` is the regspec fit, which is for that event.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        is_ordered = getattr(getattr(y, "dtype", None), "ordered", False)
        declared = y.dtype.categories if is_ordered else None
        y = _target(self, y, None)
        check_classification_targets(y)
        weights = _weights(sample_weight)
        check_consistent_length(y, weights)
        classes, codes = np.unique(y, return_inverse=True)
        present = np.count_nonzero(np.bincount(codes, weights))
        spec = self._with_family("binomial" if present < 3 else "multinomial")
        if not isinstance(spec.response, Name):
            raise SpecError(
                f"For SpecClassifier the response is a name that stands for y, not {spec.response}."
            )
        if present < 2:
            raise InputError("y has one class in the rows that have any weight, and a classifier needs two.")
        labels = _labels(classes)
        # In an ordered category of two the later label is the event, unless the spec names one.
        ordered = present == 2 or declared is not None or classes.dtype.kind in "fiu"
        outcome = pd.Categorical.from_codes(codes, pd.Index(labels), ordered=ordered)
        if declared is not None and kind_of(spec["family"].name).ordered:
            outcome = outcome.set_categories(_labels(declared))
        self._fit(spec, X, {spec.response.name: outcome}, weights)
        self.classes_ = classes
        intercepts = np.atleast_1d(self.fit_._record.intercept)
        if self.fit_._record.family.predictors > 1:
            intercepts = self._by_class(intercepts, -np.inf)
        self.intercept_ = self._direction * intercepts
        return self

    def _oriented(self, slopes: Floats) -> Floats:
        if self.fit_._record.family.predictors > 1:
            return self._by_class(slopes.T, 0).T
        return self._direction * np.atleast_2d(slopes)

    def decision_function(self, X: Any) -> Floats:
        """Of two classes, it is positive where the later is likelier. Of more, it is their log chances."""
        check_is_fitted(self, "fit_")
        if len(self.classes_) == 2 and isinstance(family := self.fit_._record.family, GLM):
            return (self._predict(X, "link") - family.link(np.array(0.5))) * self._direction
        logs = np.log(np.maximum(self.predict_proba(X), np.finfo(float).tiny))
        return logs if len(self.classes_) > 2 else logs[:, 1] - logs[:, 0]

    def predict_proba(self, X: Any) -> Floats:
        found = self._predict(X, "response")
        return self._by_class(found if found.ndim > 1 else np.column_stack([1 - found, found]), 0)

    def predict(self, X: Any) -> Any:
        probabilities = self.predict_proba(X)
        if len(rows := np.flatnonzero(np.isnan(probabilities).any(axis=1))):
            raise InputError(
                f"X has no class at position {listing(rows, 5)}, which no training row is like. Add a "
                "penalty, or use predict_proba, which gives NaN there."
            )
        return self.classes_[probabilities.argmax(axis=1)]

    @property
    def _places(self) -> list[int]:
        """This is where each of the fit's outcomes is in `classes_`."""
        labels = _labels(self.classes_)
        return [labels.index(shown(outcome)) for outcome in self.fit_._record.response.classes]

    @property
    def _direction(self) -> int:
        """This is −1 where the fit's event is the earlier of two classes, and otherwise 1."""
        if self.fit_._record.slopes.ndim == 1 and self._places[0] > self._places[1]:
            return -1
        return 1

    def _by_class(self, values: Floats, absent: float) -> Floats:
        """The last axis is put in the order of `classes_`. A class that had no weight gets `absent`."""
        ordered = np.full((*values.shape[:-1], len(self.classes_)), float(absent))
        ordered[..., self._places] = values
        return ordered


class SpecSurvival(_SpecEstimator):
    """This fits a spec for times to an event. `y` has each name in its Surv(), by name or else in order.

    `predict` gives the relative hazard, or the risk by the spec's horizon. `score` is the concordance.
    """

    def __init__(
        self, spec: str | Spec = "Surv(time, status) ~ . | penalty=lasso", *, jobs: int | None = None
    ) -> None:
        super().__init__(spec, jobs=jobs)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        spec = self._with_family("cox")
        self._fit(spec, X, _follow_up(spec.response, y), _weights(sample_weight))
        return self

    def predict(self, X: Any) -> Floats:
        return self._predict(X, "response")

    def score(self, X: Any, y: Any) -> float:
        check_is_fitted(self, "fit_")
        spec = self.fit_.spec
        rows = _joined(self._columns(X, spec, reset=False), _follow_up(spec.response, y))
        return float(self.fit_.evaluate(rows)[self.fit_._record.response.leading_metric])


def _with_clause(spec: Spec, clause: str) -> Spec:
    if spec.clauses.has(clause):
        return spec
    return spec.updated(**{clause: parse(_ADDED_CLAUSES)[clause]})


def _joined(columns: Any, given: dict[str, Any]) -> Any:
    if not isinstance(columns, pd.DataFrame):
        return columns | given
    added = pd.DataFrame(given, columns.index)
    return pd.concat([columns.drop(columns=list(given), errors="ignore"), added], axis=1)


def _follow_up(response: Expr, y: Any) -> dict[str, Any]:
    """This gives the columns of y by the names that they have in Surv()."""
    names = list(dict.fromkeys(node.name for node in response.walk() if isinstance(node, Name)))
    if implied_family(response) != "cox":
        raise SpecError(f"For SpecSurvival the response is Surv(time, status), not {response}.")
    frame = pd.DataFrame(y)
    if set(names) <= set(frame.columns):
        frame = frame[names]
    elif frame.shape[1] != len(names):
        raise InputError(f"y needs a column for each of {listing(names)}, and it has {frame.shape[1]}.")
    elif frame.dtypes.iloc[0] == np.dtype(bool):  # scikit-survival puts the event first
        frame = frame.iloc[:, [*range(1, len(names)), 0]]
    return {name: frame.iloc[:, at].to_numpy() for at, name in enumerate(names)}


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


def _response(expr: Expr) -> tuple[str, Inverse | None]:
    """This returns the name that stands for y, and the way back to y's scale."""
    inner, inverse = undone(expr)
    if isinstance(inner, Name):
        return inner.name, inverse
    raise SpecError(
        f"Predictions of {expr} cannot be turned back into y. The response is a name, or "
        f"{listing(INVERSES, last='or')} of one. For anything else, use TransformedTargetRegressor."
    )


def _same(column: Any, values: Any) -> bool:
    """This tells whether X's column is a copy of `values`: numbers, or a classifier's labels as text."""
    if isinstance(values, pd.Categorical):
        return _labels(np.asarray(column)) == values.tolist()
    return np.array_equal(column, values)


def _labels(classes: Any) -> list[str]:
    """The labels are as a spec would write them in event=."""
    return [shown(label) for label in classes.tolist()]
