"""These are the links for a probability p, with q = 1 − p. Tiny values of either keep their digits.

`log_losses` gives −log p and −log q, which are the losses of an event and of a non-event. `slopes` gives the
absolute values of their first derivatives in η, and then their second derivatives.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from regspec.arrays import Floats
from regspec.families.elementary import elementwise, erfcx, exp, expm1, log, log1p, log1p_exp, maximum, where


class Link(NamedTuple):
    title: str
    equation: str
    of_mean: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    log_losses: Callable[[Any], tuple[Any, Any]]
    slopes: Callable[[Any], tuple[Any, Any, Any, Any]]


def expit(eta: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(eta, -700)))


def logit(mean: Floats) -> Floats:
    return np.log(mean) - np.log1p(-mean)


@elementwise
def logit_log_losses(eta: Any) -> tuple[Any, Any]:
    likelier = log1p_exp(-abs(eta))  # the loss of the likelier outcome
    excess = maximum(eta, 0.0)
    return likelier + (excess - eta), likelier + excess


@elementwise
def logit_slopes(eta: Any) -> tuple[Any, Any, Any, Any]:
    odds = exp(-abs(eta))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    positive = eta > 0
    both = likelier * rarer
    return where(positive, rarer, likelier), where(positive, likelier, rarer), both, both


def _special(name: str) -> Callable[[Floats], Floats]:
    def function(values: Floats) -> Floats:
        from scipy import special

        return getattr(special, name)(values)

    return function


@elementwise
def _probit_log_losses(eta: Any) -> tuple[Any, Any]:
    # The rarer outcome has the probability scaled × exp(−square).
    scaled = 0.5 * erfcx(abs(eta) * 0.5**0.5)
    square = 0.5 * eta * eta
    rarer = square - log(scaled)
    likelier = -log1p(-scaled * exp(-square))
    return where(eta > 0, likelier, rarer), where(eta > 0, rarer, likelier)


@elementwise
def _probit_slopes(eta: Any) -> tuple[Any, Any, Any, Any]:
    # The first derivatives are inverse Mills ratios: the normal density over an outcome's probability.
    scaled = 0.5 * erfcx(abs(eta) * 0.5**0.5)
    bell = exp(-0.5 * eta * eta)
    rarer = (2 * np.pi) ** -0.5 / scaled
    likelier = (2 * np.pi) ** -0.5 * bell / (1 - scaled * bell)
    up = where(eta > 0, likelier, rarer)
    down = where(eta > 0, rarer, likelier)
    return up, down, up * maximum(up + eta, 0.0), down * maximum(down - eta, 0.0)


@elementwise
def _cloglog_log_losses(eta: Any) -> tuple[Any, Any]:
    hazard = exp(eta)
    # Far enough down, exp stops falling, and the loss must not.
    return where(eta < -40, -eta, -log(-expm1(-hazard))), hazard


@elementwise
def _cloglog_slopes(eta: Any) -> tuple[Any, Any, Any, Any]:
    hazard = exp(eta)
    capped = where(hazard < 700, hazard, 700.0)
    up = capped / expm1(hazard)
    event_curvature = where(hazard < 1e-8, hazard / 2, up * (capped + up - 1))
    return up, hazard, event_curvature, hazard


LINKS = {
    "logit": Link("logistic", "1/(1 + exp(−η))", logit, expit, logit_log_losses, logit_slopes),
    "probit": Link("probit", "Φ(η)", _special("ndtri"), _special("ndtr"), _probit_log_losses, _probit_slopes),
    "cloglog": Link(
        "complementary log-log",
        "1 − exp(−exp(η))",
        lambda mean: np.log(-np.log1p(-mean)),
        lambda eta: -np.expm1(-exp(eta)),
        _cloglog_log_losses,
        _cloglog_slopes,
    ),
}
