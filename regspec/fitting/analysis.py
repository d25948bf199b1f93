"""An analysis is one model's work on its training data: its record, and what can still be asked of it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.comparison import Entrant
from regspec.assessment.validation import Validation, validate
from regspec.design.terms import Variable
from regspec.errors import DataError, RegspecError
from regspec.estimators.pooled import existing_in_all
from regspec.fitting import other_fits
from regspec.fitting.answering import Answering
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.diagnosing import Diagnosing
from regspec.fitting.estimation import Estimate, Selector, outcome_of, select
from regspec.fitting.imputed import is_imputed_once, table_of
from regspec.fitting.inferring import Inferred
from regspec.fitting.level_counts import level_counts
from regspec.fitting.recording import record_of
from regspec.fitting.revisiting import spec_at
from regspec.fitting.tabled import Tabled
from regspec.fitting.training_rows import (
    covariance_for,
    ranges_in,
    ridge_cov,
    training_ranges,
    used_rows,
)
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.criteria import VALIDATIONS
from regspec.methods.component_parts import ComponentParts
from regspec.problem.coefficients import Coefficients
from regspec.problem.loadings import Loadings
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.responses.covariance import Covariance
from regspec.responses.held_out import Residuals
from regspec.responses.response import Response
from regspec.results import smooths
from regspec.results.answers import Answer, Question
from regspec.results.coefficient_table import Estimates
from regspec.results.groups import GroupErrors
from regspec.results.model_average import ModelAverage
from regspec.results.new_rows import terms_of
from regspec.results.parameters import spline_terms
from regspec.results.profile import Profile
from regspec.results.ranges import Ranges
from regspec.results.record import Record
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import job
from regspec.runtime.workers import Shared
from regspec.tuning.folds import supplied_column


@dataclass(frozen=True, eq=False)
class Analysis:
    """This is a fitted model with its training data.

    A `Fit` asks it for whatever the record does not hold.
    """

    name: str
    data: Dataset
    estimate: Estimate
    _inferred: Inferred | None
    # Validations of the whole sample, which a comparison need not repeat.
    validations: dict[tuple[Choice, int, bool], Validation] = field(default_factory=dict)

    @staticmethod
    def of(name: str, spec: Spec, data: Dataset, selector: Selector) -> "Analysis":
        """Fit a spec. A fit whose coefficients would be infinite is an error."""
        found = data.estimate(spec, selector)
        existing_in_all(found.design, found.selected.solution)
        return Analysis(name, data, found, table_of(found, data))

    @property
    def spec(self) -> Spec:
        return self.estimate.plan.spec

    def record(self) -> Record:
        return self._record

    @cached_property
    def _record(self) -> Record:
        spec = self.spec
        data = self.data
        validation = None
        if spec["validate"]:
            validation = data.validation(spec, self.estimate.outcome)
            self.validations[spec["validate"], spec["seed"], data.design.wide] = validation
        return record_of(self.name, data, self.estimate, self._inferred, validation)

    @property
    def _response(self) -> Response:
        return self.data.blueprint.response

    @property
    def _model(self) -> Coefficients:
        return self.estimate.selected.solution.coefficients

    @property
    def _rows(self) -> Rows:
        return self.data.sample.value.design

    @property
    def _link(self) -> Floats:
        return self._rows.link(self._model)[0]

    def _validate(
        self, sample: Shared[Sample], scheme: Choice, seed: int, wide: bool, scoring: Response | None = None
    ) -> Validation:
        """Rerun the whole recipe on the scheme's training sets, unless that has been done already."""
        is_whole_sample = len(sample.value.rows) == self.data.rows_used and sample.value.drawn_from is None
        known = self.validations if is_whole_sample and scoring is None else {}
        key = (scheme, seed, wide)
        if key not in known:
            recipe = partial(outcome_of, self.spec)
            known[key] = validate(
                sample.derived(Sample.unrolled), recipe, self.estimate.outcome, *key, scoring
            )
        return known[key]

    def entrant(self) -> Entrant:
        """Return what a comparison of models needs of this one."""
        pick = self.estimate.selected.pick
        size = int(pick.path.size[pick.index])
        return Entrant(self.spec, size, self.data.sample, self._validate, self.data.design.wide)

    def data_sha256(self) -> str:
        return self.data.checksum()

    def ranges(self) -> Ranges:
        """Return the training range of each of the data's columns that the model uses."""
        data = self.data
        if not isinstance(data, InMemory):
            return ranges_in(data.example_rows)  # type: ignore[attr-defined]
        return training_ranges(data.blueprint, data.table, data.sample.value, self._record.used_columns)

    def profile(self) -> Profile | None:
        """Return a summary of the predictors in the training rows, for plots of effects."""
        data = self.data
        blueprint = data.blueprint
        record = self._record
        if not isinstance(data, InMemory):
            return None
        terms = {*terms_of(blueprint, record.used_columns), *(record.errors.terms if record.errors else ())}
        inputs = blueprint.read(data.table, sorted(terms), record.read_besides_terms)
        return Profile.of(blueprint, used_rows(inputs, data.sample.value))

    def covariance(self) -> Covariance | None:
        """Return the covariance that limits for predictions use, or None if the model has none."""
        record = self._record
        found = self._inferred
        if found is None or (self.spec["infer"] and self.spec["infer"].name == "double"):
            return None
        covariance = covariance_for(record, found.inference, self.data.design, self._model)
        if not record.absorbed:
            return covariance
        from regspec.fitting.absorbed import level_errors

        with job():
            return replace(covariance, levels=level_errors(self.data.design, found.inference))

    def group_errors(self) -> GroupErrors | None:
        if self._record.groups is None:
            return None
        from regspec.fitting.groups import errors_of_groups

        sample = self.data.sample.value
        covariance = self.covariance()
        splits = sample.units.codes if sample.units.grouped and not self.spec["order"] else None
        if self.spec["validate"] and (column := supplied_column(self.spec["validate"])):
            splits = sample.groupings[column.name].codes
        columns = covariance.columns if covariance else None
        return errors_of_groups(self._rows, self.estimate.selected.solution, columns, splits)

    def tests(self) -> pd.DataFrame | None:
        if not self._inferred:
            return None
        with job():
            tests = self._inferred.tests()
        if smooth_table := smooths.of_table(self._record):
            return smooths.among_tests(self._record, tests, smooth_table)
        return tests

    def estimates_at(self, level: float) -> Estimates:
        """Return the rows of the table, with limits of this level."""
        assert self._inferred is not None
        inference = self._inferred.inference
        with job():
            return Estimates(inference.positions, inference.table_at(level))

    def unadjusted(self, level: float) -> Estimates:
        with job():
            return other_fits.unadjusted(self.estimate, self.data, self._inferred, self._record, level)

    def average(self) -> ModelAverage | None:
        """Return the average with its errors, if that is the model and if it has any."""
        listed = self._record.shortlist
        if listed and listed.averaged:
            with suppress(DataError):
                return self.average_of_list()
        return None

    def average_of_list(self) -> ModelAverage:
        record = self._record
        assert record.shortlist is not None
        if is_imputed_once(self.estimate, self.data):
            raise DataError("Errors would ignore that values were imputed. Use missing=multiple.")
        with job():
            size = len(record.parameters)
            return other_fits.model_average(self.estimate, self.data.design, record.shortlist, size)

    def level_counts(self, terms: list[int]) -> dict[Variable, pd.DataFrame]:
        if not isinstance(self.data, InMemory):
            raise DataError("Counts by level need the rows together in memory, and this data is in parts.")
        return level_counts(self.data, terms)

    def smearing(self) -> float | None:
        return self._response.smearing(self.data.design, self._model)

    def residuals(self) -> Residuals | None:
        held = self.rows_for_intervals()
        return None if held is None else self._response.held_out_residuals(held, self.spec.has_counts)

    def rows_for_intervals(self) -> pd.DataFrame | None:
        """Return the held-out rows from which prediction intervals are made."""
        spec = self.spec
        data = self.data
        validation = self._record.validation
        if not validation or not self._response.has_prediction_intervals:
            return None
        if spec["validate"].name == "bootstrap":
            # A resample lacks a third of the rows and repeats others, so its residuals are too wide.
            units = data.sample.value.units
            folds = min(10, units.count if units.grouped else round(data.design.n))
            with job(), suppress(DataError):
                scheme = VALIDATIONS["cv"](folds=folds).filled()
                validation = self._validate(data.sample, scheme, spec["seed"], data.design.wide)
        return validation.held_out

    def path_coefficients(self) -> Coefficients:
        """Return every candidate in original units, with the chosen one at full accuracy."""
        selected = self.estimate.selected
        candidates = selected.pick.path.coefficients
        order = np.arange(len(candidates))
        order[selected.pick.index] = len(candidates)
        candidates = Coefficients.stacked([candidates, selected.solution.coefficients]).take(order)
        return self.data.design.model.in_original_units(candidates)

    def cov(self) -> tuple[Ints, Floats]:
        """Return the coefficients' positions, and their covariance in original units."""
        if found := self._inferred:
            return found.inference.positions, found.inference.covariance
        penalty = self.spec["penalty"]
        pick = self.estimate.selected.pick
        chosen = {name: float(values[pick.index]) for name, values in pick.path.labels.items()}
        is_ridge = penalty and chosen.get("alpha") == 0 and not (penalty["grouped"] or penalty["relax"])
        if not is_ridge or self._record.groups:
            raise RegspecError("cov is for plain fits and ridge. After selection, add infer=split.")
        if not self.data.design.family.has_likelihood:
            raise RegspecError("Ridge's cov rests on a likelihood, and this model has none. See validate=.")
        with job():
            return ridge_cov(self.data.design, penalty, chosen["lambda"], self._model)

    def rows(self) -> pd.DataFrame:
        """Return the training rows' responses beside their predictions."""
        rows = self._rows
        forecast = self._response.forecast(self._link, rows.follow_up, self._record.learnt)
        return self._on_index(self._response.tabulated(rows.observed, forecast))

    def labels(self, column: str) -> pd.Series:
        """Return a column as categories, for all the rows that were read. An unused row has none."""
        return self._answering.labels(column)

    def row_residuals(self) -> pd.DataFrame:
        return self._on_index(self._response.residuals(self._rows.loss, self._link))

    def schoenfeld_residuals(self) -> pd.DataFrame:
        return self._response.schoenfeld(self._rows, self._model.take([0]))

    def answer(self, question: Question) -> Answer:
        with job():
            return self._answering.answer(question)

    def answers(self) -> tuple[Answer, ...]:
        blueprint = self.data.blueprint
        splines = spline_terms(blueprint, terms_of(blueprint, self._record.used_columns))
        if self._record.in_parts or not (self.spec["contrast"] or splines):
            return ()
        with job():
            return self._answering.stored()

    @cached_property
    def _answering(self) -> Answering:
        data = self.data
        if not isinstance(data, InMemory):
            raise DataError(
                "Means and contrasts need the rows together in memory, and this data is in parts."
            )
        inferred = self._inferred
        tabled = Tabled.of(self._record, inferred, data.design, self._model) if inferred else None
        effects = None
        if tabled and self._record.groups:
            from regspec.fitting.effect_errors import EffectErrors

            effects = EffectErrors.of(self._rows, self.estimate.selected.solution)
        return Answering(data, self._record, tabled, effects)

    def notes(self) -> tuple[str, ...]:
        with job():
            return *self._record.notes, *self._diagnosing.notes(), *self._notes_on_slopes()

    def _notes_on_slopes(self) -> list[str]:
        """Classical errors beside random effects hold only if no random slope has been left out."""
        record = self._record
        is_classical = record.errors and record.errors.kind == "classical" and self.spec["se"].name == "auto"
        if not (record.groups and is_classical) or record.refitted:
            return []
        from regspec.fitting.omitted_slopes import omitted_slope_notes

        return omitted_slope_notes(self._rows, self.estimate.selected.solution, record.blueprint.random)

    def influence(self) -> pd.DataFrame:
        with job():
            return self._on_index(self._diagnosing.influence())

    def diagnostic(self, name: str) -> pd.DataFrame:
        with job():
            return self._diagnosing.table(name)

    def diagnostics(self) -> dict[str, pd.DataFrame]:
        with job():
            return self._diagnosing.quick_tables()

    @property
    def _diagnosing(self) -> Diagnosing:
        return Diagnosing(self.data, self.estimate, self._inferred, self._record)

    def loadings(self) -> Loadings | None:
        return self._component_parts.loadings if self._record.component_count else None

    def component_scores(self) -> pd.DataFrame:
        scores = self._component_parts.scores()
        return self._on_index({str(number): own for number, own in enumerate(scores)})

    @cached_property
    def _component_parts(self) -> ComponentParts:
        pick = self.estimate.selected.pick
        with job():
            return self.estimate.plan.method.parts(self.estimate.design, pick.path, pick.index)

    def _on_index(self, columns: dict[str, Floats]) -> pd.DataFrame:
        """Return a frame of all the rows that were read, with NaN in those that the fit did not use."""
        values = np.full((len(self.data.index), len(columns)), np.nan)
        values[self.data.sample.value.rows] = np.column_stack(list(columns.values()))
        return pd.DataFrame(values, self.data.index, list(columns))

    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> "Analysis":
        """Return the analysis of another candidate on the same data."""
        spec, path = spec_at(self.estimate, lambda_, size, components)
        with job():
            other = Analysis.of(self.name, spec, self.data, partial(select, path=path))
            other.record()
        return other
