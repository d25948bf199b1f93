"""The textbook's definitions in plain numpy and scipy. Nothing here comes from regspec."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy import special, stats

INTERCEPT = "(Intercept)"


def assert_close(found, expected, tolerance=1e-7, unit=0):
    """Relative to the largest expected value, so that the data's unit does not matter.

    `unit` is the natural size of a value that may be exactly 0.
    """
    found, expected = np.asarray(found, float), np.asarray(expected, float)
    size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=max(tolerance * size, 1e-14 * unit))


def basis_of(x):
    """Orthonormal columns with the same span."""
    lengths = np.linalg.norm(x, axis=0)
    left, values, _ = np.linalg.svd(x[:, lengths > 0] / lengths[lengths > 0], full_matrices=False)
    return left[:, values > 1e-10]


def _logistic_variance(eta):
    return special.expit(eta) * special.expit(-eta)


def margins_of(term):
    return term.split(":") if ":" in term else []


def columns_of(frame, terms, intercept):
    """(term, name, values) under treatment coding, for a formula that has every margin."""
    factors = [term for term in terms if not margins_of(term) and frame[term].dtype.kind != "f"]

    def coded(name, every_level):
        if name not in factors:
            return [(name, frame[name].to_numpy())]
        labels = frame[name].to_numpy(str)
        return [
            (f"{name}[{level}]", 1.0 * (labels == level)) for level in np.unique(labels)[1 - every_level :]
        ]

    if intercept:
        yield INTERCEPT, INTERCEPT, np.ones(len(frame))
    for term in terms:
        every_level = not intercept and [term] == factors[:1]
        for parts in product(*(coded(name, every_level) for name in term.split(":"))):
            names, values = zip(*parts, strict=True)
            yield term, ":".join(names), np.prod(values, axis=0)


@dataclass(frozen=True)
class Fitted:
    eta: np.ndarray
    deviance: float
    size: int
    exists: bool


@dataclass(frozen=True, eq=False)
class Regression:
    """The numbers of a problem. The intercept, if there is one, is a column of x."""

    family: str
    x: np.ndarray
    names: list
    term_of: np.ndarray
    keep: tuple
    y: np.ndarray
    offset: np.ndarray
    counts: np.ndarray
    relative: np.ndarray

    def take(self, rows):
        by_row = ("x", "y", "offset", "counts", "relative")
        return replace(self, **{name: getattr(self, name)[rows] for name in by_row})

    @property
    def n(self):
        return self.counts.sum()

    @property
    def ones(self):
        return int(INTERCEPT in self.names)

    @property
    def p(self):
        return len(self.names) - self.ones

    @property
    def terms(self):
        return list(dict.fromkeys(self.term_of.tolist()))[self.ones :]

    @cached_property
    def weights(self):
        return self.counts * self.relative / self.relative.mean()

    @cached_property
    def free(self):
        return ~self.columns(self.keep)

    def columns(self, terms):
        return np.isin(self.term_of, [INTERCEPT, *terms])

    def average(self, values):
        return self.weights @ values / self.n

    def centred(self, values):
        """About the mean or, without an intercept, about 0. A constant comes out as exactly 0."""
        return values - values[0] - self.average(values - values[0]) if self.ones else values

    def spread(self, values):
        return np.sqrt(self.average(self.centred(values) ** 2))

    def mean(self, eta):
        return {"gaussian": np.asarray, "binomial": special.expit, "poisson": np.exp}[self.family](eta)

    def variance(self, eta):
        return {"gaussian": np.ones_like, "binomial": _logistic_variance, "poisson": np.exp}[self.family](eta)

    def link(self, coef):
        """For a fit's `coef` or, with a row for each candidate, its `path_coef`."""
        return coef[self.names].to_numpy() @ self.x.T + self.offset

    def unit_deviance(self, eta):
        if self.family == "binomial":
            return 2 * np.logaddexp(0, np.where(self.y == 1, -eta, eta))
        if self.family == "poisson":
            return 2 * (special.xlogy(self.y, self.y) - self.y * eta - self.y + np.exp(eta))
        return (self.y - eta) ** 2

    def deviance(self, eta):
        return self.unit_deviance(eta) @ self.weights

    def minus_twice_log_likelihood(self, eta):
        if self.family == "gaussian":
            sd = np.sqrt(self.deviance(eta) / self.n * self.counts / self.weights)
            return -2 * self.counts @ stats.norm.logpdf(self.y, eta, sd)
        law = stats.bernoulli if self.family == "binomial" else stats.poisson
        return -2 * self.weights @ law.logpmf(self.y, self.mean(eta))

    def fit(self, terms):
        return self.fit_to(self.x[:, self.columns(terms)])

    def fit_to(self, x):
        """Maximum likelihood by Newton's method. Under separation its steps never get short."""
        basis, eta = basis_of(x), self.offset
        for _ in range(25):
            information = (basis.T * self.weights * self.variance(eta)) @ basis
            score = basis.T @ (self.weights * (self.y - self.mean(eta)))
            step = basis @ np.linalg.lstsq(information, score, rcond=None)[0]
            longest = 0 if self.family == "gaussian" else np.abs(step).max()
            eta = eta + step / max(1, longest / 2)
            if longest < 1e-9:
                break
        return Fitted(eta, self.deviance(eta), basis.shape[1] - self.ones, longest < 1e-9)

    def is_allowed(self, terms):
        """Whether a model has the kept terms, the margins, and any factor that stands for the intercept."""
        needed = {*self.keep, *(margin for term in terms for margin in margins_of(term))}
        factors = [
            t for t, name in zip(self.term_of, self.names, strict=True) if "[" in name and ":" not in t
        ]
        if not self.ones and set(factors) & set(terms):
            needed.add(factors[0])
        return needed <= set(terms)

    def every_model(self):
        subsets = (terms for k in range(len(self.terms) + 1) for terms in combinations(self.terms, k))
        return [self.fit(terms) for terms in subsets if self.is_allowed(terms)]

    def neighbours(self, terms):
        """The allowed models with one term more or less, by that term."""
        moved = {term: set(terms) ^ {term} for term in self.terms}
        return {term: self.fit(other) for term, other in moved.items() if self.is_allowed(other)}

    def score(self, criterion, eta, d):
        """An information criterion, for a model with this linear predictor and d degrees of freedom."""
        n, k = self.n, d + self.ones + (self.family == "gaussian")
        deviance, spare = self.deviance(eta), n - d - self.ones
        if criterion in ("AIC", "BIC", "AICc", "EBIC", "EBIC(0.5)"):
            penalty = {
                "AIC": 2 * k,
                "BIC": k * np.log(n),
                "AICc": 2 * k + 2 * k * (k + 1) / (n - k - 1),
                "EBIC": k * np.log(n) + 2 * d * np.log(self.p),
                "EBIC(0.5)": k * np.log(n) + d * np.log(self.p),
            }
            return self.minus_twice_log_likelihood(eta) + penalty[criterion]
        if criterion == "L0(0.02)":
            return deviance / n + 0.02 * d
        if criterion == "GCV":
            return deviance / n / (spare / n) ** 2
        if criterion == "adjR2":
            return 1 - deviance / spare / (self.fit([]).deviance / (n - self.ones))
        price = {"Cp": 2, "AIC(sigma=full)": 2, "BIC(sigma=full)": np.log(n)}[criterion]
        return (deviance + price * d * self.error_variance) / n

    @cached_property
    def error_variance(self):
        full = self.fit(self.terms)
        return full.deviance / (self.n - full.size - self.ones)

    def p_value(self, smaller, larger):
        """The F test for gaussian models, and otherwise the likelihood-ratio test."""
        df, fall = larger.size - smaller.size, smaller.deviance - larger.deviance
        if not df:
            return 1.0
        if self.family != "gaussian":
            return stats.chi2.sf(fall, df)
        spare = self.n - larger.size - self.ones
        return stats.f.sf(fall / df / (larger.deviance / spare), df, spare)

    def metric(self, name, eta):
        """Of one model's predictions for these rows."""
        if name == "auc":
            gaps = np.subtract.outer(eta, eta)
            wins = np.where(np.abs(gaps) < 1e-11, 0.5, gaps > 0)
            events, others = self.weights * self.y, self.weights * (1 - self.y)
            return events @ wins @ others / (events.sum() * others.sum())
        if self.family == "binomial":
            eta = np.clip(eta, special.logit(1e-5), special.logit(1 - 1e-5))
        elif self.family == "poisson":
            eta = np.where(self.y > 0, np.maximum(eta, np.log(1e-5)), eta)
        gap = np.abs(self.y - self.mean(eta))
        losses = {
            "mse": gap**2,
            "brier": gap**2,
            "mae": gap,
            "error": np.where(np.abs(eta) < 1e-9, 0.5, gap > 0.5),
        }
        return self.average(self.unit_deviance(eta) if name == "deviance" else losses[name])
