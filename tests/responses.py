"""A response of each family for given linear predictors, and each one's loss straight from its definition."""

import numpy as np
from scipy import optimize, special, stats

from regspec.families.catalogue import family_named
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Observed

CLASSES = 4
# By a short name: the family, and the start of a spec for the columns that `columns_of` gives.
KINDS = {
    "gaussian": (family_named("gaussian"), "y ~ {} | family=gaussian"),
    "binomial": (family_named("binomial"), "y ~ {} | family=binomial"),
    "probit": (family_named("binomial", link_name="probit"), "y ~ {} | family=binomial(link=probit)"),
    "cloglog": (family_named("binomial", link_name="cloglog"), "y ~ {} | family=binomial(link=cloglog)"),
    "poisson": (family_named("poisson"), "y ~ {} | family=poisson"),
    "quasipoisson": (family_named("quasipoisson"), "y ~ {} | family=quasipoisson"),
    "quasibinomial": (family_named("quasibinomial"), "y ~ {} | family=quasibinomial"),
    "gamma": (family_named("gamma"), "y ~ {} | family=gamma"),
    "tweedie": (family_named("tweedie", power=1.4), "y ~ {} | family=tweedie(power=1.4)"),
    "negbin": (family_named("negbin"), "y ~ {} | family=negbin"),
    "multinomial": (family_named("multinomial", classes=CLASSES), "y ~ {} | family=multinomial"),
    "ordinal": (family_named("ordinal", classes=CLASSES), "y ~ {} | family=ordinal"),
    "cox": (family_named("cox"), "Surv(stop, y) ~ {}"),
    "breslow": (family_named("cox", ties="breslow"), "Surv(stop, y) ~ {} | family=cox(ties=breslow)"),
    "intervals": (family_named("cox"), "Surv(start, stop, y) ~ {} + strata(stratum)"),
}
PROBABILITIES = {"probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


def drawn(kind, signal, random):
    """y and, for times to an event, the follow-up. `signal` is a linear predictor of about unit size."""
    family, n = KINDS[kind][0], len(signal)
    if family.name == "cox":
        time, limit = random.exponential(np.exp(-signal)), random.exponential(2, n)
        stop, y = np.ceil(8 * np.minimum(time, limit)), 1.0 * (time <= limit)
        y[:2], spans = 1, kind == "intervals"
        start = (
            np.floor(stop * random.random(n)) * random.integers(2, size=n) if spans else np.full(n, -np.inf)
        )
        return y, FollowUp(start, stop, random.integers(2, size=n) * spans)
    if family.equations > 1:
        ranks = stats.rankdata(signal + random.logistic(size=n)) - 1
        return np.floor(ranks * CLASSES / n), None
    if "binomial" in family.name:
        y = 1.0 * (random.random(n) < PROBABILITIES.get(kind, special.expit)(signal))
        y[:2] = 0, 1
        return y, None
    mean = np.exp(1 + signal / 2)
    if kind == "gaussian":
        return signal + random.normal(size=n), None
    if kind in ("tweedie", "gamma"):
        return random.gamma(2, mean / 2) * ((kind == "gamma") | (random.random(n) < 0.8)), None
    return 1.0 * random.poisson(mean if kind == "poisson" else random.gamma(2, mean / 2)), None


def columns_of(kind, signal, random):
    y, follow_up = drawn(kind, signal, random)
    names = (
        ()
        if follow_up is None
        else ("start", "stop", "stratum")[kind != "intervals" : 2 + (kind == "intervals")]
    )
    return {"y": y} | {name: getattr(follow_up, name) for name in names}


def observed_of(kind, signal, random, weights=None):
    y, follow_up = drawn(kind, signal, random)
    return Observed(y, np.ones(len(y)) if weights is None else weights, np.ones(len(y)), follow_up)


def deviance(kind, observed, eta):
    """For negbin it is from the saturated Poisson model, at the best θ."""
    y, weights = observed.y, observed.weights
    if observed.follow_up is not None:
        return -2 * partial_log_likelihood(observed, eta, efron=kind != "breslow")
    if kind == "multinomial":
        return -2 * weights @ special.log_softmax(eta, axis=0)[y.astype(int), np.arange(len(y))]
    if kind == "ordinal":
        above = np.vstack([np.ones(len(y)), special.expit(eta), np.zeros(len(y))])
        return -2 * weights @ np.log(-np.diff(above, axis=0)[y.astype(int), np.arange(len(y))])
    if kind == "gaussian":
        return weights @ (y - eta) ** 2
    if "binomial" in KINDS[kind][0].name:
        p = PROBABILITIES.get(kind, special.expit)(eta)
        return 2 * weights @ (special.rel_entr(y, p) + special.rel_entr(1 - y, 1 - p))
    mean = np.exp(eta)
    if kind == "gamma":
        return 2 * weights @ (y / mean - np.log(y / mean) - 1)
    if kind == "tweedie":
        return 2 * weights @ (y**0.6 / (-0.4 * 0.6) + y * mean**-0.4 / 0.4 + mean**0.6 / 0.6)
    poisson = 2 * weights @ special.kl_div(y, mean)
    if kind != "negbin":
        return poisson

    def at(log_theta):
        theta = np.exp(log_theta)
        return (
            2 * weights @ (stats.poisson.logpmf(y, y) - stats.nbinom.logpmf(y, theta, theta / (theta + mean)))
        )

    return min(poisson, optimize.minimize_scalar(at, bounds=(-8, 12), options={"xatol": 1e-9}).fun)


def partial_log_likelihood(observed, eta, efron):
    y, weights, counts, follow_up = observed
    start, stop, stratum = follow_up.start, follow_up.stop, follow_up.stratum
    eta = eta - eta.mean()  # a constant changes nothing, and could overflow
    risk, died, total = weights * np.exp(eta), (y * weights) > 0, 0.0
    for time, group in set(zip(stop[died], stratum[died], strict=True)):
        at_risk = (start < time) & (stop >= time) & (stratum == group)
        tied = at_risk & died & (stop == time)
        shares = np.arange(counts[tied].sum()) / counts[tied].sum() * efron
        total += weights[tied] @ (eta[tied] - np.log(risk[at_risk].sum() - shares * risk[tied].sum()).mean())
    return total
