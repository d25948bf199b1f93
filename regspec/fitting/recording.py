"""A finished estimate as a record."""

from dataclasses import asdict, replace

import numpy as np

from regspec.assessment.validation import Validation
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred
from regspec.inference.span import span_of
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.rows import Rows
from regspec.problem.span import Span
from regspec.responses.learnt import Learnt
from regspec.results.record import Errors, Record
from regspec.solvers.likelihood.dispersion import overdispersion_notes
from regspec.tuning.information import customary_scores
from regspec.version import __version__


def record_of(
    name: str, data: Dataset, found: Estimate, inferred: Inferred | None, validation: Validation | None
) -> Record:
    design, selected, family = data.design, found.selected, data.design.family
    model, path = selected.solution.coefficients, _path_table(design, found)
    original = design.model.in_original_units(model)
    notes = [*data.notes, *found.notes, *overdispersion_notes(design)]
    notes += inferred.inference.notes if inferred else ()
    response = data.blueprint.response
    learnt = Learnt()
    # A loss that is a sum over rows has nothing to learn but the coefficients.
    if isinstance(design, Rows) and not family.over_rows:
        learnt = response.learnt(design.loss, design.link(model)[0])
    elif not family.over_rows:
        learnt = Learnt(estimates=_estimates_in_parts(design, model))
    if isinstance(design, Rows) and len(model.columns) and _is_unpenalised(found):
        notes += response.diagnosis(design, model)
    notes += validation.notes if validation else ()
    return Record(
        name=name,
        spec=found.plan.spec,
        version=__version__,
        source=data.source,
        rows_read=data.rows_read,
        rows_used=data.rows_used,
        n=round(design.n),
        outcome_counts=design.outcome_counts,
        blueprint=data.blueprint,
        intercept=original.intercepts[0] if family.equations > 1 else float(original.intercepts[0]),
        slopes=original.dense(design.p)[0],
        spreads=design.spread[:-1] * design.model.unit,
        terms=np.flatnonzero(selected.terms),
        path=path,
        chosen=selected.pick.index,
        errors=_errors(inferred) if inferred else None,
        validation=validation,
        notes=tuple(dict.fromkeys(notes)),
        kept=tuple(np.flatnonzero(design.layout.kept).tolist()),
        span=_span(design, found),
        weight_unit=getattr(design, "unit", 1.0),
        baseline=learnt.baseline,
        estimates=learnt.estimates,
        shortlist=selected.pick.path.shortlist,
        shares=selected.pick.path.stability,
        in_parts=not isinstance(data, InMemory),
        missing=dict(data.prepared.value.missing) if isinstance(data, InMemory) else None,
    )


def _estimates_in_parts(design: Design, model: Coefficients) -> dict[str, float]:
    """As `Loss.estimates`, from the family that holds what was profiled out at its best."""
    (fixed,) = design.families(model)
    held = {name: value for name, value in asdict(fixed).items() if value != getattr(design.family, name)}
    family = replace(design.family, **held)
    deviances = design.total(lambda rows: family.loss(rows.observed).deviances(rows.link(model)))
    return held | {"deviance": float(deviances[0])}


def _is_unpenalised(found: Estimate) -> bool:
    spec = found.plan.spec
    searched = spec["select"] and not spec["select"]["ridge"]
    return bool(not spec.method or searched or found.selected.pick.path.stability)


def _span(design: Design, found: Estimate) -> Span | None:
    """A penalty or components give every column a coefficient, whatever the rank."""
    if not _is_unpenalised(found):
        return None
    selected = found.selected
    columns = design.layout.columns_of(selected.terms) if found.plan.spec.method else np.arange(design.p)
    return span_of(design, columns, selected.solution.coefficients.columns)


def _path_table(design: Design, found: Estimate) -> dict[str, object]:
    pick, spec = found.selected.pick, found.plan.spec
    path, deviance = pick.path, pick.path.deviance.copy()
    averaged = path.shortlist and path.shortlist.averaged
    if found.plan.estimator.searches_own_fits and not averaged:
        deviance[pick.index] = found.selected.solution.deviance
    table: dict[str, object] = {**path.labels, "size": path.size}
    if path.terms is not None:
        table["terms"] = [np.flatnonzero(terms) for terms in path.terms]
    elif path.df is not None:
        table["df"] = path.df
    table |= {"deviance": deviance, "score": pick.score, "score_se": pick.score_se}
    # Cp needs the full model, which can cost more than a whole penalised path.
    with_cp = not spec["penalty"] or bool(spec.criterion and spec.criterion.name == "Cp")
    return table | customary_scores(design, deviance, path.df, with_cp, unshrunken=not spec["penalty"])


def _errors(inferred: Inferred) -> Errors:
    found = inferred.inference
    terms, controls = tuple(inferred.terms.tolist()), tuple(inferred.controls.tolist())
    return Errors(
        found.kind,
        found.table,
        found.positions,
        found.df,
        found.dispersion,
        found.test,
        inferred.n,
        terms,
        controls,
    )
