"""How the analysis sample's gaps are filled, under missing=impute and missing=multiple."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.design.bases import State
from regspec.design.blueprint import Blueprint
from regspec.design.chained import Chains, completed, outcome_columns
from regspec.design.eligibility import weights_of
from regspec.design.formula import AS_WRITTEN, Formula, reads
from regspec.design.imputation import Imputer, learn_imputer
from regspec.design.inputs import Inputs, as_expr, by_column, loose_variables, readings_of
from regspec.design.predictors import Predictors
from regspec.design.relearning import Rebuilder, Relearner
from regspec.design.sources import Reading
from regspec.design.terms import Variable
from regspec.errors import DataError, counted, listing
from regspec.language.spec import Spec
from regspec.language.syntax import Call, Expr
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property

# Functions that only arrange a factor's levels, so that one more is no trouble, and those that number them.
_ARRANGING = {*AS_WRITTEN, "relevel", "addNA", "interaction", "c"}
_NUMBERING = {"as.numeric", "as.integer", "as.Date", "ordered"}
# With the seed, this keeps the draws apart from those of any split.
_STREAM = 1987


@dataclass(frozen=True, eq=False)
class Imputations:
    """The sample as each imputation completes it. Only the cells that were drawn are held."""

    rows: Rows
    rebuild: Rebuilder
    predictors: Predictors
    draws: Sequence[Mapping[Reading, Floats | Ints]]

    def __iter__(self) -> Iterator[Rows]:
        for drawn in self.draws:
            yield replace(self.rows, source=self.rebuild(completed(self.predictors, drawn)))


@dataclass(frozen=True, eq=False)
class Filling:
    spec: Spec
    formula: Formula
    inputs: Inputs  # with their gaps

    @cached_property
    def _variables(self) -> list[Variable]:
        return loose_variables(self.formula.terms, self.inputs.blocked)

    @cached_property
    def _predictors(self) -> Predictors:
        return Predictors.of(self.inputs, self._readings(self._variables))

    def _readings(self, variables: list[Variable]) -> list[Reading]:
        return readings_of(variables, lambda name: name not in self.formula.headers)

    @cached_property
    def gaps(self) -> dict[str, int]:
        """How many cells each column needs filled."""
        gaps = by_column(self.inputs.gaps(self._variables, {}), np.ones(len(self.inputs.rows), bool))
        return dict(sorted(((name, int(rows.sum())) for name, rows in gaps.items()), key=lambda gap: -gap[1]))

    @property
    def _once(self) -> bool:
        return bool(self.spec["missing"].name == "impute")

    def start(self) -> tuple[Inputs, Imputer | None, dict[str, State]]:
        """Complete inputs for the blueprint to be learnt from, and what it is to hold already."""
        predictors, counts = self._predictors, weights_of(self.spec, self.inputs)[0]
        for name in predictors.empty():
            raise DataError(f"{name} has no value in the rows used, so it cannot be imputed. Leave it out.")
        if self._once:
            imputer = self._learn(predictors, counts)
            return imputer.filled(predictors).put_in(self.inputs) if self.gaps else self.inputs, imputer, {}
        if not self.gaps:
            return self.inputs, None, {}
        # All imputations must have the same columns, so transforms learn from the values that were observed.
        scope = self.inputs.scope({}, counts)
        for variable in map(as_expr, self._variables):
            scope.finite(variable, scope.lacking(variable))
        filled = self._learn(predictors, counts, by="median").filled(predictors)
        return filled.put_in(self.inputs), None, scope.states

    @property
    def _learn(self) -> "partial[Imputer]":
        """Under multiple no factor has a level for its gaps."""
        if self._once:
            return partial(learn_imputer, by=self.spec["missing"]["by"].name, calculated=self._calculated)
        return partial(
            learn_imputer, by="regression", calculated={*self._calculated, *self._predictors.labels}
        )

    @cached_property
    def _calculated(self) -> set[Reading]:
        """The columns whose imputed values must be like their own: in a function's domain, or in order."""
        found = set()
        for variable in (variable for variable in self._variables if isinstance(variable, Expr)):
            steps = {
                node.function if isinstance(node, Call) else "" for node in variable.walk() if node.children
            }
            for reading in reads(variable):
                column = self.inputs.columns.get(reading)
                valued = (
                    not isinstance(column, Labels)
                    or column.has_numbers
                    or column.ordered
                    or steps & _NUMBERING
                )
                if valued and not (isinstance(column, Labels) and steps <= _ARRANGING):
                    found.add(reading)
        return found

    def finish(self, blueprint: Blueprint, rows: Rows) -> tuple[Rows, Imputations | None]:
        """From the rows that `start` led to. Under multiple the sample is the first imputation."""
        if not self.gaps:
            return rows, None
        rebuild = Rebuilder(blueprint, rows.model, self.inputs, rows.sparse)
        # The draws of multiple use the response, so in a comparison its folds impute once, as impute does.
        rows = replace(rows, relearn=Relearner(rebuild, self._predictors, self._learn))
        if self._once:
            return rows, None
        interactions = (self._readings(list(term)) for term in blueprint.terms if len(term) > 1)
        crossed = dict.fromkeys(pair for readings in interactions for pair in combinations(readings, 2))
        chains = Chains(self._predictors, rows.counts, *outcome_columns(rows), self._calculated, crossed)
        times, seed = self.spec["missing"]["times"], self.spec["seed"]
        draws = [chains.draw(np.random.default_rng([seed, _STREAM, draw])) for draw in range(times)]
        imputations = Imputations(rows, rebuild, self._predictors, draws)
        return next(iter(imputations)), imputations

    def notes(self) -> list[str]:
        if not self.gaps:
            return []
        cells = counted(sum(self.gaps.values()), "missing value")
        columns = listing(f"{name} ({count:,})" for name, count in self.gaps.items())
        if self._once:
            advice = " For standard errors, write missing=multiple(20)." * (not self.spec.method)
            return [f"Imputed {cells}, in {columns}.{advice}"]
        return [
            f"Imputed {cells} {self.spec['missing']['times']:,} times, in {columns}, and pooled the fits."
        ]
