"""Every model of this design has an effect for each level of some factors, in place of an intercept.

A model needs only its slopes. The effects are whatever fits best given those, so `link` can work them out.
Held-out rows take the effects of their training set, and fit only the levels that it lacked.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from weakref import WeakValueDictionary

import numpy as np

from regspec.arrays import Bools, Floats, Ints
from regspec.errors import DataError, listing
from regspec.families.family import Family
from regspec.families.loss import Observed
from regspec.problem.blocks import Block, BlockEffects
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Model
from regspec.problem.layout import Layout
from regspec.problem.preprocessing import Preprocessing
from regspec.problem.rows import Rows, Shortcut
from regspec.runtime.caching import cached_property
from regspec.solvers.absorbed.poisson import Counts, Maximised, SolveStep
from regspec.solvers.absorbed.projection import Projection, stacked
from regspec.solvers.absorbed.within import WithinRows, fields_of_rows
from regspec.solvers.blocks.structure import Structure
from regspec.solvers.likelihood.unpenalised import ProfiledRows, fit_columns
from regspec.solvers.path import Solution


def absorbing(rows: Rows, factors: tuple[Block, ...]) -> "AbsorbedRows":
    """Return the same rows with these factors absorbed."""
    kind = AbsorbedNumbers if rows.family.quadratic else AbsorbedCounts
    return kind(**fields_of_rows(rows), factors=factors)


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedRows(ProfiledRows):
    """This has what least squares and Poisson regression share."""

    factors: tuple[Block, ...] = field(repr=False)
    trained_on: "AbsorbedRows | None" = field(default=None, repr=False)  # for rows that are held out

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.factors, len(self.y))

    @cached_property
    def projection(self) -> Projection:
        return Projection(self.structure, self.weights, self.given)

    @cached_property
    def plain(self) -> Rows:
        """These are the same rows with no factor.

        Caches refer to them, since a cycle would hold on to memory.
        """
        return Rows(**fields_of_rows(self))

    @property
    def known(self) -> Bools:
        """These are the levels whose effects these rows estimate."""
        return self.projection.reciprocals > 0

    @property
    def informative_projection(self) -> Projection:
        """This is the projection of the rows whose levels are all `known`."""
        return self.projection

    @property
    def given(self) -> Bools | None:
        """These are the levels whose effects are the training set's."""
        return None if self.trained_on is None else self.trained_on.known

    @property
    def intercepts(self) -> int:
        return 0

    @property
    def absorbed(self) -> int:
        return self.projection.rank

    @property
    def shares_x(self) -> bool:
        return False

    def take(
        self, chosen: Ints | slice, weight_unit: float | None = None, shortcut: Shortcut | None = None
    ) -> Rows:
        part = super().take(chosen, weight_unit, shortcut)
        rows = np.arange(len(self.y))[chosen] if isinstance(chosen, slice) else chosen
        return replace(self, **fields_of_rows(part), factors=tuple(each.take(rows) for each in self.factors))

    def preprocessing(self) -> Preprocessing:
        return _LearntEffects(self, super().preprocessing())

    @property
    def group_codes(self) -> list[Ints]:
        return [factor.codes for factor in self.factors]

    def alike(self, rows: Rows) -> Rows:
        return absorbing(rows, self.factors)

    def effects(self, models: Coefficients) -> Floats:
        """Return each model's effects, for the design's centred columns."""
        raise NotImplementedError

    def within_at(self, model: Coefficients) -> WithinRows:
        """Return the design whose scores and information are those of one model's slopes."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class _LearntEffects(Preprocessing):
    """It tells held-out rows which rows trained the model, after whatever else those have learnt."""

    training: AbsorbedRows
    first: Preprocessing

    def for_fitting(self, training: Rows) -> Rows:
        return self._fitted

    def for_prediction(self, rows: Rows) -> Rows:
        rows = self.first.for_prediction(rows)
        assert isinstance(rows, AbsorbedRows) and isinstance(self._fitted, AbsorbedRows)
        return replace(rows, trained_on=self._fitted)

    @property
    def _fitted(self) -> Rows:
        """This is the training set. All the folds exist at once, so it is not kept once nobody uses it."""
        fitted = self._in_use.get(None)
        if fitted is None:
            fitted = self._in_use[None] = replace(self.first.for_fitting(self.training))
        return fitted

    @cached_property
    def _in_use(self) -> "WeakValueDictionary[None, Rows]":
        return WeakValueDictionary()


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedNumbers(AbsorbedRows):
    """Under least squares, one demeaning serves every model."""

    @cached_property
    def _demeaned(self) -> tuple[Floats, Floats, Floats]:
        """These are the demeaned columns, the offset with the response's effects, and the
        effects of them all."""
        values = stacked(self.x.T, self.y)
        values[-1] -= self.offset
        if self.trained_on is None:
            effects = self.projection.demean(values, self.p)
        else:
            assert isinstance(self.trained_on, AbsorbedNumbers)
            trained = self.trained_on._demeaned[2]
            values -= self.structure.times(trained)
            effects = trained + self.projection.demean(values)
        return values[:-1], np.subtract(self.y, values[-1], out=values[-1]), effects

    @cached_property
    def within(self) -> WithinRows:
        columns, offset, _ = self._demeaned
        return WithinRows.of(self.plain, self.projection, columns, offset=offset)

    def within_at(self, model: Coefficients) -> WithinRows:
        return self.within

    def link(self, coefficients: Coefficients) -> Floats:
        return self.within.link(coefficients)

    def effects(self, models: Coefficients) -> Floats:
        effects = self._demeaned[2]
        return effects[-1] - models.slopes @ effects[models.columns]

    def fit(self, columns: Ints, near: Coefficients | None) -> Solution:
        return fit_columns(self.within, columns, near)


@dataclass(frozen=True, eq=False, kw_only=True)
class AbsorbedCounts(AbsorbedRows):
    """In a Poisson model the weights depend on the slopes, so each model demeans for itself."""

    @cached_property
    def likelihood(self) -> Counts:
        return Counts(self.plain, self.structure, self.given)

    @property
    def known(self) -> Bools:
        """A level with no counts would rule out every count, so held-out rows fit theirs afresh."""
        return self.likelihood.free

    @cached_property
    def informative_projection(self) -> Projection:
        informative = self.likelihood.informative
        if informative.all():
            return self.projection
        rows = np.flatnonzero(informative)
        blocks = tuple(factor.take(rows) for factor in self.factors)
        return Projection(Structure(blocks, len(rows)), self.weights[rows])

    @cached_property
    def uninformative(self) -> float:
        rows = float(self.counts[~self.likelihood.informative].sum())
        return rows - (self.absorbed - self.informative_projection.rank)

    def link(self, coefficients: Coefficients) -> Floats:
        return super().link(coefficients) + self.structure.times(self.effects(coefficients))

    def effects(self, models: Coefficients) -> Floats:
        if self.trained_on is not None:
            starts = self.trained_on.effects(models)
        elif (carried := _carried_effects(models)) is not None:
            return carried
        else:
            starts = np.zeros((len(models), self.structure.size))
        return np.array([*map(self.likelihood.effects, super().link(models), starts)])

    def within_at(self, model: Coefficients) -> WithinRows:
        eta = self.link(model)[0]
        weights = np.where(self.likelihood.informative, self.loss.derivatives(eta).curvature, 0)
        projection = Projection(self.structure, weights)
        columns = self.x.T.copy()
        projection.demean(columns, self.p)
        return WithinRows.of(self, projection, columns, offset=eta - model.dense(self.p)[0] @ columns)

    def fit(self, columns: Ints, near: Coefficients | None) -> Solution:
        start = np.zeros(len(columns)) if near is None else near.dense(self.p)[0, columns]
        x = self.dense(columns).T
        carried = None if near is None else _carried_effects(near)
        found = self.unpenalised(
            x, start, _of_columns(self.model, columns), None if carried is None else carried[0]
        )
        if not len(columns):
            return Solution(self.one_model(columns, found.slopes, found.effects), found.deviance)
        last = found.last.solution
        estimated = last.coefficients.columns
        model = self.one_model(columns[estimated], found.slopes[estimated], found.effects)
        return Solution(model, found.deviance, last.notes, separated=bool(found.diverging.any()))

    def deviance_of(self, x: Floats, start: Floats) -> float:
        """Return the least deviance for any columns, given as rows, from a start for their slopes."""
        return self.unpenalised(x, start, _of_unnamed(self.family, len(x))).deviance

    def unpenalised(self, x: Floats, start: Floats, model: Model, effects: Floats | None = None) -> Maximised:
        """Return the maximum for some columns, given as rows, which `model` describes."""
        return self.maximised(x, start, model, partial(fit_columns, columns=np.arange(len(x))), effects)

    def maximised(
        self,
        x: Floats,
        start: Floats,
        model: Model,
        solve: SolveStep,
        effects: Floats | None = None,
        roughly: bool = False,
    ) -> Maximised:
        """Return the same where `solve` finds the slopes of each step. `effects` is a start."""
        if not self.likelihood.free.any():
            raise DataError("Every count is 0 in these rows, so there is nothing to fit.")
        if effects is None:
            effects = np.zeros(self.structure.size)
        return self.likelihood.maximised(self.offset, x, start, effects, model, solve, roughly)

    def step_design(self, slopes: Floats) -> WithinRows:
        """Return the least-squares problem of a step from these slopes, for all the columns."""
        return self.likelihood.expansion(self.offset, self.x.T, slopes, self.model).design

    def one_model(self, columns: Ints, slopes: Floats, effects: Floats) -> Coefficients:
        """Return a model that carries its effects, so that they need not be worked out again."""
        no_variance = np.zeros((1, 1))  # a level that is not known is fitted, and never averaged over
        parts = zip(self.structure.split(effects), self.structure.spans, strict=True)
        groups = tuple(BlockEffects(own, self.known[span], no_variance) for own, span in parts)
        return Coefficients(np.zeros(1), columns, slopes[None], (groups,))

    def separation_error(self, solution: Solution) -> DataError:
        model = solution.coefficients
        found = self.unpenalised(
            self.dense(model.columns).T, np.zeros(len(model.columns)), _of_columns(self.model, model.columns)
        )
        names = listing(self.layout.terms_of(model.columns[found.diverging]))
        return DataError(
            f"The maximum-likelihood fit does not exist, because of separation: with the absorbed factors, "
            f"{names} can predict a count of 0 perfectly, so a coefficient is infinite. Use penalty=ridge or "
            "penalty=lasso, or merge rare levels or leave the term out."
        )


def _carried_effects(models: Coefficients) -> Floats | None:
    if not models.groups:
        return None
    return np.array([np.concatenate([block.effects[0] for block in groups]) for groups in models.groups])


def with_fitted_levels(
    family: Family, observed: Observed, eta: Floats, factors: tuple[Block, ...], known: Bools
) -> Floats:
    """Return η with the best effects for the levels that are not `known`, whose own it has already."""
    structure = Structure(factors, len(eta))
    if family.quadratic:
        residuals = (observed.y - eta)[None]
        Projection(structure, observed.weights, known).demean(residuals)
        return observed.y - residuals[0]
    ones = np.ones(len(eta))
    rows = Rows(
        _of_unnamed(family, 0), np.empty((len(eta), 0)), observed.y, eta, ones, observed.weights, ones
    )
    return eta + structure.times(Counts(rows, structure, known).effects(eta, np.zeros(structure.size)))


def _of_unnamed(family: Family, count: int) -> Model:
    """Return a model of so many columns, which no message will name."""
    layout = Layout.of_columns(("",) * count, intercept=False)
    return Model(family, layout, np.zeros(count), np.ones(count))


def _of_columns(model: Model, columns: Ints) -> Model:
    """Return the model that has only these columns, each as a term."""
    layout = model.layout
    names = tuple(layout.columns[column] for column in columns)
    blanked = tuple(np.flatnonzero(np.isin(columns, layout.blanked)).tolist())
    own = replace(
        Layout.of_columns(names, intercept=False), term_signs=layout.signs[columns], blanked=blanked
    )
    return replace(model, layout=own, centre=model.centre[columns], unit=model.unit[columns])
