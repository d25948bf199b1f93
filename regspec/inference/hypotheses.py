"""These hypotheses say that a whole term, or a curve's non-linear part, has no effect."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space

from regspec.arrays import Floats, Ints
from regspec.design.bases import TRANSFORMS
from regspec.design.blueprint import Blueprint
from regspec.inference.span import span_of
from regspec.language.formulas import arguments
from regspec.language.syntax import Call
from regspec.problem.design import Design
from regspec.problem.span import ALIASED
from regspec.solvers.likelihood.regression import Regression

CURVES = ("ns", "bs", "rcs", "poly")
# A spline is matched to a straight line at this many points for each of its knots and columns.
POINTS_PER_KNOT = 8


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """It says that the parameters at some places are all 0, or that some contrasts of them are."""

    places: Ints
    contrasts: Floats | None = None

    @property
    def df(self) -> int:
        return len(self.places if self.contrasts is None else self.contrasts)

    def of(self, values: Floats) -> Floats:
        """Return what is to be 0, from parameters along the last axis."""
        chosen = values[..., self.places]
        return chosen if self.contrasts is None else chosen @ self.contrasts.T

    def variance(self, covariance: Floats) -> Floats:
        """Return the covariance of what is to be 0, from that of the parameters."""
        return self.of(self.of(covariance).T)


class TermHypotheses(NamedTuple):
    """Each of the last two says what the first does, and more."""

    base: Hypothesis  # the terms that contain this one are absent
    absent: Hypothesis  # and so is this one
    linear: Hypothesis | None  # or this one, a spline or polynomial, is a straight line


def hypotheses(design: Design, blueprint: Blueprint, columns: Ints, terms: Ints) -> list[TermHypotheses]:
    """Return those of each term of a model that has estimates for `columns`, in the solver's units."""
    layout = design.layout
    parameters = Regression.of(design, columns).parameters
    predictors = parameters.predictors - parameters.baseline
    in_model = np.isin(np.arange(len(layout.terms)), terms)
    aliased, combinations = _aliases(design, layout.columns_of(in_model), columns)
    containing = defaultdict(list)
    for term in terms.tolist():
        for margin in layout.margins.get(term, ()):
            containing[margin].append(term)

    def without(dropped: list[int], line: Floats | None = None) -> Hypothesis:
        """Return the hypothesis that these terms are absent, but for the slopes of `line`."""
        gone = np.zeros(len(layout.terms), bool)
        gone[dropped] = True
        own = np.flatnonzero(gone[layout.term_of[columns]])
        places = np.flatnonzero(parameters.by_column(gone[layout.term_of[columns]], 0))
        # An aliased column of another term would take over some of the work of those that go.
        free = combinations[~gone[layout.term_of[aliased]]][:, own]
        if line is not None:
            free = np.vstack([free, line[own] / np.linalg.norm(line)])
        free = free[np.abs(free).max(axis=1, initial=0) > ALIASED]
        if not free.size:
            return Hypothesis(places)
        return Hypothesis(places, np.kron(np.eye(predictors), null_space(free, ALIASED).T))

    def of_term(term: int) -> TermHypotheses:
        line = _straight_line(design, blueprint, columns, term)
        with_term = [term, *containing[term]]
        linear = None if line is None else without(with_term, line)
        return TermHypotheses(without(containing[term]), without(with_term), linear)

    return [of_term(term) for term in terms.tolist()]


def _aliases(design: Design, offered: Ints, columns: Ints) -> tuple[Ints, Floats]:
    """Return the aliased columns among those offered, and each as a combination of `columns`."""
    span = span_of(design, offered, columns)
    if span is None:
        return np.zeros(0, int), np.zeros((0, len(columns)))
    relations = np.zeros((len(span.relations), design.p))
    relations[:, span.columns] = span.relations * design.model.unit[span.columns]
    return span.columns[-len(relations) :], relations[:, columns]


def _straight_line(design: Design, blueprint: Blueprint, columns: Ints, term: int) -> Floats | None:
    """Return the slopes of `columns` that make a curve's term a straight line, or None for another term."""
    call, *others = blueprint.terms[term]
    if others or not isinstance(call, Call):
        return None
    curve = arguments(call)["x"] if call.function == "scale" else call
    if not (isinstance(curve, Call) and curve.function in CURVES):
        return None
    own = design.layout.term_of[columns] == term
    within = columns[own] - design.layout.starts[term]
    line = np.zeros(len(columns))
    state = blueprint.states.get(str(curve), {})
    if "boundary" in state:
        knots = np.unique([*state["boundary"], *state["knots"]])
        ranks = np.linspace(0, len(knots) - 1, POINTS_PER_KNOT * (len(knots) + len(within)))
        x = np.interp(ranks, range(len(knots)), knots)
        basis = x
        for step in dict.fromkeys([curve, call]):
            transform = TRANSFORMS[step.function]
            basis = np.asarray(transform.apply(basis, blueprint.states[str(step)], arguments(step)))
        basis = basis.reshape(len(x), -1)[:, within]
        slopes = np.linalg.lstsq(basis - basis.mean(axis=0), x - x.mean())[0]
        line[own] = slopes * design.model.unit[columns[own]]
    else:
        # The first column of a polynomial is its linear part.
        line[own] = np.where(within == 0, 1.0, 0.0)
    return line if len(within) > 1 and line.any() else None
