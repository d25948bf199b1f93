"""Each term has a generalised variance inflation factor (Fox and Monette, 1992)."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from regspec.arrays import Floats, Ints
from regspec.estimators.fitted import Fitted
from regspec.problem.layout import Layout


def inflation_factors(
    fitted: Fitted, layout: Layout, terms: Ints, smooths: Mapping[int, int]
) -> pd.DataFrame:
    """Return `vif` and `df` for these terms. One that the others determine has an infinite factor.

    The factor is the squared volume of a term's confidence region, over what it would be if the other
    terms' slopes were known. Where each class has its own slopes, it is the geometric mean for a class.
    `smooths` gives the straight line of each curve, with which it counts as one term.
    """
    parameters = fitted.regression.parameters
    slopes = slice(parameters.first_slope, None)
    covariance = fitted.natural(fitted.inverse)[slopes, slopes]
    deviations = np.sqrt(covariance.diagonal())
    correlation = covariance / np.outer(deviations, deviations)
    precision = np.linalg.inv(correlation)
    shown_as = np.arange(len(layout.terms))
    for curve, line in smooths.items():
        if curve in terms:
            shown_as[line] = curve
    terms = np.unique(shown_as[terms])
    owners = parameters.by_column(shown_as[layout.term_of[parameters.columns]], -1)[slopes]
    classes = parameters.predictors - parameters.baseline
    factors = np.full(len(terms), np.inf)
    df = np.zeros(len(terms), int)
    for row, term in enumerate(terms):
        own = np.flatnonzero(owners == term)
        if len(own):
            factors[row] = np.exp((_log_volume(correlation, own) + _log_volume(precision, own)) / classes)
            df[row] = len(own) // classes
    return pd.DataFrame({"vif": factors, "df": df}, [layout.terms[term] for term in terms])


def _log_volume(matrix: Floats, own: Ints) -> float:
    return float(np.linalg.slogdet(matrix[np.ix_(own, own)]).logabsdet)
