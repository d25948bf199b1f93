"""A spec's recipe on some rows: list the candidates, pick one, and solve it at full accuracy."""

from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.assessment.validation import Outcome
from regspec.criteria.choosing import Pick, choose
from regspec.criteria.folds import INFERENCE, TUNING, generator, held_out, random_part
from regspec.criteria.resampling import Resampled, Rounds
from regspec.errors import DataError
from regspec.language.spec import Spec
from regspec.language.values import listed
from regspec.methods.firth import fit_firth
from regspec.methods.path import Path, Solution
from regspec.methods.unpenalised import fit_columns
from regspec.plan import Plan, make_plan
from regspec.problem.design import Design
from regspec.problem.families import BINOMIAL, GAUSSIAN
from regspec.problem.sample import Sample


@dataclass(frozen=True)
class Estimate:
    plan: Plan
    searched: Design  # the rows that the path was made on
    pick: Pick
    terms: Bools
    design: Design  # the rows that the solution was fitted to: the others, under infer=split
    clusters: Ints | None  # of those rows
    solution: Solution

    @property
    def outcome(self) -> Outcome:
        return Outcome(self.solution.coefficients, self.terms, self.solution.separated)

    @property
    def notes(self) -> list[str]:
        return [
            *self.plan.notes,
            *self.pick.path.notes,
            *self.solution.notes,
            *_edge_notes(self.plan, self.pick),
        ]


def splits_rows(spec: Spec) -> bool:
    return bool(spec["infer"] and spec["infer"].name == "split")


def estimate(sample: Sample, spec: Spec, path: Path | None = None) -> Estimate:
    """`path` is one that has been made on these rows already."""
    searched = others = sample
    if splits_rows(spec):
        sample = sample.unrolled()
        selecting = random_part(sample, spec["infer"]["fraction"], generator(spec["seed"], INFERENCE))
        searched, others = (
            sample.take(selecting),
            sample.take(np.delete(np.arange(len(sample.rows)), selecting)),
        )
    _require_variety(searched.design)
    plan = make_plan(spec, searched.design)
    rounds: Rounds = []
    if isinstance(plan.criterion, Resampled):
        assert plan.spec.criterion is not None
        searched = searched.unrolled()
        repeats = held_out(searched, plan.spec.criterion, spec["seed"], TUNING)
        first, *later = (partial(searched.design.splits, folds) for folds in repeats)
        rounds = [cache(first), *later]
    pick, solution, terms = select(searched.design, plan, rounds, path)
    if splits_rows(spec):
        _require_variety(others.design)
        solution = unpenalised(others.design, terms, spec)
    return Estimate(plan, searched.design, pick, terms, others.design, others.clusters, solution)


def outcome(spec: Spec, sample: Sample) -> Outcome:
    return estimate(sample, spec).outcome


def select(design: Design, plan: Plan, rounds: Rounds, path: Path | None) -> tuple[Pick, Solution, Bools]:
    if rounds:
        # Splitting first lets the whole sample's cross-products be the sum of the folds'.
        rounds[0]()
    pick = choose(design, plan.method, path or plan.method.path(design), plan.criterion, rounds)
    solution = plan.method.solution(design, pick.path, pick.index)
    if plan.spec.method_clause == "select" and pick.path.terms is not None:
        return pick, solution, pick.path.terms[pick.index]
    found, terms = solution.coefficients, design.layout.kept.copy()
    terms[
        design.layout.term_of[found.columns[found.slopes[0] != 0] if plan.spec.method else found.columns]
    ] = True
    return pick, solution, terms


def unpenalised(design: Design, terms: Bools, spec: Spec) -> Solution:
    return (fit_firth if spec.firth else fit_columns)(design, design.layout.columns_of(terms))


def _require_variety(design: Design) -> None:
    if design.family is GAUSSIAN:
        return
    events, others = design.total(lambda rows: (rows.y.sum(), (1 - rows.y).sum()))
    if not events or (design.family is BINOMIAL and not others):
        raise DataError("The response has only one outcome in these rows.")


def _edge_notes(plan: Plan, pick: Pick) -> list[str]:
    """A grid that the user wrote is never changed, so they are told when the best value may lie outside."""
    penalty, labels = plan.spec["penalty"], pick.path.labels
    if (
        not penalty
        or not penalty.has("lambda")
        or str(penalty["lambda"]) == "auto"
        or np.isnan(pick.score).all()
    ):
        return []
    grid, chosen = listed(penalty["lambda"]), float(labels["lambda"][pick.index])
    empty = pick.path.size[pick.index] == 0
    lowest, highest = chosen == min(grid) > 0, chosen == max(grid) < np.inf and not empty
    if len(grid) == 1 or not (lowest or highest):
        return []
    end, beyond = ("smallest", "smaller") if lowest else ("largest", "larger")
    return [
        f"The chosen lambda, {chosen:.4g}, is the {end} of the grid, so a {beyond} one may do better. "
        "Widen the grid, or use lambda=auto."
    ]
