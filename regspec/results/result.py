"""A result answers all that a fit can be asked, but for the ways in which it shows itself."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.validation import Validation
from regspec.data.table import Table
from regspec.design.terms import INTERCEPT_NAME, Variable
from regspec.errors import RegspecError
from regspec.language.spec import Spec
from regspec.problem.coefficients import Coefficients
from regspec.problem.loadings import Loadings
from regspec.responses.covariance import Covariance
from regspec.responses.held_out import Residuals
from regspec.responses.quantities import Request
from regspec.responses.score_tests import ALL_TERMS
from regspec.results import disclosure, parameters, saved
from regspec.results.absorbed import table_of_levels
from regspec.results.answers import LEVEL, Answer, Question
from regspec.results.coefficient_table import Estimates, beside_unadjusted, estimates_of, frame_of
from regspec.results.contrasts import request_for
from regspec.results.evaluation import Evaluation, at_horizon, evaluation, scored_part
from regspec.results.groups import GroupErrors, Groups, effects_table, variance_table
from regspec.results.intervals import require_inference
from regspec.results.model_average import ModelAverage
from regspec.results.new_rows import new_table, warn
from regspec.results.pairs import all_pairs
from regspec.results.prediction import Predictor
from regspec.results.profile import Profile
from regspec.results.questions import check_level, question
from regspec.results.ranges import Ranges
from regspec.results.record import Record
from regspec.runtime.caching import cached_property
from regspec.runtime.files import write_files
from regspec.runtime.jobs import default_arithmetic

# A saved model holds a covariance of up to this many numbers.
MOST_SAVED_CELLS = 500_000
# Saving or reporting a model works out its tests if they need no pass over the rows, or if
# rows × coefficients² is no more than this.
MOST_TEST_WORK = 2e9


class Training(Protocol):
    """A fit can do these things only while it has its training rows."""

    def record(self) -> Record: ...
    def path_coefficients(self) -> Coefficients: ...
    def cov(self) -> tuple[Ints, Floats]: ...
    def rows(self) -> pd.DataFrame: ...
    def labels(self, column: str) -> pd.Series: ...
    def row_residuals(self) -> pd.DataFrame: ...
    def schoenfeld_residuals(self) -> pd.DataFrame: ...
    def answer(self, question: Question) -> Answer: ...
    def influence(self) -> pd.DataFrame: ...
    def estimates_at(self, level: float) -> Estimates: ...
    def unadjusted(self, level: float) -> Estimates: ...
    def average_of_list(self) -> ModelAverage: ...
    def level_counts(self, terms: list[int]) -> dict[Variable, pd.DataFrame]: ...
    def diagnostic(self, name: str) -> pd.DataFrame: ...
    def component_scores(self) -> pd.DataFrame: ...
    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> "Training": ...

    # Each of these works out the record's field of the same name.
    def data_sha256(self) -> str: ...
    def ranges(self) -> Ranges: ...
    def profile(self) -> Profile | None: ...
    def covariance(self) -> Covariance | None: ...
    def tests(self) -> pd.DataFrame | None: ...
    def smearing(self) -> float | None: ...
    def residuals(self) -> Residuals | None: ...
    def notes(self) -> tuple[str, ...]: ...
    def answers(self) -> tuple[Answer, ...]: ...
    def diagnostics(self) -> Mapping[str, pd.DataFrame] | None: ...
    def loadings(self) -> Loadings | None: ...
    def group_errors(self) -> GroupErrors | None: ...
    def average(self) -> ModelAverage | None: ...


class Result:
    def __init__(self, record: Record, training: Training | None = None) -> None:
        self._record = record
        self._training = training
        self._worked_out: dict[str, Any] = {}
        self._records: dict[tuple[str, ...], Record] = {}

    @property
    def name(self) -> str:
        return self._record.name

    @property
    def spec(self) -> Spec:
        """Return the spec, with every default and inference filled in. Running it gives the same fit."""
        return self._record.spec

    @property
    def family(self) -> str:
        return self._record.family.name

    @property
    def n(self) -> int:
        """Return the rows used, or the sum of their counts."""
        return self._record.n

    @property
    def notes(self) -> list[str]:
        """Return sentences on what was dropped, assumed or changed."""
        return list(self._record_with("notes").notes)

    @property
    def terms(self) -> list[str]:
        """Return the terms in the model, the intercept aside."""
        return self._term_names(self._record.terms)

    @property
    def validation(self) -> Validation | None:
        return self._record.validation

    @property
    def events_per_parameter(self) -> float | None:
        """Return the events, or the rarest class's count, over the number of candidate columns."""
        counts = self._record.outcome_counts
        columns = len(self._record.spreads)
        if not counts or not columns:
            return None
        return self._record.response.events_per_parameter(counts, columns)

    @property
    def checksum(self) -> str:
        """Return the SHA-256 of the training data."""
        return self._record_with("data_sha256").data_sha256

    @property
    def _profile(self) -> Profile | None:
        """Return the typical values, in training, of the data's columns that the model reads."""
        return self._record_with("profile").profile

    @property
    def coef(self) -> Any:
        """Return the coefficient of every column of the design, in original units. It is 0 for one left out.

        It is a Series or, where each class has its own slopes, a frame with a column for each class.
        """
        record = self._record
        values = self._record.parameters
        if record.family.predictors == 1:
            signs = parameters.signs(record, np.arange(len(values)))
            return pd.Series(signs * values, self._names, name="estimate")
        blueprint = record.blueprint
        rows = pd.Index([INTERCEPT_NAME, *blueprint.column_names])
        frame = pd.DataFrame(np.vstack([record.intercept, record.slopes.T]), rows, record.response.classes)
        return frame if record.intercepts else frame.iloc[1:]

    @property
    def random(self) -> pd.DataFrame:
        """Return each random effect's `group`, `term`, `sd` and correlations.

        A gaussian residual comes last.
        """
        return variance_table(self._record.blueprint.random, self._groups("random"))

    @property
    def group_effects(self) -> pd.DataFrame:
        """Return a row for each effect of each group, with its standard error and 95% limits."""
        groups = self._groups("group_effects")
        if (errors := self._record_with("group_errors").group_errors) is None:
            raise self._record.lacks("group_effects")
        return effects_table(self._record.blueprint.random, groups, errors)

    @property
    def icc(self) -> float:
        """Return the intraclass correlation: the groups' share of the variance that the fixed part leaves."""
        shares = self._groups("icc").shares
        return np.nan if shares is None else float(shares.sum())

    def _groups(self, what: str) -> Groups:
        if self._record.groups is None:
            raise RegspecError(f"{what} needs a random effect in the formula, such as (1 | site).")
        return self._record.groups

    @property
    def absorbed_effects(self) -> pd.DataFrame:
        """Return a row for each `level` of each absorbed `factor`, with the `effect` that it adds to η."""
        if not self._record.absorbed:
            raise RegspecError("absorbed_effects needs absorb=, in a model with no random effect or s().")
        return table_of_levels(self._record.absorbed)

    @property
    def path(self) -> pd.DataFrame:
        """Return a row for each candidate."""
        columns = dict(self._record.path)
        if "terms" in columns:
            columns["terms"] = pd.Series(
                [self._term_names(terms) for terms in columns["terms"]], dtype=object
            )
        return pd.DataFrame(columns)

    @property
    def chosen(self) -> pd.Series:
        """Return the row of the path that the criterion picked, with any parameter that the fit
        estimated too."""
        row = {name: values[self._record.chosen] for name, values in self._record.path.items()}
        if "terms" in row:
            row["terms"] = self._term_names(row["terms"])
        return pd.Series(row | dict(self._record.estimates or {}), name=self._record.chosen, dtype=object)

    @property
    def models(self) -> pd.DataFrame:
        """Return the best few models of subset(top=) or subset(within=), best first."""
        if not (listed := self._record.shortlist):
            raise RegspecError("models needs select=subset(top=8), or subset(within=6).")
        terms = pd.Series([self._term_names(np.flatnonzero(row)) for row in listed.terms], dtype=object)
        score = self._record.path["score"][self._record.chosen] + listed.delta
        return pd.DataFrame(
            {
                "terms": terms,
                "size": listed.size,
                "score": score,
                "delta": listed.delta,
                "weight": listed.weight,
            }
        )

    @property
    @default_arithmetic()
    def average(self) -> pd.DataFrame:
        """This gives the weighted mean of the coefficients of the `models`, with its `se` and limits."""
        if not self._record.shortlist:
            raise RegspecError("average needs select=subset(top=8), or subset(within=6).")
        found = self._record_with("average").average or self._live("average").average_of_list()
        figures = {"estimate": found.estimate, **found.errors_at(found.positions)}
        return frame_of(self._record, Estimates(found.positions, figures))

    @property
    def term_weights(self) -> pd.Series:
        """This gives, for each term, the summed weight of those `models` that have it."""
        if not (listed := self._record.shortlist):
            raise RegspecError("term_weights needs select=subset(top=8), or subset(within=6).")
        return pd.Series(listed.weight @ listed.terms, list(self._record.blueprint.term_names), name="weight")

    @property
    def shares(self) -> pd.Series:
        """This gives, for each term, the share of half-samples that chose it."""
        if not (found := self._record.shares):
            raise RegspecError("shares needs criterion=stability.")
        return pd.Series(found.shares, list(self._record.blueprint.term_names), name="share")

    @property
    @default_arithmetic()
    def path_coef(self) -> pd.DataFrame:
        """Return the coefficients of every candidate."""
        record = self._record
        found = self._live("path_coef").path_coefficients()
        intercepts = found.intercepts.reshape(len(found), -1)[:, : record.intercepts]
        intercepts = intercepts * parameters.signs(record, np.arange(record.intercepts))
        values = np.hstack([intercepts, found.dense(len(record.spreads)).reshape(len(found), -1)])
        frame = pd.DataFrame(values, columns=self._names, copy=False)
        if record.family.predictors == 1:
            return frame
        return frame.iloc[:, parameters.in_class_order(record, np.arange(values.shape[1]))]

    @property
    @default_arithmetic()
    def cov(self) -> pd.DataFrame:
        """Return the covariance of the coefficients in `table()`, for a plain fit, ridge or a
        fit with infer=."""
        positions, matrix = self._live("cov").cov()
        signs = parameters.signs(self._record, positions)
        order = parameters.in_class_order(self._record, positions)
        names = self._names[positions[order]]
        return pd.DataFrame((matrix * np.outer(signs, signs))[np.ix_(order, order)], names, names)

    @property
    @default_arithmetic()
    def training_rows(self) -> pd.DataFrame:
        """Return each row's `observed` response, `predicted` mean and `weight`; missing for an unused row."""
        return self._live("training_rows").rows()

    @property
    def fitted(self) -> Any:
        """This is what `predict` gives for the training rows."""
        self._live("fitted")
        return self._record.response.fitted(self.training_rows)

    @property
    @default_arithmetic()
    def residuals(self) -> Any:
        """Return the response less its fitted mean or, for times to an event, the events less
        those expected."""
        columns = self._live("residuals").row_residuals()
        return columns if columns.shape[1] > 1 else columns["residual"]

    @property
    @default_arithmetic()
    def schoenfeld(self) -> pd.DataFrame:
        """This gives, by event time, each coefficient plus its scaled Schoenfeld residual.

        A trend is a drift.
        """
        return self._live("schoenfeld").schoenfeld_residuals()

    @default_arithmetic()
    def table(
        self, level: float = LEVEL, *, standardized: bool = False, unadjusted: bool = False
    ) -> pd.DataFrame:
        """Return the model's coefficients, with errors, tests and limits of this level where inference
        applies.

        `standardized` gives them per standard deviation, and `unadjusted` adds each term's from a fit of that
        term alone. Under infer= the table is a fit of its own, whose `attrs` give its `n`, `terms` and
        `controls`.
        """
        check_level(level)
        needs = ("profile", "ranges") if standardized else ()
        record = self._record_with("average", *needs)
        errors = record.errors
        if errors and errors.profiled and level != LEVEL:
            estimates = self._live("Another level of profile limits").estimates_at(level)
        else:
            estimates = estimates_of(record, level)
        table = frame_of(record, estimates, standardized)
        if unadjusted:
            alone = self._live("unadjusted=True").unadjusted(level)
            table = beside_unadjusted(table, frame_of(record, alone, standardized))
        if errors and record.refitted:
            terms = self._term_names(np.array(errors.terms, int))
            controls = self._term_names(np.array(errors.controls, int))
            table.attrs = {"n": errors.n, "terms": terms, "controls": controls}
        return table

    @default_arithmetic()
    def tests(self, of: str = "terms") -> pd.DataFrame:
        """Test each whole term, given the terms that do not contain it.

        With "hazards" or "odds", test whether each term's are proportional. `attrs` then has the test of all.
        """
        if of != "terms":
            return self._tests_of_assumption(of)
        require_inference(self._record, "Tests")
        if (tests := self._record_with("tests").tests) is None:
            raise self._record.lacks("tests()")
        return tests.copy()

    def _tests_of_assumption(self, assumption: str) -> pd.DataFrame:
        models = {"hazards": "a Cox model", "odds": "an ordinal model"}
        if not isinstance(assumption, str) or assumption not in models:
            raise RegspecError(f"tests() is of terms, hazards or odds, not {assumption!r}.")
        if assumption != self._record.response.assumption:
            raise RegspecError(
                f"The test of proportional {assumption} is for {models[assumption]}, and this is a "
                f"{self._record.family.title}."
            )
        whole = self._diagnostic(assumption, f'tests("{assumption}")')
        table = whole.drop(ALL_TERMS)
        table.attrs = {name: whole[name][ALL_TERMS].item() for name in whole}
        return table

    @default_arithmetic()
    def vif(self) -> pd.DataFrame:
        """Give each term's generalised variance inflation factor, `vif`, and its number of columns, `df`."""
        return self._diagnostic("vif", "vif()")

    def _diagnostic(self, name: str, what: str) -> pd.DataFrame:
        stored = self._record.diagnostics or {}
        table = stored[name] if name in stored else self._live(what).diagnostic(name)
        return table.astype({"df": int})

    @property
    def _stored_diagnostics(self) -> Mapping[str, pd.DataFrame]:
        """These are the checks that a report shows and a saved model holds."""
        return self._record_with("diagnostics").diagnostics or {}

    @default_arithmetic()
    def influence(self) -> pd.DataFrame:
        """Give each training row's `leverage`, standardised `residual` and `cooks_distance`."""
        return self._live("influence()").influence()

    def means(
        self,
        column: str,
        values: Any = None,
        by: str | Sequence[str] | None = None,
        *,
        type: str = "response",
        horizon: float | None = None,
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """Set every training row to each value of a column in turn, and average the predictions."""
        asked = question(column, None, values, by, Request(type, horizon=horizon), level)
        return self._answer(asked).frame(self._record.response.classes)

    def contrast(
        self,
        column: str,
        values: Any = None,
        by: str | Sequence[str] | None = None,
        scale: str = "difference",
        *,
        type: str = "response",
        horizon: float | None = None,
        level: float = LEVEL,
        pairs: bool = False,
    ) -> pd.DataFrame:
        """Compare the `means` of each value with those of the first or, with `pairs`, of every other.

        docs/contrasts.md has the choices.
        """
        asked = question(column, str(scale), values, by, Request(type, horizon=horizon), level)
        if pairs:
            return all_pairs(self._answer, asked, self._record.response.classes)
        return self._answer(asked).frame(self._record.response.classes)

    @default_arithmetic()
    def _answer(self, asked: Question) -> Answer:
        found = next((answer for answer in self._record.answers if answer.answers(asked)), None)
        if found is None:
            request_for(self._record.response, asked.scale, asked.request)
            found = self._live("A mean or contrast that contrast= did not store").answer(asked)
        return found

    @property
    def _stored_answers(self) -> tuple[Answer, ...]:
        """These are the means and contrasts that a summary shows and a saved model holds."""
        return self._record_with("answers").answers

    @property
    @default_arithmetic()
    def scores(self) -> pd.DataFrame:
        """This gives each training row's value of each component, and is missing for an unused row."""
        names = self.loadings.columns
        return self._live("scores").component_scores().set_axis(names, axis=1)

    @property
    def loadings(self) -> pd.DataFrame:
        """This gives the slope of each scaled column on each component."""
        found = self._component_loadings
        names = [f"component{number + 1}" for number in range(len(found.variance_shares))]
        return pd.DataFrame(
            found.values, [self._record.blueprint.column_names[at] for at in found.columns], names
        )

    @property
    def vip(self) -> pd.Series:
        """This gives each column's variable importance in projection, whose mean square is 1."""
        if not self.spec["reduce"] or self.spec["reduce"].name != "pls":
            raise RegspecError("vip needs reduce=pls, whose components aim at the response.")
        return pd.Series(self._component_loadings.vip, self.loadings.index, name="vip")

    @property
    def _component_loadings(self) -> Loadings:
        if not self.spec["reduce"]:
            raise RegspecError("Scores and loadings are those of components, so they need reduce=pcr or pls.")
        if not self._record.component_count:
            raise RegspecError("The model has no components. For one that has some, see at(components=).")
        if (found := self._record_with("loadings").loadings) is None:
            raise self._record.lacks("loadings")
        return found

    @property
    def _tests_are_quick(self) -> bool:
        """This says whether `tests()` has an answer that takes no time to speak of."""
        record = self._record
        errors = self._record.errors
        if not self._training or not errors:
            return record.tests is not None
        work = record.rows_used * len(errors.positions) ** 2
        return (
            work <= MOST_TEST_WORK
            or errors.test == "Wald"
            or record.family.quadratic
            or "tests" in self._worked_out
        )

    def at(
        self, *, lambda_: float | None = None, size: int | None = None, components: int | None = None
    ) -> Self:
        """Return another candidate as a fit. A λ that is not on the path is solved for."""
        training = self._live("at").at(lambda_, size, components)
        return type(self)(training.record(), training)

    def predict(
        self,
        new: Any,
        type: str = "response",
        *,
        interval: str | None = None,
        level: float = 0.95,
        times: Sequence[float] | float | None = None,
        horizon: float | None = None,
        carry: Sequence[str] = (),
    ) -> Any:
        """Return a prediction for each row of a frame, dict or file. docs/prediction.md has the choices."""
        carry = (carry,) if isinstance(carry, str) else tuple(carry)
        needs = ["ranges"]
        if type == "mean":
            needs.append("smearing")
        if interval is not None:
            needs.append("residuals" if interval == "prediction" and self.spec["validate"] else "covariance")
            if self._record.groups:
                needs += ["covariance", "group_errors"]
        request = Request(type, times, horizon)
        predictor = Predictor(self._record_with(*needs), request, interval, level, carry)
        return self._predicted(predictor, new)

    def evaluate(self, new: Any, *, horizon: float | None = None) -> pd.Series:
        """Return the validation metrics on outside data.

        Its name, and `attrs["n"]`, count the rows scored.
        """
        found = self.evaluation(new, horizon=horizon)
        if found.notes:
            warn(" ".join([f"Scored {found.scored}.", *found.notes]))
        names = self._metric_names if horizon is None else pd.Index(found.response.metrics)
        metrics = pd.Series(found.values, names, name=found.scored)
        metrics.attrs = {"n": found.n}
        return metrics

    @default_arithmetic()
    def evaluation(self, new: Any, *, horizon: float | None = None) -> Evaluation:
        """Return the same `metrics` with their standard errors, the `rows` scored, and `notes`
        on the others."""
        record = at_horizon(self._record_with("ranges"), horizon)
        return evaluation(record, self._whole(scored_part(record, new)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `regspec.load`."""
        write_files({Path(path): self.to_json()})

    def to_json(self) -> str:
        """Return the text of the saved model."""
        needs = ["data_sha256", "ranges", "profile", "smearing", "residuals"]
        needs += ["notes", "answers", "diagnostics", "average"]
        if self._record.component_count * len(self._record.spreads) <= MOST_SAVED_CELLS:
            needs.append("loadings")
        if self._record.groups:
            needs.append("group_errors")
        if self._tests_are_quick:
            needs.append("tests")
        errors = self._record.errors
        levels = sum(len(factor.levels) for factor in self._record.absorbed)
        if errors and (len(errors.positions) + levels) ** 2 <= MOST_SAVED_CELLS:
            needs.append("covariance")
        record = disclosure.coarsened(self._record_with(*needs))
        if self._training:
            record = disclosure.with_rounded_summaries(record)
        return saved.to_text(record)

    def _predicted(self, predictor: Predictor, new: Any) -> Any:
        return predictor(new_table(self._record, predictor.needed_part(new), every_row=True))

    def _whole(self, new: Any) -> Table:
        return new_table(self._record, new)

    def _record_with(self, *deferred: str) -> Record:
        if self._training is None:
            return self._record
        for field in deferred:
            if field not in self._worked_out:
                with default_arithmetic():
                    self._worked_out[field] = getattr(self._training, field)()
        if deferred not in self._records:
            self._records[deferred] = replace(
                self._record, **{name: self._worked_out[name] for name in deferred}
            )
        return self._records[deferred]

    @cached_property
    def _names(self) -> pd.Index:
        return parameters.names(self._record)

    @cached_property
    def _metric_names(self) -> pd.Index:
        return pd.Index(self._record.response.metrics)

    def _term_names(self, terms: Ints) -> list[str]:
        return self._record.blueprint.names_of(terms.tolist())

    def _live(self, what: str) -> Training:
        if self._training is None:
            raise RegspecError(
                f"{what} needs the training rows, which a saved model lacks. Fit its spec again."
            )
        return self._training
