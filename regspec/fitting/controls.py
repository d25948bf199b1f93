"""Controls are the terms that predict the kept ones.

Left out, they would confound a kept term's effect even where they say too little of the response to be chosen
for it (Belloni, Chernozhukov and Hansen, 2014).
"""

from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.estimators.covariance.sandwich import sums_by_unit
from regspec.families.catalogue import family_named
from regspec.fitting.estimation import estimate
from regspec.language.spec import RESAMPLING, Spec
from regspec.language.syntax import Call, Name
from regspec.problem.design import Model
from regspec.problem.layout import Layout
from regspec.problem.moments import is_constant
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.responses.catalogue import kind_of
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.linalg.r_factor import dense

# With fewer events than this for each column, an unpenalised fit exaggerates odds ratios and hazard ratios.
EVENTS_PER_COLUMN = 20


def double_selection(sample: Sample, spec: Spec, chosen: Bools) -> tuple[Bools, Bools]:
    """Return the terms to fit for the sake of the response, and those for the sake of the kept terms.

    `chosen` are the model's own terms. The least error of cross-validation comes with much noise, so where
    there are too few events to fit it all, both choices are made again by the 1-SE rule.
    """
    layout = sample.design.layout
    for_response = _without_modifiers(layout, chosen)
    for_kept = controls(sample, spec)
    criterion = spec.criterion
    if not (spec.method and criterion and criterion.name in RESAMPLING and criterion["rule"].name == "min"):
        return for_response, for_kept
    if _has_events_for(sample.design, for_response | for_kept):
        return for_response, for_kept
    method = spec.method.updated(criterion=criterion.updated(rule=criterion.choice("rule", "1se")))
    sparing = spec.updated(**{str(spec.method_clause): method})
    return _without_modifiers(layout, estimate(sample, sparing).selected.terms), controls(sample, sparing)


def _has_events_for(design: Rows, terms: Bools) -> bool:
    if design.outcome_counts is None:
        return True
    events = min(design.sample_size, design.response.limiting_count(design))
    return bool(events >= EVENTS_PER_COLUMN * design.layout.widths[terms].sum())


def _modifiers(layout: Layout) -> Bools:
    """Return the interactions that contain a kept term and are not kept themselves."""
    found = np.zeros(len(layout.terms), bool)
    for term, margins in layout.margins.items():
        found[term] = not layout.kept[term] and layout.kept[list(margins)].any()
    return found


def _without_modifiers(layout: Layout, terms: Bools) -> Bools:
    """Beside d:x, the coefficient of d is its effect where x is 0, and not its average effect. So such an
    interaction gives way to its margins."""
    modifiers = _modifiers(layout)
    terms = terms.copy()
    for term in np.flatnonzero(terms & modifiers).tolist():
        terms[list(layout.margins[term])] = True
    return terms & ~modifiers


def controls(sample: Sample, spec: Spec) -> Bools:
    """Return the terms that the spec's method picks, by least squares, for any kept column."""
    sample = sample.stacked()
    design = sample.design
    layout = design.layout
    picked = np.zeros(len(layout.terms), bool)
    # A term that is made from a kept one predicts it, and is no confounder.
    offered = ~layout.kept & ~_modifiers(layout)
    if not (layout.kept.any() and offered.any()):
        return picked
    spec = _by_least_squares(spec, bool(layout.curved[offered].any()))
    spread = _response_spread(design)

    def picks(column: int) -> Ints:
        # On the response's scale, a written lambda or price means for this column what it does for that.
        target = dense(_within_strata(design, np.array([column])))[:, 0] * (spread / design.spread[column])
        rows = design.alike(_predicting(design, target, offered, spec))
        predicting = replace(sample, design=rows)
        if design.blocks:
            predicting = _in_groups(sample, rows)
        found = estimate(predicting, spec)
        return np.flatnonzero(offered)[found.selected.terms]

    varying = np.flatnonzero(layout.kept_columns & (design.spread[:-1] > 0))
    for terms in parallel_map(picks, varying.tolist(), threaded=False):
        picked[terms] = True
    return picked


def _in_groups(sample: Sample, rows: Rows) -> Sample:
    """Return the sample for predicting a kept column, where the model has random effects.

    A column that is constant within groups has only one observation in each, so those become the rows.
    """
    for block in sorted(sample.design.blocks, key=lambda block: block.levels):
        _, first, codes = np.unique(block.codes, return_index=True, return_inverse=True)
        if (rows.y[first][codes] == rows.y).all():
            sums = sums_by_unit(rows.x * rows.weights[:, None], codes)
            means = np.asfortranarray(sums / np.bincount(codes, rows.weights)[:, None])
            ones = np.ones(len(first))
            groups = Rows(rows.model, means, rows.y[first], np.zeros(len(first)), ones, ones, ones)
            return replace(
                sample.take(first), design=groups, cluster=None, drawn_from=sample.units.take(first)
            )
    return replace(sample, design=rows, drawn_from=sample.units)


def _by_least_squares(spec: Spec, has_curves: bool) -> Spec:
    """Return the spec with the same method and criterion, for a gaussian response."""
    assert spec.method is not None
    criterion = spec.criterion.updated(metric=None) if spec.criterion else None
    method = spec.method.updated(criterion=criterion)
    spec = spec.updated(family=spec.clauses.choice("family", "gaussian"), infer=None, se=None)
    # The design is made already, and strata() would not go with least squares.
    others = Call((Name("others"),), "s", (None,)) if has_curves else Name("others")
    spec = replace(spec, response=Name("kept"), predictors=others)
    return spec.updated(**{str(spec.method_clause): method})


def _response_spread(design: Rows) -> float:
    """Return the root mean square of the null model's residuals, or 1 if they are all 0."""
    if not design.family.has_likelihood:
        return 1.0  # its penalties are for a standardised response
    null = fit_columns(design, np.zeros(0, int)).coefficients
    residuals = design.loss.derivatives(design.link(null)[0]).residual
    spread = float(np.sqrt((residuals**2 / design.weights).sum() / design.weight))
    return spread if spread > 0 else 1.0


def _within_strata(design: Rows, columns: Ints) -> Matrix:
    """Return some columns less their means in each stratum. Rows are compared only within a stratum, so
    nothing between strata can confound."""
    if design.follow_up is None or not design.follow_up.stratum.any():
        return design.x[:, columns] if design.sparse else design.dense(columns)
    x = design.dense(columns)
    strata = design.follow_up.stratum
    totals = np.bincount(strata, design.weights)[strata]
    for column in x.T:
        size = np.abs(column).max()
        column -= np.bincount(strata, design.weights * column)[strata] / totals
        if is_constant(size, column.var()):
            column[:] = 0
    return x


def _predicting(design: Rows, target: Floats, terms: Bools, spec: Spec) -> Rows:
    """Return the design for predicting `target` from these terms, on the same rows with the same weights."""
    columns = design.layout.columns_of(terms)
    family = family_named(spec["family"].name)
    layout = _layout_of(design.layout, terms)
    response = kind_of(family.name)(spec.response, spec["family"])
    return Rows(
        Model(family, layout, design.model.centre[columns], design.model.unit[columns], response),
        _within_strata(design, columns),
        target,
        offset=np.zeros_like(target),
        counts=design.counts,
        relative=design.relative * design.trials,
        trials=np.ones_like(target),
        sampling=design.sampling,
    )


def _layout_of(layout: Layout, terms: Bools) -> Layout:
    """Return the layout of these terms alone, with none kept."""
    number = {term: at for at, term in enumerate(np.flatnonzero(terms).tolist())}
    margins = {
        number[term]: tuple(number[other] for other in needs if other in number)
        for term, needs in layout.margins.items()
        if term in number and not number.keys().isdisjoint(needs)
    }
    columns = layout.columns_of(terms)
    curves = (np.searchsorted(columns, own) for own in layout.curves if terms[layout.term_of[own[0]]])
    return Layout(
        terms=tuple(layout.terms[term] for term in number),
        columns=tuple(layout.columns[at] for at in columns),
        starts=np.append(0, np.cumsum(layout.widths[terms])),
        margins=margins,
        kept=np.zeros(len(number), bool),
        intercept=layout.intercept,
        curves=tuple(curves),
    )
