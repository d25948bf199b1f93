"""Links for a probability p, with q = 1 − p. Tiny values of either keep their digits.

`surprises` gives −log p and −log q. `slopes` gives the sizes of their derivatives in η, and then their
second derivatives.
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
    surprises: Callable[[Any], tuple[Any, Any]]
    slopes: Callable[[Any], tuple[Any, Any, Any, Any]]


def expit(eta: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(eta, -700)))


def logit(mean: Floats) -> Floats:
    return np.log(mean) - np.log1p(-mean)


@elementwise
def logit_surprises(eta: Any) -> tuple[Any, Any]:
    likelier, excess = log1p_exp(-abs(eta)), maximum(eta, 0.0)
    return likelier + (excess - eta), likelier + excess


@elementwise
def logit_slopes(eta: Any) -> tuple[Any, Any, Any, Any]:
    odds = exp(-abs(eta))
    likelier = 1 / (1 + odds)
    rarer, positive = odds * likelier, eta > 0
    both = likelier * rarer
    return where(positive, rarer, likelier), where(positive, likelier, rarer), both, both


def _special(name: str) -> Callable[[Floats], Floats]:
    def function(values: Floats) -> Floats:
        from scipy import special

        return getattr(special, name)(values)

    return function


@elementwise
def _probit_surprises(eta: Any) -> tuple[Any, Any]:
    scaled, square = 0.5 * erfcx(abs(eta) * 0.5**0.5), 0.5 * eta * eta
    rarer, likelier = square - log(scaled), -log1p(-scaled * exp(-square))
    return where(eta > 0, likelier, rarer), where(eta > 0, rarer, likelier)


@elementwise
def _probit_slopes(eta: Any) -> tuple[Any, Any, Any, Any]:
    scaled, bell = 0.5 * erfcx(abs(eta) * 0.5**0.5), exp(-0.5 * eta * eta)
    rarer, likelier = (2 * np.pi) ** -0.5 / scaled, (2 * np.pi) ** -0.5 * bell / (1 - scaled * bell)
    up, down = where(eta > 0, likelier, rarer), where(eta > 0, rarer, likelier)
    return up, down, up * maximum(up + eta, 0.0), down * maximum(down - eta, 0.0)


@elementwise
def _cloglog_surprises(eta: Any) -> tuple[Any, Any]:
    hazard = exp(eta)
    # Far enough down, exp stops falling, and the loss must not.
    return where(eta < -40, -eta, -log(-expm1(-hazard))), hazard


@elementwise
def _cloglog_slopes(eta: Any) -> tuple[Any, Any, Any, Any]:
    hazard = exp(eta)
    up = where(hazard < 700, hazard, 700.0) / expm1(hazard)
    return (
        up,
        hazard,
        where(hazard < 1e-8, hazard / 2, up * (where(hazard < 700, hazard, 700.0) + up - 1)),
        hazard,
    )


LINKS = {
    "logit": Link("logistic", "1/(1 + exp(−η))", logit, expit, logit_surprises, logit_slopes),
    "probit": Link("probit", "Φ(η)", _special("ndtri"), _special("ndtr"), _probit_surprises, _probit_slopes),
    "cloglog": Link(
        "complementary log-log",
        "1 − exp(−exp(η))",
        lambda mean: np.log(-np.log1p(-mean)),
        lambda eta: -np.expm1(-exp(eta)),
        _cloglog_surprises,
        _cloglog_slopes,
    ),
}
