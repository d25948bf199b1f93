"""The design that a training set makes of all the rows, when it has to fill their gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.design.bases import State, stateful_calls
from regspec.design.blueprint import Blueprint, value_of
from regspec.design.imputation import Imputer
from regspec.design.inputs import Inputs, loose_variables
from regspec.design.matrix import dense_matrix, rescaled, sparse_matrix
from regspec.design.predictors import Predictors
from regspec.errors import DataError
from regspec.language.syntax import Expr
from regspec.problem.design import Model
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Rebuilder:
    """Makes the model's columns, on its scale, from the same rows with their gaps filled in another way."""

    blueprint: Blueprint
    model: Model
    inputs: Inputs  # with their gaps
    sparse: bool

    @cached_property
    def _lenient(self) -> Blueprint:
        """Another imputation may give factor(round(x)) a level that has no column."""
        return replace(self.blueprint, unseen_as_baseline=True)

    def __call__(self, filled: Predictors, states: dict[str, State] | None = None) -> Matrix:
        blueprint, inputs = self._lenient, filled.put_in(self.inputs)
        terms, shape = range(len(blueprint.terms)), (len(inputs.rows), len(self.model.unit))
        pieces = blueprint.columns(inputs, blueprint.values(inputs, terms, states), terms)
        reusable = inputs.blocks[0].matrix if inputs.blocks else None
        x = sparse_matrix(pieces, shape) if self.sparse else dense_matrix(pieces, shape, reusable)
        return rescaled(x, self.model.centre, self.model.unit)


@dataclass(frozen=True, eq=False)
class Relearner:
    """The `relearn` of `Rows`: imputation, and then the transforms, whose states depend on it."""

    rebuild: Rebuilder
    predictors: Predictors
    learn: Callable[[Predictors, Floats], Imputer]

    def __call__(self, rows: Ints, counts: Floats) -> Callable[[], Matrix]:
        predictors, absent = self.predictors, np.isnan(self.predictors.numbers)
        counts = np.bincount(rows, counts, len(absent)).astype(float)

        @cache
        def learnt() -> tuple[Floats, Predictors, dict[str, State]]:
            """Every fold is held at once, so each keeps only the cells that it has filled."""
            filled = self.learn(predictors, counts).filled(predictors)
            states = self._states(filled, counts)
            return filled.numbers[absent], replace(filled, numbers=predictors.numbers), states

        def source() -> Matrix:
            cells, filled, states = learnt()
            numbers = filled.numbers.copy()
            numbers[absent] = cells
            return self.rebuild(replace(filled, numbers=numbers), states)

        return source

    @cached_property
    def _transformed(self) -> list[Expr]:
        variables = loose_variables(self.rebuild.blueprint.terms, self.rebuild.inputs.blocked)
        return [variable for variable in variables if isinstance(variable, Expr) and stateful_calls(variable)]

    def _states(self, filled: Predictors, counts: Floats) -> dict[str, State]:
        """The columns must stay the same, so cut keeps its breaks, and a transform that fails its state."""
        blueprint = self.rebuild.blueprint
        states = dict(blueprint.states)
        if not self._transformed:
            return states
        training = filled.put_in(self.rebuild.inputs).where(counts > 0)
        for variable in self._transformed:
            learning = {str(call) for call in stateful_calls(variable) if call.function != "cut"}
            scope = training.scope({k: v for k, v in states.items() if k not in learning}, counts[counts > 0])
            try:
                blueprint.shaped(variable, value_of(variable, scope), scope)
            except DataError:
                continue
            states |= scope.states
        return states
