"""This averages a model's predictions over groups of rows, with one column set to each value in turn."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints, Matrix
from regspec.design.inputs import Inputs
from regspec.design.settings import Settings, columns_read
from regspec.responses.quantities import STEP, Quantity
from regspec.results.new_rows import NewRows
from regspec.results.parameters import covariance_layout
from regspec.results.record import Record
from regspec.solvers.linalg.r_factor import dense

# Rows are worked on in blocks whose arrays have about this many cells.
AVERAGED_CELLS = 2**21


class Population(NamedTuple):
    """These are the rows to average over. Under multiple imputation each imputation gives its own."""

    inputs: Inputs
    weights: Floats
    groups: Ints  # numbered from 0


@dataclass(frozen=True, eq=False)
class Averages:
    """Arrays are groups by values by outputs. The last three have a further axis, empty without errors."""

    estimate: Floats
    gradient: Floats  # in the table's coefficients, for the columns of the record's covariance
    own_errors: Floats  # the standard deviation that each stratum's baseline, or the like, adds
    of_effects: Floats  # the gradient in each random effect, and last in a shift of every row's η

    def rescaled(self, estimate: Floats, slope: Floats) -> "Averages":
        """Return the averages under a transform, given its values and its derivatives."""
        return Averages(estimate, *(own * slope[..., None] for own in self._derivatives))

    def less_the_first(self) -> "Averages":
        """Return each value's averages less those of the first value."""
        return Averages(*(own[:, 1:] - own[:, :1] for own in (self.estimate, *self._derivatives)))

    @property
    def _derivatives(self) -> tuple[Floats, Floats, Floats]:
        return self.gradient, self.own_errors, self.of_effects


def averages(
    record: Record,
    quantity: Quantity,
    terms: list[int],
    settings: Settings,
    populations: Iterable[Population],
    group_count: int,
    with_effects: bool,
) -> Averages:
    """Return the weighted means. One is NaN if the model cannot predict some row of it.

    `terms` are all that the predictions and their errors need. There are errors if the record has a
    covariance. `with_effects` asks for the gradient in the random effects too.
    """
    blueprint = record.blueprint
    shape = (group_count, len(settings.values), len(quantity.outputs or [None]))
    parameters = len(record.errors.positions) if record.errors and record.covariance else 0
    strata = max(len(record.response.stratum_names), 1) if record.covariance else 0
    effects = 0
    if with_effects and record.groups:
        effects = sum(fit.effects.size for fit in record.groups.factors) + 1
    sums = Averages(np.zeros(shape), *(np.zeros((*shape, size)) for size in (parameters, strata, effects)))
    totals = np.zeros(group_count)
    changing = [term for term in terms if settings.name in columns_read(blueprint, blueprint.terms[term])]
    step = 1 + AVERAGED_CELLS // (parameters + len(terms) + shape[-1] * record.family.equations)
    for whole in populations:
        totals += np.bincount(whole.groups, whole.weights, group_count)
        for start in range(0, len(whole.weights), step):
            part = np.arange(start, min(start + step, len(whole.weights)))
            block = Population(whole.inputs.take(part), whole.weights[part], whole.groups[part])
            unchanged = blueprint.values(block.inputs, terms)
            for value in range(len(settings.values)):
                inputs = settings.put_in(block.inputs, value)
                values = unchanged | blueprint.values(replace(inputs, blocks=[]), changing)
                _add(sums, value, NewRows(record, inputs, terms, values, {}), quantity, block)
    shares = np.broadcast_to(1 / totals[:, None, None], shape)
    return sums.rescaled(sums.estimate * shares, shares)


def _add(sums: Averages, value: int, rows: NewRows, quantity: Quantity, block: Population) -> None:
    """Add a block's weighted predictions and their derivatives to the sums of one value."""
    record = rows.record
    covariance = record.covariance
    quantity = rows.own(quantity)
    eta = np.atleast_2d(rows.link(record.intercept if quantity.has_intercepts else 0.0, record.slopes))
    predicted = quantity.value(eta)
    if record.span:
        predicted = np.where(record.span.outside(rows.columns(record.span.columns)), np.nan, predicted)
    for output, own in enumerate(predicted):
        sums.estimate[:, value, output] += np.bincount(block.groups, block.weights * own, len(sums.estimate))
    if covariance is None:
        return
    multipliers = block.weights * _slope_from_working(quantity, quantity.working(eta))
    for output, by_equation in enumerate(quantity.gradient(eta)):
        own_variance, origin = quantity.own_error(output, eta, covariance)
        by_intercept = by_equation * multipliers[output]
        sums.gradient[:, value, output] += _summed_gradient(
            rows, origin, by_intercept, block.groups, len(sums.estimate)
        )
        if sums.of_effects.size:
            _add_of_effects(sums.of_effects[:, value, output], rows, by_intercept.sum(axis=0), block.groups)
        if own_variance.any():
            # The rows of a stratum share one error, so their standard deviations add.
            deviations = multipliers[output] * np.sqrt(np.maximum(own_variance, 0))
            np.add.at(sums.own_errors[:, value, output], (block.groups, quantity.strata_of(eta)), deviations)


def _add_of_effects(sums: Floats, rows: NewRows, slopes: Floats, groups: Ints) -> None:
    """Add each row's derivative in η to the gradient in its effects, as `Structure` lays those out."""
    first = 0
    for block in rows.random:
        for z in block.z:
            np.add.at(sums, (groups, first + block.codes), np.where(block.codes < 0, 0.0, slopes * z))
            first += block.levels
    np.add.at(sums[:, -1], groups, slopes)


def _slope_from_working(quantity: Quantity, working: Floats) -> Floats:
    """Return the derivative of `from_working`, which is 0 at an infinite value."""
    finite = np.isfinite(working)
    working = np.where(finite, working, 0.0)
    step = STEP * np.maximum(np.abs(working), 1)
    change = quantity.from_working(working + step) - quantity.from_working(working - step)
    return np.where(finite, change / (2 * step), 0.0)


def _summed_gradient(rows: NewRows, origin: Floats, by_equation: Floats, groups: Ints, count: int) -> Floats:
    """Return groups by the table's coefficients, from each row's derivative in each equation's η.

    The columns are summed before they are centred, so that those of a factor stay sparse.
    """
    record = rows.record
    covariance = record.covariance
    assert covariance is not None
    by_predictor = by_equation if record.family.predictors > 1 else by_equation.sum(axis=0, keepdims=True)
    summing = _summing_by_group(by_predictor, groups, count)
    totals = summing.sum(axis=1)[:, None]

    sums = np.zeros((len(totals), len(record.spreads)))
    for columns, contents in record.blueprint.columns(rows.inputs, rows.values, rows.terms):
        sums[:, columns] = dense(summing @ contents)
    slopes = (sums[:, covariance.columns] - totals * covariance.centre) / covariance.unit
    is_shared = len(np.atleast_2d(origin)) == 1
    slopes -= totals * origin if is_shared else summing @ origin
    slopes = slopes.reshape(len(by_predictor), count, -1)

    equations, predictors, columns = covariance_layout(record)
    intercepts = [np.bincount(groups, own, count) for own in by_equation[equations]]
    return np.vstack([*intercepts, slopes[predictors, :, columns]]).T


def _summing_by_group(multipliers: Floats, groups: Ints, count: int) -> Matrix:
    """Return the matrix that sums a column within each group, for each set of the rows' multipliers."""
    from scipy import sparse

    # BLAS reads columns in any order, and a sparse product would copy them first.
    if count == 1:
        return multipliers
    sets, size = multipliers.shape
    places = groups[:, None] + count * np.arange(sets)
    cells = multipliers.T.ravel(), places.ravel(), sets * np.arange(size + 1)
    return sparse.csc_array(cells, shape=(sets * count, size))
