"""One model's work on its training data: its record, and what can still be asked of it."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.comparison import Entrant
from regspec.assessment.validation import Outcome, Validation, validate
from regspec.errors import RegspecError
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate, Selector, estimate, select, unpenalised
from regspec.fitting.plan import is_wide
from regspec.fitting.revisiting import spec_at
from regspec.inference.wald import Inference, infer, to_original_units
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.problem.coefficients import Coefficients
from regspec.problem.families import BINOMIAL
from regspec.problem.sample import Sample
from regspec.results.fit import Fit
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

    def fit(self) -> Fit:
        data, design, selected, spec = self.data, self.data.design, self.estimate.selected, self.spec
        coefficients = design.model.in_original_units(selected.solution.coefficients)
        inference, validation = self._inference, None
        if spec["validate"]:
            validation = self._validate(data.sample, spec["validate"], spec["seed"], is_wide(design))
        notes = [*data.notes, *self.estimate.notes, *(validation.notes if validation else ())]
        record = Record(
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
            errors=Errors(inference.kind, inference.columns, inference.table) if inference else None,
            validation=validation,
            notes=tuple(dict.fromkeys(notes)),
        )
        return Fit(record, self)

    def _path_table(self) -> dict[str, object]:
        selected, spec = self.estimate.selected, self.spec
        pick, path, deviance = selected.pick, selected.pick.path, selected.pick.path.deviance.copy()
        if not (spec.splits_rows or spec.firth):
            deviance[pick.index] = selected.solution.deviance
        table: dict[str, object] = {**path.labels, "size": path.size}
        if path.terms is not None:
            table["terms"] = [np.flatnonzero(terms) for terms in path.terms]
        elif path.df is not None:
            table["df"] = path.df
        table |= {"deviance": deviance, "score": pick.score, "score_se": pick.score_se}
        # Cp needs the full model, which can cost more than a whole penalised path.
        with_cp = not spec["penalty"] or bool(spec.criterion and spec.criterion.name == "Cp")
        return table | customary_scores(self.estimate.searched, deviance, path.df, with_cp)

    @cached_property
    def _inference(self) -> Inference | None:
        found, spec, solution = self.estimate, self.spec, self.estimate.selected.solution
        if spec.method and not spec["infer"]:
            return None
        if spec["penalty"] and not spec.splits_rows:
            solution = existing(found.design, unpenalised(found.design, found.selected.terms, spec))
        return infer(
            found.design, solution.coefficients, spec["se"].name == "robust", found.clusters, spec.firth
        )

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

    def checksum(self) -> str:
        return self.data.checksum()

    def path_coefficients(self) -> Coefficients:
        selected = self.estimate.selected
        candidates = selected.pick.path.coefficients
        if not self.spec.splits_rows:
            order = np.arange(len(candidates))
            order[selected.pick.index] = len(candidates)
            candidates = Coefficients.stacked([candidates, selected.solution.coefficients]).take(order)
        return self.data.design.model.in_original_units(candidates)

    def covariance(self) -> tuple[Ints, Floats]:
        if self._inference:
            return self._inference.columns, self._inference.covariance
        penalty, design, selected = self.spec["penalty"], self.data.design, self.estimate.selected
        chosen = {
            name: float(values[selected.pick.index]) for name, values in selected.pick.path.labels.items()
        }
        if not penalty or chosen["alpha"] != 0 or penalty["grouped"] or penalty["relax"]:
            raise RegspecError("cov is for plain fits and ridge. After selection, add infer=split.")
        from regspec.problem.penalty import Objective
        from regspec.solvers.ridge.path import ridge_covariance

        objective = Objective(penalty["objective"].name.replace("auto", "mean"), 0.0, penalty["standardize"])
        coefficients = selected.solution.coefficients
        with job():
            matrix = ridge_covariance(design, objective, chosen["lambda"], coefficients)
        change = to_original_units(design, coefficients.columns)
        return coefficients.columns, change @ matrix @ change.T

    def rows(self) -> pd.DataFrame:
        sample, values = self.data.sample.value, np.full((len(self.data.index), 3), np.nan)
        design = sample.design
        mean = design.family.mean(design.link(self.estimate.selected.solution.coefficients)[0])
        values[sample.rows] = np.column_stack([design.y, mean, design.weights])
        return pd.DataFrame(values, self.data.index, ["observed", "predicted", "weight"])

    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> Fit:
        spec, path = spec_at(self.estimate, lambda_, size, components)
        with job():
            return Analysis.of(self.name, spec, self.data, partial(select, path=path)).fit()


def _outcome(spec: Spec, sample: Sample) -> Outcome:
    return estimate(sample, spec).outcome
