"""One model's work on its training rows: its record, and what can still be asked of it."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.assessment.comparison import Entrant
from regspec.assessment.inference import Inference, infer, to_original_units
from regspec.assessment.validation import Validation, validate
from regspec.criteria.choosing import last_within
from regspec.criteria.information import customary_scores
from regspec.data.table import Table
from regspec.design.learning import Prepared
from regspec.errors import RegspecError
from regspec.estimation import Estimate, estimate, outcome, splits_rows, unpenalised
from regspec.language.parsing import parse
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.language.vocabulary import CRITERIA
from regspec.methods.path import Path
from regspec.methods.unpenalised import existing
from regspec.plan import is_wide, outcome_counts
from regspec.problem.coefficients import Coefficients
from regspec.problem.families import BINOMIAL
from regspec.problem.sample import Sample
from regspec.results.fit import Fit
from regspec.results.record import Errors, Record
from regspec.runtime import job
from regspec.version import __version__


@dataclass(frozen=True, eq=False)
class Analysis:
    name: str
    table: Table
    prepared: Prepared
    estimate: Estimate
    validations: dict[tuple[Choice, int, bool], Validation] = field(default_factory=dict)

    @staticmethod
    def of(name: str, spec: Spec, table: Table, prepared: Prepared, path: Path | None = None) -> "Analysis":
        found = estimate(prepared.sample, spec, path)
        existing(found.design, found.solution)
        return Analysis(name, table, prepared, found)

    @property
    def spec(self) -> Spec:
        return self.estimate.plan.spec

    def fit(self) -> Fit:
        found, design, spec = self.estimate, self.prepared.sample.design, self.spec
        coefficients = design.model.in_original_units(found.solution.coefficients)
        validation = None
        if spec["validate"]:
            validation = self._validate(self.prepared.sample, spec["validate"], spec["seed"], is_wide(design))
        counts = outcome_counts(design) if design.family is BINOMIAL else None
        notes = [*self.prepared.notes, *found.notes, *(validation.notes if validation else ())]
        inference = self._inference
        record = Record(
            name=self.name,
            spec=spec,
            version=__version__,
            source=self.table.source,
            rows_read=self.table.n_rows,
            rows_used=len(self.prepared.sample.rows),
            n=round(design.n),
            outcome_counts=counts,
            blueprint=self.prepared.blueprint,
            intercept=float(coefficients.intercepts[0]),
            slopes=coefficients.dense(design.p)[0],
            terms=np.flatnonzero(found.terms),
            path=self._path_table(),
            chosen=found.pick.index,
            errors=Errors(inference.kind, inference.columns, inference.table) if inference else None,
            validation=validation,
            notes=tuple(dict.fromkeys(notes)),
        )
        return Fit(record, self)

    def _path_table(self) -> dict[str, object]:
        found, pick = self.estimate, self.estimate.pick
        path, deviance = pick.path, pick.path.deviance.copy()
        if not (splits_rows(self.spec) or self.spec.firth):
            deviance[pick.index] = found.solution.deviance
        table: dict[str, object] = {**path.labels, "size": path.size}
        if path.terms is not None:
            table["terms"] = [np.flatnonzero(terms) for terms in path.terms]
        elif path.df is not None:
            table["df"] = path.df
        table |= {"deviance": deviance, "score": pick.score, "score_se": pick.score_se}
        return table | customary_scores(found.searched, deviance, path.df, with_cp=not self.spec["penalty"])

    @cached_property
    def _inference(self) -> Inference | None:
        found, spec = self.estimate, self.spec
        if spec.method and not spec["infer"]:
            return None
        solution = found.solution
        if spec["penalty"] and not splits_rows(spec):
            solution = existing(found.design, unpenalised(found.design, found.terms, spec))
        return infer(
            found.design, solution.coefficients, spec["se"].name == "robust", found.clusters, spec.firth
        )

    def _validate(self, sample: Sample, scheme: Choice, seed: int, wide: bool) -> Validation:
        key, whole = (scheme, seed, wide), len(sample.rows) == len(self.prepared.sample.rows)
        if whole and key in self.validations:
            return self.validations[key]
        result = validate(
            sample.unrolled(), partial(outcome, self.spec), self.estimate.outcome, scheme, seed, wide
        )
        if whole:
            self.validations[key] = result
        return result

    def entrant(self) -> Entrant:
        sample, pick = self.prepared.sample, self.estimate.pick
        return Entrant(
            self.spec, int(pick.path.size[pick.index]), sample, self._validate, is_wide(sample.design)
        )

    def checksum(self) -> str:
        return self.table.checksum()

    def path_coefficients(self) -> Coefficients:
        found, pick = self.estimate, self.estimate.pick
        candidates = pick.path.coefficients
        if not splits_rows(self.spec):
            order = np.arange(len(candidates))
            order[pick.index] = len(candidates)
            candidates = Coefficients.stacked([candidates, found.solution.coefficients]).take(order)
        return found.design.model.in_original_units(candidates)

    def covariance(self) -> tuple[Ints, Floats]:
        if self._inference:
            return self._inference.columns, self._inference.covariance
        penalty, found = self.spec["penalty"], self.estimate
        if not penalty or found.pick.path.labels["alpha"][found.pick.index] != 0 or penalty["grouped"]:
            raise RegspecError("cov is for plain fits and ridge. After selection, add infer=split.")
        from regspec.methods.penalties.objective import Objective
        from regspec.methods.penalties.ridge import ridge_covariance

        objective = Objective(penalty["objective"].name.replace("auto", "mean"), 0.0, penalty["standardize"])
        strength, coefficients = (
            found.pick.path.labels["lambda"][found.pick.index],
            found.solution.coefficients,
        )
        with job():
            matrix = ridge_covariance(found.design, objective, float(strength), coefficients)
        change = to_original_units(found.design, coefficients.columns)
        return coefficients.columns, change @ matrix @ change.T

    def rows(self) -> pd.DataFrame:
        sample, design = self.prepared.sample, self.prepared.sample.design
        values = np.full((self.table.n_rows, 3), np.nan)
        mean = design.family.mean(design.link(self.estimate.solution.coefficients)[0])
        values[sample.rows] = np.column_stack([design.y, mean, design.weights])
        return pd.DataFrame(values, self.table.index, ["observed", "predicted", "weight"])

    def at(self, lambda_: float | None, size: int | None, components: int | None, /) -> Fit:
        spec, method, pick = self.spec.updated(validate=None), self.spec.method, self.estimate.pick
        wanted = {"lambda_": lambda_, "size": size, "components": components}
        given = [name for name, value in wanted.items() if value is not None]
        allowed = {"select": ["size"], "penalty": ["lambda_", "size"], "reduce": ["components"]}
        if method is None or len(given) != 1 or given[0] not in allowed[str(spec.method_clause)]:
            options = " or ".join(f"{name}=" for name in allowed.get(str(spec.method_clause), []))
            raise RegspecError(
                f"Give at() one of {options}." if options else "A plain fit has only one candidate."
            )
        path = None
        if spec["select"]:
            method = method.updated(criterion=CRITERIA["size"](k=size), stop=None)
            # A search under an information criterion may have skipped this size.
            path = None if method.name == "subset" else pick.path
        elif spec["penalty"]:
            index = pick.index if size is None else last_within(self.estimate.searched, pick.path, size)
            labels = {name: float(values[index]) for name, values in pick.path.labels.items()}
            replaced = dict.fromkeys(("criterion", "bound", "lasso", "ridge", "max"))
            strength = labels["lambda"] if lambda_ is None else lambda_
            method = method.updated(**replaced, alpha=labels["alpha"], **{"lambda": strength})
        else:
            method = method.updated(components=components, criterion=None)
        # Going through the text checks the new value as if it had been typed.
        spec = parse(str(spec.updated(**{str(spec.method_clause): method})))
        with job():
            return Analysis.of(self.name, spec, self.table, self.prepared, path).fit()
