"""What it means for a whole term, or for a curve's non-linear part, to have no effect."""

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

CURVES = ("ns", "bs", "poly")


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """That some parameters are all 0, or that these contrasts of them are."""

    places: Ints
    contrasts: Floats | None = None

    @property
    def df(self) -> int:
        return len(self.places if self.contrasts is None else self.contrasts)

    def of(self, values: Floats) -> Floats:
        """What is to be 0, from parameters along the last axis."""
        chosen = values[..., self.places]
        return chosen if self.contrasts is None else chosen @ self.contrasts.T


class TermHypotheses(NamedTuple):
    """Each of the last two says what the first does, and more."""

    base: Hypothesis  # the terms that contain this one are absent
    absent: Hypothesis
    linear: Hypothesis | None  # for a spline or polynomial


def hypotheses(design: Design, blueprint: Blueprint, columns: Ints, terms: Ints) -> list[TermHypotheses]:
    """For each of the terms of a model, which has estimates for `columns`. In the solver's units."""
    layout, parameters = design.layout, Regression.of(design, columns).parameters
    fitted = np.isin(np.arange(len(layout.terms)), terms)
    aliased, stand_ins = _stand_ins(design, layout.columns_of(fitted), columns)
    owners, predictors = layout.term_of[columns], parameters.predictors - parameters.baseline
    above = defaultdict(list)
    for term in terms.tolist():
        for margin in layout.margins.get(term, ()):
            above[margin].append(term)

    def without(dropped: list[int], line: Floats | None = None) -> Hypothesis:
        gone = np.zeros(len(layout.terms), bool)
        gone[dropped] = True
        which = np.flatnonzero(gone[owners])
        places = (parameters.first_slope + len(columns) * np.arange(predictors)[:, None] + which).ravel()
        # An aliased column of another term would take over some of the work of those that go.
        left = stand_ins[~gone[layout.term_of[aliased]]][:, which]
        left = left if line is None else np.vstack([left, line[which] / np.linalg.norm(line)])
        if not (left := left[np.abs(left).max(axis=1, initial=0) > ALIASED]).size:
            return Hypothesis(places)
        return Hypothesis(places, np.kron(np.eye(predictors), null_space(left, ALIASED).T))

    def of_term(term: int) -> TermHypotheses:
        line, both = _line(design, blueprint, columns, term), [term, *above[term]]
        return TermHypotheses(
            without(above[term]), without(both), None if line is None else without(both, line)
        )

    return [of_term(term) for term in terms.tolist()]


def _stand_ins(design: Design, offered: Ints, columns: Ints) -> tuple[Ints, Floats]:
    """The aliased columns, and each as a combination of `columns`."""
    if (span := span_of(design, offered, columns)) is None:
        return np.zeros(0, int), np.zeros((0, len(columns)))
    relations = np.zeros((len(span.relations), design.p))
    relations[:, span.columns] = span.relations * design.model.unit[span.columns]
    return span.columns[-len(relations) :], relations[:, columns]


def _line(design: Design, blueprint: Blueprint, columns: Ints, term: int) -> Floats | None:
    """The slopes of `columns` that make a curve's term a straight line."""
    call, *others = blueprint.terms[term]
    if others or not isinstance(call, Call):
        return None
    curve = arguments(call)["x"] if call.function == "scale" else call
    if not (isinstance(curve, Call) and curve.function in CURVES):
        return None
    own = design.layout.term_of[columns] == term
    within, line = columns[own] - design.layout.starts[term], np.zeros(len(columns))
    if "boundary" in (state := blueprint.states.get(str(curve), {})):
        knots = np.unique([*state["boundary"], *state["knots"]])
        x = np.interp(
            np.linspace(0, len(knots) - 1, 8 * (len(knots) + len(within))), range(len(knots)), knots
        )
        basis = x
        for each in dict.fromkeys([curve, call]):
            basis = np.asarray(
                TRANSFORMS[each.function].apply(basis, blueprint.states[str(each)], arguments(each))
            )
        basis = basis.reshape(len(x), -1)[:, within]
        line[own] = (
            np.linalg.lstsq(basis - basis.mean(axis=0), x - x.mean())[0] * design.model.unit[columns[own]]
        )
    else:
        line[own] = within == 0
    return line if len(within) > 1 and line.any() else None
