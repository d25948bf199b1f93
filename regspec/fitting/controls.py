"""The terms that predict the kept ones. Left out, they would confound a kept term's effect even where they
say too little of the response to be chosen for it (Belloni, Chernozhukov and Hansen, 2014)."""

from dataclasses import replace

import numpy as np

from regspec.arrays import Bools, Floats, Ints, Matrix
from regspec.families.catalogue import family_named
from regspec.fitting.estimation import estimate
from regspec.language.spec import Spec
from regspec.language.syntax import Name
from regspec.problem.design import Model
from regspec.problem.layout import Layout
from regspec.problem.moments import is_constant
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.runtime.jobs import parallel_map
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.linalg.r_factor import dense


def controls(sample: Sample, spec: Spec) -> Bools:
    """The terms that the spec's method picks, by least squares, for any kept column."""
    design, layout = sample.design, sample.design.layout
    picked = np.zeros(len(layout.terms), bool)
    if not layout.kept.any():
        return picked
    spec, spread = _by_least_squares(spec), _response_spread(design)

    def picks(column: int) -> Ints:
        # A term that is made from the kept one predicts it, and is no confounder.
        offered = ~layout.kept
        offered[[term for term, needs in layout.margins.items() if layout.term_of[column] in needs]] = False
        if not (offered.any() and design.spread[column]):
            return np.zeros(0, int)
        # On the response's scale, a written lambda or price means for this column what it does for that.
        target = dense(_within_strata(design, np.array([column])))[:, 0] * (spread / design.spread[column])
        found = estimate(replace(sample, design=_predicting(design, target, offered, spec)), spec)
        return np.flatnonzero(offered)[found.selected.terms]

    for terms in parallel_map(picks, np.flatnonzero(layout.kept_columns).tolist(), threaded=False):
        picked[terms] = True
    return picked


def _by_least_squares(spec: Spec) -> Spec:
    assert spec.method is not None
    method = spec.method.updated(criterion=spec.criterion and spec.criterion.updated(metric=None))
    spec = spec.updated(family=spec.clauses.choice("family", "gaussian"), infer=None, se=None)
    # The design is made already, and strata() would not go with least squares.
    spec = replace(spec, response=Name("kept"), predictors=Name("others"))
    return spec.updated(**{str(spec.method_clause): method})


def _response_spread(design: Rows) -> float:
    null = fit_columns(design, np.zeros(0, int)).coefficients
    residuals = design.loss.derivatives(design.link(null)[0]).residual
    return float(np.sqrt((residuals**2 / design.weights).sum() / design.weight)) or 1.0


def _within_strata(design: Rows, columns: Ints) -> Matrix:
    """Rows are compared only within a stratum, so nothing between strata can confound."""
    if design.follow_up is None or not design.follow_up.stratum.any():
        return design.x[:, columns] if design.sparse else design.dense(columns)
    x, strata, weights = design.dense(columns), design.follow_up.stratum, design.weights
    totals = np.bincount(strata, weights)[strata]
    for column in x.T:
        size = np.abs(column).max()
        column -= np.bincount(strata, weights * column)[strata] / totals
        column *= not is_constant(size, column.var())
    return x


def _predicting(design: Rows, target: Floats, terms: Bools, spec: Spec) -> Rows:
    layout, columns = design.layout, design.layout.columns_of(terms)
    number = {term: at for at, term in enumerate(np.flatnonzero(terms).tolist())}
    margins = {
        number[term]: tuple(number[other] for other in needs if other in number)
        for term, needs in layout.margins.items()
        if term in number and not number.keys().isdisjoint(needs)
    }
    names = tuple(layout.terms[term] for term in number), tuple(layout.columns[at] for at in columns)
    starts = np.append(0, np.cumsum(layout.widths[terms]))
    fewer = Layout(*names, starts, margins, np.zeros(len(number), bool), layout.intercept)
    model = Model(
        family_named(spec["family"].name), fewer, design.model.centre[columns], design.model.unit[columns]
    )
    relative = design.relative * design.trials
    return Rows(
        model,
        _within_strata(design, columns),
        target,
        np.zeros_like(target),
        design.counts,
        relative,
        np.ones_like(target),
        sampling=design.sampling,
    )
