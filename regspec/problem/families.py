"""The response distributions: each one's link, variance and deviance."""

from abc import ABC, abstractmethod

import numpy as np

from regspec.arrays import Floats


def _x_log_x(values: Floats) -> Floats:
    return values * np.log(np.where(values > 0, values, 1.0))


class Family(ABC):
    """An exponential family with its canonical link. A binomial response is a proportion."""

    name: str
    code: int  # how kernels know the family
    ratio: str | None = None  # what exp(coefficient) is called

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def link(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def variance(self, mean: Floats) -> Floats: ...

    @abstractmethod
    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        """Each row's deviance at weight 1."""

    @abstractmethod
    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        """Each observation's share of −2 log L that no coefficient changes."""

    def __reduce__(self) -> str:
        """Families are compared by identity, so a pickle refers to the module's instance."""
        return self.name.upper()


class Gaussian(Family):
    name, code = "gaussian", 0

    def mean(self, eta: Floats) -> Floats:
        return eta

    def link(self, mean: Floats) -> Floats:
        return mean

    def variance(self, mean: Floats) -> Floats:
        return np.ones_like(mean)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return (y - eta) ** 2

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        return -np.log(weights)


class Binomial(Family):
    name, code, ratio = "binomial", 1, "odds_ratio"

    def mean(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-np.maximum(eta, -700)))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean) - np.log1p(-mean)

    def variance(self, mean: Floats) -> Floats:
        return mean * (1 - mean)

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        loss = np.log1p(np.exp(-np.abs(eta))) + np.maximum(eta, 0) - y * eta
        return 2 * (loss + _x_log_x(y) + _x_log_x(1 - y))

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        if (trials == 1).all():
            return np.zeros_like(y)
        from scipy.special import gammaln

        ways = gammaln(trials + 1) - gammaln(trials * y + 1) - gammaln(trials * (1 - y) + 1)
        return -2 * weights * (ways + trials * (_x_log_x(y) + _x_log_x(1 - y)))


class Poisson(Family):
    name, code, ratio = "poisson", 2, "rate_ratio"

    def mean(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def variance(self, mean: Floats) -> Floats:
        return mean

    def unit_deviance(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (_x_log_x(y) - y - y * eta + self.mean(eta))

    def likelihood_constant(self, y: Floats, weights: Floats, trials: Floats) -> Floats:
        from scipy.special import gammaln

        return -2 * weights * (_x_log_x(y) - y - gammaln(y + 1))


GAUSSIAN, BINOMIAL, POISSON = Gaussian(), Binomial(), Poisson()
FAMILIES: dict[str, Family] = {family.name: family for family in (GAUSSIAN, BINOMIAL, POISSON)}
