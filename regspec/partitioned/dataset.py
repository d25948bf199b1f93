"""InParts is one model's training data, when that is read in parts."""

import hashlib
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from regspec.arrays import Ints
from regspec.assessment.reruns import Outcome
from regspec.assessment.validation import Validation
from regspec.data.columns import Labels
from regspec.data.table import Table
from regspec.design.blueprint import Blueprint, value_of
from regspec.design.eligibility import weights_of
from regspec.design.inputs import Inputs
from regspec.design.learning import learn
from regspec.design.matrix import standardise
from regspec.design.preparing import design_matrix, rows_of
from regspec.design.sampling import require_declared_weights
from regspec.design.unseen import Level, level_shares, level_weights
from regspec.errors import RegspecError
from regspec.fitting.datasets import Dataset
from regspec.fitting.estimation import Estimate, Selector, select, with_both_outcomes
from regspec.fitting.plan import make_plan
from regspec.language.spec import Spec
from regspec.language.values import Choice
from regspec.partitioned.design import Builder, Folds, Part, PartedDesign, one_pass
from regspec.partitioned.lockstep import Lockstep
from regspec.partitioned.parts import Parts
from regspec.partitioned.support import refuse_unsupported
from regspec.partitioned.survey import Reader, survey
from regspec.partitioned.validation import require_room, validate_in_parts
from regspec.partitioned.weights import TRIALS, N, weight_unit
from regspec.problem.design import Model
from regspec.problem.sample import Sample
from regspec.runtime.workers import Shared
from regspec.tuning.folds import (
    STRATA,
    TUNING,
    VALIDATION,
    Deal,
    require_units,
    strata_of,
    supplied_column,
    supplied_folds,
)
from regspec.tuning.resampling import Resampled, Rounds

_NO_ROWS = "This needs the training rows in memory, and they were read in parts. Use predict on them."


@dataclass(frozen=True, eq=False)
class InParts(Dataset):
    design: PartedDesign
    parts: Parts
    sizes: Counter[int]  # of the parts, in eligible rows
    first_rows: Ints  # the place of each part's first row, among all the rows that were read
    example_rows: Inputs  # a few rows, with every label and each column's extremes

    @staticmethod
    def of(spec: Spec, parts: Parts) -> "InParts":
        refuse_unsupported(spec)
        reader, found = survey(spec, parts)
        formula = reader.census.formula
        sources = reader.census.sources
        found.exclusions.require_rows(formula, found.sizes.total())
        inputs = Inputs(
            parts.first,
            np.zeros(found.example_rows.size, int),
            [],
            found.example_rows.columns,
            codebooks=sources.codebooks,
        )
        learned = learn(spec, formula, inputs, inputs, sources, found.example_rows.states)
        blueprint = learned.blueprint
        x = design_matrix(blueprint, inputs, learned.values, False)
        if blueprint.level_shares:  # the few rows that it was learnt from have every level, but not its share
            weights = parts.total(partial(_level_weights, reader, blueprint))
            blueprint = replace(blueprint, level_shares=level_shares(weights, blueprint.shapes))
        scale = standardise(x, formula.intercept, np.ones(x.shape[0]))
        model = Model(blueprint.response.family, learned.layout, *scale, blueprint.response)
        passes = Lockstep(partial(one_pass, parts, Builder(reader, blueprint, model)))
        # The example rows have the least and the greatest weight, so they show whether the weights are equal.
        sampling = rows_of(spec, blueprint, model, inputs, x).sampling
        # Weights that are exposures count as trials.
        sums = found.sums[[N, N, TRIALS]] if blueprint.response.weights_are_trials else found.sums
        design = PartedDesign(model, passes, sums, weight_unit(sums), sampling)
        require_declared_weights(spec, design)
        notes = [
            *parts.notes,
            *found.notes,
            *reader.census.notes,
            *formula.notes,
            *found.exclusions.notes(formula),
            *learned.notes,
        ]
        counts = found.rows_read.total(), found.sizes.total()
        read = np.array([found.rows_read[number] for number in range(len(parts.nodes))])
        first_rows = np.cumsum(read) - read
        return InParts(
            blueprint, design, notes, parts.source, *counts, parts, found.sizes, first_rows, inputs
        )

    def estimate(self, spec: Spec, selector: Selector) -> Estimate:
        if spec["validate"]:  # its faults should show before the fit takes any time
            require_room(self.design, self.rows_used, spec["validate"])
        return self._estimate(self.design, spec, selector)

    def _estimate(self, design: PartedDesign, spec: Spec, selector: Selector) -> Estimate:
        """Run the recipe on all the rows, or on a training set of them."""
        plan = make_plan(spec, design)
        refuse_unsupported(plan.spec)
        rounds: Rounds = []
        if isinstance(plan.criterion, Resampled) and plan.spec.criterion:
            first, *later = self._folds(design, plan.spec.criterion, spec["seed"], TUNING)
            design, splits = design.with_splits(*first)
            rounds = [lambda: splits, *(partial(design.splits, *folds) for folds in later)]
        return Estimate(plan, selector(with_both_outcomes(design), plan, rounds), design)

    def validation(self, spec: Spec, final: Outcome) -> Validation:
        def recipe(training: PartedDesign) -> Outcome:
            return self._estimate(training, spec, select).outcome

        scheme = spec["validate"]
        repeats = self._folds(self.design, scheme, spec["seed"], VALIDATION)
        return validate_in_parts(self.design, recipe, final, scheme, repeats, self.first_rows)

    def check_splits(self, scheme: Choice) -> None:
        self._folds(self.design, scheme, 0, TUNING)

    def _folds(
        self, design: PartedDesign, scheme: Choice, seed: int, purpose: int
    ) -> list[tuple[Folds, int]]:
        """Return, for each repeat, how to tell each row's fold, and how many folds there are."""
        if column := supplied_column(scheme):
            labels = self.example_rows.columns[column.name, True]
            assert isinstance(labels, Labels)
            present = np.unique(labels.codes)
            if design.wanted:  # a training set may lack some labels
                present = np.flatnonzero(design.ask(partial(_label_counts, column.name)))
            folds = supplied_folds(scheme, labels.marks(), present)
            return [(partial(_supplied, column.name, folds), int(folds.max()) + 1)]
        counts = np.zeros((len(self.parts.nodes), STRATA), int)
        if design.response.stratifies_folds or design.wanted:
            numbers, found = design.ask(_strata_counts)
            counts[numbers] = found
        else:
            counts[list(self.sizes), 0] = list(self.sizes.values())
        require_units(scheme, int(counts.sum()), "row")
        earlier = np.cumsum(counts, axis=0) - counts  # the rows of each stratum that come before each part
        totals = counts.sum(axis=0)
        deals = (Deal(scheme, (seed, purpose, draw), totals) for draw in range(scheme["repeats"] or 1))
        return [(partial(_dealt, deal, earlier), scheme["folds"] or 1) for deal in deals]

    def checksum(self) -> str:
        by_part = self.parts.total(lambda _, table: [table.checksum()])
        return hashlib.sha256("".join(by_part).encode()).hexdigest()

    @property
    def sample(self) -> Shared[Sample]:
        raise RegspecError(_NO_ROWS)

    @property
    def index(self) -> pd.Index:
        raise RegspecError(_NO_ROWS)


def _level_weights(reader: Reader, blueprint: Blueprint, number: int, table: Table) -> Counter[Level]:
    inputs, _ = reader(table)
    if not len(inputs.rows):
        return Counter()
    variables = [variable for variable, shape in blueprint.shapes.items() if isinstance(shape, tuple)]
    scope = inputs.scope(blueprint.states)
    values = {
        variable: blueprint.shaped(variable, value_of(variable, scope), scope) for variable in variables
    }
    return level_weights(values, np.multiply(*weights_of(reader.spec, inputs)))


def _strata(part: Part) -> Ints:
    return strata_of(part.rows, np.arange(len(part.rows.y)))


def _strata_counts(part: Part) -> tuple[list[int], list[Ints]]:
    return [part.number], [np.bincount(_strata(part), minlength=STRATA)]


def _dealt(deal: Deal, earlier: Ints, part: Part) -> Ints:
    return deal.folds(_strata(part), earlier[part.number])


def _supplied(column: str, folds: Ints, part: Part) -> Ints:
    return folds[part.groupings[column].codes]


def _label_counts(column: str, part: Part) -> Ints:
    grouping = part.groupings[column]
    return np.bincount(grouping.codes, minlength=len(grouping.labels))
