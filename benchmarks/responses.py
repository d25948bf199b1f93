"""For each kind of response, this says how to draw one, and gives its loss's gradient by definition.

A linear predictor is candidates by equations by rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy import optimize, special, stats

CLASSES = 4
TWEEDIE_POWER = 1.5
THETA = 2
SET_SIZE = 5  # a case and its controls
LARGE_SET_SIZE = 10  # several cases and their controls

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Response:
    family: str  # as a spec writes it; empty where it is inferred
    draw: Callable[..., Columns]  # given a generator, a noisy signal and the share of events
    residual: Callable[..., np.ndarray]  # each row's negative gradient, given the sample and η
    null: Callable[..., np.ndarray]  # the intercepts of the empty model, given y and each row's share
    written: str = "y"
    equations: int = 1
    shared_slopes: bool = False
    strata: str = ""  # the column of matched sets


def _mean(signal: np.ndarray) -> np.ndarray:
    return np.exp(0.5 + 0.6 * signal / signal.std())


def _events(mean: Callable, rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    shift = optimize.brentq(lambda a: mean(a + signal).mean() - rate, -50, 50)
    return {"y": rng.binomial(1, mean(shift + signal)).astype(float)}


def _amounts(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    """Draw a Poisson number of exponential claims, which is Tweedie's distribution of power 1.5."""
    root = np.sqrt(_mean(signal))
    return {"y": rng.gamma(rng.poisson(2 * root), root / 2)}


def _times(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    event = rng.exponential(np.exp(-signal / signal.std()))
    censoring = rng.exponential(2, len(signal))
    return {"y": 1.0 * (event < censoring), "time": np.minimum(event, censoring)}


def _competing_times(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    first = _times(rng, signal, rate)
    other = rng.exponential(2, len(signal))
    competing = other < first["time"]
    time = np.minimum(first["time"], other)
    return {"y": np.where(competing, 0.0, first["y"]), "time": time, "competing": 1.0 * competing}


def _matched(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    """The case of each set is drawn in proportion to the odds, by Gumbel's trick."""
    noisy = (signal / signal.std() + rng.gumbel(size=len(signal))).reshape(-1, SET_SIZE)
    cases = noisy == noisy.max(axis=1, keepdims=True)
    return {"y": 1.0 * cases.ravel(), "set": np.arange(len(signal)) // SET_SIZE}


def _matched_with_several(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    """Each row of a set is a case by a logistic model, so a set has any number of them."""
    cases = signal / signal.std() + rng.logistic(size=len(signal)) > 0
    return {"y": 1.0 * cases, "set": np.arange(len(signal)) // LARGE_SET_SIZE}


def _classes(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    ranks = stats.rankdata(signal + rng.logistic(size=len(signal))) - 1
    return {"y": np.floor(ranks * CLASSES / len(signal))}


def _binary(family: str, distribution: stats.rv_continuous) -> Response:
    def residual(sample, eta: np.ndarray) -> np.ndarray:
        own = np.where(sample.y, distribution.logcdf(eta), distribution.logsf(eta))
        return (2 * sample.y - 1) * np.exp(distribution.logpdf(eta) - own)

    return Response(
        family, partial(_events, distribution.cdf), residual, lambda y, w: distribution.ppf([w @ y])
    )


def _log_linear(family: str, draw: Callable[..., Columns], power: float) -> Response:
    """The variance is a multiple of the mean to this power."""

    def residual(sample, eta: np.ndarray) -> np.ndarray:
        return (sample.y - np.exp(eta)) * np.exp((1 - power) * eta)

    return Response(family, draw, residual, _log_mean)


def _log_mean(y: np.ndarray, share: np.ndarray) -> np.ndarray:
    return np.log([share @ y])


def _counts(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    return {"y": 1.0 * rng.poisson(_mean(signal))}


def _overdispersed(rng: np.random.Generator, signal: np.ndarray, rate: float) -> Columns:
    return {"y": 1.0 * rng.poisson(rng.gamma(THETA, _mean(signal) / THETA))}


def _negbin_residual(sample, eta: np.ndarray) -> np.ndarray:
    """Return the residuals at each candidate's best θ."""
    y = sample.y

    def at_best(mean: np.ndarray) -> np.ndarray:
        def score(theta: float) -> float:
            gain = special.digamma(y + theta) - special.digamma(theta) - np.log1p(mean / theta)
            return sample.weights @ (gain + (mean - y) / (theta + mean))

        theta = optimize.brentq(score, 1e-3, 1e5) if score(1e5) < 0 else np.inf
        return (y - mean) / (1 + mean / theta)

    return np.array([[at_best(mean)] for (mean,) in np.exp(eta)])


def _martingale_residual(sample, eta: np.ndarray) -> np.ndarray:
    """No two times are the same."""
    order = np.argsort(sample.time)
    risk = np.exp(eta[..., order] - eta.max(axis=-1, keepdims=True))
    weights = sample.weights[order]
    at_risk = np.cumsum((weights * risk)[..., ::-1], axis=-1)[..., ::-1]
    return sample.y - (risk * np.cumsum(weights * sample.y[order] / at_risk, axis=-1))[..., np.argsort(order)]


def _subdistribution_residual(sample, eta: np.ndarray) -> np.ndarray:
    """No two times are the same, and no row has a weight."""
    order = np.argsort(sample.time)
    y = sample.y[order]
    competing = sample.competing[order]
    followed = np.cumprod(np.append(1, 1 - (1 - y - competing) / np.arange(len(y), 0, -1)))[:-1]
    risk = np.exp(eta[..., order] - eta.max(axis=-1, keepdims=True))
    carried = risk * competing / followed
    at_risk = np.cumsum(risk[..., ::-1], axis=-1)[..., ::-1] + followed * np.cumsum(carried, axis=-1)
    hazard = y / at_risk
    later = np.cumsum((hazard * followed)[..., ::-1], axis=-1)[..., ::-1]
    return sample.y - (risk * np.cumsum(hazard, axis=-1) + carried * later)[..., np.argsort(order)]


def _conditional_residual(sample, eta: np.ndarray) -> np.ndarray:
    by_set = eta.reshape(*eta.shape[:-1], -1, SET_SIZE)
    return sample.y - special.softmax(by_set, axis=-1).reshape(eta.shape)


def _several_cases_residual(sample, eta: np.ndarray) -> np.ndarray:
    """Every way to choose a set's cases is listed."""
    ways = np.array(list(product((0.0, 1.0), repeat=LARGE_SET_SIZE)))
    cases = sample.y.reshape(-1, LARGE_SET_SIZE).sum(axis=1, keepdims=True)
    barred = np.where(ways.sum(axis=1) == cases, 0.0, -np.inf)
    by_set = eta.reshape(len(eta), -1, LARGE_SET_SIZE)
    expected = [special.softmax(one @ ways.T + barred, axis=1) @ ways for one in by_set]
    return sample.y - np.reshape(expected, eta.shape)


def _indicators(y: np.ndarray) -> np.ndarray:
    return y == np.arange(CLASSES)[:, None]


def _ordinal_residual(sample, eta: np.ndarray) -> np.ndarray:
    """Each equation gives the chance of a class above it."""
    above = special.expit(eta)
    own = _indicators(sample.y)
    chance = (-np.diff(above, axis=1, prepend=1, append=0) * own).sum(axis=1, keepdims=True)
    return above * (1 - above) * np.diff(1.0 * own, axis=0) / chance


RESPONSES = {
    "gaussian": Response(
        "",
        lambda rng, signal, rate: {"y": signal},
        lambda sample, eta: sample.y - eta,
        lambda y, w: w[None] @ y,
    ),
    "binomial": _binary("", stats.logistic),
    "quasibinomial": _binary("quasibinomial", stats.logistic),
    "probit": _binary("binomial(link=probit)", stats.norm),
    "cloglog": _binary("binomial(link=cloglog)", stats.gumbel_l),
    "poisson": _log_linear("poisson", _counts, 1),
    "quasipoisson": _log_linear("quasipoisson", _overdispersed, 1),
    "gamma": _log_linear("gamma", lambda rng, signal, rate: {"y": rng.gamma(2, _mean(signal) / 2)}, 2),
    "tweedie": _log_linear(f"tweedie(power={TWEEDIE_POWER})", _amounts, TWEEDIE_POWER),
    "negbin": Response("negbin", _overdispersed, _negbin_residual, _log_mean),
    "cox": Response("", _times, _martingale_residual, lambda y, w: np.zeros(1), "Surv(time, y)"),
    "finegray": Response(
        "finegray(event=1)",
        _competing_times,
        _subdistribution_residual,
        lambda y, w: np.zeros(1),
        "Surv(time, y + 2 * competing)",
    ),
    "clogit": Response("", _matched, _conditional_residual, lambda y, w: np.zeros(1), strata="set"),
    "clogit, several cases": Response(
        "", _matched_with_several, _several_cases_residual, lambda y, w: np.zeros(1), strata="set"
    ),
    "multinomial": Response(
        "multinomial",
        _classes,
        lambda sample, eta: _indicators(sample.y) - special.softmax(eta, axis=1),
        lambda y, w: np.log(_indicators(y) @ w),
        equations=CLASSES,
    ),
    "ordinal": Response(
        "ordinal",
        _classes,
        _ordinal_residual,
        lambda y, w: -special.logit(np.cumsum(_indicators(y) @ w)[:-1]),
        equations=CLASSES - 1,
        shared_slopes=True,
    ),
}
