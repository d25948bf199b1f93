"""Means and contrasts are put on each scale here, and get their errors by the delta method."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from regspec.arrays import Floats
from regspec.errors import RegspecError
from regspec.responses.quantities import Request
from regspec.responses.response import Response
from regspec.results.answers import MEAN
from regspec.results.averages import Averages
from regspec.results.level_limits import UNSUPPORTED_SHARE
from regspec.results.record import Record


def request_for(response: Response, scale: str, request: Request) -> Request:
    """Return the prediction that a scale averages, or raise an error if the scale has no meaning."""
    if scale == response.scale_of_link:
        if request != Request():
            raise RegspecError(f"scale={scale} compares linear predictors, so it takes no type= or horizon=.")
        return Request("link")
    if scale == "hazard":
        raise RegspecError(
            f"scale=hazard is for proportional hazards, and this is a {response.family.title}."
        )
    response.require_means(request)
    if scale == "odds" and not is_probability(response, request):
        raise RegspecError("scale=odds compares probabilities, and these means are not. Use scale=ratio.")
    return request


def is_probability(response: Response, request: Request) -> bool:
    return response.predicts_probability and request.type == "response"


def scales_of(response: Response) -> dict[Request, list[str]]:
    """Return the scales that need no further argument, by the prediction that they average."""
    found: dict[Request, list[str]] = {}
    for scale in (MEAN, "difference", "ratio", "odds", "hazard"):
        with suppress(RegspecError):
            found.setdefault(request_for(response, scale, Request()), []).append(scale)
    return {request: scales for request, scales in found.items() if scales}


def figures(
    record: Record,
    means: Averages,
    scale: str,
    request: Request,
    level: float,
    df_of: Callable[[Floats], Floats] | None,
    variances_of_effects: Callable[[Floats], Floats] | None,
) -> dict[str, Floats]:
    """Return the columns of an answer. `df_of` gives degrees of freedom for rows of gradients, and is None
    where the model has no errors."""
    from scipy.special import stdtr, stdtrit

    compared = _on_scale(means, scale, request)
    centre = compared.estimate.ravel()
    is_ratio = scale not in (MEAN, "difference")
    estimate = np.exp(centre) if is_ratio else centre
    if df_of is None:
        return {"estimate": estimate}
    gradients = compared.gradient.reshape(len(centre), -1)
    own_variances = np.square(compared.own_errors.reshape(len(centre), -1)).sum(axis=1)
    if variances_of_effects:
        own_variances += variances_of_effects(np.nan_to_num(compared.of_effects.reshape(len(centre), -1)))
    se = _standard_errors(record, gradients, own_variances)
    se[np.isnan(centre)] = np.nan
    df = np.full(len(centre), np.inf)
    varies = ~np.isnan(se) & gradients.any(axis=1)
    df[varies] = df_of(gradients[varies])
    margin = stdtrit(df, (1 + level) / 2) * se
    limits = np.array([centre - margin, centre + margin])
    if is_ratio:
        limits = np.exp(limits)
    elif is_probability(record.response, request):
        limits = limits.clip(0 if scale == MEAN else -1, 1)
    elif scale == MEAN and variances_of_effects and not record.family.quadratic and (centre > 0).all():
        # Groups multiply a count, so the mean over few of them is skewed.
        limits = centre * np.exp(limits / centre - 1)
    table = {"estimate": estimate, "se": estimate * se if is_ratio else se}
    table |= {"lower": limits[0], "upper": limits[1]}
    if scale != MEAN:
        table["p"] = 2 * stdtr(df, -np.abs(centre / se))
    return table


def _on_scale(means: Averages, scale: str, request: Request) -> Averages:
    """Return the means or their contrasts. A ratio comes as its logarithm."""
    if scale == MEAN:
        return means
    if scale == "difference" or request.type == "link":
        return means.less_the_first()
    mean = means.estimate
    if scale == "odds":
        return means.rescaled(np.log(mean / (1 - mean)), 1 / (mean * (1 - mean))).less_the_first()
    # Means of opposite signs have no ratio that limits could be put on.
    logs = np.log(mean * np.sign(mean[:, :1]))
    return means.rescaled(logs, 1 / mean).less_the_first()


def _standard_errors(record: Record, gradients: Floats, own_variances: Floats) -> Floats:
    """Return each row's error. It is NaN where it rests on one cluster, or where nothing was estimated."""
    covariance = record.covariance
    assert covariance is not None
    variances = np.vecdot(gradients @ covariance.matrix, gradients) + own_variances
    if covariance.unsupported is not None:
        unsupported = np.vecdot(gradients @ covariance.unsupported, gradients)
        variances[unsupported > UNSUPPORTED_SHARE * variances] = np.nan
    return np.sqrt(np.where(variances > 0, variances, np.nan))
