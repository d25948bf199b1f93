"""Each training set learns for itself how to fill gaps, and the state of the transforms.

The columns stay those of the whole sample, so that the models of all training sets can be compared.
"""

import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.design.aliases import blank
from regspec.design.bases import State, cut_at, stateful_calls
from regspec.design.blueprint import Blueprint, value_of
from regspec.design.imputation import Imputer
from regspec.design.inputs import Inputs, loose_variables
from regspec.design.matrix import dense_matrix, rescaled, sparse_matrix
from regspec.design.predictors import Predictors
from regspec.errors import DataError
from regspec.language.syntax import Expr
from regspec.problem.blocks import Block
from regspec.problem.design import Model
from regspec.problem.imputations import Imputations
from regspec.problem.preprocessing import Preprocessing
from regspec.problem.rows import Rows
from regspec.runtime.caching import cached_property


@dataclass(frozen=True, eq=False)
class Rebuilder:
    """This makes the model's matrix, on its scale, from other values or other states of the transforms."""

    blueprint: Blueprint
    model: Model
    sparse: bool

    @cached_property
    def lenient(self) -> Blueprint:
        """Return a blueprint that takes new levels, since another imputation may give
        factor(round(x)) one."""
        return replace(self.blueprint, unseen_as_baseline=True)

    def __call__(self, inputs: Inputs, states: dict[str, State] | None = None) -> Matrix:
        """Return the matrix of complete inputs. It takes over their block if that is the whole of it."""
        blueprint = self.lenient
        terms = range(len(blueprint.terms))
        shape = (len(inputs.rows), len(self.model.unit))
        pieces = blueprint.columns(inputs, blueprint.values(inputs, terms, states), terms)
        if self.sparse:
            x = sparse_matrix(pieces, shape)
        else:
            x = dense_matrix(pieces, shape, inputs.blocks[0].matrix if inputs.blocks else None)
        x = rescaled(x, self.model.centre, self.model.unit)
        blank(x, self.model.layout.blanked)
        return x

    def blocks(self, blocks: tuple[Block, ...], inputs: Inputs) -> tuple[Block, ...]:
        """Return the blocks of some rows, with the values that these complete inputs give their slopes."""
        scope = inputs.scope(self.blueprint.states)
        pairs = zip(blocks, self.blueprint.random, strict=True)
        return tuple(replace(block, z=factor.basis @ factor.columns(scope)) for block, factor in pairs)


def transformed_variables(blueprint: Blueprint, inputs: Inputs) -> list[Expr]:
    """Return the variables of the terms that learn something from the rows, as ns(x) learns its knots."""
    variables = loose_variables(blueprint.terms, inputs.blocked)
    return [variable for variable in variables if isinstance(variable, Expr) and stateful_calls(variable)]


@dataclass(frozen=True, eq=False)
class Gaps:
    """These are the predictors with their gaps, and the way that rows with given counts learn
    to fill them."""

    predictors: Predictors
    learn: Callable[[Predictors, Floats], Imputer]


@dataclass(frozen=True, eq=False)
class Relearner:
    """This is the `relearn` of `Rows`. A training set learns any imputation, and then the transforms."""

    rebuild: Rebuilder
    inputs: Inputs  # of all the rows, with their gaps
    gaps: Gaps | None = None
    # Under multiple imputation, this makes the imputations of rows at some positions, given some states.
    draw: Callable[[Rows, Ints, dict[str, State]], Imputations] | None = None

    def __call__(self, training: Rows) -> Preprocessing:
        # Rows outside the training set get a count of 0.
        counts = np.bincount(training.positions, training.counts, len(self.inputs.rows)).astype(float)
        return _LearntMatrix(self, counts)

    def states(self, inputs: Inputs, counts: Floats) -> dict[str, State]:
        """Return the states that the transforms learn from the rows of complete inputs that count."""
        blueprint = self.rebuild.blueprint
        states = dict(blueprint.states)
        variables = transformed_variables(blueprint, inputs)
        if not variables:
            return states
        training = inputs.where(counts > 0)
        # Multiple imputation learns from the values that were observed.
        teaching = training if self.draw is None else self.inputs.where(counts > 0)
        for variable in variables:
            calls = {str(call): call for call in stateful_calls(variable)}
            others = {key: state for key, state in states.items() if key not in calls}
            scope = teaching.scope(others, counts[counts > 0])
            try:
                scope.finite(variable, scope.lacking(variable))
                for key, call in calls.items():
                    if call.function == "cut":
                        scope.states[key] = cut_at(scope.states[key], named_as=blueprint.states[key])
                scope = training.scope(scope.states)  # a scope remembers values, which have just changed
                blueprint.shaped(variable, value_of(variable, scope), scope)
            except DataError:
                # These rows cannot give the variable its columns, as when knots tie. It keeps its state.
                continue
            states |= scope.states
        return states


def learning_from_the_past(blueprint: Blueprint, inputs: Inputs, rows: Rows) -> Rows:
    """Return complete rows whose training sets learn the transforms for themselves.

    Rows in random order can share their knots. In time, the knots would tell a forecast where x is going.
    """
    if not transformed_variables(blueprint, inputs):
        return rows
    return replace(rows, relearn=Relearner(Rebuilder(blueprint, rows.model, rows.sparse), inputs))


class _LearntMatrix(Preprocessing):
    """All the folds exist at once, so each keeps only its filled cells, and makes its matrix on demand."""

    def __init__(self, relearner: Relearner, counts: Floats) -> None:
        self._relearner = relearner
        self._in_use: Callable[[], Matrix | None] = lambda: None
        inputs = relearner.inputs
        if gaps := relearner.gaps:
            filled = gaps.learn(gaps.predictors, counts).filled(gaps.predictors)
            self._cells = filled.numbers[np.isnan(gaps.predictors.numbers)]
            self._labels = filled.labels
            inputs = filled.put_in(inputs)
        self._states = relearner.states(inputs, counts)
        self._imputations: Imputations | None = None

    def for_fitting(self, training: Rows) -> Rows:
        """Only here may the response inform the draws. Rows to be predicted are filled once, without it."""
        training = self.for_prediction(training)
        if self._relearner.draw is None:
            return training
        if self._imputations is None:
            self._imputations = self._relearner.draw(training, training.positions, self._states)
        # The copy holds only the drawn cells, and whatever is made from those goes when it does.
        return replace(training, imputations=replace(self._imputations))

    def for_prediction(self, rows: Rows) -> Rows:
        matrix = self._in_use()
        if matrix is None:
            matrix = self._relearner.rebuild(self._complete_inputs(), self._states)
            self._in_use = weakref.ref(matrix)
        rebuild = self._relearner.rebuild
        if self._relearner.gaps and rebuild.blueprint.random_slopes:
            inputs = self._complete_inputs().take(rows.positions)
            rows = replace(rows, blocks=rebuild.blocks(rows.blocks, inputs))
        return replace(rows, source=matrix, imputations=None)

    def _complete_inputs(self) -> Inputs:
        gaps = self._relearner.gaps
        if gaps is None:
            return self._relearner.inputs
        numbers = gaps.predictors.numbers.copy()
        numbers[np.isnan(numbers)] = self._cells
        return Predictors(gaps.predictors.names, numbers, self._labels).put_in(self._relearner.inputs)
