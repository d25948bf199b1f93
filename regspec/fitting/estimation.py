"""A spec's recipe on some rows: list the candidates, pick one, and solve it at full accuracy."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.assessment.validation import Outcome
from regspec.errors import DataError
from regspec.fitting.plan import Plan, make_plan
from regspec.language.spec import Spec
from regspec.language.values import listed
from regspec.problem.design import Design
from regspec.problem.sample import Sample
from regspec.solvers.likelihood.firth import fit_firth
from regspec.solvers.likelihood.unpenalised import fit_columns
from regspec.solvers.path import Path, Solution
from regspec.tuning.choosing import Pick, choose
from regspec.tuning.folds import INFERENCE, TUNING, held_out
from regspec.tuning.resampling import Resampled, Rounds


@dataclass(frozen=True)
class Selected:
    """The costly part of an estimate. It holds no rows, so it can come back from another machine."""

    pick: Pick
    solution: Solution
    terms: Bools


Selector: TypeAlias = Callable[[Design, Plan, Rounds], Selected]


@dataclass(frozen=True)
class Estimate:
    plan: Plan
    selected: Selected
    searched: Design  # the rows that the path was made on
    design: Design  # the rows that the solution was fitted to: the others, under infer=split
    clusters: Ints | None = None  # of those rows

    @property
    def outcome(self) -> Outcome:
        solution = self.selected.solution
        return Outcome(solution.coefficients, self.selected.terms, solution.separated)

    @property
    def notes(self) -> list[str]:
        pick, solution = self.selected.pick, self.selected.solution
        return [
            *self.plan.notes,
            *pick.path.notes,
            *pick.notes,
            *solution.notes,
            *_edge_notes(self.plan, pick),
        ]


def select(design: Design, plan: Plan, rounds: Rounds, path: Path | None = None) -> Selected:
    """`path` is one that has been made on this design already."""
    if rounds:
        # Splitting first lets the whole sample's cross-products be the sum of the folds'.
        rounds[0]()
    pick = choose(design, plan.method, path or plan.method.path(design), plan.criterion, rounds)
    solution = plan.method.solution(design, pick.path, pick.index)
    solution = replace(solution, coefficients=design.anchored(solution.coefficients))
    if plan.brief["select"] and pick.path.terms is not None:
        return Selected(pick, solution, pick.path.terms[pick.index])
    found, terms = solution.coefficients, design.layout.kept.copy()
    used = found.columns[found.used[0]] if plan.brief.method else found.columns
    terms[design.layout.term_of[used]] = True
    return Selected(pick, solution, terms)


def estimate(sample: Sample, spec: Spec, selector: Selector = select) -> Estimate:
    searched, others = _halves(sample, spec) if spec.splits_rows else (sample, sample)
    plan = make_plan(spec, with_both_outcomes(searched.design))
    rounds: Rounds = []
    if isinstance(plan.criterion, Resampled) and plan.brief.criterion:
        searched = searched.unrolled()
        repeats = held_out(searched, plan.brief.criterion, spec["seed"], TUNING)
        first, *later = (partial(searched.design.splits, folds) for folds in repeats)
        rounds = [cache(first), *later]
    selected = selector(searched.design, plan, rounds)
    if spec.splits_rows:
        selected = replace(
            selected, solution=unpenalised(with_both_outcomes(others.design), selected.terms, spec)
        )
    return Estimate(plan, selected, searched.design, others.design, others.clusters)


def unpenalised(design: Design, terms: Bools, spec: Spec) -> Solution:
    return (fit_firth if spec.firth else fit_columns)(design, design.layout.columns_of(terms))


def _halves(sample: Sample, spec: Spec) -> tuple[Sample, Sample]:
    sample = sample.unrolled()
    ((selecting,),) = held_out(sample, spec["infer"], spec["seed"], INFERENCE)
    return sample.take(selecting), sample.without(selecting)


def with_both_outcomes(design: Design) -> Design:
    family = design.family
    if not family.quadratic and family.lacks_outcome(design.tally):
        lack = "lacks a class" if family.equations > 1 else "has only one outcome"
        raise DataError(f"The response {lack} in these rows.")
    return design


def _edge_notes(plan: Plan, pick: Pick) -> list[str]:
    """A grid that the user wrote is never changed, so they are told when the best value may lie outside."""
    written = plan.spec["penalty"] and plan.spec["penalty"]["lambda"]
    if (
        not written
        or str(written) == "auto"
        or len(grid := listed(written)) == 1
        or np.isnan(pick.score).all()
    ):
        return []
    chosen, empty = float(pick.path.labels["lambda"][pick.index]), pick.path.size[pick.index] == 0
    lowest, highest = chosen == min(grid) > 0, chosen == max(grid) < np.inf and not empty
    if not (lowest or highest):
        return []
    end, beyond = ("smallest", "smaller") if lowest else ("largest", "larger")
    return [
        f"The chosen lambda, {chosen:.4g}, is the {end} of the grid, so a {beyond} one may do better. "
        "Widen the grid, or use lambda=auto."
    ]
