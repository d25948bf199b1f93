"""All that a fit can be asked, but for the ways in which it shows itself."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.validation import Validation
from regspec.data.sources import read
from regspec.design.blueprint import INTERCEPT
from regspec.errors import RegspecError
from regspec.language.spec import Spec
from regspec.problem.coefficients import Coefficients
from regspec.problem.families import FAMILIES
from regspec.results import prediction, saved
from regspec.results.prediction import Predictor
from regspec.results.profile import Profile
from regspec.results.record import Record
from regspec.runtime.caching import cached_property
from regspec.runtime.files import write_files


class Training(Protocol):
    """What a fit can do only while it has its training rows."""

    def record(self) -> Record: ...
    def data_sha256(self) -> str: ...
    def profile(self) -> Profile | None: ...
    def path_coefficients(self) -> Coefficients: ...
    def cov(self) -> tuple[Ints, Floats]: ...
    def rows(self) -> pd.DataFrame: ...
    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> "Training": ...


# The fields of a record that a method of Training, of the same name, works out when they are needed.
_DEFERRED = ("data_sha256", "profile")


class Result:
    def __init__(self, record: Record, training: Training | None = None) -> None:
        self.record, self._training = record, training
        self._worked_out: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def spec(self) -> Spec:
        """With every default and inference filled in. Running it gives the same fit."""
        return self.record.spec

    @property
    def family(self) -> str:
        return self.record.blueprint.response.family.name

    @property
    def n(self) -> int:
        """The rows used, or the sum of their counts."""
        return self.record.n

    @property
    def notes(self) -> list[str]:
        """Sentences on what was dropped, assumed or changed."""
        return list(self.record.notes)

    @property
    def terms(self) -> list[str]:
        """The terms in the model, the intercept aside."""
        return self._term_names(self.record.terms)

    @property
    def validation(self) -> Validation | None:
        return self.record.validation

    @property
    def events_per_parameter(self) -> float | None:
        """For a binomial fit, the rarer outcome's count over the number of candidate columns."""
        counts, columns = self.record.outcome_counts, len(self.record.slopes)
        return min(counts) / columns if counts and columns else None

    @property
    def checksum(self) -> str:
        """The SHA-256 of the training data."""
        return self._record_with("data_sha256").data_sha256

    @property
    def profile(self) -> Profile | None:
        """The range and typical values, in training, of the data's columns that the model reads."""
        return self._record_with("profile").profile

    @property
    def coef(self) -> pd.Series:
        """For every column of the design, in original units; 0 for a column that is left out."""
        values = np.append(self.record.intercept, self.record.slopes)[1 - self._ones :]
        return pd.Series(values, self._columns, name="estimate")

    @property
    def path(self) -> pd.DataFrame:
        """A row for each candidate."""
        columns = dict(self.record.path)
        if "terms" in columns:
            columns["terms"] = pd.Series(
                [self._term_names(terms) for terms in columns["terms"]], dtype=object
            )
        return pd.DataFrame(columns)

    @property
    def chosen(self) -> pd.Series:
        """The row of the path that the criterion picked."""
        row = {name: values[self.record.chosen] for name, values in self.record.path.items()}
        if "terms" in row:
            row["terms"] = self._term_names(row["terms"])
        return pd.Series(row, name=self.record.chosen, dtype=object)

    @property
    def path_coef(self) -> pd.DataFrame:
        """The coefficients of every candidate."""
        found = self._live("path_coef").path_coefficients()
        values = np.column_stack([found.intercepts, found.dense(len(self.record.slopes))])
        return pd.DataFrame(values[:, 1 - self._ones :], columns=self._columns, copy=False)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the coefficients that are in the model, for a plain fit or ridge."""
        positions, matrix = self._live("cov").cov()
        return pd.DataFrame(matrix, self._columns[positions], self._columns[positions])

    @property
    def training_rows(self) -> pd.DataFrame:
        """Each row's `observed` response, `predicted` mean and `weight`; missing for an unused row."""
        return self._live("training_rows").rows()

    @property
    def fitted(self) -> pd.Series:
        return self._live("fitted").rows()["predicted"].rename("fitted")

    @property
    def residuals(self) -> pd.Series:
        """The response less its fitted mean."""
        rows = self._live("residuals").rows()
        return pd.Series(
            rows["observed"].to_numpy() - rows["predicted"].to_numpy(), rows.index, name="residual"
        )

    def table(self) -> pd.DataFrame:
        """The model's coefficients, with errors, tests and 95% limits where inference applies."""
        errors = self.record.errors
        if errors:
            table = pd.DataFrame(dict(errors.table), self._columns[errors.positions])
        else:
            table = self.coef.loc[self._names_of(np.flatnonzero(self.record.slopes))].to_frame()
        if ratio := FAMILIES[self.family].ratio:
            names = {"estimate": ratio, "lower": f"{ratio}_lower", "upper": f"{ratio}_upper"}
            with np.errstate(over="ignore"):
                table = table.assign(**{name: np.exp(table[of]) for of, name in names.items() if of in table})
        return table

    def at(
        self, *, lambda_: float | None = None, size: int | None = None, components: int | None = None
    ) -> Self:
        """Another candidate as a fit. A λ that is not on the path is solved for."""
        training = self._live("at").at(lambda_, size, components)
        return type(self)(training.record(), training)

    def predict(self, new: Any, type: str = "response") -> Any:
        """One prediction for each row of a frame, dict or file: `response`, `link` or `class`."""
        return self._predicted(Predictor(self._record_with("profile"), type), new)

    def evaluate(self, new: Any) -> pd.Series:
        """The validation metrics on outside data."""
        return prediction.evaluate(self.record, new)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `regspec.load`."""
        write_files({Path(path): self.to_json()})

    def to_json(self) -> str:
        """The text of the saved model."""
        return saved.to_text(self._record_with(*_DEFERRED))

    def _predicted(self, predictor: Predictor, new: Any) -> Any:
        return predictor(read(new, keep_empty_rows=True))

    def _record_with(self, *deferred: str) -> Record:
        if self._training is None:
            return self.record
        for field in deferred:
            if field not in self._worked_out:
                self._worked_out[field] = getattr(self._training, field)()
        return replace(self.record, **{field: self._worked_out[field] for field in deferred})

    @property
    def _ones(self) -> int:
        return int(self.record.blueprint.intercept)

    @cached_property
    def _columns(self) -> "pd.Index[str]":
        return pd.Index([INTERCEPT] * self._ones + list(self.record.blueprint.column_names))

    def _names_of(self, columns: Ints) -> "pd.Index[str]":
        return self._columns[np.append(np.zeros(self._ones, int), columns + self._ones)]

    def _term_names(self, terms: Ints) -> list[str]:
        names = self.record.blueprint.term_names
        return [names[term] for term in terms.tolist()]

    def _live(self, what: str) -> Training:
        if self._training is None:
            raise RegspecError(
                f"{what} needs the training rows, which a saved model lacks. Fit its spec again."
            )
        return self._training
