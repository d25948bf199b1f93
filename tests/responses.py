"""A response of each family for given linear predictors, and each one's loss straight from its definition."""

import numpy as np
from scipy import optimize, special, stats

from regspec.families.catalogue import family_named
from regspec.families.follow_up import FollowUp
from regspec.families.loss import Observed
from regspec.families.subdistribution import CompetingFollowUp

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
    "finegray": (
        family_named("finegray"),
        "Surv(stop, y + 2 * competing) ~ {} | family=finegray(event=1, ties=efron)",
    ),
    "clogit": (family_named("clogit"), "y ~ {} + strata(stratum)"),
}
# These have no likelihood, so they take only the properties that are not stated in terms of one.
ROBUST_KINDS = {
    "huber": (family_named("huber"), "y ~ {} | family=huber"),
    "quantile": (family_named("quantile", tau=0.7), "y ~ {} | family=quantile(0.7)"),
}
ALL_KINDS = KINDS | ROBUST_KINDS
# The parts of a follow-up that each kind's spec reads.
FOLLOW_UP_COLUMNS = {
    "cox": ("stop",),
    "breslow": ("stop",),
    "intervals": ("start", "stop", "stratum"),
    "finegray": ("stop", "competing"),
    "clogit": ("stratum",),
}
PROBABILITIES = {"probit": special.ndtr, "cloglog": lambda eta: -np.expm1(-np.exp(eta))}


def drawn(kind, signal, random):
    """y and, for times to an event, the follow-up. `signal` is a linear predictor of about unit size."""
    family, n = ALL_KINDS[kind][0], len(signal)
    if family.name == "cox":
        time, limit = random.exponential(np.exp(-signal)), random.exponential(2, n)
        stop, y = np.ceil(8 * np.minimum(time, limit)), 1.0 * (time <= limit)
        y[:2], spans = 1, kind == "intervals"
        start = (
            np.floor(stop * random.random(n)) * random.integers(2, size=n) if spans else np.full(n, -np.inf)
        )
        return y, FollowUp(start, stop, random.integers(2, size=n) * spans)
    if kind == "finegray":
        y, times = drawn("cox", signal, random)
        return y, CompetingFollowUp(
            times.start, times.stop, times.stratum, (y == 0) & (random.random(n) < 0.6), np.zeros(n, int)
        )
    if kind == "clogit":
        # Each set has about 6 rows, whose numbers agree modulo 12, so folds and weights by row keep it whole.
        sets = np.arange(n) % (12 * max(n // 60, 1)) if n >= 36 else np.arange(n) // 4
        y = 1.0 * (random.random(n) < special.expit(signal + random.normal(size=n)[sets] / 2))
        y[np.flatnonzero(sets == 0)[:2]] = 0, 1
        return y, FollowUp(np.full(n, -np.inf), np.ones(n), sets)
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
    if kind in ROBUST_KINDS:
        return signal + random.standard_t(2, n), None
    if kind in ("tweedie", "gamma"):
        return random.gamma(2, mean / 2) * ((kind == "gamma") | (random.random(n) < 0.8)), None
    return 1.0 * random.poisson(mean if kind == "poisson" else random.gamma(2, mean / 2)), None


def family_for(kind, y, follow_up):
    """The family with what it learns of uncounted rows, which only matched sets have."""
    if kind != "clogit":
        return ALL_KINDS[kind][0]
    fewer = np.minimum(np.bincount(follow_up.stratum, y), np.bincount(follow_up.stratum, 1 - y))
    return family_named("clogit", most_chosen=int(fewer.max()))


def columns_of(kind, signal, random):
    y, follow_up = drawn(kind, signal, random)
    return {"y": y} | {name: getattr(follow_up, name) for name in FOLLOW_UP_COLUMNS.get(kind, ())}


def observed_of(kind, signal, random, weights=None):
    y, follow_up = drawn(kind, signal, random)
    return Observed(y, np.ones(len(y)) if weights is None else weights, np.ones(len(y)), follow_up)


def deviance(kind, observed, eta):
    """For negbin it is from the saturated Poisson model, at the best θ."""
    y, weights = observed.y, observed.weights
    if kind == "finegray":
        return -2 * subdistribution_log_likelihood(observed, eta)
    if kind == "clogit":
        return -2 * conditional_log_likelihood(observed, eta)
    if observed.follow_up is not None:
        return -2 * partial_log_likelihood(observed, eta, efron=kind != "breslow")
    if kind == "multinomial":
        return -2 * weights @ special.log_softmax(eta, axis=0)[y.astype(int), np.arange(len(y))]
    if kind == "ordinal":
        above = np.vstack([np.ones(len(y)), special.expit(eta), np.zeros(len(y))])
        return -2 * weights @ np.log(-np.diff(above, axis=0)[y.astype(int), np.arange(len(y))])
    if kind == "gaussian":
        return weights @ (y - eta) ** 2
    if "binomial" in ALL_KINDS[kind][0].name:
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


def subdistribution_log_likelihood(observed, eta):
    """Fine and Gray's, in one stratum, with Efron's ties. An event comes before a censoring at its time."""
    y, weights, counts, follow_up = observed
    stop, competing, classes = follow_up.stop, follow_up.competing, follow_up.censoring_class
    lost = (y == 0) & ~competing & (weights > 0)

    def followed(number, time):
        own = weights * (classes == number)
        losses = np.unique(stop[lost & (own > 0) & (stop < time)])
        leaving = np.array([own[lost & (stop == u)].sum() for u in losses])
        staying = np.array([own[stop > u].sum() for u in losses])
        return np.prod(staying / (staying + leaving))

    until_own = np.maximum([followed(*pair) for pair in zip(classes, stop, strict=True)], 1e-300)
    eta = eta - eta.mean()
    died = y * weights > 0
    total = 0.0
    for time in np.unique(stop[died]):
        until_now = np.array([followed(number, time) for number in range(classes.max() + 1)])[classes]
        risk = weights * np.exp(eta) * np.where(stop >= time, 1.0, competing * until_now / until_own)
        tied = died & (stop == time)
        shares = np.arange(counts[tied].sum()) / counts[tied].sum()
        total += weights[tied] @ (eta[tied] - np.log(risk.sum() - shares * risk[tied].sum()).mean())
    return total


def conditional_log_likelihood(observed, eta):
    """The sum over every choice of a set's cases is a coefficient of the product of 1 + z exp(η)."""
    y, weights, counts, follow_up = observed
    total = 0.0
    for stratum in np.unique(follow_up.stratum[weights > 0]):
        rows = np.flatnonzero((follow_up.stratum == stratum) & (weights > 0))
        members = np.repeat(rows, counts[rows].astype(int))
        log_coefficients = np.zeros(1)
        for value in eta[members]:
            without, with_it = (
                np.append(log_coefficients, -np.inf),
                np.append(-np.inf, log_coefficients + value),
            )
            log_coefficients = np.logaddexp(without, with_it)
        own = y[members] @ eta[members] - log_coefficients[int(y[members].sum())]
        total += own * weights[rows].sum() / len(members)
    return total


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
