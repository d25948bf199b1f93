"""missing=multiple: imputation by chained equations (van Buuren and Groothuis-Oudshoorn 2011).

Each incomplete column is drawn in turn from its regression on all the others and the response, with
coefficients that are themselves drawn, so that the imputations differ by as much as the data leaves open.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from regspec import limits
from regspec.arrays import Floats, Ints
from regspec.data.columns import Labels
from regspec.design.predictors import Predictors
from regspec.design.sources import Reading
from regspec.errors import DataError, counted
from regspec.problem.rows import Rows

SWEEPS = 10
# How many near rows may give a value, or a residual, which needs no close match.
VALUE_DONORS, RESIDUAL_DONORS = 5, 10
# Counted rows offer themselves once for each observation, up to about this many in all.
MOST_DONORS = 100_000
# A column with no more values than this is only ever given one of them.
FEW_VALUES = 10
# Precisions of weak normal priors on standardised coefficients, for collinear or separating columns.
LINEAR_PRIOR, LOGISTIC_PRIOR = 0.1, 0.25
NEWTON_STEPS, NEWTON_TOLERANCE = 25, 0.5
# Products of columns join the regressions if there are this many observed rows for each column then.
ROWS_PER_COLUMN = 3


def outcome_columns(rows: Rows) -> tuple[Floats, Floats]:
    """The response as the regressions see it, and what else of the model they hold: columns of each."""
    family, y = rows.family, rows.y
    others = [rows.offset, np.log(rows.relative * rows.trials)]
    if rows.follow_up is not None:
        # The null model's residual is the event less the cumulative hazard (White and Royston 2009).
        outcome = [y, y - rows.loss.derivatives(np.zeros(len(y))).residual / rows.weights]
        others += [rows.follow_up.stratum == stratum for stratum in np.unique(rows.follow_up.stratum)[1:]]
    elif family.equations > 1:
        outcome = [y == level for level in np.unique(y)[1:]]
    elif family.response == "number" and not family.quadratic:
        outcome = [y, np.log(y + y[y > 0].min() / 2)]
    else:
        outcome = [y]
    return np.column_stack(outcome), np.column_stack(others)


@dataclass(frozen=True)
class Target:
    """An incomplete column. Its `columns` and its `regressors` are places in the working matrix."""

    reading: Reading
    columns: Ints
    regressors: Ints
    products: Ints  # those that have it as a factor
    absent: Ints
    present: Ints
    observed: Floats | Ints  # its numbers or its codes, in the `present` rows
    levels: Ints | None  # of a factor: the codes that occur
    matched: bool  # it is only given values that it has
    pool: Ints  # positions among the `present` rows, each in proportion to its count


class Chains:
    """The working matrix has a constant, the predictors and the outcome, standardised, and then products."""

    def __init__(
        self,
        predictors: Predictors,
        counts: Floats,
        outcome: Floats,
        others: Floats,
        calculated: Container[Reading],
        crossed: Iterable[tuple[Reading, Reading]],
    ) -> None:
        """`calculated` numbers must stay in a function's domain. The model has products of `crossed` ones."""
        self._counts, size = counts, len(counts)
        columns: dict[Reading, Floats | Labels] = {
            (name, False): predictors.numbers[:, at] for at, name in enumerate(predictors.names)
        }
        columns |= predictors.labels
        # A column that is read both as numbers and as labels would predict itself.
        for (name, written), labels in predictors.labels.items():
            if written and (name, False) in columns and (labels.codes < 0).any():
                raise DataError(f"For missing=multiple, {name} must be in factor() everywhere or nowhere.")
        parts = [np.ones((size, 1)), outcome, others, *map(_expanded, columns.values())]
        ends = np.cumsum([part.shape[1] for part in parts])
        response, _, *spans = map(np.arange, ends[:-1], ends[1:])
        places = dict(zip(columns, spans, strict=True))
        matrix = np.column_stack(parts)
        # The squares of a column on a wild scale would not be numbers.
        peak = np.fmax.reduce(np.abs(matrix), initial=np.finfo(float).tiny)
        self._centre, spread = (moment(matrix / peak, axis=0) * peak for moment in (np.nanmean, np.nanstd))
        self._centre[0], self._unit = 0, np.where(spread > 1e-13 * np.abs(self._centre), spread, 1)
        # A predictor that interacts with another has a relation to the response that depends on that other.
        pairs = (
            pair
            for a, b in crossed
            for sides in ((places[a], places[b]), (places[a], response), (places[b], response))
            for pair in product(*sides)
        )
        self._factors = np.array(list(dict.fromkeys(pairs)), int).reshape(-1, 2)
        fewest = (self._counts @ ~np.isnan(matrix)).min()
        if ROWS_PER_COLUMN * (matrix.shape[1] + len(self._factors)) > fewest:
            self._factors = self._factors[:0]
        self._start = np.column_stack(
            [(matrix - self._centre) / self._unit, np.zeros((size, len(self._factors)))]
        )
        self._targets = [
            self._target(reading, column, places[reading], reading in calculated)
            for reading, column in columns.items()
            if (column.codes < 0 if isinstance(column, Labels) else np.isnan(column)).any()
        ]

    def _target(self, reading: Reading, column: Floats | Labels, columns: Ints, calculated: bool) -> Target:
        values = column.codes if isinstance(column, Labels) else column
        lacking = values < 0 if isinstance(column, Labels) else np.isnan(values)
        products = len(self._unit) + np.flatnonzero(np.isin(self._factors, columns).any(axis=1))
        varies = np.flatnonzero(np.nan_to_num(self._start, nan=1).any(axis=0))
        regressors = np.setdiff1d(
            [*varies, *range(len(self._unit), self._start.shape[1])], [*columns, *products]
        )
        distinct = np.unique(values[~lacking])
        if isinstance(column, Labels) and len(distinct) > limits.IMPUTED_LEVELS:
            raise DataError(
                f"{reading[0]} has gaps and {len(distinct):,} levels, and missing=multiple draws from at "
                f"most {limits.IMPUTED_LEVELS}. Write addNA({reading[0]}), or drop those rows with rows=."
            )
        if (seen := self._counts[~lacking].sum()) <= len(regressors):
            raise DataError(
                f"{reading[0]} has {counted(seen, 'value')}, too few to impute it from "
                f"{counted(len(regressors) - 1, 'other column')}. Leave it out, or fit fewer terms."
            )
        rows = np.flatnonzero(lacking), np.flatnonzero(~lacking)
        levels = distinct.astype(int) if isinstance(column, Labels) else None
        matched = calculated or len(distinct) <= FEW_VALUES
        copies = np.ceil(self._counts[~lacking] * min(MOST_DONORS / seen, 1)).astype(int)
        pool = np.repeat(np.arange(len(copies)), copies)
        return Target(reading, columns, regressors, products, *rows, values[~lacking], levels, matched, pool)

    def draw(self, random: np.random.Generator) -> dict[Reading, Floats | Ints]:
        """One imputation: for each incomplete column, the numbers or the codes of its missing cells."""
        z, counts, plain = self._start.copy(), self._counts, len(self._unit)
        drawn = {t.reading: random.choice(t.observed, len(t.absent)) for t in self._targets}
        for target in self._targets:
            self._write(z, target, drawn[target.reading])
        z[:, plain:] = z[:, self._factors[:, 0]] * z[:, self._factors[:, 1]]
        gram = z.T @ (z * counts[:, None])
        betas = {t.reading: np.zeros((len(t.columns), len(t.regressors))) for t in self._targets}
        for _, target in product(range(SWEEPS if len(self._targets) > 1 else 1), self._targets):
            before, weights = z[target.absent], counts[target.absent, None]
            gram -= before.T @ (before * weights)
            if target.levels is None:
                drawn[target.reading] = self._numbers(z, gram, target, random)
            else:
                drawn[target.reading] = self._codes(z, target, betas[target.reading], before, random)
            after = self._write(z, target, drawn[target.reading])
            gram += after.T @ (after * weights)
        return drawn

    def _write(self, z: Floats, target: Target, values: Floats | Ints) -> Floats:
        """Returns the rows that it has changed."""
        cells = values[:, None] if target.levels is None else values[:, None] == target.levels[1:]
        rows = z[target.absent]
        rows[:, target.columns] = (cells - self._centre[target.columns]) / self._unit[target.columns]
        if len(target.products):
            first, second = self._factors[target.products - len(self._unit)].T
            rows[:, target.products] = rows[:, first] * rows[:, second]
        z[target.absent] = rows
        return rows

    def _numbers(self, z: Floats, gram: Floats, target: Target, random: np.random.Generator) -> Floats:
        """A donor with nearly the same mean gives its residual (Schenker and Taylor 1996) or, if the
        column is `matched`, its value (Little 1988). `gram` is that of the rows that have the column."""
        (column,), used = target.columns, target.regressors
        root, _ = dpotrf(gram[used][:, used] + LINEAR_PRIOR * np.eye(len(used)))
        rotated, _ = dtrtrs(root, gram[used, column], trans=1)
        squares = max(gram[column, column] - rotated @ rotated, 0)
        sigma = np.sqrt(squares / random.chisquare(max(gram[0, 0] - len(used), 1)))
        beta = np.zeros(z.shape[1])
        beta[used], _ = dtrtrs(root, rotated + sigma * random.standard_normal(len(used)))
        means = z @ beta
        offered, wanted = means[target.present], means[target.absent]
        count = min(VALUE_DONORS if target.matched else RESIDUAL_DONORS, len(target.pool))
        donors = _donors(offered, wanted, target.pool, count, random)
        shift = 0.0 if target.matched else (wanted - offered[donors]) * self._unit[column]
        return target.observed[donors] + shift

    def _codes(
        self, z: Floats, target: Target, betas: Floats, absent: Floats, random: np.random.Generator
    ) -> Ints:
        """Each level against the later ones by logistic regression, with Bayesian bootstrap weights.

        `betas` start as those of the last sweep, and are updated.
        """
        levels = target.levels
        assert levels is not None
        x, absent = z[target.present][:, target.regressors], absent[:, target.regressors]
        weights, codes = random.gamma(self._counts[target.present]), np.full(len(absent), levels[-1])
        waiting = np.ones(len(absent), bool)
        for level, beta in zip(levels, betas, strict=False):
            rows = target.observed >= level
            _fit_logistic(beta, x[rows], target.observed[rows] == level, weights[rows])
            taken = waiting & (random.random(len(absent)) < _expit(absent @ beta))
            codes[taken], waiting = level, waiting & ~taken
        return codes


def _donors(offered: Floats, wanted: Floats, pool: Ints, count: int, random: np.random.Generator) -> Ints:
    """For each wanted mean, one of the `count` nearest in a bootstrap sample of the pool."""
    donors = pool[random.integers(len(pool), size=len(pool))]
    # Ties are broken at random.
    offered, wanted = (means + 1e-9 * random.random(len(means)) for means in (offered[donors], wanted))
    order = np.argsort(offered)
    offered = offered[order]
    # The nearest are a run of the sorted ones, which moves on where its two ends are equally far away.
    first = np.searchsorted(offered[:-count] + offered[count:], 2 * wanted)
    return donors[order[first + random.integers(count, size=len(wanted))]]


def _expanded(column: Floats | Labels) -> Floats:
    """As columns of numbers: for labels, an indicator of each level that occurs but the first."""
    if not isinstance(column, Labels):
        return column[:, None]
    codes = column.codes[:, None]
    return np.where(codes < 0, np.nan, codes == np.flatnonzero(column.counts())[1:])


def _expit(eta: Floats) -> Floats:
    return (1 + np.tanh(eta / 2)) / 2


def _fit_logistic(beta: Floats, x: Floats, y: Floats, weights: Floats) -> None:
    """Moves beta to the posterior mode by Newton's method, as closely as its own uncertainty calls for."""
    prior = LOGISTIC_PRIOR * np.eye(x.shape[1])
    for _ in range(NEWTON_STEPS):
        mean = _expit(x @ beta)
        gradient = (weights * (y - mean)) @ x - LOGISTIC_PRIOR * beta
        step = np.linalg.solve(x.T @ (x * (weights * mean * (1 - mean))[:, None]) + prior, gradient)
        # The loss is near its quadratic model only while no row's linear predictor moves far.
        beta += step / max(np.abs(x @ step).max() / 4, 1)
        if step @ gradient < NEWTON_TOLERANCE:
            break


def completed(predictors: Predictors, drawn: Mapping[Reading, Floats | Ints]) -> Predictors:
    numbers, labels = predictors.numbers.copy(), dict(predictors.labels)
    place = {(name, False): at for at, name in enumerate(predictors.names)}
    for reading, values in drawn.items():
        if reading in labels:
            labels[reading] = replace(labels[reading], codes=labels[reading].codes.copy())
            labels[reading].codes[labels[reading].codes < 0] = values
        else:
            numbers[np.isnan(numbers[:, place[reading]]), place[reading]] = values
    return Predictors(predictors.names, numbers, labels)
