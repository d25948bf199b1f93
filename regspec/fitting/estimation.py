"""A spec's recipe lists the candidates for some rows, picks one, and solves it at full accuracy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from regspec.arrays import Bools, Ints
from regspec.assessment.reruns import Outcome
from regspec.errors import DataError, listing
from regspec.estimators.pooled import pooled_fit
from regspec.fitting.plan import Plan, make_plan
from regspec.language.spec import Spec
from regspec.language.values import is_auto, listed
from regspec.problem.design import Design, Split
from regspec.problem.imputations import imputations_of, stacked
from regspec.problem.rows import Rows
from regspec.problem.sample import Sample
from regspec.responses.reading import shown
from regspec.solvers.path import Path, Solution
from regspec.solvers.search.hierarchy import with_margins
from regspec.tuning.choosing import Pick, choose
from regspec.tuning.folds import TUNING, held_out, require_predictable
from regspec.tuning.resampling import Resampled, Rounds


@dataclass(frozen=True)
class Selected:
    """This is the costly part of an estimate. It holds no rows, so it can come back from another machine."""

    pick: Pick
    solution: Solution
    terms: Bools


Selector: TypeAlias = Callable[[Design, Plan, Rounds], Selected]


@dataclass(frozen=True)
class Estimate:
    """An estimate is a plan, what it selected, and the rows that it was carried out on."""

    plan: Plan
    selected: Selected
    design: Design

    @property
    def is_unpenalised(self) -> bool:
        spec = self.plan.spec
        searched = spec["select"] and not spec["select"]["ridge"]
        return bool(not spec.method or searched or self.selected.pick.path.stability)

    @property
    def outcome(self) -> Outcome:
        solution = self.selected.solution
        return Outcome(solution.coefficients, self.selected.terms, solution.separated)

    @property
    def notes(self) -> list[str]:
        pick = self.selected.pick
        solution = self.selected.solution
        return [
            *self.plan.notes,
            *pick.path.notes,
            *pick.notes,
            *solution.notes,
            *_edge_notes(self.plan, pick),
        ]


def select(design: Design, plan: Plan, rounds: Rounds, path: Path | None = None) -> Selected:
    """List the candidates, pick one and solve it. `path` is a list that has been made already."""
    pick = choose(design, plan.method, path, plan.criterion, rounds)
    if imputations_of(design) is not None and _is_fit_of_terms(plan, pick):
        assert pick.terms is not None
        solution = pooled_fit(plan.estimator, design, design.layout.columns_of(pick.terms))
    else:
        solution = pick.solution or plan.method.solution(design, pick.path, pick.index)
    solution = replace(solution, coefficients=design.anchored(solution.coefficients))
    if plan.brief.method and pick.terms is not None:
        return Selected(pick, solution, pick.terms)
    # A plain fit has each term that it could estimate, and a penalised one each that it left a coefficient.
    model = solution.coefficients
    used = model.columns[model.used[0]] if plan.brief.method else model.columns
    terms = design.layout.kept.copy()
    terms[design.layout.term_of[used]] = True
    if design.layout.curves:
        # A curve keeps its straight line, even if a penalty has left that no slope.
        terms |= with_margins(design.layout, terms & design.layout.curved)
    return Selected(pick, solution, terms)


def _is_fit_of_terms(plan: Plan, pick: Pick) -> bool:
    """Say whether a method's model is the unpenalised fit of the terms that it chose."""
    search = plan.brief["select"]
    is_averaged = pick.path.shortlist is not None and pick.path.shortlist.averaged
    return pick.path.stability is not None or bool(search and not search.has("ridge") and not is_averaged)


def estimate(sample: Sample, spec: Spec, selector: Selector = select) -> Estimate:
    """Run the whole recipe on a sample. `selector` does the costly part, perhaps on another machine."""
    design = sample.design
    with_both_outcomes(design)
    if spec.method:
        design = stacked(design)
    plan = make_plan(spec, design)
    rounds: Rounds = []
    if scheme := plan.scheme:
        sample = sample.unrolled()
        repeats = held_out(sample, scheme, spec["seed"], TUNING)
        if isinstance(plan.criterion, Resampled):
            require_predictable(sample)
        rows = sample.design.summed_by_fold(repeats[0])
        if design.imputations is None:
            design = rows
        # The first round is kept, so that its folds can carry on if the path grows.
        first, *later = (partial(_splits, rows, folds) for folds in repeats)
        rounds = [cache(first), *later]
    return Estimate(plan, selector(design, plan, rounds), design)


def outcome_of(spec: Spec, sample: Sample) -> Outcome:
    """Run the whole recipe on a sample, and return what validation needs of it."""
    return estimate(sample, spec).outcome


def _splits(rows: Rows, folds: Sequence[Ints]) -> list[Split]:
    """Return the folds' splits. A training set that has imputations is their stack."""
    splits = rows.splits(folds)
    if rows.relearn is None:
        return splits
    return [replace(split, training=partial(_stacked_training, split)) for split in splits]


def _stacked_training(split: Split) -> Design:
    return stacked(split.training())


def with_both_outcomes(design: Design) -> Design:
    """Return the design, or raise an error if its rows lack an outcome that the fit needs."""
    if design.family.quadratic or not design.response.lacks_outcome(design.tally):
        return design
    if not design.response.classes:
        raise DataError("The response has only one outcome in these rows.")
    absent = [label for label, count in zip(design.response.classes, design.tally, strict=True) if not count]
    raise DataError(f"The response is never {listing(map(shown, absent), last='or')} in these rows.")


def _edge_notes(plan: Plan, pick: Pick) -> list[str]:
    """A grid that the user wrote is never changed, so they are told when the best value may lie outside."""
    penalty = plan.spec["penalty"]
    if not penalty or penalty["lambda"] is None or is_auto(penalty["lambda"]):
        return []
    grid = listed(penalty["lambda"])
    if len(grid) == 1 or np.isnan(pick.score).all():
        return []
    chosen = float(pick.path.labels["lambda"][pick.index])
    if chosen == min(grid) and chosen > 0:
        end = "smallest"
        beyond = "smaller"
    elif chosen == max(grid) and chosen < np.inf and pick.path.size[pick.index] > 0:
        end = "largest"
        beyond = "larger"
    else:
        return []
    return [
        f"The chosen lambda, {chosen:.4g}, is the {end} of the grid, so a {beyond} one may do better. "
        "Widen the grid, or use lambda=auto."
    ]
