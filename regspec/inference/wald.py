"""Standard errors, tests and 95% limits for an unpenalised model, in original units."""

from dataclasses import dataclass

import numpy as np

from regspec.arrays import Floats, Ints
from regspec.inference.covariance import covariance
from regspec.problem.coefficients import Coefficients
from regspec.problem.design import Design
from regspec.problem.families import GAUSSIAN
from regspec.solvers.likelihood.profile import profile_limits
from regspec.solvers.linalg.blocks import parameters_of

UPPER_QUANTILE = 0.975


@dataclass(frozen=True, eq=False)
class Inference:
    kind: str  # classical, robust, cluster or profile
    columns: Ints
    # Where the table's rows lie among the model's intercepts and then each predictor's slopes.
    positions: Ints
    table: dict[str, Floats]
    covariance: Floats
    df: float  # of Student's t; infinite for the normal distribution
    dispersion: float
    notes: tuple[str, ...] = ()


def to_original_units(design: Design, columns: Ints) -> Floats:
    """The matrix that takes the intercept, if any, and these columns' coefficients to original units."""
    unit, ones = design.model.unit[columns], int(design.layout.intercept)
    change = np.diag(np.concatenate([np.ones(ones), 1 / unit]))
    change[:ones, ones:] = -design.model.centre[columns] / unit
    return change


def infer(
    design: Design, fitted: Coefficients, robust: bool, clusters: Ints | None, firth: bool
) -> Inference:
    from scipy.special import chdtrc, stdtr, stdtrit

    change = to_original_units(design, fitted.columns)
    estimate = change @ parameters_of(design, fitted)
    # Each row is brought near 1 before it is squared, so that a column on a wild scale keeps its error.
    size = np.abs(change).max(axis=1, initial=0)
    change_near_1 = change / size[:, None]
    scaled = change_near_1 @ covariance(design, fitted, robust, clusters) @ change_near_1.T
    se = size * np.sqrt(np.maximum(scaled.diagonal(), 0))
    df, dispersion = np.inf, 1.0
    with np.errstate(all="ignore"):
        matrix, statistic = scaled * np.outer(size, size), estimate / se
        if design.family is GAUSSIAN:
            df = design.n - len(estimate)
            dispersion = float(design.deviances(fitted)[0] / df)
    if firth:
        lower, upper, statistic = profile_limits(design, fitted, change)
        kind, p = "profile", chdtrc(1, statistic)
    else:
        kind = "cluster" if clusters is not None else "robust" if robust else "classical"
        df = df if clusters is None else int(clusters.max())
        p, reach = 2 * stdtr(df, -np.abs(statistic)), stdtrit(df, UPPER_QUANTILE)
        lower, upper = estimate - reach * se, estimate + reach * se
    table = {"estimate": estimate, "se": se, "statistic": statistic, "p": p, "lower": lower, "upper": upper}
    ones = int(design.layout.intercept)
    positions = np.append(np.arange(ones), ones + fitted.columns)
    return Inference(kind, fitted.columns, positions, table, matrix, df, dispersion)
