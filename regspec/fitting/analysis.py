"""One model's work on its training data: its record, and what can still be asked of it."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.comparison import Entrant
from regspec.assessment.validation import Outcome, Validation, validate
from regspec.errors import DataError, RegspecError
from regspec.families import survival
from regspec.families.parameters import information
from regspec.families.risk_sets import PartialLikelihood
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate, Selector, estimate, select
from regspec.fitting.imputed import with_table
from regspec.fitting.inferring import Inferred
from regspec.fitting.revisiting import spec_at
from regspec.fitting.uncertainty import covariance_of, smearing_of
from regspec.inference.span import span_of
from regspec.inference.wald import to_original_units
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.words.criteria import VALIDATIONS
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.problem.span import Span
from regspec.results.intervals import held_out_residuals
from regspec.results.new_rows import terms_of
from regspec.results.parameters import columns_at, positions_of
from regspec.results.profile import Profile
from regspec.results.record import Covariance, Errors, Record, Residuals
from regspec.results.responses import undone
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import job
from regspec.runtime.workers import Shared
from regspec.solvers.likelihood.dispersion import overdispersion_notes
from regspec.solvers.likelihood.unpenalised import existing
from regspec.tuning.information import customary_scores
from regspec.version import __version__


@dataclass(frozen=True, eq=False)
class Analysis:
    name: str
    data: Dataset
    estimate: Estimate
    _inferred: Inferred | None
    # Those of the whole sample, which a comparison need not repeat.
    validations: dict[tuple[Choice, int, bool], Validation] = field(default_factory=dict)

    @staticmethod
    def of(name: str, spec: Spec, data: Dataset, selector: Selector) -> "Analysis":
        found = data.estimate(spec, selector)
        existing(found.design, found.selected.solution)
        return Analysis(name, data, *with_table(found, data))

    @property
    def spec(self) -> Spec:
        return self.estimate.plan.spec

    def record(self) -> Record:
        return self._record

    @cached_property
    def _record(self) -> Record:
        data, design, selected, spec = self.data, self.data.design, self.estimate.selected, self.spec
        coefficients = design.model.in_original_units(selected.solution.coefficients)
        found, family, validation = self._inferred, design.family, None
        if spec["validate"]:
            validation = self._validate(data.sample, spec["validate"], spec["seed"], design.wide)
        path = self._path_table()
        notes = [
            *data.notes,
            *self.estimate.notes,
            *overdispersion_notes(design),
            *(found.inference.notes if found else ()),
        ]
        notes += [*self._diagnosis(), *(validation.notes if validation else ())]
        # A loss that is a sum over rows has nothing to learn but the coefficients.
        rows = design if isinstance(design, Rows) and not family.over_rows else None
        return Record(
            name=self.name,
            spec=spec,
            version=__version__,
            source=data.source,
            rows_read=data.rows_read,
            rows_used=data.rows_used,
            n=round(design.n),
            outcome_counts=design.outcome_counts,
            blueprint=data.blueprint,
            intercept=coefficients.intercepts[0]
            if family.equations > 1
            else float(coefficients.intercepts[0]),
            slopes=coefficients.dense(design.p)[0],
            spreads=design.spread[:-1] * design.model.unit,
            terms=np.flatnonzero(selected.terms),
            path=path,
            chosen=selected.pick.index,
            errors=_errors(found) if found else None,
            validation=validation,
            notes=tuple(dict.fromkeys(notes)),
            kept=tuple(np.flatnonzero(design.layout.kept).tolist()),
            span=self._span(),
            weight_unit=getattr(design, "unit", 1.0),
            baseline=family.baseline(rows.observed, self._link) if rows else None,
            estimates=rows.loss.estimates(self._link) if rows else None,
            missing=dict(data.prepared.value.missing) if isinstance(data, InMemory) else None,
            shortlist=selected.pick.path.shortlist,
            shares=selected.pick.path.stability,
        )

    @property
    def _model(self) -> Coefficients:
        return self.estimate.selected.solution.coefficients

    @property
    def _rows(self) -> Rows:
        return self.data.sample.value.design

    @property
    def _link(self) -> Floats:
        return self._rows.link(self._model)[0]

    @property
    def _unpenalised(self) -> bool:
        method, path = self.spec.method, self.estimate.selected.pick.path
        return not method or bool(self.spec["select"] and not method["ridge"]) or path.stability is not None

    def _diagnosis(self) -> list[str]:
        design, columns = self.data.design, self._model.columns
        if design.family.response != "time" or not self._unpenalised or not len(columns):
            return []
        terms = [design.layout.terms[term] for term in design.layout.term_of[columns]]
        return design.family.diagnosis(self._rows.observed, self._link, self._rows.dense(columns).T, terms)

    def _span(self) -> Span | None:
        """A penalty or components give every column a coefficient, whatever the rank."""
        design, selected = self.data.design, self.estimate.selected
        if not self._unpenalised:
            return None
        columns = design.layout.columns_of(selected.terms) if self.spec.method else np.arange(design.p)
        return span_of(design, columns, self._model.columns)

    def _path_table(self) -> dict[str, object]:
        selected, spec = self.estimate.selected, self.spec
        pick, path, deviance = selected.pick, selected.pick.path, selected.pick.path.deviance.copy()
        if not spec.firth:
            deviance[pick.index] = selected.solution.deviance
        table: dict[str, object] = {**path.labels, "size": path.size}
        if path.terms is not None:
            table["terms"] = [np.flatnonzero(terms) for terms in path.terms]
        elif path.df is not None:
            table["df"] = path.df
        table |= {"deviance": deviance, "score": pick.score, "score_se": pick.score_se}
        # Cp needs the full model, which can cost more than a whole penalised path.
        with_cp = not spec["penalty"] or bool(spec.criterion and spec.criterion.name == "Cp")
        return table | customary_scores(self.data.design, deviance, path.df, with_cp)

    def _validate(self, sample: Shared[Sample], scheme: Choice, seed: int, wide: bool) -> Validation:
        known = self.validations if len(sample.value.rows) == self.data.rows_used else {}
        if (key := (scheme, seed, wide)) not in known:
            recipe = partial(_outcome, self.spec)
            known[key] = validate(sample.derived(Sample.unrolled), recipe, self.estimate.outcome, *key)
        return known[key]

    def entrant(self) -> Entrant:
        pick, data = self.estimate.selected.pick, self.data
        return Entrant(
            self.spec, int(pick.path.size[pick.index]), data.sample, self._validate, data.design.wide
        )

    def data_sha256(self) -> str:
        return self.data.checksum()

    def profile(self) -> Profile | None:
        data, blueprint, record = self.data, self.data.blueprint, self._record
        if not isinstance(data, InMemory):
            witnesses = getattr(data, "witnesses", None)
            return witnesses and Profile.of(blueprint, witnesses).ranges_alone()
        used = np.zeros(data.rows_read, bool)
        used[data.sample.value.rows] = True
        terms = {*terms_of(blueprint, record.used_columns), *(record.errors.terms if record.errors else ())}
        inputs = blueprint.read(data.table, sorted(terms), blueprint.response.strata)
        return Profile.of(blueprint, inputs.where(used))

    def covariance(self) -> Covariance | None:
        record = self._record
        if not (found := self._inferred) or (self.spec["infer"] and self.spec["infer"].name == "double"):
            return None
        columns = np.unique(columns_at(record, found.inference.positions))
        model = None if record.refitted else self._model
        return covariance_of(
            self.data.design, found.inference.scaled_covariance, columns[columns >= 0], model
        )

    def tests(self) -> pd.DataFrame | None:
        with job():
            return self._inferred.tests() if self._inferred else None

    def smearing(self) -> float | None:
        inverse = undone(self.data.blueprint.response.expr)[1]
        return smearing_of(self.data.design, self._model, inverse) if inverse else None

    def residuals(self) -> Residuals | None:
        spec, data, validation = self.spec, self.data, self._record.validation
        if not validation or data.design.family.response != "number":
            return None
        if spec["validate"].name == "bootstrap":
            # A resample lacks a third of the rows and repeats others, so its residuals are too wide.
            clusters = data.sample.value.clusters
            folds = min(10, round(data.design.n) if clusters is None else int(clusters.max()) + 1)
            with job(), suppress(DataError):
                scheme = VALIDATIONS["cv"](folds=folds).filled()
                validation = self._validate(data.sample, scheme, spec["seed"], data.design.wide)
        held = validation.held_out
        return None if held is None else held_out_residuals(data.design.family, held, spec.has_counts)

    def path_coefficients(self) -> Coefficients:
        selected = self.estimate.selected
        candidates = selected.pick.path.coefficients
        order = np.arange(len(candidates))
        order[selected.pick.index] = len(candidates)
        candidates = Coefficients.stacked([candidates, selected.solution.coefficients]).take(order)
        return self.data.design.model.in_original_units(candidates)

    def cov(self) -> tuple[Ints, Floats]:
        if found := self._inferred:
            return found.inference.positions, found.inference.covariance
        penalty, design, selected = self.spec["penalty"], self.data.design, self.estimate.selected
        chosen = {
            name: float(values[selected.pick.index]) for name, values in selected.pick.path.labels.items()
        }
        if not penalty or chosen.get("alpha") != 0 or penalty["grouped"] or penalty["relax"]:
            raise RegspecError("cov is for plain fits and ridge. After selection, add infer=split.")
        from regspec.problem.penalty import Penalty
        from regspec.solvers.ridge.path import ridge_covariance

        objective = Penalty(penalty["objective"].name.replace("auto", "mean"), 0.0, penalty["standardize"])
        coefficients = selected.solution.coefficients
        with job():
            matrix = ridge_covariance(design, objective, chosen["lambda"], coefficients)
        change = to_original_units(design, coefficients.columns)
        return positions_of(self._record, coefficients.columns), change @ matrix @ change.T

    def rows(self) -> pd.DataFrame:
        rows = self._rows
        eta = rows.family.absolute(self._link, rows.follow_up, self._record.baseline)
        return self._on_index(rows.family.tabulated(rows.observed, eta))

    def martingale_residuals(self) -> pd.Series:
        rows = self._rows
        return self._on_index({"residual": rows.loss.derivatives(self._link).residual / rows.weights})[
            "residual"
        ]

    def schoenfeld_residuals(self) -> pd.DataFrame:
        rows, model, eta = self._rows, self._model.take([0]), self._link
        loss, x, events = rows.loss, rows.dense(model.columns).T, np.flatnonzero(rows.y)
        assert isinstance(loss, PartialLikelihood) and rows.follow_up is not None
        per_event = information(loss, loss.derivatives(eta), x, 0, 1) / loss.events.sum()
        scaled = np.linalg.lstsq(per_event, survival.schoenfeld(loss, eta, x)[:, events])[0].T
        times = pd.Index(rows.follow_up[events, 1], name="time")
        names = [rows.layout.columns[column] for column in model.columns]
        return pd.DataFrame(
            (model.slopes + scaled) / rows.model.unit[model.columns], times, names
        ).sort_index()

    def _on_index(self, columns: dict[str, Floats]) -> pd.DataFrame:
        values = np.full((len(self.data.index), len(columns)), np.nan)
        values[self.data.sample.value.rows] = np.column_stack(list(columns.values()))
        return pd.DataFrame(values, self.data.index, list(columns))

    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> "Analysis":
        spec, path = spec_at(self.estimate, lambda_, size, components)
        with job():
            other = Analysis.of(self.name, spec, self.data, partial(select, path=path))
            other.record()
        return other


def _errors(found: Inferred) -> Errors:
    shared = {
        name: getattr(found.inference, name)
        for name in ("kind", "table", "positions", "df", "dispersion", "test")
    }
    return Errors(
        **shared, n=found.n, terms=tuple(found.terms.tolist()), controls=tuple(found.controls.tolist())
    )


def _outcome(spec: Spec, sample: Sample) -> Outcome:
    return estimate(sample, spec).outcome
