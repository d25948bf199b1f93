"""Each smooth has effective degrees of freedom, and a test that it has no effect at all.

A smooth's line and curve are turned into independent components, which the penalty shrinks by different
amounts. Those that are shrunk almost to nothing would only dilute a test, so it uses about as many as the
smooth has effective degrees of freedom, the last of them in part (Wood, 2013, Biometrika 100, 221).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from regspec.arrays import Floats, Ints
from regspec.estimators.covariance.rao_scott import scaled_test
from regspec.estimators.covariance.rule import ParameterCovariance
from regspec.estimators.fitted import Fitted
from regspec.inference.wald import Inference

# A smaller fraction of a component than this is left out of a test.
LEAST_FRACTION = 1e-4


@dataclass(frozen=True, eq=False)
class SmoothTable:
    """Each field has an entry for each smooth. A model with no errors has no tests."""

    terms: Ints  # their curves
    edf: Floats
    statistic: Floats | None = None  # F, or χ² where the dispersion is known
    df: Floats | None = None  # of the test's numerator
    p: Floats | None = None


def effective_df(fitted: Fitted, smooths: Mapping[int, int]) -> SmoothTable:
    """Return the table with no tests. `smooths` gives the term of each curve's straight line."""
    assert fitted.smoothing is not None
    edf = [fitted.smoothing.edf[_places(fitted, terms)].sum() for terms in smooths.items()]
    return SmoothTable(np.array(list(smooths), int), np.array(edf))


def smooth_tests(inference: Inference, smooths: Mapping[int, int]) -> SmoothTable:
    """Return the table with its tests, which use the same errors as those of the other terms."""
    f, df, p = np.full((3, len(smooths)), np.nan)
    for row, terms in enumerate(smooths.items()):
        places = _places(inference.fitted, terms)
        if len(places) and not inference.missing[places].any():
            f[row], df[row], p[row] = _test(inference.errors, places)
    statistic = f if inference.test.endswith("F") else f * df
    return replace(effective_df(inference.fitted, smooths), statistic=statistic, df=df, p=p)


def _places(fitted: Fitted, terms: tuple[int, int]) -> Ints:
    """Return the places in θ of a curve's parameters and its line's."""
    parameters = fitted.regression.parameters
    term_of = fitted.regression.design.layout.term_of[parameters.columns]
    return np.flatnonzero(parameters.by_column((term_of == terms[0]) | (term_of == terms[1]), 0))


def _test(errors: ParameterCovariance, places: Ints) -> tuple[float, float, float]:
    """Return the F statistic, its numerator's degrees of freedom, and the p-value."""
    from regspec.inference.terms import f_pvalue

    smoothing = errors.fitted.smoothing
    assert smoothing is not None
    df = float(np.clip(smoothing.test_df[places].sum(), 1, len(places)))
    count = math.ceil(df - LEAST_FRACTION)
    # The components come in order of the share of their variance that is bias, the least first.
    components = lapack.dsygv(smoothing.bias[places][:, places], smoothing.inverse[places][:, places])[1].T
    contrasts = np.zeros((count, len(errors.matrix)))
    contrasts[:, places] = components[:count]
    fraction = min(df - (count - 1), 1.0)
    if errors.is_short_of_units(contrasts):
        # The components have a variance of 1 under the model, and the last counts in part.
        contrasts[-1] *= math.sqrt(fraction)
        squares = float(np.square(contrasts @ errors.fitted.theta).sum())
        effects = contrasts @ errors.matrix @ contrasts.T
        scaled = scaled_test(squares, effects, errors.df_together(contrasts))
        return scaled.statistic, df, f_pvalue(*scaled)
    root, failed = lapack.dpotrf(contrasts @ errors.matrix @ contrasts.T, lower=True)
    if failed:
        return np.nan, df, np.nan
    z = lapack.dtrtrs(root, contrasts @ errors.fitted.theta, lower=True)[0]

    # The last two components are joined so that the statistic has the mean and variance of χ² on `df`.
    squares = float(z[:-1] @ z[:-1] + fraction * z[-1] ** 2)
    joint = math.sqrt(2 * fraction * (1 - fraction)) * float(z[-2] * z[-1]) if count > 1 else 0.0
    per_unit, denominator_df = errors.f_test(count / df, contrasts)
    if errors.rule.kind == "classical":
        # A shrunken component's variance is mostly the curve's, which Satterthwaite's rule takes as known.
        denominator_df = min(denominator_df, errors.df_together(contrasts[:1]))
    # The components' signs are arbitrary, so the p-value is the mean over both.
    p = np.mean([f_pvalue(per_unit * (squares + sign * joint), df, denominator_df) for sign in (-1, 1)])
    return per_unit * squares, df, float(p)
