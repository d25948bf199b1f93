"""This turns a finished estimate into a record."""

from dataclasses import asdict, replace

import numpy as np

from regspec.assessment.validation import Validation
from regspec.fitting.datasets import Dataset, InMemory
from regspec.fitting.estimation import Estimate
from regspec.fitting.inferring import Inferred
from regspec.fitting.path_table import path_table, scaling_notes
from regspec.inference.smooths import SmoothTable
from regspec.inference.span import span_of
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.imputations import loss_and_link
from regspec.problem.rows import Rows
from regspec.problem.span import Span
from regspec.responses.learnt import Auxiliary
from regspec.results.absorbed import AbsorbedFactor
from regspec.results.record import Errors, Record
from regspec.solvers.path import Solution
from regspec.version import __version__


def record_of(
    name: str, data: Dataset, found: Estimate, inferred: Inferred | None, validation: Validation | None
) -> Record:
    """Gather all that is kept of a fitted model, in original units."""
    design = data.design
    family = design.family
    selected = found.selected
    model = selected.solution.coefficients
    path = path_table(found.design, found)
    original = design.model.in_original_units(model)
    notes = [*data.notes, *found.notes, *scaling_notes(design, found)]
    if inferred:
        notes += inferred.inference.notes
    learnt = _auxiliary(data, selected.solution)
    groups = None
    if isinstance(design, Rows) and design.blocks:
        from regspec.fitting.groups import boundary_notes, groups_of

        groups = groups_of(design, selected.solution)
        notes += boundary_notes(data.blueprint.random, groups)
    absorbed: tuple[AbsorbedFactor, ...] = ()
    if design.absorbed and isinstance(data, InMemory):
        from regspec.fitting.absorbed import absorbed_notes, recorded_factors

        absorbed = recorded_factors(found.plan.spec, design, data.prepared.value.absorbed_levels, model)
        original = replace(original, intercepts=np.zeros(1))
        notes += absorbed_notes(design)
    if validation:
        notes += validation.notes
    errors = _errors(inferred) if inferred else None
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
        spreads=found.design.spread[:-1] * design.model.unit,
        terms=np.flatnonzero(selected.terms),
        path=path,
        chosen=selected.pick.index,
        errors=errors,
        smooths=errors.smooths if errors and not found.plan.spec.method else _smooths(data, found),
        validation=validation,
        notes=tuple(dict.fromkeys(notes)),
        kept=tuple(np.flatnonzero(design.layout.kept).tolist()),
        span=_span(found.design, found),
        weight_unit=getattr(design, "unit", 1.0),
        baseline=learnt.baseline,
        estimates=learnt.estimates,
        shortlist=selected.pick.path.shortlist,
        shares=selected.pick.path.stability,
        step_errors=_step_errors(design, found),
        clusters=design.sampling.cluster_count,
        groups=groups,
        absorbed=absorbed,
        in_parts=not isinstance(data, InMemory),
        missing=dict(data.prepared.value.missing) if isinstance(data, InMemory) else None,
    )


def _auxiliary(data: Dataset, solution: Solution) -> Auxiliary:
    """Return what the model learnt besides its coefficients, such as a baseline hazard or θ."""
    design = data.design
    if design.family.over_rows:  # such a loss has nothing to learn but the coefficients
        learnt = Auxiliary()
    elif isinstance(design, Rows):
        learnt = data.blueprint.response.learnt(*loss_and_link(design, solution.coefficients))
    else:
        learnt = Auxiliary(estimates=_estimates_in_parts(design, solution.coefficients))
    if design.blocks:
        # What the loss estimates takes the groups' effects as known, and so is not the model's.
        learnt = replace(learnt, estimates=None)
    if solution.nuisance:
        learnt = replace(learnt, estimates={**(learnt.estimates or {}), **solution.nuisance})
    return learnt


def _smooths(data: Dataset, found: Estimate) -> SmoothTable | None:
    """Return the effective degrees of freedom of the model's smooths, if it has any."""
    if not data.blueprint.smooths:
        return None
    from regspec.fitting.smooths import smooths_of

    smooths = data.blueprint.smooths_among(np.flatnonzero(found.selected.terms).tolist())
    return smooths_of(found, smooths) if smooths else None


def _estimates_in_parts(design: Design, model: Coefficients) -> dict[str, float]:
    """Return what `Loss.estimates` does, for data in parts: profiled parameters, and the deviance."""
    (fixed,) = design.families(model)
    held = {name: value for name, value in asdict(fixed).items() if value != getattr(design.family, name)}
    family = replace(design.family, **held)
    deviances = design.total(lambda rows: family.loss(rows.observed).deviances(rows.link(model)))
    return held | {"deviance": float(deviances[0])}


def _span(design: Design, found: Estimate) -> Span | None:
    """Return the span of an unpenalised fit's rows. Any other fit can predict every row."""
    if not found.is_unpenalised:
        return None
    selected = found.selected
    columns = design.layout.columns_of(selected.terms) if found.plan.spec.method else np.arange(design.p)
    return span_of(design, columns, selected.solution.coefficients.columns)


def _step_errors(design: Design, found: Estimate) -> str:
    criterion = found.plan.spec.criterion
    if criterion is None or criterion.name != "pvalue":
        return "classical"
    from regspec.methods.pvalue_steps import errors_of_steps

    return errors_of_steps(design)


def _errors(inferred: Inferred) -> Errors:
    found = inferred.inference
    return Errors(
        kind=found.kind,
        table=found.table,
        positions=found.positions,
        df=found.errors.df,
        dispersion=found.errors.dispersion.phi,
        test=found.test,
        n=inferred.n,
        terms=tuple(inferred.terms.tolist()),
        controls=tuple(inferred.controls.tolist()),
        reason=found.errors.rule.reason,
        smooths=inferred.smooths(),
    )
