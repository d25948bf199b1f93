"""One model's work on its training data: its record, and what can still be asked of it."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.comparison import Entrant
from regspec.assessment.validation import Outcome, Validation, validate
from regspec.errors import RegspecError
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate, Selector, estimate, select
from regspec.fitting.inferring import Inferred, inferred
from regspec.fitting.plan import is_wide
from regspec.fitting.revisiting import spec_at
from regspec.inference.span import span_of
from regspec.inference.wald import to_original_units
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.families import BINOMIAL
from regspec.problem.sample import Sample
from regspec.problem.span import Span
from regspec.results.new_rows import terms_of
from regspec.results.profile import Profile
from regspec.results.record import Errors, Record
from regspec.runtime.caching import cached_property
from regspec.runtime.jobs import job
from regspec.runtime.workers import Shared
from regspec.solvers.likelihood.unpenalised import existing
from regspec.tuning.information import customary_scores
from regspec.version import __version__


@dataclass(frozen=True, eq=False)
class Analysis:
    name: str
    data: Dataset
    estimate: Estimate
    # Those of the whole sample, which a comparison need not repeat.
    validations: dict[tuple[Choice, int, bool], Validation] = field(default_factory=dict)

    @staticmethod
    def of(name: str, spec: Spec, data: Dataset, selector: Selector) -> "Analysis":
        found = data.estimate(spec, selector)
        existing(found.design, found.selected.solution)
        return Analysis(name, data, found)

    @property
    def spec(self) -> Spec:
        return self.estimate.plan.spec

    def fit(self) -> Any:
        from regspec.fits import Fit

        return Fit(self.record(), self)

    def record(self) -> Record:
        return self._record

    @cached_property
    def _record(self) -> Record:
        data, design, selected, spec = self.data, self.data.design, self.estimate.selected, self.spec
        coefficients = design.model.in_original_units(selected.solution.coefficients)
        found, validation = self._inferred, None
        if spec["validate"]:
            validation = self._validate(data.sample, spec["validate"], spec["seed"], is_wide(design))
        notes = [*data.notes, *self.estimate.notes, *(found.inference.notes if found else ())]
        notes += validation.notes if validation else ()
        return Record(
            name=self.name,
            spec=spec,
            version=__version__,
            source=data.source,
            rows_read=data.rows_read,
            rows_used=data.rows_used,
            n=round(design.n),
            outcome_counts=design.outcome_counts if design.family is BINOMIAL else None,
            blueprint=data.blueprint,
            intercept=float(coefficients.intercepts[0]),
            slopes=coefficients.dense(design.p)[0],
            spreads=design.spread[:-1] * design.model.unit,
            terms=np.flatnonzero(selected.terms),
            path=self._path_table(),
            chosen=selected.pick.index,
            errors=found and _errors(found),
            validation=validation,
            notes=tuple(dict.fromkeys(notes)),
            kept=tuple(np.flatnonzero(design.layout.kept).tolist()),
            span=self._span(),
        )

    def _span(self) -> Span | None:
        """A penalty or components give every column a coefficient, whatever the rank."""
        design, selected = self.data.design, self.estimate.selected
        if self.spec.method and not self.spec["select"]:
            return None
        columns = design.layout.columns_of(selected.terms) if self.spec.method else np.arange(design.p)
        return span_of(design, columns, selected.solution.coefficients.columns)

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

    @cached_property
    def _inferred(self) -> Inferred | None:
        return inferred(self.estimate, self.data)

    def _validate(self, sample: Shared[Sample], scheme: Choice, seed: int, wide: bool) -> Validation:
        known = self.validations if len(sample.value.rows) == self.data.rows_used else {}
        if (key := (scheme, seed, wide)) not in known:
            recipe = partial(_outcome, self.spec)
            known[key] = validate(sample.derived(Sample.unrolled), recipe, self.estimate.outcome, *key)
        return known[key]

    def entrant(self) -> Entrant:
        pick, data = self.estimate.selected.pick, self.data
        return Entrant(
            self.spec, int(pick.path.size[pick.index]), data.sample, self._validate, is_wide(data.design)
        )

    def data_sha256(self) -> str:
        return self.data.checksum()

    def profile(self) -> Profile | None:
        data, record = self.data, self._record
        if not isinstance(data, InMemory):
            return None
        used = np.zeros(data.rows_read, bool)
        used[data.sample.value.rows] = True
        terms = terms_of(data.blueprint, record.used_columns)
        return Profile.of(data.blueprint, data.blueprint.read(data.table, terms).where(used))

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
        if not penalty or chosen["alpha"] != 0 or penalty["grouped"] or penalty["relax"]:
            raise RegspecError("cov is for plain fits and ridge. After selection, add infer=split.")
        from regspec.problem.penalty import Penalty
        from regspec.solvers.ridge.path import ridge_covariance

        objective = Penalty(penalty["objective"].name.replace("auto", "mean"), 0.0, penalty["standardize"])
        coefficients = selected.solution.coefficients
        with job():
            matrix = ridge_covariance(design, objective, chosen["lambda"], coefficients)
        change = to_original_units(design, coefficients.columns)
        ones = int(design.layout.intercept)
        return np.append(np.arange(ones), ones + coefficients.columns), change @ matrix @ change.T

    def rows(self) -> pd.DataFrame:
        sample, values = self.data.sample.value, np.full((len(self.data.index), 3), np.nan)
        design = sample.design
        mean = design.family.mean(design.link(self.estimate.selected.solution.coefficients)[0])
        values[sample.rows] = np.column_stack([design.y, mean, design.weights])
        return pd.DataFrame(values, self.data.index, ["observed", "predicted", "weight"])

    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> "Analysis":
        spec, path = spec_at(self.estimate, lambda_, size, components)
        with job():
            other = Analysis.of(self.name, spec, self.data, partial(select, path=path))
            other.record()
        return other


def _errors(found: Inferred) -> Errors:
    shared = {
        name: getattr(found.inference, name) for name in ("kind", "table", "positions", "df", "dispersion")
    }
    return Errors(
        **shared, n=found.n, terms=tuple(found.terms.tolist()), controls=tuple(found.controls.tolist())
    )


def _outcome(spec: Spec, sample: Sample) -> Outcome:
    return estimate(sample, spec).outcome
