"""missing=multiple: imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

Each incomplete column is drawn in turn from its regression on all the others and the response, with
coefficients that are themselves drawn, so that the imputations differ by as much as the data leaves open.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from regspec import limits
from regspec.arrays import Bools, Floats, Ints
from regspec.data.columns import Labels
from regspec.design.expressions import is_missing
from regspec.design.predictors import Predictors
from regspec.design.sources import Reading
from regspec.errors import DataError, counted
from regspec.newton import Smooth, minimise
from regspec.problem.rows import Rows

SWEEPS = 10
# How many near rows may give a value, and how many a residual, which needs no close match.
VALUE_DONORS = 5
RESIDUAL_DONORS = 10
# Counted rows offer themselves once for each observation, up to about this many in all.
MOST_DONORS = 100_000
# A column with no more values than this is only ever given one of them.
FEW_DISTINCT_VALUES = 10
# Precisions of weak normal priors on standardised coefficients, for collinear or separating columns.
LINEAR_PRIOR = 0.1
LOGISTIC_PRIOR = 0.25
# A logistic fit need only be near its mode beside its own uncertainty, in which a decrement of 1 is usual.
NEWTON_TOLERANCE = 0.5
# The logistic loss is near its quadratic model only while no row's linear predictor moves further than this.
LONGEST_STEP = 4.0
# Products of columns join the regressions if there are this many observed rows for each column then.
ROWS_PER_COLUMN = 3


def outcome_columns(rows: Rows) -> tuple[Floats, Floats]:
    """Return the columns that stand for the response, and those for the offset, weights and strata."""
    outcome, conditions = rows.response.imputation_columns(rows)
    others = [rows.offset, np.log(rows.relative * rows.trials), *conditions]
    return np.column_stack(outcome), np.column_stack(others)


@dataclass(frozen=True)
class Roles:
    """What the model does with the data's columns, as far as the draws must know it."""

    calculated: Collection[Reading]  # those that must stay in a function's domain
    crossed: Sequence[tuple[Reading, Reading]]  # the pairs that interact
    redundant: Collection[Reading]  # those that others determine, and that are to predict no other


@dataclass(frozen=True)
class Target:
    """An incomplete column of the data, and its place in the working matrix."""

    reading: Reading
    columns: Ints  # of the working matrix: one for numbers, and an indicator for each later level of a factor
    regressors: Ints  # the columns that predict it
    products: Ints  # the columns that are its products with others
    absent: Ints  # the rows that lack it
    present: Ints
    observed: Floats | Ints  # its numbers or its codes, in the `present` rows
    levels: Ints | None  # of a factor: the codes that occur
    matched: bool  # it is only given values that it has
    donor_pool: Ints  # positions among the `present` rows, each repeated in proportion to its count


class Chains:
    """Draws imputations of one sample.

    The regressions work on one standardised matrix. Its columns are a constant, the response, the offset
    and the like, the predictors, and last the products of columns that interact.
    """

    def __init__(
        self, predictors: Predictors, counts: Floats, outcome: Floats, others: Floats, roles: Roles
    ) -> None:
        self._counts = counts
        columns = _columns_of(predictors)
        parts = [np.ones((len(counts), 1)), outcome, others, *map(_as_numbers, columns.values())]
        ends = np.cumsum([part.shape[1] for part in parts])
        response, _, *spans = map(np.arange, ends[:-1], ends[1:])
        places = dict(zip(columns, spans, strict=True))
        matrix = np.column_stack(parts)
        self._centre, self._unit = _centres_and_units(matrix)

        self._factors = _factors_of_products(roles.crossed, places, response)
        fewest_observed = (counts @ ~np.isnan(matrix)).min()
        if ROWS_PER_COLUMN * (matrix.shape[1] + len(self._factors)) > fewest_observed:
            self._factors = self._factors[:0]
        products = np.zeros((len(counts), len(self._factors)))
        self._start = np.column_stack([(matrix - self._centre) / self._unit, products])

        self._informative = np.nan_to_num(self._start, nan=1).any(axis=0)
        self._informative[len(self._unit) :] = True
        for reading in roles.redundant:
            self._informative[places[reading]] = False
            self._informative[self._products_with(places[reading])] = False
        self._targets = [
            self._target(reading, column, places[reading], reading in roles.calculated)
            for reading, column in columns.items()
            if is_missing(column).any()
        ]

    def _products_with(self, columns: Ints) -> Ints:
        return len(self._unit) + np.flatnonzero(np.isin(self._factors, columns).any(axis=1))

    def _target(self, reading: Reading, column: Floats | Labels, columns: Ints, calculated: bool) -> Target:
        name = reading[0]
        lacking = is_missing(column)
        observed = (column.codes if isinstance(column, Labels) else column)[~lacking]
        distinct = np.unique(observed)
        products = self._products_with(columns)
        regressors = np.setdiff1d(np.flatnonzero(self._informative), [*columns, *products])
        if isinstance(column, Labels) and len(distinct) > limits.IMPUTED_LEVELS:
            raise DataError(
                f"{name} has gaps and {len(distinct):,} levels, and missing=multiple draws from at "
                f"most {limits.IMPUTED_LEVELS}. Write addNA({name}), or drop those rows with rows=."
            )
        counts = self._counts[~lacking]
        if counts.sum() <= len(regressors):
            raise DataError(
                f"{name} has {counted(counts.sum(), 'value')}, too few to impute it from "
                f"{counted(len(regressors) - 1, 'other column')}. Leave it out, or fit fewer terms."
            )
        copies = np.ceil(counts * min(MOST_DONORS / counts.sum(), 1)).astype(int)
        return Target(
            reading=reading,
            columns=columns,
            regressors=regressors,
            products=products,
            absent=np.flatnonzero(lacking),
            present=np.flatnonzero(~lacking),
            observed=observed,
            levels=distinct.astype(int) if isinstance(column, Labels) else None,
            matched=calculated or len(distinct) <= FEW_DISTINCT_VALUES,
            donor_pool=np.repeat(np.arange(len(copies)), copies),
        )

    def draw(self, random: np.random.Generator) -> dict[Reading, Floats | Ints]:
        """Return one imputation: for each incomplete column, the numbers or codes of its missing cells."""
        # 1. Start from observed values, taken at random.
        z = self._start.copy()
        drawn = {}
        for target in self._targets:
            drawn[target.reading] = random.choice(target.observed, len(target.absent))
            self._write(z, target, drawn[target.reading])
        z[:, len(self._unit) :] = z[:, self._factors[:, 0]] * z[:, self._factors[:, 1]]

        # 2. Redraw each column in turn. Only its incomplete rows change, so z′z is updated, not remade.
        gram = z.T @ (z * self._counts[:, None])
        betas = {t.reading: np.zeros((len(t.columns), len(t.regressors))) for t in self._targets}
        sweeps = SWEEPS if len(self._targets) > 1 else 1
        for _, target in product(range(sweeps), self._targets):
            weights = self._counts[target.absent, None]
            before = z[target.absent]
            gram -= before.T @ (before * weights)
            if target.levels is None:
                drawn[target.reading] = self._draw_numbers(z, gram, target, random)
            else:
                drawn[target.reading] = self._draw_codes(z, target, betas[target.reading], random)
            after = self._write(z, target, drawn[target.reading])
            gram += after.T @ (after * weights)
        return drawn

    def _write(self, z: Floats, target: Target, values: Floats | Ints) -> Floats:
        """Put the values and their products in the working matrix, and return the rows that changed."""
        cells = values[:, None] if target.levels is None else values[:, None] == target.levels[1:]
        rows = z[target.absent]
        rows[:, target.columns] = (cells - self._centre[target.columns]) / self._unit[target.columns]
        if len(target.products):
            first, second = self._factors[target.products - len(self._unit)].T
            rows[:, target.products] = rows[:, first] * rows[:, second]
        z[target.absent] = rows
        return rows

    def _draw_numbers(self, z: Floats, gram: Floats, target: Target, random: np.random.Generator) -> Floats:
        """Draw a Bayesian linear regression, and then a donor with nearly the same mean for each gap.

        The donor gives its residual (Schenker and Taylor 1996) or, if the column is `matched`, its value
        (Little 1988). `gram` is z′z over the rows that have the column.
        """
        (column,) = target.columns
        used = target.regressors
        root, _ = dpotrf(gram[used][:, used] + LINEAR_PRIOR * np.eye(len(used)))
        rotated, _ = dtrtrs(root, gram[used, column], trans=1)
        residual_squares = max(gram[column, column] - rotated @ rotated, 0)
        sigma = np.sqrt(residual_squares / random.chisquare(max(gram[0, 0] - len(used), 1)))
        beta = np.zeros(z.shape[1])
        beta[used], _ = dtrtrs(root, rotated + sigma * random.standard_normal(len(used)))

        means = z @ beta
        offered = means[target.present]
        wanted = means[target.absent]
        count = min(VALUE_DONORS if target.matched else RESIDUAL_DONORS, len(target.donor_pool))
        donors = _donors(offered, wanted, target.donor_pool, count, random)
        if target.matched:
            return target.observed[donors].astype(float)
        return target.observed[donors] + (wanted - offered[donors]) * self._unit[column]

    def _draw_codes(self, z: Floats, target: Target, betas: Floats, random: np.random.Generator) -> Ints:
        """Draw each level against the later ones by logistic regression, with Bayesian bootstrap weights.

        `betas` start as those of the last sweep, and are overwritten.
        """
        levels = target.levels
        assert levels is not None
        present = z[target.present][:, target.regressors]
        absent = z[target.absent][:, target.regressors]
        weights = random.gamma(self._counts[target.present])
        codes = np.full(len(absent), levels[-1])
        undecided = np.ones(len(absent), bool)
        for level, beta in zip(levels, betas, strict=False):
            rows = target.observed >= level
            beta[:] = _logistic_mode(present[rows], target.observed[rows] == level, weights[rows], beta)
            taken = undecided & (random.random(len(absent)) < _expit(absent @ beta))
            codes[taken] = level
            undecided &= ~taken
        return codes


def _columns_of(predictors: Predictors) -> dict[Reading, Floats | Labels]:
    columns: dict[Reading, Floats | Labels] = {
        (name, False): predictors.numbers[:, at] for at, name in enumerate(predictors.names)
    }
    columns |= predictors.labels
    # A column that is read both as numbers and as labels would predict itself.
    for (name, written), labels in predictors.labels.items():
        if written and (name, False) in columns and is_missing(labels).any():
            raise DataError(f"For missing=multiple, {name} must be in factor() everywhere or nowhere.")
    return columns


def _as_numbers(column: Floats | Labels) -> Floats:
    """Return a matrix: the numbers, or an indicator of each level that occurs but the first."""
    if not isinstance(column, Labels):
        return column[:, None]
    codes = column.codes[:, None]
    return np.where(codes < 0, np.nan, codes == np.flatnonzero(column.counts())[1:])


def _centres_and_units(matrix: Floats) -> tuple[Floats, Floats]:
    """Return what standardises each column but the first, which is the constant."""
    # The squares of a column on a wild scale would overflow.
    peak = np.fmax.reduce(np.abs(matrix), initial=np.finfo(float).tiny)
    centre = np.nanmean(matrix / peak, axis=0) * peak
    spread = np.nanstd(matrix / peak, axis=0) * peak
    centre[0] = 0
    return centre, np.where(spread > 1e-13 * np.abs(centre), spread, 1)


def _factors_of_products(
    crossed: Sequence[tuple[Reading, Reading]], places: Mapping[Reading, Ints], response: Ints
) -> Ints:
    """Return a row for each product that the regressions need, holding the two columns to multiply.

    If a and b interact, the relation of either to the response depends on the other. So each is also
    multiplied by the response.
    """
    pairs: list[tuple[int, int]] = []
    for a, b in crossed:
        pairs += product(places[a], places[b])
        pairs += product(places[a], response)
        pairs += product(places[b], response)
    return np.array(list(dict.fromkeys(pairs)), int).reshape(-1, 2)


def _donors(offered: Floats, wanted: Floats, pool: Ints, count: int, random: np.random.Generator) -> Ints:
    """Return, for each wanted mean, one of the `count` nearest rows in a bootstrap sample of the pool."""
    donors = pool[random.integers(len(pool), size=len(pool))]
    # A little noise breaks ties at random.
    offered = offered[donors] + 1e-9 * random.random(len(donors))
    wanted = wanted + 1e-9 * random.random(len(wanted))
    order = np.argsort(offered)
    offered = offered[order]
    # The nearest are a run of the sorted ones, which moves on where its two ends are equally far away.
    first = np.searchsorted(offered[:-count] + offered[count:], 2 * wanted)
    return donors[order[first + random.integers(count, size=len(wanted))]]


def _expit(eta: Floats) -> Floats:
    return (1 + np.tanh(eta / 2)) / 2


def _logistic_mode(x: Floats, y: Bools, weights: Floats, start: Floats) -> Floats:
    """Return the posterior mode of a logistic regression's coefficients."""
    prior = LOGISTIC_PRIOR * np.eye(x.shape[1])

    def deviance(beta: Floats) -> tuple[float, Floats, Floats]:
        eta = x @ beta
        mean = _expit(eta)
        # This is log(1 + exp(η)), written with the mean that is known already.
        normaliser = np.maximum(eta, 0) - np.log(np.maximum(mean, 1 - mean))
        value = 2 * weights @ (normaliser - y * eta) + beta @ prior @ beta
        score = (weights * (y - mean)) @ x - prior @ beta
        return value, score, x.T @ (x * (weights * mean * (1 - mean))[:, None]) + prior

    def relative_length(change: Floats) -> float:
        return float(np.abs(x @ change).max()) / LONGEST_STEP

    return minimise(Smooth(deviance, relative_length, tolerance=NEWTON_TOLERANCE), start).theta


def completed(predictors: Predictors, drawn: Mapping[Reading, Floats | Ints]) -> Predictors:
    """Return a copy of the predictors with one imputation's draws in their gaps."""
    numbers = predictors.numbers.copy()
    labels = dict(predictors.labels)
    place = {(name, False): at for at, name in enumerate(predictors.names)}
    for reading, values in drawn.items():
        if reading in labels:
            codes = labels[reading].codes.copy()
            codes[codes < 0] = values
            labels[reading] = replace(labels[reading], codes=codes)
        else:
            column = numbers[:, place[reading]]
            column[np.isnan(column)] = values
    return Predictors(predictors.names, numbers, labels)
