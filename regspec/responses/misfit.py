"""These checks find two signs that a generalised linear model's fit or errors mislead.

One is a row that decides the fit, and the other a spread that is clearly unequal. Each must be both far
beyond chance and large, so clean data shows neither.
"""

from typing import NamedTuple

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.errors import listing
from regspec.problem.coefficients import Coefficients
from regspec.problem.rows import Rows
from regspec.responses.influence import as_estimated
from regspec.responses.response import Misfit

# Each sign has no more than this chance in clean data, over all the rows or columns that are looked at.
FALSE_ALARM_LEVEL = 0.0002
# So many of the largest residuals are looked at, and as many of the rows that are farthest from the others.
SUSPECTS = 10
# A row decides the fit if Cook's distance, with the spread of the other rows, is above this.
DECISIVE_DISTANCE = 1.0
# Above this, it has moved the fit so far that the other rows' residuals say nothing of their spread.
DISTORTING_DISTANCE = 25.0
HIGH_LEVERAGE = 0.5
# Residuals under this share of the response's size are rounding error.
ROUNDING_RESIDUAL = 1e-9
# A spread is clearly unequal if the residuals on one side of a split are this many times the other side's.
CLEAR_RATIO = 1.5
FEWEST_ON_A_SIDE = 10
# A sample of this many rows shows a clear difference, and this many of the strongest columns are split.
SAMPLED_ROWS = 4000
SPLIT_COLUMNS = 50
# From this many rows on, all are looked at only if a sample's mean squares are this far from theirs.
FEWEST_SCREENED = 20_000
UNLIKE_SHARE = 0.12


class Decisive(NamedTuple):
    rows: Ints  # the worst first
    leverage: float  # of the worst
    distance: float  # likewise


class UnequalSpread(NamedTuple):
    column: int | None  # None for the fitted values
    ratio: float


def notes(fit: Misfit) -> list[str]:
    """Return at most one note, since each sign can mimic the other."""
    rows = fit.rows
    with np.errstate(all="ignore"):
        sample = _sample_of(rows)
        sizes = deviance_residuals(sample, fit.model)
        decisive = None
        if sample is rows:
            decisive = decisive_rows(rows, fit.model, sizes, fit.inverse())
        elif len(rows.y) < FEWEST_SCREENED or not _is_like_the_whole(sample, sizes, fit):
            decisive = decisive_rows(rows, fit.model, deviance_residuals(rows, fit.model), fit.inverse())
        if decisive and decisive.distance > DISTORTING_DISTANCE:
            return [_on_decisive_rows(fit, decisive)]
        spread = None
        # The residuals of counts and proportions are too coarse to show their spread. See dispersion.py.
        if rows.family.dispersion == "profiled" and (decisive or fit.assumes_one_spread):
            spread = unequal_spread(sample, fit.model, sizes)
    if spread is None:
        return [_on_decisive_rows(fit, decisive)] if decisive else []
    if not fit.assumes_one_spread:
        return []
    follows = "the fitted value" if spread.column is None else rows.layout.columns[spread.column]
    return [
        f"The spread of the residuals is unequal: it changes {spread.ratio:.1f}-fold with {follows}. These "
        "standard errors assume one spread, and se=robust gives errors that do not."
    ]


def _sample_of(rows: Rows) -> Rows:
    if len(rows.y) <= SAMPLED_ROWS:
        return rows
    chosen = np.random.default_rng(0).choice(len(rows.y), SAMPLED_ROWS, replace=False)
    return rows.take(np.sort(chosen), rows.unit)


def _is_like_the_whole(sample: Rows, sizes: Floats, fit: Misfit) -> bool:
    """To decide a fit of many rows, one must hold a good part of the deviance or of a column's variance.
    A sample then differs from the whole, whether it has that row or not."""
    columns = fit.model.columns
    x = sample.dense(columns)
    shares = sample.weights / sample.weight
    variances = shares @ (x - shares @ x) ** 2
    own = np.append(variances, shares @ (sizes**2 / sample.trials))
    whole = np.append((fit.spreads / sample.model.unit)[columns] ** 2, fit.deviance / fit.rows.weight)
    return bool((np.abs(own - whole) <= UNLIKE_SHARE * whole).all())


def _on_decisive_rows(fit: Misfit, decisive: Decisive) -> str:
    places = listing(map(fit.place, decisive.rows.tolist()), 3)
    if len(decisive.rows) == 1:
        note = f"One row decides this fit: {places} lies far from what the others predict. Check its values."
    else:
        note = (
            f"A few rows decide this fit: {places} lie far from what the others predict. Check their values."
        )
    if not fit.rows.family.quadratic or fit.rows.blocks or fit.rows.absorbed:
        return note
    if decisive.leverage > HIGH_LEVERAGE:
        return f"{note} The predictors are far out too, which even family=huber does not resist."
    return f"{note} If they are right, family=huber gives such rows less weight."


def deviance_residuals(rows: Rows, model: Coefficients) -> Floats:
    """Return the size of each row's deviance residual, for one observation of relative weight 1."""
    eta = rows.link(model)[0]
    if rows.family.quadratic:
        sizes = np.abs(rows.y - eta)
        return sizes if sizes.max() > ROUNDING_RESIDUAL * np.abs(eta).max() else np.zeros(len(eta))
    deviances = as_estimated(rows, eta).unit_deviance(rows.y, eta)
    return np.sqrt(np.where(deviances > ROUNDING_RESIDUAL, rows.trials * deviances, 0.0))


def decisive_rows(rows: Rows, model: Coefficients, sizes: Floats, inverse: Floats | None) -> Decisive | None:
    """Return the rows that decide the fit, if there are any. `sizes` are its `deviance_residuals`.

    `inverse` is the inverse information of the intercept and the model's columns. A shrunken fit has none,
    and its rows are judged by their pull on the mean alone.
    """
    squares = sizes**2 * (rows.relative / rows.unit)
    suspects = _largest(squares)
    parameters = 1
    leverage: Floats = rows.weights[suspects] / rows.counts[suspects] / rows.weight
    if inverse is not None and len(inverse):
        parameters = len(inverse)
        suspects = np.union1d(suspects, _largest(_squared_distances(rows, model.columns)))
        leverage = _leverages(rows.take(suspects, rows.unit), model, inverse)
    # A row of leverage 1 has a residual of 0, and stays clear of suspicion.
    slack = np.maximum(1 - leverage, 1e-12)
    studentised = _outlying(rows, squares, suspects, slack, parameters)
    if rows.sampling.weighted:
        # A large sampling weight makes no row an outlier, and neither does a small precision.
        studentised = np.minimum(studentised, _outlying(rows, sizes**2, suspects, slack, parameters))
    distances = studentised * leverage / slack * rows.counts[suspects] ** 2 / parameters
    worst = np.argsort(-distances, kind="stable")[: np.count_nonzero(distances > DECISIVE_DISTANCE)]
    if not len(worst):
        return None
    return Decisive(suspects[worst], float(leverage[worst[0]]), float(distances[worst[0]]))


def _largest(values: Floats) -> Ints:
    if len(values) <= SUSPECTS:
        return np.arange(len(values))
    return np.argpartition(values, -SUSPECTS)[-SUSPECTS:]


def _squared_distances(rows: Rows, columns: Ints) -> Floats:
    """Return each row's squared distance from the centre, in the design's own scaled columns."""
    x = rows.x if len(columns) == rows.p else rows.x[:, columns]
    return (x * x).sum(axis=1) if rows.sparse else np.einsum("ij,ij->i", x, x)


def _leverages(rows: Rows, model: Coefficients, inverse: Floats) -> Floats:
    x = np.hstack([np.ones((len(rows.y), rows.intercepts)), rows.dense(model.columns)])
    curvature = rows.loss.derivatives(rows.link(model)[0], expected=True).curvature
    return np.vecdot(x @ inverse, x) * curvature / rows.counts


def _outlying(rows: Rows, squares: Floats, suspects: Ints, slack: Floats, parameters: int) -> Floats:
    """Return each suspect's squared studentised residual, or 0 if it is no outlier.

    Outliers hide each other, so the spread leaves out the worst, then the worst two, and so on, and the
    last of those that stands out ends the list (Rosner, 1983).
    """
    from scipy.special import stdtrit

    deleted = squares[suspects] / slack
    order = np.argsort(-deleted, kind="stable")[: max(min(SUSPECTS, (len(squares) - parameters) // 4), 0)]
    found = np.zeros(len(suspects))
    if not len(order):
        return found
    counts = rows.counts[suspects[order]]
    total = rows.counts @ squares
    remainder = total - np.cumsum(counts * squares[suspects[order]])
    # Without one row the others fit better too, which its deleted residual allows for.
    if total > counts[0] * deleted[order[0]]:
        remainder[0] = total - counts[0] * deleted[order[0]]
    df = rows.n - parameters - np.cumsum(counts)
    # Counts and proportions vary at least as much as their family says.
    least = ROUNDING_RESIDUAL**2 * total if rows.family.dispersion == "profiled" else 1.0
    variances = np.maximum(remainder / df, least)
    stands_out = deleted[order] > variances * stdtrit(df, FALSE_ALARM_LEVEL / (2 * rows.n)) ** 2
    if stands_out.any():
        last = np.flatnonzero(stands_out)[-1]
        found[order[: last + 1]] = deleted[order[: last + 1]] / variances[last]
    return found


def unequal_spread(rows: Rows, model: Coefficients, sizes: Floats) -> UnequalSpread | None:
    """Return what the residuals' size follows most surely, if it clearly follows anything.

    The fitted values and each column split the rows in two ways: high against low, and far out against
    central. Levene's test compares the two sides of each split.
    """
    from scipy.special import stdtrit

    # No single residual may make a side's mean.
    sizes = np.minimum(sizes, np.sort(sizes)[int(0.98 * (len(sizes) - 1))])
    columns = model.columns[np.argsort(-np.abs(model.slopes[0]), kind="stable")[:SPLIT_COLUMNS]]
    variables = np.vstack([rows.dense(columns).T, rows.link(model)])
    shares = rows.counts / rows.n
    centred = variables - (variables @ shares)[:, None]
    distances = np.abs(centred)
    sides = np.vstack([centred > 0, distances > (distances @ shares)[:, None]])
    inside = sides @ shares
    mean = shares @ sizes
    usable = np.flatnonzero(np.minimum(inside, 1 - inside) * rows.n >= FEWEST_ON_A_SIDE)
    if not len(usable) or not np.ptp(sizes):
        return None
    inside = inside[usable]
    mean_inside = sides[usable] @ (shares * sizes) / inside
    mean_outside = (mean - inside * mean_inside) / (1 - inside)
    larger = np.maximum(mean_inside, mean_outside)
    smaller = np.maximum(np.minimum(mean_inside, mean_outside), ROUNDING_RESIDUAL * larger)
    between = inside * (1 - inside) * (larger - smaller) ** 2
    within = np.maximum(shares @ (sizes - mean) ** 2 - between, ROUNDING_RESIDUAL * between)
    statistics = np.where(larger >= CLEAR_RATIO * smaller, (rows.n - 2) * between / within, 0.0)
    surest = int(np.argmax(statistics))
    if not statistics[surest] > stdtrit(rows.n - 2, FALSE_ALARM_LEVEL / (2 * len(usable))) ** 2:
        return None
    variable = usable[surest] % len(variables)
    column = int(columns[variable]) if variable < len(columns) else None
    return UnequalSpread(column, float(larger[surest] / smaller[surest]))
